//! INSERT and REPLACE.

use super::super::output::Output;
use super::super::spool::Spool;
use super::super::{Binding, Executor, Job, Mode, Sink};
use super::ids::Given;
use super::parts::Tally;
use super::split::{Split, listed_columns, needs_splitting};
use crate::plan::{Cell, Effects, InsertPlan, RowSource, Template};
use crate::sql::Rows;
use crate::wire::{Completion, ErrorKind, Result, SqlError};

/// The size of the statements that the rows of an INSERT ... SELECT are sent in.
const BATCH_BYTES: usize = 512 << 10;

/// The ids of a statement's rows, as its OK packet and `LAST_INSERT_ID()` need them.
#[derive(Default)]
struct Ids {
    first_generated: Option<u64>,
    last_given: Option<u64>,
    has_many_rows: bool,
}

impl Executor {
    pub(in crate::execute) async fn insert(
        &mut self,
        job: Job<'_>,
        insert: &InsertPlan,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let table = job.plan.table(insert.target);
        if let Some(binding) = (!needs_splitting(table)).then(|| self.single_binding(job)).flatten() {
            return self.relay_insert(job, insert, &binding, sink).await;
        }
        if let Some(obstacle) = insert.obstacle {
            return Err(SqlError::unsupported(obstacle));
        }
        if let (RowSource::Query(query), true) = (&insert.rows, job.mode.explains) {
            return self
                .run_sql(&self.logical_sql(query, job.source), Mode { is_internal: true, ..job.mode }, sink)
                .await;
        }
        let mut tally =
            self.new_tally(job, insert.touches_existing_rows || table.is_global(), insert.returns_rows);
        let mut ids = Ids::default();
        // Rows that need no lookup and go to one shard need no transaction around them.
        let reads_tables = job.plan.tables().nth(1).is_some()
            || table.config.is_in_transit
            || table.is_spread() && table.key.is_none()
            || !table.parent_keys.is_empty();
        if let (false, RowSource::Literals(_) | RowSource::Cells(_)) = (reads_tables, &insert.rows) {
            let split = self.split_listed(job, insert).await?;
            if split.parts.len() == 1 && !insert.may_move_rows && !self.links.is_in_statement() {
                self.write_split(job, insert, split, &mut tally, &mut ids).await?;
            } else {
                self.begin_atomic();
                let outcome = self.write_split(job, insert, split, &mut tally, &mut ids).await;
                self.links.end_statement(outcome).await?;
            }
        } else {
            self.begin_atomic();
            let outcome = self.insert_after_reading(job, insert, &mut tally, &mut ids).await;
            self.links.end_statement(outcome).await?;
        }
        // An upsert that changed an existing row reports that row's id, and generated none.
        let has_inserted =
            tally.affected > 0 && (ids.has_many_rows || !insert.is_upsert || tally.affected == 1);
        if let Some(id) = ids.first_generated.filter(|_| has_inserted) {
            (tally.insert_id, self.state.last_insert_id) = (id, id);
        } else if let Some(id) = ids.last_given.filter(|_| has_inserted) {
            tally.insert_id = id;
        }
        if job.plan.effects.sets_insert_id && tally.insert_id != 0 {
            self.state.last_insert_id = tally.insert_id;
        }
        self.report(tally, sink).await
    }

    /// An INSERT into one physical table, which generates its own ids.
    async fn relay_insert(
        &mut self,
        job: Job<'_>,
        insert: &InsertPlan,
        binding: &Binding,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let table = job.plan.table(insert.target);
        let column = table.auto_increment_column();
        let position = column.and_then(|column| {
            insert
                .columns
                .as_ref()
                .map_or(Some(column), |listed| listed.iter().position(|&each| each == column))
        });
        // The OK packet's id is LAST_INSERT_ID() only if it was generated. In doubt, the server is asked.
        let mut given = vec![Given::Other];
        if let (Some((column, position)), RowSource::Literals(token)) = (column.zip(position), &insert.rows) {
            let mut rows = Rows::of(job.source.text(*token), job.source.dialect);
            given.clear();
            while rows
                .next_with(|at, cell| {
                    given.extend((at == position).then(|| self.given_id(table, column, cell)))
                })
                .is_some()
            {}
        }
        let generates = position.is_none() || given.contains(&Given::Nothing);
        let is_in_doubt =
            column.is_some() && if generates { insert.is_upsert } else { given.contains(&Given::Other) };
        let effects = Effects {
            sets_insert_id: job.plan.effects.sets_insert_id || is_in_doubt,
            ..job.plan.effects.clone()
        };
        let completion = self
            .relay_write(job, &job.plan.whole, binding, &[insert.target], &effects, &mut Output::new(sink))
            .await?;
        if generates && !effects.sets_insert_id && completion.insert_id != 0 {
            self.state.last_insert_id = completion.insert_id;
        }
        Ok(completion)
    }

