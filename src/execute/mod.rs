//! Runs plans for one session, by the cheapest way that is exact: relay, merge or gather.

mod access;
mod aside;
mod binding;
mod call;
mod converse;
mod describe;
mod engine;
mod expansion;
mod gather;
mod information;
mod listing;
mod lockout;
mod locks;
mod merge;
mod output;
mod planning;
mod read;
mod result_table;
mod scatter;
mod spool;
mod state;
mod succession;
mod temporary;
mod transit;
mod usage;
mod value;
mod variables;
mod view_writes;
mod write;

use std::sync::Arc;

pub use access::{access_denied, check_blacklist, check_privileges, check_writable, schema_for};
pub use aside::is_unreachable;
pub use binding::Binding;
pub use call::{Call, check_may_call};
pub use converse::fetch_warnings;
pub use engine::Engine;
pub use expansion::{Expansion, Named, may_need_expansion};
use futures_util::future::BoxFuture;
pub use gather::column_type;
pub use information::PROCESS_TITLES;
pub use listing::{Listing, NO_LIMIT};
pub use locks::{LockedTable, heed_other_proxies};
pub use output::{Client, Collected, Discard, Sink, logical_column};
pub use planning::Planned;
pub use result_table::ResultColumn;
pub use spool::{Spool, SpoolReader};
pub use state::{Diagnostic, State};
pub use transit::{BatchTurn, Pause, Traffic};
pub use value::{Spelling, put_literal};
pub use variables::{Flavour, Variables, user_variable_key};
pub use write::{Format, Fragment, Load, RecordReader, Records, Target, Width, auto_column};

use self::output::Output;
use crate::backend::Reads;
use crate::plan::{Action, Hole, Plan, Read, Template};
use crate::sql::{Scan, Scanned};
use crate::transaction::{Activity, Links};
use crate::wire::{Completion, Result};

pub struct Executor {
    pub engine: Arc<Engine>,
    pub state: State,
    pub links: Links,
}

/// How a statement's result is wanted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    /// The proxy wrote the statement: it is not checked against access rules, and gets no added LIMIT.
    pub is_internal: bool,
    /// Text stays in its own character set, and the columns tell which.
    pub is_raw: bool,
    /// Floating-point values keep every digit.
    pub is_exact: bool,
    /// Nothing runs. The result has a row for each step: its kind, its node and its SQL.
    pub explains: bool,
    /// Nothing runs. The result has its columns and no rows, and the statement may hold `?`.
    pub describes: bool,
}

impl Mode {
    /// For values that will be written back as literals.
    pub const LOSSLESS: Self =
        Self { is_internal: true, is_raw: true, is_exact: false, explains: false, describes: false };
}

/// One execution of a plan.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub plan: &'a Plan,
    pub source: &'a Scanned<'a>,
    pub mode: Mode,
}

impl Executor {
    pub fn new(engine: Arc<Engine>, state: State, activity: Arc<Activity>) -> Self {
        activity.status().generation = engine.generation;
        Self { links: Links::new(engine.coordinator.clone(), activity), engine, state }
    }

    /// Runs a SELECT, INSERT, REPLACE, UPDATE or DELETE that was scanned with [`State::salt`].
    pub async fn run(
        &mut self,
        source: &Scanned<'_>,
        mut mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let planned = match self.plan(source).await {
            Ok(planned) => planned,
            Err(error) => return Box::pin(self.run_expanded(source, error, mode, sink)).await,
        };
        let plan = &planned.plan;
        if !mode.is_internal {
            access::check(self, plan, source)?;
            if !plan.effects.reads_diagnostics {
                self.state.clear_diagnostics();
            }
        }
        if !(mode.explains || mode.describes) {
            self.enter_tables(plan, source, mode.is_internal).await?;
        }
        mode.is_exact |= mode.is_raw && plan.has_floats;
        self.state.variables.define_missing(&plan.effects.read_variables);
        let opens_tables = !(mode.explains || mode.describes) && plan.tables().next().is_some();
        if opens_tables {
            self.join_transaction();
        }
        // After SET TRANSACTION, even a statement that commits by itself is that transaction.
        let is_special = opens_tables
            && (self.state.next_characteristics.is_some()
                || self.engine.is_resharding && transit::locks_scattered_rows(plan));
        if is_special {
            self.begin_atomic();
        }
        let job = Job { plan, source, mode };
        let outcome = match &plan.action {
            _ if self.engine.is_resharding
                && let Err(error) = Box::pin(self.enter_transit(job)).await =>
            {
                Err(error)
            }
            _ if mode.describes => Box::pin(self.describe(job, sink)).await,
            Action::Read(read) => {
                let mut output = Output::new(sink);
                self.links.read_from(self.destination(job, read));
                let outcome = loop {
                    match self.read(job, read, &planned, &mut output).await {
                        Err(error) if output.seen == 0 && self.links.retries_on_writer(&error) => {}
                        outcome => break outcome,
                    }
                };
                self.links.reading.reads = Reads::Writer;
                self.state.usage.rows = output.seen.saturating_sub(output.skip).min(output.take);
                outcome
            }
            Action::Insert(insert) => Box::pin(self.insert(job, insert, sink)).await,
            Action::Change(change) => Box::pin(self.change(job, change, sink)).await,
            Action::Draw { sequences, statement } => {
                Box::pin(self.draw(job, sequences, statement, sink)).await
            }
        };
        let outcome = if is_special { Box::pin(self.links.end_statement(outcome)).await } else { outcome };
        let outcome = outcome.map_err(|error| self.in_logical_terms(error, plan));
        if outcome.is_ok() {
            self.links.release().await;
        }
        if !(mode.is_internal || mode.explains || mode.describes) {
            self.note_plan(planned, source);
        }
        outcome
    }

