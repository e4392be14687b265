//! Name resolution: which table each source is, and which source each column comes from.

use std::sync::Arc;

use super::bound::{
    Block, Bound, ColumnId, Condition, Equality, Origin, Reference, SourceColumn, SourceInfo,
};
use super::{SourceId, Stop, Tables};
use crate::sql::tree::{
    Body, Change, CommonTable, Expr, ExprKind, From, Insert, InsertRows, Item, Join, JoinKind, Query, Source,
    SourceKind, Statement, TableName, With,
};
use crate::sql::{Scanned, Span};
use crate::wire::{ErrorKind, SqlError};

// Planning takes more than linear time or memory in each of these. Servers join 61 tables at most.
const MAX_JOINED: usize = 64;
const MAX_COLUMNS: usize = 4096;
const MAX_COMMON_TABLES: usize = 256;

type Result<T = ()> = std::result::Result<T, Stop>;

/// What names can mean at one place in the statement.
#[derive(Clone)]
struct Scope<'t> {
    block: usize,
    sources: Vec<SourceId>,
    /// Select items, where their names may be used.
    items: &'t [Item],
}

struct Binder<'t, 'c> {
    bound: Bound<'t>,
    tables: &'c mut dyn Tables,
    /// Innermost last.
    scopes: Vec<Scope<'t>>,
    common_tables: Vec<&'t CommonTable>,
    /// How many queries enclose the one being bound, not counting set operations.
    depth: usize,
}

pub fn bind<'t>(
    statement: &'t Statement,
    source: &'t Scanned<'t>,
    tables: &mut dyn Tables,
) -> Result<Bound<'t>> {
    let mut binder =
        Binder { bound: Bound::new(source), tables, scopes: Vec::new(), common_tables: Vec::new(), depth: 0 };
    match statement {
        Statement::Query(query) => binder.query(query)?,
        Statement::Insert(insert) => binder.insert(insert)?,
        Statement::Change(change) => binder.change(change)?,
    }
    binder.bound.operations.sort_by_key(|operation| operation.span.start);
    Ok(binder.bound)
}

fn limit(count: usize, most: usize, kind: ErrorKind, what: &str) -> Result {
    let refusal = || SqlError::new(kind, format!("The statement has more than {most} {what}"));
    if count > most { Err(refusal().into()) } else { Ok(()) }
}

