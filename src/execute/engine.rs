//! Everything that sessions share under one configuration.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::Traffic;
use super::locks::TableLocks;
use super::planning::Plans;
use crate::backend::{Backends, ServerInfo};
use crate::catalog::Catalog;
use crate::config::{Config, HostId, NodeId, Schema};
use crate::layout::Guard;
use crate::sequence::Sequences;
use crate::statistics::{Statistics, Timing};
use crate::transaction::Coordinator;

pub struct Engine {
    pub config: Arc<Config>,
    pub backends: Arc<Backends>,
    pub catalog: Catalog,
    pub sequences: Arc<Sequences>,
    pub coordinator: Arc<Coordinator>,
    pub guard: Guard,
    pub traffic: Arc<Traffic>,
    /// Whether any table is in transit.
    pub is_resharding: bool,
    /// How many engines were in force before this one.
    pub generation: u64,
    pub statistics: Arc<Statistics>,
    /// By node.
    pub(super) node_timings: Vec<Arc<Timing>>,
    /// While it is set, health checks fail, so that load balancers drain this proxy.
    pub is_offline: Arc<AtomicBool>,
    pub(super) in_force: Weak<ArcSwap<Engine>>,
    pub(super) replaced: SetOnce<()>,
    pub(super) plans: Plans,
    pub(super) table_locks: Arc<TableLocks>,
    pub(super) failed_logins: super::lockout::FailedLogins,
    node_views: Mutex<HashMap<(String, NodeId), Arc<Schema>>>,
}

impl Engine {
    pub(super) fn new(
        config: Arc<Config>,
        backends: Arc<Backends>,
        sequences: Arc<Sequences>,
        coordinator: Coordinator,
        in_force: Weak<ArcSwap<Self>>,
        statistics: Arc<Statistics>,
    ) -> Self {
        Self {
            catalog: Catalog::new(&config),
            sequences,
            coordinator: Arc::new(coordinator),
            guard: Guard::default(),
            traffic: Arc::default(),
            is_resharding: config.is_resharding(),
            generation: 0,
            node_timings: config.nodes.iter().map(|node| statistics.node(&node.name)).collect(),
            statistics,
            is_offline: Arc::default(),
            in_force,
            replaced: SetOnce::new(),
            plans: Plans::default(),
            table_locks: Arc::default(),
            failed_logins: Default::default(),
            node_views: Mutex::default(),
            backends,
            config,
        }
    }

    #[inline]
    pub fn is_offline(&self) -> bool {
        self.is_offline.load(Ordering::Relaxed)
    }

    /// How many plans the cache can hold, and how many it does.
    pub fn cached_plans(&self) -> (usize, usize) {
        self.plans.fill()
    }

    /// The version that clients are told. It starts with the backends', so that drivers choose the right dialect.
    pub fn version(&self, info: Option<&ServerInfo>) -> String {
        let number = info.and_then(|info| info.version.split('-').next()).unwrap_or("5.7.0");
        let flavour = if info.is_some_and(|info| info.is_mariadb) { "-MariaDB" } else { "" };
        let server = self.config.system.fake_version.clone().unwrap_or_else(|| format!("{number}{flavour}"));
        format!("{server}-mycat-rs-{}", env!("CARGO_PKG_VERSION"))
    }

    /// A schema whose tables are just the physical ones of one node, as a hint addresses them.
    pub fn node_view(&self, schema: &Schema, node: NodeId) -> Arc<Schema> {
        let view = || {
            let name = schema.name.clone();
            Arc::new(Schema {
                name,
                default_node: Some(node),
                nodes: vec![node],
                max_limit: None,
                tables: BTreeMap::new(),
            })
        };
        self.node_views.lock().entry((schema.name.clone(), node)).or_insert_with(view).clone()
    }

    /// The database to select on a host. Statements name their tables' databases, so it only decides
    /// where stored routines are found, and need not change from one statement to the next.
    #[inline]
    pub fn home_database(&self, schema: &Schema, host: HostId) -> &str {
        let own = schema.nodes.iter().map(|&node| self.config.node(node));
        own.chain(&self.config.nodes).find(|node| node.host == host).map_or("", |node| &node.database)
    }
}
