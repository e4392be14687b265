//! The general way to run an UPDATE or DELETE, whatever shards its rows are on.

use std::borrow::Cow;
use std::collections::HashMap;

use super::assigned::{as_stored, for_storing};
use super::assignment_order::assigns_in_order;
use super::bound::{Bound, ColumnId, Reference};
use super::change::unassigned_stamp;
use super::{Edits, Effects, Hole, SourceId, Template, effects};
use crate::catalog::{ColumnInfo, ColumnKind};
use crate::sql::Span;
use crate::sql::literal::{qualified, quote_name};
use crate::sql::tree::{Assignment, Change, Expr};

/// Each assignment that reads an earlier one repeats its text, so a chain of them can grow quickly.
const MAX_VALUE_PIECES: usize = 20_000;

/// Find and lock the rows with a query, then write each by its key.
#[derive(Debug)]
pub struct Rewrite {
    /// A query on logical tables, less its locking clause.
    pub find: Template,
    /// `UPDATE` or `DELETE FROM`, with the statement's modifiers.
    pub verb: Template,
    pub is_delete: bool,
    pub is_ordered: bool,
    pub is_ignoring: bool,
    /// Whether it has the LIMIT, or the condition on an index, that `sql_safe_updates` asks for.
    pub is_restricted: bool,
    pub targets: Vec<Target>,
    /// The items after RETURNING.
    pub returning: Template,
}

#[derive(Debug)]
pub struct Target {
    pub source: SourceId,
    /// The table's columns that tell its rows apart, each with its cell in the found row.
    pub identity: Vec<(usize, usize)>,
    /// Whether no two rows can be equal in all of `identity`.
    pub is_unique: bool,
    /// The cell that says how many equal rows a found one stands for; it is NULL for an outer join's padding.
    pub copies: Option<usize>,
    pub assignments: Vec<(usize, NewValue)>,
}

#[derive(Debug)]
pub enum NewValue {
    /// A cell of the found row.
    Found(usize),
    /// An expression on the row's own columns.
    Computed(Template),
}

impl Rewrite {
    pub(super) fn of<'t>(
        bound: &Bound<'t>,
        change: &'t Change,
        edits: &Edits,
        effects: &Effects,
        targets: &[SourceId],
    ) -> Result<Self, &'static str> {
        Rewriter { bound, change, edits, effects, cells: Vec::new() }.plan(targets)
    }
}

struct Rewriter<'p, 't> {
    bound: &'p Bound<'t>,
    change: &'t Change,
    edits: &'p Edits,
    effects: &'p Effects,
    /// The select list of the query that finds the rows.
    cells: Vec<Template>,
}

