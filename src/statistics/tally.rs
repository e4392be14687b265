//! Plain counts, of one session or summed over many.

use std::time::Duration;

use crate::wire::Command;

/// The upper bounds of the latency buckets, in microseconds. One more bucket takes the rest.
pub const LATENCY_BOUNDS: [u64; 15] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 200_000, 500_000, 1_000_000,
    3_000_000, 10_000_000,
];

/// As `show @@command` has them.
pub const COMMAND_NAMES: &str = "INIT_DB QUERY STMT_PREPARE STMT_EXECUTE STMT_CLOSE PING KILL QUIT OTHER";
const COMMANDS: [Command; 8] = [
    Command::COM_INIT_DB,
    Command::COM_QUERY,
    Command::COM_STMT_PREPARE,
    Command::COM_STMT_EXECUTE,
    Command::COM_STMT_CLOSE,
    Command::COM_PING,
    Command::COM_PROCESS_KILL,
    Command::COM_QUIT,
];

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub commands: [u64; COMMANDS.len() + 1],
    /// Queries, then writes, then all other statements.
    pub statements: [u64; 3],
    pub latencies: [u64; LATENCY_BOUNDS.len() + 1],
    pub day_parts: [u64; 4],
    /// From clients, then to them.
    pub bytes: [u64; 2],
    pub micros: u64,
    pub errors: u64,
    pub slow: u64,
    /// Statements that went to more than one shard.
    pub scattered: u64,
    pub gathered_rows: u64,
    /// When the last statement ended.
    pub stamp: u64,
}

impl Tally {
    #[inline]
    pub(super) fn count_command(&mut self, code: u8) {
        self.commands[COMMANDS.iter().position(|&known| known as u8 == code).unwrap_or(COMMANDS.len())] += 1;
    }

    #[inline]
    pub(super) fn count_latency(&mut self, micros: u64) {
        self.latencies[LATENCY_BOUNDS.iter().take_while(|&&bound| bound < micros).count()] += 1;
        self.micros += micros;
    }

    /// How many statements took no longer than `limit`, which is one of the bounds.
    pub fn within(&self, limit: Duration) -> u64 {
        let buckets = LATENCY_BOUNDS.iter().zip(self.latencies);
        buckets.filter(|(bound, _)| u128::from(**bound) <= limit.as_micros()).map(|(_, count)| count).sum()
    }

    /// The 99th percentile of latency, taking the tail to thin out evenly on a logarithmic scale within a bucket.
    pub fn slowest_hundredth(&self) -> Option<Duration> {
        let all = Some(self.latencies.iter().sum::<u64>()).filter(|&all| all > 0)? as f64;
        let (wanted, mut slower, mut low) = (all / 100.0, all, LATENCY_BOUNDS[0] as f64 / 2.0);
        for (high, count) in LATENCY_BOUNDS.map(|bound| bound as f64).into_iter().zip(self.latencies) {
            let beyond = slower - count as f64;
            if beyond < wanted {
                let share = (slower / wanted).log(slower / beyond.max(wanted / 10.0));
                low *= (high / low).powf(share);
                break;
            }
            (slower, low) = (beyond, high);
        }
        Some(Duration::from_micros(low as u64))
    }

    pub fn statement_count(&self) -> u64 {
        self.statements.iter().sum()
    }

    pub(super) fn plus(self, other: &Self) -> Self {
        Self { stamp: self.stamp.max(other.stamp), ..self.combine(other, u64::wrapping_add) }
    }

    pub fn minus(self, other: &Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    fn combine(mut self, other: &Self, operation: fn(u64, u64) -> u64) -> Self {
        let mut other = *other;
        self.counts().zip(other.counts()).for_each(|(own, theirs)| *own = operation(*own, *theirs));
        self
    }

    fn counts(&mut self) -> impl Iterator<Item = &mut u64> {
        let Self {
            commands,
            statements,
            latencies,
            day_parts,
            bytes,
            micros,
            errors,
            slow,
            scattered,
            gathered_rows,
            stamp: _,
        } = self;
        let lists: [&mut [u64]; 5] = [commands, statements, latencies, day_parts, bytes];
        lists.into_iter().flatten().chain([micros, errors, slow, scattered, gathered_rows])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_99th_percentile_is_estimated_within_a_third() {
        assert_eq!(Tally::default().slowest_hundredth(), None);
        for mean in (0..40).map(|step| 40.0 * 1.25f64.powi(step)) {
            let (mut tally, quantile) = (Tally::default(), |slower: f64| -mean * slower.ln());
            (1..=10_000).for_each(|rank| tally.count_latency(quantile(f64::from(rank) / 1e4) as u64));
            let ratio = tally.slowest_hundredth().unwrap().as_micros() as f64 / quantile(0.01);
            assert!((0.67..1.33).contains(&ratio), "{ratio} for a mean of {mean}");
        }
    }
}
