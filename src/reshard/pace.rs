//! How many rows a batch takes, and in how many lanes.

use std::time::Duration;

use super::governor::{Gear, MOST_LANES, WITHOUT_CLIENTS};

const FEWEST_ROWS: usize = 16;
const MOST_ROWS: usize = 20_000;
/// How long a batch works while it holds up writers.
const SHORTEST_HOLD: Duration = Duration::from_millis(3);
const LONGEST_HOLD: Duration = Duration::from_millis(40);
/// A further lane must raise the speed by so much.
const LANE_GAIN: f64 = 1.2;

pub struct Pace {
    /// Those of the last batch, in all its lanes, and the time that they took before the commit.
    rows: usize,
    work: Duration,
    batches: usize,
    /// How many the servers have cores for.
    lanes_alone: usize,
    /// What recent batches spent on waiting for transactions and on committing.
    overhead: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { rows: FEWEST_ROWS, work: Duration::ZERO, batches: 0, lanes_alone: 1, overhead: Duration::ZERO }
    }
}

impl Pace {
    /// For all lanes together.
    pub fn rows(&self, gear: Gear) -> usize {
        let scale = gear.work.div_duration_f64(self.work).min(4.0);
        let rows = ((self.rows as f64 * scale).ceil() as usize).clamp(FEWEST_ROWS, MOST_ROWS);
        // Whole steps need no statement prepared for a remainder.
        let round = gear.step.saturating_mul(gear.lanes);
        if rows > round { rows - rows % round } else { rows }
    }

    /// Without clients, every few batches try a lane more or a lane less.
    pub fn alone(&self) -> Gear {
        let lanes = match self.batches % 8 {
            2 => self.lanes_alone + 1,
            6 => self.lanes_alone - 1,
            _ => self.lanes_alone,
        };
        Gear { lanes: lanes.clamp(1, MOST_LANES), ..WITHOUT_CLIENTS }
    }

    /// Beside writers a batch is as short as it can be without spending more on overhead than on rows.
    pub fn beside_writers(&self, gear: Gear) -> Gear {
        let work = self.overhead.clamp(SHORTEST_HOLD, LONGEST_HOLD);
        Gear { step: WITHOUT_CLIENTS.step, work, rest: 1.0, ..gear }
    }

    pub fn learn(&mut self, rows: usize, work: Duration, took: Duration, gear: Gear) {
        let is_comparable = rows.max(self.rows) < 2 * rows.min(self.rows);
        if gear == self.alone() && is_comparable {
            let gain = self.work.div_duration_f64(work) * rows as f64 / self.rows as f64;
            let least = if gear.lanes > self.lanes_alone { LANE_GAIN } else { LANE_GAIN.recip() };
            if gain > least {
                self.lanes_alone = gear.lanes;
            }
        }
        self.overhead = (self.overhead * 7 + took.saturating_sub(work)) / 8;
        // A batch that was cut short says little about a whole one.
        if 2 * rows >= self.rows(gear) || work > gear.work {
            (self.rows, self.work) = (rows, work);
        }
        self.batches += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After many batches on servers that take 10 µs a row in each of so many lanes at once.
    fn settled(parallel_lanes: usize) -> Pace {
        let mut pace = Pace::default();
        for _ in 0..64 {
            let gear = pace.alone();
            let rows = pace.rows(gear);
            let work = Duration::from_micros((10 * rows / gear.lanes.min(parallel_lanes)) as u64);
            pace.learn(rows, work, work, gear);
        }
        pace
    }

    #[test]
    fn it_takes_the_lanes_that_the_servers_have_cores_for() {
        assert_eq!([1, 2, 3, 16].map(|lanes| settled(lanes).lanes_alone), [1, 2, 3, MOST_LANES]);
    }

    #[test]
    fn the_last_rows_of_a_shard_do_not_shrink_the_next_batch() {
        let mut pace = settled(1);
        let (before, time) = (pace.rows(WITHOUT_CLIENTS), Duration::from_millis(1));
        pace.learn(5, time, time, WITHOUT_CLIENTS);
        assert_eq!(pace.rows(WITHOUT_CLIENTS), before);
    }

    #[test]
    fn the_first_batch_beside_writers_is_short_already() {
        let pace = settled(1);
        assert!(pace.rows(pace.alone()) > 15_000);
        assert!((250..=301).contains(&pace.rows(pace.beside_writers(WITHOUT_CLIENTS))));
    }
}
