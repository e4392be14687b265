use mysql_async::Conn;

use super::failover::can_run;
use super::manager;
use super::replicated::Replicated;
use crate::support::{Flavour, Proxy, eventually, rows, run};

async fn await_answerer(group: &Replicated, client: &mut Conn, wanted: usize) {
    eventually("reads reach the server", async || group.answerer(client, "", "").await == wanted).await;
}

async fn a_session_reads_its_own_writes(flavour: Flavour, has_gtids: bool) {
    let group = Replicated::start(flavour, 2, has_gtids).await;
    let proxy = Proxy::start(group.conf(r#"balance="3""#, false)).await;
    let (mut author, mut other, mut replica) =
        (proxy.connect().await, proxy.connect().await, group.connect(1).await);
    await_answerer(&group, &mut author, 1).await;
    for n in 1..=50 {
        run(&mut author, &format!("UPDATE t SET n = {n}")).await;
        assert_eq!(rows(&mut author, "SELECT MIN(n) FROM t").await, [n.to_string()]);
    }
    await_answerer(&group, &mut author, 1).await;

    run(&mut replica, "STOP REPLICA SQL_THREAD").await;
    run(&mut author, "UPDATE t SET n = 99 WHERE id = 1").await;
    for _ in 0..200 {
        assert_eq!(rows(&mut author, "SELECT n FROM t WHERE id = 1").await, ["99"]);
        assert_eq!(rows(&mut other, "SELECT MAX(n) FROM t").await, ["50"]);
    }
    assert_eq!(rows(&mut author, "/*!mycat:db_type=slave*/ SELECT n FROM t WHERE id = 1").await, ["50"]);
    run(&mut replica, "START REPLICA SQL_THREAD").await;
    await_answerer(&group, &mut author, 1).await;
    assert_eq!(rows(&mut author, "SELECT n FROM t WHERE id = 1").await, ["99"]);
}

#[tokio::test]
async fn a_session_reads_its_own_writes_on_mariadb() {
    a_session_reads_its_own_writes(Flavour::MariaDb, true).await;
}

#[tokio::test]
async fn a_session_reads_its_own_writes_on_mysql_with_and_without_gtids() {
    a_session_reads_its_own_writes(Flavour::MySql, true).await;
    a_session_reads_its_own_writes(Flavour::MySql, false).await;
}

#[tokio::test]
async fn reads_go_where_the_settings_and_hints_say() {
    let mut group = Replicated::start(Flavour::MariaDb, 3, true).await;
    let proxy = Proxy::start(group.conf(r#"balance="2" balanceType="1" slaveThreshold="100""#, false)).await;
    let mut client = proxy.connect().await;
    let shares = async |group: &Replicated, client: &mut Conn| {
        let mut shares = [0; 3];
        for _ in 0..12 {
            shares[group.answerer(client, "", "").await] += 1;
        }
        shares
    };
    eventually("reads go round by weight", async || shares(&group, &mut client).await == [3, 3, 6]).await;

    // A replica that has stopped is past any slaveThreshold.
    run(&mut group.connect(2).await, "STOP REPLICA").await;
    eventually("the stopped replica is left out", async || shares(&group, &mut client).await == [6, 6, 0])
        .await;

    proxy.write(&group.conf(r#"balance="1" balanceType="2" slaveThreshold="100""#, false));
    run(&mut manager(&proxy).await, "reload @@config_all").await;
    eventually("the writer is left out", async || shares(&group, &mut client).await == [0, 12, 0]).await;
    assert_eq!(group.answerer(&mut client, "", "FOR UPDATE").await, 0);
    assert_eq!(group.answerer(&mut client, "", "LOCK IN SHARE MODE").await, 0);
    assert_eq!(group.answerer(&mut client, "/*!mycat:db_type=master*/", "").await, 0);
    run(&mut client, "BEGIN").await;
    assert_eq!(group.answerer(&mut client, "", "").await, 0);
    assert_eq!(group.answerer(&mut client, "/*balance*/", "").await, 1);
    assert_eq!(group.answerer(&mut client, "", "").await, 0);
    run(&mut client, "COMMIT").await;

    let function =
        "CREATE FUNCTION note() RETURNS INT DETERMINISTIC BEGIN INSERT INTO log VALUES (1); RETURN 1; END";
    let mut node = group.nodes[0].connect().await;
    run(&mut node, "CREATE TABLE log (n INT)").await;
    run(&mut node, function).await;
    let mut replica = group.connect(1).await;
    let routines = "SELECT 1 FROM information_schema.routines WHERE routine_name = 'note'";
    eventually("the replica has the function", async || !rows(&mut replica, routines).await.is_empty()).await;
    assert_eq!(rows(&mut proxy.connect().await, "SELECT note() FROM t WHERE id = 1").await, ["1"]);
    assert_eq!(rows(&mut node, "SELECT n FROM log").await, ["1"], "a query that writes runs on the writer");

    group.servers[1].kill();
    assert_eq!(shares(&group, &mut client).await, [12, 0, 0]);
}

#[tokio::test]
async fn replicas_outlive_their_writer_only_if_asked_and_a_paused_heartbeat_finds_nothing() {
    let mut group = Replicated::start(Flavour::MariaDb, 2, true).await;
    let conf = |attributes| group.conf(&format!(r#"balance="3" maxRetryCount="1" {attributes}"#), false);
    let lasting =
        Proxy::start(conf(r#"tempReadHostAvailable="1""#).property("strictTxIsolation", "true")).await;
    let (plain, paused) = (Proxy::start(conf("")).await, Proxy::start(conf("")).await);
    let mut client = lasting.connect().await;
    await_answerer(&group, &mut client, 1).await;
    run(&mut client, "BEGIN").await;
    assert_eq!(group.answerer(&mut client, "/*balance*/", "").await, 0, "strictTxIsolation");
    run(&mut client, "COMMIT").await;

    let mut manager = manager(&paused).await;
    run(&mut manager, "stop @@heartbeat host1:600000").await;
    assert!(rows(&mut manager, "show @@heartbeat").await.iter().all(|row| row.ends_with("true")));
    group.servers[0].kill();
    eventually("the replica is given up", async || !can_run(&plain, "SELECT * FROM t").await).await;
    assert!(!paused.log().contains("backend is down"));
    run(&mut manager, "stop @@heartbeat host1:0").await;
    eventually("heartbeats go on", async || paused.log().contains("backend is down")).await;

    eventually("the writer is down", async || lasting.log().contains("backend is down")).await;
    let mut client = lasting.connect().await;
    run(&mut client, "FLUSH TABLES; SET time_zone = '+01:00'").await;
    assert_eq!(rows(&mut client, "SELECT id FROM t ORDER BY n, id DESC LIMIT 1").await, ["4"]);
    assert!(!can_run(&lasting, "SELECT GET_LOCK('a', 0)").await);
    assert_eq!(rows(&mut client, "SELECT COUNT(*), MAX(id) FROM t").await, ["4|4"]);
    assert!(!can_run(&lasting, "DELETE FROM t").await);
}
