//! Records as the rows that a shard is sent.

use smallvec::SmallVec;

use super::Load;
use super::records::Record;
use crate::catalog::{ColumnInfo, ColumnKind};
use crate::sql::literal::quote_name;

pub(super) struct Row<'r> {
    pub record: Record<'r>,
    /// The digits of its generated id, if it needs one.
    pub id: SmallVec<[u8; 16]>,
}

#[derive(Clone)]
pub(super) struct Sent<'a> {
    pub load: &'a Load,
    /// The columns, each with its field; only generated ids have none.
    pub columns: Vec<(usize, Option<usize>)>,
    /// A position in `columns`.
    pub id: Option<usize>,
}

impl Sent<'_> {
    pub fn infos(&self) -> impl Iterator<Item = &ColumnInfo> {
        self.columns.iter().map(|(column, _)| &self.load.table.columns[*column])
    }

    pub fn names(&self) -> String {
        self.infos().map(|column| quote_name(&column.name)).collect::<Vec<_>>().join(",")
    }

    pub fn kinds(&self) -> impl Iterator<Item = ColumnKind> {
        self.infos().map(|column| column.kind)
    }

    #[inline]
    pub fn cell<'r>(&self, row: &'r Row<'_>, position: usize) -> Option<&'r [u8]> {
        match Some(position) == self.id && !row.id.is_empty() {
            true => Some(&row.id),
            false => row.record.field(self.columns[position].1?),
        }
    }

    #[inline]
    pub fn cells<'r>(&self, row: &'r Row<'_>) -> impl Iterator<Item = Option<&'r [u8]>> {
        (0..self.columns.len()).map(|position| self.cell(row, position))
    }

    /// A file in LOAD DATA's default format.
    pub fn put_file(&self, rows: &[Row<'_>], file: &mut Vec<u8>) {
        for row in rows {
            for cell in self.cells(row) {
                let mut rest = cell.unwrap_or_default();
                while let Some(at) = memchr::memchr3(b'\\', b'\t', b'\n', rest) {
                    file.extend_from_slice(&rest[..at]);
                    file.extend([b'\\', rest[at]]);
                    rest = &rest[at + 1..];
                }
                file.extend_from_slice(if cell.is_some() { rest } else { b"\\N" });
                file.push(b'\t');
            }
            file.pop();
            file.push(b'\n');
        }
    }
}
