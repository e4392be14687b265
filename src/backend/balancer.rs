//! Choosing the server for a read.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::time::{sleep, timeout};

use super::heartbeat::{Beat, HEARTBEAT_TIMEOUT};
use super::replication::Position;
use super::{Host, Replication, Server};
use crate::config::{Balance, BalanceType, SwitchType};
use crate::wire::Result;

/// How often a replica's progress is looked at while some session needs it to come further.
const PROGRESS_PERIOD: Duration = Duration::from_millis(50);
/// How often the list of servers fit to read from is made anew.
const SURVEY_PERIOD: Duration = Duration::from_millis(100);

/// Where a read may go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reads {
    #[default]
    Writer,
    /// As `balance` says.
    Balanced,
    /// A hint asks for a replica, however far behind the session's own writes.
    Replica,
}

pub(super) struct Balancer {
    turn: AtomicU64,
    /// By server.
    readers: Vec<Reader>,
    rows_moved: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Reader {
    is_fit: AtomicBool,
    /// It has every commit that was acknowledged before this moment.
    complete_until: Mutex<Option<Instant>>,
    is_awaited: AtomicBool,
}

impl Balancer {
    pub fn new(servers: usize) -> Self {
        let readers = (0..servers).map(|_| Reader::default()).collect();
        Self { turn: AtomicU64::new(0), readers, rows_moved: Mutex::default() }
    }
}

impl Reader {
    fn has_commits_before(&self, moment: Instant) -> bool {
        let has = self.complete_until.lock().is_some_and(|until| until > moment);
        if !has {
            self.is_awaited.store(true, Ordering::Relaxed);
        }
        has
    }
}

impl Host {
    /// Whether such a read could go to another server than the writer.
    #[inline]
    pub fn spreads(&self, reads: Reads) -> bool {
        self.servers.len() > 1
            && (reads == Reads::Replica || reads == Reads::Balanced && self.config.balance != Balance::Writer)
    }

    /// Keeps every session's reads from the replicas that have yet to apply what has been committed so far.
    pub fn note_moved_rows(&self) {
        *self.balancer.rows_moved.lock() = Some(Instant::now());
    }

    /// A server other than the writer for a session whose last write ended at `wrote`.
    pub fn reader(&self, reads: Reads, wrote: Option<Instant>) -> Option<&Server> {
        let (writer, is_hinted) = (self.writer_index(), reads == Reads::Replica);
        let wrote = wrote.max(*self.balancer.rows_moved.lock());
        let is_candidate = |&index: &usize| {
            let (server, reader) = (&self.servers[index], &self.balancer.readers[index]);
            if index == writer {
                return !is_hinted && self.config.balance == Balance::Everywhere && server.is_up();
            }
            (server.parent.is_some() || !is_hinted && self.config.balance != Balance::Replicas)
                && server.is_up()
                && reader.is_fit.load(Ordering::Relaxed)
                && wrote.is_none_or(|moment| is_hinted || reader.has_commits_before(moment))
        };
        let candidates: SmallVec<[usize; 8]> = (0..self.servers.len()).filter(is_candidate).collect();
        self.choose(&candidates).filter(|&index| index != writer).map(|index| &self.servers[index])
    }

    pub fn has_lost_writer(&self) -> bool {
        !self.is_up() && self.writer().health.lock().is_down
    }

    /// The server to ask how tables are defined: the writer, or a replica that outlives it.
    pub async fn informant(&self) -> Result<&Server> {
        match self.reader(Reads::Replica, None).filter(|_| self.has_lost_writer()) {
            Some(replica) => Ok(replica),
            None => self.serving().await,
        }
    }

