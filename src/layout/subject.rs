//! One table as the backends have it: every physical table that may hold its rows, and where each row belongs.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Arrangement, Case, Cluster, Layout, Rule, failure};
use crate::catalog::{ColumnInfo, ColumnKind, Definition, PhysicalTable, ShardKey};
use crate::config::{Shard, Table};
use crate::partition::Unplaced;
use crate::sql::literal::quote_name;
use crate::wire::Result;

pub struct Subject {
    /// With its schema.
    pub label: String,
    pub table: Arc<Table>,
    pub target: Arrangement,
    pub earlier: Vec<Arrangement>,
    /// The target's shards in their order, then those that only other arrangements have.
    pub sites: Vec<Site>,
    /// That of the site `model`.
    pub definition: Definition,
    pub model: usize,
    /// Present if the target's rule follows a parent that exists.
    pub parent: Option<Box<Subject>>,
}

pub struct Site {
    pub shard: Shard,
    pub table: PhysicalTable,
    pub exists: bool,
    /// The node, and the sub-table if it is one.
    pub label: String,
}

/// Where one arrangement puts rows.
pub struct Homes {
    key: Option<ShardKey>,
    /// The site of each of its shards.
    sites: Vec<usize>,
}

impl Homes {
    /// The site of a row that is at `here`, and whose [`Subject::key_sql`] is `printed`.
    pub fn of(&self, printed: &[u8], here: usize) -> Result<usize, Unplaced> {
        match &self.key {
            Some(key) if !key.function.moves_with_clock() || !self.sites.contains(&here) => {
                let text = String::from_utf8_lossy(printed);
                // The server prints an integer as it is placed, unless it pads it with zeros.
                let is_plain = matches!(key.kind(), ColumnKind::Integer { .. }) && !text.starts_with('0');
                let text = if text == "NULL" || is_plain { text } else { key.of_printed(&text).into() };
                Ok(self.sites[key.place(&text)?])
            }
            _ => Ok(if self.sites.contains(&here) { here } else { self.sites[0] }),
        }
    }

    /// Whether no value of the key column can lack a home.
    pub fn has_room_for_all(&self) -> bool {
        let is_total =
            |key: &ShardKey| key.function.places_all(matches!(key.kind(), ColumnKind::Integer { .. }));
        self.key.as_ref().is_some_and(is_total)
    }

    /// Whether every key between two printed ones is known to belong at `here`.
    pub fn keeps_range(&self, low: &str, high: &str, here: usize) -> bool {
        let Some(key) = &self.key else { return self.sites.contains(&here) };
        let bound = |text: &str, is_low| {
            let literal =
                crate::sql::literal::Literal::String { bytes: text.as_bytes().into(), charset: None };
            key.bound(&literal, is_low, false).filter(|_| self.of(text.as_bytes(), here) == Ok(here))
        };
        let shards = bound(low, true)
            .zip(bound(high, false))
            .and_then(|(low, high)| key.shards_between(Some(low), Some(high)));
        shards.is_some_and(|shards| shards.iter().all(|&shard| self.sites[shard] == here))
    }
}

impl Layout {
    /// `None` if no shard has the table yet.
    pub fn subject<'a>(&'a self, case: &'a Case) -> BoxFuture<'a, Result<Option<Subject>>> {
        Box::pin(async move {
            let (cluster, earlier) = (&self.cluster, case.earlier.clone()?);
            let mut sites: Vec<Site> = Vec::new();
            let others = earlier.iter().flat_map(|each| &each.shards).chain(&case.filling);
            for (index, shard) in case.target.shards.iter().chain(others).enumerate() {
                let name = case.table.name_on(shard);
                if index >= case.target.shards.len() && find(&sites, shard, &case.table).is_some() {
                    continue;
                }
                let stored =
                    cluster.tables_of(shard.node).await?.and_then(|tables| tables.get(&name.to_lowercase()));
                let node = &cluster.config.node(shard.node).name;
                sites.push(Site {
                    shard: shard.clone(),
                    table: PhysicalTable::new(
                        &cluster.config,
                        shard.node,
                        stored.map_or(name, String::as_str),
                    ),
                    exists: stored.is_some(),
                    label: shard.sub_table.as_ref().map_or(node.clone(), |name| format!("{node}.{name}")),
                });
            }
            let in_force = earlier.first().and_then(|each| find(&sites, &each.shards[0], &case.table));
            let model = in_force.into_iter().chain(0..sites.len()).find(|&site| sites[site].exists);
            let Some(model) = model else { return Ok(None) };
            if sites[model].shard.sub_table.is_none() {
                // New shards must spell the name as the others do.
                let spelling = sites[model].table.name.clone();
                for site in sites.iter_mut().filter(|site| !site.exists && site.shard.sub_table.is_none()) {
                    site.table = PhysicalTable::new(&cluster.config, site.shard.node, &spelling);
                }
            }
            let parent = match &case.target.rule {
                Rule::Follows { parent, .. } if let Some(parent) = self.relative(case, parent) => {
                    self.subject(&self.cases[parent]).await?.map(Box::new)
                }
                _ => None,
            };
            let definition = cluster.definition(&sites[model].table).await?;
            let (label, table, target) = (case.label(), case.table.clone(), case.target.clone());
            Ok(Some(Subject { label, table, target, earlier, sites, definition, model, parent }))
        })
    }
}

