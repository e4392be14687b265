//! A bounded set of connections to one server, lent one statement or transaction at a time.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use super::batch::Batches;
use super::sockets::{Socket, Sockets};
use super::statements::{STATEMENTS_PER_POOL, Statements};
use super::{Connection, Setup};
use crate::config::Endpoint;
use crate::wire::{ErrorKind, Result, SqlError, current_runtime};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How many idle connections are looked at for one that needs no change of state.
const SEARCH_DEPTH: usize = 32;
const IDLE_SPELL: Duration = Duration::from_secs(60);

/// Stands for a server's address, under any configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerKey(u64);

pub struct Pool {
    server_key: ServerKey,
    endpoint: Endpoint,
    label: Arc<str>,
    size: usize,
    wait: Duration,
    /// One permit per connection that may still be lent.
    permits: Semaphore,
    idle: Mutex<Idle>,
    is_reachable: AtomicBool,
    /// The heartbeat gets no answer, so trying to connect would only keep a client waiting.
    is_silent: AtomicBool,
    /// Brings the next heartbeat forward.
    pub(super) troubled: Notify,
    pub(super) severed: Notify,
    sockets: Arc<Sockets>,
    statement_allowance: Arc<Semaphore>,
    /// How often it was used to read, and to write.
    uses: [AtomicU64; 2],
    pub(super) batches: Batches,
}

struct Idle {
    /// Most recently used last. Boxed, because each one moves in and out with every statement.
    #[allow(clippy::vec_box)]
    connections: Vec<Box<Connection>>,
    /// The fewest there have been since `since`: so many were not needed.
    low_water: usize,
    since: Instant,
}

/// A lent connection. Dropped, it returns to its pool if it is clean, and closes otherwise.
pub struct Lease {
    pool: Arc<Pool>,
    connection: Option<Box<Connection>>,
}

impl Pool {
    pub(super) fn new(endpoint: &Endpoint, label: Arc<str>, size: usize, wait: Duration) -> Arc<Self> {
        let idle = Mutex::new(Idle { connections: Vec::new(), low_water: 0, since: Instant::now() });
        Arc::new(Self {
            endpoint: endpoint.clone(),
            label,
            size,
            wait,
            permits: Semaphore::new(size),
            idle,
            is_reachable: AtomicBool::new(true),
            is_silent: AtomicBool::new(false),
            troubled: Notify::new(),
            severed: Notify::new(),
            sockets: Arc::default(),
            statement_allowance: Arc::new(Semaphore::new(STATEMENTS_PER_POOL)),
            uses: Default::default(),
            server_key: ServerKey(
                foldhash::quality::FixedState::default().hash_one((&endpoint.host, endpoint.port)),
            ),
            batches: Batches::default(),
        })
    }

