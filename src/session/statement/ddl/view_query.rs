//! From the query of a CREATE VIEW to the text that is kept: one that means the same in any session.

use std::collections::HashSet;

use super::Interpreter;
use crate::catalog::{View, ViewColumn};
use crate::config::Schema;
use crate::execute::NO_LIMIT;
use crate::plan::{Edits, Template};
use crate::sql::literal::{qualified, quote_name};
use crate::sql::tree::{ExprKind, Item, Statement};
use crate::sql::{self, Dialect, Kind, Scan, Scanned, Span};
use crate::wire::{ErrorKind, Result, SqlError};

const MAX_NAME_CHARS: usize = 64;

impl Interpreter {
    /// `titles` is the view's column list.
    pub(super) async fn checked_view(
        &mut self,
        schema: &Schema,
        name: &str,
        titles: Option<Vec<String>>,
        query: &[u8],
    ) -> Result<View> {
        let (mut scan, dialect) = (Scan::default(), self.executor.state.variables.dialect);
        let source = scan.run(query, &dialect, 0);
        let Statement::Query(tree) = sql::parse(&source)? else { return Err(source.syntax_error(0)) };
        let is_variable = |token| {
            matches!(source.kind(token), Some(Kind::UserVariable | Kind::SystemPrefix | Kind::Parameter))
        };
        if source.all().range().any(is_variable) {
            return Err(SqlError::new(
                ErrorKind::ER_VIEW_SELECT_VARIABLE,
                "View's SELECT contains a variable or parameter",
            ));
        }
        let items = tree.first_select().map_or(&[][..], |select| &select.items);
        let mut aliases = inner_aliases(&source, items, titles.is_some());
        // MariaDB drops the order of a derived table that has no LIMIT, and keeps a view's.
        let keeps_order =
            !tree.tail.order.is_empty() && tree.tail.limit.is_none() && tree.tail.lock.is_empty();
        let ending = if keeps_order { NO_LIMIT } else { "" };
        let columns = self
            .executor
            .result_columns(&render(&source, &Edits::default(), items, &aliases, ending))
            .await?;
        let mut columns: Vec<ViewColumn> = columns.into_iter().map(|each| each.column).collect();

        // The view keeps the columns that a star stands for today.
        let mut needs_list = titles.is_some() || items.iter().any(is_star);
        let titles = titles.unwrap_or_else(|| columns.iter().map(|column| column.name.clone()).collect());
        check_titles(&titles, columns.len())?;
        let rename = |(column, title): (&mut ViewColumn, String)| {
            format!(
                "{} AS {}",
                quote_name(&std::mem::replace(&mut column.name, title)),
                quote_name(&column.name)
            )
        };
        let list: Vec<String> = columns.iter_mut().zip(titles).map(rename).collect();
        let mut edits = self.table_edits(&source, schema).await?;
        let is_updatable = tree.bare().as_projection().is_some();
        if is_updatable && needs_list {
            // No clause can refer to the items' names, so they change in place.
            let (stars, mut next) = (items.iter().filter(|item| is_star(item)).count(), 0);
            for (item, alias) in items.iter().zip(&mut aliases) {
                let width = if is_star(item) { (columns.len() + stars - items.len()) / stars } else { 1 };
                match is_star(item) {
                    true => edits.replace(item.span, list[next..next + width].join(", ")),
                    false => *alias = Some(columns[next].name.clone()),
                }
                next += width;
            }
            needs_list = false;
        }
        let query =
            sql::translate(&render(&source, &edits, items, &aliases, ending), &dialect, &Dialect::default())?;
        let mut query = String::from_utf8_lossy(&query).into_owned();
        if needs_list {
            query = format!("SELECT {} FROM ({query}) AS {}", list.join(", "), quote_name(name));
        }
        Ok(View {
            name: name.to_owned(),
            query,
            columns,
            definer: self.executor.state.user.name.clone(),
            is_updatable,
        })
    }

    /// Qualifies the tables of other schemas, and only those, so that a dump restores under any name.
    async fn table_edits(&self, source: &Scanned<'_>, schema: &Schema) -> Result<Edits> {
        let mut edits = Edits::default();
        for each in self.executor.references(source, None).await?.0.tables {
            let (name, is_own) = (&each.name.name, each.table.schema.name == schema.name);
            let full_name = qualified(&each.table.schema.name, name);
            if self.executor.state.temporary.holds(&each.table) {
                let message = format!("View's SELECT refers to a temporary table '{name}'");
                return Err(SqlError::new(ErrorKind::ER_VIEW_SELECT_TMPTABLE, message));
            }
            // The schema can be what tells a table from a common table expression.
            if !is_own || !source.all().range().any(|token| source.is_word(token, "with")) {
                let spelt = if is_own { quote_name(name) } else { full_name };
                let long =
                    each.qualifiers.iter().filter(|span| span.end > span.start + 1 && each.alias.is_none());
                long.chain([&each.name.span]).for_each(|&span| edits.replace(span, spelt.as_str()));
            }
        }
        Ok(edits)
    }
}

pub fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && !name.ends_with(' ')
}

fn is_star(item: &Item) -> bool {
    matches!(item.expr.kind, ExprKind::Star(_))
}

fn check_titles(titles: &[String], columns: usize) -> Result<()> {
    if titles.len() != columns {
        let message = "View's SELECT and view's field list have different column counts";
        return Err(SqlError::new(ErrorKind::ER_VIEW_WRONG_LIST, message));
    }
    let mut seen = HashSet::new();
    titles.iter().find(|title| !seen.insert(title.to_lowercase())).map_or(Ok(()), |title| {
        Err(SqlError::new(ErrorKind::ER_DUP_FIELDNAME, format!("Duplicate column name '{title}'")))
    })
}

/// A name for each item that would take it from its text. With a column list, the items' own names may repeat.
fn inner_aliases(source: &Scanned<'_>, items: &[Item], has_list: bool) -> Vec<Option<String>> {
    let mut seen = HashSet::new();
    let alias = |(position, item): (usize, &Item)| {
        let is_string = item.span.range().len() == 1 && source.kind(item.span.start) == Some(Kind::String);
        let text = match &item.expr.bare().kind {
            _ if item.alias.is_some() || is_star(item) => return None,
            ExprKind::Column { name, .. } if seen.insert(name.to_lowercase()) || !has_list => return None,
            _ if has_list => String::new(),
            _ if is_string => source.name(item.span.start),
            _ => source.dialect.charset.decode(source.span_text(item.span)).into_owned(),
        };
        Some(if is_valid_name(&text) { text } else { format!("Name_exp_{position}") })
    };
    (1..).zip(items).map(alias).collect()
}

fn render(
    source: &Scanned<'_>,
    edits: &Edits,
    items: &[Item],
    aliases: &[Option<String>],
    ending: &str,
) -> Vec<u8> {
    let (mut template, mut copied, mut sql) = (Template::default(), 0, Vec::new());
    for (item, alias) in items.iter().zip(aliases).filter_map(|(item, alias)| Some((item, alias.as_ref()?))) {
        template.push(
            edits.splice(Span::new(copied, item.expr.span.end)).then(format!("AS {}", quote_name(alias))),
        );
        copied = item.span.end;
    }
    template.then(edits.splice(Span::new(copied, source.tokens.len()))).then(ending).render(
        source,
        &mut sql,
        |_, _| {},
    );
    sql
}
