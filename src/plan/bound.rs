//! A statement whose names are resolved, and the questions that planning asks of it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::SourceId;
use super::template::{Hole, Template};
use crate::catalog::{ColumnInfo, ColumnKind, TableInfo};
use crate::sql::literal::quote_name;
use crate::sql::tree::{Body, CommonTable, Comparison, Expr, ExprKind, From, Join, Query, Source};
use crate::sql::{Kind, Scanned, Span};

pub struct Bound<'t> {
    pub source: &'t Scanned<'t>,
    pub sources: Vec<SourceInfo<'t>>,
    /// One per query; for a write, the first without a query is the statement's own.
    pub blocks: Vec<Block<'t>>,
    blocks_by_span: HashMap<Span, usize>,
    /// Every use of a column name, by its first token.
    references: BTreeMap<usize, (&'t Expr, Reference)>,
    /// The sources that each `*` stands for, by its first token.
    pub stars: BTreeMap<usize, Vec<SourceId>>,
    /// Every `table.` and every table that a DELETE lists.
    pub qualifiers: Vec<(Span, SourceId)>,
    pub delete_targets: Vec<SourceId>,
    /// Every expression that is not a literal, a column or a star, in the order of the text.
    pub operations: Vec<&'t Expr>,
    /// The select items that are named after their text, and whether each is inside another query.
    pub unnamed_items: Vec<(Span, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId {
    pub source: SourceId,
    pub index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    Column(ColumnId),
    /// The name of a select item.
    Item {
        block: usize,
        index: usize,
    },
    /// Left to the server, which may well refuse it.
    Unknown,
}

pub struct SourceInfo<'t> {
    pub tree: &'t Source,
    pub block: usize,
    pub alias: String,
    pub origin: Origin<'t>,
    pub columns: Vec<SourceColumn>,
    pub has_unknown_columns: bool,
    /// Whether an outer join can pad it with NULLs.
    pub is_nullable: bool,
}

pub enum Origin<'t> {
    Table(Arc<TableInfo>),
    Derived(&'t Query),
    Common(&'t CommonTable),
    Function,
}

pub struct SourceColumn {
    pub name: String,
    /// The column that a derived table passes on unchanged.
    pub from: Option<ColumnId>,
    is_invisible: bool,
}

#[derive(Default)]
pub struct Block<'t> {
    pub span: Span,
    pub query: Option<&'t Query>,
    pub from: Option<&'t From>,
    pub sources: Vec<SourceId>,
    pub conditions: Vec<Condition<'t>>,
    pub equalities: Vec<Equality<'t>>,
    /// The block's own expressions that hold a query.
    pub subqueries: Vec<&'t Expr>,
    /// The columns that USING or NATURAL matches.
    pub shared_columns: Vec<ColumnId>,
    pub has_right_join: bool,
}

/// One conjunct of a WHERE or ON clause.
pub struct Condition<'t> {
    pub expr: &'t Expr,
    pub on: Option<&'t Join>,
    /// Sources whose rows need not be read if they fail it, provided that it rejects NULLs.
    pub prunes: Arc<[SourceId]>,
    /// Sources for which that holds without the proviso, and which it filters exactly.
    pub filters: Arc<[SourceId]>,
}

/// A condition `left = right`.
pub struct Equality<'t> {
    pub left: ColumnId,
    pub right: ColumnId,
    pub on: Option<&'t Join>,
    pub prunes: Arc<[SourceId]>,
}

/// A result column, or what an ORDER BY or GROUP BY entry stands for.
#[derive(Clone, Copy)]
pub enum Output<'t> {
    Expr(&'t Expr),
    /// Part of a `*`.
    Column(ColumnId),
}

pub fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || !a.is_ascii() && a.to_lowercase() == b.to_lowercase()
}

impl SourceColumn {
    pub fn new(name: &str, from: Option<ColumnId>) -> Self {
        Self { name: name.to_owned(), from, is_invisible: false }
    }

    pub fn of_table(column: &ColumnInfo) -> Self {
        Self { is_invisible: column.is_invisible, ..Self::new(&column.name, None) }
    }
}

impl<'t> SourceInfo<'t> {
    pub fn table(&self) -> Option<&Arc<TableInfo>> {
        if let Origin::Table(table) = &self.origin { Some(table) } else { None }
    }

