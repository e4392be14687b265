//! Checking and describing a statement that will run later, for the protocol and for `PREPARE`.

use super::parameters::Parameterized;
use super::{Interpreter, PLANNED};
use crate::execute::{Collected, Mode, schema_for};
use crate::sql::{self, Cursor, Dialect, Marked, Scan};
use crate::wire::{Columns, ErrorKind, Result, SqlError};

pub struct Prepared {
    /// As the client sent it.
    pub sql: Vec<u8>,
    pub text: Parameterized,
    pub marked: Marked,
    pub mode: Mode,
    /// Whether its result could be read through a cursor.
    pub is_query: bool,
    /// It stays with the schema that it was prepared in.
    pub schema: Option<String>,
    dialect: Dialect,
    /// Of the configuration and of the catalog.
    generation: (u64, u64),
}

impl Interpreter {
    /// `open` is how many statements of its kind the session already has.
    pub fn check_prepared_limit(&self, open: usize) -> Result<()> {
        let limit = self.executor.engine.config.system.max_prepared_statements;
        let message =
            || format!("Can't create more than {limit} prepared statements; see maxPreparedStmtCount");
        if open < limit {
            Ok(())
        } else {
            Err(SqlError::new(ErrorKind::ER_MAX_PREPARED_STMT_COUNT_REACHED, message()))
        }
    }

    /// As a server does at this point, it finds faulty syntax and missing tables and columns.
    pub async fn prepare(&mut self, sql: &[u8]) -> Result<(Prepared, Columns)> {
        let (dialect, generation) = (self.executor.state.variables.dialect, self.generation());
        let (text, mut marked) = (Parameterized::new(sql, &dialect)?, Vec::new());
        text.bind(&mut marked, |_, sql| {
            sql.push(b'?');
            Ok(())
        })?;
        let (mut scan, mut described) = (Scan::default(), Collected::default());
        let source = scan.run(sql::split_hint(&marked).map_or(&marked, |(_, rest)| rest), &dialect, 0);
        let first = Cursor::new(&source);
        if !can_be_prepared(first) {
            let message = "This command is not supported in the prepared statement protocol yet";
            return Err(SqlError::new(ErrorKind::ER_UNSUPPORTED_PS, message));
        }
        if first.sees_any(&PLANNED) {
            self.run_with_hint(&marked, Mode { describes: true, ..Mode::default() }, &mut described).await?;
        } else if !first.sees_any(&["explain", "explain2"]) {
            let verdict = self.executor.syntax_verdict(&source, source.syntax_error(0)).await;
            self.executor.links.release().await;
            if verdict.is(ErrorKind::ER_PARSE_ERROR) {
                return Err(verdict);
            }
        }
        let columns = described.columns;
        let is_query = first.sees_any(&["select", "with", "(", "table", "values"]);
        let is_exact = match columns.is_empty() {
            true => is_query || first.sees("call"),
            false => columns.iter().any(|column| column.is_rounded_in_text()),
        };
        let schema = self.executor.state.schema.as_ref().map(|schema| schema.name.clone());
        let mode = Mode { is_exact, ..Mode::default() };
        let marked = Marked::of(&source);
        Ok((
            Prepared { sql: sql.to_vec(), text, marked, mode, is_query, schema, dialect, generation },
            columns,
        ))
    }

    #[inline]
    fn generation(&self) -> (u64, u64) {
        (self.executor.engine.generation, self.executor.engine.catalog.generation())
    }

    /// Whether it can run as it is: not after DDL, nor once the session reads SQL otherwise.
    #[inline]
    pub fn is_current(&self, prepared: &Prepared) -> bool {
        prepared.dialect == self.executor.state.variables.dialect && prepared.generation == self.generation()
    }

    pub async fn prepare_again(&mut self, prepared: &mut Prepared) -> Result<()> {
        let charset = self.executor.state.variables.dialect.charset;
        let sql = match charset == prepared.dialect.charset {
            true => prepared.sql.clone(),
            false => charset.encode(&prepared.dialect.charset.decode(&prepared.sql)).into_owned(),
        };
        let (fresh, _) = self.prepare(&sql).await?;
        if fresh.text.count() != prepared.text.count() {
            let message = "Prepared statement needs to be re-prepared";
            return Err(SqlError::new(ErrorKind::ER_NEED_REPREPARE, message));
        }
        *prepared = fresh;
        Ok(())
    }

    /// Selects the statement's schema if the session has since chosen another, whose name it returns.
    #[inline]
    pub fn enter_schema_of(&mut self, prepared: &Prepared) -> Result<Option<String>> {
        let state = &mut self.executor.state;
        match (&prepared.schema, &state.schema) {
            (Some(wanted), Some(current)) if *wanted != current.name => {
                let schema = schema_for(&self.executor.engine, &state.user, wanted)?;
                Ok(state.schema.replace(schema).map(|left| left.name.clone()))
            }
            _ => Ok(None),
        }
    }
}

/// A prepared statement that could execute another could execute itself, without end.
fn can_be_prepared(mut cursor: Cursor<'_>) -> bool {
    if cursor.eat("set statement") {
        cursor.skip_until(&["for"]);
        cursor.eat("for");
    }
    !cursor.sees_any(&["prepare", "execute", "deallocate", "load"])
}
