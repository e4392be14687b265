//! Changes that a proxy could not serve half done, and that therefore go by way of one shard.
//!
//! A row cannot be both copied to every shard and placed in one. The first leg is an ordinary reshard
//! to an unsharded table, whose entry also names the goal; the second is an ordinary one from there.

use std::sync::Arc;

use super::record::Translator;
use super::{Arrangement, Case, Layout, Rule};
use crate::config::{Config, Placement, Shard, Table};
use crate::wire::Result;

impl Case {
    /// The shard through which a detour leads: one that has every row already, if any has.
    pub fn pivot(&self) -> &Shard {
        let is_in_force = self.entry.as_ref().is_some_and(|entry| entry.placing != self.placing);
        let in_force =
            self.earlier.iter().flatten().next().filter(|each| is_in_force && each.rule.is_whole());
        &in_force.unwrap_or(&self.target).shards[0]
    }
}

impl Layout {
    /// The cases that cannot go straight to the layout in the files.
    pub fn needed_detours(&self) -> Vec<usize> {
        (0..self.cases.len()).filter(|&index| self.needs_detour(index)).collect()
    }

    pub(super) fn needs_detour(&self, index: usize) -> bool {
        let case = &self.cases[index];
        let has_old_copies =
            !case.filling.is_empty() && case.earlier.iter().flatten().any(|each| each.rule.is_whole());
        let has_copies = has_old_copies || case.arrangements().any(|each| each.rule == Rule::Global);
        // A new child row goes where its parent is, so the child needs a table beside each of the parent's.
        let outruns = |parent: usize| {
            let is_own = |shard: &Shard| case.arrangements().any(|each| each.shards.contains(shard));
            let mut ancestors = std::iter::successors(Some(parent), |&each| self.parent_of(each));
            self.needs_detour(parent)
                || !ancestors
                    .all(|each| self.cases[each].arrangements().flat_map(|each| &each.shards).all(is_own))
        };
        has_copies && case.arrangements().any(|each| !each.rule.is_whole())
            || self.parent_of(index).is_some_and(outruns)
    }

    /// Gives a case the layout at the end of the first leg, in place of that in the files.
    pub fn take_detour(&mut self, index: usize) -> Result<()> {
        let (case, mut translator) = (&mut self.cases[index], Translator::default());
        let target = Arrangement { shards: vec![case.pivot().clone()], rule: Rule::Single };
        let placing = translator.placing(&target, &self.cluster.config, &mut self.record)?;
        let table =
            Table { shards: target.shards.clone(), placement: Placement::Single, ..(*case.table).clone() };
        case.goal = Some(std::mem::replace(&mut case.placing, placing));
        (case.table, case.target) = (Arc::new(table), target);
        // The cluster has the nodes of these placings already.
        let mut config = (*self.cluster.config).clone();
        let read = |placing: &_| translator.arrangement(placing, &mut config, &self.record);
        case.earlier = case.earlier_placings().iter().map(read).collect();
        Ok(())
    }

    /// The files, with each detour's table as its first leg leaves it.
    pub fn target_config(&self) -> Config {
        let detours = self.cases.iter().filter(|case| case.goal.is_some());
        self.config_with(detours.map(|case| (case, (*case.table).clone())))
    }

    /// Takes the detours that an unfinished reshard has begun.
    pub(super) fn follow_detours(&mut self) -> Result<()> {
        let begun: Vec<usize> =
            (0..self.cases.len()).filter(|&index| self.cases[index].is_on_detour()).collect();
        begun.into_iter().try_for_each(|index| self.take_detour(index))
    }
}
