//! LOAD DATA LOCAL. The proxy reads the records itself, so that it alone decides where each row ends and goes.

mod batches;
mod direct;
mod inserts;
mod records;
mod rows;

use std::sync::Arc;

use self::direct::Direct;
use self::records::Reader;
pub use self::records::{Format, Reader as RecordReader, Records, Width};
use crate::catalog::{ColumnKind, TableInfo};
use crate::execute::{Client, Discard, Executor, Mode, user_variable_key};
use crate::sql::Charset;
use crate::sql::literal::portable_string;
use crate::wire::{Completion, ErrorKind, Result, SqlError};

/// How much of the file is in memory at a time, unless a line is longer.
const STRETCH: usize = 2 << 20;

pub struct Load {
    pub file: Vec<u8>,
    pub table: Arc<TableInfo>,
    /// Whether the client named the schema too.
    pub is_qualified: bool,
    pub is_replace: bool,
    /// The file's, by MySQL's name.
    pub charset_name: String,
    pub charset: Charset,
    pub format: Format,
    pub ignored_lines: u64,
    /// Where each field goes.
    pub targets: Vec<Target>,
    /// The SET clause, by column.
    pub assignments: Vec<(usize, Vec<Fragment>)>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Target {
    Column(usize),
    /// By lower-case name.
    Variable(String),
}

/// A piece of an expression.
pub enum Fragment {
    Sql(Vec<u8>),
    Field(usize),
}

#[derive(Default)]
struct Progress {
    records: u64,
    affected: u64,
    first_id: Option<u64>,
}

impl Load {
    fn verb(&self) -> &'static str {
        if self.is_replace { "REPLACE" } else { "INSERT IGNORE" }
    }

    /// MySQL refuses a file with faulty UTF-8, where its INSERT would drop the rest of the value.
    fn check_text(&self, records: &Records, before: u64) -> Result<()> {
        if !self.charset_name.starts_with("utf8") || records.are_ascii() {
            return Ok(());
        }
        let is_text = |column: usize| matches!(self.table.columns[column].kind, ColumnKind::Text { .. });
        let fields: Vec<usize> =
            self.stored_fields().filter(|each| is_text(each.1)).map(|each| each.0).collect();
        let takes_any = self.charset_name == "utf8mb4";
        let is_sound = |bytes: &[u8]| {
            str::from_utf8(bytes).is_ok() && (takes_any || bytes.iter().all(|&byte| byte < 0xf0))
        };
        let faulty = records
            .iter()
            .position(|record| !fields.iter().filter_map(|&field| record.field(field)).all(is_sound));
        faulty.map_or(Ok(()), |index| {
            let (charset, row) = (&self.charset_name, before + index as u64 + 1);
            let message =
                format!("Invalid {charset} character string in row {row}; name the file's CHARACTER SET");
            Err(SqlError::new(ErrorKind::ER_INVALID_CHARACTER_STRING, message))
        })
    }

    /// The fields that are stored as they are, each with its column.
    fn stored_fields(&self) -> impl Iterator<Item = (usize, usize)> {
        self.targets.iter().enumerate().filter_map(|(field, target)| match *target {
            Target::Column(column) if self.assignments.iter().all(|(set, _)| *set != column) => {
                Some((field, column))
            }
            _ => None,
        })
    }
}

impl Executor {
    pub async fn load(&mut self, load: &Load, client: &mut dyn Client) -> Result<Completion> {
        // Access rules and faulty expressions refuse the statement before the client opens its file.
        let sample = inserts::sample(load, &self.state.variables.dialect);
        self.run_sql(&sample, Mode { describes: true, ..Mode::default() }, &mut Discard).await?;
        self.enter_table((load.table.identity(), true), &load.table.name).await?;
        client.request_file(&load.file)?;
        self.join_transaction();
        self.begin_atomic();
        let outcome = self.load_file(load, client).await;
        let outcome = self.links.end_statement(outcome).await;
        while client.read_file(&mut Vec::new(), STRETCH).await? {}
        let Progress { records, affected, first_id } = outcome.map_err(|mut error| {
            let TableInfo { schema, name, shards, .. } = &*load.table;
            shards.iter().for_each(|shard| error.rename(&shard.database, &shard.name, &schema.name, name));
            error
        })?;
        self.state.last_insert_id = first_id.unwrap_or(self.state.last_insert_id);
        let (deleted, skipped) = (affected.saturating_sub(records), records.saturating_sub(affected));
        let warnings = self.state.warning_count;
        let info =
            format!("Records: {records}  Deleted: {deleted}  Skipped: {skipped}  Warnings: {warnings}");
        Ok(Completion { affected, info: info.into_bytes(), ..Completion::default() })
    }

