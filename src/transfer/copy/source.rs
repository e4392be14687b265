//! One table or query of the reader: its columns, how it is cut into parts, and the SELECT of a part.

use super::CopyError;
use super::job::{Input, Origin, Reader};
use crate::sql::literal::quote_name;
use crate::transfer::datum::Datum;
use crate::transfer::endpoint::Endpoint;
use crate::transfer::field::{Field, unix_time};
use crate::transfer::session::{SELECT, Server, Session, SqlError};
use crate::transfer::split::{self, EVERY_ROW, Key, MAX_PARTS, Relation};
use crate::transfer::table::{Column, Table, TableName, holds_rows, parse_names, same_name};

const SYNTAX_ERROR: u16 = 1064;

/// How large the parts of one source should be.
#[derive(Clone, Copy)]
pub struct PartSize {
    pub rows: u64,
    pub bytes: u64,
    /// Enough parts to keep the channels busy, if each still gets `fewest_rows`.
    pub fewest_parts: u64,
    pub fewest_rows: u64,
    /// The most parts where each may cost a scan of the whole source.
    pub most_scans: u64,
}

/// How a column is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetch {
    Value,
    /// A TIMESTAMP as Unix time, since local time is ambiguous for an hour each year. It is negative
    /// where the server cannot say which of two instants is meant.
    Instant,
    /// Text as stored: a legacy character set has codes that do not survive a trip through Unicode.
    StoredBytes,
}

pub struct Source {
    pub label: String,
    pub endpoint: Endpoint,
    pub fields: Vec<Field>,
    /// Present when the rows come straight from one table.
    pub table: Option<Table>,
    relation: Relation,
    select_list: Vec<String>,
    /// A query as the user wrote it. Unless it has to be wrapped, it runs so, and keeps its order.
    verbatim: Option<String>,
    split_key: Vec<String>,
    server: Server,
}

impl Source {
    pub async fn describe(session: &mut Session, reader: &Reader, input: &Input) -> Result<Self, SqlError> {
        let spelling = match &input.origin {
            Origin::Query(query) => return Self::of_query(session, reader, query).await,
            Origin::Table(spelling) => spelling,
        };
        let filter = reader.filter.as_ref().map(|filter| format!(" WHERE {filter}")).unwrap_or_default();
        let as_written = format!("SELECT {} FROM {spelling}{filter}", reader.columns.join(", "));
        // DataX pastes these into a SELECT, so jobs put joins in `table`, and LIMIT in `where`.
        if parse_names(spelling, ' ').len() > 1 || spelling.starts_with('(') {
            return Self::of_query(session, reader, &as_written).await;
        }
        match Self::of_table(session, reader, &TableName::parse(spelling)).await {
            Ok(Some(source)) => Ok(source),
            Err(error) if error.code() != Some(SYNTAX_ERROR) => Err(error),
            _ => Self::of_query(session, reader, &as_written).await,
        }
    }

    /// `None` if the job's columns or key do not map onto the table's.
    async fn of_table(
        session: &mut Session,
        reader: &Reader,
        name: &TableName,
    ) -> Result<Option<Self>, SqlError> {
        let table = Table::load(session, name).await?;
        let expand = |item: &String| match table.column(item) {
            Some(column) => vec![quote_name(&column.name)],
            None if item == "*" => table.visible_columns().map(|column| quote_name(&column.name)).collect(),
            None => vec![item.clone()],
        };
        let select_list: Vec<_> = reader.columns.iter().flat_map(expand).collect();
        let relation = Relation { from: name.to_string(), filter: reader.filter.clone() };
        let fields = session.describe(&relation.select(&select_list.join(", "), EVERY_ROW)).await?;
        let split_key = match table.row_keys().next() {
            Some(index) if reader.split_key.is_empty() => index.columns.clone(),
            _ => reader.split_key.clone(),
        };
        let maps =
            fields.len() == select_list.len() && split_key.iter().all(|key| table.column(key).is_some());
        Ok(maps.then(|| Self {
            label: format!("{name} on {}", session.endpoint()),
            endpoint: session.endpoint().clone(),
            fields,
            table: Some(table),
            relation,
            select_list,
            verbatim: None,
            split_key,
            server: session.server(),
        }))
    }

    async fn of_query(session: &mut Session, reader: &Reader, query: &str) -> Result<Self, SqlError> {
        let fields = session.describe(query).await?;
        let mut select_list: Vec<String> = Vec::new();
        let mut renamed = false;
        for (position, field) in fields.iter().enumerate() {
            // A derived table needs distinct names that a column could have.
            let name = quote_name(&field.name);
            let taken = select_list.iter().any(|other| other.eq_ignore_ascii_case(&name));
            let unusable =
                taken || !(1..=64).contains(&field.name.chars().count()) || field.name.ends_with(' ');
            renamed |= unusable;
            select_list.push(if unusable { format!("`column {position}`") } else { name });
        }
        let from = match renamed {
            true => {
                format!("(WITH named ({}) AS ({query}\n) SELECT * FROM named) AS q", select_list.join(", "))
            }
            false => format!("({query}\n) AS q"),
        };
        let verbatim = match query.split_at_checked("SELECT".len()) {
            _ if session.server() != Server::Proxy => Some(query.to_owned()),
            Some((select, rest)) if select.eq_ignore_ascii_case("SELECT") => {
                Some(format!("{SELECT} {}", rest.replace("/*!40001 SQL_NO_CACHE */", "")))
            }
            _ => None,
        };
        Ok(Self {
            label: format!("the query on {}", session.endpoint()),
            endpoint: session.endpoint().clone(),
            fields,
            table: None,
            relation: Relation { from, filter: None },
            select_list,
            verbatim,
            split_key: reader.split_key.clone(),
            server: session.server(),
        })
    }

