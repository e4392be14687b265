//! What a server says about itself.

use std::collections::HashMap;

use mysql_async::prelude::Queryable;

use super::release::Release;
use crate::config::Isolation;
use crate::wire::{Result, SqlError};

#[derive(Debug)]
pub struct ServerInfo {
    pub version: String,
    /// As version comments write it: 80402 for 8.4.2.
    pub version_id: u32,
    pub is_mariadb: bool,
    /// Whether a branch leaves its connection when it is prepared.
    pub detaches_prepared: bool,
    /// A variable that is on, and under which it keeps no prepared branch.
    pub obstacle_to_xa: Option<&'static str>,
    pub sql_mode: String,
    pub isolation: Isolation,
    pub max_packet: usize,
    pub div_precision_increment: u32,
    /// `auto_increment_increment` and `auto_increment_offset`.
    pub id_spacing: (u64, u64),
    pub loads_local_files: bool,
    pub collations: HashMap<u16, Collation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collation {
    pub name: String,
    pub charset: String,
    pub max_char_bytes: u32,
}

impl ServerInfo {
    pub async fn load(connection: &mut mysql_async::Conn) -> Result<Self> {
        let variables: HashMap<String, String> = connection
            .query(
                "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'sql_mode', 'tx_isolation', \
                 'transaction_isolation', 'max_allowed_packet', 'div_precision_increment', \
                 'xa_detach_on_prepare', 'wsrep_on', 'legacy_xa_rollback_at_disconnect', \
                 'auto_increment_increment', 'auto_increment_offset', 'local_infile')",
            )
            .await?
            .into_iter()
            .collect();
        let variable = |name: &str| variables.get(name).cloned().unwrap_or_default();
        let version = variable("version");
        let Release { version_id, is_mariadb } = Release::of(&version);
        let level =
            variables.get("transaction_isolation").cloned().unwrap_or_else(|| variable("tx_isolation"));
        // From 10.10, MariaDB lists the collations that serve several character sets only here.
        let (name, table) = if is_mariadb && version_id >= 101000 {
            ("full_collation_name", "collation_character_set_applicability")
        } else {
            ("collation_name", "collations")
        };
        let listing = format!(
            "SELECT id, {name}, character_set_name, maxlen FROM information_schema.{table} \
             JOIN information_schema.character_sets USING (character_set_name)"
        );
        let collations = connection
            .query_map(listing, |(id, name, charset, max_char_bytes)| {
                (id, Collation { name, charset, max_char_bytes })
            })
            .await?;
        Ok(Self {
            version,
            version_id,
            is_mariadb,
            detaches_prepared: variable("xa_detach_on_prepare") == "ON",
            obstacle_to_xa: ["wsrep_on", "legacy_xa_rollback_at_disconnect"]
                .into_iter()
                .find(|name| variable(name) == "ON"),
            sql_mode: variable("sql_mode"),
            isolation: isolation_named(&level).unwrap_or(Isolation::RepeatableRead),
            max_packet: variable("max_allowed_packet").parse().map_err(|_| SqlError::malformed())?,
            div_precision_increment: variable("div_precision_increment").parse().unwrap_or(4),
            id_spacing: ["increment", "offset"]
                .map(|part| variable(&format!("auto_increment_{part}")).parse().unwrap_or(1))
                .into(),
            loads_local_files: variable("local_infile") == "ON",
            collations: collations.into_iter().collect(),
        })
    }

    pub fn collation(&self, id: u16) -> Result<&Collation> {
        self.collations.get(&id).ok_or_else(|| SqlError::unsupported(format_args!("collation number {id}")))
    }

    pub(super) fn release(&self) -> Release {
        Release { version_id: self.version_id, is_mariadb: self.is_mariadb }
    }

    /// `transaction_NAME` or its older spelling, whichever this server has.
    pub fn transaction_variable(&self, name: &str) -> String {
        self.release().transaction_variable(name)
    }

    /// The variable and the value that give a session this level.
    pub fn isolation_setting(&self, level: Isolation) -> (String, Option<String>) {
        let value = format!("'{}'", isolation_name(level).replace(' ', "-"));
        (self.transaction_variable("isolation"), Some(value))
    }
}

const ISOLATION_NAMES: [(Isolation, &str); 4] = [
    (Isolation::ReadUncommitted, "READ UNCOMMITTED"),
    (Isolation::ReadCommitted, "READ COMMITTED"),
    (Isolation::RepeatableRead, "REPEATABLE READ"),
    (Isolation::Serializable, "SERIALIZABLE"),
];

/// Reads a level as statements or as variables spell it.
pub fn isolation_named(name: &str) -> Option<Isolation> {
    let name = name.replace('-', " ");
    ISOLATION_NAMES.iter().find(|(_, known)| known.eq_ignore_ascii_case(&name)).map(|(level, _)| *level)
}

pub fn isolation_name(level: Isolation) -> &'static str {
    ISOLATION_NAMES[level as usize].1
}
