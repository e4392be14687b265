//! Fills one stage with rows as they arrive.

use super::definition::stage_definition;
use super::workbench::{Workbench, stage_table};
use crate::backend::ServerInfo;
use crate::execute::value::Spelling;
use crate::plan::Stage;
use crate::sql::Dialect;
use crate::sql::literal::quote_name;
use crate::wire::{Cells, Columns, Result};

const BATCH_BYTES: usize = 256 << 10;
/// A batch up to this size is stored sooner than a server is woken for it.
const SHORT_BATCH_BYTES: usize = 4 << 10;

pub struct Loader<'w> {
    workbench: &'w mut Workbench,
    /// The stage's table, then its copies.
    tables: Vec<String>,
    /// The column names, since a statement without them leaves out the invisible ones.
    names: String,
    spellings: Vec<Spelling>,
    dialect: Dialect,
    batch: Vec<u8>,
    /// What each row takes in all the tables, while they are in memory.
    memory_per_row: Option<u64>,
    memory_used: u64,
}

impl<'w> Loader<'w> {
    pub fn new(
        workbench: &'w mut Workbench,
        index: usize,
        stage: &Stage,
        fetched: &Columns,
        info: &ServerInfo,
    ) -> Result<Self> {
        let tables: Vec<String> = (0..stage.copies).map(|copy| stage_table(index, copy)).collect();
        let definition = stage_definition(stage, fetched, info)?;
        let spellings = fetched.iter().map(|column| Spelling::of(&column, info)).collect::<Result<_>>()?;
        workbench.tables.extend_from_slice(&tables);
        let memory_per_row = definition
            .memory_per_row
            .filter(|_| workbench.free_memory > 0)
            .map(|bytes| bytes * tables.len() as u64);
        let engine = if memory_per_row.is_some() { "MEMORY" } else { "InnoDB" };
        for table in &tables {
            workbench
                .load(text(format!("CREATE TEMPORARY TABLE {table} {} ENGINE={engine}", definition.sql)));
        }
        let (dialect, batch) = (Dialect::default(), Vec::new());
        let names = stage.columns.iter().map(|column| quote_name(&column.name)).collect::<Vec<_>>().join(",");
        Ok(Self { workbench, tables, names, spellings, dialect, batch, memory_per_row, memory_used: 0 })
    }

    /// Returns whether it is time to flush.
    #[inline]
    pub fn row(&mut self, row: &[u8]) -> bool {
        let mut separator = b'(';
        self.batch.extend((!self.batch.is_empty()).then_some(b','));
        for (cell, spelling) in Cells::of(row).zip(&self.spellings) {
            self.batch.push(std::mem::replace(&mut separator, b','));
            spelling.put(cell, &self.dialect, &mut self.batch);
        }
        self.batch.push(b')');
        self.memory_used += self.memory_per_row.unwrap_or(0);
        self.batch.len() >= BATCH_BYTES
    }

    /// The server stores one batch while the next is being made.
    pub async fn flush(&mut self) -> Result<()> {
        self.workbench.loaded().await?;
        self.queue_batch();
        self.workbench.start();
        Ok(())
    }

    pub fn finish(mut self) {
        let is_long = self.batch.len() > SHORT_BATCH_BYTES;
        self.queue_batch();
        self.workbench.free_memory -= self.memory_used;
        for copy in &self.tables[1..] {
            self.workbench.load(text(format!(
                "INSERT INTO {copy} ({0}) SELECT {0} FROM {1}",
                self.names, self.tables[0]
            )));
        }
        if is_long {
            self.workbench.start();
        }
    }

    fn queue_batch(&mut self) {
        if self.memory_used > self.workbench.free_memory {
            (self.memory_per_row, self.memory_used) = (None, 0);
            for table in &self.tables {
                self.workbench.load(text(format!("ALTER TABLE {table} ENGINE=InnoDB")));
            }
        }
        if !self.batch.is_empty() {
            self.workbench.load(|sql| {
                sql.extend_from_slice(
                    format!("INSERT INTO {} ({}) VALUES ", self.tables[0], self.names).as_bytes(),
                );
                sql.append(&mut self.batch);
            });
        }
    }
}

fn text(statement: String) -> impl FnOnce(&mut Vec<u8>) {
    move |sql| sql.extend_from_slice(statement.as_bytes())
}
