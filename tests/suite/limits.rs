//! Input and clients past a limit get an error, and leave the proxy serving.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::on_both_flavours;
use crate::support::{Backend, Conf, Database, Flavour, Proxy, error_of, eventually, rows, run};

on_both_flavours!(the_scanner_ends_strings_and_comments_where_the_server_does);

async fn start_on(nodes: &[Database], adjust: impl FnOnce(Conf) -> Conf) -> (Proxy, Conn) {
    let tables = r#"<table name="t" primaryKey="id" dataNode="dn$1-2" rule="id-mod"/>"#;
    let proxy = Proxy::start(adjust(Conf::sharded(nodes, tables))).await;
    let mut client = proxy.connect().await;
    let values: Vec<String> = (0..100).map(|id| format!("({id})")).collect();
    run(&mut client, "CREATE TABLE t (id INT PRIMARY KEY)").await;
    run(&mut client, &format!("INSERT INTO t VALUES {}", values.join(","))).await;
    (proxy, client)
}

async fn start(adjust: impl FnOnce(Conf) -> Conf) -> (Proxy, Conn) {
    start_on(&Backend::shared(Flavour::MariaDb).await.databases(2).await, adjust).await
}

#[tokio::test]
async fn gathering_is_capped() {
    let (_proxy, mut client) = start(|conf| conf.property("maxGatherBytes", "100")).await;
    let join = "SELECT COUNT(*) FROM t a JOIN t b ON a.id = b.id + 1";
    assert!(error_of(&mut client, join).await.message.contains("maxGatherBytes"));
    assert_eq!(rows(&mut client, &format!("{join} WHERE a.id < 5 AND b.id < 5")).await, ["4"]);
}

#[tokio::test]
async fn statements_that_would_take_hours_to_plan_are_refused() {
    let (_proxy, mut client) = start(|conf| conf).await;
    let repeated = |count, part: fn(usize) -> String| (1..=count).map(part).collect::<String>();
    let with = |tables| format!("WITH a0 AS (SELECT id FROM t){tables} SELECT COUNT(*) FROM a20");
    let chain = |count| with(repeated(count, |n| format!(", a{n} AS (SELECT * FROM a{})", n - 1)));
    assert_eq!(rows(&mut client, &chain(20)).await, ["100"]);
    let join = |count| format!("SELECT 1 FROM t{}", repeated(count, |n| format!(" JOIN t t{n} USING (id)")));
    assert_eq!(rows(&mut client, &format!("{} WHERE t.id = 1", join(60))).await, ["1"]);
    for (sql, code) in [
        (chain(20_000), 1116),
        (join(900), 1116),
        (with(repeated(60, |n| format!(", a{n} AS (SELECT * FROM a{0} x, a{0} y)", n - 1))), 1117),
        (format!("INSERT INTO t {}", "VALUE (".repeat(300_000)), 1436),
    ] {
        assert_eq!(error_of(&mut client, &sql).await.code, code, "{sql:.100}");
    }
}

#[tokio::test]
async fn a_packet_over_the_limit_is_refused() {
    let (proxy, mut client) = start(|conf| conf.property("maxPacketSize", "4K")).await;
    assert_eq!(rows(&mut client, "SELECT @@max_allowed_packet").await, ["4096"]);
    let mut careless = Conn::new(proxy.login().options().max_allowed_packet(Some(1 << 20))).await.unwrap();
    assert_eq!(error_of(&mut careless, &format!("SELECT '{}'", "x".repeat(5000))).await.code, 1153);
}

#[tokio::test]
async fn silent_clients_are_disconnected() {
    let (proxy, mut client) =
        start(|conf| conf.property("authTimeout", "1500").property("idleTimeout", "1500")).await;
    run(&mut client, "BEGIN").await;
    run(&mut client, "DELETE FROM t").await;
    let mut greeting = Vec::new();
    TcpStream::connect(("127.0.0.1", proxy.port())).await.unwrap().read_to_end(&mut greeting).await.unwrap();
    assert!(greeting.ends_with(b"Login took longer than authTimeout"));
    // This waits for the idle client's locks.
    assert_eq!(rows(&mut proxy.connect().await, "SELECT COUNT(*) FROM t FOR UPDATE").await, ["100"]);
    assert!(client.ping().await.is_err());
}

