//! Replaces views and system tables by derived tables, which the planner knows what to do with.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::information::{self, is_system_schema};
use super::{Executor, Mode, Sink, access_denied, check_privileges};
use crate::catalog::{TableInfo, View, ViewColumn};
use crate::config::{Dml, Schema};
use crate::plan::{Edits, Hole, References, Stop, TableReference, Tables};
use crate::sql::literal::{qualified, quote_name};
use crate::sql::tree::TableName;
use crate::sql::{self, Dialect, Scan, Scanned};
use crate::wire::{Completion, ErrorKind, Result, SqlError};

/// Views that use others several times grow exponentially.
const MAX_VIEW_USES: usize = 1000;
const MAX_VIEW_DEPTH: usize = 24;

/// A statement without views and system tables.
pub struct Expansion {
    pub sql: Vec<u8>,
    /// About what a dead host has kept out of it.
    pub warnings: Vec<SqlError>,
}

#[derive(Default)]
struct Progress {
    /// The views being expanded, outermost first.
    path: Vec<String>,
    view_uses: usize,
    warnings: Vec<SqlError>,
}

#[derive(Clone)]
pub enum Named {
    Table(Arc<TableInfo>),
    View(Arc<Schema>, Arc<View>),
    System(Arc<TableInfo>),
}

struct Resolved(Vec<(TableName, Named)>);

impl Resolved {
    fn get(&self, name: &TableName) -> Option<&Named> {
        let is_it = |each: &TableName| (&each.schema, &each.name) == (&name.schema, &name.name);
        self.0.iter().find(|(each, _)| is_it(each)).map(|(_, named)| named)
    }
}

impl Tables for Resolved {
    fn table(&mut self, name: &TableName) -> Result<Arc<TableInfo>, Stop> {
        Ok(match self.get(name).ok_or_else(|| Stop::Load(name.clone()))? {
            Named::Table(table) | Named::System(table) => table.clone(),
            Named::View(schema, view) => {
                TableInfo::unstored(schema, &view.name, view.columns.iter().map(ViewColumn::info).collect())
            }
        })
    }
}

/// Whether planning could have failed for a view or a system table.
pub fn may_need_expansion(error: &SqlError) -> bool {
    error.is(ErrorKind::ER_NO_SUCH_TABLE) || error.is(ErrorKind::ER_DBACCESS_DENIED_ERROR)
}

impl Executor {
    /// Runs a statement that could not be planned as it stands, or returns the reason for that.
    pub(super) async fn run_expanded(
        &mut self,
        source: &Scanned<'_>,
        error: SqlError,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let expansion = if may_need_expansion(&error) { self.expand(source, mode).await? } else { None };
        let Expansion { sql, warnings } = expansion.ok_or(error)?;
        let completion = self.run_sql(&sql, mode, sink).await?;
        warnings.iter().for_each(|warning| self.state.warn("Warning", warning));
        Ok(completion)
    }

    /// `None` if the statement names only tables. If it will not run, system tables get no rows.
    pub async fn expand(&mut self, source: &Scanned<'_>, mode: Mode) -> Result<Option<Expansion>> {
        let mut progress = Progress::default();
        let sql = self.expand_in(source, None, mode, &mut progress).await?;
        Ok(sql.map(|sql| Expansion { sql, warnings: progress.warnings }))
    }

    /// What a name stands for in this session.
    pub async fn named(&self, name: &TableName) -> Result<Named> {
        let schema = name.schema.as_ref().or(self.state.schema.as_ref().map(|schema| &schema.name));
        if let Some(schema) = schema.filter(|schema| is_system_schema(&self.engine, schema)) {
            return information::definition(self, schema, &name.name).await.map(Named::System);
        }
        let (schema, views) = (self.schema_of(name)?, &self.engine.catalog.views);
        let view = |views: crate::catalog::SchemaViews| views.get(&name.name.to_lowercase()).cloned();
        match self.table(name).await {
            Err(error) if error.is(ErrorKind::ER_NO_SUCH_TABLE) && self.state.hinted_node.is_none() => {
                let found = match views.fresh(&schema).and_then(view) {
                    None => view(views.read(&schema, &self.engine.backends).await?),
                    known => known,
                };
                found.map(|view| Named::View(schema, view)).ok_or(error)
            }
            table => table.map(Named::Table),
        }
    }

    /// The tables that a statement names. Unqualified ones are in `home`, or else in the session's schema.
    pub async fn references(
        &self,
        source: &Scanned<'_>,
        home: Option<&Schema>,
    ) -> Result<(References, Vec<Named>)> {
        let current = self.state.schema.as_ref().map_or("", |schema| &schema.name);
        let mut resolved = Resolved(Vec::new());
        loop {
            match References::of(source, &mut resolved, current) {
                Ok(references) => {
                    let named = references
                        .tables
                        .iter()
                        .filter_map(|each| resolved.get(&each.name))
                        .cloned()
                        .collect();
                    return Ok((references, named));
                }
                Err(Stop::Load(name)) => {
                    let schema = name.schema.clone().or(home.map(|home| home.name.clone()));
                    let named = self.named(&TableName { schema, ..name.clone() }).await?;
                    resolved.0.push((name, named));
                }
                Err(Stop::Refused(error)) => return Err(error),
            }
        }
    }

