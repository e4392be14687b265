//! Statements on a table whose rows a reshard is moving.
//!
//! All rows of a key are in one shard: a former one for as long as any is left there, and the new one
//! after that. In a scattered table the same holds for each value of a unique key instead (`write::rivals`).
//! Writes share a turn that keeps the mover out, so for them no row moves. A transaction that only reads
//! keeps it from committing. A lone read takes no turn: the commit gate shows it each move whole.

mod probes;
mod traffic;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

pub(super) use self::probes::Probes;
use self::traffic::Turn;
pub use self::traffic::{BatchTurn, Pause, Traffic};
use super::output::Output;
use super::read::Query;
use super::{Executor, Job};
use crate::catalog::{ShardKey, Sought, TableInfo};
use crate::config::Isolation;
use crate::plan::{Action, Plan, Route, Shards, SourceId, TableUse};
use crate::sql::literal::Literal;
use crate::sql::{RowCells, Scanned};
use crate::wire::{Completion, Result};

/// What a session holds during a reshard.
pub(super) struct Passage {
    turn: Turn,
    /// The shards that hold the rows which a running statement locks, by the address of its plan.
    located: Vec<(usize, SourceId, Shards)>,
}

fn address(job: Job<'_>) -> usize {
    std::ptr::from_ref(job.plan).addr()
}

fn locks(plan: &Plan) -> bool {
    !matches!(&plan.action, Action::Read(read) if !read.is_locking)
}

/// Such a statement finds its rows by locking them, and so needs a transaction around it.
#[cold]
pub(super) fn locks_scattered_rows(plan: &Plan) -> bool {
    let is_sought = |used: &TableUse| used.guarded_routes.iter().any(|(_, route)| !route.is_anywhere());
    locks(plan) && plan.tables().any(|(_, used)| is_sought(used))
}

impl Executor {
    /// For each statement of an engine that is resharding.
    pub(super) async fn enter_transit(&mut self, job: Job<'_>) -> Result<()> {
        if let Some(passage) = &mut self.state.passage {
            passage.located.retain(|(plan, ..)| *plan != address(job));
        }
        if job.mode.explains || job.mode.describes || job.plan.tables().next().is_none() {
            return Ok(());
        }
        let moving = || job.plan.tables().filter(|(_, used)| used.table.config.is_in_transit);
        let open = self.links.characteristics().map(|each| each.isolation);
        // Whether it would wait for a batch's rows, or see them before they are committed.
        let meets_batches = locks(job.plan)
            || open == Some(Isolation::Serializable)
            || open.unwrap_or(self.state.variables.isolation) == Isolation::ReadUncommitted;
        match (moving().next().is_some(), open) {
            (true, _) if meets_batches => self.keep_batches_out().await,
            (true, Some(_)) => self.keep_snapshots_whole(job.source).await,
            // Its snapshots date from its first statement, and a later one may read a moving table.
            (false, Some(Isolation::RepeatableRead)) if self.links.in_transaction() => {
                self.keep_snapshots_whole(job.source).await
            }
            _ => {}
        }
        let targets = match &job.plan.action {
            Action::Insert(insert) => std::slice::from_ref(&insert.target),
            Action::Change(change) => &change.targets,
            Action::Read(_) | Action::Draw { .. } => &[],
        };
        if moving().any(|(source, used)| targets.contains(&source) && !used.table.is_spread()) {
            self.engine.traffic.copied_writes.fetch_add(1, Ordering::SeqCst);
        }
        // A miss on another shard would lock a gap there, and so deadlock with inserts.
        for (source, used) in moving().filter(|_| locks(job.plan)) {
            let shards = match used.table.config.is_scattered {
                true if targets.contains(&source) || locks_plainly_for_update(job) => {
                    self.locate_rows(job, used).await?
                }
                true => None,
                false => self.locate_keys(job, used).await?,
            };
            let passage = self.state.passage.as_mut().expect("it was just taken");
            passage.located.extend(shards.map(|shards| (address(job), source, shards)));
        }
        Ok(())
    }

    /// Keeps a reshard from committing a batch until the transaction that begins with `first` ends.
    pub async fn keep_snapshots_whole(&mut self, first: &Scanned<'_>) {
        if self.engine.is_resharding && self.state.passage.is_none() {
            let turn = self.engine.traffic.reading_turn(first.shape).await;
            self.state.passage = Some(Box::new(Passage { turn, located: Vec::new() }));
        }
    }

