//! A reshard from the layout in force to the one in the files: what it takes, and its steps.

use std::sync::Arc;

use super::changelog::Changelog;
use super::collisions::first_collision;
use super::job::{Job, arrange_families};
use super::obstacles::obstacles;
use super::outlook::Outlook;
use super::picker::Picker;
use super::survey::Survey;
use super::{Mover, Progress};
use crate::backend::Backends;
use crate::config::Config;
use crate::layout::{Case, Entry, Layout, Verdict, concurrently, failure};
use crate::wire::Result;

/// The rows of a key move together, while writers wait, up to this many.
const LARGEST_KEY: u64 = 5_000;
/// Without an index on the key, a batch of whole keys scans its shard while writers wait.
const LARGEST_UNINDEXED_SHARD: u64 = 20_000;
/// A table of up to this many rows is compared with its new copies while clients are held.
const LARGEST_COMPARED_TABLE: u64 = 20_000;
/// The keys that leave so many sites may be kept at once.
const MOST_SWEPT_AHEAD: usize = 64;

/// Where a table takes a detour, its steps are those up to the one shard, and another plan must follow.
pub struct Plan {
    pub layout: Layout,
    jobs: Vec<Job>,
    /// The jobs whose rows may be in any shard.
    untraceable: Vec<usize>,
    /// The jobs that the outlook lacks. No row of theirs can stand in the way, so they are counted by the
    /// scan that finds the rows to move.
    uncounted: Vec<(usize, Survey)>,
    /// For the whole way to the layout in the files.
    pub outlook: Outlook,
    /// Why it must not begin.
    pub obstacles: Vec<String>,
    /// Whether a table that is copied is better followed by a changelog than compared once more.
    pub has_large_copies: bool,
    is_due: bool,
}

impl Plan {
    /// Changes nothing.
    pub async fn make(config: &Config, backends: &Arc<Backends>, progress: &Progress) -> Result<Self> {
        let mut plan = Self::draft(config, backends, progress).await?;
        plan.count_all().await.map(|()| plan)
    }

    async fn draft(config: &Config, backends: &Arc<Backends>, progress: &Progress) -> Result<Self> {
        let mut layout = Layout::open(config, backends).await?;
        layout.cluster.has_clients = progress.has_clients.clone();
        layout.require_every_host()?;
        let verdicts = concurrently(layout.cases.iter().map(|case| layout.judge(case)).collect()).await;
        let is_due = |(case, verdict): (&Case, &Verdict)| match verdict {
            Verdict::Unknown(error) => Err(failure(format!("Table {}: {}", case.label(), error.text()))),
            Verdict::Moves(_) | Verdict::Misfit(_) | Verdict::Unfinished | Verdict::InTransit => Ok(true),
            Verdict::Fits { .. } | Verdict::HasStrays(_) => Ok(!case.filling.is_empty()),
        };
        let due: Vec<bool> = layout.cases.iter().zip(&verdicts).map(is_due).collect::<Result<_>>()?;
        let (jobs, untraceable, uncounted, outlook, obstacles, has_large_copies) = Default::default();
        let mut plan = Self {
            layout,
            jobs,
            untraceable,
            uncounted,
            outlook,
            obstacles,
            has_large_copies,
            is_due: due.contains(&true),
        };
        if !plan.is_due {
            return Ok(plan);
        }
        let detours = plan.layout.needed_detours();
        for &case in &detours {
            plan.foresee(case).await?;
        }
        detours.into_iter().try_for_each(|case| plan.layout.take_detour(case))?;
        let layout = &plan.layout;
        // An edited table that fits now may get rows before the switch.
        let is_moving = |index: usize| due[index] || layout.cases[index].is_edited();
        for (index, case) in layout.cases.iter().enumerate() {
            let mut ancestors = std::iter::successors(Some(index), |&each| layout.parent_of(each));
            if ancestors.any(is_moving)
                && let Some(subject) = layout.subject(case).await?
            {
                plan.jobs.push(Job::new(index, subject)?);
            }
        }
        arrange_families(&mut plan.jobs, &plan.layout);
        for index in 0..plan.jobs.len() {
            let is_misfit = matches!(verdicts[plan.jobs[index].case], Verdict::Misfit(_));
            plan.examine(index, is_misfit).await?;
        }
        let scattered: Vec<bool> = plan.jobs.iter().map(|job| job.is_scattered).collect();
        plan.jobs.iter_mut().for_each(|job| job.followers.retain(|follower| !scattered[follower.job]));
        Ok(plan)
    }

    /// Makes each plan that leads to the layout in the files, and has `carry_out` follow it.
    pub async fn each<F: Future<Output = Result<()>>>(
        config: &Config,
        backends: &Arc<Backends>,
        progress: &Progress,
        mut carry_out: impl FnMut(Self) -> F,
    ) -> Result<()> {
        loop {
            let mut plan = Self::draft(config, backends, progress).await?;
            if !plan.obstacles.is_empty() {
                plan.count_all().await?;
            }
            if plan.uncounted.is_empty() {
                progress.announce(&plan.outlook);
            }
            if plan.is_empty() {
                return Ok(());
            }
            let is_last = plan.layout.cases.iter().all(|case| case.goal.is_none());
            carry_out(plan).await?;
            if is_last {
                return Ok(());
            }
        }
    }

