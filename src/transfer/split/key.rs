//! The columns to cut on, and how a value read from each becomes a literal that means the same.

use super::bound::{Bound, Term};
use super::{EVERY_ROW, Relation, SplitError};
use crate::sql::literal::quote_name;
use crate::transfer::field::{Field, Kind, unix_time};
use crate::transfer::session::{Session, SqlError};
use crate::transfer::table::{Table, same_name};

#[derive(Clone, Debug)]
pub struct Key {
    pub(super) columns: Vec<KeyColumn>,
    /// Whether no two rows share a value.
    pub(super) unique: bool,
    /// The rest of the primary key, which can cut a long run of one value.
    pub(super) tie_break: Vec<KeyColumn>,
}

impl Key {
    /// `table` is the table behind `relation`, where there is just one.
    pub async fn load(
        session: &mut Session,
        relation: &Relation,
        names: &[String],
        table: Option<&Table>,
    ) -> Result<Self, SqlError> {
        let in_key = |name: &String| names.iter().any(|key| same_name(key, name));
        let row_keys: Vec<_> = table.into_iter().flat_map(Table::row_keys).collect();
        let unique = row_keys.iter().any(|index| index.columns.iter().all(in_key));
        let rest = row_keys.first().filter(|_| !unique).into_iter().flat_map(|index| &index.columns);
        let all: Vec<_> =
            names.iter().chain(rest.filter(|name| !in_key(name))).map(|n| quote_name(n)).collect();
        let fields = session.describe(&relation.select(&all.join(", "), EVERY_ROW)).await?;
        let mut columns: Vec<_> =
            all.into_iter().zip(fields).map(|(sql, field)| KeyColumn { sql, field }).collect();
        let tie_break = columns.split_off(names.len());
        Ok(Self { columns, unique, tie_break })
    }

