//! SET. A backend checks each value, and the session keeps it as that backend prints it.

mod syntax;

use std::sync::Arc;

use self::syntax::{Assignment, Target, assignment, refuse_global};
use super::Interpreter;
use crate::backend::isolation_named;
use crate::execute::{Collected, Discard, Executor, Flavour, Mode, Sink, fetch_warnings};
use crate::sql::Cursor;
use crate::sql::literal::portable_string;
use crate::transaction::Use;
use crate::wire::{Completion, ErrorKind, Result, SqlError, ValueClass};

const CHARSET_VARIABLES: [&str; 3] =
    ["character_set_client", "character_set_results", "collation_connection"];
/// These would change the protocol, or apply to one backend statement only.
const REFUSED_VARIABLES: [&str; 11] = [
    "insert_id",
    "rand_seed1",
    "rand_seed2",
    "wsrep_gtid_seq_no",
    "gtid_next",
    "gtid_seq_no",
    "pseudo_thread_id",
    "pseudo_slave_mode",
    "pseudo_replica_mode",
    "resultset_metadata",
    "completion_type",
];
const ISOLATION_PHRASES: [&str; 4] =
    ["read uncommitted", "read committed", "repeatable read", "serializable"];

fn is_for_one_statement(name: &str) -> bool {
    let lasting =
        ["autocommit", "last_insert_id", "identity", "character_set_", "collation_", "tx_", "transaction_"];
    !lasting.iter().any(|start| name.starts_with(start))
}

/// A value without quotes, introducer or letter case.
fn bare(value: &[u8]) -> String {
    let text = String::from_utf8_lossy(value).to_lowercase();
    text.split(['\'', '"']).nth(1).unwrap_or(&text).to_owned()
}

fn wrong_value(name: &str, value: &[u8]) -> SqlError {
    SqlError::new(
        ErrorKind::ER_WRONG_VALUE_FOR_VAR,
        format!("Variable '{name}' can't be set to the value of '{}'", bare(value)),
    )
}

impl Interpreter {
    pub(super) async fn set(&mut self, mut cursor: Cursor<'_>) -> Result<()> {
        cursor.at += 1;
        if cursor.sees_any(&["password", "role", "default role", "resource group"]) {
            return Err(cursor.error());
        }
        match cursor.eat_any(&[
            "global transaction",
            "session transaction",
            "local transaction",
            "transaction",
        ]) {
            Some("global transaction") => return Err(refuse_global()),
            Some(scope) => return self.set_transaction(cursor, scope != "transaction").await,
            None => {}
        }
        // Old drivers write it.
        if !cursor.sees("option =") {
            cursor.eat("option");
        }
        let assignments = cursor.list(|each| assignment(each, &[","]))?;
        cursor.expect_end()?;
        self.assign(assignments).await
    }

    /// MariaDB's `SET STATEMENT ... FOR`, by which its drivers limit a statement's time and rows.
    pub(super) async fn run_with_variables(
        &mut self,
        mut cursor: Cursor<'_>,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        cursor.at += 2;
        let assignments = cursor.list(|each| assignment(each, &[",", "for"]))?;
        cursor.expect("for")?;
        let (state, mut earlier) = (&self.executor.state, Vec::new());
        for each in &assignments {
            match &each.target {
                Target::System(name) if !cursor.sees("set") && is_for_one_statement(name) => {
                    earlier.push((name.clone(), state.variables.get(name).map(str::to_owned)));
                }
                _ => return Err(SqlError::unsupported("this SET STATEMENT")),
            }
        }
        let select_limit = state.select_limit;
        let outcome = match self.assign(assignments).await {
            Ok(()) => self.run_again(cursor.source.span_text(cursor.rest()), mode, sink).await,
            Err(error) => Err(error),
        };
        self.executor.state.select_limit = select_limit;
        self.executor.state.variables.set(earlier).and(outcome)
    }

