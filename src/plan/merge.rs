//! Queries that every shard runs whole, and whose results the proxy only has to merge.

use super::bound::{Bound, Output};
use super::locality::{Locality, Rows};
use super::read::output_template;
use super::{Edits, Effects, Template, Unit, effects};
use crate::sql::Span;
use crate::sql::tree::{Expr, ExprKind, Limit, OrderItem, Query, Select};

#[derive(Debug)]
pub struct Merge {
    pub unit: Unit,
    /// Up to the end of the select list, where hidden columns can be added.
    pub head: Template,
    /// From there to the end of ORDER BY.
    pub body: Template,
    pub lock: Template,
    /// The tokens of the FROM and WHERE clauses, which a shard gets once and unchanged in order.
    pub filter: Span,
    /// Each shard returns its rows in this order.
    pub keys: Vec<MergeKey>,
    pub combine: Combine,
    pub is_grouped: bool,
    /// The tokens of the offset and the count.
    pub limit: Option<(Option<usize>, usize)>,
    /// For `SQL_CALC_FOUND_ROWS`: a query on the logical tables that counts the rows.
    pub count_all: Option<Template>,
}

#[derive(Debug)]
pub struct MergeKey {
    pub expr: Template,
    /// Its position in the select list, where that is known.
    pub column: Option<usize>,
    pub is_descending: bool,
}

/// What becomes of rows whose keys are equal.
#[derive(Debug)]
pub enum Combine {
    KeepAll,
    KeepFirst,
    /// One fold per column.
    Fold(Vec<Fold>),
}

#[derive(Debug)]
pub enum Fold {
    First,
    Count,
    Sum,
    /// MIN or MAX, with the whole call.
    Extreme {
        call: Template,
        is_max: bool,
    },
    /// With the argument.
    Average(Template),
}

#[derive(Clone, Copy)]
struct Key<'t> {
    item: Option<usize>,
    output: Output<'t>,
    is_descending: bool,
}

struct Planner<'p, 't> {
    bound: &'p Bound<'t>,
    query: &'t Query,
    select: &'t Select,
    edits: &'p Edits,
    effects: &'p Effects,
}

impl Merge {
    pub(super) fn of<'t>(
        bound: &Bound<'t>,
        query: &'t Query,
        edits: &Edits,
        effects: &Effects,
    ) -> Option<Self> {
        let query = query.bare();
        let select = query.select().filter(|select| !select.is_table_statement && !select.has_rollup)?;
        let limit = match query.tail.limit {
            Some(Limit::Other) => return None,
            Some(Limit::Rows { offset, count }) => Some((offset, count)),
            None => None,
        };
        if effects.changes_session() || query.has_windows() {
            return None;
        }
        let rows = Locality(bound).rows(bound.block_of(query), query.span).filter(Rows::is_spread)?;
        let planner = Planner { bound, query, select, edits, effects };
        let (keys, combine, keeps_order_clause) = planner.keys_and_combination(&rows)?;
        let mut edits = edits.clone();
        let mut count_all = None;
        if let Some(option) = select.calc_found_rows {
            let is_plain = !query.is_grouped() && !select.is_distinct && select.having.is_none();
            let logical = effects::logical_edits(bound);
            let count = logical
                .splice(query.with.span)
                .then("SELECT COUNT(*)")
                .then(logical.splice(select.rows_span));
            count_all = Some(is_plain.then_some(count)?);
            edits.replace(Span::token(option), "");
        }
        let has_star_before =
            |item: usize| select.items[..item].iter().any(|each| matches!(each.expr.kind, ExprKind::Star(_)));
        let keys: Vec<MergeKey> = (keys.iter())
            .map(|key| MergeKey {
                expr: output_template(bound, &edits, key.output),
                column: key.item.filter(|&item| !has_star_before(item)),
                is_descending: key.is_descending,
            })
            .collect();
        let mut body = edits.splice(Span::new(select.items_span.end, select.span.end));
        if keeps_order_clause {
            body.push(edits.splice(query.tail.order_span));
        } else if !keys.is_empty() {
            body.push(
                Template::of("ORDER BY").then(Template::joined(keys.iter().map(MergeKey::order_entry), ",")),
            );
        }
        Some(Self {
            unit: Locality(bound).unit(&rows, query.span)?,
            head: edits.splice(Span::new(query.span.start, select.items_span.end)),
            body,
            lock: edits.splice(query.tail.lock),
            filter: select.rows_span,
            keys,
            combine,
            is_grouped: query.is_grouped(),
            limit,
            count_all,
        })
    }
}

impl MergeKey {
    fn order_entry(&self) -> Template {
        let entry = self.column.map_or_else(|| self.expr.clone(), |column| (column + 1).to_string().into());
        entry.then(if self.is_descending { "DESC" } else { "" })
    }
}

