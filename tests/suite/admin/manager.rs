use std::collections::HashMap;
use std::process::Command;

use futures_util::FutureExt;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};

use super::{Site, get, manager, manager_login};
use crate::support::{Flavour, error_of, eventually, installation, outcome, rows, run};

const COLUMNS: &str = include_str!("columns.txt");

/// Each row by its column names.
async fn show(manager: &mut Conn, what: &str) -> Vec<HashMap<String, String>> {
    let rows: Vec<Row> = manager.query(format!("show @@{what}")).await.unwrap();
    let named = |row: Row| {
        let names: Vec<String> = row.columns().iter().map(|column| column.name_str().into()).collect();
        let texts =
            row.unwrap().into_iter().map(|value| mysql_async::from_value_opt(value).unwrap_or("NULL".into()));
        names.into_iter().zip(texts).collect()
    };
    rows.into_iter().map(named).collect()
}

/// These columns of each row, joined by `|`, in sorted order.
async fn figures(manager: &mut Conn, what: &str, columns: &str) -> Vec<String> {
    let pick = |row: HashMap<String, String>| {
        columns.split(' ').map(|name| &*row[name]).collect::<Vec<_>>().join("|")
    };
    let mut rows: Vec<String> = show(manager, what).await.into_iter().map(pick).collect();
    rows.sort();
    rows
}

#[tokio::test]
async fn every_show_command_has_its_columns() {
    let site = Site::start(|conf| conf).await;
    let (_client, mut manager) = (site.proxy.connect().await, manager(&site.proxy).await);
    for (what, expected) in COLUMNS.lines().map(|line| line.split_once(": ").unwrap()) {
        let result = manager.query_iter(format!("SHOW @@{what}")).await.unwrap();
        let names: Vec<String> = result.columns_ref().iter().map(|column| column.name_str().into()).collect();
        result.drop_result().await.unwrap();
        assert_eq!(names.join(" "), expected, "{what}");
    }
    run(&mut manager, "SET NAMES utf8").await;
    for unknown in ["show @@nothing", "show @@server x", "select * from t", "show @@help; offline", ""] {
        assert_eq!(error_of(&mut manager, unknown).await.code, 1003, "{unknown}");
    }
    for flavour in Flavour::ALL {
        let mut client = Command::new(installation(flavour).client().unwrap());
        let said = outcome(client.args(manager_login(&site.proxy).arguments()).arg("-N"), "show @@database;");
        assert_eq!(said.success(), "APP\n");
    }
}

