//! CALL. A procedure runs on one node's physical tables, and may leave anything in its connection.

use std::sync::Arc;

use super::converse::{self, Rename};
use super::output::Output;
use super::{Client, Executor, Flavour, Mode, check_writable};
use crate::backend::Connection;
use crate::config::{HostId, NodeId, User};
use crate::plan::Effects;
use crate::sql::literal::{portable_string, put_name, quote_name};
use crate::transaction::{LinkId, Use};
use crate::wire::{Column, Completion, ErrorKind, Result, SqlError, StatusFlags};

const SAVEPOINT: &str = "_mycat_rs_call";

pub struct Call {
    pub node: NodeId,
    pub schema: String,
    pub procedure: String,
    /// Literals and user variables.
    pub arguments: Vec<Vec<u8>>,
    pub variables: Vec<String>,
}

impl<'c> Rename<'c> for &Call {
    fn apply(&'c self, column: Column<'c>) -> Column<'c> {
        Column { schema: if column.schema.is_empty() { b"" } else { self.schema.as_bytes() }, ..column }
    }
}

/// The proxy cannot see what a procedure does, so only a user who may do anything may call one.
pub fn check_may_call(user: &User) -> Result<()> {
    check_writable(user)?;
    if !user.privileges.schemas.values().any(|each| each.is_limited()) {
        return Ok(());
    }
    let message = format!("User '{}' is limited by <privileges>, and so may not call procedures", user.name);
    Err(SqlError::new(ErrorKind::ER_PROCACCESS_DENIED_ERROR, message))
}

impl Executor {
    pub async fn call(&mut self, call: Call, mode: Mode, client: &mut dyn Client) -> Result<Completion> {
        self.join_transaction();
        let (engine, schema) = (self.engine.clone(), call.schema.clone());
        let (node, Self { state, links, .. }) = (engine.config.node(call.node), &mut *self);
        let link =
            links.open(node.host, &state.setup(&engine, node.host, Flavour::default()), Use::Write).await?;
        let transaction = links.characteristics();
        if transaction.is_some_and(|each| !each.is_read_only) {
            links.note_write(link, call.node, false);
        }
        let is_spread = transaction.is_some()
            && engine.backends.hosts().any(|(host, _)| host != node.host && links.holds(host));
        if is_spread {
            links.connection(link).send_quietly(&format!("SAVEPOINT {SAVEPOINT}"));
        }
        links.connection(link).soil();
        let outcome = self.run_call(call, link, mode, client).await;
        // Its settings are unknown now, so the next statement sets each of them again.
        let settings = self.state.variables.settings(Flavour::default());
        let unknown = settings.with(settings.names().map(|name| (name, Some("?".to_owned()))));
        let connection = self.links.connection(link);
        connection.assume(&Arc::new(unknown));
        // An error carries no status.
        let status = match &outcome {
            Ok(completion) => completion.status,
            Err(_) if connection.is_busy() => StatusFlags::empty(),
            Err(_) => connection.execute("DO 0").await.unwrap_or_default().status,
        };
        let is_open = status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
        let fault = if status.contains(StatusFlags::SERVER_STATUS_AUTOCOMMIT) != transaction.is_none() {
            Some("a procedure that changes autocommit")
        } else if is_open && transaction.is_none() {
            Some("a procedure that leaves its transaction open")
        } else if is_spread && connection.execute(format!("RELEASE SAVEPOINT {SAVEPOINT}")).await.is_err() {
            Some("a procedure that ends a transaction across dataHosts")
        } else {
            None
        };
        // A deadlock has ended the transaction in a way that the session can follow.
        if fault.is_some() && !outcome.as_ref().is_err_and(|error| error.is(ErrorKind::ER_LOCK_DEADLOCK)) {
            connection.discard();
        }
        let completion = outcome.map_err(|mut error| {
            error.rename(&node.database, "", &schema, "");
            error
        })?;
        fault.map_or(Ok(completion), |fault| {
            Err(SqlError::unsupported(format_args!("{fault}; what it had not committed was rolled back")))
        })
    }