fn find(sites: &[Site], shard: &Shard, table: &Table) -> Option<usize> {
    let name = || table.name_on(shard).to_lowercase();
    sites.iter().position(|site| site.shard.node == shard.node && site.table.name.to_lowercase() == name())
}

impl Subject {
    pub fn column(&self, lower_name: &str) -> Result<usize> {
        let found =
            self.definition.columns.iter().position(|column| column.name.to_lowercase() == lower_name);
        found.ok_or_else(|| {
            failure(format!("{} has no column `{lower_name}` to place its rows by", self.label))
        })
    }

    pub fn is_indexed(&self, column: usize) -> bool {
        self.definition.indexes.iter().any(|index| index.columns[0] == column)
    }

    /// The columns of a unique key that holds no NULL.
    pub fn identity(&self) -> Option<&[usize]> {
        let Definition { columns, indexes } = &self.definition;
        let mut keys = indexes.iter().filter(|index| index.is_unique).map(|index| &index.columns[..]);
        keys.find(|key| key.iter().all(|&column| !columns[column].is_nullable))
    }

    pub fn is_unique(&self, column: usize) -> bool {
        let mut indexes = self.definition.indexes.iter();
        !self.definition.columns[column].is_nullable
            && indexes.any(|index| index.is_unique && index.columns == [column])
    }

    /// Whether every arrangement places rows by the same column.
    pub fn keeps_key_column(&self) -> bool {
        self.earlier.iter().all(|each| match (&each.rule, &self.target.rule) {
            (Rule::Key { column, .. }, Rule::Key { column: same, .. }) => column == same,
            (Rule::Single, _) => self.earlier.len() == 1,
            (old, new) => old == new,
        })
    }

    /// Notes that the parents' missing tables have been created too.
    pub fn learn_of_parents(&mut self) {
        if let Some(parent) = &mut self.parent {
            parent.sites[..parent.target.shards.len()].iter_mut().for_each(|site| site.exists = true);
            parent.learn_of_parents();
        }
    }

    pub fn site_of(&self, shard: &Shard) -> usize {
        find(&self.sites, shard, &self.table).expect("every shard has its site")
    }

    /// The sites that have the table.
    pub fn existing(&self) -> Vec<usize> {
        (0..self.sites.len()).filter(|&site| self.sites[site].exists).collect()
    }

    /// The target's sites that lack it.
    pub fn missing(&self) -> Vec<usize> {
        (0..self.target.shards.len()).filter(|&site| !self.sites[site].exists).collect()
    }

    /// Whether the site is one of the target's.
    pub fn is_kept(&self, site: usize) -> bool {
        site < self.target.shards.len()
    }

    /// The parent's table in the same database as `site`.
    pub fn parent_beside(&self, site: usize) -> Option<(&Subject, usize)> {
        let (parent, shard) =
            (self.parent.as_deref()?, Shard { node: self.sites[site].shard.node, sub_table: None });
        Some((parent, find(&parent.sites, &shard, &parent.table).filter(|&site| parent.sites[site].exists)?))
    }

    /// The homes under the target. A child's shards have the order of its parent's.
    pub fn homes(&self) -> Result<Homes> {
        let sites = (0..self.target.shards.len()).collect();
        match &self.parent {
            Some(parent) => Ok(Homes { sites, ..parent.homes()? }),
            None => Ok(Homes { key: self.key_of(&self.target.rule)?, sites }),
        }
    }

    pub fn homes_under(&self, arrangement: &Arrangement) -> Result<Homes> {
        let sites = arrangement.shards.iter().map(|shard| self.site_of(shard)).collect();
        Ok(Homes { key: self.key_of(&arrangement.rule)?, sites })
    }

    pub fn key_of(&self, rule: &Rule) -> Result<Option<ShardKey>> {
        let Rule::Key { column, function, trims } = rule else { return Ok(None) };
        let column = self.column(column)?;
        Ok(Some(ShardKey::for_stored(column, &self.definition.columns[column], function, *trims)))
    }

