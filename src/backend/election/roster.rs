//! Which proxies may be writing. Two servers make no majority, so the proxies themselves must agree.
//!
//! A standby takes over only once every proxy on the roster has come to it. So a proxy that the standbys
//! know of can go on without them, and any other must see them all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::claims::Claim;
use super::succession::MAX_ROUNDS_CUT_OFF;
use super::{Election, State, TAKEOVER, is_among, names_of};
use crate::backend::Host;
use crate::wire::Result;

/// A proxy that has been away from the writer for this long is struck off.
const ABSENCE: Duration = Duration::from_secs(3);

/// It is changed only on the writer, and copied from there. The greatest holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Roster {
    /// That of the latest claim to which all its proxies have agreed.
    pub epoch: u64,
    pub serial: u64,
    /// By name, with whether every standby is known to list it.
    pub proxies: BTreeMap<String, bool>,
    /// The names of the standbys that have lost the writer.
    pub behind: BTreeSet<String>,
}

impl Host {
    /// The writeHosts that could take over without an operator.
    fn standbys<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = usize> + 'a {
        (0..self.config.writers.len()).filter(move |&index| {
            index != self.writer_index() && !is_among(&self.servers[index], &claim.failed)
        })
    }

    /// Why this proxy could miss a change of writer, if it could.
    pub(super) fn blind_spot(&self, election: &Election, state: &State, claim: &Claim) -> Option<String> {
        let (writer, is_seen) = (self.writer_index(), |index: usize| state.seats[index].connection.is_some());
        let unseen = self.standbys(claim).find(|&index| !is_seen(index));
        if let Some(failure) = &state.seats[writer].failure {
            let is_blind = unseen.is_some() || self.standbys(claim).next().is_none();
            return is_blind.then(|| failure.text().into_owned());
        }
        let is_listed =
            state.roster.as_ref().is_none_or(|roster| roster.proxies.get(&election.proxy) == Some(&true));
        let unseen = self.servers[unseen.filter(|_| !is_listed)?].label();
        Some(format!(
            "this proxy is new here, and cannot ask {unseen} whether it has taken over; \
             if it has not, use switch @@datasource {}:{writer}",
            self.name()
        ))
    }

    /// Lets a new claim come into force, or says what it waits for.
    pub(super) async fn ratify(
        &self,
        election: &Election,
        state: &mut State,
        claim: &Claim,
    ) -> Result<(), String> {
        let Some(roster) = state.roster.clone().filter(|roster| roster.epoch < claim.epoch) else {
            return Ok(());
        };
        let is_told_everywhere = state.seats.iter().all(|seat| {
            seat.claim.as_ref().is_some_and(|(own, age)| own.epoch == claim.epoch && *age >= TAKEOVER)
        });
        if !is_told_everywhere && state.ordered_epoch != claim.epoch {
            self.await_everyone(election, state, self.writer_index(), &roster).await?;
        }
        let agreed = self.amend(election, state, |roster| roster.epoch = roster.epoch.max(claim.epoch)).await;
        agreed.map_err(|error| format!("{} cannot take over: {}", claim.label, error.text()))
    }

    /// Succeeds if every proxy on the roster is at this server, and follows the claim that this one does.
    pub(super) async fn await_everyone(
        &self,
        election: &Election,
        state: &mut State,
        index: usize,
        roster: &Roster,
    ) -> Result<(), String> {
        let absent = state.seats[index]
            .absentees(election, roster)
            .await
            .map_err(|error| error.text().into_owned())?;
        absent.first().map_or(Ok(()), |proxy| {
            Err(format!(
                "the proxy {proxy} may still be using the old writer; \
                 once either is stopped, use switch @@datasource {}:{index}",
                self.name()
            ))
        })
    }

    /// Enters this proxy, strikes off those that have gone, and notes the standbys that have fallen behind.
    pub(super) async fn keep_roster(&self, election: &Election, state: &mut State) -> Result<()> {
        let (claim, writer) = (election.claim.lock().clone(), self.writer_index());
        let standbys: Vec<usize> = self.standbys(&claim).collect();
        let sees_all = standbys.iter().all(|&index| state.seats[index].connection.is_some());
        if !(sees_all && claim.epoch > 0 && election.has_lease()) || state.seats[writer].connection.is_none()
        {
            return Ok(());
        }
        let absent =
            state.seats[writer].absentees(election, &state.roster.clone().unwrap_or_default()).await?;
        state.absent_since.retain(|proxy, _| absent.contains(proxy));
        let gone: Vec<String> = absent
            .into_iter()
            .filter(|proxy| {
                state.absent_since.entry(proxy.clone()).or_insert_with(Instant::now).elapsed() > ABSENCE
            })
            .collect();
        let cut_off = |&index: &usize| {
            names_of(&self.servers[index]).map(|name| (name, state.seats[index].rounds_cut_off))
        };
        let cut_off: Vec<(String, u32)> = standbys.iter().flat_map(cut_off).collect();
        let update = |roster: &mut Roster| {
            roster.epoch = roster.epoch.max(claim.epoch);
            roster.proxies.retain(|proxy, _| !gone.contains(proxy));
            roster.proxies.entry(election.proxy.clone()).or_insert(false);
            for (name, rounds) in &cut_off {
                match rounds {
                    0 => drop(roster.behind.remove(name)),
                    1..=MAX_ROUNDS_CUT_OFF => {}
                    _ => drop(roster.behind.insert(name.clone())),
                }
            }
        };
        self.amend(election, state, update).await?;
        let known = state.roster.clone();
        // One that is read-only cannot be claimed until an operator has been at it.
        let is_informed =
            |&index: &usize| state.seats[index].roster >= known || state.seats[index].is_read_only;
        if !standbys.iter().all(is_informed) {
            return Ok(());
        }
        let confirm = |roster: &mut Roster| {
            roster.proxies.entry(election.proxy.clone()).and_modify(|is_listed| *is_listed = true);
        };
        self.amend(election, state, confirm).await
    }

    /// Changes the roster on the writer, if that is a change, and passes it on.
    pub(super) async fn amend(
        &self,
        election: &Election,
        state: &mut State,
        change: impl Fn(&mut Roster),
    ) -> Result<()> {
        let known = state.roster.clone().unwrap_or_default();
        let mut changed = known.clone();
        change(&mut changed);
        if changed != known {
            let amend =
                async |connection: &mut _| election.claims.amend_roster(connection, known, change).await;
            let seat = &mut state.seats[self.writer_index()];
            seat.roster = Some(seat.work(amend).await?);
            state.roster = seat.roster.clone();
            self.spread_roster(election, state).await;
        }
        Ok(())
    }

    pub(super) async fn spread_roster(&self, election: &Election, state: &mut State) {
        let Some(roster) = &state.roster else { return };
        for seat in
            state.seats.iter_mut().filter(|seat| seat.connection.is_some() && seat.roster < state.roster)
        {
            let copy =
                async |connection: &mut _| election.claims.write_roster(connection, roster, false).await;
            let copied = seat.work(copy).await;
            seat.note_copy(roster, copied);
        }
    }
}
