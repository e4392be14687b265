//! One `writeHost` or `readHost`: its pools, and what is known about it.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, PoolConstraints, PoolOpts};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::heartbeat::Health;
use super::pool::CONNECT_TIMEOUT;
use super::{Pool, ServerInfo};
use crate::config::{DataHost, Endpoint};
use crate::wire::{Result, SqlError};

const CONTROL_CONNECTIONS: usize = 4;
const CONTROL_SETTINGS: &str = "SET autocommit=1, sql_mode='STRICT_ALL_TABLES', lock_wait_timeout=10";

pub struct Server {
    /// The name of its `dataHost`.
    pub(super) host: Arc<str>,
    /// For a `readHost`, the index of its `writeHost`.
    pub parent: Option<usize>,
    /// Serves clients' statements.
    pub pool: Arc<Pool>,
    /// Holds temporary tables. It is apart, so that a statement never waits for a connection that
    /// only statements like itself can free.
    pub staging: Arc<Pool>,
    control: mysql_async::Pool,
    /// That pool can leave several waiters asleep for good, so they queue here and it sees one.
    control_queue: tokio::sync::Mutex<()>,
    info: ArcSwapOption<ServerInfo>,
    pub health: Mutex<Health>,
}

impl Server {
    pub(super) fn new(endpoint: &Endpoint, parent: Option<usize>, config: &DataHost, wait: Duration) -> Self {
        let host: Arc<str> = config.name.as_str().into();
        let pool = |size| Pool::new(endpoint, host.clone(), size, wait);
        let constraints = PoolConstraints::new(1, CONTROL_CONNECTIONS).expect("the minimum is the smaller");
        let control = OptsBuilder::from(endpoint)
            .init(vec![CONTROL_SETTINGS])
            .pool_opts(PoolOpts::new().with_constraints(constraints).with_reset_connection(false));
        Self {
            parent,
            pool: pool(config.max_connections),
            staging: pool(config.max_connections.div_ceil(4)),
            control: mysql_async::Pool::new(control),
            control_queue: Default::default(),
            info: ArcSwapOption::empty(),
            health: Mutex::default(),
            host,
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        self.pool.endpoint()
    }

    pub fn label(&self) -> &str {
        &self.endpoint().label
    }

    /// Whether the last attempt to connect succeeded, and the heartbeat has not given it up since.
    pub fn is_up(&self) -> bool {
        self.pool.is_reachable()
    }

    /// A connection for the proxy's own statements. It must be left in autocommit mode.
    pub async fn control(&self) -> Result<Conn> {
        self.pool.check_answering()?;
        let in_turn = async {
            let _turn = self.control_queue.lock().await;
            self.control.get_conn().await
        };
        let connection = timeout(CONNECT_TIMEOUT, in_turn).await;
        let connection = connection.map_err(|_| SqlError::unreachable(&self.host, "connecting timed out"))?;
        connection.map_err(|cause| SqlError::unreachable(&self.host, cause))
    }

    /// The same outside the pool, for work that must never queue.
    pub async fn own_connection(&self) -> mysql_async::Result<Conn> {
        Conn::new(OptsBuilder::from(self.endpoint()).init(vec![CONTROL_SETTINGS])).await
    }

    /// The same for holding named locks, which the server frees soon after the proxy has gone silent.
    pub async fn seat_connection(&self) -> mysql_async::Result<Conn> {
        let mut connection = self.own_connection().await?;
        connection.query_drop("SET wait_timeout = 5").await?;
        Ok(connection)
    }

    /// Runs work on control connections, which cannot be cut, until the server is given up.
    pub async fn unless_lost<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = self.pool.severed.notified() => Err(SqlError::unreachable(&self.host, "the connection was lost")),
        }
    }

    pub fn known_info(&self) -> Option<Arc<ServerInfo>> {
        self.info.load_full()
    }

    pub async fn info(&self) -> Result<Arc<ServerInfo>> {
        match self.known_info() {
            Some(info) => Ok(info),
            None => Box::pin(async { self.refresh_info(&mut self.control().await?).await }).await,
        }
    }

    pub(super) async fn refresh_info(&self, connection: &mut Conn) -> Result<Arc<ServerInfo>> {
        let info = Arc::new(ServerInfo::load(connection).await?);
        self.info.store(Some(info.clone()));
        Ok(info)
    }

    /// Cuts every connection that serves clients.
    pub fn sever(&self) {
        self.pool.sever();
        self.staging.sever();
    }
}

pub(super) async fn if_alive(kept: Option<Conn>) -> Option<Conn> {
    let mut connection = kept?;
    connection.ping().await.is_ok().then_some(connection)
}
