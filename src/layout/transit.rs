//! The configuration that a proxy serves while a reshard is unfinished.
//!
//! A table whose rows are moving has its old shards as well as its new ones, and a function that
//! remembers the former ones. Where those cannot tell from the new key where a row was, the table is
//! scattered, and every shard is asked. A table that is being copied keeps its old layout.

use std::sync::Arc;

use super::{Arrangement, Case, Layout, Rule};
use crate::config::{Config, Placement, Shard, Table};
use crate::partition::{Algorithm, Function};

impl Case {
    /// The target first.
    pub(super) fn arrangements(&self) -> impl Iterator<Item = &Arrangement> + Clone {
        [&self.target].into_iter().chain(self.earlier.iter().flatten())
    }

    /// The first rule that spreads the rows, if any does.
    fn leading_rule(&self) -> Option<&Rule> {
        self.arrangements().map(|each| &each.rule).find(|rule| !rule.is_whole())
    }

    fn position(&self, shards: &[Shard], shard: &Shard) -> Option<usize> {
        let name = |shard: &Shard| self.table.name_on(shard).to_lowercase();
        shards.iter().position(|each| each.node == shard.node && name(each) == name(shard))
    }

    /// `shards`, and then those of its own that they lack.
    fn shards_after(&self, mut shards: Vec<Shard>) -> Vec<Shard> {
        for shard in self.arrangements().flat_map(|each| &each.shards) {
            if self.position(&shards, shard).is_none() {
                shards.push(shard.clone());
            }
        }
        shards
    }

    /// An arrangement's function over `shards`, which has all of the case's.
    fn function(&self, arrangement: &Arrangement, shards: &[Shard]) -> Function {
        let position =
            |shard: usize| self.position(shards, &arrangement.shards[shard]).expect("it is listed");
        match &arrangement.rule {
            Rule::Key { function, .. } => function.renumbered(position),
            _ => Function::new(Arc::new(Algorithm::HashMod { count: 1 }), vec![position(0)]),
        }
    }
}

impl Layout {
    /// The case of the table that a case's rows follow under the files.
    pub fn parent_of(&self, index: usize) -> Option<usize> {
        let Rule::Follows { parent, .. } = &self.cases[index].target.rule else { return None };
        self.relative(&self.cases[index], parent)
    }

    /// Whether all rows of a key, or of a parent, are in one shard and can move together.
    pub fn keeps_keys_whole(&self, index: usize) -> bool {
        let case = &self.cases[index];
        let is_split = case.entry.as_ref().is_some_and(|entry| entry.splits_keys);
        !is_split && (self.has_one_key(case) || self.lasting_parent(case).is_some())
    }

    /// Whether every arrangement that spreads the rows does so by the same value.
    fn has_one_key(&self, case: &Case) -> bool {
        let Some(Rule::Key { column: leading, .. }) = case.leading_rule() else { return false };
        case.arrangements().all(|each| match &each.rule {
            Rule::Key { column, function, trims } => {
                column == leading
                    && *trims == self.cluster.config.system.trims_keys
                    && !function.moves_with_clock()
            }
            other => *other == Rule::Single,
        })
    }

    /// The parent that each row is beside, under every arrangement.
    fn lasting_parent(&self, case: &Case) -> Option<usize> {
        let rule @ Rule::Follows { parent, .. } = case.leading_rule()? else { return None };
        let index = self.relative(case, parent)?;
        let parent = &self.cases[index];
        let has = |others: &[Arrangement], own: &Arrangement| {
            others.iter().any(|each| each.rule == Rule::Single && each.shards == own.shards)
        };
        let is_beside =
            |others, own: &Arrangement| own.rule == *rule || own.rule == Rule::Single && has(others, own);
        let (own, theirs) = (case.shards_after(Vec::new()), parent.shards_after(Vec::new()));
        let is_lasting = is_beside(std::slice::from_ref(&parent.target), &case.target)
            && case
                .earlier
                .iter()
                .flatten()
                .all(|each| is_beside(parent.earlier.as_deref().unwrap_or(&[]), each))
            && (parent.target.rule != Rule::Single || self.keeps_keys_whole(index))
            && own.len() == theirs.len()
            && own.iter().all(|shard| theirs.contains(shard));
        is_lasting.then_some(index)
    }

    fn transit_table(&self, index: usize) -> Table {
        let case = &self.cases[index];
        let is_scattered = case.leading_rule().is_some() && !self.keeps_keys_whole(index);
        let parent = if is_scattered { self.parent_of(index) } else { self.lasting_parent(case) };
        let (shards, placement) = match (case.leading_rule(), parent) {
            (Some(Rule::Follows { join_key, parent_key, .. }), Some(parent)) => {
                let parent = match self.cases[parent].is_unfinished() {
                    true => Arc::new(self.transit_table(parent)),
                    false => self.cases[parent].table.clone(),
                };
                let (join_key, parent_key) = (join_key.clone(), parent_key.clone());
                (case.shards_after(parent.shards.clone()), Placement::Child { parent, join_key, parent_key })
            }
            (Some(Rule::Key { column, .. } | Rule::Follows { join_key: column, .. }), _) => {
                let shards = case.shards_after(Vec::new());
                let is_traceable =
                    !is_scattered || case.entry.as_ref().is_some_and(|entry| entry.is_traceable);
                let formers =
                    case.earlier.iter().flatten().filter(|_| is_traceable && self.has_one_key(case));
                let formers = formers.map(|each| case.function(each, &shards)).collect();
                let function = Arc::new(case.function(&case.target, &shards).succeeding(formers));
                (shards, Placement::Rule { column: column.clone(), function })
            }
            _ => {
                let before = case.earlier.iter().flatten().next().unwrap_or(&case.target);
                let placement =
                    if before.rule == Rule::Global { Placement::Global } else { Placement::Single };
                (before.shards.clone(), placement)
            }
        };
        Table { shards, placement, is_in_transit: true, is_scattered, ..(*case.table).clone() }
    }

    /// Whether a proxy can serve the table that an unfinished reshard has left.
    pub(super) fn can_serve_unfinished(&self, index: usize) -> bool {
        let case = &self.cases[index];
        let is_same_goal = case.entry.as_ref().is_some_and(|entry| {
            entry.goal == case.goal && (case.is_filling() || entry.placing == case.placing)
        });
        is_same_goal && case.earlier.is_ok() && (case.goal.is_some() || !self.needs_detour(index))
    }

    /// `None` if no reshard is unfinished.
    pub fn transit_config(&self) -> Option<Config> {
        let unfinished = self.cases.iter().enumerate().filter(|(_, case)| case.is_unfinished());
        let config = self.config_with(unfinished.map(|(index, case)| (case, self.transit_table(index))));
        config.is_resharding().then_some(config)
    }

    /// The configuration with other tables for some cases.
    pub fn config_with<'c>(&self, tables: impl Iterator<Item = (&'c Case, Table)>) -> Config {
        let mut config = (*self.cluster.config).clone();
        for (case, table) in tables {
            let schema = config.schemas.iter_mut().find(|schema| schema.name == case.schema.name);
            let schema = Arc::make_mut(schema.expect("the case is of this configuration"));
            for shard in &table.shards {
                schema.nodes.extend((!schema.nodes.contains(&shard.node)).then_some(shard.node));
            }
            schema.tables.insert(table.name.to_lowercase(), Arc::new(table));
        }
        config
    }
}
