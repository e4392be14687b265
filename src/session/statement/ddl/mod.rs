//! DDL: statements that define tables, views, stored programs and schemas.

mod body;
mod database;
mod per_shard;
mod program;
mod select;
mod shards;
mod syntax;
mod table;
mod view;
mod view_query;

use futures_util::future::BoxFuture;

use self::syntax::{Head, Object};
use super::Interpreter;
use crate::config::Schema;
use crate::execute::{Discard, Mode, Sink, access_denied, check_writable};
use crate::sql::{Cursor, Scan};
use crate::wire::{Completion, ErrorKind, Result, SqlError};

impl Interpreter {
    pub(super) async fn define(
        &mut self,
        cursor: Cursor<'_>,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        match self.define_any(cursor, mode, sink).await {
            Err(error) if error.is(ErrorKind::ER_PARSE_ERROR) => {
                Err(self.executor.syntax_verdict(cursor.source, error).await)
            }
            outcome => outcome,
        }
    }

    async fn define_any(
        &mut self,
        mut cursor: Cursor<'_>,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let head = Head::read(&mut cursor)?;
        if !head.verb.only_reads() {
            check_writable(&self.executor.state.user)?;
        }
        if let Object::Table | Object::Index = head.object {
            return self.define_tables(&head, cursor, mode, sink).await;
        }
        if mode.explains {
            return Err(SqlError::unsupported("EXPLAIN of this statement"));
        }
        self.executor.links.commit().await?;
        match head.object {
            Object::View => self.define_view(&head, cursor).await,
            Object::Database => self.define_database(&head, cursor).await,
            Object::Trigger => self.define_trigger(&head, cursor).await,
            Object::Routine(kind) => self.define_routine(kind, &head, cursor).await,
            _ => Err(SqlError::unsupported("defining events; define them on a backend")),
        }
        .map(|()| Completion::default())
    }

    /// Runs DDL that is one step of the client's statement.
    fn define_step<'a>(&'a mut self, sql: &'a [u8]) -> BoxFuture<'a, Result<Completion>> {
        Box::pin(async move {
            let (mut scan, dialect) = (Scan::default(), self.executor.state.variables.dialect);
            self.define_any(Cursor::new(&scan.run(sql, &dialect, 0)), Mode::default(), &mut Discard).await
        })
    }

    /// Under IF EXISTS or IF NOT EXISTS an error is only a note.
    fn fail_unless_conditional(&mut self, head: &Head, error: SqlError) -> Result<()> {
        if !head.is_conditional {
            return Err(error);
        }
        self.executor.state.warn("Note", &error);
        Ok(())
    }

    /// For what can touch any table of the schema.
    fn check_whole_schema(&self, schema: &Schema) -> Result<()> {
        let user = &self.executor.state.user;
        let is_limited = user.privileges.schemas.get(&schema.name).is_some_and(|rules| rules.is_limited());
        let is_own = user.schemas.contains(&schema.name) && self.executor.state.hinted_node.is_none();
        if is_own && !is_limited { Ok(()) } else { Err(access_denied(user, &schema.name)) }
    }
}
