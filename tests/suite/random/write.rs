//! Writes whose outcome is determined: each row gets one new value, whatever the order of the rows.

use super::query::{Generator, Rows, Scope, Statement, Wanted};
use super::schema::{Kind, TABLES, Table, declaration};
use crate::support::Flavour;

impl Generator {
    /// A statement, and the table that it writes.
    pub fn write(&self) -> (Statement, &'static Table) {
        let table = &TABLES[self.dice.below(TABLES.len())];
        let sql = match self.dice.below(12) {
            0..3 => self.update(table),
            3 | 4 => self.joined_update(table),
            5 | 6 => format!("DELETE FROM {}{}", table.name, self.chosen_rows(table)),
            7 => {
                let rows = self.joined_to(table);
                format!("DELETE x FROM {}{}", rows.sql, rows.filter())
            }
            8 | 9 => self.insert_selected(table),
            _ => self.insert(table),
        };
        (self.statement(sql, false), table)
    }

    /// WHERE, and perhaps a LIMIT in a total order.
    fn chosen_rows(&self, table: &Table) -> String {
        let (dice, scope) = (&self.dice, Scope::of_table(table, table.name));
        let filter = format!(" WHERE {}", self.condition(&scope, dice.below(2)));
        // MariaDB itself garbles the keys of an ordered UPDATE whose subquery reads the same table.
        let reads_itself = filter.contains(&format!("{} t", table.name));
        match &scope.identity {
            Some(identity) if !reads_itself && dice.percent(30) => {
                let lead = format!("{}{}", self.any_column(&scope).sql, dice.maybe(50, " DESC"));
                format!("{filter} ORDER BY {lead}, {} LIMIT {}", identity.join(", "), dice.below(5))
            }
            _ => filter,
        }
    }

