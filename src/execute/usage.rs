//! What a statement has used, on its way into the statistics.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use smallvec::SmallVec;

use super::{Executor, Planned, State};
use crate::config::{NodeId, User};
use crate::plan::Action;
use crate::sql::Scanned;
use crate::statistics::{Meter, SessionFacts, Shape, ShapeKey, Statement};

/// The shapes that a plan's statements count towards, for its first few users.
pub(super) type Shapes = [OnceLock<(Arc<User>, Arc<Shape>)>; 8];

#[derive(Default)]
pub struct Usage {
    /// One for each statement sent to a shard.
    pub nodes: SmallVec<[NodeId; 4]>,
    pub rows: u64,
    pub gathered_rows: u64,
    pub has_failed: bool,
    pub was_batched: bool,
    planned: Option<Arc<Planned>>,
    /// For a user whom the plan has no room for.
    own_shape: Option<Arc<Shape>>,
}

impl Planned {
    #[inline]
    fn shape_of(&self, user: &Arc<User>) -> Option<&Shape> {
        self.shapes
            .iter()
            .map_while(OnceLock::get)
            .find(|(owner, _)| Arc::ptr_eq(owner, user))
            .map(|(_, shape)| &**shape)
    }

    fn is_write(&self, source: usize) -> bool {
        let mut needs = self.plan.needs.privileges.iter();
        needs.any(|(id, dml)| id.0 == source && dml.writes())
    }
}

impl State {
    #[inline]
    pub fn facts(&self, opened: Instant) -> SessionFacts {
        let (charset, isolation) = (self.variables.dialect.charset, self.variables.isolation);
        SessionFacts { opened, charset, isolation, autocommit: self.autocommit }
    }
}

impl Executor {
    pub fn open_meter(&self) -> Meter {
        let State { id, user, address, .. } = &self.state;
        Meter::new(&self.engine.statistics, *id, &user.name, *address, self.state.facts(Instant::now()))
    }

    /// Notes the plan of the client's own statement.
    #[inline]
    pub(super) fn note_plan(&mut self, planned: Arc<Planned>, source: &Scanned<'_>) {
        self.state.usage.own_shape = None;
        if self.engine.config.system.keeps_sql_statistics && planned.shape_of(&self.state.user).is_none() {
            self.find_shape(&planned, source);
        }
        self.state.usage.planned = Some(planned);
    }

    #[cold]
    fn find_shape(&mut self, planned: &Planned, source: &Scanned<'_>) {
        let state = &mut self.state;
        let key =
            ShapeKey::new(&state.user.name, state.schema.as_ref().map_or("", |schema| &schema.name), source);
        let tables = planned.plan.tables().map(|(id, used)| {
            (format!("{}.{}", used.table.schema.name, used.table.name), planned.is_write(id.0))
        });
        let shape = self.engine.statistics.shape(key, tables);
        *shape.client.lock() = Some(state.address);
        if !planned.shapes.iter().any(|slot| slot.set((state.user.clone(), shape.clone())).is_ok()) {
            state.usage.own_shape = Some(shape);
        }
    }

    /// Counts a command with its bytes in and out, a statement with its start, or both. They ended at `now`.
    // Not inlined, so that a profile shows what statistics cost.
    #[inline(never)]
    pub fn account(
        &mut self,
        meter: &Meter,
        command: Option<(u8, [u64; 2])>,
        statement: Option<(&[u8], Instant)>,
        now: Instant,
    ) {
        let (engine, state) = (&self.engine, &self.state);
        let (usage, planned) = (&state.usage, state.usage.planned.as_deref());
        let statement = statement.map(|(sql, started)| Statement {
            sql,
            started,
            took: now - started,
            is_write: planned.map(|planned| !matches!(planned.plan.action, Action::Read(_))),
            shape: planned.and_then(|planned| planned.shape_of(&state.user).or(usage.own_shape.as_deref())),
            has_failed: usage.has_failed,
            shards: usage.nodes.len() as u64,
            rows: usage.rows,
            gathered_rows: usage.gathered_rows,
        });
        let is_slow = meter.count(command, statement.as_ref(), state.facts(now));
        if let Some(statement) = &statement {
            let (nanos, stamp) = (statement.took.as_nanos() as u64, engine.statistics.stamp(now));
            usage.nodes.iter().for_each(|node| engine.node_timings[node.0].add(nanos, stamp));
            if is_slow {
                let mut nodes = usage.nodes.to_vec();
                nodes.sort_unstable();
                nodes.dedup();
                let names: Vec<&str> =
                    nodes.iter().map(|&node| engine.config.node(node).name.as_str()).collect();
                let schema = state.schema.as_ref().map_or("", |schema| &schema.name);
                meter.log_slow(statement, state.variables.dialect.charset, schema, names.join(","));
            }
        }
        self.state.usage = Usage::default();
    }
}
