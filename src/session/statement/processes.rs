//! SHOW PROCESSLIST and KILL. They see the proxy's clients, and of those only the user's own.

use super::Interpreter;
use crate::execute::{Collected, PROCESS_TITLES, Sink};
use crate::sql::Cursor;
use crate::wire::{Column, Completion, ErrorKind, Result, SqlError};

const SHORT_INFO: usize = 100;

impl Interpreter {
    pub fn list_processes(&self, is_full: bool, sink: &mut dyn Sink) -> Result<Completion> {
        let column = |name: &'static str| match name {
            "Id" | "Time" => Column::integer(name.as_bytes()),
            _ => Column::text(name.as_bytes()),
        };
        let mut result =
            Collected { columns: PROCESS_TITLES.map(column).into_iter().collect(), rows: Vec::new() };
        let charset = self.executor.results_charset();
        for row in self.executor.processes(if is_full { usize::MAX } else { SHORT_INFO }) {
            let cells = row.each_ref().map(|cell| cell.as_deref().map(|text| charset.encode(text)));
            result.push(cells.iter().map(Option::as_deref));
        }
        result.send(sink).map(|()| Completion::default())
    }

    pub(super) async fn kill_statement(&mut self, mut cursor: Cursor<'_>) -> Result<()> {
        cursor.at += 1;
        cursor.eat_any(&["hard", "soft"]);
        let ends_session = cursor.eat_any(&["connection", "query"]) != Some("query");
        if cursor.sees_any(&["id", "user"]) {
            return Err(cursor.error());
        }
        let text = cursor.source.span_text(cursor.rest());
        let literal =
            if cursor.source.integer(cursor.at).is_some() && cursor.at + 1 == cursor.source.tokens.len() {
                text.to_vec()
            } else {
                self.literal_of(text).await?
            };
        let literal = String::from_utf8_lossy(&literal);
        self.kill(literal.split('\'').nth(1).unwrap_or(&literal).parse().unwrap_or(0), ends_session).await
    }

    pub async fn kill(&self, id: u64, ends_session: bool) -> Result<()> {
        let victim = u32::try_from(id).ok().and_then(|id| self.activities.get(id));
        let victim = victim
            .ok_or_else(|| SqlError::new(ErrorKind::ER_NO_SUCH_THREAD, format!("Unknown thread id: {id}")))?;
        if victim.status().user.as_ref() != Some(&self.executor.state.user.name) {
            return Err(SqlError::new(
                ErrorKind::ER_KILL_DENIED_ERROR,
                format!("You are not owner of thread {id}"),
            ));
        }
        let reason = SqlError::new(ErrorKind::ER_QUERY_INTERRUPTED, "Query execution was interrupted");
        if victim.id == self.executor.state.id {
            victim.close_if(|_| ends_session);
            return Err(reason);
        }
        // The first notes the victim's connections before the second makes it let go of them.
        let stopping = victim.interrupt_if(|_| true, reason, &self.executor.engine.backends);
        futures_util::future::join(stopping, async { victim.close_if(|_| ends_session) }).await;
        Ok(())
    }
}
