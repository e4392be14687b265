//! The `<table>` and `<childTable>` elements of one schema.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use jiff::ToSpan;
use jiff::civil::Date;

use super::names::Named;
use super::nodes::Nodes;
use super::rules::Rules;
use crate::config::folder::{Element, Folder, Settings, Value};
use crate::config::{Placement, Shard, Table};

const MAX_SUFFIXES: i16 = 10_000;

pub(super) struct Tables<'a, 'f> {
    pub folder: &'a Folder,
    pub schema: &'a str,
    pub nodes: &'a Nodes,
    pub rules: &'a mut Rules<'f>,
    /// By lower-case name.
    pub found: Named<Arc<Table>>,
}

impl Tables<'_, '_> {
    pub fn read(&mut self, element: &Element) {
        let attributes = Settings::attributes(self.folder, element);
        let names = names(&attributes).unwrap_or_default();
        let rule = attributes.get("rule");
        let is_global = attributes.choice("type", &[("global", true), ("default", false)]).unwrap_or(false);
        let rule_required = attributes.flag("ruleRequired").unwrap_or(false);
        // A faulty list leaves no shards, and the rest is still checked.
        let (shards, shard_of) = self.shards(&attributes, rule.is_some() && !is_global).unwrap_or_default();
        if rule_required && rule.is_none() {
            element
                .at
                .fault("ruleRequired is true, but the table has no rule; add one, or remove ruleRequired");
        }
        if names.len() > 1 && element.children("childTable").next().is_some() {
            return element.at.fault("a <childTable> needs one parent; give each name its own <table>");
        }
        for name in &names {
            let placement = match &rule {
                Some(rule) if !is_global => self.rules.placement(rule, self.schema, name, &shard_of),
                Some(rule) => {
                    rule.warn("is ignored, since the table is global; remove one or the other");
                    Some(Placement::Global)
                }
                None if is_global => Some(Placement::Global),
                None if shards.len() > 1 => {
                    element.at.warn(format!(
                        "table `{name}` has several dataNodes and no rule, so each holds every row; \
                         add a rule, or say type=\"global\""
                    ));
                    Some(Placement::Global)
                }
                None => None,
            };
            let table = table(&attributes, name, shards.clone(), placement.unwrap_or(Placement::Single));
            self.add(element, Table { rule_required: rule_required && !is_global, ..table });
        }
        if !names.is_empty() {
            attributes.ignore(&["splitTableNames", "fetchStoreNodeByJdbc"]);
            attributes.finish(is_vital);
        }
    }

    /// The distinct shards, and which of them each position of the written list means.
    fn shards(&self, attributes: &Settings, has_rule: bool) -> Option<(Vec<Shard>, Vec<usize>)> {
        let sub_tables = attributes.get("subTables");
        let nodes = self.nodes.several(&attributes.required("dataNode")?)?;
        Some(match (sub_tables, &nodes[..]) {
            (None, _) => distinct(nodes, |node| Shard { node, sub_table: None }),
            (Some(list), _) if !has_rule => return list.refuse("needs a rule to choose among them; add one"),
            (Some(list), &[node]) => {
                distinct(list.names()?, |name| Shard { node, sub_table: Some(unquoted(&name)) })
            }
            (Some(list), _) => return list.refuse("must be on one dataNode; list only one"),
        })
    }

    fn add(&mut self, element: &Element, table: Table) {
        element.expect_children(&["childTable"]);
        let table = Arc::new(table);
        self.found.define(&table.name.to_lowercase(), &element.at, Some(table.clone()));
        for child in element.children("childTable") {
            if let Some(table) = self.child(child, &table) {
                self.add(child, table);
            }
        }
    }

