//! Naming a new writer: when the old one is dead, or when an operator says so.

use std::time::Duration;

use super::claims::Claim;
use super::roster::Roster;
use super::{Election, State, TAKEOVER, claim_for, is_among, names_of};
use crate::backend::{Host, Replication};
use crate::config::SwitchType;
use crate::wire::{ErrorKind, Result, SqlError};

/// A standby that missed the writer for this many rounds may lack any number of commits.
pub(super) const MAX_ROUNDS_CUT_OFF: u32 = 8;
/// A standby that has received anything this recently shows that the writer lives, and is in use.
const QUIET_SPELL: Duration = Duration::from_secs(1);

impl Host {
    /// `switch @@datasource`. It returns once the new writer is in use.
    pub async fn switch_to(&self, index: usize) -> Result<()> {
        let refusal = |cause: &str| {
            SqlError::new(ErrorKind::ER_WRONG_ARGUMENTS, format!("Cannot switch {}: {cause}", self.name()))
        };
        if index >= self.config.writers.len() {
            return Err(refusal(&format!(
                "its writeHosts are numbered 0 to {}",
                self.config.writers.len() - 1
            )));
        }
        let Some(election) = &self.election else { return Ok(()) };
        let mut state = election.state.lock().await;
        self.round(election, &mut state).await;
        let held = election.claim.lock().clone();
        let (writer, is_seen) = (self.writer_index(), |index: usize| state.seats[index].connection.is_some());
        if super::seat_of(&self.config, &held) != Some(index) {
            let is_following =
                state.seats[index].replication.as_ref().is_none_or(|each| each.lag().is_some());
            if is_seen(writer) && is_seen(index) && !is_following {
                return Err(refusal(
                    "the replication of that server has stopped; mend it, or remove it with RESET SLAVE ALL",
                ));
            }
            let failed = (!is_seen(writer) && writer != index).then(|| names_of(&self.servers[writer]));
            let named =
                self.name_writer(election, &mut state, index, failed.into_iter().flatten().collect()).await;
            named.map_err(|error| refusal(&error.text()))?;
        }
        // The operator answers for the proxies and servers that cannot be asked.
        state.ordered_epoch = election.claim.lock().epoch;
        self.round(election, &mut state).await;
        drop(state);
        let served = self.serving().await.map(drop);
        let mut state = election.state.lock().await;
        if state.roster.as_ref().is_none_or(|roster| roster.epoch < state.ordered_epoch) {
            return served;
        }
        let enter = |roster: &mut Roster| roster.proxies.extend([(election.proxy.clone(), true)]);
        self.amend(election, &mut state, enter).await.map_err(|error| refusal(&error.text()))?;
        self.round(election, &mut state).await;
        drop(state);
        self.serving().await.map(drop)
    }

    pub(super) async fn fail_over_if_due(&self, election: &Election, state: &mut State) {
        if self.config.never_switch || self.config.switch_type == SwitchType::Never {
            return;
        }
        let writer = self.writer_index();
        if !self.servers[writer].health.lock().is_down {
            return self.watch_standbys(state);
        }
        let failed = election.claim.lock().failed.clone();
        let mut causes = Vec::new();
        for index in (writer + 1..state.seats.len()).chain(0..writer) {
            let cause = match self.objection(election, state, index, &failed).await {
                Some(cause) => cause,
                None => {
                    let failed = [&failed[..], &names_of(&self.servers[writer])].concat();
                    let Err(error) = self.name_writer(election, state, index, failed).await else { return };
                    error.text().into_owned()
                }
            };
            causes.push(format!("{}: {cause}", self.servers[index].label()));
        }
        state.complain(
            self.name(),
            format!("the writer is down, and no standby can take over ({})", causes.join("; ")),
        );
    }

    fn watch_standbys(&self, state: &mut State) {
        let writer = self.writer_index();
        if state.seats[writer].connection.is_none() {
            return self.servers[writer].pool.troubled.notify_one();
        }
        for (_, seat) in state.seats.iter_mut().enumerate().filter(|(index, _)| *index != writer) {
            let is_receiving =
                seat.connection.is_some() && seat.replication.as_ref().is_none_or(Replication::is_receiving);
            seat.rounds_cut_off = if is_receiving { 0 } else { seat.rounds_cut_off.saturating_add(1) };
        }
    }

    async fn objection(
        &self,
        election: &Election,
        state: &mut State,
        index: usize,
        failed: &[String],
    ) -> Option<String> {
        if let Some(cause) = self.unfitness(state, index, failed).await {
            return Some(cause.to_owned());
        }
        let epoch = election.claim.lock().epoch;
        match state.roster.clone().filter(|roster| roster.epoch >= epoch) {
            _ if !election.keeps_roster => None,
            Some(roster) => self.await_everyone(election, state, index, &roster).await.err(),
            None => Some(format!(
                "no proxy has seen it beside the writer; if that is stopped, use switch @@datasource {}:{index}",
                self.name()
            )),
        }
    }

    async fn unfitness(&self, state: &mut State, index: usize, failed: &[String]) -> Option<&'static str> {
        let (seat, server) = (&mut state.seats[index], &self.servers[index]);
        if seat.connection.is_none() || server.health.lock().failures > 0 {
            return Some("it is down too");
        }
        if is_among(server, failed) {
            return Some("it failed as the writer, and only switch @@datasource goes back");
        }
        let Some(replication) = &seat.replication else {
            return (self.config.switch_type == SwitchType::Replication)
                .then_some("it reports no replication");
        };
        let is_behind = seat.rounds_cut_off > MAX_ROUNDS_CUT_OFF
            || state.roster.as_ref().is_some_and(|roster| is_among(server, &roster.behind));
        if is_behind || !replication.is_listening() || !replication.has_met_source() {
            return Some("it was not replicating when the writer failed");
        }
        if seat.received_at.is_some_and(|moment| moment.elapsed() < QUIET_SPELL) {
            return Some("it still hears from the writer");
        }
        (!seat.is_drained(server).await).then_some("it has not applied all that it received")
    }

    async fn name_writer(
        &self,
        election: &Election,
        state: &mut State,
        index: usize,
        failed: Vec<String>,
    ) -> Result<()> {
        let epoch = election.claim.lock().epoch.max(1) + 1;
        let claim = Claim { failed, ..claim_for(&self.config, index, epoch) };
        state.seats[index].record(election, &claim, true).await?;
        self.follow_claim(election, state, claim, TAKEOVER).await;
        state.complaint.clear();
        Ok(())
    }
}
