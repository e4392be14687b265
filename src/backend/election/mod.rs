//! Which writeHost takes the writes, agreed among proxies through the writeHosts themselves.
//!
//! A proxy writes only within a lease of its last look at the claims. A new writer is used only once
//! its claim is older than a lease, so by then every proxy that can see the claim has let go of the old one.

mod claims;
mod roster;
mod seat;
mod succession;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::Mutex;
use tokio::time::sleep;

use self::claims::{Claim, Claims};
use self::roster::Roster;
use self::seat::{Seat, silence};
use super::heartbeat::is_fatal;
use super::{Host, Replication, Server};
use crate::config::{Config, DataHost, HostId, SwitchType};
use crate::wire::{ErrorKind, Result, SqlError};

const ROUND_PERIOD: Duration = Duration::from_millis(250);
const LEASE: Duration = Duration::from_secs(2);
/// How long work on a replaced writer may go on before its connections are cut.
const LAST_CALL: Duration = Duration::from_millis(500);
const TAKEOVER: Duration = LEASE.saturating_add(LAST_CALL);

pub(super) struct Election {
    writer: AtomicUsize,
    /// Milliseconds after `born`.
    lease_end: AtomicU64,
    born: Instant,
    has_switched: AtomicBool,
    claim: parking_lot::Mutex<Claim>,
    claims: Claims,
    dir: PathBuf,
    /// This proxy's name on the roster. It lasts through restarts.
    proxy: String,
    /// A Galera cluster has a majority of its own.
    keeps_roster: bool,
    /// Held for a whole round.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By writeHost.
    seats: Vec<Seat>,
    last_round: Option<Instant>,
    /// When a new writer may be used, once it has applied what the old one sent.
    takeover: Option<Instant>,
    /// Why there is no lease.
    obstacle: Obstacle,
    /// The greatest that any writeHost has shown.
    roster: Option<Roster>,
    /// The proxies on it that are not at the writer.
    absent_since: HashMap<String, Instant>,
    /// That of the last claim which an operator made through this proxy.
    ordered_epoch: u64,
    /// The last trouble that was logged.
    complaint: String,
}

#[derive(Default)]
struct Obstacle {
    cause: String,
    /// Whether statements should wait for it to go.
    is_passing: bool,
}

impl Election {
    /// `known` is the election of the same host under the configuration before.
    pub fn new(config: &Config, id: HostId, known: Option<&Self>) -> Self {
        let host = config.host(id);
        let saved = Claim { is_recorded: false, ..claim_for(host, host.current_writer, host.writer_epoch) };
        let known =
            known.map(|known| known.claim.lock().clone()).filter(|known| seat_of(host, known).is_some());
        let claim = known.filter(|known| *known > saved).unwrap_or(saved);
        let home = config.nodes.iter().find(|node| node.host == id);
        Self {
            writer: AtomicUsize::new(seat_of(host, &claim).unwrap_or(0)),
            lease_end: AtomicU64::new(0),
            born: Instant::now(),
            has_switched: AtomicBool::new(claim.epoch > 1),
            claim: claim.into(),
            claims: Claims::in_database(home.map_or("", |node| &node.database)),
            dir: config.dir.clone(),
            proxy: proxy_name(config),
            keeps_roster: host.switch_type != SwitchType::Galera,
            state: Mutex::new(State {
                seats: host.writers.iter().map(|_| Seat::default()).collect(),
                ..State::default()
            }),
        }
    }

    /// The named lock by which a proxy shows a server that it follows the claim that this one does.
    fn presence(&self, proxy: &str) -> String {
        let claim = self.claim.lock();
        let followed =
            if claim.epoch > 1 { format!("{} {}", claim.epoch, claim.address) } else { String::new() };
        self.claims.lock_name(&format!("{proxy}/{followed}"))
    }

    fn has_lease(&self) -> bool {
        (self.born.elapsed().as_millis() as u64) < self.lease_end.load(Ordering::Acquire)
    }
}

fn proxy_name(config: &Config) -> String {
    let (machine, dir) = (nix::unistd::gethostname().unwrap_or_default(), config.dir.canonicalize());
    format!(
        "{}:{} ({})",
        machine.display(),
        config.system.server_port,
        dir.as_ref().unwrap_or(&config.dir).display()
    )
}

fn claim_for(host: &DataHost, index: usize, epoch: u64) -> Claim {
    let endpoint = &host.writers[index].endpoint;
    Claim {
        epoch,
        is_recorded: true,
        address: endpoint.address(),
        label: endpoint.label.clone(),
        failed: Vec::new(),
    }
}

/// How lists of servers name one. Either will do, for the same reason as in [`seat_of`].
fn names_of(server: &Server) -> [String; 2] {
    [server.endpoint().address(), server.label().replace(char::is_whitespace, "_")]
}

