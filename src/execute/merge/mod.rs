//! Streams the shards' results into one: concatenated, or in order, with equal rows combined.

mod fold;
mod key;
mod layout;
mod window;

use std::cmp::Ordering;

pub(super) use layout::Layout;

use self::fold::Group;
use self::key::RowKey;
use super::converse::keep_prepared;
use super::output::{Output, logical_column};
use super::read::Query;
use super::scatter::{Rounds, Scatter};
use super::{Binding, Collected, Executor, Flavour, Job, Mode, Spool, State};
use crate::plan::{Combine, Merge, Shards, Template};
use crate::sql::Execution;
use crate::wire::{Cells, Result, SqlError};

/// A statement for each of more would fill the room that a connection has for prepared ones.
const MAX_PREPARED_SHARDS: usize = 16;

/// The LIMIT for each shard.
#[derive(Clone, Copy, Default)]
struct Rows {
    skip: u64,
    count: u64,
}

impl Executor {
    /// `Ok(false)` if the types of the keys turn out to need the general way.
    pub(super) async fn merge(
        &mut self,
        query: Query<'_>,
        merge: &Merge,
        output: &mut Output<'_>,
    ) -> Result<bool> {
        let Query { job, planned, .. } = query;
        let bindings = self.unit_bindings(job, &merge.unit, Shards::All);
        let layout = match planned.layout.get() {
            Some(layout) => layout,
            None => {
                let layout = self.probe_layout(job, merge, &bindings[0]).await?;
                self.links.release().await;
                planned.layout.get_or_init(|| layout)
            }
        };
        let Some(layout) = layout else { return Ok(false) };
        let mut needed = query.limit;
        if let Some((offset, count)) = merge.limit {
            let number =
                |token: usize| job.source.integer(token).ok_or_else(|| job.source.syntax_error(token));
            (output.skip, output.take) = (offset.map_or(Ok(0), number)?, number(count)?);
            needed = Some(output.skip.saturating_add(output.take));
        }
        let first_rows = needed.filter(|_| layout.can_limit_shards).map(|count| Rows { skip: 0, count });
        let mut window = window::guess(job, merge, layout, bindings.len(), output);
        if job.mode.explains {
            for binding in &bindings {
                let mut sql = Vec::new();
                write_statement(
                    merge,
                    &layout.hidden,
                    window.or(first_rows),
                    binding,
                    job,
                    &self.state,
                    &mut sql,
                );
                output.step("Merge", &self.engine.config.node(binding.node).name, &sql)?;
            }
            return Ok(true);
        }
        let flavour =
            Flavour { is_raw: job.mode.is_raw, is_relaxed: !layout.hidden.is_empty() && merge.is_grouped };
        self.state.usage.nodes.extend(bindings.iter().map(|each| each.node));
        // Elsewhere a `?` could be dropped, or repeated in a hidden column.
        let has_marks_in_filter =
            |each: &Execution<'_>| each.statement.marks().all(|at| merge.filter.holds(at));
        let can_prepare = bindings.len() <= MAX_PREPARED_SHARDS
            && window.is_none()
            && planned.is_bulky.get().is_none()
            && job.source.execution.is_some_and(has_marks_in_filter);
        let mut rounds = Rounds::One;
        loop {
            let mut lanes =
                self.open_lanes(query, bindings.iter().map(|each| each.node), rounds, flavour).await?;
            let Self { engine, state, links } = self;
            let write_as = |job: Job<'_>, binding: &Binding, sql: &mut Vec<u8>| {
                write_statement(merge, &layout.hidden, window.or(first_rows), binding, job, state, sql)
            };
            let mut prepared = Vec::new();
            for binding in bindings.iter().filter(|_| can_prepare) {
                let connection = links.connection(lanes.of(binding.node));
                prepared
                    .extend(keep_prepared(connection, job, |job, sql| write_as(job, binding, sql)).await?);
            }
            let write = |binding: &Binding, sql: &mut Vec<u8>| write_as(job, binding, sql);
            let mut scatter = match prepared.len() == bindings.len() {
                true => Scatter::start_prepared(links, &lanes, &bindings, &prepared),
                false => Scatter::start(links, &lanes, &bindings, job.mode.is_exact, write).await?,
            };
            if lanes.is_provisional() || !layout.keys.is_empty() {
                scatter.open_all(engine.config.system.max_gather_bytes).await?;
            }
            if !lanes.verify()? {
                links.abandon_reads();
                rounds = Rounds::Several;
                continue;
            }
            scatter.open(0).await?;
            let visible = scatter.columns.len() - layout.hidden.len();
            output.columns(
                scatter.columns.iter().take(visible).map(|column| logical_column(job.plan, column)),
            )?;
            let combiner = Combiner::new(merge, layout, &scatter, visible);
            if let Some(window) = window.take() {
                let held = Spool::new(engine.config.system.max_gather_bytes);
                if !Box::pin(window::merge(&mut scatter, layout, combiner, window, held, output)).await? {
                    links.release().await;
                    continue;
                }
            } else if layout.keys.is_empty() {
                concatenate(&mut scatter, combiner, output).await?;
            } else {
                interleave(&mut scatter, layout, combiner, output, |_, _| {}).await?;
            }
            scatter.finish(state).await?;
            break;
        }
        if let Some(count_all) = &merge.count_all {
            self.links.release().await;
            let (sql, mut count) = (self.logical_sql(count_all, job.source), Collected::default());
            self.run_sql(&sql, Mode::LOSSLESS, &mut count).await?;
            let digits =
                count.first_row().next().and_then(|(_, cell)| str::from_utf8(cell?).ok()?.parse().ok());
            self.state.found_rows = digits.ok_or_else(SqlError::malformed)?;
        }
        Ok(true)
    }
}

