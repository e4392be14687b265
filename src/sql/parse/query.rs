//! SELECT, set operations and common table expressions.

use super::Parser;
use crate::sql::tree::{
    Body, CommonTable, Expr, ExprKind, From, Item, Limit, OrderItem, Query, Select, Tail, With,
};
use crate::sql::{Kind, Span};
use crate::wire::{Result, SqlError};

const SET_OPERATORS: [&str; 3] = ["union", "intersect", "except"];
const SELECT_OPTIONS: [&str; 11] = [
    "all",
    "distinct",
    "distinctrow",
    "high_priority",
    "straight_join",
    "sql_small_result",
    "sql_big_result",
    "sql_buffer_result",
    "sql_cache",
    "sql_no_cache",
    "sql_calc_found_rows",
];

impl Parser<'_> {
    /// Whether a query starts here, inside a parenthesis that could also hold an expression or tables.
    pub(super) fn sees_query(&self) -> bool {
        let mut ahead = self.cursor;
        let mut opened = 0;
        while opened <= super::MAX_NESTING && ahead.eat("(") {
            opened += 1;
        }
        let is_constructor =
            ahead.sees("values row") || ahead.sees("values (") && self.starts_constructor(ahead.at);
        // `((SELECT 1) + 1)` starts like a query too: what follows each `)` decides.
        (ahead.sees_any(&["select", "with", "table"]) || is_constructor)
            && (0..opened).all(|_| {
                ahead.skip_until(&[]);
                ahead.eat(")") && (ahead.sees_any(&[")", "order", "limit"]) || ahead.sees_any(&SET_OPERATORS))
            })
    }

    /// MariaDB's `VALUES (1), (2)`, as opposed to the function `VALUES(column)`.
    fn starts_constructor(&self, at: usize) -> bool {
        let mut first = Parser { cursor: self.cursor, depth: 0 };
        first.at = at + 2;
        !first.sees_identifier() || first.sees_call() || first.sees_any(&["null", "true", "false"])
    }

    pub(super) fn query(&mut self) -> Result<Query> {
        self.nested(|parser| {
            let with = parser.with()?;
            parser.query_after(with)
        })
    }

    pub(super) fn with(&mut self) -> Result<With> {
        let start = self.at;
        if !self.eat("with") {
            return Ok(With { span: self.since(start), ..With::default() });
        }
        let is_recursive = self.eat("recursive");
        let tables = self.comma_list(|parser| {
            let (start, name) = (parser.at, parser.name()?);
            let columns = if parser.sees("(") { Some(parser.name_list()?) } else { None };
            parser.expect("as (")?;
            let query = *parser.closed_query()?;
            if parser.eat("cycle") {
                parser.list(|cursor| cursor.name())?;
                parser.expect("restrict")?;
            }
            Ok(CommonTable { span: parser.since(start), name, columns, query })
        })?;
        Ok(With { span: self.since(start), is_recursive, tables })
    }

    pub(super) fn query_after(&mut self, with: With) -> Result<Query> {
        let (start, mut into) = (self.at, None);
        let mut body = self.query_primary(&mut into)?;
        if self.sees_any(&SET_OPERATORS) {
            let mut operands = vec![self.operand_query(start, body)];
            while self.eat_any(&SET_OPERATORS).is_some() {
                self.eat_any(&["all", "distinct"]);
                let (start, body) = (self.at, self.query_primary(&mut into)?);
                operands.push(self.operand_query(start, body));
            }
            body = Body::Compound(operands);
        }
        let tail = self.tail(into)?;
        Ok(Query { span: self.since(with.span.start), with, body, tail })
    }

    fn operand_query(&self, start: usize, body: Body) -> Query {
        let (before, after) = (Span::new(start, start), self.since(self.at));
        let tail = Tail { order_span: after, limit_span: after, lock: after, ..Tail::default() };
        Query { span: self.since(start), with: With { span: before, ..With::default() }, body, tail }
    }

    fn query_primary(&mut self, into: &mut Option<Span>) -> Result<Body> {
        let start = self.at;
        if self.eat("(") {
            Ok(Body::Compound(vec![*self.closed_query()?]))
        } else if self.eat("values") {
            self.comma_list(Self::expression).map(Body::Values)
        } else if self.eat("table") {
            let span = self.since(start);
            let star = Item { span, expr: self.node(start, ExprKind::Star(None), Vec::new()), alias: None };
            let from = Some(From::Source(self.named_table()?));
            let select = Select { is_table_statement: true, items: vec![star], from, ..Select::default() };
            Ok(Body::Select(Box::new(Select { span: self.since(start), items_span: span, ..select })))
        } else {
            self.select(into).map(|select| Body::Select(Box::new(select)))
        }
    }

    fn select(&mut self, into: &mut Option<Span>) -> Result<Select> {
        let (start, mut select) = (self.at, Select::default());
        self.expect("select")?;
        while let Some(option) = self.eat_any(&SELECT_OPTIONS) {
            match option {
                "distinct" | "distinctrow" => select.is_distinct = true,
                "sql_calc_found_rows" => select.calc_found_rows = Some(self.at - 1),
                "sql_no_cache" => select.no_cache = true,
                _ => {}
            }
        }
        let items_start = self.at;
        select.items = self.items()?;
        select.items_span = self.since(items_start);
        self.variable_targets(into)?;
        let rows_start = self.at;
        if !self.eat("from dual") && self.eat("from") {
            select.from = Some(self.table_references()?);
        }
        select.filter = self.condition("where")?;
        select.rows_span = self.since(rows_start);
        if self.eat("group by") {
            select.has_rollup = self.sees_any(&["rollup (", "cube ("]);
            select.group = self.order_items()?;
            select.has_rollup |= self.eat("with rollup");
        }
        select.having = self.condition("having")?;
        if self.eat("window") {
            let windows = self.comma_list(|parser| {
                parser.name()?;
                parser.expect("as")?;
                parser.window()
            });
            select.windows = windows?.into_iter().flatten().collect();
        }
        select.span = self.since(start);
        Ok(select)
    }

    pub(super) fn items(&mut self) -> Result<Vec<Item>> {
        self.comma_list(|parser| {
            let start = parser.at;
            let expr = match parser.eat("*") {
                true => parser.node(start, ExprKind::Star(None), Vec::new()),
                false => parser.expression()?,
            };
            let alias = parser.alias()?;
            Ok(Item { span: parser.since(start), expr, alias })
        })
    }

    pub(super) fn condition(&mut self, keyword: &str) -> Result<Option<Expr>> {
        if self.eat(keyword) { self.expression().map(Some) } else { Ok(None) }
    }

    pub(super) fn order_items(&mut self) -> Result<Vec<OrderItem>> {
        self.comma_list(|parser| {
            let expr = parser.expression()?;
            Ok(OrderItem { expr, is_descending: parser.eat_any(&["asc", "desc"]) == Some("desc") })
        })
    }

    fn variable_targets(&mut self, into: &mut Option<Span>) -> Result<()> {
        let start = self.at;
        if self.sees_any(&["into outfile", "into dumpfile"]) {
            return Err(SqlError::unsupported("writing files on a backend"));
        }
        if self.eat("into") {
            self.list(|cursor| cursor.take(&[Kind::UserVariable]))?;
            *into = Some(self.since(start));
        }
        Ok(())
    }

    pub(super) fn tail(&mut self, into: Option<Span>) -> Result<Tail> {
        let (start, mut tail) = (self.at, Tail { into, ..Tail::default() });
        if self.eat("order by") {
            tail.order = self.order_items()?;
        }
        tail.order_span = self.since(start);
        tail.limit = self.limit()?;
        tail.limit_span = self.since(tail.order_span.end);
        self.variable_targets(&mut tail.into)?;
        let lock_start = self.at;
        while self.eat_any(&["for update", "for share", "lock in share mode"]).is_some() {
            if self.eat("of") {
                self.list(|cursor| cursor.table_name())?;
            }
            if self.eat_any(&["nowait", "skip locked", "wait"]) == Some("wait") {
                self.take(&[Kind::Integer, Kind::Decimal])?;
            }
        }
        tail.lock = self.since(lock_start);
        self.variable_targets(&mut tail.into)?;
        Ok(tail)
    }

    fn limit(&mut self) -> Result<Option<Limit>> {
        let number = |parser: &mut Self| parser.take(&[Kind::Integer, Kind::Parameter]);
        let mut limit = None;
        if self.eat("limit") && !self.sees("rows examined") {
            let first = number(self)?;
            limit = Some(match self.eat_any(&[",", "offset"]) {
                Some(",") => Limit::Rows { offset: Some(first), count: number(self)? },
                Some(_) => Limit::Rows { offset: Some(number(self)?), count: first },
                None => Limit::Rows { offset: None, count: first },
            });
        }
        if self.eat_any(&["rows examined", "offset"]).is_some() {
            number(self)?;
            self.eat_any(&["rows", "row"]);
            limit = Some(Limit::Other);
        }
        if self.eat_any(&["fetch first", "fetch next"]).is_some() {
            number(self).ok();
            self.eat_any(&["rows", "row"]);
            self.eat_any(&["only", "with ties"]);
            limit = Some(Limit::Other);
        }
        Ok(limit)
    }
}
