use mycat_rs::wire::Command;
use mysql_async::prelude::Queryable;
use mysql_async::{ChangeUserOpts, Value};

use super::{Raw, Rig, code_of, with_user};
use crate::on_both_flavours;
use crate::support::{Backend, Flavour, error_of, eventually, rows, run};

on_both_flavours!(procedures_leave_nothing_behind, kill_stops_the_work, named_locks_exclude_other_sessions);

const PROCEDURE: &str = "CREATE PROCEDURE p(a INT, INOUT b VARCHAR(9)) BEGIN
    SELECT a, @inner; SELECT DATABASE() IS NOT NULL;
    SET b = CONCAT(b, '!'), @inner = 7, SESSION div_precision_increment = 1;
    CREATE TEMPORARY TABLE scratch (x INT);
END";

async fn procedures_leave_nothing_behind(flavour: Flavour) {
    let mut rig = Rig::on(Backend::shared(flavour).await, |conf| {
        let conf = with_user(conf, "reader", r#"<property name="readOnly">true</property>"#);
        let conf = with_user(
            conf,
            "limited",
            r#"<privileges check="true"><schema name="APP" dml="0010"/></privileges>"#,
        );
        conf.replace("schema.xml", r#"maxCon="100""#, r#"maxCon="1""#)
    })
    .await;
    for node in &rig.nodes {
        run(&mut node.connect().await, PROCEDURE).await;
    }
    run(&mut rig.client, "SET @b = 'x'").await;
    let mut results = rig.client.query_iter("CALL p(1 + 1, @b)").await.unwrap();
    assert_eq!(results.collect::<(i32, Option<i32>)>().await.unwrap(), [(2, None)]);
    assert_eq!(results.collect::<i32>().await.unwrap(), [1]);
    results.drop_result().await.unwrap();
    assert_eq!(rows(&mut rig.client, "SELECT @b, @inner").await, ["x!|7"]);

    // The pool's one connection now serves another client.
    let mut other = rig.proxy.connect().await;
    assert_eq!(rows(&mut other, "SELECT 1 / 3").await, ["0.3333"]);
    let mut results = other.exec_iter("CALL p(?, ?)", (5, "y")).await.unwrap();
    assert_eq!(results.collect::<(i32, Value)>().await.unwrap(), [(5, Value::NULL)]);
    results.collect::<i32>().await.unwrap();
    assert_eq!(results.collect::<String>().await.unwrap(), ["y!"]);
    results.drop_result().await.unwrap();

    run(&mut rig.client, "/*!mycat:dataNode=dn2*/ CALL p(1, @b)").await;
    assert_eq!(rows(&mut rig.client, "SELECT @b").await, ["x!!"]);
    assert_eq!(
        error_of(&mut rig.client, "CALL missing()").await.message,
        "PROCEDURE APP.missing does not exist"
    );
    for sql in ["CALL mysql.p(1, @b)", "CALL p((SELECT COUNT(*) FROM mysql.user), @b)"] {
        assert!([1044, 1142].contains(&error_of(&mut rig.client, sql).await.code), "{sql}");
    }
    for (user, code) in [("reader", 1495), ("limited", 1370)] {
        let mut client = rig.proxy.login().user(user, user).connect().await;
        assert_eq!(error_of(&mut client, "CALL p(1, @b)").await.code, code);
    }
    run(&mut rig.nodes[0].connect().await, "CREATE PROCEDURE opens() START TRANSACTION").await;
    assert_eq!(error_of(&mut rig.client, "CALL opens").await.code, 1235);
}

async fn kill_stops_the_work(flavour: Flavour) {
    let mut rig = Rig::on(Backend::shared(flavour).await, |conf| with_user(conf, "other", "")).await;
    run(&mut rig.client, "CREATE TABLE t (id INT PRIMARY KEY)").await;
    run(&mut rig.client, "INSERT INTO t VALUES (1), (2)").await;
    let mut stranger = rig.proxy.login().user("other", "other").connect().await;
    let mut victim = rig.proxy.connect().await;
    let (id, slow) = (victim.id(), "SELECT id, SLEEP(600) AS to_be_killed FROM t");
    let [first, second] = [0, 1].map(|index| &rig.nodes[index].name);
    let running = format!(
        "SELECT 1 FROM information_schema.processlist WHERE info LIKE '%to_be_killed%' AND db IN ('{first}', '{second}')"
    );
    for verb in ["KILL QUERY", "KILL"] {
        let killing = async {
            eventually("both nodes work", async || rows(&mut rig.plain, &running).await.len() == 2).await;
            assert!(
                rows(&mut rig.client, "SHOW FULL PROCESSLIST").await.iter().any(|row| row.ends_with(slow))
            );
            assert_eq!(rows(&mut stranger, "SHOW PROCESSLIST").await.len(), 1);
            assert_eq!(rows(&mut stranger, "SELECT user FROM information_schema.processlist").await.len(), 1);
            assert_eq!(error_of(&mut stranger, &format!("{verb} {id}")).await.code, 1095);
            run(&mut rig.client, &format!("{verb} {id}")).await;
            eventually("both nodes stop", async || rows(&mut rig.plain, &running).await.is_empty()).await;
        };
        let (outcome, ()) = tokio::join!(victim.query_drop(slow), killing);
        assert!(outcome.is_err(), "{verb}");
        assert_eq!(victim.ping().await.is_ok(), verb == "KILL QUERY");
    }
    assert_eq!(error_of(&mut rig.client, "KILL 999999").await.code, 1094);
}

async fn named_locks_exclude_other_sessions(flavour: Flavour) {
    let two = |conf: crate::support::Conf| conf.replace("schema.xml", r#"maxCon="100""#, r#"maxCon="2""#);
    let mut rig = Rig::on(Backend::shared(flavour).await, two).await;
    let (name, mut other) = (format!("'{}'", rig.nodes[0].name), rig.proxy.connect().await);
    let take = format!("SELECT GET_LOCK({name}, 0), IS_USED_LOCK({name}) = CONNECTION_ID()");
    assert_eq!(rows(&mut rig.client, &take).await, ["1|1"]);
    assert_eq!(rows(&mut other, &take).await, ["0|0"]);
    // The session that got no lock keeps no connection, or there would be none for a third.
    assert_eq!(rows(&mut rig.proxy.connect().await, &take).await, ["0|0"]);
    assert_eq!(rows(&mut rig.client, &format!("SELECT RELEASE_LOCK({name})")).await, ["1"]);
    assert_eq!(rows(&mut other, &take).await, ["1|1"]);
    other.reset().await.unwrap();
    assert_eq!(rows(&mut rig.client, &format!("SELECT GET_LOCK({name}, 60)")).await, ["1"]);
}

#[tokio::test]
async fn reset_and_change_user_start_afresh() {
    let mut rig = Rig::on(Backend::shared(Flavour::MariaDb).await, |conf| with_user(conf, "other", "")).await;
    let client = &mut rig.client;
    run(client, "CREATE TABLE t (id INT PRIMARY KEY)").await;
    let change = |password: &str| {
        ChangeUserOpts::new().with_user(Some("other".into())).with_pass(Some(password.into()))
    };
    for user in ["app", "other"] {
        run(client, "SET @a = 1, autocommit = 0; INSERT INTO t VALUES (1), (2)").await;
        match user {
            "app" => assert!(client.reset().await.unwrap()),
            _ => client.change_user(change("other")).await.unwrap(),
        }
        let state =
            rows(client, "SELECT CURRENT_USER(), DATABASE(), @a, @@autocommit, COUNT(*) FROM t").await;
        assert_eq!(state, [format!("{user}@%|APP|NULL|1|0")]);
    }
    assert_eq!(code_of(client.change_user(change("wrong")).await), 1045);
    assert!(client.ping().await.is_err());
}

#[tokio::test]
async fn small_commands() {
    use Command::*;
    let mut rig = Rig::new(Flavour::MariaDb).await;
    run(&mut rig.client, "CREATE TABLE t (id INT PRIMARY KEY, note TEXT)").await;
    let mut raw = Raw::connect(&rig.proxy).await;
    let fields = raw.send(COM_FIELD_LIST, b"t\0", 3).await;
    assert!(fields[1].starts_with(b"\x03def\x03APP\x01t\x01t\x04note") && fields[2][0] == 0xfe, "{fields:?}");
    assert!(raw.send(COM_STATISTICS, b"", 1).await[0].starts_with(b"Uptime: "));
    assert_eq!(raw.error_code(COM_QUERY, b"DO 1; DO 2").await, 1064);
    assert_eq!(raw.send(COM_SET_OPTION, &[0, 0], 1).await[0][0], 0xfe);
    assert_eq!(raw.send(COM_QUERY, b"DO 1; DO 2", 2).await[1][0], 0);
    assert_eq!(raw.error_code(COM_BINLOG_DUMP, b"").await, 1047);
}

#[tokio::test]
async fn variables_apply_as_on_one_server() {
    let mut rig = Rig::new(Flavour::MariaDb).await;
    for sql in [
        "CREATE TABLE ids (id INT AUTO_INCREMENT PRIMARY KEY)",
        "SET auto_increment_increment = 5, auto_increment_offset = 2",
        "INSERT INTO ids VALUES (), (), ()",
        "SET @old = @@time_zone, @@SESSION.time_zone = '+03:00', LOCAL sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')",
        "/*!40103 SET TIME_ZONE = @old */",
        "SET CHARACTER SET latin1, character_set_results = NULL",
    ] {
        rig.on_both(sql).await;
    }
    for sql in [
        "SET STATEMENT sql_select_limit = 2, max_statement_time = 50 FOR SELECT id FROM ids ORDER BY id",
        "SELECT id, @@max_statement_time, @@auto_increment_increment FROM ids ORDER BY id",
        "SELECT @@time_zone, @@sql_mode, @@character_set_client, @@character_set_results",
    ] {
        assert_eq!(rows(&mut rig.client, sql).await, rows(&mut rig.plain, sql).await, "{sql}");
    }
    assert_eq!(error_of(&mut rig.client, "SET GLOBAL sql_mode = ''").await.code, 1227);
}
