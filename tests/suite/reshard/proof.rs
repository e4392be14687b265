//! Four murmur nodes become five under writers, counting readers and kills. One plain server gets every
//! acknowledged write, and must end with the same rows. `MYCAT_RESHARD_ROWS` sets the table's size.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Site, fill, t_on};
use crate::support::{Backend, Flavour, Login, eventually, rows, run};

crate::on_both_flavours!(four_nodes_become_five, the_key_column_changes_too);

const WRITERS: u64 = 4;
const BALANCE: u64 = 100;
const COUNT: &str = "SELECT COUNT(*), SUM(n) FROM t";
const COUNT_IN_TRANSACTION: &str = "BEGIN;SELECT COUNT(*), SUM(n) FROM t;COMMIT";

struct Shared {
    proxy: Login,
    oracle: Login,
    rows: u64,
    /// Odd while the proxy is down.
    epoch: AtomicU64,
    is_over: AtomicBool,
    longest_write_micros: AtomicU64,
}

impl Shared {
    /// With the epoch in which it was made.
    async fn connect(&self) -> (Conn, u64) {
        loop {
            let epoch = self.epoch.load(SeqCst);
            if let (0, Ok(connection)) = (epoch % 2, self.proxy.try_connect().await) {
                return (connection, epoch);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Only a kill of the proxy may fail a statement.
    fn excuse(&self, sql: &str, error: &mysql_async::Error, epoch: u64) {
        let is_killed = self.epoch.load(SeqCst) != epoch && !matches!(error, mysql_async::Error::Server(_));
        assert!(is_killed, "{sql}: {error}");
    }
}

/// Every write keeps the number of rows and the sum of `n`, and stamps one row with its number.
async fn write(shared: Arc<Shared>, writer: u64) -> u64 {
    let mut random = StdRng::seed_from_u64(writer);
    let mut ids: Vec<u64> = (1..=shared.rows).filter(|id| id % WRITERS == writer).collect();
    let (mut oracle, (mut client, mut epoch)) = (shared.oracle.connect().await, shared.connect().await);
    let mut stamp = 0;
    while !shared.is_over.load(SeqCst) {
        stamp += 1;
        let slot = random.random_range(0..ids.len());
        let (id, other) = (ids[slot], ids[(slot + 1) % ids.len()]);
        let fresh = (shared.rows + stamp) * WRITERS + writer;
        let n: i64 = oracle.query_first(format!("SELECT n FROM t WHERE id = {id}")).await.unwrap().unwrap();
        let look = ["", "SELECT * FROM other;"][stamp as usize % 2];
        let replace = |new| {
            format!(
                "BEGIN;{look}DELETE FROM t WHERE id = {id};INSERT INTO t VALUES ({new}, {n}, {stamp}, 'new');COMMIT"
            )
        };
        let (script, stamped) = match random.random_range(0..6) {
            0 => (format!("UPDATE t SET stamp = {stamp} WHERE id = {id}"), id),
            1 => {
                (format!("INSERT INTO t VALUES ({id}, 0, 0, '') ON DUPLICATE KEY UPDATE stamp = {stamp}"), id)
            }
            2 => (format!("UPDATE t SET id = {fresh}, stamp = {stamp} WHERE id = {id}"), fresh),
            3 => (replace(id), id),
            4 => (replace(fresh), fresh),
            _ => (
                format!(
                    "BEGIN;UPDATE t SET n = n - 1, stamp = {stamp} WHERE id = {id};UPDATE t SET n = n + 1 WHERE id = {other};COMMIT"
                ),
                id,
            ),
        };
        let mut is_done = true;
        for sql in script.split(';') {
            let began = Instant::now();
            if let Err(error) = client.query_drop(sql).await {
                shared.excuse(sql, &error, epoch);
                is_done = false;
                break;
            }
            shared.longest_write_micros.fetch_max(began.elapsed().as_micros() as u64, SeqCst);
            assert!(client.affected_rows() > 0 || !sql.contains(" t "), "{sql} found no row");
        }
        // Unacknowledged, it may have happened or not.
        let check = format!("SELECT stamp FROM t WHERE id = {stamped} FOR UPDATE");
        while shared.epoch.load(SeqCst) != epoch {
            (client, epoch) = shared.connect().await;
            match client.query_first(&check).await {
                Ok(found) => is_done |= found == Some(stamp),
                Err(error) => shared.excuse(&check, &error, epoch),
            }
        }
        if is_done {
            run(&mut oracle, &script).await;
            ids[slot] = stamped;
        }
    }
    stamp
}

async fn count(shared: Arc<Shared>, script: &'static str) -> u64 {
    let ((mut client, mut epoch), mut counts) = (shared.connect().await, 0);
    while !shared.is_over.load(SeqCst) {
        let began = Instant::now();
        for sql in script.split(';') {
            match client.query_first::<(u64, u64), _>(sql).await {
                Ok(Some(found)) => assert_eq!(found, (shared.rows, shared.rows * BALANCE), "{script}"),
                Ok(None) => {}
                Err(error) => {
                    shared.excuse(sql, &error, epoch);
                    (client, epoch) = shared.connect().await;
                    break;
                }
            }
        }
        counts += 1;
        tokio::time::sleep(began.elapsed() * 2).await;
    }
    counts
}

async fn four_nodes_become_five(flavour: Flavour) {
    prove(flavour, "id").await;
}

async fn the_key_column_changes_too(flavour: Flavour) {
    prove(flavour, "note").await;
}

async fn prove(flavour: Flavour, old_key: &str) {
    let size: u64 = std::env::var("MYCAT_RESHARD_ROWS").map_or(10_000, |rows| rows.parse().unwrap());
    let (mut site, plain) =
        (Site::on_two_hosts(flavour).await, Backend::shared(flavour).await.database().await);
    let before = site.conf(&t_on("x", 4)).rule("x", old_key, "PartitionByMurmurHash", &[("count", "4")]);
    let (mut client, mut oracle) = (site.start_with(&before).await, plain.connect().await);
    for connection in [&mut client, &mut oracle] {
        run(connection, "CREATE TABLE other (n INT)").await;
        run(connection, "CREATE TABLE t (id BIGINT PRIMARY KEY, n INT, stamp BIGINT, note VARCHAR(60))")
            .await;
        fill(connection, "t", size, |id| format!("{id}, {BALANCE}, 0, 'row {id}'")).await;
    }
    let shared = Arc::new(Shared {
        proxy: site.proxy.login(),
        oracle: plain.login,
        rows: size,
        epoch: 0.into(),
        is_over: false.into(),
        longest_write_micros: 0.into(),
    });
    let start_clients = || {
        let counts = [COUNT, COUNT_IN_TRANSACTION].map(|script| tokio::spawn(count(shared.clone(), script)));
        (0..WRITERS).map(|writer| tokio::spawn(write(shared.clone(), writer))).chain(counts).collect()
    };
    // Under another key, these writes are only right once the reshard has begun.
    let mut clients: Vec<_> = if old_key == "id" { start_clients() } else { Vec::new() };

    site.edit(&t_on("murmur5", 5));
    let rate = (size / if old_key == "id" { 10 } else { 3 }).to_string();
    for kill in 1..=4 {
        let running = site.spawn(&["reshard", "--yes", "--rate", &rate]);
        let starts = || site.proxy.log().matches("reshard @@start").count() as u64;
        eventually("the proxy has the command", async || starts() == kill).await;
        for tenth in 1..=10 {
            site.until_rows_reach(4, "t", size * (10 * (kill - 1) + tenth) / 300).await;
            if clients.is_empty() {
                clients = start_clients();
            }
        }
        if kill % 2 == 0 {
            shared.epoch.fetch_add(1, SeqCst);
            site.proxy.restart().await;
            shared.epoch.fetch_add(1, SeqCst);
        }
        drop(running);
    }
    assert!(site.spawn(&["reshard", "--yes"]).succeeds().await);
    shared.is_over.store(true, SeqCst);
    let mut done = Vec::new();
    for client in clients {
        done.push(client.await.unwrap());
    }
    assert!(done.iter().all(|&count| count > 0));
    println!(
        "writes and counts: {done:?}; longest write: {} ms",
        shared.longest_write_micros.load(SeqCst) / 1000
    );

    let (mut client, all) = (site.proxy.connect().await, "SELECT * FROM t ORDER BY id");
    assert!(
        rows(&mut client, all).await == rows(&mut oracle, all).await,
        "the rows differ from one server's"
    );
    eventually("the fifth node has its share", async || site.count(4, "t").await > size / 7).await;
    site.command(&["verify"]).success();
}