    /// A column that no key or placement depends on.
    fn plain_column(&self, table: &Table) -> &'static str {
        let is_plain =
            |name: &&str| !table.primary_key.contains(name) && ![table.placed_by, "code"].contains(name);
        self.dice.pick(&table.columns.iter().copied().filter(is_plain).collect::<Vec<_>>())
    }

    /// Text never comes from a group, which could hand on any of its spellings.
    fn new_value(&self, table: &Table, column: &str, scope: &Scope) -> String {
        let kind = declaration(column).0;
        match self.column(scope, kind).filter(|_| self.dice.percent(70)) {
            Some(_) if kind.is_number() && self.dice.percent(25) => self.scalar_subquery(scope, kind, 0),
            Some(_) => self.value(scope, kind, 0).sql,
            None => table.value(column, &self.dice),
        }
    }

    /// Unique keys hold within a node, so a new text key is never another spelling of an old one.
    fn new_key(&self, table: &Table, alias: &str) -> String {
        let (dice, key) = (&self.dice, table.placed_by);
        match (key, declaration(key).0) {
            _ if dice.percent(10) => format!("{alias}.{key}"),
            ("word" | "tag", _) => format!("CONCAT('n', {alias}.{key})"),
            ("head" | "code", _) | (_, Kind::Date) => table.value(key, dice),
            _ if dice.percent(35) => table.value(key, dice),
            _ => format!("{alias}.{key} + {}", 100 + dice.below(4)),
        }
    }

    fn update(&self, table: &Table) -> String {
        let (dice, scope) = (&self.dice, Scope::of_table(table, table.name));
        let mut assignments = dice.some(3, || {
            let column = self.plain_column(table);
            format!("{column} = {}", self.new_value(table, column, &scope))
        });
        if dice.percent(40) {
            let key = format!("{} = {}", table.placed_by, self.new_key(table, table.name));
            assignments.insert(dice.below(assignments.len() + 1), key);
        }
        let rows = self.chosen_rows(table);
        let has_limit = rows.rsplit(' ').nth(1) == Some("LIMIT") && !rows.ends_with(')');
        // MySQL may run it as a join, and what an assignment then reads depends on the plan.
        let may_be_join = self.flavour == Flavour::MySql && rows.contains("SELECT") && !has_limit;
        if may_be_join {
            assignments.truncate(1);
        }
        // Which of two clashing rows IGNORE skips depends on their order.
        let ignore = dice.maybe(if has_limit { 40 } else { 0 }, "IGNORE ");
        format!("UPDATE {ignore}{} SET {}{rows}", table.name, assignments.join(", "))
    }

    /// The table, as `x`, joined with others.
    fn joined_to(&self, table: &Table) -> Rows {
        let own = Rows {
            sql: format!("{} x", table.name),
            scope: Scope::of_table(table, "x"),
            conditions: Vec::new(),
        };
        let mut rows = self.join(own, self.dice.below(2));
        rows.conditions.extend(self.dice.percent(60).then(|| self.condition(&rows.scope, 0)));
        rows
    }

    fn joined_update(&self, table: &Table) -> String {
        let (dice, column, own) = (&self.dice, self.plain_column(table), Scope::of_table(table, "x"));
        let (kind, other) = (declaration(column).0, &TABLES[dice.below(TABLES.len())]);
        let theirs = Scope::of_table(other, "y");
        if other.primary_key == ["id"]
            && other.name != table.name
            && let Some(source) = self.column(&theirs, kind)
        {
            let link = self.value(&own, Kind::Integer, 0).sql;
            let join = format!("{}JOIN {} y ON y.id = {link}", dice.maybe(30, "LEFT "), other.name);
            let filter = self.condition(&own.with(&theirs), 0);
            return format!("UPDATE {} x {join} SET x.{column} = {} WHERE {filter}", table.name, source.sql);
        }
        let rows = self.joined_to(table);
        let assignment = match dice.percent(25) {
            true => format!("{} = {}", table.placed_by, self.new_key(table, "x")),
            false => format!("{column} = {}", self.new_value(table, column, &own)),
        };
        format!("UPDATE {} SET x.{assignment}{}", rows.sql, rows.filter())
    }

    /// `heads.code` is left out, since it is unique across nodes.
    fn inserted_columns(table: &Table) -> Vec<&'static str> {
        table.columns.iter().copied().filter(|&name| (table.name, name) != ("heads", "code")).collect()
    }

    fn insert(&self, table: &Table) -> String {
        let (dice, columns) = (&self.dice, Self::inserted_columns(table));
        let value = |&column: &&str| match (table.name, column) {
            ("words", "word") => dice.pick(&["'a'", "'B'", "'z'", "'new'", "'other'"]).to_owned(),
            ("uses", "id") => (100 + dice.below(1_000_000)).to_string(),
            _ => table.value(column, dice),
        };
        let rows = dice.some(5, || format!("({})", columns.iter().map(value).collect::<Vec<_>>().join(", ")));
        self.with_conflict_rule(table, &columns, format!("VALUES {}", rows.join(", ")))
    }

    fn insert_selected(&self, table: &Table) -> String {
        let (dice, columns) = (&self.dice, Self::inserted_columns(table));
        if table.placed_by != "id" && !table.primary_key.is_empty() {
            return self.insert(table);
        }
        let columns: Vec<&str> = columns.into_iter().filter(|name| declaration(name).0.is_number()).collect();
        let kinds: Vec<Kind> = columns.iter().map(|name| declaration(name).0).collect();
        let (query, _) =
            self.query(Wanted { kinds: Some(&kinds), depth: dice.below(2), ..Wanted::default() }, false);
        let order: Vec<String> = (1..=kinds.len()).map(|position| position.to_string()).collect();
        let rows =
            format!("SELECT * FROM ({query}) s WHERE c0 IS NOT NULL ORDER BY {} LIMIT 30", order.join(", "));
        self.with_conflict_rule(table, &columns, rows)
    }

    fn with_conflict_rule(&self, table: &Table, columns: &[&str], rows: String) -> String {
        let dice = &self.dice;
        let into = format!("INTO {} ({}) {rows}", table.name, columns.join(", "));
        let (column, scope) = (self.plain_column(table), Scope::of_table(table, table.name));
        match dice.below(8) {
            0 | 1 => format!("INSERT {into}"),
            2 => format!("INSERT IGNORE {into}"),
            3 => format!("REPLACE {into}"),
            4 => format!("INSERT {into} ON DUPLICATE KEY UPDATE {column} = VALUES({column})"),
            5 => format!(
                "INSERT {into} ON DUPLICATE KEY UPDATE {} = {}",
                table.placed_by,
                self.new_key(table, table.name)
            ),
            _ => {
                let kind = declaration(column).0;
                format!(
                    "INSERT {into} ON DUPLICATE KEY UPDATE {column} = {}",
                    self.value(&scope, kind, 0).sql
                )
            }
        }
    }
}