    async fn keep_batches_out(&mut self) {
        let traffic = &self.engine.traffic;
        match &mut self.state.passage {
            Some(passage) => traffic.widen(&mut passage.turn).await,
            none => {
                *none = Some(Box::new(Passage { turn: traffic.writing_turn().await, located: Vec::new() }))
            }
        }
    }

    /// For the end of each statement.
    #[inline]
    pub fn leave_transit(&mut self) {
        // A transaction that follows another at once has no connection yet, and must give the mover its chance.
        let is_between = || {
            self.links.characteristics().is_none() || self.links.activity().status().connections.is_empty()
        };
        if self.state.passage.is_some() && is_between() {
            self.state.passage = None;
        }
    }

    #[cold]
    pub(super) fn located(&self, job: Job<'_>, source: SourceId) -> Option<Shards> {
        let located = &self.state.passage.as_ref().filter(|_| self.engine.is_resharding)?.located;
        located
            .iter()
            .find(|(plan, each, _)| (*plan, *each) == (address(job), source))
            .map(|(.., shards)| shards.clone())
    }

    /// Rows found on either shard of a moving key are all its rows; only a miss on both needs the gate.
    pub(super) async fn look_up_moving_key(
        &mut self,
        query: Query<'_>,
        output: &mut Output<'_>,
    ) -> Result<Option<Completion>> {
        let Query { job, read, planned, .. } = query;
        let Some([former, new]) = self.moving_key_shards(job, read.is_lookup) else { return Ok(None) };
        // Shards are emptied one by one, so a row is mostly on the same side as the last one of its shard.
        let bit = 1 << (former % 64);
        let has_left = read.is_point_read && planned.left_shards.load(Ordering::Relaxed) & bit != 0;
        for shard in if has_left { [new, former] } else { [former, new] } {
            let Some(binding) = self.bind(job.plan, &[Some(shard)]) else { continue };
            if let Some(completion) = self.look_up(query, &binding, output).await? {
                // Every thread reads this word, so only a wrong guess writes it.
                if shard == new && !has_left && read.is_point_read {
                    planned.left_shards.fetch_or(bit, Ordering::Relaxed);
                } else if shard == former && has_left {
                    planned.left_shards.fetch_and(!bit, Ordering::Relaxed);
                }
                return Ok(Some(completion));
            }
        }
        Ok(None)
    }

    /// The former and the new shard of the one key that a lone lookup names.
    fn moving_key_shards(&self, job: Job<'_>, is_lookup: bool) -> Option<[usize; 2]> {
        (self.engine.is_resharding && is_lookup && self.links.characteristics().is_none()).then_some(())?;
        let used = job.plan.sources[0].as_ref()?;
        let key = used.table.key.as_ref().filter(|key| !key.kind().is_timestamp())?;
        (!used.table.config.is_scattered || key.is_unique()).then_some(())?;
        let [text] = listed_keys(&used.route, job.source)?[..] else { return None };
        let Sought::Either { new, former } = key.seek(&Literal::read(text, job.source.dialect)?) else {
            return None;
        };
        Some([former, new])
    }

    /// The shards that hold the listed keys of one source, if any of them is a key that moves.
    async fn locate_keys(&self, job: Job<'_>, used: &TableUse) -> Result<Option<Shards>> {
        let key = used.table.key.as_ref().filter(|key| !key.kind().is_timestamp());
        let Some((key, literals)) = key.zip(listed_keys(&used.route, job.source)) else { return Ok(None) };
        let (mut shards, mut moving) = (Vec::new(), BTreeMap::<usize, Vec<_>>::new());
        for text in literals {
            match Literal::read(text, job.source.dialect).map(|literal| key.seek(&literal)) {
                Some(Sought::Nowhere) => {}
                Some(Sought::At(shard)) => shards.push(shard),
                Some(Sought::Either { new, former }) => {
                    let condition = self.same_value(&used.table.columns[key.column], text, false);
                    moving.entry(former).or_default().push((condition, new));
                }
                _ => return Ok(None),
            }
        }
        for (&former, keys) in &moving {
            let conditions: Vec<&[u8]> = keys.iter().map(|(condition, _)| &condition[..]).collect();
            let left = self.committed(&used.table, former, &conditions).await?;
            shards.extend(keys.iter().map(|(key, new)| if left.contains(&key[..]) { former } else { *new }));
        }
        Ok((!moving.is_empty()).then(|| Shards::of(shards)))
    }

