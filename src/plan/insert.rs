//! The plan of an INSERT or REPLACE.

use std::borrow::Cow;

use super::assigned::{as_stored, for_storing};
use super::bound::{Bound, ColumnId, Reference};
use super::change::{STAMP_COLUMN, stamp_column};
use super::locality::Locality;
use super::{Edits, Effects, Hole, SourceId, Template, effects};
use crate::catalog::TableInfo;
use crate::sql::Span;
use crate::sql::tree::{Assignment, Expr, ExprKind, Insert, InsertRows, Query, Select};
use crate::wire::{ErrorKind, Result, SqlError};

/// Where an upsert that assigns the sharding column leaves the new key, on the backend connection.
pub const NEW_KEY_VARIABLE: &str = "@_mycat_rs_key";

#[derive(Debug)]
pub struct InsertPlan {
    pub target: SourceId,
    /// Up to the column list.
    pub head: Template,
    /// The table's column for each value of a row; `None` if the statement lists none.
    pub columns: Option<Vec<usize>>,
    pub rows: RowSource,
    /// From the end of the rows: any row alias, ON DUPLICATE KEY UPDATE and RETURNING.
    pub tail: Template,
    /// Expressions on logical tables whose values fill the slots of `tail`.
    pub tail_values: Vec<Template>,
    /// How many columns at the end of a [`RowSource::Query`] fill further slots, row by row.
    pub row_slots: usize,
    /// Whether it can change or wait for rows that already exist.
    pub touches_existing_rows: bool,
    pub is_upsert: bool,
    /// It is an upsert that can give a row another shard's key, and `tail` sets [`NEW_KEY_VARIABLE`].
    pub may_move_rows: bool,
    /// The columns to which an upsert gives a value that is neither their old one nor the new row's.
    pub recomputed: Vec<usize>,
    pub returns_rows: bool,
    /// Why it cannot run on a table with several shards.
    pub obstacle: Option<&'static str>,
}

#[derive(Debug)]
pub enum RowSource {
    /// A token of kind `Rows`.
    Literals(usize),
    Cells(Vec<Vec<Cell>>),
    /// A query on logical tables.
    Query(Template),
}

#[derive(Debug)]
pub struct Cell {
    pub value: Template,
    /// Whether it must be turned into a literal before any shard sees it.
    pub needs_evaluation: bool,
}

