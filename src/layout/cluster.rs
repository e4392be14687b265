//! Reading and writing physical tables directly, with values exactly as they are stored.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mysql_async::prelude::Queryable;
use tokio::sync::OnceCell;

use super::store::{database_list, nodes_of, patiently};
use crate::backend::{Backends, Connection, Lease, Reply, Settings, Setup, Step};
use crate::catalog::{Definition, PhysicalTable};
use crate::config::{Config, HostId, Isolation, NodeId};
use crate::wire::{Cells, Result};

/// How many physical tables are read at once.
const READERS: usize = 8;
/// A socket that is always full would let a scan keep its thread from clients.
const ROWS_BETWEEN_YIELDS: usize = 256;
const ROWS_BETWEEN_RESTS: usize = 2000;
/// Until the timer's next tick.
const REST: Duration = Duration::from_micros(1);

/// The names of the base tables, by lower-case database and table.
type Inventory = HashMap<String, HashMap<String, String>>;

pub struct Cluster {
    /// With a node for each database that only the record names.
    pub config: Arc<Config>,
    pub backends: Arc<Backends>,
    settings: Arc<Settings>,
    /// Whether reads include the rows of open transactions.
    pub(super) reads_uncommitted: AtomicBool,
    /// Whether clients are at work, whose queries should not wait for a core.
    pub has_clients: Arc<AtomicBool>,
    /// By host; each is read on first need.
    inventories: Vec<OnceCell<Result<Inventory>>>,
}

/// Runs several futures at a time, and gives their outputs in order.
pub async fn concurrently<F: Future>(futures: Vec<F>) -> Vec<F::Output> {
    stream::iter(futures).buffered(READERS).collect().await
}

