//! From a statement's shape to a plan. Nothing here touches a socket or a literal's value, except
//! the few literals that [`Plan::fits`] checks.

mod access;
mod assigned;
mod assignment_order;
mod bind;
mod bound;
mod change;
mod derived;
mod effects;
mod gather;
mod insert;
mod locality;
mod merge;
mod read;
mod references;
mod rewrite;
mod route;
mod template;

use std::sync::{Arc, OnceLock};

pub use access::Needs;
pub use assigned::as_stored;
pub use change::{ChangePlan, STAMP_COLUMN};
pub use effects::Effects;
pub use gather::{Gather, Narrowing, Stage, StageColumn};
pub use insert::{Cell, InsertPlan, NEW_KEY_VARIABLE, RowSource};
pub use locality::Unit;
pub use merge::{Combine, Fold, Merge, MergeKey};
pub use read::{Read, Spread};
pub use references::{References, TableReference};
pub use rewrite::{NewValue, Rewrite, Target};
pub use route::{KeysByShard, Route, Shards};
pub use template::{Edits, Hole, Piece, SessionValue, Template};

use self::bound::Bound;
use crate::catalog::TableInfo;
use crate::sql::tree::{ExprKind, Statement, TableName};
use crate::sql::{self, Scanned};
use crate::wire::{ErrorKind, SqlError};

const SEQUENCE_PREFIX: &str = "MYCATSEQ_";
/// Statements with more tokens than this can nest deeply enough to need a stack of their own.
const SMALL_STATEMENT: usize = 200;
const PLANNING_STACK: usize = 32 << 20;

/// A table reference's position among those of its statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(pub usize);

/// Why planning ended without a plan.
#[derive(Debug)]
pub enum Stop {
    /// Plan again once this table's definition is at hand.
    Load(TableName),
    Refused(SqlError),
}

impl From<SqlError> for Stop {
    fn from(error: SqlError) -> Self {
        Self::Refused(error)
    }
}

/// The planner's view of the catalog.
pub trait Tables {
    fn table(&mut self, name: &TableName) -> Result<Arc<TableInfo>, Stop>;
}

#[derive(Debug)]
pub struct Plan {
    /// By [`SourceId`]; `None` for a source that is no base table.
    pub sources: Vec<Option<TableUse>>,
    /// The statement for a backend that holds every row it needs.
    pub whole: Template,
    pub effects: Effects,
    pub needs: Needs,
    /// The schemas that qualify stored functions.
    pub function_schemas: Vec<String>,
    /// Whether any table has a FLOAT or DOUBLE column, whose digits the text protocol may drop.
    pub has_floats: bool,
    pub action: Action,
    /// Literals that the plan depends on, by token.
    decisive: Vec<(usize, Box<[u8]>)>,
}

#[derive(Debug)]
pub struct TableUse {
    pub name: TableName,
    pub table: Arc<TableInfo>,
    pub route: Route,
    /// The conditions on each column of [`TableInfo::guarded_keys`].
    pub guarded_routes: Vec<(usize, Route)>,
}

#[derive(Debug)]
pub enum Action {
    Read(Read),
    Insert(InsertPlan),
    Change(ChangePlan),
    /// Draw an id from each sequence for the slots of `statement`, and run that instead.
    Draw {
        sequences: Vec<String>,
        statement: Template,
    },
}

impl Plan {
    pub fn new(source: &Scanned<'_>, tables: &mut dyn Tables) -> Result<Self, Stop> {
        with_bound(source, tables, |statement, bound| Ok(Self::of(statement, bound)?))
    }

    fn of(statement: &Statement, bound: &Bound<'_>) -> Result<Self, SqlError> {
        let top = if let Statement::Query(query) = statement { Some(&**query) } else { None };
        let effects = Effects::of(bound, top)?;
        let edits = effects::physical_edits(bound);
        let (action, targets) = match statement {
            Statement::Query(query) => (Action::Read(Read::of(bound, query, &effects)), Vec::new()),
            Statement::Insert(insert) => {
                let plan = InsertPlan::of(bound, insert, &edits, &effects)?;
                let targets = vec![plan.target];
                (Action::Insert(plan), targets)
            }
            Statement::Change(change) => {
                let plan = ChangePlan::of(bound, change, &edits, &effects);
                let targets = plan.targets.clone();
                (Action::Change(plan), targets)
            }
        };
        let inserted = targets.first().filter(|_| matches!(statement, Statement::Insert(_)));
        let sources = (0..bound.sources.len()).map(|id| table_use(bound, SourceId(id), inserted));
        let sources: Vec<Option<TableUse>> = sources.collect::<Result<_, _>>()?;
        let is_floating =
            |column: &crate::catalog::ColumnInfo| column.kind == crate::catalog::ColumnKind::Floating;
        Ok(Self {
            has_floats: sources.iter().flatten().any(|each| each.table.columns.iter().any(is_floating)),
            sources,
            whole: top
                .map_or_else(|| edits.splice(bound.source.all()), |query| read::statement(&edits, query)),
            needs: Needs::of(bound, statement, &targets),
            function_schemas: bound
                .operations
                .iter()
                .filter_map(|each| each.call()?.schema.clone())
                .collect(),
            action: draw_from_sequences(bound)?.unwrap_or(action),
            decisive: bound
                .decisive_tokens()
                .into_iter()
                .map(|token| (token, bound.source.text(token).into()))
                .collect(),
            effects,
        })
    }

