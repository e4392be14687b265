//! Admitting a client.

use std::io;
use std::sync::Arc;

use mysql_common::collations::{Collation, CollationId};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::responder::Responder;
use crate::backend::ServerInfo;
use crate::config::User;
use crate::execute::{Engine, Executor, State, Variables, schema_for};
use crate::transaction::{Activities, Activity};
use crate::wire::handshake::{self, Greeting, Login};
use crate::wire::{CapabilityFlags, Channel, Completion, ErrorKind, Result, SqlError, StatusFlags};

/// Room for any login packet, and little for anyone who has not logged in.
const MAX_LOGIN_PACKET: usize = 64 << 10;
const INSECURE_TRANSPORT: u16 = 3159;
const IGNORE_SPACE: &str = "IGNORE_SPACE";

/// `None` if the client was turned away.
pub async fn log_in(
    socket: TcpStream,
    engine: Arc<Engine>,
    activities: &Activities,
    activity: &Arc<Activity>,
) -> io::Result<Option<(Responder, Executor, Box<Login>)>> {
    let (mut channel, system) = (Channel::new(socket, MAX_LOGIN_PACKET)?, &engine.config.system);
    if activities.count() > system.max_connections {
        channel.put_command(|packet| too_many_connections("maxConnections").write_as_greeting(packet));
        return channel.flush().await.map(|()| None);
    }
    let info = engine.backends.any_info().await.ok();
    let greeting = Greeting {
        version: &version(&engine, info.as_deref()),
        connection_id: activity.id,
        collation: offered_collation(&engine, info.as_deref()),
        tls: system.tls.as_ref(),
    };
    let login = match timeout(system.auth_timeout, handshake::greet(&mut channel, &greeting)).await {
        Ok(Ok(login)) => login,
        failure => {
            let error = match failure {
                Ok(_) => SqlError::new(ErrorKind::ER_HANDSHAKE_ERROR, "Bad handshake"),
                Err(_) => {
                    SqlError::new(ErrorKind::ER_NET_READ_INTERRUPTED, "Login took longer than authTimeout")
                }
            };
            channel.put_with(|packet| error.write(packet));
            return channel.flush().await.map(|()| None);
        }
    };
    channel.set_max_payload(system.max_packet_size);
    let mut responder = Responder::new(channel, login.capabilities);
    let admitted = admit(engine, &login, activities, activity, &mut responder).await;
    let admitted = admitted.inspect_err(|error| responder.fail(error)).ok();
    responder.finish_command().await?;
    if login.capabilities.contains(CapabilityFlags::CLIENT_COMPRESS) {
        responder.channel().compress().await?;
    }
    Ok(admitted.map(|executor| (responder, executor, Box::new(login))))
}

/// Checks a claim, and confirms it to the client. The caller sends any error.
pub async fn admit(
    engine: Arc<Engine>,
    login: &Login,
    activities: &Activities,
    activity: &Arc<Activity>,
    responder: &mut Responder,
) -> Result<Executor> {
    let opening = async {
        let user = authenticate(&engine, login, activities, activity)?;
        let mut state = open_state(&engine, user, login, activity).await?;
        let charset = state.variables.dialect.charset;
        let requested = login.database.as_ref().map(|name| charset.decode(name).into_owned());
        let name = requested.or_else(|| state.user.default_schema.clone());
        state.schema = name.map(|name| schema_for(&engine, &state.user, &name)).transpose()?;
        Ok(state)
    };
    let state: State = opening.await.inspect_err(|error: &SqlError| {
        tracing::info!(client = %activity.address, reason = ?error.text(), "login refused");
    })?;
    let schema = state.schema.as_ref().map(|schema| schema.name.clone());
    let mut status = activity.status();
    (status.user, status.schema) = (Some(state.user.name.clone()), schema);
    drop(status);
    login.acknowledge(responder.channel());
    let mut status = StatusFlags::SERVER_STATUS_AUTOCOMMIT;
    status.set(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES, !state.variables.dialect.backslash_escapes);
    responder.complete(Completion { status, ..Completion::default() }, false);
    Ok(Executor::new(engine, state, activity.clone()))
}

