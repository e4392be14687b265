//! Where the choice of writer is recorded: two tables on each writeHost, and `dnindex.properties`.

use std::io;
use std::path::Path;
use std::time::Duration;

use java_properties::PropertiesWriter;
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, Value};

use super::roster::Roster;
use crate::service::state_file;
use crate::sql::literal::quote_name;
use crate::wire::{ErrorKind, Result, SqlError};

const FORMAT: u32 = 1;
/// Rows are only added, under random keys, so that they cannot conflict in replication.
const KEY: &str =
    "id BIGINT UNSIGNED PRIMARY KEY, format INT UNSIGNED NOT NULL, epoch BIGINT UNSIGNED NOT NULL";
/// Each table's name and further columns.
const CLAIMS: [&str; 2] = [
    "_mycat_rs_writer",
    "address VARBINARY(300) NOT NULL, label BLOB NOT NULL, failed BLOB NOT NULL, made_at BIGINT UNSIGNED NOT NULL",
];
const ROSTERS: [&str; 2] =
    ["_mycat_rs_proxies", "turn BIGINT UNSIGNED NOT NULL, roster MEDIUMBLOB NOT NULL, KEY (epoch, turn)"];
const NOW_MILLIS: &str = "ROUND(UNIX_TIMESTAMP(NOW(3)) * 1000)";

/// That one server is the writer. The greatest claim holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    /// 1 for the first writer, and one more with each switch.
    pub epoch: u64,
    /// Whether it comes from a backend, and not just from this proxy's files.
    pub is_recorded: bool,
    pub address: String,
    pub label: String,
    /// The names of the writers that have failed since an operator last chose one.
    pub failed: Vec<String>,
}

pub struct Claims {
    database: String,
}

impl Claims {
    pub fn in_database(database: &str) -> Self {
        Self { database: quote_name(database) }
    }

    /// The server's greatest claim, with how long it has been there.
    pub async fn read(&self, connection: &mut Conn) -> Result<Option<(Claim, Duration)>> {
        let query = format!(
            "SELECT format, epoch, address, label, failed, CAST(GREATEST({NOW_MILLIS}, made_at) - made_at AS UNSIGNED) \
             FROM {}._mycat_rs_writer ORDER BY epoch DESC, address DESC, made_at LIMIT 1",
            self.database
        );
        let row: Option<(u32, u64, String, String, String, u64)> = first_row(connection, query).await?;
        let Some((format, epoch, address, label, failed, age)) = row else { return Ok(None) };
        check_format(format, CLAIMS)?;
        let failed = failed.split_whitespace().map(str::to_owned).collect();
        Ok(Some((Claim { epoch, is_recorded: true, address, label, failed }, Duration::from_millis(age))))
    }

    pub async fn write(&self, connection: &mut Conn, claim: &Claim, may_log: bool) -> Result<bool> {
        let texts = [&claim.address, &claim.label, &claim.failed.join(" ")]
            .map(|text| Value::from(text).as_sql(false));
        let values = format!("{}, {}, {NOW_MILLIS}", claim.epoch, texts.join(", "));
        self.add_row(connection, CLAIMS, &values, may_log).await
    }

    pub async fn read_roster(&self, connection: &mut Conn) -> Result<Option<Roster>> {
        let query = format!(
            "SELECT format, roster FROM {}.{} ORDER BY epoch DESC, turn DESC LIMIT 1",
            self.database, ROSTERS[0]
        );
        let Some((format, text)) = first_row::<(u32, Vec<u8>)>(connection, query).await? else {
            return Ok(None);
        };
        check_format(format, ROSTERS)?;
        serde_json::from_slice(&text).map_err(|_| SqlError::malformed())
    }

    pub async fn write_roster(&self, connection: &mut Conn, roster: &Roster, may_log: bool) -> Result<bool> {
        let text = Value::from(serde_json::to_vec(roster).expect("its keys are strings")).as_sql(false);
        self.add_row(connection, ROSTERS, &format!("{}, {}, {text}", roster.epoch, roster.serial), may_log)
            .await
    }

