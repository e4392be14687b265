//! The `COM_STMT_` commands. Each execution is planned as its text with the values written in.

use foldhash::HashMap;

use super::Session;
use super::statement::{Interpreter, Prepared, put_parameter};
use crate::execute::{Sink, Spool, SpoolReader};
use crate::sql::Execution;
use crate::wire::{Bindings, Completion, ErrorKind, Result, SqlError, StatusFlags};

/// MariaDB's clients use it for the statement that they prepared last.
const LATEST: u32 = u32::MAX;
const WANTS_CURSOR: u8 = 1;

#[derive(Default)]
pub struct Statements {
    open: HashMap<u32, Statement>,
    last_id: u32,
    /// The text of the running one.
    sql: Vec<u8>,
    /// Its values, for a backend.
    arguments: Vec<u8>,
}

struct Statement {
    prepared: Prepared,
    bindings: Bindings,
    cursor: Option<Box<SpoolReader>>,
}

impl Statements {
    /// The text of the statement that a command names, for the process list.
    #[inline]
    pub fn shown(&self, argument: &[u8]) -> &[u8] {
        let found = self.split_id(argument).ok().and_then(|(id, _)| self.open.get(&id));
        found.map_or(&[], |statement| &statement.prepared.sql)
    }

    #[inline]
    fn split_id<'a>(&self, argument: &'a [u8]) -> Result<(u32, &'a [u8])> {
        let (id, rest) = argument.split_first_chunk().ok_or_else(SqlError::malformed)?;
        Ok((Some(u32::from_le_bytes(*id)).filter(|&id| id != LATEST).unwrap_or(self.last_id), rest))
    }

    /// The statement that a command names, and the rest of the command.
    fn find<'a>(&mut self, argument: &'a [u8]) -> Result<(&mut Statement, &'a [u8])> {
        let (id, rest) = self.split_id(argument)?;
        Ok((self.open.get_mut(&id).ok_or_else(|| unknown(id))?, rest))
    }

    pub fn close(&mut self, argument: &[u8]) {
        if let Ok((id, _)) = self.split_id(argument) {
            self.open.remove(&id);
        }
    }

    pub fn reset(&mut self, argument: &[u8]) -> Result<()> {
        let (statement, _) = self.find(argument)?;
        statement.bindings.clear_long_data();
        statement.cursor = None;
        Ok(())
    }

    pub fn add_long_data(&mut self, argument: &[u8], limit: usize) {
        if let Ok((statement, piece)) = self.find(argument) {
            statement.bindings.append(piece, statement.prepared.text.count(), limit);
        }
    }
}

impl Statement {
    /// Returns whether `arguments` holds the values.
    #[inline]
    async fn bind(
        &mut self,
        interpreter: &mut Interpreter,
        values: &[u8],
        sql: &mut Vec<u8>,
        arguments: &mut Vec<u8>,
    ) -> Result<bool> {
        if !interpreter.is_current(&self.prepared) {
            Box::pin(interpreter.prepare_again(&mut self.prepared)).await?;
        }
        let (text, dialect) = (&self.prepared.text, &interpreter.executor.state.variables.dialect);
        let mut parameters = self.bindings.read(values, text.count())?;
        sql.clear();
        arguments.clear();
        // Drivers send a LIMIT as text too, which not every server takes.
        let is_passed_on = !text.has_counts() && parameters.pass_on(arguments);
        text.bind(sql, |index, sql| {
            put_parameter(parameters.take(index)?, text.is_count(index), dialect, sql)
        })?;
        Ok(is_passed_on)
    }
}

fn unknown(id: u32) -> SqlError {
    SqlError::new(ErrorKind::ER_UNKNOWN_STMT_HANDLER, format!("Unknown prepared statement handler ({id})"))
}

