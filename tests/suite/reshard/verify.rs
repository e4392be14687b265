use super::{Site, assert_says, assert_whole, fill, t_on};
use crate::support::{Flavour, Proxy, eventually, rows, run};

crate::on_both_flavours!(misplaced_rows_are_listed_and_moved_home);

const FAMILY: &str = r#"<table name="t" dataNode="dn$1-2" rule="mod2"><childTable name="c" joinKey="code" parentKey="code"/></table>"#;

async fn misplaced_rows_are_listed_and_moved_home(flavour: Flavour) {
    let mut site = Site::on_two_hosts(flavour).await;
    let mut client = site.start_filled(&t_on("mod4", 4), 100).await;
    assert_eq!(site.command(&["verify"]).success(), "");
    run(&mut client, "DELETE FROM t WHERE id IN (5, 7)").await;
    run(&mut site.nodes[0].connect().await, "INSERT INTO t (id) VALUES (5), ('007')").await;

    let mut client = site.start(&t_on("mod4", 4)).await;
    assert_says(&site.proxy.log(), &["APP.t", "verify --fix"]);
    let listed = site.command(&["verify"]);
    assert_eq!(listed.code, Some(1));
    assert_eq!(
        listed.stdout,
        "APP.t: key \"5\" is on dn1 and belongs on dn2\nAPP.t: key \"7\" is on dn1 and belongs on dn4\n"
    );
    site.command(&["verify", "--fix"]).success();
    site.command(&["verify"]).success();
    assert_whole(&mut client, 100).await;
    assert_eq!(rows(&mut client, "SELECT id FROM t WHERE id = 7").await, ["7"]);
}

#[tokio::test]
async fn a_fix_goes_through_the_proxy_and_nobody_sees_half_a_move() {
    let mut site = Site::on_two_hosts(Flavour::MariaDb).await;
    let mut client = site.start_filled(&t_on("mod2", 2), 2000).await;
    let mut other = Proxy::start(site.conf(&t_on("mod2", 2))).await;
    // A reload records that the rows fit, so the strays are not taken for another rule.
    site.command(&["reload"]).success();
    run(&mut site.nodes[0].connect().await, "INSERT INTO t (id) SELECT seq FROM seq_2001_to_12000").await;
    assert_says(&site.command(&["verify", "--fix"]).failure(), &["2 proxies"]);
    other.kill();

    let (count, mut reader) = ("SELECT COUNT(*) FROM t", site.proxy.connect().await);
    run(&mut client, "BEGIN").await;
    run(&mut client, "SELECT * FROM t WHERE id = 2").await;
    let mut running = site.spawn(&["verify", "--fix"]);
    eventually("the proxy has the command", async || site.proxy.log().matches("reshard @@fix").count() == 2)
        .await;
    assert_eq!(rows(&mut client, count).await, ["12000"]);
    assert_eq!(site.count(1, "t").await, 1000);
    run(&mut client, "COMMIT").await;
    while running.is_running() {
        assert_eq!(rows(&mut reader, count).await, ["12000"]);
    }
    assert!(running.succeeds().await);
    assert_whole(&mut client, 12_000).await;
    run(&mut client, "ALTER TABLE t ADD x INT").await;
}

#[tokio::test]
async fn a_row_that_would_collide_stays_and_the_rest_move() {
    let mut site = Site::on_one_host(Flavour::MariaDb).await;
    site.start_filled(&t_on("mod2", 2), 4).await;
    site.proxy.kill();
    run(&mut site.nodes[0].connect().await, "INSERT INTO t VALUES (3, 9), (5, 9), (7, 9)").await;
    assert_says(&site.command(&["verify", "--fix"]).failure(), &["collides", "'3'", "rows moved: 2"]);
    assert_eq!(rows(&mut site.nodes[0].connect().await, "SELECT * FROM t").await, ["2|0", "3|9", "4|0"]);
    assert_eq!(
        rows(&mut site.nodes[1].connect().await, "SELECT * FROM t").await,
        ["1|0", "3|0", "5|9", "7|9"]
    );
}

#[tokio::test]
async fn children_go_to_their_parents() {
    let mut site = Site::on_one_host(Flavour::MariaDb).await;
    let mut client = site.start(FAMILY).await;
    run(&mut client, "CREATE TABLE t (id INT PRIMARY KEY, code CHAR(3) UNIQUE)").await;
    run(&mut client, "CREATE TABLE c (id INT PRIMARY KEY, code CHAR(3))").await;
    fill(&mut client, "t", 2, |id| format!("{id}, 'p{id}'")).await;
    let strays =
        "INSERT INTO t VALUES (3, 'p3'); INSERT INTO c VALUES (1, 'p1'), (2, 'p2'), (3, 'p3'), (4, 'no')";
    run(&mut site.nodes[0].connect().await, strays).await;
    assert_says(
        &site.command(&["verify"]).stdout,
        &["APP.c: key \"p1\" is on dn1 and belongs on dn2", "APP.t: key \"3\""],
    );
    site.command(&["verify", "--fix"]).success();
    assert_eq!(rows(&mut site.nodes[1].connect().await, "SELECT id FROM c").await, ["1", "3"]);
    assert_eq!(rows(&mut client, "SELECT COUNT(*) FROM t JOIN c USING (code)").await, ["3"]);
}

#[tokio::test]
async fn copies_and_definitions_that_differ_are_named() {
    let mut site = Site::on_one_host(Flavour::MariaDb).await;
    let mut client = site
        .start_filled(&(t_on("mod3", 3) + r#"<table name="g" dataNode="dn$1-3" type="global"/>"#), 6)
        .await;
    run(&mut client, "CREATE TABLE g (id INT PRIMARY KEY, name VARCHAR(9))").await;
    run(&mut client, "INSERT INTO g VALUES (1, 'a'), (2, NULL)").await;
    site.command(&["verify"]).success();
    run(
        &mut site.nodes[1].connect().await,
        "UPDATE g SET name = 'A' WHERE id = 1; ALTER TABLE t MODIFY n BIGINT",
    )
    .await;
    run(&mut site.nodes[2].connect().await, "DROP TABLE t").await;
    let listed = site.command(&["verify", "--fix"]);
    assert_eq!(listed.code, Some(1));
    assert_says(
        &listed.stdout,
        &["APP.g: its copy on dn2", "only dn2 has column 2 `n` bigint", "APP.t: the table is missing on dn3"],
    );
}

#[tokio::test]
async fn fixing_is_no_way_around_the_guard() {
    let mut site = Site::on_one_host(Flavour::MariaDb).await;
    let mut client = site.start_filled(&t_on("mod2", 2), 10).await;
    site.edit(&t_on("murmur2", 2));
    assert_says(&site.command(&["verify", "--fix"]).failure(), &["no row has moved", "mycat-rs reshard"]);
    assert_whole(&mut client, 10).await;
}