impl<'t> Planner<'_, 't> {
    /// Also tells whether the keys are just those of the statement's own ORDER BY.
    fn keys_and_combination(&self, rows: &Rows) -> Option<(Vec<Key<'t>>, Combine, bool)> {
        let locality = Locality(self.bound);
        let (order, group) = (self.resolve(&self.query.tail.order)?, self.resolve(&self.select.group));
        // MariaDB garbles the averages of distinct groups once a hidden column computes with an aggregate.
        (!self.select.is_distinct || !self.query.is_grouped()).then_some(())?;
        let is_distinct = self.select.is_distinct && !locality.has_distinct_outputs(self.query, rows);
        if self.query.is_grouped() && !locality.has_local_groups(self.query, rows) {
            self.select.having.is_none().then_some(())?;
            let folds = self.select.items.iter().map(|item| self.fold(&item.expr)).collect::<Option<_>>()?;
            return Some((self.led_by(order, group?)?, Combine::Fold(folds), false));
        }
        if is_distinct {
            let key = |(item, output)| Key { item, output, is_descending: false };
            let outputs: Vec<Key<'t>> = self.bound.outputs(self.query)?.into_iter().map(key).collect();
            let is_usable = |key: &Key<'t>| key.item.is_some() && self.is_repeatable(key.output);
            outputs.iter().all(is_usable).then_some(())?;
            return Some((self.led_by(order, outputs)?, Combine::KeepFirst, false));
        }
        // MariaDB and MySQL 5.7 return groups in order.
        let sorts_groups =
            self.bound.source.dialect.is_mariadb || self.bound.source.dialect.version_id < 80000;
        if order.is_empty() && sorts_groups && !self.select.group.is_empty() {
            return Some((group?, Combine::KeepAll, false));
        }
        // A hidden column that is not a function of the others would change what is distinct.
        (!self.select.is_distinct || order.iter().all(|key| key.item.is_some())).then_some((
            order,
            Combine::KeepAll,
            true,
        ))
    }

    fn resolve(&self, keys: &'t [OrderItem]) -> Option<Vec<Key<'t>>> {
        let resolve = |key: &'t OrderItem| {
            let (item, output) = self.bound.resolve_key(self.query, &key.expr)?;
            // Anywhere but in the select list, a literal could be read as a position.
            let is_stray_literal = item.is_none() && key.expr.bare().kind == ExprKind::Literal;
            let is_usable = self.is_repeatable(output)
                && (!is_stray_literal || self.bound.source.is_word(key.expr.span.start, "null"));
            is_usable.then_some(Key { item, output, is_descending: key.is_descending })
        };
        let is_null = |key: &&OrderItem| {
            keys.len() == 1
                && std::ptr::eq(keys, &self.query.tail.order[..])
                && self.bound.source.span_text(key.expr.span).eq_ignore_ascii_case(b"null")
        };
        keys.iter().filter(|key| !is_null(key)).map(resolve).collect()
    }

    fn is_repeatable(&self, output: Output<'_>) -> bool {
        // A variable's type can change from one execution of the plan to the next.
        let is_stable = |expr: &Expr| !expr.has(&|part| matches!(part.kind, ExprKind::UserVariable(_)));
        match output {
            Output::Expr(expr) => self.effects.is_repeatable(expr) && is_stable(expr),
            Output::Column(_) => true,
        }
    }

    /// `keys` rearranged to start with `order`, if that has no others.
    fn led_by(&self, mut order: Vec<Key<'t>>, keys: Vec<Key<'t>>) -> Option<Vec<Key<'t>>> {
        let is_same = |a: &Key<'t>, b: &Key<'t>| {
            let column = self.bound.output_column(a.output);
            a.item.is_some() && a.item == b.item
                || column.is_some() && column == self.bound.output_column(b.output)
        };
        order.iter().all(|lead| keys.iter().any(|key| is_same(lead, key))).then_some(())?;
        let rest: Vec<Key<'t>> =
            keys.into_iter().filter(|key| !order.iter().any(|lead| is_same(lead, key))).collect();
        order.extend(rest);
        // Without a position, an unqualified name in the new ORDER BY could mean an alias.
        let is_safe = |key: &Key<'t>| {
            key.item.is_some()
                || self.select.items.iter().all(|item| !self.is_alias_of(item.alias.as_deref(), key.output))
        };
        order.iter().all(is_safe).then_some(order)
    }

    fn is_alias_of(&self, alias: Option<&str>, output: Output<'_>) -> bool {
        let name = self.bound.output_column(output).map(|column| self.bound.column_name(column));
        alias.zip(name).is_some_and(|(alias, name)| super::bound::same_name(alias, name))
    }

    fn fold(&self, item: &Expr) -> Option<Fold> {
        let item = item.bare();
        if !self.is_repeatable(Output::Expr(item)) || item.has(&|part| part.query.is_some()) {
            return None;
        }
        let Some(call) = item.call().filter(|_| item.is_aggregate()) else {
            // Without groups, a shard with no rows would offer NULL for a column.
            let is_constant = self.bound.references_in(item.span).next().is_none();
            let is_plain = !item.has(&Expr::is_aggregate) && !matches!(item.kind, ExprKind::Star(_));
            return (is_plain && (is_constant || !self.select.group.is_empty())).then_some(Fold::First);
        };
        let adds_exactly = !self.bound.has_operation(self.query.span, |part| part.kind == ExprKind::Division);
        Some(match (call.name.as_str(), &item.args[..]) {
            (name @ ("min" | "max"), _) => {
                Fold::Extreme { call: self.edits.splice(item.span), is_max: name == "max" }
            }
            _ if call.is_distinct => return None,
            ("count", _) => Fold::Count,
            ("sum", _) if adds_exactly => Fold::Sum,
            ("avg", [argument]) if adds_exactly => Fold::Average(self.edits.splice(argument.span)),
            _ => return None,
        })
    }
}
