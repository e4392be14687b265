//! Turns what earlier stages hold into conditions on the next one.

use std::collections::HashMap;

use super::values::ValueList;
use super::workbench::Workbench;
use super::{FETCHING, is_fetched_as_it_is, write_finish};
use crate::backend::{Reply, ServerInfo};
use crate::catalog::ColumnInfo;
use crate::execute::{Executor, Job};
use crate::plan::{Gather, KeysByShard, Narrowing, Shards, Template};
use crate::sql::literal::Literal;
use crate::sql::{Dialect, RowCells};
use crate::wire::{Columns, Result};

/// The most values worth sending, if they are a selection of their table's, and if they are all of them.
const MAX_SELECTED_VALUES: usize = 50_000;
const MAX_UNSELECTED_VALUES: usize = 1_000;
/// Against a large table more are, since a value costs less to send than a row to gather.
const MAX_VALUES: usize = 400_000;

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

/// What the stages that have been filled tell about the others.
pub struct Narrower<'a> {
    job: Job<'a>,
    gather: &'a Gather,
    /// By stage.
    is_filtered: Vec<bool>,
    /// The values that are being taken from passing rows, which saves asking for them later.
    /// Each is known by a stage and the position among its narrowings.
    noting: Vec<((usize, usize), ValueList)>,
    noted: HashMap<(usize, usize), Option<Vec<u8>>>,
}

impl<'a> Narrower<'a> {
    pub fn new(job: Job<'a>, gather: &'a Gather) -> Self {
        let is_filtered = gather.stages.iter().map(|stage| stage.is_filtered).collect();
        Self { job, gather, is_filtered, noting: Vec::new(), noted: HashMap::new() }
    }

    /// Prepares for the rows of a stage.
    pub fn expect(&mut self, filling: usize, fetched: &Columns, info: &ServerInfo) {
        for (index, stage) in self.gather.stages.iter().enumerate() {
            for (number, narrowing) in stage.narrowings.iter().enumerate() {
                if let Some((_, position)) = narrowing.copied.filter(|(copied, _)| *copied == filling)
                    && is_fetched_as_it_is(&self.gather.stages[filling].columns[position])
                {
                    let (target, most) = (self.target(narrowing), self.most_values(narrowing));
                    let list = ValueList::new(&fetched.get(position), position, target, most, info);
                    self.noting.push(((index, number), list));
                }
            }
        }
    }

    #[inline]
    pub fn note(&mut self, row: &[u8], dialect: &Dialect) {
        self.noting.iter_mut().for_each(|(_, list)| list.add(row, dialect));
    }

    pub async fn narrow(
        &mut self,
        index: usize,
        executor: &Executor,
        workbench: &mut Workbench,
    ) -> Result<Narrowed<'a>> {
        self.noted.extend(self.noting.drain(..).map(|(narrowing, list)| (narrowing, list.into_sql())));
        let (job, mut narrowed) = (self.job, Narrowed { conditions: Vec::new(), shards: Shards::All });
        for (number, narrowing) in self.gather.stages[index].narrowings.iter().enumerate() {
            let values = match self.noted.remove(&(index, number)) {
                Some(values) => values,
                None => self.ask(narrowing, executor, workbench).await?,
            };
            let Some(values) = values else {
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
        self.is_filtered[index] |= !narrowed.conditions.is_empty();
        Ok(narrowed)
    }

    fn target(&self, narrowing: &Narrowing) -> &'a ColumnInfo {
        &self.job.plan.table(narrowing.source).columns[narrowing.column]
    }

    fn most_values(&self, narrowing: &Narrowing) -> usize {
        if narrowing.operator != "IN" {
            return 1;
        }
        let table = self.job.plan.table(narrowing.source);
        let rows = table.estimated_rows() as usize;
        let most = match narrowing.needs.iter().any(|&need| self.is_filtered[need]) {
            true => MAX_SELECTED_VALUES.max(rows / 2),
            false if table.is_unique(narrowing.column) => MAX_UNSELECTED_VALUES.max(rows / 2),
            false => MAX_UNSELECTED_VALUES.max(rows / 100),
        };
        most.min(MAX_VALUES)
    }

    /// Runs the narrowing's query on the stages. `None` if its values cannot be sent as a list.
    async fn ask(
        &self,
        narrowing: &Narrowing,
        executor: &Executor,
        workbench: &mut Workbench,
    ) -> Result<Option<Vec<u8>>> {
        let (Executor { engine, state, links }, job, most) =
            (executor, self.job, self.most_values(narrowing));
        workbench.for_session(engine, state, FETCHING).send_with(|sql| {
            write_finish(&narrowing.values, job, state, None, sql);
            sql.extend_from_slice(format!(" LIMIT {}", most + 1).as_bytes());
        });
        let connection = workbench.loaded().await?;
        let read = async {
            let Reply::Rows = connection.reply().await? else { return Ok(None) };
            let (column, info) = (connection.columns().get(0), &state.variables.info);
            let (mut list, mut count) = (ValueList::new(&column, 0, self.target(narrowing), most, info), 0);
            let add = |row: &[u8]| {
                count += 1;
                list.add(row, job.source.dialect);
                Ok(())
            };
            connection.each_row(add).await.map(|_| list.into_sql().filter(|_| count <= most))
        };
        match read.await {
            Err(error) if connection.is_broken() || links.activity().interruption().is_some() => Err(error),
            // Any other error is left to the final statement, which may never evaluate the subquery.
            outcome => Ok(outcome.unwrap_or(None)),
        }
    }
}
