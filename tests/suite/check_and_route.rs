//! The `check` and `route` commands.

use crate::config::minimal;
use crate::on_both_flavours;
use crate::support::{Backend, Conf, Database, Flavour, Outcome, mycat, outcome, run};

on_both_flavours!(check_connect_tries_logins_databases_grants_and_keys);

fn command(conf: &Conf, arguments: &[&str], input: &[u8]) -> Outcome {
    let dir = tempfile::tempdir().unwrap();
    conf.write(dir.path(), &[("serverPort", 1), ("managerPort", 2)]);
    outcome(mycat().args(arguments).arg("--conf").arg(dir.path()), input)
}

/// Switches `nodes` to a new account that may only read and write their rows, and returns its name.
pub async fn restricted_user(nodes: &mut [Database]) -> String {
    let (user, mut root) = (format!("user_{}", nodes[0].name), nodes[0].connect().await);
    run(&mut root, &format!("CREATE USER {user} IDENTIFIED BY 'weak-secret'")).await;
    for node in nodes {
        run(&mut root, &format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {}.* TO {user}", node.name)).await;
        node.login = node.login.clone().user(&user, "weak-secret");
    }
    user
}

#[test]
fn check_passes_with_warnings_and_fails_with_every_fault() {
    let warned = minimal("").property("colour", "red");
    let passed = command(&warned, &["check"], b"");
    assert!(passed.stderr.contains("server.xml:2: unknown setting `colour`"));
    assert!(passed.success().ends_with("is valid: 1 schema, 0 tables, 4 dataNodes, 1 user, 1 warning\n"));

    let broken = warned.property("serverPort", "x").replace("schema.xml", "\"dn1\"", "\"dn7\"");
    let said = command(&broken, &["check"], b"").failure();
    assert!(
        ["schema.xml:2: ", "server.xml:3: ", "has 2 faults"].iter().all(|part| said.contains(part)),
        "{said}"
    );
}

async fn check_connect_tries_logins_databases_grants_and_keys(flavour: Flavour) {
    let mut nodes = Backend::shared(flavour).await.databases(2).await;
    let mut first = nodes[0].connect().await;
    run(&mut first, "CREATE TABLE loose (id VARCHAR(9) COLLATE utf8mb4_general_ci)").await;
    run(&mut first, "CREATE TABLE strict (id VARCHAR(9) COLLATE utf8mb4_bin)").await;
    run(&mut first, "CREATE TABLE keyless (other INT)").await;
    let tables = r#"<table name="loose,strict,absent" dataNode="dn$1-2" rule="id-mod"/>"#;
    let check = |conf: &Conf| command(conf, &["check", "--connect"], b"");

    let conf = Conf::sharded(&nodes, tables);
    let healthy = check(&conf);
    assert_eq!(healthy.stderr, "");
    let said = healthy.success();
    assert!(
        said.contains("APP.loose: its key `id` ignores letter case") && !said.contains("APP.strict"),
        "{said}"
    );
    assert!(
        !check(&conf.clone().replace("schema.xml", "rule=", "exactKeys='true' rule="))
            .success()
            .contains("APP.loose")
    );

    let said = check(&conf.clone().replace("schema.xml", &nodes[1].name, "nowhere").replace(
        "schema.xml",
        "absent",
        "keyless",
    ))
    .failure();
    assert!(
        said.contains("dn2: Unknown database 'nowhere'") && said.contains("APP.keyless has no column `id`"),
        "{said}"
    );
    let said = check(&conf.replace("schema.xml", &nodes[0].login.password, "wrong-secret")).failure();
    assert!(said.contains("Access denied") && !said.contains("wrong-secret"), "{said}");

    let user = restricted_user(&mut nodes).await;
    let conf = Conf::sharded(&nodes, tables);
    assert!(!check(&conf).stderr.contains("PROCESS"), "one host needs no XA");
    let restricted = check(&conf.with_second_host(&nodes[1].login, &["dn2"]));
    let database = &nodes[1].name;
    for grant in [
        "PROCESS ON *".into(),
        format!("CREATE ON `{database}`"),
        format!("CREATE TEMPORARY TABLES ON `{database}`"),
    ] {
        assert!(restricted.stderr.contains(&format!("GRANT {grant}.* TO '{user}'@'%'")), "{restricted:?}");
    }
    assert_eq!(restricted.stderr.contains("XA_RECOVER_ADMIN"), flavour == Flavour::MySql);
    restricted.success();
}

fn shop() -> Conf {
    let tables = r#"<table name="Orders" dataNode="dn$1-4" rule="mod4">
        <childTable name="lines" joinKey="order_id" parentKey="ID"><childTable name="notes" joinKey="line" parentKey="id"/></childTable>
        </table><table name="logs" dataNode="dn2" subTables="logs_$0-1" rule="range"/>
        <table name="regions" dataNode="dn1,dn3" type="global"/><table name="settings" dataNode="dn3"/>"#;
    minimal(tables)
        .rule("range", "id", "AutoPartitionByLong", &[("mapFile", "map")])
        .file("map", "0-9=0\n10-19=1")
}

#[test]
fn route_answers_for_every_kind_of_table() {
    let route = |arguments: &[&str]| command(&shop(), &[&["route"], arguments].concat(), b"").success();
    assert_eq!(
        route(&["orders", "6", "-7", " '5' "]),
        "6\tdn3\tOrders\n-7\tdn4\tOrders\n '5' \tdn2\tOrders\n"
    );
    assert_eq!(route(&["app.lines", "6"]), "6\tdn3\tlines\n");
    assert!(route(&["notes", "6"]).starts_with("6\t-\tthe row is with the lines row"));
    assert_eq!(route(&["regions", "x"]), "x\tdn1,dn3\tregions\n");
    assert_eq!(route(&["settings", "x"]), "x\tdn3\tsettings\n");
    assert_eq!(route(&["unlisted", "x"]), "x\tdn1\tunlisted\n");
}

#[test]
fn route_reads_lines_and_goes_on_past_keys_without_a_shard() {
    let said = command(&shop(), &["route", "logs"], b"\xEF\xBB\xBF3\r\n20\nx\n\xFF\n\n12").success();
    let starts = [
        "3\tdn2\tlogs_0",
        "20\t-\tno line",
        "x\t-\tthe rule needs",
        "\u{fffd}\t-\tthe key is not UTF-8",
        "\t-\t",
        "12\tdn2\tlogs_1",
    ];
    assert!(
        said.lines().count() == 6 && said.lines().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{said}"
    );
    let untrimmed =
        command(&shop().property("mycatVersion", "1.6.5"), &["route", "logs", " 3"], b"").success();
    assert!(untrimmed.starts_with(" 3\t-\t"));
}

#[test]
fn route_asks_for_the_schema_of_an_ambiguous_table() {
    let second = r#"<schema name="B"><table name="logs" dataNode="dn4"/></schema></mycat:schema>"#;
    let conf = shop().replace("schema.xml", "</mycat:schema>", second);
    assert!(command(&conf, &["route", "logs", "1"], b"").failure().contains("APP.logs or B.logs"));
    assert_eq!(command(&conf, &["route", "B.logs", "1"], b"").success(), "1\tdn4\tlogs\n");
    assert!(command(&conf, &["route", "B.other", "1"], b"").failure().contains("no table `other`"));
}
