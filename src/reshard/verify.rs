//! Checks every row's placement, the copies of global tables, and the shards' definitions.

use std::sync::Arc;

use super::job::{Job, arrange_families};
use super::obstacles::{obstacles, unlike_definitions};
use super::strays::strays;
use super::survey::walk;
use super::{Mover, Progress};
use crate::backend::Backends;
use crate::config::{Config, Table};
use crate::execute::Engine;
use crate::layout::{Layout, Rule, Verdict, concurrently, failure};
use crate::partition::Unplaced;
use crate::wire::{Cells, Result};

/// Copies are read at different moments, so a write can make equal ones look different.
const COMPARISONS: usize = 3;

/// Takes each finding as a line.
pub type Report<'a> = &'a (dyn Fn(String) + Sync);

pub struct Audit {
    pub layout: Layout,
    jobs: Vec<Job>,
    /// The jobs that have misplaced rows.
    affected: Vec<usize>,
    pub rows: u64,
    pub misplaced: u64,
    /// Missing tables, and definitions or copies that differ.
    pub other_faults: u64,
}

impl Audit {
    pub async fn run(config: &Config, backends: &Arc<Backends>, report: Report<'_>) -> Result<Self> {
        let layout = Layout::open(config, backends).await?;
        layout.require_every_host()?;
        let subjects = concurrently(layout.cases.iter().map(|case| layout.subject(case)).collect()).await;
        let mut jobs = Vec::new();
        for (index, subject) in subjects.into_iter().enumerate() {
            jobs.extend(subject?.map(|subject| Job::new(index, subject)).transpose()?);
        }
        arrange_families(&mut jobs, &layout);
        let mut audit = Self { layout, jobs, affected: Vec::new(), rows: 0, misplaced: 0, other_faults: 0 };
        for faults in concurrently(audit.jobs.iter().map(|job| audit.faults_of(job)).collect()).await {
            for fault in faults? {
                audit.other_faults += 1;
                report(fault);
            }
        }
        let spread = audit
            .jobs
            .iter()
            .enumerate()
            .filter(|(_, job)| job.subject.target.rule != Rule::Global && job.subject.sites.len() > 1);
        let shards: Vec<(usize, usize)> = spread
            .flat_map(|(index, job)| job.subject.existing().into_iter().map(move |site| (index, site)))
            .collect();
        let scans = shards.iter().map(|&(job, site)| audit.scan(&audit.jobs[job], site, report));
        for (&(job, _), counts) in shards.iter().zip(concurrently(scans.collect()).await) {
            let (rows, misplaced) = counts?;
            audit.rows += rows;
            audit.misplaced += misplaced;
            audit.affected.extend((misplaced > 0 && audit.affected.last() != Some(&job)).then_some(job));
        }
        Ok(audit)
    }

    pub fn tables(&self) -> usize {
        self.jobs.len()
    }

    async fn faults_of(&self, job: &Job) -> Result<Vec<String>> {
        let (cluster, subject) = (&self.layout.cluster, &job.subject);
        let kept = &subject.sites[..subject.target.shards.len()];
        let mut faults: Vec<String> = kept
            .iter()
            .filter(|site| !site.exists)
            .map(|site| format!("the table is missing on {}", site.label))
            .collect();
        faults.extend(unlike_definitions(cluster, subject).await?);
        let mut attempts = if subject.target.rule == Rule::Global && faults.is_empty() && kept.len() > 1 {
            COMPARISONS
        } else {
            0
        };
        while attempts > 0 {
            let sums =
                concurrently((0..kept.len()).map(|site| subject.checksum(cluster, site)).collect()).await;
            let sums = sums.into_iter().collect::<Result<Vec<_>>>()?;
            let usual = (0..kept.len())
                .rev()
                .max_by_key(|&site| sums.iter().filter(|sum| **sum == sums[site]).count())
                .unwrap_or(0);
            let describe = |site: usize| format!("{} ({} rows)", kept[site].label, sums[site].0);
            let odd = (0..kept.len()).filter(|&site| sums[site] != sums[usual]);
            faults = odd
                .map(|site| {
                    format!("its copy on {} differs from that on {}", describe(site), describe(usual))
                })
                .collect();
            attempts = if faults.is_empty() { 0 } else { attempts - 1 };
        }
        Ok(faults.into_iter().map(|fault| format!("{}: {fault}", subject.label)).collect())
    }

