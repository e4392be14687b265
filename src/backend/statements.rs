//! The statements that one connection keeps prepared, so that the server need not parse them again.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) const STATEMENTS_PER_POOL: usize = 4096;
/// A pool takes at most one part in so many of `max_prepared_stmt_count`, which all clients of a server share.
const SERVER_SHARES: usize = 16;
const STATEMENTS_PER_CONNECTION: usize = 128;

/// Nothing is evicted to make room: a statement that finds none goes as text, which costs less than churn.
pub(super) struct Statements {
    /// By their text, followed by the state that they were prepared in.
    kept: HashMap<Box<[u8]>, Kept>,
    allowance: Arc<Semaphore>,
    pub server_limit: usize,
}

struct Kept {
    /// `None` if the server would not prepare it.
    id: Option<u32>,
    is_in_use: bool,
    _room: OwnedSemaphorePermit,
}

impl Statements {
    pub fn new(allowance: Arc<Semaphore>) -> Self {
        Self { kept: HashMap::default(), allowance, server_limit: 0 }
    }

    #[inline]
    pub fn find(&mut self, key: &[u8]) -> Option<Option<u32>> {
        let kept = self.kept.get_mut(key)?;
        kept.is_in_use = true;
        Some(kept.id)
    }

    pub fn room(&self) -> Option<OwnedSemaphorePermit> {
        let in_pool = STATEMENTS_PER_POOL - self.allowance.available_permits();
        let has_room =
            self.kept.len() < STATEMENTS_PER_CONNECTION && in_pool < self.server_limit / SERVER_SHARES;
        has_room.then(|| self.allowance.clone().try_acquire_owned().ok())?
    }

    pub fn keep(&mut self, key: &[u8], id: Option<u32>, room: OwnedSemaphorePermit) {
        self.kept.insert(key.into(), Kept { id, is_in_use: true, _room: room });
    }

    /// Forgets those that were not used since the last call, and returns their ids.
    pub fn take_unused(&mut self) -> Vec<u32> {
        let unused = self.kept.extract_if(|_, kept| !std::mem::take(&mut kept.is_in_use));
        unused.filter_map(|(_, kept)| kept.id).collect()
    }

    pub fn clear(&mut self) {
        self.kept.clear();
    }
}
