//! WRITE table locks between proxies, told through named locks on the first node's server.
//!
//! Each proxy holds a seat there, and watches the slots. A session that locks tables takes a named lock for
//! each, then a slot, and waits for a receipt from every seat: that proxy is out of the tables, and stays out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tokio::time::{sleep, timeout};

use super::board::TableLocks;
use crate::backend::{Connection, ServerKey};
use crate::config::Config;
use crate::execute::Engine;
use crate::wire::{ErrorKind, Result, SqlError};

/// How many proxies take part, and how many sessions can hold WRITE locks at once.
const PLACES: usize = 64;
const IDLE_PERIOD: Duration = Duration::from_millis(500);
const BUSY_PERIOD: Duration = Duration::from_millis(10);
/// One lock tends to follow another, as when a dump is restored.
const BUSY_SPELL: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

/// The names of one cluster's locks, as SQL.
#[derive(PartialEq)]
pub(super) struct Names(u32);

impl Names {
    pub fn of(config: &Config) -> Self {
        Self(crc32fast::hash(config.nodes[0].database.as_bytes()))
    }

    fn name(&self, kind: &str, number: u64) -> String {
        format!("'_mycat_rs_{:x}_{kind}_{number:x}'", self.0)
    }

    fn table(&self, identity: u64) -> String {
        self.name("table", identity)
    }

    /// Both are ids of connections.
    fn receipt(&self, seat: u64, locker: u64) -> String {
        self.name(&format!("receipt_{seat:x}"), locker)
    }

    fn places(&self, kind: &str) -> impl Iterator<Item = String> {
        (0..PLACES as u64).map(move |place| self.name(kind, place))
    }

    /// A query for whether a free place could be taken.
    fn take_place(&self, kind: &str) -> String {
        let tries: Vec<String> = self.places(kind).map(|name| format!("GET_LOCK({name}, 0)")).collect();
        format!("SELECT {}", tries.join(" OR "))
    }
}

/// A query for the connection that holds each of these locks, or 0, as one list.
fn holders_query(names: impl Iterator<Item = String>) -> String {
    let cells: String = names.map(|name| format!(", IFNULL(IS_USED_LOCK({name}), 0)")).collect();
    format!("SELECT CAST(CONCAT_WS(',', ''{cells}) AS BINARY)")
}

fn numbers(list: &[u8]) -> Vec<u64> {
    String::from_utf8_lossy(list).split(',').filter_map(|number| number.parse().ok()).collect()
}

pub(super) fn timed_out() -> SqlError {
    SqlError::new(ErrorKind::ER_LOCK_WAIT_TIMEOUT, "Lock wait timeout exceeded; try restarting transaction")
}

/// A session's side. Its locks last as long as the connection.
pub(super) struct Locker<'a> {
    pub names: Names,
    pub connection: &'a mut Connection,
}

impl Locker<'_> {
    async fn ask(&mut self, sql: String) -> Result<Vec<u64>> {
        self.connection.send(sql);
        Ok(numbers(&self.connection.rows().await?.concat().pop().flatten().unwrap_or_default()))
    }

    /// In order, so that two lockers cannot wait for each other.
    pub async fn take(&mut self, tables: &BTreeSet<u64>, seconds: u64) -> Result<()> {
        let takes: Vec<String> =
            tables.iter().map(|&table| format!("GET_LOCK({}, {seconds})", self.names.table(table))).collect();
        if self.ask(format!("SELECT {}", takes.join(" AND "))).await? != [1] {
            return Err(timed_out());
        }
        if self.ask(self.names.take_place("slot")).await? != [1] {
            let message = format!("{PLACES} sessions hold WRITE locks already");
            return Err(SqlError::new(ErrorKind::ER_OUT_OF_RESOURCES, message));
        }
        Ok(())
    }

    /// Whether every other proxy has given its receipt.
    pub async fn is_heeded(&mut self, locks: &TableLocks) -> Result<bool> {
        let mut seats = self.ask(holders_query(self.names.places("seat"))).await?;
        seats.retain(|&seat| seat != 0 && seat != locks.own_seat());
        let receipts = seats.iter().map(|&seat| self.names.receipt(seat, self.connection.id().into()));
        Ok(!self.ask(holders_query(receipts)).await?.contains(&0))
    }
}

/// A proxy's side.
struct Seat {
    names: Names,
    server: ServerKey,
    connection: Conn,
    /// The lockers that have a receipt.
    heeded: BTreeSet<u64>,
}

impl Seat {
    async fn holders(&mut self, query: String) -> Result<Vec<u64>> {
        Ok(numbers(&self.connection.query_first::<Vec<u8>, _>(query).await?.unwrap_or_default()))
    }

    /// Takes a seat unless `kept` is still the right one, and brings the proxy's locks up to date.
    /// Returns whether there are lockers elsewhere.
    async fn attend(kept: &mut Option<Self>, engine: &Engine) -> Result<bool> {
        let (names, locks) = (Names::of(&engine.config), &engine.table_locks);
        let server = engine.backends.host(engine.config.nodes[0].host).writer();
        let key = server.pool.server_key();
        let seat = match kept.take().filter(|seat| (&seat.names, seat.server) == (&names, key)) {
            Some(seat) => kept.insert(seat),
            None => {
                let mut connection = server.seat_connection().await?;
                locks.sit(connection.id().into());
                connection.query_drop(names.take_place("seat")).await?;
                kept.insert(Self { names, server: key, connection, heeded: BTreeSet::new() })
            }
        };
        let slots = seat.holders(holders_query(seat.names.places("slot"))).await?;
        let (lockers, tables) = locks.note_lockers(slots.into_iter().filter(|&id| id != 0).collect());
        if !tables.is_empty() {
            let query = holders_query(tables.iter().map(|&table| seat.names.table(table)));
            locks.note_holders(tables.into_iter().zip(seat.holders(query).await?));
        }
        let (heeded, own) = (locks.heed_lockers(), seat.connection.id().into());
        for locker in heeded.symmetric_difference(&seat.heeded) {
            let name = seat.names.receipt(own, *locker);
            let sql = match heeded.contains(locker) {
                true => format!("DO GET_LOCK({name}, 0)"),
                false => format!("DO RELEASE_LOCK({name})"),
            };
            seat.connection.query_drop(sql).await?;
        }
        seat.heeded = heeded;
        Ok(lockers > 0)
    }
}

/// Keeps this proxy's sessions out of the tables that other proxies lock, for ever.
pub fn heed_other_proxies(engine: Arc<Engine>) -> impl Future<Output = ()> {
    // A lock may be held already, so nothing runs before the first look.
    engine.table_locks.hold_until_told();
    async move {
        let (mut engine, mut seat, mut busy_until) = (engine, None, Instant::now());
        loop {
            engine = engine.in_force();
            match timeout(ANSWER_TIMEOUT, Seat::attend(&mut seat, &engine)).await {
                Ok(Ok(true)) => busy_until = Instant::now() + BUSY_SPELL,
                Ok(Ok(false)) => {}
                // Locks end with their server, and its loss must not stop work on the others.
                Ok(Err(_)) | Err(_) => {
                    seat = None;
                    engine.table_locks.note_lockers(BTreeSet::new());
                    sleep(IDLE_PERIOD).await;
                }
            }
            sleep(if Instant::now() < busy_until { BUSY_PERIOD } else { IDLE_PERIOD }).await;
        }
    }
}
