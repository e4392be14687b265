//! Finds how hard a run may work before clients' slowest statements take twice as long as without it.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::statistics::{Statistics, Tally};

/// How much of the servers a run takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gear {
    /// The transactions that run at once.
    pub lanes: usize,
    /// The keys in a statement. A client that needs the same core waits for all of them.
    pub step: usize,
    /// How long a batch works.
    pub work: Duration,
    /// The rest after a batch, as a multiple of the time that it took.
    pub rest: f64,
}

const fn gear(lanes: usize, step: usize, work_millis: u64, rest: f64) -> Gear {
    Gear { lanes, step, work: Duration::from_millis(work_millis), rest }
}

pub const WITHOUT_CLIENTS: Gear = gear(1, 512, 200, 0.0);
pub const MOST_LANES: usize = 4;
const GEARS: [Gear; 8] = [
    gear(1, 32, 3, 2.0),
    gear(1, 32, 10, 1.0),
    gear(1, 32, 40, 0.3),
    gear(1, 64, 80, 0.0),
    gear(2, 64, 100, 0.0),
    gear(2, 128, 100, 0.0),
    gear(MOST_LANES, 128, 100, 0.0),
    gear(MOST_LANES, 256, 100, 0.0),
];
const FIRST_GEAR: usize = 2;

/// Slowdowns of the 99th percentile. They keep a margin, since a client also waits outside the proxy.
const SHIFT_UP_BELOW: f64 = 1.5;
const SHIFT_DOWN_ABOVE: f64 = 1.8;
const CALM_WINDOWS: usize = 2;
/// Latency is judged after the shorter time if so many statements have ended, and else after the longer.
const SHORTEST_WINDOW: Duration = Duration::from_millis(100);
const LONGEST_WINDOW: Duration = Duration::from_secs(1);
const ENOUGH_STATEMENTS: u64 = 200;
/// Clients' work changes, so their usual latency is measured again.
const USUAL_LASTS: Duration = Duration::from_secs(30);
const USUAL_WINDOWS: usize = 3;

pub struct Governor {
    gear: usize,
    /// How many windows in a row have left room for more.
    calm_windows: usize,
    /// When the run last stood still, and the 99th percentile then, if any statement ended.
    usual: Option<(Instant, Option<Duration>)>,
    /// The start of the present window, and the tally then.
    window: (Instant, Tally),
}

impl Default for Governor {
    fn default() -> Self {
        Self { gear: FIRST_GEAR, calm_windows: 0, usual: None, window: (Instant::now(), Tally::default()) }
    }
}

impl Governor {
    /// For before each piece of work beside clients. Now and then it waits, to see how they fare alone.
    pub async fn gear(&mut self, statistics: &Statistics) -> Gear {
        if self.usual.is_none_or(|(at, _)| at.elapsed() > USUAL_LASTS) {
            let usual = self.usual_latency(statistics).await;
            self.usual = Some((Instant::now(), usual));
        } else if let Some(latency) = self.close_window(statistics).flatten() {
            self.shift(latency);
        }
        GEARS[self.gear]
    }

    /// The best of a few windows, since the servers may still be purging the last batch.
    async fn usual_latency(&mut self, statistics: &Statistics) -> Option<Duration> {
        let (began, mut latencies) = (Instant::now(), Vec::new());
        self.window = (began, statistics.total());
        while latencies.len() < USUAL_WINDOWS && began.elapsed() < LONGEST_WINDOW {
            sleep(SHORTEST_WINDOW).await;
            latencies.extend(self.close_window(statistics));
        }
        latencies.into_iter().flatten().min()
    }

    /// The window's 99th percentile, unless it must go on.
    fn close_window(&mut self, statistics: &Statistics) -> Option<Option<Duration>> {
        let age = Some(self.window.0.elapsed()).filter(|&age| age >= SHORTEST_WINDOW)?;
        let total = statistics.total();
        let recent = total.minus(&self.window.1);
        (age >= LONGEST_WINDOW || recent.statement_count() >= ENOUGH_STATEMENTS).then(|| {
            self.window = (Instant::now(), total);
            recent.slowest_hundredth()
        })
    }

    /// Down sooner than up, since the worst moments make the percentile of the whole run.
    fn shift(&mut self, latency: Duration) {
        let Some((_, Some(usual))) = self.usual else { return self.usual = None };
        let slowdown = latency.div_duration_f64(usual);
        self.calm_windows = if slowdown < SHIFT_UP_BELOW { self.calm_windows + 1 } else { 0 };
        if slowdown > SHIFT_DOWN_ABOVE {
            self.gear = self.gear.saturating_sub(1);
        } else if self.calm_windows == CALM_WINDOWS {
            (self.gear, self.calm_windows) = ((self.gear + 1).min(GEARS.len() - 1), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The gear after each window, for clients whose usual 99th percentile is 10 ms.
    fn gears(millis: &[u64]) -> Vec<usize> {
        let usual = Some((Instant::now(), Some(Duration::from_millis(10))));
        let mut governor = Governor { usual, ..Governor::default() };
        let after = |&millis: &u64| {
            governor.shift(Duration::from_millis(millis));
            governor.gear
        };
        millis.iter().map(after).collect()
    }

    #[test]
    fn it_gives_way_at_once_and_comes_back_slowly() {
        assert_eq!(gears(&[10, 12, 11, 17, 14, 14, 25, 10, 19]), [2, 3, 3, 3, 3, 4, 3, 3, 2]);
    }

    #[test]
    fn it_stays_within_its_gears() {
        assert_eq!(gears(&[100; 5]).pop(), Some(0));
        assert_eq!(gears(&[1; 50]).pop(), Some(GEARS.len() - 1));
    }

    #[test]
    fn the_first_statements_after_none_are_measured_before_they_are_judged() {
        let mut governor = Governor { usual: Some((Instant::now(), None)), ..Governor::default() };
        governor.shift(Duration::from_secs(1));
        assert_eq!((governor.gear, governor.usual), (FIRST_GEAR, None));
    }
}
