//! The backend connections that one session holds, and the transaction they are part of.

use std::sync::Arc;

use super::decisions::Store;
use super::reading::Reading;
use super::xid::{GlobalId, Xid};
use super::{Activity, Coordinator};
use crate::backend::{Connection, Lease, Reads, Setup, isolation_name};
use crate::config::{HostId, Isolation, NodeId};
use crate::wire::{ErrorKind, Result, SqlError, StatusFlags};

/// Errors after which a server may have rolled its whole transaction back, depending on its settings.
const MAY_ROLL_BACK: [ErrorKind; 4] = [
    ErrorKind::ER_LOCK_WAIT_TIMEOUT,
    ErrorKind::ER_CHECKREAD,
    ErrorKind::ER_LOCK_TABLE_FULL,
    ErrorKind::ER_QUERY_INTERRUPTED,
];

/// Valid until [`Links::release`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkId(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// A question that reads no row, and so joins no transaction. A replica may answer it for a lost writer.
    Aside,
    /// It joins none either, but leaves something on the server: a definition, or a named lock.
    Define,
    Read,
    /// A read of the latest rows, which takes no snapshot.
    Lock,
    Write,
}

/// State in a backend connection that cannot be replayed on another, and so keeps it with the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pin {
    NamedLocks,
    TemporaryTables,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Characteristics {
    pub isolation: Isolation,
    pub is_read_only: bool,
    /// Whether they differ from the session's variables, and so must be sent to each branch.
    pub are_special: bool,
}

pub struct Links {
    pub(super) coordinator: Arc<Coordinator>,
    pub(super) activity: Arc<Activity>,
    pub(super) links: Vec<Link>,
    pub(super) transaction: Option<Transaction>,
    /// How many atomic statements are open, one inside the other.
    pub(super) statement_depth: usize,
    pub reading: Reading,
}

pub(super) struct Link {
    pub host: HostId,
    pub lease: Lease,
    /// It is not to the writer, and lasts for one statement.
    pub is_replica: bool,
    pub branch: Option<Branch>,
    pub pins: Vec<Pin>,
    /// It is in a transaction of its own, only for the snapshot of one statement.
    pub has_own_snapshot: bool,
    activity: Arc<Activity>,
}

#[derive(Default)]
pub(super) struct Branch {
    /// `None` for a local transaction.
    pub xid: Option<Xid>,
    pub has_written: bool,
    /// The gate's tick from before the first statement that may have taken the branch's snapshot.
    pub snapshot: Option<u64>,
    /// Whether it is sure to have a snapshot, which has been compared with those of the others.
    pub is_pinned: bool,
    pub has_statement_savepoint: bool,
}

pub(super) struct Transaction {
    pub characteristics: Characteristics,
    /// It exists only to make one statement atomic.
    pub is_for_statement: bool,
    /// The client's savepoints, oldest first, each with the number that names it on the backends.
    pub savepoints: Vec<(String, usize)>,
    /// Ascending.
    pub written_nodes: Vec<NodeId>,
    pub has_written_shards: bool,
    /// Present once there is an XA branch, with the decision table or the reason that there is none.
    pub global: Option<(GlobalId, Result<Arc<Store>>)>,
    /// Pairs of hosts whose snapshots disagree about some commit.
    pub torn: Vec<(HostId, HostId)>,
    /// A branch was lost. All are rolled back, and the client has yet to end the transaction.
    pub is_failed: bool,
}

impl Links {
    pub fn new(coordinator: Arc<Coordinator>, activity: Arc<Activity>) -> Self {
        Self {
            coordinator,
            activity,
            links: Vec::new(),
            transaction: None,
            statement_depth: 0,
            reading: Reading::default(),
        }
    }

    pub fn activity(&self) -> &Arc<Activity> {
        &self.activity
    }