impl Session {
    pub(super) async fn prepare(&mut self, sql: &[u8]) -> Result<()> {
        let Self { interpreter, statements, responder, .. } = self;
        // A failure leaves no latest statement.
        statements.last_id = statements.last_id % (LATEST - 1) + 1;
        interpreter.check_prepared_limit(statements.open.len())?;
        let (prepared, columns) = match interpreter.prepare(sql).await {
            Ok(described) => described,
            Err(error) => return Err(interpreter.recover_from(error).await),
        };
        let count = u16::try_from(prepared.text.count()).map_err(|_| {
            SqlError::new(ErrorKind::ER_PS_MANY_PARAM, "Prepared statement contains too many placeholders")
        })?;
        responder.describe_statement(statements.last_id, count, &columns);
        let statement = Statement { prepared, bindings: Bindings::default(), cursor: None };
        statements.open.insert(statements.last_id, statement);
        Ok(())
    }

    #[inline]
    pub(super) async fn execute(&mut self, argument: &[u8]) -> Result<()> {
        let Self { interpreter, statements, responder, scan, .. } = self;
        let (id, &[flags, _, _, _, _, ref values @ ..]) = statements.split_id(argument)? else {
            return Err(SqlError::malformed());
        };
        let Statements { open, sql, arguments, .. } = statements;
        let statement = open.get_mut(&id).ok_or_else(|| unknown(id))?;
        statement.cursor = None;
        let left_schema = interpreter.enter_schema_of(&statement.prepared)?;
        let bound = statement.bind(interpreter, values, sql, arguments).await;
        statement.bindings.clear_long_data();
        let limit = interpreter.executor.engine.config.system.max_gather_bytes;
        let mut spool =
            (flags & WANTS_CURSOR != 0 && statement.prepared.is_query).then(|| Box::new(Spool::new(limit)));
        responder.use_binary_rows();
        let sink: &mut dyn Sink = if let Some(spool) = &mut spool { &mut **spool } else { responder };
        let Prepared { marked, text, mode, .. } = &statement.prepared;
        let execution = Execution { statement: marked, count: text.count(), arguments };
        let outcome = match bound {
            Ok(is_passed_on) => {
                interpreter.run_first(sql, scan, is_passed_on.then_some(&execution), false, *mode, sink).await
            }
            Err(error) => Err(Box::pin(interpreter.recover_from(error)).await),
        };
        if sql.capacity() > super::KEPT_BUFFER {
            *sql = Vec::new();
            scan.trim();
        }
        left_schema.map(|name| interpreter.use_schema(&name)).transpose()?;
        let (completion, _) = outcome?;
        match spool.map(|spool| spool.into_reader()).transpose()?.filter(|rows| !rows.columns.is_empty()) {
            Some(rows) => {
                responder.open_cursor(&rows.columns, interpreter.conclude(Ok(completion), true)?);
                statement.cursor = Some(Box::new(rows));
            }
            None => self.respond(Ok(completion), false),
        }
        Ok(())
    }

    pub(super) async fn fetch(&mut self, argument: &[u8]) -> Result<()> {
        let (statement, count) = self.statements.find(argument)?;
        let count = u32::from_le_bytes(*count.first_chunk().ok_or_else(SqlError::malformed)?);
        let mut rows = statement.cursor.take().ok_or_else(|| {
            SqlError::new(ErrorKind::ER_STMT_HAS_NO_OPEN_CURSOR, "The statement has no open cursor")
        })?;
        self.responder.resume_rows(&rows.columns);
        let mut sent = 0;
        while sent < count && rows.advance()? {
            sent += 1;
            if self.responder.row(rows.row())? {
                self.responder.flush().await?;
            }
        }
        statement.cursor = (sent == count).then_some(rows);
        let progress = match statement.cursor {
            Some(_) => StatusFlags::SERVER_STATUS_CURSOR_EXISTS,
            None => StatusFlags::SERVER_STATUS_LAST_ROW_SENT,
        };
        let status = self.interpreter.status() | progress;
        self.responder.complete(Completion { status, ..Completion::default() }, false);
        Ok(())
    }
}
