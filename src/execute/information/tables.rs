//! The rows about a schema's tables. One shard speaks for each table, except about its size.

use std::collections::{BTreeMap, HashMap};

use super::views::add_view_rows;
use super::{Request, SERVED};
use crate::catalog::{INFORMATION_SCHEMA, Names};
use crate::config::{Dml, HostId, NodeId, Placement, Schema, Table};
use crate::execute::listing::{Listing, TextRow};
use crate::execute::{Executor, is_unreachable};
use crate::sql::Dialect;
use crate::sql::literal::{portable_string, quote_name};
use crate::wire::{Result, SqlError};

const SUMMED: [&str; 4] = ["TABLE_ROWS", "DATA_LENGTH", "INDEX_LENGTH", "DATA_FREE"];
/// Beyond this many names, reading the whole database is no slower.
const MAX_NAMED_TABLES: usize = 2000;

/// For each node to ask, the physical names of its listed tables in lower case, and whether each is the
/// shard that speaks for its table.
type Visits = BTreeMap<NodeId, HashMap<String, bool>>;

/// The reading of one schema.
struct Survey<'a> {
    names: Names<'a>,
    /// The columns that name the schema and the table.
    subject: [&'a str; 2],
    /// By lower-case logical name.
    rows: BTreeMap<String, Vec<TextRow>>,
    /// Rows of the other shards, for their figures.
    further: Vec<(String, TextRow)>,
}

impl Executor {
    pub(super) async fn add_table_rows(
        &mut self,
        request: &mut Request<'_>,
        schema: &Schema,
        subject: [&str; 2],
    ) -> Result<()> {
        if schema.nodes.is_empty() {
            return self.add_own_rows(request).await;
        }
        let engine = self.engine.clone();
        let privileges = &self.state.user.clone().privileges;
        let is_visible = |name: &str| privileges.on(&schema.name, name) != Dml::NONE;
        let listed: Vec<&Table> = schema
            .tables
            .values()
            .map(|table| &**table)
            .filter(|table| request.tables.admit(&table.name))
            .collect();
        let host_of = |node: NodeId| engine.config.node(node).host;
        let mut dead: Vec<HostId> = schema.nodes.iter().map(|&node| host_of(node)).collect();
        dead.retain(|&host| !engine.backends.host(host).is_up());
        for &host in &dead {
            request.note_absence(&SqlError::unreachable(
                engine.backends.host(host).name(),
                "it does not answer",
            ));
        }
        let mut survey = 'survey: loop {
            let mut survey = Survey {
                names: Names::of(&engine.config, schema),
                subject,
                rows: BTreeMap::new(),
                further: Vec::new(),
            };
            let mut visits = visits(request, &listed, |node| !dead.contains(&host_of(node)));
            if let Some(node) = schema.default_node.filter(|&node| !dead.contains(&host_of(node))) {
                visits.entry(node).or_default();
            }
            for (&node, tables) in &visits {
                let sql = survey.query(
                    request,
                    &engine.config.node(node).database,
                    tables,
                    schema.default_node == Some(node),
                );
                match self.ask_texts(host_of(node), &sql).await {
                    Err(error) if is_unreachable(&error) => {
                        request.note_absence(&error);
                        dead.push(host_of(node));
                        continue 'survey;
                    }
                    rows => survey.take(rows?, &request.listing, tables, schema.default_node == Some(node)),
                }
            }
            break survey;
        };
        survey.add_figures(&request.listing);
        let (kind, listing) = (request.table.name.as_str(), &mut request.listing);
        listing
            .rows
            .extend(survey.rows.into_iter().filter(|(name, _)| is_visible(name)).flat_map(|(_, rows)| rows));
        // A dump must fail on such a table, and not leave it out.
        let is_lost = |table: &&&Table| table.shards.iter().all(|shard| dead.contains(&host_of(shard.node)));
        for table in listed.iter().filter(is_lost).filter(|table| kind == "TABLES" && is_visible(&table.name))
        {
            let values = [
                ("TABLE_CATALOG", "def"),
                ("TABLE_SCHEMA", &schema.name),
                ("TABLE_NAME", &table.name),
                ("TABLE_TYPE", "BASE TABLE"),
            ];
            listing.push_named(&values.map(|(name, value)| (name, Some(value))));
        }
        if ["TABLES", "VIEWS", "COLUMNS"].contains(&kind) && !dead.contains(&host_of(schema.nodes[0])) {
            let views = engine.catalog.views.read(schema, &engine.backends).await?;
            for view in
                views.values().filter(|view| request.tables.admit(&view.name) && is_visible(&view.name))
            {
                add_view_rows(listing, kind, &schema.name, view);
            }
        }
        Ok(())
    }

    /// The rows about the tables of `information_schema` itself.
    async fn add_own_rows(&mut self, request: &mut Request<'_>) -> Result<()> {
        let served = SERVED.iter().filter(|(name, _)| request.tables.admit(name));
        let names: Vec<String> = served.map(|(name, _)| format!("'{name}'")).collect();
        if ["TABLES", "COLUMNS"].contains(&&*request.table.name) && !names.is_empty() {
            let (list, table, names) = (request.select_list(), &request.table.name, names.join(", "));
            let sql = format!(
                "SELECT {list} FROM {INFORMATION_SCHEMA}.{table} WHERE TABLE_SCHEMA = '{INFORMATION_SCHEMA}' AND TABLE_NAME IN ({names})"
            );
            request.listing.rows.extend(self.ask_texts(self.home_host(), &sql).await?);
        }
        Ok(())
    }
}

