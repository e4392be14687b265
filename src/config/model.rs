//! What a configuration folder says, once it has been checked.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::CertificateDer;

use super::{Firewall, Password, User};
use crate::partition::Function;

/// Index into [`Config::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// Index into [`Config::hosts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub usize);

#[derive(Clone, Debug)]
pub struct Config {
    pub dir: PathBuf,
    pub system: System,
    pub users: Vec<Arc<User>>,
    pub firewall: Firewall,
    pub schemas: Vec<Arc<Schema>>,
    pub nodes: Vec<Node>,
    pub hosts: Vec<DataHost>,
    pub sequences: SequenceSource,
}

impl Config {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    pub fn host(&self, id: HostId) -> &DataHost {
        &self.hosts[id.0]
    }

    /// The hosts that have nodes, ascending.
    pub fn hosts_in_use(&self) -> Vec<HostId> {
        (0..self.hosts.len())
            .map(HostId)
            .filter(|&id| self.nodes.iter().any(|node| node.host == id))
            .collect()
    }

    pub fn is_resharding(&self) -> bool {
        self.schemas.iter().flat_map(|schema| schema.tables.values()).any(|table| table.is_in_transit)
    }

    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        self.nodes.iter().position(|node| node.name == name).map(NodeId)
    }

    /// The user that a client may log in as, on any port. `knows` checks its proof of a password.
    pub fn admit(&self, name: &str, address: IpAddr, knows: impl Fn(&str) -> bool) -> Option<&Arc<User>> {
        let proven = || self.users.iter().find(|user| user.name == name && knows(&user.password.0));
        let user = self.system.passwordless_user.as_ref().or_else(proven);
        user.filter(|user| self.firewall.admits(&user.name, address))
    }

    /// The same `dataHost` in another configuration: by its name or, if that has changed, by its server.
    pub fn counterpart(&self, id: HostId, other: &Config) -> Option<HostId> {
        let host = self.host(id);
        let is_renamed = |each: &DataHost| {
            each.writers[0].endpoint.is_same_server(&host.writers[0].endpoint)
                && self.hosts.iter().all(|own| own.name != each.name)
        };
        let named = other.hosts.iter().position(|each| each.name == host.name);
        named.or_else(|| other.hosts.iter().position(is_renamed)).map(HostId)
    }

    /// The schema of exactly this name, else the one that differs only in letter case.
    pub fn schema(&self, name: &str) -> Option<&Arc<Schema>> {
        let exact = self.schemas.iter().find(|schema| schema.name == name);
        exact.or_else(|| self.schemas.iter().find(|schema| schema.name.eq_ignore_ascii_case(name)))
    }
}