/// Reads the rows of a result that has begun, for as long as `visit` returns `true`.
pub async fn read_rows(
    connection: &mut Connection,
    mut visit: impl FnMut(Cells<'_>) -> Result<bool>,
) -> Result<bool> {
    loop {
        for _ in 0..ROWS_BETWEEN_YIELDS {
            match connection.step()? {
                Step::Row if visit(Cells::of(connection.row()))? => {}
                Step::Row => return Ok(false),
                Step::End(_) => return Ok(true),
                Step::Wait => connection.receive().await?,
            }
        }
        tokio::task::yield_now().await;
    }
}

impl Cluster {
    pub fn new(config: Arc<Config>, backends: Arc<Backends>) -> Self {
        let settings = [
            ("character_set_client", "'utf8mb4'"),
            ("collation_connection", "'utf8mb4_general_ci'"),
            ("character_set_results", "NULL"),
            // Local times repeat when clocks go back.
            ("time_zone", "'+00:00'"),
            // Whatever one shard could store, the next must take.
            ("sql_mode", "'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'"),
            ("foreign_key_checks", "0"),
            ("sql_select_limit", "18446744073709551615"),
            ("sql_safe_updates", "0"),
            ("innodb_lock_wait_timeout", "1"),
            ("lock_wait_timeout", "1"),
        ];
        let settings = Settings::default().with(settings.map(|(name, value)| (name, Some(value.to_owned()))));
        let inventories = config.hosts.iter().map(|_| OnceCell::new()).collect();
        Self {
            config,
            backends,
            settings: Arc::new(settings),
            reads_uncommitted: AtomicBool::new(false),
            has_clients: Arc::default(),
            inventories,
        }
    }

    pub fn setup<'a>(&'a self, table: &'a PhysicalTable) -> Setup<'a> {
        Setup { settings: &self.settings, database: &table.database, found_rows: false, clock: None }
    }

    /// A connection in autocommit mode to the table's database.
    pub async fn connect(&self, table: &PhysicalTable) -> Result<Lease> {
        let mut setup = self.setup(table);
        let dirty;
        if self.reads_uncommitted.load(Ordering::Relaxed) {
            let info = self.backends.host(table.host).info().await?;
            dirty = Arc::new(self.settings.with([info.isolation_setting(Isolation::ReadUncommitted)]));
            setup.settings = &dirty;
        }
        let mut lease = self.backends.host(table.host).serving().await?.pool.lend_arranged(&setup).await?;
        lease.confirm().await?;
        Ok(lease)
    }

    /// Streams a result for as long as `visit` returns `true`. Returns whether it was read to its end.
    pub async fn each_row(
        &self,
        table: &PhysicalTable,
        sql: impl AsRef<[u8]>,
        visit: impl FnMut(Cells<'_>) -> Result<bool>,
    ) -> Result<bool> {
        let mut connection = self.connect(table).await?;
        connection.send(sql);
        let Reply::Rows = connection.reply().await? else { return Ok(true) };
        read_rows(&mut connection, visit).await
    }

    pub fn is_shared(&self) -> bool {
        self.has_clients.load(Ordering::Relaxed)
    }

    /// Runs scans one at a time while there are clients, and else several.
    pub async fn scan_all<T>(&self, scans: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
        stream::iter(scans).buffered(if self.is_shared() { 1 } else { READERS }).try_collect().await
    }

    /// Reads the rows of a long result that has begun, and rests in between while there are clients.
    pub async fn scan(
        &self,
        connection: &mut Connection,
        mut visit: impl FnMut(Cells<'_>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let mut rows = 0;
            let counted = |cells: Cells<'_>| {
                rows += 1;
                visit(cells).map(|()| rows < ROWS_BETWEEN_RESTS)
            };
            if read_rows(connection, counted).await? {
                return Ok(());
            }
            if self.is_shared() {
                tokio::time::sleep(REST).await;
            }
        }
    }

    /// A small result of UTF-8 text.
    pub async fn texts(&self, table: &PhysicalTable, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        let mut rows = Vec::new();
        let visit = |cells: Cells<'_>| {
            rows.push(
                cells.map(|cell| cell.map(|bytes| String::from_utf8_lossy(bytes).into_owned())).collect(),
            );
            Ok(true)
        };
        self.each_row(table, sql, visit).await?;
        Ok(rows)
    }

    /// The first value of such a result.
    pub async fn text(&self, table: &PhysicalTable, sql: &str) -> Result<Option<String>> {
        Ok(self.texts(table, sql).await?.into_iter().flatten().next().flatten())
    }

    pub async fn definition(&self, table: &PhysicalTable) -> Result<Definition> {
        let columns = self.texts(table, &format!("SHOW FULL COLUMNS FROM {}", table.qualified)).await?;
        let key_parts = self.texts(table, &format!("SHOW INDEX FROM {}", table.qualified)).await?;
        Definition::from_listings(&columns, &key_parts, |row, position| row.get(position)?.clone())
    }

    pub async fn has_rows(&self, table: &PhysicalTable) -> Result<bool> {
        Ok(self.text(table, &format!("SELECT 1 FROM {} LIMIT 1", table.qualified)).await?.is_some())
    }

    /// The tables that a node had when its host was first asked, by lower-case name.
    pub async fn tables_of(&self, node: NodeId) -> Result<Option<&HashMap<String, String>>> {
        let node = self.config.node(node);
        let read = || patiently(&self.config, node.host, self.read_inventory(node.host));
        let inventory = self.inventories[node.host.0].get_or_init(read).await;
        Ok(inventory.as_ref().map_err(Clone::clone)?.get(&node.database.to_lowercase()))
    }

    async fn read_inventory(&self, host: HostId) -> Result<Inventory> {
        let databases = database_list(&self.config, &nodes_of(&self.config, host));
        let listing = format!(
            "SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema IN ({databases})"
        );
        let tables: Vec<(String, String)> = self.backends.host(host).control().await?.query(listing).await?;
        let mut inventory = Inventory::new();
        for (database, name) in tables {
            inventory.entry(database.to_lowercase()).or_default().insert(name.to_lowercase(), name);
        }
        Ok(inventory)
    }
}
