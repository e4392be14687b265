//! A reshard that was killed half way: the proxy answers as one server does, and the run can go on or back.

use futures_util::{StreamExt, stream};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Site, assert_says, fill, second_server, t_on};
use crate::support::{Conf, Flavour, error_of, rows, run};

crate::on_both_flavours!(whole_keys, another_key_column, a_large_key, two_unique_keys);

const OWNERS: u64 = 200;
/// `K` is an owner, and `L` a line.
const STATEMENTS: [&str; 25] = [
    "LOAD DATA LOCAL INFILE 'file' INTO TABLE t",
    "LOAD DATA LOCAL INFILE 'file' REPLACE INTO TABLE t",
    "UPDATE t SET line = line - 1 WHERE owner = K AND line > 0",
    "UPDATE IGNORE t SET line = L WHERE owner = K",
    "DELETE FROM t WHERE owner = K ORDER BY line LIMIT 1",
    "SELECT * FROM t WHERE owner = K AND line = L",
    "SELECT * FROM t WHERE owner = K AND line = L FOR UPDATE",
    "INSERT INTO t VALUES (K, L, 1)",
    "INSERT INTO t VALUES ('K', L, 1), (K.4, L, 2)",
    "INSERT IGNORE INTO t VALUES (K, L, 1), (K, L, 1), (K, L, 1)",
    "INSERT INTO t VALUES (K + 0, L, 1), (K, L, 1) ON DUPLICATE KEY UPDATE n = n + 10",
    "REPLACE INTO t VALUES (K, L, 5), (K, L, 6)",
    "INSERT IGNORE INTO t SELECT K, line, n FROM t WHERE owner = K",
    "UPDATE t SET n = n + 1 WHERE owner = K",
    "UPDATE t SET n = n + 1 WHERE owner IN (K, K, K) AND line = L",
    "UPDATE t SET line = L WHERE owner = K AND line = L",
    "UPDATE t SET owner = K WHERE owner = K AND line = L",
    "UPDATE t SET n = n + 1 WHERE owner BETWEEN 50 AND 55",
    "DELETE FROM t WHERE owner = K",
    "DELETE FROM t WHERE owner = K AND line = L",
    "SELECT * FROM t WHERE owner = K ORDER BY line",
    "SELECT * FROM t WHERE owner IN (K, K) ORDER BY owner, line FOR UPDATE",
    "SELECT owner, SUM(n) FROM t GROUP BY owner ORDER BY 2 DESC, 1 LIMIT 5",
    "SELECT COUNT(*) FROM t a JOIN t b USING (owner) WHERE a.owner < K",
    "SELECT COUNT(DISTINCT owner) FROM t",
];

async fn answer(
    connection: &mut Conn,
    sql: &str,
    is_prepared: bool,
    file: &str,
) -> Result<(Vec<String>, u64), u16> {
    let file = bytes::Bytes::from(file.to_owned());
    connection.set_infile_handler(async { Ok(stream::iter([Ok(file)]).boxed()) });
    let outcome: mysql_async::Result<Vec<mysql_async::Row>> = match sql.split_once("owner = ") {
        Some((head, rest)) if is_prepared => {
            let (owner, tail) = rest.split_once(' ').unwrap_or((rest, ""));
            connection.exec(format!("{head}owner = ? {tail}"), (owner.parse::<u32>().unwrap(),)).await
        }
        _ => connection.query(sql).await,
    };
    match outcome {
        Ok(rows) => {
            let rows = rows.into_iter().map(|row| format!("{:?}", row.unwrap())).collect();
            Ok((rows, if sql.starts_with("SELECT") { 0 } else { connection.affected_rows() }))
        }
        Err(mysql_async::Error::Server(error)) => Err(error.code),
        Err(error) => panic!("{sql}: {error}"),
    }
}

fn filled_in(template: &str, random: &mut StdRng) -> String {
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
        match word {
            "K" => random.random_range(1..OWNERS + 20).to_string() + &piece[1..],
            "L" => random.random_range(0..4).to_string() + &piece[1..],
            _ => piece.to_owned(),
        }
    };
    template.split_inclusive(|c: char| !c.is_ascii_alphabetic()).map(piece).collect()
}

async fn compare(client: &mut Conn, oracle: &mut Conn, random: &mut StdRng) {
    for step in 0..300 {
        let sql = filled_in(STATEMENTS[random.random_range(0..STATEMENTS.len())], random);
        let (file, is_prepared) = (filled_in(&"K\tL\t7\n".repeat(8), random), step % 2 == 0);
        let control = match step % 50 {
            10 | 30 => "BEGIN",
            20 => "COMMIT",
            40 => "ROLLBACK",
            _ => "DO 0",
        };
        for sql in [control, &sql] {
            let expected = answer(oracle, sql, is_prepared, &file).await;
            assert_eq!(answer(client, sql, is_prepared, &file).await, expected, "{sql}");
        }
    }
    let all = "SELECT * FROM t ORDER BY owner, line";
    assert_eq!(rows(client, all).await, rows(oracle, all).await);
}

