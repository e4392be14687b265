//! Moving rows inside the running proxy. A command starts the run, and it goes on while that watches.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Proxy;
use super::reload::read_again;
use crate::config::Config;
use crate::execute::{Engine, Pause, Traffic};
use crate::layout::failure;
use crate::layout::presence::{MoverLocks, proxies};
use crate::reshard::{Audit, Mover, Plan, Progress, Snapshot};
use crate::transaction::Status;
use crate::wire::{Result, SqlError};

/// A run stops when its command has not asked after it for this long.
const UNWATCHED: Duration = Duration::from_secs(5);
/// A run goes at full speed once no client has sent anything for this long.
const LULL: Duration = Duration::from_secs(1);
/// The longest that clients may be held while the copies of whole tables catch up.
const LAST_COPY: Duration = Duration::from_millis(400);
const COPY_ATTEMPTS: usize = 10;
const CATCH_UP_ATTEMPTS: usize = 200;

#[derive(Clone, Copy)]
pub(super) enum Errand {
    Reshard,
    /// `verify --fix`.
    Fix,
}

impl Proxy {
    /// Stops any earlier run, and returns the number of the new one.
    pub(super) fn start_reshard(self: &Arc<Self>, errand: Errand, rows_a_second: Option<u64>) -> u64 {
        let (proxy, progress) = (self.clone(), Arc::new(Progress::new(rows_a_second)));
        let mut latest = self.reshard.lock();
        let number = latest.take().map_or(1, |(number, earlier)| {
            earlier.stop_after(Duration::ZERO);
            number + 1
        });
        self.attend(&progress);
        *latest = Some((number, progress.clone()));
        tokio::spawn(async move {
            let (command, outcome) = match errand {
                Errand::Reshard => ("reshard", proxy.run_reshard(&progress).await),
                Errand::Fix => ("verify --fix", proxy.run_fix(&progress).await),
            };
            let outcome = outcome.map_err(|error| error.text().into_owned());
            match &outcome {
                Ok(()) => tracing::info!("{command} finished"),
                Err(error) => tracing::warn!("{command}: {error}"),
            }
            progress.update(|snapshot| snapshot.outcome = Some(outcome));
        });
        number
    }

    pub(super) fn watch_reshard(&self, number: u64) -> Result<Snapshot> {
        let latest = self.reshard.lock();
        let (_, progress) = latest
            .as_ref()
            .filter(|(each, _)| *each == number)
            .ok_or_else(|| failure("another reshard command has taken over"))?;
        self.attend(progress);
        Ok(progress.snapshot())
    }

    /// Lets a run go on for a while, and tells it whether there are clients to give way to.
    fn attend(&self, progress: &Progress) {
        progress.stop_after(UNWATCHED);
        let is_at_work = |status: &Status| status.is_busy || status.since.elapsed() < LULL;
        let has_clients = self.activities.all().iter().any(|each| is_at_work(&each.status()));
        progress.has_clients.store(has_clients, Ordering::Relaxed);
    }

    pub(super) fn is_reshard_running(&self) -> bool {
        self.reshard.lock().as_ref().is_some_and(|(_, progress)| progress.snapshot().outcome.is_none())
    }

    async fn run_reshard(&self, progress: &Progress) -> Result<()> {
        let mut previous = self.previous.lock().await;
        let current = self.engine();
        let (config, _) = read_again(&current).await.map_err(|error| failure(error.to_string()))?;
        let config = Arc::new(config);
        let backends = Arc::new(current.backends.successor(&config));
        let locks = MoverLocks::take(&config).await?;
        let carry_out = |plan| {
            *previous = None;
            self.carry_out(plan, config.clone(), progress)
        };
        let outcome = Plan::each(&config, &backends, progress, carry_out).await;
        locks.release().await;
        outcome
    }

    async fn carry_out(&self, mut plan: Plan, config: Arc<Config>, progress: &Progress) -> Result<()> {
        require_alone(&plan.layout.cluster.config).await?;
        plan.begin().await?;
        require_alone(&plan.layout.cluster.config).await?;
        let traffic = self.engine().traffic.clone();
        if let Some(transit) = plan.layout.transit_config() {
            let next = self.engine().successor(Arc::new(transit));
            let _pause = self.standstill(&traffic, progress).await?;
            self.engine().hand_over(next);
        }
        plan.move_rows(&mut Mover::new(self.engine(), progress)).await?;
        let transit = self.engine();
        let pause = match plan.has_copies() {
            true => self.copy_until_still(&plan, &traffic, progress).await?,
            false => self.standstill(&traffic, progress).await?,
        };
        plan.remove_changelogs().await?;
        // The newest copy of the record counts, so one that was written commits this proxy too.
        let recorded = plan.finish().await;
        if recorded.is_ok() || plan.layout.is_partly_saved() {
            leave_transit(&transit, transit.successor(plan.layout.transit_config().map_or(config, Arc::new)));
        }
        drop(pause);
        recorded?;
        plan.clean_up().await
    }

