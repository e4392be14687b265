//! The table that one source is written to, and how each value gets there unchanged.

use std::io::Write;

use jiff::Timestamp;
use jiff::tz::Offset;
use mysql_async::Value;

use super::CopyError;
use super::checksum::Checksum;
use super::job::{Output, TableWriter, WriteMode};
use super::source::{Fetch, Source};
use crate::sql::literal::quote_name;
use crate::transfer::datum::{Civil, Datum, Fraction};
use crate::transfer::endpoint::Endpoint;
use crate::transfer::field::{Field, Kind};
use crate::transfer::fit;
use crate::transfer::session::{SELECT, Server, Session, SqlError};
use crate::transfer::table::{Column, Table, TableName, same_name};

/// Character sets whose every code comes back from Unicode as it was.
const ROUND_TRIP_CHARSETS: [&str; 5] = ["utf", "ucs2", "latin1", "ascii", "binary"];

const AMBIGUOUS: &str = "occurs twice in the source's time zone: read the table itself, or give the reader \
                         \"session\": [\"SET time_zone = '+00:00'\"]";

struct TargetColumn {
    /// Where its value is in a row of the source.
    position: usize,
    field: Field,
    fetch: Fetch,
    may_round: bool,
}

/// A session writes instants at a fixed offset, which has no ambiguous hour. It is the offset that the
/// server's own zone has today, so that NOW() in defaults and triggers stays what it would be.
struct Clock {
    own_zone: String,
    offset: Offset,
    offset_name: String,
}

impl Clock {
    async fn read(session: &mut Session) -> Result<Self, SqlError> {
        let minutes = session.value("SELECT TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), NOW())").await?;
        let minutes = minutes.parse::<i32>().unwrap_or_default().clamp(-12 * 60, 13 * 60);
        let sign = if minutes < 0 { '-' } else { '+' };
        Ok(Self {
            own_zone: session.value("SELECT @@time_zone").await?,
            offset: Offset::from_seconds(minutes * 60).expect("clamped to a valid offset"),
            offset_name: format!("{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60),
        })
    }

    /// Turns the result of UNIX_TIMESTAMP into a time at the offset. Zero is the zero date.
    fn localise(&self, unix_time: &Datum) -> Option<Datum> {
        let text = unix_time.text();
        let text = str::from_utf8(&text).ok()?;
        let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
        let micros = format!("{fraction:0<6.6}").parse().ok()?;
        let fraction = Fraction { micros, digits: fraction.len() as u8 };
        let seconds = seconds.parse().ok().filter(|&seconds| seconds >= 0)?;
        if (seconds, micros) == (0, 0) {
            return Some(Datum::DateTime(Civil::default()));
        }
        let time = self.offset.to_datetime(Timestamp::from_second(seconds).ok()?);
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i8::cast_unsigned);
        let year = time.year().cast_unsigned();
        Some(Datum::DateTime(Civil { year, month, day, hour, minute, second, fraction }))
    }
}

pub struct Target {
    /// Its setup fixes the time zone where that is needed.
    pub endpoint: Endpoint,
    pub table: TableName,
    pub mode: WriteMode,
    /// Whether rows can go as parameters of one prepared statement, which is faster than as SQL.
    pub takes_bulk: bool,
    columns: Vec<TargetColumn>,
    /// Written columns, by their place in `columns`, that tell every row apart.
    key: Option<Vec<usize>>,
    clock: Option<Clock>,
}

