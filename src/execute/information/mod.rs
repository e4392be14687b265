//! The rows of `information_schema`: what the backends say, in logical names and for one user.

mod patterns;
mod processes;
mod tables;
mod variables;
mod views;

use std::sync::Arc;

use self::patterns::Patterns;
pub use self::processes::PROCESS_TITLES;
use super::listing::{Listing, text_column};
use super::{Engine, Executor, Mode, access_denied, is_unreachable, schema_for};
use crate::catalog::{ColumnInfo, INFORMATION_SCHEMA, TableInfo, nodeless_schema};
use crate::config::Schema;
use crate::plan::TableReference;
use crate::sql::literal::{portable_string, quote_name};
use crate::sql::{Kind, Scanned};
use crate::wire::{ErrorKind, Result, SqlError};

const PERFORMANCE_SCHEMA: &str = "performance_schema";

/// What the rows of a system table are about.
#[derive(Clone, Copy)]
enum Subject {
    /// The server's software, which is the same for everyone.
    Server,
    /// A schema or its routines; this column names it.
    Schema(&'static str),
    /// A table, named by these two columns.
    Table(&'static str, &'static str),
    /// What this SHOW statement lists.
    Variables(&'static str),
    /// The sessions of this proxy.
    Processes,
    /// Accounts, files and statistics of single servers. It has no rows.
    Physical,
}

const OF_TABLE: Subject = Subject::Table("TABLE_SCHEMA", "TABLE_NAME");
const OF_CONSTRAINT: Subject = Subject::Table("CONSTRAINT_SCHEMA", "TABLE_NAME");

const SERVED: [(&str, Subject); 45] = [
    ("APPLICABLE_ROLES", Subject::Physical),
    ("CHARACTER_SETS", Subject::Server),
    ("CHECK_CONSTRAINTS", OF_CONSTRAINT),
    ("COLLATIONS", Subject::Server),
    ("COLLATION_CHARACTER_SET_APPLICABILITY", Subject::Server),
    ("COLUMNS", OF_TABLE),
    ("COLUMNS_EXTENSIONS", OF_TABLE),
    ("COLUMN_PRIVILEGES", Subject::Physical),
    ("COLUMN_STATISTICS", Subject::Physical),
    ("ENABLED_ROLES", Subject::Physical),
    ("ENGINES", Subject::Server),
    ("EVENTS", Subject::Schema("EVENT_SCHEMA")),
    ("FILES", Subject::Physical),
    ("GEOMETRY_COLUMNS", Subject::Table("G_TABLE_SCHEMA", "G_TABLE_NAME")),
    ("GLOBAL_STATUS", Subject::Variables("GLOBAL STATUS")),
    ("GLOBAL_VARIABLES", Subject::Variables("GLOBAL VARIABLES")),
    ("KEYWORDS", Subject::Server),
    ("KEY_COLUMN_USAGE", OF_TABLE),
    ("PARAMETERS", Subject::Schema("SPECIFIC_SCHEMA")),
    ("PARTITIONS", OF_TABLE),
    ("PLUGINS", Subject::Server),
    ("PROCESSLIST", Subject::Processes),
    ("REFERENTIAL_CONSTRAINTS", OF_CONSTRAINT),
    ("ROUTINES", Subject::Schema("ROUTINE_SCHEMA")),
    ("SCHEMATA", Subject::Schema("SCHEMA_NAME")),
    ("SCHEMATA_EXTENSIONS", Subject::Schema("SCHEMA_NAME")),
    ("SCHEMA_PRIVILEGES", Subject::Physical),
    ("SESSION_STATUS", Subject::Variables("SESSION STATUS")),
    ("SESSION_VARIABLES", Subject::Variables("SESSION VARIABLES")),
    ("SPATIAL_REF_SYS", Subject::Server),
    ("SQL_FUNCTIONS", Subject::Server),
    ("STATISTICS", OF_TABLE),
    ("ST_GEOMETRY_COLUMNS", OF_TABLE),
    ("ST_SPATIAL_REFERENCE_SYSTEMS", Subject::Server),
    ("ST_UNITS_OF_MEASURE", Subject::Server),
    ("TABLES", OF_TABLE),
    ("TABLESPACES", Subject::Physical),
    ("TABLES_EXTENSIONS", OF_TABLE),
    ("TABLE_CONSTRAINTS", OF_TABLE),
    ("TABLE_CONSTRAINTS_EXTENSIONS", OF_CONSTRAINT),
    ("TABLE_PRIVILEGES", Subject::Physical),
    ("TRIGGERS", Subject::Table("EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE")),
    ("USER_PRIVILEGES", Subject::Physical),
    ("VIEWS", OF_TABLE),
    ("VIEW_TABLE_USAGE", Subject::Physical),
];

/// What one reference to a system table needs.
struct Request<'a> {
    table: &'a TableInfo,
    schemas: Patterns,
    tables: Patterns,
    /// Its columns are those that the statement may use, and those that name the subject.
    listing: Listing,
    warnings: &'a mut Vec<SqlError>,
}

pub(super) fn is_system_schema(engine: &Engine, name: &str) -> bool {
    name.eq_ignore_ascii_case(INFORMATION_SCHEMA)
        || name.eq_ignore_ascii_case(PERFORMANCE_SCHEMA) && engine.config.schema(name).is_none()
}

fn subject_of(table: &str) -> Option<Subject> {
    SERVED.iter().find(|(name, _)| name.eq_ignore_ascii_case(table)).map(|(_, subject)| *subject)
}

pub(super) async fn definition(executor: &Executor, schema: &str, table: &str) -> Result<Arc<TableInfo>> {
    let (engine, name) = (&executor.engine, table.to_uppercase());
    let (schema, titles): (_, &[&str]) =
        match (subject_of(table), schema.eq_ignore_ascii_case(INFORMATION_SCHEMA)) {
            (Some(Subject::Variables(_)), _) => {
                (nodeless_schema(schema), &["VARIABLE_NAME", "VARIABLE_VALUE"])
            }
            (Some(Subject::Processes), false) => {
                let mut columns = engine.catalog.information.columns(table, &engine.backends).await?;
                columns.truncate(PROCESS_TITLES.len());
                return Ok(TableInfo::unstored(&nodeless_schema(schema), &name, columns));
            }
            (_, false) => return Err(access_denied(&executor.state.user, schema)),
            // MySQL's dump program asks every server for this one.
            _ if name == "COLUMN_STATISTICS" => {
                (nodeless_schema(schema), &["SCHEMA_NAME", "TABLE_NAME", "COLUMN_NAME", "HISTOGRAM"])
            }
            (subject, true) => {
                let information = &engine.catalog.information;
                let columns = information.columns(table, &engine.backends).await?;
                let message = format!("{INFORMATION_SCHEMA}.{name} describes one backend; query it there");
                subject.ok_or_else(|| SqlError::new(ErrorKind::ER_SPECIFIC_ACCESS_DENIED_ERROR, message))?;
                return Ok(TableInfo::unstored(&information.schema, &name, columns));
            }
        };
    Ok(TableInfo::unstored(&schema, &name, titles.iter().copied().map(text_column).collect()))
}

impl Request<'_> {
    fn select_list(&self) -> String {
        self.listing.columns.iter().map(|column| quote_name(&column.name)).collect::<Vec<_>>().join(", ")
    }