    fn choose(&self, candidates: &[usize]) -> Option<usize> {
        // A server without a weight counts as 1.
        let weight = |index: usize| u64::from(self.servers[index].endpoint().weight.max(1));
        let total =
            Some(candidates.iter().map(|&index| weight(index)).sum::<u64>()).filter(|&total| total > 0)?;
        let turn = || self.balancer.turn.fetch_add(1, Ordering::Relaxed);
        let mut ticket = match self.config.balance_type {
            BalanceType::Random => rand::random_range(0..total),
            BalanceType::WeightedRoundRobin => turn() % total,
            BalanceType::LeastActive => {
                // Ties go round.
                let rotated = candidates.iter().cycle().skip(turn() as usize % candidates.len());
                return rotated
                    .take(candidates.len())
                    .copied()
                    .min_by_key(|&index| self.servers[index].pool.lent());
            }
        };
        candidates
            .iter()
            .copied()
            .find(|&index| ticket.checked_sub(weight(index)).map(|rest| ticket = rest).is_none())
    }

    /// Whether a server is not the writer, and may serve reads.
    pub fn is_fit_to_read(&self, index: usize) -> bool {
        let parent = self.servers[index].parent.unwrap_or(index);
        let (is_parent_down, is_parent_following) = {
            let health = self.servers[parent].health.lock();
            (health.is_down, health.replication.as_ref().and_then(Replication::lag).is_some())
        };
        // After a switch, a writeHost that has not been made a replica has none of the newer rows.
        let is_left_behind = parent != self.writer_index()
            && self.has_switched()
            && !is_parent_following
            && self.config.switch_type != SwitchType::Galera;
        let health = self.servers[index].health.lock();
        let is_recent =
            |limit| health.replication.as_ref().and_then(Replication::lag).is_some_and(|lag| lag < limit);
        health.last == Some(Beat::Sound)
            && index != self.writer_index()
            && !is_left_behind
            && match is_parent_down {
                true => self.config.replicas_outlive_writer,
                false => {
                    self.config.max_replica_lag.is_none_or(is_recent)
                        || self.config.switch_type == SwitchType::Galera
                }
            }
    }

    /// Keeps what `reader` knows about one server up to date, for ever.
    pub(super) async fn survey(&self, index: usize) {
        let reader = &self.balancer.readers[index];
        let fitness = async {
            loop {
                reader.is_fit.store(self.is_fit_to_read(index), Ordering::Relaxed);
                sleep(SURVEY_PERIOD).await;
            }
        };
        let progress = async {
            let mut goal = None;
            loop {
                if reader.is_awaited.swap(false, Ordering::Relaxed) || goal.is_some() {
                    let step = timeout(HEARTBEAT_TIMEOUT, self.follow(index, goal.take())).await;
                    goal = step.ok().and_then(Result::ok).flatten();
                }
                sleep(PROGRESS_PERIOD).await;
            }
        };
        tokio::join!(fitness, progress);
    }

    /// Checks a replica against where the writer was at some moment, and returns that goal if it is not there yet.
    /// A goal stands until it is met, since a replica that always lags would never meet a moving one.
    async fn follow(
        &self,
        index: usize,
        goal: Option<(Instant, usize, Position)>,
    ) -> Result<Option<(Instant, usize, Position)>> {
        let writer = self.writer_index();
        let (moment, position) = match goal.filter(|(_, of, _)| *of == writer) {
            Some((moment, _, position)) => (moment, position),
            None => {
                let (moment, source) = (Instant::now(), &self.servers[writer]);
                let info = source.info().await?;
                let mut connection = source.control().await?;
                let position = match self.config.switch_type {
                    SwitchType::Galera => Position::in_galera(&mut connection).await?,
                    _ => Position::of(&mut connection, &info).await?,
                };
                let Some(position) = position else { return Ok(None) };
                (moment, position)
            }
        };
        let (server, info) = (&self.servers[index], self.servers[index].info().await?);
        if !position.is_reached_soon(&mut server.control().await?, &info).await? {
            return Ok(Some((moment, writer, position)));
        }
        *self.balancer.readers[index].complete_until.lock() = Some(moment);
        Ok(None)
    }
}
