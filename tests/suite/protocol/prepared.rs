use mycat_rs::wire::{Command, Completion, StatusFlags};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row, Value};
use rand::{RngExt, SeedableRng};

use super::{Raw, Rig, code_of};
use crate::on_both_flavours;
use crate::support::{Backend, Flavour, rows, run};

on_both_flavours!(
    values_and_columns_match_one_server,
    any_bytes_stay_data,
    kept_statements_follow_the_session
);

async fn values(connection: &mut Conn, sql: &str, parameters: &[Value]) -> Vec<Vec<Value>> {
    let rows: Vec<Row> =
        connection.exec(sql, parameters.to_vec()).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    rows.into_iter().map(Row::unwrap).collect()
}

async fn values_and_columns_match_one_server(flavour: Flavour) {
    let mut rig = Rig::new(flavour).await;
    let definition = "(id BIGINT PRIMARY KEY, u BIGINT UNSIGNED, f FLOAT, d DOUBLE, n DECIMAL(20,6), day DATE, \
                      at DATETIME(6), span TIME(6), s VARCHAR(20), b BLOB, bits BIT(9))";
    let full = |id: i64| {
        let numbers =
            [id.into(), u64::MAX.into(), 1.234_567_9_f32.into(), 0.1_f64.into(), "-12.000001".into()];
        let times = [
            Value::Date(2024, 2, 29, 0, 0, 0, 0),
            Value::Date(2024, 2, 29, 23, 59, 58, 7),
            Value::Time(true, 34, 22, 59, 58, 500),
        ];
        [&numbers[..], &times, &["é'\\\0😀?".into(), vec![0xff, b'\'', 0].into(), 257.into()]].concat()
    };
    for table in ["t", "near", "far"] {
        rig.on_both(&format!("CREATE TABLE {table} {definition}")).await;
        for row in [full(1), full(2), [vec![3.into()], vec![Value::NULL; 10]].concat()] {
            for connection in [&mut rig.client, &mut rig.plain] {
                values(connection, &format!("INSERT INTO {table} VALUES (?,?,?,?,?,?,?,?,?,?,?)"), &row)
                    .await;
            }
        }
    }
    let queries: [(&str, &[Value]); 7] = [
        ("SELECT * FROM t WHERE id = ?", &[1.into()]),
        ("SELECT * FROM t WHERE id = ?", &[2.0.into()]),
        ("SELECT * FROM t WHERE id - ? > 0 ORDER BY id DESC LIMIT ?, ?", &[(-1).into(), 1.into(), 5.into()]),
        ("SELECT MAX(f), SUM(n), COUNT(*) FROM t WHERE at > ?", &[Value::Date(2024, 1, 1, 0, 0, 0, 0)]),
        ("SELECT a.*, b.f FROM t a JOIN t b ON a.id = b.id + ? ORDER BY a.id", &[1.into()]),
        (
            "SELECT near.f, x.s FROM near JOIN far x USING (id) WHERE x.s = ? ORDER BY id",
            &["é'\\\0😀?".into()],
        ),
        ("SELECT id, '?' /* ? */ FROM t WHERE id IN (?, ?) ORDER BY id", &["3".into(), Value::NULL]),
    ];
    for (sql, parameters) in queries {
        let mut answers = Vec::new();
        for connection in [&mut rig.client, &mut rig.plain] {
            let statement = connection.prep(sql).await.unwrap();
            let describe =
                |each: &mysql_async::Column| format!("{} {:?}", each.name_str(), each.column_type());
            let columns: Vec<String> = statement.columns().iter().map(describe).collect();
            answers.push((statement.num_params(), columns, values(connection, sql, parameters).await));
        }
        assert!(!answers[1].2.is_empty(), "{sql}");
        assert_eq!(answers[0], answers[1], "{sql}");
    }
    for sql in
        ["SELECT nothing FROM t", "SELECT * FROM nowhere", "SELECT near.x FROM near, far", "SELECT 1 +"]
    {
        assert_eq!(code_of(rig.client.prep(sql).await), code_of(rig.plain.prep(sql).await), "{sql}");
    }
}