    fn note_absence(&mut self, error: &SqlError) {
        let warning =
            SqlError::with_code(error.code, format!("The listing may be incomplete. {}", error.text()));
        self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
    }
}

impl Executor {
    pub(super) async fn system_rows(
        &mut self,
        reference: &TableReference,
        source: &Scanned<'_>,
        mode: Mode,
        warnings: &mut Vec<SqlError>,
    ) -> Result<Listing> {
        let table = &*reference.table;
        let subject = subject_of(&table.name).expect("only served tables have definitions");
        let (schema_column, table_column) = match subject {
            Subject::Schema(schema) => (schema, ""),
            Subject::Table(schema, table) => (schema, table),
            Subject::Variables(_) => ("VARIABLE_VALUE", "VARIABLE_NAME"),
            Subject::Server | Subject::Processes | Subject::Physical => (table.columns[0].name.as_str(), ""),
        };
        let is_name = |&token: &usize| matches!(source.kind(token), Some(Kind::Word | Kind::QuotedName));
        let mut names: Vec<String> =
            source.all().range().filter(is_name).map(|token| source.name(token)).collect();
        names.extend([schema_column, table_column].map(str::to_owned));
        let is_named = |wanted: &str| names.iter().any(|name| name.eq_ignore_ascii_case(wanted));
        let needs_all = reference.is_under_star || is_named("natural");
        let columns: Vec<ColumnInfo> =
            table.columns.iter().filter(|column| needs_all || is_named(&column.name)).cloned().collect();
        let patterns = |name: &str| {
            let sought = reference.sought.iter().find(|(column, _)| table.column(name) == Some(*column));
            Patterns::new(sought.map(|(_, texts)| &texts[..]))
        };
        let (schemas, tables) = (patterns(schema_column), patterns(table_column));
        let mut request =
            Request { table, schemas, tables, listing: Listing { columns, rows: Vec::new() }, warnings };
        match subject {
            _ if mode.explains || mode.describes => {}
            Subject::Physical => {}
            Subject::Server => {
                let sql =
                    format!("SELECT {} FROM {INFORMATION_SCHEMA}.{}", request.select_list(), table.name);
                request.listing.rows = self.ask_texts(self.home_host(), &sql).await?;
            }
            Subject::Processes => {
                for row in self.processes(usize::MAX) {
                    let cells = PROCESS_TITLES.into_iter().zip(row.iter().map(Option::as_deref));
                    request.listing.push_named(&cells.collect::<Vec<_>>());
                }
            }
            Subject::Variables(kind) => {
                let filter = format!("WHERE {}", request.tables.condition("Variable_name"));
                request.listing.rows =
                    Listing::of_result(&self.variables(kind, &filter).await?, self.results_charset()).rows;
            }
            Subject::Schema(column) => {
                for schema in self.visible_schemas(&request.schemas) {
                    self.add_schema_rows(&mut request, &schema, column).await?;
                }
            }
            Subject::Table(..) => {
                for schema in self.visible_schemas(&request.schemas) {
                    self.add_table_rows(&mut request, &schema, [schema_column, table_column]).await?;
                }
            }
        }
        Ok(request.listing)
    }

