//! Transactions across a MariaDB and a MySQL server.

mod bank;
mod deadlocks;
mod recovery;
pub mod relay;
mod semantics;

use mysql_async::Conn;

use self::relay::Relay;
use crate::support::{Backend, Conf, Database, Flavour, Proxy, rows, run};

const ACCOUNTS: u32 = 60;
const OPENING_BALANCE: u32 = 1000;
const TOTAL: &str = "60000";

/// Nodes that take turns on some hosts. Each host is a relay in front of a server.
struct Cluster {
    /// As the servers offer them, past the relays.
    nodes: Vec<Database>,
    relays: Vec<Relay>,
}

impl Cluster {
    /// Two nodes on each host; account `n` is on host `n % hosts`.
    async fn on(servers: &[&Backend]) -> Cluster {
        let (mut nodes, mut relays) = (Vec::new(), Vec::new());
        for server in servers {
            relays.push(Relay::to(server.port()).await);
        }
        for server in servers.iter().chain(servers) {
            nodes.push(server.database().await);
        }
        Cluster { nodes, relays }
    }

    async fn shared(flavours: &[Flavour]) -> Cluster {
        let mut servers = Vec::new();
        for &flavour in flavours {
            servers.push(Backend::shared(flavour).await);
        }
        Cluster::on(&servers).await
    }

    fn conf(&self) -> Conf {
        let mut nodes = self.nodes.clone();
        for (node, relay) in nodes.iter_mut().zip(self.relays.iter().cycle()) {
            node.login.port = relay.port();
        }
        let all = format!("dn$1-{}", nodes.len());
        let tables = format!(
            r#"<table name="accounts,transfers" primaryKey="id" dataNode="{all}" rule="id-mod"/>
               <table name="rates" type="global" dataNode="{all}"/>
               <table name="near" dataNode="dn$1-2" rule="pair"/>"#
        );
        Conf::sharded(&nodes, &tables).rule("pair", "id", "PartitionByMod", &[("count", "2")])
    }

    /// A proxy, with the accounts opened.
    async fn open(&self) -> Proxy {
        let proxy = Proxy::start(self.conf()).await;
        let accounts: Vec<String> = (0..ACCOUNTS).map(|id| format!("({id}, {OPENING_BALANCE})")).collect();
        let script = format!(
            "CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL);
             INSERT INTO accounts VALUES {}",
            accounts.join(",")
        );
        run_all(&mut proxy.connect().await, &script).await;
        proxy
    }

    /// An account's balance on its server, once no transaction holds it.
    async fn settled_balance(&self, id: usize) -> i64 {
        let mut node = self.nodes[id % self.nodes.len()].connect().await;
        number(&mut node, &format!("SELECT balance FROM accounts WHERE id = {id} FOR UPDATE")).await
    }
}

/// The given flavour first.
fn both(first: Flavour) -> [Flavour; 2] {
    [first, Flavour::ALL[1 - first as usize]]
}

async fn run_all(connection: &mut Conn, script: &str) {
    for statement in script.split(';') {
        run(connection, statement).await;
    }
}

async fn number(connection: &mut Conn, sql: &str) -> i64 {
    rows(connection, sql).await[0].parse().unwrap()
}

fn add(id: impl std::fmt::Display, amount: i64) -> String {
    format!("UPDATE accounts SET balance = balance + {amount} WHERE id = {id}")
}

/// The code of a server's error.
fn code(outcome: &mysql_async::Result<()>) -> Option<u16> {
    if let Err(mysql_async::Error::Server(error)) = outcome { Some(error.code) } else { None }
}