#[tokio::test]
async fn a_statement_past_its_time_is_stopped_on_every_node() {
    let nodes = Backend::shared(Flavour::MariaDb).await.databases(2).await;
    let (_proxy, mut client) = start_on(&nodes, |conf| conf.property("sqlExecuteTimeout", "2")).await;
    let error = error_of(&mut client, "SELECT id FROM t WHERE SLEEP(50) = 0").await;
    assert!(error.message.contains("sqlExecuteTimeout"), "{error}");
    assert_eq!(rows(&mut client, "SELECT COUNT(*) FROM t").await, ["100"]);
    let running = format!(
        "SELECT id FROM information_schema.processlist WHERE db = '{}' AND info LIKE '%SLEEP(50) = 0'",
        nodes[0].name
    );
    let mut server = nodes[1].connect().await;
    eventually("the shards stop", async || rows(&mut server, &running).await.is_empty()).await;
}

#[tokio::test]
async fn a_backend_that_dies_mid_result_gives_an_error() {
    let mut mortal = Backend::private(Flavour::MariaDb).await;
    let (_proxy, mut client) = start_on(&mortal.databases(2).await, |conf| conf).await;
    let mut result = client.query_iter("SELECT REPEAT('x', 1000000) FROM t ORDER BY id").await.unwrap();
    result.next().await.unwrap();
    mortal.kill();
    let outcome = result.for_each(drop).await;
    assert!(matches!(&outcome, Err(mysql_async::Error::Server(error)) if error.code == 1429), "{outcome:?}");
}

#[tokio::test]
async fn clients_that_stop_reading_cost_little_memory() {
    let (proxy, mut client) = start(|conf| conf).await;
    let mut stalled = futures_util::future::join_all((0..20).map(|_| proxy.connect())).await;
    let mut results = Vec::new();
    for client in &mut stalled {
        results.push(client.query_iter("SELECT REPEAT('x', 200000) FROM t ORDER BY id").await.unwrap());
    }
    assert_eq!(rows(&mut client, "SELECT COUNT(*) FROM t").await, ["100"]);
    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.pid())).unwrap();
    let peak: usize =
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!(peak < 150 << 10, "{peak} KiB for 400 MB of unread rows");
}

/// Access rules rest on this: no text may be a string or a comment here, and code on the server.
async fn the_scanner_ends_strings_and_comments_where_the_server_does(flavour: Flavour) {
    let server = Backend::shared(flavour).await;
    let (nodes, outside) = (server.databases(2).await, server.database().await);
    let ((_proxy, mut client), mut oracle) = (start_on(&nodes, |conf| conf).await, outside.connect().await);
    run(&mut oracle, "CREATE TABLE hidden SELECT 424242 AS n").await;
    let pieces: [&[u8]; 22] = [
        b"'",
        b"'",
        b"\"",
        b"`",
        b"\\",
        b"\\",
        b"/*",
        b"*/",
        b"/*!",
        b"/*!99999",
        b"/*M!",
        b"/*+",
        b"--",
        b"#",
        b"\n",
        b" ",
        b",",
        b"\xbf",
        b"\xe0",
        b"\xa0",
        b"\xa4",
        b"\0",
    ];
    let (mut random, mut agreements) = (rand::rngs::StdRng::seed_from_u64(7), 0);
    let reach = format!(", (SELECT n FROM {}.hidden) ", outside.name);
    for charset in ["utf8mb4", "latin1", "gbk", "big5", "sjis"] {
        for mode in ["", "NO_BACKSLASH_ESCAPES", "ANSI_QUOTES"] {
            for connection in [&mut client, &mut oracle] {
                run(connection, &format!("SET NAMES {charset}, sql_mode = '{mode}'")).await;
            }
            for _ in 0..250 {
                let mut noise = || {
                    (0..random.random_range(1..5))
                        .flat_map(|_| *pieces.choose(&mut random).unwrap())
                        .copied()
                        .collect::<Vec<u8>>()
                };
                let sql = [b"SELECT 1 ", &noise()[..], reach.as_bytes(), &noise()].concat();
                let values = |rows: Vec<Row>| rows.into_iter().map(Row::unwrap).collect::<Vec<_>>();
                let Ok(got) = client.query(&sql[..]).await.map(values) else { continue };
                let context = format!("{charset} {mode}: {}", sql.escape_ascii());
                assert!(!format!("{got:?}").contains("424242"), "{context}");
                if let Ok(expected) = oracle.query(&sql[..]).await.map(values) {
                    assert_eq!(got, expected, "{context}");
                    agreements += 1;
                }
            }
        }
    }
    assert!(agreements > 100, "only {agreements} statements ran");
}
