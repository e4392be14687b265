//! The columns of a stage that stands for several tables, and the names that the final statement uses for them.

use super::{Planner, StageColumn};
use crate::plan::bound::{Block, ColumnId, Reference, same_name};
use crate::plan::{Hole, SourceId, Template};
use crate::sql::Span;
use crate::sql::literal::quote_name;
use crate::sql::tree::{Expr, ExprKind, Item};

/// The stage being built.
pub struct Lifted {
    pub index: usize,
    pub columns: Vec<StageColumn>,
    /// Expressions of the block that stage columns stand for.
    pub replaced: Vec<Span>,
}

fn alias(stage: usize) -> String {
    format!("_mycat_rs_block{stage}")
}

impl Lifted {
    pub fn new(index: usize) -> Self {
        Self { index, columns: Vec::new(), replaced: Vec::new() }
    }

    /// Adds a computed column, and returns its name in the final statement.
    pub fn add(&mut self, value: Template) -> String {
        let name = format!("_mycat_rs_{}", self.columns.len());
        self.columns.push(StageColumn::computed(name.clone(), value));
        format!("{}.{name}", alias(self.index))
    }

    /// What stands for it in a FROM clause.
    pub fn place(&self) -> Template {
        Template::of(Hole::Stage { stage: self.index, copy: 0 }).then(alias(self.index))
    }
}

fn items<'t>(block: &Block<'t>) -> &'t [Item] {
    block.query.and_then(|query| query.select()).map_or(&[], |select| &select.items)
}

impl<'t> Planner<'_, 't> {
    /// Stages the columns of `sources` that the final statement still uses, and points those uses at the stage.
    pub(super) fn lift_columns(&mut self, block: &Block<'t>, sources: &[SourceId], lifted: &mut Lifted) {
        for (expr, reference) in self.bound.references_in(block.span) {
            let is_pushed = self.is_pushed(expr.span.start)
                || lifted.replaced.iter().any(|span| span.holds(expr.span.start));
            let Reference::Column(column) = reference else { continue };
            if is_pushed || !sources.contains(&column.source) {
                continue;
            }
            self.lift_column(block, column, lifted);
            // Where a column keeps its name, the server resolves it against aliases just as before.
            if !(self.keeps_name(block, column) && self.is_by_name(expr, column)) {
                self.rename(block, expr, self.lifted_name(block, column));
            } else if expr.span.end > expr.span.start + 1 {
                self.finish.replace(expr.span, self.lifted_name(block, column));
            }
        }
        for column in self.stars(block).into_iter().flat_map(|(_, columns)| columns) {
            if sources.contains(&column.source) {
                self.lift_column(block, column, lifted);
            }
        }
        if lifted.columns.is_empty() {
            lifted.add("1".into());
        }
    }

    /// Spells out each `*` of a block that has these lifted stages.
    pub(super) fn expand_stars(&mut self, block: &Block<'t>, lifted: &[usize]) {
        for (star, columns) in self.stars(block) {
            let named = |column: ColumnId| {
                let own = quote_name(self.bound.column_name(column));
                match self.staged.get(&column).is_some_and(|(stage, _)| lifted.contains(stage)) {
                    true => format!("{} AS {own}", self.lifted_name(block, column)),
                    false => format!("{}.{own}", quote_name(&self.bound.at(column.source).alias)),
                }
            };
            let names: Vec<String> = columns.into_iter().map(named).collect();
            self.finish.replace(star, if names.is_empty() { "1".to_owned() } else { names.join(", ") });
        }
    }

    /// Each `*` with the columns that it must give, which under EXISTS are none.
    fn stars(&self, block: &Block<'t>) -> Vec<(Span, Vec<ColumnId>)> {
        let columns_of = |&source: &SourceId| {
            self.bound.at(source).visible_columns().map(move |(index, _)| ColumnId { source, index })
        };
        let stars = items(block).iter().filter(|item| matches!(item.expr.kind, ExprKind::Star(_)));
        let with_columns = |star: &Item| {
            let sources =
                self.bound.stars[&star.span.start].iter().filter(|_| !self.is_tested_by_exists(block));
            (star.span, sources.flat_map(columns_of).collect())
        };
        stars.map(with_columns).collect()
    }

    /// Whether a reference spells the column's own name, which `_rowid` does not.
    pub(super) fn is_by_name(&self, expr: &Expr, column: ColumnId) -> bool {
        matches!(&expr.kind, ExprKind::Column { name, .. } if same_name(name, self.bound.column_name(column)))
    }

    /// Replaces a reference by another name. A select item still gives its result the old one.
    pub(super) fn rename(&mut self, block: &Block<'t>, expr: &Expr, name: String) {
        match items(block).iter().find(|item| item.alias.is_none() && item.expr.bare().span == expr.span) {
            Some(item) => self
                .finish
                .replace(item.span, Template::of(name).then("AS").then(Span::token(expr.span.end - 1))),
            None => self.finish.replace(expr.span, name),
        }
    }

    fn keeps_name(&self, block: &Block<'t>, column: ColumnId) -> bool {
        self.bound.columns_named(&block.sources, self.bound.column_name(column)).len() == 1
    }

    fn lift_column(&mut self, block: &Block<'t>, column: ColumnId, lifted: &mut Lifted) {
        let (_, position) = *self.staged.entry(column).or_insert((lifted.index, lifted.columns.len()));
        if position == lifted.columns.len() {
            lifted.columns.push(self.stage_column(column, self.name_in_stage(block, column)));
        }
    }

    fn name_in_stage(&self, block: &Block<'t>, column: ColumnId) -> String {
        match self.keeps_name(block, column) {
            true => self.bound.column_name(column).to_owned(),
            false => format!("_mycat_rs_{}", self.staged[&column].1),
        }
    }

    fn lifted_name(&self, block: &Block<'t>, column: ColumnId) -> String {
        format!("{}.{}", alias(self.staged[&column].0), quote_name(&self.name_in_stage(block, column)))
    }
}
