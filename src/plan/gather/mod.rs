//! The general plan for a query: copy the rows it needs into temporary tables on one backend,
//! and let that server run the rest of the statement.

mod columns;
mod estimate;
mod implied;
mod indexes;
mod joined;
mod lift;
mod narrow;
mod table;

use std::collections::HashMap;
use std::sync::Arc;

use super::bound::{Block, Bound, ColumnId, Origin};
use super::{Edits, Effects, Hole, SourceId, Template, Unit, effects, read};
use crate::catalog::TableInfo;
use crate::sql::Span;
use crate::sql::literal::quote_name;
use crate::sql::tree::{CommonTable, Expr, ExprKind, JoinKind, Limit, Query};

#[derive(Debug)]
pub struct Gather {
    pub stages: Vec<Stage>,
    /// The order in which to fill the stages, so that small ones narrow large ones.
    pub order: Vec<usize>,
    /// The statement on the temporary tables.
    pub finish: Template,
    /// Whether the stages may be MEMORY tables.
    pub allows_memory: bool,
    /// Whether the shards have too little to do to gain from working side by side.
    pub is_brief: bool,
}

/// One temporary table, and the query that each shard fills it with.
#[derive(Debug)]
pub struct Stage {
    pub unit: Unit,
    pub columns: Vec<StageColumn>,
    /// FROM and WHERE. More conditions can follow, each after AND.
    pub rows: Template,
    /// GROUP BY, ORDER BY, LIMIT and locking.
    pub tail: Template,
    /// Whether it is known to leave rows of its tables out.
    pub is_filtered: bool,
    pub narrowings: Vec<Narrowing>,
    /// MySQL cannot open a temporary table twice in one statement.
    pub copies: usize,
    /// The part of the statement that it stands in for.
    span: Span,
    estimated_rows: u64,
    /// How many it would have without any condition.
    table_rows: u64,
    /// Whether the shards look its rows up in an index, or have few.
    is_brief: bool,
}

#[derive(Debug)]
pub struct StageColumn {
    pub name: String,
    pub value: Template,
    /// The table column that it copies; without one, its type is that of the shard's result.
    pub base: Option<(Arc<TableInfo>, usize)>,
    /// The alias of the source that it copies a column of.
    pub alias: String,
    pub is_indexed: bool,
    /// Whether it is declared to allow NULL, although it has none.
    pub is_lenient: bool,
    /// A `*` must pass over it.
    pub is_invisible: bool,
}

impl StageColumn {
    fn computed(name: String, value: Template) -> Self {
        Self {
            name,
            value,
            base: None,
            alias: String::new(),
            is_indexed: false,
            is_lenient: false,
            is_invisible: false,
        }
    }
}

/// A condition on a stage's rows that is known once other stages are filled.
#[derive(Debug)]
pub struct Narrowing {
    pub source: SourceId,
    pub column: usize,
    /// The column, as the stage's query names it.
    pub name: Template,
    /// `IN`, `<=` or `>=`.
    pub operator: &'static str,
    /// A query on temporary tables for the values to compare with.
    pub values: Template,
    pub needs: Vec<usize>,
    /// The stage and its column, if the values are just those of that column.
    pub copied: Option<(usize, usize)>,
    /// For when the values are too many to send: a query for them that each shard can answer by itself.
    pub local_values: Option<Template>,
}

struct Planner<'p, 't> {
    bound: &'p Bound<'t>,
    effects: &'p Effects,
    /// For what the shards run.
    physical: &'p Edits,
    /// For what runs on the temporary tables.
    finish: Edits,
    stages: Vec<Stage>,
    /// The stage, and its column, that holds each column of the statement.
    staged: HashMap<ColumnId, (usize, usize)>,
    /// The stage whose WHERE clause can name each table.
    table_stages: HashMap<SourceId, usize>,
    /// By token: whether the shards evaluate it in place of the final statement.
    pushed: Vec<bool>,
}

impl Gather {
    pub(super) fn of<'t>(bound: &Bound<'t>, query: &'t Query, physical: &Edits, effects: &Effects) -> Self {
        let mut planner = Planner {
            bound,
            effects,
            physical,
            finish: effects::logical_edits(bound),
            stages: Vec::new(),
            staged: HashMap::new(),
            table_stages: HashMap::new(),
            pushed: vec![false; bound.source.tokens.len()],
        };
        // Blocks are listed outermost first, so the largest possible one is lifted.
        for block in &bound.blocks {
            if !planner.is_pushed(block.span.start) {
                planner.lift(block);
            }
        }
        for block in &bound.blocks {
            if !planner.is_lifted(block) {
                planner.stage_joins(block);
            }
        }
        planner.stage_tables();
        planner.index_join_columns();
        planner.avoid_semijoins_in_outer_joins();
        planner.inline_shared_common_tables();
        planner.find_narrowings();
        let order = planner.choose_order();
        let mut finish = read::statement(&planner.finish, query);
        let mut stages = planner.stages;
        let mut values: Vec<&mut Template> = vec![&mut finish];
        values.extend(
            stages.iter_mut().flat_map(|stage| &mut stage.narrowings).map(|narrowing| &mut narrowing.values),
        );
        let copies: Vec<HashMap<usize, usize>> = values.into_iter().map(number_copies).collect();
        for (index, stage) in stages.iter_mut().enumerate() {
            stage.copies = copies.iter().filter_map(|counts| counts.get(&index).copied()).max().unwrap_or(1);
        }
        let is_brief = stages.iter().all(|stage| stage.is_brief);
        Self { stages, order, finish, allows_memory: allows_memory(bound), is_brief }
    }
}