    pub(super) fn is_reachable(&self) -> bool {
        self.is_reachable.load(Ordering::Relaxed)
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn server_key(&self) -> ServerKey {
        self.server_key
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// By the server's id for each.
    pub fn describe_idle<T>(&self, describe: impl Fn(&Connection) -> T) -> HashMap<u32, T> {
        self.idle.lock().connections.iter().map(|each| (each.id(), describe(each))).collect()
    }

    pub fn sockets(&self) -> Vec<Socket> {
        self.sockets.list()
    }

    #[inline]
    pub fn count(&self, is_write: bool) {
        self.uses[usize::from(is_write)].fetch_add(1, Ordering::Relaxed);
    }

    /// Reads, then writes.
    pub fn uses(&self) -> [u64; 2] {
        self.uses.each_ref().map(|count| count.load(Ordering::Relaxed))
    }

    pub(super) fn set_silent(&self, is_silent: bool) {
        self.is_silent.store(is_silent, Ordering::Relaxed);
    }

    pub(super) fn check_answering(&self) -> Result<()> {
        match self.is_silent.load(Ordering::Relaxed) {
            true => Err(SqlError::unreachable(&self.label, "it does not answer heartbeats")),
            false => Ok(()),
        }
    }

    /// Cuts every connection, lent or idle.
    pub(super) fn sever(&self) {
        self.is_reachable.store(false, Ordering::Relaxed);
        self.sockets.sever();
        self.close_idle();
        self.severed.notify_waiters();
    }

    pub(super) fn close_idle(&self) {
        let mut idle = self.idle.lock();
        idle.connections.clear();
        idle.low_water = 0;
    }

    pub fn lent(&self) -> usize {
        self.size - self.permits.available_permits()
    }

    pub fn idle(&self) -> usize {
        self.idle.lock().connections.len()
    }

    /// Lends a connection, preferring one already in the wanted state; it does not arrange that state.
    pub async fn lend(self: &Arc<Self>, setup: &Setup<'_>, autocommit: bool) -> Result<Lease> {
        let permit = match self.permits.try_acquire() {
            Ok(permit) => permit,
            Err(_) => match Box::pin(timeout(self.wait, self.permits.acquire())).await {
                Ok(permit) => permit.expect("the semaphore is never closed"),
                Err(_) => return Err(self.exhausted()),
            },
        };
        permit.forget();
        self.fill_lease(setup, autocommit).await
    }

    /// Lends a connection for statements that commit by themselves, with its state arranged.
    pub async fn lend_arranged(self: &Arc<Self>, setup: &Setup<'_>) -> Result<Lease> {
        self.lend(setup, true).await.map(|lease| lease.arranged(setup))
    }

    /// The same, but only while half of the pool is free, for work that can do without.
    pub async fn lend_spare(self: &Arc<Self>, setup: &Setup<'_>) -> Option<Lease> {
        if self.permits.available_permits() * 2 <= self.size {
            return None;
        }
        self.permits.try_acquire().ok()?.forget();
        self.fill_lease(setup, true).await.ok().map(|lease| lease.arranged(setup))
    }

    /// Closes dead connections and those long unneeded, then opens enough to have `minimum`.
    pub(super) async fn maintain(self: &Arc<Self>, minimum: usize) -> Result<()> {
        {
            let mut idle = self.idle.lock();
            idle.connections.retain_mut(|connection| connection.is_alive());
            idle.connections.iter_mut().for_each(|connection| connection.trim());
            if idle.since.elapsed() >= IDLE_SPELL {
                let surplus = idle.low_water.min(idle.connections.len().saturating_sub(minimum));
                idle.connections.drain(..surplus);
                idle.connections.iter_mut().for_each(|connection| connection.close_unused_statements());
                (idle.low_water, idle.since) = (idle.connections.len(), Instant::now());
            }
        }
        while self.idle() + self.lent() < minimum.min(self.size) || !self.is_reachable() {
            let Ok(permit) = self.permits.try_acquire() else { break };
            let connection = self.connect(false).await?;
            self.idle.lock().connections.insert(0, connection);
            drop(permit);
        }
        Ok(())
    }

    /// The caller has taken a permit, which the lease gives back.
    async fn fill_lease(self: &Arc<Self>, setup: &Setup<'_>, autocommit: bool) -> Result<Lease> {
        let mut lease = Lease { pool: self.clone(), connection: None };
        while let Some(mut connection) = self.take_idle(setup, autocommit) {
            if connection.is_alive() {
                lease.connection = Some(connection);
                return Ok(lease);
            }
        }
        lease.connection = Some(Box::pin(self.connect(setup.found_rows)).await?);
        Ok(lease)
    }

    fn take_idle(&self, setup: &Setup<'_>, autocommit: bool) -> Option<Box<Connection>> {
        let (here, mut idle) = (current_runtime(), self.idle.lock());
        let newest_first = || idle.connections.iter().enumerate().rev();
        let fitting = || newest_first().take(SEARCH_DEPTH).filter(|(_, each)| each.fits(setup, autocommit));
        let ready = fitting().find(|(_, each)| each.home == here).or_else(|| fitting().next());
        let usable = || newest_first().find(|(_, each)| each.counts_found_rows() == setup.found_rows);
        let Some((index, _)) = ready.or_else(usable) else {
            // A new connection is about to open, which must not take the pool past its size.
            if !idle.connections.is_empty() && idle.connections.len() + self.lent() > self.size {
                idle.connections.remove(0);
            }
            return None;
        };
        idle.low_water = idle.low_water.min(idle.connections.len() - 1);
        idle.connections[index].home = here;
        Some(idle.connections.remove(index))
    }

    async fn connect(&self, found_rows: bool) -> Result<Box<Connection>> {
        self.check_answering()?;
        let statements = Statements::new(self.statement_allowance.clone());
        let opening = timeout(
            CONNECT_TIMEOUT,
            Connection::open(&self.endpoint, self.label.clone(), found_rows, &self.sockets, statements),
        );
        let connection =
            opening.await.unwrap_or_else(|_| Err(SqlError::unreachable(&self.label, "connecting timed out")));
        self.is_reachable.store(connection.is_ok(), Ordering::Relaxed);
        connection.map(Box::new).inspect_err(|_| self.troubled.notify_one())
    }

    fn exhausted(&self) -> SqlError {
        let Self { size, label, wait, .. } = self;
        let message =
            format!("All {size} connections to backend '{label}' stayed busy for {wait:?}; see maxCon");
        SqlError::new(ErrorKind::ER_OUT_OF_RESOURCES, message)
    }
}

impl Lease {
    fn arranged(mut self, setup: &Setup<'_>) -> Self {
        self.arrange(setup);
        self.set_autocommit(true);
        self
    }

    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }
}

impl Deref for Lease {
    type Target = Connection;

    #[inline]
    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("a lease is filled before it is handed out")
    }
}

impl DerefMut for Lease {
    #[inline]
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("a lease is filled before it is handed out")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(mut connection) = self.connection.take().filter(|connection| connection.is_reusable()) {
            if connection.is_swollen() {
                connection.trim();
            }
            if connection.cleanse() {
                let mut lease = Self { pool: self.pool.clone(), connection: Some(connection) };
                let resetting = async move { timeout(CONNECT_TIMEOUT, lease.confirm()).await };
                return drop(tokio::runtime::Handle::try_current().map(|runtime| runtime.spawn(resetting)));
            }
            self.pool.idle.lock().connections.push(connection);
        }
        self.pool.permits.add_permits(1);
    }
}
