//! Keeps a proxy from serving a table under a layout that disagrees with its rows.
//!
//! Most tables are cleared before the proxy starts. One whose backends are down, or that there was no
//! time to sample, is cleared in the background or when a statement first needs it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::record::Record;
use super::{Layout, Round, Verdict, failure};
use crate::backend::Backends;
use crate::config::Config;
use crate::wire::{Result, SqlError};

/// The default guard clears every table.
#[derive(Default)]
pub struct Guard {
    state: Mutex<State>,
}

#[derive(Clone, Default)]
struct State {
    /// The tables that are not cleared, by lower-case label, each with any objection to it.
    held: HashMap<String, Option<SqlError>>,
    /// No backend has answered, so not even the list of tables is known.
    holds_all: bool,
    has_work_left: bool,
    /// For backends that cannot store it, or have lost it.
    record: Option<Record>,
    /// What has been logged.
    said: Vec<String>,
}

impl Guard {
    /// Records what the round has cleared, and holds back the rest.
    pub async fn adopt(&self, mut round: Round) {
        let mut notes = round.record().await;
        let mut state = self.state.lock();
        state.holds_all = round.has_heard_nobody();
        state.has_work_left = !round.layout.stored.unheard.is_empty();
        state.held.clear();
        for (case, verdict) in round.layout.cases.iter().zip(&round.verdicts) {
            let objection = verdict.as_ref().map(|verdict| verdict.objection(case));
            state.has_work_left |= objection != Some(None) || matches!(verdict, Some(Verdict::Unknown(_)));
            if objection != Some(None) {
                notes.extend(objection.clone().flatten());
                state.held.insert(case.label().to_lowercase(), objection.flatten().map(failure));
            }
        }
        // The tables that a proxy serves in transit are not those of any files.
        if round.judged().any(|(_, verdict)| matches!(verdict, Verdict::InTransit)) {
            state.has_work_left = false;
            state.held.retain(|_, objection| objection.is_some());
        }
        for note in notes.iter().filter(|note| !state.said.contains(note)) {
            tracing::warn!("{note}");
        }
        (state.said, state.record) = (notes, Some(round.layout.record));
    }

    /// For an engine that serves the same layout as the one that `other` guards.
    pub fn inherit(&self, other: &Self) {
        *self.state.lock() = other.state.lock().clone();
    }

    pub(super) fn record(&self) -> Option<Record> {
        self.state.lock().record.clone()
    }

    /// Whether every table is cleared and recorded.
    pub fn is_settled(&self) -> bool {
        !self.state.lock().has_work_left
    }

    pub async fn look_again(&self, config: &Config, backends: &Arc<Backends>) {
        if let Ok(layout) = Layout::open_or(config, backends, self.record()).await {
            self.adopt(Round::run(layout, |_| true).await).await;
        }
    }

    /// Keeps what still runs under this configuration away from tables whose layout is being replaced.
    pub fn withhold(&self, labels: &[String]) {
        let objection =
            |label| Some(SqlError::deadlock(&format!("A reload has changed the layout of {label}")));
        self.state.lock().held.extend(labels.iter().map(|label| (label.to_lowercase(), objection(label))));
    }

    pub fn release(&self, labels: &[String]) {
        let mut state = self.state.lock();
        labels.iter().for_each(|label| drop(state.held.remove(&label.to_lowercase())));
    }

    /// Fails unless the table may be served.
    pub async fn clear(
        &self,
        schema: &str,
        table: &str,
        config: &Config,
        backends: &Arc<Backends>,
    ) -> Result<()> {
        let label = format!("{schema}.{table}").to_lowercase();
        match &*self.state.lock() {
            State { holds_all: true, .. } => {}
            State { held, .. } => match held.get(&label) {
                None => return Ok(()),
                Some(Some(objection)) => return Err(objection.clone()),
                Some(None) => {}
            },
        }
        let layout = Layout::open_or(config, backends, self.record()).await?;
        let round = Round::run(layout, |case| case.label().to_lowercase() == label).await;
        if round.has_heard_nobody() {
            return round.layout.require_every_host();
        }
        let own = round.judged().find(|(case, _)| case.label().to_lowercase() == label);
        if let Some(objection) = own.and_then(|(case, verdict)| verdict.objection(case)) {
            return Err(failure(objection));
        }
        self.state.lock().held.remove(&label);
        Ok(())
    }
}
