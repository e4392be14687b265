//! Copies what a query needs from the shards into temporary tables, and lets one server finish it.

mod definition;
mod loader;
mod narrowing;
mod values;
mod workbench;

pub use definition::column_type;

use self::loader::Loader;
use self::narrowing::{Narrower, Values};
pub(super) use self::workbench::{Workbench, stage_of_table, stage_table};
use super::converse::{self, Rename};
use super::output::Output;
use super::read::Query;
use super::read::put_implicit_limit;
use super::scatter::{Rounds, Scatter};
use super::spool::Allowance;
use super::{Binding, Executor, Flavour, Job, Mode, State};
use crate::catalog::ColumnKind;
use crate::plan::{Gather, Hole, Shards, Stage, StageColumn, Template};
use crate::transaction::Use;
use crate::wire::{Column, Completion, Result};

/// Stages are filled with text in its own character set, and from groups that show any one row.
const FETCHING: Flavour = Flavour { is_raw: true, is_relaxed: true };

impl Executor {
    pub(super) async fn gather(
        &mut self,
        query: Query<'_>,
        gather: &Gather,
        output: &mut Output<'_>,
    ) -> Result<Completion> {
        let Query { job, planned, limit, .. } = query;
        if job.mode.explains {
            return self.explain_gather(job, gather, limit, output).map(|()| Completion::default());
        }
        if planned.is_checked.get().is_none() {
            self.check_as_written(job).await?;
            let _ = planned.is_checked.set(());
        }
        let bindings: Vec<Vec<Binding>> =
            gather.stages.iter().map(|stage| self.unit_bindings(job, &stage.unit, Shards::All)).collect();
        let nodes = bindings.iter().flatten().map(|binding| binding.node);
        let rounds = if gather.is_brief { Rounds::Brief } else { Rounds::Several };
        let mut lanes = self.open_lanes(query, nodes, rounds, FETCHING).await?;
        let home = gather.order.last().map_or_else(|| self.home_host(), |&last| bindings[last][0].host);
        let mut workbench = Workbench::open(self, home, job).await?;
        if !gather.allows_memory {
            workbench.free_memory = 0;
        }
        let mut allowance = Allowance::new(self.engine.config.system.max_gather_bytes);
        let mut narrower = Narrower::new(job, gather);
        for &index in &gather.order {
            let stage = &gather.stages[index];
            let narrowed = narrower.narrow(index, self, &mut workbench).await?;
            // The lanes were opened for the nodes of the shards that the routes allow.
            let mut asked = self.unit_bindings(job, &stage.unit, narrowed.shards);
            if stage.unit.anchors.is_empty()
                || asked.iter().any(|each| bindings[index].iter().all(|open| open.node != each.node))
            {
                asked = bindings[index][..1].to_vec();
            }
            let Self { engine, state, links } = self;
            state.usage.nodes.extend(asked.iter().map(|each| each.node));
            let source_info = engine.backends.host(asked[0].host).info().await?;
            let head = select_list(stage);
            let write = |binding: &Binding, sql: &mut Vec<u8>| {
                write_fetch(stage, &head, &narrowed.conditions, binding, job, state, sql)
            };
            let mut scatter =
                Scatter::start(links, &lanes, &asked, needs_exact_fetch(stage, job), write).await?;
            scatter.open(0).await?;
            let mut loader = Loader::new(&mut workbench, index, stage, &scatter.columns, &source_info)?;
            narrower.expect(index, &scatter.columns, &source_info);
            for cursor in 0..scatter.len() {
                scatter.open(cursor).await?;
                while scatter.has_row(cursor) {
                    state.usage.gathered_rows += 1;
                    allowance.spend(scatter.row(cursor).len())?;
                    narrower.note(scatter.row(cursor), job.source.dialect);
                    if loader.row(scatter.row(cursor)) {
                        loader.flush().await?;
                    }
                    if !scatter.try_advance(cursor)? {
                        scatter.advance(cursor).await?;
                    }
                }
            }
            loader.finish();
            scatter.finish(state).await?;
        }
        lanes.verify()?;
        if job.mode.is_exact {
            workbench.loaded().await?;
        }
        let Self { engine, state, links } = self;
        let flavour = Flavour { is_raw: job.mode.is_raw, is_relaxed: true };
        let connection = workbench.for_session(engine, state, flavour);
        converse::send(connection, state, &job.plan.effects, job.mode, flavour, |sql| {
            write_finish(&gather.finish, job, state, limit, sql)
        })
        .await?;
        connection.start();
        links.release().await;
        let connection = workbench.loaded().await?;
        let completion = converse::forward(connection, output, Staged { gather }).await?;
        converse::absorb(connection, state, &job.plan.effects, &completion).await?;
        Ok(completion)
    }

    /// Has a server that holds all the tables check the statement, so that a faulty one gets its own error.
    pub(super) async fn check_as_written(&mut self, job: Job<'_>) -> Result<()> {
        let Some(binding) = self.any_binding(job.plan) else { return Ok(()) };
        let Self { engine, state, links } = self;
        let mut sql = Vec::new();
        binding.render(&job.plan.whole, Job { mode: Mode::default(), ..job }, state, &mut sql, |_, _| {});
        let link = links
            .open(binding.host, &state.setup(engine, binding.host, Flavour::default()), Use::Aside)
            .await?;
        links.connection(link).describe(&sql).await?;
        links.release().await;
        Ok(())
    }