impl<'t> Binder<'t, '_> {
    fn inner_query(&mut self, query: &'t Query) -> Result {
        self.depth += 1;
        self.query(query)?;
        self.depth -= 1;
        Ok(())
    }

    fn query(&mut self, query: &'t Query) -> Result {
        let known = self.common_tables.len();
        self.with(&query.with)?;
        let select = query.select();
        let block =
            self.open_block(query.span, Some(query), select.and_then(|select| select.from.as_ref()))?;
        if let Body::Compound(operands) = &query.body {
            let own = self.scopes.pop();
            operands.iter().try_for_each(|operand| self.query(operand))?;
            self.scopes.extend(own);
        }
        if let Some(select) = select {
            self.filter(block, select.filter.as_ref())?;
            self.items(&select.items)?;
        }
        self.scope().items = query.first_select().map_or(&[], |select| &select.items);
        let item_count = select.map_or(0, |select| select.items.len());
        for output in query.outputs().into_iter().skip(item_count) {
            let is_order_key = query.tail.order.iter().any(|key| std::ptr::eq(&key.expr, output));
            match self.item_named(output.bare()).filter(|_| is_order_key) {
                Some(item) => self.bound.refer(output.bare(), item),
                None => self.expression(output)?,
            }
        }
        self.scopes.pop();
        self.common_tables.truncate(known);
        Ok(())
    }

    fn with(&mut self, with: &'t With) -> Result {
        let count = self.common_tables.len() + with.tables.len();
        limit(count, MAX_COMMON_TABLES, ErrorKind::ER_TOO_MANY_TABLES, "common table expressions")?;
        if with.is_recursive {
            self.common_tables.extend(&with.tables);
        }
        for table in &with.tables {
            self.inner_query(&table.query)?;
            if !with.is_recursive {
                self.common_tables.push(table);
            }
        }
        Ok(())
    }

    fn insert(&mut self, insert: &'t Insert) -> Result {
        let block = self.open_block(self.bound.source.all(), None, None)?;
        let target = self.source(block, &insert.table, true)?;
        let mut selected = Vec::new();
        if let InsertRows::Query(query) = &insert.rows {
            let own = self.scopes.pop();
            self.inner_query(query)?;
            self.scopes.extend(own);
            selected.clone_from(&self.bound.block_of(query.bare()).sources);
        }
        self.scope().sources = vec![target];
        insert.columns.iter().flatten().try_for_each(|column| self.expression(column))?;
        if let InsertRows::Expressions(rows) = &insert.rows {
            rows.iter().flatten().try_for_each(|value| self.expression(value))?;
        }
        self.items(&insert.returning)?;
        self.scope().sources.extend(selected);
        let assigned = insert.on_duplicate.iter().flat_map(|each| [&each.column, &each.value]);
        assigned.into_iter().try_for_each(|expr| self.expression(expr))
    }

    fn change(&mut self, change: &'t Change) -> Result {
        self.with(&change.with)?;
        let block = self.open_block(self.bound.source.all(), None, Some(&change.from))?;
        self.filter(block, change.filter.as_ref())?;
        for target in &change.targets {
            let unknown = || super::unknown_target(&target.name);
            let source = self.qualifier(target).ok_or_else(unknown)?;
            self.bound.delete_targets.push(source);
        }
        let assigned = change.assignments.iter().flat_map(|each| [&each.column, &each.value]);
        assigned
            .chain(change.tail.order.iter().map(|key| &key.expr))
            .try_for_each(|expr| self.expression(expr))?;
        self.items(&change.returning)
    }

    /// Starts a block and its scope, which the caller pops.
    fn open_block(&mut self, span: Span, query: Option<&'t Query>, from: Option<&'t From>) -> Result<usize> {
        let block = self.bound.add_block(Block { span, query, from, ..Block::default() });
        self.scopes.push(Scope { block, sources: Vec::new(), items: &[] });
        if let Some(from) = from {
            self.from(block, from)?;
        }
        Ok(block)
    }

    fn scope(&mut self) -> &mut Scope<'t> {
        self.scopes.last_mut().expect("a block is open")
    }

    fn filter(&mut self, block: usize, filter: Option<&'t Expr>) -> Result {
        let sources = self.bound.blocks[block].sources.clone();
        filter.map_or(Ok(()), |filter| self.conditions(block, filter, None, &sources))
    }

    /// Binds a WHERE or ON clause that can remove rows of `prunes`.
    fn conditions(
        &mut self,
        block: usize,
        clause: &'t Expr,
        on: Option<&'t Join>,
        prunes: &[SourceId],
    ) -> Result {
        self.expression(clause)?;
        let is_preserved = |source: &SourceId| !self.bound.sources[source.0].is_nullable;
        let filters: Arc<[SourceId]> = prunes.iter().copied().filter(is_preserved).collect();
        let prunes: Arc<[SourceId]> = prunes.into();
        for expr in clause.conjuncts() {
            for (left, right) in self.bound.equal_columns(expr) {
                self.bound.blocks[block].equalities.push(Equality {
                    left,
                    right,
                    on,
                    prunes: prunes.clone(),
                });
            }
            let condition = Condition { expr, on, prunes: prunes.clone(), filters: filters.clone() };
            self.bound.blocks[block].conditions.push(condition);
        }
        Ok(())
    }

    fn from(&mut self, block: usize, from: &'t From) -> Result<Vec<SourceId>> {
        let join = match from {
            From::Source(source) => return self.source(block, source, false).map(|source| vec![source]),
            From::Join(join) => join,
        };
        let (left, right) = (self.from(block, &join.left)?, self.from(block, &join.right)?);
        let both = [&left[..], &right[..]].concat();
        limit(both.len(), MAX_JOINED, ErrorKind::ER_TOO_MANY_TABLES, "tables in a join")?;
        let prunes = match join.kind {
            JoinKind::Inner => &both,
            JoinKind::Left => &right,
            JoinKind::Right => &left,
        };
        if let Some(on) = &join.on {
            let outside = std::mem::replace(&mut self.scope().sources, both.clone());
            self.conditions(block, on, Some(join), prunes)?;
            self.scope().sources = outside;
        }
        if join.is_natural || !join.using.is_empty() {
            self.shared_columns(block, join, [&left, &right], prunes);
        }
        if join.kind != JoinKind::Inner {
            prunes.iter().for_each(|source| self.bound.sources[source.0].is_nullable = true);
        }
        self.bound.blocks[block].has_right_join |= join.kind == JoinKind::Right;
        Ok(both)
    }

    /// Records the equalities that USING or NATURAL implies.
    fn shared_columns(&mut self, block: usize, join: &'t Join, sides: [&[SourceId]; 2], prunes: &[SourceId]) {
        let right_names = sides[1].iter().flat_map(|source| self.bound.sources[source.0].visible_columns());
        let names: Vec<String> = match join.is_natural {
            true => right_names.map(|(_, column)| column.name.clone()).collect(),
            false => join.using.clone(),
        };
        for name in names {
            let [left, right] = sides.map(|side| self.bound.columns_named(side, &name));
            if left.is_empty() || right.is_empty() {
                continue;
            }
            let block = &mut self.bound.blocks[block];
            block.shared_columns.extend(left.iter().chain(&right));
            if !block.has_right_join {
                block.equalities.push(Equality {
                    left: left[0],
                    right: right[0],
                    on: Some(join),
                    prunes: prunes.into(),
                });
            }
        }
    }

    fn source(&mut self, block: usize, tree: &'t Source, is_target: bool) -> Result<SourceId> {
        let (origin, own_name) = match &tree.kind {
            SourceKind::Table(name) => match self.common_table(name).filter(|_| !is_target) {
                Some(table) => (Origin::Common(table), name.name.as_str()),
                None => (Origin::Table(self.tables.table(name)?), name.name.as_str()),
            },
            SourceKind::Derived { query, is_lateral } => {
                let beside = (!is_lateral).then(|| std::mem::take(&mut self.scope().sources));
                self.inner_query(query)?;
                self.scope().sources.extend(beside.into_iter().flatten());
                (Origin::Derived(query), "")
            }
            SourceKind::Function(document) => self.expression(document).map(|()| (Origin::Function, ""))?,
        };
        let (mut columns, mut has_unknown_columns) = match &origin {
            Origin::Table(table) => (table.columns.iter().map(SourceColumn::of_table).collect(), false),
            Origin::Derived(query) => self.bound.result_columns(query),
            Origin::Common(table) => self.bound.result_columns(&table.query),
            Origin::Function => (Vec::new(), false),
        };
        let declared = if let Origin::Common(table) = origin { &table.columns } else { &tree.columns };
        if let Some(names) = declared {
            let from = |index: usize| {
                columns.get(index).filter(|_| !has_unknown_columns).and_then(|column| column.from)
            };
            columns =
                names.iter().enumerate().map(|(index, name)| SourceColumn::new(name, from(index))).collect();
            has_unknown_columns = false;
        }
        limit(columns.len(), MAX_COLUMNS, ErrorKind::ER_TOO_MANY_FIELDS, "columns in a derived table")?;
        let alias = tree.alias.clone().unwrap_or_else(|| own_name.to_owned());
        let info =
            SourceInfo { tree, block, alias, origin, columns, has_unknown_columns, is_nullable: false };
        let id = self.bound.add_source(info);
        self.scope().sources.push(id);
        Ok(id)
    }

    fn common_table(&self, name: &TableName) -> Option<&'t CommonTable> {
        let is_named =
            |table: &&CommonTable| name.schema.is_none() && table.name.eq_ignore_ascii_case(&name.name);
        self.common_tables.iter().rev().copied().find(is_named)
    }

    fn items(&mut self, items: &'t [Item]) -> Result {
        for item in items {
            self.expression(&item.expr)?;
            let is_named = matches!(item.expr.bare().kind, ExprKind::Column { .. } | ExprKind::Star(_));
            if item.alias.is_none() && !is_named {
                self.bound.unnamed_items.push((item.span, self.depth > 0));
            }
        }
        Ok(())
    }

    fn expression(&mut self, expr: &'t Expr) -> Result {
        match &expr.kind {
            ExprKind::Literal => return Ok(()),
            ExprKind::Column { table, name } => {
                let reference = self.column(table.as_ref(), name);
                self.bound.refer(expr, reference);
            }
            ExprKind::Star(table) => {
                let sources = match table {
                    Some(table) => self.qualifier(table).into_iter().collect(),
                    None => self.scope().sources.clone(),
                };
                self.bound.stars.insert(expr.span.start, sources);
            }
            _ => self.bound.operations.push(expr),
        }
        expr.args.iter().try_for_each(|argument| self.expression(argument))?;
        if let Some(query) = &expr.query {
            let block = self.scope().block;
            self.bound.blocks[block].subqueries.push(expr);
            self.inner_query(query)?;
        }
        Ok(())
    }

    /// Finds the source that `name.` means, and notes the place for editing.
    fn qualifier(&mut self, name: &TableName) -> Option<SourceId> {
        let in_scope = || self.scopes.iter().rev().flat_map(|scope| &scope.sources).copied();
        let is_in_schema = |source: &SourceInfo<'_>| match (&name.schema, source.table()) {
            (Some(schema), Some(table)) => table.schema.name.eq_ignore_ascii_case(schema),
            (schema, _) => schema.is_none(),
        };
        let is_meant = |id: &SourceId| {
            let source = &self.bound.sources[id.0];
            let takes_any_case = source.tree.alias.is_none()
                || !in_scope().any(|id| self.bound.sources[id.0].alias == name.name);
            is_in_schema(source)
                && (source.alias == name.name
                    || takes_any_case && source.alias.eq_ignore_ascii_case(&name.name))
        };
        let source = in_scope().find(is_meant)?;
        self.bound.qualifiers.push((name.span, source));
        Some(source)
    }

    fn column(&mut self, table: Option<&TableName>, name: &str) -> Reference {
        if let Some(table) = table {
            let source = self.qualifier(table);
            let column = source.and_then(|source| self.bound.columns_meant(&[source], name).pop());
            return column.map_or(Reference::Unknown, Reference::Column);
        }
        for scope in self.scopes.iter().rev() {
            let block = &self.bound.blocks[scope.block];
            let item = position_of_item(scope.items, name)
                .map(|index| Reference::Item { block: scope.block, index });
            let is_shared = |all: &[ColumnId]| all.iter().all(|column| block.shared_columns.contains(column));
            match (&self.bound.columns_meant(&scope.sources, name)[..], item) {
                (&[only], _) => return Reference::Column(only),
                (_, Some(item)) => return item,
                (all @ [first, ..], _) if is_shared(all) && !block.has_right_join => {
                    return Reference::Column(*first);
                }
                ([], _)
                    if !scope
                        .sources
                        .iter()
                        .any(|source| self.bound.sources[source.0].has_unknown_columns) => {}
                _ => break,
            }
        }
        Reference::Unknown
    }

    /// A bare name in ORDER BY means a select item before it means a column.
    fn item_named(&mut self, expr: &Expr) -> Option<Reference> {
        let ExprKind::Column { table: None, name } = &expr.kind else { return None };
        let scope = self.scope();
        position_of_item(scope.items, name).map(|index| Reference::Item { block: scope.block, index })
    }
}

fn position_of_item(items: &[Item], name: &str) -> Option<usize> {
    let is_alias =
        |item: &Item| item.alias.as_ref().is_some_and(|alias| super::bound::same_name(alias, name));
    let is_column = |item: &Item| match &item.expr.bare().kind {
        ExprKind::Column { name: own, .. } => item.alias.is_none() && super::bound::same_name(own, name),
        _ => false,
    };
    items.iter().position(is_alias).or_else(|| items.iter().position(is_column))
}
