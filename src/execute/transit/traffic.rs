//! Lets a reshard act between statements. One `Traffic` serves every engine of a proxy.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedRwLockReadGuard, RwLock, RwLockWriteGuard};
use tokio::time::{sleep, timeout};

use crate::transaction::{Activities, Status};

/// How long new work is held while the work under way ends.
const PATIENCE: Duration = Duration::from_millis(400);
/// How long work flows freely after that was not enough.
const BACK_OFF: Duration = Duration::from_secs(1);
const REMEMBERED_OPENINGS: usize = 10_000;

#[derive(Default)]
pub struct Traffic {
    is_paused: AtomicBool,
    resumed: Notify,
    /// Shared by those who write a moving table, and held alone for each batch.
    batches: Arc<RwLock<()>>,
    /// Shared by the transactions that have snapshots, and held alone for each batch's commit.
    commits: Arc<RwLock<()>>,
    /// A transaction that keeps the batch from committing now waits for it, so the batch must give way.
    impasse: Notify,
    /// The first statements of the transactions that went on to write a moving table, by a hash of their shape.
    writers_openings: Mutex<HashSet<u32>>,
    was_wanted: AtomicBool,
    /// Statements that have set out to write a table whose new copies are being filled.
    pub copied_writes: AtomicU64,
}

pub struct Turn {
    _share: OwnedRwLockReadGuard<()>,
    /// The first statement of a transaction that keeps only commits out.
    opening: Option<u32>,
}

/// While it lasts, nobody writes a moving table.
pub struct BatchTurn<'a> {
    traffic: &'a Traffic,
    _batch: RwLockWriteGuard<'a, ()>,
    /// Held from the start by a batch that must commit.
    _commit: Option<CommitTurn<'a>>,
    commits: tokio::sync::Mutex<Commits<'a>>,
}

/// While it lasts, no transaction has a snapshot.
type CommitTurn<'a> = Arc<RwLockWriteGuard<'a, ()>>;

struct Commits<'a> {
    /// The lanes that commit at the same time share it. One that is still at work holds up no snapshot.
    turn: Weak<RwLockWriteGuard<'a, ()>>,
    /// What is left of the time for which clients may be held while others end their work.
    patience: Duration,
}

impl<'a> BatchTurn<'a> {
    /// Waits until no transaction has a snapshot. `None` if the lane must be rolled back instead.
    pub async fn may_commit(&self) -> Option<CommitTurn<'a>> {
        let mut commits = self.commits.lock().await;
        if let Some(turn) = commits.turn.upgrade() {
            return Some(turn);
        }
        let (began, patience) = (Instant::now(), std::mem::take(&mut commits.patience));
        let turn = tokio::select! {
            biased;
            turn = timeout(patience, self.traffic.commits.write()) => Arc::new(turn.ok()?),
            () = self.traffic.impasse.notified() => return None,
        };
        *commits =
            Commits { turn: Arc::downgrade(&turn), patience: patience.saturating_sub(began.elapsed()) };
        Some(turn)
    }
}

/// While it lasts, no statement runs and no transaction is open.
pub struct Pause<'a>(&'a Traffic);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.is_paused.store(false, Ordering::SeqCst);
        self.0.resumed.notify_waiters();
    }
}

impl Traffic {
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Ordering::SeqCst)
    }

    pub async fn resumption(&self) {
        let resumed = self.resumed.notified();
        if self.is_paused() {
            resumed.await;
        }
    }

    /// `None` if some session's work did not end in time.
    pub async fn pause(&self, activities: &Activities) -> Option<Pause<'_>> {
        let any = |holds: &dyn Fn(&Status) -> bool| {
            let is_at_work = |status: &Status| status.is_busy || status.in_transaction;
            activities
                .all()
                .iter()
                .any(|each| Some(each.status()).is_some_and(|status| is_at_work(&status) && holds(&status)))
        };
        // Nobody is held up for a session that is known to be slow.
        if any(&|status| status.since.elapsed() > BACK_OFF) {
            return None;
        }
        self.is_paused.store(true, Ordering::SeqCst);
        let (pause, deadline) = (Pause(self), Instant::now() + PATIENCE);
        while any(&|_| true) {
            if Instant::now() > deadline {
                return None;
            }
            sleep(Duration::from_millis(1)).await;
        }
        Some(pause)
    }

    pub async fn back_off(&self) {
        sleep(BACK_OFF).await;
    }

    pub(super) async fn writing_turn(&self) -> Turn {
        self.was_wanted.store(true, Ordering::Relaxed);
        Turn { _share: self.batches.clone().read_owned().await, opening: None }
    }

    /// For a transaction whose first statement has this shape.
    pub(super) async fn reading_turn(&self, shape: &[u8]) -> Turn {
        let opening = crc32fast::hash(shape);
        if self.writers_openings.lock().contains(&opening) {
            return self.writing_turn().await;
        }
        Turn { _share: self.commits.clone().read_owned().await, opening: Some(opening) }
    }

    /// Makes any turn a writing one.
    pub(super) async fn widen(&self, turn: &mut Turn) {
        let Some(opening) = turn.opening else { return };
        {
            let mut openings = self.writers_openings.lock();
            if openings.len() >= REMEMBERED_OPENINGS {
                openings.clear();
            }
            openings.insert(opening);
        }
        *turn = match self.batches.clone().try_read_owned() {
            Ok(share) => Turn { _share: share, opening: None },
            Err(_) => {
                self.impasse.notify_one();
                self.writing_turn().await
            }
        };
    }

    /// `None`, after backing off, if a transaction kept its turn for too long. A batch that `must_commit`
    /// holds every transaction from its start, so that none can make it give way.
    pub async fn batch_turn(&self, must_commit: bool) -> Option<BatchTurn<'_>> {
        let began = Instant::now();
        let taking = async {
            let commit = if must_commit { Some(Arc::new(self.commits.write().await)) } else { None };
            let batch = self.batches.write().await;
            let turn = commit.as_ref().map_or_else(Weak::new, Arc::downgrade);
            let commits = Commits { turn, patience: PATIENCE.saturating_sub(began.elapsed()) }.into();
            BatchTurn { traffic: self, _batch: batch, _commit: commit, commits }
        };
        let turn = timeout(PATIENCE, taking).await.ok();
        if turn.is_none() {
            self.back_off().await;
        }
        turn
    }

    /// Whether any session has asked for a turn since the last call.
    pub fn was_wanted(&self) -> bool {
        self.was_wanted.swap(false, Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn snapshots_wait_only_while_a_lane_commits() {
        let traffic = Traffic::default();
        let can_read = || traffic.reading_turn(b"").now_or_never().is_some();
        let batch = traffic.batch_turn(false).await.unwrap();
        let (first, second) = (batch.may_commit().await.unwrap(), batch.may_commit().await.unwrap());
        drop(first);
        assert!(!can_read());
        drop(second);
        assert!(can_read());
    }

    #[tokio::test]
    async fn every_lane_gives_way_to_a_reader_that_goes_on_to_write() {
        let traffic = Traffic::default();
        let mut reader = traffic.reading_turn(b"").await;
        let batch = traffic.batch_turn(false).await.unwrap();
        let lanes = async move { [batch.may_commit().await.is_some(), batch.may_commit().await.is_some()] };
        assert_eq!(tokio::join!(lanes, traffic.widen(&mut reader)).0, [false, false]);
    }
}