    async fn count_all(&mut self) -> Result<()> {
        for (index, _) in std::mem::take(&mut self.uncounted) {
            let job = &self.jobs[index];
            self.outlook.add(job, &Survey::of(&self.layout.cluster, job).await?);
        }
        Ok(())
    }

    /// Whether it is known without reading them that a job's rows all have a home, and move one by one.
    fn can_count_later(&self, job: &Job) -> bool {
        let jobs = self.uncounted.iter().map(|(index, _)| &self.jobs[*index]).chain([job]);
        jobs.map(|each| each.subject.sites.len()).sum::<usize>() <= MOST_SWEPT_AHEAD
            && !job.follows()
            && job.homes.has_room_for_all()
            && job.key_column().is_some_and(|key| job.subject.is_unique(key))
            && self.layout.keeps_keys_whole(job.case)
    }

    /// Looks at the far end of a detour, so that nothing stands in the way half way.
    async fn foresee(&mut self, case: usize) -> Result<()> {
        let Some(subject) = self.layout.subject(&self.layout.cases[case]).await? else { return Ok(()) };
        let (job, cluster) = (Job::new(case, subject)?, &self.layout.cluster);
        let survey = Survey::of_detour(cluster, &job, &self.layout.cases[case]).await?;
        let found = [obstacles(cluster, &job).await?, survey.obstacles()].concat();
        self.outlook.add(&job, &survey);
        self.object(&job.subject.label, found);
        Ok(())
    }

    async fn examine(&mut self, index: usize, is_misfit: bool) -> Result<()> {
        let (job, cluster) = (&self.jobs[index], &self.layout.cluster);
        let (subject, case) = (&job.subject, &self.layout.cases[job.case]);
        let is_uncounted = !is_misfit && case.goal.is_none() && self.can_count_later(job);
        let survey = if is_uncounted { Survey::empty(job) } else { Survey::of(cluster, job).await? };
        let mut found = [obstacles(cluster, job).await?, survey.obstacles()].concat();
        if job.is_whole() {
            self.has_large_copies |= survey.now[subject.model] > LARGEST_COMPARED_TABLE;
            for (site, user) in job.old_copies(&self.layout.target_config()) {
                let (copy, user) = (&subject.sites[site].label, user.filter(|_| case.goal.is_some()));
                found.extend(
                    user.map(|user| format!("schema {user} serves its copy on {copy}; change it there too")),
                );
            }
            let is_foreign =
                |&site: &usize| survey.now[site] > 0 && !case.filling.contains(&subject.sites[site].shard);
            for site in job.new_copies().into_iter().filter(is_foreign) {
                if subject.checksum(cluster, site).await? != subject.checksum(cluster, subject.model).await? {
                    found.push(format!(
                        "{} has other rows in this table; empty it there",
                        subject.sites[site].label
                    ));
                }
            }
        } else if !case.filling.is_empty() {
            found.push("an earlier reshard of it is unfinished; finish or reverse that one first".into());
        } else if is_uncounted || survey.moving > 0 {
            found.extend(first_collision(cluster, job, is_misfit).await?);
        }
        if is_uncounted {
            self.uncounted.push((index, Survey::empty(job)));
        } else if case.goal.is_none() {
            self.outlook.add(job, &survey);
        }
        let begun = case.entry.as_ref().filter(|entry| entry.splits_keys);
        if is_misfit || begun.is_some_and(|entry| !entry.is_traceable) {
            self.untraceable.push(index);
        }
        let key = job.key_column().filter(|_| !job.is_whole());
        let is_scattered = !job.is_whole()
            && (is_misfit
                || !self.layout.keeps_keys_whole(job.case)
                || survey.largest_key > LARGEST_KEY
                || key.is_some_and(|key| !subject.is_indexed(key))
                    && survey.now.iter().any(|&rows| rows > LARGEST_UNINDEXED_SHARD));
        let (label, picker) = (subject.label.clone(), key.map(|key| Picker::of_key(subject, key)));
        self.object(&label, found);
        let job = &mut self.jobs[index];
        job.is_scattered = is_scattered;
        if let Some(picker) = picker.filter(|_| !is_scattered) {
            job.picker = picker;
        }
        Ok(())
    }

    fn object(&mut self, label: &str, found: Vec<String>) {
        for text in found.into_iter().map(|text| format!("Table {label}: {text}")) {
            self.obstacles.extend((!self.obstacles.contains(&text)).then_some(text));
        }
    }

    /// Whether the rows are where the files put them.
    pub fn is_empty(&self) -> bool {
        !self.is_due
    }

    pub fn has_copies(&self) -> bool {
        self.jobs.iter().any(Job::is_whole)
    }

    pub fn refuse_obstacles(&self) -> Result<()> {
        match &self.obstacles[..] {
            [] => Ok(()),
            all => Err(failure(format!("refused, and no row has moved:\n{}", all.join("\n")))),
        }
    }