impl Rewriter<'_, '_> {
    fn plan(mut self, targets: &[SourceId]) -> Result<Rewrite, &'static str> {
        let (bound, change) = (self.bound, self.change);
        let mut logical = effects::logical_edits(bound);
        if targets.is_empty() || change.assignments.iter().any(|each| bound.column(&each.column).is_none()) {
            return Err("assigning to something that is not a column of a table");
        }
        let returning = change
            .returning
            .first()
            .map_or(Span::default(), |first| Span::new(first.span.start, bound.source.tokens.len()));
        if !bound.tables_in(returning).is_empty() {
            return Err("a subquery in the RETURNING clause of a write that spans shards");
        }
        let targets =
            targets.iter().map(|&source| self.target(source, &mut logical)).collect::<Result<_, _>>()?;
        let filter =
            change.filter.as_ref().map(|filter| Template::of("WHERE").then(logical.splice(filter.span)));
        let order = self.order_of_one_server(&logical);
        let find = (logical.splice(change.with.span).then("SELECT").then(Template::joined(self.cells, ",")))
            .then("FROM")
            .then(logical.splice(change.from_span))
            .then(filter.unwrap_or_default())
            .then(order)
            .then(change.tail.limit_span);
        Ok(Rewrite {
            find,
            verb: Template::of(change.verb).then(if change.is_delete { "FROM" } else { "" }),
            is_delete: change.is_delete,
            is_ordered: !change.tail.order.is_empty(),
            is_ignoring: change.verb.range().any(|token| bound.source.is_word(token, "ignore")),
            is_restricted: change.tail.limit.is_some() || has_indexed_condition(bound),
            targets,
            returning: self.edits.splice(returning),
        })
    }

    /// Unless told otherwise, a server updates in the order of the primary key, which `id = id - 1` relies on.
    fn order_of_one_server(&self, logical: &Edits) -> Template {
        let (bound, change) = (self.bound, self.change);
        let by_key = || {
            let [only] = bound.write_block().sources[..] else { return None };
            let (source, table) = (bound.at(only), bound.at(only).table()?);
            let name = |&column: &usize| qualified(&source.alias, &table.columns[column].name);
            Some(format!(
                "ORDER BY {}",
                table.row_identity()?.iter().map(name).collect::<Vec<_>>().join(", ")
            ))
        };
        match by_key().filter(|_| !change.is_delete && change.tail.order.is_empty()) {
            Some(order) => order.into(),
            None => logical.splice(change.tail.order_span),
        }
    }

    /// Each cell gets a name, so that none can hide a column from ORDER BY.
    fn select(&mut self, value: Template) -> usize {
        self.cells.push(value.then(format!("AS _mycat_rs_cell{}", self.cells.len())));
        self.cells.len() - 1
    }

    fn target(&mut self, source: SourceId, logical: &mut Edits) -> Result<Target, &'static str> {
        let (bound, change) = (self.bound, self.change);
        let table = bound.at(source).table().expect("only base tables are kept");
        let is_joined = bound.write_block().sources.len() > 1;
        let mut columns =
            table.row_identity().map_or_else(|| (0..table.columns.len()).collect(), <[usize]>::to_vec);
        let copies =
            (is_joined && table.row_identity().is_none()).then(|| self.count_copies(source, logical));
        for column in table.placing_column().into_iter().chain(table.guarded_keys().flatten().copied()) {
            columns.extend((!columns.contains(&column)).then_some(column));
        }
        let alias = quote_name(&bound.at(source).alias);
        let select = |column: usize| {
            (column, self.select(format!("{alias}.{}", quote_name(&table.columns[column].name)).into()))
        };
        let identity = columns.into_iter().map(select).collect();
        let mut assignments: Vec<(usize, NewValue)> = Vec::new();
        // What each assigned column holds by now, where later assignments see that.
        let mut held: HashMap<ColumnId, Option<Template>> = HashMap::new();
        let is_in_order = assigns_in_order(bound, change, source);
        for Assignment { column, value } in &change.assignments {
            let Some(column) = bound.column(column).filter(|column| column.source == source) else {
                continue;
            };
            let (info, is_default) = (
                &table.columns[column.index],
                bound.source.span_text(value.span).eq_ignore_ascii_case(b"default"),
            );
            let selectable = match is_default {
                true => Some(format!("DEFAULT({alias}.{})", quote_name(&info.name)).into()),
                false => self.after(value, &held, logical).map(|sql| for_storing(bound, value, info, sql)),
            };
            // The statement that writes the row assigns in order.
            let is_as_meant =
                |read: usize| is_in_order || assignments.iter().all(|(earlier, _)| *earlier != read);
            let is_own = |(_, reference)| matches!(reference, Reference::Column(read) if read.source == source && is_as_meant(read.index));
            let is_local = bound.references_in(value.span).all(is_own)
                && !value.has(&|part| part.query.is_some())
                && self.effects.is_repeatable(value);
            let is_key = table.moves_by(column.index) || table.is_parent_key(column.index);
            let new_value = if is_default || is_local && !is_key {
                NewValue::Computed(self.unqualified(value))
            } else {
                let obstacle =
                    "an assignment across shards that reads this kind of earlier one; reorder them";
                NewValue::Found(self.select(selectable.clone().ok_or(obstacle)?))
            };
            if is_in_order {
                let is_repeatable =
                    !bound.has_operation(value.span, |part| self.effects.is_unrepeatable_itself(part));
                let stored = selectable.filter(|sql| is_repeatable && sql.piece_count() < MAX_VALUE_PIECES);
                held.insert(column, stored.and_then(|sql| as_stored(sql, info)));
            }
            assignments.push((column.index, new_value));
        }
        let stamp = unassigned_stamp(bound, change, source);
        assignments.extend(stamp.map(|column| (column.index, NewValue::Computed(Hole::Slot(0).into()))));
        Ok(Target { source, identity, is_unique: table.row_identity().is_some(), copies, assignments })
    }

    /// The value on the row as it was, with the columns that have been assigned replaced by what they hold.
    fn after(
        &self,
        value: &Expr,
        held: &HashMap<ColumnId, Option<Template>>,
        logical: &Edits,
    ) -> Option<Template> {
        let mut edits = Cow::Borrowed(logical);
        for (expr, _) in self.bound.references_in(value.span) {
            if let Some(earlier) = self.bound.column(expr).and_then(|column| held.get(&column)) {
                edits.to_mut().replace(expr.span, earlier.clone()?);
            }
        }
        Some(edits.splice(value.span))
    }

    /// A join can repeat a row, which without a key looks like a second, equal row. So equal rows are
    /// counted before the join, which they all meet alike.
    fn count_copies(&mut self, id: SourceId, logical: &mut Edits) -> usize {
        let source = self.bound.at(id);
        let (columns, alias) =
            (&source.table().expect("it is a base table").columns, quote_name(&source.alias));
        let names: Vec<String> = columns.iter().map(|column| quote_name(&column.name)).collect();
        let exact = |column: &ColumnInfo| {
            let is_text =
                matches!(column.kind, ColumnKind::Text { .. } | ColumnKind::Binary | ColumnKind::Json);
            is_text.then(|| format!(", SHA2({}, 256)", quote_name(&column.name)))
        };
        let (names, digests) = (names.join(", "), columns.iter().filter_map(exact).collect::<String>());
        let counted = Template::of(format!("(SELECT {names}, COUNT(*) AS _mycat_rs_copies FROM"))
            .then(source.tree.span)
            .then(format!("GROUP BY {names}{digests} FOR UPDATE) AS {alias}"));
        logical.replace(source.tree.span, counted);
        self.select(format!("{alias}._mycat_rs_copies").into())
    }

    /// The statement that writes a row names one table, and has no alias for it.
    fn unqualified(&self, value: &Expr) -> Template {
        let mut edits = self.edits.clone();
        for (expr, reference) in self.bound.references_in(value.span) {
            if let Reference::Column(column) = reference {
                edits.replace(expr.span, quote_name(self.bound.column_name(column)));
            }
        }
        edits.splice(value.span)
    }
}

fn has_indexed_condition(bound: &Bound<'_>) -> bool {
    let block = bound.write_block();
    let is_indexed = |(_, reference)| {
        matches!(reference, Reference::Column(column) if block.sources.contains(&column.source)
            && bound.at(column.source).table().is_some_and(|table| table.is_indexed(column.index)))
    };
    let mut filters = block.conditions.iter().filter(|condition| condition.on.is_none());
    filters.any(|condition| bound.references_in(condition.expr.span).any(is_indexed))
}