    /// Whether the client has a transaction open.
    pub fn in_transaction(&self) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| !transaction.is_for_statement)
    }

    /// Whether nothing ties the session to a backend connection.
    pub fn is_free(&self) -> bool {
        self.transaction.is_none() && self.links.is_empty()
    }

    pub fn characteristics(&self) -> Option<Characteristics> {
        self.transaction.as_ref().map(|transaction| transaction.characteristics)
    }

    /// The host of the transaction's first branch, the one that is not XA.
    pub fn local_host(&self) -> Option<HostId> {
        let is_local = |link: &&Link| link.branch.as_ref().is_some_and(|branch| branch.xid.is_none());
        self.links.iter().find(is_local).map(|link| link.host)
    }

    pub fn holds(&self, host: HostId) -> bool {
        self.links.iter().any(|link| link.host == host)
    }

    /// Opens a transaction. No backend hears of it until a statement needs one.
    pub fn begin(&mut self, characteristics: Characteristics) {
        self.transaction = Some(Transaction {
            characteristics,
            is_for_statement: false,
            savepoints: Vec::new(),
            written_nodes: Vec::new(),
            has_written_shards: false,
            global: None,
            torn: Vec::new(),
            is_failed: false,
        });
    }

    #[inline]
    pub fn connection(&mut self, id: LinkId) -> &mut Connection {
        &mut self.links[id.0].lease
    }

    #[inline]
    pub fn peek(&self, id: LinkId) -> &Connection {
        &self.links[id.0].lease
    }

    /// The session's connection to a host, in the state for a statement and within any open transaction.
    pub async fn open(&mut self, host: HostId, setup: &Setup<'_>, purpose: Use) -> Result<LinkId> {
        let joins = !matches!(purpose, Use::Aside | Use::Define) && self.transaction.is_some();
        if joins && self.transaction.as_ref().is_some_and(|transaction| transaction.is_failed) {
            return Err(failed_transaction());
        }
        let reads = match purpose {
            Use::Read | Use::Lock => self.reading.reads,
            Use::Aside if self.is_free() && self.coordinator.backends.host(host).has_lost_writer() => {
                Reads::Replica
            }
            _ => Reads::Writer,
        };
        if self.coordinator.backends.host(host).spreads(reads)
            && let Some(id) = Box::pin(self.open_replica(host, setup, reads)).await
        {
            return Ok(id);
        }
        let pool = &self.coordinator.backends.host(host).serving().await?.pool;
        pool.count(purpose == Use::Write);
        self.reading.is_writing |= purpose == Use::Write;
        let id = match self.links.iter().position(|link| link.host == host && !link.is_replica) {
            Some(index) => LinkId(index),
            None => {
                let lease = pool.lend(setup, !joins).await?;
                self.add(host, lease, false)
            }
        };
        let link = &mut self.links[id.0];
        // A write must not run under settings that were refused.
        if link.lease.arrange(setup) && purpose == Use::Write {
            link.lease.confirm().await?;
        }
        if link.branch.is_none() {
            // With autocommit off, nothing queued behind a failure can commit by itself.
            link.lease.set_autocommit(!joins);
            if joins {
                Box::pin(self.enlist(id)).await?;
            }
        }
        match purpose {
            Use::Write => self.mark_statement(id),
            Use::Read if joins => self.expect_snapshot(id),
            Use::Read | Use::Lock | Use::Aside | Use::Define => {}
        }
        Ok(id)
    }

    pub(super) fn add(&mut self, host: HostId, lease: Lease, is_replica: bool) -> LinkId {
        self.activity.attach((!is_replica).then_some(host), &lease);
        let activity = self.activity.clone();
        self.links.push(Link {
            host,
            lease,
            is_replica,
            branch: None,
            pins: Vec::new(),
            has_own_snapshot: false,
            activity,
        });
        LinkId(self.links.len() - 1)
    }

    async fn enlist(&mut self, id: LinkId) -> Result<()> {
        let first = self.links.iter().find(|link| link.is_local()).map(|link| (link.host, link.lease.id()));
        let transaction = self.transaction.as_mut().expect("only a transaction enlists");
        let Characteristics { isolation, is_read_only, are_special } = transaction.characteristics;
        let (link, mut branch) = (&mut self.links[id.0], Branch::default());
        if are_special {
            let access = if is_read_only { "READ ONLY" } else { "READ WRITE" };
            link.lease.send_quietly(&format!(
                "SET TRANSACTION ISOLATION LEVEL {}, {access}",
                isolation_name(isolation)
            ));
        }
        // A transaction cannot become XA later, so every further branch starts as one.
        if let Some((first_host, decider)) = first.filter(|_| !is_read_only) {
            let decisions = &self.coordinator.decisions;
            if transaction.global.is_none() {
                let store = decisions.store(first_host).await;
                let id = GlobalId::new(store.as_ref().map_or(0, |store| store.id), decisions.tag(first_host));
                transaction.global = Some((id, store));
            }
            let (global, _) = *transaction.global.as_ref().expect("it was just made");
            let xid = Xid { global, host: decisions.tag(link.host), owner: link.lease.id(), decider };
            link.lease.send_quietly(&format!("XA START {xid}"));
            branch.xid = Some(xid);
        }
        for (_, number) in &transaction.savepoints {
            link.lease.send_quietly(&format!("SAVEPOINT _mycat_rs_{number}"));
        }
        link.branch = Some(branch);
        Ok(())
    }

    /// Records that a statement on this link changed rows of `node`.
    pub fn note_write(&mut self, id: LinkId, node: NodeId, is_global_table: bool) {
        let (Some(transaction), Some(branch)) = (&mut self.transaction, &mut self.links[id.0].branch) else {
            return;
        };
        branch.has_written = true;
        transaction.has_written_shards |= !is_global_table;
        if let Err(position) = transaction.written_nodes.binary_search(&node) {
            transaction.written_nodes.insert(position, node);
        }
    }

    /// Keeps the connection with the session until [`Links::unpin`]. If it never is, it closes with the session.
    pub fn pin(&mut self, id: LinkId, pin: Pin) {
        let pins = &mut self.links[id.0].pins;
        pins.extend((!pins.contains(&pin)).then_some(pin));
    }

    pub fn unpin(&mut self, id: LinkId, pin: Pin) {
        self.links[id.0].pins.retain(|each| *each != pin);
    }

    pub fn pinned(&self, pin: Pin) -> Vec<LinkId> {
        (0..self.links.len()).filter(|&index| self.links[index].pins.contains(&pin)).map(LinkId).collect()
    }

    /// Gives back the connections that were needed for one statement only.
    pub async fn release(&mut self) {
        if self.links.iter().any(|link| link.has_own_snapshot || link.lease.is_busy()) {
            Box::pin(self.finish_reads()).await;
        }
        self.links.retain(Link::is_kept);
        self.note_end_of_writes();
    }

    /// Brings the transaction in line with what a failed statement did to it on the backends.
    /// It returns the error to report.
    pub async fn after_failure(&mut self, error: SqlError) -> SqlError {
        // A commit whose outcome is unknown must not be reported as stopped.
        let is_unknown = error.is(ErrorKind::ER_ERROR_DURING_COMMIT);
        let error = self.activity.interruption().filter(|_| !is_unknown).unwrap_or(error);
        let mut is_rolled_back = error.is(ErrorKind::ER_LOCK_DEADLOCK);
        for link in self.links.iter_mut().filter(|link| link.is_kept()) {
            let errors = link.lease.drain().await;
            is_rolled_back |= errors.iter().any(|error| error.is(ErrorKind::ER_LOCK_DEADLOCK));
            let may_roll_back = |error: &SqlError| MAY_ROLL_BACK.iter().any(|&kind| error.is(kind));
            if link.branch.as_ref().is_some_and(|branch| branch.has_written)
                && errors.iter().chain([&error]).any(may_roll_back)
                && let Ok(probe) = link.lease.execute("DO 0").await
            {
                is_rolled_back |= !probe.status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
            }
        }
        self.abandon_reads();
        let is_lost = self.links.iter().any(|link| link.branch.is_some() && link.lease.is_broken());
        let kept = self.characteristics().filter(|_| is_lost && self.in_transaction());
        let was_open = self.in_transaction();
        if is_lost || is_rolled_back {
            self.rollback().await;
        }
        // Statements that follow must not commit by themselves as if nothing had happened.
        if let Some(characteristics) = kept {
            self.begin(characteristics);
            self.transaction.as_mut().expect("it was just begun").is_failed = true;
        }
        self.links.retain(|link| !link.lease.is_broken());
        let is_unannounced = is_rolled_back && was_open && !is_lost && !may_announce_rollback(&error);
        if is_unannounced { SqlError::deadlock("Deadlock found when trying to get lock") } else { error }
    }
}

fn may_announce_rollback(error: &SqlError) -> bool {
    error.is(ErrorKind::ER_LOCK_DEADLOCK) || MAY_ROLL_BACK.iter().any(|&kind| error.is(kind))
}

pub(super) fn failed_transaction() -> SqlError {
    let message =
        "The transaction lost a backend connection and was rolled back; send ROLLBACK and start again";
    SqlError::new(ErrorKind::ER_XA_RBROLLBACK, message)
}

impl Link {
    pub(super) fn is_local(&self) -> bool {
        self.branch.as_ref().is_some_and(|branch| branch.xid.is_none())
    }

    pub(super) fn is_kept(&self) -> bool {
        self.branch.is_some() || !self.pins.is_empty()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if !self.activity.detach((!self.is_replica).then_some(self.host), &self.lease)
            || self.is_kept()
            || self.has_own_snapshot
        {
            self.lease.discard();
        }
    }
}
