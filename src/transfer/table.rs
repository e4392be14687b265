//! A table's name, columns and indexes, from SHOW statements, which a mycat-rs port also answers.

use std::fmt;

use super::session::{SELECT, Session, SqlError, TextRow};
use crate::sql::literal::quote_name;

/// Reads names as people type them, bare or in backticks, with `separator` between them.
pub fn parse_names(text: &str, separator: char) -> Vec<String> {
    let mut in_backticks = false;
    let parts = text.split(|letter| {
        in_backticks ^= letter == '`';
        letter == separator && !in_backticks
    });
    let unquote = |part: &str| match part.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')) {
        Some(inner) => inner.replace("``", "`"),
        None => part.to_owned(),
    };
    parts.map(str::trim).filter(|part| !part.is_empty()).map(unquote).collect()
}

/// Column names are not case sensitive.
pub fn same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

/// Displays as quoted SQL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

impl TableName {
    /// Reads `table` or `database.table`.
    pub fn parse(text: &str) -> Self {
        match &parse_names(text, '.')[..] {
            [database, name] => Self { database: Some(database.clone()), name: name.clone() },
            [name] => Self { database: None, name: name.clone() },
            _ => Self { database: None, name: text.to_owned() },
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database.iter().try_for_each(|database| write!(f, "{}.", quote_name(database)))?;
        f.write_str(&quote_name(&self.name))
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub charset: Option<String>,
    pub nullable: bool,
    pub auto_increment: bool,
    pub generated: bool,
    /// Whether `*` includes it.
    pub visible: bool,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    pub unique: bool,
    /// Whether rows can be read from it in the order of its whole columns.
    pub ordered: bool,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// The primary key comes first.
    pub indexes: Vec<Index>,
    /// `None` for a view.
    pub engine: Option<String>,
}

fn cell(row: &TextRow, at: usize) -> &str {
    row.get(at).and_then(Option::as_deref).unwrap_or_default()
}

impl Table {
    pub async fn load(session: &mut Session, name: &TableName) -> Result<Self, SqlError> {
        let columns = session.text_rows(&format!("SHOW FULL COLUMNS FROM {name}")).await?;
        let columns = columns.iter().map(|row| {
            let extra: Vec<_> = cell(row, 6).split([' ', ',']).collect();
            Column {
                name: cell(row, 0).to_owned(),
                charset: cell(row, 2).split_once('_').map(|(charset, _)| charset.to_owned()),
                nullable: cell(row, 3) == "YES",
                auto_increment: extra.contains(&"auto_increment"),
                generated: extra.contains(&"GENERATED"),
                visible: !extra.contains(&"INVISIBLE"),
            }
        });
        // An account with rights on some columns only, or on a view, may not see these two.
        let index_rows = unless_denied(session.text_rows(&format!("SHOW INDEX FROM {name}")).await)?;
        let create = unless_denied(session.text_rows(&format!("SHOW CREATE TABLE {name}")).await)?;
        let indexes = index_rows.chunk_by(|a, b| cell(a, 2) == cell(b, 2)).map(|parts| Index {
            name: cell(&parts[0], 2).to_owned(),
            columns: parts.iter().map(|part| cell(part, 4).to_owned()).collect(),
            unique: cell(&parts[0], 1) == "0",
            ordered: parts.iter().all(|part| cell(part, 7).is_empty() && cell(part, 10) == "BTREE"),
        });
        let mut indexes: Vec<_> = indexes.collect();
        indexes.sort_by_key(|index| index.name != "PRIMARY");
        let engine = create.first().and_then(|row| cell(row, 1).split_once("\n) ENGINE="));
        let engine = engine.and_then(|(_, options)| options.split_whitespace().next()).map(str::to_owned);
        Ok(Self { name: name.clone(), columns: columns.collect(), indexes, engine })
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| same_name(&column.name, name))
    }

    /// The columns that `*` stands for.
    pub fn visible_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.visible)
    }

    /// The indexes that tell every row apart: unique, with no NULLs.
    pub fn row_keys(&self) -> impl Iterator<Item = &Index> {
        let never_null = move |name: &String| self.column(name).is_some_and(|column| !column.nullable);
        self.indexes.iter().filter(move |index| index.unique && index.columns.iter().all(never_null))
    }

    /// Whether an index gives the rows in the order of `columns`.
    pub fn is_ordered_by(&self, columns: &[String]) -> bool {
        self.indexes.iter().any(|index| {
            let leading = index.columns.iter().zip(columns).filter(|(a, b)| same_name(a, b));
            index.ordered && leading.count() == columns.len()
        })
    }

    /// The table's engine, if it is one with neither rollback nor snapshots.
    pub fn engine_without_transactions(&self) -> Option<&str> {
        let engines = ["MyISAM", "MRG_MyISAM", "Aria", "MEMORY", "CSV", "ARCHIVE"];
        self.engine.as_deref().filter(|engine| engines.iter().any(|name| name.eq_ignore_ascii_case(engine)))
    }
}

/// Whether `table` holds at least `rows` rows, which is one or more; it reads no further.
pub async fn holds_rows(session: &mut Session, table: &TableName, rows: u64) -> Result<bool, SqlError> {
    Ok(!session.value(&format!("{SELECT} 1 FROM {table} LIMIT {}, 1", rows - 1)).await?.is_empty())
}

fn unless_denied(rows: Result<Vec<TextRow>, SqlError>) -> Result<Vec<TextRow>, SqlError> {
    match rows {
        Err(error) if error.code() == Some(1142) => Ok(Vec::new()),
        rows => rows,
    }
}
