//! The consistent-hash ring of PartitionByMurmurHash.

use std::collections::BTreeMap;

use murmur3::murmur3_32_of_slice;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Recipe")]
pub struct Ring {
    seed: u32,
    points_per_node: Vec<u32>,
    /// Ascending, and never empty.
    #[serde(skip)]
    points: Vec<i32>,
    /// The node of each point.
    #[serde(skip)]
    nodes: Vec<u32>,
}

#[derive(Deserialize)]
struct Recipe {
    seed: u32,
    points_per_node: Vec<u32>,
}

impl TryFrom<Recipe> for Ring {
    type Error = &'static str;

    fn try_from(recipe: Recipe) -> Result<Self, Self::Error> {
        Self::new(recipe.seed.cast_signed(), &recipe.points_per_node).ok_or("a ring without points")
    }
}

impl Ring {
    /// Node `i` gets `points_per_node[i]` points. `None` if that makes none.
    pub fn new(seed: i32, points_per_node: &[u32]) -> Option<Self> {
        let seed = seed.cast_unsigned();
        let mut ring = BTreeMap::new();
        for (node, &points) in (0u32..).zip(points_per_node) {
            let mut label: Vec<u8> = utf16_bytes(&format!("SHARD-{node}")).collect();
            for point in 0..points {
                // Each label extends the one before it.
                label.extend(utf16_bytes(&format!("-NODE-{point}")));
                ring.insert(murmur3_32_of_slice(&label, seed).cast_signed(), node);
            }
        }
        let (points, nodes): (Vec<_>, _) = ring.into_iter().unzip();
        (!points.is_empty()).then_some(Self {
            seed,
            points_per_node: points_per_node.to_vec(),
            points,
            nodes,
        })
    }

    /// The ring of the first `count` nodes.
    pub fn truncated(&self, count: usize) -> Option<Self> {
        Self::new(self.seed.cast_signed(), self.points_per_node.get(..count)?)
    }

    pub(super) fn node_count(&self) -> usize {
        self.points_per_node.len()
    }

    /// The share of the hashes that leads to each point, with that point's node.
    pub(super) fn arcs(&self) -> impl Iterator<Item = (f64, i64)> {
        let before = self.points.last().into_iter().chain(&self.points);
        let share = |(end, start): (&i32, &i32)| {
            (f64::from(end.wrapping_sub(*start).wrapping_sub(1).cast_unsigned()) + 1.0) / 2f64.powi(32)
        };
        self.points.iter().zip(before).map(share).zip(self.nodes.iter().map(|&node| node.into()))
    }

    pub(super) fn node(&self, key: &str) -> i64 {
        let mut bytes = SmallVec::<[u8; 256]>::new();
        if key.is_ascii() {
            bytes = SmallVec::from_elem(0, key.len() * 2);
            for (unit, byte) in bytes.as_chunks_mut().0.iter_mut().zip(key.bytes()) {
                *unit = [byte, 0];
            }
        } else {
            bytes.extend(utf16_bytes(key));
        }
        let hash = murmur3_32_of_slice(&bytes, self.seed).cast_signed();
        let next = self.points.partition_point(|point| *point < hash);
        (*self.nodes.get(next).unwrap_or(&self.nodes[0])).into()
    }
}

impl std::fmt::Debug for Ring {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Ring(seed {}, {} points)", self.seed.cast_signed(), self.points.len())
    }
}

fn utf16_bytes(text: &str) -> impl Iterator<Item = u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes)
}
