//! What a server says about its transactions. No question waits long for a stuck server.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tokio::time::{sleep, timeout};

use super::xid::Xid;
use crate::backend::Host;
use crate::wire::{ErrorKind, Result, SqlError};

const ANSWER_TIME: Duration = Duration::from_secs(5);

/// The pauses of someone who keeps asking for [`engine_transactions`]. They vary, and grow while the
/// answers are stale, so that many askers still leave a server the quiet that it needs to refresh.
pub struct Pace {
    shortest: Duration,
    longest: Duration,
    pause: Duration,
}

impl Pace {
    pub fn new(shortest: Duration, longest: Duration) -> Self {
        Self { shortest, longest, pause: shortest }
    }

    pub fn note_answer(&mut self, is_fresh: bool) {
        self.pause = self.pause.mul_f32(if is_fresh { 0.5 } else { 1.5 }).clamp(self.shortest, self.longest);
    }

    pub async fn pause(&self) {
        sleep(self.pause.mul_f32(rand::random_range(1.0..1.5))).await;
    }
}

/// Awaits a server's answer for a limited time. A connection that has timed out is not used again.
pub async fn ask<T, E: Into<SqlError>>(question: impl Future<Output = Result<T, E>>) -> Result<T> {
    let late = |_| SqlError::new(ErrorKind::ER_NET_READ_INTERRUPTED, "A backend did not answer in time");
    timeout(ANSWER_TIME, question).await.map_err(late)?.map_err(Into::into)
}

/// The prepared branches that any mycat-rs has on the server.
pub async fn prepared_branches(host: &Host) -> Result<HashSet<Xid>> {
    let rows: Vec<(i64, usize, usize, Vec<u8>)> = ask(host.control().await?.query("XA RECOVER")).await?;
    Ok(rows.iter().filter_map(|(_, global_length, _, data)| Xid::parse(data, *global_length)).collect())
}

pub struct Process {
    /// Zero while it runs a statement.
    pub idle_for: Duration,
    pub awaits_metadata_lock: bool,
}

/// The backend account's connections, by id.
pub async fn processes(host: &Host) -> Result<HashMap<u32, Process>> {
    let query = "SELECT id, IF(command IN ('Sleep', 'Killed'), GREATEST(time, 0), 0), state <=> 'Waiting for table metadata lock' \
                 FROM information_schema.processlist WHERE user = SUBSTRING_INDEX(USER(), '@', 1)";
    let process = |(id, idle, awaits_metadata_lock): (u64, u64, bool)| {
        (id as u32, Process { idle_for: Duration::from_secs(idle), awaits_metadata_lock })
    };
    Ok(ask(host.control().await?.query_map(query, process)).await?.into_iter().collect())
}

/// A server answers from a cache, which it keeps for as long as anyone asks every 0.1 s.
pub struct Listing {
    pub transactions: Vec<EngineTransaction>,
    /// Whether it is known to have been made after the first question with this mark.
    is_fresh: bool,
    /// If it differs from an earlier answer's, the listing was made after that answer.
    digest: u64,
}

/// One asker's last question, as a `T` from just before it, and the digest of its answer.
pub struct History<T>(Option<(T, u64)>);

impl<T> Default for History<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> History<T> {
    /// The latest question that the listing is known to be younger than. Anyone may have had it made.
    pub fn date(&mut self, listing: &Listing, question: T) -> Option<T> {
        match self.0.replace((question.clone(), listing.digest)) {
            _ if listing.is_fresh => Some(question),
            earlier => earlier.filter(|(_, digest)| *digest != listing.digest).map(|(question, _)| question),
        }
    }
}

pub struct EngineTransaction {
    /// Its connection; 0 if it has none.
    pub connection: u32,
    pub awaits_lock: bool,
    /// The connection of one transaction that it waits for, where that is known.
    pub blocker: Option<u32>,
}

/// InnoDB's transactions, each once for every blocker that `waits` lists: a table with the columns
/// `waiter` and `blocker`, of transaction ids. `mark` is random.
pub async fn engine_transactions(host: &Host, waits: Option<&str>, mark: u64) -> Result<Listing> {
    let waits = waits.unwrap_or("(SELECT NULL AS waiter, NULL AS blocker)");
    // Only a fresh answer has a statement with the mark in it.
    let query = format!(
        "SELECT own.trx_query LIKE '%{mark:016x}%' IS TRUE, own.trx_mysql_thread_id, \
         own.trx_state = 'LOCK WAIT', other.trx_mysql_thread_id, IFNULL(CRC32(own.trx_query), 0) \
         FROM information_schema.innodb_trx own LEFT JOIN {waits} waits ON waits.waiter = own.trx_id \
         LEFT JOIN information_schema.innodb_trx other ON other.trx_id = waits.blocker"
    );
    let rows: Vec<(bool, u64, bool, Option<u64>, u64)> =
        ask(in_transaction(&mut host.control().await?, query)).await?;
    let mut listing = Listing { transactions: Vec::new(), is_fresh: false, digest: 0 };
    for (has_mark, connection, awaits_lock, blocker, checksum) in rows {
        listing.is_fresh |= has_mark;
        listing.digest += checksum;
        let (connection, blocker) = (connection as u32, blocker.map(|id| id as u32));
        listing.transactions.push(EngineTransaction { connection, awaits_lock, blocker });
    }
    Ok(listing)
}

async fn in_transaction<T>(connection: &mut Conn, query: String) -> mysql_async::Result<Vec<T>>
where
    T: mysql_async::prelude::FromRow + Send + 'static,
{
    let begin = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT";
    connection.query_drop(begin).await?;
    let rows = connection.query(query).await;
    connection.query_drop("COMMIT AND NO CHAIN").await?;
    rows
}
