//! The plan of an UPDATE or DELETE.

use super::assignment_order::{depends_on_order, other_uses};
use super::bound::{Bound, ColumnId};
use super::locality::Locality;
use super::{Edits, Effects, Hole, Rewrite, SourceId, Template, Unit};
use crate::catalog::TableInfo;
use crate::sql::Span;
use crate::sql::tree::{Change, Expr, ExprKind};

/// The column in which Mycat stamps the rows of global tables.
pub const STAMP_COLUMN: &str = "_mycat_op_time";

#[derive(Debug)]
pub struct ChangePlan {
    pub targets: Vec<SourceId>,
    /// The statement as each shard runs it. Its one slot takes the time for [`STAMP_COLUMN`].
    pub statement: Template,
    /// Present if the shards can each run the statement on their own rows.
    pub unit: Option<Unit>,
    /// Whether it must see all its rows in one place, as it must with a LIMIT.
    pub is_indivisible: bool,
    /// The tables whose placing column is assigned, each with the new value if that is a literal.
    pub key_changes: Vec<(SourceId, Option<Span>)>,
    /// Each target with each subquery's use of the same table. A server must see that they are the same.
    pub own_readers: Vec<(SourceId, SourceId)>,
    /// Whether it assigns a column that children are placed by looking up.
    pub changes_parent_key: bool,
    pub returns_rows: bool,
    /// The general way, or the reason that there is none.
    pub rewrite: Result<Rewrite, &'static str>,
}

impl ChangePlan {
    pub(super) fn of<'t>(bound: &Bound<'t>, change: &'t Change, edits: &Edits, effects: &Effects) -> Self {
        let block = bound.write_block();
        let assigned =
            || change.assignments.iter().filter_map(|each| Some((bound.column(&each.column)?, &each.value)));
        let mut targets: Vec<SourceId> =
            bound.delete_targets.iter().copied().chain(assigned().map(|(column, _)| column.source)).collect();
        if targets.is_empty() {
            targets.push(block.sources[0]);
        }
        targets.retain(|&target| bound.at(target).table().is_some());
        targets.sort_unstable();
        targets.dedup();
        let table = |source: SourceId| bound.at(source).table().expect("only base tables are kept");
        let changes_key = |(column, value): &(ColumnId, &Expr)| {
            bound.at(column.source).table().is_some_and(|table| table.moves_by(column.index))
                && bound.column(value) != Some(*column)
        };
        let literal = |value: &Expr| {
            Some(value.bare()).filter(|value| value.kind == ExprKind::Literal).map(|value| value.span)
        };
        let is_volatile =
            bound.has_operation(bound.source.all(), |part| effects.is_unrepeatable_itself(part));
        // The optimizer may make a join of a subquery, and what a join's assignments read depends on its plan.
        let may_differ_by_plan = |is_spread: bool| {
            let has_subquery = change.filter.as_ref().is_some_and(|it| it.has(&|part| part.query.is_some()));
            let is_joined = block.sources.len() > 1;
            depends_on_order(bound, change) && if is_joined { !is_spread } else { has_subquery }
        };
        let changes_parent_key = assigned().any(|(column, value)| {
            bound.at(column.source).table().is_some_and(|table| table.is_parent_key(column.index))
                && bound.column(value) != Some(column)
        });
        let own_readers = targets.iter().flat_map(|&target| {
            let others = other_uses(bound, target).filter(|other| !block.sources.contains(other));
            others.map(move |other| (target, other))
        });
        let unit = Locality(bound).rows(block, block.span).and_then(|rows| {
            let unit = Locality(bound).unit(&rows, block.span)?;
            let is_covered = |&target: &SourceId| match rows.is_spread() {
                true => table(target).is_spread(),
                false => table(target).shards.len() == unit.nodes.len() && !is_volatile,
            };
            let needs_one_plan = changes_parent_key || may_differ_by_plan(rows.is_spread());
            (targets.iter().all(is_covered) && !effects.changes_session() && !needs_one_plan).then_some(unit)
        });
        let mut per_shard = edits.clone();
        super::route::split_key_lists(bound, &mut per_shard);
        Self {
            statement: stamped(bound, change, &per_shard, &targets),
            is_indivisible: change.tail.limit.is_some()
                || !change.returning.is_empty() && !change.tail.order.is_empty(),
            key_changes: assigned()
                .filter(changes_key)
                .map(|(column, value)| (column.source, literal(value)))
                .collect(),
            own_readers: own_readers.collect(),
            changes_parent_key,
            returns_rows: !change.returning.is_empty(),
            rewrite: Rewrite::of(bound, change, edits, effects, &targets),
            unit,
            targets,
        }
    }
}

pub(super) fn stamp_column(table: &TableInfo) -> Option<usize> {
    table.column(STAMP_COLUMN).filter(|_| table.is_global())
}

/// The statement, which also sets the stamp of each global table that has one and that it leaves out.
fn stamped(bound: &Bound<'_>, change: &Change, edits: &Edits, targets: &[SourceId]) -> Template {
    let all = bound.source.all();
    let Some(last) = change.assignments.last() else { return edits.splice(all) };
    let mut statement = edits.splice(Span::new(0, last.value.span.end));
    for column in targets.iter().filter_map(|&source| unassigned_stamp(bound, change, source)) {
        statement.push(Template::of(",").then(bound.qualified(column)).then("=").then(Hole::Slot(0)));
    }
    statement.then(edits.splice(Span::new(last.value.span.end, all.end)))
}

pub(super) fn unassigned_stamp(bound: &Bound<'_>, change: &Change, source: SourceId) -> Option<ColumnId> {
    let column = ColumnId { source, index: stamp_column(bound.at(source).table()?)? };
    let is_assigned = change.assignments.iter().any(|each| bound.column(&each.column) == Some(column));
    (!change.is_delete && !is_assigned).then_some(column)
}
