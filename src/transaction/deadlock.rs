//! Deadlocks that no one server can see, because their waits are on several.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

use super::inquiry::{self, History, Pace, ask};
use super::{Activity, Coordinator, Status};
use crate::backend::{Requirement, lock_waits_table};
use crate::config::HostId;
use crate::wire::{Result, SqlError};

const PERIOD: Duration = Duration::from_millis(250);
/// The first pause after a stale answer.
const STALE_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_STALE_PAUSE: Duration = Duration::from_secs(1);
/// Servers are asked only while a statement across hosts has run this long.
const SLOW_STATEMENT: Duration = Duration::from_millis(100);
/// How long a transaction on several hosts may wait for someone whose own waits cannot be seen.
const BLIND_WAIT: Duration = Duration::from_secs(10);

/// One statement of a session, or one pause between two. It keeps its locks until this changes.
type Turn = (u32, Instant);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Party {
    Session(Turn),
    /// A connection of another proxy, or of a direct client.
    Outsider(HostId, u32),
    /// The server does not say who holds the lock.
    Unknown,
}

/// Whom each party waits for.
type Graph = HashMap<Party, Vec<Party>>;

/// All hosts are asked together, since those that share a server also share its cache.
#[derive(Default)]
struct Round {
    mark: u64,
    /// The sessions' connections, from before the first question.
    connections: HashMap<(HostId, u32), Holder>,
}

#[derive(Clone, Copy)]
struct Holder {
    turn: Turn,
    in_transaction: bool,
}

pub(super) struct Detector<'a, F> {
    coordinator: &'a Coordinator,
    sessions: F,
    /// The latest waits on each host, as waiter and blocker.
    waits: Mutex<HashMap<HostId, Vec<(Party, Party)>>>,
    /// Since when each statement has been waiting blindly.
    blind: Mutex<HashMap<Turn, Instant>>,
}

impl<'a, F: Fn() -> Vec<Arc<Activity>>> Detector<'a, F> {
    pub fn new(coordinator: &'a Coordinator, sessions: F) -> Self {
        Self { coordinator, sessions, waits: Mutex::default(), blind: Mutex::default() }
    }

    pub async fn run(&self, hosts: &[HostId]) {
        let rounds = watch::Sender::new(Arc::<Round>::default());
        let watchers = join_all(hosts.iter().map(|&host| self.watch(host, rounds.subscribe())));
        let calling = async {
            loop {
                // By the wall clock, so that proxies ask together and leave a server time to refresh its cache.
                let phase = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() % PERIOD.as_nanos();
                sleep(PERIOD - Duration::from_nanos(phase as u64)).await;
                match self.next_round() {
                    Some(round) => drop(rounds.send_replace(Arc::new(round))),
                    None => self.waits.lock().clear(),
                }
            }
        };
        tokio::join!(watchers, calling);
    }

    /// `None` if no statement can be in a deadlock across hosts.
    fn next_round(&self) -> Option<Round> {
        let sessions = (self.sessions)();
        let is_suspect = |status: &Status| {
            status.is_busy && spans_hosts(status) && status.since.elapsed() >= SLOW_STATEMENT
        };
        sessions.iter().find(|session| is_suspect(&session.status()))?;
        let mut connections = HashMap::new();
        for session in &sessions {
            let status = session.status();
            let holder = Holder { turn: (session.id, status.since), in_transaction: status.in_transaction };
            connections.extend(status.connections.iter().map(|&connection| (connection, holder)));
        }
        Some(Round { mark: rand::random(), connections })
    }

    /// A host that is stuck only misses rounds, and hides no deadlock among the others.
    async fn watch(&self, host: HostId, mut rounds: watch::Receiver<Arc<Round>>) {
        let (mut pace, mut history) = (Pace::new(STALE_PAUSE, LONGEST_STALE_PAUSE), History::default());
        while rounds.changed().await.is_ok() {
            let round = rounds.borrow_and_update().clone();
            let sample = self.sample(host, round, &mut history).await;
            pace.note_answer(!matches!(sample, Ok(None)));
            match sample {
                Ok(Some(waits)) => {
                    self.waits.lock().insert(host, waits);
                    self.interrupt_victims().await;
                }
                Ok(None) => pace.pause().await,
                Err(error) => {
                    self.waits.lock().remove(&host);
                    tracing::debug!(
                        host = self.coordinator.config.host(host).name,
                        "lock waits: {}",
                        error.text()
                    );
                }
            }
            rounds.mark_unchanged();
        }
    }

