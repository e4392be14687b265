//! How each table is spread, and how many rows its shards hold.

use std::collections::HashMap;
use std::time::Duration;

use axum::Json;
use futures_util::future::join_all;
use mysql_async::prelude::Queryable;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Visitor;
use crate::config::{HostId, Placement, Schema, Shard, Table};
use crate::execute::Engine;
use crate::wire::Result;

const PATIENCE: Duration = Duration::from_secs(3);

/// By host, lower-case database and lower-case table.
type Estimates = HashMap<(HostId, String, String), u64>;

pub async fn report(Visitor { engine, user, .. }: Visitor) -> Json<Value> {
    let config = &engine.config;
    let asked = config.hosts_in_use().into_iter().map(|host| timeout(PATIENCE, estimates(&engine, host)));
    let estimates: Estimates = join_all(asked).await.into_iter().flatten().flatten().flatten().collect();
    let describe = |schema: &Schema, table: &Table| {
        let shard = |shard: &Shard| {
            let (node, name) = (config.node(shard.node), table.name_on(shard));
            let rows = estimates.get(&(node.host, node.database.to_lowercase(), name.to_lowercase()));
            json!({ "node": node.name, "name": shard.sub_table.as_ref().unwrap_or(&node.name), "rows": rows })
        };
        let (placement, picture) = match &table.placement {
            Placement::Single => ("on one node".to_owned(), None),
            Placement::Global => ("copied to every node".to_owned(), None),
            Placement::Rule { column, function } => (format!("by {column}"), Some(function.picture())),
            Placement::Child { parent, join_key, .. } => {
                (format!("with {}, by {join_key}", parent.name), None)
            }
        };
        let shards: Value = table.shards.iter().map(shard).collect();
        json!({ "schema": schema.name, "name": table.name, "placement": placement, "picture": picture, "shards": shards })
    };
    let schemas = config.schemas.iter().filter(|schema| user.schemas.contains(&schema.name));
    let tables = schemas.flat_map(|schema| schema.tables.values().map(move |table| (schema, table)));
    let readable = tables.filter(|(schema, table)| user.privileges.on(&schema.name, &table.name).select);
    let tables: Value = readable.map(|(schema, table)| describe(schema, table)).collect();
    Json(json!({ "schemas": user.schemas, "tables": tables }))
}

/// The servers' own estimates, which cost no scan.
async fn estimates(engine: &Engine, host: HostId) -> Result<Estimates> {
    let nodes = engine.config.nodes.iter().filter(|node| node.host == host);
    let databases: Vec<String> =
        nodes.map(|node| mysql_async::Value::from(&node.database).as_sql(false)).collect();
    let query = format!(
        "SELECT LOWER(table_schema), LOWER(table_name), IFNULL(table_rows, 0) FROM information_schema.tables WHERE table_schema IN ({})",
        databases.join(", ")
    );
    let mut connection = engine.backends.host(host).control().await?;
    // MySQL 8 would otherwise report the figures of up to a day ago.
    connection.query_drop("SET autocommit=1 /*!80003 , information_schema_stats_expiry=0 */").await?;
    let rows = connection.query_map(query, |(database, table, rows)| ((host, database, table), rows)).await?;
    Ok(rows.into_iter().collect())
}
