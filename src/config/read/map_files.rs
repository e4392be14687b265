//! The side files of partition functions.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::config::diagnostic::Location;
use crate::config::folder::TextFile;
use crate::partition::{CRC32_SLOTS, Intervals, Keys, java_integer};

/// The two sides of each `left=right` line.
fn pairs(file: &TextFile) -> impl Iterator<Item = (Location, &str, &str)> {
    file.lines().filter_map(|(at, line)| match line.split_once('=') {
        Some((left, right)) => Some((at, left.trim(), right.trim())),
        None => {
            at.warn(format!("`{line}` has no = and is skipped; complete it, or start it with #"));
            None
        }
    })
}

/// The `low-high=n` lines, where `n` is at least `least`.
pub(super) fn ranges(file: &TextFile, least: i32) -> Vec<(RangeInclusive<i64>, i64)> {
    let ranges = pairs(file).filter_map(|(at, range, number)| {
        let Some((low, high)) = range.split_once('-').and_then(|(low, high)| bound(low).zip(bound(high)))
        else {
            return at
                .refuse(format!("`{range}` is not a range; write low-high, such as 0-500M (M is 10,000)"));
        };
        let Some(number) = java_integer::<i32>(number).filter(|number| *number >= least) else {
            return at.refuse(format!(
                "`{number}` is not valid; write a number from {least} up, and nothing after it"
            ));
        };
        if low > high {
            at.warn(format!("`{range}` runs downwards and matches no key"));
        }
        Some((low..=high, number.into()))
    });
    let ranges = ranges.collect();
    if !file.lines().any(|(_, line)| line.contains('=')) {
        file.at.warn("has no ranges; add lines such as 0-500M=0");
    }
    ranges
}

/// Digits after a K or an M are added: 200M1 is 2,000,001.
fn bound(text: &str) -> Option<i64> {
    let text = text.trim();
    let Some((count, extra)) = text.split_once(['K', 'k', 'M', 'm']) else {
        return java_integer(text).filter(|bound| *bound >= 0);
    };
    let unit = if text.contains(['K', 'k']) { 1000 } else { 10_000 };
    let extra = if extra.is_empty() { 0 } else { java_integer(extra)? };
    java_integer::<i64>(count)?.checked_mul(unit)?.checked_add(extra).filter(|bound| *bound >= 0)
}

/// The `key=node` lines of PartitionByFileMap. Mycat skips those it cannot read.
pub(super) fn keys(file: &TextFile, are_texts: bool) -> Keys {
    let mut keys =
        if are_texts { Keys::Texts(Default::default()) } else { Keys::Integers(Default::default()) };
    for (at, key, node) in pairs(file) {
        match (&mut keys, java_integer::<i32>(key), java_integer::<i32>(node)) {
            (_, _, None) => at.warn(format!("the line is skipped, since `{node}` is not a node's index")),
            _ if key.contains(char::REPLACEMENT_CHARACTER) => {
                at.fault("the key is not UTF-8; save the file as UTF-8")
            }
            (Keys::Texts(nodes), _, Some(node)) => {
                if key.contains('\u{feff}') {
                    at.warn("the key has an invisible byte order mark, as when files are joined; retype it");
                }
                nodes.insert(key.to_owned(), node.into());
            }
            (Keys::Integers(nodes), Some(key), Some(node)) => drop(nodes.insert(key.into(), node.into())),
            (Keys::Integers(_), None, _) => at.warn(format!(
                "the line is skipped, since `{key}` is not a 32-bit integer; for text keys, set type to 1"
            )),
        }
    }
    keys
}

/// The weight of each node of a murmur ring.
pub(super) fn weights(file: &TextFile, nodes: usize) -> Vec<u32> {
    let mut weights = vec![1; nodes];
    for entry in file.properties() {
        let Some(weight) = entry.name.parse().ok().and_then(|node: usize| weights.get_mut(node)) else {
            entry
                .at
                .warn(format!("`{}` is ignored, since it is not a node's index below {nodes}", entry.name));
            continue;
        };
        *weight = entry.text().parse().ok().filter(|weight| *weight > 0).unwrap_or_else(|| {
            entry.at.warn(format!("weight `{}` is not a positive integer, and counts as 1", entry.text()));
            1
        });
    }
    weights
}

/// A saved map of PartitionByCRC32PreSlot: `node=a-b,c` lines that give each slot one node.
pub(super) fn slots(file: &TextFile, nodes: usize) -> Intervals<i64> {
    let (mut ranges, mut listed) = (Vec::new(), BTreeSet::new());
    for entry in file.properties() {
        let Some(node) = entry.name.parse::<u32>().ok().filter(|node| (*node as usize) < nodes) else {
            entry.at.fault(format!(
                "`{}` is not one of the table's {nodes} nodes; correct its dataNode",
                entry.name
            ));
            continue;
        };
        listed.insert(node);
        for item in entry.items() {
            let (low, high) = item.split_once('-').unwrap_or((item, item));
            match (low.trim().parse(), high.trim().parse()) {
                (Ok(low), Ok(high)) if (0..=high).contains(&low) && high < CRC32_SLOTS => {
                    ranges.push((low..=high, node.into()));
                }
                _ => entry
                    .at
                    .fault(format!("`{item}` is not valid; write slots below {CRC32_SLOTS}, as a-b or a")),
            }
        }
    }
    let claimed: i64 = ranges.iter().map(|(slots, _)| slots.end() - slots.start() + 1).sum();
    let map = Intervals::new(ranges);
    if listed.len() != nodes {
        let listed = listed.len();
        file.at.fault(format!("lists {listed} nodes, but the table has {nodes}; make its dataNode agree"));
    } else if claimed != CRC32_SLOTS || !map.covers(0..=CRC32_SLOTS - 1) {
        file.at
            .fault(format!("does not give each of the {CRC32_SLOTS} slots one node; restore Mycat's copy"));
    }
    map
}