#[tokio::test]
async fn the_figures_are_those_of_what_ran() {
    let site = Site::start(|conf| conf).await;
    let (mut client, mut manager) = (site.proxy.connect().await, manager(&site.proxy).await);
    run(&mut manager, "reload @@user_stat").await;
    let sent = async |manager: &mut Conn| -> Vec<u64> {
        show(manager, "datanode where schema = APP")
            .await
            .iter()
            .map(|row| row["EXECUTE"].parse().unwrap())
            .collect()
    };
    let before = sent(&mut manager).await;
    run(&mut client, "SELECT n FROM t WHERE id = 1; SELECT n FROM t WHERE id = 3").await;
    client.exec_drop("SELECT n FROM t WHERE id = ?", (2,)).await.unwrap();
    run(&mut client, "SELECT id FROM t WHERE n IN (0, 1)").await;
    // A reload makes new plans, and the counts go on.
    run(&mut manager, "reload @@config").await;
    run(&mut client, "SELECT id FROM t WHERE n IN (5)").await;
    run(&mut client, "SELECT RANK() OVER (ORDER BY id) FROM t").await;
    run(&mut client, "UPDATE t SET n = 1").await;
    error_of(&mut client, "INSERT INTO t VALUES (1, 1)").await;
    client.ping().await.unwrap();

    let expected = [
        "INSERT INTO t VALUES (...)|1|1.00|0|0|1",
        "SELECT RANK() OVER (ORDER BY id) FROM t|1|2.00|4|4|0",
        "SELECT id FROM t WHERE n IN (...)|2|2.00|4|0|0",
        "SELECT n FROM t WHERE id = ?|3|1.00|3|0|0",
        "UPDATE t SET n = ?|1|2.00|4|0|0",
    ];
    assert_eq!(
        figures(&mut manager, "sql.shape", "SQL COUNT FAN_OUT ROWS GATHERED_ROWS ERRORS").await,
        expected
    );
    assert_eq!(show(&mut manager, "sql.high").await[0]["FREQUENCY"], "3");
    assert_eq!(show(&mut manager, "sql").await[0]["SQL"], "INSERT INTO t VALUES (1, 1)");
    assert_eq!(figures(&mut manager, "sql.sum", "USER R W R%").await, ["app|6|2|0.75"]);
    assert_eq!(figures(&mut manager, "sql.sum.table", "TABLE R W").await, ["t|6|2"]);
    assert_eq!(sent(&mut manager).await, [before[0] + 5, before[1] + 7]);
    assert_eq!(figures(&mut manager, "heartbeat", "NAME RS_CODE").await, ["writer1|1"]);

    let (_, metrics) = get(&site.proxy, "/metrics", None).await;
    for line in [
        "mycat_errors_total 1",
        "mycat_gathered_rows_total 4",
        "mycat_statements_total{kind=\"write\"} 3",
        "mycat_reloads_total 1",
    ] {
        assert!(metrics.lines().any(|each| each == line), "{line} is not in\n{metrics}");
    }
}

