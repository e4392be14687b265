//! Statements sent to several shards at once, and the rows that come back from each.

use foldhash::HashSet;

use super::read::Query;
use super::spool::{Spool, SpoolReader};
use super::{Binding, Executor, Flavour, Sink, State, fetch_warnings};
use crate::backend::{Reply, Setup, Step};
use crate::config::NodeId;
use crate::transaction::{Lanes, LinkId, Links, ReadNeeds};
use crate::wire::{Columns, Result, SqlError};

pub(super) struct Scatter<'l> {
    links: &'l mut Links,
    cursors: Vec<Cursor>,
    /// Those of the first result.
    pub columns: Columns,
    warnings: u64,
    /// The links whose last statement had warnings.
    warned: Vec<LinkId>,
}

struct Cursor {
    link: LinkId,
    is_last_on_link: bool,
    /// The statement, until it can be sent.
    unsent: Option<Vec<u8>>,
    position: Position,
}

enum Position {
    Unopened,
    Live,
    /// Its rows were set aside, so that the next statement on its connection could answer.
    Spooled(Box<SpoolReader>),
    Ended,
}

/// What a read will send to its shards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rounds {
    /// One statement for each, and it can start over.
    One,
    Several,
    /// Several, all too short to gain from running side by side.
    Brief,
}

impl Executor {
    /// The connections for reading these nodes, as of one moment.
    pub(super) async fn open_lanes(
        &mut self,
        query: Query<'_>,
        nodes: impl Iterator<Item = NodeId>,
        rounds: Rounds,
        flavour: Flavour,
    ) -> Result<Lanes> {
        let Self { engine, state, links } = self;
        let mut nodes: Vec<NodeId> = nodes.collect();
        let statements = nodes.len();
        nodes.sort_unstable();
        nodes.dedup();
        let needs = ReadNeeds {
            nodes: &nodes,
            is_one_round: rounds == Rounds::One && statements == nodes.len(),
            is_locking: query.read.is_locking,
            is_brief: rounds == Rounds::Brief,
            isolation: state.variables.isolation,
        };
        let clock = state.clock(query.job.plan.effects.reads_clock);
        links.open_lanes(&needs, |host| Setup { clock, ..state.setup(engine, host, flavour) }).await
    }
}

impl<'l> Scatter<'l> {
    /// Sends one statement per binding. Those that share a connection must be read in this order.
    pub async fn start(
        links: &'l mut Links,
        lanes: &Lanes,
        bindings: &[Binding],
        is_exact: bool,
        mut write: impl FnMut(&Binding, &mut Vec<u8>),
    ) -> Result<Self> {
        let mut scatter = Self::over(links, lanes, bindings);
        let mut has_sent = HashSet::default();
        for (binding, cursor) in bindings.iter().zip(&mut scatter.cursors) {
            let connection = scatter.links.connection(cursor.link);
            if !is_exact {
                connection.send_with(|sql| write(binding, sql));
            } else {
                write(binding, cursor.unsent.insert(Vec::new()));
                if let Some(sql) = cursor.unsent.take_if(|_| has_sent.insert(cursor.link)) {
                    connection.send_exact(&sql).await?;
                }
            }
            if cursor.is_last_on_link {
                connection.start();
            }
        }
        Ok(scatter)
    }

    /// The same with a statement that each binding's connection keeps prepared: its id and its arguments.
    pub fn start_prepared(
        links: &'l mut Links,
        lanes: &Lanes,
        bindings: &[Binding],
        statements: &[(u32, &[u8])],
    ) -> Self {
        let scatter = Self::over(links, lanes, bindings);
        for (cursor, (id, arguments)) in scatter.cursors.iter().zip(statements) {
            let connection = scatter.links.connection(cursor.link);
            connection.send_prepared(*id, |out| out.extend_from_slice(arguments));
            if cursor.is_last_on_link {
                connection.start();
            }
        }
        scatter
    }

