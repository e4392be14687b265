//! A deep OFFSET. Evenly filled shards each have about the same share of the rows before it, and can skip
//! most of those themselves. The merge shows whether that guess held; if not, all rows are asked for.

use std::sync::atomic::Ordering;

use super::{Combiner, Layout, Rows, interleave};
use crate::execute::output::Output;
use crate::execute::scatter::Scatter;
use crate::execute::{Job, Spool};
use crate::partition::Algorithm;
use crate::plan::{Combine, Merge};
use crate::wire::Result;

/// With fewer rows to skip on each shard, there is nothing to gain.
const MIN_SHARE: u64 = 200;
/// A share deviates by chance, by about its square root. This many times that is allowed for.
const DEVIATIONS: u64 = 4;

/// The rows to ask each of so many shards for, if the result's rows are likely to be among them.
pub fn guess(
    job: Job<'_>,
    merge: &Merge,
    layout: &Layout,
    shards: usize,
    output: &Output<'_>,
) -> Option<Rows> {
    let share = output.skip / shards as u64;
    let is_plain = matches!(merge.combine, Combine::KeepAll) && !layout.keys.is_empty() && output.take > 0;
    (is_plain && share >= MIN_SHARE && !layout.is_uneven.load(Ordering::Relaxed)).then_some(())?;
    let imbalance = match job.plan.table(merge.unit.anchors[0]).key.as_ref()?.function.algorithm() {
        Algorithm::Mod { .. } | Algorithm::HashMod { .. } | Algorithm::Jump { .. } => share / 50,
        Algorithm::Murmur(_) | Algorithm::Crc32(_) | Algorithm::SliceHash { .. } => share / 4,
        _ => return None,
    };
    let margin = imbalance + DEVIATIONS * share.isqrt();
    Some(Rows { skip: share - margin, count: output.take.saturating_add(2 * margin) })
}

/// Merges the shards' windows. `false`, with no row passed on, if they do not hold all the result's rows.
pub async fn merge(
    scatter: &mut Scatter<'_>,
    layout: &Layout,
    combiner: Combiner<'_>,
    window: Rows,
    mut held: Spool,
    output: &mut Output<'_>,
) -> Result<bool> {
    let skipped = window.skip * scatter.len() as u64;
    let (skip, mut inner) = (output.skip - skipped, Output::new(&mut held));
    (inner.skip, inner.take) = (skip, output.take);
    let (end, mut taken, mut is_covered) = (skip.saturating_add(output.take), vec![0; scatter.len()], true);
    // What a shard skipped sorts before its first row, and what it kept back sorts after its last.
    let check = |shard: usize, position: u64| {
        taken[shard] += 1;
        is_covered &=
            (taken[shard] > 1 || position <= skip + 1) && (taken[shard] < window.count || position >= end);
    };
    interleave(scatter, layout, combiner, &mut inner, check).await?;
    if !is_covered || taken.contains(&0) {
        layout.is_uneven.store(true, Ordering::Relaxed);
        return Ok(false);
    }
    output.seen = skipped + inner.seen.min(skip);
    let mut rows = held.into_reader()?;
    while rows.advance()? {
        if output.row(rows.row())? {
            output.sink.flush().await?;
        }
    }
    Ok(true)
}