fn write_statement(
    merge: &Merge,
    hidden: &[Template],
    limit: Option<Rows>,
    binding: &Binding,
    job: Job<'_>,
    state: &State,
    sql: &mut Vec<u8>,
) {
    let part = |before: &str, template: &Template, sql: &mut Vec<u8>| {
        sql.extend_from_slice(before.as_bytes());
        binding.render(template, job, state, sql, |_, _| {});
    };
    part("", &merge.head, sql);
    for (index, column) in hidden.iter().enumerate() {
        part(", ", column, sql);
        sql.extend_from_slice(format!(" AS _mycat_rs_{index}").as_bytes());
    }
    part(if sql.ends_with(b" ") { "" } else { " " }, &merge.body, sql);
    if let Some(Rows { skip, count }) = limit {
        sql.extend((!sql.ends_with(b" ")).then_some(b' '));
        let clause = if skip == 0 { format!("LIMIT {count}") } else { format!("LIMIT {skip}, {count}") };
        sql.extend_from_slice(clause.as_bytes());
    }
    if !merge.lock.is_empty() {
        part(" ", &merge.lock, sql);
    }
}

/// Turns runs of rows with equal keys into result rows.
enum Combiner<'a> {
    KeepAll { visible: Option<usize> },
    KeepFirst { visible: Option<usize> },
    Fold(Group<'a>),
}

impl<'a> Combiner<'a> {
    fn new(merge: &Merge, layout: &'a Layout, scatter: &Scatter<'_>, visible: usize) -> Self {
        let visible = (!layout.hidden.is_empty()).then_some(visible);
        match merge.combine {
            Combine::KeepAll => Self::KeepAll { visible },
            Combine::KeepFirst => Self::KeepFirst { visible },
            Combine::Fold(_) => Self::Fold(Group::new(&layout.folds, &scatter.columns)),
        }
    }

    /// Returns whether the output wants flushing.
    #[inline]
    fn add(&mut self, row: &[u8], starts_run: bool, output: &mut Output<'_>) -> Result<bool> {
        match self {
            Self::KeepFirst { .. } if !starts_run => Ok(false),
            Self::KeepAll { visible: None } | Self::KeepFirst { visible: None } => output.row(row),
            Self::KeepAll { visible: Some(count) } | Self::KeepFirst { visible: Some(count) } => {
                let mut cells = Cells::of(row);
                cells.nth(*count - 1);
                output.row(&row[..row.len() - cells.rest().len()])
            }
            Self::Fold(group) => {
                let is_full = starts_run && group.take().map_or(Ok(false), |done| output.row(done))?;
                group.add(row).map(|()| is_full)
            }
        }
    }

    fn finish(self, output: &mut Output<'_>) -> Result<()> {
        match self {
            Self::Fold(mut group) => group.take().map_or(Ok(()), |done| output.row(done).map(drop)),
            _ => Ok(()),
        }
    }
}

async fn concatenate(
    scatter: &mut Scatter<'_>,
    mut combiner: Combiner<'_>,
    output: &mut Output<'_>,
) -> Result<()> {
    for index in 0..scatter.len() {
        scatter.open(index).await?;
        while scatter.has_row(index) {
            if combiner.add(scatter.row(index), false, output)? {
                output.sink.flush().await?;
            }
            if !scatter.try_advance(index)? {
                scatter.advance(index).await?;
            }
        }
    }
    combiner.finish(output)
}

/// `taken` is told the shard of each row, and how many rows the output has been offered by then.
async fn interleave(
    scatter: &mut Scatter<'_>,
    layout: &Layout,
    mut combiner: Combiner<'_>,
    output: &mut Output<'_>,
    mut taken: impl FnMut(usize, u64),
) -> Result<()> {
    let readers = layout.key_readers(scatter.columns.len());
    let mut keys = vec![RowKey::default(); scatter.len()];
    // The cursors that have a row, with the next to be taken last. Ties go to the earlier shard.
    let mut queue: Vec<usize> = Vec::new();
    let enqueue = |queue: &mut Vec<usize>, keys: &mut [RowKey], scatter: &Scatter<'_>, index: usize| {
        if scatter.has_row(index) {
            keys[index].read(scatter.row(index), &readers)?;
            let is_later = |&other: &usize| {
                keys[other].compare(&keys[index], &readers).then(other.cmp(&index)) == Ordering::Greater
            };
            queue.insert(queue.partition_point(is_later), index);
        }
        Ok::<_, SqlError>(())
    };
    (0..scatter.len()).try_for_each(|index| enqueue(&mut queue, &mut keys, scatter, index))?;
    let (mut previous, tracks_runs) = (RowKey::default(), !matches!(combiner, Combiner::KeepAll { .. }));
    while let Some(index) = queue.pop().filter(|_| !output.is_past_end()) {
        let starts_run = tracks_runs
            && (previous.is_unset() || previous.compare(&keys[index], &readers) != Ordering::Equal);
        if combiner.add(scatter.row(index), starts_run, output)? {
            output.sink.flush().await?;
        }
        taken(index, output.seen);
        if starts_run {
            std::mem::swap(&mut previous, &mut keys[index]);
        }
        if !scatter.try_advance(index)? {
            scatter.advance(index).await?;
        }
        enqueue(&mut queue, &mut keys, scatter, index)?;
    }
    combiner.finish(output)
}