    /// Changes the writer's roster, or `known` if that is newer. Proxies take turns at this.
    pub async fn amend_roster(
        &self,
        connection: &mut Conn,
        known: Roster,
        change: impl Fn(&mut Roster),
    ) -> Result<Roster> {
        let turn = self.lock_name("roster");
        if connection.query_first(format!("SELECT GET_LOCK({turn}, 2) IS TRUE")).await? != Some(true) {
            return Err(SqlError::new(ErrorKind::ER_LOCK_WAIT_TIMEOUT, "another proxy is changing the list"));
        }
        let amended = async {
            let mut roster = self.read_roster(connection).await?.unwrap_or_default().max(known);
            change(&mut roster);
            roster.serial += 1;
            self.write_roster(connection, &roster, true).await.map(|_| roster)
        };
        let amended = amended.await;
        connection.query_drop(format!("DO RELEASE_LOCK({turn})")).await?;
        amended
    }

    /// As SQL.
    pub fn lock_name(&self, subject: &str) -> String {
        let text = format!("{}/{subject}", self.database);
        let digest = murmur3::murmur3_x64_128(&mut text.as_bytes(), 0).expect("reading memory cannot fail");
        format!("'_mycat_rs_{digest:x}'")
    }

    /// It stays out of the binary log if the account may ask for that. If not, it is written only where
    /// `may_log`: a transaction of a replica's own can break its replication. Returns whether it was written.
    async fn add_row(
        &self,
        connection: &mut Conn,
        [table, columns]: [&str; 2],
        values: &str,
        may_log: bool,
    ) -> Result<bool> {
        if connection.query_drop("SET sql_log_bin = 0").await.is_err()
            && !may_log
            && connection.query_first("SELECT @@log_bin").await? != Some(false)
        {
            return Ok(false);
        }
        let Self { database } = self;
        let create =
            format!("CREATE TABLE IF NOT EXISTS {database}.{table} ({KEY}, {columns}) ENGINE=InnoDB");
        let insert =
            format!("INSERT INTO {database}.{table} VALUES ({}, {FORMAT}, {values})", rand::random::<u64>());
        let written = async {
            connection.query_drop(create).await?;
            connection.query_drop(insert).await
        };
        let written = written.await.map_err(SqlError::from);
        let _ = connection.query_drop("SET sql_log_bin = 1").await;
        written.map(|()| true).map_err(|mut error| {
            if error.is(ErrorKind::ER_TABLEACCESS_DENIED_ERROR) {
                error
                    .message
                    .extend(format!("; GRANT CREATE, INSERT ON {database}.* TO the backend account").bytes());
            }
            error
        })
    }
}

/// `None` also if there is no such table.
async fn first_row<T: FromRow + Send + 'static>(connection: &mut Conn, query: String) -> Result<Option<T>> {
    match connection.query_first(query).await.map_err(SqlError::from) {
        Err(error) if error.is(ErrorKind::ER_NO_SUCH_TABLE) || error.is(ErrorKind::ER_BAD_DB_ERROR) => {
            Ok(None)
        }
        answer => answer,
    }
}

fn check_format(format: u32, [table, _]: [&str; 2]) -> Result<()> {
    let later = || SqlError::unsupported(format_args!("format {format} of {table}, from a later release"));
    (format == FORMAT).then_some(()).ok_or_else(later)
}

/// Saves the writer's index as Mycat does, and its epoch beside it.
pub fn save(dir: &Path, host: &str, index: usize, epoch: u64) -> io::Result<()> {
    state_file::replace(&dir.join("dnindex.properties"), |old| {
        let mut entries = java_properties::read(old.strip_prefix("\u{feff}".as_bytes()).unwrap_or(old))
            .map_err(io::Error::other)?;
        entries.extend([(host.to_owned(), index.to_string()), (format!("{host}.epoch"), epoch.to_string())]);
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort();
        let mut new = Vec::new();
        let mut writer = PropertiesWriter::new(&mut new);
        entries
            .iter()
            .try_for_each(|(key, value)| writer.write(key, value))
            .and_then(|()| writer.finish())
            .map_err(io::Error::other)?;
        drop(writer);
        Ok((new, ()))
    })
}