impl InsertPlan {
    pub(super) fn of<'t>(
        bound: &Bound<'t>,
        insert: &'t Insert,
        edits: &Edits,
        effects: &Effects,
    ) -> Result<Self> {
        let target = bound.source_of(&insert.table);
        let table = bound.at(target).table().expect("the target is a base table");
        let logical = effects::logical_edits(bound);
        let has_copies = table.is_global() && table.shards.len() > 1;
        let columns: Option<Vec<usize>> = insert
            .columns
            .as_ref()
            .map(|names| names.iter().map(|name| column_index(bound, name)).collect())
            .transpose()?;
        let visible: Vec<usize> = bound.at(target).visible_columns().map(|(index, _)| index).collect();
        let for_column =
            |position: usize, value: &Expr| match columns.as_ref().unwrap_or(&visible).get(position) {
                Some(&column) => {
                    for_storing(bound, value, &table.columns[column], logical.splice(value.span))
                }
                None => logical.splice(value.span),
            };
        // Children may be waiting for the value.
        let is_parent_key = |position: usize, value: &Expr| {
            columns
                .as_ref()
                .unwrap_or(&visible)
                .get(position)
                .is_some_and(|&column| table.is_parent_key(column))
                && bound.references_in(value.span).next().is_none()
        };
        let cell = |(position, value): (usize, &Expr)| Cell {
            value: for_column(position, value),
            needs_evaluation: value.kind != ExprKind::Literal
                && (value.has(&|part| part.query.is_some())
                    || is_parent_key(position, value)
                    || (has_copies || effects.changes_session()) && !effects.is_repeatable(value)),
        };
        let mut tail =
            Tail { bound, target, edits: edits.clone(), values: Vec::new(), row_values: Vec::new() };
        let values = insert.on_duplicate.iter().map(|assignment| &assignment.value);
        for value in values.chain(insert.returning.iter().map(|item| &item.expr)) {
            tail.extract_subqueries(value, &logical);
        }
        let tail_span = Span::new(insert.rows_span.end, bound.source.tokens.len());
        let (listed, mut key_reads_its_row) = (columns.as_ref().unwrap_or(&visible), false);
        let mut cells = |row: &Vec<Expr>| {
            let mut cells: Vec<Cell> = row.iter().enumerate().map(cell).collect();
            let key = listed.iter().position(|&column| Some(column) == table.placing_column());
            if let Some(key) = key.filter(|&key| row.get(key).is_some_and(|it| it.kind != ExprKind::Literal))
            {
                match apart_from_row(bound, table, listed, row, key, &logical) {
                    Some(value) => {
                        cells[key].value = for_storing(bound, &row[key], &table.columns[listed[key]], value)
                    }
                    None => key_reads_its_row = true,
                }
            }
            cells
        };
        let rows = match &insert.rows {
            InsertRows::Literals(token) => RowSource::Literals(*token),
            InsertRows::Expressions(rows) => RowSource::Cells(rows.iter().map(&mut cells).collect()),
            InsertRows::Query(query) => {
                // Groups and distinct rows pass through a table that holds only the printed digits.
                let is_direct = |select: &&Select| {
                    select.group.is_empty()
                        && !select.is_distinct
                        && !select.items.iter().any(|item| matches!(item.expr.kind, ExprKind::Star(_)))
                };
                let (items, mut edits) = (
                    query.bare().select().filter(is_direct).map_or(&[][..], |select| &select.items),
                    logical.clone(),
                );
                for (position, item) in
                    items.iter().enumerate().filter(|(_, item)| item.expr.kind != ExprKind::Literal)
                {
                    edits.replace(item.expr.span, for_column(position, &item.expr));
                }
                RowSource::Query(tail.query_with_row_values(query, tail_span, &edits))
            }
        };
        let is_volatile = |each: &Assignment| each.value.has(&Expr::is_volatile);
        let recomputed: Vec<usize> = insert
            .on_duplicate
            .iter()
            .filter_map(|each| recomputed_column(bound, table, insert, each))
            .collect();
        let may_move_rows =
            table.is_spread() && table.placing_column().is_some_and(|key| recomputed.contains(&key));
        let mut sql = tail.stamped(tail_span, &insert.on_duplicate);
        if let Some(index) = table.placing_column().filter(|_| may_move_rows) {
            let key = bound.qualified(ColumnId { source: target, index });
            sql.push(
                Template::of(",")
                    .then(key.clone())
                    .then(format!("= ({NEW_KEY_VARIABLE} :="))
                    .then(key)
                    .then(")"),
            );
        }
        let is_ignoring = (0..insert.table.span.start).any(|token| bound.source.is_word(token, "ignore"));
        let has_slots = table.key.as_ref().is_some_and(|key| key.slot("0").is_some());
        let obstacle = if may_move_rows && (is_ignoring || has_slots || !insert.returning.is_empty()) {
            Some("an upsert that changes the sharding column, with IGNORE, RETURNING or slots; use UPDATE")
        } else if has_copies && insert.on_duplicate.iter().any(is_volatile) {
            Some("random values in ON DUPLICATE KEY UPDATE on a global table; use VALUES(column)")
        } else if key_reads_its_row {
            Some("a sharding column whose value refers to a column of its row that has no constant yet")
        } else if tail.needs_other_shards(tail_span, may_move_rows) {
            Some("a correlated subquery after the rows of an INSERT that spans shards")
        } else {
            None
        };
        Ok(Self {
            target,
            head: edits.splice(Span::new(0, insert.rows_span.start)),
            columns,
            rows,
            tail: sql,
            may_move_rows,
            recomputed,
            row_slots: tail.row_values.len(),
            tail_values: tail.values.into_iter().map(|(_, value)| value).collect(),
            touches_existing_rows: insert.is_replace || !insert.on_duplicate.is_empty(),
            is_upsert: !insert.on_duplicate.is_empty(),
            returns_rows: !insert.returning.is_empty(),
            obstacle,
        })
    }
}

/// Makes the clauses after the rows independent of every table but the target.
struct Tail<'p, 't> {
    bound: &'p Bound<'t>,
    target: SourceId,
    edits: Edits,
    values: Vec<(Span, Template)>,
    row_values: Vec<Span>,
}

