//! SHOW statements about the session and its user.

use super::{Filter, Interpreter};
use crate::config::Dml;
use crate::execute::{Collected, Listing, Mode, Sink, access_denied};
use crate::sql::literal::quote_name;
use crate::sql::{Cursor, Kind};
use crate::wire::{Column, Result};

impl Interpreter {
    pub(super) fn show_diagnostics(&self, mut cursor: Cursor<'_>, sink: &mut dyn Sink) -> Result<()> {
        let (source, state) = (cursor.source, &self.executor.state);
        let counts = cursor.eat("count ( * )");
        let only_errors = cursor.eat_any(&["warnings", "errors"]).ok_or_else(|| cursor.error())? == "errors";
        let diagnostics = state.diagnostics.iter().filter(|each| !only_errors || each.is_error());
        let mut result = Collected::default();
        if counts {
            let (title, count) = match only_errors {
                true => ("@@session.error_count", diagnostics.count() as u64),
                false => ("@@session.warning_count", state.warning_count),
            };
            result.columns.push(Column::integer(title.as_bytes()));
            result.push([Some(count.to_string().as_bytes())]);
            return cursor.expect_end().and_then(|()| result.send(sink));
        }
        let number = |cursor: &mut Cursor<'_>| {
            cursor
                .take(&[Kind::Integer])
                .map(|token| source.integer(token).map_or(usize::MAX, |it| it as usize))
        };
        let (mut offset, mut count) = (0, usize::MAX);
        if cursor.eat("limit") {
            count = number(&mut cursor)?;
            match cursor.eat_any(&[",", "offset"]) {
                Some(",") => (offset, count) = (count, number(&mut cursor)?),
                Some(_) => offset = number(&mut cursor)?,
                None => {}
            }
        }
        cursor.expect_end()?;
        result.columns = [Column::text(b"Level"), Column::integer(b"Code"), Column::text(b"Message")]
            .into_iter()
            .collect();
        for each in diagnostics.skip(offset).take(count) {
            result.push([
                Some(&each.level[..]),
                Some(each.code.to_string().as_bytes()),
                Some(&each.message[..]),
            ]);
        }
        result.send(sink)
    }

    pub(super) async fn show_grants(&mut self, mut cursor: Cursor<'_>, sink: &mut dyn Sink) -> Result<()> {
        let user = self.executor.state.user.clone();
        if cursor.eat("for") && cursor.eat_any(&["current_user ( )", "current_user"]).is_none() {
            if cursor.name_or_string()? != user.name {
                return Err(access_denied(&user, "mysql"));
            }
            cursor.take(&[Kind::UserVariable]).ok();
        }
        cursor.expect_end()?;
        let grant = |held: Dml, schema: &str, table: &str| {
            let writes = !user.read_only;
            let verbs = [
                ("SELECT", held.select),
                ("INSERT", held.insert && writes),
                ("UPDATE", held.update && writes),
                ("DELETE", held.delete && writes),
            ];
            let verbs: Vec<&str> =
                verbs.iter().filter(|(_, is_held)| *is_held).map(|(verb, _)| *verb).collect();
            let verbs = match verbs.len() {
                0 => "USAGE".to_owned(),
                4 => "ALL PRIVILEGES".to_owned(),
                _ => verbs.join(", "),
            };
            vec![Some(format!("GRANT {verbs} ON {schema}.{table} TO {}@`%`", quote_name(&user.name)))]
        };
        let mut rows = vec![grant(Dml::NONE, "*", "*")];
        for schema in &user.schemas {
            let (rules, schema) = (user.privileges.schemas.get(schema), quote_name(schema));
            rows.push(grant(rules.map_or(Dml::ALL, |rules| rules.default), &schema, "*"));
            let tables = rules.into_iter().flat_map(|rules| &rules.tables);
            rows.extend(tables.map(|(table, &held)| grant(held, &schema, &quote_name(table))));
        }
        let listing = Listing::of_texts(&[&format!("Grants for {}@%", user.name)], rows);
        self.send_listing(&listing, &Filter::All, Mode::default(), sink).await
    }
}
