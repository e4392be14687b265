//! Dumps through the proxy, restored through it and into a plain server.

use std::process::Command;

use super::Cluster;
use crate::on_both_flavours;
use crate::support::{Backend, Flavour, Login, installation, outcome, rows, run};

on_both_flavours!(dumps_restore_on_one_host, dumps_restore_on_two_hosts);

const ADDITIONS: [&str; 4] = [
    "CREATE VIEW adults AS SELECT * FROM users WHERE name <> 'it''s 东'",
    "CREATE VIEW counts (region, people) AS SELECT region_id, COUNT(*) FROM adults GROUP BY region_id",
    "CREATE TRIGGER rounded BEFORE UPDATE ON logs FOR EACH ROW BEGIN SET NEW.amount = CEIL(NEW.amount); END",
    "CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC BEGIN RETURN n * 2; END",
];

const CHECKS: [&str; 9] = [
    "SHOW FULL TABLES",
    "SHOW CREATE TABLE users",
    "SHOW CREATE TABLE logs",
    "SELECT id, name, tier, HEX(photo) FROM users ORDER BY id LIMIT 99",
    "SELECT * FROM logs ORDER BY id LIMIT 99",
    "SELECT * FROM regions, far, notes ORDER BY 1, 3, 5 LIMIT 99",
    "SELECT * FROM counts ORDER BY 1 LIMIT 99",
    "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()",
    "SELECT twice(4)",
];

async fn contents(login: &Login) -> Vec<Vec<String>> {
    let (mut connection, mut contents) = (login.connect().await, Vec::new());
    for sql in CHECKS {
        contents.push(rows(&mut connection, sql).await);
    }
    contents
}

async fn dumps_restore_on_one_host(flavour: Flavour) {
    let server = Backend::shared(flavour).await;
    dump_and_restore(Cluster::start(server, server).await, flavour).await;
}

async fn dumps_restore_on_two_hosts(flavour: Flavour) {
    dump_and_restore(Cluster::on_two_hosts(flavour).await, flavour).await;
}

async fn dump_and_restore(cluster: Cluster, flavour: Flavour) {
    for mut connection in [cluster.connect().await, cluster.plain.connect().await] {
        for sql in ADDITIONS {
            run(&mut connection, sql).await;
        }
    }
    let (login, expected) = (cluster.login(), contents(&cluster.plain.login).await);
    for (tools, program) in [(Flavour::MySql, "mysqldump"), (Flavour::MariaDb, "mariadb-dump")] {
        let tools = installation(tools);
        for options in [&[][..], &["--single-transaction", "--routines", "--events"]] {
            let mut command = Command::new(tools.program(program).unwrap());
            let dump = command.args(login.arguments()).args(options).output().unwrap();
            let complaints = String::from_utf8_lossy(&dump.stderr).to_lowercase();
            assert!(
                dump.status.success() && !complaints.contains("error"),
                "{program} {options:?}: {complaints}"
            );

            let empty = Backend::shared(flavour).await.database().await;
            run(&mut cluster.connect().await, "DELETE FROM logs").await;
            if options.is_empty() {
                run(&mut empty.connect().await, ADDITIONS[3]).await;
            }
            for target in [&empty.login, &login] {
                outcome(Command::new(tools.client().unwrap()).args(target.arguments()), &dump.stdout)
                    .success();
                assert_eq!(contents(target).await, expected, "{program} {options:?} into {target:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_dump_of_a_server_with_gtids_restores_and_is_logged() {
    let source = Backend::private_with(Flavour::MySql, |options| {
        options.binlog = true;
        options.arguments = vec!["--gtid-mode=ON".into(), "--enforce-gtid-consistency".into()];
    });
    let source = source.await;
    let cluster = Cluster::start(&source, &source).await;
    let tools = installation(Flavour::MySql);
    let dump =
        Command::new(tools.program("mysqldump").unwrap()).args(cluster.plain.login.arguments()).output();
    let dump = dump.unwrap().stdout;
    assert!(String::from_utf8_lossy(&dump).contains("GTID_PURGED"));
    run(&mut cluster.connect().await, "DELETE FROM logs").await;
    let (mut server, history) = (source.connect().await, "SELECT @@gtid_executed");
    let before = rows(&mut server, history).await;
    let mut restore = Command::new(tools.client().unwrap());
    let warnings = outcome(restore.args(cluster.login().arguments()).arg("--show-warnings"), dump).success();
    assert!(warnings.contains("sql_log_bin stays on") && warnings.contains("gtid_purged is not set"));
    assert_eq!(
        rows(&mut cluster.connect().await, CHECKS[4]).await,
        rows(&mut cluster.plain.connect().await, CHECKS[4]).await
    );
    assert_ne!(rows(&mut server, history).await, before);
}
