//! The general UPDATE or DELETE: find and lock the rows with a query, then write each by its key.

use std::borrow::Cow;
use std::collections::HashSet;

use super::super::spool::Spool;
use super::super::{Executor, Job, Mode, Sink};
use super::orphans::ParentKeys;
use super::parts::{Part, Role, Tally};
use super::put_stamp;
use super::split::SLOT_COLUMN;
use crate::catalog::{ColumnInfo, ColumnKind, Sought, TableInfo};
use crate::plan::{Hole, NewValue, Rewrite, Target, Template};
use crate::sql::literal::{Literal, quote_name};
use crate::wire::{ErrorKind, Result, SqlError};

const ROWS_PER_STATEMENT: usize = 200;
const STATEMENTS_PER_ROUND: usize = 200;

/// Rows of one shard that get the same change.
struct Batch {
    target: usize,
    shard: usize,
    assignments: Vec<u8>,
    conditions: Vec<Vec<u8>>,
}

impl Executor {
    pub(super) async fn rewrite(
        &mut self,
        job: Job<'_>,
        rewrite: &Rewrite,
        tally: &mut Tally<'_>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        // FOR UPDATE would wait for the session's own READ lock on a table that is only joined.
        let lock = if self.state.held_locks.is_some() { "LOCK IN SHARE MODE" } else { "FOR UPDATE" };
        let find = self.logical_sql(&rewrite.find.clone().then(lock), job.source);
        if job.mode.explains {
            return self.run_sql(&find, Mode { is_internal: true, ..job.mode }, sink).await.map(drop);
        }
        self.check_as_written(job).await?;
        // The shards get only writes by key, which they would let pass.
        if !rewrite.is_restricted && matches!(self.state.variables.get("sql_safe_updates"), Some("1" | "ON"))
        {
            let message = "You are using safe update mode and you tried to update a table without a WHERE that uses a KEY column";
            return Err(SqlError::new(ErrorKind::ER_UPDATE_WITHOUT_KEY_IN_SAFE_MODE, message));
        }
        let mut spool = Spool::new(self.engine.config.system.max_gather_bytes);
        self.run_sql(&find, Mode::LOSSLESS, &mut spool).await?;
        let mut rows = spool.into_reader()?;
        let mut spellings = self.spellings(&rows.columns)?;
        for target in &rewrite.targets {
            for (column, value) in &target.assignments {
                if let NewValue::Found(cell) = value {
                    spellings[*cell].suit(&job.plan.table(target.source).columns[*column]);
                }
            }
        }
        let (mut written, mut movable, mut batches) = (HashSet::new(), HashSet::new(), Vec::<Batch>::new());
        if !rewrite.is_delete {
            tally.expect_update();
        }
        if !rewrite.returning.is_empty() {
            self.describe_returned(job, rewrite, tally).await?;
        }
        let mut parent_keys = assigned_parent_keys(job, rewrite);
        while rows.advance()? {
            let found = self.literals(&spellings, rows.row());
            for (_, cell, keys) in &mut parent_keys {
                keys.values.iter_mut().for_each(|values| values.extend(cell.map(|cell| found[cell].clone())));
            }
            let mut due = Vec::new();
            for (index, target) in rewrite.targets.iter().enumerate() {
                let condition = self.identity_condition(job, target, &found, !target.is_unique);
                // An outer join pads a target with NULLs, and any join can repeat one.
                let copies = match target.copies {
                    Some(cell) => String::from_utf8_lossy(&found[cell]).parse().unwrap_or(0),
                    None => usize::from(!target.is_unique || found[target.identity[0].1] != b"NULL"),
                };
                let can_repeat = target.is_unique || target.copies.is_some();
                if copies > 0 && (!can_repeat || written.insert((index, condition.clone()))) {
                    due.push(std::iter::repeat_n((index, target, condition), copies));
                }
            }
            for (index, target, condition) in due.into_iter().flatten() {
                let table = job.plan.table(target.source);
                let (mut shards, mut assignments) =
                    (self.candidate_shards(table, target, &found), self.assignments(job, target, &found));
                let key = new_key(table, target, &found);
                if table.config.is_scattered && (key.is_some() || !target.is_unique) {
                    self.write_batches(job, rewrite, &mut batches, tally).await?;
                    Box::pin(self.narrow_to_row(table, &condition, &mut shards)).await?;
                }
                if let Some(value) = key {
                    let destination = self.destinations(table, &mut [Cow::Borrowed(value)]).await?[0];
                    if table.config.is_scattered {
                        let value = |column| new_value(target, column, &found).expect("it was selected");
                        Box::pin(self.fetch_rivals(table, value, destination.shard, tally)).await?;
                    }
                    if let Some((slot, _)) = destination.slot.zip(table.column(SLOT_COLUMN)) {
                        assignments.extend_from_slice(format!(", {SLOT_COLUMN} = {slot}").as_bytes());
                    }
                    shards.retain(|&shard| shard != destination.shard);
                    if !shards.is_empty() {
                        self.write_batches(job, rewrite, &mut batches, tally).await?;
                        let origin = self
                            .relocate(
                                table,
                                &condition,
                                target.is_unique,
                                &shards,
                                destination.shard,
                                &mut movable,
                                tally,
                            )
                            .await?;
                        if let Some(origin) = origin.filter(|_| rewrite.is_ignoring) {
                            // The update may be skipped, and a row that kept its key must go back.
                            let (shard, conditions) = (destination.shard, vec![condition]);
                            batches.push(Batch { target: index, shard, assignments, conditions });
                            self.write_batches(job, rewrite, &mut batches, tally).await?;
                            let old = self.identity_condition(job, target, &found, true);
                            self.relocate(table, &old, true, &[shard], origin, &mut movable, tally).await?;
                            continue;
                        }
                    }
                    shards = vec![destination.shard];
                }
                let can_share = target.is_unique
                    && (rewrite.is_delete && rewrite.returning.is_empty() || !rewrite.is_ordered);
                for shard in shards {
                    let is_alike = |batch: &&mut Batch| (batch.target, batch.shard) == (index, shard);
                    match batches.iter_mut().rev().find(is_alike) {
                        Some(batch)
                            if can_share
                                && batch.assignments == assignments
                                && batch.conditions.len() < ROWS_PER_STATEMENT =>
                        {
                            batch.conditions.push(condition.clone());
                        }
                        _ => batches.push(Batch {
                            target: index,
                            shard,
                            assignments: assignments.clone(),
                            conditions: vec![condition.clone()],
                        }),
                    }
                }
            }
            if batches.len() >= STATEMENTS_PER_ROUND {
                self.write_batches(job, rewrite, &mut batches, tally).await?;
            }
        }
        self.write_batches(job, rewrite, &mut batches, tally).await?;
        for (table, _, keys) in parent_keys {
            self.adopt_orphans(job, table, keys, tally).await?;
        }
        Ok(())
    }

