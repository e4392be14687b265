//! The layout as it is stored: complete enough to place every row without the files that it came from.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::failure;
use crate::catalog::ShardKey;
use crate::config::{Config, HostId, Node, NodeId, Placement, Shard, Table};
use crate::partition::Function;
use crate::wire::Result;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// By lower-case name. Schemas and tables that the files no longer list are kept.
    pub schemas: BTreeMap<String, SchemaRecord>,
    /// The lists of shards and the functions that placings share.
    pub lists: Vec<Vec<Spot>>,
    functions: Vec<serde_json::Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SchemaRecord {
    /// The list whose one database holds the tables that are not listed.
    pub default_list: Option<usize>,
    /// By lower-case name.
    pub tables: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub placing: Placing,
    /// Stored rows have been seen to fit `placing`.
    pub is_sampled: bool,
    /// While a reshard is unfinished, the other placings under which rows may be stored.
    pub earlier: Vec<Placing>,
    /// That reshard may have left the rows of one key on two shards.
    pub splits_keys: bool,
    /// Even so, each row is where one of these placings puts it.
    #[serde(default)]
    pub is_traceable: bool,
    /// The copies that an unfinished reshard is filling. They are not read until it ends.
    pub filling: Option<Placing>,
    /// Where an unfinished reshard will take the table once it has all its rows in one shard.
    #[serde(default)]
    pub goal: Option<Placing>,
}

/// Two placings of one record are alike exactly if they are equal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placing {
    list: usize,
    rule: Rule<usize>,
}

/// A physical table, in terms that outlast the files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spot {
    pub node: String,
    pub host: String,
    pub database: String,
    sub_table: Option<String>,
}

/// Names are in lower case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule<F = Arc<Function>> {
    Single,
    Global,
    /// Also for a child table that refers to its parent's key.
    Key {
        column: String,
        function: F,
        trims: bool,
    },
    /// A row lives wherever its parent row is.
    Follows {
        parent: String,
        join_key: String,
        parent_key: String,
    },
}

/// A placing in the terms of one configuration.
#[derive(Clone, Debug)]
pub struct Arrangement {
    pub shards: Vec<Shard>,
    pub rule: Rule,
}

impl Entry {
    pub fn settled(placing: Placing, is_sampled: bool) -> Self {
        Self {
            placing,
            is_sampled,
            earlier: Vec::new(),
            splits_keys: false,
            is_traceable: false,
            filling: None,
            goal: None,
        }
    }
}

impl Placing {
    pub fn single(list: usize) -> Self {
        Self { list, rule: Rule::Single }
    }
}

impl<F> Rule<F> {
    /// Whether a shard holds all rows of the table.
    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Single | Self::Global)
    }

    fn try_map<G>(&self, convert: impl FnOnce(&F) -> Result<G>) -> Result<Rule<G>> {
        Ok(match self {
            Self::Single => Rule::Single,
            Self::Global => Rule::Global,
            Self::Key { column, function, trims } => {
                Rule::Key { column: column.clone(), function: convert(function)?, trims: *trims }
            }
            Self::Follows { parent, join_key, parent_key } => Rule::Follows {
                parent: parent.clone(),
                join_key: join_key.clone(),
                parent_key: parent_key.clone(),
            },
        })
    }
}

impl Arrangement {
    pub fn of(table: &Table, config: &Config) -> Self {
        let rule = match (ShardKey::rule_of(table), &table.placement) {
            (Some((column, function)), _) => Rule::Key {
                column: column.to_lowercase(),
                function: function.clone(),
                trims: config.system.trims_keys,
            },
            (None, Placement::Child { parent, join_key, parent_key }) => Rule::Follows {
                parent: parent.name.to_lowercase(),
                join_key: join_key.to_lowercase(),
                parent_key: parent_key.to_lowercase(),
            },
            (None, Placement::Global) => Rule::Global,
            (None, _) => Rule::Single,
        };
        Self { shards: table.shards.clone(), rule }
    }
}

impl Spot {
    fn of(shard: &Shard, config: &Config) -> Self {
        let node = config.node(shard.node);
        Self {
            node: node.name.clone(),
            host: config.host(node.host).name.clone(),
            database: node.database.clone(),
            sub_table: shard.sub_table.clone(),
        }
    }

