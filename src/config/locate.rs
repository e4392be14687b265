//! Where a key's row is stored, by the configuration alone.

use super::{Config, Placement, Shard, Table};
use crate::partition::{Function, clean_key};

impl Config {
    /// The shards that hold a row with this key, or why that cannot be told.
    pub fn locate<'t>(&self, table: &'t Table, key: &str) -> Result<&'t [Shard], String> {
        let Some(function) = function(table)? else { return Ok(&table.shards) };
        let key = if self.system.trims_keys { clean_key(key) } else { key };
        let shard = function.place(key).map_err(|reason| reason.to_string())?;
        Ok(&table.shards[shard..=shard])
    }
}

/// `None` if every shard has every row. For a child table, the key is the value of its `joinKey`.
fn function(table: &Table) -> Result<Option<&Function>, String> {
    match &table.placement {
        Placement::Single | Placement::Global => Ok(None),
        Placement::Rule { function, .. } => Ok(Some(function)),
        Placement::Child { parent, parent_key, .. } => match parent.placing_column() {
            Some(column) if !column.eq_ignore_ascii_case(parent_key) => Err(format!(
                "the row is with the {} row of this {parent_key}, which only the nodes know",
                parent.name
            )),
            _ => function(parent),
        },
    }
}
