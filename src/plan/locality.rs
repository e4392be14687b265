//! Whether the shards can each compute their own part of a block's rows, with no row of another shard.

use super::SourceId;
use super::bound::{Block, Bound, ColumnId, Equality, Output};
use crate::config::NodeId;
use crate::sql::Span;
use crate::sql::tree::{Expr, ExprKind, From, Join, JoinKind, Query, SourceKind};

/// Tables that one statement per shard can read together.
#[derive(Clone, Debug)]
pub struct Unit {
    /// Spread tables that every row comes from. The shards to ask are those that all their routes allow.
    /// If there are none, any one of `nodes` has all the rows.
    pub anchors: Vec<SourceId>,
    pub nodes: Vec<NodeId>,
}

/// Rows that are either all on every shard, or each on one.
#[derive(Clone, Default)]
pub struct Rows {
    anchors: Vec<SourceId>,
    /// Columns whose value, unless NULL, tells the shard; with whether equal values can still be on
    /// several, as the NULLs are that a join pads them with.
    keys: Vec<(ColumnId, bool)>,
}

impl Rows {
    pub fn is_spread(&self) -> bool {
        !self.anchors.is_empty()
    }

    fn has_key(&self, column: ColumnId) -> bool {
        self.keys.iter().any(|(key, _)| *key == column)
    }

    /// Whether rows that are equal in `column` are all on one shard.
    pub fn is_grouped_by(&self, column: Option<ColumnId>) -> bool {
        column.is_some_and(|column| self.keys.contains(&(column, false)))
    }
}

pub struct Locality<'b, 't>(pub &'b Bound<'t>);