    pub(super) fn require_order(&self) -> Result<(), SplitError> {
        match self.columns.iter().find(|column| matches!(column.field.kind, Kind::Json | Kind::Geometry)) {
            Some(column) => Err(SplitError::Unordered(column.sql.clone())),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct KeyColumn {
    pub sql: String,
    pub field: Field,
}

/// What the server says of one value of a key column.
#[derive(Clone, Debug, Default)]
pub(super) struct Sample {
    /// The value as text: a number for ENUM, SET, BIT and TIMESTAMP, and hex for binary.
    pub text: String,
    /// For text, its stored bytes in hex and their character set.
    pub stored: Option<(String, String)>,
}

impl KeyColumn {
    pub fn hash(&self) -> String {
        let hash = match self.field.kind {
            Kind::Timestamp => format!("CRC32({})", unix_time(&self.sql)),
            _ => format!("CRC32({})", self.sql),
        };
        if self.field.nullable { format!("COALESCE({hash}, 0)") } else { hash }
    }

    /// The select list for a `Sample`.
    fn probe(&self) -> String {
        let column = &self.sql;
        match self.field.kind {
            Kind::Enum | Kind::Bit => format!("CAST({column} AS UNSIGNED)"),
            Kind::Float | Kind::Double => format!("{column} + 0e0"),
            Kind::Timestamp => unix_time(column),
            Kind::Binary => format!("HEX({column})"),
            // CONCAT turns MariaDB's UUID and INET6 into the text that they are compared with.
            Kind::Text => format!("{column}, HEX(CONCAT({column})), CHARSET(CONCAT({column}))"),
            _ => column.clone(),
        }
    }

    fn take_sample(&self, cells: &mut impl Iterator<Item = Option<String>>) -> Option<Sample> {
        let mut next = || cells.next().flatten();
        let text = next();
        let stored = if self.field.kind == Kind::Text { next().zip(next()) } else { None };
        Some(Sample { text: text?, stored })
    }

    /// The term for a sampled value, or for NULL.
    pub async fn term(&self, session: &mut Session, sample: Option<Sample>) -> Result<Term, SqlError> {
        let column = self.sql.clone();
        let is_null = self.field.nullable.then(|| match self.field.kind {
            // IS NULL also matches a zero date that an outer join brings from a NOT NULL column.
            Kind::Date | Kind::DateTime => format!("{column} <=> NULL"),
            _ => format!("{column} IS NULL"),
        });
        let Some(Sample { text, stored }) = sample else {
            return Ok(Term { subject: column, value: None, is_null });
        };
        let (subject, value) = match self.field.kind {
            Kind::Float | Kind::Double if !text.contains('e') => (column, format!("{text}e0")),
            Kind::Enum => (format!("CAST({column} AS UNSIGNED)"), text),
            Kind::Binary => (column, format!("X'{text}'")),
            Kind::Text => (column, text_literal(&text, stored)),
            Kind::Time => (column, format!("TIME '{text}'")),
            Kind::Date | Kind::DateTime if is_calendar_date(&text) => (column, format!("'{text}'")),
            // Strict modes refuse a zero date even as a literal.
            Kind::Date | Kind::DateTime => (format!("{column} + 0"), text.replace(['-', ' ', ':'], "")),
            Kind::Timestamp if clocks_are_steady(session, &text).await? => {
                (column, format!("FROM_UNIXTIME({text})"))
            }
            Kind::Timestamp => (unix_time(&column), text),
            _ => (column, text),
        };
        Ok(Term { subject, value: Some(value), is_null })
    }
}

fn is_calendar_date(text: &str) -> bool {
    text.parse::<jiff::civil::Date>().is_ok_and(|date| date.year() > 0)
}

/// Around a change of the clocks, an index orders TIMESTAMPs by instant while a comparison orders
/// them by local time, and a row can fall between two parts.
async fn clocks_are_steady(session: &mut Session, unix_time: &str) -> Result<bool, SqlError> {
    let shifted = |sign| format!("UNIX_TIMESTAMP(FROM_UNIXTIME({unix_time}) {sign} INTERVAL 3 HOUR)");
    Ok(session.value(&format!("SELECT {} - {} = 6 * 3600", shifted('+'), shifted('-'))).await? == "1")
}

/// Plain text is quoted. Anything else is the stored bytes in hex, which read the same under every
/// SQL mode and client character set, and never pass through a conversion.
fn text_literal(text: &str, stored: Option<(String, String)>) -> String {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !b"'\"\\`".contains(&byte);
    match stored {
        Some((hex, charset))
            if text.is_empty() || !text.bytes().all(is_plain) || hex != hex::encode_upper(text) =>
        {
            format!("_{charset} X'{hex}'")
        }
        _ => format!("'{text}'"),
    }
}

/// The values of `columns` in the row that is `offset` rows into those that match `condition`.
pub(super) async fn sample_row(
    session: &mut Session,
    relation: &Relation,
    columns: &[KeyColumn],
    condition: &str,
    direction: &str,
    offset: u64,
) -> Result<Option<Vec<Option<Sample>>>, SqlError> {
    let list: Vec<_> = columns.iter().map(KeyColumn::probe).collect();
    let order: Vec<_> = columns.iter().map(|column| format!("{} {direction}", column.sql)).collect();
    let select = relation.select(&list.join(", "), condition);
    let rows =
        session.text_rows(&format!("{select} ORDER BY {} LIMIT {offset}, 1", order.join(", "))).await?;
    Ok(rows.into_iter().next().map(|row| {
        let mut cells = row.into_iter();
        columns.iter().map(|column| column.take_sample(&mut cells)).collect()
    }))
}

/// The bound at the row that is `offset` rows into those that match `condition`.
pub(super) async fn bound_at(
    session: &mut Session,
    relation: &Relation,
    columns: &[KeyColumn],
    condition: &str,
    offset: u64,
) -> Result<Option<Bound>, SqlError> {
    let Some(samples) = sample_row(session, relation, columns, condition, "ASC", offset).await? else {
        return Ok(None);
    };
    let mut terms = Vec::new();
    for (column, sample) in columns.iter().zip(samples) {
        terms.push(column.term(session, sample).await?);
    }
    Ok(Some(Bound(terms)))
}