    /// The query of a view, with only tables in it, each with its schema.
    pub async fn view_query(&mut self, schema: &Schema, view: &View) -> Result<Vec<u8>> {
        let mode = Mode { explains: true, ..Mode::default() };
        self.expand_view(schema, view, mode, &mut Progress::default()).await
    }

    fn expand_in<'a>(
        &'a mut self,
        source: &'a Scanned<'a>,
        home: Option<&'a Schema>,
        mode: Mode,
        progress: &'a mut Progress,
    ) -> BoxFuture<'a, Result<Option<Vec<u8>>>> {
        Box::pin(async move {
            let (references, named) = self.references(source, home).await?;
            for (reference, named) in references.tables.iter().zip(&named).filter(|(each, _)| each.is_written)
            {
                if let Named::View(schema, view) = named {
                    return self.write_through(source, reference, schema, view).await.map(Some);
                }
            }
            let (mut edits, mut queries) = (Edits::default(), Vec::new());
            for (reference, named) in references.tables.iter().zip(named) {
                let TableInfo { schema, name, .. } = &*reference.table;
                let query = match named {
                    Named::Table(table) if home.is_some() && self.state.temporary.holds(&table) => {
                        return Err(SqlError::unsupported(format_args!(
                            "a view of '{name}' while a temporary table has that name"
                        )));
                    }
                    // Qualified, so that neither the session's schema nor its WITH clause changes its meaning.
                    Named::Table(_) if home.is_some() => {
                        edits.replace(reference.name.span, qualified(&schema.name, &reference.name.name));
                        continue;
                    }
                    Named::Table(_) => continue,
                    Named::System(_) if reference.is_written => {
                        return Err(access_denied(&self.state.user, &schema.name));
                    }
                    Named::View(schema, view) => self.expand_view(&schema, &view, mode, progress).await?,
                    Named::System(_) => {
                        let mut query = Vec::new();
                        let listing =
                            self.system_rows(reference, source, mode, &mut progress.warnings).await?;
                        listing.put_query(source.dialect, &mut query);
                        query
                    }
                };
                // MySQL 8 names a column of a view as the view does, however the statement spells it.
                let respells = !source.dialect.is_mariadb && source.dialect.version_id >= 80000;
                for &(token, column) in reference.selected.iter().filter(|_| respells) {
                    edits.replace(sql::Span::token(token), quote_name(&reference.table.columns[column].name));
                }
                replace_by_slot(&mut edits, reference, queries.len());
                queries.push(query);
            }
            if queries.is_empty() && home.is_none() {
                return Ok(None);
            }
            references.unnamed_items.iter().for_each(|&(item, is_inner)| edits.keep_name(item, is_inner));
            if source.is_word(0, "table") {
                edits.replace(sql::Span::token(0), "SELECT * FROM");
            }
            let mut sql = Vec::new();
            edits.splice(source.all()).render(source, &mut sql, |hole, sql| {
                if let Hole::Slot(slot) = hole {
                    sql.extend_from_slice(&queries[slot]);
                }
            });
            Ok(Some(sql))
        })
    }

    async fn expand_view(
        &mut self,
        schema: &Schema,
        view: &View,
        mode: Mode,
        progress: &mut Progress,
    ) -> Result<Vec<u8>> {
        check_privileges(&self.engine, &self.state, schema, &view.name, Dml::READ)?;
        let name = qualified(&schema.name, &view.name);
        if progress.path.contains(&name) {
            return Err(SqlError::new(
                ErrorKind::ER_VIEW_RECURSIVE,
                format!("{name} contains view recursion"),
            ));
        }
        progress.view_uses += 1;
        if progress.view_uses > MAX_VIEW_USES || progress.path.len() >= MAX_VIEW_DEPTH {
            let limits = format!(
                "more than {MAX_VIEW_USES} uses of views in a statement, or {MAX_VIEW_DEPTH} levels of them"
            );
            return Err(SqlError::unsupported(limits));
        }
        let (mut scan, dialect) = (Scan::default(), self.state.variables.dialect);
        let query = sql::translate(view.query.as_bytes(), &Dialect::default(), &dialect)?;
        progress.path.push(name);
        let expanded = self.expand_in(&scan.run(&query, &dialect, 0), Some(schema), mode, progress).await;
        progress.path.pop();
        match expanded {
            Err(error) if error.is(ErrorKind::ER_NO_SUCH_TABLE) => {
                let message = format!(
                    "View '{}.{}' references invalid table(s): {}",
                    schema.name,
                    view.name,
                    error.text()
                );
                Err(SqlError::new(ErrorKind::ER_VIEW_INVALID, message))
            }
            expanded => Ok(expanded?.unwrap_or(query)),
        }
    }
}

fn replace_by_slot(edits: &mut Edits, reference: &TableReference, slot: usize) {
    let alias = quote_name(reference.alias.as_ref().unwrap_or(&reference.name.name));
    let derived = crate::plan::Template::of(Hole::Slot(slot)).parenthesized();
    edits.replace(reference.span, derived.then(format!("AS {alias}")));
    for &qualifier in reference.qualifiers.iter().filter(|_| reference.alias.is_none()) {
        edits.replace(qualifier, alias.as_str());
    }
}
