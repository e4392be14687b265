//! Reading configuration folders: what they mean, and what is said about bad ones.

use std::fs;
use std::sync::Arc;

use mycat_rs::config::*;

use crate::support::{Conf, repository};

/// A folder with nodes `dn1` to `dn4` and the rule `mod4`, whose `tables` start on line 3 of `schema.xml`.
pub fn minimal(tables: &str) -> Conf {
    let server = r#"<mycat:server xmlns:mycat="http://io.mycat/">
<system></system>
<user name="app">
<property name="password">s3cret</property>
<property name="schemas">APP</property></user>
</mycat:server>"#;
    let schema = format!(
        r#"<mycat:schema xmlns:mycat="http://io.mycat/">
<schema name="APP" dataNode="dn1">
{tables}</schema>
<dataNode name="dn$1-4" dataHost="h" database="db$1-4"/>
<dataHost name="h" maxCon="9" minCon="1" balance="0" dbType="mysql" dbDriver="native">
<writeHost host="w" url="127.0.0.1:3306" user="root" password="s3cret"/></dataHost>
</mycat:schema>"#
    );
    let conf = Conf::default().file("server.xml", server).file("schema.xml", &schema);
    conf.file("rule.xml", "<mycat:rule>\n</mycat:rule>").rule(
        "mod4",
        "id",
        "PartitionByMod",
        &[("count", "4")],
    )
}

pub fn load(conf: &Conf) -> Result<Loaded, Faults> {
    let dir = tempfile::tempdir().unwrap();
    conf.write(dir.path(), &[]);
    Config::load(dir.path())
}

#[track_caller]
fn clean(conf: Conf) -> Config {
    let loaded = load(&conf).unwrap_or_else(|faults| panic!("{faults}"));
    assert_eq!(loaded.warnings, []);
    loaded.config
}

fn in_server(conf: Conf, xml: &str) -> Conf {
    conf.replace("server.xml", "</mycat:server>", &format!("{xml}</mycat:server>"))
}

fn shards(config: &Config, table: &str) -> String {
    let names = config.schemas[0].tables[table].shards.iter().map(|shard| {
        config.node(shard.node).name.clone()
            + &shard.sub_table.as_ref().map_or(String::new(), |t| format!(".{t}"))
    });
    names.collect::<Vec<_>>().join(" ")
}