fn too_many_connections(setting: &str) -> SqlError {
    SqlError::new(ErrorKind::ER_CON_COUNT_ERROR, format!("Too many connections; see {setting}"))
}

/// MariaDB 10 greets with a prefix, which its clients strip.
fn version(engine: &Engine, info: Option<&ServerInfo>) -> String {
    let version = engine.version(info);
    if version.starts_with("10.") && version.contains("MariaDB") {
        format!("5.5.5-{version}")
    } else {
        version
    }
}

/// The default collation of the configured character set.
fn offered_collation(engine: &Engine, info: Option<&ServerInfo>) -> u8 {
    let charset = engine.config.system.charset.to_lowercase();
    let wanted = if charset == "utf8" { "utf8mb3" } else { &charset };
    let is_offered = |&id: &u8| {
        let collation = Collation::from(CollationId::from(u16::from(id)));
        collation.charset() == wanted
            && collation.is_default()
            && info.is_none_or(|info| info.collations.contains_key(&id.into()))
    };
    (1..=u8::MAX).find(is_offered).unwrap_or(CollationId::UTF8MB4_GENERAL_CI as u8)
}

fn authenticate(
    engine: &Engine,
    login: &Login,
    activities: &Activities,
    activity: &Activity,
) -> Result<Arc<User>> {
    let (config, address) = (&engine.config, activity.address.ip().to_canonical());
    let name = String::from_utf8_lossy(&login.user);
    if config.system.requires_tls && !login.capabilities.contains(CapabilityFlags::CLIENT_SSL) {
        return Err(SqlError::with_code(
            INSECURE_TRANSPORT,
            "Connections without TLS are prohibited; see requireSsl",
        ));
    }
    let user = config.admit(&name, address, |password| login.salt.verifies(&login.proof, password));
    let user = engine.count_login(&name, address, user)?.ok_or_else(|| {
        let has_password = if login.proof.is_empty() { "NO" } else { "YES" };
        SqlError::new(
            ErrorKind::ER_ACCESS_DENIED_ERROR,
            format!("Access denied for user '{name}'@'{address}' (using password: {has_password})"),
        )
    })?;
    if user.max_clients.is_some_and(|limit| activities.count() > limit) {
        return Err(too_many_connections("the user's benchmark property"));
    }
    Ok(user.clone())
}

/// The state of a new session, which has no schema yet.
pub async fn open_state(
    engine: &Engine,
    user: Arc<User>,
    login: &Login,
    activity: &Activity,
) -> Result<State> {
    let info = engine.backends.any_info().await?;
    // A MySQL 8 client asks MariaDB for a utf8mb4 collation that it does not have.
    let is_utf8mb4 = Collation::from(CollationId::from(login.collation)).charset() == "utf8mb4";
    let fallback = || {
        if is_utf8mb4 {
            CollationId::UTF8MB4_GENERAL_CI as u16
        } else {
            offered_collation(engine, Some(&info)).into()
        }
    };
    let collation = info.collation(login.collation).or_else(|_| info.collation(fallback()))?.clone();
    let mut variables =
        Variables::new(info, &collation.charset, &collation.name, engine.config.system.isolation)?;
    if login.capabilities.contains(CapabilityFlags::CLIENT_IGNORE_SPACE) && !variables.has_mode(IGNORE_SPACE)
    {
        let modes = format!("{IGNORE_SPACE},{}", variables.sql_mode());
        variables.set([("sql_mode".to_owned(), Some(format!("'{}'", modes.trim_end_matches(','))))])?;
    }
    let mut state = State::new(engine, activity.id, activity.address.ip().to_canonical(), user, variables);
    state.reports_found_rows = login.capabilities.contains(CapabilityFlags::CLIENT_FOUND_ROWS);
    Ok(state)
}