    async fn write_split(
        &mut self,
        job: Job<'_>,
        insert: &InsertPlan,
        split: Split,
        tally: &mut Tally<'_>,
        ids: &mut Ids,
    ) -> Result<()> {
        ids.has_many_rows |= split.has_many_rows;
        ids.first_generated = ids.first_generated.or(split.first_generated_id);
        ids.last_given = split.last_given_id.or(ids.last_given);
        let table = job.plan.table(insert.target);
        if insert.may_move_rows {
            Box::pin(self.upsert_and_move(table, split.parts.into_iter().zip(split.shards), tally)).await?;
        } else {
            self.write_parts(split.parts, tally).await?;
        }
        for keys in split.parent_keys {
            Box::pin(self.adopt_orphans(job, table, keys, tally)).await?;
        }
        Ok(())
    }

    async fn tail_values(&mut self, job: Job<'_>, insert: &InsertPlan) -> Result<Vec<Vec<u8>>> {
        let expressions: Vec<Vec<u8>> =
            insert.tail_values.iter().map(|value| self.logical_sql(value, job.source)).collect();
        self.evaluate(&expressions).await
    }

    /// Splits rows that are written out in the statement.
    async fn split_listed(&mut self, job: Job<'_>, insert: &InsertPlan) -> Result<Split> {
        let slots = self.tail_values(job, insert).await?;
        match &insert.rows {
            RowSource::Literals(token) => self.split(job, insert, job.source.text(*token), &slots).await,
            RowSource::Cells(rows) => {
                let text = self.rows_text(job, rows).await?;
                self.split(job, insert, &text, &slots).await
            }
            RowSource::Query(_) => unreachable!("its rows are not listed"),
        }
    }

    async fn rows_text(&mut self, job: Job<'_>, rows: &[Vec<Cell>]) -> Result<Vec<u8>> {
        let pending = rows.iter().flatten().filter(|cell| cell.needs_evaluation);
        let pending: Vec<Vec<u8>> = pending.map(|cell| self.logical_sql(&cell.value, job.source)).collect();
        let (mut evaluated, mut text) = (self.evaluate(&pending).await?.into_iter(), Vec::new());
        for row in rows {
            text.push(b'(');
            for (index, cell) in row.iter().enumerate() {
                text.extend((index > 0).then_some(b','));
                match cell.needs_evaluation {
                    true => text.extend(evaluated.next().expect("each was evaluated")),
                    false => cell.value.render(job.source, &mut text, |hole, sql| self.state.fill(hole, sql)),
                }
            }
            text.push(b')');
        }
        Ok(text)
    }

    async fn insert_after_reading(
        &mut self,
        job: Job<'_>,
        insert: &InsertPlan,
        tally: &mut Tally<'_>,
        ids: &mut Ids,
    ) -> Result<()> {
        if let RowSource::Query(query) = &insert.rows {
            return self.insert_selected(job, insert, query, tally, ids).await;
        }
        let split = self.split_listed(job, insert).await?;
        self.write_split(job, insert, split, tally, ids).await
    }

    /// Reads all the rows before it writes any, since the query may read the table itself.
    async fn insert_selected(
        &mut self,
        job: Job<'_>,
        insert: &InsertPlan,
        query: &Template,
        tally: &mut Tally<'_>,
        ids: &mut Ids,
    ) -> Result<()> {
        let mut spool = Spool::new(self.engine.config.system.max_gather_bytes);
        self.run_sql(&self.logical_sql(query, job.source), Mode::LOSSLESS, &mut spool).await?;
        let (mut rows, mut slots) = (spool.into_reader()?, self.tail_values(job, insert).await?);
        let (mut spellings, width) = (self.spellings(&rows.columns)?, rows.columns.len() - insert.row_slots);
        if insert.columns.as_ref().is_some_and(|columns| columns.len() != width) {
            return Err(SqlError::new(
                ErrorKind::ER_WRONG_VALUE_COUNT_ON_ROW,
                "Column count doesn't match value count at row 1",
            ));
        }
        let table = job.plan.table(insert.target);
        for (spelling, column) in spellings.iter_mut().zip(listed_columns(table, insert, width)) {
            spelling.suit(&table.columns[column]);
        }
        let (mut text, mut has_row) = (Vec::new(), rows.advance()?);
        ids.has_many_rows = true;
        while has_row {
            let mut literals = self.literals(&spellings, rows.row());
            slots.truncate(insert.tail_values.len());
            slots.extend(literals.drain(width..));
            text.extend_from_slice(&[b"(", &literals.join(&b","[..])[..], b")"].concat());
            has_row = rows.advance()?;
            if !has_row || text.len() >= BATCH_BYTES || insert.row_slots > 0 {
                let split = self.split(job, insert, &text, &slots).await?;
                self.write_split(job, insert, split, tally, ids).await?;
                text.clear();
            }
        }
        Ok(())
    }
}
