//! One session under `LOCK TABLES`, or waiting for another that is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::board::{Access, LockTicket};
use super::peers::{Locker, Names, timed_out};
use crate::backend::Lease;
use crate::catalog::TableInfo;
use crate::config::{Dml, HostId};
use crate::execute::{Executor, Flavour};
use crate::plan::{Plan, References, SourceId};
use crate::sql::Scanned;
use crate::wire::{ErrorKind, Result, SqlError};

const POLL_PERIOD: Duration = Duration::from_millis(5);
const YEAR_IN_SECONDS: u64 = 365 * 24 * 3600;

pub struct LockedTable {
    pub table: Arc<TableInfo>,
    /// The name by which statements must use it; `None` for a view's table, which may have any.
    pub alias: Option<String>,
    pub is_writable: bool,
}

pub struct HeldLocks {
    tables: Vec<LockedTable>,
    /// They hold locks on the servers, against work that does not come through this proxy.
    guards: Vec<Lease>,
    ticket: LockTicket,
}

impl Drop for HeldLocks {
    fn drop(&mut self) {
        self.guards.iter_mut().for_each(|guard| guard.discard());
    }
}

impl HeldLocks {
    /// `alias` is `None` where any will do.
    fn check(&self, table: u64, alias: Option<&str>, name: &str, writes: bool) -> Result<()> {
        let is_it = |each: &&LockedTable| {
            let aliases = each.alias.as_ref().zip(alias);
            each.table.shards.iter().any(|shard| shard.identity == table)
                && aliases.is_none_or(|(own, used)| own.eq_ignore_ascii_case(used))
        };
        match self.tables.iter().filter(is_it).map(|each| each.is_writable).max() {
            None => Err(SqlError::new(
                ErrorKind::ER_TABLE_NOT_LOCKED,
                format!("Table '{name}' was not locked with LOCK TABLES"),
            )),
            Some(false) if writes => {
                let message = format!("Table '{name}' was locked with a READ lock and can't be updated");
                Err(SqlError::new(ErrorKind::ER_TABLE_NOT_LOCKED_FOR_WRITE, message))
            }
            Some(_) => Ok(()),
        }
    }
}

impl Executor {
    /// The session must have no locks and no transaction.
    pub async fn lock_tables(&mut self, tables: Vec<LockedTable>) -> Result<()> {
        // Every shard, since a hint can address any one of them.
        let shards = tables
            .iter()
            .flat_map(|each| each.table.shards.iter().map(|shard| (shard.identity, each.is_writable)));
        let (accesses, started): (Vec<Access>, _) = (shards.collect(), Instant::now());
        let written: BTreeSet<u64> = accesses.iter().filter(|each| each.1).map(|each| each.0).collect();
        let mut read: BTreeMap<HostId, BTreeSet<&str>> = BTreeMap::new();
        for shard in tables.iter().flat_map(|each| &each.table.shards) {
            if !written.contains(&shard.identity) {
                read.entry(shard.host).or_default().insert(&shard.qualified);
            }
        }
        let mut held = loop {
            let ticket = self.state.lock_seat.claim(accesses.clone());
            self.wait_until(|| ticket.try_grant()).await?;
            let mut held = HeldLocks { tables: Vec::new(), guards: Vec::new(), ticket };
            if !written.is_empty() {
                self.shut_out_other_proxies(&written, &mut held, started).await?;
            }
            for (&host, names) in &read {
                let sql =
                    format!("LOCK TABLES {} READ", Vec::from_iter(names.iter().copied()).join(" READ, "));
                let (sql, guard) = (
                    self.state.variables.dialect.charset.encode(&sql),
                    self.guard(host, &mut held.guards).await?,
                );
                self.links.activity().attach(Some(host), guard);
                let outcome = guard.execute(sql).await;
                self.links.activity().detach(Some(host), guard);
                outcome?;
            }
            self.wait_until(|| held.ticket.try_hold().is_some()).await?;
            // Otherwise it starts again with nothing held, so that two lockers cannot wait for each other.
            if held.ticket.try_hold() == Some(true) {
                break held;
            }
            self.pause(started).await?;
        };
        held.tables = tables;
        self.state.held_locks = Some(Box::new(held));
        Ok(())
    }

