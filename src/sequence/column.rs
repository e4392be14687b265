//! One counter for all shards of a table with an AUTO_INCREMENT column, so that no two hand out the same id.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use mysql_async::Value;
use mysql_async::prelude::Queryable;
use parking_lot::RwLock;
use tokio::sync::Mutex;

use super::counter_table::{Row, TRUST};
use super::{Spare, failure};
use crate::backend::Backends;
use crate::config::NodeId;
use crate::sql::literal::quote_name;
use crate::wire::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AutoColumn {
    pub schema: String,
    pub table: String,
    pub column: String,
    /// Each node with its physical table; never empty. The first one's database keeps the counter.
    pub shards: Vec<(NodeId, String)>,
}

pub(super) struct Columns {
    /// Tells this proxy's reservations from those of others.
    holder: u64,
    /// By first shard, so that two schemas over the same tables share a counter.
    counters: RwLock<HashMap<(NodeId, String), Arc<Counter>>>,
}

#[derive(Default)]
struct Counter {
    highest_explicit: AtomicU64,
    block: Mutex<Block>,
}

#[derive(Default)]
struct Block {
    ids: Range<u64>,
    spare: Spare,
    /// The generation of the row that `ids` came from, and when it was last seen to be current.
    generation: u64,
    confirmed: Option<Instant>,
}

impl Columns {
    pub fn new() -> Self {
        Self { holder: rand::random::<u64>() | 1, counters: RwLock::default() }
    }

    fn counter(&self, column: &AutoColumn) -> Arc<Counter> {
        let known = self.counters.read().get(&column.shards[0]).cloned();
        known.unwrap_or_else(|| self.counters.write().entry(column.shards[0].clone()).or_default().clone())
    }

    fn row<'a>(&self, column: &AutoColumn, backends: &'a Backends) -> Row<'a> {
        let (node, table) = &column.shards[0];
        Row::new(backends, *node, table, self.holder)
    }

    pub fn observe(&self, column: &AutoColumn, explicit_id: u64) {
        self.counter(column).highest_explicit.fetch_max(explicit_id, Ordering::Relaxed);
    }

    pub async fn take(&self, column: &AutoColumn, count: u64, backends: &Backends) -> Result<u64> {
        let counter = self.counter(column);
        let mut block = counter.block.lock().await;
        let above_explicit = counter.highest_explicit.load(Ordering::Relaxed).saturating_add(1);
        block.ids.start = block.ids.start.max(above_explicit);
        let suffices = |ids: &Range<u64>| ids.end.saturating_sub(ids.start) >= count;
        if !suffices(&block.ids) || block.confirmed.is_none_or(|at| at.elapsed() >= TRUST) {
            let row = self.row(column, backends);
            loop {
                let asked = Instant::now();
                let generation = backends.unless_lost(column.shards[0].0, row.generation()).await?;
                if generation != block.generation {
                    // Another proxy has reset the counter, unless this is our first look.
                    if block.confirmed.is_some() {
                        counter.highest_explicit.store(0, Ordering::Relaxed);
                    }
                    *block = Block { generation, ..Block::default() };
                }
                block.confirmed = Some(asked);
                if suffices(&block.ids) {
                    break;
                }
                let floor = first_unused(column, backends).await?;
                let floor = floor.max(counter.highest_explicit.load(Ordering::Relaxed).saturating_add(1));
                let size = count + u64::from(block.spare.grow());
                if floor.checked_add(size).is_none() {
                    return Err(failure(format!(
                        "Table '{}' has run out of AUTO_INCREMENT ids",
                        column.table
                    )));
                }
                if let Some(fresh) =
                    backends.unless_lost(column.shards[0].0, row.reserve(generation, floor, size)).await?
                {
                    let goes_on = fresh.start == block.ids.end && !block.ids.is_empty();
                    block.ids = if goes_on { block.ids.start..fresh.end } else { fresh };
                    break;
                }
            }
        }
        block.ids.start += count;
        Ok(block.ids.start - count)
    }

    pub async fn reset(&self, column: &AutoColumn, backends: &Backends) -> Result<()> {
        let counter = self.counter(column);
        let mut block = counter.block.lock().await;
        // Ids that we have just handed out may still be on their way to a table that kept its rows.
        let is_busy = block.confirmed.is_some_and(|at| at.elapsed() < 2 * TRUST);
        let in_flight = is_busy
            && first_unused(column, backends)
                .await
                .is_ok_and(|unused| (2..block.ids.start).contains(&unused));
        *block = Block::default();
        counter.highest_explicit.store(0, Ordering::Relaxed);
        self.row(column, backends).delete(in_flight).await
    }
}

/// The lowest id above every stored one and every shard's own counter. It locks no rows.
async fn first_unused(column: &AutoColumn, backends: &Backends) -> Result<u64> {
    let mut unused = 1;
    for shards in column.shards.chunk_by(|a, b| a.0 == b.0) {
        let mut connection = backends.control(shards[0].0).await?;
        // MySQL 8 would otherwise report the AUTO_INCREMENT value of up to a day ago.
        connection.query_drop("SET autocommit=1 /*!80003 , information_schema_stats_expiry=0 */").await?;
        for (_, table) in shards {
            let query = format!(
                "SELECT (SELECT CAST(GREATEST(MAX({}), 0) AS UNSIGNED) FROM {}), (SELECT MAX(auto_increment) \
                 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = {})",
                quote_name(&column.column),
                quote_name(table),
                Value::from(table).as_sql(false),
            );
            let row: Option<(Option<u64>, Option<u64>)> =
                backends.unless_lost(shards[0].0, async { Ok(connection.query_first(query).await?) }).await?;
            let (highest, next) = row.unwrap_or_default();
            unused = unused.max(highest.unwrap_or(0).saturating_add(1)).max(next.unwrap_or(0));
        }
    }
    Ok(unused)
}
