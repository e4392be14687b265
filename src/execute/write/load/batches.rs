//! One shard's rows for a backend that takes no local files. It spends less on a prepared INSERT than on text.

use std::sync::Arc;

use super::Load;
use super::rows::{Row, Sent};
use crate::backend::{Connection, Settings};
use crate::catalog::{ColumnInfo, ColumnKind};
use crate::sql::Dialect;
use crate::wire::put_string_parameters;

/// About how many values one statement takes.
const VALUES: usize = 1024;
const BYTES: usize = 512 << 10;

pub(super) struct Batches<'a> {
    sent: Sent<'a>,
    dialect: Dialect,
    /// The session's, but with the file's character set, in which a server then reads the parameters.
    pub settings: Arc<Settings>,
    /// The rows of a prepared statement.
    pub size: usize,
}

impl<'a> Batches<'a> {
    /// `None` if the names cannot be written in the file's character set.
    pub fn new(sent: Sent<'a>, dialect: Dialect, settings: &Settings) -> Option<Self> {
        let Load { table, charset, charset_name: name, .. } = sent.load;
        let is_ascii = sent.names().is_ascii() && table.shards.iter().all(|shard| shard.qualified.is_ascii());
        let collation = if name == "binary" { name.clone() } else { format!("{name}_bin") };
        let changes = [("character_set_client", name), ("collation_connection", &collation)];
        (is_ascii || name.starts_with("utf8")).then(|| Self {
            dialect: Dialect { charset: *charset, ..dialect },
            settings: Arc::new(settings.with(changes.map(|(key, value)| (key, Some(format!("'{value}'")))))),
            size: (VALUES / sent.columns.len()).clamp(15, 256),
            sent,
        })
    }

    fn head(&self, shard: usize) -> String {
        let (Load { table, .. }, names) = (self.sent.load, self.sent.names());
        format!("{} INTO {} ({names}) VALUES ", self.sent.load.verb(), table.shards[shard].qualified)
    }

    pub fn statement(&self, shard: usize) -> String {
        // MySQL would convert a bare parameter to the column's type by other rules than a literal.
        let own_collations = format!("{}_", self.sent.load.charset_name);
        let takes_any_text =
            |name: &String| name.starts_with("utf8mb4_") || name.starts_with(&own_collations);
        let marker = |column: &ColumnInfo| match column.kind {
            ColumnKind::Integer { .. } | ColumnKind::Binary => "?",
            ColumnKind::Text { .. } if column.collation.as_ref().is_some_and(takes_any_text) => "?",
            ColumnKind::Bit | ColumnKind::Other => "CAST(? AS BINARY)",
            _ => "CONCAT(?)",
        };
        let row = format!("({})", self.sent.infos().map(marker).collect::<Vec<_>>().join(","));
        self.head(shard) + &vec![row; self.size].join(",")
    }

    /// Queues a statement for the first of these rows, and returns how many it took.
    pub fn send(
        &self,
        connection: &mut Connection,
        shard: usize,
        prepared: Option<u32>,
        rows: &[Row<'_>],
    ) -> usize {
        let mut bytes = 0;
        let fits = |row: &&Row<'_>| {
            let fits = bytes < BYTES;
            bytes += row.record.bytes();
            fits
        };
        let rows = &rows[..rows.iter().take(self.size).take_while(fits).count()];
        match prepared
            .filter(|_| rows.len() == self.size && rows.iter().all(|row| self.has_plain_integers(row)))
        {
            Some(id) => connection.send_prepared(id, |packet| self.put_parameters(rows, packet)),
            None => connection.send_with(|sql| self.put_text(shard, rows, sql)),
        }
        rows.len()
    }

    fn has_plain_integers(&self, row: &Row<'_>) -> bool {
        let is_plain = |text: &[u8]| {
            let digits = text.strip_prefix(b"-").unwrap_or(text);
            (1..19).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit)
        };
        self.sent.kinds().enumerate().all(|(position, kind)| {
            !matches!(kind, ColumnKind::Integer { .. }) || self.sent.cell(row, position).is_none_or(is_plain)
        })
    }

    fn put_parameters(&self, rows: &[Row<'_>], packet: &mut Vec<u8>) {
        let is_binary = |kind| matches!(kind, ColumnKind::Binary | ColumnKind::Bit | ColumnKind::Other);
        let cells = rows.iter().flat_map(|row| self.sent.cells(row));
        put_string_parameters(self.sent.kinds().map(is_binary), rows.len(), cells, packet);
    }

    fn put_text(&self, shard: usize, rows: &[Row<'_>], sql: &mut Vec<u8>) {
        sql.extend_from_slice(self.head(shard).as_bytes());
        for row in rows {
            for (position, (cell, kind)) in self.sent.cells(row).zip(self.sent.kinds()).enumerate() {
                sql.push(if position == 0 { b'(' } else { b',' });
                match cell {
                    Some(bytes) => self.sent.load.put_value(bytes, Some(kind), &self.dialect, sql),
                    None => sql.extend_from_slice(b"NULL"),
                }
            }
            sql.extend_from_slice(b"),");
        }
        sql.pop();
    }
}
