//! How many rows a batch takes.

use std::time::Duration;

use super::batch::Carried;

const FEWEST_ROWS: usize = 16;
const MOST_ROWS: usize = 20_000;
/// How long a batch works while there are clients, and while there are none.
const SHORTEST_SHARED_WORK: Duration = Duration::from_millis(3);
const LONGEST_SHARED_WORK: Duration = Duration::from_millis(40);
const LONE_WORK: Duration = Duration::from_millis(200);

pub struct Pace {
    pub rows: usize,
    /// What recent batches spent on waiting for transactions and on committing.
    overhead: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { rows: 4 * FEWEST_ROWS, overhead: Duration::ZERO }
    }
}

impl Pace {
    /// Beside clients a batch is as short as it can be without spending more on overhead than on rows.
    pub fn learn(&mut self, carried: &Carried, took: Duration, is_shared: bool) {
        self.overhead = (self.overhead * 7 + took.saturating_sub(carried.work)) / 8;
        let aim = match is_shared {
            true => self.overhead.clamp(SHORTEST_SHARED_WORK, LONGEST_SHARED_WORK),
            false => LONE_WORK,
        };
        // A batch that was cut short does not show that a larger one would be quick.
        let most = if carried.rows < self.rows as u64 / 2 { 1.0 } else { 2.0 };
        let scale = aim.div_duration_f64(carried.work).min(most);
        self.rows = ((self.rows as f64 * scale).ceil() as usize).clamp(FEWEST_ROWS, MOST_ROWS);
    }
}
