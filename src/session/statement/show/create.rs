//! SHOW CREATE: statements that would make the same object, through the proxy or on a plain server.

use std::ops::Range;

use bstr::ByteSlice;

use super::table::in_logical_terms;
use super::{Filter, Interpreter};
use crate::catalog::{Names, PhysicalTable, TableInfo, View};
use crate::config::Schema;
use crate::execute::{Collected, Listing, Mode, Named, Sink, is_unreachable};
use crate::sql::literal::{qualified, quote_name};
use crate::sql::tree::TableName;
use crate::sql::{Cursor, Dialect};
use crate::wire::{Cells, ErrorKind, Result, SqlError};

const COUNTER_OPTION: &[u8] = b" AUTO_INCREMENT=";

impl Interpreter {
    pub(super) async fn show_create(&mut self, mut cursor: Cursor<'_>, sink: &mut dyn Sink) -> Result<()> {
        let kinds = [
            "TABLE",
            "VIEW",
            "DATABASE IF NOT EXISTS",
            "DATABASE",
            "SCHEMA IF NOT EXISTS",
            "SCHEMA",
            "TRIGGER",
            "PROCEDURE",
            "FUNCTION",
            "EVENT",
        ];
        let kind = cursor.eat_any(&kinds).ok_or_else(|| cursor.error())?;
        let name = cursor.table_name()?;
        cursor.expect_end()?;
        let result = match kind {
            "TABLE" | "VIEW" => match self.visible(&name).await? {
                Named::View(_, view) => {
                    return self
                        .send_listing(&view_definition(&view), &Filter::All, Mode::default(), sink)
                        .await;
                }
                Named::System(table) => {
                    let sql = format!("SHOW CREATE {kind} {}", qualified(&table.schema.name, &table.name));
                    self.executor.ask(self.executor.home_host(), &sql).await?
                }
                Named::Table(table) => self
                    .table_definition(kind, &table)
                    .await
                    .map_err(|error| in_logical_terms(error, &table))?,
            },
            "TRIGGER" => self.trigger_definition(&name).await?,
            "PROCEDURE" | "FUNCTION" | "EVENT" => {
                let places = self.places(&*self.executor.schema_of(&name)?, &name.name);
                self.executor
                    .ask_any(&places, |place| format!("SHOW CREATE {kind} {}", place.qualified))
                    .await?
                    .0
            }
            _ => self.schema_definition(kind, &*self.schema_named(Some(name.name))?).await?,
        };
        result.send(sink)
    }

    /// An object of this name on each of the schema's nodes.
    fn places(&self, schema: &Schema, name: &str) -> Vec<PhysicalTable> {
        let place = |&node| PhysicalTable::new(&self.executor.engine.config, node, name);
        if !schema.nodes.is_empty() {
            return schema.nodes.iter().map(place).collect();
        }
        let (database, qualified) = (schema.name.clone(), qualified(&schema.name, name));
        vec![PhysicalTable { database, qualified, ..place(&self.executor.state.home_schema().nodes[0]) }]
    }

    async fn schema_definition(&mut self, kind: &str, schema: &Schema) -> Result<Collected> {
        let (places, charset) = (self.places(schema, ""), self.executor.results_charset());
        let sql = |place: &PhysicalTable| format!("SHOW CREATE {kind} {}", quote_name(&place.database));
        let (result, place) = self.executor.ask_any(&places, sql).await?;
        let (database, name) = (charset.encode(&place.database), charset.encode(&schema.name));
        Ok(edited(result, &name, 1, |sql| {
            let start =
                sql.find("*/ ").filter(|_| kind.ends_with("EXISTS")).unwrap_or("CREATE DATABASE".len());
            [&sql[..start], &sql[start..].replacen(&database, &name, 1)].concat()
        }))
    }

