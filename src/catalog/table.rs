//! One logical table.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ColumnInfo, INTERNAL_PREFIX, Names, ShardKey};
use crate::config::{Config, HostId, NodeId, Placement, Schema, Shard, Table};
use crate::sql::literal::qualified;

#[derive(Debug)]
pub struct TableInfo {
    pub schema: Arc<Schema>,
    pub config: Arc<Table>,
    /// As the backends spell it, unless they have only sub-tables.
    pub name: String,
    pub shards: Vec<PhysicalTable>,
    pub columns: Vec<ColumnInfo>,
    pub indexes: Vec<Index>,
    /// Present where a function of one column gives the shard; child tables inherit it where they can.
    pub key: Option<ShardKey>,
    /// The columns whose value decides the shard, each with the way in which it does.
    pub domains: Vec<(usize, Domain)>,
    /// The columns that its [`Self::followers`] refer to, if it is spread.
    pub parent_keys: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct PhysicalTable {
    pub node: NodeId,
    pub host: HostId,
    pub database: String,
    pub name: String,
    /// `` `database`.`name` ``
    pub qualified: String,
    /// The same in every proxy and configuration for one physical table.
    pub identity: u64,
}

#[derive(Debug, Default)]
pub struct Definition {
    pub columns: Vec<ColumnInfo>,
    pub indexes: Vec<Index>,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub columns: Vec<usize>,
    pub is_unique: bool,
    /// The server's estimate for one shard.
    pub cardinality: u64,
}

/// Two columns of one domain have equal values only in rows of the same shard index.
#[derive(Debug)]
pub enum Domain {
    /// The table's [`ShardKey`].
    Key,
    /// A parent's unique column, and the columns of its children that refer to it.
    Family { parent: String, column: String },
}

/// The table as configured, or as an unlisted one on the schema's default node.
pub fn configured_table(schema: &Schema, name: &str) -> Option<Arc<Table>> {
    let lower = name.to_lowercase();
    if let Some(table) = schema.tables.get(&lower) {
        return Some(table.clone());
    }
    let node = schema.default_node?;
    let is_sub_table = |shard: &Shard| {
        shard.node == node && shard.sub_table.as_ref().is_some_and(|sub| sub.eq_ignore_ascii_case(name))
    };
    let is_hidden = lower.starts_with(INTERNAL_PREFIX)
        || schema.tables.values().any(|table| table.shards.iter().any(is_sub_table));
    (!is_hidden).then(|| Arc::new(unlisted_table(schema, name, Some(node))))
}

pub fn unlisted_table(schema: &Schema, name: &str, node: Option<NodeId>) -> Table {
    Table {
        name: name.to_owned(),
        shards: node.map(|node| Shard { node, sub_table: None }).into_iter().collect(),
        placement: Placement::Single,
        primary_key: None,
        auto_increment: false,
        need_add_limit: !schema.tables.is_empty(),
        rule_required: false,
        exact_keys: false,
        is_in_transit: false,
        is_scattered: false,
    }
}

impl PhysicalTable {
    pub fn new(config: &Config, node: NodeId, name: &str) -> Self {
        let database = config.node(node).database.clone();
        let qualified = qualified(&database, name);
        let host = config.node(node).host;
        let place = format!("{}/{}", config.host(host).name, qualified.to_lowercase());
        let identity =
            murmur3::murmur3_x64_128(&mut place.as_bytes(), 0).expect("reading memory cannot fail") as u64;
        Self { node, host, database, name: name.to_owned(), qualified, identity }
    }

    /// The shards of `table`, named `spelling` where they are not sub-tables.
    pub fn all_of(config: &Config, table: &Table, spelling: &str) -> Vec<Self> {
        let physical =
            |shard: &Shard| Self::new(config, shard.node, shard.sub_table.as_deref().unwrap_or(spelling));
        table.shards.iter().map(physical).collect()
    }
}

impl TableInfo {
    pub fn new(
        schema: &Arc<Schema>,
        config: Arc<Table>,
        shards: Vec<PhysicalTable>,
        definition: Definition,
        trims_keys: bool,
    ) -> Self {
        let name = if config.shards[0].sub_table.is_some() { &config.name } else { &shards[0].name }.clone();
        let Definition { columns, indexes } = definition;
        let mut table = Self {
            schema: schema.clone(),
            config,
            name,
            shards,
            columns,
            indexes,
            key: None,
            domains: Vec::new(),
            parent_keys: Vec::new(),
        };
        table.key = ShardKey::of(&table, trims_keys);
        table.domains = table.find_domains();
        let referred = table.followers().filter_map(|(_, _, column)| table.column(column));
        table.parent_keys = Vec::from_iter(BTreeSet::from_iter(referred.filter(|_| table.is_spread())));
        table
    }

    /// A view or a system table. It has no shards, so it serves to resolve names and never enters a plan.
    pub fn unstored(schema: &Arc<Schema>, name: &str, columns: Vec<ColumnInfo>) -> Arc<Self> {
        Arc::new(Self {
            schema: schema.clone(),
            config: Arc::new(unlisted_table(schema, name, None)),
            name: name.to_owned(),
            shards: Vec::new(),
            columns,
            indexes: Vec::new(),
            key: None,
            domains: Vec::new(),
            parent_keys: Vec::new(),
        })
    }

    /// The name that one of its triggers or constraints has on a shard.
    pub fn member_on(&self, shard: &PhysicalTable, name: &str) -> String {
        match self.config.shards[0].sub_table {
            Some(_) => Names::member_on(name, &self.name, &shard.name),
            None => name.to_owned(),
        }
    }

