//! What other sessions, users, proxies and hosts make of the catalog.

use mysql_async::prelude::Queryable;

use super::Cluster;
use crate::on_both_flavours;
use crate::support::{Backend, Flavour, Proxy, error_of, eventually, rows, run};

on_both_flavours!(
    table_locks_exclude_other_sessions,
    write_locks_exclude_other_proxies,
    listings_show_logical_names_only
);

const LOCK_WAIT_TIMEOUT: u16 = 1205;
const ALL_TABLES: [&str; 5] = ["far", "logs", "notes", "regions", "users"];

async fn table_locks_exclude_other_sessions(flavour: Flavour) {
    let cluster = Cluster::on_two_hosts(flavour).await;
    let (mut locker, mut other) = (cluster.connect().await, cluster.connect().await);
    let mut direct = cluster.nodes[3].connect().await;
    for connection in [&mut locker, &mut other, &mut direct] {
        run(connection, "SET lock_wait_timeout = 1").await;
    }
    run(&mut other, "BEGIN; UPDATE users SET name = 'x' WHERE id = 3").await;
    assert_eq!(error_of(&mut locker, "LOCK TABLES users READ").await.code, LOCK_WAIT_TIMEOUT);
    run(&mut other, "COMMIT").await;

    run(&mut locker, "LOCK TABLES users WRITE, far READ").await;
    assert_eq!(rows(&mut other, "SELECT COUNT(*) FROM far, logs").await, ["12"]);
    let (read, write) = tokio::join!(
        error_of(&mut other, "SELECT * FROM users WHERE id = 3"),
        error_of(&mut direct, "DELETE FROM far")
    );
    assert_eq!([read.code, write.code], [LOCK_WAIT_TIMEOUT; 2]);

    // The locks end with their session.
    run(&mut other, "SET lock_wait_timeout = 60").await;
    let leaving = async {
        run(&mut locker, "INSERT INTO users (id) VALUES (10), (11)").await;
        locker.disconnect().await.unwrap();
    };
    assert_eq!(tokio::join!(rows(&mut other, "SELECT COUNT(*) FROM users"), leaving).0, ["8"]);
    assert_eq!(run(&mut other, "DELETE FROM far").await, 2);
}

async fn write_locks_exclude_other_proxies(flavour: Flavour) {
    let cluster = Cluster::on_two_hosts(flavour).await;
    let connect = async |proxy: &Proxy| proxy.login().database(&cluster.plain.name).connect().await;
    let mut second = Proxy::start(cluster.conf.clone()).await;
    let (mut locker, mut other) = (cluster.connect().await, connect(&second).await);
    run(&mut locker, "SET lock_wait_timeout = 1").await;
    for (opening, closing) in
        [("BEGIN; SELECT * FROM users", "COMMIT"), ("LOCK TABLES users READ", "UNLOCK TABLES")]
    {
        run(&mut other, opening).await;
        assert_eq!(error_of(&mut locker, "LOCK TABLES users WRITE").await.code, LOCK_WAIT_TIMEOUT);
        run(&mut other, closing).await;
    }

    // A proxy that starts under the lock heeds it too.
    run(&mut locker, "SET lock_wait_timeout = 60; LOCK TABLES users WRITE").await;
    second.restart().await;
    let mut other = connect(&second).await;
    run(&mut other, "SET lock_wait_timeout = 1").await;
    assert_eq!(error_of(&mut other, "SELECT * FROM users WHERE id = 3").await.code, LOCK_WAIT_TIMEOUT);
    run(&mut other, "SET lock_wait_timeout = 60").await;
    assert_eq!(rows(&mut other, "SELECT COUNT(*) FROM logs").await, ["6"]);

    // Nobody sees the row that each adds and takes away under its lock.
    run(&mut locker, "UNLOCK TABLES").await;
    let take_turns = async |client: &mut mysql_async::Conn, own: &str, theirs: &str| {
        for _ in 0..15 {
            run(
                client,
                &format!("LOCK TABLES {own} WRITE, {theirs} READ; INSERT INTO {own} (id) VALUES (99)"),
            )
            .await;
            assert_eq!(rows(client, &format!("SELECT COUNT(*) FROM {theirs}")).await, ["6"]);
            run(client, &format!("DELETE FROM {own} WHERE id = 99; UNLOCK TABLES")).await;
            assert_eq!(rows(client, &format!("SELECT COUNT(*) FROM {theirs}")).await, ["6"]);
        }
    };
    tokio::join!(take_turns(&mut locker, "users", "logs"), take_turns(&mut other, "logs", "users"));
}

