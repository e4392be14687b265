//! Narrowing: a table needs only the rows that can match what has already been staged.

use super::{Narrowing, Planner};
use crate::plan::bound::{Block, ColumnId, Condition};
use crate::plan::{Hole, Template};
use crate::sql::literal::quote_name;
use crate::sql::tree::{Comparison, Expr, ExprKind, Query};

impl<'p, 't> Planner<'p, 't> {
    pub(super) fn find_narrowings(&mut self) {
        for block in &self.bound.blocks {
            if self.is_lifted(block) {
                continue;
            }
            for equality in &block.equalities {
                for (column, other) in equality.both_ways() {
                    if equality.prunes.contains(&column.source) {
                        self.narrow_by_column(column, other);
                    }
                }
            }
            for condition in &block.conditions {
                self.narrow_across_subquery(condition);
            }
        }
    }

    fn narrow_across_subquery(&mut self, condition: &Condition<'t>) -> Option<()> {
        let (bound, expr) = (self.bound, condition.expr);
        let prunable =
            |side: &Expr| bound.column(side).filter(|column| condition.prunes.contains(&column.source));
        match (&expr.kind, expr.query.as_deref()) {
            (ExprKind::In { is_negated: false }, Some(query)) => {
                let inner =
                    bound.outputs(query.bare()).and_then(|outputs| bound.output_column(outputs.first()?.1));
                if let Some((inner, outer)) = inner.zip(bound.column(&expr.args[0]))
                    && self.row_by_row(query).is_some_and(|block| block.sources.contains(&inner.source))
                {
                    self.narrow_by_column(inner, outer);
                }
                self.narrow_by_query(prunable(&expr.args[0])?, "IN", query)
            }
            (ExprKind::Exists, Some(query)) => {
                let block = self.row_by_row(query)?;
                for (outer, inner) in
                    block.equalities.iter().filter(|each| each.on.is_none()).flat_map(|each| each.both_ways())
                {
                    if condition.prunes.contains(&outer.source) && block.sources.contains(&inner.source) {
                        self.narrow_by_column(outer, inner);
                    }
                }
                Some(())
            }
            (ExprKind::Compare(comparison), None) => {
                let (left, right) = (expr.args[0].bare(), expr.args[1].bare());
                let is_mirrored = left.kind == ExprKind::Subquery;
                let (side, value) = if is_mirrored { (right, left) } else { (left, right) };
                // The bounds are not strict, since the value as printed may have been rounded.
                let operator = match if is_mirrored { comparison.mirrored() } else { *comparison } {
                    Comparison::Equal => "IN",
                    Comparison::Less | Comparison::LessOrEqual => "<=",
                    Comparison::Greater | Comparison::GreaterOrEqual => ">=",
                    Comparison::NotEqual | Comparison::NullSafeEqual => return None,
                };
                let query = value.query.as_deref().filter(|_| value.kind == ExprKind::Subquery)?;
                self.narrow_by_query(prunable(side)?, operator, query)
            }
            _ => None,
        }
    }

    /// The block of a query in which no result row depends on other rows.
    pub(super) fn row_by_row(&self, query: &'t Query) -> Option<&'p Block<'t>> {
        let query = query.bare();
        let is_plain = query.select().is_some()
            && !query.is_grouped()
            && !query.has_windows()
            && query.tail.limit.is_none();
        is_plain.then(|| self.bound.block_of(query))
    }

    fn narrow_by_column(&mut self, column: ColumnId, other: ColumnId) -> Option<()> {
        let (stage, position) = self.origin_of(other)?;
        let name = quote_name(&self.stages[stage].columns[position].name);
        let values =
            Template::of(format!("SELECT DISTINCT {name} FROM")).then(Hole::Stage { stage, copy: 0 });
        let local_values = self.local_values(column, other, stage);
        let added = self.add_narrowing(column, "IN", values, vec![stage])?;
        (added.local_values, added.copied) = (local_values, Some((stage, position)));
        Some(())
    }

