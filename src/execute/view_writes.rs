//! A write through a view of one table, as a write to that table.

use super::{Executor, check_privileges};
use crate::catalog::View;
use crate::config::{Dml, Schema};
use crate::plan::{Edits, Hole, TableReference, Template};
use crate::sql::literal::{qualified, quote_name};
use crate::sql::tree::{Expr, ExprKind, From, Statement};
use crate::sql::{self, Dialect, Scan, Scanned, Span};
use crate::wire::{ErrorKind, Result, SqlError};

/// What a view is made of. Its expressions name the table's columns without a qualifier.
struct Target {
    table: String,
    /// For each column of the view: its expression, and whether that is just a column.
    columns: Vec<(Vec<u8>, bool)>,
    filter: Option<Vec<u8>>,
}

fn columns_in<'t>(exprs: impl IntoIterator<Item = &'t Expr>) -> Vec<&'t Expr> {
    let mut columns = Vec::new();
    for expr in exprs {
        expr.walk(&mut |part| {
            columns.extend(matches!(part.kind, ExprKind::Column { .. }).then_some(part));
            true
        });
    }
    columns
}

fn not_updatable(view: &View, statement: &Statement) -> SqlError {
    let (code, what) = match statement {
        Statement::Insert(_) => (ErrorKind::ER_NON_INSERTABLE_TABLE, "insertable-into"),
        _ => (ErrorKind::ER_NON_UPDATABLE_TABLE, "updatable"),
    };
    SqlError::new(
        code,
        format!("The view {} is not {what} by this statement; write to its tables", view.name),
    )
}

impl Executor {
    pub(super) async fn write_through(
        &mut self,
        source: &Scanned<'_>,
        reference: &TableReference,
        schema: &Schema,
        view: &View,
    ) -> Result<Vec<u8>> {
        let statement = sql::parse(source)?;
        let refusal = || not_updatable(view, &statement);
        // This finds views that contain themselves.
        self.view_query(schema, view).await?;
        let target = self
            .target_of(schema, view)
            .await?
            .filter(|_| !reference.is_used_in_subquery)
            .ok_or_else(refusal)?;
        let (mut assigned, mut read, mut row_alias) = (Vec::new(), Vec::new(), None);
        let (assignments, needed) = match &statement {
            Statement::Insert(insert)
                if insert.returning.is_empty() && target.columns.iter().all(|(_, is_plain)| *is_plain) =>
            {
                assigned.extend(insert.columns.iter().flatten());
                if let sql::tree::InsertRows::Expressions(rows) = &insert.rows {
                    read.extend(rows.iter().flatten());
                }
                row_alias = insert.row_alias.as_ref();
                (
                    &insert.on_duplicate,
                    Dml {
                        insert: true,
                        update: !insert.on_duplicate.is_empty(),
                        delete: insert.is_replace,
                        ..Dml::READ
                    },
                )
            }
            Statement::Change(change)
                if matches!(change.from, From::Source(_))
                    && change.targets.is_empty()
                    && change.returning.is_empty() =>
            {
                read.extend(change.filter.iter().chain(change.tail.order.iter().map(|key| &key.expr)));
                (
                    &change.assignments,
                    Dml { update: !change.is_delete, delete: change.is_delete, ..Dml::READ },
                )
            }
            _ => return Err(refusal()),
        };
        check_privileges(&self.engine, &self.state, schema, &view.name, needed)?;
        assigned.extend(assignments.iter().map(|each| &each.column));
        read.extend(assignments.iter().map(|each| &each.value));
        let (mut edits, own_name) =
            (Edits::default(), reference.alias.as_ref().unwrap_or(&reference.name.name));
        for (expr, is_assigned) in [(assigned, true), (read, false)]
            .into_iter()
            .flat_map(|(all, is)| columns_in(all).into_iter().map(move |it| (it, is)))
        {
            let ExprKind::Column { table, name } = &expr.kind else { continue };
            let span = match table {
                Some(table) if Some(&table.name) == row_alias => Span::token(expr.span.end - 1),
                Some(table) if !table.name.eq_ignore_ascii_case(own_name) => continue,
                _ => expr.span,
            };
            let unknown = || {
                SqlError::new(
                    ErrorKind::ER_BAD_FIELD_ERROR,
                    format!("Unknown column '{name}' in view '{}'", view.name),
                )
            };
            let column = reference.table.column(name).ok_or_else(unknown)?;
            if is_assigned && !target.columns[column].1 {
                return Err(SqlError::new(
                    ErrorKind::ER_NONUPDATEABLE_COLUMN,
                    format!("Column '{name}' is not updatable"),
                ));
            }
            edits.replace(span, Hole::Slot(column));
        }
        let (mut table, filter) = (Template::of(target.table.as_str()), Hole::Slot(target.columns.len()));
        if matches!(&statement, Statement::Insert(insert) if insert.columns.is_none()) {
            table.push(
                Template::joined((0..target.columns.len()).map(|column| Hole::Slot(column).into()), ",")
                    .parenthesized(),
            );
        }
        edits.replace(reference.span, table);
        let around = |span: Span, middle: Template| {
            edits
                .splice(Span::new(0, span.start))
                .then(middle)
                .then(edits.splice(Span::new(span.end, source.tokens.len())))
        };
        let template = match &statement {
            Statement::Change(change) if target.filter.is_some() => match &change.filter {
                Some(own) => around(
                    own.span,
                    Template::of(filter).then("AND").then(edits.splice(own.span).parenthesized()),
                ),
                None => {
                    let end =
                        change.assignments.last().map_or(reference.span.end, |last| last.value.span.end);
                    around(Span::new(end, end), Template::of("WHERE").then(filter))
                }
            },
            _ => edits.splice(source.all()),
        };
        let (slots, mut sql) = (
            Vec::from_iter(target.columns.into_iter().map(|(text, _)| text).chain(target.filter)),
            Vec::new(),
        );
        template.render(source, &mut sql, |hole, sql| {
            if let Hole::Slot(slot) = hole {
                sql.extend_from_slice(&slots[slot]);
            }
        });
        Ok(sql)
    }

