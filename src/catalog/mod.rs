//! Logical tables: where the configuration puts them, and how the backends define them.

mod column;
mod information;
mod key;
mod load;
mod names;
mod reading;
mod table;
mod views;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub use column::{ColumnInfo, ColumnKind};
pub use information::{INFORMATION_SCHEMA, Information, nodeless_schema};
pub use key::{Bound, ShardKey, Sought};
pub use names::Names;
use parking_lot::RwLock;
pub use table::{Definition, Domain, Index, PhysicalTable, TableInfo, configured_table, unlisted_table};
pub use views::{SchemaViews, View, ViewColumn, Views};

use crate::backend::Backends;
use crate::config::{Config, Schema};
use crate::wire::{ErrorKind, Result, SqlError};

/// How long a definition is trusted. DDL through this proxy shows at once; any other, within this time.
pub const DEFINITION_LIFETIME: Duration = Duration::from_secs(3);

/// Tables with this prefix are the proxy's own, and hidden from clients.
pub const INTERNAL_PREFIX: &str = "_mycat_rs_";

/// A schema, by its address because views of single nodes share its name, and a table.
type CacheKey = (usize, String);

pub struct Catalog {
    config: Arc<Config>,
    /// Each with the time at which to read it again.
    tables: RwLock<HashMap<CacheKey, (Arc<TableInfo>, Instant)>>,
    generation: AtomicU64,
    pub views: Views,
    pub information: Information,
}

impl Catalog {
    pub fn new(config: &Arc<Config>) -> Self {
        Self {
            config: config.clone(),
            tables: RwLock::default(),
            generation: AtomicU64::new(0),
            views: Views::default(),
            information: Information::default(),
        }
    }

    /// Changes whenever definitions are forgotten, so that what was derived from them can be too.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub fn forget(&self) {
        let mut tables = self.tables.write();
        tables.clear();
        self.generation.fetch_add(1, Ordering::AcqRel);
    }

    /// The table, if it needs no reading.
    pub fn fresh(&self, schema: &Schema, name: &str) -> Option<Arc<TableInfo>> {
        let tables = self.tables.read();
        let (table, expiry) = tables.get(&cache_key(schema, name))?;
        (Instant::now() < *expiry).then(|| table.clone())
    }

    fn is_known_view(&self, schema: &Schema, name: &str) -> bool {
        self.views.fresh(schema).is_some_and(|views| views.contains_key(&name.to_lowercase()))
    }

    pub async fn table(
        &self,
        schema: &Arc<Schema>,
        name: &str,
        backends: &Backends,
    ) -> Result<Arc<TableInfo>> {
        if let Some(table) = self.fresh(schema, name) {
            return Ok(table);
        }
        if !schema.tables.is_empty() && self.is_known_view(schema, name) {
            return Err(no_such_table(&schema.name, name));
        }
        let (key, generation) = (cache_key(schema, name), self.generation());
        // Others go on with the old definition while one reads the new.
        let stale = self.tables.write().get_mut(&key).map(|(table, expiry)| {
            *expiry = Instant::now() + DEFINITION_LIFETIME;
            table.clone()
        });
        let loaded = load::table(&self.config, schema, name, backends).await.map(Arc::new);
        let mut tables = self.tables.write();
        match (&loaded, stale) {
            (Ok(table), _) if generation == self.generation() => {
                tables.insert(key, (table.clone(), Instant::now() + DEFINITION_LIFETIME));
            }
            (Err(error), _) if error.is(ErrorKind::ER_NO_SUCH_TABLE) => drop(tables.remove(&key)),
            (Err(_), Some(stale)) => return Ok(stale),
            _ => {}
        }
        loaded
    }
}

/// Listed tables are found in any letter case, as in Mycat; others as the backend finds them.
fn cache_key(schema: &Schema, name: &str) -> CacheKey {
    let lower = name.to_lowercase();
    (
        std::ptr::from_ref(schema).addr(),
        if schema.tables.contains_key(&lower) { lower } else { name.to_owned() },
    )
}

pub fn no_such_table(schema: &str, name: &str) -> SqlError {
    SqlError::new(ErrorKind::ER_NO_SUCH_TABLE, format!("Table '{schema}.{name}' doesn't exist"))
}