    async fn run_call(
        &mut self,
        mut call: Call,
        link: LinkId,
        mode: Mode,
        client: &mut dyn Client,
    ) -> Result<Completion> {
        let Self { engine, state, links } = self;
        let (node, dialect) = (engine.config.node(call.node), state.variables.dialect);
        let (connection, mut outputs) = (links.connection(link), Vec::new());
        // A value bound to an OUT parameter goes through a variable, and comes back as a last result.
        if client.is_binary() {
            for (position, name) in out_parameters(connection, &node.database, &call.procedure).await? {
                let Some(argument) = call.arguments.get_mut(position).filter(|each| each[0] != b'@') else {
                    continue;
                };
                let variable = format!("@_mycat_rs_out{position}").into_bytes();
                connection.execute([b"SET ", &variable[..], b" = ", argument].concat()).await?;
                let mut output = [&variable[..], b" AS "].concat();
                put_name(&dialect.charset.encode(&name), &dialect, &mut output);
                outputs.push(output);
                *argument = variable;
            }
        }
        let name = format!("CALL {}.{}(", quote_name(&node.database), quote_name(&call.procedure));
        let sql = [&dialect.charset.encode(&name)[..], &call.arguments.join(&b", "[..]), b")"].concat();
        let effects = Effects { sets_insert_id: true, ..Effects::default() };
        converse::send(connection, state, &effects, mode, Flavour::default(), |out| out.extend(sql)).await?;
        let completion = loop {
            let completion = converse::forward(connection, &mut Output::new(client), &call).await?;
            if !completion.status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS) {
                break completion;
            }
            client.end_result()?;
        };
        converse::absorb(connection, state, &effects, &completion).await?;
        if !outputs.is_empty() {
            connection.send([b"SELECT ", &outputs.join(&b", "[..])[..]].concat());
            client.begin_out_parameters();
            converse::forward(connection, &mut Output::new(client), &call).await?;
            client.end_result()?;
        }
        let host = node.host;
        self.capture_all_variables(link, host, call.variables).await.map(|()| completion)
    }

    /// Reads back those that the call named, those that the session has, and any that the server lists.
    async fn capture_all_variables(
        &mut self,
        link: LinkId,
        host: HostId,
        mut names: Vec<String>,
    ) -> Result<()> {
        let listing = match self.engine.backends.host(host).info().await?.is_mariadb {
            true => "information_schema.user_variables WHERE",
            false => {
                "performance_schema.user_variables_by_thread JOIN performance_schema.threads USING (thread_id) \
                      WHERE processlist_id = CONNECTION_ID() AND"
            }
        };
        let connection = self.links.connection(link);
        connection
            .send(format!("SELECT CAST(variable_name AS BINARY) FROM {listing} variable_value IS NOT NULL"));
        // MySQL has no list without performance_schema and the right to read it.
        let listed = connection.rows().await.unwrap_or_default().into_iter().flatten().flatten();
        names.extend(listed.map(|name| String::from_utf8_lossy(&name).to_lowercase()));
        let known = self.state.variables.settings(Flavour::default()).names();
        names.extend(
            known.filter_map(|key| Some(key.strip_prefix("@`")?.strip_suffix('`')?.replace("``", "`"))),
        );
        names.retain(|name| !name.starts_with(crate::catalog::INTERNAL_PREFIX));
        names.sort_unstable();
        names.dedup();
        if names.is_empty() { Ok(()) } else { self.state.capture_variables(connection, &names).await }
    }
}

/// The position and name of each OUT or INOUT parameter.
async fn out_parameters(
    connection: &mut Connection,
    database: &str,
    procedure: &str,
) -> Result<Vec<(usize, String)>> {
    let [database, procedure] = [database, procedure].map(|name| portable_string(name.as_bytes(), "utf8"));
    connection.send(format!(
        "SELECT ordinal_position - 1, CAST(parameter_name AS BINARY) FROM information_schema.parameters \
         WHERE specific_schema = {database} AND specific_name = {procedure} AND parameter_mode <> 'IN' \
         AND routine_type = 'PROCEDURE' ORDER BY 1"
    ));
    let parameter = |row: Vec<Option<Vec<u8>>>| {
        let mut cells = row.into_iter().flatten().map(String::from_utf8);
        Some((cells.next()?.ok()?.parse().ok()?, cells.next()?.ok()?))
    };
    Ok(connection.rows().await?.into_iter().filter_map(parameter).collect())
}
