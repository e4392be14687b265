//! What an election knows of one writeHost, and its connection there.

use std::time::{Duration, Instant};

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tokio::time::timeout;

use super::Election;
use super::claims::Claim;
use super::roster::Roster;
use super::succession::MAX_ROUNDS_CUT_OFF;
use crate::backend::heartbeat::is_fatal;
use crate::backend::server::if_alive;
use crate::backend::{Replication, Server};
use crate::wire::{ErrorKind, Result, SqlError};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Seat {
    /// Present if the server answered in the last round.
    pub connection: Option<Conn>,
    /// Why it did not.
    pub failure: Option<SqlError>,
    pub claim: Option<(Claim, Duration)>,
    pub roster: Option<Roster>,
    /// Whether it refused the last roster for that reason.
    pub is_read_only: bool,
    pub replication: Option<Replication>,
    /// When something last arrived from its source.
    pub received_at: Option<Instant>,
    /// The rounds in a row in which the writer answered and this server was not receiving from it.
    pub rounds_cut_off: u32,
}

pub fn silence() -> SqlError {
    SqlError::new(ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE, "it does not answer")
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(ANSWER_TIMEOUT, work).await.map_err(|_| silence())?
}

impl Seat {
    pub async fn visit(&mut self, server: &Server, election: &Election) {
        let kept = self.connection.take();
        let answer = in_time(async {
            server.pool.check_answering()?;
            let mut connection = match if_alive(kept).await {
                Some(connection) => connection,
                None => server.seat_connection().await?,
            };
            let info = match server.known_info() {
                Some(info) => info,
                None => server.refresh_info(&mut connection).await?,
            };
            let (claim, mut roster) = (election.claims.read(&mut connection).await?, None);
            if election.keeps_roster {
                // By staying away from a standby that it knows to be stale, a proxy keeps others from promoting it.
                if self.rounds_cut_off <= MAX_ROUNDS_CUT_OFF {
                    let presence = election.presence(&election.proxy);
                    connection
                        .query_drop(format!("DO IFNULL(IS_USED_LOCK({presence}), GET_LOCK({presence}, 0))"))
                        .await?;
                }
                roster = election.claims.read_roster(&mut connection).await?;
            }
            Ok((claim, roster, Replication::ask(&mut connection, &info).await?, connection))
        });
        match answer.await {
            Ok((claim, roster, replication, connection)) => {
                if replication.as_ref().map(Replication::received)
                    != self.replication.as_ref().map(Replication::received)
                {
                    self.received_at = Some(Instant::now());
                }
                (self.claim, self.roster, self.replication) = (claim, roster, replication);
                (self.connection, self.failure) = (Some(connection), None);
            }
            Err(error) => (self.claim, self.roster, self.failure) = (None, None, Some(error)),
        }
    }

    /// The connection is kept unless the server was lost.
    pub async fn work<T>(&mut self, work: impl AsyncFnOnce(&mut Conn) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.take().ok_or_else(silence)?;
        let outcome = in_time(work(&mut connection)).await;
        match &outcome {
            Err(error) if is_fatal(error) => self.failure = Some(error.clone()),
            _ => self.connection = Some(connection),
        }
        outcome
    }

    pub async fn record(&mut self, election: &Election, claim: &Claim, may_log: bool) -> Result<bool> {
        self.work(async |connection| election.claims.write(connection, claim, may_log).await).await
    }

    pub fn note_copy(&mut self, roster: &Roster, is_copied: Result<bool>) {
        self.is_read_only =
            is_copied.as_ref().is_err_and(|error| error.is(ErrorKind::ER_OPTION_PREVENTS_STATEMENT));
        if is_copied == Ok(true) {
            self.roster = Some(roster.clone());
        }
    }

    /// The other proxies on the roster that are not at this server under the claim that this one follows.
    pub async fn absentees(&mut self, election: &Election, roster: &Roster) -> Result<Vec<String>> {
        let others: Vec<&String> = roster.proxies.keys().filter(|proxy| **proxy != election.proxy).collect();
        let tests = others.iter().enumerate().map(|(index, proxy)| {
            format!("SELECT {index} FROM DUAL WHERE IS_USED_LOCK({}) IS NULL", election.presence(proxy))
        });
        let query = tests.collect::<Vec<_>>().join(" UNION ALL ");
        if query.is_empty() {
            return Ok(Vec::new());
        }
        let absent: Vec<usize> = self.work(async |connection| Ok(connection.query(query).await?)).await?;
        Ok(absent.into_iter().map(|index| others[index].clone()).collect())
    }

    /// Whether it is known to have applied all that has arrived from its source.
    pub async fn is_drained(&mut self, server: &Server) -> bool {
        let Some(replication) = self.replication.clone() else { return true };
        let Some(info) = server.known_info() else { return false };
        self.work(async move |connection| replication.is_drained(connection, &info).await).await == Ok(true)
    }

    /// Has it take nothing more from its source.
    pub async fn stop_receiving(&mut self, server: &Server) -> Result<()> {
        let Some(info) =
            server.known_info().filter(|_| self.replication.as_ref().is_some_and(Replication::is_listening))
        else {
            return Ok(());
        };
        self.work(async move |connection| Replication::stop_receiving(connection, &info).await).await
    }
}
