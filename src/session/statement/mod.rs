//! Tells statements apart. Queries and writes go to the executor; the rest are handled here.

mod call;
mod ddl;
mod explain;
mod hint;
mod load;
mod lock;
mod named;
mod parameters;
mod prepare;
mod processes;
mod set;
mod show;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;

pub use self::parameters::put_parameter;
pub use self::prepare::Prepared;
use crate::config::Forbidden;
use crate::execute::{Discard, Executor, Mode, Sink, check_blacklist, schema_for};
use crate::sql::{self, Cursor, Execution, Scan, Scanned, Span};
use crate::transaction::Activities;
use crate::wire::{Completion, ErrorKind, Result, SqlError, StatusFlags};

/// The first words of the statements that have plans.
const PLANNED: [&str; 9] =
    ["select", "insert", "update", "delete", "replace", "with", "(", "table", "values"];

pub struct Interpreter {
    pub executor: Executor,
    pub activities: Arc<Activities>,
    /// From `PREPARE name`, by lower-case name.
    named: HashMap<String, Prepared>,
}

/// How a statement ended, and where the next one starts if the text has another.
type Ran = (Completion, Option<usize>);

impl Interpreter {
    pub fn new(mut executor: Executor, activities: Arc<Activities>) -> Self {
        executor.state.sessions = Arc::downgrade(&activities);
        Self { executor, activities, named: HashMap::new() }
    }

