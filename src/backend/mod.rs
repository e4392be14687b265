//! The servers behind the proxy: connections, their pools, and the session state they carry.

mod balancer;
mod batch;
mod connection;
mod election;
mod heartbeat;
mod host;
mod info;
mod pool;
mod release;
mod replication;
mod requirements;
mod server;
mod settings;
mod sockets;
mod statements;
mod tls;

use std::sync::Arc;

pub use balancer::Reads;
pub use batch::Answer;
pub use connection::{Connection, Reply, Setup, Step};
pub use heartbeat::{Beat, HEARTBEAT_TIMEOUT, Health};
pub use host::Host;
pub use info::{Collation, ServerInfo, isolation_name, isolation_named};
pub use pool::{Lease, Pool, ServerKey};
pub use replication::Replication;
pub use requirements::{Requirement, grantee, lock_waits_table};
pub use server::Server;
pub use settings::Settings;

use crate::config::{Config, DataHost, HostId, NodeId};
use crate::sql::literal::quote_name;
use crate::wire::Result;

/// Every `dataHost` of one configuration.
pub struct Backends {
    config: Arc<Config>,
    hosts: Vec<Arc<Host>>,
}

impl Backends {
    /// Connects to nothing yet.
    pub fn new(config: &Arc<Config>) -> Self {
        let hosts =
            (0..config.hosts.len()).map(|index| Arc::new(Host::new(config, HostId(index), None))).collect();
        Self { config: config.clone(), hosts }
    }

    /// The backends of a reloaded configuration. Unchanged hosts keep their pools.
    pub fn successor(&self, config: &Arc<Config>) -> Self {
        // The saved writer changes with each switch, which the host itself has followed.
        let essence = |config: &Config, id| {
            let home = config.nodes.iter().find(|node| node.host == id).map(|node| node.database.clone());
            let host = DataHost { current_writer: 0, writer_epoch: 0, ..config.host(id).clone() };
            (home.filter(|_| host.writers.len() > 1), host, config.system.connection_wait)
        };
        let host = |id| match config.counterpart(id, &self.config) {
            Some(old) if essence(&self.config, old) == essence(config, id) => self.host(old).clone(),
            old => Arc::new(Host::new(config, id, old.map(|old| &**self.host(old)))),
        };
        Self { config: config.clone(), hosts: (0..config.hosts.len()).map(HostId).map(host).collect() }
    }

    pub fn has_same_hosts(&self, other: &Self) -> bool {
        self.hosts.iter().map(Arc::as_ptr).eq(other.hosts.iter().map(Arc::as_ptr))
    }

    /// Logs in to each writer whose address or account `earlier` does not have.
    pub async fn reach_additions(&self, earlier: &Self) -> Result<()> {
        let is_new = |new: &&Server| earlier.servers().all(|old| old.endpoint() != new.endpoint());
        let additions = self.hosts.iter().map(|host| host.writer()).filter(is_new);
        futures_util::future::try_join_all(additions.map(Server::info)).await.map(drop)
    }

    /// Closes the idle connections of the hosts that `next` does not share.
    pub fn close_unshared(&self, next: &Self) {
        let unshared =
            self.hosts.iter().filter(|host| !next.hosts.iter().any(|kept| Arc::ptr_eq(kept, host)));
        unshared
            .flat_map(|host| &host.servers)
            .for_each(|server| [&server.pool, &server.staging].iter().for_each(|pool| pool.close_idle()));
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.hosts.iter().flat_map(|host| &host.servers)
    }

    /// [`Server::unless_lost`], for the writer of a node.
    pub async fn unless_lost<T>(&self, node: NodeId, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.host(self.config.node(node).host).serving().await?.unless_lost(work).await
    }

    pub fn host(&self, id: HostId) -> &Arc<Host> {
        &self.hosts[id.0]
    }

    pub fn hosts(&self) -> impl Iterator<Item = (HostId, &Arc<Host>)> {
        self.hosts.iter().enumerate().map(|(index, host)| (HostId(index), host))
    }

    /// A connection for the proxy's own statements, with the node's database selected.
    pub async fn control(&self, node: NodeId) -> Result<mysql_async::Conn> {
        use mysql_async::prelude::Queryable;
        let node = self.config.node(node);
        let mut connection = self.host(node.host).control().await?;
        connection.query_drop(format!("USE {}", quote_name(&node.database))).await?;
        Ok(connection)
    }

    /// The facts of the first host that has told them, which set the dialect for clients.
    pub fn known_info(&self) -> Option<Arc<ServerInfo>> {
        self.hosts.iter().find_map(|host| host.known_info())
    }

    /// The same, asking the hosts if none has answered yet.
    pub async fn any_info(&self) -> Result<Arc<ServerInfo>> {
        match self.known_info() {
            Some(info) => Ok(info),
            None => {
                let answers = self.hosts.iter().map(|host| Box::pin(host.info()));
                Ok(futures_util::future::select_ok(answers).await?.0)
            }
        }
    }
}
