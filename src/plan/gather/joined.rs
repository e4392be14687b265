//! Staging some of a block's tables as one: those that the shards can join, since they are placed alike.
//!
//! ```text
//! SELECT ... FROM a JOIN b ON b.id = a.id JOIN c ON c.id = b.ref
//!   shards:  SELECT ... FROM a, b WHERE b.id = a.id
//!   finish:  SELECT ... FROM stage JOIN (SELECT 1) b ON TRUE JOIN stage_of_c c ON c.id = stage.ref
//! ```
//! The stage takes one table's place, and one row those of the others, so the joins stay as written.

use super::columns::Lifted;
use super::lift::needs_its_table;
use super::{Planner, Stage};
use crate::plan::bound::{Block, ColumnId, Condition, Reference};
use crate::plan::{SourceId, Template, Unit};
use crate::sql::literal::quote_name;
use crate::sql::tree::{Comparison, Expr, ExprKind, From, Join, JoinKind, SourceKind};

struct Team<'t> {
    /// Every row has one of each.
    inner: Vec<SourceId>,
    /// Each with the LEFT JOIN that adds it.
    padded: Vec<(SourceId, &'t Join)>,
    /// Whether a join repeats rows. A second one would multiply them, and the stage outgrow its tables.
    repeats: bool,
}

impl Team<'_> {
    fn members(&self) -> Vec<SourceId> {
        self.inner.iter().copied().chain(self.padded.iter().map(|(source, _)| *source)).collect()
    }

    fn has_join(&self, condition: &Condition<'_>) -> bool {
        self.padded.iter().any(|(_, join)| is_on(condition, join))
    }
}

fn is_on(condition: &Condition<'_>, join: &Join) -> bool {
    condition.on.is_some_and(|on| std::ptr::eq(on, join))
}

fn outer_join<'t>(condition: &Condition<'t>) -> Option<&'t Join> {
    condition.on.filter(|join| join.kind != JoinKind::Inner)
}

