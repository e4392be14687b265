//! The connection that holds one statement's temporary tables.
//!
//! It is never one of the client's own: a temporary table cannot be made inside XA or a read-only transaction.

use std::sync::Arc;

use crate::backend::{Connection, Lease, Settings, Setup};
use crate::config::HostId;
use crate::execute::{Engine, Executor, Flavour, Job, State};
use crate::sql::literal::quote_name;
use crate::transaction::Activity;
use crate::wire::{ErrorKind, Result, SqlError};

/// How much of the server's memory one statement's stages may take. The rest goes to disk.
const MEMORY_BYTES: u64 = 64 << 20;
const FULLY_SEARCHED_TABLES: usize = 7;
const SEARCH_DEPTH: &str = "optimizer_search_depth";
const TABLE_PREFIX: &str = "_mycat_rs_stage";

pub fn stage_table(stage: usize, copy: usize) -> String {
    format!("{TABLE_PREFIX}{stage}{}", if copy == 0 { String::new() } else { format!("_{copy}") })
}

pub fn stage_of_table(name: &[u8]) -> Option<usize> {
    str::from_utf8(name).ok()?.strip_prefix(TABLE_PREFIX)?.split('_').next()?.parse().ok()
}

pub struct Workbench {
    lease: Option<Lease>,
    host: HostId,
    database: String,
    clock: Option<i64>,
    activity: Arc<Activity>,
    /// Lenient, so that whatever a shard holds loads as it is.
    loading: Arc<Settings>,
    /// The loading statements whose replies have not been read.
    unanswered: usize,
    pub tables: Vec<String>,
    pub free_memory: u64,
}

impl Workbench {
    pub async fn open(executor: &Executor, host: HostId, job: Job<'_>) -> Result<Self> {
        let Executor { engine, state, links } = executor;
        let text = |value: &str| Some(format!("'{value}'"));
        let loading = Arc::new(Settings::default().with([
            ("sql_mode", text("ALLOW_INVALID_DATES")),
            ("max_heap_table_size", Some((2 * MEMORY_BYTES).to_string())),
            ("time_zone", text("+00:00")),
            ("character_set_client", text("utf8mb4")),
            ("character_set_results", text("utf8mb4")),
        ]));
        let setup = Setup { found_rows: false, ..state.setup(engine, host, Flavour::default()) };
        let lease = engine.backends.host(host).writer().staging.lend(&setup, true).await?;
        let (activity, clock) = (links.activity().clone(), state.clock(job.plan.effects.reads_clock));
        activity.attach(Some(host), &lease);
        Ok(Self {
            lease: Some(lease),
            host,
            database: setup.database.to_owned(),
            clock,
            activity,
            loading,
            unanswered: 0,
            tables: Vec::new(),
            free_memory: MEMORY_BYTES,
        })
    }

    /// Queues a statement that creates or fills a stage. Small stages go out with the query that reads them.
    pub fn load(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let connection = self.lease.as_mut().expect("it is held until dropped");
        connection.arrange(&Setup {
            settings: &self.loading,
            database: &self.database,
            found_rows: false,
            clock: self.clock,
        });
        connection.send_with(write);
        self.unanswered += 1;
    }

    /// Puts what is queued on its way.
    pub fn start(&mut self) {
        self.lease.as_mut().expect("it is held until dropped").start();
    }

    /// The connection, once every loading statement has succeeded.
    pub async fn loaded(&mut self) -> Result<&mut Connection> {
        let connection = self.lease.as_mut().expect("it is held until dropped");
        for _ in 0..std::mem::take(&mut self.unanswered) {
            connection.completion().await.map_err(|error| with_grant_to_run(error, &self.database))?;
        }
        Ok(connection)
    }

    pub fn for_session(&mut self, engine: &Engine, state: &State, flavour: Flavour) -> &mut Connection {
        let connection = self.lease.as_mut().expect("it is held until dropped");
        let mut settings = state.variables.writable(flavour);
        // Stages have no statistics by which to rule join orders out, so trying them all could take hours.
        if self.tables.len() > FULLY_SEARCHED_TABLES && settings.get(SEARCH_DEPTH).is_none() {
            settings = Arc::new(settings.with([(SEARCH_DEPTH, Some(FULLY_SEARCHED_TABLES.to_string()))]));
        }
        connection.arrange(&Setup {
            settings: &settings,
            clock: self.clock,
            ..state.setup(engine, self.host, flavour)
        });
        connection
    }
}

fn with_grant_to_run(error: SqlError, database: &str) -> SqlError {
    if !error.is(ErrorKind::ER_DBACCESS_DENIED_ERROR) {
        return error;
    }
    let message = format!(
        "This query needs temporary tables: GRANT CREATE TEMPORARY TABLES ON {}.* TO the backend account",
        quote_name(database)
    );
    SqlError::new(ErrorKind::ER_SPECIFIC_ACCESS_DENIED_ERROR, message)
}

impl Drop for Workbench {
    /// The client does not wait for the tables to be dropped.
    fn drop(&mut self) {
        let mut lease = self.lease.take().expect("it is held until dropped");
        if !self.activity.detach(Some(self.host), &lease) || lease.is_busy() {
            return lease.discard();
        }
        if let (Ok(runtime), false) = (tokio::runtime::Handle::try_current(), self.tables.is_empty()) {
            lease.send_quietly(&format!("DROP TEMPORARY TABLE IF EXISTS {}", self.tables.join(", ")));
            runtime.spawn(async move { lease.confirm().await });
        }
    }
}
