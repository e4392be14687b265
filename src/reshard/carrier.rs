//! Moves the rows that a sweep has found, in batches that applications hardly notice.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::Progress;
use super::batch::{Carried, Parcel, carry};
use super::governor::{Gear, Governor, MOST_LANES, WITHOUT_CLIENTS};
use super::job::Job;
use super::pace::Pace;
use super::picker::Picker;
use super::sweep::Handles;
use crate::execute::Engine;
use crate::layout::{Cluster, failure};
use crate::transaction::{Activities, Links};
use crate::wire::{ErrorKind, Result, SqlError};

/// How long locked rows and lost backends are tried again.
const PERSISTENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// After a write, batches stay short for this long.
const WRITERS_RETURN: Duration = Duration::from_secs(5);
/// A host's pool has this many connections for each lane.
const CONNECTIONS_PER_LANE: usize = 4;

pub struct Carrier<'a> {
    pub engine: Arc<Engine>,
    /// One for each transaction that may run at once.
    lanes: Vec<Links>,
    pub progress: &'a Progress,
    governor: Governor,
    pace: Pace,
    writers_expected_until: Instant,
    /// Whether to go on past rows that cannot be moved, and how many there were.
    pub skipped: Option<u64>,
}

/// One table's rows, and how they are picked.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub cluster: &'a Cluster,
    pub jobs: &'a [Job],
    pub job: usize,
    pub picker: &'a Picker,
}