    pub fn query(&self) -> Option<&'t Query> {
        match self.origin {
            Origin::Derived(query) => Some(query),
            Origin::Common(table) => Some(&table.query),
            Origin::Table(_) | Origin::Function => None,
        }
    }

    pub fn visible_columns(&self) -> impl Iterator<Item = (usize, &SourceColumn)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.is_invisible)
    }
}

impl Equality<'_> {
    /// Each side, with the other.
    pub fn both_ways(&self) -> [(ColumnId, ColumnId); 2] {
        [(self.left, self.right), (self.right, self.left)]
    }
}

impl<'t> Bound<'t> {
    pub(super) fn new(source: &'t Scanned<'t>) -> Self {
        Self {
            source,
            sources: Vec::new(),
            blocks: Vec::new(),
            blocks_by_span: HashMap::new(),
            references: BTreeMap::new(),
            stars: BTreeMap::new(),
            qualifiers: Vec::new(),
            delete_targets: Vec::new(),
            operations: Vec::new(),
            unnamed_items: Vec::new(),
        }
    }

    pub(super) fn add_block(&mut self, block: Block<'t>) -> usize {
        if block.query.is_some() {
            self.blocks_by_span.insert(block.span, self.blocks.len());
        }
        self.blocks.push(block);
        self.blocks.len() - 1
    }

    pub(super) fn add_source(&mut self, source: SourceInfo<'t>) -> SourceId {
        let id = SourceId(self.sources.len());
        self.blocks[source.block].sources.push(id);
        self.sources.push(source);
        id
    }

    pub(super) fn refer(&mut self, expr: &'t Expr, reference: Reference) {
        self.references.insert(expr.span.start, (expr, reference));
    }

