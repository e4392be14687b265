//! Tells the manager's commands apart.

use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::show::{backends, clients, process, statements};
use super::table::{Cell, Table, row};
use super::{VERSION, change};
use crate::admin::Proxy;
use crate::config::User;
use crate::execute::{Engine, check_writable};
use crate::sql::{Cursor, Dialect, Scan};
use crate::wire::{ErrorKind, Result, SqlError};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub proxy: &'a std::sync::Arc<Proxy>,
    pub engine: &'a Engine,
    /// `None` for the account that runs the server.
    pub user: Option<&'a User>,
    /// What follows the command's name.
    pub argument: &'a str,
    /// Those of this connection's last change.
    pub warnings: &'a [String],
}

pub enum Answer {
    Done,
    /// Done, with lines for `show warnings`.
    Warned(Vec<String>),
    Rows(Table),
}

type Work = fn(Request<'_>) -> BoxFuture<'_, Result<Answer>>;

enum Action {
    Show(fn(Request<'_>) -> Table),
    /// A `show` that can fail.
    Seek(Work),
    /// Closed to read-only users.
    Change(Work),
}
use Action::{Change, Seek, Show};

/// Each command's usage, with any argument in capitals or brackets, and its description.
#[rustfmt::skip]
const COMMANDS: &[(&str, &str, Action)] = &[
    ("show @@help", "These commands", Show(help)),
    ("show @@version", "The release", Show(|_| Table::new("VERSION", [row![VERSION]]))),
    ("show @@time.current", "The server's clock", Show(|_| process::time(Timestamp::now()))),
    ("show @@time.startup", "When it started", Show(|it| process::time(it.proxy.started))),
    ("show @@server", "Uptime, memory and status", Show(process::server)),
    ("show @@processor", "Traffic and connections", Show(process::processor)),
    ("show @@threadpool", "Threads and their work", Show(process::thread_pool)),
    ("show @@command", "Clients' commands by kind", Show(process::commands)),
    ("show @@cache", "The cache of plans", Show(process::cache)),
    ("show @@sysparam", "System properties", Show(process::parameters)),
    ("show @@database", "Schemas", Show(process::databases)),
    ("show @@databases", "The same", Show(process::databases)),
    ("show @@datanode [where schema = NAME]", "Nodes", Seek(|it| Box::pin(backends::nodes(it)))),
    ("show @@datasource", "Each node's servers", Show(backends::sources)),
    ("show @@datasource.synstatus", "Replication", Show(backends::replication)),
    ("show @@heartbeat", "Each server's health", Show(backends::heartbeats)),
    ("show @@backend", "Connections to servers", Show(backends::connections)),
    ("show @@xa", "Transactions in doubt", Show(backends::doubts)),
    ("show @@connection", "Clients", Show(clients::connections)),
    ("show @@connection.sql", "Running statements", Show(clients::statements)),
    ("show @@session", "Clients that hold connections to servers", Show(clients::sessions)),
    ("show @@sql", "The latest statements", Show(statements::recent)),
    ("show @@sql.slow", "The latest slow statements", Show(statements::slow)),
    ("show @@sql.high", "Statement shapes by frequency", Show(statements::frequent)),
    ("show @@sql.shape", "Statement shapes by cost, with fan-out", Show(statements::shapes)),
    ("show @@sql.sum", "Statements by user", Show(statements::users)),
    ("show @@sql.sum.user", "The same", Show(statements::users)),
    ("show @@sql.sum.table", "Statements by table", Show(statements::tables)),
    ("show warnings", "What the last reload had to say", Show(process::warnings)),
    ("reload @@config", "Put the edited files in force", Change(|it| Box::pin(change::reload(it)))),
    ("reload @@config_all", "The same", Change(|it| Box::pin(change::reload(it)))),
    ("rollback @@config", "Undo the last reload", Change(|it| Box::pin(change::roll_back(it)))),
    ("reload @@sqlslow=MS", "Set the slow-query time", Change(|it| Box::pin(change::set_slow_threshold(it)))),
    ("reload @@user_stat", "Clear the SQL statistics", Change(|it| Box::pin(change::clear_statistics(it)))),
    ("switch @@datasource HOST[:INDEX]", "Change the writer", Change(|it| Box::pin(change::switch(it)))),
    ("stop @@heartbeat HOST:MS", "Pause heartbeats", Change(|it| Box::pin(change::stop_heartbeat(it)))),
    ("kill @@connection ID,...", "Close clients' connections", Change(|it| Box::pin(change::kill(it)))),
    ("offline", "Fail health checks", Change(|it| Box::pin(change::set_offline::<true>(it)))),
    ("online", "Pass them again", Change(|it| Box::pin(change::set_offline::<false>(it)))),
    ("reshard @@start [RATE]", "For the reshard command only", Change(|it| Box::pin(super::reshard::start(it)))),
    ("reshard @@fix", "For verify --fix only", Change(|it| Box::pin(super::reshard::fix(it)))),
    ("reshard @@watch NUMBER", "For both", Change(|it| Box::pin(super::reshard::watch(it)))),
];

impl Request<'_> {
    pub fn sees_sql_of(&self, other: &str) -> bool {
        self.user.is_none_or(|user| user.sees_sql_of(other))
    }

    pub fn sees_schema(&self, name: &str) -> bool {
        self.user.is_none_or(|user| !user.read_only || user.schemas.iter().any(|own| own == name))
    }
}

pub async fn run(request: Request<'_>, sql: &str) -> Result<Answer> {
    let (mut scan, dialect) = (Scan::default(), Dialect::default());
    let source = scan.run(sql.as_bytes(), &dialect, 0);
    if source.rest.is_some() {
        return Err(unsupported());
    }
    let mut cursor = Cursor::new(&source);
    if cursor.sees_any(&["set", "commit"]) || cursor.eat("rollback") && cursor.is_done() {
        return Ok(Answer::Done);
    }
    if cursor.eat("select") {
        return variables(request, cursor).map(Answer::Rows);
    }
    let text = String::from_utf8_lossy(source.span_text(source.all()));
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let found = COMMANDS.iter().find_map(|(usage, _, action)| Some((argument(usage, &text)?, action)));
    match found.ok_or_else(unsupported)? {
        (argument, Show(show)) => Ok(Answer::Rows(show(Request { argument, ..request }))),
        (argument, Seek(seek)) => seek(Request { argument, ..request }).await,
        (argument, Change(change)) => {
            request
                .user
                .map(check_writable)
                .transpose()
                .map_err(|error| SqlError::new(ErrorKind::ER_SPECIFIC_ACCESS_DENIED_ERROR, error.text()))?;
            if !text.starts_with("reshard @@watch") {
                tracing::info!(user = request.user.map(|user| &user.name), command = ?text, "manager command");
            }
            change(Request { argument, ..request }).await
        }
    }
}

/// What follows the command's name in `text`, if that is this command.
fn argument<'a>(usage: &str, text: &'a str) -> Option<&'a str> {
    let head = usage.find(|c: char| c.is_ascii_uppercase() || c == '[');
    let name = usage[..head.unwrap_or(usage.len())].trim_end_matches([' ', '=']);
    let rest = text.split_at_checked(name.len()).filter(|(start, _)| start.eq_ignore_ascii_case(name))?.1;
    (rest.is_empty() || head.is_some() && rest.starts_with([' ', '=']))
        .then(|| rest.trim_start_matches([' ', '=']))
}