fn by(site: &Site, column: &str, count: usize) -> Conf {
    site.conf(&t_on("x", count)).rule("x", column, "PartitionByMod", &[("count", &count.to_string())])
}

/// Returns a proxy and one server that have the same rows, of which some have gone from two nodes to five.
async fn half_moved(site: &mut Site, flavour: Flavour, old_key: &str, setup: &[&str]) -> [Conn; 2] {
    let mut oracle = second_server(flavour).await.database().await.connect().await;
    let mut client = site.start_with(&by(site, old_key, 2)).await;
    for connection in [&mut client, &mut oracle] {
        run(connection, "CREATE TABLE t (owner INT, line INT, n INT, PRIMARY KEY (owner, line))").await;
        fill(connection, "t", OWNERS * 3, |id| format!("{}, {}, {0}{1}", id % OWNERS + 1, id % 3)).await;
        for sql in setup {
            run(connection, sql).await;
        }
    }
    site.proxy.kill();
    site.proxy.write(&by(site, "owner", 5));
    let killed = site.spawn(&["reshard", "--yes", "--rate", "100"]);
    site.until_rows_reach(4, "t", 20).await;
    assert_says(&site.refused_start(), &["a reshard is moving rows"]);
    drop(killed);
    [site.start_with(&by(site, "owner", 5)).await, oracle]
}

async fn go_back(site: &Site, old_key: &str, [mut client, mut oracle]: [Conn; 2]) {
    let mut random = StdRng::seed_from_u64(9);
    assert_eq!(site.command(&["verify"]).code, Some(1));
    compare(&mut client, &mut oracle, &mut random).await;
    assert_says(&error_of(&mut client, "ALTER TABLE t ADD x INT").await.message, &["reshard"]);
    site.command(&["reload"]).success();

    site.proxy.write(&by(site, old_key, 2));
    assert_says(&site.command(&["reload"]).failure(), &["a reshard is unfinished"]);
    let reversal = site.spawn(&["reshard", "--yes", "--rate", "200"]);
    compare(&mut client, &mut oracle, &mut random).await;
    assert!(reversal.succeeds().await);
    compare(&mut client, &mut oracle, &mut random).await;
    site.command(&["verify"]).success();
    assert_eq!(site.count(4, "t").await, 0);
}

async fn whole_keys(flavour: Flavour) {
    let mut site = Site::on_two_hosts(flavour).await;
    let [_, oracle] = half_moved(&mut site, flavour, "owner", &[]).await;
    // The record as it was before it had these fields.
    let older = r#"UPDATE _mycat_rs_layout SET record = REPLACE(REPLACE(record, '"is_traceable":true,', ''), ',"goal":null', '')"#;
    for node in &site.nodes {
        assert_eq!(run(&mut node.connect().await, older).await, 1);
    }
    let client = site.start_with(&by(&site, "owner", 5)).await;
    go_back(&site, "owner", [client, oracle]).await;
}

async fn another_key_column(flavour: Flavour) {
    let mut site = Site::on_two_hosts(flavour).await;
    let both = half_moved(&mut site, flavour, "line", &[]).await;
    go_back(&site, "line", both).await;
}

async fn a_large_key(flavour: Flavour) {
    let mut site = Site::on_two_hosts(flavour).await;
    let large = "INSERT INTO t SELECT 304, a.n * 10000 + b.n, 0 FROM t a JOIN t b WHERE a.owner < 4";
    let mut both = half_moved(&mut site, flavour, "owner", &[large]).await;
    for connection in &mut both {
        assert_eq!(run(connection, "DELETE FROM t WHERE owner = 304").await, 5400);
    }
    go_back(&site, "owner", both).await;
}

/// The two rows that a write meets are in two shards.
async fn two_unique_keys(flavour: Flavour) {
    let mut site = Site::on_two_hosts(flavour).await;
    let unique = "ALTER TABLE t ADD UNIQUE (owner, n, line), ADD tag INT, ADD UNIQUE (owner, tag)";
    let [mut client, mut oracle] =
        half_moved(&mut site, flavour, "line", &[unique, "UPDATE t SET tag = line"]).await;
    for owner in (1..OWNERS).step_by(7) {
        for sql in [
            "INSERT INTO t VALUES (K, 9, 0, 1)",
            "UPDATE t SET tag = 1 WHERE owner = K AND line = 2",
            "INSERT INTO t VALUES (K, 9, 0, 1) ON DUPLICATE KEY UPDATE n = 0",
            "REPLACE INTO t VALUES (K, 0, 5, 1)",
            "INSERT INTO t (owner, line) VALUES (K, 7), (K, 8)",
            "SELECT * FROM t WHERE owner = K ORDER BY line",
        ] {
            let sql = sql.replace("(K", &format!("({owner}")).replace("= K", &format!("= {owner}"));
            assert_eq!(
                answer(&mut client, &sql, false, "").await,
                answer(&mut oracle, &sql, false, "").await,
                "{sql}"
            );
        }
    }
    site.command(&["reshard", "--yes"]).success();
    site.command(&["verify"]).success();
    let all = "SELECT * FROM t ORDER BY owner, line";
    assert_eq!(rows(&mut client, all).await, rows(&mut oracle, all).await);
}
