//! Triggers, procedures and functions. A backend runs them, with its account's rights, on its own tables.

use mysql_async::prelude::Queryable;

use super::Interpreter;
use super::body::{self, Surroundings};
use super::shards::Subject;
use super::syntax::{Head, Verb};
use crate::catalog::PhysicalTable;
use crate::config::{Dml, NodeId};
use crate::execute::Collected;
use crate::plan::Edits;
use crate::sql::literal::{qualified, quote_name};
use crate::sql::{Cursor, Kind, Scanned, Span};
use crate::wire::{ErrorKind, Result, SqlError};

impl Interpreter {
    pub(super) async fn define_routine(
        &mut self,
        kind: &str,
        head: &Head,
        mut cursor: Cursor<'_>,
    ) -> Result<()> {
        let name = cursor.table_name()?;
        let schema = self.executor.schema_of(&name)?;
        self.check_whole_schema(&schema)?;
        let mut subject = self.on_nodes(&schema, &schema.nodes, &name.name);
        if head.verb == Verb::Create {
            // CALL goes to the first node, while a function runs wherever the rows are.
            let home = schema.default_node.filter(|_| kind == "PROCEDURE" || schema.nodes.len() == 1);
            self.check_body(cursor, &subject, home).await?;
            if kind == "PROCEDURE" && body::uses_tables(cursor) {
                subject.shards.truncate(1);
            }
        }
        let edit =
            |shard: &PhysicalTable, edits: &mut Edits| edits.replace(name.span, shard.qualified.clone());
        self.run_edited(head, cursor.source, &subject, edit).await
    }

    pub(super) async fn define_trigger(&mut self, head: &Head, mut cursor: Cursor<'_>) -> Result<()> {
        let (source, name) = (cursor.source, cursor.table_name()?);
        self.check_whole_schema(&*self.executor.schema_of(&name)?)?;
        let (mut table_span, mut other_trigger) = (None, None);
        let subject = if head.verb == Verb::Create {
            cursor
                .eat_any(&["before", "after"])
                .and(cursor.eat_any(&["insert", "update", "delete"]))
                .ok_or_else(|| cursor.error())?;
            cursor.expect("on")?;
            let table = cursor.table_name()?;
            cursor.expect("for each row")?;
            if cursor.eat_any(&["follows", "precedes"]).is_some() {
                other_trigger = Some(cursor.take(&[Kind::Word, Kind::QuotedName, Kind::String])?);
            }
            let subject = self.subject(&table, Dml::ALL).await?;
            self.check_whole_schema(&subject.schema)?;
            let home = subject
                .schema
                .default_node
                .filter(|&node| subject.shards.len() == 1 && subject.shards[0].node == node);
            self.check_body(cursor, &subject, home).await?;
            table_span = Some(table.span);
            subject
        } else {
            cursor.expect_end()?;
            let missing = SqlError::new(ErrorKind::ER_TRG_DOES_NOT_EXIST, "Trigger does not exist");
            let Some(table) = self.table_of_trigger(&name).await? else {
                return self.fail_unless_conditional(head, missing);
            };
            Subject::of(&table)
        };
        self.executor.enter_table((subject.shards[0].identity, true), &subject.name).await?;
        let edit = |shard: &PhysicalTable, edits: &mut Edits| {
            edits.replace(name.span, qualified(&shard.database, &subject.member_on(shard, &name.name)));
            table_span.into_iter().for_each(|span| edits.replace(span, shard.qualified.clone()));
            if let Some(token) = other_trigger {
                edits.replace(Span::token(token), quote_name(&subject.member_on(shard, &source.name(token))));
            }
        };
        self.run_edited(head, source, &subject, edit).await
    }

    /// The definer is always the backend account: no other may be borrowed.
    async fn run_edited(
        &mut self,
        head: &Head,
        source: &Scanned<'_>,
        subject: &Subject,
        edit: impl Fn(&PhysicalTable, &mut Edits),
    ) -> Result<()> {
        let statement = |shard: &PhysicalTable| {
            let (mut edits, mut sql) = (Edits::default(), Vec::new());
            if !head.definer.is_empty() {
                edits.replace(head.definer, "");
            }
            edit(shard, &mut edits);
            edits.splice(source.all()).render(source, &mut sql, |_, _| {});
            sql
        };
        let statements: Vec<Vec<u8>> = subject.shards.iter().map(statement).collect();
        let outcome = self.on_every_shard(subject, &statements, &mut Collected::default()).await;
        self.executor.engine.catalog.forget();
        outcome.map(drop)
    }

    /// `home` is the one node on which the body will run, if it may use that node's tables.
    async fn check_body(&self, cursor: Cursor<'_>, subject: &Subject, home: Option<NodeId>) -> Result<()> {
        let engine = &self.executor.engine;
        let mut databases: Vec<String> =
            engine.config.nodes.iter().map(|node| node.database.clone()).collect();
        for shard in &subject.shards {
            databases.extend(
                engine
                    .backends
                    .host(shard.host)
                    .control()
                    .await?
                    .query::<String, _>("SHOW DATABASES")
                    .await?,
            );
        }
        let views = engine.catalog.views.read(&subject.schema, &engine.backends).await?;
        let mut elsewhere: Vec<String> = views.keys().cloned().collect();
        for table in subject.schema.tables.values() {
            if table.shards.len() > 1
                || Some(table.shards[0].node) != home
                || table.shards[0].sub_table.is_some()
            {
                elsewhere.extend(
                    table
                        .shards
                        .iter()
                        .filter_map(|shard| shard.sub_table.clone())
                        .chain([table.name.clone()]),
                );
            }
        }
        let key = subject.config.placing_column();
        let surroundings = Surroundings {
            databases,
            elsewhere,
            has_home: home.is_some(),
            key,
            has_copies: subject.is_global(),
        };
        body::check(cursor, &surroundings)
    }
}
