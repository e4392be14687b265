//! Ending a transaction on all its branches.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};

use super::decisions::{Outcome, Store};
use super::gate::USUAL_COMMIT;
use super::ledger::Commit;
use super::links::{Link, Links, Transaction, failed_transaction};
use super::xid::{GlobalId, Xid};
use crate::config::DistributedTransactions;
use crate::wire::{ErrorKind, Result, SqlError};

/// How long a COMMIT that lost a connection waits to learn its outcome, and then for recovery.
const AFTERMATH: Duration = Duration::from_secs(3);
const SETTLE_PAUSE: Duration = Duration::from_millis(20);

impl Link {
    fn xid(&self) -> Option<Xid> {
        self.branch.as_ref()?.xid
    }

    fn has_written(&self) -> bool {
        self.branch.as_ref().is_some_and(|branch| branch.has_written)
    }

    /// Whether it takes part in two-phase commit. A branch that wrote nothing must never be prepared.
    fn is_participant(&self) -> bool {
        self.has_written() && self.xid().is_some()
    }

    /// Queues `XA STEP xid` for each step.
    fn send_xa(&mut self, steps: &[&str]) {
        let xid = self.xid().expect("the branch is XA").to_string();
        steps.iter().for_each(|step| self.lease.send(["XA ", step, " ", &xid].concat()));
    }

    fn send_one_phase_commit(&mut self) {
        match self.xid() {
            Some(xid) => {
                self.lease.send(format!("XA END {xid}"));
                self.lease.send(format!("XA COMMIT {xid} ONE PHASE"));
            }
            None => self.lease.send("COMMIT"),
        }
        self.lease.start();
    }

    /// Reads the replies to the statements that end the branch. After an error its state is unknown.
    async fn finish(&mut self) -> Result<()> {
        let error = self.lease.drain().await.pop();
        self.branch = None;
        error.map_or(Ok(()), |error| {
            self.lease.discard();
            Err(error)
        })
    }
}

impl Links {
    pub async fn commit(&mut self) -> Result<()> {
        let Some(transaction) = self.transaction.take() else { return Ok(()) };
        let outcome = Box::pin(self.commit_branches(&transaction)).await;
        if outcome.is_err() {
            self.rollback().await;
        }
        self.links.retain(|link| !link.lease.is_broken());
        outcome
    }

    pub async fn rollback(&mut self) {
        self.transaction = None;
        for link in self.links.iter_mut().filter(|link| link.branch.is_some()) {
            link.lease.drain().await;
            match link.xid() {
                // XA END fails if the branch has ended, or was a deadlock's victim; the rollback still works.
                Some(_) => link.send_xa(&["END", "ROLLBACK"]),
                None => link.lease.send("ROLLBACK"),
            }
            link.lease.start();
        }
        for link in self.links.iter_mut().filter(|link| link.branch.is_some()) {
            if link.xid().is_some() {
                let _ = link.lease.completion().await;
            }
            // A connection that cannot roll back is closed, which does it.
            let _ = link.finish().await;
        }
        self.links.retain(|link| !link.lease.is_broken());
    }

    async fn commit_branches(&mut self, transaction: &Transaction) -> Result<()> {
        let mut is_lost = transaction.is_failed;
        for link in self.links.iter_mut().filter(|link| link.branch.is_some()) {
            link.lease.drain().await;
            let host = self.coordinator.backends.host(link.host);
            is_lost |= host.serving().await.is_err() || !host.writes_through(&link.lease);
            is_lost |= link.lease.is_broken() || !link.lease.is_alive();
        }
        if is_lost {
            return Err(failed_transaction());
        }
        self.check_distribution(transaction)?;
        let hosts: Vec<_> =
            self.links.iter().filter(|link| link.has_written()).map(|link| link.host).collect();
        let gate = self.coordinator.gate.clone();
        if let Some((id, store)) = transaction.global.as_ref().filter(|_| hosts.len() > 1) {
            let store = store.clone()?;
            let participants = self.links.iter().filter(|link| link.is_participant()).map(|link| link.host);
            let mut commit =
                Commit::new(&self.coordinator, *id, participants.collect(), &transaction.written_nodes);
            self.prepare(&commit, &store).await?;
            commit.ticket = Some(gate.enter_commit(&commit.nodes, hosts).await);
            self.decide(&mut commit, &store).await?;
            self.complete(commit).await;
            return Ok(());
        }
        let _ticket = match transaction.written_nodes.len() {
            0 | 1 => None,
            _ => Some(gate.enter_commit(&transaction.written_nodes, hosts).await),
        };
        self.links.iter_mut().filter(|link| link.branch.is_some()).for_each(Link::send_one_phase_commit);
        let mut outcome = Ok(());
        for link in self.links.iter_mut().filter(|link| link.branch.is_some()) {
            let matters = link.has_written();
            if let (Err(error), true) = (link.finish().await, matters) {
                let is_lost = error.is(ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE);
                outcome = Err(if is_lost { unknown_outcome(&error) } else { error });
            }
        }
        outcome
    }

    fn check_distribution(&self, transaction: &Transaction) -> Result<()> {
        if transaction.written_nodes.len() < 2 || !transaction.has_written_shards {
            return Ok(());
        }
        let config = &self.coordinator.config;
        let nodes = || {
            transaction
                .written_nodes
                .iter()
                .map(|&node| &config.node(node).name[..])
                .collect::<Vec<_>>()
                .join(", ")
        };
        match config.system.distributed_transactions {
            DistributedTransactions::Allow => {}
            DistributedTransactions::Log => {
                tracing::warn!(session = self.activity.id, nodes = nodes(), "distributed transaction")
            }
            DistributedTransactions::Refuse => {
                let message = format!(
                    "Rolled back: handleDistributedTransactions=1 forbids writing to {} at once",
                    nodes()
                );
                return Err(SqlError::new(ErrorKind::ER_NOT_ALLOWED_COMMAND, message));
            }
        }
        Ok(())
    }

