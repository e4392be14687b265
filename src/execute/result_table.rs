//! The columns of a table that would hold a query's result, for views and `CREATE TABLE ... SELECT`.
//! A server makes an empty table of the result, so that the types and defaults are its own choice.

use super::{Executor, Flavour, Job, Mode, access, may_need_expansion};
use crate::backend::Connection;
use crate::catalog::{ColumnInfo, ColumnKind, INTERNAL_PREFIX, ViewColumn};
use crate::sql::literal::portable_string;
use crate::sql::tree::Statement;
use crate::sql::{self, Cursor, Dialect, Scan, Scanned, Span};
use crate::transaction::Use;
use crate::wire::{Result, SqlError};

pub struct ResultColumn {
    pub column: ViewColumn,
    /// As CREATE TABLE takes it, with the name.
    pub definition: String,
}

impl Executor {
    /// Checks the query under the client's access rules, and reads no rows.
    pub async fn result_columns(&mut self, query: &[u8]) -> Result<Vec<ResultColumn>> {
        let (dialect, salt) = (self.state.variables.dialect, self.state.salt());
        let mut scan = Scan::default();
        let mut sql = without_rows(&scan.run(query, &dialect, 0))?;
        let source = scan.run(&sql, &dialect, salt);
        if self.plan(&source).await.is_err_and(|error| may_need_expansion(&error))
            && let Some(expansion) = self.expand(&source, Mode { describes: true, ..Mode::default() }).await?
        {
            sql = expansion.sql;
        }
        let source = scan.run(&sql, &dialect, salt);
        let planned = self.plan(&source).await?;
        let job = Job { plan: &planned.plan, source: &source, mode: Mode::default() };
        access::check(self, job.plan, &source)?;
        self.state.variables.define_missing(&job.plan.effects.read_variables);
        let flavour = Flavour::RAW;
        // A transaction may be of a kind that allows no temporary table.
        let columns = match self.any_binding(job.plan).filter(|_| !self.links.in_transaction()) {
            Some(binding) => {
                let (Self { engine, state, links }, mut physical) = (&mut *self, Vec::new());
                binding.render(&job.plan.whole, job, state, &mut physical, |_, _| {});
                let link = links
                    .open(binding.host, &state.setup(engine, binding.host, flavour), Use::Define)
                    .await?;
                columns_of_copy(links.connection(link), &physical, &dialect).await
            }
            None => {
                let (mut workbench, physical) = self.stand_ins(job, default_clause).await?;
                let connection =
                    workbench.for_session(&self.engine, &self.state, Flavour { is_relaxed: true, ..flavour });
                columns_of_copy(connection, &physical, &dialect).await
            }
        };
        self.links.release().await;
        columns.map_err(|error| self.in_logical_terms(error, job.plan))
    }
}

fn without_rows(source: &Scanned<'_>) -> Result<Vec<u8>> {
    let Statement::Query(query) = sql::parse(source)? else { return Err(source.syntax_error(0)) };
    let limit = query.bare().tail.limit_span;
    let (before, after) = (Span::new(0, limit.start), Span::new(limit.end, source.tokens.len()));
    Ok([source.span_text(before), b" LIMIT 0 ", source.span_text(after)].concat())
}

fn default_clause(column: &ColumnInfo) -> String {
    let Some(default) = &column.default else { return String::new() };
    // MariaDB lists a default that is an expression without saying so.
    let is_number = default.parse::<f64>().is_ok();
    match column.kind {
        ColumnKind::DateTime { .. } if default.to_lowercase().starts_with("current_timestamp") => {
            format!(" DEFAULT {default}")
        }
        _ if column.has_computed_default => String::new(),
        ColumnKind::Integer { .. } | ColumnKind::Decimal { .. } | ColumnKind::Floating if !is_number => {
            String::new()
        }
        ColumnKind::Bit if default.starts_with("b'") => format!(" DEFAULT {default}"),
        ColumnKind::Text { max_chars: None } | ColumnKind::Binary | ColumnKind::Bit | ColumnKind::Json => {
            String::new()
        }
        _ => format!(" DEFAULT {}", portable_string(default.as_bytes(), "utf8mb4")),
    }
}

async fn columns_of_copy(
    connection: &mut Connection,
    query: &[u8],
    dialect: &Dialect,
) -> Result<Vec<ResultColumn>> {
    let table = format!("{INTERNAL_PREFIX}result");
    // With this default, every text column is printed with its character set.
    connection
        .execute(
            [format!("CREATE TEMPORARY TABLE {table} DEFAULT CHARSET=binary AS ").as_bytes(), query].concat(),
        )
        .await?;
    connection.send(format!("SHOW FULL COLUMNS FROM {table}"));
    connection.send(format!("SHOW CREATE TABLE {table}"));
    connection.send_quietly(&format!("DROP TEMPORARY TABLE {table}"));
    let (columns, mut created) = (connection.rows().await?, connection.rows().await?);
    connection.confirm().await?;
    let created = created.pop().and_then(|mut row| row.pop()?).ok_or_else(SqlError::malformed)?;
    let (mut scan, printed) =
        (Scan::default(), Dialect { ansi_quotes: dialect.ansi_quotes, ..Dialect::default() });
    let source = scan.run(&created, &printed, 0);
    let mut cursor = Cursor::new(&source);
    cursor.skip_until(&["("]);
    cursor.at += 1;
    let definitions = cursor.list(|cursor| {
        Ok(String::from_utf8_lossy(source.span_text(cursor.skip_until(&[","]))).into_owned())
    })?;
    let column = |(row, definition): (&Vec<Option<Vec<u8>>>, String)| {
        let text = |position: usize| {
            row.get(position)?.as_ref().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        let column = ViewColumn {
            name: text(0)?,
            declared: text(1)?,
            collation: text(2),
            is_nullable: text(3)? == "YES",
            default: text(5),
        };
        Some(ResultColumn { column, definition })
    };
    columns.iter().zip(definitions).map(column).collect::<Option<_>>().ok_or_else(SqlError::malformed)
}
