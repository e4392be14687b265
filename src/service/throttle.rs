//! Holds work to a rate.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// Throttled work still goes in this many batches a second.
const BATCHES_A_SECOND: u32 = 10;

/// When the work let through so far will have been paid for.
pub struct Throttle(Mutex<Instant>);

impl Default for Throttle {
    fn default() -> Self {
        Self(Mutex::new(Instant::now()))
    }
}

impl Throttle {
    /// The largest batch at so much a second.
    pub fn batch(rate: Option<u64>) -> u64 {
        rate.map_or(u64::MAX, |rate| rate.div_ceil(BATCHES_A_SECOND.into()))
    }

    /// Waits until each amount is due at its rate.
    pub async fn pay<const N: usize>(&self, amounts: [(u64, Option<u64>); N]) {
        let costs = amounts.into_iter().filter_map(|(amount, rate)| Some(amount as f64 / rate? as f64));
        let Some(seconds) = costs.reduce(f64::max) else { return };
        let due = {
            let mut paid_until = self.0.lock();
            // A short delay is made up for; a long one earns no burst.
            let earliest = Instant::now() - Duration::from_secs(1) / BATCHES_A_SECOND;
            *paid_until = earliest.max(*paid_until) + Duration::from_secs_f64(seconds);
            *paid_until
        };
        sleep_until(due).await;
    }
}
