//! What is unsafe is refused before any row moves.

use super::{Site, assert_says, assert_whole, t_on};
use crate::support::{Flavour, Proxy, outcome, run};

crate::on_both_flavours!(unsafe_moves_are_refused);

async fn unsafe_moves_are_refused(flavour: Flavour) {
    let mut site = Site::on_one_host(flavour).await;
    let mut client = site.start_filled(&t_on("mod2", 2), 12).await;
    run(&mut client, "UPDATE t SET n = id DIV 2").await;
    site.edit(&t_on("mod3", 3));
    let third = site.nodes[2].name.clone();
    let (drop, create) =
        (format!("DROP DATABASE IF EXISTS {third}"), format!("CREATE DATABASE IF NOT EXISTS {third}"));
    let cases = [
        (
            "CREATE TRIGGER audit BEFORE DELETE ON t FOR EACH ROW SET @n = 1",
            "DROP TRIGGER audit",
            "the trigger audit on dn1",
        ),
        (
            "CREATE TABLE c (t INT, CONSTRAINT up FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)",
            "DROP TABLE c",
            "the foreign key up",
        ),
        (
            "UPDATE t SET n = 1 WHERE id IN (4, 7) OR n = 1; UPDATE t SET n = 99 WHERE id IN (2, 3); ALTER TABLE t ADD UNIQUE KEY u (n)",
            "ALTER TABLE t DROP KEY u",
            "would collide on dn2",
        ),
        ("ALTER TABLE t ENGINE = MyISAM", "ALTER TABLE t ENGINE = InnoDB", "MyISAM"),
        (&drop[..], &create[..], "run CREATE DATABASE"),
    ];
    for (hazard, cure, refusal) in cases {
        for node in &site.nodes[..2] {
            run(&mut node.connect().await, hazard).await;
        }
        assert_says(&site.command(&["reshard", "--dry-run"]).failure(), &["APP.t", refusal]);
        assert_says(&site.command(&["reshard", "--yes"]).failure(), &["no row has moved", refusal]);
        assert_eq!((site.count(0, "t").await, site.count(1, "t").await), (6, 6));
        for node in &site.nodes[..2] {
            run(&mut node.connect().await, cure).await;
        }
    }
    site.proxy.write(
        &site
            .conf(&t_on("x", 2))
            .rule("x", "id", "AutoPartitionByLong", &[("mapFile", "x.txt")])
            .file("x.txt", "0-5=0\n6-11=1"),
    );
    assert_says(&site.command(&["reshard", "--yes"]).failure(), &["key \"12\" would have no shard"]);
    assert_whole(&mut client, 12).await;
}

#[tokio::test]
async fn another_proxy_must_be_stopped_first() {
    let mut site = Site::on_one_host(Flavour::MariaDb).await;
    site.start_filled(&t_on("mod2", 2), 12).await;
    let mut other = Proxy::start(site.conf(&t_on("mod2", 2))).await;
    site.edit(&t_on("mod3", 3));
    assert_says(&site.command(&["reshard", "--yes"]).failure(), &["2 proxies"]);
    site.proxy.kill();
    assert_says(&site.command(&["reshard", "--yes"]).failure(), &["a proxy serves these databases"]);
    assert_whole(&mut other.connect().await, 12).await;
    other.kill();
    site.command(&["reshard", "--yes"]).success();
    assert_says(&outcome(&mut other.command(&["start"]), "").failure(), &["APP.t"]);
}

#[tokio::test]
async fn it_shows_its_plan_and_asks() {
    let mut site = Site::on_one_host(Flavour::MariaDb).await;
    let mut client = site.start_filled(&t_on("mod2", 2), 12).await;
    assert_says(&site.command(&["reshard"]).stderr, &["no row has to move"]);
    site.edit(&t_on("mod3", 3));
    let plan = site.command(&["reshard", "--dry-run"]).success();
    let plan: Vec<String> =
        plan.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        plan,
        ["APP.t: 8 of 12 rows move (66.7%)", "shard now after", "dn1 6 4", "dn2 6 4", "dn3 0 4 (new table)"]
    );
    for answer in ["", "n\n"] {
        assert_says(
            &outcome(&mut site.proxy.command(&["reshard"]), answer).failure(),
            &["Move 8 rows?", "--yes"],
        );
        assert_eq!(site.count(2, "t").await, 0);
    }
    assert_says(&outcome(&mut site.proxy.command(&["reshard"]), "y\n").stderr, &["moved 8 rows"]);
    assert_eq!(site.count(2, "t").await, 4);
    assert_whole(&mut client, 12).await;
}

#[tokio::test]
async fn without_asking_it_shows_the_plan_of_a_dry_run() {
    let mut site = Site::on_two_hosts(Flavour::MariaDb).await;
    site.start_filled(&t_on("murmur4", 4), 500).await;
    for count in [5, 3] {
        site.edit(&t_on(&format!("murmur{count}"), count));
        let foreseen = site.command(&["reshard", "--dry-run"]).success();
        assert_says(&foreseen, &[" of 500 rows move"]);
        assert_eq!(site.command(&["reshard", "--yes"]).success(), foreseen);
    }
}