impl<'t> Tail<'_, 't> {
    fn extract_subqueries(&mut self, value: &'t Expr, logical: &Edits) {
        value.walk(&mut |part| {
            let is_value = matches!(part.kind, ExprKind::Subquery | ExprKind::Exists)
                && self.bound.stands_alone(part.span);
            if is_value {
                self.edits.replace(part.span, Hole::Slot(self.values.len()));
                self.values.push((part.span, logical.splice(part.span)));
            }
            !is_value
        });
    }

    /// The query, which also selects those of its tables' columns that the tail refers to.
    fn query_with_row_values(&mut self, query: &'t Query, tail: Span, logical: &Edits) -> Template {
        let Some(select) = query.bare().select() else { return logical.splice(query.span) };
        let mut sql = logical.splice(Span::new(query.span.start, select.items_span.end));
        for (expr, reference) in self.bound.references_in(tail) {
            if matches!(reference, Reference::Column(column) if query.span.holds(self.bound.at(column.source).tree.span.start))
            {
                self.edits.replace(expr.span, Hole::Slot(self.values.len() + self.row_values.len()));
                self.row_values.push(expr.span);
                sql.push(Template::of(",").then(expr.span));
            }
        }
        sql.then(logical.splice(Span::new(select.items_span.end, query.span.end)))
    }

    /// The clauses, in which an upsert also renews a global table's stamp.
    fn stamped(&self, tail: Span, assignments: &[Assignment]) -> Template {
        let stamp = self.bound.at(self.target).table().and_then(|table| stamp_column(table));
        let sets_it = |each: &Assignment| self.bound.column(&each.column).map(|column| column.index) == stamp;
        let Some(last) = assignments.last().filter(|_| stamp.is_some() && !assignments.iter().any(sets_it))
        else {
            return self.edits.splice(tail);
        };
        (self.edits.splice(Span::new(tail.start, last.value.span.end)))
            .then(format!(", {STAMP_COLUMN} = VALUES({STAMP_COLUMN})"))
            .then(self.edits.splice(Span::new(last.value.span.end, tail.end)))
    }

    fn needs_other_shards(&self, tail: Span, may_move_rows: bool) -> bool {
        let is_extracted =
            |subquery: &Expr| self.values.iter().any(|(span, _)| span.holds(subquery.span.start));
        let is_answered = |subquery: &&'t Expr| {
            is_extracted(subquery)
                || self.bound.tables_in(subquery.span).is_empty()
                || !may_move_rows && Locality(self.bound).runs_beside(self.target, subquery)
        };
        !self
            .bound
            .write_block()
            .subqueries
            .iter()
            .filter(|each| tail.holds(each.span.start))
            .all(is_answered)
    }
}

/// The value at `position` with the columns of its row that it reads replaced by what they hold.
/// `None` unless each of them was given a constant before it.
fn apart_from_row(
    bound: &Bound<'_>,
    table: &TableInfo,
    columns: &[usize],
    row: &[Expr],
    position: usize,
    logical: &Edits,
) -> Option<Template> {
    let (span, mut edits) = (row[position].span, Cow::Borrowed(logical));
    for (expr, _) in bound.references_in(span) {
        let is_of_row = |column: &ColumnId| !span.holds(bound.at(column.source).tree.span.start);
        let Some(column) = bound.column(expr).filter(is_of_row) else { continue };
        let given = &row[columns[..position].iter().position(|&earlier| earlier == column.index)?];
        let info = &table.columns[column.index];
        let is_constant =
            given.kind == ExprKind::Literal && !bound.source.is_word(given.span.start, "default");
        (is_constant && !info.is_auto_increment).then_some(())?;
        edits.to_mut().replace(expr.span, as_stored(given.span.into(), info)?);
    }
    Some(edits.splice(span))
}

fn column_index(bound: &Bound<'_>, name: &Expr) -> Result<usize> {
    bound.column(name).map(|column| column.index).ok_or_else(|| {
        let name = bound.source.dialect.charset.decode(bound.source.span_text(name.span)).replace('`', "");
        SqlError::new(ErrorKind::ER_BAD_FIELD_ERROR, format!("Unknown column '{name}' in 'field list'"))
    })
}

/// The assigned column, unless it keeps its value or takes that of the new row.
fn recomputed_column(
    bound: &Bound<'_>,
    table: &TableInfo,
    insert: &Insert,
    assignment: &Assignment,
) -> Option<usize> {
    let column = bound.column(&assignment.column)?;
    let mut value = assignment.value.bare();
    if let (Some(call), [argument]) = (value.call(), &value.args[..])
        && ["values", "value", "last_insert_id"].contains(&call.name.as_str())
    {
        value = argument;
    }
    let is_new_value = matches!(&value.kind, ExprKind::Column { table: Some(row), name }
        if insert.row_alias.as_ref() == Some(&row.name) && table.column(name) == Some(column.index));
    (!is_new_value && bound.column(value) != Some(column)).then_some(column.index)
}