    /// Whether this is all of a table.
    pub fn is_whole_table(&self) -> bool {
        self.table.is_some() && self.relation.filter.is_none()
    }

    /// The table's column, if the item at `position` is just that, with or without an alias.
    pub fn column(&self, position: usize) -> Option<&Column> {
        let origin = &self.fields[position].origin;
        let first_word = parse_names(&self.select_list[position], ' ').into_iter().next()?;
        self.table.as_ref()?.column(origin).filter(|_| same_name(&first_word, origin))
    }

    pub fn set_fetch(&mut self, position: usize, fetch: Fetch) {
        let (item, column) = (&self.select_list[position], self.column(position));
        let value = match column {
            Some(column) => quote_name(&column.name),
            // Unlike a function's argument, a subquery may end in an alias.
            None if self.table.is_some() => format!("(SELECT {item})"),
            None => item.clone(),
        };
        let is_stored = column.is_some() && self.table.as_ref().is_some_and(|table| table.engine.is_some());
        self.select_list[position] = match fetch {
            Fetch::Value => return,
            Fetch::Instant if is_stored || self.server == Server::MariaDb => unix_time(&value),
            // MySQL passes a TIMESTAMP through a view, a query or an expression as local time.
            Fetch::Instant => {
                let later = |seconds| format!("FROM_UNIXTIME(UNIX_TIMESTAMP({value}) + {seconds})");
                format!("IF({value} IN ({}, {}), -1, {})", later(1800), later(3600), unix_time(&value))
            }
            Fetch::StoredBytes => format!("CAST({value} AS BINARY)"),
        };
        self.verbatim = None;
    }

    pub fn select(&self, predicate: &str) -> String {
        match &self.verbatim {
            Some(query) if predicate == EVERY_ROW => query.clone(),
            _ => self.relation.select(&self.select_list.join(", "), predicate),
        }
    }

    /// The predicates of the parts, and the number of rows where that is cheap to learn.
    pub async fn cut(
        &self,
        session: &mut Session,
        size: PartSize,
        row_bytes: u64,
    ) -> Result<(Vec<String>, Option<u64>), CopyError> {
        let (relation, table) = (&self.relation, self.table.as_ref());
        if self.split_key.is_empty() {
            let rows = if table.is_some() { Some(relation.count(session, EVERY_ROW).await?) } else { None };
            return Ok((vec![EVERY_ROW.to_owned()], rows));
        }
        let key = Key::load(session, relation, &self.split_key, table).await?;
        let indexed = table.is_some_and(|table| table.is_ordered_by(&self.split_key));
        // A view or a query may well reach an index that cannot be seen from here.
        let unindexed = !indexed && table.is_some_and(|table| table.engine.is_some());
        let indexed_table = table.filter(|_| indexed && self.is_whole_table());
        let part_rows = size.rows.min(size.bytes / row_bytes).max(1);
        if let Some(table) = indexed_table
            && holds_rows(session, &table.name, part_rows.saturating_mul(size.fewest_parts)).await?
        {
            let (predicates, rows) = split::by_row_count(session, relation, &key, part_rows).await?;
            return Ok((predicates, Some(rows)));
        }
        let rows = relation.count(session, EVERY_ROW).await?;
        let parts = rows.div_ceil(part_rows).max(size.fewest_parts.min(rows / size.fewest_rows));
        let parts = parts.clamp(1, if indexed_table.is_some() { MAX_PARTS } else { size.most_scans });
        let predicates = match unindexed && parts > 1 {
            true => split::by_hash(&key, parts),
            false => split::evenly(session, relation, &key, rows, parts).await?,
        };
        Ok((predicates, Some(rows)))
    }

    /// The mean size of a table's first rows. A query is not sampled, which could cost as much as running it.
    pub async fn row_bytes(&self, session: &mut Session) -> Result<u64, SqlError> {
        if self.table.as_ref().is_none_or(|table| table.engine.is_none()) {
            return Ok(1);
        }
        let mut sample = session.read(format!("{} LIMIT 32", self.select(EVERY_ROW))).await?;
        let (mut rows, mut bytes) = (0, 0);
        while let Some(row) = sample.next().await? {
            rows += 1;
            bytes += row.iter().map(Datum::size).sum::<usize>() as u64;
        }
        Ok((bytes / rows.max(1)).max(1))
    }
}
