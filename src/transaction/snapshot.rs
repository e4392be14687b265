//! Reading several nodes as of one moment.

use super::gate::{Stay, Ticket};
use super::links::{Branch, Link, LinkId, Links, Use};
use crate::backend::{Reads, Setup};
use crate::config::{HostId, Isolation, NodeId};
use crate::wire::{ErrorKind, Result, SqlError};

const SNAPSHOT_ATTEMPTS: usize = 5;
/// More connections to one server would only queue there.
const MAX_LANES_PER_HOST: usize = 16;

pub struct ReadNeeds<'a> {
    /// Ascending, each once.
    pub nodes: &'a [NodeId],
    /// Whether each node gets just one statement, and the caller can start over.
    pub is_one_round: bool,
    pub is_locking: bool,
    /// Whether the statements are so short that further connections would cost more than they save.
    pub is_brief: bool,
    /// The session's, for when no transaction is open.
    pub isolation: Isolation,
}

/// The connections for one read of several nodes. Nodes may share one.
pub struct Lanes {
    links: Vec<(NodeId, LinkId)>,
    ticket: Option<Ticket>,
    can_start_over: bool,
}

impl Lanes {
    pub fn of(&self, node: NodeId) -> LinkId {
        self.links[self.links.binary_search_by_key(&node, |(each, _)| *each).expect("the node was asked for")]
            .1
    }

    /// Whether [`Lanes::verify`] must be called once every statement has begun to answer.
    pub fn is_provisional(&self) -> bool {
        self.ticket.is_some()
    }

    /// Leaves the gate. `Ok(false)` if a commit overlapped and the read must start over.
    pub fn verify(&mut self) -> Result<bool> {
        match self.ticket.take().is_some_and(|ticket| ticket.is_overtaken()) {
            true if !self.can_start_over => Err(torn_read()),
            is_overtaken => Ok(!is_overtaken),
        }
    }
}

fn torn_read() -> SqlError {
    SqlError::deadlock("A commit across nodes fell between this transaction's snapshots")
}

