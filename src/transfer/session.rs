//! One connection, set up so that values cross it unchanged.

use std::io;
use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{BinaryProtocol, Conn, DriverError, OptsBuilder, QueryResult, SslOpts, Statement, Value};

use super::datum::Datum;
use super::endpoint::{Endpoint, Tls};
use super::field::Field;
use crate::sql::literal::quote_name;

/// Opens every read. A mycat-rs port takes it for a dump, which `sqlMaxLimit` does not cut.
pub const SELECT: &str = "SELECT /*!40001 SQL_NO_CACHE */";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_PACKET: usize = 1 << 30;

/// Modes under which a stored value is refused, or comes back altered.
const LOSSY_MODES: [&str; 4] = ["NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL", "PAD_CHAR_TO_FULL_LENGTH"];
/// Modes that change what `Datum::write_literal` means.
const LITERAL_MODES: [&str; 2] = ["NO_BACKSLASH_ESCAPES", "EMPTY_STRING_IS_NULL"];
const WRITING_MODES: [&str; 3] = ["STRICT_ALL_TABLES", "NO_AUTO_VALUE_ON_ZERO", "ALLOW_INVALID_DATES"];

/// A KILL (1317, 1927), a row changed under a snapshot (1020), an idle timeout (4031), and the ways in
/// which a proxy says that it lost a backend.
const TRANSIENT_ERRORS: [u16; 11] = [1317, 1927, 1020, 4031, 1180, 1401, 1429, 2002, 2003, 2006, 2013];

/// A failure on one server, with what was asked of it.
#[derive(Debug, thiserror::Error)]
#[error("{server}: {}, in: {action}", describe(cause))]
pub struct SqlError {
    server: String,
    action: String,
    cause: Box<mysql_async::Error>,
}

fn describe(error: &mysql_async::Error) -> String {
    match error {
        mysql_async::Error::Server(error) => error.to_string(),
        mysql_async::Error::Io(mysql_async::IoError::Io(error)) => error.to_string(),
        other => other.to_string(),
    }
}

impl SqlError {
    fn new(endpoint: &Endpoint, action: impl AsRef<[u8]>, cause: mysql_async::Error) -> Self {
        let action = action.as_ref();
        let shown = String::from_utf8_lossy(&action[..action.len().min(200)]);
        let action = shown.replace(SELECT, "SELECT").replace(char::is_control, " ");
        Self { server: endpoint.to_string(), action, cause: Box::new(cause) }
    }

    /// The server's answer, if it gave one.
    pub fn answer(&self) -> Option<&mysql_async::ServerError> {
        match &*self.cause {
            mysql_async::Error::Server(answer) => Some(answer),
            _ => None,
        }
    }

    pub fn code(&self) -> Option<u16> {
        self.answer().map(|answer| answer.code)
    }

    /// A deadlock or a lock timeout.
    pub fn is_lock_conflict(&self) -> bool {
        self.answer().is_some_and(|answer| answer.state.starts_with("40") || answer.code == 1205)
    }

    /// Whether the same work may succeed on a new connection.
    pub fn is_transient(&self) -> bool {
        match &*self.cause {
            mysql_async::Error::Server(answer) => {
                // A lost link, or a distributed transaction that was rolled back.
                let by_class = ["08", "XA1"].iter().any(|class| answer.state.starts_with(class));
                self.is_lock_conflict() || by_class || TRANSIENT_ERRORS.contains(&answer.code)
            }
            mysql_async::Error::Io(_) | mysql_async::Error::Driver(DriverError::ConnectionClosed) => true,
            _ => false,
        }
    }
}

/// A row of the text protocol; `None` is NULL.
pub type TextRow = Vec<Option<String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    MySql,
    MariaDb,
    /// A mycat-rs port.
    Proxy,
}

pub struct Session {
    conn: Conn,
    endpoint: Endpoint,
    server: Server,
    prepared: Option<(Vec<u8>, Statement)>,
}