    pub fn at(&self, source: SourceId) -> &SourceInfo<'t> {
        &self.sources[source.0]
    }

    pub fn source_of(&self, tree: &Source) -> SourceId {
        SourceId(
            self.sources.iter().position(|source| std::ptr::eq(source.tree, tree)).expect("it was bound"),
        )
    }

    /// The sources that a FROM clause, or a part of one, joins.
    pub fn sources_of(&self, from: &From) -> Vec<SourceId> {
        match from {
            From::Source(source) => vec![self.source_of(source)],
            From::Join(join) => [self.sources_of(&join.left), self.sources_of(&join.right)].concat(),
        }
    }

    pub fn block_of(&self, query: &Query) -> &Block<'t> {
        &self.blocks[self.blocks_by_span[&query.span]]
    }

    /// The block of an INSERT, UPDATE or DELETE itself.
    pub fn write_block(&self) -> &Block<'t> {
        self.blocks.iter().find(|block| block.query.is_none()).expect("the statement is a write")
    }

    pub fn references_in(&self, span: Span) -> impl Iterator<Item = (&'t Expr, Reference)> {
        self.references.range(span.start..span.end.max(span.start)).map(|(_, reference)| *reference)
    }

    pub fn reference(&self, expr: &Expr) -> Option<Reference> {
        let expr = expr.bare();
        self.references
            .get(&expr.span.start)
            .filter(|(known, _)| known.span == expr.span)
            .map(|(_, found)| *found)
    }

    /// The column that an expression is, if it is just that.
    pub fn column(&self, expr: &Expr) -> Option<ColumnId> {
        if let Reference::Column(column) = self.reference(expr)? { Some(column) } else { None }
    }

    /// The pairs of columns that are equal wherever the condition holds.
    pub(super) fn equal_columns(&self, condition: &Expr) -> Vec<(ColumnId, ColumnId)> {
        let condition = condition.bare();
        let parts = condition.args.iter().map(|part| self.equal_columns(part));
        match (&condition.kind, &condition.args[..]) {
            (ExprKind::Compare(Comparison::Equal), [left, right]) => self
                .column(left)
                .zip(self.column(right))
                .map(|(a, b)| (a.min(b), a.max(b)))
                .into_iter()
                .collect(),
            (ExprKind::And, _) => parts.flatten().collect(),
            (ExprKind::Or, _) => parts
                .reduce(|common, part| common.into_iter().filter(|pair| part.contains(pair)).collect())
                .unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    pub fn columns_named(&self, sources: &[SourceId], name: &str) -> Vec<ColumnId> {
        let find = |&source: &SourceId| {
            let index = self.at(source).columns.iter().position(|column| same_name(&column.name, name))?;
            Some(ColumnId { source, index })
        };
        sources.iter().filter_map(find).collect()
    }

    /// The same, but `_rowid` can mean a lone table's key, if that is one integer column.
    pub(super) fn columns_meant(&self, sources: &[SourceId], name: &str) -> Vec<ColumnId> {
        let mut columns = self.columns_named(sources, name);
        if let (&[source], true) = (sources, columns.is_empty() && same_name(name, "_rowid"))
            && let Some(table) = self.at(source).table()
            && let Some(&[index]) = table.row_identity()
            && matches!(table.columns[index].kind, ColumnKind::Integer { .. })
        {
            columns.push(ColumnId { source, index });
        }
        columns
    }

    pub fn column_name(&self, column: ColumnId) -> &str {
        &self.at(column.source).columns[column.index].name
    }

    /// The table column behind a column, through any derived tables.
    pub fn base_column(&self, column: ColumnId) -> Option<(&Arc<TableInfo>, usize)> {
        let source = self.at(column.source);
        match source.table() {
            Some(table) => Some((table, column.index)),
            None => self.base_column(source.columns[column.index].from?),
        }
    }

    /// How a statement on the physical tables qualifies a source's columns.
    pub fn qualifier(&self, id: SourceId) -> Template {
        let source = self.at(id);
        match source.table().filter(|_| source.tree.alias.is_none()) {
            Some(_) => Hole::Table(id).into(),
            None => quote_name(&source.alias).into(),
        }
    }

    pub fn qualified(&self, column: ColumnId) -> Template {
        self.qualifier(column.source).then(format!(".{}", quote_name(self.column_name(column))))
    }

    /// The base tables that a span reads, also through common table expressions defined elsewhere.
    pub fn tables_in(&self, span: Span) -> Vec<SourceId> {
        let (mut spans, mut tables, mut next) = (vec![span], Vec::new(), 0);
        while let Some(&span) = spans.get(next) {
            for (index, source) in
                self.sources.iter().enumerate().filter(|(_, each)| span.holds(each.tree.span.start))
            {
                match source.origin {
                    Origin::Table(_) if !tables.contains(&SourceId(index)) => tables.push(SourceId(index)),
                    Origin::Common(table) if !spans.contains(&table.span) => spans.push(table.span),
                    _ => {}
                }
            }
            next += 1;
        }
        tables
    }

    /// Whether the text in `span` means the same as a statement of its own.
    pub fn stands_alone(&self, span: Span) -> bool {
        let is_inside = |(_, reference): (&Expr, Reference)| match reference {
            Reference::Column(column) => span.holds(self.at(column.source).tree.span.start),
            Reference::Item { block, .. } => span.holds(self.blocks[block].span.start),
            Reference::Unknown => false,
        };
        let needs_outer_table = |source: &SourceInfo<'_>| {
            span.holds(source.tree.span.start)
                && matches!(source.origin, Origin::Common(table) if !span.holds(table.span.start))
        };
        self.references_in(span).all(is_inside) && !self.sources.iter().any(needs_outer_table)
    }

    pub fn has_operation(&self, span: Span, test: impl Fn(&Expr) -> bool) -> bool {
        let first = self.operations.partition_point(|operation| operation.span.start < span.start);
        self.operations[first..].iter().take_while(|each| each.span.start < span.end).any(|each| test(each))
    }

    /// A select's result columns with stars expanded; `None` where only the server knows them.
    pub fn outputs(&self, query: &'t Query) -> Option<Vec<(Option<usize>, Output<'t>)>> {
        let (mut outputs, block) = (Vec::new(), self.block_of(query));
        for (index, item) in query.select()?.items.iter().enumerate() {
            let ExprKind::Star(table) = &item.expr.kind else {
                outputs.push((Some(index), Output::Expr(&item.expr)));
                continue;
            };
            let sources = &self.stars[&item.expr.span.start];
            let is_reordered = table.is_none() && !block.shared_columns.is_empty();
            if is_reordered
                || sources.is_empty()
                || sources.iter().any(|&source| self.at(source).has_unknown_columns)
            {
                return None;
            }
            for &source in sources {
                let columns = self.at(source).visible_columns();
                outputs.extend(columns.map(|(index, _)| (None, Output::Column(ColumnId { source, index }))));
            }
        }
        Some(outputs)
    }

    /// The columns of a derived table, and whether it has more, whose names are not known.
    pub(super) fn result_columns(&self, query: &'t Query) -> (Vec<SourceColumn>, bool) {
        let is_bound = self.blocks_by_span.contains_key(&query.span);
        match &query.body {
            Body::Compound(operands) => {
                let (mut columns, has_unknown) = self.result_columns(&operands[0]);
                columns.iter_mut().filter(|_| operands.len() > 1).for_each(|column| column.from = None);
                (columns, has_unknown)
            }
            Body::Select(select) if is_bound && let Some(outputs) = self.outputs(query) => {
                let named = |(item, output): (Option<usize>, Output<'t>)| {
                    let from = self.output_column(output);
                    let own = match output {
                        Output::Expr(expr) if let ExprKind::Column { name, .. } = &expr.bare().kind => {
                            Some(&name[..])
                        }
                        _ => from.map(|column| self.column_name(column)),
                    };
                    let alias = item.and_then(|item| select.items[item].alias.as_deref());
                    // A rollup pads its keys with NULLs that no row holds.
                    alias.or(own).map(|name| SourceColumn::new(name, from.filter(|_| !select.has_rollup)))
                };
                let columns: Vec<SourceColumn> = outputs.iter().copied().filter_map(named).collect();
                let has_unknown = columns.len() < outputs.len();
                (columns, has_unknown)
            }
            _ => (Vec::new(), true),
        }
    }

    pub fn output_column(&self, output: Output<'_>) -> Option<ColumnId> {
        match output {
            Output::Expr(expr) => self.column(expr),
            Output::Column(column) => Some(column),
        }
    }

    /// Whether an ORDER BY or GROUP BY entry is a position.
    pub fn is_ordinal(&self, key: &Expr) -> bool {
        let span = key.bare().span;
        span.end == span.start + 1 && self.source.kind(span.start) == Some(Kind::Integer)
    }

    /// What an ORDER BY or GROUP BY entry of `query` stands for, with its select item if it names one.
    /// `None` if it cannot be written without the names of select items.
    pub fn resolve_key(&self, query: &'t Query, key: &'t Expr) -> Option<(Option<usize>, Output<'t>)> {
        if self.is_ordinal(key) {
            let position = self.source.integer(key.bare().span.start)?.checked_sub(1)?;
            return self.outputs(query)?.get(position as usize).copied();
        }
        let items = &query.select()?.items;
        let is_own = |block: usize| self.blocks[block].span == query.span;
        if let Some(Reference::Item { block, index }) = self.reference(key) {
            return is_own(block).then(|| (Some(index), Output::Expr(&items[index].expr)));
        }
        // Inside a larger expression, servers differ in whether an alias hides a column.
        let is_alias = |expr: &Expr| match &expr.kind {
            ExprKind::Column { table: None, name } if !std::ptr::eq(expr, key.bare()) => {
                items.iter().any(|item| item.alias.as_ref().is_some_and(|alias| same_name(alias, name)))
            }
            _ => false,
        };
        let is_plain = |(expr, reference)| matches!(reference, Reference::Column(_)) && !is_alias(expr);
        let column = self.column(key);
        let item = items.iter().position(|item| column.is_some() && self.column(&item.expr) == column);
        self.references_in(key.span).all(is_plain).then_some((item, Output::Expr(key)))
    }

    /// The literals whose values planning reads: positions, and strings used as names.
    pub fn decisive_tokens(&self) -> Vec<usize> {
        let mut tokens = Vec::new();
        for query in self.blocks.iter().filter_map(|block| block.query) {
            let keys = query.select().into_iter().flat_map(|select| &select.group).chain(&query.tail.order);
            tokens
                .extend(keys.filter(|key| self.is_ordinal(&key.expr)).map(|key| key.expr.bare().span.start));
            let aliased = query
                .select()
                .into_iter()
                .flat_map(|select| &select.items)
                .filter(|item| item.alias.is_some());
            tokens.extend(
                aliased
                    .map(|item| item.span.end - 1)
                    .filter(|&last| self.source.kind(last) == Some(Kind::String)),
            );
        }
        tokens
    }
}
