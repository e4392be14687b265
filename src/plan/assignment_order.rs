//! Whether an assignment of an UPDATE sees what the ones before it assigned.
//!
//! It does in an UPDATE of one table. A server that runs the statement as a join mostly computes all
//! values from the old rows.

use super::SourceId;
use super::bound::{Bound, Reference};
use crate::sql::tree::{Change, Expr, From, JoinKind, Query};

/// Whether the order of the assignments can show in the result.
pub fn depends_on_order(bound: &Bound<'_>, change: &Change) -> bool {
    change.assignments.iter().enumerate().any(|(index, each)| {
        let is_assigned = |(_, reference)| {
            let mut earlier = change.assignments[..index].iter();
            matches!(reference, Reference::Column(read) if earlier.any(|it| bound.column(&it.column) == Some(read)))
        };
        bound.references_in(each.value.span).any(is_assigned)
    })
}

pub fn assigns_in_order(bound: &Bound<'_>, change: &Change, target: SourceId) -> bool {
    let dialect = bound.source.dialect;
    let mut others = other_uses(bound, target);
    match &change.from {
        _ if dialect.assigns_at_once => false,
        // MariaDB turns the statement into a join if a subquery reads the table itself.
        From::Source(_) => !dialect.is_mariadb || others.all(|other| is_materialized(bound, other, target)),
        // MySQL writes the table that it has to read first as it goes.
        joined => {
            !dialect.is_mariadb
                && bound.write_block().sources[0] == target
                && has_only_left_joins(joined)
                && others.next().is_none()
        }
    }
}

/// The statement's other references to the same table.
pub fn other_uses(bound: &Bound<'_>, target: SourceId) -> impl Iterator<Item = SourceId> {
    let identity = |source: SourceId| bound.at(source).table().map(|table| table.identity());
    let tables = bound.tables_in(bound.source.all());
    tables.into_iter().filter(move |&other| other != target && identity(other) == identity(target))
}

fn has_only_left_joins(from: &From) -> bool {
    match from {
        From::Source(_) => true,
        From::Join(join) => join.kind == JoinKind::Left && has_only_left_joins(&join.left),
    }
}

/// Whether a source is inside a derived or common table that the server copies before it writes.
/// Beside a target of one row, any is.
fn is_materialized(bound: &Bound<'_>, source: SourceId, target: SourceId) -> bool {
    let can_merge = |query: &Query| {
        query
            .select()
            .is_some_and(|select| select.from.is_some() && !select.is_distinct && select.having.is_none())
            && !query.is_grouped()
            && !query.has_windows()
            && query.tail.limit.is_none()
            && !bound.has_operation(query.span, Expr::is_volatile)
            && !super::read::names_one_row(bound, target)
    };
    let mut derived = bound.sources.iter().filter_map(|each| each.query());
    derived.any(|query| query.span.holds(bound.at(source).tree.span.start) && !can_merge(query.bare()))
}
