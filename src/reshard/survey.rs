//! Counts a table's rows by where they are and where they belong.

use super::job::Job;
use super::strays::strays;
use crate::layout::{Case, Cluster, Rule};
use crate::partition::Unplaced;
use crate::wire::{Cells, Result};

/// Rows by site.
#[derive(Default)]
pub struct Survey {
    pub now: Vec<u64>,
    pub after: Vec<u64>,
    pub moving: u64,
    /// The sites whose tables are yet to be created.
    pub missing: Vec<usize>,
    /// The most rows that move with one key, where an index gives them in its order.
    pub largest_key: u64,
    /// A key that the rule puts nowhere, and why.
    pub unplaced: Option<String>,
}

/// Hands `visit` the key and the home of each row of a site, with the values of `extra`.
/// A child row whose parent is elsewhere has no key, and is taken to stay if it can.
pub async fn walk(
    cluster: &Cluster,
    job: &Job,
    site: usize,
    extra: &str,
    order: &str,
    mut visit: impl FnMut(&[u8], Result<usize, Unplaced>, Cells<'_>),
) -> Result<()> {
    let subject = &job.subject;
    let sql = format!(
        "SELECT {} {extra} {} {order}",
        subject.key_sql(&subject.target.rule, site)?,
        subject.source_sql(site)
    );
    let each = |mut cells: Cells<'_>| {
        match cells.next().flatten() {
            Some(key) => visit(key, job.homes.of(key, site), cells),
            None => visit(b"", Ok(if subject.is_kept(site) { site } else { 0 }), cells),
        }
        Ok(())
    };
    let mut connection = cluster.connect(job.table(site)).await?;
    connection.send(sql);
    connection.reply().await?;
    cluster.scan(&mut connection, each).await
}

impl Survey {
    pub fn empty(job: &Job) -> Self {
        let zeros = vec![0; job.subject.sites.len()];
        Self { now: zeros.clone(), after: zeros, missing: job.subject.missing(), ..Self::default() }
    }

    #[inline]
    pub fn count(&mut self, site: usize, home: Option<usize>) {
        self.now[site] += 1;
        if let Some(home) = home {
            self.after[home] += 1;
            self.moving += u64::from(home != site);
        }
    }

    pub fn add(&mut self, part: &Self) {
        self.now.iter_mut().zip(&part.now).for_each(|(sum, rows)| *sum += rows);
        self.after.iter_mut().zip(&part.after).for_each(|(sum, rows)| *sum += rows);
        self.moving += part.moving;
        self.largest_key = self.largest_key.max(part.largest_key);
        self.unplaced = self.unplaced.take().or_else(|| part.unplaced.clone());
    }

    pub async fn of(cluster: &Cluster, job: &Job) -> Result<Self> {
        if job.is_whole() {
            return Self::of_copies(cluster, job).await;
        }
        Self::of_sites(cluster, job, job.subject.existing()).await
    }

    /// For a table that goes by way of one shard: `moving` counts the rows of both legs.
    pub async fn of_detour(cluster: &Cluster, job: &Job, case: &Case) -> Result<Self> {
        let (subject, mut survey) = (&job.subject, Self::of_copies(cluster, job).await?);
        let pivot = subject.site_of(case.pivot());
        let is_whole = subject.earlier.iter().all(|each| each.rule.is_whole()) && !case.is_in_transit();
        let holders = if is_whole { vec![subject.model] } else { subject.existing() };
        let rows: u64 = holders.iter().map(|&site| survey.now[site]).sum();
        if subject.target.rule == Rule::Global {
            survey.after[..subject.target.shards.len()].fill(rows);
        } else {
            survey = Self { now: survey.now, ..Self::of_sites(cluster, job, holders).await? };
        }
        let leaving = survey.after.iter().sum::<u64>() - survey.after[pivot];
        Ok(Self { moving: rows.saturating_sub(survey.now[pivot]) + leaving, ..survey })
    }

    pub fn obstacles(&self) -> Vec<String> {
        self.unplaced.iter().map(|cause| format!("{cause}; extend the rule")).collect()
    }

    async fn of_sites(cluster: &Cluster, job: &Job, sites: Vec<usize>) -> Result<Self> {
        let mut total = Self::empty(job);
        let scans = sites.into_iter().map(|site| Self::of_site(cluster, job, site));
        cluster.scan_all(scans.collect()).await?.iter().for_each(|part| total.add(part));
        Ok(total)
    }

    async fn of_site(cluster: &Cluster, job: &Job, site: usize) -> Result<Self> {
        // Under a unique key no two rows move together.
        let is_shared = |&column: &usize| !job.subject.is_unique(column) && job.subject.is_indexed(column);
        let column = job.key_column().filter(|column| !job.follows() && is_shared(column));
        let name = column.map(|column| job.names_sql(&[column]));
        let (extra, order) =
            name.map(|name| (format!(",{name}"), format!("ORDER BY {name}"))).unwrap_or_default();
        let (mut survey, mut last, mut run) = (Self::empty(job), Vec::new(), 0);
        let visit = |key: &[u8], home: Result<usize, Unplaced>, cells: Cells<'_>| {
            survey.count(site, home.as_ref().ok().copied());
            match home {
                Ok(home) if home == site => {}
                Ok(_) => {
                    run = if column.is_some() && last == cells.rest() { run + 1 } else { 1 };
                    cells.rest().clone_into(&mut last);
                    survey.largest_key = survey.largest_key.max(run);
                }
                Err(reason) => {
                    survey.unplaced.get_or_insert_with(|| {
                        format!("key {:?} would have no shard: {reason}", String::from_utf8_lossy(key))
                    });
                }
            }
        };
        walk(cluster, job, site, &extra, &order, visit).await?;
        // The walk has taken a child whose parent is elsewhere to stay, if its shard does.
        if job.follows() && job.subject.is_kept(site) && !job.subject.keeps_key_column() {
            for stray in strays(cluster, job, site).await?.into_iter().filter(|stray| stray.last_home != site)
            {
                survey.after[site] = survey.after[site].saturating_sub(stray.rows);
                survey.after[stray.last_home] += stray.rows;
                survey.moving += stray.rows;
            }
        }
        Ok(survey)
    }

    async fn of_copies(cluster: &Cluster, job: &Job) -> Result<Self> {
        let mut survey = Self::empty(job);
        for site in job.subject.existing() {
            let count = cluster
                .text(job.table(site), &format!("SELECT COUNT(*) {}", job.subject.source_sql(site)))
                .await?;
            survey.now[site] = count.and_then(|count| count.parse().ok()).unwrap_or(0);
        }
        let rows = survey.now[job.subject.model];
        survey.after[..job.subject.target.shards.len()].fill(rows);
        survey.moving = job.new_copies().iter().map(|&site| rows.saturating_sub(survey.now[site])).sum();
        Ok(survey)
    }
}
