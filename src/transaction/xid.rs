//! The names of XA branches. A name alone tells recovery where to ask for the branch's outcome.

use std::fmt;

const PREFIX: &str = "mycat-rs";

/// Stands for a `dataHost` in names and decision rows, whatever its place in `schema.xml`.
pub fn host_tag(name: &str) -> u32 {
    crc32fast::hash(name.as_bytes())
}

/// Names a transaction on all its hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GlobalId {
    /// The id of the table that holds the outcome.
    pub store: u64,
    /// The tag of that table's host.
    pub store_host: u32,
    serial: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Xid {
    pub global: GlobalId,
    /// The tag of the branch's host.
    pub host: u32,
    /// The connection that began the branch.
    pub owner: u32,
    /// The connection, on the store's host, whose COMMIT decides.
    pub decider: u32,
}

impl GlobalId {
    pub fn new(store: u64, store_host: u32) -> Self {
        // 96 bits keep the name within XA's 64 bytes. The time comes first, so that decision rows are appended.
        let milliseconds = jiff::Timestamp::now().as_millisecond() as u64 & u64::MAX >> 20;
        Self { store, store_host, serial: u128::from(milliseconds) << 52 | rand::random::<u128>() >> 76 }
    }

    /// `None` for a name that someone else made.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let [_, store, store_host, serial] = fields(text)?;
        let id = Self {
            store: u64::from_str_radix(store, 16).ok()?,
            store_host: u32::from_str_radix(store_host, 16).ok()?,
            serial: u128::from_str_radix(serial, 16).ok()?,
        };
        (id.to_string().as_bytes() == text).then_some(id)
    }
}

impl Xid {
    /// Reads the `data` of an `XA RECOVER` row, whose first `global_length` bytes are the global id.
    pub fn parse(data: &[u8], global_length: usize) -> Option<Self> {
        let (global, qualifier) = data.split_at_checked(global_length)?;
        let [host, owner, decider] = fields(qualifier)?;
        Some(Self {
            global: GlobalId::parse(global)?,
            host: u32::from_str_radix(host, 16).ok()?,
            owner: owner.parse().ok()?,
            decider: decider.parse().ok()?,
        })
    }
}

fn fields<const N: usize>(text: &[u8]) -> Option<[&str; N]> {
    str::from_utf8(text).ok()?.split(':').collect::<Vec<_>>().try_into().ok()
}

impl fmt::Display for GlobalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}:{:016x}:{:08x}:{:024x}", self.store, self.store_host, self.serial)
    }
}

/// As XA statements take it.
impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}','{:08x}:{}:{}'", self.global, self.host, self.owner, self.decider)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_names_are_read() {
        let xid = Xid { global: GlobalId::new(u64::MAX, 1), host: 2, owner: u32::MAX, decider: 4 };
        let (global, data) = (xid.global.to_string(), xid.to_string().replace(['\'', ','], ""));
        assert!(global.len() <= 64);
        assert_eq!(Xid::parse(data.as_bytes(), global.len()), Some(xid));
        assert_eq!(Xid::parse(data.replace("mycat-rs", "other-tm").as_bytes(), global.len()), None);
        assert_eq!(Xid::parse(data.as_bytes(), data.len() + 1), None);
    }
}
