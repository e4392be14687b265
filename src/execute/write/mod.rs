//! Running INSERT, REPLACE, UPDATE and DELETE.

mod change;
mod ids;
mod insert;
mod keys;
mod load;
mod orphans;
mod parts;
mod relocate;
mod rewrite;
mod rivals;
mod split;
mod upsert;

pub use ids::auto_column;
pub(super) use ids::unexplainable_ids;
pub use load::{Format, Fragment, Load, RecordReader, Records, Target, Width};

use super::output::Output;
use super::value::Spelling;
use super::{Binding, Collected, Executor, Flavour, Job, Mode, converse};
use crate::plan::{Effects, SourceId, Template};
use crate::transaction::Use;
use crate::wire::{Cells, Columns, Completion, Result, SqlError};

/// A select list holds at most 4,096 columns, and temporary tables fewer.
const VALUES_PER_QUERY: usize = 500;

impl Executor {
    /// Runs a whole write on one backend, where it is atomic by itself.
    async fn relay_write(
        &mut self,
        job: Job<'_>,
        statement: &Template,
        binding: &Binding,
        targets: &[SourceId],
        effects: &Effects,
        output: &mut Output<'_>,
    ) -> Result<Completion> {
        let Self { engine, state, links } = self;
        state.usage.nodes.extend((!job.mode.explains).then_some(binding.node));
        let write_as =
            |job: Job<'_>, sql: &mut Vec<u8>| binding.render(statement, job, state, sql, put_stamp);
        let write = |sql: &mut Vec<u8>| write_as(job, sql);
        if job.mode.explains {
            let mut sql = Vec::new();
            write(&mut sql);
            return output
                .step("Relay", &engine.config.node(binding.node).name, &sql)
                .map(|()| Completion::default());
        }
        let link = links
            .open(binding.host, &state.setup(engine, binding.host, Flavour::default()), Use::Write)
            .await?;
        let connection = links.connection(link);
        let is_insert = matches!(job.plan.action, crate::plan::Action::Insert(_));
        if is_insert || !converse::send_prepared(connection, job, write_as).await? {
            converse::send(connection, state, effects, job.mode, Flavour::default(), write).await?;
        }
        let completion = converse::forward(connection, output, job).await?;
        converse::absorb(connection, state, effects, &completion).await?;
        for &target in targets.iter().filter(|_| completion.has_met_rows() || is_insert || output.seen > 0) {
            let table = job.plan.table(target);
            links.note_write(link, table.shards[binding.shard(target)].node, table.is_global());
        }
        Ok(completion)
    }

    /// Evaluates expressions on logical tables once, and returns their values as literals.
    pub async fn evaluate(&mut self, expressions: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        let mut literals = Vec::new();
        for chunk in expressions.chunks(VALUES_PER_QUERY) {
            let result = self.select_values(chunk).await?;
            let row = result.rows.first().ok_or_else(SqlError::malformed)?;
            literals.extend(self.literals(&self.spellings(&result.columns)?, row));
        }
        Ok(literals)
    }

    async fn select_values(&mut self, expressions: &[Vec<u8>]) -> Result<Collected> {
        let named = expressions.iter().map(|expression| [expression, &b" AS v"[..]].concat());
        let (sql, mut result) =
            ([b"SELECT ", &named.collect::<Vec<_>>().join(&b", "[..])[..]].concat(), Collected::default());
        self.run_sql(&sql, Mode::LOSSLESS, &mut result).await?;
        Ok(result)
    }

    fn spellings(&self, columns: &Columns) -> Result<Vec<Spelling>> {
        columns.iter().map(|column| Spelling::of(&column, &self.state.variables.info)).collect()
    }

    fn literals(&self, spellings: &[Spelling], row: &[u8]) -> Vec<Vec<u8>> {
        let literal = |(cell, spelling): (_, &Spelling)| {
            let mut literal = Vec::new();
            spelling.put(cell, &self.state.variables.dialect, &mut literal);
            literal
        };
        Cells::of(row).zip(spellings).map(literal).collect()
    }
}

/// The time that Mycat keeps in a global table's stamp column: milliseconds, from the statement's clock.
const STAMP: &str = "FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000)";

fn put_stamp(hole: crate::plan::Hole, sql: &mut Vec<u8>) {
    if let crate::plan::Hole::Slot(_) = hole {
        sql.extend_from_slice(STAMP.as_bytes());
    }
}
