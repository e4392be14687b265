//! Clients that share backend connections must not notice each other.

use std::time::Duration;

use futures_util::future::join_all;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use crate::on_both_flavours;
use crate::support::{Backend, Conf, Database, Flavour, Proxy, error_of, eventually, rows, run};

const TABLES: &str = r#"<table name="t,u" primaryKey="id" dataNode="dn$1-2" rule="id-mod"/>"#;
const CLIENTS: usize = 24;

on_both_flavours!(
    no_session_state_leaks,
    batched_reads_get_their_own_rows,
    a_locked_table_stalls_no_other,
    killed_reads_harm_no_other
);

async fn start(nodes: &[Database], adjust: impl FnOnce(Conf) -> Conf) -> Proxy {
    let proxy = Proxy::start(adjust(Conf::sharded(nodes, TABLES))).await;
    let mut client = proxy.connect().await;
    let values: Vec<String> =
        (0..200).map(|id| format!("({id}, REPEAT('{}', {}))", id % 10, length_of(id))).collect();
    for table in ["t", "u"] {
        run(&mut client, &format!("CREATE TABLE {table} (id INT PRIMARY KEY, body MEDIUMTEXT)")).await;
        run(&mut client, &format!("INSERT INTO {table} VALUES {}", values.join(","))).await;
    }
    proxy
}

/// One row is too large for a batch.
fn length_of(id: usize) -> usize {
    if id == 150 { 300_000 } else { id + 1 }
}

fn with_pool_of(size: usize) -> impl FnOnce(Conf) -> Conf {
    move |conf| conf.replace("schema.xml", "maxCon=\"100\"", &format!("maxCon=\"{size}\""))
}

async fn read_some(client: &mut Conn, table: &str, seed: usize) {
    for id in (0..60).map(|step| (seed * 37 + step * 11) % 220) {
        let expected = (id < 200).then(|| format!("{id}|{}", (id % 10).to_string().repeat(length_of(id))));
        let got = rows(client, &format!("SELECT id, body FROM {table} WHERE id = {id}")).await;
        assert!(got == Vec::from_iter(expected), "{table} {id}");
    }
}

async fn no_session_state_leaks(flavour: Flavour) {
    let proxy = start(&Backend::shared(flavour).await.databases(2).await, with_pool_of(1)).await;
    let (mut one, mut other) = (proxy.connect().await, proxy.connect().await);
    let probe = "SELECT @a, @b, @@time_zone, @@sql_mode, @@collation_connection, @@foreign_key_checks, LAST_INSERT_ID() FROM t WHERE id = 1";
    let clean = rows(&mut other, probe).await;
    run(
        &mut one,
        "SET @a = 1, time_zone = '+03:00', sql_mode = 'ANSI', NAMES latin1, foreign_key_checks = 0",
    )
    .await;
    run(&mut one, "SELECT @b := 'x', LAST_INSERT_ID(9) FROM t WHERE id = 1").await;
    let own = rows(&mut one, probe).await;
    assert!(own[0].starts_with("1|x|+03:00|") && own[0].ends_with("|latin1_swedish_ci|0|9"), "{own:?}");
    assert_eq!(rows(&mut other, probe).await, clean);
    assert_eq!(rows(&mut one, probe).await, own);

    run(&mut one, "BEGIN").await;
    run(&mut one, "DELETE FROM t").await;
    drop(one);
    assert_eq!(rows(&mut other, "SELECT COUNT(*) FROM t").await, ["200"]);
}

#[tokio::test]
async fn the_wait_for_a_connection_is_bounded() {
    let nodes = Backend::shared(Flavour::MariaDb).await.databases(2).await;
    let proxy = start(&nodes, |conf| with_pool_of(1)(conf).property("connectionWaitTimeout", "200")).await;
    let (mut holder, mut waiter) = (proxy.connect().await, proxy.connect().await);
    run(&mut holder, "BEGIN").await;
    run(&mut holder, "SELECT id FROM t WHERE id = 1").await;
    assert!(error_of(&mut waiter, "SELECT id FROM t WHERE id = 1").await.message.contains("maxCon"));
    run(&mut holder, "COMMIT").await;
    assert_eq!(rows(&mut waiter, "SELECT id FROM t WHERE id < 2 ORDER BY id").await, ["0", "1"]);
}

