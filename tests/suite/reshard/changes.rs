//! Every kind of change, with the proxy running and with it stopped.

use super::{Site, assert_says, assert_whole, fill, global_t, t_on};
use crate::support::{Conf, Flavour, rows, run};

crate::on_both_flavours!(
    keys_and_parents_change,
    a_shard_is_emptied_in_lanes,
    a_column_that_is_added_meanwhile_loses_no_value,
    values_arrive_unchanged
);

/// Reshards to `conf`, and checks that the queries answer as before and that every row is at home.
async fn change(site: &mut Site, conf: &Conf, is_online: bool, queries: &[&str]) {
    let mut answers = Vec::new();
    for query in queries {
        answers.push(rows(&mut site.proxy.connect().await, query).await);
    }
    if !is_online {
        site.proxy.kill();
    }
    site.proxy.write(conf);
    let resharded = site.command(&["reshard", "--yes"]);
    assert_says(&resharded.stderr, &["the new layout is in force"]);
    site.command(&["verify"]).success();
    if !is_online {
        site.proxy.restart().await;
    }
    for (query, before) in queries.iter().zip(answers) {
        assert_eq!(rows(&mut site.proxy.connect().await, query).await, before, "{query}");
    }
}

async fn every_rule(is_online: bool) {
    let mut site = Site::on_two_hosts(Flavour::MariaDb).await;
    site.start_filled("", 300).await;
    let ranges = |count, lines| {
        site.conf(&t_on("x", count))
            .rule("x", "id", "AutoPartitionByLong", &[("mapFile", "x.txt")])
            .file("x.txt", lines)
    };
    let weighted = [("count", "5"), ("weightMapFile", "weights.txt")];
    let sub_tables = |count| {
        site.conf(&format!(r#"<table name="t" dataNode="dn1" subTables="t_$1-{count}" rule="mod{count}"/>"#))
    };
    let steps = [
        site.conf(&t_on("mod4", 4)),
        site.conf(&t_on("murmur4", 4)),
        site.conf(&t_on("murmur5", 5)),
        site.conf(&t_on("x", 5))
            .rule("x", "id", "PartitionByMurmurHash", &weighted)
            .file("weights.txt", "1=3"),
        site.conf(&t_on("murmur3", 3)).replace(
            "schema.xml",
            &format!(r#"<dataNode name="dn4" dataHost="host1" database="{}"/>"#, site.nodes[3].name),
            "",
        ),
        ranges(2, "0-199=0\n200-999=1"),
        ranges(3, "0-99=0\n100-199=2\n200-999=1"),
        sub_tables(2),
        sub_tables(3),
        site.conf(&global_t(3)),
        site.conf(r#"<table name="t" dataNode="dn2,dn4,dn5" rule="mod3"/>"#),
        site.conf(&global_t(2)),
        site.conf(&t_on("mod4", 4)),
        site.conf(r#"<table name="t" dataNode="dn5"/>"#),
        site.conf(r#"<table name="t" dataNode="dn2"/>"#),
        site.conf(""),
    ];
    for conf in &steps {
        change(&mut site, conf, is_online, &[]).await;
        assert_whole(&mut site.proxy.connect().await, 300).await;
    }
    for node in 1..5 {
        assert_eq!(site.count(node, "t").await, 0);
    }
}

#[tokio::test]
async fn every_rule_online() {
    every_rule(true).await;
}

#[tokio::test]
async fn every_rule_offline() {
    every_rule(false).await;
}

#[tokio::test]
async fn families_and_global_tables() {
    let tables = |count| {
        format!(
            r#"<table name="t" dataNode="dn$1-{count}" rule="murmur{count}">
                 <childTable name="by_key" joinKey="t" parentKey="id"/>
                 <childTable name="by_code" joinKey="code" parentKey="code">
                   <childTable name="leaf" joinKey="up" parentKey="id"/>
                 </childTable>
               </table>
               <table name="g" dataNode="dn$1-{count}" type="global"/>"#
        )
    };
    let mut site = Site::on_two_hosts(Flavour::MariaDb).await;
    let mut client = site.start(&tables(3)).await;
    for table in [
        "t (id INT PRIMARY KEY, code CHAR(9) UNIQUE)",
        "by_key (t INT, n INT)",
        "by_code (id INT PRIMARY KEY, code CHAR(9))",
        "leaf (up INT)",
        "g (id INT PRIMARY KEY)",
    ] {
        run(&mut client, &format!("CREATE TABLE {table}")).await;
    }
    fill(&mut client, "t", 100, |id| format!("{id}, 'c{id}'")).await;
    fill(&mut client, "by_key", 300, |id| format!("{}, 1", id % 100 + 1)).await;
    fill(&mut client, "by_code", 200, |id| format!("{id}, 'c{}'", id % 100 + 1)).await;
    fill(&mut client, "leaf", 200, |id| id.to_string()).await;
    fill(&mut client, "g", 100, |id| id.to_string()).await;
    let queries = [
        "SELECT COUNT(*), SUM(n) FROM t JOIN by_key ON t.id = by_key.t JOIN g ON g.id = t.id",
        "SELECT COUNT(*), SUM(up) FROM t JOIN by_code USING (code) JOIN leaf ON up = by_code.id",
    ];
    for (count, is_online) in [(5, true), (2, true), (4, false), (3, false)] {
        let conf = site.conf(&tables(count));
        change(&mut site, &conf, is_online, &queries).await;
        assert_eq!(
            (site.count(count - 1, "g").await, site.count(4, "g").await),
            (100, if count == 5 { 100 } else { 0 })
        );
    }
}

/// Each step changes what places the rows of `t`, or of `c`, or both.
async fn keys_and_parents_change(flavour: Flavour) {
    let parent = |layout: &str, children: &str| format!(r#"<table name="t" {layout}>{children}</table>"#);
    let on = |rule: &str, count: usize| format!(r#"dataNode="dn$1-{count}" rule="{rule}""#);
    let child = |key: &str| {
        format!(
            r#"<childTable name="c" joinKey="{key}" parentKey="id"><childTable name="leaf" joinKey="c" parentKey="id"/></childTable>"#
        )
    };
    let apart = |layout: &str| format!(r#"<table name="c" {layout}/><table name="leaf" {layout}/>"#);
    let global = r#"dataNode="dn$1-3" type="global""#;
    let mut site = Site::on_two_hosts(flavour).await;
    let mut client = site.start(&parent(&on("murmur4", 4), &child("a"))).await;
    for table in [
        "t (id INT PRIMARY KEY, owner VARCHAR(9))",
        "c (id INT PRIMARY KEY, a INT, b INT)",
        "leaf (id INT, c INT)",
    ] {
        run(&mut client, &format!("CREATE TABLE {table}")).await;
    }
    let owner = |id: u64| {
        ["NULL".into(), format!("' o{}'", id % 7), format!("'O{}'", id % 7)][id as usize % 3].clone()
    };
    fill(&mut client, "t", 60, |id| format!("{id}, {}", owner(id))).await;
    fill(&mut client, "c", 120, |id| format!("{id}, {}, {}", id % 60 + 1, id % 50 + 1)).await;
    fill(&mut client, "leaf", 240, |id| format!("{}, {}", id % 120, id % 120 + 1)).await;
    let steps = [
        site.conf(&parent(&on("owner4", 4), &child("a"))),
        site.conf(&parent(&on("owner4", 4), &child("a"))).property("mycatVersion", "1.6.5"),
        site.conf(&parent(&on("owner3", 3), &child("b"))),
        site.conf(&(parent(&on("owner3", 3), "") + &apart(r#"dataNode="dn1""#))),
        site.conf(&parent(&on("owner2", 2), &child("a"))),
        site.conf(&(parent(global, "") + &apart(global))),
        site.conf(&parent(&on("owner5", 5), &child("b"))),
        site.conf(&(parent(r#"dataNode="dn2" subTables="t_$1-2" rule="mod2""#, "") + &apart(&on("mod3", 3)))),
        site.conf(&parent(&on("murmur4", 4), &child("a"))),
    ];
    let queries = [
        "SELECT * FROM t ORDER BY id",
        "SELECT COUNT(*), SUM(t.id) FROM t JOIN c ON t.id = c.a JOIN leaf ON leaf.c = c.id",
        "SELECT COUNT(*), SUM(t.id) FROM t JOIN c ON t.id = c.b",
    ];
    for (step, conf) in steps.iter().enumerate() {
        change(&mut site, conf, flavour == Flavour::MariaDb || step % 2 == 0, &queries).await;
    }
}

#[tokio::test]
async fn a_rule_that_depends_on_the_day_comes_and_goes() {
    let mut site = Site::on_one_host(Flavour::MariaDb).await;
    let mut client = site.start(&t_on("mod4", 4)).await;
    run(&mut client, "CREATE TABLE t (id INT PRIMARY KEY, day DATE)").await;
    fill(&mut client, "t", 40, |id| format!("{id}, CURDATE() - INTERVAL {id} DAY")).await;
    let ages = [("dateFormat", "yyyy-MM-dd"), ("sLastDay", "10"), ("sPartionDay", "100")];
    let hot = site.conf(&t_on("x", 2)).rule("x", "day", "PartitionByHotDate", &ages);
    for conf in [hot, site.conf(&t_on("mod3", 3))] {
        change(&mut site, &conf, true, &["SELECT * FROM t ORDER BY id"]).await;
    }
}

#[tokio::test]
async fn large_keys_move_in_pieces_with_or_without_indexes() {
    for keys in [", PRIMARY KEY (owner, id)", ", KEY (owner)", ""] {
        let mut site = Site::on_two_hosts(Flavour::MariaDb).await;
        let mut client = site.start(r#"<table name="t" dataNode="dn1"/>"#).await;
        run(&mut client, &format!("CREATE TABLE t (id INT, owner INT, note TEXT{keys})")).await;
        run(
            &mut site.nodes[0].connect().await,
            "INSERT INTO t SELECT seq, seq % 3, NULL FROM seq_1_to_21000",
        )
        .await;
        let conf = site.conf(&t_on("x", 3)).rule("x", "owner", "PartitionByMod", &[("count", "3")]);
        site.proxy.write(&conf);
        let killed = site.spawn(&["reshard", "--yes", "--rate", "1000"]);
        site.until_rows_reach(1, "t", 1).await;
        drop(killed);
        assert!(site.count(1, "t").await < 7000);
        change(&mut site, &conf, true, &["SELECT owner, COUNT(*), SUM(id) FROM t GROUP BY 1 ORDER BY 1"])
            .await;
        assert_whole(&mut client, 21_000).await;
    }
}

/// The server scans so small a table for a long list of keys, and so one lane locks the rows of another.
async fn a_shard_is_emptied_in_lanes(flavour: Flavour) {
    let mut site = Site::on_two_hosts(flavour).await;
    let mut client = site.start_filled(r#"<table name="t" dataNode="dn5"/>"#, 1200).await;
    site.edit(&t_on("murmur4", 4));
    let said = site.command(&["reshard", "--yes"]).stderr;
    assert!(said.starts_with("moved 1,200 rows"), "{said}");
    assert_eq!(site.count(4, "t").await, 0);
    assert_whole(&mut client, 1200).await;
}

async fn a_column_that_is_added_meanwhile_loses_no_value(flavour: Flavour) {
    let mut site = Site::on_one_host(flavour).await;
    site.start_filled(&t_on("mod2", 2), 600).await;
    site.edit(&t_on("mod3", 3));
    let running = site.spawn(&["reshard", "--yes", "--rate", "20"]);
    site.until_rows_reach(2, "t", 1).await;
    for node in &site.nodes[..3] {
        let alter = "ALTER TABLE t ADD extra INT DEFAULT 7; ALTER TABLE t ALTER extra DROP DEFAULT";
        run(&mut node.connect().await, alter).await;
    }
    assert!(!running.succeeds().await);
    let conf = site.conf(&t_on("mod3", 3));
    change(&mut site, &conf, true, &[]).await;
    site.proxy.restart().await;
    assert_eq!(
        rows(&mut site.proxy.connect().await, "SELECT COUNT(*), SUM(extra) FROM t").await,
        ["600|4200"]
    );
}

async fn values_arrive_unchanged(flavour: Flavour) {
    let mut site = Site::on_one_host(flavour).await;
    site.start(r#"<table name="t" dataNode="dn1"/><table name="g" dataNode="dn1" type="global"/>"#).await;
    let (own_types, own_values) = match flavour {
        Flavour::MariaDb => ("a INET6, v UUID", "'::1:2', '123e4567-e89b-12d3-a456-426655440000'"),
        _ => ("a GEOMETRY, v JSON", r#"ST_GeomFromText('POINT(1 2)', 4326), '"é"'"#),
    };
    let names = "f, d, x, b, day, at, touched, span, y, e, s, j, l, z, u, raw, p, hidden, big, small, m, m3, c, fixed, el, a, v";
    // So many rows that some go in a prepared statement, and the rest as text.
    let doubled = |step| format!("INSERT INTO t (id, {names}) SELECT id + {step}, {names} FROM t;");
    let setup = format!(
        r#"SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', time_zone = '+05:00';
        CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, f FLOAT, d DOUBLE, x DECIMAL(40,20), b BIT(9), day DATE, at TIMESTAMP(6) NULL,
          touched TIMESTAMP DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, span TIME(3), y YEAR, e ENUM('2','1'), s SET('a','b'), j JSON,
          l VARCHAR(9) CHARSET latin1, z VARCHAR(9) CHARSET gbk, u TEXT CHARSET utf16, raw BLOB, p POINT, twice INT AS (y * 2), hidden INT INVISIBLE,
          big BIGINT UNSIGNED, small BIGINT, m VARCHAR(9) CHARSET utf8mb4, m3 TEXT CHARSET utf8mb3, c CHAR(3) CHARSET utf8mb4, fixed BINARY(3),
          el ENUM('e','é','É') COLLATE latin1_bin, {own_types});
        INSERT INTO t (id, {names}) VALUES
          (0, 1.2345678, 0.1e-300, -12345678901234567890.12345678901234567891, 257, '2023-02-30', '2024-03-10 02:30:00.000001', '2001-01-01',
           '-838:59:58.999', 0, '1', 'a,b', '{{"k": [1.5, null]}}', x'e9275c', x'955c', 'é😀', x'00ff5c27', POINT(1, 2), 7,
           18446744073709551615, -9223372036854775808, '😀\\''\0 ', 'é ', '😀é', x'ff', 'É', {own_values}),
          (2, 3.4028234e38, NULL, NULL, NULL, '0000-00-00', NULL, '2001-01-01', NULL, 2155, 'none', '', NULL, '', ' a ', NULL, '', NULL, NULL,
           9223372036854775808, 9223372036854775807, '', NULL, ' ', x'000020', 'é', NULL, NULL),
          (4, -1e-38, 1.7976931348623157e308, 0, 49, '2020-00-00', 0, 0, '00:00:00', 1901, '2', 'b', 'null', NULL, NULL, '', NULL, NULL, -1,
           0, 9007199254740993, NULL, '', NULL, NULL, NULL, NULL, NULL);
        {}
        CREATE TABLE g LIKE t;
        INSERT INTO g (id, {names}) SELECT id, {names} FROM t"#,
        [6, 12, 24].map(doubled).concat()
    );
    run(&mut site.nodes[0].connect().await, &setup).await;
    let checksums = async |site: &Site, node: usize| {
        let bytes = ["l", "z", "u", "raw", "p", "b", "m", "m3", "c", "fixed", "el", "a"]
            .map(|name| format!("HEX({name})"));
        let query = format!("SELECT *, f + 0e0, e + 0, hidden, {} FROM", bytes.join(", "));
        let mut connection = site.nodes[node].connect().await;
        [
            rows(&mut connection, &format!("{query} t")).await,
            rows(&mut connection, &format!("{query} g")).await,
        ]
    };
    let before = checksums(&site, 0).await;
    let conf = site.conf(r#"<table name="t" dataNode="dn2,dn3" rule="mod2"/><table name="g" dataNode="dn1,dn2" type="global"/>"#);
    change(&mut site, &conf, true, &[]).await;
    assert_eq!(checksums(&site, 1).await, before);
}
