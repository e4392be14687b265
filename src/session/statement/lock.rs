//! LOCK TABLES, UNLOCK TABLES and FLUSH TABLES.

use super::Interpreter;
use crate::config::Dml;
use crate::execute::{LockedTable, Named, check_privileges, check_writable};
use crate::sql::tree::TableName;
use crate::sql::{Cursor, Scan};
use crate::wire::{ErrorKind, Result, SqlError};

const LOCK_KINDS: [&str; 5] = ["read local", "read", "low_priority write", "write concurrent", "write"];

struct Wanted {
    name: TableName,
    alias: String,
    is_writable: bool,
}

fn wanted(cursor: &mut Cursor<'_>) -> Result<Wanted> {
    let name = cursor.table_name()?;
    let alias =
        if cursor.eat("as") || !cursor.sees_any(&LOCK_KINDS) { cursor.name()? } else { name.name.clone() };
    let kind = cursor.eat_any(&LOCK_KINDS).ok_or_else(|| cursor.error())?;
    Ok(Wanted { name, alias, is_writable: kind.contains("write") })
}

impl Interpreter {
    pub(super) async fn lock(&mut self, mut cursor: Cursor<'_>) -> Result<()> {
        if cursor.eat_any(&["unlock tables", "unlock table"]).is_some() {
            cursor.expect_end()?;
            return if self.executor.state.held_locks.is_some() { self.unlock().await } else { Ok(()) };
        }
        cursor.eat_any(&["lock tables", "lock table"]).ok_or_else(|| cursor.error())?;
        let list = cursor.list(wanted)?;
        cursor.expect_end()?;
        let (mut tables, mut aliases) = (Vec::new(), std::collections::HashSet::new());
        for each in list {
            if !aliases.insert((self.executor.schema_of(&each.name)?.name.clone(), each.alias.clone())) {
                return Err(SqlError::new(
                    ErrorKind::ER_NONUNIQ_TABLE,
                    format!("Not unique table/alias: '{}'", each.alias),
                ));
            }
            tables.extend(self.tables_behind(each).await?);
        }
        tables.retain(|each| !self.executor.state.temporary.holds(&each.table));
        self.unlock().await?;
        self.executor.lock_tables(tables).await
    }

    /// Commits, and gives up any table locks.
    pub(super) async fn unlock(&mut self) -> Result<()> {
        let outcome = self.executor.links.commit().await;
        self.executor.state.held_locks = None;
        self.executor.state.lock_seat.leave();
        outcome
    }

    /// The table itself, or those of a view.
    async fn tables_behind(
        &mut self,
        Wanted { name, alias, is_writable }: Wanted,
    ) -> Result<Vec<LockedTable>> {
        let executor = &mut self.executor;
        let schema = executor.schema_of(&name)?;
        check_privileges(&executor.engine, &executor.state, &schema, &name.name, Dml::READ)?;
        let (named, alias) = match executor.named(&name).await? {
            Named::View(schema, view) => {
                let (query, mut scan) = (executor.view_query(&schema, &view).await?, Scan::default());
                let dialect = executor.state.variables.dialect;
                (executor.references(&scan.run(&query, &dialect, 0), None).await?.1, None)
            }
            table => (vec![table], Some(alias)),
        };
        let mut tables = Vec::new();
        for each in named {
            let Named::Table(table) = each else { continue };
            // A WRITE lock shuts readers out, so it takes the right to write in some way.
            let held = executor.state.user.privileges.on(&table.schema.name, &table.name);
            let needed = if is_writable && !held.writes() { Dml::ALL } else { Dml::READ };
            check_privileges(&executor.engine, &executor.state, &table.schema, &table.name, needed)?;
            if is_writable {
                check_writable(&executor.state.user)?;
            }
            tables.push(LockedTable { table, alias: alias.clone(), is_writable });
        }
        Ok(tables)
    }

    /// The proxy reads definitions anew. The servers' own table caches serve other clients too, and are left alone.
    pub(super) async fn flush(&mut self, mut cursor: Cursor<'_>) -> Result<()> {
        cursor.at += 1;
        cursor.eat_any(&["local", "no_write_to_binlog"]);
        let is_tables = cursor.eat_any(&["tables", "table"]).is_some();
        cursor.skip_until(&["with", "for"]);
        if !is_tables || !cursor.is_done() {
            let message =
                "Only a plain FLUSH TABLES runs through mycat-rs; use LOCK TABLES, or flush the backends";
            return Err(SqlError::new(ErrorKind::ER_SPECIFIC_ACCESS_DENIED_ERROR, message));
        }
        self.executor.engine.catalog.forget();
        self.executor.links.commit().await
    }
}
