//! One statement on one connection: its reply goes to the client, and its effects to the session.

use std::sync::Arc;

use super::output::Output;
use super::{Diagnostic, Flavour, Job, Mode, State, user_variable_key};
use crate::backend::{Connection, Reply, Step};
use crate::plan::Effects;
use crate::sql::literal::portable_string;
use crate::wire::{Cells, Column, Completion, Result, SqlError, ValueClass};

/// Sends a statement that has these effects.
#[inline]
pub(super) async fn send(
    connection: &mut Connection,
    state: &State,
    effects: &Effects,
    mode: Mode,
    flavour: Flavour,
    write: impl FnOnce(&mut Vec<u8>),
) -> Result<()> {
    if !effects.assigned_variables.is_empty() {
        // Whatever happens next, the connection no longer holds these variables' known values.
        let unknown =
            effects.assigned_variables.iter().map(|name| (user_variable_key(name), Some("?".to_owned())));
        connection.assume(&Arc::new(state.variables.settings(flavour).with(unknown)));
    }
    if effects.sets_insert_id {
        connection.send_quietly(&format!("DO LAST_INSERT_ID({})", state.last_insert_id));
    }
    if mode.is_exact {
        let mut sql = Vec::new();
        write(&mut sql);
        return Box::pin(connection.send_exact(&sql)).await;
    }
    connection.send_with(write);
    Ok(())
}

/// Sends the client's prepared statement as one, if it is one and the connection can keep it.
/// `write` must keep each `?` once, and in its order.
#[inline]
pub(super) async fn send_prepared(
    connection: &mut Connection,
    job: Job<'_>,
    write: impl FnOnce(Job<'_>, &mut Vec<u8>),
) -> Result<bool> {
    let Some((id, arguments)) = keep_prepared(connection, job, write).await? else { return Ok(false) };
    connection.send_prepared(id, |out| out.extend_from_slice(arguments));
    Ok(true)
}

/// The same without sending: the statement's id there, and its arguments.
#[inline]
pub(super) async fn keep_prepared<'j>(
    connection: &mut Connection,
    job: Job<'j>,
    write: impl FnOnce(Job<'_>, &mut Vec<u8>),
) -> Result<Option<(u32, &'j [u8])>> {
    // A server fixes the types of variables when it prepares.
    let is_plain = |effects: &Effects| !effects.changes_session() && effects.read_variables.is_empty();
    let Some(execution) = job.source.execution.filter(|_| is_plain(&job.plan.effects)) else {
        return Ok(None);
    };
    let source = &execution.statement.in_place_of(job.source);
    let id = connection.keep_prepared(execution.count, |sql| write(Job { source, ..job }, sql)).await?;
    Ok(id.map(|id| (id, execution.arguments)))
}

/// Passes the next reply on, at the pace of its reader.
#[inline]
pub(super) async fn forward<R>(
    connection: &mut Connection,
    output: &mut Output<'_>,
    rename: R,
) -> Result<Completion>
where
    R: for<'c> Rename<'c>,
{
    if let Reply::Done(completion) = connection.reply().await? {
        return Ok(completion);
    }
    output.columns(connection.columns().iter().map(|column| rename.apply(column)))?;
    loop {
        match connection.step()? {
            Step::Row if output.row(connection.row())? => output.sink.flush().await?,
            Step::Row => {}
            Step::End(completion) => return Ok(completion),
            Step::Wait => connection.receive().await?,
        }
    }
}

/// Gives a backend's columns the names that the client knows.
pub(super) trait Rename<'c> {
    fn apply(&'c self, column: Column<'c>) -> Column<'c>;
}

impl<'c> Rename<'c> for Job<'_> {
    #[inline]
    fn apply(&'c self, column: Column<'c>) -> Column<'c> {
        super::output::logical_column(self.plan, column)
    }
}

/// Reads back what the statement just completed has left in the connection.
#[inline]
pub(super) async fn absorb(
    connection: &mut Connection,
    state: &mut State,
    effects: &Effects,
    completion: &Completion,
) -> Result<()> {
    if effects.counts_found_rows {
        state.found_rows = Box::pin(number(connection, "SELECT FOUND_ROWS()")).await?;
    }
    if completion.warnings > 0 {
        state.add_diagnostics(completion.warnings.into(), Box::pin(fetch_warnings(connection)).await?);
    }
    if effects.sets_insert_id {
        state.last_insert_id = Box::pin(number(connection, "SELECT LAST_INSERT_ID()")).await?;
    }
    if !effects.assigned_variables.is_empty() {
        Box::pin(state.capture_variables(connection, &effects.assigned_variables)).await?;
    }
    Ok(())
}

pub(super) async fn number(connection: &mut Connection, sql: &str) -> Result<u64> {
    connection.send(sql);
    let cell = connection.rows().await?.pop().and_then(|mut row| row.pop()).flatten();
    cell.and_then(|digits| String::from_utf8_lossy(&digits).parse().ok()).ok_or_else(SqlError::malformed)
}

/// Those of the statement just answered. If a reply is due, it must be to a `SHOW WARNINGS`.
pub async fn fetch_warnings(connection: &mut Connection) -> Result<Vec<Diagnostic>> {
    if !connection.is_busy() {
        connection.send("SHOW WARNINGS");
    }
    let diagnostic = |row: Vec<Option<Vec<u8>>>| {
        let [level, code, message] = <[_; 3]>::try_from(row).ok()?;
        Some(Diagnostic {
            level: level?,
            code: String::from_utf8_lossy(&code?).parse().ok()?,
            message: message?,
        })
    };
    Ok(connection.rows().await?.into_iter().filter_map(diagnostic).collect())
}

impl State {
    /// Takes these user variables, with their types, from the connection into the session.
    pub async fn capture_variables(&mut self, connection: &mut Connection, names: &[String]) -> Result<()> {
        let keys: Vec<String> = names.iter().map(|name| user_variable_key(name)).collect();
        let cells: Vec<String> =
            keys.iter().map(|key| format!("{key}, COLLATION({key}), HEX({key})")).collect();
        connection.send(self.variables.dialect.charset.encode(&format!("SELECT {}", cells.join(", "))));
        connection.reply().await?;
        let (columns, mut values) = (connection.columns().clone(), Vec::new());
        let read = |row: &[u8]| {
            let cells: Vec<_> = Cells::of(row).map(|cell| cell.map(String::from_utf8_lossy)).collect();
            for (column, cells) in columns.iter().step_by(3).zip(cells.chunks(3)) {
                values.push(match (column.class(), cells) {
                    (ValueClass::Integer, [Some(number), ..]) if column.is_unsigned() => {
                        format!("CAST({number} AS UNSIGNED)")
                    }
                    (ValueClass::Decimal, [Some(number), ..]) if !number.contains('.') => {
                        format!("{number}.")
                    }
                    (ValueClass::Double, [Some(number), ..]) if !number.contains('e') => {
                        format!("{number}e0")
                    }
                    (ValueClass::Integer | ValueClass::Decimal | ValueClass::Double, [Some(number), ..]) => {
                        number.to_string()
                    }
                    (_, [Some(_), Some(collation), Some(digits)]) => {
                        let bytes = hex::decode(digits.as_bytes()).map_err(|_| SqlError::malformed())?;
                        let charset = collation.split('_').next().unwrap_or_default();
                        format!("{} COLLATE `{collation}`", portable_string(&bytes, charset))
                    }
                    _ => "NULL".to_owned(),
                });
            }
            Ok(())
        };
        connection.each_row(read).await?;
        self.variables.set(keys.into_iter().zip(values.into_iter().map(Some)))
    }
}
