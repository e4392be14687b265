//! The session variables that a connection must hold to speak for a client.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::release::Release;

/// Variables by the name that `SET` takes (`sql_mode`, ``@`total` ``), each with its value as ASCII SQL.
/// A variable that is not listed has the server's default.
#[derive(Clone, Debug, Eq)]
pub struct Settings {
    /// Stands for the values in comparisons, so no client may be able to make two alike.
    fingerprint: [u8; 32],
    values: BTreeMap<String, String>,
}

impl PartialEq for Settings {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::of(BTreeMap::new())
    }
}

impl Settings {
    fn of(values: BTreeMap<String, String>) -> Self {
        let texts = values.iter().flat_map(|(name, value)| [name, value]);
        let digest = texts.fold(Sha256::new(), |digest, text| {
            digest.chain_update(text.len().to_le_bytes()).chain_update(text)
        });
        Self { fingerprint: digest.finalize().into(), values }
    }

    pub(super) fn fingerprint(&self) -> &[u8] {
        &self.fingerprint
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// A copy with these variables set; `None` returns one to its default.
    pub fn with<N: Into<String>>(&self, changes: impl IntoIterator<Item = (N, Option<String>)>) -> Self {
        let mut values = self.values.clone();
        for (name, value) in changes {
            match value {
                Some(value) => values.insert(name.into(), value),
                None => values.remove(&name.into()),
            };
        }
        Self::of(values)
    }

    /// The statement that takes a connection from these settings to `wanted`.
    pub(super) fn statement_towards(&self, wanted: &Self, release: Release) -> String {
        let dropped = self.values.keys().filter(|name| !wanted.values.contains_key(*name));
        let resets = dropped.map(|name| (name, default_of(name)));
        let changed = wanted.values.iter().filter(|(name, value)| self.values.get(*name) != Some(value));
        let assignments = resets.chain(changed.map(|(name, value)| (name, value.as_str())));
        format!(
            "SET {}",
            assignments.map(|(name, value)| release.assignment(name, value)).collect::<Vec<_>>().join(",")
        )
    }
}

fn default_of(name: &str) -> &'static str {
    match name {
        // MySQL 8 turns these two off when it is told DEFAULT.
        "foreign_key_checks" => "@@global.foreign_key_checks",
        "unique_checks" => "@@global.unique_checks",
        _ if name.starts_with('@') => "NULL",
        _ => "DEFAULT",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_differences_are_replayed() {
        let set = |name: &'static str, value: &str| (name, Some(value.to_owned()));
        let from = Settings::default().with([set("@`a`", "1"), set("time_zone", "'UTC'"), set("x", "1")]);
        let to = Settings::default().with([set("x", "1"), set("y", "2")]);
        assert_eq!(from.statement_towards(&to, Release::default()), "SET @`a`=NULL,time_zone=DEFAULT,y=2");
    }
}
