//! Finds a statement's plan: in the cache, or by planning it against the catalog.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::merge::Layout;
use super::usage::Shapes;
use super::{Engine, Executor, Flavour, schema_for};
use crate::catalog::{DEFINITION_LIFETIME, TableInfo};
use crate::config::Schema;
use crate::plan::{Plan, Stop, Tables};
use crate::sql::Scanned;
use crate::sql::tree::TableName;
use crate::transaction::Use;
use crate::wire::{ErrorKind, Result, SqlError};

/// The cache holds plans for about this many bytes of shapes, counting each as at least `SMALL_SHAPE`.
const CACHED_SHAPE_BYTES: u64 = 2 << 20;
const SMALL_SHAPE: usize = 512;

/// A plan, with what executing it has found out.
pub struct Planned {
    pub plan: Plan,
    /// How to merge its rows; `None` inside if their types rule merging out.
    pub(super) layout: OnceLock<Option<Layout>>,
    /// Set once a server has accepted the statement as the client wrote it.
    pub(super) is_checked: OnceLock<()>,
    /// Set once one of its reads has held up a batch; it lasts as long as the plan.
    pub(super) is_unbatchable: OnceLock<()>,
    /// Set once it has returned many rows.
    pub(super) is_bulky: OnceLock<()>,
    /// During a reshard, a bit for each shard, modulo 64, that the last key looked up had left.
    pub(super) left_shards: AtomicU64,
    pub(super) shapes: Shapes,
    generation: u64,
    expiry: Instant,
}

#[derive(Clone)]
struct ByShapeLength;

impl Weighter<Box<[u8]>, Arc<Planned>> for ByShapeLength {
    fn weight(&self, shape: &Box<[u8]>, _: &Arc<Planned>) -> u64 {
        shape.len().max(SMALL_SHAPE) as u64
    }
}

pub(super) struct Plans(Cache<Box<[u8]>, Arc<Planned>, ByShapeLength>);

impl Plans {
    pub fn fill(&self) -> (usize, usize) {
        (CACHED_SHAPE_BYTES as usize / SMALL_SHAPE, self.0.len())
    }
}

impl Default for Plans {
    fn default() -> Self {
        Self(Cache::with_weighter(
            CACHED_SHAPE_BYTES as usize / SMALL_SHAPE,
            CACHED_SHAPE_BYTES,
            ByShapeLength,
        ))
    }
}

/// The catalog as one session sees it, without waiting for any backend.
struct KnownTables<'a> {
    executor: &'a Executor,
    loaded: &'a [(TableName, Arc<TableInfo>)],
}

impl Tables for KnownTables<'_> {
    fn table(&mut self, name: &TableName) -> Result<Arc<TableInfo>, Stop> {
        let schema = self.executor.schema_of(name)?;
        let loaded = self.loaded.iter().find(|(each, _)| each == name).map(|(_, table)| table.clone());
        loaded
            .or_else(|| self.executor.temporary_table(&schema, &name.name))
            .or_else(|| self.executor.engine.catalog.fresh(&schema, &name.name))
            .ok_or_else(|| Stop::Load(name.clone()))
    }
}

impl Executor {
    /// The plan for a statement that was scanned with [`super::State::salt`].
    #[inline]
    pub async fn plan(&mut self, source: &Scanned<'_>) -> Result<Arc<Planned>> {
        let is_current = |planned: &Arc<Planned>| {
            planned.generation == self.engine.catalog.generation()
                && Instant::now() < planned.expiry
                && planned.plan.fits(source)
        };
        match self.engine.plans.0.get(source.shape).filter(is_current) {
            Some(planned) => Ok(planned),
            None => Box::pin(self.plan_anew(source)).await,
        }
    }

    async fn plan_anew(&mut self, source: &Scanned<'_>) -> Result<Arc<Planned>> {
        let started = Instant::now();
        let (generation, mut loaded) = (self.engine.catalog.generation(), Vec::new());
        let plan = loop {
            match Plan::new(source, &mut KnownTables { executor: self, loaded: &loaded }) {
                Ok(plan) => break plan,
                Err(Stop::Load(name)) => loaded.push((name.clone(), self.table(&name).await?)),
                Err(Stop::Refused(error)) if error.is(ErrorKind::ER_PARSE_ERROR) => {
                    return Err(self.syntax_verdict(source, error).await);
                }
                Err(Stop::Refused(error)) => return Err(error),
            }
        };
        let Engine { guard, config, backends, .. } = &*self.engine;
        for (_, used) in plan.tables() {
            guard.clear(&used.table.schema.name, &used.table.config.name, config, backends).await?;
        }
        let expiry = Instant::now() + DEFINITION_LIFETIME;
        let planned = Arc::new(Planned {
            plan,
            layout: OnceLock::new(),
            is_checked: OnceLock::new(),
            is_unbatchable: OnceLock::new(),
            is_bulky: OnceLock::new(),
            left_shards: AtomicU64::new(0),
            shapes: Shapes::default(),
            generation,
            expiry,
        });
        let statistics = &self.engine.statistics;
        statistics.planning.add(started.elapsed().as_nanos() as u64, statistics.stamp(started));
        self.engine.plans.0.insert(source.shape.into(), planned.clone());
        Ok(planned)
    }

    /// The schema that a name is in, if the user may use it.
    pub fn schema_of(&self, name: &TableName) -> Result<Arc<Schema>> {
        match &name.schema {
            Some(schema) => schema_for(&self.engine, &self.state.user, schema),
            None => self
                .state
                .schema
                .clone()
                .ok_or_else(|| SqlError::new(ErrorKind::ER_NO_DB_ERROR, "No database selected")),
        }
    }

    pub async fn table(&self, name: &TableName) -> Result<Arc<TableInfo>> {
        let schema = self.schema_of(name)?;
        match self.temporary_table(&schema, &name.name) {
            Some(table) => Ok(table),
            None => self.engine.catalog.table(&schema, &name.name, &self.engine.backends).await,
        }
    }

    /// Asks a server whether a statement that the proxy could not read is wrong, or only unknown here.
    /// The statement is prepared and never run, and only a syntax error is passed on.
    pub async fn syntax_verdict(&mut self, source: &Scanned<'_>, own: SqlError) -> SqlError {
        let host = self.home_host();
        let setup = self.state.setup(&self.engine, host, Flavour::default());
        let Ok(link) = self.links.open(host, &setup, Use::Aside).await else { return own };
        match self.links.connection(link).describe(source.span_text(source.all())).await {
            Err(error) if error.is(ErrorKind::ER_PARSE_ERROR) => error,
            _ => SqlError::unsupported(
                own.text().replace("You have an error in your SQL syntax", "this syntax"),
            ),
        }
    }

    /// Replaces the physical names in a backend's message.
    pub(super) fn in_logical_terms(&self, mut error: SqlError, plan: &Plan) -> SqlError {
        if error.is(ErrorKind::ER_NO_SUCH_TABLE) {
            self.engine.catalog.forget();
        }
        for (_, used) in plan.tables() {
            for shard in &used.table.shards {
                error.rename(&shard.database, &shard.name, &used.table.schema.name, &used.table.name);
            }
        }
        let schema = self.state.home_schema();
        for &node in &schema.nodes {
            error.rename(&self.engine.config.node(node).database, "", &schema.name, "");
        }
        error
    }
}
