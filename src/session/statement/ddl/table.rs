//! DDL on tables, temporary or not.

use std::sync::Arc;

use super::Interpreter;
use super::per_shard::join_renames;
use super::shards::{Subject, merge_checksums, merge_messages};
use super::syntax::{self, Definition, Head, Verb};
use crate::catalog::{PhysicalTable, TableInfo, configured_table, no_such_table};
use crate::config::Dml;
use crate::execute::{Collected, Executor, Mode, Named, Sink, auto_column, check_privileges};
use crate::sql::literal::qualified;
use crate::sql::tree::TableName;
use crate::sql::{Cursor, Scanned};
use crate::wire::{Completion, ErrorKind, Result, SqlError};

pub fn table_exists(name: &str) -> SqlError {
    SqlError::new(ErrorKind::ER_TABLE_EXISTS_ERROR, format!("Table '{name}' already exists"))
}

impl Subject {
    pub fn of(table: &TableInfo) -> Self {
        Self {
            name: table.name.clone(),
            schema: table.schema.clone(),
            config: table.config.clone(),
            shards: table.shards.clone(),
        }
    }
}

impl Interpreter {
    pub(super) async fn define_tables(
        &mut self,
        head: &Head,
        cursor: Cursor<'_>,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let (source, definitions) = (cursor.source, syntax::definitions(head, cursor)?);
        if mode.explains && (head.is_temporary || definitions[0].query.is_some()) {
            return Err(SqlError::unsupported("EXPLAIN of this statement"));
        }
        if !(head.is_temporary || mode.explains) {
            self.executor.links.commit().await?;
            self.executor.state.lock_seat.leave();
        }
        if let Some(query) = definitions[0].query {
            return self.create_from_query(head, source, &definitions[0], query).await;
        }
        if let (Verb::Rename, [Definition { targets, new_name: Some(new_name), .. }]) =
            (head.verb, &definitions[..])
            && !mode.explains
            && self.rename_view(&targets[0], new_name).await?
        {
            return Ok(Completion::default());
        }
        let (mut work, mut temporaries) = (Vec::new(), Vec::new());
        for definition in &definitions {
            for target in &definition.targets {
                let temporary =
                    self.temporary_named(target).filter(|_| head.verb != Verb::Create || head.is_temporary);
                if head.is_temporary || temporary.is_some() {
                    temporaries.push((definition, target, temporary));
                } else if let Some(subject) = self.checked_subject(head, definition, target).await? {
                    if !mode.explains {
                        self.executor
                            .enter_table((subject.shards[0].identity, !head.verb.only_reads()), &target.name)
                            .await?;
                        self.check_spread_change(definition, &subject).await?;
                    }
                    let statements = self.statements(head, source, definition, &subject).await?;
                    work.push((subject, statements));
                }
            }
        }
        if mode.explains {
            return self.explain_definition(&work, sink);
        }
        let (mut report, mut total) = (Collected::default(), Completion::default());
        for (definition, name, existing) in temporaries {
            total.affected +=
                self.define_temporary(head, source, definition, name, existing, &mut report).await?;
        }
        if head.verb == Verb::Rename {
            join_renames(&mut work);
        }
        // As on one server, DROP TABLE goes on past a table that is missing.
        let mut failure = None;
        for (subject, statements) in &work {
            let outcome = self.run_definition(head, subject, statements, &mut report).await;
            self.forget_definition(subject, head.verb).await;
            match outcome {
                Err(error) if head.verb == Verb::Drop => failure = failure.or(Some(error)),
                outcome => total.affected += outcome?,
            }
        }
        if !report.columns.is_empty() {
            report.send(sink)?;
        }
        failure.map_or(Ok(total), Err)
    }

    async fn run_definition(
        &mut self,
        head: &Head,
        subject: &Subject,
        statements: &[Vec<u8>],
        report: &mut Collected,
    ) -> Result<u64> {
        let mut own = Collected::default();
        let affected = self.on_every_shard(subject, statements, &mut own).await?;
        if !own.rows.is_empty() {
            if head.verb == Verb::Checksum {
                merge_checksums(&mut own, subject)
            } else {
                merge_messages(&mut own)
            }
            report.columns = own.columns;
            report.rows.append(&mut own.rows);
        }
        Ok(affected)
    }

    pub(super) fn temporary_named(&self, name: &TableName) -> Option<Arc<TableInfo>> {
        self.executor.temporary_table(&*self.executor.schema_of(name).ok()?, &name.name)
    }

