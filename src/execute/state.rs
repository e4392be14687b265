//! What a MySQL server would remember about one session.

use std::net::IpAddr;
use std::sync::{Arc, Weak};

use super::locks::{HeldLocks, LockSeat, NamedLocks};
use super::temporary::TemporaryTables;
use super::usage::Usage;
use super::{Engine, Flavour, Variables};
use crate::backend::{Reads, Setup};
use crate::config::{HostId, NodeId, Schema, User};
use crate::plan::{Hole, SessionValue};
use crate::sql::literal::put_string;
use crate::transaction::{Activities, Characteristics};
use crate::wire::SqlError;

/// As `max_error_count` has it by default.
const KEPT_DIAGNOSTICS: usize = 1024;

pub struct State {
    pub id: u32,
    pub address: IpAddr,
    pub user: Arc<User>,
    /// All of this proxy, for the process list.
    pub sessions: Weak<Activities>,
    pub schema: Option<Arc<Schema>>,
    /// Stands in for `schema` where some backend must be chosen.
    pub first_schema: Arc<Schema>,
    /// The node that a hint has sent the statement to; `schema` is then that node's view.
    pub hinted_node: Option<NodeId>,
    /// Where a hint has sent the statement's reads.
    pub hinted_reads: Option<Reads>,
    pub variables: Variables,
    pub temporary: TemporaryTables,
    pub lock_seat: LockSeat,
    /// From `LOCK TABLES`.
    pub held_locks: Option<Box<HeldLocks>>,
    /// `CLIENT_FOUND_ROWS`.
    pub reports_found_rows: bool,
    pub autocommit: bool,
    /// Whether a transaction was open when the statement began.
    pub in_transaction: bool,
    /// From `SET TRANSACTION`.
    pub next_characteristics: Option<Characteristics>,
    pub(super) named_locks: NamedLocks,
    pub select_limit: Option<u64>,
    pub max_packet: usize,
    pub version: String,
    pub last_insert_id: u64,
    pub row_count: i64,
    pub found_rows: u64,
    pub diagnostics: Vec<Diagnostic>,
    /// It may exceed the number of `diagnostics`.
    pub warning_count: u64,
    pub usage: Usage,
    pub(super) passage: Option<Box<super::transit::Passage>>,
}

/// A row of `SHOW WARNINGS`.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub level: Vec<u8>,
    pub code: u16,
    pub message: Vec<u8>,
}

impl Diagnostic {
    pub fn new(level: &str, error: &SqlError) -> Self {
        Self { level: level.into(), code: error.code, message: error.message.clone() }
    }

    pub fn is_error(&self) -> bool {
        self.level == b"Error"
    }
}

impl State {
    pub fn new(engine: &Engine, id: u32, address: IpAddr, user: Arc<User>, variables: Variables) -> Self {
        Self {
            id,
            address,
            sessions: Weak::new(),
            schema: None,
            first_schema: engine.config.schema(&user.schemas[0]).expect("a user's schemas exist").clone(),
            hinted_node: None,
            temporary: TemporaryTables::default(),
            lock_seat: engine.table_locks.seat(),
            held_locks: None,
            hinted_reads: None,
            reports_found_rows: false,
            autocommit: true,
            in_transaction: false,
            next_characteristics: None,
            named_locks: Default::default(),
            select_limit: None,
            max_packet: engine.config.system.max_packet_size.min(variables.info.max_packet),
            version: engine.version(Some(&variables.info)),
            last_insert_id: 0,
            row_count: -1,
            found_rows: 0,
            diagnostics: Vec::new(),
            warning_count: 0,
            usage: Usage::default(),
            passage: None,
            user,
            variables,
        }
    }

    /// Goes into each statement's shape, so that plans are shared only where they mean the same.
    #[inline]
    pub fn salt(&self) -> u64 {
        self.variables.salt
            ^ self.temporary.salt
            ^ self.schema.as_ref().map_or(0, |schema| Arc::as_ptr(schema).addr() as u64)
    }

    #[inline]
    pub fn home_schema(&self) -> &Arc<Schema> {
        self.schema.as_ref().filter(|schema| !schema.nodes.is_empty()).unwrap_or(&self.first_schema)
    }

    #[inline]
    pub fn setup<'a>(&'a self, engine: &'a Engine, host: HostId, flavour: Flavour) -> Setup<'a> {
        Setup {
            settings: self.variables.settings(flavour),
            database: engine.home_database(self.home_schema(), host),
            found_rows: self.reports_found_rows,
            clock: None,
        }
    }

    /// One moment for all the backends that a statement runs on, if it needs one.
    pub fn clock(&self, is_needed: bool) -> Option<i64> {
        is_needed.then(|| jiff::Timestamp::now().as_microsecond())
    }

    /// The characteristics for a transaction that starts now.
    pub fn take_characteristics(&mut self) -> Characteristics {
        let Variables { isolation, is_read_only, .. } = self.variables;
        self.next_characteristics.take().unwrap_or(Characteristics {
            isolation,
            is_read_only,
            are_special: false,
        })
    }

    #[inline]
    pub fn clear_diagnostics(&mut self) {
        self.diagnostics.clear();
        self.warning_count = 0;
    }

    pub fn add_diagnostics(&mut self, count: u64, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.warning_count += count;
        let room = KEPT_DIAGNOSTICS.saturating_sub(self.diagnostics.len());
        self.diagnostics.extend(diagnostics.into_iter().take(room));
    }

    pub fn warn(&mut self, level: &str, error: &SqlError) {
        self.add_diagnostics(1, [Diagnostic::new(level, error)]);
    }

    /// Writes a session value as SQL. Other holes are left empty.
    pub fn fill(&self, hole: Hole, sql: &mut Vec<u8>) {
        let Hole::Value(value) = hole else { return };
        let dialect = &self.variables.dialect;
        let unsigned = |number: u64| format!("CAST({number} AS UNSIGNED)");
        let signed = |number: i64| format!("CAST({number} AS SIGNED)");
        let mut text = |text: &str| put_string(&dialect.charset.encode(text), dialect, sql);
        let expression = match value {
            SessionValue::Schema if let Some(schema) = &self.schema => return text(&schema.name),
            SessionValue::Schema => "CAST(NULL AS CHAR)".to_owned(),
            SessionValue::User => return text(&format!("{}@{}", self.user.name, self.address)),
            SessionValue::CurrentUser => return text(&format!("{}@%", self.user.name)),
            SessionValue::SqlMode => return text(self.variables.sql_mode()),
            SessionValue::ConnectionId => unsigned(self.id.into()),
            SessionValue::LastInsertId => unsigned(self.last_insert_id),
            SessionValue::RowCount => signed(self.row_count),
            SessionValue::FoundRows => signed(self.found_rows as i64),
            SessionValue::Autocommit => signed(self.autocommit.into()),
            SessionValue::InTransaction => unsigned(self.in_transaction.into()),
            SessionValue::WarningCount => unsigned(self.warning_count),
            SessionValue::ErrorCount => {
                unsigned(self.diagnostics.iter().filter(|each| each.is_error()).count() as u64)
            }
            SessionValue::SelectLimit => unsigned(self.select_limit.unwrap_or(u64::MAX)),
            SessionValue::Version => return text(&self.version),
            SessionValue::Socket => return text(""),
            SessionValue::MaxPacket => unsigned(self.max_packet as u64),
        };
        sql.extend_from_slice(expression.as_bytes());
    }
}