    /// The files are not read again: misplaced rows go where this proxy seeks them.
    async fn run_fix(&self, progress: &Progress) -> Result<()> {
        let _changes = self.previous.lock().await;
        let current = self.engine();
        if current.is_resharding {
            return Err(failure("a reshard is unfinished. Run `mycat-rs reshard` to finish it"));
        }
        let locks = MoverLocks::take(&current.config).await?;
        let outcome = async {
            require_alone(&current.config).await?;
            let mut audit = Audit::run(&current.config, &current.backends, &|_| {}).await?;
            audit.layout.cluster.has_clients = progress.has_clients.clone();
            audit.refuse_obstacles(true).await?;
            let next = current.successor(Arc::new(audit.transit_config()));
            next.guard.inherit(&current.guard);
            let pause = self.standstill(&current.traffic, progress).await?;
            current.hand_over(next);
            drop(pause);
            let transit = self.engine();
            let outcome = audit.fix(transit.clone(), progress).await;
            let next = transit.successor(current.config.clone());
            next.guard.inherit(&transit.guard);
            leave_transit(&transit, next);
            outcome
        };
        let outcome = outcome.await;
        locks.release().await;
        outcome
    }

    /// Waits for a moment at which no statement runs and no transaction is open, and holds it.
    async fn standstill<'t>(&self, traffic: &'t Traffic, progress: &Progress) -> Result<Pause<'t>> {
        loop {
            progress.go_on()?;
            if let Some(pause) = traffic.pause(&self.activities).await {
                return Ok(pause);
            }
            progress.note("waiting for a long statement or transaction to end".to_owned());
            traffic.back_off().await;
        }
    }

    /// Returns a pause during which the new copies of whole tables are exact.
    async fn copy_until_still<'t>(
        &self,
        plan: &Plan,
        traffic: &'t Traffic,
        progress: &Progress,
    ) -> Result<Pause<'t>> {
        let writes = || traffic.copied_writes.load(Ordering::SeqCst);
        let mut cure = String::new();
        for _ in 0..COPY_ATTEMPTS {
            let before = self.standstill(traffic, progress).await.map(|_pause| writes())?;
            let began = Instant::now();
            plan.fill_copies(progress).await?;
            let is_quick = began.elapsed() < LAST_COPY;
            let pause = self.standstill(traffic, progress).await?;
            if writes() == before {
                return Ok(pause);
            }
            if plan.has_large_copies && cure.is_empty() {
                let Err(error) = plan.log_changes().await else {
                    drop(pause);
                    return self.follow_changes(plan, traffic, progress).await;
                };
                cure = format!(", or let the backend account create triggers ({})", error.text());
            } else if is_quick {
                return plan.fill_copies(&Progress::new(None)).await.map(|()| pause);
            }
        }
        Err(too_busy(&cure))
    }

    async fn follow_changes<'t>(
        &self,
        plan: &Plan,
        traffic: &'t Traffic,
        progress: &Progress,
    ) -> Result<Pause<'t>> {
        progress.note(
            "a table is written while it is copied; triggers list its changes until the end".to_owned(),
        );
        plan.fill_copies(progress).await?;
        for _ in 0..CATCH_UP_ATTEMPTS {
            progress.go_on()?;
            let began = Instant::now();
            plan.catch_up().await?;
            if began.elapsed() < LAST_COPY / 2 {
                match traffic.pause(&self.activities).await {
                    Some(pause) => return plan.catch_up().await.map(|()| pause),
                    None => traffic.back_off().await,
                }
            }
        }
        Err(too_busy(""))
    }
}

fn too_busy(other_cure: &str) -> SqlError {
    failure(format!(
        "a table that is being copied is too large to catch up while it is written; pause its writers{other_cure}, and run `mycat-rs reshard` again"
    ))
}

async fn require_alone(config: &Config) -> Result<()> {
    match proxies(config).await? {
        0 | 1 => Ok(()),
        count => Err(failure(format!(
            "{count} proxies serve these databases, and another would see half a move; stop all but this one"
        ))),
    }
}

/// Under `next`, the tables that have moved may be read from replicas again.
fn leave_transit(transit: &Engine, next: Engine) {
    next.backends.hosts().for_each(|(_, host)| host.note_moved_rows());
    transit.hand_over(next);
}