    async fn assign(&mut self, mut assignments: Vec<Assignment>) -> Result<()> {
        // Every value is taken before any is assigned.
        for (index, each) in assignments.iter_mut().enumerate().filter(|(_, each)| !each.is_plain) {
            let may_read_earlier = index > 0 && each.value.contains(&b'@');
            if may_read_earlier || !matches!(each.target, Target::User(_)) {
                each.value = self.literal_of(&each.value).await?;
            }
        }
        let (mut names, mut values, mut on_backend) = (Vec::new(), Vec::new(), Vec::new());
        for each in assignments {
            match each.target {
                Target::User(name) => {
                    names.push(name);
                    values.push(each.value);
                }
                Target::System(ref name) if self.set_own(name, &each.value).await? => {}
                Target::PurgedGtids => {
                    self.pass_over("gtid_purged is not set: a schema has no single history")
                }
                _ => on_backend.push(each),
            }
        }
        if !names.is_empty() {
            let sql =
                [b"SELECT (", &values.join(&b"), ("[..])[..], b") INTO ", &names.join(&b", "[..])].concat();
            self.executor.run_sql(&sql, Mode::default(), &mut Discard).await?;
        }
        if on_backend.is_empty() { Ok(()) } else { self.set_on_backend(&on_backend).await }
    }

    /// Evaluates one of the client's expressions, under the client's access rules.
    pub(super) async fn literal_of(&mut self, expression: &[u8]) -> Result<Vec<u8>> {
        let (sql, mut result) =
            ([b"SELECT (", expression, b") AS v LIMIT 1"].concat(), crate::execute::Collected::default());
        self.executor.run_sql(&sql, Mode { is_raw: true, ..Mode::default() }, &mut result).await?;
        let (column, cell) = result.first_row().next().ok_or_else(SqlError::malformed)?;
        let (variables, mut literal) = (&self.executor.state.variables, Vec::new());
        crate::execute::put_literal(&column, cell, &variables.info, &variables.dialect, &mut literal)
            .map(|()| literal)
    }

