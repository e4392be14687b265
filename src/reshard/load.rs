//! Rows on their way to one table. A server spends far less on a prepared INSERT than on text.

use std::ops::Range;

use super::job::{Job, Speller};
use crate::backend::Connection;
use crate::catalog::ColumnKind;
use crate::execute::Spelling;
use crate::wire::{Cells, Result, put_string_parameters};

/// The size at which a statement is cut.
pub const STATEMENT_BYTES: usize = 512 << 10;
/// Prepared statements take a power of two of rows, so that a connection keeps few of them.
const FEWEST_PREPARED_ROWS: usize = 16;
const MOST_PARAMETERS: usize = 2048;
/// What an introducer, quotes and a comma add to a value.
const LITERAL_FRAME: usize = 12;

pub struct Load<'a> {
    head: String,
    kinds: Vec<ColumnKind>,
    spellings: &'a [Spelling],
    /// The cells of all rows, end to end.
    cells: Vec<u8>,
    /// Where each row begins, and then where the last ends.
    bounds: Vec<usize>,
}

/// Some rows of a load, with the prepared statement that takes them.
pub struct Portion(Range<usize>, Option<u32>);

impl<'a> Load<'a> {
    /// `speller` is that of a result which ends with the job's stored columns.
    pub fn new(verb: &str, job: &Job, site: usize, speller: &'a Speller) -> Self {
        let columns = job.subject.stored_columns();
        Self {
            head: format!("{verb} INTO {} ({}) VALUES ", job.table(site).qualified, job.names_sql(&columns)),
            kinds: columns.iter().map(|&column| job.subject.definition.columns[column].kind).collect(),
            spellings: speller.last(columns.len()),
            cells: Vec::new(),
            bounds: vec![0],
        }
    }

    /// Takes a row's stored columns.
    pub fn add(&mut self, cells: Cells<'_>) {
        self.cells.extend_from_slice(cells.rest());
        self.bounds.push(self.cells.len());
    }

    pub fn rows(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn bytes(&self) -> usize {
        self.cells.len()
    }

    /// Cuts it into statements. Earlier replies on the connection must have been read.
    pub async fn prepare(&self, connection: &mut Connection) -> Result<Vec<Portion>> {
        let (mut portions, mut first, width) = (Vec::new(), 0, self.kinds.len());
        while first < self.rows() {
            let starts = &self.bounds[first..self.rows()];
            let fitting = starts.partition_point(|start| start - starts[0] < STATEMENT_BYTES);
            let size = 1 << fitting.min((MOST_PARAMETERS / width).max(FEWEST_PREPARED_ROWS)).ilog2();
            let id = match size >= FEWEST_PREPARED_ROWS {
                true => connection.keep_prepared(size * width, |sql| self.put_markers(size, sql)).await?,
                false => None,
            };
            let as_text = fitting.min(STATEMENT_BYTES.div_ceil(width * LITERAL_FRAME));
            let end = first + if id.is_some() { size } else { as_text };
            portions.push(Portion(std::mem::replace(&mut first, end)..end, id));
        }
        Ok(portions)
    }

    /// Queues one statement.
    pub fn send(&self, connection: &mut Connection, Portion(rows, id): &Portion) {
        let cells = Cells::of(&self.cells[self.bounds[rows.start]..self.bounds[rows.end]]);
        match *id {
            Some(id) => connection.send_prepared(id, |packet| {
                put_string_parameters(
                    self.markers().map(|(_, is_binary)| is_binary),
                    rows.len(),
                    cells,
                    packet,
                )
            }),
            None => connection.send_with(|sql| self.put_text(cells, sql)),
        }
    }

    /// For each column, what stands for its value, and whether that is sent as a binary string.
    fn markers(&self) -> impl Iterator<Item = (&'static str, bool)> {
        self.kinds.iter().zip(self.spellings).map(|(kind, spelling)| match (kind, spelling) {
            (ColumnKind::Integer { .. }, _) => ("?", false),
            (ColumnKind::Binary, _) => ("?", true),
            (ColumnKind::Text { .. }, Spelling::Quoted(charset)) if charset == "_utf8mb4" => ("?", true),
            (ColumnKind::Text { .. } | ColumnKind::Members | ColumnKind::Bit, _) => {
                ("CAST(? AS BINARY)", true)
            }
            (_, Spelling::Quoted(charset)) if charset == "_binary" => ("CAST(? AS BINARY)", true),
            // MySQL would convert a bare parameter to the column's type by other rules than a literal.
            _ => ("CONCAT(?)", false),
        })
    }

    fn put_markers(&self, rows: usize, sql: &mut Vec<u8>) {
        let row = format!("({}),", self.markers().map(|(marker, _)| marker).collect::<Vec<_>>().join(","));
        sql.extend_from_slice(self.head.as_bytes());
        sql.extend(row.repeat(rows).into_bytes());
        sql.pop();
    }

    fn put_text(&self, cells: Cells<'_>, sql: &mut Vec<u8>) {
        sql.extend_from_slice(self.head.as_bytes());
        for (index, (cell, (position, spelling))) in
            cells.zip(self.spellings.iter().enumerate().cycle()).enumerate()
        {
            sql.extend_from_slice(match (index, position) {
                (0, _) => b"(",
                (_, 0) => b"),(",
                _ => b",",
            });
            spelling.put(cell, &Default::default(), sql);
        }
        sql.push(b')');
    }
}