    /// That of its first shard; zero if it has none.
    #[inline]
    pub fn identity(&self) -> u64 {
        self.shards.first().map_or(0, |shard| shard.identity)
    }

    pub fn definition(&self) -> Definition {
        Definition { columns: self.columns.clone(), indexes: self.indexes.clone() }
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        let exact = self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
        let lower = || name.to_lowercase();
        exact.or_else(|| self.columns.iter().position(|column| column.name.to_lowercase() == lower()))
    }

    /// Whether different shards hold different rows.
    pub fn is_spread(&self) -> bool {
        self.shards.len() > 1 && !self.is_global()
    }

    pub fn is_global(&self) -> bool {
        matches!(self.config.placement, Placement::Global)
    }

    pub fn placing_column(&self) -> Option<usize> {
        self.column(self.config.placing_column()?)
    }

    /// The unique keys that the proxy must keep across shards itself, while a reshard scatters the rows.
    pub fn guarded_keys(&self) -> impl Iterator<Item = &[usize]> {
        let keys = self.indexes.iter().filter(|index| self.config.is_scattered && index.is_unique);
        keys.map(|index| &index.columns[..])
            .filter(|columns| columns.iter().all(|&column| !self.columns[column].is_generated))
    }

    /// Whether giving this column a value can send a row to another shard.
    pub fn moves_by(&self, column: usize) -> bool {
        self.is_spread()
            && (self.placing_column() == Some(column) || self.guarded_keys().any(|key| key.contains(&column)))
    }

    pub fn auto_increment_column(&self) -> Option<usize> {
        self.columns.iter().position(|column| column.is_auto_increment)
    }

    pub fn is_unique(&self, column: usize) -> bool {
        self.indexes.iter().any(|index| index.is_unique && index.columns == [column])
    }

    pub fn is_indexed(&self, column: usize) -> bool {
        self.indexes.iter().any(|index| index.columns[0] == column)
    }

    /// The columns of a unique key that holds no NULL.
    pub fn row_identity(&self) -> Option<&[usize]> {
        let has_no_null =
            |index: &&Index| index.columns.iter().all(|&column| !self.columns[column].is_nullable);
        self.indexes.iter().filter(|index| index.is_unique).find(has_no_null).map(|index| &index.columns[..])
    }

    pub fn estimated_rows(&self) -> u64 {
        let per_shard = self.indexes.iter().map(|index| index.cardinality).max().unwrap_or(0);
        per_shard * if self.is_spread() { self.shards.len() as u64 } else { 1 }
    }

    pub fn shard_on(&self, node: NodeId) -> Option<usize> {
        self.shards.iter().position(|shard| shard.node == node)
    }

    /// The child tables whose rows go where their parent row is found, not where a function says:
    /// each with its own column and the one of this table.
    pub fn followers(&self) -> impl Iterator<Item = (&Arc<Table>, &str, &str)> {
        self.schema.tables.values().filter_map(|child| match &child.placement {
            Placement::Child { parent, join_key, parent_key }
                if parent.name == self.config.name && ShardKey::rule_of(child).is_none() =>
            {
                Some((child, join_key.as_str(), parent_key.as_str()))
            }
            _ => None,
        })
    }

    /// Whether child rows are placed by looking for their value in this column.
    pub fn is_parent_key(&self, column: usize) -> bool {
        self.parent_keys.contains(&column)
    }

    /// Whether rows that are equal in a column of [`Self::domains`] are on one shard. Children of a
    /// `parentKey` that repeats need not be, and their own definition does not tell whether it can.
    pub fn keeps_equals_together(&self, domain: &Domain) -> bool {
        !matches!(domain, Domain::Family { parent, .. } if *parent != self.config.name)
    }

    /// Whether rows of the two tables that are equal in these columns are in shards of the same index.
    pub fn is_placed_with(&self, column: usize, other: &Self, other_column: usize) -> bool {
        let same_nodes =
            || self.shards.iter().map(|shard| shard.node).eq(other.shards.iter().map(|shard| shard.node));
        let agree = |own: &Domain, theirs: &Domain| match (own, theirs) {
            (Domain::Key, Domain::Key) => {
                self.key.as_ref().zip(other.key.as_ref()).is_some_and(|(a, b)| a.places_like(b))
            }
            (
                Domain::Family { parent, column },
                Domain::Family { parent: same_parent, column: same_column },
            ) => {
                (parent, column, &self.schema.name) == (same_parent, same_column, &other.schema.name)
                    && (self.keeps_equals_together(own) || other.keeps_equals_together(theirs))
            }
            _ => false,
        };
        self.columns[column].compares_like(&other.columns[other_column])
            && self
                .domains_of(column)
                .any(|own| other.domains_of(other_column).any(|theirs| agree(own, theirs)))
            && same_nodes()
    }

    fn domains_of(&self, column: usize) -> impl Iterator<Item = &Domain> {
        self.domains.iter().filter(move |(each, _)| *each == column).map(|(_, domain)| domain)
    }

    fn find_domains(&self) -> Vec<(usize, Domain)> {
        let family = |own: &str, parent: &Table, column: &str| {
            Some((
                self.column(own)?,
                Domain::Family { parent: parent.name.clone(), column: column.to_lowercase() },
            ))
        };
        let own = match (&self.key, &self.config.placement) {
            (Some(key), _) => key.decides_shard().then_some((key.column, Domain::Key)),
            (None, _) if self.config.is_scattered => None,
            (None, Placement::Child { parent, join_key, parent_key }) => family(join_key, parent, parent_key),
            (None, _) => None,
        };
        let as_parent = self.followers().filter_map(|(_, _, column)| family(column, &self.config, column));
        own.into_iter().chain(as_parent.filter(|(column, _)| self.is_unique(*column))).collect()
    }
}
