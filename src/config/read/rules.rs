//! `rule.xml`, and the binding of its functions to tables.

use std::collections::HashMap;
use std::sync::Arc;

use super::functions::{self, Definition};
use super::map_files;
use super::names::Named;
use super::release::Release;
use super::tables::unquoted;
use crate::config::Placement;
use crate::config::folder::{Element, Folder, Settings, Value};
use crate::partition::{Algorithm, Function, initial_crc32_map};

pub(super) struct Rules<'f> {
    folder: &'f Folder,
    functions: Named<Definition>,
    rules: Named<Rule>,
    /// By function index and list of shards, so that like tables share one.
    bound: HashMap<(usize, Vec<usize>), Arc<Function>>,
}

struct Rule {
    column: String,
    function: usize,
}

pub(super) fn read(folder: &Folder, release: Release) -> Rules<'_> {
    // A folder without sharded tables needs no rules.
    let is_absent = matches!(folder.dir.join("rule.xml").try_exists(), Ok(false));
    let root = if is_absent { None } else { folder.xml("rule") };
    let mut functions = Named::new("function", true);
    let mut rules = Named::new("<tableRule> in rule.xml named", is_absent || root.is_some());
    if let Some(root) = root {
        root.expect_children(&["tableRule", "function"]);
        for element in root.children("function") {
            let attributes = Settings::attributes(folder, element);
            if let (Some(name), class) = (attributes.required("name"), attributes.required("class")) {
                let definition = class.and_then(|class| functions::read(folder, element, &class, release));
                functions.define(name.text(), &name.at, definition);
            }
            attributes.finish(|_| false);
        }
        for element in root.children("tableRule") {
            let attributes = Settings::attributes(folder, element);
            if let Some(name) = attributes.required("name") {
                rules.define(name.text(), &name.at, rule(element, &functions));
            }
            attributes.finish(|_| false);
        }
    }
    Rules { folder, functions, rules, bound: HashMap::new() }
}

fn rule(table_rule: &Element, functions: &Named<Definition>) -> Option<Rule> {
    table_rule.expect_children(&["rule"]);
    let rule = only(table_rule, "rule")?;
    rule.expect_children(&["columns", "algorithm"]);
    let function = only(rule, "algorithm").and_then(|name| functions.resolve(name.text.trim(), &name.at));
    let columns = only(rule, "columns")?;
    let column = unquoted(columns.text.trim());
    if column.contains(char::REPLACEMENT_CHARACTER) {
        return columns
            .at
            .refuse("<columns> is not in the encoding that the file declares; save it as UTF-8");
    }
    if column.is_empty() || column.contains([',', '，']) {
        return columns.at.refuse(format!("<columns> is `{column}`, but a rule has one column; name one"));
    }
    Some(Rule { column, function: function? })
}

fn only<'e>(parent: &'e Element, name: &'e str) -> Option<&'e Element> {
    match parent.children(name).collect::<Vec<_>>()[..] {
        [child] => Some(child),
        _ => parent.at.refuse(format!("<{}> must hold exactly one <{name}>", parent.name)),
    }
}

impl Rules<'_> {
    /// `shard_of` is empty if the table's list of shards is faulty.
    pub fn placement(
        &mut self,
        name: &Value,
        schema: &str,
        table: &str,
        shard_of: &[usize],
    ) -> Option<Placement> {
        let rule = &self.rules.items()[self.rules.resolve(name.text(), &name.at)?];
        let listed = Some(shard_of.len()).filter(|listed| *listed > 0)?;
        let (algorithm, size) = match &self.functions.items()[rule.function] {
            Definition::Fixed { algorithm, size } => (Some(algorithm), *size),
            Definition::Crc32 { count } => (None, *count),
        };
        let size = size.unwrap_or(listed);
        if listed < size {
            return name.refuse(format!(
                "needs {size} shards, but the table lists {listed}; list more, or correct the function"
            ));
        } else if listed > size {
            name.warn(format!("is made for {size} shards, but the table lists {listed}"));
        }
        let bind = |algorithm| Arc::new(Function::new(algorithm, shard_of.to_vec()));
        let saved = || self.saved_slots(&format!("{}_{schema}_{table}.properties", name.text()), size);
        let function = match algorithm.is_none().then(saved).flatten() {
            Some(saved) => bind(Arc::new(saved)),
            None => {
                let initial = || Arc::new(Algorithm::Crc32(initial_crc32_map(size)));
                let shared = self.bound.entry((rule.function, shard_of.to_vec()));
                shared.or_insert_with(|| bind(algorithm.cloned().unwrap_or_else(initial))).clone()
            }
        };
        Some(Placement::Rule { column: rule.column.clone(), function })
    }

    /// A table's slot map in `ruledata/`. Mycat spells the table in upper case there.
    fn saved_slots(&self, file: &str, nodes: usize) -> Option<Algorithm> {
        let entries = match std::fs::read_dir(self.folder.dir.join("ruledata")) {
            Ok(entries) => entries,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return None,
            Err(error) => return self.folder.location("ruledata").refuse(format!("cannot be read: {error}")),
        };
        let mut names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let name = names.find(|name| name.to_lowercase() == file.to_lowercase())?;
        Some(Algorithm::Crc32(map_files::slots(&self.folder.optional(&format!("ruledata/{name}"))?, nodes)))
    }
}
