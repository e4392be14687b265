//! Finding out whether a server is alive.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tokio::time::{sleep, timeout};

use super::server::if_alive;
use super::{Replication, Server};
use crate::config::{DataHost, SwitchType};
use crate::wire::{ErrorKind, Result, SqlError};

pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(3);
/// The pause after a failed heartbeat, and the least one when a client's failure brings the next forward.
const RETRY_PAUSE: Duration = Duration::from_millis(300);
const KEPT_DURATIONS: usize = 100;
/// What a Galera node that can take writes reports.
const GALERA_READY: [(&str, &str); 3] =
    [("wsrep_connected", "ON"), ("wsrep_ready", "ON"), ("wsrep_cluster_status", "Primary")];

#[derive(Clone, Default)]
pub struct Health {
    /// `None` before the first heartbeat.
    pub last: Option<Beat>,
    /// Heartbeats in a row that found it dead or silent.
    pub failures: u32,
    /// Whether those have reached `maxRetryCount`.
    pub is_down: bool,
    pub is_checking: bool,
    pub answered_at: Option<Timestamp>,
    /// Of the latest heartbeats, newest first.
    pub durations: VecDeque<Duration>,
    /// `None` if it is no replica, or will not say.
    pub replication: Option<Replication>,
    pub paused_until: Option<Instant>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Beat {
    Sound,
    /// It answered, with an error. It is alive, and others may be writing to it.
    Refused(String),
    Dead(String),
    Silent,
}

impl Health {
    pub fn is_paused(&self) -> bool {
        self.paused_until.is_some_and(|until| Instant::now() < until)
    }
}

impl Beat {
    pub fn trouble(&self) -> Option<&str> {
        match self {
            Self::Sound => None,
            Self::Refused(cause) | Self::Dead(cause) => Some(cause),
            Self::Silent => Some("it does not answer"),
        }
    }
}

impl Server {
    /// Runs the heartbeat and looks after the pools, for ever.
    pub(super) async fn watch(&self, config: &DataHost, period: Duration) {
        let mut connection = None;
        loop {
            let mut pause = RETRY_PAUSE;
            if !self.health.lock().is_paused() {
                self.health.lock().is_checking = true;
                let started = Instant::now();
                let beat = match timeout(HEARTBEAT_TIMEOUT, self.beat(config, &mut connection)).await {
                    Ok(Ok(())) => Beat::Sound,
                    Ok(Err(error)) if is_fatal(&error) => Beat::Dead(error.text().into_owned()),
                    Ok(Err(error)) => Beat::Refused(error.text().into_owned()),
                    Err(_) => Beat::Silent,
                };
                self.record(&beat, started.elapsed(), config);
                if beat == Beat::Sound {
                    let kept = (self.pool.maintain(config.min_connections), self.staging.maintain(0));
                    if tokio::try_join!(kept.0, kept.1).is_ok() {
                        pause = period;
                    }
                } else if matches!(beat, Beat::Refused(_)) {
                    // Failed logins fill the server's log.
                    pause = Duration::from_secs(1);
                }
            }
            sleep(RETRY_PAUSE.min(period)).await;
            let _ =
                timeout(pause.min(period).saturating_sub(RETRY_PAUSE), self.pool.troubled.notified()).await;
        }
    }

    /// The connection is kept only after a success.
    async fn beat(&self, config: &DataHost, kept: &mut Option<Conn>) -> Result<()> {
        let mut connection = match if_alive(kept.take()).await {
            Some(connection) => connection,
            None => self.own_connection().await?,
        };
        if config.switch_type == SwitchType::Galera {
            check_galera(&mut connection).await?;
        }
        let info = self.refresh_info(&mut connection).await?;
        if config.writers.len() > 1 || !config.writers[0].replicas.is_empty() {
            self.health.lock().replication = Replication::ask(&mut connection, &info).await?;
        }
        // That one has just been asked, in the words that this server knows.
        if !config.heartbeat.to_lowercase().contains("slave status") {
            connection.query_drop(&config.heartbeat).await?;
        }
        *kept = Some(connection);
        Ok(())
    }

    fn record(&self, beat: &Beat, duration: Duration, config: &DataHost) {
        let mut health = self.health.lock();
        let (host, server) = (&*self.host, self.label());
        match (health.last.as_ref().and_then(Beat::trouble), beat.trouble()) {
            (Some(_), None) => tracing::info!(host, server, "backend is back"),
            (None, Some(cause)) => tracing::warn!(host, server, "heartbeat failed: {cause}"),
            _ => {}
        }
        if matches!(beat, Beat::Sound | Beat::Refused(_)) {
            (health.failures, health.answered_at) = (0, Some(Timestamp::now()));
        } else {
            health.failures += 1;
        }
        let is_down = health.failures >= config.max_retries.max(1);
        for pool in [&self.pool, &self.staging] {
            pool.set_silent(is_down && *beat == Beat::Silent);
        }
        if is_down && !health.is_down {
            tracing::warn!(host, server, "backend is down: its connections are closed");
            self.sever();
        }
        health.durations.truncate(KEPT_DURATIONS - 1);
        health.durations.push_front(duration);
        (health.last, health.is_down, health.is_checking) = (Some(beat.clone()), is_down, false);
    }
}

/// Whether an error shows that the server is not running, as opposed to refusing something.
pub(super) fn is_fatal(error: &SqlError) -> bool {
    error.is(ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE) || error.is(ErrorKind::ER_SERVER_SHUTDOWN)
}

async fn check_galera(connection: &mut Conn) -> Result<()> {
    let status: Vec<(String, String)> = connection.query("SHOW GLOBAL STATUS LIKE 'wsrep%'").await?;
    let status: HashMap<String, String> = status.into_iter().collect();
    let unmet =
        GALERA_READY.iter().find(|(name, ready)| status.get(*name).is_none_or(|value| value != ready));
    unmet.map_or(Ok(()), |(name, ready)| {
        Err(SqlError::new(ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE, format!("{name} is not {ready}")))
    })
}
