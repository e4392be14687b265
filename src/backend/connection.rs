//! One connection to a backend. Commands can be queued ahead; their replies are read in order.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::BufMut;
use mysql_common::io::ParseBuf;
use tokio::net::TcpStream;

use super::Settings;
use super::release::Release;
use super::sockets::{Socket, Sockets, Tether};
use super::statements::Statements;
use crate::config::Endpoint;
use crate::wire::dial::{self, Credentials, LoginError};
use crate::wire::{self, Cells, Channel, Columns, Command, Completion, PrepareReply, Result, SqlError};
use crate::wire::{ErrorKind, StatusFlags};

/// A client that reads slowly must not make the server give up on its result.
const OPENING_STATEMENT: &str = "SET autocommit=1,net_write_timeout=3600,completion_type=0";
/// MariaDB's `ER_CONNECTION_KILLED` and MySQL's `ER_CLIENT_INTERACTION_TIMEOUT`.
const FAREWELL_ERRORS: [u16; 3] = [ErrorKind::ER_SERVER_SHUTDOWN as u16, 1927, 4031];

/// A server's reasons not to prepare a statement that it would run.
const UNPREPARABLE: [ErrorKind; 3] =
    [ErrorKind::ER_MAX_PREPARED_STMT_COUNT_REACHED, ErrorKind::ER_UNSUPPORTED_PS, ErrorKind::ER_PARSE_ERROR];

const FILE_PACKET: usize = 64 << 10;

/// The state that a connection must be in for a statement.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub settings: &'a Arc<Settings>,
    pub database: &'a str,
    pub found_rows: bool,
    /// A fixed `NOW()`, in microseconds since the epoch.
    pub clock: Option<i64>,
}

pub enum Reply {
    Done(Completion),
    /// [`Connection::columns`] describes the rows that follow.
    Rows,
}

pub enum Step {
    /// [`Connection::row`] has the row.
    Row,
    End(Completion),
    /// [`Connection::receive`] must be awaited first.
    Wait,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Expected {
    /// An OK that nobody asks for. Anything else leaves the state unknown, and so ends the connection.
    Quiet,
    Text,
    Binary,
}

pub struct Connection {
    /// First, so that it is dropped before the socket.
    _tether: Tether,
    channel: Channel,
    label: Arc<str>,
    id: u32,
    release: Release,
    found_rows: bool,
    settings: Arc<Settings>,
    database: String,
    autocommit: bool,
    clock: Option<i64>,
    expected: VecDeque<Expected>,
    in_rows: bool,
    in_transaction: bool,
    is_broken: bool,
    is_soiled: bool,
    columns: Columns,
    /// The current row, where it had to be converted from the binary protocol.
    converted: Option<Vec<u8>>,
    statements: Statements,
    /// The runtime that it was last lent to, which watches its socket.
    pub(super) home: Option<tokio::runtime::Id>,
}

impl Connection {
    pub(super) async fn open(
        endpoint: &Endpoint,
        label: Arc<str>,
        found_rows: bool,
        sockets: &Arc<Sockets>,
        statements: Statements,
    ) -> Result<Self> {
        let credentials = Credentials { user: &endpoint.user, password: &endpoint.password.0, found_rows };
        let login = async {
            let socket = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
            let entry = Socket::of(&socket);
            let mut channel = Channel::new(socket, usize::MAX)?;
            let id = dial::log_in(&mut channel, &credentials, super::tls::for_pools(endpoint)?).await?;
            Ok::<_, LoginError>((channel, id, entry))
        };
        let (channel, id, entry) = login.await.map_err(|cause| SqlError::unreachable(&label, cause))?;
        let mut connection = Self {
            _tether: sockets.tether(entry, id),
            channel,
            label,
            id,
            release: Release::default(),
            found_rows,
            settings: Arc::default(),
            database: String::new(),
            autocommit: true,
            clock: None,
            expected: VecDeque::new(),
            in_rows: false,
            in_transaction: false,
            is_broken: false,
            is_soiled: false,
            columns: Columns::default(),
            converted: None,
            statements,
            home: wire::current_runtime(),
        };
        connection.send_quietly(OPENING_STATEMENT);
        connection.send("SELECT VERSION(), @@max_prepared_stmt_count");
        let row = connection.rows().await?.concat();
        let [Some(version), Some(limit)] = &row[..] else { return Err(connection.lose("malformed reply")) };
        connection.release = Release::of(&String::from_utf8_lossy(version));
        connection.statements.server_limit = String::from_utf8_lossy(limit).parse().unwrap_or(0);
        Ok(connection)
    }

    /// The server's id for this connection, as `KILL` takes it.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Bytes received, then bytes sent.
    pub fn traffic(&self) -> [u64; 2] {
        self.channel.traffic
    }

