//! A statement with `?` in it. Executing it is running its text with the values written in.

use mysql_common::Value;

use crate::plan::{Edits, Hole, Template};
use crate::sql::literal::{Literal, put_string};
use crate::sql::tree::{Body, ExprKind, Query, Statement};
use crate::sql::{self, Dialect, Kind, Scan, Span};
use crate::wire::{ColumnType, Parameter, Result, write_value_text, wrong_arguments};

pub struct Parameterized {
    /// Without its parameters.
    text: Vec<u8>,
    /// Where in `text` each one goes.
    places: Vec<usize>,
    /// Whether each one is in a LIMIT, where only digits may stand.
    counts: Vec<bool>,
}

impl Parameterized {
    pub fn new(sql: &[u8], dialect: &Dialect) -> Result<Self> {
        let (hint, sql) = sql.split_at(sql::split_hint(sql).map_or(0, |(_, rest)| sql.len() - rest.len()));
        let (flat, mut scan) = (sql::flatten_comments(sql, dialect), Scan::default());
        let source = scan.run(flat.as_deref().unwrap_or(sql), dialect, 0);
        if source.rest.is_some() {
            return Err(source.syntax_error(source.tokens.len()));
        }
        let (mut edits, mut counts) = (Edits::default(), Vec::new());
        for token in source.all().range().filter(|&token| source.kind(token) == Some(Kind::Parameter)) {
            // A string after it is an alias, and must not join a string value.
            let alias = if source.kind(token + 1) == Some(Kind::String) { "AS" } else { "" };
            edits.replace(Span::token(token), Template::of(Hole::Slot(0)).then(alias));
            let follows = |back: usize, word: &str| source.is_word(token.wrapping_sub(back), word);
            counts.push(
                follows(1, "limit")
                    || follows(1, "offset")
                    || follows(3, "limit") && source.is_symbol(token - 1, ","),
            );
        }
        // A column is named after its text with the `?`, not with the value.
        if let Ok(Statement::Query(query)) = sql::parse(&source) {
            keep_names(&query, &mut edits);
        }
        let (mut text, mut places) = (hint.to_vec(), Vec::new());
        edits.splice(source.all()).render(&source, &mut text, |_, text| {
            places.push(text.len());
            text.push(b' ');
        });
        Ok(Self { text, places, counts })
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    #[inline]
    pub fn has_counts(&self) -> bool {
        self.counts.contains(&true)
    }

    pub fn is_count(&self, index: usize) -> bool {
        self.counts[index]
    }

    /// Appends the statement; `put` appends the literal for the parameter of each index.
    #[inline]
    pub fn bind(
        &self,
        sql: &mut Vec<u8>,
        mut put: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut copied = 0;
        for (index, &place) in self.places.iter().enumerate() {
            sql.extend_from_slice(&self.text[copied..place]);
            put(index, sql)?;
            copied = place;
        }
        sql.extend_from_slice(&self.text[copied..]);
        Ok(())
    }
}

/// Appends a bound value as a literal of the same type.
#[inline]
pub fn put_parameter(
    value: Parameter<'_>,
    is_count: bool,
    dialect: &Dialect,
    sql: &mut Vec<u8>,
) -> Result<()> {
    let is_number = |text| {
        matches!(Literal::read(text, dialect), Some(Literal::Number { .. }))
            && text.iter().all(|byte| b"0123456789+-.eE".contains(byte))
    };
    match value {
        Parameter::Fixed(number @ (Value::Int(_) | Value::UInt(_)), kind) => {
            write_value_text(&number, kind, 0, sql)
        }
        _ if is_count => {
            sql.extend_from_slice(count_of(&value).ok_or_else(wrong_arguments)?.to_string().as_bytes())
        }
        Parameter::Decimal(text) if is_number(text) => sql.extend_from_slice(text),
        // Some drivers send all bytes as text.
        Parameter::Text(bytes) | Parameter::Decimal(bytes)
            if !dialect.charset.is_utf8() || str::from_utf8(bytes).is_ok() =>
        {
            put_string(bytes, dialect, sql);
        }
        Parameter::Text(bytes) | Parameter::Decimal(bytes) | Parameter::Binary(bytes) => {
            sql.extend_from_slice(b"_binary");
            put_string(bytes, dialect, sql);
        }
        Parameter::Fixed(value, kind) => put_fixed(&value, kind, sql)?,
    }
    Ok(())
}

fn count_of(value: &Parameter<'_>) -> Option<u64> {
    match *value {
        Parameter::Text(text) | Parameter::Decimal(text) => str::from_utf8(text).ok()?.parse().ok(),
        Parameter::Fixed(Value::Double(number), _) if number >= 0.0 => Some(number.round() as u64),
        _ => None,
    }
}

fn put_fixed(value: &Value, kind: ColumnType, sql: &mut Vec<u8>) -> Result<()> {
    let (keyword, micros) = match *value {
        Value::NULL => {
            sql.extend_from_slice(b"NULL");
            return Ok(());
        }
        Value::Float(number) if !number.is_finite() => return Err(wrong_arguments()),
        Value::Double(number) if !number.is_finite() => return Err(wrong_arguments()),
        // Under some modes, a typed literal cannot hold a zero date.
        Value::Date(_, month, day, .., micros) if month == 0 || day == 0 => ("", micros),
        Value::Date(..) if kind == ColumnType::MYSQL_TYPE_DATE => ("DATE", 0),
        Value::Date(.., micros) => ("TIMESTAMP", micros),
        Value::Time(.., micros) => ("TIME", micros),
        _ => {
            write_value_text(value, kind, 0, sql);
            return Ok(());
        }
    };
    sql.extend_from_slice(keyword.as_bytes());
    sql.push(b'\'');
    write_value_text(value, kind, if micros == 0 { 0 } else { 6 }, sql);
    sql.push(b'\'');
    Ok(())
}

fn keep_names(query: &Query, edits: &mut Edits) {
    match &query.body {
        Body::Compound(operands) => keep_names(&operands[0], edits),
        Body::Select(select) => {
            let unnamed = select
                .items
                .iter()
                .filter(|item| item.alias.is_none() && !matches!(item.expr.kind, ExprKind::Star(_)));
            unnamed.for_each(|item| edits.keep_name(item.span, false));
        }
        Body::Values(_) => {}
    }
}
