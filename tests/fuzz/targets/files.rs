//! The files that people write.

use std::fs;

use mycat_rs::config::Config;
use mycat_rs::transfer::copy::job::Job;

use super::pieces;

const FILES: [&str; 7] = [
    "rule.xml",
    "map.txt",
    "schema.xml",
    "server.xml",
    "wrapper.conf",
    "sequence_conf.properties",
    "sequence_db_conf.properties",
];

/// The first piece has keys to place. The others are [`FILES`], of which the XML files have defaults.
pub fn config(input: &[u8]) {
    let (dir, mut pieces) = (tempfile::tempdir().unwrap(), pieces(input));
    let keys = String::from_utf8_lossy(pieces.next().unwrap_or_default());
    let schema = r#"<schema><schema name="S"><table name="t" dataNode="n$1-4" rule="r"/></schema>
        <dataNode name="n$1-4" dataHost="h" database="d$1-4"/>
        <dataHost name="h"><writeHost url="127.0.0.1" user="u"/></dataHost></schema>"#;
    let server = r#"<server><user name="u"><property name="schemas">S</property></user></server>"#;
    let defaults = [("schema.xml", schema.as_bytes()), ("server.xml", server.as_bytes())];
    for (name, bytes) in defaults.into_iter().chain(FILES.into_iter().zip(pieces)) {
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    match Config::load(dir.path()) {
        Ok(loaded) => {
            for table in loaded.config.schemas.iter().flat_map(|schema| schema.tables.values()).take(4) {
                keys.split(',').for_each(|key| drop(loaded.config.locate(table, key)));
            }
        }
        Err(faults) => assert!(!faults.faults.is_empty(), "refused without a reason"),
    }
}

pub fn job(input: &[u8]) {
    let _ = Job::parse(&String::from_utf8_lossy(input), &[("n".to_owned(), "4".to_owned())].into());
}
