//! Reads a table's definition from the first of its shards that answers.

use std::sync::Arc;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};

use super::{ColumnInfo, Definition, Index, PhysicalTable, TableInfo, configured_table, no_such_table};
use crate::backend::Backends;
use crate::config::{Config, Schema};
use crate::wire::{ErrorKind, Result, SqlError};

pub async fn table(
    config: &Config,
    schema: &Arc<Schema>,
    name: &str,
    backends: &Backends,
) -> Result<TableInfo> {
    let missing = || no_such_table(&schema.name, name);
    let table = configured_table(schema, name).ok_or_else(missing)?;
    let is_listed = schema.tables.contains_key(&name.to_lowercase());
    let mut shards = PhysicalTable::all_of(config, &table, &table.name);
    let (mut failure, mut dead_hosts) = (None, Vec::new());
    for index in 0..shards.len() {
        let host = shards[index].host;
        if dead_hosts.contains(&host) {
            continue;
        }
        let reading = async {
            let server = backends.host(host).informant().await?;
            server
                .unless_lost(async {
                    let mut connection = server.control().await?;
                    match definition(&mut connection, &shards[index]).await {
                        Err(error) if error.is(ErrorKind::ER_NO_SUCH_TABLE) && is_listed => {
                            respell(&mut connection, config, &mut shards, index).await?;
                            definition(&mut connection, &shards[index]).await
                        }
                        other => other,
                    }
                })
                .await
        };
        match reading.await {
            Ok(definition) => {
                return Ok(TableInfo::new(schema, table, shards, definition, config.system.trims_keys));
            }
            Err(error) if error.is(ErrorKind::ER_NO_SUCH_TABLE) => return Err(missing()),
            Err(error) => failure = failure.or(Some(error)),
        }
        dead_hosts.push(host);
    }
    Err(failure.unwrap_or_else(missing))
}

/// Mycat finds a table in any letter case, so the backends' spelling may not be the configuration's.
async fn respell(
    connection: &mut Conn,
    config: &Config,
    shards: &mut [PhysicalTable],
    index: usize,
) -> Result<()> {
    let database = crate::sql::literal::quote_name(&shards[index].database);
    let existing: Vec<String> = connection.query(format!("SHOW TABLES FROM {database}")).await?;
    for shard in shards {
        if let Some(name) = existing.iter().find(|name| name.to_lowercase() == shard.name.to_lowercase()) {
            *shard = PhysicalTable::new(config, shard.node, name);
        }
    }
    Ok(())
}

async fn definition(connection: &mut Conn, shard: &PhysicalTable) -> Result<Definition> {
    let columns: Vec<Row> = connection.query(format!("SHOW FULL COLUMNS FROM {}", shard.qualified)).await?;
    let key_parts: Vec<Row> = connection.query(format!("SHOW INDEX FROM {}", shard.qualified)).await?;
    let mut definition = Definition::from_listings(&columns, &key_parts, text_at)?;
    let may_be_json = |column: &ColumnInfo| {
        column.declared == "longtext" && column.collation.as_deref() == Some("utf8mb4_bin")
    };
    if definition.columns.iter().any(may_be_json) {
        let shown: Option<Row> =
            connection.query_first(format!("SHOW CREATE TABLE {}", shard.qualified)).await?;
        let text: Vec<u8> = shown.and_then(|row| row.get(1)).unwrap_or_default();
        for column in definition.columns.iter_mut().filter(|column| may_be_json(column)) {
            let check = format!(" CHECK (json_valid({}))", crate::sql::literal::quote_name(&column.name));
            column.is_json_text = memchr::memmem::find(&text, check.as_bytes()).is_some();
        }
    }
    Ok(definition)
}

pub(super) fn text_at(row: &Row, position: usize) -> Option<String> {
    let bytes: Option<Vec<u8>> = row.get(position)?;
    bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

impl Definition {
    /// From the rows of `SHOW FULL COLUMNS` and `SHOW INDEX`; `cell` reads one by its position.
    pub fn from_listings<R>(
        columns: &[R],
        key_parts: &[R],
        cell: impl Fn(&R, usize) -> Option<String>,
    ) -> Result<Self> {
        let column = |row: &R| {
            let (is_nullable, extra) = (cell(row, 3)? == "YES", cell(row, 6).unwrap_or_default());
            Some(ColumnInfo::new(
                cell(row, 0)?,
                cell(row, 1)?,
                cell(row, 2),
                is_nullable,
                cell(row, 5),
                &extra,
            ))
        };
        let columns: Vec<ColumnInfo> =
            columns.iter().map(column).collect::<Option<_>>().ok_or_else(SqlError::malformed)?;
        let index = |parts: &[R]| {
            let position =
                |part: &R| cell(part, 4).and_then(|name| columns.iter().position(|each| each.name == name));
            Some(Index {
                columns: parts.iter().map(position).collect::<Option<_>>()?,
                is_unique: cell(&parts[0], 1)? == "0",
                cardinality: cell(parts.last()?, 6).and_then(|count| count.parse().ok()).unwrap_or(0),
            })
        };
        let indexes = key_parts.chunk_by(|a, b| cell(a, 2) == cell(b, 2)).filter_map(index).collect();
        Ok(Self { columns, indexes })
    }
}