    /// Adds a node for a database that the files no longer name.
    fn shard_in(&self, config: &mut Config) -> Result<Shard> {
        let Self { node: name, host, database, sub_table } = self;
        let host = config.hosts.iter().position(|each| each.name == *host).map(HostId).ok_or_else(|| {
            failure(format!(
                "its rows are stored on dataHost {host}, which schema.xml no longer has; put the dataHost \
                 back until `mycat-rs reshard` has moved them"
            ))
        })?;
        let known = config.nodes.iter().position(|node| node.host == host && node.database == *database);
        let node = known.unwrap_or_else(|| {
            let is_reused = config.node_named(name).is_some();
            let name = if is_reused { format!("former {name}") } else { name.clone() };
            config.nodes.push(Node { name, host, database: database.clone() });
            config.nodes.len() - 1
        });
        Ok(Shard { node: NodeId(node), sub_table: sub_table.clone() })
    }
}

fn intern<T: PartialEq>(pool: &mut Vec<T>, item: T) -> usize {
    pool.iter().position(|each| *each == item).unwrap_or_else(|| {
        pool.push(item);
        pool.len() - 1
    })
}

/// Converts between one configuration and a record. Most tables share their list and their function,
/// so each is converted once.
#[derive(Default)]
pub struct Translator {
    lists: Vec<(Vec<Shard>, usize)>,
    functions: Vec<(Arc<Function>, usize)>,
}

impl Translator {
    pub fn list(&mut self, shards: &[Shard], config: &Config, record: &mut Record) -> usize {
        if let Some((_, index)) = self.lists.iter().find(|(each, _)| each == shards) {
            return *index;
        }
        let index = intern(&mut record.lists, shards.iter().map(|shard| Spot::of(shard, config)).collect());
        self.lists.push((shards.to_vec(), index));
        index
    }

    pub fn placing(&mut self, from: &Arrangement, config: &Config, record: &mut Record) -> Result<Placing> {
        let rule = from.rule.try_map(|function| {
            if let Some((_, index)) = self.functions.iter().find(|(each, _)| Arc::ptr_eq(each, function)) {
                return Ok(*index);
            }
            let written = serde_json::to_value(function).map_err(|error| failure(error.to_string()))?;
            let index = intern(&mut record.functions, written);
            self.functions.push((function.clone(), index));
            Ok(index)
        })?;
        Ok(Placing { list: self.list(&from.shards, config, record), rule })
    }

    pub fn arrangement(
        &mut self,
        from: &Placing,
        config: &mut Config,
        record: &Record,
    ) -> Result<Arrangement> {
        let damaged =
            |cause: &dyn std::fmt::Display| failure(format!("its recorded layout is unreadable: {cause}"));
        let rule = from.rule.try_map(|&index| {
            if let Some((function, _)) = self.functions.iter().find(|(_, each)| *each == index) {
                return Ok(function.clone());
            }
            let written = record.functions.get(index).unwrap_or(&serde_json::Value::Null);
            let function = Arc::new(Function::deserialize(written).map_err(|error| damaged(&error))?);
            self.functions.push((function.clone(), index));
            Ok(function)
        })?;
        let spots = record.lists.get(from.list).filter(|spots| !spots.is_empty());
        let spots = spots.ok_or_else(|| damaged(&"it has no shards"))?;
        Ok(Arrangement {
            shards: spots.iter().map(|spot| spot.shard_in(config)).collect::<Result<_>>()?,
            rule,
        })
    }
}

impl Record {
    /// Blanks the lists and functions that nothing refers to.
    pub fn pruned(mut self) -> Self {
        let (mut lists, mut functions) = (HashSet::new(), HashSet::new());
        for schema in self.schemas.values() {
            lists.extend(schema.default_list);
            for entry in schema.tables.values() {
                for placing in
                    entry.earlier.iter().chain(&entry.filling).chain(&entry.goal).chain([&entry.placing])
                {
                    lists.insert(placing.list);
                    if let Rule::Key { function, .. } = placing.rule {
                        functions.insert(function);
                    }
                }
            }
        }
        blank_unless(&mut self.lists, &lists);
        blank_unless(&mut self.functions, &functions);
        self
    }
}

fn blank_unless<T: Default>(pool: &mut [T], used: &HashSet<usize>) {
    for (_, item) in pool.iter_mut().enumerate().filter(|(index, _)| !used.contains(index)) {
        *item = T::default();
    }
}