async fn listings_show_logical_names_only(flavour: Flavour) {
    let cluster = Cluster::on_two_hosts(flavour).await;
    let (mut client, schema) = (cluster.connect().await, cluster.plain.name.as_str());
    run(&mut client, "CREATE VIEW one AS SELECT 1; DROP VIEW one; ANALYZE TABLE users, logs, regions").await;
    assert_eq!(rows(&mut client, "SHOW DATABASES").await, ["information_schema", schema]);
    let others = "FROM information_schema.tables WHERE table_schema <> 'information_schema'";
    assert_eq!(rows(&mut client, &format!("SELECT table_name {others} ORDER BY 1")).await, ALL_TABLES);
    let sizes = format!(
        "SELECT table_rows {others} AND table_name IN ('logs', 'regions', 'users') ORDER BY table_name"
    );
    assert_eq!(rows(&mut client, &sizes).await, ["6", "3", "6"]);
    assert!(rows(&mut client, "SHOW INDEX FROM logs").await.iter().all(|row| row.starts_with("logs|")));
    let variable =
        "SELECT variable_value FROM performance_schema.session_variables WHERE variable_name = 'autocommit'";
    let version = rows(&mut client, "SELECT CONCAT('version|', VERSION())").await;
    for scope in ["", "GLOBAL"] {
        assert_eq!(rows(&mut client, &format!("SHOW {scope} VARIABLES LIKE 'version'")).await, version);
    }
    for system in ["information_schema", "performance_schema"] {
        let own =
            format!("SELECT user, db, command, info FROM {system}.processlist WHERE id = CONNECTION_ID()");
        assert_eq!(rows(&mut client, &own).await, [format!("app|{schema}|Query|{own}")]);
    }
    run(&mut client, "SET autocommit = 0").await;
    assert_eq!(rows(&mut client, variable).await, ["OFF"]);
}

#[tokio::test]
async fn a_temporary_table_is_one_sessions() {
    let cluster = Cluster::on_two_hosts(Flavour::MariaDb).await;
    let (mut owner, mut other) = (cluster.connect().await, cluster.connect().await);
    run(&mut owner, "CREATE TEMPORARY TABLE users (id INT)").await;
    for _ in 0..2 {
        assert_eq!(rows(&mut owner, "SELECT COUNT(*) FROM users").await, ["0"]);
        assert_eq!(rows(&mut other, "SELECT COUNT(*) FROM users").await, ["6"]);
    }
}

#[tokio::test]
async fn another_proxy_sees_views_under_its_users_privileges() {
    let cluster = Cluster::on_two_hosts(Flavour::MariaDb).await;
    let schema = &cluster.plain.name;
    let rules = format!(
        r#"<privileges check="true"><schema name="{schema}" dml="0010"><table name="users" dml="0000"/></schema></privileges></user>"#
    );
    let second = Proxy::start(cluster.conf.clone().replace("server.xml", "</user>", &rules)).await;
    let mut reader = second.login().database(schema).connect().await;
    assert_eq!(rows(&mut reader, "SHOW TABLES").await, ALL_TABLES[..4]);
    run(
        &mut cluster.connect().await,
        "CREATE VIEW open AS SELECT id FROM logs; CREATE VIEW secret AS SELECT * FROM users",
    )
    .await;
    run(&mut cluster.nodes[0].connect().await, "CREATE VIEW native AS SELECT body FROM notes").await;

    assert_eq!(rows(&mut reader, "SELECT COUNT(*) FROM open, native").await, ["12"]);
    assert_eq!(
        rows(&mut reader, "SELECT 1 FROM information_schema.columns WHERE table_name = 'users'").await,
        [""; 0]
    );
    assert!(rows(&mut reader, "SHOW CREATE VIEW native").await[0].contains("from `notes`"));
    let denied = [
        "SELECT * FROM secret",
        "SHOW CREATE TABLE users",
        "DESCRIBE users",
        "SHOW TABLES WHERE (SELECT COUNT(*) FROM users)",
        "LOCK TABLES logs WRITE",
        "DELETE FROM open",
        "DROP VIEW open",
        "CHECKSUM TABLE users",
    ];
    for sql in denied {
        assert_eq!(error_of(&mut reader, sql).await.code, 3012, "{sql}");
    }
    let grants = [
        ("USAGE", "*.*".to_owned()),
        ("SELECT", format!("`{schema}`.*")),
        ("USAGE", format!("`{schema}`.`users`")),
    ];
    assert_eq!(
        rows(&mut reader, "SHOW GRANTS").await,
        grants.map(|(verb, on)| format!("GRANT {verb} ON {on} TO `app`@`%`"))
    );

    run(&mut cluster.connect().await, "DROP VIEW open, native").await;
    eventually("the view is gone for the other proxy", async || {
        reader.query_drop("SELECT * FROM open").await.is_err()
    })
    .await;
}

#[tokio::test]
async fn a_dead_host_leaves_the_others_listed() {
    let mut second = Backend::private(Flavour::MariaDb).await;
    let cluster = Cluster::start(Backend::shared(Flavour::MariaDb).await, &second).await;
    second.kill();
    let mut client = cluster.connect().await;
    assert_eq!(rows(&mut client, "SHOW TABLES").await, ALL_TABLES);
    assert_eq!(rows(&mut client, "SHOW TABLE STATUS").await.len(), ALL_TABLES.len());
    assert!(rows(&mut client, "SHOW WARNINGS").await[0].contains("may be incomplete"));
    assert!(rows(&mut client, "SHOW CREATE TABLE users").await[0].contains("CREATE TABLE `users`"));
    let described = "SELECT DISTINCT table_name FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY 1";
    assert_eq!(rows(&mut client, described).await, ALL_TABLES[1..]);
    assert!(error_of(&mut client, "DESCRIBE far").await.message.contains("host2"));
}
