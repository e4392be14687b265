//! Rows in batches of bounded size, at the rate that the job allows.

use super::job::{Speed, TableWriter};
use crate::service::Throttle;
use crate::transfer::datum::Datum;
use crate::transfer::session::{Rows, SqlError};

const DEFAULT_BATCH_ROWS: u64 = 2048;
/// Larger statements are no faster.
const LARGEST_BATCH: u64 = 2 << 20;
/// For one batch of every channel. Reading ahead, encoding and socket buffers take about ten times this.
const MEMORY: u64 = 8 << 20;

/// How many of the job's channels fit in memory, given that a batch is at least one row.
pub fn affordable_channels(speed: Speed, row_bytes: u64) -> usize {
    speed.channels.min((MEMORY / row_bytes.max(1)) as usize).max(1)
}

#[derive(Default)]
pub struct Batch {
    pub rows: Vec<Vec<Datum>>,
    pub bytes: u64,
}

pub struct Pace {
    speed: Speed,
    batch_rows: u64,
    batch_bytes: u64,
    batch_memory: u64,
    throttle: Throttle,
}

impl Pace {
    pub fn new(speed: Speed, writer: Option<&TableWriter>) -> Self {
        let rows = writer.and_then(|writer| writer.batch_rows).unwrap_or(DEFAULT_BATCH_ROWS);
        let bytes = writer.and_then(|writer| writer.batch_bytes).unwrap_or(u64::MAX);
        Self {
            speed,
            batch_rows: rows.min(Throttle::batch(speed.rows_a_second)),
            batch_bytes: bytes.min(Throttle::batch(speed.bytes_a_second)),
            batch_memory: LARGEST_BATCH.min(MEMORY / speed.channels as u64),
            throttle: Throttle::default(),
        }
    }

    /// The next rows; none at the end.
    pub async fn read(&self, rows: &mut Rows<'_>) -> Result<Batch, SqlError> {
        let mut batch = Batch::default();
        let mut overhead = 0;
        while (batch.rows.len() as u64) < self.batch_rows
            && batch.bytes < self.batch_bytes
            && batch.bytes + overhead < self.batch_memory
            && let Some(row) = rows.next().await?
        {
            batch.bytes += row.iter().map(Datum::size).sum::<usize>() as u64;
            overhead += size_of_val(&row[..]) as u64;
            batch.rows.push(row);
        }
        let Speed { rows_a_second, bytes_a_second, .. } = self.speed;
        self.throttle.pay([(batch.rows.len() as u64, rows_a_second), (batch.bytes, bytes_a_second)]).await;
        Ok(batch)
    }
}
