//! Loading by INSERT statements on the logical table. It serves every table and every backend.

use super::super::ids::generated_column;
use super::records::{Record, Records};
use super::{Fragment, Load, Progress};
use crate::catalog::{ColumnInfo, ColumnKind};
use crate::execute::{Discard, Executor, Mode};
use crate::sql::Dialect;
use crate::sql::literal::{put_string, quote_name};
use crate::wire::{ErrorKind, Result, SqlError};

const STATEMENT_BYTES: usize = 512 << 10;
/// Rows with expressions are parsed and planned, which is slow for a long statement.
const EXPRESSION_STATEMENT_BYTES: usize = 64 << 10;

/// A statement of the kind that the load will run.
pub(super) fn sample(load: &Load, dialect: &Dialect) -> Vec<u8> {
    let mut sql = head(load, dialect);
    put_row(load, &mut sql, |_, _, sql| sql.extend_from_slice(b"NULL"));
    sql
}

fn head(load: &Load, dialect: &Dialect) -> Vec<u8> {
    let table = &load.table;
    let columns = load
        .stored_fields()
        .map(|(_, column)| column)
        .chain(load.assignments.iter().map(|(column, _)| *column));
    let names: Vec<String> = columns.map(|column| quote_name(&table.columns[column].name)).collect();
    let verb = load.verb();
    // Without its schema where it can be, since a hint may have put one node's view in the schema's place.
    let name = if load.is_qualified { format!("{}.", quote_name(&table.schema.name)) } else { String::new() };
    let head = format!("{verb} INTO {name}{} ({}) VALUES ", quote_name(&table.name), names.join(","));
    dialect.charset.encode(&head).into_owned()
}

/// `put` appends a field; it is told the column if the field is stored as it is.
#[inline]
fn put_row(load: &Load, sql: &mut Vec<u8>, mut put: impl FnMut(usize, Option<usize>, &mut Vec<u8>)) {
    sql.push(b'(');
    for (field, column) in load.stored_fields() {
        put(field, Some(column), sql);
        sql.push(b',');
    }
    for (_, expression) in &load.assignments {
        for fragment in expression {
            match fragment {
                Fragment::Sql(text) => sql.extend_from_slice(text),
                Fragment::Field(field) => put(*field, None, sql),
            }
        }
        sql.push(b',');
    }
    sql.pop_if(|last| *last == b',');
    sql.push(b')');
}

impl Load {
    #[inline]
    fn put_field(
        &self,
        record: Record<'_>,
        field: usize,
        column: Option<&ColumnInfo>,
        dialect: &Dialect,
        sql: &mut Vec<u8>,
    ) {
        let Some(bytes) = record.field(field) else {
            let missing = column.filter(|column| field >= record.width() && !column.is_auto_increment);
            return sql.extend_from_slice(
                missing.map_or("NULL", |column| self.value_when_missing(column, dialect)).as_bytes(),
            );
        };
        self.put_value(bytes, column.map(|column| column.kind), dialect, sql);
    }

    #[inline]
    pub(super) fn put_value(
        &self,
        bytes: &[u8],
        kind: Option<ColumnKind>,
        dialect: &Dialect,
        sql: &mut Vec<u8>,
    ) {
        match kind {
            Some(ColumnKind::Integer { .. })
                if (1..19).contains(&bytes.len()) && bytes.iter().all(u8::is_ascii_digit) =>
            {
                return sql.extend_from_slice(bytes);
            }
            _ if bytes.is_ascii() => {}
            Some(ColumnKind::Binary | ColumnKind::Bit | ColumnKind::Other) => {
                sql.extend_from_slice(b"_binary")
            }
            None if !self.charset.is_valid(bytes) => sql.extend_from_slice(b"_binary"),
            _ => sql.extend([b"_", self.charset_name.as_bytes()].into_iter().flatten()),
        }
        put_string(bytes, dialect, sql);
    }

    /// A server gives a column that the line lacks its type's zero value. Only MySQL's fixed-width rows take defaults.
    fn value_when_missing(&self, column: &ColumnInfo, dialect: &Dialect) -> &'static str {
        let takes_defaults = !self.format.widths.is_empty() && !dialect.is_mariadb;
        match column.kind {
            kind if takes_defaults && kind.is_timestamp() && !column.is_nullable => "NOW()",
            _ if takes_defaults && (column.default.is_some() || !column.is_nullable) => "DEFAULT",
            _ if column.is_nullable && column.default.is_none() && self.format.widths.is_empty() => "NULL",
            ColumnKind::Text { .. } | ColumnKind::Binary => "''",
            ColumnKind::Integer { .. }
            | ColumnKind::Decimal { .. }
            | ColumnKind::Floating
            | ColumnKind::Bit => "0",
            _ if column.has_computed_default => "DEFAULT",
            _ => "''",
        }
    }
}

/// Text, such as a header's, that a server would read as 0 and so replace with an id of its own.
fn reads_as_zero(field: &[u8]) -> bool {
    let digits = field.trim_ascii_start().iter().skip_while(|byte| b"+-0".contains(byte));
    !field.is_empty() && field != b"0" && !digits.take(1).any(u8::is_ascii_digit)
}

impl Executor {
    pub(super) async fn insert_records(
        &mut self,
        load: &Load,
        records: &Records,
        progress: &mut Progress,
    ) -> Result<()> {
        let (dialect, table) = (self.state.variables.dialect, &load.table);
        let (head, id_column) = (head(load, &dialect), generated_column(table));
        let size = if load.assignments.is_empty() { STATEMENT_BYTES } else { EXPRESSION_STATEMENT_BYTES };
        let mut sql = Vec::new();
        for (count, record) in (1..).zip(records.iter()) {
            sql.extend_from_slice(if sql.is_empty() { &head } else { b"," });
            let mut bad_id = None;
            put_row(load, &mut sql, |field, column, sql| {
                match record.field(field).filter(|_| column.is_some() && column == id_column) {
                    Some(id) if id.is_empty() || reads_as_zero(id) => {
                        sql.push(b'0');
                        bad_id = Some(id);
                    }
                    _ => load.put_field(
                        record,
                        field,
                        column.map(|column| &table.columns[column]),
                        &dialect,
                        sql,
                    ),
                }
            });
            if let Some(id) = bad_id {
                let (id, row) = (String::from_utf8_lossy(id), progress.records + count as u64);
                let message = format!("Incorrect integer value: '{id:.64}' for the id at row {row}");
                self.tolerate(load, SqlError::new(ErrorKind::ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, message))?;
            }
            if sql.len() >= size || count == records.len() {
                self.run_batch(&sql, progress).await?;
                sql.clear();
            }
        }
        Ok(())
    }

    /// As the client's own statement, which would start the warnings afresh.
    async fn run_batch(&mut self, sql: &[u8], progress: &mut Progress) -> Result<()> {
        let (earlier, count) = (std::mem::take(&mut self.state.diagnostics), self.state.warning_count);
        let last_id = self.state.last_insert_id;
        progress.affected += self.run_sql(sql, Mode::default(), &mut Discard).await?.affected;
        let id = std::mem::replace(&mut self.state.last_insert_id, last_id);
        progress.first_id = progress.first_id.or((id != last_id).then_some(id));
        let latest = std::mem::replace(&mut self.state.diagnostics, earlier);
        self.state.add_diagnostics(count, latest);
        Ok(())
    }
}
