//! Moves rows, unchanged, from one shard to another, with the child rows that follow them.

use std::collections::HashSet;

use futures_util::future::BoxFuture;
use mysql_async::params;
use mysql_async::prelude::Queryable;

use super::super::{Collected, Executor, Flavour};
use super::parts::{Part, Role, Tally};
use crate::catalog::TableInfo;
use crate::sql::literal::quote_name;
use crate::transaction::Use;
use crate::wire::{Result, SqlError};

impl Executor {
    /// Moves the row that meets `condition` from whichever of `from` holds it, and returns that shard.
    /// `movable` has the tables already known to be safe to move rows of.
    #[allow(clippy::too_many_arguments)]
    pub(super) async fn relocate(
        &mut self,
        table: &TableInfo,
        condition: &[u8],
        is_unique: bool,
        from: &[usize],
        to: usize,
        movable: &mut HashSet<String>,
        tally: &mut Tally<'_>,
    ) -> Result<Option<usize>> {
        let filter = [&b" WHERE "[..], condition, if is_unique { b"" } else { b" LIMIT 1" }].concat();
        for &shard in from {
            if self.move_rows(table, &filter, [shard, to], movable, tally).await? {
                return Ok(Some(shard));
            }
        }
        Ok(None)
    }

    /// Returns whether there were any.
    pub(super) fn move_rows<'a>(
        &'a mut self,
        table: &'a TableInfo,
        filter: &'a [u8],
        [from, to]: [usize; 2],
        movable: &'a mut HashSet<String>,
        tally: &'a mut Tally<'_>,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let charset = self.state.variables.dialect.charset;
            let (source, destination) = (&table.shards[from], &table.shards[to]);
            let stored: Vec<usize> =
                (0..table.columns.len()).filter(|&column| !table.columns[column].is_generated).collect();
            let names = stored
                .iter()
                .map(|&column| quote_name(&table.columns[column].name))
                .collect::<Vec<_>>()
                .join(",");
            let select = [
                &charset.encode(&format!("SELECT {names} FROM {}", source.qualified))[..],
                filter,
                b" FOR UPDATE",
            ]
            .concat();
            let Self { engine, state, links } = self;
            let setup = state.setup(engine, source.host, Flavour::RAW);
            let link = links.open(source.host, &setup, Use::Lock).await?;
            links.connection(link).send_exact(&select).await?;
            let (found, _) = Collected::read(links.connection(link)).await?;
            if found.rows.is_empty() {
                return Ok(false);
            }
            if movable.insert(table.name.clone()) {
                self.check_movable(table, from).await?;
            }
            let spellings = self.spellings(&found.columns)?;
            let rows: Vec<Vec<Vec<u8>>> =
                found.rows.iter().map(|row| self.literals(&spellings, row)).collect();
            let values = rows.iter().map(|row| row.join(&b","[..])).collect::<Vec<_>>().join(&b"),("[..]);
            let insert = [
                &charset.encode(&format!("INSERT INTO {} ({names}) VALUES (", destination.qualified))[..],
                &values,
                b")",
            ]
            .concat();
            let delete = [&charset.encode(&format!("DELETE FROM {}", source.qualified))[..], filter].concat();
            let part = |node, sql| Part { node, sql, role: Role::Move, rows: 0 };
            self.write_parts(vec![part(source.node, delete), part(destination.node, insert)], tally).await?;
            for child in self.followers(table).await? {
                let position =
                    stored.iter().position(|&column| Some(column) == table.column(&child.parent_key));
                let position = position.ok_or_else(|| {
                    SqlError::unsupported("moving rows whose parentKey is a generated column")
                })?;
                let keys = rows.iter().map(|row| &row[position][..]).collect::<Vec<_>>().join(&b","[..]);
                let filter = self.children_filter(&child, &keys);
                self.move_rows(&child.table, &filter, [from, to], movable, tally).await?;
            }
            Ok(true)
        })
    }

    /// A move is a DELETE and an INSERT, which must not fire what one server's UPDATE would not.
    async fn check_movable(&self, table: &TableInfo, shard: usize) -> Result<()> {
        let shard = &table.shards[shard];
        let query = "SELECT CONCAT('the trigger ', trigger_name) FROM information_schema.triggers \
            WHERE event_object_schema = :db AND event_object_table = :name AND event_manipulation <> 'UPDATE' \
            UNION ALL SELECT CONCAT('the foreign key ', constraint_name) FROM information_schema.referential_constraints \
            WHERE constraint_schema = :db AND referenced_table_name = :name";
        let parameters = params! { "db" => &shard.database, "name" => &shard.name };
        let obstacle: Option<String> =
            self.engine.backends.host(shard.host).control().await?.exec_first(query, parameters).await?;
        obstacle.map_or(Ok(()), |obstacle| {
            Err(SqlError::unsupported(format_args!(
                "moving a row of '{}' to another shard, because of {obstacle}",
                table.name
            )))
        })
    }
}
