use mysql_async::consts::StatusFlags;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};

use super::{Cluster, TOTAL, add, both, number, run_all};
use crate::on_both_flavours;
use crate::support::{Flavour, Proxy, error_of, eventually, repository, rows, run};

on_both_flavours!(
    transactions_behave_as_on_one_server,
    snapshots_span_all_hosts,
    a_lost_branch_fails_the_transaction,
    ddl_that_fails_on_some_nodes_names_them_and_can_be_finished,
);

/// The rows or the error code, and the status flags that follow.
async fn answer(connection: &mut Conn, sql: &str) -> String {
    let outcome = match connection.query::<Row, _>(sql).await {
        Ok(rows) => format!("{:?}", rows.into_iter().map(Row::unwrap).collect::<Vec<_>>()),
        Err(mysql_async::Error::Server(error)) => error.code.to_string(),
        Err(error) => panic!("{sql}: {error}"),
    };
    run(connection, "DO 0").await;
    let flags = StatusFlags::SERVER_STATUS_IN_TRANS
        | StatusFlags::SERVER_STATUS_AUTOCOMMIT
        | StatusFlags::SERVER_STATUS_IN_TRANS_READONLY;
    format!("{outcome} {:?}", connection.last_ok_packet().unwrap().status_flags() & flags)
}

async fn transactions_behave_as_on_one_server(first: Flavour) {
    let cluster = Cluster::shared(&both(first)).await;
    let proxy = Proxy::start(cluster.conf()).await;
    let plain = crate::support::Backend::shared(first).await.database().await;
    let (mut client, mut oracle) = (proxy.connect().await, plain.connect().await);
    let script = std::fs::read_to_string(repository("tests/suite/transactions/statements.sql")).unwrap();
    for (number, sql) in (1..).zip(script.lines()).filter(|(_, line)| line.ends_with(';')) {
        assert_eq!(answer(&mut client, sql).await, answer(&mut oracle, sql).await, "line {number}: {sql}");
    }
    assert!(!proxy.log().contains("recover"), "a healthy commit needs no recovery");
    for node in &cluster.nodes {
        assert_eq!(rows(&mut node.connect().await, "SELECT id FROM rates").await, ["1"]);
    }
}

async fn snapshots_span_all_hosts(first: Flavour) {
    let cluster = Cluster::shared(&both(first)).await;
    let proxy = cluster.open().await;
    let (mut reader, mut writer) = (proxy.connect().await, proxy.connect().await);
    let transfer = format!("BEGIN; {}; {}; COMMIT", add(0, -1), add(1, 1));
    let balance = |id| format!("SELECT balance FROM accounts WHERE id = {id}");
    for begin in ["WITH CONSISTENT SNAPSHOT", "READ ONLY, WITH CONSISTENT SNAPSHOT"] {
        let before = number(&mut reader, &balance(1)).await;
        run(&mut reader, &format!("START TRANSACTION {begin}")).await;
        run_all(&mut writer, &transfer).await;
        assert_eq!(number(&mut reader, &balance(1)).await, before);
        assert_eq!(rows(&mut reader, "SELECT SUM(balance) FROM accounts").await, [TOTAL]);
        run(&mut reader, "COMMIT").await;
    }
    // One snapshot is from before the transfer. The other is from after it, though its host was asked before.
    run_all(&mut reader, &format!("BEGIN; {}; {} LIMIT 0", balance(0), balance(1))).await;
    run_all(&mut writer, &transfer).await;
    assert_eq!(error_of(&mut reader, "SELECT SUM(balance) FROM accounts").await.code, 1213);
}

async fn a_lost_branch_fails_the_transaction(first: Flavour) {
    let cluster = Cluster::shared(&both(first)).await;
    let proxy = cluster.open().await;
    let (mut client, begin) = (proxy.connect().await, format!("BEGIN; {}; {}", add(0, -1), add(1, 1)));
    for (host, relay) in cluster.relays.iter().enumerate() {
        run_all(&mut client, &begin).await;
        relay.cut();
        assert_eq!(cluster.settled_balance(host).await, 1000);
        error_of(&mut client, &add(host, 1)).await;
        assert_eq!(error_of(&mut client, &add(1 - host, 1)).await.code, 1402);
        assert_eq!(error_of(&mut client, "COMMIT").await.code, 1402);
    }
    run_all(&mut client, &begin).await;
    client.disconnect().await.unwrap();
    assert_eq!([cluster.settled_balance(0).await, cluster.settled_balance(1).await], [1000, 1000]);
}

async fn ddl_that_fails_on_some_nodes_names_them_and_can_be_finished(first: Flavour) {
    let cluster = Cluster::shared(&both(first)).await;
    let proxy = cluster.open().await;
    let mut client = proxy.connect().await;
    run(&mut client, "UPDATE accounts SET balance = IF(id IN (6, 7), id - 4, id)").await;
    let alter = "ALTER TABLE accounts ADD UNIQUE KEY once (balance)";
    let error = error_of(&mut client, alter).await;
    assert!(
        error.code == 1062 && error.message.contains("dn3, dn4") && !error.message.contains("dn2"),
        "{error}"
    );
    run_all(&mut client, &format!("UPDATE accounts SET balance = id; {alter}")).await;
    assert_eq!(error_of(&mut client, alter).await.code, 1061);

    cluster.relays[1].set_down(true);
    let drop_key = "ALTER TABLE accounts DROP KEY once";
    let error = error_of(&mut client, drop_key).await;
    assert!(error.message.contains("dn2, dn4"), "{error}");
    cluster.relays[1].set_down(false);
    run(&mut client, drop_key).await;
    for node in &cluster.nodes {
        assert_eq!(rows(&mut node.connect().await, "SHOW INDEX FROM accounts").await.len(), 1);
    }
}

#[tokio::test]
async fn handle_distributed_transactions_refuses_or_logs() {
    let cluster = Cluster::shared(&Flavour::ALL).await;
    let mut proxy = cluster.open().await;
    let write = "UPDATE accounts SET balance = balance + 1 WHERE id < 2";
    proxy.write(&cluster.conf().property("handleDistributedTransactions", "1"));
    proxy.restart().await;
    let mut client = proxy.connect().await;
    assert!(error_of(&mut client, write).await.message.contains("dn1, dn2"));
    run_all(&mut client, "SET xa = on; CREATE TABLE rates (id INT); INSERT INTO rates VALUES (1)").await;

    proxy.write(&cluster.conf().property("handleDistributedTransactions", "2"));
    proxy.restart().await;
    run(&mut proxy.connect().await, write).await;
    eventually("it is logged", async || proxy.log().contains("distributed transaction")).await;
    assert_eq!([cluster.settled_balance(0).await, cluster.settled_balance(1).await], [1001, 1001]);
}

#[tokio::test]
async fn a_decision_table_may_be_younger_than_a_snapshot() {
    for first in Flavour::ALL {
        let cluster = Cluster::shared(&both(first)).await;
        let proxy = cluster.open().await;
        let mut client = proxy.connect().await;
        run_all(&mut client, "BEGIN; SELECT balance FROM accounts WHERE id = 0").await;
        let rebuild = "ALTER TABLE _mycat_rs_decisions FORCE, ALGORITHM=COPY";
        run(&mut cluster.nodes[0].connect().await, rebuild).await;
        assert_eq!(rows(&mut client, "SELECT SUM(balance) FROM accounts").await, [TOTAL]);
        run_all(&mut client, &format!("{}; {}; COMMIT", add(0, -1), add(1, 1))).await;
        assert_eq!([cluster.settled_balance(0).await, cluster.settled_balance(1).await], [999, 1001]);
    }
}