    /// Runs the first statement of `sql`.
    #[inline]
    pub async fn run_first(
        &mut self,
        sql: &[u8],
        scan: &mut Scan,
        execution: Option<&Execution<'_>>,
        allows_several: bool,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Ran> {
        let state = &mut self.executor.state;
        state.in_transaction = self.executor.links.in_transaction();
        let (dialect, hinted) = (state.variables.dialect, sql::split_hint(sql));
        let mut source = scan.run(hinted.as_ref().map_or(sql, |(_, rest)| rest), &dialect, state.salt());
        source.execution = execution.filter(|each| each.statement.matches(&source));
        let rest = source.rest.map(|rest| sql.len() - rest.len());
        let has = |each| match each {
            Forbidden::MultiStatement => rest.is_some(),
            Forbidden::Comment => source.has_comment,
            _ => false,
        };
        let outcome = match (check_blacklist(&self.executor.engine, has), &hinted) {
            (Err(error), _) => Err(error),
            _ if rest.is_some() && !allows_several => Err(source.syntax_error(source.tokens.len())),
            (_, Some((hint, _))) => Box::pin(self.run_hinted(hint, &source, mode, sink)).await,
            (_, None) => self.dispatch(&source, mode, sink).await,
        };
        match outcome {
            Ok(completion) => Ok((completion, rest)),
            Err(error) => Err(Box::pin(self.recover_from(error)).await),
        }
    }

    /// Puts the session's connections in order after a failure, and returns the error to report.
    pub async fn recover_from(&mut self, error: SqlError) -> SqlError {
        let error = self.executor.links.after_failure(error).await;
        self.executor.links.release().await;
        error
    }

    /// Records a statement's outcome in the session, and puts the session's status in it.
    #[inline]
    pub fn conclude(&mut self, outcome: Result<Completion>, has_rows: bool) -> Result<Completion> {
        self.executor.leave_transit();
        let outcome =
            outcome.map_err(|error| error.encoded(|text| self.executor.results_charset().encode(text)));
        let state = &mut self.executor.state;
        (state.row_count, state.usage.has_failed) = (-1, outcome.is_err());
        if !self.executor.links.in_transaction() {
            state.lock_seat.leave();
        }
        let mut completion = outcome.inspect_err(|error| {
            state.clear_diagnostics();
            state.warn("Error", error);
        })?;
        if !has_rows {
            (state.row_count, state.usage.rows) = (completion.affected as i64, completion.affected);
        }
        completion.warnings = state.warning_count.min(u16::MAX.into()) as u16;
        completion.status = self.status();
        Ok(completion)
    }

    #[inline]
    pub fn status(&self) -> StatusFlags {
        let (state, transaction) = (&self.executor.state, self.executor.links.characteristics());
        let mut status = StatusFlags::empty();
        status.set(StatusFlags::SERVER_STATUS_AUTOCOMMIT, state.autocommit);
        status.set(StatusFlags::SERVER_STATUS_IN_TRANS, transaction.is_some());
        status.set(
            StatusFlags::SERVER_STATUS_IN_TRANS_READONLY,
            transaction.is_some_and(|each| each.is_read_only),
        );
        status
            .set(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES, !state.variables.dialect.backslash_escapes);
        status
    }

    /// Scans and runs one statement that stands for the client's, such as the one behind a hint.
    fn run_again<'a>(
        &'a mut self,
        sql: &'a [u8],
        mode: Mode,
        sink: &'a mut dyn Sink,
    ) -> BoxFuture<'a, Result<Completion>> {
        Box::pin(async move {
            let (mut scan, dialect) = (Scan::default(), self.executor.state.variables.dialect);
            let source = scan.run(sql, &dialect, self.executor.state.salt());
            match source.rest {
                Some(_) => Err(source.syntax_error(source.tokens.len())),
                None => self.dispatch(&source, mode, sink).await,
            }
        })
    }

    #[inline]
    async fn dispatch(
        &mut self,
        source: &Scanned<'_>,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        if !(source.has_code_comment || source.has_invalid_token) && Cursor::new(source).sees_any(&PLANNED) {
            return self.executor.run(source, mode, sink).await;
        }
        let completion = Box::pin(self.dispatch_unplanned(source, mode, sink)).await?;
        self.executor.links.release().await;
        Ok(completion)
    }

    async fn dispatch_unplanned(
        &mut self,
        source: &Scanned<'_>,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        if source.has_code_comment {
            let flat = sql::flatten_comments(source.span_text(source.all()), source.dialect)
                .ok_or_else(|| source.syntax_error(0))?;
            if flat.trim_ascii().is_empty() {
                return Ok(Completion::default());
            }
            return self.run_again(&flat, mode, sink).await;
        }
        if source.has_invalid_token {
            return Err(source.syntax_error(
                source.tokens.iter().position(|token| token.kind == sql::Kind::Invalid).unwrap_or(0),
            ));
        }
        let mut cursor = Cursor::new(source);
        if cursor.is_done() {
            let empty = SqlError::new(ErrorKind::ER_EMPTY_QUERY, "Query was empty");
            return if source.has_comment { Ok(Completion::default()) } else { Err(empty) };
        }
        if !cursor.sees_any(&["show warnings", "show errors", "show count"]) {
            self.executor.state.clear_diagnostics();
        }
        check_blacklist(&self.executor.engine, |each| each == blacklist_trait(&cursor))?;
        let verb = String::from_utf8_lossy(source.text(0)).to_lowercase();
        let outcome = match verb.as_str() {
            "begin" | "start" | "commit" | "rollback" | "savepoint" | "release" => {
                self.control_transaction(cursor).await
            }
            "set" if cursor.sees("set statement") => {
                return self.run_with_variables(cursor, mode, sink).await;
            }
            "set" => self.set(cursor).await,
            "call" => return self.call(cursor, mode, sink).await,
            "load" => return self.load(cursor, sink).await,
            "kill" => self.kill_statement(cursor).await,
            "show" if cursor.sees_any(&["show processlist", "show full processlist"]) => {
                return self.list_processes(source.is_word(1, "full"), sink);
            }
            "create" | "alter" | "drop" | "truncate" | "rename" | "analyze" | "optimize" | "check"
            | "repair" | "checksum"
                if !cursor.sees("drop prepare") =>
            {
                return self.define(cursor, mode, sink).await;
            }
            "prepare" | "execute" | "deallocate" | "drop" => {
                return self.named_statement(cursor, mode, sink).await;
            }
            "explain" | "explain2" | "describe" | "desc" => return self.explain(cursor, mode, sink).await,
            "lock" | "unlock" => self.lock(cursor).await,
            "flush" => self.flush(cursor).await,
            "show" => return self.show(cursor, mode, sink).await,
            "use" => {
                cursor.at += 1;
                let name = cursor.name()?;
                cursor.expect_end().and_then(|()| self.use_schema(&name))
            }
            "do" => {
                let sql = [b"SELECT ", source.span_text(Span::new(1, source.tokens.len()))].concat();
                self.executor.run_sql(&sql, Mode::default(), &mut Discard).await.map(drop)
            }
            _ => Err(source.syntax_error(0)),
        };
        match outcome {
            Err(error) if error.is(ErrorKind::ER_PARSE_ERROR) => {
                Err(self.executor.syntax_verdict(source, error).await)
            }
            other => other.map(|()| Completion::default()),
        }
    }

    pub fn use_schema(&mut self, name: &str) -> Result<()> {
        let Executor { engine, state, links } = &mut self.executor;
        let schema = schema_for(engine, &state.user, name)?;
        links.activity().status().schema = Some(schema.name.clone());
        state.schema = Some(schema);
        Ok(())
    }
}

/// The blacklist's name for a statement that has no plan.
fn blacklist_trait(cursor: &Cursor<'_>) -> Forbidden {
    let traits: [(&[&str], Forbidden); 14] = [
        (&["truncate"], Forbidden::Truncate),
        (
            &[
                "create table",
                "create temporary table",
                "create or replace table",
                "create view",
                "create index",
                "create unique index",
            ],
            Forbidden::CreateTable,
        ),
        (&["alter table", "alter online", "alter ignore"], Forbidden::AlterTable),
        (&["drop table", "drop tables", "drop temporary", "drop view", "drop index"], Forbidden::DropTable),
        (&["rename"], Forbidden::RenameTable),
        (&["lock", "unlock"], Forbidden::LockTable),
        (&["call"], Forbidden::Call),
        (&["set"], Forbidden::Set),
        (&["show"], Forbidden::Show),
        (&["describe", "desc", "explain", "explain2"], Forbidden::Describe),
        (&["use"], Forbidden::Use),
        (&["begin", "start transaction", "savepoint", "release"], Forbidden::Begin),
        (&["commit"], Forbidden::Commit),
        (&["rollback"], Forbidden::Rollback),
    ];
    traits
        .iter()
        .find(|(phrases, _)| cursor.sees_any(phrases))
        .map_or(Forbidden::OtherStatement, |(_, found)| *found)
}
