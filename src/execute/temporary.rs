//! A session's temporary tables. They live on one backend connection, under names of their own, so
//! that losing the connection can never expose the table that one of them shadows.

use std::sync::Arc;

use super::{Engine, Executor, Flavour};
use crate::catalog::{Definition, INTERNAL_PREFIX, PhysicalTable, TableInfo, unlisted_table};
use crate::config::{NodeId, Schema, Table};
use crate::transaction::{Pin, Use};
use crate::wire::{ErrorKind, Result};

/// From this release on, MySQL refuses temporary tables in an XA branch that it would detach.
const DETACHES_BRANCHES: u32 = 80029;

#[derive(Default)]
pub struct TemporaryTables {
    tables: Vec<Arc<TableInfo>>,
    /// Zero while there are none, and else unlike any other session's, so that no plan is shared.
    pub(super) salt: u64,
}

impl TemporaryTables {
    fn get(&self, schema: &Schema, name: &str) -> Option<Arc<TableInfo>> {
        let is_it = |table: &&Arc<TableInfo>| {
            table.schema.name == schema.name && table.name.eq_ignore_ascii_case(name)
        };
        self.tables.iter().find(is_it).cloned()
    }

    pub fn holds(&self, table: &TableInfo) -> bool {
        self.tables.iter().any(|each| each.identity() == table.identity())
    }

    fn replace(&mut self, old: &TableInfo, new: Option<Arc<TableInfo>>) {
        self.tables.retain(|each| each.identity() != old.identity());
        self.tables.extend(new);
        self.salt = if self.tables.is_empty() { 0 } else { rand::random() };
    }

    /// Gives the table another name, which the backend need not know.
    pub fn rename(&mut self, engine: &Engine, table: &TableInfo, name: &str) {
        let shard = &table.shards[0];
        self.replace(
            table,
            Some(described(engine, &table.schema, name, shard.node, &shard.name, table.definition())),
        );
    }

    /// Keeps the tables whose schema and node the next configuration has too.
    pub(super) fn follow(&mut self, old: &Engine, next: &Engine) {
        for table in self.tables.clone() {
            let shard = &table.shards[0];
            let place = next
                .config
                .schema(&table.schema.name)
                .zip(next.config.node_named(&old.config.node(shard.node).name));
            let moved =
                |(schema, node)| described(next, schema, &table.name, node, &shard.name, table.definition());
            self.replace(&table, place.map(moved));
        }
    }
}

fn described(
    engine: &Engine,
    schema: &Arc<Schema>,
    name: &str,
    node: NodeId,
    physical: &str,
    definition: Definition,
) -> Arc<TableInfo> {
    let mut config = Table { need_add_limit: false, ..unlisted_table(schema, name, Some(node)) };
    config.shards[0].sub_table = Some(physical.to_owned());
    let shards = vec![PhysicalTable::new(&engine.config, node, physical)];
    Arc::new(TableInfo::new(schema, Arc::new(config), shards, definition, false))
}

impl Executor {
    /// A hint addresses a node's own tables, which none of these shadows.
    pub fn temporary_table(&self, schema: &Schema, name: &str) -> Option<Arc<TableInfo>> {
        self.state.temporary.get(schema, name).filter(|_| self.state.hinted_node.is_none())
    }

    /// A place for a new temporary table, on a connection that now stays with the session.
    /// [`Executor::refresh_temporary`] must follow the attempt to create it. `model` is the table after LIKE.
    pub async fn reserve_temporary(
        &mut self,
        schema: &Arc<Schema>,
        name: &str,
        model: Option<&TableInfo>,
    ) -> Result<Arc<TableInfo>> {
        let Self { engine, state, links } = self;
        let rank = |&node: &NodeId| {
            let host = engine.config.node(node).host;
            let has_others = state.temporary.tables.iter().any(|table| table.shards[0].host == host);
            let has_model = model.is_some_and(|model| model.shards.iter().any(|shard| shard.host == host));
            (!has_model, !has_others, !engine.backends.host(host).is_up(), links.local_host() != Some(host))
        };
        let node = schema.nodes.iter().copied().min_by_key(rank).expect("a schema has a node");
        let host = engine.config.node(node).host;
        let link = links.open(host, &state.setup(engine, host, Flavour::default()), Use::Define).await?;
        let info = &state.variables.info;
        if !info.is_mariadb
            && info.version_id >= DETACHES_BRANCHES
            && !links.pinned(Pin::TemporaryTables).contains(&link)
        {
            // It is refused inside a transaction, which then either is local or gets the server's own error.
            let _ = links.connection(link).execute("SET xa_detach_on_prepare = OFF").await;
        }
        links.pin(link, Pin::TemporaryTables);
        let physical = format!("{INTERNAL_PREFIX}t{:08x}", rand::random::<u32>());
        Ok(described(engine, schema, name, node, &physical, Definition::default()))
    }

    /// Reads the table's definition after DDL, or finds that it is gone.
    pub async fn refresh_temporary(&mut self, table: &TableInfo) -> Result<()> {
        let shard = &table.shards[0];
        let reading = async {
            let columns =
                self.ask_texts(shard.host, &format!("SHOW FULL COLUMNS FROM {}", shard.qualified)).await?;
            let key_parts =
                self.ask_texts(shard.host, &format!("SHOW INDEX FROM {}", shard.qualified)).await?;
            Definition::from_listings(&columns, &key_parts, |row, position| row.get(position)?.clone())
        };
        let definition = match reading.await {
            Err(error) if error.is(ErrorKind::ER_NO_SUCH_TABLE) => None,
            definition => Some(definition?),
        };
        let new = definition
            .map(|it| described(&self.engine, &table.schema, &table.name, shard.node, &shard.name, it));
        self.state.temporary.replace(table, new);
        if self.state.temporary.tables.is_empty() {
            self.links
                .pinned(Pin::TemporaryTables)
                .into_iter()
                .for_each(|link| self.links.unpin(link, Pin::TemporaryTables));
        }
        Ok(())
    }
}
