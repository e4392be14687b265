//! Mycat's partition functions: a key, or a range of keys, to shard indexes.

mod algorithm;
mod calendar;
mod date_format;
mod dates;
mod hashes;
mod intervals;
mod java;
mod lookups;
mod murmur;
mod numbers;
mod picture;
mod reach;
mod slots;

use std::sync::Arc;

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

pub use algorithm::Algorithm;
pub use calendar::Moment;
pub use date_format::{DateFormat, PatternError};
pub use dates::{DateRule, Periods};
pub use hashes::{ModText, Slice};
pub use intervals::Intervals;
pub use java::{hash as java_hash, integer as java_integer};
pub use lookups::{Keys, SubString};
pub use murmur::Ring;
pub use numbers::Group;
pub use picture::Picture;
pub use slots::{CRC32_SLOTS, SlotTable, initial_crc32_map};

use reach::Reach;

/// A range of at most this many integers is narrowed by placing each one.
const SHORT_RANGE: i128 = 16;

/// A partition function bound to a table's shard count. Equal functions place every key alike.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    algorithm: Arc<Algorithm>,
    /// The shard that each answer means. They differ where a table lists a node twice.
    shard_of: Vec<usize>,
    /// During a reshard, the functions under which rows may still be stored.
    #[serde(skip)]
    formers: Vec<Arc<Function>>,
}

/// Why a key has no shard.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unplaced {
    #[error("the rule needs {0}")]
    Malformed(&'static str),
    #[error("the rule needs a date in the format {0}")]
    NotADate(Arc<str>),
    #[error("no line of the rule's map file covers the key, and there is no defaultNode")]
    Unmapped,
    #[error("the rule gives index {index}, but the table lists only {listed} shards, counted from 0")]
    OutsideTable { index: i64, listed: usize },
}

impl Function {
    /// `shard_of[i]` is the shard at position `i` of the table's list.
    pub fn new(algorithm: Arc<Algorithm>, shard_of: Vec<usize>) -> Self {
        Self { algorithm, shard_of, formers: Vec::new() }
    }

    /// The same function where each shard has another index.
    pub fn renumbered(&self, index: impl Fn(usize) -> usize) -> Self {
        Self::new(self.algorithm.clone(), self.shard_of.iter().copied().map(index).collect())
    }

    pub fn succeeding(self, formers: Vec<Self>) -> Self {
        Self { formers: formers.into_iter().map(Arc::new).collect(), ..self }
    }

    pub fn formers(&self) -> &[Arc<Self>] {
        &self.formers
    }

    /// Another algorithm over the same list of shards.
    pub fn with_algorithm(&self, algorithm: Algorithm) -> Self {
        Self::new(Arc::new(algorithm), self.shard_of.clone())
    }

    /// The shard that each answer of the algorithm means.
    pub fn shard_of(&self) -> &[usize] {
        &self.shard_of
    }

    pub fn algorithm(&self) -> &Algorithm {
        &self.algorithm
    }

    /// The shard that stores a new row with this key.
    pub fn place(&self, key: &str) -> Result<usize, Unplaced> {
        let index = self.algorithm.answer(key)?;
        let shard = usize::try_from(index).ok().and_then(|index| self.shard_of.get(index));
        shard.copied().ok_or(Unplaced::OutsideTable { index, listed: self.shard_of.len() })
    }

    /// Whether every key, or every one that is an integer, is known to have a shard.
    pub fn places_all(&self, only_integers: bool) -> bool {
        let answers = match *self.algorithm {
            Algorithm::Murmur(ref ring) => ring.node_count(),
            Algorithm::HashMod { count } | Algorithm::Jump { buckets: count } => count as usize,
            Algorithm::Mod { count, .. } if only_integers => count as usize,
            _ => return false,
        };
        answers <= self.shard_of.len()
    }

    /// Every shard that can hold an integer key in `low..=high`, ascending; `None` for all.
    /// The list is empty when no such key has a shard.
    pub fn integer_range(&self, low: i128, high: i128) -> Option<Vec<usize>> {
        if self.moves_with_clock() {
            return None;
        }
        let mut reach = Reach::new(&self.shard_of);
        if high.saturating_sub(low) < SHORT_RANGE {
            let mut text = itoa::Buffer::new();
            let answers = (low..=high).filter_map(|key| self.algorithm.answer(text.format(key)).ok());
            answers.for_each(|index| reach.add(index));
        } else {
            self.algorithm.reach_integers(low, high, &mut reach)?;
        }
        reach.shards()
    }

    /// The same for the keys that [`Function::date_key`] makes of `low..=high`; an absent end is open.
    pub fn date_range(&self, low: Option<DateTime>, high: Option<DateTime>) -> Option<Vec<usize>> {
        let Algorithm::Dates(rule) = &*self.algorithm else { return None };
        let mut reach = Reach::new(&self.shard_of);
        rule.reach(low, high, &mut reach)?;
        reach.shards()
    }

    /// A date in the rule's `dateFormat`; `None` if the function does not read dates.
    pub fn date_key(&self, date: DateTime) -> Option<String> {
        let Algorithm::Dates(rule) = &*self.algorithm else { return None };
        Some(rule.format.print(date))
    }

    /// Whether a key's shard changes over time, so that a stored row may be where `place` once said.
    pub fn moves_with_clock(&self) -> bool {
        matches!(&*self.algorithm, Algorithm::Dates(DateRule { periods: Periods::Age { .. }, .. }))
    }

    /// The value of the `_slot` column, for the function that keeps one.
    pub fn slot(&self, key: &str) -> Option<u32> {
        matches!(*self.algorithm, Algorithm::Crc32(_)).then(|| slots::crc32_slot(key))
    }
}

/// Trims a key and drops one pair of enclosing quotes, as Mycat does from 1.6.7.4.
pub fn clean_key(key: &str) -> &str {
    let key = key.trim_matches(|c| c <= ' ');
    let unquoted = |quote| key.strip_prefix(quote)?.strip_suffix(quote);
    unquoted('\'').or_else(|| unquoted('`')).unwrap_or(key)
}
