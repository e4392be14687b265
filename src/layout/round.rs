//! One look at the backends, with a verdict on each table that there was cause and time to look at.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::{Case, Guard, Layout, Verdict, concurrently};
use crate::backend::Backends;
use crate::config::Config;
use crate::wire::{ErrorKind, SqlError};

/// How long a start or a reload spends on samples.
const SAMPLING_TIME: Duration = Duration::from_millis(300);
/// A table with more shards could take all that time alone, and is left for later.
const SAMPLED_SHARDS: usize = 64;

/// Why a configuration cannot be put in force: a line for each table.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct Refusal(pub Vec<String>);

pub struct Round {
    pub layout: Layout,
    /// By case.
    pub(super) verdicts: Vec<Option<Verdict>>,
}

impl Round {
    /// Checks a configuration against the stored rows, and changes nothing.
    /// `running` is the guard of the configuration that it is to replace.
    pub async fn before_serving(
        config: &Config,
        backends: &Arc<Backends>,
        running: Option<&Guard>,
    ) -> Result<Self, Refusal> {
        // A start cannot wait for a backend to come back, but a reload can be tried again.
        let can_wait =
            |error: &SqlError| running.is_none() && error.is(ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE);
        let mut layout = match Layout::open_or(config, backends, running.and_then(Guard::record)).await {
            Ok(layout) => layout,
            Err(error) if can_wait(&error) => Layout::unheard_of(config, backends, &error),
            Err(error) => return Err(Refusal(vec![error.text().into_owned()])),
        };
        layout.follow_detours().map_err(|error| Refusal(vec![error.text().into_owned()]))?;
        let deadline = Instant::now() + SAMPLING_TIME;
        let mut round = Self::run(layout, |case| {
            case.is_edited()
                || case.is_unfinished()
                || case.target.shards.len() <= SAMPLED_SHARDS && Instant::now() < deadline
        })
        .await;
        for (index, verdict) in round.verdicts.iter_mut().enumerate() {
            // A table that is served already is not what a reload changes.
            let is_served = running.is_some()
                && round.layout.cases[index]
                    .entry
                    .as_ref()
                    .is_some_and(|entry| entry.placing == round.layout.cases[index].placing);
            match verdict {
                Some(Verdict::Unfinished) if round.layout.can_serve_unfinished(index) => {
                    *verdict = Some(Verdict::InTransit)
                }
                Some(Verdict::Misfit(finding)) if is_served => {
                    *verdict = Some(Verdict::HasStrays(finding.clone()))
                }
                _ => {}
            }
        }
        let is_in_transit = round.judged().any(|(_, verdict)| matches!(verdict, Verdict::InTransit));
        let is_final = |verdict: &Verdict| {
            is_in_transit || !matches!(verdict, Verdict::Unknown(error) if can_wait(error))
        };
        refuse(round.judged().filter(|(_, verdict)| is_final(verdict)))?;
        Ok(round)
    }

    pub(super) async fn run(layout: Layout, is_due: impl Fn(&Case) -> bool) -> Self {
        let (judge, is_due) = (&layout, &is_due);
        let looks = layout.cases.iter().map(|case| async move {
            if case.needs_no_look() || is_due(case) { Some(judge.judge(case).await) } else { None }
        });
        let verdicts = concurrently(looks.collect()).await;
        Self { layout, verdicts }
    }

    pub(super) fn judged(&self) -> impl Iterator<Item = (&Case, &Verdict)> {
        self.layout
            .cases
            .iter()
            .zip(&self.verdicts)
            .filter_map(|(case, verdict)| Some((case, verdict.as_ref()?)))
    }

    fn edited(&self) -> impl Iterator<Item = &Case> {
        self.judged()
            .filter(|(case, verdict)| case.is_edited() && !matches!(verdict, Verdict::InTransit))
            .map(|(case, _)| case)
    }

    /// The labels of the existing tables to which the old layout could still add a row that the new one hides.
    pub async fn edited_tables(&self) -> Vec<String> {
        let mut labels = Vec::new();
        for case in self.edited().collect::<Vec<_>>() {
            let subject = self.layout.subject(case).await.ok().flatten();
            labels.extend(
                subject.filter(|subject| !subject.is_safe_whatever_it_holds()).map(|subject| subject.label),
            );
        }
        labels
    }

    /// Judges the edited tables again, with the rows of open transactions.
    pub async fn confirm(&self) -> Result<(), Refusal> {
        self.layout.cluster.reads_uncommitted.store(true, Ordering::Relaxed);
        let verdicts = concurrently(self.edited().map(|case| self.layout.judge(case)).collect()).await;
        refuse(self.edited().zip(&verdicts))
    }

    pub(super) fn has_heard_nobody(&self) -> bool {
        self.layout.stored.unheard.len() == self.layout.cluster.config.hosts_in_use().len()
    }

    /// Records the tables that may be served. Returns what an operator should know.
    pub(super) async fn record(&mut self) -> Vec<String> {
        let (mut notes, mut is_complete) = (Vec::new(), true);
        for (index, verdict) in self.verdicts.iter().enumerate() {
            let case = &self.layout.cases[index];
            if let Some(Verdict::HasStrays(finding)) = verdict {
                notes.push(format!("table {}: {finding}", case.label()));
            }
            match verdict {
                Some(Verdict::Fits { is_sampled }) => self.layout.accept(index, *is_sampled).await,
                Some(Verdict::HasStrays(_)) => self.layout.accept(index, false).await,
                // Until it is sampled, nothing says that this is the layout of its rows.
                _ => is_complete &= case.entry.is_some() && !case.is_edited(),
            }
        }
        if is_complete {
            self.layout.enter_default_nodes();
        }
        if let Err(error) = self.layout.save().await {
            notes.push(format!(
                "the layout in force is not recorded, so the next start can only sample it: {}",
                error.text()
            ));
        }
        notes
    }
}

fn refuse<'a>(judged: impl Iterator<Item = (&'a Case, &'a Verdict)>) -> Result<(), Refusal> {
    let objections: Vec<String> = judged.filter_map(|(case, verdict)| verdict.objection(case)).collect();
    if objections.is_empty() { Ok(()) } else { Err(Refusal(objections)) }
}