    /// Scans and runs one statement on logical tables.
    pub fn run_sql<'a>(
        &'a mut self,
        sql: &'a [u8],
        mode: Mode,
        sink: &'a mut dyn Sink,
    ) -> BoxFuture<'a, Result<Completion>> {
        Box::pin(async move {
            let (mut scan, dialect) = (Scan::default(), self.state.variables.dialect);
            self.run(&scan.run(sql, &dialect, self.state.salt()), mode, sink).await
        })
    }

    /// Where a query may be answered.
    #[inline]
    fn destination(&self, job: Job<'_>, read: &Read) -> Reads {
        let in_transaction = self.links.characteristics().is_some();
        match self.state.hinted_reads {
            _ if job.mode.is_internal || read.is_locking || job.plan.effects.uses_named_locks => {
                Reads::Writer
            }
            _ if in_transaction && self.engine.config.system.is_isolation_strict => Reads::Writer,
            _ if self.state.held_locks.is_some() => Reads::Writer,
            // Replicas apply the two halves of a move at their own pace.
            _ if self.engine.is_resharding
                && job.plan.tables().any(|(_, used)| used.table.config.is_in_transit) =>
            {
                Reads::Writer
            }
            Some(hinted) => hinted,
            None if in_transaction => Reads::Writer,
            None => Reads::Balanced,
        }
    }

    /// Opens the transaction that a statement implies when autocommit is off.
    pub fn join_transaction(&mut self) {
        if !self.state.autocommit && self.links.characteristics().is_none() {
            self.links.begin(self.state.take_characteristics());
        }
    }

    /// A template on logical tables, as SQL.
    fn logical_sql(&self, template: &Template, source: &Scanned<'_>) -> Vec<u8> {
        let mut sql = Vec::new();
        template.render(source, &mut sql, |hole, sql| self.state.fill(hole, sql));
        sql
    }

    async fn draw(
        &mut self,
        job: Job<'_>,
        sequences: &[String],
        statement: &Template,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        if job.mode.explains {
            return Err(write::unexplainable_ids());
        }
        let mut ids = vec![0; sequences.len()];
        for (first, name) in sequences.iter().enumerate() {
            if ids[first] == 0 {
                let slots: Vec<usize> = (first..ids.len()).filter(|&slot| sequences[slot] == *name).collect();
                let drawn = self.engine.sequences.take(name, slots.len(), &self.engine.backends).await?;
                slots.into_iter().zip(drawn).for_each(|(slot, id)| ids[slot] = id);
            }
        }
        let mut sql = Vec::new();
        statement.render(job.source, &mut sql, |hole, sql| {
            if let Hole::Slot(slot) = hole {
                sql.extend_from_slice(itoa::Buffer::new().format(ids[slot]).as_bytes());
            }
        });
        let mut completion = self.run_sql(&sql, job.mode, sink).await?;
        if job.source.is_word(0, "insert") || job.source.is_word(0, "replace") {
            (completion.insert_id, self.state.last_insert_id) = (ids[0] as u64, ids[0] as u64);
        }
        Ok(completion)
    }
}