impl Target {
    pub async fn describe(
        session: &mut Session,
        writer: &TableWriter,
        output: &Output,
        source: &Source,
    ) -> Result<Self, CopyError> {
        let table = Table::load(session, &output.table).await?;
        let written = written_columns(writer, &table, source)?;
        let names: Vec<_> = written.iter().map(|(_, column)| quote_name(&column.name)).collect();
        let fields = session.describe(&format!("{SELECT} {} FROM {}", names.join(", "), table.name)).await?;

        let describe = |(&(position, column), field): (&(usize, &Column), Field)| {
            let from = &source.fields[position];
            let legacy_charset =
                source.column(position).and_then(|from| from.charset.as_deref()).filter(|charset| {
                    !ROUND_TRIP_CHARSETS.iter().any(|safe| charset.starts_with(safe))
                        && Some(*charset) == column.charset.as_deref()
                });
            let fetch = match (from.kind, field.kind) {
                (Kind::Timestamp, Kind::Timestamp) => Fetch::Instant,
                // A proxy places a row by its key's text.
                (Kind::Text, Kind::Text) if legacy_charset.is_some() && session.server() != Server::Proxy => {
                    Fetch::StoredBytes
                }
                _ => Fetch::Value,
            };
            TargetColumn { position, may_round: fit::may_round(from, &field), field, fetch }
        };
        let columns: Vec<_> = written.iter().zip(fields).map(describe).collect();

        // A NULL written to an AUTO_INCREMENT column becomes a new number each time.
        let place_of = |name: &String| {
            written.iter().position(|(position, column)| {
                same_name(&column.name, name) && !(column.auto_increment && source.fields[*position].nullable)
            })
        };
        let key = table.row_keys().find_map(|index| index.columns.iter().map(place_of).collect());

        let same_type = |column: &TargetColumn| {
            column.field.kind == source.fields[column.position].kind && column.fetch != Fetch::StoredBytes
        };
        let takes_bulk = session.server() == Server::MariaDb && columns.iter().all(same_type);

        let mut endpoint = output.endpoint.clone();
        let mut clock = None;
        if columns.iter().any(|column| column.fetch == Fetch::Instant) {
            let clock = clock.insert(Clock::read(session).await?);
            endpoint.setup.push(format!("SET time_zone = '{}'", clock.offset_name));
        }
        Ok(Self { endpoint, table: table.name.clone(), mode: writer.mode, takes_bulk, columns, key, clock })
    }

    /// Has the source read each column in the form that this table needs.
    pub fn direct(&self, source: &mut Source) {
        self.columns.iter().for_each(|column| source.set_fetch(column.position, column.fetch));
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// What comes before and after the rows of an INSERT.
    pub fn statement(&self, mode: WriteMode) -> (String, String) {
        let names: Vec<_> = self.columns.iter().map(|column| quote_name(&column.field.name)).collect();
        let verb = match mode {
            WriteMode::Insert | WriteMode::Update => "INSERT",
            WriteMode::InsertIgnore => "INSERT IGNORE",
            WriteMode::Replace => "REPLACE",
        };
        let mut tail = String::new();
        if mode == WriteMode::Update {
            let updates: Vec<_> = names.iter().map(|name| format!("{name} = VALUES({name})")).collect();
            tail = format!(" ON DUPLICATE KEY UPDATE {}", updates.join(", "));
        }
        (format!("{verb} INTO {} ({}) VALUES ", self.table, names.join(", ")), tail)
    }

    /// Makes a source row ready to write, and says why if the table would alter it silently.
    pub fn prepare(&self, row: &mut [Datum]) -> Result<(), String> {
        let mut outcome = Ok(());
        for TargetColumn { position, field, fetch, may_round } in &self.columns {
            let datum = &mut row[*position];
            if let (Fetch::Instant, Some(clock)) = (fetch, &self.clock)
                && *datum != Datum::Null
            {
                match clock.localise(datum) {
                    Some(local) => *datum = local,
                    None => outcome = Err(format!("the time for column '{}' {AMBIGUOUS}", field.name)),
                }
            }
            if matches!(datum, Datum::Null) {
                // Older servers store the current time instead.
                if field.kind == Kind::Timestamp && !field.nullable {
                    outcome = Err(format!("column '{}' cannot be null", field.name));
                }
            } else if *may_round && fit::is_rounded(datum, field) {
                outcome = Err(format!("the value would be truncated or rounded in column '{}'", field.name));
            }
        }
        outcome
    }

    /// The statement that takes `parameters`.
    pub fn bulk_statement(&self) -> String {
        format!("{}({})", self.statement(WriteMode::Insert).0, vec!["?"; self.columns.len()].join(", "))
    }

    /// The written values of a prepared row.
    pub fn parameters(&self, mut row: Vec<Datum>) -> Vec<Value> {
        self.columns
            .iter()
            .map(|column| std::mem::replace(&mut row[column.position], Datum::Null).into())
            .collect()
    }

    /// Appends `(value, ...)` for a prepared row.
    pub fn write_row(&self, row: &[Datum], out: &mut Vec<u8>) {
        self.write_tuple(self.columns.iter(), row, out);
    }

    fn write_tuple<'a>(
        &self,
        columns: impl Iterator<Item = &'a TargetColumn>,
        row: &[Datum],
        out: &mut Vec<u8>,
    ) {
        let mut separator = b'(';
        for column in columns {
            out.push(std::mem::replace(&mut separator, b','));
            let datum = &row[column.position];
            match self.clock_for_local_time(column).filter(|_| !datum.text().starts_with(b"0000")) {
                Some(Clock { own_zone, offset_name, .. }) => {
                    out.extend_from_slice(b"CONVERT_TZ(");
                    datum.write_literal(Kind::Timestamp, out);
                    write!(out, ", '{own_zone}', '{offset_name}')").expect("a Vec takes any write");
                }
                None => datum.write_literal(column.field.kind, out),
            }
        }
        out.push(b')');
    }

