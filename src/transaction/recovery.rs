//! Finishing the prepared branches that a proxy, this one or another, has left on a host.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;
use tokio::time::{sleep, timeout};

use super::Coordinator;
use super::decisions::Outcome;
use super::gate::Ticket;
use super::inquiry::{self, History, Pace, Process, ask};
use super::ledger::Finding;
use super::xid::Xid;
use crate::backend::{Host, Requirement};
use crate::config::HostId;
use crate::wire::{ErrorKind, Result};

const PERIOD: Duration = Duration::from_millis(500);
/// The period while there is work.
const BUSY_PERIOD: Duration = Duration::from_millis(120);
/// The period on a host that refuses to list its branches.
const REFUSED_PERIOD: Duration = Duration::from_secs(5);
/// A branch whose owner is connected is left to that owner for this long.
const GRACE: Duration = Duration::from_secs(1);
/// A connection that is silent this long in the middle of a commit has lost its proxy.
const SILENCE: Duration = Duration::from_secs(2);

pub(super) struct Recovery<'a> {
    coordinator: &'a Coordinator,
    id: HostId,
    host: &'a Host,
    /// Keeps reads across hosts away from this one until the branches found at the start are finished.
    barrier: Option<Ticket>,
    has_looked: bool,
    pace: Pace,
    listings: History<Instant>,
    branches: HashMap<Xid, Branch>,
}

struct Branch {
    since: Instant,
    is_inherited: bool,
    state: State,
}

/// The connections that may still hold a prepared branch.
struct Owners {
    connections: HashSet<u32>,
    /// It says nothing of branches that were first seen after this.
    as_of: Instant,
}

#[derive(PartialEq)]
enum State {
    /// Its own proxy may be about to finish it.
    Fresh,
    /// It belongs to another cluster that shares the server.
    Foreign,
    Waiting(String),
    Finished,
}

impl<'a> Recovery<'a> {
    pub fn new(coordinator: &'a Coordinator, id: HostId) -> Self {
        let barrier = Some(coordinator.gate.enter_recovery(&coordinator.nodes_on(&[id])));
        let host = coordinator.backends.host(id);
        Self {
            coordinator,
            id,
            host,
            barrier,
            has_looked: false,
            listings: History::default(),
            pace: Pace::new(BUSY_PERIOD, PERIOD),
            branches: HashMap::new(),
        }
    }

    pub async fn run(mut self) {
        let ledger = &self.coordinator.ledger;
        loop {
            let changed = ledger.changed.notified();
            match self.round().await {
                // The barrier can go, and a look at once shows it.
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => tracing::debug!(host = self.host.name(), "recovery: {}", error.text()),
            }
            let is_awaited = self.barrier.is_some() || ledger.has_doubt_on(self.id);
            if is_awaited || self.branches.values().any(|branch| matches!(branch.state, State::Waiting(_))) {
                self.pace.pause().await;
            } else {
                self.pace = Pace::new(BUSY_PERIOD, PERIOD);
                let _ = timeout(PERIOD, changed).await;
            }
        }
    }

    /// Returns whether it finished a branch.
    async fn round(&mut self) -> Result<bool> {
        self.look().await?;
        let outcome = self.finish_abandoned().await;
        let finding = |(xid, branch): (&Xid, &Branch)| match &branch.state {
            State::Waiting(state) => {
                Some(Finding { id: xid.global, since: branch.since, state: state.clone() })
            }
            _ => None,
        };
        self.coordinator.ledger.report(self.id, self.branches.iter().filter_map(finding).collect());
        if !self.branches.values().any(|branch| branch.is_inherited && branch.state != State::Foreign) {
            self.barrier = None;
        }
        outcome
    }

    async fn look(&mut self) -> Result<()> {
        let asked_at = Instant::now();
        let listed = match inquiry::prepared_branches(self.host).await {
            Err(error) if Requirement::is_refusal(&error) => {
                // No commit is prepared on a host that cannot be recovered, so readers need not wait.
                self.coordinator.distrust(self.id);
                self.barrier.take_if(|_| !self.has_looked);
                // A grant reaches new connections only.
                ask(self.host.control().await?.disconnect()).await?;
                sleep(REFUSED_PERIOD).await;
                return Err(error);
            }
            listed => listed?,
        };
        self.coordinator.clear_doubts(self.id, asked_at, &listed);
        self.branches.retain(|xid, _| listed.contains(xid));
        let is_inherited = !std::mem::replace(&mut self.has_looked, true);
        for xid in listed.into_iter().filter(|xid| !self.coordinator.ledger.is_committing(xid.global)) {
            self.branches.entry(xid).or_insert(Branch { since: asked_at, is_inherited, state: State::Fresh });
        }
        Ok(())
    }