    fn explain_gather(
        &self,
        job: Job<'_>,
        gather: &Gather,
        limit: Option<u64>,
        output: &mut Output<'_>,
    ) -> Result<()> {
        for &index in &gather.order {
            let (stage, mut conditions) = (&gather.stages[index], Vec::new());
            for narrowing in &stage.narrowings {
                let mut values = Vec::new();
                write_finish(&narrowing.values, job, &self.state, None, &mut values);
                conditions.push((narrowing, Values::Sql(values)));
            }
            for binding in self.unit_bindings(job, &stage.unit, Shards::All) {
                let mut sql = Vec::new();
                write_fetch(stage, &select_list(stage), &conditions, &binding, job, &self.state, &mut sql);
                output.step(
                    &format!("Gather into {}", stage_table(index, 0)),
                    &self.engine.config.node(binding.node).name,
                    &sql,
                )?;
            }
        }
        let mut sql = Vec::new();
        write_finish(&gather.finish, job, &self.state, limit, &mut sql);
        output.step("Finish", "(gathered)", &sql)
    }
}

fn kind_of(column: &StageColumn) -> Option<ColumnKind> {
    column.base.as_ref().map(|(table, index)| table.columns[*index].kind)
}

/// Whether the shards send the column as its stage would.
fn is_fetched_as_it_is(column: &StageColumn) -> bool {
    kind_of(column).is_some_and(|kind| {
        !matches!(kind, ColumnKind::Floating | ColumnKind::Members) && !kind.is_timestamp()
    })
}

/// Each column in a form that loads back as the same value.
fn select_list(stage: &Stage) -> Template {
    let lossless = |(index, column): (usize, &StageColumn)| {
        let value = column.value.clone();
        let value = match kind_of(column) {
            Some(ColumnKind::Floating) => value.then("+ 0e0"),
            Some(ColumnKind::Members) => Template::of("CAST(").then(value).then("+ 0 AS UNSIGNED)"),
            // In UTC, since a local time can be ambiguous. MySQL 5.7 would take this NULL interval for 0.
            Some(kind) if kind.is_timestamp() => Template::of("IF(")
                .then(value.clone())
                .then("IS NULL, NULL, TIMESTAMP'1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(")
                .then(value)
                .then(") SECOND)"),
            _ => value,
        };
        // Named, so that none hides a column from GROUP BY or ORDER BY.
        value.then(format!("AS _mycat_rs_{index}"))
    };
    Template::of("SELECT").then(Template::joined(stage.columns.iter().enumerate().map(lossless), ","))
}

/// The type of a computed column is not known until it has been fetched.
fn needs_exact_fetch(stage: &Stage, job: Job<'_>) -> bool {
    job.plan.has_floats && stage.columns.iter().any(|column| column.base.is_none())
}

fn write_fetch(
    stage: &Stage,
    head: &Template,
    conditions: &[narrowing::Condition<'_>],
    binding: &Binding,
    job: Job<'_>,
    state: &State,
    sql: &mut Vec<u8>,
) {
    let part = |template: &Template, sql: &mut Vec<u8>| {
        binding.render(template, job, state, sql, |_, _| {});
        sql.extend((!sql.ends_with(b" ")).then_some(b' '));
    };
    part(head, sql);
    part(&stage.rows, sql);
    for (narrowing, values) in conditions {
        sql.extend_from_slice(b"AND ");
        part(&narrowing.name, sql);
        sql.extend_from_slice(&[narrowing.operator.as_bytes(), b" ("].concat());
        match values {
            Values::Sql(text) => sql.extend_from_slice(text),
            Values::Keys(keys) => keys.put(binding.shard(narrowing.source), sql),
            Values::Local(query) => part(query, sql),
        }
        sql.extend_from_slice(b") ");
    }
    part(&stage.tail, sql);
}

/// Writes a template whose tables are all stages.
fn write_finish(template: &Template, job: Job<'_>, state: &State, limit: Option<u64>, sql: &mut Vec<u8>) {
    template.render(job.source, sql, |hole, sql| match hole {
        Hole::Stage { stage, copy } => sql.extend_from_slice(stage_table(stage, copy).as_bytes()),
        Hole::ImplicitLimit => put_implicit_limit(hole, limit, sql),
        _ => state.fill(hole, sql),
    });
}

/// Describes a result column by the table column that its stage copied.
struct Staged<'a> {
    gather: &'a Gather,
}

impl<'c> Rename<'c> for Staged<'_> {
    fn apply(&'c self, column: Column<'c>) -> Column<'c> {
        let stage = stage_of_table(column.original_table).and_then(|index| self.gather.stages.get(index));
        let copied = stage.and_then(|stage| {
            stage.columns.iter().find(|each| each.name.as_bytes().eq_ignore_ascii_case(column.original_name))
        });
        match copied.and_then(|copied| Some((copied, copied.base.as_ref()?))) {
            Some((copied, (table, index))) => Column {
                schema: table.schema.name.as_bytes(),
                table: if column.table.starts_with(b"_mycat_rs_") {
                    copied.alias.as_bytes()
                } else {
                    column.table
                },
                original_table: table.name.as_bytes(),
                original_name: table.columns[*index].name.as_bytes(),
                ..column
            },
            None if stage.is_some() => {
                Column { schema: b"", table: b"", original_table: b"", original_name: b"", ..column }
            }
            None => Column { schema: b"", ..column },
        }
    }
}
