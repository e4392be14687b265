//! Short reads that are ready at the same moment go down one connection in one write.
//!
//! System calls are most of what a point read costs. The first read to arrive leads: it lets the
//! other ready sessions run, sends what they have added, and hands out the replies. No read waits
//! for one that has not arrived, so batches grow only as the proxy gets busy. Anything out of the
//! ordinary sends a read back to be run on a connection of its own, which is safe because these
//! reads have no effects.

use std::future::poll_fn;
use std::hash::BuildHasher;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::{Connection, Pool, Reply, Settings, Setup};
use crate::wire::{Columns, Result, current_runtime};

const MAX_READS: usize = 64;
/// A reply that takes longer is stuck, perhaps behind a lock, and must not hold up the rest.
const STALL: Duration = Duration::from_millis(20);
/// Larger rows gain nothing from sharing, and delay others.
const SMALL_ROW: usize = 16 << 10;
/// With fewer connections in use, a read is unlikely to find company.
const BUSY_CONNECTIONS: usize = 2;
/// Threads collect their batches apart, so that they rarely meet at a lock.
const COLLECTORS: usize = 32;

#[derive(Default)]
pub struct Batches {
    collectors: [Mutex<Vec<Batch>>; COLLECTORS],
    /// Whether the last leader found company.
    is_crowded: AtomicBool,
}

struct Batch {
    /// Tells it from the others of its collector.
    id: usize,
    settings: Arc<Settings>,
    database: String,
    /// The statements, end to end.
    sql: Vec<u8>,
    /// Each with its place in `sql`.
    reads: Vec<(Range<usize>, oneshot::Sender<Answer>)>,
}

pub enum Answer {
    Found {
        columns: Arc<Columns>,
        row: Option<Vec<u8>>,
    },
    /// Run it alone.
    Again,
    /// The same, and statements like it should not be batched for a while.
    Unsuited,
}

/// A leader's claim on its batch. If the leader is cancelled, the others run their reads alone.
struct Claim<'a> {
    collector: &'a Mutex<Vec<Batch>>,
    id: Option<usize>,
}

impl Claim<'_> {
    fn take(&mut self) -> Option<Batch> {
        let (id, mut batches) = (self.id.take()?, self.collector.lock());
        let position = batches.iter().position(|batch| batch.id == id)?;
        Some(batches.swap_remove(position))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.take();
    }
}

impl Pool {
    #[inline]
    pub fn is_worth_batching(&self) -> bool {
        self.batches.is_crowded.load(Relaxed) || self.lent() >= BUSY_CONNECTIONS
    }

    /// The statement that `write` appends must return one row at most, take no locks and change nothing.
    pub async fn read_in_batch(
        self: &Arc<Self>,
        setup: &Setup<'_>,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Answer {
        let thread = foldhash::fast::FixedState::default().hash_one(current_runtime());
        let (sender, answer) = oneshot::channel();
        let mut claim = join(&self.batches.collectors[thread as usize % COLLECTORS], setup, write, sender);
        if claim.id.is_some() {
            // Until the ready sessions have run, and then those whose commands have arrived meanwhile.
            tokio::task::yield_now().await;
            let batch = claim.take().filter(|batch| batch.reads.len() > 1);
            self.batches.is_crowded.store(batch.is_some(), Relaxed);
            if let Some(batch) = batch {
                Box::pin(run(self, setup, batch)).await;
            }
        }
        answer.await.unwrap_or(Answer::Again)
    }
}

/// Adds a read to an open batch, or opens one. Only then does the claim hold.
fn join<'a>(
    collector: &'a Mutex<Vec<Batch>>,
    setup: &Setup<'_>,
    write: impl FnOnce(&mut Vec<u8>),
    sender: oneshot::Sender<Answer>,
) -> Claim<'a> {
    let mut claim = Claim { collector, id: None };
    let mut batches = collector.lock();
    let has_room = |batch: &Batch| {
        batch.reads.len() < MAX_READS && batch.database == setup.database && batch.settings == *setup.settings
    };
    let position = batches.iter().position(has_room).unwrap_or_else(|| {
        let id = *claim.id.insert(batches.iter().map(|batch| batch.id + 1).max().unwrap_or(0));
        let (settings, database) = (setup.settings.clone(), setup.database.to_owned());
        let (sql, reads) = (Vec::with_capacity(MAX_READS * 64), Vec::with_capacity(MAX_READS));
        batches.push(Batch { id, settings, database, sql, reads });
        batches.len() - 1
    });
    let Batch { sql, reads, .. } = &mut batches[position];
    let start = sql.len();
    write(sql);
    reads.push((start..sql.len(), sender));
    drop(batches);
    claim
}

/// A read whose sender is dropped unanswered runs alone. A connection left with replies due is closed.
async fn run(pool: &Arc<Pool>, setup: &Setup<'_>, batch: Batch) {
    let Some(mut connection) = pool.lend_spare(setup).await else { return };
    batch.reads.iter().for_each(|(place, _)| connection.send(&batch.sql[place.clone()]));
    let (mut stall, mut known_columns) = (pin!(sleep(STALL)), Vec::new());
    for (_, sender) in batch.reads {
        let mut reply = pin!(read_reply(&mut connection, &mut known_columns));
        let mut is_timed = false;
        let answer = poll_fn(|context| match reply.as_mut().poll(context) {
            Poll::Ready(answer) => Poll::Ready(Some(answer)),
            Poll::Pending => {
                if !std::mem::replace(&mut is_timed, true) {
                    stall.as_mut().reset(Instant::now() + STALL);
                }
                stall.as_mut().poll(context).map(|()| None)
            }
        });
        let Some(answer) = answer.await else { return drop(sender.send(Answer::Unsuited)) };
        let _ = sender.send(answer.unwrap_or(Answer::Again));
    }
}

async fn read_reply(connection: &mut Connection, known_columns: &mut Vec<Arc<Columns>>) -> Result<Answer> {
    let Reply::Rows = connection.reply().await? else { return Ok(Answer::Unsuited) };
    let known = known_columns.iter().find(|each| ***each == *connection.columns()).cloned();
    let columns =
        known.unwrap_or_else(|| known_columns.push_mut(Arc::new(connection.columns().clone())).clone());
    let (mut found, mut is_suited) = (None, true);
    let keep = |row: &[u8]| {
        is_suited &= found.is_none() && row.len() <= SMALL_ROW;
        found = is_suited.then(|| row.to_vec());
        Ok(())
    };
    // The next statement has cleared any warnings.
    let has_warnings = connection.each_row(keep).await?.warnings > 0;
    Ok(if is_suited && !has_warnings { Answer::Found { columns, row: found } } else { Answer::Unsuited })
}
