//! How far a replica has come, in the terms of either flavour.

use std::collections::HashMap;
use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row, Value, from_value_opt};

use super::ServerInfo;
use super::heartbeat::is_fatal;
use crate::wire::{Result, SqlError};

/// The first releases of MySQL with `SHOW REPLICA STATUS`, `SOURCE_POS_WAIT` and `SHOW BINARY LOG STATUS`.
const REPLICA_STATUS: u32 = 80022;
const SOURCE_POS_WAIT: u32 = 80026;
const BINARY_LOG_STATUS: u32 = 80200;

/// The row of `SHOW SLAVE STATUS`, by its older column names.
#[derive(Clone)]
pub struct Replication(HashMap<String, String>);

/// A point in a writer's history.
pub enum Position {
    Gtid(String),
    /// The number of a Galera cluster's commit.
    Galera(u64),
    /// It means something only to the direct replicas of that server.
    Binlog {
        server_id: u32,
        file: String,
        offset: u64,
    },
}

fn replica_word(info: &ServerInfo) -> &'static str {
    if !info.is_mariadb && info.version_id >= REPLICA_STATUS { "REPLICA" } else { "SLAVE" }
}

impl Replication {
    /// `None` if the server is no replica, or the account may not ask.
    pub async fn ask(connection: &mut Conn, info: &ServerInfo) -> Result<Option<Self>> {
        let row = match connection
            .query_first::<Row, _>(format!("SHOW {} STATUS", replica_word(info)))
            .await
            .map_err(SqlError::from)
        {
            Err(error) if is_fatal(&error) => return Err(error),
            answer => answer.ok().flatten(),
        };
        Ok(row.map(|row| {
            let columns = row.columns();
            let names = columns
                .iter()
                .map(|each| each.name_str().replace("Source", "Master").replace("Replica_", "Slave_"));
            Self(
                names
                    .zip(row.unwrap())
                    .filter_map(|(name, value)| Some((name, from_value_opt(value).ok()?)))
                    .collect(),
            )
        }))
    }

    pub async fn stop_receiving(connection: &mut Conn, info: &ServerInfo) -> Result<()> {
        Ok(connection.query_drop(format!("STOP {} IO_THREAD", replica_word(info))).await?)
    }

    pub fn get(&self, column: &str) -> Option<&str> {
        self.0.get(column).map(String::as_str)
    }

    pub fn is_receiving(&self) -> bool {
        self.get("Slave_IO_Running") == Some("Yes")
    }

    /// Whether it is receiving, or will be once its source is back.
    pub fn is_listening(&self) -> bool {
        self.get("Slave_IO_Running") != Some("No")
    }

    /// Whether it has reached its source since it was started.
    pub fn has_met_source(&self) -> bool {
        self.get("Master_Server_Id") != Some("0")
    }

    pub fn is_applying(&self) -> bool {
        self.get("Slave_SQL_Running") == Some("Yes")
    }

    /// `None` unless both threads run.
    pub fn lag(&self) -> Option<Duration> {
        let seconds = self.get("Seconds_Behind_Master")?.parse().ok()?;
        (self.is_receiving() && self.is_applying()).then(|| Duration::from_secs(seconds))
    }

    /// It changes whenever anything arrives from the source.
    pub fn received(&self) -> String {
        ["Master_Log_File", "Read_Master_Log_Pos"]
            .map(|column| self.get(column).unwrap_or_default())
            .join(":")
    }

    /// Whether every whole transaction that has arrived has been applied.
    pub async fn is_drained(&self, connection: &mut Conn, info: &ServerInfo) -> Result<bool> {
        let applied = ["Relay_Master_Log_File", "Exec_Master_Log_Pos"]
            .map(|column| self.get(column).unwrap_or_default());
        if applied.join(":") == self.received() {
            return Ok(true);
        }
        // A source that crashes leaves half a transaction, which is never applied.
        let gtids = self.get(if info.is_mariadb { "Gtid_IO_Pos" } else { "Retrieved_Gtid_Set" });
        match gtids.filter(|gtids| !gtids.is_empty()) {
            Some(gtids) => Position::Gtid(gtids.to_owned()).is_reached_soon(connection, info).await,
            None => Ok(self
                .get("Slave_SQL_Running_State")
                .is_some_and(|state| state.contains("has read all relay log"))),
        }
    }
}

impl Position {
    /// After every commit that the server has acknowledged. `None` if it keeps no binary log.
    pub async fn of(connection: &mut Conn, info: &ServerInfo) -> Result<Option<Self>> {
        let gtids = if info.is_mariadb {
            "@@gtid_binlog_pos"
        } else {
            "IF(@@gtid_mode = 'ON', @@global.gtid_executed, '')"
        };
        let row: Option<(String, u32)> =
            connection.query_first(format!("SELECT {gtids}, @@server_id")).await?;
        let (gtids, server_id) = row.ok_or_else(SqlError::malformed)?;
        if !gtids.is_empty() {
            return Ok(Some(Self::Gtid(gtids)));
        }
        let words =
            if !info.is_mariadb && info.version_id >= BINARY_LOG_STATUS { "BINARY LOG" } else { "MASTER" };
        let row: Option<Row> = connection.query_first(format!("SHOW {words} STATUS")).await?;
        Ok(row.and_then(|row| {
            Some(Self::Binlog { server_id, file: row.get_opt(0)?.ok()?, offset: row.get_opt(1)?.ok()? })
        }))
    }

    pub async fn in_galera(connection: &mut Conn) -> Result<Option<Self>> {
        Ok(last_galera_commit(connection).await?.map(Self::Galera))
    }

    /// Whether a replica has applied everything up to here. It waits a moment for that.
    pub async fn is_reached_soon(&self, replica: &mut Conn, info: &ServerInfo) -> Result<bool> {
        let text = |text: &str| Value::from(text).as_sql(false);
        let test = match self {
            Self::Gtid(gtids) if info.is_mariadb => format!("MASTER_GTID_WAIT({}, 0.05) = 0", text(gtids)),
            Self::Gtid(gtids) => format!("GTID_SUBSET({}, @@global.gtid_executed)", text(gtids)),
            Self::Galera(commit) => return Ok(last_galera_commit(replica).await? >= Some(*commit)),
            Self::Binlog { server_id, file, offset } => {
                let status = Replication::ask(replica, info).await?;
                if status.is_none_or(|status| status.get("Master_Server_Id") != Some(&server_id.to_string()))
                {
                    return Ok(false);
                }
                let word =
                    if !info.is_mariadb && info.version_id >= SOURCE_POS_WAIT { "SOURCE" } else { "MASTER" };
                format!("{word}_POS_WAIT({}, {offset}, 1) >= 0", text(file))
            }
        };
        Ok(replica.query_first(format!("SELECT ({test}) IS TRUE")).await? == Some(true))
    }
}

async fn last_galera_commit(connection: &mut Conn) -> Result<Option<u64>> {
    let row: Option<(String, String)> =
        connection.query_first("SHOW GLOBAL STATUS LIKE 'wsrep_last_committed'").await?;
    Ok(row.and_then(|(_, commit)| commit.parse().ok()))
}