#[derive(Clone, Debug)]
pub struct System {
    pub bind_ip: IpAddr,
    pub server_port: u16,
    pub manager_port: u16,
    pub http_port: Option<u16>,
    pub backlog: u32,
    /// The character set offered to clients that name none the backends know.
    pub charset: String,
    /// From `sslCert` and `sslKey`.
    pub tls: Option<Arc<ServerConfig>>,
    pub requires_tls: bool,
    pub max_connections: usize,
    pub max_failed_logins: u32,
    pub max_packet_size: usize,
    pub max_prepared_statements: usize,
    /// `maxGatherBytes`: the most that one statement may copy into temporary tables.
    pub max_gather_bytes: u64,
    /// `connectionWaitTimeout`: how long a statement waits for a pooled connection.
    pub connection_wait: Duration,
    pub fake_version: Option<String>,
    pub idle_timeout: Duration,
    pub auth_timeout: Duration,
    pub execute_timeout: Duration,
    pub heartbeat_period: Duration,
    /// `None` keeps the backends' own level.
    pub isolation: Option<Isolation>,
    pub distributed_transactions: DistributedTransactions,
    /// `nonePasswordLogin`: every client becomes this user, with no password check.
    pub passwordless_user: Option<Arc<User>>,
    pub ignore_unknown_command: bool,
    /// `strictTxIsolation`: no hint sends a read inside a transaction to a replica.
    pub is_isolation_strict: bool,
    /// `useSqlStat`.
    pub keeps_sql_statistics: bool,
    pub slow_query_time: Duration,
    /// Whether `mycatVersion` names a release that trims keys before placing them.
    pub trims_keys: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DistributedTransactions {
    Allow,
    Refuse,
    Log,
}

#[derive(Clone, Debug)]
pub struct Schema {
    pub name: String,
    /// Holds the tables that are not listed.
    pub default_node: Option<NodeId>,
    /// Every node the schema uses. The first serves statements that name no table: it is the
    /// default node, else `randomDataNode`, else the first table's first node.
    pub nodes: Vec<NodeId>,
    pub max_limit: Option<u64>,
    /// By lower-case name; child tables included.
    pub tables: BTreeMap<String, Arc<Table>>,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    /// In the order that the partition function indexes.
    pub shards: Vec<Shard>,
    pub placement: Placement,
    pub primary_key: Option<String>,
    pub auto_increment: bool,
    pub need_add_limit: bool,
    pub rule_required: bool,
    pub exact_keys: bool,
    /// A reshard is moving or copying its rows. No file sets this.
    pub is_in_transit: bool,
    /// The reshard moves them one by one, so the rows of a key may be in several shards.
    pub is_scattered: bool,
}

/// One physical table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    pub node: NodeId,
    /// The physical name, where it is not the logical one.
    pub sub_table: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Placement {
    /// One shard holds every row.
    Single,
    /// Every shard holds every row.
    Global,
    /// The function of one column picks the shard.
    Rule { column: String, function: Arc<Function> },
    /// A row lives with the parent row whose `parent_key` equals its `join_key`.
    Child { parent: Arc<Table>, join_key: String, parent_key: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub host: HostId,
    pub database: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataHost {
    pub name: String,
    pub max_connections: usize,
    pub min_connections: usize,
    pub heartbeat: String,
    pub writers: Vec<WriteHost>,
    /// Index into `writers`, from `dnindex.properties`.
    pub current_writer: usize,
    /// How many writers there had been when that was saved; 0 if the file does not say.
    pub writer_epoch: u64,
    pub balance: Balance,
    pub balance_type: BalanceType,
    pub switch_type: SwitchType,
    /// `slaveThreshold`: a replica this far behind serves no reads.
    pub max_replica_lag: Option<Duration>,
    /// `tempReadHostAvailable`: a dead writer's replicas stay in use.
    pub replicas_outlive_writer: bool,
    /// `maxRetryCount`: failed heartbeats in a row that mark a server down.
    pub max_retries: u32,
    /// `notSwitch`: no automatic failover, whatever `switch_type` says.
    pub never_switch: bool,
}

/// Where reads go under autocommit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Balance {
    Writer,
    StandbysAndReplicas,
    Everywhere,
    Replicas,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BalanceType {
    Random,
    WeightedRoundRobin,
    LeastActive,
}

/// What decides a failover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwitchType {
    Never,
    Heartbeat,
    Replication,
    Galera,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WriteHost {
    pub endpoint: Endpoint,
    pub replicas: Vec<Endpoint>,
}

/// How to reach one MySQL server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub label: String,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Password,
    pub weight: u32,
    pub tls: BackendTls,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BackendTls {
    Disabled,
    /// Encrypted, with any certificate.
    Required,
    /// The certificate must come from one of these authorities.
    Verified {
        authorities: Vec<CertificateDer<'static>>,
        must_name_host: bool,
    },
}

impl Table {
    pub fn name_on<'a>(&'a self, shard: &'a Shard) -> &'a str {
        shard.sub_table.as_ref().unwrap_or(&self.name)
    }

    /// The column on which a row's shard depends.
    pub fn placing_column(&self) -> Option<&str> {
        match &self.placement {
            Placement::Rule { column, .. } | Placement::Child { join_key: column, .. } => Some(column),
            Placement::Single | Placement::Global => None,
        }
    }
}

impl Endpoint {
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub fn is_same_server(&self, other: &Self) -> bool {
        (&self.host, self.port) == (&other.host, other.port)
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but mysql_async is built on it too")]
pub fn tls_provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// Where `next value for` and `autoIncrement="true"` get their ids: `sequenceHandlerType` 0 to 3.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SequenceSource {
    /// `sequence_conf.properties`, which changes as ids are taken.
    File,
    /// The node that holds each sequence, by upper-case name.
    Database(BTreeMap<String, NodeId>),
    Clock {
        datacenter: u8,
        worker: u8,
    },
    Distributed {
        cluster: u8,
        instance: u8,
    },
}

impl SequenceSource {
    pub const FILE: &str = "sequence_conf.properties";
    pub const DATABASE_FILE: &str = "sequence_db_conf.properties";
}