    fn over(links: &'l mut Links, lanes: &Lanes, bindings: &[Binding]) -> Self {
        let mut seen = HashSet::default();
        let cursor = |binding: &Binding| {
            let link = lanes.of(binding.node);
            Cursor { link, is_last_on_link: seen.insert(link), unsent: None, position: Position::Unopened }
        };
        let mut cursors: Vec<Cursor> = bindings.iter().rev().map(cursor).collect();
        cursors.reverse();
        Self { links, cursors, columns: Columns::default(), warnings: 0, warned: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.cursors.len()
    }

    /// Moves every cursor to its first row, setting aside the results that are in the way of others.
    pub async fn open_all(&mut self, spool_limit: u64) -> Result<()> {
        for index in 0..self.len() {
            self.open(index).await?;
            if self.has_row(index) && !self.cursors[index].is_last_on_link {
                let mut spool = Spool::new(spool_limit);
                while self.has_row(index) {
                    spool.row(self.row(index))?;
                    self.advance(index).await?;
                }
                self.cursors[index].position = Position::Spooled(Box::new(spool.into_reader()?));
                self.advance(index).await?;
            }
        }
        Ok(())
    }

    /// Moves a cursor to its first row, unless it has been opened.
    pub async fn open(&mut self, index: usize) -> Result<()> {
        let cursor = &mut self.cursors[index];
        if !matches!(cursor.position, Position::Unopened) {
            return Ok(());
        }
        let connection = self.links.connection(cursor.link);
        if let Some(sql) = cursor.unsent.take() {
            connection.send_exact(&sql).await?;
        }
        let Reply::Rows = connection.reply().await? else { return Err(SqlError::malformed()) };
        if index == 0 {
            self.columns.copy_from(connection.columns());
        } else if connection.columns().len() != self.columns.len() {
            return Err(SqlError::unsupported(
                "reading shards whose columns differ; finish the last ALTER TABLE",
            ));
        }
        cursor.position = Position::Live;
        self.advance(index).await
    }

    #[inline]
    pub fn has_row(&self, index: usize) -> bool {
        !matches!(self.cursors[index].position, Position::Ended | Position::Unopened)
    }

    #[inline]
    pub fn row(&self, index: usize) -> &[u8] {
        match &self.cursors[index] {
            Cursor { position: Position::Spooled(spool), .. } => spool.row(),
            cursor => self.links.peek(cursor.link).row(),
        }
    }

    /// Moves to the next row or to the end. `false` if it must wait, which [`Self::advance`] does.
    #[inline]
    pub fn try_advance(&mut self, index: usize) -> Result<bool> {
        let cursor = &mut self.cursors[index];
        let has_row = match &mut cursor.position {
            Position::Spooled(spool) => spool.advance()?,
            _ => match self.links.connection(cursor.link).step()? {
                Step::Row => true,
                Step::Wait => return Ok(false),
                Step::End(completion) => {
                    self.warnings += u64::from(completion.warnings);
                    self.warned.retain(|link| *link != cursor.link);
                    self.warned.extend((completion.warnings > 0).then_some(cursor.link));
                    false
                }
            },
        };
        if !has_row {
            cursor.position = Position::Ended;
        }
        Ok(true)
    }

    pub async fn advance(&mut self, index: usize) -> Result<()> {
        while !self.try_advance(index)? {
            self.links.connection(self.cursors[index].link).receive().await?;
        }
        Ok(())
    }

    /// Reads the rest of every result, so that no shard's error is missed, and collects the warnings.
    pub async fn finish(mut self, state: &mut State) -> Result<()> {
        for index in 0..self.len() {
            if self.cursors[index].unsent.is_none() {
                self.open(index).await?;
            }
            while matches!(self.cursors[index].position, Position::Live) {
                self.advance(index).await?;
            }
        }
        state.add_diagnostics(self.warnings, []);
        for link in self.warned {
            let connection = self.links.connection(link);
            state.add_diagnostics(0, fetch_warnings(connection).await?);
        }
        Ok(())
    }
}