    /// Even with no row to delete, RETURNING has its columns.
    async fn describe_returned(
        &mut self,
        job: Job<'_>,
        rewrite: &Rewrite,
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        let source = rewrite.targets[0].source;
        let query =
            Template::of("SELECT").then(rewrite.returning.clone()).then("FROM").then(Hole::Table(source));
        let (binding, mut sql) = (self.at_shard(job.plan, job.plan.table(source), 0), Vec::new());
        binding.render(&query.then("LIMIT 0"), job, &self.state, &mut sql, |_, _| {});
        self.write_parts(vec![Part { node: binding.node, sql, role: Role::Shard, rows: 0 }], tally).await
    }

    /// Without a key, rows that only compare equal must still be told apart, which `is_exact` does.
    fn identity_condition(
        &self,
        job: Job<'_>,
        target: &Target,
        found: &[Vec<u8>],
        is_exact: bool,
    ) -> Vec<u8> {
        let columns = &job.plan.table(target.source).columns;
        let test =
            |&(column, cell): &(usize, usize)| self.same_value(&columns[column], &found[cell], is_exact);
        target.identity.iter().map(test).collect::<Vec<_>>().join(&b" AND "[..])
    }

    /// A condition that a column holds a value, and if `is_exact`, in the same spelling.
    pub(in crate::execute) fn same_value(
        &self,
        column: &ColumnInfo,
        value: &[u8],
        is_exact: bool,
    ) -> Vec<u8> {
        let name = quote_name(&column.name);
        let (before, after) = match column.kind {
            ColumnKind::Text { .. } | ColumnKind::Json | ColumnKind::Other if is_exact => {
                (format!("CAST({name} AS BINARY) <=> CAST("), " AS BINARY)")
            }
            _ => (format!("{name} <=> "), ""),
        };
        [&self.state.variables.dialect.charset.encode(&before)[..], value, after.as_bytes()].concat()
    }