    fn child(&self, element: &Element, parent: &Arc<Table>) -> Option<Table> {
        let attributes = Settings::attributes(self.folder, element);
        let [name, join_key, parent_key] = ["name", "joinKey", "parentKey"]
            .map(|name| attributes.required(name).map(|value| unquoted(value.text())).unwrap_or_default());
        let (shards, _) =
            distinct(parent.shards.iter().map(|shard| shard.node), |node| Shard { node, sub_table: None });
        let has_sub_tables = parent.shards.iter().any(|shard| shard.sub_table.is_some());
        let placement = match parent.placement {
            Placement::Global if shards.len() > 1 => {
                return element.at.refuse(format!(
                    "childTable `{name}` cannot follow `{}`, whose rows are on every node; make it a <table>",
                    parent.name
                ));
            }
            Placement::Rule { .. } | Placement::Child { .. } if !has_sub_tables => {
                Placement::Child { parent: parent.clone(), join_key, parent_key }
            }
            _ => Placement::Single,
        };
        let table = table(&attributes, &name, shards, placement);
        attributes.finish(is_vital);
        Some(Table { exact_keys: attributes.flag("exactKeys").unwrap_or(parent.exact_keys), ..table })
    }
}

fn is_vital(attribute: &str) -> bool {
    ["rule", "type", "subTables", "nameSuffix", "autoIncrement"].contains(&attribute)
}

/// A table with the attributes that `<table>` and `<childTable>` share.
fn table(attributes: &Settings, name: &str, shards: Vec<Shard>, placement: Placement) -> Table {
    let primary_key = attributes.text("primaryKey").map(|column| unquoted(&column));
    let auto_increment = attributes.get("autoIncrement").filter(|value| value.flag() == Some(true));
    if let (Some(value), None) = (&auto_increment, &primary_key) {
        value.warn("is ignored, since the table has no primaryKey; name the column that takes the ids");
    }
    Table {
        name: name.to_owned(),
        shards,
        placement,
        auto_increment: auto_increment.is_some() && primary_key.is_some(),
        primary_key,
        need_add_limit: attributes.flag("needAddLimit").unwrap_or(true),
        rule_required: false,
        exact_keys: attributes.flag("exactKeys").unwrap_or(false),
        is_in_transit: false,
        is_scattered: false,
    }
}

fn distinct<T: Clone + Eq + Hash>(
    list: impl IntoIterator<Item = T>,
    shard: impl Fn(T) -> Shard,
) -> (Vec<Shard>, Vec<usize>) {
    let (mut shards, mut indexes) = (Vec::new(), HashMap::new());
    let index = |item: T| {
        *indexes.entry(item.clone()).or_insert_with(|| {
            shards.push(shard(item));
            shards.len() - 1
        })
    };
    let shard_of = list.into_iter().map(index).collect();
    (shards, shard_of)
}

pub(super) fn unquoted(name: &str) -> String {
    name.trim_matches('`').to_owned()
}

fn names(attributes: &Settings) -> Option<Vec<String>> {
    let suffixes = match attributes.get("nameSuffix") {
        None => vec![String::new()],
        Some(value) => suffixes(&value).or_else(|| {
            value.refuse(format!(
                "is not valid; write YYYYMMDD,year,month,day,n or YYYYMM,year,month,n, with n up to {MAX_SUFFIXES}"
            ))
        })?,
    };
    let stems = attributes.required("name")?.names()?;
    Some(stems.iter().flat_map(|stem| suffixes.iter().map(|suffix| unquoted(stem) + suffix)).collect())
}

fn suffixes(value: &Value) -> Option<Vec<String>> {
    let mut items = value.items();
    let kind = items.next()?.to_ascii_uppercase();
    let numbers: Vec<i16> = items.map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let date =
        |year, month: i16, day: i16| Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok();
    let (first, step, format, more) = match (kind.as_str(), &numbers[..]) {
        ("YYYYMMDD", &[year, month, day, more]) => (date(year, month, day)?, 1.day(), "%Y%m%d", more),
        // Mycat starts a month early.
        ("YYYYMM", &[year, month, more]) => {
            (date(year, month, 1)?.yesterday().ok()?, 1.month(), "%Y%m", more)
        }
        _ => return None,
    };
    let dates = first.series(step).take(usize::from(more.unsigned_abs()) + 1);
    (0..=MAX_SUFFIXES).contains(&more).then(|| dates.map(|date| date.strftime(format).to_string()).collect())
}
