//! Where result rows go.

use futures_util::future::BoxFuture;

use crate::backend::{Connection, Reply};
use crate::plan::Plan;
use crate::wire::{Cells, Column, Columns, Completion, Result, put_cell};

/// Takes one result: its columns, then its rows, in text-protocol form.
pub trait Sink: Send {
    fn columns(&mut self, columns: &mut dyn ExactSizeIterator<Item = Column<'_>>) -> Result<()>;

    /// Returns whether [`Sink::flush`] should be awaited before more rows are added.
    fn row(&mut self, row: &[u8]) -> Result<bool>;

    fn flush(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// The client itself, if the rows go straight to it.
    fn client(&mut self) -> Option<&mut dyn Client> {
        None
    }
}

/// What CALL and LOAD DATA need of a client, beyond its taking one result.
pub trait Client: Sink {
    /// Whether the statement is a prepared one.
    fn is_binary(&self) -> bool;

    /// Ends a result that another reply will follow.
    fn end_result(&mut self) -> Result<()>;

    /// Marks the next result as the values of OUT parameters.
    fn begin_out_parameters(&mut self);

    /// Asks for a file, all of which must then be read.
    fn request_file(&mut self, name: &[u8]) -> Result<()>;

    /// Appends the file's next bytes, until `data` has this length. `false` once the file has ended.
    fn read_file<'a>(&'a mut self, data: &'a mut Vec<u8>, length: usize) -> BoxFuture<'a, Result<bool>>;
}

pub struct Discard;

impl Sink for Discard {
    fn columns(&mut self, _: &mut dyn ExactSizeIterator<Item = Column<'_>>) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, _: &[u8]) -> Result<bool> {
        Ok(false)
    }
}

/// A small result, in memory.
#[derive(Default)]
pub struct Collected {
    pub columns: Columns,
    pub rows: Vec<Vec<u8>>,
}

impl Collected {
    /// Reads a connection's next reply. One without a result leaves it empty.
    pub async fn read(connection: &mut Connection) -> Result<(Self, Completion)> {
        if let Reply::Done(completion) = connection.reply().await? {
            return Ok((Self::default(), completion));
        }
        let mut result = Self { columns: connection.columns().clone(), rows: Vec::new() };
        let completion = connection.each_row(|row| result.row(row).map(drop)).await?;
        Ok((result, completion))
    }

    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = Option<&'a [u8]>>) {
        let mut row = Vec::new();
        cells.into_iter().for_each(|cell| put_cell(&mut row, cell));
        self.rows.push(row);
    }

    /// The cells of the first row, each with its column.
    pub fn first_row(&self) -> impl Iterator<Item = (Column<'_>, Option<&[u8]>)> {
        self.columns.iter().zip(Cells::of(self.rows.first().map_or(&[], Vec::as_slice)))
    }

    pub fn send(&self, sink: &mut dyn Sink) -> Result<()> {
        sink.columns(&mut self.columns.iter())?;
        self.rows.iter().try_for_each(|row| sink.row(row).map(drop))
    }
}

impl Sink for Collected {
    fn columns(&mut self, columns: &mut dyn ExactSizeIterator<Item = Column<'_>>) -> Result<()> {
        self.columns = columns.collect();
        Ok(())
    }

    fn row(&mut self, row: &[u8]) -> Result<bool> {
        self.rows.push(row.to_vec());
        Ok(false)
    }
}

/// A sink behind a window of rows. The rows of several shards make one result.
pub(super) struct Output<'a> {
    pub sink: &'a mut dyn Sink,
    pub skip: u64,
    pub take: u64,
    /// How many rows were offered, inside the window or not.
    pub seen: u64,
    has_columns: bool,
}

impl<'a> Output<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink, skip: 0, take: u64::MAX, seen: 0, has_columns: false }
    }

    /// Passes the columns on, unless an earlier shard has.
    #[inline]
    pub fn columns<'c>(&mut self, mut columns: impl ExactSizeIterator<Item = Column<'c>>) -> Result<()> {
        if std::mem::replace(&mut self.has_columns, true) { Ok(()) } else { self.sink.columns(&mut columns) }
    }

    #[inline]
    pub fn row(&mut self, row: &[u8]) -> Result<bool> {
        self.seen += 1;
        if self.seen > self.skip && !self.is_past_end() { self.sink.row(row) } else { Ok(false) }
    }

    /// Whether a row after the window has been offered.
    #[inline]
    pub fn is_past_end(&self) -> bool {
        self.seen.saturating_sub(self.skip) > self.take
    }

    /// Adds a row to the answer of EXPLAIN.
    pub fn step(&mut self, kind: &str, node: &str, sql: &[u8]) -> Result<()> {
        self.columns([&b"STEP"[..], b"DATA_NODE", b"SQL"].into_iter().map(Column::text))?;
        let mut row = Vec::new();
        [kind.as_bytes(), node.as_bytes(), sql].into_iter().for_each(|cell| put_cell(&mut row, Some(cell)));
        self.sink.row(&row).map(drop)
    }
}

/// A backend's column with logical names in place of physical ones.
#[inline]
pub fn logical_column<'a>(plan: &'a Plan, mut column: Column<'a>) -> Column<'a> {
    let physical = column;
    for (_, used) in plan.tables().filter(|_| !physical.schema.is_empty()) {
        let table = &used.table;
        let has_sub_tables = table.config.shards[0].sub_table.is_some();
        let is_its = match has_sub_tables {
            true => table
                .shards
                .iter()
                .any(|shard| shard.name.as_bytes().eq_ignore_ascii_case(physical.original_table)),
            false => table.name.as_bytes().eq_ignore_ascii_case(physical.original_table),
        };
        column.schema = table.schema.name.as_bytes();
        if is_its {
            column.original_table = table.name.as_bytes();
            if physical.table == physical.original_table {
                column.table = column.original_table;
            }
            break;
        }
    }
    column
}
