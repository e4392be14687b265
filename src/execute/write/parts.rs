//! A write made of several backend statements, which take effect together or not at all.

use super::super::output::Output;
use super::super::spool::Spool;
use super::super::{Executor, Flavour, Job, Sink, converse, fetch_warnings};
use crate::backend::Setup;
use crate::config::NodeId;
use crate::transaction::Use;
use crate::wire::{Completion, Result};

/// One backend statement.
pub struct Part {
    pub node: NodeId,
    pub sql: Vec<u8>,
    pub role: Role,
    /// For an INSERT, how many rows it brings.
    pub rows: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Shard,
    FirstCopy,
    /// It repeats another part on a further copy of a global table.
    FurtherCopy,
    /// It moves rows, which the client does not see.
    Move,
}

/// The parts of one statement, and what they have done so far.
pub struct Tally<'j> {
    job: Job<'j>,
    clock: Option<i64>,
    /// Whether its parts can wait for each other's locks, and so must take hosts in one order.
    keeps_host_order: bool,
    returns_rows: bool,
    /// The rows of RETURNING, or the steps of EXPLAIN; held back until the statement has committed.
    returned: Spool,
    pub affected: u64,
    pub insert_id: u64,
    inserted_rows: u64,
    duplicates: u64,
    matched_and_changed: Option<(u64, u64)>,
    warnings: u64,
}

impl Role {
    /// The roles of the statements for each copy of a global table.
    pub fn of_copy(index: usize) -> Self {
        if index == 0 { Self::FirstCopy } else { Self::FurtherCopy }
    }

    fn is_reported(self) -> bool {
        matches!(self, Self::Shard | Self::FirstCopy)
    }
}

impl Tally<'_> {
    fn add(&mut self, part: &Part, completion: &Completion) {
        let text = String::from_utf8_lossy(&completion.info);
        let numbers: Vec<u64> = text.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        match numbers[..] {
            [_, duplicates, _] if part.rows > 0 => self.duplicates += duplicates,
            [] if part.rows > 0 => self.duplicates += u64::from(completion.affected != 1),
            [matched, changed, _] => {
                let total = self.matched_and_changed.get_or_insert_default();
                *total = (total.0 + matched, total.1 + changed);
            }
            _ => {}
        }
        self.inserted_rows += part.rows;
        self.affected += completion.affected;
        self.warnings += u64::from(completion.warnings);
        self.insert_id = if completion.insert_id == 0 { self.insert_id } else { completion.insert_id };
    }

    /// Whether no row was found to update or delete.
    pub fn is_miss(&self) -> bool {
        self.affected == 0
            && self.matched_and_changed.is_none_or(|(matched, _)| matched == 0)
            && !self.job.mode.explains
    }

    /// Has the summary be that of an UPDATE, even if no part runs.
    pub fn expect_update(&mut self) {
        self.matched_and_changed.get_or_insert_default();
    }

    fn info(&self) -> String {
        let Self { inserted_rows, duplicates, warnings, .. } = self;
        match self.matched_and_changed {
            Some((matched, changed)) => {
                format!("Rows matched: {matched}  Changed: {changed}  Warnings: {warnings}")
            }
            None if *inserted_rows > 1 => {
                format!("Records: {inserted_rows}  Duplicates: {duplicates}  Warnings: {warnings}")
            }
            None => String::new(),
        }
    }
}

