//! Staging one table: the columns that the statement names, of the rows that its conditions allow.
//! The stage keeps the table's alias and column names, so the rest of the statement stays as written.

use std::collections::HashSet;

use super::lift::needs_its_table;
use super::{Planner, Stage, StageColumn};
use crate::catalog::ColumnKind;
use crate::plan::bound::{Block, ColumnId, Condition, Reference, same_name};
use crate::plan::{Hole, Piece, Route, SourceId, Template, Unit, read};
use crate::sql::Span;
use crate::sql::literal::quote_name;
use crate::sql::tree::{Expr, ExprKind, From, JoinKind, Limit, Query};

impl<'t> Planner<'_, 't> {
    pub(super) fn stage_tables(&mut self) {
        let bound = self.bound;
        let mut tables = bound.tables_in(bound.source.all());
        tables.retain(|source| {
            !self.is_pushed(bound.at(*source).tree.span.start) && !self.table_stages.contains_key(source)
        });
        let filters: Vec<Vec<&Expr>> = tables.iter().map(|&source| self.push_conditions(source)).collect();
        for (source, filters) in tables.into_iter().zip(filters) {
            self.stage_table(source, &filters);
        }
    }

    /// The conditions that the source's shards can apply. Those applied exactly leave the final statement.
    fn push_conditions(&mut self, source: SourceId) -> Vec<&'t Expr> {
        let block = &self.bound.blocks[self.bound.at(source).block];
        let mut pushed = Vec::new();
        for Condition { expr, prunes, filters, .. } in &block.conditions {
            if !self.is_about(&[source], expr) {
                continue;
            }
            if filters.contains(&source) {
                self.leave_to_shards(expr);
            } else if !prunes.contains(&source) || !self.rejects_nulls(expr) {
                continue;
            }
            pushed.push(*expr);
        }
        pushed
    }

    pub(super) fn leave_to_shards(&mut self, condition: &Expr) {
        self.finish.replace(condition.span, "TRUE");
        self.pushed[condition.span.range()].fill(true);
    }

    /// Whether the expression depends on a row of `sources`, and on nothing else that varies.
    pub(super) fn is_about(&self, sources: &[SourceId], expr: &Expr) -> bool {
        let is_own = |(_, reference)| matches!(reference, Reference::Column(column) if sources.contains(&column.source));
        self.bound.references_in(expr.span).next().is_some()
            && self.bound.references_in(expr.span).all(is_own)
            && !expr.has(&|part| part.query.is_some() || part.is_aggregate())
            && self.effects.is_repeatable(expr)
    }

    fn rejects_nulls(&self, condition: &Expr) -> bool {
        let mut columns =
            self.bound.references_in(condition.span).filter_map(|(expr, _)| self.bound.column(expr));
        columns
            .next()
            .is_some_and(|column| !Route::of_condition(self.bound, condition, column, false).is_anywhere())
    }

    fn stage_table(&mut self, id: SourceId, filters: &[&'t Expr]) {
        let (bound, stage) = (self.bound, self.stages.len());
        let source = bound.at(id);
        let (table, block) = (source.table().expect("it is a base table"), &bound.blocks[source.block]);
        let mut columns = Vec::new();
        let is_its_match = |each: &&Expr| {
            needs_its_table(each) && !self.is_pushed(each.span.start) && self.is_about(&[id], each)
        };
        let matches: Vec<&Expr> = bound.operations.iter().copied().filter(is_its_match).collect();
        matches.iter().for_each(|found| self.pushed[found.span.range()].fill(true));
        let is_starred = self.is_starred(id, block);
        let needed = self.needed_columns(id, block);
        let lock = self.take_lock(block);
        let distinct_rows =
            self.distinct_rows(block, &needed).filter(|_| lock.is_empty() && matches.is_empty());
        for column in needed {
            self.staged.insert(column, (stage, columns.len()));
            let copy = self.stage_column(column, bound.column_name(column).to_owned());
            columns.push(StageColumn {
                is_invisible: is_starred && table.columns[column.index].is_invisible,
                ..copy
            });
        }
        let alias = quote_name(&source.alias);
        for found in matches {
            let name = format!("_mycat_rs_{}", columns.len());
            let is_score = found.call().is_some_and(|call| call.name == "match");
            self.finish.replace(
                found.span,
                if is_score { format!("COALESCE({alias}.{name}, 0)") } else { format!("{alias}.{name}") },
            );
            let score = StageColumn::computed(name, self.physical.splice(found.span));
            columns.push(StageColumn { is_invisible: is_starred, ..score });
        }
        let conditions = filters.iter().map(|filter| self.physical.splice(filter.span).parenthesized());
        let applied: HashSet<Span> = filters.iter().map(|filter| filter.span).collect();
        let implied = self.implied_filters(id, &|condition| applied.contains(&condition.span));
        let estimated_rows = self.estimate(id, filters) / if implied.is_empty() { 1 } else { 5 };
        let is_filtered = !filters.is_empty() || !implied.is_empty();
        let conditions =
            if is_filtered { Template::joined(conditions.chain(implied), "AND") } else { "TRUE".into() };
        let first_rows = self.first_rows(&[id], block);
        let stage = Stage {
            unit: Unit {
                anchors: table.is_spread().then_some(id).into_iter().collect(),
                nodes: table.shards.iter().map(|shard| shard.node).collect(),
            },
            columns,
            rows: Template::of("FROM")
                .then(self.physical.splice(source.tree.span))
                .then("WHERE")
                .then(conditions),
            is_filtered: is_filtered || first_rows.is_some(),
            estimated_rows: if first_rows.is_some() { 10 } else { estimated_rows },
            tail: first_rows.or(distinct_rows).unwrap_or_default().then(lock),
            table_rows: self.table_rows(id),
            is_brief: self.is_brief(id),
            narrowings: Vec::new(),
            copies: 1,
            span: source.tree.span,
        };
        let hole = Hole::Stage { stage: self.stages.len(), copy: 0 };
        self.finish.replace(source.tree.span, Template::of(hole).then(format!("AS {alias}")));
        for (span, _) in bound.qualifiers.iter().filter(|(_, qualified)| *qualified == id) {
            self.finish.replace(*span, alias.clone());
        }
        for (expr, _) in bound.references_in(block.span) {
            if let Some(column) =
                bound.column(expr).filter(|it| it.source == id && !self.is_by_name(expr, *it))
            {
                self.rename(block, expr, format!("{alias}.{}", quote_name(bound.column_name(column))));
            }
        }
        self.table_stages.insert(id, self.stages.len());
        self.stages.push(stage);
    }

    fn is_starred(&self, source: SourceId, block: &Block<'t>) -> bool {
        !self.is_tested_by_exists(block) && self.bound.stars.values().any(|sources| sources.contains(&source))
    }

    /// Whether all that matters of the block is that it has a row.
    pub(super) fn is_tested_by_exists(&self, block: &Block<'t>) -> bool {
        let is_its_query = |each: &Expr| each.query.as_ref().is_some_and(|query| query.span == block.span);
        let needs_no_column = |query: &Query| {
            query.tail.order.is_empty()
                && query
                    .select()
                    .is_some_and(|it| !it.is_distinct && it.group.is_empty() && it.having.is_none())
        };
        block.query.is_some_and(needs_no_column)
            && self.bound.operations.iter().any(|each| each.kind == ExprKind::Exists && is_its_query(each))
    }

    fn needed_columns(&self, source: SourceId, block: &Block<'t>) -> Vec<ColumnId> {
        let (bound, is_starred) = (self.bound, self.is_starred(source, block));
        let references: Vec<_> =
            bound.references_in(block.span).filter(|(expr, _)| !self.is_pushed(expr.span.start)).collect();
        let visible: Vec<usize> = bound.at(source).visible_columns().map(|(index, _)| index).collect();
        let is_needed = |column: &ColumnId| {
            // A name that was not resolved to a column may still mean this one to the server.
            let is_meant = |(expr, reference): &(&Expr, Reference)| match (reference, &expr.kind) {
                (Reference::Column(known), _) => known == column,
                (_, ExprKind::Column { name, .. }) => same_name(name, bound.column_name(*column)),
                _ => false,
            };
            is_starred && visible.contains(&column.index)
                || block.shared_columns.contains(column)
                || references.iter().any(is_meant)
        };
        let all = (0..bound.at(source).columns.len()).map(|index| ColumnId { source, index });
        let needed: Vec<ColumnId> = all.filter(is_needed).collect();
        // A table cannot be without columns, even if only its rows are counted.
        let cheapest =
            bound.at(source).table().and_then(|table| table.row_identity()).map_or(0, |key| key[0]);
        if needed.is_empty() { vec![ColumnId { source, index: cheapest }] } else { needed }
    }

    /// `GROUP BY`, if the block only answers EXISTS or IN, to which equal rows add nothing.
    fn distinct_rows(&self, block: &Block<'t>, columns: &[ColumnId]) -> Option<Template> {
        let (bound, query) = (self.bound, block.query?);
        let table = bound.at(columns[0].source).table()?;
        let tests_it = |each: &Expr| {
            matches!(each.kind, ExprKind::Exists | ExprKind::In { .. })
                && each.query.as_ref().is_some_and(|own| own.span == query.span)
        };
        let is_plain =
            |column: &ColumnId| matches!(table.columns[column.index].kind, ColumnKind::Integer { .. });
        let has = |index: &usize| columns.iter().any(|column| column.index == *index);
        let is_worthwhile =
            columns.iter().all(is_plain) && !table.row_identity().is_some_and(|key| key.iter().all(has));
        let is_exact = self.row_by_row(query).is_some()
            && !bound.has_operation(query.span, |each| self.effects.is_unrepeatable_itself(each));
        let keys = Template::joined(columns.iter().map(|&column| bound.qualified(column)), ",");
        (is_worthwhile && is_exact && bound.has_operation(bound.source.all(), tests_it))
            .then(|| Template::of("GROUP BY").then(keys).then("ORDER BY NULL"))
    }

    /// `ORDER BY ... LIMIT`, if the block's first rows can only come from the first rows of these sources.
    pub(super) fn first_rows(&self, sources: &[SourceId], block: &Block<'t>) -> Option<Template> {
        let (mut from, mut padded) = (block.from?, Vec::new());
        while let From::Join(join) = from
            && join.kind == JoinKind::Left
        {
            padded.extend(self.bound.sources_of(&join.right));
            from = &join.left;
        }
        let leading = self.bound.sources_of(from);
        let keeps_rows = |each: &Condition<'_>| {
            each.on.is_some() && each.prunes.iter().all(|source| padded.contains(source))
                || self.pushed[each.expr.span.range()].iter().all(|is| *is)
        };
        (leading.iter().all(|source| sources.contains(source)) && block.conditions.iter().all(keeps_rows))
            .then_some(())?;
        self.top_rows(block, |column| sources.contains(&column.source))
    }

    /// The block's ORDER BY and LIMIT for one shard, if each of its joined rows is a result row.
    pub(super) fn top_rows(
        &self,
        block: &Block<'t>,
        is_at_hand: impl Fn(ColumnId) -> bool,
    ) -> Option<Template> {
        let (bound, query) = (self.bound, block.query?);
        let (select, Limit::Rows { offset, count }) = (query.select()?, query.tail.limit?) else {
            return None;
        };
        let keeps_every_row =
            !query.is_grouped() && !query.has_windows() && !select.is_distinct && select.having.is_none();
        (keeps_every_row && select.calc_found_rows.is_none()).then_some(())?;
        let mut keys = Vec::new();
        for key in &query.tail.order {
            let (_, output) = bound.resolve_key(query, &key.expr)?;
            let is_usable = match output {
                crate::plan::bound::Output::Column(column) => is_at_hand(column),
                crate::plan::bound::Output::Expr(expr) => {
                    let is_known =
                        |(_, reference)| matches!(reference, Reference::Column(column) if is_at_hand(column));
                    expr.bare().kind != ExprKind::Literal
                        && bound.references_in(expr.span).all(is_known)
                        && !expr.has(&|part| part.query.is_some())
                        && self.effects.is_repeatable(expr)
                }
            };
            is_usable.then_some(())?;
            keys.push(read::output_template(bound, self.physical, output).then(if key.is_descending {
                "DESC"
            } else {
                ""
            }));
        }
        let order = if keys.is_empty() {
            Template::default()
        } else {
            Template::of("ORDER BY").then(Template::joined(keys, ","))
        };
        Some(order.then("LIMIT").then(Piece::RowsNeeded { offset, count }))
    }
}