    /// Returns how many rows the site has, and how many of them are misplaced.
    async fn scan(&self, job: &Job, site: usize, report: Report<'_>) -> Result<(u64, u64)> {
        let (cluster, subject, mut rows, mut misplaced) = (&self.layout.cluster, &job.subject, 0, 0);
        let list = |key: &str, home: Result<usize, Unplaced>| {
            let home = home.map_or_else(
                |reason| format!("nowhere: {reason}"),
                |home| format!("on {}", subject.sites[home].label),
            );
            report(format!(
                "{}: key {key:?} is on {} and belongs {home}",
                subject.label, subject.sites[site].label
            ));
        };
        let mut last = None;
        let visit = |key: &[u8], home: Result<usize, Unplaced>, _: Cells<'_>| {
            rows += 1;
            // A child beside its parent goes wherever the parent is moved.
            if home != Ok(site) && !job.follows() {
                misplaced += 1;
                if last.as_deref() != Some(key) {
                    list(&String::from_utf8_lossy(last.insert(key.to_vec())), home);
                }
            }
        };
        walk(cluster, job, site, "", "", visit).await?;
        for stray in strays(cluster, job, site).await?.into_iter().filter(|stray| stray.home != site) {
            misplaced += stray.rows;
            list(&stray.printed, Ok(stray.home));
        }
        Ok((rows, misplaced))
    }

    /// The jobs that a fix moves rows of.
    fn involved(&self) -> Vec<usize> {
        let mut involved = self.affected.clone();
        for index in 0..self.jobs.len() {
            if involved.contains(&index) {
                involved.extend(self.jobs[index].followers.iter().map(|follower| follower.job));
            }
        }
        involved.sort_unstable();
        involved.dedup();
        involved
    }

    /// Fails if a fix must not begin. `is_online` says whether a proxy is to make it.
    pub async fn refuse_obstacles(&self, is_online: bool) -> Result<()> {
        let mut refusals = Vec::new();
        for job in self.involved().into_iter().map(|index| &self.jobs[index]) {
            let case = &self.layout.cases[job.case];
            let (verdict, mut found) =
                (self.layout.judge(case).await, obstacles(&self.layout.cluster, job).await?);
            match verdict.objection(case).filter(|_| !matches!(verdict, Verdict::Misfit(_))) {
                Some(objection) => refusals.push(objection),
                None if is_online && case.is_edited() => {
                    found.push("the proxy has another layout for it; run `mycat-rs reload` first".to_owned())
                }
                None => {}
            }
            refusals.extend(found.into_iter().map(|text| format!("Table {}: {text}", case.label())));
        }
        match refusals.is_empty() {
            true => Ok(()),
            false => Err(failure(format!("no row has moved:\n{}", refusals.join("\n")))),
        }
    }

    /// The configuration for a proxy to serve during a fix.
    pub fn transit_config(&self) -> Config {
        let cases = self.involved().into_iter().map(|index| &self.layout.cases[self.jobs[index].case]);
        self.layout
            .config_with(cases.map(|case| (case, Table { is_in_transit: true, ..(*case.table).clone() })))
    }

    /// Moves the misplaced rows home. It fails afterwards if some could not be moved.
    pub async fn fix(&mut self, engine: Arc<Engine>, progress: &Progress) -> Result<()> {
        let involved = self.involved();
        for &index in &involved {
            self.jobs[index].subject.create_missing(&self.layout.cluster).await?;
        }
        let mut mover = Mover::new(engine, progress);
        mover.carrier.skipped = Some(0);
        for index in involved {
            mover.move_table(&self.layout.cluster, &self.jobs, index).await?;
        }
        match mover.carrier.skipped {
            Some(0) | None => Ok(()),
            Some(left) => Err(failure(format!("rows left where they were: {left}"))),
        }
    }
}