    /// Phase one. After a crash here there is no decision, so recovery rolls the prepared branches back.
    async fn prepare(&mut self, commit: &Commit, store: &Store) -> Result<()> {
        for &host in &commit.unfinished {
            self.coordinator.check_recoverable(host).await?;
        }
        let decisions = &self.coordinator.decisions;
        for link in self.links.iter_mut().filter(|link| link.is_participant()) {
            link.send_xa(&["END", "PREPARE"]);
            link.lease.start();
        }
        let first = self.links.iter_mut().find(|link| link.is_local()).expect("the first branch is local");
        let participants = commit.unfinished.iter().map(|&host| decisions.tag(host));
        first.lease.send(store.record_commit(commit.id, participants));
        first.lease.start();
        // The decision row must be known to be stored: a duplicate key would not stop the COMMIT.
        let mut errors = Vec::new();
        for link in &mut self.links {
            errors.extend(link.lease.drain().await);
        }
        errors.iter().for_each(|error| decisions.note_error(store.host, error));
        errors.into_iter().next().map_or(Ok(()), |error| {
            let message = format!(
                "The transaction was rolled back, because it could not be prepared: {}",
                error.text()
            );
            Err(SqlError::new(ErrorKind::ER_XA_RBROLLBACK, message))
        })
    }

    /// Commits the first branch, and with it the decision row. After a crash, recovery follows that row.
    async fn decide(&mut self, commit: &mut Commit, store: &Store) -> Result<()> {
        let coordinator = self.coordinator.clone();
        let ticket = commit.ticket.as_ref().expect("it has entered the gate");
        let outcome = {
            let mut deciding = pin!(self.commit_first(commit.id, store));
            match timeout(USUAL_COMMIT, &mut deciding).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    // Nothing has changed on the other hosts, whose readers need not wait for this one.
                    coordinator.confine(ticket, &commit.nodes, &[store.host]);
                    deciding.await
                }
            }
        };
        match outcome {
            Ok(()) => coordinator.confine(ticket, &commit.nodes, &commit.unfinished),
            Err((Some(_), error)) => {
                commit.ticket = None;
                let message = format!("The transaction was rolled back: {}", error.text());
                return Err(SqlError::new(ErrorKind::ER_XA_RBROLLBACK, message));
            }
            Err((None, error)) => {
                coordinator.confine(ticket, &commit.nodes, &[store.host]);
                // Closing leaves the prepared branches to recovery; they must not be rolled back.
                self.links.retain(|link| link.branch.is_none());
                return Err(unknown_outcome(&error));
            }
        }
        Ok(())
    }

    /// A failure comes with the outcome, if that could be learnt.
    async fn commit_first(&mut self, id: GlobalId, store: &Store) -> Result<(), (Option<Outcome>, SqlError)> {
        let first = self.links.iter_mut().find(|link| link.is_local()).expect("the first branch is local");
        first.send_one_phase_commit();
        let Err(error) = first.finish().await else { return Ok(()) };
        // Closed, so that the server ends that transaction one way or the other.
        self.links.retain(|link| !link.lease.is_broken() || link.branch.is_some());
        let settling = async {
            loop {
                match self.coordinator.decisions.settle(store, id).await {
                    Ok(Some(outcome)) => return outcome,
                    Ok(None) | Err(_) => sleep(SETTLE_PAUSE).await,
                }
            }
        };
        match timeout(AFTERMATH, settling).await.ok() {
            Some(Outcome::Committed) => Ok(()),
            outcome => Err((outcome, error)),
        }
    }

    /// Phase two. A branch that fails here is committed by recovery, which retries for ever.
    async fn complete(&mut self, mut commit: Commit) {
        let mut endings = FuturesUnordered::new();
        for link in self.links.iter_mut().filter(|link| link.branch.is_some()) {
            match link.xid().filter(|_| link.has_written()) {
                Some(_) => link.send_xa(&["COMMIT"]),
                None => link.send_one_phase_commit(),
            }
            link.lease.start();
            endings.push(async { (link.host, link.finish().await) });
        }
        while let Some((host, outcome)) = endings.next().await {
            let Some(position) = commit.unfinished.iter().position(|&each| each == host) else { continue };
            if let Err(error) = outcome {
                tracing::warn!(id = %commit.id, "a committed branch is left to recovery: {}", error.text());
                continue;
            }
            commit.unfinished.remove(position);
            commit.ticket.take_if(|_| commit.unfinished.is_empty());
            commit
                .ticket
                .iter()
                .for_each(|ticket| self.coordinator.confine(ticket, &commit.nodes, &commit.unfinished));
        }
        drop(endings);
        if !commit.unfinished.is_empty() {
            // Recovery waits for the connections to close, and the client expects to read what it wrote.
            self.links.retain(|link| !link.lease.is_broken());
            let id = commit.id;
            drop(commit);
            let _ = timeout(AFTERMATH, self.coordinator.ledger.resolution(|each| *each == id)).await;
        }
    }
}

fn unknown_outcome(cause: &SqlError) -> SqlError {
    let message = format!(
        "It is not known yet whether the transaction committed, on all nodes or none: {}",
        cause.text()
    );
    SqlError::new(ErrorKind::ER_ERROR_DURING_COMMIT, message)
}