    /// Sets a variable that only the proxy holds, and returns whether it was one.
    async fn set_own(&mut self, name: &str, value: &[u8]) -> Result<bool> {
        let Executor { state, links, .. } = &mut self.executor;
        let text = bare(value);
        let number = || text.parse::<u64>().map_err(|_| wrong_value(name, value));
        match name {
            "autocommit" => {
                let is_on = ["1", "on", "true", "default"].contains(&text.as_str());
                if !is_on && !["0", "off", "false"].contains(&text.as_str()) {
                    return Err(wrong_value(name, value));
                }
                if is_on && !state.autocommit {
                    links.commit().await?;
                }
                state.autocommit = is_on;
            }
            "sql_select_limit" if text == "default" => state.select_limit = None,
            "sql_select_limit" => state.select_limit = Some(number()?).filter(|&limit| limit != u64::MAX),
            "last_insert_id" | "identity" => state.last_insert_id = number()?,
            // Mycat's switch for atomic commit, which is always on.
            "xa" => {}
            "completion_type" if ["0", "no_chain", "default"].contains(&text.as_str()) => {}
            "sql_log_bin" if ["1", "on", "true", "default"].contains(&text.as_str()) => {}
            // Dumps ask for this. A standby would then lack the rows when it took over.
            "sql_log_bin" if ["0", "off", "false"].contains(&text.as_str()) => {
                self.pass_over("sql_log_bin stays on: writes through mycat-rs always reach the replicas")
            }
            "sql_log_bin" => return Err(wrong_value(name, value)),
            _ if REFUSED_VARIABLES.contains(&name) => {
                return Err(SqlError::unsupported(format_args!("setting {name}")));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn pass_over(&mut self, reason: &str) {
        self.executor.state.warn("Warning", &SqlError::new(ErrorKind::ER_NOT_SUPPORTED_YET, reason));
    }

    async fn set_on_backend(&mut self, assignments: &[Assignment]) -> Result<()> {
        let (mut statement, mut read_back, mut changes) = (Vec::new(), Vec::<&str>::new(), Vec::new());
        for Assignment { target, value, .. } in assignments {
            statement.extend_from_slice(if statement.is_empty() { b"SET " } else { b", " });
            if let Target::System(name) = target {
                statement.extend_from_slice(format!("SESSION {name} = ").as_bytes());
            }
            statement.extend_from_slice(value);
            let is_default = value.eq_ignore_ascii_case(b"default");
            match target {
                Target::System(name) if name == "character_set_connection" => {
                    read_back.push("collation_connection")
                }
                Target::System(name)
                    if is_default && name != "sql_mode" && !CHARSET_VARIABLES.contains(&name.as_str()) =>
                {
                    changes.push((name.clone(), None));
                }
                Target::System(name) => read_back.push(name),
                _ => read_back.extend(CHARSET_VARIABLES),
            }
        }
        let host = self.executor.home_host();
        let Executor { engine, state, links } = &mut self.executor;
        let link = links.open(host, &state.setup(engine, host, Flavour::default()), Use::Aside).await?;
        let connection = links.connection(link);
        let touched =
            read_back.iter().map(|&name| name.to_owned()).chain(changes.iter().map(|(name, _)| name.clone()));
        // A failed SET changes nothing, and a name that the server does not know must not be replayed.
        let completion = connection.execute(statement).await?;
        let unknown = connection.settings().with(touched.map(|name| (name, Some("?".to_owned()))));
        connection.assume(&Arc::new(unknown));
        if completion.warnings > 0 {
            state.add_diagnostics(completion.warnings.into(), fetch_warnings(connection).await?);
        }
        let cells: Vec<String> = read_back
            .iter()
            .map(|name| format!("@@session.{name}, CAST(@@session.{name} AS BINARY)"))
            .collect();
        connection.send(format!("SELECT {}", [&cells[..], &["1".to_owned()]].concat().join(", ")));
        let (printed, _) = Collected::read(connection).await?;
        let cells: Vec<_> = printed.first_row().collect();
        for (name, pair) in read_back.iter().zip(cells.chunks_exact(2)) {
            let value = match (pair[0].0.class(), pair[1].1.map(String::from_utf8_lossy)) {
                (_, None) => "NULL".to_owned(),
                (ValueClass::Integer | ValueClass::Decimal | ValueClass::Double, Some(number)) => {
                    number.into_owned()
                }
                (_, Some(text))
                    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"'\\".contains(&byte)) =>
                {
                    format!("'{text}'")
                }
                (_, Some(text)) => portable_string(text.as_bytes(), "utf8mb4"),
            };
            changes.push((canonical_name(name, &state.variables.info), Some(value)));
        }
        state.variables.set(changes)
    }

    async fn set_transaction(&mut self, mut cursor: Cursor<'_>, is_for_session: bool) -> Result<()> {
        let characteristic = |cursor: &mut Cursor<'_>| {
            let phrases: &[&str] =
                if cursor.eat("isolation level") { &ISOLATION_PHRASES } else { &["read only", "read write"] };
            cursor.eat_any(phrases).ok_or_else(|| cursor.error())
        };
        let phrases = cursor.list(characteristic)?;
        cursor.expect_end()?;
        let isolation = phrases.iter().find_map(|phrase| isolation_named(phrase));
        let is_read_only = phrases
            .iter()
            .find(|phrase| isolation_named(phrase).is_none())
            .map(|phrase| *phrase == "read only");
        let Executor { state, links, .. } = &mut self.executor;
        if is_for_session {
            let info = &state.variables.info;
            let level = isolation.map(|level| info.isolation_setting(level));
            let access = is_read_only
                .map(|is_on| (info.transaction_variable("read_only"), Some(u8::from(is_on).to_string())));
            return state.variables.set(level.into_iter().chain(access));
        }
        if links.in_transaction() {
            let message = "Transaction characteristics can't be changed while a transaction is in progress";
            return Err(SqlError::new(ErrorKind::ER_CANT_CHANGE_TX_ISOLATION, message));
        }
        let mut next = state.take_characteristics();
        next.isolation = isolation.unwrap_or(next.isolation);
        (next.is_read_only, next.are_special) = (is_read_only.unwrap_or(next.is_read_only), true);
        state.next_characteristics = Some(next);
        Ok(())
    }
}

/// Some servers know the transaction variables by two names.
fn canonical_name(name: &str, info: &crate::backend::ServerInfo) -> String {
    let suffix = name.strip_prefix("tx_").or(name.strip_prefix("transaction_"));
    suffix
        .filter(|suffix| ["isolation", "read_only"].contains(suffix))
        .map_or_else(|| name.to_owned(), |suffix| info.transaction_variable(suffix))
}
