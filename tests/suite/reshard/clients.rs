//! Whom a running reshard holds up, and who holds it up.

use super::{Site, assert_says, assert_whole, t_on};
use crate::admin::replicated::Replicated;
use crate::support::{Flavour, Proxy, eventually, rows, run};

/// Rows go from four nodes to five, slowly, beside the table `other`.
async fn moving() -> (Site, mysql_async::Conn, super::Running) {
    let mut site = Site::on_two_hosts(Flavour::MariaDb).await;
    let mut client = site.start_filled(&t_on("murmur4", 4), 1000).await;
    run(&mut client, "CREATE TABLE other (n INT)").await;
    site.edit(&t_on("murmur5", 5));
    let running = site.spawn(&["reshard", "--yes", "--rate", "100"]);
    site.until_rows_reach(4, "t", 1).await;
    (site, client, running)
}

#[tokio::test]
async fn an_open_transaction_sees_no_row_move() {
    for opening in [&["BEGIN", "SELECT * FROM other"][..], &["START TRANSACTION WITH CONSISTENT SNAPSHOT"]] {
        let (site, mut client, running) = moving().await;
        for sql in opening {
            run(&mut client, sql).await;
        }
        let moved = site.count(4, "t").await;
        for _ in 0..3 {
            assert_eq!(run(&mut site.proxy.connect().await, "UPDATE t SET n = n + 1 WHERE id = 2").await, 1);
            assert_whole(&mut client, 1000).await;
        }
        assert_eq!(run(&mut client, "UPDATE t SET n = n + 1").await, 1000);
        assert_whole(&mut client, 1000).await;
        assert_eq!(site.count(4, "t").await, moved);
        assert_says(&site.command(&["reload"]).failure(), &["a reshard is running"]);
        run(&mut client, "COMMIT").await;
        assert!(running.succeeds().await);
        assert_whole(&mut client, 1000).await;
    }
}

#[tokio::test]
async fn a_transaction_on_another_table_passes_a_running_batch() {
    let (site, mut client, running) = moving().await;
    let mut blocker = site.nodes[4].connect().await;
    run(&mut blocker, "BEGIN; SELECT * FROM t FOR UPDATE").await;
    let stuck = format!(
        "SELECT query_id FROM information_schema.processlist WHERE info LIKE 'INSERT INTO `{}`%'",
        site.nodes[4].name
    );
    eventually("a transaction has begun and ended during one batch", async || {
        let before = rows(&mut blocker, &stuck).await;
        for sql in ["BEGIN", "SELECT * FROM other", "INSERT INTO other VALUES (1)", "COMMIT"] {
            run(&mut client, sql).await;
        }
        !before.is_empty() && before == rows(&mut blocker, &stuck).await
    })
    .await;
    run(&mut blocker, "COMMIT").await;

    // Without a snapshot it holds nothing up either.
    for sql in ["SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN", "DELETE FROM other"] {
        run(&mut client, sql).await;
    }
    site.until_rows_reach(4, "t", 150).await;
    assert_whole(&mut client, 1000).await;
    run(&mut client, "COMMIT").await;
    assert!(running.succeeds().await);
}

#[tokio::test]
async fn a_replica_that_lacks_the_moves_is_not_read() {
    let group = Replicated::start(Flavour::MariaDb, 2, true).await;
    let conf = group.conf(r#"balance="3""#, false);
    let proxy = Proxy::start(conf.clone()).await;
    let (mut client, mut replica) = (proxy.connect().await, group.connect(1).await);
    eventually("the replica is read", async || group.answerer(&mut client, "", "").await == 1).await;
    run(&mut replica, "STOP REPLICA SQL_THREAD").await;
    proxy.write(&conf.replace("schema.xml", "dn$1-2", "dn2,dn1"));
    let mut running = super::Running::of(&proxy, &["reshard", "--yes", "--rate", "4"]);
    while running.is_running() {
        assert_whole(&mut client, 4).await;
    }
    assert!(running.succeeds().await);
    assert_whole(&mut proxy.connect().await, 4).await;
    run(&mut replica, "START REPLICA SQL_THREAD").await;
    eventually("the replica is read", async || group.answerer(&mut client, "", "").await == 1).await;
    assert_whole(&mut client, 4).await;
}