#[tokio::test]
async fn a_dead_backend_is_an_error_until_it_returns() {
    let mut mortal = Backend::private(Flavour::MariaDb).await;
    let nodes = [Backend::shared(Flavour::MariaDb).await.database().await, mortal.database().await];
    let proxy = start(&nodes, |conf| conf).await;
    let mut client = proxy.connect().await;
    mortal.kill();
    for sql in ["SELECT id FROM t WHERE id = 1", "SELECT COUNT(*) FROM t", "DELETE FROM t"] {
        assert_eq!(error_of(&mut client, sql).await.code, 1429, "{sql}");
    }
    assert_eq!(rows(&mut client, "SELECT id FROM t WHERE id = 2").await, ["2"]);
    mortal.restart().await;
    eventually("the backend is in use again", async || {
        client.query_drop("SELECT id FROM t WHERE id = 1").await.is_ok()
    })
    .await;
    assert_eq!(rows(&mut client, "SELECT COUNT(*) FROM t").await, ["200"]);
}

#[tokio::test]
async fn a_client_that_stops_reading_holds_up_only_itself() {
    let proxy = start(&Backend::shared(Flavour::MariaDb).await.databases(2).await, |conf| conf).await;
    let (mut slow, mut other) = (proxy.connect().await, proxy.connect().await);
    let mut result = slow.query_iter("SELECT REPEAT('x', 500000) FROM t ORDER BY id").await.unwrap();
    read_some(&mut other, "t", 0).await;
    assert_eq!(run(&mut other, "UPDATE t SET body = ''").await, 200);
    assert_eq!(result.reduce(0, |count, _: mysql_async::Row| count + 1).await.unwrap(), 200);
}

async fn batched_reads_get_their_own_rows(flavour: Flavour) {
    let proxy = start(&Backend::shared(flavour).await.databases(2).await, |conf| conf).await;
    let client = async |seed: usize| {
        let mut client = proxy.connect().await;
        if seed.is_multiple_of(3) {
            run(&mut client, "SET NAMES latin1").await;
        }
        read_some(&mut client, "t", seed).await;
        assert_eq!(error_of(&mut client, "SELECT nothing FROM t WHERE id = 1").await.code, 1054);
        read_some(&mut client, "u", seed).await;
    };
    join_all((0..CLIENTS).map(client)).await;
}

async fn a_locked_table_stalls_no_other(flavour: Flavour) {
    let nodes = Backend::shared(flavour).await.databases(2).await;
    let proxy = start(&nodes, |conf| conf).await;
    let mut clients = join_all((0..CLIENTS).map(|_| proxy.connect())).await;
    let (stalled, free) = clients.split_at_mut(CLIENTS / 3);
    let mut locker = nodes[0].connect().await;
    run(&mut locker, "LOCK TABLES t WRITE").await;
    // The lock is released only once the readers of the other table have all finished.
    let others = async {
        join_all(free.iter_mut().enumerate().map(|(seed, client)| read_some(client, "u", seed))).await;
        run(&mut locker, "UNLOCK TABLES").await;
    };
    tokio::join!(
        others,
        join_all(stalled.iter_mut().enumerate().map(|(seed, client)| read_some(client, "t", seed)))
    );
}

async fn killed_reads_harm_no_other(flavour: Flavour) {
    let nodes = Backend::shared(flavour).await.databases(2).await;
    let proxy = start(&nodes, |conf| conf).await;
    let mut clients = join_all((0..CLIENTS).map(|_| proxy.connect())).await;
    let (victims, others) = clients.split_at_mut(CLIENTS / 3);
    let ids: Vec<u32> = victims.iter().map(Conn::id).collect();
    let (mut locker, mut killer) = (nodes[0].connect().await, proxy.connect().await);
    run(&mut locker, "LOCK TABLES t WRITE").await;
    let waiting =
        join_all(victims.iter_mut().map(|client| client.query_drop("SELECT id, body FROM t WHERE id = 2")));
    let killing = async {
        loop {
            for (index, id) in ids.iter().enumerate() {
                // It fails once that connection has ended.
                let _ = killer.query_drop(format!("KILL {} {id}", ["QUERY", "CONNECTION"][index % 2])).await;
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        }
    };
    let reading = join_all(others.iter_mut().enumerate().map(|(seed, client)| read_some(client, "u", seed)));
    let outcomes = tokio::select! {
        (outcomes, _) = async { tokio::join!(waiting, reading) } => outcomes,
        () = killing => unreachable!(),
    };
    assert!(outcomes.iter().all(Result::is_err), "{outcomes:?}");
    run(&mut locker, "UNLOCK TABLES").await;
    read_some(&mut others[0], "t", 0).await;
}
