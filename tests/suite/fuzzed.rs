//! Replays the fuzz targets' seeds and findings.

#[path = "../fuzz/targets/mod.rs"]
mod targets;

use bstr::ByteSlice;
use targets::{backend, client, files, inputs, records, sql};

use crate::support::{Backend, Conf, Flavour, Proxy};

#[test]
fn parsers() {
    let shop = sql::Shop::new();
    inputs("sql").iter().for_each(|input| sql::check(&shop, input));
    inputs("records").iter().for_each(|input| records::check(input));
    inputs("config").iter().for_each(|input| files::config(input));
    inputs("job").iter().for_each(|input| files::job(input));
}

#[tokio::test]
async fn backend_packets() {
    let mock = backend::Mock::new().await;
    for input in inputs("backend") {
        mock.answer_with(&input).await;
    }
}

#[tokio::test]
async fn client_packets() {
    let nodes = Backend::shared(Flavour::MariaDb).await.databases(4).await;
    let conf = Conf::relocated(sql::SHOP, "mycat123", &nodes).property("nonePasswordLogin", "1");
    let proxy = Proxy::start(conf.replace("server.xml", "<user ", "<user defaultAccount=\"true\" ")).await;
    client::command(proxy.port(), &std::fs::read("tests/sql/setup.sql").unwrap()).await;
    let answer = client::command(proxy.port(), b"SELECT CONCAT('regions: ', COUNT(*)) FROM regions").await;
    assert!(answer.contains_str("regions: 12"), "{}", answer.escape_ascii());
    for input in inputs("login") {
        client::log_in(proxy.port(), &input).await;
    }
    for input in inputs("client") {
        client::command(proxy.port(), &input).await;
    }
    assert!(!proxy.log().contains("panicked"));
}
