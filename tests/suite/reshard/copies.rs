//! Tables that gain or lose copies while they are written, with a kill on the way.

use mysql_async::Conn;

use super::{Site, assert_says, assert_whole, fill, global_t, t_on};
use crate::support::{Flavour, eventually, rows, run};

crate::on_both_flavours!(a_large_table_is_copied_while_it_is_written, global_to_sharded_and_back);

/// Adds to `n`, and adds and removes a row, until a reshard has succeeded. Returns by how much.
async fn write_during_reshard(site: &Site, client: &mut Conn) -> u64 {
    let (mut running, mut writes) = (site.spawn(&["reshard", "--yes"]), 0);
    while running.is_running() {
        writes += run(client, &format!("UPDATE t SET n = n + 1 WHERE id = {}", writes % 500 + 1)).await;
        run(client, "INSERT INTO t (n) VALUES (-1)").await;
        assert_eq!(run(client, "UPDATE t SET id = -id WHERE n = -1").await, 1);
        assert_eq!(run(client, "DELETE FROM t WHERE id < 0").await, 1);
    }
    assert!(running.succeeds().await);
    site.command(&["verify"]).success();
    writes
}

async fn start(site: &mut Site, tables: &str, count: u64) -> Conn {
    let mut client = site.start(tables).await;
    run(&mut client, "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT DEFAULT 0, KEY (n))").await;
    fill(&mut client, "t (id)", count, |id| id.to_string()).await;
    client
}

#[tokio::test]
async fn a_global_table_gains_a_copy_while_it_is_written() {
    let mut site = Site::on_two_hosts(Flavour::MariaDb).await;
    start(&mut site, &global_t(2), 500).await;
    site.edit(&global_t(3));
    let killed = site.spawn(&["reshard", "--yes", "--rate", "100"]);
    site.until_rows_reach(2, "t", 1).await;
    drop(killed);
    let mut client = site.start(&global_t(3)).await;
    assert_whole(&mut client, 500).await;
    let writes = write_during_reshard(&site, &mut client).await;
    let mut copy = site.nodes[2].connect().await;
    assert_eq!(rows(&mut copy, "SELECT COUNT(*), SUM(n) FROM t").await, [format!("500|{writes}")]);
}

async fn a_large_table_is_copied_while_it_is_written(flavour: Flavour) {
    let mut site = Site::on_two_hosts(flavour).await;
    let mut client = start(&mut site, &global_t(1), 21_000).await;
    let (mut source, mut writes) = (site.nodes[0].connect().await, 0);
    site.edit(&global_t(2));
    let killed = site.spawn(&["reshard", "--yes"]);
    eventually("changes are logged", async || {
        writes += run(&mut client, "UPDATE t SET n = n + 1 WHERE id = 1").await;
        !rows(&mut source, "SHOW TRIGGERS").await.is_empty()
    })
    .await;
    drop(killed);
    let mut client = site.start(&global_t(2)).await;
    writes += write_during_reshard(&site, &mut client).await;
    let mut copy = site.nodes[1].connect().await;
    assert_eq!(rows(&mut copy, "SELECT COUNT(*), SUM(n) FROM t").await, [format!("21000|{writes}")]);
    for leftovers in ["SHOW TRIGGERS", "SHOW TABLES LIKE '%changes%'"] {
        assert!(rows(&mut source, leftovers).await.is_empty());
    }
}

async fn global_to_sharded_and_back(flavour: Flavour) {
    let mut site = Site::on_two_hosts(flavour).await;
    start(&mut site, &global_t(3), 600).await;
    let mut writes = 0;
    // Each is killed while the node gets its first new rows.
    let steps = [(t_on("mod4", 4), "450 of 600 rows move", 3, 1), (global_t(2), "moved or copied", 0, 151)];
    for (tables, outlook, node, count) in steps {
        site.edit(&tables);
        assert_says(&site.command(&["reshard", "--dry-run"]).success(), &[outlook]);
        let killed = site.spawn(&["reshard", "--yes", "--rate", "100"]);
        site.until_rows_reach(node, "t", count).await;
        drop(killed);
        let mut client = site.start(&tables).await;
        assert_whole(&mut client, 600).await;
        writes += write_during_reshard(&site, &mut client).await;
        assert_eq!(rows(&mut client, "SELECT COUNT(*), SUM(n) FROM t").await, [format!("600|{writes}")]);
    }
    assert_eq!((site.count(1, "t").await, site.count(2, "t").await), (600, 0));
}
