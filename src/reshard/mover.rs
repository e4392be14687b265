//! Finds the rows that are not at home, and has them carried there.

use std::collections::HashMap;
use std::sync::Arc;

use super::Progress;
use super::carrier::{Carrier, Task};
use super::job::Job;
use super::picker::Picker;
use super::survey::Survey;
use super::sweep::{Sweep, sweep};
use crate::execute::Engine;
use crate::layout::Cluster;
use crate::wire::Result;

/// So few rows are picked by their key, whatever else has it.
const STRAGGLERS: u64 = 16;

pub struct Mover<'a> {
    pub(super) carrier: Carrier<'a>,
    /// By job, the sweeps of all its sites.
    swept_ahead: HashMap<usize, Vec<Sweep>>,
}

impl<'a> Mover<'a> {
    /// The engine's nodes must be those of the plan's cluster.
    pub fn new(engine: Arc<Engine>, progress: &'a Progress) -> Self {
        Self { carrier: Carrier::new(engine, progress), swept_ahead: HashMap::new() }
    }

    /// Adds the rows of a table whose keys move whole to `survey`, and keeps those that must move.
    pub(super) async fn sweep_ahead(
        &mut self,
        cluster: &Cluster,
        (index, job): (usize, &Job),
        survey: &mut Survey,
    ) -> Result<()> {
        // Clients' usual latency is measured before anything disturbs it.
        self.carrier.gear(cluster, &job.picker).await;
        let sweeps = job.subject.existing().into_iter().map(|site| sweep(cluster, job, &job.picker, site));
        let sweeps = cluster.scan_all(sweeps.collect()).await?;
        sweeps.iter().for_each(|swept| survey.add(&swept.survey));
        self.swept_ahead.insert(index, sweeps);
        Ok(())
    }

    /// While keys move whole, no shard gains a key that is not its own, and so one pass finds them all.
    /// A scattered row can be replaced where it is, so passes go on until one finds none.
    pub(super) async fn move_table(&mut self, cluster: &Cluster, jobs: &[Job], index: usize) -> Result<()> {
        let job = &jobs[index];
        let mut task = Task { cluster, jobs, job: index, picker: &job.picker };
        self.carrier.begin_table();
        if let Some(sweeps) = self.swept_ahead.remove(&index) {
            for swept in sweeps {
                self.empty(task, swept).await?;
            }
            return Ok(());
        }
        let key = job.key_column().map(|key| Picker::of_key(&job.subject, key)).filter(Picker::is_quick);
        loop {
            let found = self.pass(task).await?;
            if found == 0 || !job.is_scattered || !self.carrier.engine.is_resharding {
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
                found += swept.survey.moving;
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
        swept.unplaced.into_iter().try_for_each(|cause| self.carrier.skip(cause))?;
        for leaving in swept.leaving {
            self.carrier.carry_all(task, swept.site, leaving).await?;
        }
        Ok(())
    }
}
