//! `check --connect`. It changes nothing on the backends.

use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder};
use tokio::time::timeout;

use super::Tally;
use crate::backend::{Requirement, ServerInfo, grantee};
use crate::config::{Config, Endpoint, HostId, NodeId, Table};
use crate::sql::literal::quote_name;
use crate::wire::Result;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn run(config: &Config, tally: &mut Tally) {
    for (index, host) in config.hosts.iter().enumerate() {
        let writers = host.writers.iter().enumerate().flat_map(|(writer, servers)| {
            let replicas = servers.replicas.iter().map(|replica| (replica, false));
            [(&servers.endpoint, writer == host.current_writer)].into_iter().chain(replicas)
        });
        for (endpoint, is_current_writer) in writers {
            let name =
                format!("{} of dataHost {} ({}:{})", endpoint.label, host.name, endpoint.host, endpoint.port);
            let probed = match connect(endpoint).await {
                Ok(connection) => {
                    let mut probe = Probe { config, connection, tally, name: &name };
                    probe.server(HostId(index), is_current_writer).await
                }
                Err(cause) => {
                    tally.fault(format!("{name}: {cause}; check its url, user and password in schema.xml"));
                    continue;
                }
            };
            if let Err(error) = probed {
                tally.fault(format!("{name}: {}", error.text()));
            }
        }
    }
}

async fn connect(endpoint: &Endpoint) -> Result<Conn, String> {
    match timeout(CONNECT_TIMEOUT, Conn::new(OptsBuilder::from(endpoint))).await {
        Ok(Ok(connection)) => Ok(connection),
        Ok(Err(mysql_async::Error::Server(error))) => Err(error.message),
        Ok(Err(error)) => Err(anyhow::Error::from(error).root_cause().to_string()),
        Err(_) => Err(format!("no answer in {} seconds", CONNECT_TIMEOUT.as_secs())),
    }
}

struct Probe<'a> {
    config: &'a Config,
    connection: Conn,
    tally: &'a mut Tally,
    name: &'a str,
}

impl Probe<'_> {
    async fn server(&mut self, host: HostId, is_current_writer: bool) -> Result<()> {
        let info = ServerInfo::load(&mut self.connection).await?;
        println!("{}: version {}", self.name, info.version);
        let writing = [Requirement::FOR_PREPARING.as_slice(), &Requirement::FOR_DEADLOCKS].concat();
        if self.config.hosts_in_use().len() > 1 {
            self.expect(if is_current_writer { &writing } else { &[Requirement::DurableXa] }, &info).await?;
        }
        let account = grantee(&mut self.connection).await?;
        for (index, node) in self.config.nodes.iter().enumerate().filter(|(_, node)| node.host == host) {
            let database = quote_name(&node.database);
            match self.connection.query_drop(format!("USE {database}")).await {
                Ok(()) if is_current_writer => self.node(NodeId(index), &info).await?,
                Ok(()) => {}
                Err(mysql_async::Error::Server(error)) => self.tally.fault(format!(
                    "{}: dataNode {}: {}; run CREATE DATABASE IF NOT EXISTS {database} and GRANT ALL ON {database}.* TO {account}",
                    self.name, node.name, error.message
                )),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    async fn node(&mut self, node: NodeId, info: &ServerInfo) -> Result<()> {
        let database = &self.config.node(node).database;
        self.expect(
            &[Requirement::CreateTables(database), Requirement::CreateTemporaryTables(database)],
            info,
        )
        .await?;
        for schema in &self.config.schemas {
            for table in schema.tables.values().filter(|table| table.shards[0].node == node) {
                self.sharding_column(&schema.name, table).await?;
            }
        }
        Ok(())
    }

    async fn expect(&mut self, requirements: &[Requirement<'_>], info: &ServerInfo) -> Result<()> {
        for requirement in requirements {
            if let Some(advice) = requirement.advice(&mut self.connection, info).await? {
                self.tally.warn(format!("{}: {advice}", self.name));
            }
        }
        Ok(())
    }

    /// Looks at the table's first shard, in the current database, if it has been created.
    async fn sharding_column(&mut self, schema: &str, table: &Table) -> Result<()> {
        let Some(column) = table.placing_column() else {
            return Ok(());
        };
        let physical = table.name_on(&table.shards[0]);
        let query = "SELECT column_name, collation_name FROM information_schema.columns \
                     WHERE table_schema = DATABASE() AND table_name = ?";
        let columns: Vec<(String, Option<String>)> = self.connection.exec(query, (physical,)).await?;
        let name = format!("table {schema}.{}", table.name);
        match columns.iter().find(|(name, _)| name.to_lowercase() == column.to_lowercase()) {
            None if !columns.is_empty() => self.tally.fault(format!(
                "{name} has no column `{column}` to place its rows by; correct its rule or joinKey"
            )),
            Some((_, Some(collation)))
                if collation.ends_with("_ci") && !table.exact_keys && table.shards.len() > 1 =>
            {
                println!(
                    "{name}: its key `{column}` ignores letter case ({collation}), so some lookups ask every shard; \
                     if each key is always spelt one way, add exactKeys=\"true\""
                )
            }
            _ => {}
        }
        Ok(())
    }
}