fn visits(request: &Request<'_>, tables: &[&Table], is_up: impl Fn(NodeId) -> bool) -> Visits {
    let wants_figures =
        SUMMED.iter().chain(&["AUTO_INCREMENT"]).any(|name| request.listing.position(name).is_some());
    let mut visits = Visits::new();
    for table in tables {
        let count =
            if wants_figures && !matches!(table.placement, Placement::Global) { usize::MAX } else { 1 };
        for (index, shard) in table.shards.iter().filter(|shard| is_up(shard.node)).take(count).enumerate() {
            let name = table.name_on(shard).to_lowercase();
            visits.entry(shard.node).or_default().insert(name, index == 0);
        }
    }
    visits
}

impl Survey<'_> {
    /// The last column is the physical table.
    fn query(
        &self,
        request: &Request<'_>,
        database: &str,
        listed: &HashMap<String, bool>,
        has_unlisted: bool,
    ) -> String {
        let ([schema_column, table_column], table) = (self.subject, &request.table.name);
        let text = |name: &str| portable_string(name.as_bytes(), "utf8");
        // MySQL does not say there which table a check belongs to.
        let join = match request.table.column(table_column) {
            Some(_) => String::new(),
            None => format!("NATURAL JOIN {INFORMATION_SCHEMA}.TABLE_CONSTRAINTS"),
        };
        let names: Vec<String> = listed.keys().map(|name| text(name)).collect();
        let mut tests = Vec::from_iter(has_unlisted.then(|| request.tables.condition(table_column)));
        match names.len() {
            0 => {}
            1..=MAX_NAMED_TABLES => tests.push(format!("LOWER({table_column}) IN ({})", names.join(", "))),
            _ => tests.push("TRUE".to_owned()),
        }
        format!(
            "SELECT {}, {} FROM {INFORMATION_SCHEMA}.{table} {join} WHERE {schema_column} = {} AND ({}){}",
            request.select_list(),
            quote_name(table_column),
            text(database),
            tests.join(" OR "),
            if join.is_empty() { "" } else { " AND CONSTRAINT_TYPE = 'CHECK'" },
        )
    }

    fn take(
        &mut self,
        rows: Vec<TextRow>,
        listing: &Listing,
        listed: &HashMap<String, bool>,
        has_unlisted: bool,
    ) {
        let titles: Vec<String> = listing.columns.iter().map(|column| column.name.to_uppercase()).collect();
        for mut row in rows {
            let physical = row.pop().flatten().unwrap_or_default();
            let lower = physical.to_lowercase();
            let is_unlisted = || {
                has_unlisted
                    && !self.names.schema.tables.contains_key(&lower)
                    && !self.names.is_reserved(&lower)
            };
            let Some(speaks) = listed.get(&lower).copied().or_else(|| is_unlisted().then_some(true)) else {
                continue;
            };
            for (title, text) in
                titles.iter().zip(&mut row).filter_map(|(title, cell)| Some((title, cell.as_mut()?)))
            {
                self.rename(title, text, &physical);
            }
            let logical = self.names.table(&physical).to_lowercase();
            match speaks {
                true => self.rows.entry(logical).or_default().push(row),
                false => self.further.push((logical, row)),
            }
        }
    }

    fn rename(&self, title: &str, text: &mut String, physical: &str) {
        *text = match title {
            _ if title.ends_with("_SCHEMA") && self.names.is_own_database(text) => {
                self.names.schema.name.clone()
            }
            _ if title.ends_with("TABLE_NAME") || title == self.subject[1] => {
                self.names.table(text).to_owned()
            }
            "CONSTRAINT_NAME" | "TRIGGER_NAME" | "INDEX_NAME" => self.names.member(text, physical),
            "VIEW_DEFINITION" => String::from_utf8_lossy(&self.names.in_definition(
                text.as_bytes(),
                physical,
                &Dialect::default(),
            ))
            .into_owned(),
            _ => return,
        };
    }

    fn add_figures(&mut self, listing: &Listing) {
        let summed: Vec<usize> = SUMMED.iter().filter_map(|name| listing.position(name)).collect();
        let number = |cell: &Option<String>| cell.as_ref().and_then(|text| text.parse::<u64>().ok());
        // A table has a row for each of its partitions, and every shard lists them in the same order.
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for (table, other) in &self.further {
            let Some(rows) = self.rows.get_mut(table) else { continue };
            let count = counts.entry(table).or_default();
            let index = *count % rows.len();
            *count += 1;
            let mut fold = |column: usize, combine: fn(u64, u64) -> u64| {
                if let Some((own, more)) = number(&rows[index][column]).zip(number(&other[column])) {
                    rows[index][column] = Some(combine(own, more).to_string());
                }
            };
            summed.iter().for_each(|&column| fold(column, u64::saturating_add));
            listing.position("AUTO_INCREMENT").into_iter().for_each(|column| fold(column, u64::max));
        }
    }
}