async fn kept_statements_follow_the_session(flavour: Flavour) {
    let mut rig = Rig::new(flavour).await;
    rig.on_both("CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(9), at TIMESTAMP NULL)").await;
    rig.on_both("INSERT INTO t VALUES (1, 5, 'a', '2024-01-01'), (2, 6, 'B', NULL), (3, 7, 'b', NULL), (4, 8, '', NULL)").await;
    let changes = [
        "SET time_zone = '+05:00'",
        "SET sql_mode = 'PIPES_AS_CONCAT'",
        "SET NAMES latin1",
        "ALTER TABLE t ADD extra DECIMAL(4,1) DEFAULT 2.5",
        "BEGIN",
        "SET @v = 'text'",
        "SET @v = 1.5",
        "ROLLBACK",
    ];
    for (round, change) in changes.into_iter().enumerate() {
        let (id, text) = (Value::from(round as i64 % 5), Value::from(["b", "A"][round % 2]));
        let statements: [(&str, &[&Value]); 8] = [
            ("SELECT * FROM t WHERE id = ?", &[&id]),
            ("SELECT n || 0, @v FROM t WHERE id = ? OR id IS NULL", &[&id]),
            ("UPDATE t SET n = n + ? WHERE id = ?", &[&id, &id]),
            ("SELECT * FROM t WHERE s = ? OR id > ? ORDER BY s, id", &[&text, &id]),
            ("SELECT AVG(n), COUNT(*) FROM t WHERE id BETWEEN ? AND 9", &[&id]),
            ("SELECT id FROM t WHERE s <> ? ORDER BY ABS(id - ?), id", &[&text, &id]),
            ("SELECT id FROM t WHERE id IN (?) OR id IN (?, 4) ORDER BY id LIMIT ?", &[&id, &id, &id]),
            ("SELECT at FROM t WHERE id = 1", &[]),
        ];
        for (sql, parameters) in statements {
            let parameters: Vec<Value> = parameters.iter().copied().cloned().collect();
            let ours = values(&mut rig.client, sql, &parameters).await;
            let theirs = values(&mut rig.plain, &format!("{sql} -- {round}"), &parameters).await;
            assert_eq!(ours, theirs, "{sql} before {change}");
        }
        // One server reports the rows that an ALTER TABLE copied.
        run(&mut rig.client, change).await;
        run(&mut rig.plain, change).await;
    }
}

#[tokio::test]
async fn servers_parse_a_statement_once_and_keep_room_for_others() {
    let few =
        |options: &mut crate::support::Options| options.arguments.push("--max-prepared-stmt-count=32".into());
    let server = Backend::private_with(Flavour::MariaDb, few).await;
    let mut rig = Rig::on(&server, |conf| conf).await;
    run(&mut rig.client, "CREATE TABLE near (id INT PRIMARY KEY)").await;
    run(&mut rig.client, "INSERT INTO near VALUES (1)").await;
    run(&mut rig.client, "BEGIN").await;
    for addend in (0..40).chain([0; 10]) {
        let sql = format!("SELECT id + {addend} FROM near WHERE id = ?");
        assert_eq!(values(&mut rig.client, &sql, &[1.into()]).await, [[Value::Int(1 + addend)]]);
    }
    // The first two were kept, and the others went as text.
    let status = "SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'";
    assert_eq!(rows(&mut rig.plain, status).await, ["Com_stmt_execute|12"]);
}

async fn any_bytes_stay_data(flavour: Flavour) {
    let mut rig = Rig::new(flavour).await;
    let (mut random, alphabet) = (rand::rngs::StdRng::seed_from_u64(1), b"\\'\"`?\0 #\x81\xbf\xe0");
    run(&mut rig.client, "CREATE TABLE t (id INT PRIMARY KEY, b VARBINARY(9))").await;
    for charset in ["utf8mb4", "latin1", "gbk", "sjis"] {
        for mode in ["", "NO_BACKSLASH_ESCAPES,ANSI_QUOTES"] {
            run(&mut rig.client, &format!("SET NAMES {charset}, sql_mode = '{mode}'")).await;
            for id in 0..20 {
                let bytes: Vec<u8> =
                    (0..5).map(|_| alphabet[random.random_range(0..alphabet.len())]).collect();
                values(&mut rig.client, "REPLACE INTO t VALUES (?, ?)", &[id.into(), bytes.clone().into()])
                    .await;
                let stored = values(&mut rig.client, "SELECT b FROM t WHERE id = ?", &[id.into()]).await;
                assert_eq!(stored, [[bytes.into()]], "{charset} {mode}");
            }
        }
    }
}