    /// Its database, and whether autocommit is on.
    pub fn session(&self) -> (&str, bool) {
        (&self.database, self.autocommit)
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    /// Keeps the connection from being used again.
    pub fn discard(&mut self) {
        self.is_broken = true;
    }

    /// Notes that it may hold state that no [`Setup`] describes, so that it is reset before its next loan.
    pub fn soil(&mut self) {
        self.is_soiled = true;
    }

    /// Queues the reset that a soiled connection needs, and tells whether it did.
    pub(super) fn cleanse(&mut self) -> bool {
        if !std::mem::take(&mut self.is_soiled) {
            return false;
        }
        self.queue(Command::COM_RESET_CONNECTION, Expected::Quiet, |_| {});
        self.send_quietly(OPENING_STATEMENT);
        self.statements.clear();
        (self.settings, self.autocommit, self.clock) = (Arc::default(), true, None);
        true
    }

    /// Whether replies are still to be read.
    pub fn is_busy(&self) -> bool {
        !self.expected.is_empty()
    }

    pub(super) fn is_reusable(&self) -> bool {
        !(self.is_broken || self.in_transaction || self.is_busy())
    }

    pub fn is_alive(&mut self) -> bool {
        !self.channel.is_disturbed()
    }

    pub(super) fn trim(&mut self) {
        self.channel.trim();
    }

    pub(super) fn is_swollen(&self) -> bool {
        self.channel.is_swollen()
    }

    pub(super) fn counts_found_rows(&self) -> bool {
        self.found_rows
    }

    /// Whether it is likely to need no statement to reach `setup`.
    pub(super) fn fits(&self, setup: &Setup<'_>, autocommit: bool) -> bool {
        self.settings == *setup.settings
            && (self.autocommit, self.found_rows) == (autocommit, setup.found_rows)
            && self.database == setup.database
    }

    /// Queues what brings the connection to `setup`, and tells whether any of that could be refused.
    pub fn arrange(&mut self, setup: &Setup<'_>) -> bool {
        let before = self.expected.len();
        if self.settings != *setup.settings {
            self.send_quietly(&self.settings.statement_towards(setup.settings, self.release));
            self.settings = setup.settings.clone();
        }
        if self.database != setup.database {
            self.queue(Command::COM_INIT_DB, Expected::Quiet, |out| out.put_slice(setup.database.as_bytes()));
            setup.database.clone_into(&mut self.database);
        }
        let can_fail = self.expected.len() > before;
        if self.clock != setup.clock {
            self.clock = setup.clock;
            self.queue(Command::COM_QUERY, Expected::Quiet, |out| {
                let _ = match (setup.clock, setup.settings.get("timestamp")) {
                    (_, Some(own)) => write!(out, "SET timestamp={own}"),
                    (Some(now), _) => write!(out, "SET timestamp={}.{:06}", now / 1_000_000, now % 1_000_000),
                    (None, None) => write!(out, "SET timestamp=DEFAULT"),
                };
            });
        }
        can_fail
    }

    /// Records settings that a statement on this connection has put in force.
    pub fn assume(&mut self, settings: &Arc<Settings>) {
        self.settings = settings.clone();
    }

    pub fn set_autocommit(&mut self, on: bool) {
        if self.autocommit != on {
            self.autocommit = on;
            self.send_quietly(if on { "SET autocommit=1" } else { "SET autocommit=0" });
        }
    }

    pub fn send(&mut self, sql: impl AsRef<[u8]>) {
        self.send_with(|out| out.put_slice(sql.as_ref()));
    }

    /// Queues the statement that `write` appends to the buffer.
    pub fn send_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.queue(Command::COM_QUERY, Expected::Text, write);
    }

    /// Queues a statement that can only fail with the connection, and whose reply is skipped.
    pub fn send_quietly(&mut self, sql: &str) {
        self.queue(Command::COM_QUERY, Expected::Quiet, |out| out.put_slice(sql.as_bytes()));
    }

    /// Sends a statement by the binary protocol, so that its rows keep every digit of floating-point
    /// values. They still come out as text rows. Earlier replies must have been read.
    pub async fn send_exact(&mut self, sql: &[u8]) -> Result<()> {
        let id = self.prepare(sql).await?.id;
        self.send_prepared(id, |_| {});
        self.close_statement(id);
        Ok(())
    }

