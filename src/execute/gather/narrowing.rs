//! Turns what earlier stages hold into conditions on the next one.

use super::workbench::Workbench;
use super::{FETCHING, write_finish};
use crate::backend::{Reply, ServerInfo};
use crate::catalog::{ColumnInfo, ColumnKind};
use crate::execute::value::Spelling;
use crate::execute::{Executor, Job};
use crate::plan::{KeysByShard, Narrowing, Shards, Stage, Template};
use crate::sql::RowCells;
use crate::sql::literal::Literal;
use crate::wire::{Cells, Column, Result, ValueClass};

/// The most values worth sending, if they are a selection of their table's, and if they are all of them.
const MAX_SELECTED_VALUES: usize = 50_000;
const MAX_UNSELECTED_VALUES: usize = 1_000;
const MAX_LIST_BYTES: usize = 1 << 20;

/// A narrowing with its right-hand side.
pub type Condition<'a> = (&'a Narrowing, Values<'a>);

pub enum Values<'a> {
    Sql(Vec<u8>),
    /// A list, of which each shard gets its own part.
    Keys(KeysByShard),
    Local(&'a Template),
}

pub struct Narrowed<'a> {
    pub conditions: Vec<Condition<'a>>,
    pub shards: Shards,
}

impl Executor {
    pub(super) async fn narrow<'a>(
        &self,
        job: Job<'a>,
        stage: &'a Stage,
        is_filtered: &[bool],
        workbench: &mut Workbench,
    ) -> Result<Narrowed<'a>> {
        let mut narrowed = Narrowed { conditions: Vec::new(), shards: Shards::All };
        for narrowing in &stage.narrowings {
            let most = match narrowing.operator {
                "IN" if narrowing.needs.iter().any(|&need| is_filtered[need]) => MAX_SELECTED_VALUES,
                "IN" => MAX_UNSELECTED_VALUES,
                _ => 1,
            };
            let Some(values) = self.values_of(job, narrowing, most, workbench).await? else {
                narrowed
                    .conditions
                    .extend(narrowing.local_values.as_ref().map(|query| (narrowing, Values::Local(query))));
                continue;
            };
            let table = job.plan.table(narrowing.source);
            if let Some(key) = table.key.as_ref().filter(|key| {
                table.is_spread() && key.column == narrowing.column && narrowing.operator == "IN"
            }) {
                let literals = RowCells::of(&values, job.source.dialect)
                    .map(|value| Literal::read(value, job.source.dialect));
                narrowed.shards =
                    narrowed.shards.intersect(Shards::seeking(key, table.shards.len(), literals));
                narrowed
                    .conditions
                    .push((narrowing, Values::Keys(KeysByShard::of(&values, key, job.source.dialect))));
            } else {
                narrowed.conditions.push((narrowing, Values::Sql(values)));
            }
        }
        Ok(narrowed)
    }

    /// The values as a list of literals; `None` if they are too many, or would compare otherwise as literals.
    async fn values_of(
        &self,
        job: Job<'_>,
        narrowing: &Narrowing,
        most: usize,
        workbench: &mut Workbench,
    ) -> Result<Option<Vec<u8>>> {
        let connection = workbench.for_session(&self.engine, &self.state, FETCHING);
        connection.send_with(|sql| {
            write_finish(&narrowing.values, job, &self.state, None, sql);
            sql.extend_from_slice(format!(" LIMIT {}", most + 1).as_bytes());
        });
        let (info, mut list, mut count) = (&self.state.variables.info, Vec::new(), 0);
        let read = async {
            let Reply::Rows = connection.reply().await? else { return Ok(None) };
            let column = connection.columns().get(0);
            let is_usable = compares_as_literal(
                &column,
                &job.plan.table(narrowing.source).columns[narrowing.column],
                info,
            );
            let spelling = Spelling::of(&column, info);
            let add = |row: &[u8]| {
                count += 1;
                if let (Some(cell @ Some(_)), Ok(spelling), true) =
                    (Cells::of(row).next(), &spelling, list.len() <= MAX_LIST_BYTES)
                {
                    list.extend((!list.is_empty()).then_some(b','));
                    spelling.put(cell, job.source.dialect, &mut list);
                }
                Ok(())
            };
            connection.each_row(add).await.map(|_| is_usable.then_some(()))
        };
        match read.await {
            Ok(Some(())) if count <= most && list.len() <= MAX_LIST_BYTES => {
                Ok(Some(if list.is_empty() { b"NULL".to_vec() } else { list }))
            }
            Err(error) if connection.is_broken() || self.links.activity().interruption().is_some() => {
                Err(error)
            }
            // Any other error is left to the final statement, which may never evaluate the subquery.
            _ => Ok(None),
        }
    }
}

fn compares_as_literal(values: &Column<'_>, target: &ColumnInfo, info: &ServerInfo) -> bool {
    match (target.kind, values.class()) {
        (_, ValueClass::Integer) if values.kind == crate::wire::ColumnType::MYSQL_TYPE_YEAR => false,
        (ColumnKind::Integer { .. }, ValueClass::Integer | ValueClass::Decimal) => true,
        // With fewer digits than the column, a rounded value could pass over some of its rows.
        (ColumnKind::Decimal { scale }, ValueClass::Decimal) => i64::from(values.decimals) >= scale,
        (ColumnKind::Decimal { .. }, ValueClass::Integer) | (ColumnKind::Binary, ValueClass::Bytes) => true,
        (ColumnKind::Date, ValueClass::Date)
        | (ColumnKind::DateTime { is_timestamp: false, .. }, ValueClass::DateTime) => true,
        (ColumnKind::Text { .. }, ValueClass::Text) => info
            .collation(values.collation)
            .is_ok_and(|collation| Some(&collation.name) == target.collation.as_ref()),
        _ => false,
    }
}