impl<'a> Carrier<'a> {
    pub fn new(engine: Arc<Engine>, progress: &'a Progress) -> Self {
        let activity = || Activities::default().register(SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)));
        let rooms = engine.config.hosts.iter().map(|host| host.max_connections / CONNECTIONS_PER_LANE);
        let lanes = (0..rooms.fold(MOST_LANES, usize::min).max(1))
            .map(|_| Links::new(engine.coordinator.clone(), activity()))
            .collect();
        Self {
            engine,
            lanes,
            progress,
            governor: Governor::default(),
            pace: Pace::default(),
            writers_expected_until: Instant::now(),
            skipped: None,
        }
    }

    pub fn begin_table(&mut self) {
        self.pace = Pace::default();
    }

    pub fn skip(&mut self, cause: SqlError) -> Result<()> {
        let Some(skipped) = &mut self.skipped else { return Err(cause) };
        *skipped += 1;
        if *skipped <= 20 {
            self.progress.note(format!("not moved: {}", cause.text()));
        }
        Ok(())
    }

    /// `to` is `None` for rows that tell their destination by their key.
    pub async fn carry_all(
        &mut self,
        task: Task<'_>,
        from: usize,
        (to, mut leaving): (Option<usize>, Handles),
    ) -> Result<()> {
        let mut most_lanes = if inserts_never_meet(task.jobs, task.job) { self.lanes.len() } else { 1 };
        while !leaving.is_empty() {
            let mut gear = self.gear(task.cluster, task.picker).await;
            gear.lanes = gear.lanes.min(most_lanes);
            let (handles, rows) = leaving.take(self.pace.rows(gear).min(self.progress.largest_batch()))?;
            let parcel =
                Parcel { job: task.job, from, to, picker: task.picker, handles: &handles, step: gear.step };
            if !self.deliver(task, parcel, rows, gear).await? {
                (most_lanes, self.pace) = (1, Pace::default());
            }
        }
        Ok(())
    }

    pub async fn gear(&mut self, cluster: &Cluster, picker: &Picker) -> Gear {
        if self.engine.traffic.was_wanted() {
            self.writers_expected_until = Instant::now() + WRITERS_RETURN;
        }
        let has_writers = Instant::now() < self.writers_expected_until;
        let mut gear = match has_writers || cluster.is_shared() {
            true => self.governor.gear(&self.engine.statistics).await,
            false => self.pace.alone(),
        };
        if has_writers {
            gear = self.pace.beside_writers(gear);
        }
        match picker.is_quick() {
            true => gear,
            // Each statement scans the shard, however few rows it takes.
            false => Gear { step: usize::MAX, rest: gear.rest, ..WITHOUT_CLIENTS },
        }
    }

    /// Carries all of a parcel, trying again what may pass. `false` if lanes got in each other's way.
    async fn deliver(&mut self, task: Task<'_>, parcel: Parcel<'_>, rows: usize, gear: Gear) -> Result<bool> {
        let (mut pending, mut lanes) = (parcel.split(gear.lanes).collect::<Vec<_>>(), gear.lanes);
        let (mut failing_since, mut must_commit) = (None, false);
        while !pending.is_empty() {
            let parcels = pending.split_off(pending.len().saturating_sub(lanes));
            let (outcomes, took) = self.take_turn(task, &parcels, std::mem::take(&mut must_commit)).await?;
            let carried = || outcomes.iter().flatten().flatten();
            let (moved, mut rest) = (carried().map(|each| each.rows).sum(), took.mul_f64(gear.rest));
            if let Some(work) = carried().map(|each| each.work).max() {
                let done =
                    parcels.iter().zip(&outcomes).filter(|(_, outcome)| matches!(outcome, Ok(Some(_))));
                let handles: usize = done.map(|(each, _)| each.handles.len()).sum();
                // Children do not count, nor do rows that have been deleted since the sweep.
                let rows = (rows * handles / parcel.handles.len()).min(moved as usize);
                self.pace.learn(rows, work, took, gear);
            }
            for (&parcel, outcome) in parcels.iter().zip(outcomes) {
                match outcome {
                    Ok(Some(_)) => {
                        failing_since = None;
                        continue;
                    }
                    Ok(None) => (must_commit, rest) = (true, rest.max(took)),
                    Err(error) if error.is(ErrorKind::ER_DUP_ENTRY) => {
                        match parcel.handles.len() {
                            1 => self.skip(collision(&task.jobs[task.job], parcel.from, &error))?,
                            _ => pending.extend(parcel.split(2)),
                        }
                        continue;
                    }
                    Err(error) if !may_pass(&error) => return Err(error),
                    // A server may scan a small table, and so lock the rows of the other lanes.
                    Err(_) if parcels.len() > 1 => lanes = 1,
                    Err(error) if failing_since.get_or_insert_with(Instant::now).elapsed() < PERSISTENCE => {
                        self.progress.note(format!("trying again: {}", error.text()));
                        rest = RETRY_PAUSE.max(took);
                    }
                    Err(error) => return Err(error),
                }
                pending.push(parcel);
            }
            if !rest.is_zero() {
                sleep(rest).await;
            }
            self.progress.advance(moved).await?;
        }
        Ok(lanes == gear.lanes)
    }

    /// Carries some parcels at once while nobody writes the table. It also returns how long that took.
    async fn take_turn(
        &mut self,
        task: Task<'_>,
        parcels: &[Parcel<'_>],
        must_commit: bool,
    ) -> Result<(Vec<Result<Option<Carried>>>, Duration)> {
        loop {
            self.progress.go_on()?;
            let asked = Instant::now();
            let Some(turn) = self.engine.traffic.batch_turn(must_commit).await else {
                self.progress.note("waiting for a long transaction to end".to_owned());
                continue;
            };
            let lanes = self.lanes.iter_mut().zip(parcels);
            let batches = lanes.map(|(links, &parcel)| carry(links, task.cluster, task.jobs, parcel, &turn));
            return Ok((join_all(batches).await, asked.elapsed()));
        }
    }
}

/// The check of a secondary unique key locks gaps. Two lanes could then wait for each other on two servers,
/// which neither would see.
fn inserts_never_meet(jobs: &[Job], job: usize) -> bool {
    let Job { subject, followers, .. } = &jobs[job];
    let unique_keys = subject.definition.indexes.iter().filter(|index| index.is_unique).count();
    unique_keys == usize::from(subject.identity().is_some())
        && followers.iter().all(|follower| inserts_never_meet(jobs, follower.job))
}

fn collision(job: &Job, site: usize, error: &SqlError) -> SqlError {
    failure(format!(
        "{}: a row of {} collides with one in its own shard ({}); change or delete one of them",
        job.subject.label,
        job.subject.sites[site].label,
        error.text()
    ))
}

fn may_pass(error: &SqlError) -> bool {
    /// MySQL's answer to NOWAIT.
    const ER_LOCK_NOWAIT: u16 = 3572;
    let kinds = [
        ErrorKind::ER_LOCK_WAIT_TIMEOUT,
        ErrorKind::ER_LOCK_DEADLOCK,
        ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE,
        ErrorKind::ER_XA_RBROLLBACK,
        ErrorKind::ER_ERROR_DURING_COMMIT,
    ];
    error.code == ER_LOCK_NOWAIT || kinds.into_iter().any(|kind| error.is(kind))
}
