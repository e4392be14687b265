//! Reading a LOAD DATA.

use super::Interpreter;
use crate::catalog::{ColumnInfo, ColumnKind, TableInfo};
use crate::execute::{Flavour, Format, Fragment, Load, Sink, Target, Width};
use crate::sql::literal::{Literal, quote_name};
use crate::sql::{Charset, Cursor, Kind, Span};
use crate::wire::{Column, ColumnFlags, Completion, ErrorKind, Result, SqlError};

impl Interpreter {
    pub(super) async fn load(&mut self, mut cursor: Cursor<'_>, sink: &mut dyn Sink) -> Result<Completion> {
        cursor.expect("load data")?;
        cursor.eat_any(&["low_priority", "concurrent"]);
        if !cursor.eat("local") {
            let message = "Files on the servers cannot be read through mycat-rs; use LOAD DATA LOCAL";
            return Err(SqlError::new(ErrorKind::ER_SPECIFIC_ACCESS_DENIED_ERROR, message));
        }
        cursor.expect("infile")?;
        let file = text(&mut cursor)?;
        let is_replace = cursor.eat_any(&["replace", "ignore"]) == Some("replace");
        cursor.expect("into table")?;
        let name = cursor.table_name()?;
        let table = self.executor.table(&name).await?;
        let charset_name =
            match cursor.eat_any(&["character set", "charset"]).is_some() && !cursor.eat("default") {
                true => cursor.name_or_string()?.to_lowercase(),
                false => self.default_file_charset().await?,
            };
        let charset = Charset::named(&charset_name).ok_or_else(|| {
            SqlError::unsupported(format_args!("files in the character set {charset_name}"))
        })?;
        let (mut format, mut ignored_lines) = (format(&mut cursor)?, 0);
        if cursor.eat("ignore") {
            ignored_lines =
                cursor.source.integer(cursor.take(&[Kind::Integer])?).ok_or_else(|| cursor.error())?;
            cursor.eat_any(&["lines", "rows"]).ok_or_else(|| cursor.error())?;
        }
        let targets = targets(&mut cursor, &table)?;
        let assignments = if cursor.eat("set") {
            cursor.list(|each| assignment(each, &table, &targets))?
        } else {
            Vec::new()
        };
        cursor.expect_end()?;
        if format.field_end.is_empty() && format.enclosure.is_none() {
            format.widths = self.widths(&table, &targets, &format).await?;
        }
        let is_qualified = name.schema.is_some();
        let load = Load {
            file,
            table,
            is_qualified,
            is_replace,
            charset_name,
            charset,
            format,
            ignored_lines,
            targets,
            assignments,
        };
        let client = sink.client().filter(|client| !client.is_binary());
        self.executor
            .load(&load, client.ok_or_else(|| SqlError::unsupported("LOAD DATA in this place"))?)
            .await
    }

    /// The fields of fixed-width rows. Each takes as many bytes as its column can show.
    async fn widths(&mut self, table: &TableInfo, targets: &[Target], format: &Format) -> Result<Vec<Width>> {
        let column = |target: &Target| match target {
            Target::Column(column) => Ok(&table.columns[*column]),
            Target::Variable(_) => Err(SqlError::new(
                ErrorKind::ER_LOAD_FROM_FIXED_SIZE_ROWS_TO_VAR,
                "Can't load value from file with fixed size rows to variable",
            )),
        };
        let columns = targets.iter().map(column).collect::<Result<Vec<_>>>()?;
        let names: Vec<String> = columns.iter().map(|column| quote_name(&column.name)).collect();
        let (shard, dialect) = (&table.shards[0], self.executor.state.variables.dialect);
        let sql = format!("SELECT {} FROM {} LIMIT 0", names.join(","), shard.qualified);

        let result = self.executor.ask_as(shard.host, &dialect.charset.encode(&sql), Flavour::RAW).await?;
        let width = |(described, column): (Column<'_>, &&ColumnInfo)| {
            let (bytes, is_blob) =
                (described.length as usize, described.flags.contains(ColumnFlags::BLOB_FLAG));
            if is_blob && format.line_end.is_empty() {
                let message = "You can't use fixed rowlength with BLOBs; please use 'fields terminated by'";
                return Err(SqlError::new(ErrorKind::ER_BLOBS_AND_NO_TERMINATED, message));
            }
            let blob_share = if dialect.is_mariadb || dialect.version_id < 80000 { 256 } else { 4096 };
            let is_integer = matches!(column.kind, ColumnKind::Integer { .. });
            Ok(Width { bytes, share: if is_blob { blob_share } else { bytes }, is_integer })
        };
        let widths: Vec<Width> = result.columns.iter().zip(&columns).map(width).collect::<Result<_>>()?;
        // The file would hold any number of such rows.
        if format.line_end.is_empty() && widths.iter().all(|width| width.share == 0) {
            return Err(SqlError::unsupported("rows with neither a width nor a terminator"));
        }
        Ok(widths)
    }

