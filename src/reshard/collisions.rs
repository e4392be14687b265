//! A unique key holds within a shard, so two rows that come to share one may collide.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::job::Job;
use super::survey::walk;
use crate::catalog::{ColumnKind, Index};
use crate::layout::Cluster;
use crate::wire::{Cells, Result};

/// A scan is no snapshot, and may meet a row twice that a client moves meanwhile. A real collision lasts.
const SCANS: usize = 3;
const MOST_SUSPECTS: usize = 10_000;

/// By a digest of both, the value as it is printed and the site where two rows would have it.
type Collisions = HashMap<[u64; 2], (String, usize)>;

/// The first collision that moving the rows would cause. It keeps 16 bytes for each moving row.
pub async fn first_collision(cluster: &Cluster, job: &Job, has_strays: bool) -> Result<Option<String>> {
    let subject = &job.subject;
    // Rows that are equal in the key column are in one shard already.
    let is_safe = |index: &Index| {
        let is_exact = |column: usize| {
            subject.definition.columns[column].collation.as_ref().is_none_or(|name| name.ends_with("_bin"))
        };
        let key = job.key_column().filter(|&key| !has_strays && subject.keeps_key_column() && is_exact(key));
        key.is_some_and(|key| index.columns.contains(&key))
    };
    for index in subject.definition.indexes.iter().filter(|index| index.is_unique && !is_safe(index)) {
        if let Some((value, home)) = lasting_collision(cluster, job, index).await? {
            let (names, home) = (job.names_sql(&index.columns), &subject.sites[home].label);
            return Ok(Some(format!(
                "two rows would collide on {home}, with {value} in the unique key ({names}); change one of them"
            )));
        }
    }
    Ok(None)
}

async fn lasting_collision(cluster: &Cluster, job: &Job, index: &Index) -> Result<Option<(String, usize)>> {
    let hashers = [RandomState::new(), RandomState::new()];
    let mut suspects = collisions(cluster, job, index, &hashers, None).await?;
    for _ in 1..SCANS {
        if !suspects.is_empty() {
            suspects = collisions(cluster, job, index, &hashers, Some(&suspects)).await?;
        }
    }
    Ok(suspects.into_values().min())
}

async fn collisions(
    cluster: &Cluster,
    job: &Job,
    index: &Index,
    hashers: &[RandomState; 2],
    among: Option<&Collisions>,
) -> Result<Collisions> {
    let weight = |&column: &usize| {
        let (info, value) = (&job.subject.definition.columns[column], job.subject.value_sql(column));
        let is_padded =
            info.collation.as_ref().is_some_and(|name| !name.contains("nopad") && !name.contains("_0900_"));
        match info.kind {
            ColumnKind::Text { .. } if is_padded => format!("WEIGHT_STRING(RTRIM({value}))"),
            ColumnKind::Text { .. } => format!("WEIGHT_STRING({value})"),
            _ => value,
        }
    };
    let weights: Vec<String> = index.columns.iter().map(weight).collect();
    let extra = format!(",{},{}", job.values_sql(&index.columns), weights.join(","));
    let (mut arriving, mut found) = (HashSet::new(), Collisions::new());
    for is_moving in [true, false] {
        for site in job.subject.existing() {
            let visit = |_: &[u8], home: Result<usize, _>, cells: Cells<'_>| {
                let Some(home) = home.ok().filter(|&home| (home != site) == is_moving) else { return };
                let mut weights = cells.clone();
                if weights.by_ref().take(index.columns.len()).any(|value| value.is_none()) {
                    return;
                }
                let digest = hashers.each_ref().map(|hasher| hasher.hash_one((home, weights.rest())));
                if among.is_some_and(|suspects| !suspects.contains_key(&digest))
                    || found.len() == MOST_SUSPECTS
                {
                    return;
                }
                if if is_moving { !arriving.insert(digest) } else { arriving.contains(&digest) } {
                    let values = cells.take(index.columns.len()).flatten().map(String::from_utf8_lossy);
                    found.insert(digest, (format!("{:?}", values.collect::<Vec<_>>().join(", ")), home));
                }
            };
            walk(cluster, job, site, &extra, "", visit).await?;
        }
    }
    Ok(found)
}