    async fn define_temporary(
        &mut self,
        head: &Head,
        source: &Scanned<'_>,
        definition: &Definition,
        name: &TableName,
        existing: Option<Arc<TableInfo>>,
        report: &mut Collected,
    ) -> Result<u64> {
        let schema = self.executor.schema_of(name)?;
        check_privileges(&self.executor.engine, &self.executor.state, &schema, &name.name, Dml::ALL)?;
        let table = match existing {
            Some(table) => table,
            None if self.executor.state.hinted_node.is_some() => {
                return Err(SqlError::unsupported("temporary tables under a hint"));
            }
            None if head.verb == Verb::Create => {
                let model = match definition.mentioned.first() {
                    Some(model) => Some(self.executor.table(model).await?),
                    None => None,
                };
                self.executor.reserve_temporary(&schema, &name.name, model.as_deref()).await?
            }
            None => {
                return self
                    .fail_unless_conditional(head, unknown_table(&schema.name, &name.name))
                    .map(|()| 0);
            }
        };
        if let Some(new_name) = &definition.new_name {
            let is_alone =
                new_name.span.end == source.tokens.len() && new_name.span.start <= name.span.end + 2;
            if !(head.verb == Verb::Rename || is_alone)
                || self.executor.schema_of(new_name)?.name != schema.name
            {
                return Err(SqlError::unsupported("renaming a temporary table together with other changes"));
            }
            self.temporary_named(new_name).map_or(Ok(()), |_| Err(table_exists(&new_name.name)))?;
            check_privileges(&self.executor.engine, &self.executor.state, &schema, &new_name.name, Dml::ALL)?;
            self.executor.state.temporary.rename(&self.executor.engine, &table, &new_name.name);
            return Ok(0);
        }
        let subject = Subject::of(&table);
        let outcome = match self.statements(head, source, definition, &subject).await {
            Ok(statements) => self.run_definition(head, &subject, &statements, report).await,
            Err(error) => Err(error),
        };
        let refreshed = self.executor.refresh_temporary(&table).await;
        outcome.and_then(|affected| refreshed.map(|()| affected))
    }

    /// `None` if there is nothing to do for the table.
    async fn checked_subject(
        &mut self,
        head: &Head,
        definition: &Definition,
        name: &TableName,
    ) -> Result<Option<Subject>> {
        let schema = self.executor.schema_of(name)?;
        // DDL can destroy or expose any row, so it takes every privilege.
        let subject = self.subject(name, if head.verb.only_reads() { Dml::READ } else { Dml::ALL }).await;
        let created = if head.verb == Verb::Create { Some(name) } else { definition.new_name.as_ref() };
        if let Some(created) = created
            && let Ok(Named::View(..)) = self.executor.named(created).await
        {
            return self.fail_unless_conditional(head, table_exists(&created.name)).map(|()| None);
        }
        match (subject, head.verb) {
            (Err(error), Verb::Create) if error.is(ErrorKind::ER_NO_SUCH_TABLE) => {
                let message = format!(
                    "Schema '{}' has no place for a table '{}': list it in schema.xml",
                    schema.name, name.name
                );
                Err(SqlError::new(ErrorKind::ER_CANT_CREATE_TABLE, message))
            }
            (Err(error), verb) if error.is(ErrorKind::ER_NO_SUCH_TABLE) => {
                let error = if verb == Verb::Drop { unknown_table(&schema.name, &name.name) } else { error };
                self.fail_unless_conditional(head, error).map(|()| None)
            }
            (subject, _) => subject.map(Some),
        }
    }

    /// Refuses what each shard would accept, and the table as a whole would not survive.
    async fn check_spread_change(&mut self, definition: &Definition, subject: &Subject) -> Result<()> {
        if subject.shards.len() == 1 || subject.is_global() {
            return Ok(());
        }
        if let Some(column) = subject.config.placing_column()
            && definition.lost_columns.iter().any(|lost| lost.eq_ignore_ascii_case(column))
        {
            return Err(SqlError::unsupported(format_args!(
                "dropping or renaming '{column}', by which rows are placed"
            )));
        }
        let mut rows = Collected::default();
        if definition.adds_numbering {
            let sql = format!("SELECT 1 FROM {} LIMIT 1", qualified(&subject.schema.name, &subject.name));
            let sql = self.executor.state.variables.dialect.charset.encode(&sql);
            self.executor.run_sql(&sql, Mode::LOSSLESS, &mut rows).await?;
            self.executor.links.commit().await?;
        }
        match rows.rows.is_empty() {
            true => Ok(()),
            false => {
                Err(SqlError::unsupported("adding an AUTO_INCREMENT column to a sharded table that has rows"))
            }
        }
    }

    /// A table that is not temporary, whether or not it exists.
    pub(super) async fn subject(&self, name: &TableName, needed: Dml) -> Result<Subject> {
        let Executor { engine, state, .. } = &self.executor;
        let schema = self.executor.schema_of(name)?;
        check_privileges(engine, state, &schema, &name.name, needed)?;
        let config =
            configured_table(&schema, &name.name).ok_or_else(|| no_such_table(&schema.name, &name.name))?;
        if config.is_in_transit && needed == Dml::ALL {
            return Err(SqlError::unsupported(format_args!(
                "changing '{}' until its reshard has finished",
                name.name
            )));
        }
        Ok(match engine.catalog.table(&schema, &name.name, &engine.backends).await {
            Ok(table) => Subject::of(&table),
            Err(_) => Subject {
                name: name.name.clone(),
                shards: PhysicalTable::all_of(&engine.config, &config, &name.name),
                schema,
                config,
            },
        })
    }

    async fn forget_definition(&self, subject: &Subject, verb: Verb) {
        let engine = &self.executor.engine;
        if !verb.only_reads() {
            engine.catalog.forget();
        }
        // The counter starts again from what the shards hold.
        if matches!(verb, Verb::Create | Verb::Truncate | Verb::Alter)
            && subject.shards.len() > 1
            && let Ok(table) = engine.catalog.table(&subject.schema, &subject.name, &engine.backends).await
            && let Some(column) = auto_column(&table)
        {
            engine.sequences.reset(&column, &engine.backends).await;
        }
    }
}

pub fn unknown_table(schema: &str, name: &str) -> SqlError {
    SqlError::new(ErrorKind::ER_BAD_TABLE_ERROR, format!("Unknown table '{schema}.{name}'"))
}