    async fn load_file(&mut self, load: &Load, client: &mut dyn Client) -> Result<Progress> {
        let mut reader =
            Reader::new(load.format.clone(), load.charset, load.targets.len(), load.ignored_lines);
        let (mut data, mut records, mut progress) = (Vec::new(), Records::default(), Progress::default());
        let (mut direct, mut has_more) = (Direct::new(self, load).await?, true);
        while has_more {
            let wanted = STRETCH.max(2 * data.len());
            has_more = client.read_file(&mut data, wanted).await?;
            self.links.activity().interruption().map_or(Ok(()), Err)?;
            data.drain(..reader.read(&data, !has_more, &mut records));
            if data.len() > self.state.max_packet {
                let message = format!(
                    "Row {} of the file is longer than maxPacketSize; check LINES TERMINATED BY and ENCLOSED BY",
                    progress.records + records.len() as u64 + 1
                );
                return Err(SqlError::new(ErrorKind::ER_TOO_BIG_ROWSIZE, message));
            }
            self.note_odd_widths(load, &records, progress.records)?;
            if !self.state.variables.dialect.is_mariadb {
                load.check_text(&records, progress.records)?;
            }
            let is_sent = match &mut direct {
                Some(direct) => direct.send(self, &records, &mut progress).await?,
                None => false,
            };
            if !is_sent {
                self.insert_records(load, &records, &mut progress).await?;
            }
            self.keep_variables(load, &records)?;
            progress.records += records.len() as u64;
        }
        if let Some(direct) = &mut direct {
            direct.finish(self, &mut progress).await?;
        }
        Ok(progress)
    }

    fn note_odd_widths(&mut self, load: &Load, records: &Records, before: u64) -> Result<()> {
        for (number, record) in (before + 1..).zip(records.iter()) {
            if record.was_cut {
                let message = format!(
                    "Row {number} was truncated; it contained more data than there were input columns"
                );
                self.tolerate(load, SqlError::new(ErrorKind::ER_WARN_TOO_MANY_RECORDS, message))?;
            }
            for _ in
                load.targets[record.width()..].iter().filter(|target| matches!(target, Target::Column(_)))
            {
                let message = format!("Row {number} doesn't contain data for all columns");
                self.tolerate(load, SqlError::new(ErrorKind::ER_WARN_TOO_FEW_RECORDS, message))?;
            }
        }
        Ok(())
    }

    /// LOCAL makes faulty data a warning, except with REPLACE in a strict mode.
    fn tolerate(&mut self, load: &Load, fault: SqlError) -> Result<()> {
        if load.is_replace && self.state.variables.sql_mode().contains("STRICT_") {
            return Err(fault);
        }
        self.state.warn("Warning", &fault);
        Ok(())
    }

    /// The variables in the column list are left with the last record's fields.
    fn keep_variables(&mut self, load: &Load, records: &Records) -> Result<()> {
        let Some(last) = records.iter().next_back() else { return Ok(()) };
        let values = load.targets.iter().enumerate().filter_map(|(field, target)| {
            let Target::Variable(name) = target else { return None };
            let value = last.field(field).map(|bytes| match load.charset.is_valid(bytes) {
                true => portable_string(bytes, &load.charset_name),
                false => portable_string(bytes, "binary"),
            });
            Some((user_variable_key(name), value))
        });
        self.state.variables.set(values)
    }
}