    async fn table_definition(&mut self, kind: &str, table: &TableInfo) -> Result<Collected> {
        let sql = |shard: &PhysicalTable| format!("SHOW CREATE {kind} {}", shard.qualified);
        let (result, shard) = self.executor.ask_any(&table.shards, sql).await?;
        let mut counter = None;
        for other in
            table.shards.iter().filter(|_| table.is_spread() && table.auto_increment_column().is_some())
        {
            match self.executor.ask(other.host, &sql(other)).await {
                Err(error) if is_unreachable(&error) => {}
                answer => {
                    let answer = answer?;
                    let sql = answer.first_row().nth(1).and_then(|(_, cell)| cell).unwrap_or_default();
                    let digits = counter_place(sql)
                        .and_then(|place| sql.get(place.start + COUNTER_OPTION.len()..place.end));
                    counter =
                        counter.max(digits.and_then(|digits| digits.to_str().ok()?.parse::<u64>().ok()));
                }
            }
        }
        let (names, dialect) = (Names::around(&self.executor.engine.config, table), self.printing_dialect());
        Ok(edited(result, &dialect.charset.encode(&table.name), 1, |sql| {
            let mut sql = names.in_definition(sql, &shard.name, &dialect);
            if let Some((place, counter)) = counter_place(&sql).zip(counter) {
                sql.splice(place, [COUNTER_OPTION, counter.to_string().as_bytes()].concat());
            }
            sql
        }))
    }

    async fn trigger_definition(&mut self, name: &TableName) -> Result<Collected> {
        let missing = || SqlError::new(ErrorKind::ER_TRG_DOES_NOT_EXIST, "Trigger does not exist");
        let table = self.table_of_trigger(name).await?.ok_or_else(missing)?;
        let sql = |shard: &PhysicalTable| {
            format!("SHOW CREATE TRIGGER {}", qualified(&shard.database, &table.member_on(shard, &name.name)))
        };
        let (result, shard) = self.executor.ask_any(&table.shards, sql).await?;
        let (names, dialect) = (Names::around(&self.executor.engine.config, &table), self.printing_dialect());
        Ok(edited(result, &dialect.charset.encode(&name.name), 2, |sql| {
            names.in_definition(sql, &shard.name, &dialect)
        }))
    }

    fn printing_dialect(&self) -> Dialect {
        Dialect { charset: self.executor.results_charset(), ..self.executor.state.variables.dialect }
    }
}

/// The result with another name in its first column, and the statement in `column` edited.
fn edited(physical: Collected, name: &[u8], column: usize, edit: impl Fn(&[u8]) -> Vec<u8>) -> Collected {
    let mut result = Collected { columns: physical.columns, rows: Vec::new() };
    for row in &physical.rows {
        let mut cells: Vec<Option<&[u8]>> = Cells::of(row).collect();
        let sql = cells[column].map(&edit);
        (cells[0], cells[column]) = (Some(name), sql.as_deref());
        result.push(cells);
    }
    result
}

/// Where the table option `AUTO_INCREMENT` is, or would be.
fn counter_place(sql: &[u8]) -> Option<Range<usize>> {
    let engine = sql.find("\n) ENGINE=")? + "\n) ".len();
    let start = engine + sql[engine..].find_byte(b' ').unwrap_or(sql.len() - engine);
    let digits =
        |rest: &[u8]| COUNTER_OPTION.len() + rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    Some(start..start + sql[start..].strip_prefix(COUNTER_OPTION).map_or(0, digits))
}

fn view_definition(view: &View) -> Listing {
    let (definer, name) = (quote_name(&view.definer), quote_name(&view.name));
    let sql = format!(
        "CREATE ALGORITHM=UNDEFINED DEFINER={definer}@`%` SQL SECURITY INVOKER VIEW {name} AS {}",
        view.query
    );
    let row = [&*view.name, &sql, "utf8mb4", "utf8mb4_general_ci"].map(|text| Some(text.to_owned()));
    Listing::of_texts(
        &["View", "Create View", "character_set_client", "collation_connection"],
        [row.to_vec()],
    )
}

impl Interpreter {
    pub(in crate::session::statement) async fn table_of_trigger(
        &mut self,
        name: &TableName,
    ) -> Result<Option<std::sync::Arc<TableInfo>>> {
        let schema = self.executor.schema_of(name)?;
        let text = |text: &str| crate::sql::literal::portable_string(text.as_bytes(), "utf8mb4");
        let sql = format!(
            "SELECT EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {} AND TRIGGER_NAME = {}",
            text(&schema.name),
            text(&name.name)
        );
        let mut result = Collected::default();
        self.executor.run_sql(sql.as_bytes(), Mode::LOSSLESS, &mut result).await?;
        let Some((_, Some(table))) = result.first_row().next() else { return Ok(None) };
        let table = TableName { name: String::from_utf8_lossy(table).into_owned(), ..name.clone() };
        self.executor.table(&table).await.map(Some)
    }
}
