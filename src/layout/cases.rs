//! The files and the record, side by side for each table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mysql_async::prelude::Queryable;

use super::record::{Arrangement, Entry, Placing, Record, Translator};
use super::store::Stored;
use super::{Cluster, failure};
use crate::backend::Backends;
use crate::catalog::configured_table;
use crate::config::{Config, Schema, Shard, Table};
use crate::sql::literal::quote_name;
use crate::wire::{ErrorKind, Result, SqlError};

pub struct Layout {
    pub cluster: Cluster,
    pub cases: Vec<Case>,
    pub(super) record: Record,
    pub(super) stored: Stored,
    /// Whether `record` says more than the backends have.
    pub(super) is_altered: bool,
    copies_saved: usize,
    /// The default node of each schema in the files, as a list of the record.
    default_lists: Vec<(String, Option<usize>)>,
}

/// One table that the files serve.
pub struct Case {
    pub schema: Arc<Schema>,
    pub table: Arc<Table>,
    /// What the files say.
    pub target: Arrangement,
    pub placing: Placing,
    /// What is in force, if anything is recorded.
    pub entry: Option<Entry>,
    /// The other arrangements under which rows may be stored, or why they are out of reach.
    pub earlier: Result<Vec<Arrangement>>,
    /// The copies that an unfinished reshard was filling.
    pub filling: Vec<Shard>,
    /// What the files say, where `table`, `target` and `placing` are those of a detour.
    pub goal: Option<Placing>,
}

impl Case {
    pub fn label(&self) -> String {
        format!("{}.{}", self.schema.name, self.table.name)
    }

    /// The recorded placings that are not the one in the files.
    pub fn earlier_placings(&self) -> Vec<Placing> {
        let recorded = self.entry.iter().flat_map(|entry| [&entry.placing].into_iter().chain(&entry.earlier));
        recorded.filter(|each| **each != self.placing).cloned().collect()
    }

    pub fn is_edited(&self) -> bool {
        !self.earlier_placings().is_empty()
    }

    /// Whether a reshard has begun a detour to the layout in the files.
    pub fn is_on_detour(&self) -> bool {
        let wanted = self.goal.as_ref().unwrap_or(&self.placing);
        self.entry.as_ref().is_some_and(|entry| entry.goal.as_ref() == Some(wanted))
    }

    /// Whether the record says that a reshard to the layout in the files, or one that moves rows, is under way.
    pub fn is_unfinished(&self) -> bool {
        self.is_in_transit() || self.is_filling() || self.is_on_detour()
    }

    /// Whether a reshard has begun to move its rows.
    pub fn is_in_transit(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| !entry.earlier.is_empty())
    }
}

impl Layout {
    pub async fn open(config: &Config, backends: &Arc<Backends>) -> Result<Self> {
        Self::open_or(config, backends, None).await
    }

    /// As if nothing were recorded for the schemas in the files.
    pub async fn afresh(config: &Config, backends: &Arc<Backends>) -> Result<Self> {
        let stored = Stored::read(config, backends).await?;
        let mut record = stored.record.clone().unwrap_or_default();
        record.schemas.retain(|name, _| config.schema(name).is_none());
        Self::compare(config, backends, stored, record).await
    }

    /// `remembered` stands in for the record where the backends hold none.
    pub(super) async fn open_or(
        config: &Config,
        backends: &Arc<Backends>,
        remembered: Option<Record>,
    ) -> Result<Self> {
        let stored = Stored::read(config, backends).await?;
        let record = stored.record.clone().or(remembered).unwrap_or_default();
        Self::compare(config, backends, stored, record).await
    }

    /// For when it is not even known which tables there are.
    pub(super) fn unheard_of(config: &Config, backends: &Arc<Backends>, cause: &SqlError) -> Self {
        let mut stored = Stored::default();
        stored.unheard = config.hosts_in_use().into_iter().map(|host| (host, cause.clone())).collect();
        let cluster = Cluster::new(Arc::new(config.clone()), backends.clone());
        Self {
            cluster,
            cases: Vec::new(),
            record: Record::default(),
            stored,
            is_altered: false,
            copies_saved: 0,
            default_lists: Vec::new(),
        }
    }