    /// `None` unless each row of the view is one row of one table.
    async fn target_of(&self, schema: &Schema, view: &View) -> Result<Option<Target>> {
        let (mut scan, dialect) = (Scan::default(), self.state.variables.dialect);
        let text = sql::translate(view.query.as_bytes(), &Dialect::default(), &dialect)?;
        let source = scan.run(&text, &dialect, 0);
        let Statement::Query(query) = sql::parse(&source)? else { return Ok(None) };
        let Some((select, from)) = query.bare().as_projection() else { return Ok(None) };
        let (references, _) = self.references(&source, Some(schema)).await?;
        let is_shadowed = references.tables.iter().any(|each| self.state.temporary.holds(&each.table));
        let Some(own) = references
            .tables
            .iter()
            .find(|each| each.span == from.span && !each.is_used_in_subquery && !is_shadowed)
        else {
            return Ok(None);
        };
        let (mut edits, name_of) =
            (Edits::default(), |each: &TableReference| qualified(&each.table.schema.name, &each.name.name));
        references.tables.iter().for_each(|each| edits.replace(each.name.span, name_of(each)));
        for column in columns_in(select.items.iter().map(|item| &item.expr).chain(&select.filter)) {
            edits.replace(column.span, quote_name(&source.name(column.span.end - 1)));
        }
        let text = |expr: &Expr| {
            let (template, mut sql) = (edits.splice(expr.bare().span), Vec::new());
            let is_plain = matches!(expr.bare().kind, ExprKind::Column { .. });
            if is_plain { template } else { template.parenthesized() }.render(&source, &mut sql, |_, _| {});
            (sql, is_plain)
        };
        let columns = select.items.iter().map(|item| text(&item.expr)).collect();
        Ok(Some(Target {
            table: name_of(own),
            columns,
            filter: select.filter.as_ref().map(|filter| text(filter).0),
        }))
    }
}