#[tokio::test]
async fn cursors_long_data_and_limits() {
    use Command::*;
    let server = Backend::shared(Flavour::MariaDb).await;
    let mut rig = Rig::on(server, |conf| conf.property("maxPreparedStmtCount", "1")).await;
    run(&mut rig.client, "CREATE TABLE t (id INT PRIMARY KEY, s TEXT)").await;
    run(&mut rig.client, "INSERT INTO t VALUES (1, 'ab'), (2, 'ab'), (3, 'ab'), (4, 'b')").await;
    let mut raw = Raw::connect(&rig.proxy).await;
    let id =
        raw.send(COM_STMT_PREPARE, b"SELECT id FROM t WHERE s = ? ORDER BY id", 5).await[0][1..5].to_vec();
    assert_eq!(raw.error_code(COM_STMT_PREPARE, b"SELECT 1").await, 1461);
    let with_id = |rest: &[u8]| [&id, rest].concat();
    let status = |packet: &[u8]| Completion::parse_eof(packet).unwrap().status;
    let (fetch_two, open_cursor) = (with_id(&[2, 0, 0, 0]), with_id(&[1, 1, 0, 0, 0, 0, 1, 0xfd, 0]));

    raw.send(COM_STMT_SEND_LONG_DATA, &with_id(b"\0\0dropped"), 0).await;
    raw.send(COM_STMT_RESET, &id, 1).await;
    raw.send(COM_STMT_SEND_LONG_DATA, &with_id(b"\0\0a"), 0).await;
    raw.send(COM_STMT_SEND_LONG_DATA, &with_id(b"\0\0b"), 0).await;
    let opened = raw.send(COM_STMT_EXECUTE, &open_cursor, 3).await;
    assert!(status(&opened[2]).contains(StatusFlags::SERVER_STATUS_CURSOR_EXISTS));
    assert_eq!(raw.send(COM_STMT_FETCH, &fetch_two, 3).await[..2], [[0, 0, 1, 0, 0, 0], [0, 0, 2, 0, 0, 0]]);
    raw.send(COM_QUERY, b"DELETE FROM t", 1).await;
    let last = raw.send(COM_STMT_FETCH, &fetch_two, 2).await;
    assert_eq!(last[0], [0, 0, 3, 0, 0, 0]);
    assert!(status(&last[1]).contains(StatusFlags::SERVER_STATUS_LAST_ROW_SENT));
    assert_eq!(raw.error_code(COM_STMT_FETCH, &fetch_two).await, 1421);

    // The long data is used up, so the value is now missing.
    assert_eq!(raw.error_code(COM_STMT_EXECUTE, &open_cursor).await, 1210);
    raw.send(COM_STMT_CLOSE, &id, 0).await;
    assert_eq!(raw.error_code(COM_STMT_EXECUTE, &open_cursor).await, 1243);
    assert_eq!(raw.send(COM_STMT_PREPARE, b"DO 1", 1).await[0][0], 0);
}

#[tokio::test]
async fn packets_over_sixteen_mebibytes_pass_both_ways() {
    let larger =
        |options: &mut crate::support::Options| options.arguments.push("--max-allowed-packet=64M".into());
    let server = Backend::private_with(Flavour::MariaDb, larger).await;
    let mut rig = Rig::on(&server, |conf| conf.property("maxPacketSize", "40M")).await;
    let value = Value::from("x".repeat(17 << 20));
    run(&mut rig.client, "CREATE TABLE t (id INT PRIMARY KEY, b LONGBLOB)").await;
    values(&mut rig.client, "INSERT INTO t VALUES (1, ?)", std::slice::from_ref(&value)).await;
    assert!(values(&mut rig.client, "SELECT b FROM t", &[]).await == [[value]]);
    assert_eq!(rows(&mut rig.client, "SELECT b FROM t WHERE id = 1").await[0].len(), 17 << 20);
}
