//! Reading a CALL.

use super::Interpreter;
use crate::execute::{Call, Mode, Sink, check_may_call};
use crate::sql::literal::Literal;
use crate::sql::{Cursor, Kind};
use crate::wire::{Completion, ErrorKind, Result, SqlError};

impl Interpreter {
    pub(super) async fn call(
        &mut self,
        mut cursor: Cursor<'_>,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        check_may_call(&self.executor.state.user)?;
        cursor.at += 1;
        let (source, name, mut spans) = (cursor.source, cursor.table_name()?, Vec::new());
        if !cursor.eat("( )") && cursor.eat("(") {
            spans = cursor.list(|each| {
                Some(each.skip_until(&[","])).filter(|span| !span.is_empty()).ok_or_else(|| each.error())
            })?;
            cursor.expect(")")?;
        }
        cursor.expect_end()?;
        let schema = self.executor.schema_of(&name)?;
        let Some(node) = self.executor.state.hinted_node.or(schema.nodes.first().copied()) else {
            let message = format!("PROCEDURE {}.{} does not exist", schema.name, name.name);
            return Err(SqlError::new(ErrorKind::ER_SP_DOES_NOT_EXIST, message));
        };
        let mut call = Call {
            node,
            schema: schema.name.clone(),
            procedure: name.name,
            arguments: Vec::new(),
            variables: Vec::new(),
        };
        for span in spans {
            let text = source.span_text(span);
            let is_variable =
                span.end == span.start + 1 && source.kind(span.start) == Some(Kind::UserVariable);
            call.variables.extend(is_variable.then(|| source.name(span.start).to_lowercase()));
            // An expression could name tables, so it is evaluated under the client's access rules.
            let is_plain = is_variable || Literal::read(text, source.dialect).is_some();
            call.arguments.push(if is_plain { text.to_vec() } else { self.literal_of(text).await? });
        }
        let client = sink.client().ok_or_else(|| SqlError::unsupported("CALL in this place"))?;
        if self.executor.links.in_transaction() || !self.executor.state.autocommit {
            self.executor.keep_snapshots_whole(source).await;
        }
        self.executor.call(call, mode, client).await
    }
}
