//! The layout guard, `verify` and `reshard`.

mod changes;
mod clients;
mod copies;
mod guard;
mod proof;
mod refusals;
mod transit;
mod verify;

use std::process::{Child, Stdio};

use mysql_async::Conn;
use tokio::sync::OnceCell;

use crate::support::{Backend, Conf, Database, Flavour, Outcome, Proxy, eventually, outcome, rows, run};

const PLAIN: &str = "CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL DEFAULT 0)";

/// It takes local files, so that it can be the oracle for LOAD DATA.
async fn second_server(flavour: Flavour) -> &'static Backend {
    static SECOND: [OnceCell<Backend>; 2] = [const { OnceCell::const_new() }; 2];
    let start = || Backend::private_with(flavour, |options| options.arguments.push("--local-infile".into()));
    SECOND[flavour as usize].get_or_init(start).await
}

fn global_t(count: usize) -> String {
    format!(r#"<table name="t" dataNode="dn$1-{count}" type="global"/>"#)
}

/// Five databases, and a proxy that is not yet running.
struct Site {
    nodes: Vec<Database>,
    proxy: Proxy,
}

/// `<table name="t">` under a rule, on the first `count` nodes.
fn t_on(rule: &str, count: usize) -> String {
    format!(r#"<table name="t" dataNode="dn$1-{count}" rule="{rule}"/>"#)
}

impl Site {
    async fn on_one_host(flavour: Flavour) -> Site {
        Site::over(Backend::shared(flavour).await.databases(5).await)
    }

    /// dn2 and dn5 are on the second host.
    async fn on_two_hosts(flavour: Flavour) -> Site {
        let (first, second) = (Backend::shared(flavour).await, second_server(flavour).await);
        let mut nodes = Vec::new();
        for server in [first, second, first, first, second] {
            nodes.push(server.database().await);
        }
        Site::over(nodes)
    }

    fn over(nodes: Vec<Database>) -> Site {
        Site { proxy: Proxy::stopped(Conf::sharded(&nodes, "")), nodes }
    }

    /// With the rules `murmurN` and `modN` on `id`, and `ownerN` (murmur) on `owner`.
    fn conf(&self, tables: &str) -> Conf {
        (2..=5).fold(Conf::sharded(&self.nodes, tables), |conf, count: usize| {
            let count = count.to_string();
            conf.rule(&format!("murmur{count}"), "id", "PartitionByMurmurHash", &[("count", &count)])
                .rule(&format!("owner{count}"), "owner", "PartitionByMurmurHash", &[("count", &count)])
                .rule(&format!("mod{count}"), "id", "PartitionByMod", &[("count", &count)])
        })
    }

    fn edit(&self, tables: &str) {
        self.proxy.write(&self.conf(tables));
    }

    async fn start(&mut self, tables: &str) -> Conn {
        self.start_with(&self.conf(tables)).await
    }

    async fn start_with(&mut self, conf: &Conf) -> Conn {
        self.proxy.write(conf);
        self.proxy.restart().await;
        self.proxy.connect().await
    }

    /// Starts with the table [`PLAIN`], and rows 1 to `count` in it.
    async fn start_filled(&mut self, tables: &str, count: u64) -> Conn {
        let mut client = self.start(tables).await;
        run(&mut client, PLAIN).await;
        fill(&mut client, "t (id)", count, |id| id.to_string()).await;
        client
    }

    fn command(&self, arguments: &[&str]) -> Outcome {
        outcome(&mut self.proxy.command(arguments), "")
    }

    fn spawn(&self, arguments: &[&str]) -> Running {
        Running::of(&self.proxy, arguments)
    }

    /// Why a start fails.
    fn refused_start(&mut self) -> String {
        self.proxy.kill();
        let started = self.command(&["start"]);
        if started.code == Some(0) {
            self.command(&["stop"]).success();
        }
        started.failure()
    }

    /// The rows of a physical table, or 0 if there is none.
    async fn count(&self, node: usize, table: &str) -> u64 {
        use mysql_async::prelude::Queryable;
        let mut connection = self.nodes[node].connect().await;
        connection.query_first(format!("SELECT COUNT(*) FROM {table}")).await.ok().flatten().unwrap_or(0)
    }

    async fn until_rows_reach(&self, node: usize, table: &str, rows: u64) {
        eventually("rows have moved", async || self.count(node, table).await >= rows).await;
    }
}

/// A command, which gets `kill -9` when this is dropped.
struct Running(Child);

impl Running {
    fn of(proxy: &Proxy, arguments: &[&str]) -> Running {
        Running(proxy.command(arguments).stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap())
    }

    fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    async fn succeeds(mut self) -> bool {
        loop {
            if let Some(status) = self.0.try_wait().unwrap() {
                return status.success();
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

async fn fill(client: &mut Conn, table: &str, count: u64, row: impl Fn(u64) -> String) {
    for ids in (1..=count).collect::<Vec<_>>().chunks(5000) {
        let values: Vec<String> = ids.iter().map(|&id| format!("({})", row(id))).collect();
        run(client, &format!("INSERT INTO {table} VALUES {}", values.join(","))).await;
    }
}

/// Rows 1 to `count` are in `t` once each, and are found by their keys.
async fn assert_whole(client: &mut Conn, count: u64) {
    assert_eq!(
        rows(client, "SELECT COUNT(*), SUM(id) FROM t").await,
        [format!("{count}|{}", count * (count + 1) / 2)]
    );
    for id in (1..=count).step_by(count.div_ceil(40) as usize) {
        assert_eq!(rows(client, &format!("SELECT id FROM t WHERE id = {id}")).await, [id.to_string()]);
    }
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
