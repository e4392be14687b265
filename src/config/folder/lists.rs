//! Mycat's lists of names: `a,b` and `dn$0-3`.

use super::Value;

const MAX_NAMES: u64 = 100_000;

impl Value {
    /// The comma-separated items, trimmed, without empty ones.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.raw.split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    /// The items with `name$first-last` written out; never empty.
    pub fn names(&self) -> Option<Vec<String>> {
        if self.raw.contains('，') {
            return self.refuse("has a full-width comma; write a plain one between names");
        }
        let mut names = Vec::new();
        for item in self.items() {
            match numbered(item) {
                None => names.push(item.to_owned()),
                Some((_, first, last)) if first > last => {
                    return self.refuse(format!("counts downwards; write ${last}-{first}"));
                }
                Some((_, first, last)) if (last - first).saturating_add(names.len() as u64) >= MAX_NAMES => {
                    return self.refuse(format!("makes more than {MAX_NAMES} names; shorten the range"));
                }
                Some((stem, first, last)) => names.extend((first..=last).map(|n| format!("{stem}{n}"))),
            }
        }
        if names.is_empty() { self.refuse("is empty; give a name") } else { Some(names) }
    }
}

fn numbered(item: &str) -> Option<(&str, u64, u64)> {
    let (stem, range) = item.rsplit_once('$')?;
    let (first, last) = range.split_once('-')?;
    Some((stem.trim_end(), first.trim().parse().ok()?, last.trim().parse().ok()?))
}
