//! Transactions under two configurations at once. Each numbers its nodes and hosts in its own way.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Coordinator, Links, Pin};
use crate::backend::Backends;
use crate::config::{Config, HostId, NodeId};
use crate::wire::{ErrorKind, Result, SqlError};

/// Gives one configuration's nodes and hosts the numbers that they had in all earlier ones.
#[derive(Default)]
pub struct Numbering {
    hosts: Vec<HostId>,
    nodes: Vec<NodeId>,
    hosts_seen: usize,
    nodes_seen: HashMap<(HostId, String), NodeId>,
}

impl Numbering {
    pub fn new(config: &Config) -> Self {
        Self::default().extend(config, |_| None)
    }

    /// `earlier` finds a host in the configuration that `self` is for.
    fn extend(&self, config: &Config, earlier: impl Fn(HostId) -> Option<HostId>) -> Self {
        let number =
            |index| earlier(HostId(index)).map_or(HostId(self.hosts_seen + index), |id| self.host(id));
        let hosts: Vec<HostId> = (0..config.hosts.len()).map(number).collect();
        let mut nodes_seen = self.nodes_seen.clone();
        let nodes = config.nodes.iter().map(|node| {
            let fresh = NodeId(nodes_seen.len());
            *nodes_seen.entry((hosts[node.host.0], node.database.clone())).or_insert(fresh)
        });
        Self { nodes: nodes.collect(), hosts_seen: self.hosts_seen + hosts.len(), hosts, nodes_seen }
    }

    pub fn host(&self, id: HostId) -> HostId {
        self.hosts[id.0]
    }

    /// Ascending.
    pub fn nodes(&self, ids: &[NodeId]) -> Vec<NodeId> {
        let mut nodes: Vec<NodeId> = ids.iter().map(|id| self.nodes[id.0]).collect();
        nodes.sort_unstable();
        nodes
    }
}

impl Coordinator {
    /// A coordinator whose readers and commits pass the same gate as this one's.
    pub fn successor(&self, config: &Arc<Config>, backends: &Arc<Backends>) -> Self {
        let numbering = self.gate.numbering.extend(config, |id| config.counterpart(id, &self.config));
        let mut next = Self::new(config, backends);
        next.gate = Arc::new(self.gate.renumbered(numbering));
        next.ledger = self.ledger.successor();
        next
    }
}

impl Links {
    /// Changes coordinators and keeps the pinned connections. `false` if a transaction must end first.
    pub fn move_to(&mut self, next: &Arc<Coordinator>) -> Result<bool> {
        if self.links.iter().any(|link| link.branch.is_some()) {
            return Ok(false);
        }
        for link in &mut self.links {
            let host = self.coordinator.config.counterpart(link.host, &next.config);
            // Named locks exclude others only on the first node's server.
            let host = host
                .filter(|&host| !link.pins.contains(&Pin::NamedLocks) || host == next.config.nodes[0].host);
            let host = host.filter(|&host| next.backends.host(host).writes_through(&link.lease)).ok_or_else(
                || {
                    let message =
                        "A reload took away the server that held this session's locks or temporary tables";
                    SqlError::new(ErrorKind::ER_NEW_ABORTING_CONNECTION, message)
                },
            )?;
            if !self.activity.detach(Some(link.host), &link.lease) {
                link.lease.discard();
            }
            link.host = host;
            self.activity.attach(Some(host), &link.lease);
        }
        self.coordinator = next.clone();
        Ok(true)
    }
}
