use std::time::Instant;

use futures_util::future::join_all;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use super::{Cluster, TOTAL, add, code, number, run_all};
use crate::support::{Flavour, Proxy, error_of, eventually, rows, run};

/// Each client takes 1 from its account, and then all give it to the next one's. Returns the error messages.
async fn pay_in_a_ring(clients: &mut [Conn], accounts: &[u32]) -> Vec<String> {
    for (client, account) in clients.iter_mut().zip(accounts) {
        run_all(client, &format!("BEGIN; {}", add(account, -1))).await;
    }
    let payments = clients.iter_mut().zip(accounts.iter().cycle().skip(1)).map(async |(client, next)| {
        let outcome = client.query_drop(add(next, 1)).await;
        assert!(outcome.is_ok() || code(&outcome) == Some(1213), "{outcome:?}");
        // A victim has nothing left to commit.
        run(client, "COMMIT").await;
        outcome.err().map(|error| error.to_string())
    });
    let errors = join_all(payments).await.into_iter().flatten().collect();
    assert_eq!(rows(&mut clients[0], "SELECT SUM(balance) FROM accounts").await, [TOTAL]);
    errors
}

#[tokio::test]
async fn a_cycle_has_one_victim() {
    let cluster = Cluster::shared(&Flavour::ALL).await;
    let proxy = cluster.open().await;
    for accounts in [&[0, 2][..], &[1, 3], &[0, 1], &[0, 1, 2], &[0, 2, 1, 3]] {
        let mut clients = join_all(accounts.iter().map(|_| proxy.connect())).await;
        let start = Instant::now();
        let errors = pay_in_a_ring(&mut clients, accounts).await;
        println!("the cycle over accounts {accounts:?} took {:?}", start.elapsed());
        assert!(errors.len() == 1 && !errors[0].contains("presumed"), "{accounts:?}: {errors:?}");
    }
}

#[tokio::test]
async fn a_cycle_is_found_among_many_hosts_of_one_server() {
    let cluster = Cluster::shared(&[Flavour::MariaDb; 6]).await;
    let proxy = cluster.open().await;
    let accounts = [0, 1, 2, 3, 4, 5];
    let errors = pay_in_a_ring(&mut join_all(accounts.map(|_| proxy.connect())).await, &accounts).await;
    assert!(errors.len() == 1 && errors[0].contains("Deadlock found"), "{errors:?}");
}

#[tokio::test]
async fn a_cycle_is_found_while_other_proxies_watch_the_same_servers() {
    let cluster = Cluster::shared(&Flavour::ALL).await;
    let (proxy, mut others) = (cluster.open().await, Vec::new());
    for base in (10..50).step_by(8) {
        let other = Proxy::start(cluster.conf()).await;
        let (mut holder, mut waiter) = (other.connect().await, other.connect().await);
        run_all(&mut holder, &format!("BEGIN; {}", add(base, 0))).await;
        let wait = format!("BEGIN; {}; {}", add(base + 1, 0), add(base, 0));
        others.push((other, holder, tokio::spawn(async move { run_all(&mut waiter, &wait).await })));
    }
    for _ in 0..4 {
        let (mut clients, start) = ([proxy.connect().await, proxy.connect().await], Instant::now());
        let errors = pay_in_a_ring(&mut clients, &[0, 1]).await;
        println!("beside five other proxies, the cycle took {:?}", start.elapsed());
        assert!(errors.len() == 1 && errors[0].contains("Deadlock found"), "{errors:?}");
    }
    for (_proxy, mut holder, waiter) in others {
        run(&mut holder, "COMMIT").await;
        waiter.await.unwrap();
    }
}

#[tokio::test]
async fn a_cycle_through_two_proxies_ends() {
    let cluster = Cluster::shared(&Flavour::ALL).await;
    let (one, other) = (cluster.open().await, Proxy::start(cluster.conf()).await);
    let errors = pay_in_a_ring(&mut [one.connect().await, other.connect().await], &[0, 1]).await;
    assert!(errors[0].contains("Deadlock presumed"), "{errors:?}");
}

#[tokio::test]
async fn a_cycle_through_a_metadata_lock_ends() {
    let cluster = Cluster::shared(&Flavour::ALL).await;
    let proxy = cluster.open().await;
    let (mut one, mut other) = (proxy.connect().await, proxy.connect().await);
    run_all(&mut one, &format!("BEGIN; {}", add(0, 1))).await;
    run_all(&mut other, &format!("BEGIN; {}", add(1, 1))).await;
    let (mut direct, mut watcher) = (cluster.nodes[1].connect().await, cluster.nodes[1].connect().await);
    let waiting = format!("SELECT state FROM information_schema.processlist WHERE id = {}", direct.id());
    let altering = tokio::spawn(async move { run(&mut direct, "ALTER TABLE accounts ADD note INT").await });
    eventually("the ALTER waits", async || rows(&mut watcher, &waiting).await[0].contains("metadata")).await;
    let (error, _) = tokio::join!(async { error_of(&mut one, &add(5, 1)).await }, async {
        run_all(&mut other, &format!("{}; COMMIT", add(0, -1))).await
    });
    assert_eq!(error.code, 1213);
    altering.await.unwrap();
    assert_eq!(cluster.settled_balance(0).await, 999);
}

#[tokio::test]
async fn a_plain_wait_ends_in_the_servers_timeout_and_keeps_the_transaction() {
    let cluster = Cluster::shared(&Flavour::ALL).await;
    let proxy = cluster.open().await;
    let (mut holder, mut waiter) = (proxy.connect().await, proxy.connect().await);
    run_all(&mut holder, &format!("BEGIN; {}; {}", add(0, 1), add(1, 1))).await;
    run_all(&mut waiter, &format!("SET innodb_lock_wait_timeout = 1; BEGIN; {}; {}", add(2, 1), add(3, 1)))
        .await;
    for account in [0, 1] {
        assert_eq!(error_of(&mut waiter, &add(account, 1)).await.code, 1205);
    }
    run(&mut waiter, "COMMIT").await;
    assert_eq!(number(&mut waiter, "SELECT SUM(balance) FROM accounts").await, 60002);
}
