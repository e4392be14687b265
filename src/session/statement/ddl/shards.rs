//! Running DDL on every shard. That is not atomic, so running it again finishes it.

use std::sync::Arc;

use super::Interpreter;
use crate::catalog::{Names, PhysicalTable};
use crate::config::{Placement, Schema, Table};
use crate::execute::{Collected, Executor, Flavour, Sink, fetch_warnings};
use crate::transaction::Use;
use crate::wire::{Cells, Completion, Result, SqlError};

/// What a shard answers when it has already been changed: something exists, or no longer does.
const ALREADY_DONE: [u16; 16] =
    [1050, 1051, 1054, 1060, 1061, 1068, 1091, 1146, 1176, 1304, 1305, 1359, 1360, 1826, 3821, 3822];

/// A logical table, or a routine, with its physical places.
pub struct Subject {
    pub name: String,
    pub schema: Arc<Schema>,
    pub config: Arc<Table>,
    pub shards: Vec<PhysicalTable>,
}

impl Subject {
    pub fn is_global(&self) -> bool {
        matches!(self.config.placement, Placement::Global)
    }

    pub fn has_sub_tables(&self) -> bool {
        self.config.shards.iter().any(|shard| shard.sub_table.is_some())
    }

    /// The name that one of its triggers or constraints has on a shard.
    pub fn member_on(&self, shard: &PhysicalTable, name: &str) -> String {
        if self.has_sub_tables() { Names::member_on(name, &self.name, &shard.name) } else { name.to_owned() }
    }

    fn in_logical_terms(&self, shard: &PhysicalTable, message: Vec<u8>) -> Vec<u8> {
        let mut error = SqlError { message, ..SqlError::malformed() };
        error.rename(&shard.database, &shard.name, &self.schema.name, &self.name);
        error.message
    }
}

impl Interpreter {
    pub(super) fn explain_definition(
        &self,
        work: &[(Subject, Vec<Vec<u8>>)],
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let steps = work.iter().flat_map(|(subject, statements)| subject.shards.iter().zip(statements));
        let steps = steps.map(|(shard, sql)| (shard.node, &sql[..]));
        self.executor.explain_steps("Define", steps, sink).map(|()| Completion::default())
    }

    /// Returns the number of rows affected. Any rows of the answers are added to `report`.
    pub(super) async fn on_every_shard(
        &mut self,
        subject: &Subject,
        statements: &[Vec<u8>],
        report: &mut Collected,
    ) -> Result<u64> {
        let (mut affected, mut is_any_done, mut failures) = (0, false, Vec::new());
        for (index, (shard, sql)) in subject.shards.iter().zip(statements).enumerate() {
            match self.on_shard(subject, shard, sql, index == 0, report).await {
                Ok(count) => {
                    affected += if index > 0 && subject.is_global() { 0 } else { count };
                    is_any_done = true;
                }
                // What the first shard refuses is most likely wrong, and is better tried on no other.
                Err(error) if index == 0 && !ALREADY_DONE.contains(&error.code) => return Err(error),
                Err(error) => failures.push((shard, error)),
            }
        }
        let (already, real): (Vec<_>, Vec<_>) =
            failures.into_iter().partition(|(_, error)| ALREADY_DONE.contains(&error.code));
        let Some((_, first)) = real.first() else {
            return already
                .into_iter()
                .next()
                .filter(|_| !is_any_done)
                .map_or(Ok(affected), |(_, error)| Err(error));
        };
        let label = |shard: &PhysicalTable| {
            let node = &self.executor.engine.config.node(shard.node).name;
            if subject.has_sub_tables() { format!("{node}/{}", shard.name) } else { node.clone() }
        };
        let failed: Vec<String> = real.iter().map(|(shard, _)| label(shard)).collect();
        let message = format!(
            "Failed on {}, and is in force on the other shards; run it again to finish. {}",
            failed.join(", "),
            first.text()
        );
        Err(SqlError { message: message.into_bytes(), ..first.clone() })
    }

    async fn on_shard(
        &mut self,
        subject: &Subject,
        shard: &PhysicalTable,
        sql: &[u8],
        is_first: bool,
        report: &mut Collected,
    ) -> Result<u64> {
        let Executor { engine, state, links } = &mut self.executor;
        let run = async {
            let link = links
                .open(shard.host, &state.setup(engine, shard.host, Flavour::default()), Use::Define)
                .await?;
            let connection = links.connection(link);
            connection.confirm().await?;
            connection.send(sql);
            let (result, completion) = Collected::read(connection).await?;
            let name = format!("{}.{}", subject.schema.name, subject.name);
            for row in &result.rows {
                let rename = |cell: &[u8]| subject.in_logical_terms(shard, cell.to_vec());
                let cells: Vec<_> = Cells::of(row).skip(1).map(|cell| cell.map(rename)).collect();
                report.push([Some(name.as_bytes())].into_iter().chain(cells.iter().map(Option::as_deref)));
            }
            if !result.columns.is_empty() {
                report.columns = result.columns;
            }
            if completion.warnings > 0 && is_first {
                let mut warnings = fetch_warnings(connection).await?;
                for warning in &mut warnings {
                    warning.message = subject.in_logical_terms(shard, std::mem::take(&mut warning.message));
                }
                state.add_diagnostics(completion.warnings.into(), warnings);
            }
            Ok(completion.affected)
        };
        let outcome: Result<u64> = run.await;
        let outcome = match outcome {
            Err(error) => Err(links
                .after_failure(SqlError { message: subject.in_logical_terms(shard, error.message), ..error })
                .await),
            count => count,
        };
        links.release().await;
        outcome
    }
}

/// One row for what several shards said alike.
pub fn merge_messages(report: &mut Collected) {
    let mut seen = std::collections::HashSet::new();
    report.rows.retain(|row| seen.insert(row.clone()));
}

/// A table's checksum is the sum of its rows', in 32 bits.
pub fn merge_checksums(report: &mut Collected, subject: &Subject) {
    let rows = std::mem::take(&mut report.rows);
    let checksum = |row: &Vec<u8>| str::from_utf8(Cells::of(row).nth(1)??).ok()?.parse::<u32>().ok();
    let counted = &rows[..if subject.is_global() { 1 } else { rows.len() }];
    let sum = counted
        .iter()
        .try_fold(0u32, |sum, row| Some(sum.wrapping_add(checksum(row)?)))
        .map(|sum| sum.to_string());
    report.push([Cells::of(&rows[0]).next().flatten(), sum.as_ref().map(String::as_bytes)]);
}
