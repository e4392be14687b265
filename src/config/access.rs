//! Who may connect, and what they may do.

use std::collections::BTreeMap;
use std::net::IpAddr;

/// A secret that `Debug` does not print.
#[derive(Clone, PartialEq, Eq)]
pub struct Password(pub String);

impl std::fmt::Debug for Password {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("***")
    }
}

#[derive(Debug)]
pub struct User {
    pub name: String,
    pub password: Password,
    /// Spelt as in [`Schema::name`].
    pub schemas: Vec<String>,
    pub default_schema: Option<String>,
    pub read_only: bool,
    /// `benchmark`: this user cannot log in once the proxy has so many clients.
    pub max_clients: Option<usize>,
    pub privileges: Privileges,
}

impl User {
    /// On the manager port and the status page.
    pub fn sees_sql_of(&self, other: &str) -> bool {
        !self.read_only || self.name == other
    }
}

/// A user's `<privileges>`; empty when `check` is off.
#[derive(Debug, Default)]
pub struct Privileges {
    /// By schema name.
    pub schemas: BTreeMap<String, SchemaPrivileges>,
}

#[derive(Debug)]
pub struct SchemaPrivileges {
    pub default: Dml,
    /// By lower-case table name.
    pub tables: BTreeMap<String, Dml>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dml {
    pub insert: bool,
    pub update: bool,
    pub select: bool,
    pub delete: bool,
}

impl Dml {
    pub const ALL: Dml = Dml { insert: true, update: true, select: true, delete: true };
    pub const NONE: Dml = Dml { insert: false, update: false, select: false, delete: false };
    pub const READ: Dml = Dml { select: true, ..Dml::NONE };

    pub fn writes(self) -> bool {
        self.insert || self.update || self.delete
    }
}

impl SchemaPrivileges {
    pub fn is_limited(&self) -> bool {
        self.tables.values().chain([&self.default]).any(|held| *held != Dml::ALL)
    }
}

impl Privileges {
    #[inline]
    pub fn on(&self, schema: &str, table: &str) -> Dml {
        self.schemas
            .get(schema)
            .map_or(Dml::ALL, |schema| *schema.tables.get(&table.to_lowercase()).unwrap_or(&schema.default))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Firewall {
    /// `None` when `<blacklist>` is absent or its `check` is off.
    pub blacklist: Option<Blacklist>,
    /// When it is empty, anyone may log in from anywhere.
    pub whitehosts: Vec<WhiteHost>,
}

impl Firewall {
    pub fn admits(&self, user: &str, address: IpAddr) -> bool {
        let admits = |entry: &WhiteHost| {
            entry.users.iter().any(|name| name == user)
                && entry.hosts.iter().any(|host| host.matches(address.to_canonical()))
        };
        self.whitehosts.is_empty() || self.whitehosts.iter().any(admits)
    }
}

/// Any of these users may log in from any of these hosts.
#[derive(Clone, Debug)]
pub struct WhiteHost {
    pub hosts: Vec<HostPattern>,
    pub users: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum HostPattern {
    Any,
    Loopback,
    Address(IpAddr),
    /// The four numbers of an IPv4 address, in which `*` stands for any digits.
    Octets([String; 4]),
}

impl HostPattern {
    fn matches(&self, address: IpAddr) -> bool {
        match (self, address) {
            (Self::Any, _) => true,
            (Self::Loopback, _) => address.is_loopback(),
            (Self::Address(only), _) => *only == address,
            (Self::Octets(patterns), IpAddr::V4(address)) => patterns
                .iter()
                .zip(address.octets())
                .all(|(pattern, octet)| fits(pattern, &octet.to_string())),
            (Self::Octets(_), IpAddr::V6(_)) => false,
        }
    }
}

fn fits(pattern: &str, digits: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == digits };
    let tail = tail.trim_start_matches('*');
    digits.strip_prefix(head).is_some_and(|rest| (0..=rest.len()).any(|skip| fits(tail, &rest[skip..])))
}

/// What a checked `<blacklist>` forbids.
#[derive(Clone, Debug, Default)]
pub struct Blacklist {
    pub forbidden: Vec<Forbidden>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forbidden {
    Select,
    Insert,
    Update,
    Delete,
    Replace,
    Truncate,
    CreateTable,
    AlterTable,
    DropTable,
    RenameTable,
    LockTable,
    Call,
    Set,
    Show,
    Describe,
    Use,
    Begin,
    Commit,
    Rollback,
    SelectAllColumns,
    SelectInto,
    /// `INTO OUTFILE` and `INTO DUMPFILE`.
    SelectIntoOutfile,
    SelectWhereAlwaysTrue,
    SelectHavingAlwaysTrue,
    UpdateWhereAlwaysTrue,
    DeleteWhereAlwaysTrue,
    UpdateWithoutWhere,
    DeleteWithoutWhere,
    MultiStatement,
    Comment,
    /// `noneBaseStatementAllow`: any statement that has no switch of its own.
    OtherStatement,
}