    /// A local time that goes into a TIMESTAMP is meant in the server's own zone, not at the offset.
    fn clock_for_local_time(&self, column: &TargetColumn) -> Option<&Clock> {
        let takes_local_time = column.field.kind == Kind::Timestamp && column.fetch != Fetch::Instant;
        self.clock.as_ref().filter(|clock| takes_local_time && clock.own_zone != clock.offset_name)
    }

    /// Reads back every written column of every row.
    pub fn select_all(&self) -> String {
        let item = |column: &TargetColumn| {
            let name = quote_name(&column.field.name);
            match self.clock_for_local_time(column) {
                Some(Clock { own_zone, offset_name, .. }) => {
                    format!("COALESCE(CONVERT_TZ({name}, '{offset_name}', '{own_zone}'), {name})")
                }
                None if column.fetch == Fetch::StoredBytes => format!("CAST({name} AS BINARY)"),
                None => name,
            }
        };
        format!(
            "{SELECT} {} FROM {}",
            self.columns.iter().map(item).collect::<Vec<_>>().join(", "),
            self.table
        )
    }

    /// Reads back the rows with the keys of these prepared rows; `None` if there is no key or no row.
    pub fn select_by_keys(&self, rows: &[Vec<Datum>]) -> Option<Vec<u8>> {
        let key = self.key.as_ref().filter(|_| !rows.is_empty())?.iter().map(|&place| &self.columns[place]);
        let names: Vec<_> = key.clone().map(|column| quote_name(&column.field.name)).collect();
        let mut sql = format!("{} WHERE ({}) IN ", self.select_all(), names.join(", ")).into_bytes();
        for (number, row) in rows.iter().enumerate() {
            sql.push(if number == 0 { b'(' } else { b',' });
            self.write_tuple(key.clone(), row, &mut sql);
        }
        sql.push(b')');
        Some(sql)
    }

    /// The checksum of a prepared row of the source.
    pub fn checksum_of_source(&self, row: &[Datum]) -> Checksum {
        self.checksum(self.columns.iter().map(|column| &row[column.position]))
    }

    /// The checksum of a row that was read back.
    pub fn checksum<'a>(&self, values: impl Iterator<Item = &'a Datum>) -> Checksum {
        Checksum::of_row(
            values.zip(&self.columns).map(|(datum, column)| fit::canonical(datum, &column.field)),
        )
    }
}

/// The columns that take a value, each with the position of that value in a row of the source.
fn written_columns<'a>(
    writer: &TableWriter,
    table: &'a Table,
    source: &Source,
) -> Result<Vec<(usize, &'a Column)>, CopyError> {
    let name = table.name.to_string();
    if let Some(engine) = table.engine_without_transactions() {
        return Err(CopyError::NoTransactions { table: name, engine: engine.to_owned() });
    }
    let find = |column: &String| {
        table
            .column(column)
            .ok_or_else(|| CopyError::NoSuchColumn { table: name.clone(), column: column.clone() })
    };
    let named: Vec<_> = match &writer.columns {
        Some(names) => names.iter().map(find).collect::<Result<_, _>>()?,
        None => table.visible_columns().collect(),
    };
    if named.len() != source.fields.len() {
        let (input, read) = (source.label.clone(), source.fields.len());
        return Err(CopyError::ColumnCount { input, read, table: name, written: named.len() });
    }
    Ok(named.into_iter().enumerate().filter(|(_, column)| !column.generated).collect())
}
