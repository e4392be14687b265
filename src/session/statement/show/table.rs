//! A table's columns and indexes, as one of its shards lists them.

use super::{Filter, Interpreter};
use crate::catalog::{Names, TableInfo, View};
use crate::config::Dml;
use crate::execute::{Collected, Listing, Mode, Named, Sink, check_privileges};
use crate::sql::literal::qualified;
use crate::sql::tree::TableName;
use crate::wire::{Cells, Result, SqlError};

const FULL_TITLES: [&str; 9] =
    ["Field", "Type", "Collation", "Null", "Key", "Default", "Extra", "Privileges", "Comment"];
const TITLES: [&str; 6] = ["Field", "Type", "Null", "Key", "Default", "Extra"];

impl Interpreter {
    /// What a name stands for, if the user holds any privilege on it.
    pub(super) async fn visible(&self, name: &TableName) -> Result<Named> {
        let (engine, state, schema) =
            (&self.executor.engine, &self.executor.state, self.executor.schema_of(name)?);
        let may_write = state.user.privileges.on(&schema.name, &name.name).writes();
        if !schema.nodes.is_empty() && (!may_write || state.hinted_node.is_some()) {
            check_privileges(engine, state, &schema, &name.name, Dml::READ)?;
        }
        self.executor.named(name).await
    }

    pub(super) async fn show_columns(
        &mut self,
        name: &TableName,
        is_full: bool,
        filter: &Filter,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let (full, like) = (if is_full { "FULL" } else { "" }, self.like_clause(filter));
        let sql = |table: &str| format!("SHOW {full} COLUMNS FROM {table} {like}");
        let result = match self.visible(name).await? {
            Named::View(_, view) => {
                return self.send_listing(&view_columns(&view, is_full), filter, mode, sink).await;
            }
            Named::System(table) => {
                self.executor
                    .ask(self.executor.home_host(), &sql(&qualified(&table.schema.name, &table.name)))
                    .await?
            }
            Named::Table(table) => {
                let answer = self.executor.ask_any(&table.shards, |shard| sql(&shard.qualified)).await;
                answer.map_err(|error| in_logical_terms(error, &table))?.0
            }
        };
        self.send_filtered(result, filter, mode, sink).await
    }

    pub(super) async fn show_indexes(
        &mut self,
        name: &TableName,
        filter: &Filter,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let Named::Table(table) = self.visible(name).await? else {
            let none = self
                .executor
                .ask(self.executor.home_host(), "SHOW INDEX FROM information_schema.ENGINES")
                .await?;
            return self.send_filtered(none, filter, mode, sink).await;
        };
        let answer = self
            .executor
            .ask_any(&table.shards, |shard| format!("SHOW INDEX FROM {}", shard.qualified))
            .await;
        let (physical, shard) = answer.map_err(|error| in_logical_terms(error, &table))?;
        let (charset, names) =
            (self.executor.results_charset(), Names::around(&self.executor.engine.config, &table));
        let mut result = Collected { columns: physical.columns, rows: Vec::new() };
        for row in &physical.rows {
            let mut cells: Vec<Option<&[u8]>> = Cells::of(row).collect();
            let index = names.member(&charset.decode(cells[2].unwrap_or_default()), &shard.name);
            let (table_name, index) = (charset.encode(&table.name), charset.encode(&index));
            (cells[0], cells[2]) = (Some(&table_name[..]), Some(&index[..]));
            result.push(cells);
        }
        self.send_filtered(result, filter, mode, sink).await
    }
}

pub(super) fn in_logical_terms(mut error: SqlError, table: &TableInfo) -> SqlError {
    table
        .shards
        .iter()
        .for_each(|shard| error.rename(&shard.database, &shard.name, &table.schema.name, &table.name));
    error
}

fn view_columns(view: &View, is_full: bool) -> Listing {
    let mut listing = Listing::of_texts(if is_full { &FULL_TITLES } else { &TITLES }, []);
    for column in &view.columns {
        listing.push_named(&[
            ("Field", Some(&column.name)),
            ("Type", Some(&column.declared)),
            ("Collation", column.collation.as_deref()),
            ("Null", Some(if column.is_nullable { "YES" } else { "NO" })),
            ("Key", Some("")),
            ("Default", column.default.as_deref()),
            ("Extra", Some("")),
            ("Privileges", Some("select")),
            ("Comment", Some("")),
        ]);
    }
    listing
}
