//! How one engine gives way to the next, and how sessions follow.

use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::{Engine, Executor, schema_for};
use crate::backend::Backends;
use crate::config::{Config, User};
use crate::sequence::Sequences;
use crate::statistics::Statistics;
use crate::transaction::Coordinator;
use crate::wire::{ErrorKind, Result, SqlError};

impl Engine {
    /// The place that holds the engine in force, with the first one in it.
    pub fn first(config: Config) -> Arc<ArcSwap<Self>> {
        let config = Arc::new(config);
        let backends = Arc::new(Backends::new(&config));
        let (sequences, coordinator) = (Sequences::new(&config), Coordinator::new(&config, &backends));
        let statistics = Arc::new(Statistics::new(&config.system));
        Arc::new_cyclic(|in_force| {
            ArcSwap::from_pointee(Self::new(
                config,
                backends,
                Arc::new(sequences),
                coordinator,
                in_force.clone(),
                statistics,
            ))
        })
    }

    /// An engine that can work beside this one. It shares the gate, and the pools of unchanged hosts.
    pub fn successor(&self, config: Arc<Config>) -> Self {
        let backends = Arc::new(self.backends.successor(&config));
        // Two sets of sequences never give the same id, so keeping this one only saves a gap.
        let is_alike = (&config.sequences, &config.nodes) == (&self.config.sequences, &self.config.nodes)
            && backends.has_same_hosts(&self.backends)
            // A table that was in one shard has made its own ids since this set reserved any.
            && !config.is_resharding();
        let sequences = if is_alike { self.sequences.clone() } else { Arc::new(Sequences::new(&config)) };
        let coordinator = self.coordinator.successor(&config, &backends);
        let mut next = Self::new(
            config,
            backends,
            sequences,
            coordinator,
            self.in_force.clone(),
            self.statistics.clone(),
        );
        next.is_offline = self.is_offline.clone();
        next.generation = self.generation + 1;
        next.table_locks = self.table_locks.clone();
        next.traffic = self.traffic.clone();
        next
    }

    /// Puts `next` in force. Each session takes it before its next command outside a transaction.
    pub fn hand_over(&self, next: Self) {
        if next.config.system.slow_query_time != self.config.system.slow_query_time {
            self.statistics.set_slow_threshold(next.config.system.slow_query_time);
        }
        self.in_force.upgrade().inspect(|in_force| in_force.store(Arc::new(next)));
        let _ = self.replaced.set(());
    }

    /// This engine, or the one that has replaced it.
    pub fn in_force(self: &Arc<Self>) -> Arc<Self> {
        self.in_force.upgrade().map_or_else(|| self.clone(), |in_force| in_force.load_full())
    }

    #[inline]
    pub fn is_replaced(&self) -> bool {
        self.replaced.initialized()
    }

    /// Completes once another engine is in force.
    pub async fn replacement(&self) {
        self.replaced.wait().await;
    }

    /// The account, under this configuration, of a client that has logged in already.
    pub fn returning_user(&self, name: &str, address: IpAddr) -> Result<Arc<User>> {
        let user = self.config.users.iter().find(|user| user.name == name);
        user.filter(|_| self.config.firewall.admits(name, address)).cloned().ok_or_else(|| {
            let message = format!("Access denied for user '{name}'@'{address}' since a reload");
            SqlError::new(ErrorKind::ER_ACCESS_DENIED_ERROR, message)
        })
    }
}

impl Executor {
    /// Moves to the engine in force, unless a transaction has begun its work. After an error the session must end.
    #[cold]
    pub fn follow_reload(&mut self) -> Result<()> {
        let Some(in_force) = self.engine.in_force.upgrade() else { return Ok(()) };
        let (engine, state) = (in_force.load_full(), &mut self.state);
        let user = engine.returning_user(&state.user.name, state.address)?;
        if !self.links.move_to(&engine.coordinator)? {
            return Ok(());
        }
        // Like a dropped database, a schema that is gone leaves the session with none.
        state.schema = state.schema.as_ref().and_then(|schema| schema_for(&engine, &user, &schema.name).ok());
        state.first_schema = schema_for(&engine, &user, &user.schemas[0])?;
        state.user = user;
        state.temporary.follow(&self.engine, &engine);
        let mut status = self.links.activity().status();
        status.generation = engine.generation;
        status.schema = state.schema.as_ref().map(|schema| schema.name.clone());
        self.engine = engine;
        Ok(())
    }
}