    /// The id of the statement that `write` makes, with `count` parameters, which the connection keeps
    /// prepared. `None` if it cannot. Earlier replies must have been read.
    #[inline]
    pub async fn keep_prepared(
        &mut self,
        count: usize,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Option<u32>> {
        let mut key = Vec::with_capacity(256);
        write(&mut key);
        let length = key.len();
        key.put_slice(self.settings.fingerprint());
        key.put_slice(self.database.as_bytes());
        if let Some(id) = self.statements.find(&key) {
            return Ok(id);
        }
        let Some(room) = self.statements.room() else { return Ok(None) };
        let id = match Box::pin(self.prepare(&key[..length])).await {
            Ok(reply) if reply.parameters.len() == count => Some(reply.id),
            Ok(reply) => {
                self.close_statement(reply.id);
                None
            }
            Err(error) if !self.is_broken && UNPREPARABLE.iter().any(|&kind| error.is(kind)) => None,
            Err(error) => return Err(error),
        };
        self.statements.keep(&key, id, room);
        Ok(id)
    }

    /// Queues an execution. Its rows come out as text rows, with every digit.
    pub fn send_prepared(&mut self, id: u32, put_arguments: impl FnOnce(&mut Vec<u8>)) {
        self.queue(Command::COM_STMT_EXECUTE, Expected::Binary, |out| {
            out.put_u32_le(id);
            out.put_u8(0);
            out.put_u32_le(1);
            put_arguments(out);
        });
    }

    pub(super) fn close_unused_statements(&mut self) {
        self.statements.take_unused().into_iter().for_each(|id| self.close_statement(id));
        self.start();
    }

    /// Sends a `LOAD DATA LOCAL` and, whatever file the server asks for, these bytes. Earlier replies must have been read.
    pub async fn send_file(&mut self, sql: &[u8], file: &[u8]) -> Result<()> {
        self.send(sql);
        self.confirm().await?;
        self.next_packet().await?;
        if self.channel.packet().first() != Some(&wire::FILE_REQUEST) {
            return Err(self.refusal());
        }
        file.chunks(FILE_PACKET).chain([&[][..]]).for_each(|piece| self.channel.put(piece));
        self.channel.flush().await.map_err(|error| self.lose_to(&error))
    }

    /// Has the server check and describe a statement without running it.
    pub async fn describe(&mut self, sql: &[u8]) -> Result<PrepareReply> {
        let description = self.prepare(sql).await?;
        self.close_statement(description.id);
        self.start();
        Ok(description)
    }

    /// Puts the queued commands on their way without waiting for them.
    pub fn start(&mut self) {
        self.channel.start_flush();
    }

    /// Reads the start of the next reply.
    pub async fn reply(&mut self) -> Result<Reply> {
        self.confirm().await?;
        self.next_packet().await?;
        let packet = self.channel.packet();
        if wire::is_error(packet) {
            return Err(self.refusal());
        }
        if packet.first() == Some(&0) {
            let completion = Completion::parse_ok(packet);
            return self.complete(completion).map(Reply::Done);
        }
        let count = ParseBuf(packet).checked_eat_lenenc_int().filter(|_| packet[0] != wire::FILE_REQUEST);
        let count = count.ok_or_else(|| self.lose("malformed reply"))?;
        let mut columns = std::mem::take(&mut self.columns);
        self.read_columns(count as usize, &mut columns).await?;
        (self.columns, self.in_rows) = (columns, true);
        let is_binary = self.expected.front() == Some(&Expected::Binary);
        self.converted = is_binary.then(Vec::new);
        Ok(Reply::Rows)
    }

    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// Moves to the next row if it has arrived.
    #[inline]
    pub fn step(&mut self) -> Result<Step> {
        if !self.channel.advance() {
            return Ok(Step::Wait);
        }
        let packet = self.channel.packet();
        if wire::is_end_of_rows(packet) {
            let completion = Completion::parse_eof(packet);
            return self.complete(completion).map(Step::End);
        }
        if wire::is_error(packet) {
            return Err(self.refusal());
        }
        if let Some(row) = &mut self.converted {
            row.clear();
            wire::binary_row_to_text(packet, &self.columns, row)?;
        }
        Ok(Step::Row)
    }

    #[inline]
    pub fn row(&self) -> &[u8] {
        self.converted.as_deref().unwrap_or_else(|| self.channel.packet())
    }

    pub async fn receive(&mut self) -> Result<()> {
        self.channel.receive().await.map_err(|error| self.lose_to(&error))
    }

    /// Hands each remaining row of the current result to `visit`.
    pub async fn each_row(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<Completion> {
        loop {
            match self.step()? {
                Step::Row => visit(self.row())?,
                Step::End(completion) => return Ok(completion),
                Step::Wait => self.receive().await?,
            }
        }
    }

    /// Reads the next reply to its end, skipping any rows.
    pub async fn completion(&mut self) -> Result<Completion> {
        if !self.in_rows
            && let Reply::Done(completion) = self.reply().await?
        {
            return Ok(completion);
        }
        self.each_row(|_| Ok(())).await
    }

    pub async fn execute(&mut self, sql: impl AsRef<[u8]>) -> Result<Completion> {
        self.send(sql);
        self.completion().await
    }

    /// Reads the next reply, which must be small, into memory.
    pub async fn rows(&mut self) -> Result<Vec<Vec<Option<Vec<u8>>>>> {
        let mut rows = Vec::new();
        if let Reply::Rows = self.reply().await? {
            let owned = |row: &[u8]| Cells::of(row).map(|cell| cell.map(<[u8]>::to_vec)).collect();
            self.each_row(|row| {
                rows.push(owned(row));
                Ok(())
            })
            .await?;
        }
        Ok(rows)
    }

    /// Waits until the quiet commands at the head of the queue have succeeded.
    pub async fn confirm(&mut self) -> Result<()> {
        while self.expected.front() == Some(&Expected::Quiet) {
            self.next_packet().await?;
            if wire::is_error(self.channel.packet()) {
                self.is_broken = true;
                return Err(self.refusal());
            }
            let completion = Completion::parse_ok(self.channel.packet());
            self.complete(completion)?;
        }
        Ok(())
    }

    /// Reads and drops every outstanding reply. It returns the errors among them.
    pub async fn drain(&mut self) -> Vec<SqlError> {
        let mut errors = Vec::new();
        while self.is_busy() && !self.is_broken {
            let is_quiet = self.expected.front() == Some(&Expected::Quiet);
            errors.extend(if is_quiet { self.confirm().await.err() } else { self.completion().await.err() });
        }
        errors
    }

    fn queue(&mut self, command: Command, expected: Expected, write: impl FnOnce(&mut Vec<u8>)) {
        self.expected.push_back(expected);
        self.channel.put_command(|out| {
            out.push(command as u8);
            write(out);
        });
    }

    /// Earlier replies must have been read.
    pub async fn prepare(&mut self, sql: &[u8]) -> Result<PrepareReply> {
        self.queue(Command::COM_STMT_PREPARE, Expected::Text, |out| out.put_slice(sql));
        self.confirm().await?;
        self.next_packet().await?;
        let &[0, i0, i1, i2, i3, c0, c1, p0, p1, ..] = self.channel.packet() else {
            return Err(self.refusal());
        };
        let mut reply = PrepareReply { id: u32::from_le_bytes([i0, i1, i2, i3]), ..Default::default() };
        self.read_columns(u16::from_le_bytes([p0, p1]).into(), &mut reply.parameters).await?;
        self.read_columns(u16::from_le_bytes([c0, c1]).into(), &mut reply.columns).await?;
        self.expected.pop_front();
        Ok(reply)
    }

    pub fn close_statement(&mut self, id: u32) {
        self.channel.put_command(|out| {
            out.push(Command::COM_STMT_CLOSE as u8);
            out.put_u32_le(id);
        });
    }

    async fn read_columns(&mut self, count: usize, columns: &mut Columns) -> Result<()> {
        columns.truncate(0);
        // An EOF packet follows the definitions, if there are any.
        for index in 0..count + usize::from(count > 0) {
            if !self.channel.advance() {
                self.next_packet().await?;
            }
            if wire::is_error(self.channel.packet()) {
                return Err(self.refusal());
            }
            if index < count && columns.push_packet(self.channel.packet()).is_err() {
                return Err(self.lose("malformed column definition"));
            }
        }
        Ok(())
    }

    async fn next_packet(&mut self) -> Result<()> {
        if self.is_broken {
            return Err(self.lose("the connection was lost"));
        }
        while !self.channel.advance() {
            self.receive().await?;
        }
        Ok(())
    }

    fn complete(&mut self, completion: Result<Completion>) -> Result<Completion> {
        let completion = completion.map_err(|_| self.lose("malformed reply"))?;
        self.in_rows = false;
        self.in_transaction = completion.status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
        if !completion.status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS) {
            self.expected.pop_front();
        }
        Ok(completion)
    }

    /// Ends the current reply with the error in the current packet.
    fn refusal(&mut self) -> SqlError {
        let error = SqlError::parse(self.channel.packet());
        self.in_rows = false;
        // An error carries no status, and may have left a transaction open.
        self.in_transaction |= !self.autocommit;
        self.expected.pop_front();
        if FAREWELL_ERRORS.contains(&error.code) {
            return self.lose(&error.text());
        }
        // The server hangs up after these, such as a packet that is too large.
        self.is_broken |= error.state == *b"08S01";
        error
    }

    fn lose_to(&mut self, error: &io::Error) -> SqlError {
        self.lose(&format!("the connection was lost ({error})"))
    }

    fn lose(&mut self, cause: &str) -> SqlError {
        self.is_broken = true;
        SqlError::unreachable(&self.label, cause)
    }
}

impl Drop for Connection {
    /// Without a goodbye the server logs an aborted connection.
    fn drop(&mut self) {
        if !self.is_busy() {
            self.channel.put_command(|out| out.push(Command::COM_QUIT as u8));
            self.channel.start_flush();
        }
    }
}
