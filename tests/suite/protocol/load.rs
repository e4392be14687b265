use futures_util::{StreamExt, stream};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Rig, code_of, with_user};
use crate::on_both_flavours;
use crate::support::{Backend, Flavour, error_of, rows, run};

// By default MariaDB takes local files and MySQL does not, so between them they try both ways of loading.
on_both_flavours!(
    batches_store_what_a_file_would,
    fixed_width_rows_are_read_as_one_server_reads_them,
    ids_charsets_and_duplicates,
    a_failed_load_leaves_nothing
);

async fn load(connection: &mut Conn, clauses: &str, file: &[u8]) -> mysql_async::Result<u64> {
    let pieces: Vec<_> = file.chunks(50_000).map(|piece| Ok(bytes::Bytes::copy_from_slice(piece))).collect();
    connection.set_infile_handler(async { Ok(stream::iter(pieces).boxed()) });
    connection.query_drop(format!("LOAD DATA LOCAL INFILE 'file' {clauses}")).await?;
    Ok(connection.affected_rows())
}

#[tokio::test]
async fn files_are_read_as_one_server_reads_them() {
    let mut rig = Rig::new(Flavour::MariaDb).await;
    let fields = [
        "",
        "FIELDS TERMINATED BY ','",
        "FIELDS TERMINATED BY ',' ENCLOSED BY '\"'",
        "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' ESCAPED BY '\"'",
        "COLUMNS TERMINATED BY ',|' ESCAPED BY ''",
    ];
    let lines = ["", "LINES TERMINATED BY '\\r\\n'", "LINES STARTING BY '>'", "IGNORE 1 LINES"];
    let columns = ["", "", "(id, a)", "(a, id, @y)", "(id, @x, b) SET a = CONCAT(@x, '!')"];
    let pieces = [
        "1",
        "2",
        "a",
        ",",
        ",",
        ",|",
        "\t",
        "\"",
        "\\",
        "\\N",
        "NULL",
        "\n",
        "\r\n",
        ">",
        "é",
        "1,x,y,3\n",
        "2\tx\ty\t3\n",
    ];
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    for (table, rounds) in [("t", 200), ("copies", 30), ("far", 30)] {
        let definition = "(id INT NOT NULL, a VARCHAR(20) DEFAULT 'd', b BLOB, c INT NOT NULL DEFAULT 5)";
        rig.on_both(&format!("CREATE TABLE {table} {definition}")).await;
        for _ in 0..rounds {
            let options = [&fields[..], &lines, &columns].map(|each| *each.choose(&mut random).unwrap());
            let clauses = format!("INTO TABLE {table} {}", options.join(" "));
            let file: String =
                (0..random.random_range(0..14)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            let mut answers = Vec::new();
            for connection in [&mut rig.client, &mut rig.plain] {
                run(connection, &format!("DELETE FROM {table}")).await;
                let count = load(connection, &clauses, file.as_bytes()).await.unwrap();
                let mut stored =
                    rows(connection, &format!("SELECT id, HEX(a), HEX(b), c, HEX(@x) FROM {table}")).await;
                stored.sort();
                answers.push((count, stored));
            }
            assert_eq!(answers[0], answers[1], "{clauses} {file:?}");
        }
    }
}

async fn fixed_width_rows_are_read_as_one_server_reads_them(flavour: Flavour) {
    let server =
        Backend::private_with(flavour, |options| options.arguments.push("--local-infile".into())).await;
    let mut rig = Rig::on(&server, |conf| conf).await;
    let definition = "(id INT(3) NOT NULL, a CHAR(2) CHARSET latin1 DEFAULT 'd', u VARCHAR(1), \
        n DECIMAL(3,1), d DATE NOT NULL DEFAULT '2001-01-01', b BLOB)";
    rig.on_both(&format!("CREATE TABLE t {definition}")).await;
    let lines = ["", "LINES TERMINATED BY '\\r\\n'", "LINES STARTING BY '>'", "IGNORE 1 LINES"];
    let columns = ["", "(id, a, u)", "(a, id) SET u = 'x'", "(id, n, d)"];
    let pieces = [
        "1",
        "  2",
        "3  ",
        "a",
        "\\t",
        "\\N",
        "\n",
        "\r\n",
        ">",
        " 1.5",
        "2020-02-03",
        "  7abu   12.5 2020-02-03b\n",
    ];
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    let mut cases = vec![("LINES TERMINATED BY '' (id, a)".to_owned(), "  1ab  2cd".to_owned())];
    cases.extend(["LINES TERMINATED BY ''", "(id, @x)"].map(|faulty| (faulty.to_owned(), String::new())));
    cases.push(("(id, b)".to_owned(), format!("  1{}\n  2y\n", "x".repeat(5000))));
    cases.extend((0..100).map(|_| {
        let options = [lines, columns].map(|each| *each.choose(&mut random).unwrap()).join(" ");
        (options, (0..random.random_range(0..9)).map(|_| *pieces.choose(&mut random).unwrap()).collect())
    }));
    for (options, file) in cases {
        let (clauses, mut answers) = (format!("INTO TABLE t FIELDS TERMINATED BY '' {options}"), Vec::new());
        for connection in [&mut rig.client, &mut rig.plain] {
            run(connection, "DELETE FROM t").await;
            let count =
                load(connection, &clauses, file.as_bytes()).await.map_err(|error| code_of::<()>(Err(error)));
            answers
                .push((count, rows(connection, "SELECT * FROM t ORDER BY 1, HEX(a), HEX(u), 4, 5, 6").await));
        }
        assert_eq!(answers[0], answers[1], "{clauses} {file:?}");
    }

    run(&mut rig.client, "ALTER TABLE t ADD nothing CHAR(0)").await;
    let endless = "INTO TABLE t FIELDS TERMINATED BY '' LINES TERMINATED BY '' (nothing)";
    assert_eq!(code_of(load(&mut rig.client, endless, b"some bytes").await), 1235);
}

async fn batches_store_what_a_file_would(flavour: Flavour) {
    let server =
        Backend::private_with(flavour, |options| options.arguments.push("--local-infile=0".into())).await;
    let mut rig = Rig::on(&server, |conf| conf.property("dataNodeHeartbeatPeriod", "600000")).await;
    let definition = "(id INT PRIMARY KEY, n TINYINT NOT NULL, u BIGINT UNSIGNED, s VARCHAR(3), \
        l CHAR(3) CHARSET latin1, b BLOB, d DECIMAL(4,1), f DOUBLE, day DATE, at DATETIME, span TIME, \
        y YEAR, e ENUM('1', 'a'), bits BIT(16))";
    for table in ["t", "copies"] {
        rig.on_both(&format!("CREATE TABLE {table} {definition}")).await;
    }
    // The proxy goes on believing that its backends take no files.
    run(&mut rig.plain, "SET GLOBAL local_infile = 1").await;
    let plain: [&[u8]; 6] = [b"1", b"2", b"-3", b"007", b"300", b"\\N"];
    let odd: [&[u8]; 9] = [
        b"",
        b"a",
        "é昞".as_bytes(),
        b"\xe9",
        b"1.55",
        b"2020-02-03",
        b"2020-02-30 04:05:06.7",
        b"4:05",
        b"'\\\\",
    ];
    let (any, mut random) = ([&plain[..], &odd].concat(), rand::rngs::StdRng::seed_from_u64(1));
    for (table, clauses) in
        [("t", ""), ("t", "CHARACTER SET latin1"), ("t", "CHARACTER SET binary"), ("copies", "")]
    {
        let mut file = Vec::new();
        for id in 1..600 {
            file.extend((id % 590 + 1).to_string().bytes());
            for column in 0..13 {
                let values = if column < 2 && id < 450 { &plain[..] } else { &any };
                file.extend([b"\t", *values.choose(&mut random).unwrap()].concat());
            }
            file.push(b'\n');
        }
        let mut answers = Vec::new();
        for connection in [&mut rig.client, &mut rig.plain] {
            run(connection, &format!("DELETE FROM {table}")).await;
            let valid = String::from_utf8_lossy(&file).into_owned().into_bytes();
            let file = if clauses.contains("latin1") { &file } else { &valid };
            assert_eq!(load(connection, &format!("INTO TABLE {table} {clauses}"), file).await.unwrap(), 590);
            answers.push(
                rows(connection, &format!("SELECT *, HEX(b), HEX(bits) FROM {table} ORDER BY id")).await,
            );
        }
        answers[0].iter().zip(&answers[1]).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{clauses}"));
    }
    let mut outcomes = Vec::new();
    for connection in [&mut rig.client, &mut rig.plain] {
        let outcome = load(connection, "INTO TABLE t (id, s)", b"900\ta\xffb\n").await;
        outcomes.push(outcome.map_err(|error| code_of::<()>(Err(error))));
    }
    assert_eq!(outcomes[0], outcomes[1]);
    let executed = rows(&mut rig.plain, "SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'").await;
    assert_ne!(executed, ["Com_stmt_execute|0"]);
}

async fn ids_charsets_and_duplicates(flavour: Flavour) {
    let mut rig = Rig::new(flavour).await;
    let client = &mut rig.client;
    run(client, "CREATE TABLE ids (id INT AUTO_INCREMENT PRIMARY KEY, s VARCHAR(9))").await;
    assert_eq!(load(client, "INTO TABLE ids (s)", "é\nb\n".as_bytes()).await.unwrap(), 2);
    assert_eq!(rows(client, "SELECT LAST_INSERT_ID()").await, ["1"]);
    load(client, "INTO TABLE ids CHARACTER SET latin1", b"\\N\t\xe9\n1\tskipped\n").await.unwrap();
    assert_eq!(client.info(), "Records: 2  Deleted: 0  Skipped: 1  Warnings: 1");
    load(client, "INTO TABLE ids CHARACTER SET gbk", b"id\theader\n9\t\x95\\\n").await.unwrap();
    load(client, "REPLACE INTO TABLE ids", b"2\tnew\n").await.unwrap();
    assert_eq!(client.info(), "Records: 1  Deleted: 1  Skipped: 0  Warnings: 0");
    load(client, "INTO TABLE ids (@n, s) SET id = @n + 10, s = UPPER(s)", b"2\tset\n").await.unwrap();
    for (node, expected) in rig.nodes.iter().zip([["2|new", "4|header", "12|SET"], ["1|é", "3|é", "9|昞"]])
    {
        assert_eq!(rows(&mut node.connect().await, "SELECT * FROM ids ORDER BY id").await, expected);
    }
}

async fn a_failed_load_leaves_nothing(flavour: Flavour) {
    let reader = |conf| with_user(conf, "reader", r#"<property name="readOnly">true</property>"#);
    let mut rig = Rig::on(Backend::shared(flavour).await, reader).await;
    let client = &mut rig.client;
    run(client, "CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(2000))").await;
    // Long enough for some of it to be stored before the fault is seen, and for some to be still to come.
    let lines =
        |ids: std::ops::Range<i32>| ids.map(|id| format!("{id}\t{}\n", "x".repeat(2000))).collect::<String>();
    let faulty = lines(0..1500) + "1\ttoo\tmany\n" + &lines(1500..3000);
    for opening in ["DO 0", "BEGIN"] {
        run(client, &format!("{opening}; REPLACE INTO t VALUES (1, 'kept')")).await;
        assert_eq!(code_of(load(client, "REPLACE INTO TABLE t", faulty.as_bytes()).await), 1262);
        run(client, "COMMIT").await;
        assert_eq!(rows(client, "SELECT * FROM t").await, ["1|kept"]);
    }
    assert_eq!(load(client, "INTO TABLE t", faulty.as_bytes()).await.unwrap(), 2999);

    assert_eq!(error_of(client, "LOAD DATA INFILE 'file' INTO TABLE t").await.code, 1227);
    assert!(
        load(client, "INTO TABLE t (id) SET s = (SELECT MAX(user) FROM mysql.user)", b"-1\n").await.is_err()
    );
    let mut reader = rig.proxy.login().user("reader", "reader").connect().await;
    assert_eq!(code_of(load(&mut reader, "INTO TABLE t", b"-1\tx\n").await), 1495);
}