fn is_among<'a>(server: &Server, names: impl IntoIterator<Item = &'a String>) -> bool {
    let own = names_of(server);
    names.into_iter().any(|name| own.contains(name))
}

/// Another proxy may reach the same server by another address, so the label serves too.
fn seat_of(host: &DataHost, claim: &Claim) -> Option<usize> {
    let endpoints = || host.writers.iter().map(|writer| &writer.endpoint);
    let by_address = endpoints().position(|endpoint| endpoint.address() == claim.address);
    by_address.or_else(|| endpoints().position(|endpoint| endpoint.label == claim.label))
}

impl State {
    fn complain(&mut self, host: &str, complaint: String) {
        if self.complaint != complaint {
            tracing::warn!(host, "{complaint}");
            self.complaint = complaint;
        }
    }
}

impl Host {
    #[inline]
    pub fn writer_index(&self) -> usize {
        self.election.as_ref().map_or(0, |election| election.writer.load(Ordering::Acquire))
    }

    pub(super) fn has_switched(&self) -> bool {
        self.election.as_ref().is_some_and(|election| election.has_switched.load(Ordering::Relaxed))
    }

    /// The writer, once it is certain that no other has taken its place. This waits during a switch.
    #[inline]
    pub async fn serving(&self) -> Result<&Server> {
        if let Some(election) = self.election.as_ref().filter(|election| !election.has_lease()) {
            Box::pin(self.await_lease(election)).await?;
        }
        Ok(self.writer())
    }

    async fn await_lease(&self, election: &Election) -> Result<()> {
        let deadline = Instant::now() + self.connection_wait;
        loop {
            let mut state = election.state.lock().await;
            if !election.has_lease() && state.last_round.is_none_or(|last| last.elapsed() > ROUND_PERIOD) {
                self.round(election, &mut state).await;
            }
            if election.has_lease() {
                return Ok(());
            }
            if Instant::now() > deadline || !state.obstacle.is_passing {
                return Err(SqlError::unreachable(self.name(), &state.obstacle.cause));
            }
            drop(state);
            sleep(ROUND_PERIOD / 10).await;
        }
    }

    /// Renews the lease and replaces a dead writer, for ever.
    pub(super) async fn keep_elected(&self) {
        let Some(election) = &self.election else { return };
        loop {
            let mut state = election.state.lock().await;
            self.round(election, &mut state).await;
            self.fail_over_if_due(election, &mut state).await;
            if election.keeps_roster
                && let Err(error) = self.keep_roster(election, &mut state).await
            {
                state.complain(self.name(), format!("cannot record the proxies in use: {}", error.text()));
            }
            drop(state);
            sleep(ROUND_PERIOD).await;
        }
    }

    /// Reads every writeHost's claim, follows the greatest, and renews the lease if nothing stands in the way.
    async fn round(&self, election: &Election, state: &mut State) {
        let started = Instant::now();
        join_all(
            state.seats.iter_mut().zip(&self.servers).map(|(seat, server)| seat.visit(server, election)),
        )
        .await;
        let greatest = state.seats.iter().filter_map(|seat| seat.claim.clone()).max();
        let held = election.claim.lock().clone();
        match greatest {
            Some((claim, age)) if claim > held => {
                // A proxy that has just started was writing nowhere, and only waits for the others.
                let wait = if state.last_round.is_none() { TAKEOVER.saturating_sub(age) } else { TAKEOVER };
                self.follow_claim(election, state, claim, wait).await;
            }
            None if held.epoch == 0 && state.seats.iter().all(|seat| seat.connection.is_some()) => {
                *election.claim.lock() = claim_for(&self.config, self.writer_index(), 1);
            }
            _ => {}
        }
        state.last_round = Some(Instant::now());
        state.roster =
            state.seats.iter().filter_map(|seat| seat.roster.clone()).chain(state.roster.take()).max();
        self.spread_claim(election, state).await;
        self.spread_roster(election, state).await;
        match self.obstacle(election, state).await {
            Some(obstacle) => state.obstacle = obstacle,
            None => {
                // If the lease has run out already, the next round will do.
                state.obstacle =
                    Obstacle { cause: "its writeHosts are slow to answer".to_owned(), is_passing: true };
                election
                    .lease_end
                    .store((started + LEASE - election.born).as_millis() as u64, Ordering::Release);
            }
        }
    }