impl Executor {
    pub(super) fn new_tally<'j>(
        &self,
        job: Job<'j>,
        keeps_host_order: bool,
        returns_rows: bool,
    ) -> Tally<'j> {
        let reads_clock = |table: &crate::catalog::TableInfo| {
            table.columns.iter().any(|column| column.reads_clock || column.name == crate::plan::STAMP_COLUMN)
        };
        let needs_clock =
            job.plan.effects.reads_clock || job.plan.tables().any(|(_, used)| reads_clock(&used.table));
        Tally {
            job,
            clock: self.state.clock(needs_clock),
            keeps_host_order,
            returns_rows,
            returned: Spool::new(self.engine.config.system.max_gather_bytes),
            affected: 0,
            insert_id: 0,
            inserted_rows: 0,
            duplicates: 0,
            matched_and_changed: None,
            warnings: 0,
        }
    }

    /// Opens the scope in which a statement's reads and writes are atomic.
    pub fn begin_atomic(&mut self) {
        let characteristics =
            self.links.characteristics().unwrap_or_else(|| self.state.take_characteristics());
        self.links.begin_statement(characteristics);
    }

    /// Reports a statement whose scope has ended well.
    pub(super) async fn report(&mut self, tally: Tally<'_>, sink: &mut dyn Sink) -> Result<Completion> {
        let info = tally.info().into_bytes();
        tally.returned.into_reader()?.replay(sink).await?;
        Ok(Completion { affected: tally.affected, insert_id: tally.insert_id, info, ..Completion::default() })
    }

    /// Answers EXPLAIN with a step for each backend statement.
    pub fn explain_steps<'s>(
        &self,
        kind: &str,
        steps: impl IntoIterator<Item = (NodeId, &'s [u8])>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let mut output = Output::new(sink);
        steps
            .into_iter()
            .try_for_each(|(node, sql)| output.step(kind, &self.engine.config.node(node).name, sql))
    }

    /// Runs parts inside the statement's scope. Those for one host run in the order given.
    pub(super) async fn write_parts(&mut self, mut parts: Vec<Part>, tally: &mut Tally<'_>) -> Result<()> {
        let config = self.engine.config.clone();
        if tally.job.mode.explains {
            let steps = parts.iter().map(|part| (part.node, &part.sql[..]));
            return self.explain_steps("Write", steps, &mut tally.returned);
        }
        let host = |part: &Part| config.node(part.node).host;
        if !tally.returns_rows {
            parts.sort_by_key(host);
        }
        let is_together =
            |a: &Part, b: &Part| !tally.returns_rows && (!tally.keeps_host_order || host(a) == host(b));
        let rounds: Vec<&[Part]> = parts.chunk_by(is_together).collect();
        let is_lone = parts.len() == 1 && !self.links.is_in_statement();
        for round in rounds {
            self.write_round(round, tally, is_lone).await?;
        }
        Ok(())
    }

    /// Sends all the parts before it reads any reply.
    async fn write_round(&mut self, parts: &[Part], tally: &mut Tally<'_>, is_lone: bool) -> Result<()> {
        let Self { engine, state, links } = self;
        state.usage.nodes.extend(parts.iter().map(|part| part.node));
        let mut sent = Vec::with_capacity(parts.len());
        for on_host in
            parts.chunk_by(|a, b| engine.config.node(a.node).host == engine.config.node(b.node).host)
        {
            let host = engine.config.node(on_host[0].node).host;
            let setup = Setup {
                clock: tally.clock.filter(|_| !is_lone),
                ..state.setup(engine, host, Flavour::default())
            };
            let link = links.open(host, &setup, Use::Write).await?;
            let connection = links.connection(link);
            for (index, part) in on_host.iter().enumerate() {
                connection.send(&part.sql);
                // The next statement would clear the warnings before it is known whether there are any.
                let asks_warnings = index + 1 < on_host.len() && part.role.is_reported();
                if asks_warnings {
                    connection.send("SHOW WARNINGS");
                }
                sent.push((link, asks_warnings));
            }
            connection.start();
        }
        for (part, (link, has_asked)) in parts.iter().zip(sent) {
            let (connection, mut discard) = (links.connection(link), super::super::Discard);
            let mut output =
                Output::new(if part.role.is_reported() { &mut tally.returned } else { &mut discard });
            let mut completion = converse::forward(connection, &mut output, tally.job).await?;
            completion.affected = completion.affected.max(output.seen);
            if has_asked || completion.warnings > 0 && part.role.is_reported() {
                let warnings = fetch_warnings(connection).await?;
                state.add_diagnostics(
                    completion.warnings.into(),
                    warnings.into_iter().filter(|_| completion.warnings > 0),
                );
            }
            if completion.has_met_rows() || part.rows > 0 {
                links.note_write(link, part.node, matches!(part.role, Role::FirstCopy | Role::FurtherCopy));
            }
            if part.role.is_reported() {
                tally.add(part, &completion);
            }
        }
        Ok(())
    }
}