    /// What [`Homes::of`] needs of a row in [`Self::source_sql`]. It is NULL only for a child row whose
    /// parent is not beside it.
    pub fn key_sql(&self, rule: &Rule, site: usize) -> Result<String> {
        self.key_sql_at(rule, site, 0)
    }

    fn key_sql_at(&self, rule: &Rule, site: usize, depth: usize) -> Result<String> {
        Ok(match rule {
            Rule::Single | Rule::Global => "''".to_owned(),
            Rule::Key { column, .. } => {
                let column = &self.definition.columns[self.column(column)?];
                // Without an alias where it needs none, since a DELETE cannot have one.
                let alias = if depth == 0 { String::new() } else { format!("t{depth}.") };
                printed_key(column, &(alias + &quote_name(&column.name)))
            }
            Rule::Follows { join_key, parent_key, .. } => {
                let Some((parent, beside)) = self.parent_beside(site) else { return Ok("NULL".to_owned()) };
                let (up, from) = (depth + 1, &parent.sites[beside].table.qualified);
                let key = parent.key_sql_at(&parent.target.rule, beside, up)?;
                let (join_key, parent_key) = (quote_name(join_key), quote_name(parent_key));
                format!(
                    "(SELECT {key} FROM {from} t{up} WHERE t{up}.{parent_key} = t{depth}.{join_key} LIMIT 1)"
                )
            }
        })
    }

    pub fn source_sql(&self, site: usize) -> String {
        format!("FROM {} t0", self.sites[site].table.qualified)
    }

    /// The columns that an INSERT can be given.
    pub fn stored_columns(&self) -> Vec<usize> {
        (0..self.definition.columns.len())
            .filter(|&column| !self.definition.columns[column].is_generated)
            .collect()
    }

    /// A column with every digit that it holds.
    pub fn value_sql(&self, column: usize) -> String {
        let column = &self.definition.columns[column];
        let name = quote_name(&column.name);
        if column.kind == ColumnKind::Floating { format!("{name}+0e0") } else { name }
    }

    /// 60 bits that depend on every value of a row.
    pub fn row_hash_sql(&self) -> String {
        let part = |column| format!("IFNULL(MD5(CAST({} AS BINARY)), '-')", self.value_sql(column));
        let parts: Vec<String> = self.stored_columns().into_iter().map(part).collect();
        format!("CAST(CONV(LEFT(MD5(CONCAT({})), 15), 16, 10) AS UNSIGNED)", parts.join(", "))
    }

    /// The number of rows at a site, and the sum of their hashes.
    pub async fn checksum(&self, cluster: &Cluster, site: usize) -> Result<(u64, String)> {
        if !self.sites[site].exists {
            return Ok((0, String::new()));
        }
        let sql = format!("SELECT COUNT(*), SUM({}) {}", self.row_hash_sql(), self.source_sql(site));
        let row = cluster.texts(&self.sites[site].table, &sql).await?.concat();
        let mut cells = row.into_iter().map(Option::unwrap_or_default);
        Ok((cells.next().and_then(|count| count.parse().ok()).unwrap_or(0), cells.next().unwrap_or_default()))
    }

    /// Creates the target's missing tables like the model.
    pub async fn create_missing(&mut self, cluster: &Cluster) -> Result<()> {
        let missing = self.missing();
        if missing.is_empty() {
            return Ok(());
        }
        let model = &self.sites[self.model].table;
        let shown = cluster.texts(model, &format!("SHOW CREATE TABLE {}", model.qualified)).await?.concat();
        let shown = shown.into_iter().nth(1).flatten().unwrap_or_default();
        let body = shown.strip_prefix("CREATE TABLE ").and_then(|rest| rest.split_once(" (\n"));
        let (_, body) = body.ok_or_else(|| failure(format!("{} is not a base table", model.qualified)))?;
        for site in missing {
            let table = &self.sites[site].table;
            let create = format!("CREATE TABLE IF NOT EXISTS {} (\n{body}", table.qualified);
            cluster.connect(table).await?.execute(create).await?;
            self.sites[site].exists = true;
        }
        Ok(())
    }
}

/// A value of the key column as the text that it is placed by, before any trimming.
pub(super) fn printed_key(column: &ColumnInfo, value: &str) -> String {
    let printed = match column.kind {
        kind if kind.is_timestamp() => {
            format!("IFNULL(CONVERT_TZ({value}, '+00:00', @@global.time_zone), {value})")
        }
        ColumnKind::Text { .. } | ColumnKind::Members => format!("CONVERT({value} USING utf8mb4)"),
        _ => value.to_owned(),
    };
    if column.is_nullable { format!("IFNULL({printed}, 'NULL')") } else { printed }
}