    /// Whether the plan serves this statement of its shape.
    #[inline]
    pub fn fits(&self, source: &Scanned<'_>) -> bool {
        self.decisive.iter().all(|(token, text)| source.text(*token) == &**text)
    }

    #[inline]
    pub fn table(&self, source: SourceId) -> &Arc<TableInfo> {
        &self.sources[source.0].as_ref().expect("the source is a base table").table
    }

    pub fn tables(&self) -> impl Iterator<Item = (SourceId, &TableUse)> {
        self.sources.iter().enumerate().filter_map(|(index, each)| Some((SourceId(index), each.as_ref()?)))
    }

    /// How to read from several shards. It is planned on first need, which most shapes never have.
    pub fn spread<'p>(
        &self,
        cell: &'p OnceLock<Spread>,
        source: &Scanned<'_>,
    ) -> Result<&'p Spread, SqlError> {
        if let Some(spread) = cell.get() {
            return Ok(spread);
        }
        let planned = with_bound(source, &mut &*self, |statement, bound| match statement {
            Statement::Query(query) => Ok(Spread::of(bound, query, &self.effects)),
            _ => unreachable!("only reads are spread"),
        });
        match planned {
            Ok(spread) => Ok(cell.get_or_init(|| spread)),
            Err(Stop::Refused(error)) => Err(error),
            Err(Stop::Load(_)) => unreachable!("a plan knows its own tables"),
        }
    }
}

impl Tables for &Plan {
    fn table(&mut self, name: &TableName) -> Result<Arc<TableInfo>, Stop> {
        let known = self.tables().find(|(_, each)| each.name.span == name.span);
        known.map(|(_, each)| each.table.clone()).ok_or_else(|| Stop::Load(name.clone()))
    }
}

fn with_bound<T>(
    source: &Scanned<'_>,
    tables: &mut dyn Tables,
    plan: impl FnOnce(&Statement, &Bound<'_>) -> Result<T, Stop>,
) -> Result<T, Stop> {
    let room = if source.tokens.len() > SMALL_STATEMENT { PLANNING_STACK / 2 } else { 0 };
    stacker::maybe_grow(room, PLANNING_STACK, || {
        let statement = sql::parse(source)?;
        plan(&statement, &bind::bind(&statement, source, tables)?)
    })
}

fn table_use(
    bound: &Bound<'_>,
    id: SourceId,
    inserted: Option<&SourceId>,
) -> Result<Option<TableUse>, SqlError> {
    let source = bound.at(id);
    let (Some(table), sql::tree::SourceKind::Table(name)) = (source.table(), &source.tree.kind) else {
        return Ok(None);
    };
    if table.config.rule_required
        && table.is_spread()
        && inserted != Some(&id)
        && !access::has_key_condition(bound, id)
    {
        let message =
            format!("Table '{}' has ruleRequired set: add a condition on its sharding column", table.name);
        return Err(SqlError::new(ErrorKind::ER_UPDATE_WITHOUT_KEY_IN_SAFE_MODE, message));
    }
    let route_of = |&index: &usize| {
        (index, Route::of_column(bound, bound::ColumnId { source: id, index }, &|_| false, &mut Vec::new()))
    };
    let guarded_routes = table.guarded_keys().flatten().map(route_of).collect();
    Ok(Some(TableUse {
        name: name.clone(),
        table: table.clone(),
        route: Route::of(bound, id),
        guarded_routes,
    }))
}

fn draw_from_sequences(bound: &Bound<'_>) -> Result<Option<Action>, SqlError> {
    let (mut sequences, mut edits) = (Vec::new(), Edits::default());
    for operation in &bound.operations {
        let ExprKind::NextValue(name) = &operation.kind else { continue };
        let Some(sequence) = name.to_uppercase().strip_prefix(SEQUENCE_PREFIX).map(str::to_owned) else {
            return Err(SqlError::unsupported("sequences other than MYCATSEQ_name"));
        };
        let reads_rows = |block: &bound::Block<'_>| block.query.is_some() && block.from.is_some();
        if bound.blocks.iter().any(|block| reads_rows(block) && block.span.holds(operation.span.start)) {
            return Err(SqlError::unsupported(
                "NEXT VALUE FOR in a query with FROM; use autoIncrement=\"true\"",
            ));
        }
        edits.replace(operation.span, Hole::Slot(sequences.len()));
        sequences.push(sequence);
    }
    if sequences.is_empty() {
        return Ok(None);
    }
    bound.unnamed_items.iter().for_each(|&(item, is_inner)| edits.keep_name(item, is_inner));
    Ok(Some(Action::Draw { sequences, statement: edits.splice(bound.source.all()) }))
}

fn unknown_target(name: &str) -> Stop {
    SqlError::new(ErrorKind::ER_UNKNOWN_TABLE, format!("Unknown table '{name}' in MULTI DELETE")).into()
}
