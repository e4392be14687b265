//! SQL text through the scanner, in a dialect that its length picks, and then the parser and planner.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use mycat_rs::catalog::{Definition, PhysicalTable, TableInfo, no_such_table};
use mycat_rs::config::Config;
use mycat_rs::plan::{Action, Plan, Stop, Tables};
use mycat_rs::sql::literal::{Literal, put_string};
use mycat_rs::sql::tree::TableName;
use mycat_rs::sql::{self, Charset, Dialect, Scan};

pub const SHOP: &str = "tests/sql/conf";

/// The tables of the SQL cases.
pub struct Shop(HashMap<String, Arc<TableInfo>>);

impl Shop {
    pub fn new() -> Self {
        let config = Config::load(Path::new(SHOP)).unwrap().config;
        let (schema, setup) = (&config.schemas[0], std::fs::read_to_string("tests/sql/setup.sql").unwrap());
        let table = |text: &str| {
            let (name, body) = text.split_once(" (")?;
            let table = schema.tables.get(name)?;
            let (shards, definition) = (PhysicalTable::all_of(&config, table, name), definition(body));
            Some((name.to_owned(), Arc::new(TableInfo::new(schema, table.clone(), shards, definition, true))))
        };
        Self(setup.split("CREATE TABLE ").filter_map(table).collect())
    }
}

/// Near enough to what a server lists: the first column is the primary key.
fn definition(body: &str) -> Definition {
    let column = |text: &str| {
        let mut words = text.split_whitespace();
        let name = words.next().filter(|name| name.starts_with(char::is_lowercase))?;
        let kind = words.next()?.to_lowercase();
        let collation = kind.contains("char").then(|| "utf8mb4_general_ci".to_owned());
        Some(vec![Some(name.to_owned()), Some(kind), collation, Some("YES".to_owned())])
    };
    let columns: Vec<_> = body.split(',').take_while(|text| !text.contains(';')).filter_map(column).collect();
    let key = vec![None, Some("0".to_owned()), None, None, columns[0][0].clone()];
    Definition::from_listings(&columns, &[key], |row, at| row.get(at).cloned().flatten()).unwrap()
}

impl Tables for &Shop {
    fn table(&mut self, name: &TableName) -> Result<Arc<TableInfo>, Stop> {
        self.0.get(&name.name).cloned().ok_or_else(|| no_such_table("SHOP", &name.name).into())
    }
}

pub fn check(mut shop: &Shop, text: &[u8]) {
    let charset = Charset::named(["utf8mb4", "utf8mb4", "latin1", "gbk", "sjis"][text.len() % 5]).unwrap();
    let mode = ["", "NO_BACKSLASH_ESCAPES", "ANSI_QUOTES,PIPES_AS_CONCAT"][text.len() % 3];
    let dialect =
        Dialect { charset, is_mariadb: text.len() % 2 == 1, ..Dialect::default() }.with_sql_mode(mode);

    let mut quoted = Vec::new();
    put_string(text, &dialect, &mut quoted);
    let string = Literal::String { bytes: text.into(), charset: Some(charset) };
    assert_eq!(Literal::read(&quoted, &dialect), Some(string));
    Literal::read(text, &dialect);

    let text = sql::split_hint(text).map_or(text, |(_, rest)| rest);
    let (mut scan, Some(flat)) = (Scan::default(), sql::flatten_comments(text, &dialect)) else { return };
    let source = scan.run(&flat, &dialect, 0);
    assert!(source.tokens.iter().flat_map(|token| [token.start, token.end]).is_sorted());
    if source.has_invalid_token || source.has_code_comment {
        return;
    }
    let _ = sql::translate(source.span_text(source.all()), &dialect, &Dialect::default());
    if let Ok(plan) = Plan::new(&source, &mut shop)
        && let Action::Read(read) = &plan.action
    {
        let _ = plan.spread(&read.spread, &source);
    }
}
