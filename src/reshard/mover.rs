//! Finds the rows that are not at home, and moves them in batches that applications hardly notice.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::Progress;
use super::batch::{Parcel, carry};
use super::job::Job;
use super::pace::Pace;
use super::picker::{Handle, Picker};
use super::sweep::{Sweep, sweep};
use crate::execute::Engine;
use crate::layout::{Cluster, failure};
use crate::transaction::{Activities, Links};
use crate::wire::{ErrorKind, Result, SqlError};

/// So few rows are picked by their key, whatever else has it.
const STRAGGLERS: u64 = 16;
/// How long locked rows and lost backends are tried again.
const PERSISTENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Mover<'a> {
    engine: Arc<Engine>,
    links: Links,
    progress: &'a Progress,
    pace: Pace,
    /// Whether to go on past rows that cannot be moved, and how many there were.
    pub(super) skipped: Option<u64>,
}

/// One table's rows, and how they are picked.
#[derive(Clone, Copy)]
struct Task<'a> {
    cluster: &'a Cluster,
    jobs: &'a [Job],
    job: usize,
    picker: &'a Picker,
}

impl<'a> Mover<'a> {
    /// The engine's nodes must be those of the plan's cluster.
    pub fn new(engine: Arc<Engine>, progress: &'a Progress) -> Self {
        let activity = Activities::default().register(SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)));
        let links = Links::new(engine.coordinator.clone(), activity);
        Self { engine, links, progress, pace: Pace::default(), skipped: None }
    }

    /// While keys move whole, no shard gains a key that is not its own, and so one pass finds them all.
    /// A scattered row can be replaced where it is, so passes go on until one finds none.
    pub(super) async fn move_table(&mut self, cluster: &Cluster, jobs: &[Job], index: usize) -> Result<()> {
        let job = &jobs[index];
        let mut task = Task { cluster, jobs, job: index, picker: &job.picker };
        let key = job.key_column().map(|key| Picker::of_key(&job.subject, key)).filter(Picker::is_quick);
        self.pace = Pace::default();
        loop {
            let found = self.pass(task).await?;
            if found == 0 || !job.is_scattered || !self.engine.is_resharding {
                return Ok(());
            }
            // The few that are left may change their unique keys faster than a pass can follow.
            task.picker = key.as_ref().filter(|_| found <= STRAGGLERS).unwrap_or(&job.picker);
        }
    }

    /// Returns how many rows it found away from home. Each site is swept while the rows of the one before move.
    async fn pass(&mut self, task: Task<'_>) -> Result<u64> {
        let (job, mut found) = (&task.jobs[task.job], 0);
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        let sweeping = async move {
            for site in job.subject.existing() {
                let Ok(room) = sender.reserve().await else { break };
                room.send(sweep(task.cluster, job, task.picker, site).await);
            }
            std::future::pending().await
        };
        let moving = async {
            for _ in job.subject.existing() {
                let swept = receiver.recv().await.expect("each site is swept")?;
                found += swept.rows;
                self.empty(task, swept).await?;
            }
            Ok(())
        };
        let outcome: Result<()> = tokio::select! {
            outcome = sweeping => outcome,
            outcome = moving => outcome,
        };
        outcome.map(|()| found)
    }

    async fn empty(&mut self, task: Task<'_>, swept: Sweep) -> Result<()> {
        swept.unplaced.into_iter().try_for_each(|cause| self.skip(cause))?;
        for (to, mut leaving) in swept.leaving {
            let parcel = Parcel { job: task.job, from: swept.site, filters: Vec::new(), to };
            loop {
                let handles = leaving.take(self.pace.rows.min(self.progress.largest_batch()))?;
                if handles.is_empty() {
                    break;
                }
                self.deliver(task, &parcel, &handles).await?;
            }
        }
        Ok(())
    }

    fn skip(&mut self, cause: SqlError) -> Result<()> {
        let Some(skipped) = &mut self.skipped else { return Err(cause) };
        *skipped += 1;
        if *skipped <= 20 {
            self.progress.note(format!("not moved: {}", cause.text()));
        }
        Ok(())
    }

    async fn deliver(&mut self, task: Task<'_>, parcel: &Parcel, handles: &[Handle]) -> Result<()> {
        let (job, mut pending) = (&task.jobs[task.job], vec![handles]);
        while let Some(handles) = pending.pop() {
            match self.persist(task, Parcel { filters: task.picker.filters(handles), ..parcel.clone() }).await
            {
                Ok(rows) => self.progress.advance(rows).await?,
                Err(error) if !error.is(ErrorKind::ER_DUP_ENTRY) => return Err(error),
                Err(_) if handles.len() > 1 => pending.extend(handles.chunks(handles.len().div_ceil(2))),
                Err(error) => self.skip(failure(format!(
                    "{}: a row of {} collides with one in its own shard ({}); change or delete one of them",
                    job.subject.label,
                    job.subject.sites[parcel.from].label,
                    error.text()
                )))?,
            }
        }
        Ok(())
    }

    /// Carries a parcel while nobody writes the table, trying again what may pass.
    async fn persist(&mut self, task: Task<'_>, parcel: Parcel) -> Result<u64> {
        let (traffic, mut failing_since, mut must_commit) = (self.engine.traffic.clone(), None, false);
        loop {
            self.progress.go_on()?;
            let asked = Instant::now();
            let Some(mut turn) = traffic.batch_turn(must_commit).await else {
                self.progress.note("waiting for a long transaction to end".to_owned());
                continue;
            };
            let began = Instant::now();
            let outcome = carry(&mut self.links, task.cluster, task.jobs, parcel.clone(), &mut turn).await;
            drop(turn);
            let took = began.elapsed();
            match outcome {
                Ok(None) => {
                    must_commit = true;
                    sleep(took).await;
                }
                Ok(Some(carried)) => {
                    let is_shared = traffic.was_wanted() || task.cluster.is_shared();
                    self.pace.learn(&carried, asked.elapsed(), is_shared && task.picker.is_quick());
                    if is_shared {
                        sleep(asked.elapsed()).await;
                    }
                    return Ok(carried.rows);
                }
                Err(error)
                    if may_pass(&error) && failing_since.get_or_insert(began).elapsed() < PERSISTENCE =>
                {
                    self.progress.note(format!("trying again: {}", error.text()));
                    sleep(RETRY_PAUSE.max(took)).await;
                }
                Err(error) => return Err(error),
            }
        }
    }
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