impl<'t> Locality<'_, 't> {
    /// How the rows that a block's FROM clause joins are spread, if the subqueries in `span` can run beside them.
    pub fn rows(&self, block: &Block<'t>, span: Span) -> Option<Rows> {
        self.rows_within(block, span, &Rows::default())
    }

    /// Checks that the unspread tables in `span` are on every node that `rows` are.
    pub fn unit(&self, rows: &Rows, span: Span) -> Option<Unit> {
        let tables: Vec<_> =
            self.0.tables_in(span).into_iter().filter_map(|id| self.0.at(id).table()).collect();
        let lead =
            rows.anchors.first().and_then(|&anchor| self.0.at(anchor).table()).or(tables.first().copied())?;
        let is_shared = |node: &NodeId| tables.iter().all(|table| table.shard_on(*node).is_some());
        let nodes: Vec<NodeId> = lead.shards.iter().map(|shard| shard.node).filter(is_shared).collect();
        let is_enough = if rows.is_spread() { nodes.len() == lead.shards.len() } else { !nodes.is_empty() };
        is_enough.then(|| Unit { anchors: rows.anchors.clone(), nodes })
    }

    /// Whether a subquery of an INSERT can run wherever a row of its target is.
    pub fn runs_beside(&self, target: SourceId, subquery: &'t Expr) -> bool {
        let (Some(rows), Some(table)) = (self.source(target), self.0.at(target).table()) else {
            return false;
        };
        let is_at_hand = |source: SourceId| {
            let other = self.0.at(source).table();
            other.is_some_and(|other| table.shards.iter().all(|shard| other.shard_on(shard.node).is_some()))
        };
        self.is_local(self.0.write_block(), subquery, &rows)
            && self.0.tables_in(subquery.span).into_iter().all(is_at_hand)
    }

    /// Whether each group of the query is on one shard.
    pub fn has_local_groups(&self, query: &'t Query, rows: &Rows) -> bool {
        let is_key = |key: &'t Expr| {
            self.0
                .resolve_key(query, key)
                .is_some_and(|(_, output)| rows.is_grouped_by(self.0.output_column(output)))
        };
        query
            .select()
            .is_some_and(|select| !select.has_rollup && select.group.iter().any(|key| is_key(&key.expr)))
    }

    pub fn has_distinct_outputs(&self, query: &'t Query, rows: &Rows) -> bool {
        let is_key = |(_, output): (_, Output<'_>)| rows.is_grouped_by(self.0.output_column(output));
        self.0.outputs(query).is_some_and(|outputs| outputs.into_iter().any(is_key))
    }

    fn rows_within(&self, block: &Block<'t>, span: Span, outer: &Rows) -> Option<Rows> {
        // MariaDB's ROWNUM() counts the rows of all shards.
        if self.0.has_operation(span, |each| each.call().is_some_and(|call| call.name == "rownum")) {
            return None;
        }
        let rows = block.from.map_or(Some(Rows::default()), |from| self.joined(block, from))?;
        let in_scope = Rows { anchors: Vec::new(), keys: [&rows.keys[..], &outer.keys[..]].concat() };
        let mut subqueries = block.subqueries.iter().filter(|subquery| span.holds(subquery.span.start));
        subqueries.all(|subquery| self.is_local(block, subquery, &in_scope)).then_some(rows)
    }

    /// Whether a query gives the same answer on every shard.
    fn is_replicated(&self, query: &Query) -> bool {
        let is_spread = |source: SourceId| self.0.at(source).table().is_some_and(|table| table.is_spread());
        let can_differ = self.0.has_operation(self.0.source.all(), Expr::is_volatile)
            && self
                .0
                .sources
                .iter()
                .filter_map(|source| source.query())
                .chain([query])
                .any(|inner| self.0.has_operation(inner.span, Expr::is_volatile));
        !can_differ && !self.0.tables_in(query.span).into_iter().any(is_spread)
    }

    fn are_placed_alike(&self, a: ColumnId, b: ColumnId) -> bool {
        let bases = self.0.base_column(a).zip(self.0.base_column(b));
        bases.is_some_and(|((table, column), (other, other_column))| {
            table.is_placed_with(column, other, other_column)
        })
    }

    fn links(&self, equality: &Equality<'_>, one: &Rows, other: &Rows) -> bool {
        let links = |(a, b)| one.has_key(a) && other.has_key(b) && self.are_placed_alike(a, b);
        equality.both_ways().into_iter().any(links)
    }

    /// Whether a subquery needs only rows of the shard that the outer row is on.
    fn is_local(&self, block: &Block<'t>, subquery: &'t Expr, outer: &Rows) -> bool {
        let query = subquery.query.as_deref().expect("it holds a query").bare();
        if self.is_replicated(query) {
            return true;
        }
        let inner = self.0.block_of(query);
        let is_correlated_by_key = query.select().is_some()
            && self.rows_within(inner, query.span, outer).is_some_and(|rows| {
                inner
                    .equalities
                    .iter()
                    .any(|equality| equality.on.is_none() && self.links(equality, &rows, outer))
            });
        // Only as a plain condition: elsewhere, a NULL on another shard would change the answer.
        let is_key_in_keys = || {
            let is_condition =
                block.conditions.iter().any(|condition| std::ptr::eq(condition.expr, subquery));
            (is_condition && subquery.kind == ExprKind::In { is_negated: false }).then_some(())?;
            let (sought, found) = (self.0.column(&subquery.args[0])?, self.0.outputs(query)?.first()?.1);
            let found = self.0.output_column(found)?;
            Some(
                outer.has_key(sought)
                    && self.result(query)?.has_key(found)
                    && self.are_placed_alike(sought, found),
            )
        };
        is_correlated_by_key || is_key_in_keys().unwrap_or(false)
    }

    /// The rows of a query whose result is the union of its results on the shards.
    fn result(&self, query: &'t Query) -> Option<Rows> {
        let select = query.select().filter(|_| query.tail.limit.is_none() && !query.has_windows())?;
        let rows = self.rows(self.0.block_of(query), query.span)?;
        let groups_are_whole = !query.is_grouped() || self.has_local_groups(query, &rows);
        (groups_are_whole && (!select.is_distinct || self.has_distinct_outputs(query, &rows))).then_some(rows)
    }

    fn source(&self, id: SourceId) -> Option<Rows> {
        let source = self.0.at(id);
        let column = |index| ColumnId { source: id, index };
        if let Some(table) = source.table().filter(|table| table.is_spread()) {
            let key = |(index, domain): &(usize, _)| (column(*index), !table.keeps_equals_together(domain));
            let keys = table.domains.iter().map(key).collect();
            return Some(Rows { anchors: vec![id], keys });
        }
        let Some(query) = source.query().filter(|query| !self.is_replicated(query)) else {
            return Some(Rows::default());
        };
        let is_lateral = matches!(source.tree.kind, SourceKind::Derived { is_lateral: true, .. });
        // A recursive table refers to itself or to one that follows it.
        let is_recursive =
            matches!(source.tree.kind, SourceKind::Table(_)) && source.tree.span.start < query.span.end;
        let inner = (!is_lateral && !is_recursive).then(|| self.result(query.bare()))??;
        let passed_on = |(index, passed): (usize, Option<ColumnId>)| {
            inner
                .keys
                .iter()
                .find(|(key, _)| Some(*key) == passed)
                .map(|(_, is_scattered)| (column(index), *is_scattered))
        };
        let keys = source.columns.iter().map(|each| each.from).enumerate().filter_map(passed_on).collect();
        Some(Rows { keys, anchors: inner.anchors })
    }

    fn joined(&self, block: &Block<'t>, from: &'t From) -> Option<Rows> {
        match from {
            From::Source(source) => self.source(self.0.source_of(source)),
            From::Join(join) if join.kind == JoinKind::Inner => self.inner_joined(block, from),
            From::Join(join) => self.outer_joined(block, join),
        }
    }

    /// Inner joins may be reordered, so their operands are linked in any order that works.
    fn inner_joined(&self, block: &Block<'t>, from: &'t From) -> Option<Rows> {
        let (mut pending, mut operands) = (vec![from], Vec::new());
        while let Some(from) = pending.pop() {
            match from {
                From::Join(join) if join.kind == JoinKind::Inner => pending.extend([&join.left, &join.right]),
                other => operands.extend(Some(self.joined(block, other)?).filter(Rows::is_spread)),
            }
        }
        let binds_both = |equality: &&Equality<'_>| {
            [equality.left, equality.right].iter().all(|column| equality.prunes.contains(&column.source))
        };
        let mut rows = operands.pop().unwrap_or_default();
        while !operands.is_empty() {
            let is_linked = |next: &Rows| {
                block.equalities.iter().filter(binds_both).any(|each| self.links(each, &rows, next))
            };
            let next = operands.swap_remove(operands.iter().position(is_linked)?);
            rows.anchors.extend(next.anchors);
            rows.keys.extend(next.keys);
        }
        Some(rows)
    }

    fn outer_joined(&self, block: &Block<'t>, join: &'t Join) -> Option<Rows> {
        let (left, right) = (self.joined(block, &join.left)?, self.joined(block, &join.right)?);
        let (mut kept, padded) = if join.kind == JoinKind::Left { (left, right) } else { (right, left) };
        let mut own = block.equalities.iter().filter(|each| each.on.is_some_and(|on| std::ptr::eq(on, join)));
        if padded.is_spread() && !own.any(|equality| self.links(equality, &kept, &padded)) {
            return None;
        }
        kept.keys.extend(padded.keys.into_iter().map(|(key, _)| (key, true)));
        Some(kept)
    }
}