#[tokio::test]
async fn a_slow_statement_is_logged_on_one_line_and_a_password_is_not() {
    let site = Site::start(|conf| conf).await;
    let (mut client, mut manager) = (site.proxy.connect().await, manager(&site.proxy).await);
    run(&mut manager, "reload @@sqlslow = 0").await;
    run(&mut client, "SELECT 'a\nb' FROM t WHERE id = 1").await;
    error_of(&mut client, "CREATE USER x IDENTIFIED BY 'hunter2'").await;
    client.ping().await.unwrap();
    assert!(
        figures(&mut manager, "sql.slow", "DATASOURCE SQL")
            .await
            .contains(&"dn2|SELECT 'a\nb' FROM t WHERE id = 1".into())
    );
    let log = site.proxy.log();
    assert!(
        log.contains(r#"sql="SELECT 'a\nb' FROM t"#)
            && log.contains("CREATE USER")
            && !log.contains("hunter2"),
        "{log}"
    );
}

#[tokio::test]
async fn without_sql_statistics_the_slow_log_and_metrics_go_on_and_old_logs_are_removed() {
    let mut site = Site::start(|conf| conf.property("useSqlStat", "0")).await;
    site.proxy.kill();
    let logs = site.proxy.conf_dir().with_file_name("logs");
    for (day, kind) in (10..30).flat_map(|day| [(day, "log"), (day, "slow")]) {
        std::fs::write(logs.join(format!("mycat-rs.2020-01-{day}.{kind}")), "old").unwrap();
    }
    outcome(&mut site.proxy.command(&["start"]), "").success();
    let seen = async {
        let (mut client, mut manager) = (site.proxy.connect().await, manager(&site.proxy).await);
        run(&mut manager, "reload @@sqlslow=0").await;
        run(&mut client, "SELECT n FROM t WHERE id < 4").await;
        client.ping().await.unwrap();
        for what in ["sql", "sql.high", "sql.shape", "sql.sum.table"] {
            assert_eq!(show(&mut manager, what).await, [], "{what}");
        }
        assert!(get(&site.proxy, "/metrics", None).await.1.contains("mycat_statements_total{kind=\"read\"}"));
    };
    let seen = std::panic::AssertUnwindSafe(seen).catch_unwind().await;
    outcome(&mut site.proxy.command(&["stop"]), "").success();
    seen.unwrap();
    let texts = |kind: &str| -> Vec<String> {
        let paths = std::fs::read_dir(&logs).unwrap().map(|entry| entry.unwrap().path());
        paths
            .filter(|path| path.extension() == Some(kind.as_ref()))
            .flat_map(std::fs::read_to_string)
            .collect()
    };
    let (slow, others) = (texts("slow"), texts("log"));
    let line = slow.iter().flat_map(|text| text.lines()).find(|line| line.contains("id < 4")).unwrap();
    assert!([r#"user="app""#, "dn1,dn2", "rows=3"].iter().all(|part| line.contains(part)), "{line}");
    assert!(!others.concat().contains("id < 4"));
    assert_eq!((slow.len(), others.len()), (14, 14));
}

#[tokio::test]
async fn logins_are_checked_and_a_read_only_user_only_looks_at_its_own() {
    let site = Site::start(|conf| conf).await;
    let login = manager_login(&site.proxy);
    for (user, password) in [("app", "wrong"), ("app", ""), ("nobody", "look")] {
        assert!(login.clone().user(user, password).try_connect().await.is_err());
    }
    let (mut own, mut other) = (site.viewer().await, site.proxy.connect().await);
    let (mut viewer, mut admin) =
        (login.clone().user("viewer", "look").connect().await, manager(&site.proxy).await);
    run(&mut admin, "reload @@sqlslow=0").await;
    run(&mut own, "SELECT 1 AS mine").await;
    run(&mut other, "SELECT 1 AS theirs").await;
    own.ping().await.and(other.ping().await).unwrap();
    for what in ["sql", "sql.slow", "sql.high", "sql.shape"] {
        let (seen, all) = (
            figures(&mut viewer, what, "SQL").await.concat(),
            figures(&mut admin, what, "SQL").await.concat(),
        );
        assert!(
            seen.contains("mine") && !seen.contains("theirs") && all.contains("theirs"),
            "{what}: {seen}"
        );
    }
    let id = other.id();
    let killing = async {
        eventually("it runs", async || show(&mut admin, "connection.sql").await.len() == 1).await;
        assert_eq!(show(&mut viewer, "connection.sql").await, []);
        for usage in rows(&mut viewer, "show @@help").await.iter().filter(|usage| !usage.starts_with("show"))
        {
            assert_eq!(error_of(&mut viewer, usage.split('|').next().unwrap()).await.code, 1227, "{usage}");
        }
        run(&mut admin, &format!("kill @@connection {id}")).await;
    };
    let _ = tokio::join!(other.query_drop("SELECT SLEEP(50)"), killing);
    assert!(other.ping().await.is_err());

    let firewall =
        r#"</system><firewall><whitehost><host host="127.0.0.1" user="app"/></whitehost></firewall>"#;
    site.proxy.write(&site.conf.clone().replace("server.xml", "</system>", firewall));
    run(&mut admin, "reload @@config").await;
    assert!(login.user("viewer", "look").try_connect().await.is_err());
    assert_eq!(error_of(&mut viewer, "show @@server").await.code, 1045);
    assert_eq!(get(&site.proxy, "/", Some("viewer:look")).await.0, 401);
}

#[tokio::test]
async fn offline_fails_health_checks_and_nothing_else() {
    let site = Site::start(|conf| conf).await;
    let (mut client, mut manager) = (site.proxy.connect().await, manager(&site.proxy).await);
    run(&mut manager, "offline").await;
    assert_eq!(get(&site.proxy, "/health", None).await, (503, "offline\n".into()));
    assert_eq!(figures(&mut manager, "server", "STATUS").await, ["OFF"]);
    assert_eq!(rows(&mut client, "SELECT COUNT(*) FROM t").await, ["4"]);
    assert!(site.proxy.connect().await.ping().await.is_err());
    assert_eq!(error_of(&mut site.proxy.connect().await, "SELECT USER()").await.code, 1053);
    run(&mut manager, "online").await;
    assert_eq!(get(&site.proxy, "/health", None).await, (200, "ok\n".into()));
    client.ping().await.unwrap();
}
