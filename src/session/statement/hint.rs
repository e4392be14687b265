//! Mycat's hints, which choose the nodes or the schema for a statement.

use futures_util::future::BoxFuture;

use super::Interpreter;
use crate::backend::Reads;
use crate::config::NodeId;
use crate::execute::{Client, Collected, Mode, Sink, access_denied, schema_for};
use crate::sql::{self, Cursor, Hint, Scanned};
use crate::wire::{Cells, Column, Completion, ErrorKind, Result, SqlError};

/// Cross-shard joins need no plug-in, so this one is accepted and has nothing to do.
const SHARE_JOIN: &[u8] = b"ShareJoin";

/// Makes one result of the results of several nodes.
struct Concatenation<'a> {
    sink: &'a mut dyn Sink,
    has_columns: bool,
}

impl Sink for Concatenation<'_> {
    fn columns(&mut self, columns: &mut dyn ExactSizeIterator<Item = Column<'_>>) -> Result<()> {
        if std::mem::replace(&mut self.has_columns, true) { Ok(()) } else { self.sink.columns(columns) }
    }

    fn row(&mut self, row: &[u8]) -> Result<bool> {
        self.sink.row(row)
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<()>> {
        self.sink.flush()
    }

    fn client(&mut self) -> Option<&mut dyn Client> {
        self.sink.client()
    }
}

impl Interpreter {
    /// Like [`Interpreter::run_again`], for text that may start with a hint.
    pub(super) fn run_with_hint<'a>(
        &'a mut self,
        sql: &'a [u8],
        mode: Mode,
        sink: &'a mut dyn Sink,
    ) -> BoxFuture<'a, Result<Completion>> {
        let Some((hint, rest)) = sql::split_hint(sql) else { return self.run_again(sql, mode, sink) };
        Box::pin(async move {
            let (mut scan, dialect) = (sql::Scan::default(), self.executor.state.variables.dialect);
            self.run_hinted(&hint, &scan.run(rest, &dialect, 0), mode, sink).await
        })
    }

    pub(super) async fn run_hinted(
        &mut self,
        hint: &Hint<'_>,
        source: &Scanned<'_>,
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let (sql, value) = (source.span_text(source.all()), source.dialect.charset.decode(hint.value));
        let nodes = match hint.name.as_str() {
            "datanode" => vec![self.node_named(&value)?],
            "sql" => self.nodes_for(hint.value).await?,
            "schema" => {
                let state = &mut self.executor.state;
                let own = state.schema.replace(schema_for(&self.executor.engine, &state.user, &value)?);
                let outcome = self.run_again(sql, mode, sink).await;
                self.executor.state.schema = own;
                return outcome;
            }
            "db_type" => {
                self.executor.state.hinted_reads = Some(match value.to_lowercase().as_str() {
                    "master" => Reads::Writer,
                    "slave" => Reads::Replica,
                    "balanced" => Reads::Balanced,
                    _ => {
                        return Err(SqlError::new(
                            ErrorKind::ER_PARSE_ERROR,
                            "The hint db_type is master or slave",
                        ));
                    }
                });
                let outcome = self.run_again(sql, mode, sink).await;
                self.executor.state.hinted_reads = None;
                return outcome;
            }
            "catlet" if hint.value.ends_with(SHARE_JOIN) => return self.run_again(sql, mode, sink).await,
            "catlet" => return Err(SqlError::unsupported(format_args!("the Java plug-in {value}"))),
            _ => {
                let message = "A hint is written /*!mycat:type=value*/, with the type datanode, sql, schema, db_type or catlet";
                return Err(SqlError::new(ErrorKind::ER_PARSE_ERROR, message));
            }
        };
        let is_atomic = nodes.len() > 1
            && Cursor::new(source).sees_any(&["insert", "replace", "update", "delete", "call"]);
        if !is_atomic {
            return self.run_on_nodes(&nodes, sql, mode, sink).await;
        }
        self.executor.join_transaction();
        self.executor.begin_atomic();
        let outcome = self.run_on_nodes(&nodes, sql, mode, sink).await;
        self.executor.links.end_statement(outcome).await
    }

    /// A node of one of the user's schemas.
    pub(super) fn node_named(&self, name: &str) -> Result<NodeId> {
        let (config, user) = (&self.executor.engine.config, &self.executor.state.user);
        let is_usable = |node: &NodeId| {
            user.schemas
                .iter()
                .filter_map(|schema| config.schema(schema))
                .any(|schema| schema.nodes.contains(node))
        };
        config.node_named(name).filter(is_usable).ok_or_else(|| access_denied(user, name))
    }

    /// The nodes that a statement would go to.
    async fn nodes_for(&mut self, sql: &[u8]) -> Result<Vec<NodeId>> {
        let mut steps = Collected::default();
        self.executor.run_sql(sql, Mode { explains: true, ..Mode::default() }, &mut steps).await?;
        let node = |row: &Vec<u8>| {
            self.executor.engine.config.node_named(str::from_utf8(Cells::of(row).nth(1)??).ok()?)
        };
        let mut nodes: Vec<NodeId> = steps.rows.iter().filter_map(node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        Ok(nodes)
    }

    /// Runs a statement on the physical tables of each node in turn.
    pub(super) async fn run_on_nodes(
        &mut self,
        nodes: &[NodeId],
        sql: &[u8],
        mode: Mode,
        sink: &mut dyn Sink,
    ) -> Result<Completion> {
        let (mut total, mut sink) = (Completion::default(), Concatenation { sink, has_columns: false });
        for &node in nodes {
            let state = &mut self.executor.state;
            let view = self.executor.engine.node_view(state.home_schema(), node);
            let own = (state.schema.replace(view), state.hinted_node.replace(node));
            let outcome = self.run_again(sql, mode, &mut sink).await;
            (self.executor.state.schema, self.executor.state.hinted_node) = own;
            total = outcome.map(|completion| Completion {
                affected: total.affected + completion.affected,
                ..completion
            })?;
        }
        Ok(total)
    }
}