    async fn compare(
        config: &Config,
        backends: &Arc<Backends>,
        mut stored: Stored,
        mut record: Record,
    ) -> Result<Self> {
        let (mut extended, mut translator) = (config.clone(), Translator::default());
        let (mut cases, mut default_lists) = (Vec::new(), Vec::new());
        for schema in &config.schemas {
            let recorded = record.schemas.get(&schema.name.to_lowercase()).cloned().unwrap_or_default();
            let default_shard = schema.default_node.map(|node| [Shard { node, sub_table: None }]);
            let default_list = default_shard.map(|shards| translator.list(&shards, config, &mut record));
            default_lists.push((schema.name.to_lowercase(), default_list));
            let mut names: BTreeMap<String, String> = BTreeMap::new();
            if let Some(list) =
                recorded.default_list.filter(|&list| default_list.is_some_and(|now| now != list))
            {
                let home = translator.arrangement(&Placing::single(list), &mut extended, &record);
                let home =
                    home.map_err(|error| failure(format!("Schema {}: {}", schema.name, error.text())))?;
                let unlisted = base_tables(&extended, backends, &home.shards[0]).await?;
                names.extend(unlisted.into_iter().map(|name| (name.to_lowercase(), name)));
                let sub_tables = schema.tables.values().flat_map(|table| &table.shards);
                let sub_tables: BTreeSet<_> =
                    sub_tables.filter_map(|shard| shard.sub_table.as_ref()).collect();
                names.retain(|_, name| !sub_tables.contains(name));
            }
            names.extend(
                schema.tables.keys().chain(recorded.tables.keys()).map(|name| (name.clone(), name.clone())),
            );
            for (lower, name) in names {
                let Some(table) = configured_table(schema, &name) else { continue };
                let target = Arrangement::of(&table, config);
                let placing = translator.placing(&target, config, &mut record)?;
                let unlisted = || Some(Entry::settled(Placing::single(recorded.default_list?), false));
                let entry = recorded.tables.get(&lower).cloned().or_else(unlisted);
                let (earlier, filling) = (Ok(Vec::new()), Vec::new());
                let mut case = Case {
                    schema: schema.clone(),
                    table,
                    target,
                    placing,
                    entry,
                    earlier,
                    filling,
                    goal: None,
                };
                let mut read = |placing: &Placing| translator.arrangement(placing, &mut extended, &record);
                case.earlier = case.earlier_placings().iter().map(&mut read).collect();
                let filling = case.entry.as_ref().and_then(|entry| read(entry.filling.as_ref()?).ok());
                case.filling = filling.map(|filling| filling.shards).unwrap_or_default();
                cases.push(case);
            }
        }
        let is_altered = std::mem::take(&mut stored.needs_rewriting);
        let cluster = Cluster::new(Arc::new(extended), backends.clone());
        Ok(Self { cluster, cases, record, stored, is_altered, copies_saved: 0, default_lists })
    }

    /// The case of the table in the same schema that has this lower-case name.
    pub fn relative(&self, case: &Case, name: &str) -> Option<usize> {
        self.cases.iter().position(|each| {
            Arc::ptr_eq(&each.schema, &case.schema) && each.table.name.to_lowercase() == name
        })
    }

    /// Fails if a host did not answer, and so may hold a newer record.
    pub fn require_every_host(&self) -> Result<()> {
        self.stored.unheard.first().map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    /// Changes the entry of one of `cases`, in memory.
    pub fn enter(&mut self, index: usize, entry: Entry) {
        let case = &mut self.cases[index];
        let tables = &mut self.record.schemas.entry(case.schema.name.to_lowercase()).or_default().tables;
        self.is_altered |=
            tables.insert(case.table.name.to_lowercase(), entry.clone()).as_ref() != Some(&entry);
        case.entry = Some(entry);
    }

    /// Takes the schemas' default nodes from the files. Every table must have its entry by now.
    pub fn enter_default_nodes(&mut self) {
        for (schema, list) in &self.default_lists {
            let recorded = &mut self.record.schemas.entry(schema.clone()).or_default().default_list;
            self.is_altered |= list.is_some() && std::mem::replace(recorded, *list) != *list;
        }
    }

    /// Writes the record, if it was altered. It fails unless every copy is written.
    pub async fn save(&mut self) -> Result<()> {
        // A new record would override one that only a silent host has.
        if !self.is_altered || self.stored.record.is_none() && !self.stored.unheard.is_empty() {
            return Ok(());
        }
        let (copies, failure) =
            self.stored.write(&self.record, &self.cluster.config, &self.cluster.backends).await;
        (self.copies_saved, self.is_altered) = (copies, failure.is_some());
        failure.map_or(Ok(()), Err)
    }

    /// Whether the last [`Self::save`] wrote any copy.
    pub fn is_partly_saved(&self) -> bool {
        self.copies_saved > 0
    }
}

async fn base_tables(config: &Config, backends: &Backends, shard: &Shard) -> Result<Vec<String>> {
    let node = config.node(shard.node);
    let listing =
        format!("SHOW FULL TABLES FROM {} WHERE Table_type = 'BASE TABLE'", quote_name(&node.database));
    let mut connection = backends.host(node.host).control().await?;
    match connection.query_map(listing, |(name, _): (String, String)| name).await.map_err(SqlError::from) {
        Err(error) if error.is(ErrorKind::ER_BAD_DB_ERROR) => Ok(Vec::new()),
        other => other,
    }
}
