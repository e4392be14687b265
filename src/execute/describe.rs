//! The columns that a statement would return, found without running it.

use super::gather::{Workbench, stage_of_table, stage_table};
use super::{Executor, Flavour, Job, Sink, logical_column};
use crate::catalog::ColumnInfo;
use crate::plan::{Action, Hole, SourceId};
use crate::sql::literal::quote_name;
use crate::transaction::Use;
use crate::wire::{Column, Columns, Completion, ErrorKind, Result};

/// A stand-in has none of its table's indexes or partitions.
const FAULTS_OF_STAND_INS: [ErrorKind; 4] = [
    ErrorKind::ER_KEY_DOES_NOT_EXITS,
    ErrorKind::ER_FT_MATCHING_KEY_NOT_FOUND,
    ErrorKind::ER_TABLE_CANT_HANDLE_FT,
    ErrorKind::ER_PARTITION_CLAUSE_ON_NONPARTITIONED,
];

impl Executor {
    /// Gives the sink the columns alone; none if the statement has no result, or only running it can tell.
    pub(super) async fn describe(&mut self, job: Job<'_>, sink: &mut dyn Sink) -> Result<Completion> {
        if let Action::Draw { statement, .. } = &job.plan.action {
            let mut sql = Vec::new();
            statement.render(job.source, &mut sql, |_, sql| sql.extend(b"9223372036854775807"));
            return self.run_sql(&sql, job.mode, sink).await;
        }
        let columns = match self.any_binding(job.plan) {
            Some(binding) => {
                let Self { engine, state, links } = self;
                let mut sql = Vec::new();
                binding.render(&job.plan.whole, job, state, &mut sql, |hole, sql| {
                    if let Hole::Slot(_) = hole {
                        sql.push(b'0');
                    }
                });
                let setup = state.setup(engine, binding.host, Flavour::default());
                let link = links.open(binding.host, &setup, Use::Aside).await?;
                links.connection(link).describe(&sql).await?.columns
            }
            None if matches!(job.plan.action, Action::Read(_)) => match self.describe_stand_ins(job).await {
                Err(error) if FAULTS_OF_STAND_INS.iter().any(|&kind| error.is(kind)) => Columns::default(),
                other => other?,
            },
            None => Columns::default(),
        };
        self.links.release().await;
        sink.columns(&mut columns.iter().map(|column| logical_column(job.plan, column)))?;
        Ok(Completion::default())
    }

    /// Empty temporary tables like the query's, and the query on them. `more` adds to a column's definition.
    pub(super) async fn stand_ins(
        &mut self,
        job: Job<'_>,
        more: fn(&ColumnInfo) -> String,
    ) -> Result<(Workbench, Vec<u8>)> {
        let mut workbench = Workbench::open(self, self.home_host(), job).await?;
        for (source, used) in job.plan.tables() {
            let columns: Vec<String> =
                used.table.columns.iter().map(|column| definition(column) + &more(column)).collect();
            let name = stage_table(source.0, 0);
            workbench.tables.push(name.clone());
            let create = format!("CREATE TEMPORARY TABLE {name} ({})", columns.join(", "));
            workbench.load(|sql| sql.extend_from_slice(create.as_bytes()));
        }
        workbench.loaded().await?;
        let mut sql = Vec::new();
        job.plan.whole.render(job.source, &mut sql, |hole, sql| match hole {
            Hole::Table(source) => sql.extend_from_slice(stage_table(source.0, 0).as_bytes()),
            _ => self.state.fill(hole, sql),
        });
        Ok((workbench, sql))
    }

    /// No server has all the tables, so one describes the query on stand-ins.
    async fn describe_stand_ins(&mut self, job: Job<'_>) -> Result<Columns> {
        let (mut workbench, sql) = self.stand_ins(job, |_| String::new()).await?;
        let flavour = Flavour { is_raw: false, is_relaxed: true };
        let described = workbench.for_session(&self.engine, &self.state, flavour).describe(&sql).await?;
        let renamed = described.columns.iter().map(|column| {
            let Some(source) = stage_of_table(column.original_table) else { return column };
            let name = job.plan.table(SourceId(source)).name.as_bytes();
            let table = if column.table == column.original_table { name } else { column.table };
            Column { table, original_table: name, ..column }
        });
        Ok(renamed.collect())
    }
}

fn definition(column: &ColumnInfo) -> String {
    let collation = column.collation.as_ref().map(|name| format!(" COLLATE {name}")).unwrap_or_default();
    let nulls = match (column.is_invisible, column.is_nullable) {
        (true, _) => "NULL INVISIBLE",
        (_, true) => "NULL",
        (_, false) => "NOT NULL",
    };
    format!("{} {}{collation} {nulls}", quote_name(&column.name), column.declared)
}
