//! Running a query.

use super::output::{Output, logical_column};
use super::planning::Planned;
use super::{Binding, Executor, Flavour, Job, Mode, Sink, converse};
use crate::backend::Answer;
use crate::plan::{Hole, Read, Shards, SourceId};
use crate::sql::Scanned;
use crate::transaction::{Pin, Use};
use crate::wire::{Completion, ErrorKind, Result, SqlError};

/// Past this, converting a prepared statement's rows costs more than parsing its text.
const BULKY_ROWS: u64 = 200;

/// Writes the LIMIT that the session or the schema adds to a query, if any.
pub(super) fn put_implicit_limit(hole: Hole, limit: Option<u64>, sql: &mut Vec<u8>) {
    if let (Hole::ImplicitLimit, Some(limit)) = (hole, limit) {
        sql.extend_from_slice(b"LIMIT ");
        sql.extend_from_slice(itoa::Buffer::new().format(limit).as_bytes());
    }
}

/// One execution of a query.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub job: Job<'a>,
    pub read: &'a Read,
    pub planned: &'a Planned,
    /// What the session or the schema adds.
    pub limit: Option<u64>,
}

impl Executor {
    #[inline]
    pub(super) async fn read(
        &mut self,
        job: Job<'_>,
        read: &Read,
        planned: &Planned,
        output: &mut Output<'_>,
    ) -> Result<Completion> {
        let select_limit = self.state.select_limit.filter(|_| read.is_unlimited && !job.mode.is_internal);
        let max_limit =
            read.max_limit.filter(|&max| !job.mode.is_internal && select_limit.is_none_or(|own| own > max));
        output.take = max_limit.or(select_limit).unwrap_or(u64::MAX);
        // One row more than sqlMaxLimit tells whether it cut any.
        let limit = max_limit.map(|max| max.saturating_add((!job.mode.explains).into())).or(select_limit);
        let query = Query { job, read, planned, limit };
        let completion = match self.single_binding(job) {
            _ if job.plan.effects.uses_named_locks => {
                let binding = self.expect_named_locks(job)?;
                let completion = Box::pin(self.relay(query, &binding, output)).await?;
                Box::pin(self.review_named_locks(job, &binding)).await.map(|()| completion)?
            }
            Some(binding) => self.relay(query, &binding, output).await?,
            None => Box::pin(self.read_widely(query, output)).await?,
        };
        if output.seen > BULKY_ROWS {
            let _ = planned.is_bulky.set(());
        }
        if !job.plan.effects.counts_found_rows && !job.mode.is_internal {
            self.state.found_rows = output.seen.min(output.skip.saturating_add(output.take));
        }
        if let Some(max) = max_limit.filter(|_| output.is_past_end()) {
            let message = format!("sqlMaxLimit cut the result to {max} rows; add a LIMIT to read more");
            self.state.warn("Warning", &SqlError::new(ErrorKind::ER_UNKNOWN_ERROR, message));
        }
        Ok(completion)
    }

