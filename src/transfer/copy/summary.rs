//! What a finished job reports.

use std::fmt;
use std::time::Duration;

use indicatif::HumanBytes;

use super::snapshot::Snapshot;

/// What a job did, in this run and the interrupted ones before it.
#[derive(Debug)]
pub struct Summary {
    pub written: u64,
    pub rejected: u64,
    pub bytes: u64,
    /// The rows that earlier runs had written.
    pub resumed_after: u64,
    pub parts: usize,
    pub channels: usize,
    pub elapsed: Duration,
    pub snapshot: Snapshot,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { written, rejected, resumed_after, parts, channels, snapshot, .. } = self;
        let seconds = self.elapsed.as_secs_f64();
        let rate = (written - resumed_after) as f64 / seconds;
        write!(
            f,
            "copied:   {written} rows ({}) in {seconds:.1} s, {rate:.0} rows/s",
            HumanBytes(self.bytes)
        )?;
        if *resumed_after > 0 {
            write!(f, "; {resumed_after} of them in an earlier run")?;
        }
        write!(f, "\nrejected: {rejected}\nparts:    {parts}\nchannels: {channels}\nsnapshot: {snapshot}")
    }
}
