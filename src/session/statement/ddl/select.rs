//! CREATE TABLE ... SELECT, as a CREATE TABLE and an INSERT ... SELECT.

use super::Interpreter;
use super::syntax::{Definition, Head};
use super::table::table_exists;
use crate::catalog::INTERNAL_PREFIX;
use crate::execute::{Discard, Mode, Named, ResultColumn};
use crate::sql::literal::{qualified, quote_name};
use crate::sql::tree::TableName;
use crate::sql::{self, Cursor, Dialect, Scan, Scanned, Span};
use crate::wire::{Completion, ErrorKind, Result, SqlError};

/// What starts an item of the column list that is no column.
const NOT_COLUMNS: [&str; 9] =
    ["constraint", "primary", "unique", "foreign", "check", "key", "index", "fulltext", "spatial"];

impl Interpreter {
    /// `start` is the first token of the query.
    pub(super) async fn create_from_query(
        &mut self,
        head: &Head,
        source: &Scanned<'_>,
        definition: &Definition,
        start: usize,
    ) -> Result<Completion> {
        let (target, query) =
            (&definition.targets[0], source.span_text(Span::new(start, source.tokens.len())));
        let (schema, charset) = (self.executor.schema_of(target)?, source.dialect.charset);
        let options_start = definition.columns_end.map_or(target.span.end, |end| end + 1);
        let (options, verb) = options_and_verb(source, Span::new(options_start, start))?;
        let columns = self.executor.result_columns(query).await?;
        let shadow = self.temporary_named(target);
        let exists =
            if head.is_temporary { shadow.is_some() } else { self.executor.named(target).await.is_ok() };
        if shadow.is_some() && !head.is_temporary {
            return Err(SqlError::unsupported("CREATE TABLE ... SELECT under the name of a temporary table"));
        } else if exists && !head.replaces {
            return self
                .fail_unless_conditional(head, table_exists(&target.name))
                .map(|()| Completion::default());
        }
        // A temporary table may take the name of a table that the query reads, but only once it is filled.
        let is_read = self.is_read_by(target, query).await?;
        if is_read && exists {
            let message = format!(
                "Table '{}' is specified twice, both as a target for 'CREATE' and as a source",
                target.name
            );
            return Err(SqlError::new(ErrorKind::ER_UPDATE_TABLE_USED, message));
        }
        let first_name = if is_read { format!("{INTERNAL_PREFIX}filling") } else { target.name.clone() };
        let name = qualified(&schema.name, &first_name);

        let declared = definition.columns_end.map(|_| Cursor { source, at: target.span.end + 1 });
        let opening = format!(" {name} (");
        let create = [
            source.span_text(Span::new(0, target.span.start)),
            &charset.encode(&opening),
            &column_list(declared, &columns, source.dialect)?,
            b") ",
            source.span_text(options),
        ];
        self.define_step(&create.concat()).await?;

        let names: Vec<String> = columns.iter().map(|each| quote_name(&each.column.name)).collect();
        let insert =
            [&charset.encode(&format!("{verb} INTO {name} ({}) ", names.join(", "))), query].concat();
        let mut outcome = self.executor.run_sql(&insert, Mode::default(), &mut Discard).await;
        if let Err(error) = outcome {
            outcome = Err(self.recover_from(error).await);
        }
        if !head.is_temporary {
            outcome = self.executor.links.commit().await.and(outcome);
        }
        if outcome.is_err() {
            let kind = if head.is_temporary { "TEMPORARY" } else { "" };
            self.define_step(&charset.encode(&format!("DROP {kind} TABLE {name}"))).await?;
        } else if let Some(table) = self.executor.temporary_table(&schema, &first_name).filter(|_| is_read) {
            self.executor.state.temporary.rename(&self.executor.engine, &table, &target.name);
        }
        outcome.map(|completion| Completion { insert_id: 0, ..completion })
    }

    async fn is_read_by(&mut self, table: &TableName, query: &[u8]) -> Result<bool> {
        let Ok(Named::Table(table)) = self.executor.named(table).await else { return Ok(false) };
        let (mut scan, dialect) = (Scan::default(), self.executor.state.variables.dialect);
        let mode = Mode { describes: true, ..Mode::default() };
        let expansion = self.executor.expand(&scan.run(query, &dialect, 0), mode).await?;
        let source = scan.run(expansion.as_ref().map_or(query, |expansion| &expansion.sql), &dialect, 0);
        let (_, named) = self.executor.references(&source, None).await?;
        Ok(named.iter().any(|each| matches!(each, Named::Table(read) if read.identity() == table.identity())))
    }
}

/// Parts what stands between the column list and the query into table options and the way to insert.
fn options_and_verb(source: &Scanned<'_>, between: Span) -> Result<(Span, &'static str)> {
    let is_last = |end: usize, word: &str| source.is_word(end - 1, word) && !source.is_symbol(end - 2, ".");
    let mut end = between.end - usize::from(is_last(between.end, "as"));
    let verb = match () {
        () if is_last(end, "ignore") => "INSERT IGNORE",
        () if is_last(end, "replace") => "REPLACE",
        () => "INSERT",
    };
    end -= usize::from(verb != "INSERT");
    // The table has no name, and one of these words was taken for it.
    if end < between.start {
        return Err(source.syntax_error(end));
    }
    Ok((Span::new(between.start, end), verb))
}

/// As servers order them: what is only declared, then the query's columns, each as declared if it is.
fn column_list(
    declared: Option<Cursor<'_>>,
    selected: &[ResultColumn],
    dialect: &Dialect,
) -> Result<Vec<u8>> {
    let printed = Dialect { ansi_quotes: dialect.ansi_quotes, ..Dialect::default() };
    let from_query =
        selected.iter().map(|each| sql::translate(each.definition.as_bytes(), &printed, dialect));
    let (mut first, mut from_query) = (Vec::new(), from_query.collect::<Result<Vec<_>>>()?);
    if let Some(mut cursor) = declared {
        cursor.list(|cursor| {
            let name = (!cursor.sees_any(&NOT_COLUMNS)).then(|| { *cursor }.name()).transpose()?;
            let item = cursor.source.span_text(cursor.skip_until(&[","])).to_vec();
            let is_it = |each: &ResultColumn| {
                name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(&each.column.name))
            };
            match selected.iter().position(is_it) {
                Some(position) => from_query[position] = item,
                None => first.push(item),
            }
            Ok(())
        })?;
    }
    Ok([first, from_query].concat().join(&b", "[..]))
}
