//! What a run tells its operator, and what the operator asks of it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::outlook::Outlook;
use crate::layout::failure;
use crate::service::Throttle;
use crate::wire::Result;

pub struct Progress {
    /// Set while clients are at work, to whom the run then gives way.
    pub has_clients: Arc<AtomicBool>,
    rows_a_second: Option<u64>,
    throttle: Throttle,
    state: Mutex<State>,
}

struct State {
    snapshot: Snapshot,
    /// The run stops unless somebody looks at it before then.
    unwatched_at: Option<Instant>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// The plan as text, and how many rows it moves.
    pub plan: Option<(String, u64)>,
    pub moved: u64,
    pub notes: Vec<String>,
    pub outcome: Option<Result<(), String>>,
}

impl Progress {
    pub fn new(rows_a_second: Option<u64>) -> Self {
        let state = State { snapshot: Snapshot::default(), unwatched_at: None };
        Self {
            has_clients: Arc::default(),
            rows_a_second,
            throttle: Throttle::default(),
            state: Mutex::new(state),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        self.state.lock().snapshot.clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut Snapshot)) {
        change(&mut self.state.lock().snapshot);
    }

    /// Only the first plan counts, since it covers the others.
    pub fn announce(&self, outlook: &Outlook) {
        self.state.lock().snapshot.plan.get_or_insert((outlook.text.clone(), outlook.moving_rows));
    }

    /// Says something once.
    pub fn note(&self, text: String) {
        self.update(|snapshot| snapshot.notes.extend((!snapshot.notes.contains(&text)).then_some(text)));
    }

    /// Has the run stop between batches after this time, unless this is called again.
    pub fn stop_after(&self, time: Duration) {
        self.state.lock().unwatched_at = Some(Instant::now() + time);
    }

    pub fn go_on(&self) -> Result<()> {
        match self.state.lock().unwatched_at.is_some_and(|at| at <= Instant::now()) {
            true => Err(failure("stopped, since its command has ended; run that again to go on")),
            false => Ok(()),
        }
    }

    pub(super) fn largest_batch(&self) -> usize {
        Throttle::batch(self.rows_a_second) as usize
    }

    /// Counts rows as moved, and waits as long as the rate limit asks.
    pub(super) async fn advance(&self, rows: u64) -> Result<()> {
        self.update(|snapshot| snapshot.moved += rows);
        self.throttle.pay([(rows, self.rows_a_second)]).await;
        self.go_on()
    }
}
