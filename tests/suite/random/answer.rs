//! What a server answers, in a form that can be compared.

use mysql_async::consts::ColumnType::*;
use mysql_async::prelude::Queryable;
use mysql_async::{Column, Conn, DriverError, Row};

use super::query::Statement;

const BINARY: u16 = 63;

#[derive(Debug)]
pub enum Answer {
    Error(u16, String),
    /// The connection was lost.
    Lost,
    Done {
        columns: Vec<String>,
        rows: Vec<String>,
        affected: u64,
    },
}

fn type_class(column: &Column) -> &'static str {
    match column.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG => {
            "integer"
        }
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => "decimal",
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => "float",
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => "datetime",
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => "date",
        MYSQL_TYPE_TIME => "time",
        _ if column.character_set() == BINARY => "binary",
        _ => "text",
    }
}

impl Answer {
    pub async fn of(connection: &mut Conn, statement: &Statement) -> Answer {
        let asking = async {
            let result = connection.query_iter(&statement.sql).await?;
            let (columns, affected) = (result.columns().unwrap_or_default(), result.affected_rows());
            Ok((columns, affected, result.collect_and_drop::<Row>().await?))
        };
        let (columns, affected, rows) = match asking.await {
            Ok(parts) => parts,
            Err(mysql_async::Error::Server(error)) => return Answer::Error(error.code, error.message),
            Err(mysql_async::Error::Io(_) | mysql_async::Error::Driver(DriverError::ConnectionClosed)) => {
                return Answer::Lost;
            }
            Err(error) => panic!("{}: {error}", statement.sql),
        };
        let cell = |(value, column)| match mysql_async::from_value::<Option<Vec<u8>>>(value) {
            None => "NULL".to_owned(),
            Some(bytes) if statement.has_free_spelling && type_class(column) == "text" => {
                String::from_utf8_lossy(&bytes).trim_end().to_lowercase().replace('é', "e")
            }
            Some(bytes) => bytes.escape_ascii().to_string(),
        };
        let row = |row: Row| row.unwrap().into_iter().zip(&*columns).map(cell).collect::<Vec<_>>().join("|");
        let mut rows: Vec<String> = rows.into_iter().map(row).collect();
        if !statement.is_ordered {
            rows.sort_unstable();
        }
        let affected = if columns.is_empty() { affected } else { 0 };
        let columns =
            columns.iter().map(|column| format!("{} {}", column.name_str(), type_class(column))).collect();
        Answer::Done { columns, rows, affected }
    }

    pub fn rows(&self) -> &[String] {
        if let Answer::Done { rows, .. } = self { rows } else { &[] }
    }

    /// How it differs from the expected answer, if it does.
    pub fn difference(&self, expected: &Answer) -> Option<String> {
        match (self, expected) {
            (Answer::Error(own, _), Answer::Error(theirs, _)) if own == theirs => None,
            (
                Answer::Done { columns, rows, affected },
                Answer::Done { columns: names, rows: wanted, affected: count },
            ) => {
                if (columns, affected) != (names, count) {
                    return Some(format!(
                        "{columns:?} and {affected} affected, expected {names:?} and {count}"
                    ));
                }
                let at = (0..rows.len().max(wanted.len())).find(|&at| rows.get(at) != wanted.get(at))?;
                let (own, theirs) = (rows.get(at), wanted.get(at));
                Some(format!(
                    "row {at} of {} is {own:?}, expected {theirs:?} of {}",
                    rows.len(),
                    wanted.len()
                ))
            }
            (Answer::Lost, _) | (_, Answer::Lost) => Some("a connection was lost".to_owned()),
            (Answer::Error(code, message), _) => {
                Some(format!("error {code} {message}, expected {:.200}", format!("{expected:?}")))
            }
            (_, Answer::Error(code, message)) => Some(format!("no error, expected {code} {message}")),
        }
    }
}