    /// A shard's own query for `other`, if every row that can match `column` is on that row's shard.
    fn local_values(&self, column: ColumnId, other: ColumnId, stage: usize) -> Option<Template> {
        let (own, theirs, stage) =
            (self.bound.at(column.source), self.bound.at(other.source), &self.stages[stage]);
        let is_local = own.table()?.is_spread()
            && own.table()?.is_placed_with(column.index, theirs.table()?, other.index)
            && stage.span == theirs.tree.span
            && stage.is_filtered
            // A subquery would read older rows than a locking read does.
            && self.bound.blocks.iter().all(|block| block.query.is_none_or(|query| query.tail.lock.is_empty()));
        is_local.then(|| Template::of("SELECT").then(self.bound.qualified(other)).then(stage.rows.clone()))
    }

    fn narrow_by_query(&mut self, column: ColumnId, operator: &'static str, query: &'t Query) -> Option<()> {
        let bound = self.bound;
        // It runs once here and again in the final statement, and both must agree.
        let can_differ = bound.has_operation(query.span, |each| self.effects.is_unrepeatable_itself(each))
            || bound.blocks.iter().any(|block| {
                query.span.holds(block.span.start)
                    && block.query.is_some_and(|each| each.tail.limit.is_some())
            });
        (bound.stands_alone(query.span) && !can_differ).then_some(())?;
        let needs =
            (0..self.stages.len()).filter(|&stage| query.span.holds(self.stages[stage].span.start)).collect();
        let values = Template::of("SELECT DISTINCT * FROM")
            .then(self.finish.splice(query.span).parenthesized())
            .then("AS v");
        self.add_narrowing(column, operator, values, needs).map(drop)
    }

    fn add_narrowing(
        &mut self,
        mut column: ColumnId,
        operator: &'static str,
        values: Template,
        needs: Vec<usize>,
    ) -> Option<&mut Narrowing> {
        while self.bound.at(column.source).table().is_none() {
            column = self.bound.inner_column(column)?;
        }
        let stage = *self.table_stages.get(&column.source).filter(|stage| !needs.contains(stage))?;
        let name = self.bound.qualified(column);
        let narrowing = Narrowing {
            source: column.source,
            column: column.index,
            name,
            operator,
            values,
            needs,
            copied: None,
            local_values: None,
        };
        self.stages[stage].narrowings.push(narrowing);
        self.stages[stage].narrowings.last_mut()
    }

    /// Takes next whichever stage looks smallest, given those before it, and drops the narrowings that come too late.
    pub(super) fn choose_order(&mut self) -> Vec<usize> {
        let mut order: Vec<usize> = Vec::new();
        while let Some((_, rows, next)) = (0..self.stages.len())
            .filter(|stage| !order.contains(stage))
            .map(|stage| {
                let rows = self.narrowed_estimate(stage, &order);
                let can_gain = self.stages[stage]
                    .narrowings
                    .iter()
                    .any(|each| each.operator != "IN" || each.needs.len() != 1);
                (rows.saturating_mul(if can_gain { 2 } else { 1 }), rows, stage)
            })
            .min_by_key(|&(cost, _, stage)| (cost, std::cmp::Reverse(stage)))
        {
            self.stages[next].estimated_rows = rows;
            self.stages[next].narrowings.retain(|each| each.needs.iter().all(|need| order.contains(need)));
            let is_looked_up = |each: &Narrowing| {
                each.copied.is_some_and(|(other, _)| self.stages[other].is_brief)
                    && self.bound.at(each.source).table().is_some_and(|table| table.is_indexed(each.column))
            };
            self.stages[next].is_brief |= self.stages[next].narrowings.iter().any(is_looked_up);
            order.push(next);
        }
        order
    }

    /// A join is taken to keep the same share of a table's rows as the other side has kept of its own.
    fn narrowed_estimate(&self, stage: usize, filled: &[usize]) -> u64 {
        let stage = &self.stages[stage];
        let is_ready =
            |each: &&Narrowing| each.operator == "IN" && each.needs.iter().all(|need| filled.contains(need));
        let narrow = |rows: u64, each: &Narrowing| {
            let Some(other) =
                each.needs.iter().map(|&need| &self.stages[need]).min_by_key(|it| it.estimated_rows)
            else {
                return 1;
            };
            let kept = rows.min(rows.saturating_mul(other.estimated_rows.max(1)) / other.table_rows);
            let is_unique =
                self.bound.at(each.source).table().is_some_and(|table| table.is_unique(each.column));
            if is_unique { kept.min(other.estimated_rows) } else { kept }
        };
        stage.narrowings.iter().filter(is_ready).fold(stage.estimated_rows, narrow)
    }
}