    /// Locks the rows of a scattered table that a statement names by a unique key. `None` unless it finds all.
    async fn locate_rows(&mut self, job: Job<'_>, used: &TableUse) -> Result<Option<Shards>> {
        let table = &used.table;
        let tests = |&column: &usize| {
            let (_, route) = used.guarded_routes.iter().find(|(each, _)| *each == column)?;
            let test = |value| self.same_value(&table.columns[column], value, false);
            Some(listed_keys(route, job.source)?.into_iter().map(test).collect::<Vec<_>>())
        };
        let named = |key: &[usize]| {
            let mut tests = key.iter().map(tests).collect::<Option<Vec<_>>>()?;
            tests.sort_by_key(Vec::len);
            let (varied, fixed) = (tests.pop()?, tests.concat());
            let whole = |last| [&fixed[..], &[last]].concat().join(&b" AND "[..]);
            (fixed.len() == tests.len()).then(|| varied.into_iter().map(whole).collect::<Vec<_>>())
        };
        let Some(conditions) = table.guarded_keys().find_map(named) else { return Ok(None) };
        let routed = table.key.as_ref().filter(|key| !key.kind().is_timestamp());
        let routed = routed.map_or(Shards::All, |key| used.route.shards(key, table.shards.len(), job.source));
        let (candidates, mut shards) = (routed.to_ask(table.shards.len()), Vec::new());
        if candidates.len() == 1 {
            return Ok(None);
        }
        let conditions: Vec<&[u8]> = conditions.iter().map(Vec::as_slice).collect();
        let mut missing = conditions.clone();
        for shard in candidates {
            let (found, _) = self.locked(table, shard, &conditions, true).await?;
            shards.extend((!found.is_empty()).then_some(shard));
            missing.retain(|condition| !found.contains(condition));
        }
        Ok(missing.is_empty().then(|| Shards::of(shards)))
    }

    /// Sends each new row to the former shard of its key instead, if the key is still there.
    /// `shards` has the new shard for each of `values`.
    pub(super) async fn stay_with_keys(
        &mut self,
        table: &TableInfo,
        key: &ShardKey,
        values: &[Cow<'_, [u8]>],
        shards: &mut [usize],
    ) -> Result<()> {
        let conditions: Vec<Vec<u8>> =
            values.iter().map(|value| self.stores(table, key.column, value)).collect();
        let mut probes = Probes::default();
        for (row, (value, condition)) in values.iter().zip(&conditions).enumerate() {
            let formers = self.former_shards(table, value).into_iter().filter(|&shard| shard != shards[row]);
            formers.for_each(|former| probes.ask(former, condition, row));
        }
        for (row, former, _) in self.held(table, probes, key.is_unique()).await? {
            shards[row] = former;
        }
        Ok(())
    }

    /// Where rows that have this value in the placing column may have been stored before the reshard.
    pub(super) fn former_shards(&self, table: &TableInfo, value: &[u8]) -> Vec<usize> {
        let variables = &self.state.variables;
        let is_readable =
            |key: &&ShardKey| !key.kind().is_timestamp() || variables.get("time_zone").is_none();
        let known = || {
            table.key.as_ref().filter(is_readable)?.former_shards(&Literal::read(value, &variables.dialect)?)
        };
        known().unwrap_or_else(|| (0..table.shards.len()).collect())
    }
}

/// Whether it is a query that waits for an exclusive lock on each of its rows.
fn locks_plainly_for_update(job: Job<'_>) -> bool {
    let last = job.source.all().end.saturating_sub(1);
    matches!(&job.plan.action, Action::Read(read) if read.is_lookup) && job.source.is_word(last, "update")
}

/// Literals, one of which the key of every wanted row equals.
fn listed_keys<'s>(route: &Route, source: &'s Scanned<'_>) -> Option<Vec<&'s [u8]>> {
    match route {
        Route::Equal(literal) => Some(vec![source.span_text(*literal)]),
        Route::Among(list) => Some(RowCells::of(source.text(*list), source.dialect).collect()),
        Route::All(parts) => parts.iter().find_map(|part| listed_keys(part, source)),
        Route::Any(parts) => {
            Some(parts.iter().map(|part| listed_keys(part, source)).collect::<Option<Vec<_>>>()?.concat())
        }
        Route::Anywhere | Route::Bound { .. } => None,
    }
}
