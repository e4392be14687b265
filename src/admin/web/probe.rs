//! Where a key or a statement goes.

use std::time::Duration;

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Visitor;
use crate::execute::{Collected, Executor, Mode, State, Variables, schema_for};
use crate::sql::Scan;
use crate::transaction::Activities;
use crate::wire::{Cells, Result, SqlError};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Question {
    Key { schema: String, table: String, key: String },
    Statement { schema: String, sql: String },
}

/// What is done, on which node, and with which table or SQL.
type Steps = Vec<Vec<String>>;

pub async fn answer(visitor: Visitor, Json(question): Json<Question>) -> Json<Value> {
    let steps = match question {
        Question::Key { schema, table, key } => locate(&visitor, &schema, &table, &key),
        Question::Statement { schema, sql } => {
            match timeout(PATIENCE, explain(&visitor, &schema, &sql)).await {
                Ok(steps) => steps.map_err(|error| error.text().into_owned()),
                Err(_) => Err(format!("The backends gave no answer in {PATIENCE:?}")),
            }
        }
    };
    Json(steps.map_or_else(|error| json!({ "error": error }), |steps| json!({ "steps": steps })))
}

fn locate(
    Visitor { engine, user, .. }: &Visitor,
    schema: &str,
    table: &str,
    key: &str,
) -> Result<Steps, String> {
    let schema = schema_for(engine, user, schema).map_err(|error| error.text().into_owned())?;
    let table = schema
        .tables
        .get(&table.to_lowercase())
        .ok_or_else(|| format!("There is no table {table} in schema.xml"))?;
    let step = |shard: &crate::config::Shard| {
        let node = engine.config.node(shard.node);
        let physical = format!("{}.{}", node.database, table.name_on(shard));
        vec!["Stored".to_owned(), node.name.clone(), physical]
    };
    Ok(engine.config.locate(table, key)?.iter().map(step).collect())
}

/// `EXPLAIN`, with the visitor's rights. The session is read-only, since a key that is an expression gets evaluated.
async fn explain(Visitor { engine, user, address, .. }: &Visitor, schema: &str, sql: &str) -> Result<Steps> {
    let info = engine.backends.any_info().await?;
    let read_only = (info.transaction_variable("read_only"), Some("1".to_owned()));
    let mut variables = Variables::new(info, "utf8mb4", "utf8mb4_general_ci", None)?;
    variables.set([read_only])?;
    let (dialect, activity) = (variables.dialect, Activities::default().register(*address));
    let mut state = State::new(engine, 0, address.ip(), user.clone(), variables);
    state.schema = Some(schema_for(engine, user, schema)?);
    let (mut scan, mut steps) = (Scan::default(), Collected::default());
    let source = scan.run(sql.as_bytes(), &dialect, state.salt());
    if source.tokens.is_empty()
        || source.rest.is_some()
        || source.has_code_comment
        || source.has_invalid_token
    {
        return Err(SqlError::unsupported("this here; write one whole query or write, without hints"));
    }
    let mut executor = Executor::new(engine.clone(), state, activity);
    executor.run(&source, Mode { explains: true, ..Mode::default() }, &mut steps).await?;
    let texts = |row: &Vec<u8>| {
        Cells::of(row).flatten().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
    };
    Ok(steps.rows.iter().map(texts).collect())
}