    /// The shards that may hold a found row.
    fn candidate_shards(&self, table: &TableInfo, target: &Target, found: &[Vec<u8>]) -> Vec<usize> {
        let sought = || {
            let key = table
                .key
                .as_ref()
                .filter(|key| !key.kind().is_timestamp() && !key.function.moves_with_clock())?;
            let &(_, cell) = target.identity.iter().find(|(column, _)| *column == key.column)?;
            let literal = Literal::read(&found[cell], &self.state.variables.dialect)?;
            Some(key.seek(&literal)).filter(|_| literal != Literal::Null)
        };
        match sought() {
            Some(Sought::At(shard) | Sought::Likely(shard)) => vec![shard],
            Some(Sought::Either { new, former }) => vec![former, new],
            _ => (0..table.shards.len()).collect(),
        }
    }

    fn assignments(&self, job: Job<'_>, target: &Target, found: &[Vec<u8>]) -> Vec<u8> {
        let (table, mut sql) = (job.plan.table(target.source), Vec::new());
        for (column, value) in &target.assignments {
            let lead = format!(
                "{} {} = ",
                if sql.is_empty() { " SET" } else { "," },
                quote_name(&table.columns[*column].name)
            );
            sql.extend_from_slice(&job.source.dialect.charset.encode(&lead));
            match value {
                NewValue::Found(cell) => sql.extend_from_slice(&found[*cell]),
                NewValue::Computed(template) => template.render(job.source, &mut sql, |hole, sql| {
                    self.state.fill(hole, sql);
                    put_stamp(hole, sql);
                }),
            }
        }
        sql
    }

    async fn write_batches(
        &mut self,
        job: Job<'_>,
        rewrite: &Rewrite,
        batches: &mut Vec<Batch>,
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        let mut parts = Vec::new();
        for batch in batches.drain(..) {
            let target = &rewrite.targets[batch.target];
            let table = job.plan.table(target.source);
            let (shard, binding) = (&table.shards[batch.shard], self.at_shard(job.plan, table, batch.shard));
            let mut sql = self.logical_sql(&rewrite.verb, job.source);
            sql.push(b' ');
            sql.extend_from_slice(&job.source.dialect.charset.encode(&shard.qualified));
            sql.extend_from_slice(
                &[&batch.assignments[..], b" WHERE ", &batch.conditions.join(&b" OR "[..])].concat(),
            );
            sql.extend_from_slice(if target.is_unique { b" " } else { b" LIMIT 1 " });
            sql.extend_from_slice(if rewrite.returning.is_empty() { b"" } else { b"RETURNING " });
            binding.render(&rewrite.returning, job, &self.state, &mut sql, |_, _| {});
            let role = if table.is_global() { Role::of_copy(batch.shard) } else { Role::Shard };
            parts.push(Part { node: shard.node, sql, role, rows: 0 });
        }
        self.write_parts(parts, tally).await
    }
}

/// The assigned columns that children refer to, each with the cell that has its new values, which are yet to be noted.
fn assigned_parent_keys<'j>(
    job: Job<'j>,
    rewrite: &Rewrite,
) -> Vec<(&'j TableInfo, Option<usize>, ParentKeys)> {
    let mut assigned = Vec::new();
    for target in &rewrite.targets {
        let table = &**job.plan.table(target.source);
        for (column, value) in target.assignments.iter().filter(|(column, _)| table.is_parent_key(*column)) {
            let cell = if let NewValue::Found(cell) = value { Some(*cell) } else { None };
            assigned.push((table, cell, ParentKeys { column: *column, values: cell.map(|_| Vec::new()) }));
        }
    }
    assigned
}

/// The row's placing column after the statement, if that can move the row.
fn new_key<'a>(table: &TableInfo, target: &Target, found: &'a [Vec<u8>]) -> Option<&'a [u8]> {
    let can_move = target.assignments.iter().any(|(column, _)| table.moves_by(*column));
    new_value(target, table.placing_column().filter(|_| can_move)?, found)
}

/// What a column that can move the row holds after the statement.
fn new_value<'a>(target: &Target, column: usize, found: &'a [Vec<u8>]) -> Option<&'a [u8]> {
    Some(match target.assignments.iter().rfind(|(each, _)| *each == column) {
        Some((_, NewValue::Found(cell))) => &found[*cell],
        Some((_, NewValue::Computed(_))) => b"DEFAULT",
        None => &found[target.identity.iter().find(|(each, _)| *each == column)?.1],
    })
}