    async fn guard<'g>(&self, host: HostId, guards: &'g mut Vec<Lease>) -> Result<&'g mut Lease> {
        let setup = self.state.setup(&self.engine, host, Flavour::default());
        Ok(guards
            .push_mut(self.engine.backends.host(host).serving().await?.pool.lend_arranged(&setup).await?))
    }

    /// A server's own WRITE lock would shut the session itself out.
    async fn shut_out_other_proxies(
        &self,
        tables: &BTreeSet<u64>,
        held: &mut HeldLocks,
        started: Instant,
    ) -> Result<()> {
        let host = self.engine.config.nodes[0].host;
        let guard = self.guard(host, &mut held.guards).await?;
        held.ticket.lock_through(guard.id().into());
        self.links.activity().attach(Some(host), guard);
        let mut locker = Locker { names: Names::of(&self.engine.config), connection: guard };
        let locking = async {
            locker.take(tables, self.lock_wait_seconds()).await?;
            while !locker.is_heeded(&self.engine.table_locks).await? {
                self.pause(started).await?;
            }
            Ok(())
        };
        let outcome = locking.await;
        self.links.activity().detach(Some(host), guard);
        outcome
    }

    /// Waits until no other session's locks keep the statement out.
    #[inline]
    pub(in crate::execute) async fn enter_tables(
        &self,
        plan: &Plan,
        source: &Scanned<'_>,
        is_internal: bool,
    ) -> Result<()> {
        let access = |&(source, needed): &(SourceId, Dml)| (plan.table(source).identity(), needed.writes());
        if self.state.held_locks.is_some() && !is_internal {
            self.check_locked(plan, source)?;
        }
        let try_enter = || self.state.lock_seat.try_enter(plan.needs.privileges.iter().map(access));
        if try_enter() { Ok(()) } else { Box::pin(self.wait_until(try_enter)).await }
    }

    /// The same for a statement that has no plan.
    pub async fn enter_table(&self, access: Access, name: &str) -> Result<()> {
        if let Some(held) = &self.state.held_locks {
            held.check(access.0, None, name, access.1)?;
        }
        self.wait_until(|| self.state.lock_seat.try_enter([access].into_iter())).await
    }

    #[cold]
    fn check_locked(&self, mut plan: &Plan, source: &Scanned<'_>) -> Result<()> {
        let (Some(held), Ok(references)) = (&self.state.held_locks, References::of(source, &mut plan, ""))
        else {
            return Ok(());
        };
        let locks_rows =
            (1..source.tokens.len()).any(|at| source.is_word(at - 1, "for") && source.is_word(at, "update"));
        for each in references.tables.iter().filter(|each| !self.state.temporary.holds(&each.table)) {
            let alias = each.alias.as_ref().unwrap_or(&each.name.name);
            held.check(each.table.identity(), Some(alias), alias, each.is_written || locks_rows)?;
        }
        Ok(())
    }

    fn lock_wait_seconds(&self) -> u64 {
        self.state
            .variables
            .get("lock_wait_timeout")
            .and_then(|seconds| seconds.parse().ok())
            .unwrap_or(YEAR_IN_SECONDS)
    }

    async fn wait_until(&self, is_done: impl Fn() -> bool) -> Result<()> {
        let started = Instant::now();
        while !is_done() {
            self.pause(started).await?;
        }
        Ok(())
    }

    /// One step of a wait that began at `started`.
    async fn pause(&self, started: Instant) -> Result<()> {
        let is_late = started.elapsed().as_secs() >= self.lock_wait_seconds().max(1);
        self.links.activity().interruption().or_else(|| is_late.then(timed_out)).map_or(Ok(()), Err)?;
        tokio::time::sleep(POLL_PERIOD).await;
        Ok(())
    }
}
