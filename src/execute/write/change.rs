//! UPDATE and DELETE.

use super::super::output::Output;
use super::super::{Binding, Executor, Job, Sink};
use super::parts::{Part, Role, Tally};
use super::put_stamp;
use crate::catalog::ShardKey;
use crate::plan::{ChangePlan, Shards, SourceId};
use crate::sql::Span;
use crate::sql::literal::Literal;
use crate::wire::{Completion, Result, SqlError};

impl Executor {
    pub(in crate::execute) async fn change(
        &mut self,
        job: Job<'_>,
        change: &ChangePlan,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let has_copies = change
            .targets
            .iter()
            .map(|&target| job.plan.table(target))
            .any(|table| table.is_global() && table.shards.len() > 1);
        let keeps_rows_in_place = |binding: &Binding| {
            change.key_changes.iter().all(|&(source, value)| self.stays(job, source, value, binding))
        };
        let can_relay = |binding: &Binding| {
            !has_copies
                && !change.changes_parent_key
                && change.own_readers.iter().all(|&(own, other)| binding.shard(own) == binding.shard(other))
                && keeps_rows_in_place(binding)
        };
        if let Some(binding) = self.single_binding(job).filter(can_relay) {
            return self
                .relay_write(
                    job,
                    &change.statement,
                    &binding,
                    &change.targets,
                    &job.plan.effects,
                    &mut Output::new(sink),
                )
                .await;
        }
        let bindings = change.unit.as_ref().filter(|_| !change.is_indivisible).map(|unit| {
            match unit.anchors.is_empty() {
                true => unit.nodes.iter().map(|&node| self.beside(job.plan, node, None)).collect(),
                false => self.unit_bindings(job, unit, Shards::All),
            }
        });
        let bindings: Option<Vec<Binding>> =
            bindings.filter(|all: &Vec<Binding>| all.iter().all(keeps_rows_in_place));
        let mut tally = self.new_tally(job, true, change.returns_rows);
        self.begin_atomic();
        let outcome = match (bindings, &change.rewrite) {
            (Some(bindings), _) => self.change_each(job, change, bindings, has_copies, &mut tally).await,
            (None, Ok(rewrite)) => self.rewrite(job, rewrite, &mut tally, sink).await,
            (None, Err(obstacle)) => {
                self.check_as_written(job).await.and(Err(SqlError::unsupported(obstacle)))
            }
        };
        self.links.end_statement(outcome).await?;
        self.report(tally, sink).await
    }

    /// Whether a new key, if it is a literal, belongs on the shard that the statement is bound to.
    fn stays(&self, job: Job<'_>, source: SourceId, value: Option<Span>, binding: &Binding) -> bool {
        let table = job.plan.table(source);
        let is_simple =
            |key: &&ShardKey| !key.kind().is_timestamp() && table.column(super::split::SLOT_COLUMN).is_none();
        let placed = || {
            let key = table.key.as_ref().filter(is_simple).filter(|_| !table.config.is_in_transit)?;
            let literal = Literal::read(job.source.span_text(value?), job.source.dialect)?;
            key.place(&key.stored(&literal)?).ok()
        };
        placed() == Some(binding.shard(source))
    }

    /// Has each shard, or each copy, run the statement on its own rows.
    async fn change_each(
        &mut self,
        job: Job<'_>,
        change: &ChangePlan,
        mut bindings: Vec<Binding>,
        has_copies: bool,
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        if let Some(likely) = self.likely_binding(job, job.plan.sources.len() == 1) {
            bindings.retain(|binding| binding.shard(SourceId(0)) != likely.shard(SourceId(0)));
            self.write_parts(self.change_parts(job, change, &[likely], false), tally).await?;
            if !tally.is_miss() {
                return Ok(());
            }
        }
        self.write_parts(self.change_parts(job, change, &bindings, has_copies), tally).await
    }

    fn change_parts(
        &self,
        job: Job<'_>,
        change: &ChangePlan,
        bindings: &[Binding],
        has_copies: bool,
    ) -> Vec<Part> {
        let part = |(index, binding): (usize, &Binding)| {
            let mut sql = Vec::new();
            binding.render(&change.statement, job, &self.state, &mut sql, put_stamp);
            Part {
                node: binding.node,
                sql,
                role: if has_copies { Role::of_copy(index) } else { Role::Shard },
                rows: 0,
            }
        };
        bindings.iter().enumerate().map(part).collect()
    }
}