impl Links {
    /// Opens the connections for a read that must see each commit on all its nodes or on none.
    pub async fn open_lanes<'s>(
        &mut self,
        needs: &ReadNeeds<'_>,
        setup: impl Fn(HostId) -> Setup<'s>,
    ) -> Result<Lanes> {
        let (config, gate) = (self.coordinator.config.clone(), self.coordinator.gate.clone());
        let mut hosts: Vec<HostId> = needs.nodes.iter().map(|&node| config.node(node).host).collect();
        // Always in one order, so that two statements cannot each hold what the other waits for.
        hosts.sort_unstable();
        hosts.dedup();
        let isolation = self.characteristics().map_or(needs.isolation, |each| each.isolation);
        if self.transaction.is_some() {
            self.read_from(Reads::Writer);
        }
        let mut lanes = Lanes { links: Vec::new(), ticket: None, can_start_over: false };
        let mut all = Vec::new();
        for host in hosts {
            // Snapshots are noted below, once the gate has been passed.
            let mut own = vec![self.open(host, &setup(host), Use::Lock).await?];
            let nodes: Vec<NodeId> =
                needs.nodes.iter().copied().filter(|&node| config.node(node).host == host).collect();
            while own.len() < nodes.len().min(MAX_LANES_PER_HOST)
                && !self.links[own[0].0].is_kept()
                && !needs.is_locking
                && !needs.is_brief
            {
                let Some(spare) = self.open_beside(own[0], &setup(host)).await else { break };
                own.push(spare);
            }
            lanes.links.extend(nodes.into_iter().zip(own.iter().copied().cycle()));
            all.extend(own);
        }
        lanes.links.sort_unstable_by_key(|(node, _)| *node);
        let is_one_each = needs.is_one_round
            && all.len() == needs.nodes.len()
            && (all.len() == 1 || !self.links.iter().any(|link| link.is_kept()));
        match (isolation, self.transaction.is_some()) {
            _ if is_one_each && all.len() == 1 => {}
            (_, true) if needs.is_locking => {}
            (_, false) if needs.is_locking => self.keep_locks(&all),
            (Isolation::ReadUncommitted, _) | (Isolation::Serializable, true) => {}
            (Isolation::ReadCommitted, true) => {
                lanes.ticket = Some(gate.enter_read(needs.nodes, Stay::Statement).await?)
            }
            (Isolation::RepeatableRead, true) => lanes.ticket = self.pin_branches(&all).await?,
            (_, false) if is_one_each && let Some(ticket) = gate.watch(needs.nodes) => {
                (lanes.ticket, lanes.can_start_over) = (Some(ticket), true);
            }
            (_, false) => self.take_own_snapshots(&all, needs.nodes, isolation).await?,
        }
        if !needs.is_locking {
            all.iter().for_each(|&id| self.expect_snapshot(id));
        }
        Ok(lanes)
    }

    /// Has a locking read outside a transaction hold each host's locks until it has those of all.
    fn keep_locks(&mut self, links: &[LinkId]) {
        for &id in links {
            let link = &mut self.links[id.0];
            link.has_own_snapshot = true;
            link.lease.send_quietly("START TRANSACTION");
        }
    }

    async fn take_own_snapshots(
        &mut self,
        links: &[LinkId],
        nodes: &[NodeId],
        isolation: Isolation,
    ) -> Result<()> {
        let gate = self.coordinator.gate.clone();
        for _ in 0..SNAPSHOT_ATTEMPTS {
            let ticket =
                if links.len() > 1 { Some(gate.enter_read(nodes, Stay::Snapshots).await?) } else { None };
            for &id in links {
                let link = &mut self.links[id.0];
                if std::mem::replace(&mut link.has_own_snapshot, true) {
                    link.lease.send_quietly("COMMIT");
                }
                if isolation != Isolation::RepeatableRead {
                    link.lease.send_quietly("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
                }
                link.lease.send_quietly("START TRANSACTION WITH CONSISTENT SNAPSHOT");
                link.lease.start();
            }
            let Some(ticket) = ticket else { return Ok(()) };
            for &id in links {
                self.connection(id).confirm().await?;
            }
            if !ticket.is_overtaken() {
                return Ok(());
            }
        }
        Err(torn_read())
    }

    /// Has those of `links` that may lack a snapshot take theirs together, and checks all against each other.
    /// If some host has no table to do that with, the statement must do it, under the returned ticket.
    async fn pin_branches(&mut self, links: &[LinkId]) -> Result<Option<Ticket>> {
        if links.len() < 2 {
            return Ok(None);
        }
        let (coordinator, mut covering) = (self.coordinator.clone(), None);
        let hosts: Vec<HostId> = links.iter().map(|id| self.links[id.0].host).collect();
        let unpinned: Vec<LinkId> = links.iter().copied().filter(|&id| !self.branch(id).is_pinned).collect();
        if !unpinned.is_empty() {
            let mut pins = Vec::new();
            for &id in &unpinned {
                pins.extend(
                    coordinator.decisions.store(self.links[id.0].host).await.ok().map(|store| (id, store)),
                );
            }
            let stay = if pins.len() == unpinned.len() { Stay::Snapshots } else { Stay::Statement };
            // A snapshot is of a whole host, and later statements may read its other nodes.
            let ticket = coordinator.gate.enter_read(&coordinator.nodes_on(&hosts), stay).await?;
            for &id in &unpinned {
                self.expect_snapshot(id);
            }
            for (id, store) in &pins {
                self.connection(*id).send(store.pin_snapshot());
                self.connection(*id).start();
            }
            for (id, store) in &pins {
                match self.connection(*id).completion().await {
                    // The table is younger than the branch's snapshot, so the branch has one.
                    Err(error) if error.is(ErrorKind::ER_TABLE_DEF_CHANGED) => {}
                    outcome => drop(
                        outcome.inspect_err(|error| coordinator.decisions.note_error(store.host, error))?,
                    ),
                }
            }
            if ticket.is_overtaken() {
                return Err(torn_read());
            }
            self.compare_snapshots(&unpinned);
            for (id, _) in pins {
                self.branch(id).is_pinned = true;
            }
            covering = (stay == Stay::Statement).then_some(ticket);
        }
        let torn = &self.transaction.as_ref().expect("branches have a transaction").torn;
        let is_torn = torn.iter().any(|(a, b)| hosts.contains(a) && hosts.contains(b));
        if is_torn { Err(torn_read()) } else { Ok(covering) }
    }

    fn branch(&mut self, id: LinkId) -> &mut Branch {
        self.links[id.0].branch.as_mut().expect("it was enlisted")
    }

    /// `START TRANSACTION WITH CONSISTENT SNAPSHOT`, for the transaction just begun.
    pub async fn pin_all<'s>(&mut self, nodes: &[NodeId], setup: impl Fn(HostId) -> Setup<'s>) -> Result<()> {
        let characteristics = self.characteristics().expect("a transaction was begun");
        if characteristics.isolation != Isolation::RepeatableRead {
            return Ok(());
        }
        let needs = ReadNeeds {
            nodes,
            is_one_round: false,
            is_locking: false,
            is_brief: false,
            isolation: characteristics.isolation,
        };
        for _ in 1..SNAPSHOT_ATTEMPTS {
            match self.open_lanes(&needs, &setup).await {
                Err(error) if error == torn_read() => {
                    self.rollback().await;
                    self.begin(characteristics);
                }
                Err(error) => return Err(error),
                Ok(lanes) if self.branches().len() == 1 => {
                    return self
                        .connection(lanes.of(nodes[0]))
                        .execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
                        .await
                        .map(drop);
                }
                Ok(lanes) if lanes.is_provisional() => self.require_stores().await?,
                Ok(_) => return Ok(()),
            }
        }
        Err(torn_read())
    }

    async fn require_stores(&self) -> Result<()> {
        for link in &self.links {
            self.coordinator.decisions.store(link.host).await?;
        }
        Ok(())
    }

    /// Notes that the branch is about to read, and so may take its snapshot if it has none.
    pub(super) fn expect_snapshot(&mut self, id: LinkId) {
        if let Some(branch) = self.links[id.0].branch.as_mut().filter(|branch| branch.snapshot.is_none()) {
            let is_alone = self.coordinator.config.hosts.len() == 1;
            branch.snapshot = Some(if is_alone { 0 } else { self.coordinator.gate.tick() });
        }
    }

    /// Notes each pair of snapshots, one of them `new`, that a commit may have come between.
    fn compare_snapshots(&mut self, new: &[LinkId]) {
        let Some(transaction) = &mut self.transaction else { return };
        let taken = |link: &Link| Some((link.host, link.branch.as_ref()?.snapshot?));
        for (a, tick_a) in new.iter().filter_map(|id| taken(&self.links[id.0])) {
            for (b, tick_b) in self.links.iter().filter_map(taken) {
                if a != b && self.coordinator.gate.has_crossed(a, b, tick_a.min(tick_b)) {
                    transaction.torn.push((a, b));
                }
            }
        }
    }

    /// Closes the connections of a read that will not be read to its end, unless the session needs them.
    pub fn abandon_reads(&mut self) {
        self.links.retain(|link| link.is_kept() || !link.lease.is_busy());
    }

    /// Reads what is left of a statement's replies, and ends the snapshots taken for it.
    pub(super) async fn finish_reads(&mut self) {
        for link in self.links.iter_mut().filter(|link| link.has_own_snapshot) {
            link.lease.send_quietly("COMMIT");
            link.lease.start();
        }
        for link in &mut self.links {
            link.lease.drain().await;
            link.has_own_snapshot = false;
        }
    }
}