    async fn default_file_charset(&mut self) -> Result<String> {
        let host = self.executor.home_host();
        let rows = self.executor.ask_texts(host, "SELECT @@character_set_database").await?;
        rows.into_iter().flatten().flatten().next().ok_or_else(SqlError::malformed)
    }
}

fn text(cursor: &mut Cursor<'_>) -> Result<Vec<u8>> {
    let (source, token) = (cursor.source, cursor.take(&[Kind::String, Kind::Hex, Kind::Bits])?);
    match Literal::read(source.text(token), source.dialect) {
        Some(Literal::String { bytes, .. }) => Ok(bytes.into_owned()),
        Some(Literal::Hex(bytes)) => Ok(bytes),
        _ => Err(source.syntax_error(token)),
    }
}

fn format(cursor: &mut Cursor<'_>) -> Result<Format> {
    let character = |text: Vec<u8>| match text[..] {
        [] | [_] => Ok(text.first().copied()),
        _ => Err(SqlError::new(
            ErrorKind::ER_WRONG_FIELD_TERMINATORS,
            "Field separator argument is not what is expected; check the manual",
        )),
    };
    let mut format = Format::default();
    format.escape = format.escape.filter(|_| cursor.source.dialect.backslash_escapes);
    if cursor.eat_any(&["fields", "columns"]).is_some() {
        while let Some(option) =
            cursor.eat_any(&["terminated by", "optionally enclosed by", "enclosed by", "escaped by"])
        {
            match option {
                "terminated by" => format.field_end = text(cursor)?,
                "escaped by" => format.escape = character(text(cursor)?)?,
                _ => format.enclosure = character(text(cursor)?)?,
            }
        }
    }
    if cursor.eat("lines") {
        while let Some(option) = cursor.eat_any(&["starting by", "terminated by"]) {
            *(if option == "starting by" { &mut format.line_start } else { &mut format.line_end }) =
                text(cursor)?;
        }
    }
    Ok(format)
}

fn column(cursor: &mut Cursor<'_>, table: &TableInfo) -> Result<usize> {
    let name = cursor.table_name()?.name;
    let unknown =
        || SqlError::new(ErrorKind::ER_BAD_FIELD_ERROR, format!("Unknown column '{name}' in 'field list'"));
    table.column(&name).ok_or_else(unknown)
}

fn targets(cursor: &mut Cursor<'_>, table: &TableInfo) -> Result<Vec<Target>> {
    if cursor.eat("( )") || !cursor.eat("(") {
        return Ok((0..table.columns.len())
            .filter(|&each| !table.columns[each].is_invisible)
            .map(Target::Column)
            .collect());
    }
    let targets = cursor.list(|each| match each.take(&[Kind::UserVariable]) {
        Ok(token) => Ok(Target::Variable(each.source.name(token).to_lowercase())),
        Err(_) => column(each, table).map(Target::Column),
    })?;
    cursor.expect(")").map(|()| targets)
}

/// An expression, cut where the fields go.
fn assignment(
    cursor: &mut Cursor<'_>,
    table: &TableInfo,
    targets: &[Target],
) -> Result<(usize, Vec<Fragment>)> {
    let (source, assigned) = (cursor.source, column(cursor, table)?);
    cursor.eat_any(&["=", ":="]).ok_or_else(|| cursor.error())?;
    let span =
        Some(cursor.skip_until(&[","])).filter(|span| !span.is_empty()).ok_or_else(|| cursor.error())?;
    let target_at = |token: usize| match source.kind(token)? {
        Kind::UserVariable => Some(Target::Variable(source.name(token).to_lowercase())),
        _ if source.is_symbol(token + 1, "(") || source.is_symbol(token - 1, ".") => None,
        // A backend can read any other column from the row, but the shard must be known before that.
        Kind::Word | Kind::QuotedName => {
            let column = table.column(&source.name(token))?;
            (column == assigned || table.placing_column() == Some(assigned)).then_some(Target::Column(column))
        }
        _ => None,
    };
    let (mut fragments, mut copied) = (Vec::new(), span.start);
    let sql = |start, end| Fragment::Sql([b" ", source.span_text(Span::new(start, end)), b" "].concat());
    for token in span.range() {
        if let Some(field) =
            target_at(token).and_then(|target| targets.iter().rposition(|each| *each == target))
        {
            fragments.extend([sql(copied, token), Fragment::Field(field)]);
            copied = token + 1;
        }
    }
    fragments.push(sql(copied, span.end));
    Ok((assigned, fragments))
}