    /// Creates the missing tables, and records that rows may be under either layout.
    pub async fn begin(&mut self) -> Result<()> {
        self.refuse_obstacles()?;
        for job in &mut self.jobs {
            job.subject.create_missing(&self.layout.cluster).await?;
        }
        for (index, job) in self.jobs.iter_mut().enumerate() {
            job.subject.learn_of_parents();
            let case = &self.layout.cases[job.case];
            let (mut earlier, settled) =
                (case.earlier_placings(), Entry::settled(case.placing.clone(), false));
            let entry = match (job.is_whole(), earlier.first()) {
                (true, Some(before)) => {
                    Entry { filling: Some(case.placing.clone()), ..Entry::settled(before.clone(), false) }
                }
                (true, None) => continue,
                (false, _) => {
                    earlier.extend(earlier.is_empty().then(|| case.placing.clone()));
                    let is_traceable = !self.untraceable.contains(&index);
                    Entry { earlier, splits_keys: job.is_scattered, is_traceable, ..settled }
                }
            };
            self.layout.enter(job.case, entry);
        }
        for index in 0..self.layout.cases.len() {
            let case = &self.layout.cases[index];
            let has_job = self.jobs.iter().any(|job| job.case == index);
            let entry = match &case.entry {
                Some(entry) if has_job || case.goal.is_none() => entry.clone(),
                None if case.goal.is_none() => continue,
                _ => Entry::settled(case.placing.clone(), false),
            };
            self.layout.enter(index, Entry { goal: case.goal.clone(), ..entry });
        }
        self.layout.save().await
    }

    pub async fn move_rows(&mut self, mover: &mut Mover<'_>) -> Result<()> {
        for (index, mut survey) in std::mem::take(&mut self.uncounted) {
            mover.sweep_ahead(&self.layout.cluster, (index, &self.jobs[index]), &mut survey).await?;
            self.outlook.add(&self.jobs[index], &survey);
        }
        mover.carrier.progress.announce(&self.outlook);
        for index in (0..self.jobs.len()).filter(|&index| !self.jobs[index].is_whole()) {
            mover.move_table(&self.layout.cluster, &self.jobs, index).await?;
        }
        Ok(())
    }

    /// The new copies of whole tables are exact afterwards if nobody wrote to them meanwhile.
    pub async fn fill_copies(&self, progress: &Progress) -> Result<()> {
        for job in self.jobs.iter().filter(|job| job.is_whole()) {
            job.fill_copies(&self.layout.cluster, progress).await?;
        }
        Ok(())
    }

    /// Has the changes to copied tables listed from now on. No transaction may be open.
    pub async fn log_changes(&self) -> Result<()> {
        for job in self.jobs.iter().filter(|job| !job.new_copies().is_empty()) {
            if let Some(log) = Changelog::of(&self.layout.cluster, job) {
                log.create().await?;
            }
        }
        Ok(())
    }

    /// Like [`Self::fill_copies`], for copies that were filled after [`Self::log_changes`].
    pub async fn catch_up(&self) -> Result<()> {
        for job in self.jobs.iter().filter(|job| job.is_whole() && !job.new_copies().is_empty()) {
            match Changelog::of(&self.layout.cluster, job) {
                Some(log) => log.catch_up().await?,
                None => job.fill_copies(&self.layout.cluster, &Progress::new(None)).await?,
            }
        }
        Ok(())
    }

    /// For before [`Self::finish`]: the changelogs of this run and of any that was killed. No transaction may be open.
    pub async fn remove_changelogs(&self) -> Result<()> {
        for log in self.jobs.iter().filter_map(|job| Changelog::of(&self.layout.cluster, job)) {
            log.remove().await?;
        }
        Ok(())
    }

    /// Puts the files' layout in force.
    pub async fn finish(&mut self) -> Result<()> {
        for index in 0..self.layout.cases.len() {
            let (case, job) = (&self.layout.cases[index], self.jobs.iter().find(|job| job.case == index));
            if job.is_some() || case.is_edited() || case.is_unfinished() || case.entry.is_none() {
                // Old copies stay on record until they are emptied.
                let recorded = case.entry.as_ref().and_then(|entry| entry.filling.clone());
                let old = case.earlier_placings().into_iter().next().or(recorded);
                let filling = old.filter(|_| job.is_some_and(Job::is_whole));
                let settled = Entry::settled(case.placing.clone(), job.is_some());
                self.layout.enter(index, Entry { filling, goal: case.goal.clone(), ..settled });
                self.layout.cases[index].earlier = Ok(Vec::new());
            }
        }
        self.layout.enter_default_nodes();
        self.layout.save().await
    }

    /// For when nothing reads the old copies of whole tables any more.
    pub async fn clean_up(&mut self) -> Result<()> {
        for job in self.jobs.iter().filter(|job| job.is_whole()) {
            job.empty_old_copies(&self.layout.cluster, &self.layout.target_config()).await?;
            let Case { placing, goal, .. } = &self.layout.cases[job.case];
            self.layout
                .enter(job.case, Entry { goal: goal.clone(), ..Entry::settled(placing.clone(), true) });
        }
        self.layout.save().await
    }
}
