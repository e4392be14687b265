//! A session's variables, and what follows from them for reading SQL and for backend connections.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use crate::backend::{ServerInfo, Settings, isolation_named};
use crate::config::Isolation;
use crate::sql::literal::quote_name;
use crate::sql::{Charset, Dialect};
use crate::wire::{Result, SqlError};

/// These change the grammar itself.
const FOREIGN_MODES: [&str; 2] = ["ORACLE", "MSSQL"];

/// A variation on the session's settings, for the proxy's own statements.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flavour {
    /// Results are not converted to the client's character set.
    pub is_raw: bool,
    /// Without ONLY_FULL_GROUP_BY, which the added columns and the staged tables would offend.
    pub is_relaxed: bool,
}

impl Flavour {
    pub const RAW: Self = Self { is_raw: true, is_relaxed: false };
}

pub struct Variables {
    settings: Arc<Settings>,
    flavours: [OnceLock<Arc<Settings>>; 3],
    pub info: Arc<ServerInfo>,
    pub dialect: Dialect,
    pub isolation: Isolation,
    pub is_read_only: bool,
    /// Differs between sessions that cannot share plans.
    pub(super) salt: u64,
}

/// The name of a user variable in [`Settings`].
pub fn user_variable_key(name: &str) -> String {
    format!("@{}", quote_name(&name.to_lowercase()))
}

impl Variables {
    /// The variables of a new session. Those that change how SQL is read are always explicit, so
    /// that every backend reads it as the proxy does.
    pub fn new(
        info: Arc<ServerInfo>,
        charset: &str,
        collation: &str,
        isolation: Option<Isolation>,
    ) -> Result<Self> {
        let text = |value: &str| Some(format!("'{value}'"));
        let settings = [
            ("character_set_client".to_owned(), text(charset)),
            ("character_set_results".to_owned(), text(charset)),
            ("collation_connection".to_owned(), text(collation)),
            ("sql_mode".to_owned(), text(&info.sql_mode)),
        ];
        let level = isolation.map(|level| info.isolation_setting(level));
        Self::of(Settings::default().with(settings.into_iter().chain(level)), info)
    }

    fn of(settings: Settings, info: Arc<ServerInfo>) -> Result<Self> {
        let text = |name: &str| settings.get(name).map(|value| value.trim_matches('\''));
        let (sql_mode, charset_name) =
            (text("sql_mode").unwrap_or_default(), text("character_set_client").unwrap_or_default());
        if let Some(mode) = sql_mode.split(',').find(|mode| info.is_mariadb && FOREIGN_MODES.contains(mode)) {
            return Err(SqlError::unsupported(format_args!("sql_mode {mode}")));
        }
        let known = |name: &str| {
            Charset::named(name)
                .ok_or_else(|| SqlError::unsupported(format_args!("the character set {name} for clients")))
        };
        text("character_set_results").filter(|name| *name != "NULL").map(known).transpose()?;
        let dialect = Dialect {
            charset: known(charset_name)?,
            version_id: info.version_id,
            is_mariadb: info.is_mariadb,
            ..Dialect::default()
        };
        Ok(Self {
            dialect: dialect.with_sql_mode(sql_mode),
            isolation: text(&info.transaction_variable("isolation"))
                .and_then(isolation_named)
                .unwrap_or(info.isolation),
            is_read_only: text(&info.transaction_variable("read_only")) == Some("1"),
            salt: foldhash::quality::FixedState::default().hash_one((
                sql_mode,
                charset_name,
                text("collation_connection"),
            )),
            flavours: Default::default(),
            settings: Arc::new(settings),
            info,
        })
    }

    /// Sets variables to SQL values as a server printed them; `None` is the default.
    pub fn set(&mut self, changes: impl IntoIterator<Item = (String, Option<String>)>) -> Result<()> {
        *self = Self::of(self.settings.with(changes), self.info.clone())?;
        Ok(())
    }

    /// Makes unset user variables explicitly NULL, since a pooled connection may hold another session's.
    pub(super) fn define_missing(&mut self, names: &[String]) {
        let keys = names.iter().map(|name| user_variable_key(name));
        let missing: Vec<String> = keys.filter(|key| self.settings.get(key).is_none()).collect();
        if !missing.is_empty() {
            self.settings =
                Arc::new(self.settings.with(missing.into_iter().map(|key| (key, Some("NULL".to_owned())))));
            self.flavours = Default::default();
        }
    }

    /// A variable's SQL value, if the session has set it.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name)
    }

    pub fn sql_mode(&self) -> &str {
        self.get("sql_mode").unwrap_or_default().trim_matches('\'')
    }

    pub fn has_mode(&self, mode: &str) -> bool {
        self.sql_mode().split(',').any(|each| each == mode)
    }

    /// The settings without a read-only mode, under which temporary tables could not be dropped.
    pub(super) fn writable(&self, flavour: Flavour) -> Arc<Settings> {
        let settings = self.settings(flavour);
        match self.is_read_only {
            true => Arc::new(settings.with([(self.info.transaction_variable("read_only"), None)])),
            false => settings.clone(),
        }
    }

    #[inline]
    pub fn settings(&self, flavour: Flavour) -> &Arc<Settings> {
        let Some(index) = (usize::from(flavour.is_raw) + 2 * usize::from(flavour.is_relaxed)).checked_sub(1)
        else {
            return &self.settings;
        };
        self.flavours[index].get_or_init(|| {
            // ANSI would bring the mode back; its other parts are listed on their own.
            let kept =
                self.sql_mode().split(',').filter(|mode| !["ONLY_FULL_GROUP_BY", "ANSI"].contains(mode));
            let relaxed = ("sql_mode", Some(format!("'{}'", kept.collect::<Vec<_>>().join(","))));
            let raw = ("character_set_results", Some("NULL".to_owned()));
            Arc::new(
                self.settings.with(
                    flavour.is_raw.then_some(raw).into_iter().chain(flavour.is_relaxed.then_some(relaxed)),
                ),
            )
        })
    }
}