    /// `None` if the server's answer was stale.
    async fn sample(
        &self,
        id: HostId,
        round: Arc<Round>,
        history: &mut History<Arc<Round>>,
    ) -> Result<Option<Vec<(Party, Party)>>> {
        if !round.connections.keys().any(|(host, _)| *host == id) {
            return Ok(Some(Vec::new()));
        }
        let host = self.coordinator.backends.host(id);
        let table = lock_waits_table(&*ask(host.info()).await?);
        let mut sample = Some((round.clone(), Vec::new()));
        for table in [Some(table), None] {
            match inquiry::engine_transactions(host, table, round.mark).await {
                Err(error) if Requirement::is_refusal(&error) => continue,
                listing => {
                    let listing = listing?;
                    sample = history.date(&listing, round).map(|round| (round, listing.transactions));
                }
            }
            break;
        }
        let Some((round, transactions)) = sample else { return Ok(None) };
        let holder = |connection| round.connections.get(&(id, connection));
        let party = |connection| {
            holder(connection).map_or(Party::Outsider(id, connection), |each| Party::Session(each.turn))
        };
        let waiting = transactions.iter().filter(|each| each.awaits_lock);
        let mut waits: Vec<_> = waiting
            .map(|each| (party(each.connection), each.blocker.map_or(Party::Unknown, party)))
            .collect();
        for (connection, process) in inquiry::processes(host).await? {
            if process.awaits_metadata_lock && holder(connection).is_some_and(|each| each.in_transaction) {
                waits.push((party(connection), Party::Unknown));
            }
        }
        Ok(Some(waits))
    }

    async fn interrupt_victims(&self) {
        let sessions: HashMap<Turn, Arc<Activity>> = (self.sessions)()
            .into_iter()
            .map(|each| ((each.id, { each.status().since }), each.clone()))
            .collect();
        let interruptions = self.choose_victims(&sessions).into_iter().map(|(turn, cause)| {
            tracing::info!(session = turn.0, "{cause}");
            let is_same_turn = move |status: &Status| status.since == turn.1;
            ask::<_, SqlError>({
                let (session, backends) = (&sessions[&turn], &self.coordinator.backends);
                async move {
                    session.interrupt_if(is_same_turn, SqlError::deadlock(cause), backends).await;
                    Ok(())
                }
            })
        });
        join_all(interruptions).await;
    }

    /// The samples were taken at different moments. A cycle among them is real all the same, as long
    /// as each of its sessions is still in the statement that it was in before its samples.
    fn choose_victims(&self, sessions: &HashMap<Turn, Arc<Activity>>) -> Vec<(Turn, &'static str)> {
        let (mut waits, mut graph, mut victims) = (self.waits.lock(), Graph::new(), Vec::new());
        let is_current =
            |party: &Party| !matches!(party, Party::Session(turn) if !sessions.contains_key(turn));
        for (waiter, blocker) in waits.values().flatten().filter(|(waiter, _)| is_current(waiter)) {
            graph.entry(*waiter).or_default().push(*blocker);
        }
        let turn = |party: &Party| if let Party::Session(turn) = party { Some(*turn) } else { None };
        let mut suspects: Vec<Turn> = graph.keys().filter_map(turn).collect();
        // A victim that waits again comes first, and then the statement that closed the cycle.
        suspects
            .sort_by_cached_key(|turn| std::cmp::Reverse((sessions[turn].interruption().is_some(), turn.1)));
        let (mut blind, mut still_blind) = (self.blind.lock(), HashMap::new());
        for turn in suspects.into_iter().filter(|turn| spans_hosts(&sessions[turn].status())) {
            let awaited = |passes: &dyn Fn(&Party) -> bool| awaited_by(&graph, Party::Session(turn), passes);
            // Behind a session that spans hosts, that session is the one to give way.
            let is_on_one_host = |party: &Party| match party {
                Party::Session(other) => sessions.get(other).is_none_or(|each| !spans_hosts(&each.status())),
                _ => true,
            };
            let is_unseen = |party: &Party| !matches!(party, Party::Session(_));
            let cause = if awaited(&|_| true).contains(&Party::Session(turn)) {
                "Deadlock found when trying to get locks on several hosts"
            } else if awaited(&is_on_one_host).iter().any(is_unseen) {
                let since = blind.get(&turn).copied().unwrap_or_else(Instant::now);
                still_blind.insert(turn, since);
                if since.elapsed() < BLIND_WAIT {
                    continue;
                }
                "Deadlock presumed after a long wait for a lock while holding others on another host"
            } else {
                continue;
            };
            graph.remove(&Party::Session(turn));
            waits.values_mut().for_each(|waits| waits.retain(|(waiter, _)| *waiter != Party::Session(turn)));
            victims.push((turn, cause));
        }
        *blind = still_blind;
        victims
    }
}

fn spans_hosts(status: &Status) -> bool {
    status.connections.iter().any(|(host, _)| *host != status.connections[0].0)
}

/// Everyone for whom `waiter` waits, directly or through those that `passes`.
fn awaited_by(graph: &Graph, waiter: Party, passes: &dyn Fn(&Party) -> bool) -> HashSet<Party> {
    let (mut awaited, mut unvisited) = (HashSet::new(), vec![waiter]);
    while let Some(party) = unvisited.pop() {
        unvisited.extend(
            graph
                .get(&party)
                .into_iter()
                .flatten()
                .filter(|blocker| awaited.insert(**blocker) && passes(blocker)),
        );
    }
    awaited
}
