//! Staging a whole block: the shards join and filter its tables, and aggregate where they can.
//!
//! ```text
//! SELECT YEAR(d), AVG(x) FROM a JOIN b ... GROUP BY YEAR(d)
//!   shards:  SELECT d, SUM(x), COUNT(x) FROM a JOIN b ... GROUP BY YEAR(d)
//!   finish:  SELECT YEAR(d), SUM(s) / SUM(c) FROM stage GROUP BY YEAR(d)
//! ```
//! Each partial group brings the columns of one of its rows, so the finish finds the same groups again.

use super::columns::Lifted;
use super::{Planner, Stage};
use crate::catalog::ColumnKind;
use crate::plan::bound::{Block, Origin, Output, Reference};
use crate::plan::locality::{Locality, Rows};
use crate::plan::{Template, read};
use crate::sql::Span;
use crate::sql::tree::{Body, Expr, ExprKind, Query, Select};

/// How the shards group their rows, and which aggregates they start.
struct Partial<'t> {
    keys: Vec<Output<'t>>,
    aggregates: Vec<&'t Expr>,
}

/// A stage has neither its table's full-text index nor its defaults.
pub(super) fn needs_its_table(expr: &Expr) -> bool {
    expr.call().is_some_and(|call| ["match", "default"].contains(&call.name.as_str()))
}

/// The expressions of a query's outputs for which `test` holds, but none inside another.
fn outermost(query: &Query, test: impl Fn(&Expr) -> bool) -> Vec<&Expr> {
    let mut found = Vec::new();
    for output in query.outputs() {
        output.walk(&mut |expr| {
            found.extend(test(expr).then_some(expr));
            !test(expr)
        });
    }
    found
}