/// Mycat's error for a statement that it does not know.
fn unsupported() -> SqlError {
    SqlError::new(ErrorKind::ER_YES, "Unsupported statement")
}

/// What clients and drivers ask as they connect.
fn variables(request: Request<'_>, mut cursor: Cursor<'_>) -> Result<Table> {
    let system = &request.engine.config.system;
    let variable = |cursor: &mut Cursor<'_>| {
        let name =
            String::from_utf8_lossy(cursor.source.span_text(cursor.skip_until(&[",", "limit"]))).into_owned();
        let value: Cell = match name.to_lowercase().replace("@@session.", "@@").as_str() {
            "@@version_comment" => "mycat-rs manager".into(),
            "@@version" => VERSION.into(),
            "@@max_allowed_packet" => system.max_packet_size.into(),
            "@@wait_timeout" => system.idle_timeout.as_secs().max(1).into(),
            "@@auto_increment_increment" | "1" => 1.into(),
            "@@tx_read_only" | "@@transaction_read_only" => 0.into(),
            "@@socket" => Cell::Null,
            _ => return Err(unsupported()),
        };
        Ok((name, value))
    };
    let (names, values): (Vec<String>, Vec<Cell>) = cursor.list(variable)?.into_iter().unzip();
    Ok(Table::new(&names.join(" "), [values]))
}

fn help(_: Request<'_>) -> Table {
    Table::new(
        "STATEMENT DESCRIPTION",
        COMMANDS.iter().map(|(usage, description, _)| row![*usage, *description]),
    )
}