    async fn finish_abandoned(&mut self) -> Result<bool> {
        if self.branches.values().all(|branch| branch.state == State::Foreign) {
            return Ok(false);
        }
        let processes = inquiry::processes(self.host).await?;
        let is_abandoned = |(xid, branch): &(&Xid, &Branch)| {
            branch.state != State::Foreign
                && (branch.since.elapsed() >= GRACE || !processes.contains_key(&xid.owner))
        };
        let abandoned: Vec<Xid> = self.branches.iter().filter(is_abandoned).map(|(xid, _)| *xid).collect();
        if abandoned.is_empty() {
            return Ok(false);
        }
        let owners = self.owners().await;
        self.pace.note_answer(!matches!(owners, Ok(None)));
        // By store, so that a stuck host costs one wait in a round and not one for each branch.
        let (mut failures, mut has_finished) = (HashMap::new(), false);
        for xid in abandoned {
            let step = match failures.get(&xid.global.store).cloned() {
                Some(error) => Err(error),
                None => self.finish(xid, &owners, &processes).await,
            };
            let state = step.unwrap_or_else(|error| {
                State::Waiting(failures.entry(xid.global.store).or_insert(error).text().into_owned())
            });
            let branch = self.branches.get_mut(&xid).expect("it was just listed");
            if let State::Waiting(cause) = &state
                && state != branch.state
            {
                tracing::info!(host = self.host.name(), id = %xid.global, "a branch is in doubt: {cause}");
            }
            has_finished |= state == State::Finished && branch.state != State::Finished;
            branch.state = state;
        }
        Ok(has_finished)
    }

    /// `None` if the server's answer may be of any age.
    ///
    /// A server can answer OK to an XA COMMIT that races the owner's disconnect, and not commit.
    async fn owners(&mut self) -> Result<Option<Owners>> {
        let asked_at = Instant::now();
        if ask(self.host.info()).await?.detaches_prepared {
            return Ok(Some(Owners { connections: HashSet::new(), as_of: asked_at }));
        }
        let listing = match inquiry::engine_transactions(self.host, None, rand::random()).await {
            Err(error) if Requirement::is_refusal(&error) => {
                return ask(self.host.require(&[Requirement::SeeOwners])).await.and(Err(error));
            }
            listing => listing?,
        };
        let Some(as_of) = self.listings.date(&listing, asked_at) else { return Ok(None) };
        // After a restart another connection has the owner's id, and may be waiting for the branch's locks.
        let holders = listing.transactions.iter().filter(|each| !each.awaits_lock);
        Ok(Some(Owners { connections: holders.map(|each| each.connection).collect(), as_of }))
    }

    async fn finish(
        &self,
        xid: Xid,
        owners: &Result<Option<Owners>>,
        processes: &HashMap<u32, Process>,
    ) -> Result<State> {
        let Coordinator { decisions, backends, gate, .. } = self.coordinator;
        let stores = decisions.stores_of(xid.global).await?;
        if stores.is_empty() {
            return Ok(State::Foreign);
        }
        let mut is_committed = false;
        for store in &stores {
            let Some(outcome) = decisions.settle(store, xid.global).await? else {
                let host = backends.host(store.host);
                end_if_silent(host, xid.decider, &inquiry::processes(host).await?).await?;
                return Ok(State::Waiting(format!("waiting for the decision on '{}'", host.name())));
            };
            is_committed |= outcome == Outcome::Committed;
        }
        let owners = owners.as_ref().map_err(Clone::clone)?;
        let owners = owners.as_ref().filter(|owners| owners.as_of > self.branches[&xid].since);
        if owners.is_none_or(|owners| owners.connections.contains(&xid.owner)) {
            if owners.is_some() {
                end_if_silent(self.host, xid.owner, processes).await?;
            }
            return Ok(State::Waiting("waiting for its connection to close".to_owned()));
        }
        if is_committed {
            self.coordinator.expect_recovered_commit(xid.global);
            gate.note_recovered(self.id);
        }
        let verb = if is_committed { "COMMIT" } else { "ROLLBACK" };
        match ask(self.host.control().await?.query_drop(format!("XA {verb} {xid}"))).await {
            Ok(()) => tracing::info!(host = self.host.name(), id = %xid.global, "recovered by XA {verb}"),
            // Someone else was quicker, or the branch had changed nothing. The next look tells.
            Err(error) if error.is(ErrorKind::ER_XAER_NOTA) || error.is(ErrorKind::ER_XA_RBROLLBACK) => {}
            Err(error) => return Err(error),
        }
        Ok(State::Finished)
    }
}

/// A server does not notice that a proxy's machine or network is gone, and would keep its locks for hours.
async fn end_if_silent(host: &Host, connection: u32, processes: &HashMap<u32, Process>) -> Result<()> {
    if processes.get(&connection).is_some_and(|process| process.idle_for >= SILENCE) {
        tracing::warn!(host = host.name(), connection, "closing a connection that fell silent in a commit");
        ask(host.control().await?.query_drop(format!("KILL {connection}"))).await?;
    }
    Ok(())
}