impl<'t> Planner<'_, 't> {
    /// Stages the block as one unit, if that is possible and saves work.
    pub(super) fn lift(&mut self, block: &Block<'t>) -> Option<()> {
        let (bound, query) = (self.bound, block.query?);
        let select = query.select().filter(|select| select.from.is_some() && !select.is_table_statement)?;
        let rows = Locality(bound).rows(block, select.rows_span)?;
        let unit = Locality(bound).unit(&rows, select.rows_span)?;
        bound.outputs(query).filter(|_| self.can_lift(block, query, select))?;
        let (partial, matches) = (self.partial(query, select), outermost(query, needs_its_table));
        let is_one_table = matches!(block.sources[..], [only] if bound.at(only).table().is_some());
        let has_subquery = block.subqueries.iter().any(|each| select.rows_span.holds(each.span.start));
        if is_one_table && partial.is_none() && matches.is_empty() && !has_subquery {
            return None;
        }
        let mut lifted = Lifted::new(self.stages.len());
        for aggregate in partial.iter().flat_map(|partial| &partial.aggregates) {
            self.split_aggregate(aggregate, &mut lifted);
        }
        for found in matches {
            if !lifted.replaced.iter().any(|span| span.holds(found.span.start)) {
                let name = lifted.add(self.physical.splice(found.span));
                self.finish.replace(found.span, name);
                lifted.replaced.push(found.span);
            }
        }
        self.pushed[select.rows_span.range()].fill(true);
        self.lift_columns(block, &block.sources, &mut lifted);
        self.expand_stars(block, &[lifted.index]);
        let top_rows = self.top_rows(block, |column| block.sources.contains(&column.source));
        let tables = bound.tables_in(select.rows_span);
        let conditions: Vec<&Expr> = block.conditions.iter().map(|condition| condition.expr).collect();
        let estimated_rows = tables.iter().map(|&table| self.estimate(table, &conditions)).min()?;
        let implied: Vec<Template> =
            block.sources.iter().flat_map(|&source| self.filters_from_outside(source)).collect();
        let (from, filter) = match &select.filter {
            Some(filter) => (
                Span::new(select.rows_span.start, filter.span.start - 1),
                self.physical.splice(filter.span).parenthesized(),
            ),
            None => (select.rows_span, "TRUE".into()),
        };
        let having = partial.as_ref().and_then(|partial| self.local_having(query, partial, &rows));
        let estimated_rows = estimated_rows / if having.is_some() { 100 } else { 1 };
        let (index, place) = (lifted.index, lifted.place());
        let stage = Stage {
            unit,
            columns: lifted.columns,
            table_rows: tables.iter().map(|&table| self.table_rows(table)).min()?,
            is_brief: partial.is_none() && matches!(tables[..], [only] if self.is_brief(only)),
            is_filtered: select.filter.is_some()
                || !implied.is_empty()
                || top_rows.is_some()
                || having.is_some(),
            rows: (self.physical.splice(from).then("WHERE"))
                .then(Template::joined([filter].into_iter().chain(implied), "AND")),
            estimated_rows: if top_rows.is_some() { 10 } else { estimated_rows },
            tail: partial
                .map(|partial| self.grouping(&partial, having))
                .or(top_rows)
                .unwrap_or_default()
                .then(self.take_lock(block)),
            narrowings: Vec::new(),
            copies: 1,
            span: select.rows_span,
        };
        self.finish.replace(select.rows_span, Template::of("FROM").then(place));
        self.table_stages.extend(block.sources.iter().map(|&source| (source, index)));
        self.stages.push(stage);
        Some(())
    }

    fn can_lift(&self, block: &Block<'t>, query: &'t Query, select: &Select) -> bool {
        let bound = self.bound;
        let is_own = |(_, reference)| matches!(reference, Reference::Column(column) if block.sources.contains(&column.source));
        // Such an aggregate may belong to this block, although it is written in a subquery.
        let has_foreign_aggregate = (block.subqueries.iter().filter_map(|each| each.query.as_ref()))
            .filter(|inner| !select.rows_span.holds(inner.span.start))
            .any(|inner| {
                bound.has_operation(inner.span, |each| {
                    each.is_aggregate() && bound.references_in(each.span).any(is_own)
                })
            });
        // A quotient keeps hidden digits on its way out of a derived table, but not in a stage.
        let divides = |each: &Expr| {
            each.kind == ExprKind::Division || each.call().is_some_and(|call| call.name == "avg")
        };
        let has_inexact_column = block.sources.iter().any(|&source| match bound.at(source).origin {
            Origin::Derived(inner) => bound.has_operation(inner.span, divides),
            _ => false,
        });
        bound.stands_alone(select.rows_span)
            && !has_foreign_aggregate
            && !has_inexact_column
            && bound.references_in(query.span).all(|(_, reference)| reference != Reference::Unknown)
            && !(self.effects.changes_session()
                && bound.has_operation(select.rows_span, |each| self.effects.is_unrepeatable_itself(each)))
    }

    fn partial(&self, query: &'t Query, select: &'t Select) -> Option<Partial<'t>> {
        let bound = self.bound;
        let mut partial = Partial { keys: Vec::new(), aggregates: Vec::new() };
        if query.is_grouped() {
            for key in &select.group {
                partial.keys.push(bound.resolve_key(query, &key.expr)?.1);
            }
        } else {
            let outputs = bound
                .outputs(query)
                .filter(|_| select.is_distinct && !query.has_windows() && select.having.is_none())?;
            partial.keys.extend(outputs.into_iter().map(|(_, output)| output));
        }
        for aggregate in outermost(query, Expr::is_aggregate) {
            let call = aggregate.call()?;
            let is_bits = |argument: &Expr| {
                let base = bound.column(argument).and_then(|column| bound.base_column(column));
                base.is_some_and(|(table, index)| {
                    matches!(table.columns[index].kind, ColumnKind::Bit | ColumnKind::Json)
                })
            };
            let divides = aggregate.has(&|part| part.kind == ExprKind::Division);
            match call.name.as_str() {
                "grouping" => {}
                "count" | "avg" if !call.is_distinct && self.loses_computed_aggregates(query) => return None,
                "min" | "max" if !aggregate.args.iter().any(is_bits) && !divides => {
                    partial.aggregates.push(aggregate)
                }
                "count" | "sum" | "avg" if call.is_distinct => {
                    partial.keys.extend(aggregate.args.iter().map(Output::Expr))
                }
                "count" | "bit_and" | "bit_or" | "bit_xor" => partial.aggregates.push(aggregate),
                "sum" | "avg" if !divides && aggregate.args.len() == 1 => partial.aggregates.push(aggregate),
                _ => return None,
            }
        }
        let is_own = |(_, reference)| matches!(reference, Reference::Column(column) if select.rows_span.holds(bound.at(column.source).tree.span.start));
        let is_pushable = |expr: &Expr| {
            self.effects.is_repeatable(expr)
                && !expr.has(&|part| part.query.is_some())
                && bound.references_in(expr.span).all(is_own)
        };
        let is_key = |key: &Output<'_>| match key {
            Output::Expr(expr) => {
                is_pushable(expr)
                    && !expr.has(&Expr::is_aggregate)
                    && expr.call().is_none_or(|call| !["rollup", "cube"].contains(&call.name.as_str()))
            }
            Output::Column(_) => true,
        };
        // A constant groups nothing, and would be read as a position.
        partial
            .keys
            .retain(|key| !matches!(key, Output::Expr(expr) if expr.bare().kind == ExprKind::Literal));
        (partial.keys.iter().all(is_key) && partial.aggregates.iter().copied().all(is_pushable))
            .then_some(partial)
    }

    /// MySQL 8 reads an aggregate inside an expression as NULL if the query is a sorted operand of UNION ALL.
    /// Under DISTINCT, both flavours can lose groups or garble them.
    fn loses_computed_aggregates(&self, query: &Query) -> bool {
        let is_its_union = |outer: &Query| {
            matches!(&outer.body, Body::Compound(operands)
                if operands.len() > 1 && operands.iter().any(|operand| operand.bare().span == query.span))
        };
        query.select().is_some_and(|select| select.is_distinct)
            || !self.bound.source.dialect.is_mariadb
                && !query.tail.order.is_empty()
                && self.bound.blocks.iter().filter_map(|block| block.query).any(is_its_union)
    }

    /// The HAVING clause, if each shard has whole groups to test with it.
    fn local_having(&self, query: &'t Query, partial: &Partial<'t>, rows: &Rows) -> Option<Template> {
        let (bound, select) = (self.bound, query.select()?);
        let having = select.having.as_ref()?;
        let mut is_about_aggregates = true;
        having.walk(&mut |part| {
            let is_partial = partial.aggregates.iter().any(|aggregate| aggregate.span == part.span);
            is_about_aggregates &= is_partial
                || !(part.is_aggregate()
                    || part.query.is_some()
                    || matches!(part.kind, ExprKind::Column { .. }));
            !is_partial
        });
        let is_split_further =
            bound.has_operation(query.span, |each| each.call().is_some_and(|call| call.is_distinct));
        let is_local = Locality(bound).has_local_groups(query, rows) && !is_split_further;
        (is_local && is_about_aggregates && self.effects.is_repeatable(having))
            .then(|| Template::of("HAVING").then(self.physical.splice(having.span)))
    }

    fn grouping(&self, partial: &Partial<'t>, having: Option<Template>) -> Template {
        let keys = partial.keys.iter().map(|&key| read::output_template(self.bound, self.physical, key));
        match (partial.keys.is_empty(), partial.aggregates.is_empty()) {
            (false, _) => Template::of("GROUP BY")
                .then(Template::joined(keys, ","))
                .then(having.unwrap_or_default())
                .then("ORDER BY NULL"),
            // A shard without rows must not offer a row of NULLs.
            (true, false) => "HAVING COUNT(*) > 0".into(),
            (true, true) => "LIMIT 1".into(),
        }
    }

    fn split_aggregate(&mut self, aggregate: &Expr, lifted: &mut Lifted) {
        let name = aggregate.call().expect("an aggregate is a call").name.to_uppercase();
        let finish = if name == "AVG" {
            let argument = self.physical.splice(aggregate.args[0].span);
            let [sum, count] = ["SUM(", "COUNT("]
                .map(|call| lifted.add(Template::of(call).then(argument.clone()).then(")")));
            format!("(SUM({sum}) / SUM({count}))")
        } else {
            let partial = lifted.add(self.physical.splice(aggregate.span));
            if name == "COUNT" {
                format!("CAST(COALESCE(SUM({partial}), 0) AS SIGNED)")
            } else {
                format!("{name}({partial})")
            }
        };
        self.finish.replace(aggregate.span, finish);
        lifted.replaced.push(aggregate.span);
    }
}