/// Each paragraph of the file edits [`minimal`], then lists every message that must follow.
#[test]
fn diagnostics_name_file_line_and_cause() {
    let cases = fs::read_to_string(repository("tests/config/diagnostics.txt")).unwrap();
    let mut failures = Vec::new();
    for case in cases.split("\n\n").filter(|case| !case.starts_with('#')) {
        let (mut conf, mut expected) = (minimal(""), Vec::new());
        for line in case.lines().map(|line| line.replace("\\n", "\n")) {
            conf = match line.split(" | ").collect::<Vec<_>>()[..] {
                ["table", xml] => conf.replace("schema.xml", "</schema>", &format!("{xml}</schema>")),
                ["system", name, value] => conf.property(name, value),
                ["server", xml] => in_server(conf, xml),
                ["function", class, ref properties @ ..] => {
                    let properties: Vec<_> =
                        properties.iter().map(|pair| pair.split_once('=').unwrap()).collect();
                    conf.rule("r", "k", class, &properties)
                }
                ["edit", file, old, new] => conf.replace(file, old, new),
                ["file", file, text] => conf.file(file, text),
                [kind @ ("fault" | "warning"), place, words] => {
                    expected.push((kind.to_owned(), format!("/{place}: "), words.to_owned()));
                    conf
                }
                _ => panic!("{line}"),
            };
        }
        let (faults, warnings) = match load(&conf) {
            Ok(loaded) => (Vec::new(), loaded.warnings),
            Err(faults) => (faults.faults, faults.warnings),
        };
        let said: Vec<_> = faults
            .iter()
            .map(|fault| format!("fault {fault}"))
            .chain(warnings.iter().map(|warning| format!("warning {warning}")))
            .collect();
        let agrees = |(said, (kind, place, words)): (&String, &(String, String, String))| {
            said.starts_with(kind) && said.contains(place) && said.contains(words) && !said.contains("s3cret")
        };
        if said.len() != expected.len() || !said.iter().zip(&expected).all(agrees) {
            failures.push(format!("{case}\n--- but got\n{}", said.join("\n")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn the_folders_of_the_repository_load_without_a_warning() {
    for dir in ["conf", "tests/sql/conf"] {
        assert_eq!(Config::load(&repository(dir)).unwrap().warnings, []);
    }
}

#[test]
fn defaults_are_those_of_mycat() {
    let config =
        clean(minimal("").property("processorBufferPoolType", "0").property("useOffHeapForMerge", "${x}"));
    let system = &config.system;
    assert_eq!((system.server_port, system.manager_port, system.http_port), (8066, 9066, None));
    assert_eq!((system.max_packet_size, system.max_gather_bytes), (16 << 20, 1 << 30));
    assert_eq!((system.connection_wait.as_secs(), system.execute_timeout.as_secs()), (10, 300));
    assert_eq!((system.isolation, system.trims_keys), (None, true));
    assert_eq!((config.hosts[0].switch_type, &config.sequences), (SwitchType::Never, &SequenceSource::File));
    assert!(!format!("{config:?}").contains("s3cret"));
}

#[test]
fn files_mean_the_same_however_they_were_saved() {
    let dir = tempfile::tempdir().unwrap();
    minimal(r#"<!-- 订单 --><TABLE Name=" 订单 " datanode=" dn1 , dn$2-4, " RULE="mod4"/>;"#)
        .write(dir.path(), &[]);
    let path = dir.path().join("schema.xml");
    let text = fs::read_to_string(&path).unwrap() + ";\n";
    let declared = |label| {
        format!(
            "<?xml version=\"1.0\" encoding=\"{label}\"?>\n<!DOCTYPE mycat:schema SYSTEM \"schema.dtd\">{text}"
        )
    };
    let (before, after) = text.split_once("订单").unwrap();
    let spellings: [Vec<u8>; 6] = [
        format!("\u{feff}{}", declared("UTF-8").replace('\n', "\r\n")).into(),
        encoding_rs::GBK.encode(&declared("GBK")).0.into(),
        encoding_rs::GBK.encode(&format!("\n{}", declared("MS936"))).0.into(),
        format!("\u{feff}{}", declared("UTF-16")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [before.as_bytes(), &encoding_rs::GBK.encode("订单").0, after.as_bytes()].concat(),
        text.replace("mycat:", "").into(),
    ];
    for bytes in spellings {
        fs::write(&path, bytes).unwrap();
        let loaded = Config::load(dir.path()).unwrap();
        assert_eq!((shards(&loaded.config, "订单"), loaded.warnings), ("dn1 dn2 dn3 dn4".into(), vec![]));
    }
    fs::write(&path, encoding_rs::GBK.encode(&text).0).unwrap();
    assert!(
        Config::load(dir.path())
            .unwrap_err()
            .to_string()
            .contains("schema.xml:3: name is not in the encoding")
    );
}

#[test]
fn names_and_suffixes_make_tables() {
    let config = clean(minimal(
        r#"<table name="a, `B`,c$1-2" splitTableNames="true" dataNode="dn$1-4" rule="mod4"/>
        <table name="d" nameSuffix="YYYYMMDD,2020,2,28,2" dataNode="dn2"/>
        <table name="m" nameSuffix="YYYYMM,2020,1,2" dataNode="dn2"/>
        <table name="s" subTables="s$9-11,last" dataNode="dn3" rule="mod4"/>"#,
    ));
    let tables = &config.schemas[0].tables;
    let names: Vec<_> = tables.values().map(|table| table.name.as_str()).collect();
    assert_eq!(names.join(" "), "a B c1 c2 d20200228 d20200229 d20200301 m201912 m202001 m202002 s");
    assert_eq!(shards(&config, "s"), "dn3.s9 dn3.s10 dn3.s11 dn3.last");
    assert!(matches!(tables["m202001"].placement, Placement::Single));
}

fn function<'c>(config: &'c Config, table: &str) -> &'c Arc<mycat_rs::partition::Function> {
    match &config.schemas[0].tables[table].placement {
        Placement::Rule { function, .. } => function,
        other => panic!("{other:?}"),
    }
}

#[test]
fn like_tables_share_one_function() {
    let tables: String =
        (0..1000).map(|n| format!(r#"<table name="t{n}" dataNode="dn$1-4" rule="r"/>"#)).collect();
    let config = clean(minimal(&tables).rule("r", "id", "PartitionByMurmurHash", &[("count", "4")]));
    assert!(Arc::ptr_eq(function(&config, "t0"), function(&config, "t999")));
}

#[test]
fn a_node_listed_twice_is_one_shard() {
    let config = clean(minimal(r#"<table name="t" dataNode="dn2,dn1,dn2,dn3" rule="mod4"/>"#));
    assert_eq!(shards(&config, "t"), "dn2 dn1 dn3");
    assert_eq!(["0", "1", "2", "3"].map(|key| function(&config, "t").place(key).unwrap()), [0, 1, 0, 2]);
}

#[test]
fn children_follow_their_parents_to_any_depth() {
    let config = clean(minimal(
        r#"<table name="a" dataNode="dn$1-4" rule="mod4"><childTable name="b" joinKey="a_id" parentKey="id">
        <childTable name="c" joinKey="b_id" parentKey="id" needAddLimit="false"/></childTable></table>
        <table name="s" dataNode="dn2" subTables="s$1-4" rule="mod4">
        <childTable name="sc" joinKey="s_id" parentKey="id"/></table>"#,
    ));
    let tables = &config.schemas[0].tables;
    let Placement::Child { parent, join_key, .. } = &tables["c"].placement else { panic!() };
    assert!(Arc::ptr_eq(parent, &tables["b"]) && join_key == "b_id" && !tables["c"].need_add_limit);
    assert_eq!((shards(&config, "c"), shards(&config, "sc")), ("dn1 dn2 dn3 dn4".into(), "dn2".into()));
}

#[test]
fn distribute_takes_hosts_in_the_order_of_a_java_map() {
    let hosts = ["c", "d", "e"]
        .map(|name| format!(r#"<dataHost name="{name}"><writeHost url="127.0.0.1" user="u"/></dataHost>"#));
    let nodes = r#"<dataNode name="c$1-2,d$1-2,e$1-2" dataHost="c,d,e" database="x,y"/></mycat:schema>"#;
    let conf = minimal(
        r#"<table name="three" dataNode="distribute(c$1-2,d$1-2,e1)" type="global"/>
        <table name="four" dataNode="distribute(c$1-2,d$1-2,e1,dn1)" type="global"/>"#,
    );
    let config = clean(conf.replace("schema.xml", "</mycat:schema>", &(hosts.concat() + nodes)));
    // The hashes of c, d, e and h are 99, 100, 101 and 104. A fourth entry doubles the map's 4 buckets.
    assert_eq!(shards(&config, "three"), "d1 e1 c1 d2 c2");
    assert_eq!(shards(&config, "four"), "dn1 c1 d1 e1 c2 d2");
    let node = config.node(config.node_named("d2").unwrap());
    assert_eq!((config.host(node.host).name.as_str(), node.database.as_str()), ("d", "y"));
}

#[test]
fn hosts_keep_their_urls_replicas_and_current_writer() {
    let second = r#"<writeHost host="w2" url="jdbc:mysql://db.internal:3307/x?useSSL=false&amp;a=b" user="u">
        <readHost host="r" url="[::1]:3308" user="u" password=" p " weight="2"/></writeHost></dataHost>"#;
    let conf =
        minimal("").replace("schema.xml", "</dataHost>", second).file("dnindex.properties", "#update\nh=1\n");
    let config = clean(conf.replace(
        "schema.xml",
        r#"balance="0""#,
        r#"balance="3" switchType="2" slaveThreshold="100""#,
    ));
    let host = &config.hosts[0];
    let WriteHost { endpoint, replicas } = &host.writers[host.current_writer];
    assert_eq!((endpoint.host.as_str(), endpoint.port), ("db.internal", 3307));
    assert_eq!(
        (replicas[0].host.as_str(), replicas[0].password.0.as_str(), replicas[0].weight),
        ("::1", " p ", 2)
    );
    assert_eq!((host.balance, host.switch_type), (Balance::Replicas, SwitchType::Replication));
    assert_eq!(host.max_replica_lag.unwrap().as_secs(), 100);
}

#[test]
fn variables_come_from_the_wrapper_then_the_environment() {
    let conf = minimal("").property("serverPort", "${port}").property("fakeMySQLVersion", "${HOME}-${PATH}");
    let wrapper = "#wrapper.java.additional.0=-Dport=1\nwrapper.java.additional.1=-Dport=70\nwrapper.java.additional.2=-DHOME=\"a b\"";
    let system = clean(conf.file("wrapper.conf", wrapper)).system;
    assert_eq!(system.server_port, 70);
    assert_eq!(system.fake_version, Some(format!("a b-{}", std::env::var("PATH").unwrap())));
}

#[test]
fn an_encrypted_password_is_decrypted() {
    let encrypted =
        "XnH4wOBvhJoTkPIKyKu3qes+3sKVXPTS6SFj4VFAE96a5xAEC+wvhHH0hxEO/xSULJv0pz22jtRsnbY1rT8KOQ==";
    let property = format!(r#"{encrypted}</property><property name="usingDecrypt">1"#);
    let conf = minimal("").replace("server.xml", "s3cret", &property);
    assert_eq!(clean(conf.clone()).users[0].password.0, "secret1");
    let faults = load(&conf.replace("server.xml", "\"app\"", "\"other\"")).unwrap_err();
    assert!(faults.to_string().contains("was encrypted for another name"), "{faults}");
}

#[test]
fn privileges_apply_by_table_in_any_letter_case() {
    let privileges = r#"<privileges check="true"><schema name="app" dml="0010"><table name="Log" dml="1000"/></schema></privileges></user>"#;
    let conf = minimal("").replace("server.xml", "</user>", privileges);
    let user = clean(conf.clone()).users.remove(0);
    let none = Dml { insert: false, update: false, select: false, delete: false };
    assert_eq!(user.privileges.on("APP", "LOG"), Dml { insert: true, ..none });
    assert_eq!(user.privileges.on("APP", "other"), Dml { select: true, ..none });
    assert_eq!(
        clean(conf.replace("server.xml", "true", "false")).users[0].privileges.on("APP", "log"),
        Dml::ALL
    );
}

#[test]
fn whitehost_patterns_are_anchored_and_tied_to_users() {
    for (pattern, admitted, refused) in [
        ("10.0.0.1, 10.0.0.2", "10.0.0.2 ::ffff:10.0.0.1", "10.0.0.11 110.0.0.1"),
        ("10.1*.%.5", "10.1.0.5 10.199.3.5", "110.1.0.5 10.1.0.55 10.21.0.5 ::1"),
        ("192.168.*", "192.168.3.4", "192.169.3.4 10.192.168.1"),
        ("localhost", "127.0.0.1 ::1", "10.0.0.1"),
        ("*", "10.0.0.1 2001:db8::1", ""),
    ] {
        let xml =
            format!(r#"<firewall><whitehost><host host="{pattern}" user="app"/></whitehost></firewall>"#);
        let firewall = clean(in_server(minimal(""), &xml)).firewall;
        for address in admitted.split_whitespace().map(|address| address.parse().unwrap()) {
            assert!(
                firewall.admits("app", address) && !firewall.admits("other", address),
                "{pattern} {address}"
            );
        }
        for address in refused.split_whitespace() {
            assert!(!firewall.admits("app", address.parse().unwrap()), "{pattern} {address}");
        }
    }
    assert!(clean(minimal("")).firewall.admits("app", "10.0.0.1".parse().unwrap()));
}

#[test]
fn blacklist_switches_start_from_the_defaults_of_mycat() {
    let xml = r#"<firewall><blacklist check="true"><property name="selelctAllow">false</property>
        <property name="commentAllow">true</property><property name="deleteWhereNoneCheck">true</property>
        <property name="selectUnionCheck">false</property></blacklist></firewall>"#;
    let forbidden = clean(in_server(minimal(""), xml)).firewall.blacklist.unwrap().forbidden;
    let expected = "[Select, SelectIntoOutfile, SelectWhereAlwaysTrue, SelectHavingAlwaysTrue, UpdateWhereAlwaysTrue, \
                    DeleteWhereAlwaysTrue, DeleteWithoutWhere, MultiStatement, OtherStatement]";
    assert_eq!(format!("{forbidden:?}"), expected);
    assert!(
        clean(in_server(minimal(""), &xml.replace("\"true\"", "\"false\""))).firewall.blacklist.is_none()
    );
}