    async fn obstacle(&self, election: &Election, state: &mut State) -> Option<Obstacle> {
        let claim = election.claim.lock().clone();
        let lasting = |state: &mut State, cause: String| {
            state.complain(self.name(), cause.clone());
            Some(Obstacle { cause, is_passing: false })
        };
        let Some(index) = seat_of(&self.config, &claim) else {
            let cause = format!(
                "its writer is {} ({}), which schema.xml does not list; add it, or use switch @@datasource",
                claim.label, claim.address
            );
            return lasting(state, cause);
        };
        let mut failures = state.seats.iter().filter_map(|seat| seat.failure.as_ref());
        if let Some(unreadable) = failures.find(|error| error.is(ErrorKind::ER_NOT_SUPPORTED_YET)) {
            return lasting(state, unreadable.text().into_owned());
        }
        let server = &self.servers[index];
        let is_agreed = state.roster.as_ref().is_none_or(|roster| roster.epoch >= claim.epoch);
        if state.takeover.is_some() || !is_agreed {
            if !self.has_caught_up(state, server, &claim).await {
                let cause = format!("{} is taking over as its writer", claim.label);
                return Some(Obstacle { cause, is_passing: true });
            }
            if let Err(cause) = self.ratify(election, state, &claim).await {
                // An operator's switch is agreed by the proxy that took the order, in a moment.
                let is_passing = state.takeover.is_some_and(|moment| moment.elapsed() < LEASE);
                return if is_passing { Some(Obstacle { cause, is_passing }) } else { lasting(state, cause) };
            }
            tracing::info!(host = self.name(), server = claim.label, "the new writer is in use");
            state.takeover = None;
        }
        let cause = self.blind_spot(election, state, &claim).filter(|_| election.keeps_roster)?;
        let Some(failure) = &state.seats[index].failure else { return lasting(state, cause) };
        server.pool.troubled.notify_one();
        Some(Obstacle { cause, is_passing: *failure == silence() })
    }

    /// Whether the other proxies have had time to let go, and the new writer has all that the old one sent.
    async fn has_caught_up(&self, state: &mut State, server: &Server, claim: &Claim) -> bool {
        let index = self.writer_index();
        // A failed writer that wakes would send it old rows, to be applied over newer ones.
        if !claim.failed.is_empty()
            && let Err(error) = state.seats[index].stop_receiving(server).await
            && !is_fatal(&error)
        {
            let complaint = format!(
                "stop the replication of {} before the old writer returns: {}",
                claim.label,
                error.text()
            );
            state.complain(self.name(), complaint);
        }
        let seat = &mut state.seats[index];
        let is_applying =
            seat.connection.is_some() && seat.replication.as_ref().is_some_and(Replication::is_applying);
        state.takeover.is_none_or(|moment| Instant::now() >= moment)
            && (!is_applying || seat.is_drained(server).await)
    }

    async fn follow_claim(&self, election: &Election, state: &mut State, claim: Claim, wait: Duration) {
        let (old, new, epoch) = (self.writer_index(), seat_of(&self.config, &claim), claim.epoch);
        election.has_switched.store(epoch > 1, Ordering::Relaxed);
        if new != Some(old) || epoch > 1 {
            election.lease_end.store(0, Ordering::Release);
            state.takeover = (!wait.is_zero()).then(|| Instant::now() + wait);
            state.obstacle.is_passing = true;
        }
        if new != Some(old) {
            tracing::warn!(
                host = self.name(),
                from = self.servers[old].label(),
                to = claim.label,
                "the writer changes"
            );
            let deadline = Instant::now() + LAST_CALL;
            while self.servers[old].pool.lent() > 0 && Instant::now() < deadline {
                sleep(LAST_CALL / 50).await;
            }
            self.servers[old].sever();
            state.seats.iter_mut().for_each(|seat| seat.rounds_cut_off = 0);
        }
        election.writer.store(new.unwrap_or(old), Ordering::Release);
        *election.claim.lock() = claim;
        let saved = (self.config.current_writer, self.config.writer_epoch.max(1));
        if let Some(index) = new.filter(|&index| (index, epoch) != saved) {
            let (dir, host) = (election.dir.clone(), self.name().to_owned());
            let saving = tokio::task::spawn_blocking(move || claims::save(&dir, &host, index, epoch));
            if let Ok(Err(error)) = saving.await {
                tracing::warn!("cannot save the writer in dnindex.properties: {error}");
            }
        }
    }

    /// Gives the claim to the writeHosts that lack it. An old writer that returns then names its successor.
    async fn spread_claim(&self, election: &Election, state: &mut State) {
        let claim = Claim { is_recorded: true, ..election.claim.lock().clone() };
        let writer = seat_of(&self.config, &claim);
        for (index, server) in
            self.servers[..state.seats.len()].iter().enumerate().filter(|_| claim.epoch > 0)
        {
            let (seat, is_writer) = (&mut state.seats[index], Some(index) == writer);
            let lacks_it = seat.connection.is_some()
                && seat.claim.as_ref().is_none_or(|(own, _)| own.epoch < claim.epoch);
            if lacks_it
                && let Err(error) = seat.record(election, &claim, is_writer).await
                && is_writer
            {
                state.complain(
                    self.name(),
                    format!("cannot record the writer on {}: {}", server.label(), error.text()),
                );
            }
        }
    }
}