impl Session {
    /// Connects, keeping the server's time zone and SQL mode, in which users wrote their own SQL.
    pub async fn open(endpoint: &Endpoint) -> Result<Self, SqlError> {
        let conn = match connect(endpoint, endpoint.tls).await {
            Err(
                mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)
                | mysql_async::Error::Io(_),
            ) if endpoint.tls == Tls::Preferred => connect(endpoint, Tls::Disabled).await,
            outcome => outcome,
        };
        let conn = conn.map_err(|cause| SqlError::new(endpoint, "connect", cause))?;
        let mut session = Self { conn, endpoint: endpoint.clone(), server: Server::MySql, prepared: None };
        session.server = session.identify().await?;
        for statement in &endpoint.setup {
            session.execute(statement).await?;
        }
        session.execute("SET NAMES utf8mb4").await?;
        Ok(session)
    }

    async fn identify(&mut self) -> Result<Server, SqlError> {
        Ok(match self.value("SELECT VERSION()").await? {
            version if version.contains("mycat-rs") => Server::Proxy,
            version if version.contains("MariaDB") => Server::MariaDb,
            _ => Server::MySql,
        })
    }

    pub async fn open_for_reading(endpoint: &Endpoint) -> Result<Self, SqlError> {
        let mut session = Self::open(endpoint).await?;
        session.change_modes(&[], &[]).await?;
        // A slow or throttled writer leaves the reader's socket full for a long time.
        session.execute("SET net_write_timeout = 86400, wait_timeout = 604800").await?;
        session.execute("SET sql_select_limit = 18446744073709551615").await?;
        Ok(session)
    }

    /// A session that stores whatever a column can hold, and fails on the rest.
    pub async fn open_for_writing(endpoint: &Endpoint) -> Result<Self, SqlError> {
        let mut session = Self::open(endpoint).await?;
        session.change_modes(&LITERAL_MODES, &WRITING_MODES).await?;
        // A slow query at the source leaves the writer idle for a long time.
        session.execute("SET sql_notes = 1, wait_timeout = 86400").await?;
        Ok(session)
    }

    async fn change_modes(&mut self, remove: &[&str], add: &[&str]) -> Result<(), SqlError> {
        let current = self.value("SELECT @@sql_mode").await?;
        let keep = |mode: &&str| !mode.is_empty() && !LOSSY_MODES.contains(mode) && !remove.contains(mode);
        let modes: Vec<_> = current.split(',').filter(keep).chain(add.iter().copied()).collect();
        self.execute(format!("SET sql_mode = '{}'", modes.join(","))).await
    }

    pub fn server(&self) -> Server {
        self.server
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Changes to the database of `endpoint`, which is on the same server.
    pub async fn enter(&mut self, endpoint: &Endpoint) -> Result<(), SqlError> {
        if let Some(database) = &endpoint.database
            && endpoint.database != self.endpoint.database
        {
            self.execute(format!("USE {}", quote_name(database))).await?;
            self.endpoint.database = Some(database.clone());
            // A statement stays bound to the database that it was prepared in.
            self.prepared.iter_mut().for_each(|(text, _)| text.clear());
        }
        Ok(())
    }

    pub async fn execute(&mut self, sql: impl AsRef<[u8]>) -> Result<(), SqlError> {
        let sql = sql.as_ref();
        self.conn.query_drop(sql).await.map_err(|cause| SqlError::new(&self.endpoint, sql, cause))
    }

    pub fn affected_rows(&self) -> u64 {
        self.conn.affected_rows()
    }

    /// How many warnings the last statement raised.
    pub fn warning_count(&self) -> usize {
        self.conn.get_warnings().into()
    }

    /// A small result as text. Use `read` for a table's data.
    pub async fn text_rows(&mut self, sql: &str) -> Result<Vec<TextRow>, SqlError> {
        let text = |value| match value {
            Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            _ => None,
        };
        let to_row = |row: mysql_async::Row| row.unwrap().into_iter().map(text).collect();
        self.conn.query_map(sql, to_row).await.map_err(|cause| SqlError::new(&self.endpoint, sql, cause))
    }

    /// The first value of a result; empty for NULL or no row.
    pub async fn value(&mut self, sql: &str) -> Result<String, SqlError> {
        Ok(self.text_rows(sql).await?.into_iter().flatten().next().flatten().unwrap_or_default())
    }

    /// Prepares a statement in place of the one before, unless it is the same.
    async fn prepare(&mut self, sql: &[u8]) -> Result<Statement, SqlError> {
        let fail = |cause| SqlError::new(&self.endpoint, sql, cause);
        if let Some((_, other)) = self.prepared.take_if(|(text, _)| text != sql) {
            self.conn.close(other).await.map_err(fail)?;
        }
        let (_, statement) = match &mut self.prepared {
            Some(same) => same,
            none => none.insert((sql.to_vec(), self.conn.prep(sql).await.map_err(fail)?)),
        };
        Ok(statement.clone())
    }

    /// The columns that a query would return, without running it.
    pub async fn describe(&mut self, sql: &str) -> Result<Vec<Field>, SqlError> {
        Ok(self.prepare(sql.as_bytes()).await?.columns().iter().map(Field::from).collect())
    }

    /// Streams a result through the binary protocol, as the text protocol rounds FLOAT.
    pub async fn read(&mut self, sql: impl AsRef<[u8]>) -> Result<Rows<'_>, SqlError> {
        let sql = sql.as_ref();
        let statement = self.prepare(sql).await?;
        let result = self.conn.exec_iter(statement, ()).await;
        let result = result.map_err(|cause| SqlError::new(&self.endpoint, sql, cause))?;
        let fields = result.columns_ref().iter().map(Field::from).collect();
        Ok(Rows { result, fields, endpoint: &self.endpoint })
    }

    /// Runs a statement with each row as its parameters. MariaDB takes them all in one command, and
    /// has no SQL to parse for them; any other server costs a round trip for each.
    pub async fn execute_for_each(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<(), SqlError> {
        let statement = self.prepare(sql.as_bytes()).await?;
        self.conn.exec_batch(statement, rows).await.map_err(|cause| SqlError::new(&self.endpoint, sql, cause))
    }

    /// Ends the session politely, so that the server logs no aborted connection.
    pub async fn close(self) {
        // Nothing is at stake: the server rolls back when the socket closes.
        let _ = self.conn.disconnect().await;
    }
}