impl<'t> Planner<'_, 't> {
    pub(super) fn stage_joins(&mut self, block: &Block<'t>) {
        let bound = self.bound;
        let is_spread = |&source: &SourceId| bound.at(source).table().is_some_and(|table| table.is_spread());
        let mut free: Vec<SourceId> = block.sources.iter().copied().filter(is_spread).collect();
        if free.len() < 2 || !self.can_regroup(block) {
            return;
        }
        let mut stages = Vec::new();
        while let Some(lead) = free.iter().position(|&source| !bound.at(source).is_nullable) {
            let mut team = Team { inner: vec![free.remove(lead)], padded: Vec::new(), repeats: false };
            while block.conditions.iter().any(|condition| self.enlist(block, condition, &mut team, &mut free))
            {
            }
            if let Some(host) = self.host(block, &team).filter(|_| team.members().len() > 1) {
                stages.push(self.stages.len());
                self.stage_team(block, &team, host);
            }
        }
        if !stages.is_empty() {
            self.expand_stars(block, &stages);
        }
    }

    /// Whether every use of the block's columns is known, and stays in reach wherever its table goes.
    fn can_regroup(&self, block: &Block<'t>) -> bool {
        let bound = self.bound;
        let is_lateral = |&source: &SourceId| {
            matches!(
                bound.at(source).tree.kind,
                SourceKind::Function(_) | SourceKind::Derived { is_lateral: true, .. }
            )
        };
        // A table that moves into an ON clause's reach could hide the outer column.
        let is_bare_outer_name = |(expr, reference): (&Expr, Reference)| {
            matches!((&expr.kind, reference), (ExprKind::Column { table: None, .. }, Reference::Column(column))
                if !block.span.holds(bound.at(column.source).tree.span.start))
        };
        let mut joining = block.conditions.iter().filter(|condition| condition.on.is_some());
        block.query.is_some_and(|query| bound.outputs(query).is_some())
            && block.shared_columns.is_empty()
            && !block.sources.iter().any(is_lateral)
            && !joining.any(|condition| bound.references_in(condition.expr.span).any(is_bare_outer_name))
            && !bound.has_operation(block.span, needs_its_table)
            && bound.references_in(block.span).all(|(_, reference)| reference != Reference::Unknown)
    }

    /// Moves a table from `free` to the team, if the condition joins it to one of the team that is placed alike.
    fn enlist(
        &self,
        block: &Block<'t>,
        condition: &Condition<'t>,
        team: &mut Team<'t>,
        free: &mut Vec<SourceId>,
    ) -> bool {
        let bound = self.bound;
        let (ExprKind::Compare(Comparison::Equal), [left, right]) =
            (&condition.expr.kind, &condition.expr.args[..])
        else {
            return false;
        };
        let Some((left, right)) = bound.column(left).zip(bound.column(right)) else { return false };
        let (own, new) = if team.inner.contains(&left.source) { (left, right) } else { (right, left) };
        if !team.inner.contains(&own.source) || !free.contains(&new.source) {
            return false;
        }
        let table = |column: ColumnId| bound.at(column.source).table().expect("it is a base table");
        let [own_repeats, new_repeats] = [own, new].map(|column| !table(column).is_unique(column.index));
        if !table(own).is_placed_with(own.index, table(new), new.index)
            || new_repeats && (own_repeats || team.repeats)
        {
            return false;
        }
        let adds_only_it = |join: &Join| {
            let members = [team.members(), vec![new.source]].concat();
            let mut own = block.conditions.iter().filter(|each| is_on(each, join));
            join.kind == JoinKind::Left
                && matches!(&join.right, From::Source(source) if bound.source_of(source) == new.source)
                && own.all(|each| self.is_about(&members, each.expr))
        };
        match outer_join(condition) {
            None if !bound.at(new.source).is_nullable => team.inner.push(new.source),
            Some(join) if adds_only_it(join) => team.padded.push((new.source, join)),
            _ => return false,
        }
        team.repeats |= own_repeats || new_repeats;
        free.retain(|&source| source != new.source);
        true
    }

    fn shards_apply(&self, team: &Team<'t>, condition: &Condition<'t>) -> bool {
        team.has_join(condition)
            || outer_join(condition).is_none() && self.is_about(&team.members(), condition.expr)
    }

    /// A table whose place is in reach of every ON clause that will still name the team's columns.
    fn host(&self, block: &Block<'t>, team: &Team<'t>) -> Option<SourceId> {
        let (bound, members) = (self.bound, team.members());
        let is_member = |(_, reference)| matches!(reference, Reference::Column(column) if members.contains(&column.source));
        let is_left = |each: &&Condition<'t>| {
            !self.shards_apply(team, each) && bound.references_in(each.expr.span).any(is_member)
        };
        let joins: Vec<&Join> = block.conditions.iter().filter(is_left).filter_map(|each| each.on).collect();
        let holds = |join: &Join, source| {
            [&join.left, &join.right].iter().any(|side| bound.sources_of(side).contains(source))
        };
        team.inner.iter().find(|&source| joins.iter().all(|join| holds(join, source))).copied()
    }

    fn stage_team(&mut self, block: &Block<'t>, team: &Team<'t>, host: SourceId) {
        let (bound, members) = (self.bound, team.members());
        let applied: Vec<&Condition<'t>> =
            block.conditions.iter().filter(|each| self.shards_apply(team, each)).collect();
        applied.iter().for_each(|condition| self.leave_to_shards(condition.expr));
        let mut lifted = Lifted::new(self.stages.len());
        self.lift_columns(block, &members, &mut lifted);
        for &member in &members {
            let source = bound.at(member);
            let one_row = format!("(SELECT 1) AS {}", quote_name(&source.alias));
            self.finish
                .replace(source.tree.span, if member == host { lifted.place() } else { one_row.into() });
            self.table_stages.insert(member, lifted.index);
        }
        let is_applied = |expr: &Expr| applied.iter().any(|each| each.expr.span == expr.span);
        let table_rows = members.iter().map(|&member| self.table_rows(member)).max().unwrap_or(1);
        let (mut implied, mut estimated_rows) = (Vec::new(), table_rows);
        for &member in &team.inner {
            let filters: Vec<&Expr> =
                applied.iter().map(|each| each.expr).filter(|each| self.is_about(&[member], each)).collect();
            let own = self.implied_filters(member, &is_applied);
            let kept = self.estimate(member, &filters) / if own.is_empty() { 1 } else { 5 };
            estimated_rows = estimated_rows.min(table_rows.saturating_mul(kept) / self.table_rows(member));
            implied.extend(own);
        }
        let first_rows = self.first_rows(&members, block);
        let table = bound.at(host).table().expect("it is a base table");
        let stage = Stage {
            unit: Unit {
                anchors: team.inner.clone(),
                nodes: table.shards.iter().map(|shard| shard.node).collect(),
            },
            columns: lifted.columns,
            rows: self.joined_rows(team, &applied, implied),
            is_filtered: estimated_rows < table_rows || first_rows.is_some(),
            estimated_rows: if first_rows.is_some() { 10 } else { estimated_rows },
            table_rows,
            is_brief: team.inner.iter().any(|&member| self.is_brief(member)),
            tail: first_rows.unwrap_or_default().then(self.take_lock(block)),
            narrowings: Vec::new(),
            copies: 1,
            span: bound.at(host).tree.span,
        };
        self.stages.push(stage);
    }

    /// FROM and WHERE for the shards.
    fn joined_rows(&self, team: &Team<'t>, applied: &[&Condition<'t>], implied: Vec<Template>) -> Template {
        // A name that was plain in its own ON clause may be ambiguous among all the tables.
        let (bound, mut edits) = (self.bound, self.physical.clone());
        for (expr, _) in applied.iter().flat_map(|each| bound.references_in(each.expr.span)) {
            if let (ExprKind::Column { table: None, .. }, Some(column)) = (&expr.kind, bound.column(expr)) {
                edits.replace(expr.span, bound.qualified(column));
            }
        }
        let table = |source: SourceId| edits.splice(bound.at(source).tree.span);
        let sql = |condition: &&Condition<'t>| edits.splice(condition.expr.span).parenthesized();
        let mut rows =
            Template::of("FROM").then(Template::joined(team.inner.iter().copied().map(table), "JOIN"));
        for &(source, join) in &team.padded {
            let own = applied.iter().filter(|each| is_on(each, join)).map(sql);
            rows = rows.then("LEFT JOIN").then(table(source)).then("ON").then(Template::joined(own, "AND"));
        }
        let filters: Vec<Template> =
            applied.iter().filter(|each| !team.has_join(each)).map(sql).chain(implied).collect();
        rows.then("WHERE").then(if filters.is_empty() {
            "TRUE".into()
        } else {
            Template::joined(filters, "AND")
        })
    }
}
