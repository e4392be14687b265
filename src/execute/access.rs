//! Who may run what.

use std::sync::Arc;

use super::{Engine, Executor, State};
use crate::catalog::INFORMATION_SCHEMA;
use crate::config::{Dml, Forbidden, NodeId, Schema, User};
use crate::plan::{Action, Plan};
use crate::sql::Scanned;
use crate::wire::{ErrorKind, Result, SqlError};

/// Mycat's codes, which applications may already handle.
const USER_READ_ONLY: u16 = 1495;
const NOT_PERMITTED: u16 = 3012;

#[inline]
pub(super) fn check(executor: &Executor, plan: &Plan, source: &Scanned<'_>) -> Result<()> {
    let Executor { engine, state, .. } = executor;
    if !matches!(plan.action, Action::Read(_) | Action::Draw { .. }) {
        check_writable(&state.user)?;
    }
    for name in &plan.function_schemas {
        if schema_for(engine, &state.user, name)?.name != state.home_schema().name {
            return Err(SqlError::unsupported("calling a stored function of another schema"));
        }
    }
    for &(source, needed) in &plan.needs.privileges {
        let table = plan.table(source);
        check_privileges(engine, state, &table.schema, &table.name, needed)?;
    }
    check_blacklist(engine, |forbidden| plan.needs.has(forbidden, source))
}

pub fn check_writable(user: &User) -> Result<()> {
    if user.read_only { Err(SqlError::with_code(USER_READ_ONLY, "User readonly")) } else { Ok(()) }
}

/// Refuses a statement that has any trait that the blacklist forbids.
#[inline]
pub fn check_blacklist(engine: &Engine, has: impl Fn(Forbidden) -> bool) -> Result<()> {
    let mut forbidden = engine.config.firewall.blacklist.iter().flat_map(|blacklist| &blacklist.forbidden);
    forbidden.find(|&&each| has(each)).map_or(Ok(()), |found| {
        Err(SqlError::with_code(
            NOT_PERMITTED,
            format!("The firewall's blacklist forbids this statement ({found:?})"),
        ))
    })
}

/// The schema of this name, if the user may use it. One that does not exist is refused alike.
pub fn schema_for(engine: &Engine, user: &User, name: &str) -> Result<Arc<Schema>> {
    if name.eq_ignore_ascii_case(INFORMATION_SCHEMA) {
        return Ok(engine.catalog.information.schema.clone());
    }
    let schema = engine.config.schema(name).filter(|schema| user.schemas.contains(&schema.name));
    schema.cloned().ok_or_else(|| access_denied(user, name))
}

pub fn access_denied(user: &User, database: &str) -> SqlError {
    let message = format!("Access denied for user '{}'@'%' to database '{database}'", user.name);
    SqlError::new(ErrorKind::ER_DBACCESS_DENIED_ERROR, message)
}

#[inline]
pub fn check_privileges(
    engine: &Engine,
    state: &State,
    schema: &Schema,
    table: &str,
    needed: Dml,
) -> Result<()> {
    let user = &state.user;
    let (schema, table) = match state.hinted_node.filter(|_| schema.tables.is_empty()) {
        Some(node) => logical_owner(engine, user, node, table)?.unwrap_or((schema, table)),
        None => (schema, table),
    };
    if !user.schemas.contains(&schema.name) {
        return Err(access_denied(user, &schema.name));
    }
    let held = user.privileges.on(&schema.name, table);
    let lacking = [
        ("INSERT", needed.insert && !held.insert),
        ("UPDATE", needed.update && !held.update),
        ("SELECT", needed.select && !held.select),
        ("DELETE", needed.delete && !held.delete),
    ];
    lacking.iter().find(|(_, is_lacking)| *is_lacking).map_or(Ok(()), |(verb, _)| {
        let message =
            format!("User '{}' has no {verb} privilege on table '{}.{table}'", user.name, schema.name);
        Err(SqlError::with_code(NOT_PERMITTED, message))
    })
}

/// The schema and table that a physical table belongs to, preferring one that the user may use.
fn logical_owner<'a>(
    engine: &'a Engine,
    user: &User,
    node: NodeId,
    physical: &'a str,
) -> Result<Option<(&'a Schema, &'a str)>> {
    let config = &engine.config;
    let is_same_database = |other: NodeId| {
        let (a, b) = (config.node(node), config.node(other));
        (a.host, &a.database) == (b.host, &b.database)
    };
    let listed = config.schemas.iter().flat_map(|schema| {
        let holds_it = move |table: &&Arc<crate::config::Table>| {
            let is_it = |shard: &crate::config::Shard| table.name_on(shard).eq_ignore_ascii_case(physical);
            table.shards.iter().any(|shard| is_same_database(shard.node) && is_it(shard))
        };
        schema.tables.values().filter(holds_it).map(move |table| (&**schema, table.name.as_str()))
    });
    let mut owners: Vec<(&Schema, &str)> = listed.collect();
    if owners.is_empty() {
        let homes = config.schemas.iter().filter(|schema| schema.default_node.is_some_and(is_same_database));
        owners.extend(homes.map(|schema| (&**schema, physical)));
    }
    let usable = owners.iter().find(|(schema, _)| user.schemas.contains(&schema.name));
    match (usable, owners.first()) {
        (None, Some((schema, _))) => Err(access_denied(user, &schema.name)),
        _ => Ok(usable.copied()),
    }
}