    /// Runs the whole statement on one backend, whose reply needs no decoding.
    #[inline]
    async fn relay(
        &mut self,
        query: Query<'_>,
        binding: &Binding,
        output: &mut Output<'_>,
    ) -> Result<Completion> {
        let Query { job, read, planned, limit } = query;
        let Self { engine, state, links } = self;
        state
            .usage
            .nodes
            .extend((!job.mode.explains && job.plan.tables().next().is_some()).then_some(binding.node));
        let write_as = |job: Job<'_>, sql: &mut Vec<u8>| {
            binding.render(&job.plan.whole, job, state, sql, |hole, sql| put_implicit_limit(hole, limit, sql))
        };
        let write = |sql: &mut Vec<u8>| write_as(job, sql);
        if job.mode.explains {
            let mut sql = Vec::new();
            write(&mut sql);
            return output
                .step("Relay", &engine.config.node(binding.node).name, &sql)
                .map(|()| Completion::default());
        }
        let purpose = match job.plan.tables().next() {
            None if job.plan.effects.uses_named_locks => Use::Define,
            None => Use::Aside,
            Some(_) if read.is_locking => Use::Lock,
            Some(_) => Use::Read,
        };
        let flavour = Flavour { is_raw: job.mode.is_raw, is_relaxed: false };
        let host = engine.backends.host(binding.host);
        let (setup, pool) = (state.setup(engine, binding.host, flavour), &host.writer().pool);
        let can_batch = read.is_point_read
            && !job.mode.is_exact
            && links.is_free()
            && !host.spreads(links.reading.reads)
            && planned.is_unbatchable.get().is_none();
        if can_batch && pool.is_worth_batching() {
            match pool.read_in_batch(&setup, write).await {
                Answer::Found { columns, row } => {
                    pool.count(false);
                    state.usage.was_batched = true;
                    output.columns(columns.iter().map(|column| logical_column(job.plan, column)))?;
                    return row.map_or(Ok(false), |row| output.row(&row)).map(|_| Completion::default());
                }
                Answer::Unsuited => drop(planned.is_unbatchable.set(())),
                Answer::Again => {}
            }
            // No KILL is sent to a connection that others share.
            links.activity().interruption().map_or(Ok(()), Err)?;
        }
        let link = links.open(binding.host, &setup, purpose).await?;
        if job.plan.effects.uses_named_locks {
            links.pin(link, Pin::NamedLocks);
        }
        let connection = links.connection(link);
        if planned.is_bulky.get().is_some() || !converse::send_prepared(connection, job, write_as).await? {
            converse::send(connection, state, &job.plan.effects, job.mode, flavour, write).await?;
        }
        let completion = converse::forward(connection, output, job).await?;
        converse::absorb(connection, state, &job.plan.effects, &completion).await?;
        Ok(completion)
    }

    async fn read_widely(&mut self, query: Query<'_>, output: &mut Output<'_>) -> Result<Completion> {
        let Query { job, read, .. } = query;
        if let Some(binding) = self.likely_binding(job, read.is_lookup)
            && let Some(completion) = self.look_up(query, &binding, output).await?
        {
            return Ok(completion);
        }
        if let Some(completion) = self.look_up_moving_key(query, output).await? {
            return Ok(completion);
        }
        let spread = job.plan.spread(&read.spread, job.source)?;
        if let Some(merge) = &spread.merge
            && self.merge(query, merge, output).await?
        {
            return Ok(Completion::default());
        }
        self.gather(query, &spread.gather, output).await
    }

    /// `None` if that shard has no row.
    pub(super) async fn look_up(
        &mut self,
        query: Query<'_>,
        binding: &Binding,
        output: &mut Output<'_>,
    ) -> Result<Option<Completion>> {
        let completion = self.relay(query, binding, output).await?;
        if output.seen > 0 || query.job.mode.explains {
            return Ok(Some(completion));
        }
        self.links.release().await;
        Ok(None)
    }

    /// A backend's own plan for the statement, on the shards it would use or else on the first ones.
    pub async fn explain_on_backend(
        &mut self,
        prefix: &str,
        source: &Scanned<'_>,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let planned = self.plan(source).await?;
        let job = Job { plan: &planned.plan, source, mode };
        super::access::check(self, job.plan, source)?;
        let binding = self.single_binding(job).or_else(|| self.any_binding(job.plan));
        let binding = binding.ok_or_else(|| {
            SqlError::unsupported("a backend's plan for tables on different hosts; use EXPLAIN FORMAT=TREE")
        })?;
        let Self { engine, state, links } = self;
        let link = links
            .open(binding.host, &state.setup(engine, binding.host, Flavour::default()), Use::Aside)
            .await?;
        links.connection(link).send_with(|sql| {
            sql.extend_from_slice(prefix.as_bytes());
            binding.render(&job.plan.whole, job, state, sql, |_, _| {});
        });
        converse::forward(links.connection(link), &mut Output::new(sink), job).await
    }

    /// Where the one row of a single-table statement is, unless its key was stored in another spelling.
    pub(super) fn likely_binding(&self, job: Job<'_>, is_lookup: bool) -> Option<Binding> {
        match is_lookup.then(|| self.shards_of(job, SourceId(0)))? {
            Shards::Likely(shard) => self.bind(job.plan, &[Some(shard)]),
            _ => None,
        }
    }
}