/// Servers take a MEMORY table of one row or none for constants, and then get two things wrong.
fn allows_memory(bound: &Bound<'_>) -> bool {
    // MariaDB forgets the offset of a LIMIT on distinct constants.
    let skips_distinct_rows = |query: &Query| {
        bound.source.dialect.is_mariadb
            && matches!(query.tail.limit, Some(Limit::Rows { offset: Some(_), .. }))
            && query.select().is_some_and(|select| select.is_distinct)
    };
    // An empty outer join gets a constant for its MIN or MAX, by which ANY and ALL are also computed.
    let is_extreme_of_constant = |expr: &Expr| match expr.call() {
        Some(call) => {
            ["min", "max"].contains(&&*call.name) && bound.references_in(expr.span).next().is_none()
        }
        None => expr.kind == ExprKind::Other && expr.query.is_some(),
    };
    !bound.blocks.iter().filter_map(|block| block.query).any(skips_distinct_rows)
        && !bound.has_operation(bound.source.all(), is_extreme_of_constant)
}

/// Gives each mention of a stage its own copy, and counts them.
fn number_copies(template: &mut Template) -> HashMap<usize, usize> {
    let mut counts = HashMap::new();
    for hole in template.holes_mut() {
        if let Hole::Stage { stage, copy } = hole {
            let count = counts.entry(*stage).or_insert(0);
            (*copy, *count) = (*count, *count + 1);
        }
    }
    counts
}

impl<'t> Planner<'_, 't> {
    fn is_pushed(&self, token: usize) -> bool {
        self.pushed[token]
    }

    /// Whether the shards run all of the block's joins and conditions.
    fn is_lifted(&self, block: &Block<'t>) -> bool {
        block.sources.first().is_some_and(|&first| self.is_pushed(self.bound.at(first).tree.span.start))
    }

    /// The stage column that a column's values come from, through any derived tables.
    fn origin_of(&self, column: ColumnId) -> Option<(usize, usize)> {
        let inner = || self.origin_of(self.bound.at(column.source).columns[column.index].from?);
        self.staged.get(&column).copied().or_else(inner)
    }

    fn stage_column(&self, column: ColumnId, name: String) -> StageColumn {
        StageColumn {
            name,
            value: self.bound.qualified(column),
            base: self.bound.base_column(column).map(|(table, index)| (table.clone(), index)),
            alias: self.bound.at(column.source).alias.clone(),
            is_indexed: false,
            is_lenient: false,
            is_invisible: false,
        }
    }

    /// Moves a block's locking clause to the shards, where the rows are.
    fn take_lock(&mut self, block: &Block<'t>) -> Template {
        let source = self.bound.source;
        let is_wrapper = |query: &&Query| query.select().is_none() && query.span.holds(block.span.start);
        let wrappers = self.bound.blocks.iter().filter_map(|each| each.query).filter(is_wrapper);
        let Some(lock) = block
            .query
            .into_iter()
            .chain(wrappers)
            .map(|query| query.tail.lock)
            .find(|lock| !lock.is_empty())
        else {
            return Template::default();
        };
        self.finish.replace(lock, "");
        if !lock.range().any(|token| source.is_word(token, "of")) {
            return lock.into();
        }
        let waiting =
            lock.range().find(|&token| ["nowait", "skip"].iter().any(|word| source.is_word(token, word)));
        Template::of(Span::new(lock.start, lock.start + 2))
            .then(Span::new(waiting.unwrap_or(lock.end), lock.end))
    }

    /// On stages, MySQL can pick a plan for such a subquery that keeps rows which fail it.
    fn avoid_semijoins_in_outer_joins(&mut self) {
        let conditions = self.bound.blocks.iter().flat_map(|block| &block.conditions);
        let outer = conditions.filter(|each| each.on.is_some_and(|join| join.kind != JoinKind::Inner));
        for select in outer.filter_map(|each| each.expr.query.as_ref()?.bare().select()) {
            if !self.bound.source.dialect.is_mariadb && !select.is_table_statement {
                self.finish.replace(Span::token(select.span.start), "SELECT /*+ NO_SEMIJOIN() */");
            }
        }
    }

    /// MySQL opens a common table's tables once per reference, so each reference gets its own definition.
    fn inline_shared_common_tables(&mut self) {
        let bound = self.bound;
        let mut references: Vec<(&CommonTable, SourceId)> = (bound.sources.iter().enumerate())
            .filter_map(|(index, source)| match source.origin {
                Origin::Common(table) if source.tree.span.start >= table.span.end => {
                    Some((table, SourceId(index)))
                }
                _ => None,
            })
            .filter(|(table, id)| {
                !bound.tables_in(table.span).is_empty() && !self.is_pushed(bound.at(*id).tree.span.start)
            })
            .collect();
        // A table's definition is complete once the tables that end before it have been inlined.
        references.sort_by_key(|(table, _)| table.span.end);
        let groups = references.chunk_by(|a, b| a.0.span == b.0.span);
        if bound.source.dialect.is_mariadb || groups.clone().all(|group| group.len() == 1) {
            return;
        }
        for group in groups {
            let table = group[0].0;
            let is_recursive = (bound.sources.iter()).any(|source| {
                table.span.holds(source.tree.span.start)
                    && matches!(source.origin, Origin::Common(own) if own.span == table.span)
            });
            let definition = Template::of(if is_recursive { "WITH RECURSIVE" } else { "WITH" })
                .then(self.finish.splice(table.span));
            let query = definition.then("SELECT * FROM").then(Span::token(table.span.start)).parenthesized();
            for source in group.iter().map(|(_, id)| bound.at(*id)) {
                self.finish.replace(
                    source.tree.span,
                    query.clone().then(format!("AS {}", quote_name(&source.alias))),
                );
            }
            self.finish
                .replace(table.span, Template::of(Span::token(table.span.start)).then("AS (SELECT 1)"));
        }
    }
}
