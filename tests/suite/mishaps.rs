//! Trouble in the proxy's own process costs those whom it hits an error, and the others nothing.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mycat_rs::config::Config;
use mycat_rs::server::Server;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error};
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use crate::support::{Backend, Conf, Flavour, Proxy, error_of, eventually, outcome, rows, run};

const TABLES: &str = r#"<table name="t" primaryKey="id" dataNode="dn$1-2" rule="id-mod"/>"#;
const JOIN: &str = "SELECT COUNT(*) FROM t a JOIN t b ON a.id = b.id + 1";

async fn conf(server: &Backend) -> Conf {
    Conf::sharded(&server.databases(2).await, TABLES).property("dataNodeHeartbeatPeriod", "100")
}

async fn client_with_rows(proxy: &Proxy) -> Conn {
    let mut client = proxy.connect().await;
    run(&mut client, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)").await;
    client
}

fn limit_descriptors(proxy: &Proxy, most: usize) {
    outcome(
        Command::new("prlimit").arg(format!("--pid={}", proxy.pid())).arg(format!("--nofile={most}:")),
        "",
    )
    .success();
}

#[tokio::test]
async fn clients_cannot_take_the_last_descriptors() {
    let proxy = Proxy::start(conf(Backend::shared(Flavour::MariaDb).await).await).await;
    let mut clients = vec![client_with_rows(&proxy).await];
    limit_descriptors(&proxy, 80);
    let refusal = loop {
        match proxy.login().try_connect().await {
            Ok(client) => clients.push(client),
            Err(error) => break error,
        }
    };
    assert!(matches!(&refusal, Error::Server(error) if error.code == 1040), "{refusal}");
    assert_eq!(rows(&mut clients[0], JOIN).await, ["1"]);
    clients.clear();
    eventually("clients are admitted", async || proxy.login().try_connect().await.is_ok()).await;
}

#[tokio::test]
async fn a_lack_of_descriptors_is_not_taken_for_a_dead_backend() {
    let server = Backend::private(Flavour::MariaDb).await;
    let proxy =
        Proxy::start(conf(&server).await.replace("schema.xml", "balance=", "maxRetryCount=\"2\" balance="))
            .await;
    let (mut client, mut direct) = (client_with_rows(&proxy).await, server.connect().await);
    run(&mut client, "BEGIN; DELETE FROM t WHERE id = 1").await;
    limit_descriptors(&proxy, 3);
    let others = "SELECT id FROM information_schema.processlist WHERE db IS NULL AND id <> CONNECTION_ID()";
    for id in rows(&mut direct, others).await {
        let _ = direct.query_drop(format!("KILL {id}")).await;
    }
    eventually("the heartbeat fails", async || proxy.log().contains("heartbeat failed")).await;
    // Several more heartbeats fail meanwhile.
    run(&mut client, "SELECT SLEEP(1)").await;
    assert!(error_of(&mut client, JOIN).await.message.contains("Too many open files"));
    limit_descriptors(&proxy, 1000);
    run(&mut client, "COMMIT").await;
    assert_eq!(rows(&mut proxy.connect().await, "SELECT id FROM t").await, ["2"]);
}

/// Given one core, the server runs on this thread, where every warning panics.
#[tokio::test]
async fn a_panic_costs_one_connection_at_most() {
    let mut server = Backend::private(Flavour::MariaDb).await;
    let mut core = CpuSet::new();
    core.set(sched_getcpu().unwrap()).unwrap();
    sched_setaffinity(Pid::from_raw(0), &core).unwrap();
    let proxy = Proxy::stopped(conf(&server).await.property("handleDistributedTransactions", "2"));
    let running = Server::bind(Config::load(&proxy.conf_dir()).unwrap().config).await.unwrap();
    tokio::spawn(running.run(std::future::pending()));
    let (mut victim, mut other) = (client_with_rows(&proxy).await, proxy.connect().await);
    let panics = Arc::new(AtomicUsize::new(0));
    let counter = panics.clone();
    let panicking =
        move || -> std::io::Sink { panic!("warning {}", counter.fetch_add(1, Ordering::Relaxed)) };
    let log = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(panicking).finish();
    let _in_force = tracing::subscriber::set_default(log);

    assert!(matches!(victim.query_drop("DELETE FROM t").await, Err(Error::Io(_))));
    assert_eq!(rows(&mut other, "SELECT COUNT(*) FROM t FOR UPDATE").await, ["2"]);

    server.kill();
    eventually("the heartbeat outlives its panics", async || panics.load(Ordering::Relaxed) > 3).await;
    server.restart().await;
    eventually("the backend is used again", async || other.query_drop(JOIN).await.is_ok()).await;
}
