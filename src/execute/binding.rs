//! Choosing a physical table for each logical one.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Executor, Job, State};
use crate::config::{HostId, NodeId};
use crate::plan::{Hole, KeysByShard, Plan, Shards, SourceId, Template, Unit};
use crate::sql::literal::quote_name;

/// The shard of each table in one statement for one backend.
#[derive(Clone, Debug)]
pub struct Binding {
    pub node: NodeId,
    pub host: HostId,
    /// By [`SourceId`].
    shards: SmallVec<[usize; 4]>,
    /// By token, the statement's lists of keys, which are divided once for all its bindings.
    lists: Option<Arc<Mutex<HashMap<usize, KeysByShard>>>>,
}

impl Binding {
    pub fn shard(&self, source: SourceId) -> usize {
        self.shards[source.0]
    }

    /// Appends a template's SQL. `other` fills the holes that are neither tables nor session values.
    #[inline]
    pub fn render(
        &self,
        template: &Template,
        job: Job<'_>,
        state: &State,
        sql: &mut Vec<u8>,
        mut other: impl FnMut(Hole, &mut Vec<u8>),
    ) {
        let charset = job.source.dialect.charset;
        template.render(job.source, sql, |hole, sql| match hole {
            Hole::Table(source) => {
                let shard = &job.plan.table(source).shards[self.shards[source.0]];
                match job.mode.explains {
                    true => sql.extend_from_slice(&charset.encode(&plain_name(&shard.name))),
                    false => sql.extend_from_slice(&charset.encode(&shard.qualified)),
                }
            }
            Hole::Keys { source, list } => {
                let key = job.plan.table(source).key.as_ref().expect("the list is of its keys");
                let divide = || KeysByShard::of(job.source.text(list), key, job.source.dialect);
                match &self.lists {
                    Some(lists) => {
                        lists.lock().entry(list).or_insert_with(divide).put(self.shard(source), sql)
                    }
                    None => divide().put(self.shard(source), sql),
                }
            }
            Hole::Value(_) => state.fill(hole, sql),
            _ => other(hole, sql),
        });
    }
}

/// For people to read.
fn plain_name(name: &str) -> String {
    if name.chars().all(|c| c.is_alphanumeric() || c == '_') { name.to_owned() } else { quote_name(name) }
}

impl Executor {
    /// The host for a statement that names no table: one the session is using, else the first that is up.
    pub fn home_host(&self) -> HostId {
        let hosts = self.state.home_schema().nodes.iter().map(|&node| self.engine.config.node(node).host);
        hosts.min_by_key(|&host| !self.engine.backends.host(host).is_up()).expect("a schema has a node")
    }

    /// The shards that can hold the rows that the statement needs from one source.
    #[inline]
    pub(super) fn shards_of(&self, job: Job<'_>, source: SourceId) -> Shards {
        let used = job.plan.sources[source.0].as_ref().expect("the source is a base table");
        match &used.table.key {
            // Such a key is placed as the servers' own time zone shows it.
            Some(key) if key.kind().is_timestamp() && self.state.variables.get("time_zone").is_some() => {
                Shards::All
            }
            Some(_)
                if self.state.passage.is_some()
                    && let Some(shards) = self.located(job, source) =>
            {
                shards
            }
            Some(key) => used.route.shards(key, used.table.shards.len(), job.source),
            None => Shards::All,
        }
    }

    /// A binding under which one backend has every row that the statement needs, if there is one.
    #[inline]
    pub(super) fn single_binding(&self, job: Job<'_>) -> Option<Binding> {
        let mut fixed: SmallVec<[Option<usize>; 4]> = SmallVec::from_elem(None, job.plan.sources.len());
        for (source, _) in job.plan.tables().filter(|(_, used)| used.table.is_spread()) {
            match self.shards_of(job, source) {
                Shards::Only(shards) if shards.len() <= 1 => fixed[source.0] = shards.first().copied(),
                _ => return None,
            }
        }
        self.bind(job.plan, &fixed)
    }

    /// A binding of every table to some shard on one host, for statements that are described and not run.
    pub fn any_binding(&self, plan: &Plan) -> Option<Binding> {
        self.bind(plan, &vec![None; plan.sources.len()])
    }

    /// Completes a choice of shards, keeping all on one host.
    #[inline]
    pub(super) fn bind(&self, plan: &Plan, fixed: &[Option<usize>]) -> Option<Binding> {
        let on_node = |node: NodeId| {
            let host = self.engine.config.node(node).host;
            let mut shards = SmallVec::from_elem(0, fixed.len());
            for (source, used) in plan.tables() {
                let on_host = || used.table.shards.iter().position(|shard| shard.host == host);
                let shard = fixed[source.0].or_else(|| used.table.shard_on(node)).or_else(on_host)?;
                shards[source.0] = Some(shard).filter(|&shard| used.table.shards[shard].host == host)?;
            }
            Some(Binding { node, host, shards, lists: None })
        };
        let mut chosen =
            plan.tables().filter_map(|(source, used)| Some(&used.table.shards[fixed[source.0]?]));
        if let Some(shard) = chosen.next() {
            return on_node(shard.node);
        }
        match plan.tables().map(|(_, used)| &used.table.shards).min_by_key(|shards| shards.len()) {
            Some(shards) => {
                self.by_preference(shards.iter().map(|shard| shard.node)).into_iter().find_map(on_node)
            }
            None => self
                .by_preference(self.state.home_schema().nodes.iter().copied())
                .into_iter()
                .find_map(on_node),
        }
    }

    /// Nodes that serve equally, best first: on a host that is up, then on one already in use.
    fn by_preference(&self, nodes: impl Iterator<Item = NodeId>) -> SmallVec<[NodeId; 8]> {
        let mut nodes: SmallVec<[NodeId; 8]> = nodes.collect();
        nodes.sort_by_key(|&node| {
            let host = self.engine.config.node(node).host;
            (!self.engine.backends.host(host).is_up(), !self.links.holds(host))
        });
        nodes
    }

    /// One binding for each shard that a unit's rows can be on, within `limit`.
    pub(super) fn unit_bindings(&self, job: Job<'_>, unit: &Unit, limit: Shards) -> Vec<Binding> {
        if unit.anchors.is_empty() {
            return vec![self.beside(job.plan, self.by_preference(unit.nodes.iter().copied())[0], None)];
        }
        let shards =
            unit.anchors.iter().fold(limit, |shards, &anchor| shards.intersect(self.shards_of(job, anchor)));
        let lists = Some(Arc::default());
        let binding = |index: usize| Binding {
            lists: lists.clone(),
            ..self.beside(job.plan, unit.nodes[index], Some(index))
        };
        shards.to_ask(unit.nodes.len()).into_iter().map(binding).collect()
    }

    /// Binds spread tables to their shard of this index, and the others to their copy on the node.
    /// Tables that have neither are not part of the statement that the binding is for.
    pub(super) fn beside(&self, plan: &Plan, node: NodeId, index: Option<usize>) -> Binding {
        let mut shards = SmallVec::from_elem(0, plan.sources.len());
        for (source, used) in plan.tables() {
            shards[source.0] =
                index.filter(|_| used.table.is_spread()).or_else(|| used.table.shard_on(node)).unwrap_or(0);
        }
        Binding { node, host: self.engine.config.node(node).host, shards, lists: None }
    }
}
