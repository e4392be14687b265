//! The commits across hosts that have begun and are not known to have ended.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Coordinator;
use super::gate::Ticket;
use super::xid::{GlobalId, Xid};
use crate::config::{HostId, NodeId};

#[derive(Default)]
pub(super) struct Ledger {
    /// Those that sessions are seeing through, and that recovery leaves alone.
    committing: Mutex<HashSet<GlobalId>>,
    /// Those that their sessions could not finish.
    doubts: Mutex<HashMap<GlobalId, Doubt>>,
    /// The unfinished branches of those, by their host's name and since when. It lasts through reloads.
    left: Arc<Mutex<HashMap<(GlobalId, String), Instant>>>,
    /// What recovery is working on, as of its last look at each host.
    findings: Mutex<HashMap<HostId, Vec<Finding>>>,
    /// Signalled when a doubt is added or removed.
    pub changed: Notify,
}

struct Doubt {
    since: Instant,
    /// The hosts on which it may still be prepared.
    unfinished: Vec<HostId>,
    nodes: Vec<NodeId>,
    /// Keeps readers from seeing half of it.
    ticket: Ticket,
}

pub(super) struct Finding {
    pub id: GlobalId,
    pub since: Instant,
    pub state: String,
}

/// A branch that is prepared, or may be, and that no session is finishing.
#[derive(Clone, Debug)]
pub struct InDoubt {
    pub global_id: String,
    /// The name of its `dataHost`.
    pub host: String,
    /// Since this proxy learnt of it.
    pub age: Duration,
    /// What it is waiting for.
    pub state: String,
}

/// A session's commit, from before its first branch is prepared. Dropped with a ticket and with
/// unfinished hosts, it passes to recovery.
pub(super) struct Commit {
    coordinator: Arc<Coordinator>,
    pub id: GlobalId,
    pub unfinished: Vec<HostId>,
    pub nodes: Vec<NodeId>,
    pub ticket: Option<Ticket>,
}

impl Commit {
    pub fn new(coordinator: &Arc<Coordinator>, id: GlobalId, hosts: Vec<HostId>, nodes: &[NodeId]) -> Self {
        coordinator.ledger.committing.lock().insert(id);
        Self { coordinator: coordinator.clone(), id, unfinished: hosts, nodes: nodes.to_vec(), ticket: None }
    }
}

impl Drop for Commit {
    fn drop(&mut self) {
        let ledger = &self.coordinator.ledger;
        let ticket = self.ticket.take().filter(|_| !self.unfinished.is_empty());
        let Some(ticket) = ticket else {
            ledger.committing.lock().remove(&self.id);
            return;
        };
        let (unfinished, nodes) = (std::mem::take(&mut self.unfinished), std::mem::take(&mut self.nodes));
        let name = |host: &HostId| self.coordinator.config.host(*host).name.clone();
        ledger.left.lock().extend(unfinished.iter().map(|host| ((self.id, name(host)), Instant::now())));
        ledger.doubts.lock().insert(self.id, Doubt { since: Instant::now(), unfinished, nodes, ticket });
        ledger.committing.lock().remove(&self.id);
        ledger.changed.notify_waiters();
    }
}

impl Ledger {
    pub fn successor(&self) -> Self {
        Self { left: self.left.clone(), ..Self::default() }
    }

    pub fn is_committing(&self, id: GlobalId) -> bool {
        self.committing.lock().contains(&id)
    }

    pub fn has_doubt_on(&self, host: HostId) -> bool {
        self.doubts.lock().values().any(|doubt| doubt.unfinished.contains(&host))
    }

    pub fn report(&self, host: HostId, findings: Vec<Finding>) {
        self.findings.lock().insert(host, findings);
    }

    /// Waits until recovery has finished every commit that `is_meant`.
    pub async fn resolution(&self, is_meant: impl Fn(&GlobalId) -> bool) {
        loop {
            let changed = self.changed.notified();
            if !self.doubts.lock().keys().any(&is_meant) {
                return;
            }
            changed.await;
        }
    }
}

impl Coordinator {
    /// The branches that wait for recovery, oldest first.
    pub fn in_doubt(&self) -> Vec<InDoubt> {
        let mut branches = HashMap::new();
        for ((id, name), since) in &*self.ledger.left.lock() {
            let host = self.config.hosts.iter().position(|host| host.name == *name).map(HostId);
            branches.extend(host.map(|host| ((*id, host), (*since, "waiting for its host".to_owned()))));
        }
        for (&host, findings) in &*self.ledger.findings.lock() {
            branches.extend(findings.iter().map(|each| ((each.id, host), (each.since, each.state.clone()))));
        }
        let describe = |((id, host), (since, state)): ((GlobalId, HostId), (Instant, String))| InDoubt {
            global_id: id.to_string(),
            host: self.config.host(host).name.clone(),
            age: since.elapsed(),
            state,
        };
        let mut branches: Vec<InDoubt> = branches.into_iter().map(describe).collect();
        branches.sort_by_key(|branch| std::cmp::Reverse(branch.age));
        branches
    }

    /// Has a commit's ticket keep out only the readers of its `nodes` on these hosts.
    pub(super) fn confine(&self, ticket: &Ticket, nodes: &[NodeId], hosts: &[HostId]) {
        let pending = nodes.iter().copied().filter(|&node| hosts.contains(&self.config.node(node).host));
        ticket.set_pending(hosts, &pending.collect::<Vec<_>>());
    }

    /// To be called before recovery commits a branch.
    pub(super) fn expect_recovered_commit(&self, id: GlobalId) {
        if let Some(doubt) = self.ledger.doubts.lock().get(&id) {
            self.confine(&doubt.ticket, &doubt.nodes, &doubt.unfinished);
        }
    }

    /// Ends the host's part in each doubt that it did not list when asked at `asked_at`.
    pub(super) fn clear_doubts(&self, host: HostId, asked_at: Instant, listed: &HashSet<Xid>) {
        self.ledger.left.lock().retain(|(id, name), since| {
            *name != self.config.host(host).name
                || *since >= asked_at
                || listed.iter().any(|xid| xid.global == *id)
        });
        let mut doubts = self.ledger.doubts.lock();
        for (id, doubt) in doubts.iter_mut().filter(|(_, doubt)| doubt.unfinished.contains(&host)) {
            if doubt.since < asked_at && !listed.iter().any(|xid| xid.global == *id) {
                doubt.unfinished.retain(|&each| each != host);
                self.confine(&doubt.ticket, &doubt.nodes, &doubt.unfinished);
            }
        }
        if doubts.extract_if(|_, doubt| doubt.unfinished.is_empty()).count() > 0 {
            self.ledger.changed.notify_waiters();
        }
    }
}