    fn visible_schemas(&self, wanted: &Patterns) -> Vec<Arc<Schema>> {
        let user = &self.state.user;
        let names = [INFORMATION_SCHEMA].into_iter().chain(user.schemas.iter().map(String::as_str));
        names
            .filter(|name| wanted.admit(name))
            .filter_map(|name| schema_for(&self.engine, user, name).ok())
            .collect()
    }

    /// Takes the rows from the first of the schema's nodes that answers.
    async fn add_schema_rows(
        &mut self,
        request: &mut Request<'_>,
        schema: &Schema,
        column: &str,
    ) -> Result<()> {
        let (engine, mut rows) = (self.engine.clone(), None);
        let nodes = schema.nodes.iter().map(|&node| engine.config.node(node));
        let mut places: Vec<_> = nodes.map(|node| (node.host, node.database.as_str())).collect();
        places.extend(places.is_empty().then(|| (self.home_host(), INFORMATION_SCHEMA)));
        places.sort_by_key(|(host, _)| !engine.backends.host(*host).is_up());
        for (host, database) in places {
            let (list, database) = (request.select_list(), portable_string(database.as_bytes(), "utf8"));
            let sql = format!(
                "SELECT {list} FROM {INFORMATION_SCHEMA}.{} WHERE {column} = {database}",
                request.table.name
            );
            match self.ask_texts(host, &sql).await {
                Err(error) if is_unreachable(&error) => request.note_absence(&error),
                answer => {
                    rows = Some(answer?);
                    break;
                }
            }
        }
        let listing = &mut request.listing;
        let position = listing.position(column).expect("the subject's column is kept");
        let unknown = || vec![vec![None; listing.columns.len()]; usize::from(column == "SCHEMA_NAME")];
        for mut row in rows.unwrap_or_else(unknown) {
            row[position] = Some(schema.name.clone());
            listing.rows.push(row);
        }
        Ok(())
    }
}