pub struct Rows<'a> {
    result: QueryResult<'a, 'static, BinaryProtocol>,
    fields: Vec<Field>,
    endpoint: &'a Endpoint,
}

impl Rows<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<Datum>>, SqlError> {
        let row =
            self.result.next().await.map_err(|cause| SqlError::new(self.endpoint, "read rows", cause))?;
        let to_datum = |(value, field)| Datum::new(value, field);
        Ok(row.map(|row| row.unwrap().into_iter().zip(&self.fields).map(to_datum).collect()))
    }
}

async fn connect(endpoint: &Endpoint, tls: Tls) -> mysql_async::Result<Conn> {
    let unverified = tls < Tls::Verified;
    let ssl = SslOpts::default()
        .with_danger_accept_invalid_certs(unverified)
        .with_danger_skip_domain_validation(unverified);
    let options = OptsBuilder::default()
        .ip_or_hostname(&endpoint.host)
        .tcp_port(endpoint.port)
        .user(endpoint.user.as_ref())
        .pass(endpoint.password.as_ref())
        .db_name(endpoint.database.as_ref())
        .ssl_opts((tls > Tls::Disabled).then_some(ssl))
        .tcp_keepalive(Some(Duration::from_secs(60)))
        .max_allowed_packet(Some(LARGEST_PACKET))
        // The driver would follow `@@socket`, past a proxy or a tunnel, to some other server.
        .prefer_socket(false)
        .stmt_cache_size(0);
    tokio::time::timeout(CONNECT_TIMEOUT, Conn::new(options)).await.map_err(io::Error::from)?
}
