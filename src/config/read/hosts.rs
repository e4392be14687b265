//! The `<dataHost>` elements of `schema.xml`, and `dnindex.properties`.

use std::time::Duration;

use super::decrypt;
use super::names::Named;
use crate::config::folder::{Element, Folder, Settings, Value};
use crate::config::{Balance, BalanceType, DataHost, Endpoint, Password, SwitchType, WriteHost};

const BALANCES: &[(&str, Balance)] = &[
    ("0", Balance::Writer),
    ("1", Balance::StandbysAndReplicas),
    ("2", Balance::Everywhere),
    ("3", Balance::Replicas),
];

const BALANCE_TYPES: &[(&str, BalanceType)] =
    &[("0", BalanceType::Random), ("1", BalanceType::WeightedRoundRobin), ("2", BalanceType::LeastActive)];

const SWITCH_TYPES: &[(&str, SwitchType)] = &[
    ("-1", SwitchType::Never),
    ("1", SwitchType::Heartbeat),
    ("2", SwitchType::Replication),
    ("3", SwitchType::Galera),
];

const MOST: usize = i32::MAX as usize;
const NOT_MYSQL: &str =
    "only MySQL and MariaDB backends are supported; move the data to one, or leave it with Mycat";

pub(super) fn read(folder: &Folder, layout: Option<&Element>) -> Named<DataHost> {
    let mut saved = folder.optional("dnindex.properties").map(|file| file.properties()).unwrap_or_default();
    let mut hosts = Named::new("dataHost", layout.is_some());
    for element in layout.iter().flat_map(|layout| layout.children("dataHost")) {
        let attributes = Settings::attributes(folder, element);
        let Some(name) = attributes.required("name") else { continue };
        let mut host = data_host(folder, element, &attributes, name.text());
        if let Some(index) = saved.iter().rfind(|index| index.name == host.name) {
            host.current_writer = current_writer(index, element.children("writeHost").count());
            let epoch = saved.iter().rfind(|epoch| epoch.name == format!("{}.epoch", host.name));
            host.writer_epoch = epoch.and_then(|epoch| epoch.text().parse::<u32>().ok()).map_or(0, u64::from);
        }
        saved.retain(|entry| entry.name.strip_suffix(".epoch").unwrap_or(&entry.name) != host.name);
        hosts.define(name.text(), &name.at, Some(host));
    }
    for Value { name, at, .. } in saved.iter().filter(|_| layout.is_some()) {
        at.warn(format!(
            "the line is skipped, since `{name}` is no dataHost; write name=index, or remove it"
        ));
    }
    hosts
}

fn current_writer(index: &Value, writers: usize) -> usize {
    let current = index.text().parse().ok().filter(|current| *current < writers);
    if current.is_none() && writers > 1 {
        let last = writers - 1;
        index
            .refuse::<()>(format!("is no writeHost's index; write that of the current primary, 0 to {last}"));
    } else if current.is_none() {
        index.warn("is ignored, since this dataHost has one writeHost; set it to 0");
    }
    current.unwrap_or(0)
}

fn data_host(folder: &Folder, element: &Element, attributes: &Settings, name: &str) -> DataHost {
    element.expect_children(&["heartbeat", "connectionInitSql", "writeHost"]);
    let foreign = attributes
        .get("dbType")
        .filter(|kind| !["mysql", "mariadb"].contains(&kind.text().to_lowercase().as_str()))
        .inspect(|kind| kind.at.fault(format!("dbType is `{}`, but {NOT_MYSQL}", kind.text())));
    let is_jdbc = attributes.choice("dbDriver", &[("native", false), ("jdbc", true)]).unwrap_or(false);
    for init in element.children("connectionInitSql").filter(|init| is_jdbc && !init.text.trim().is_empty()) {
        init.at.fault("<connectionInitSql> is not supported; move its SQL to the server's init_connect");
    }

    let writer_count = element.children("writeHost").count();
    if writer_count == 0 {
        element.at.fault(format!("dataHost `{name}` has no <writeHost>; add one"));
    }
    let writers = element.children("writeHost").filter(|_| foreign.is_none());
    if let Some(value) = attributes.get("writeType")
        && value.choice(&[("0", false), ("1", true)]) == Some(true)
        && writer_count > 1
    {
        value.refuse::<()>("scatters writes over the writeHosts, which cannot be kept atomic; set it to 0");
    }
    let max_connections = attributes.number("maxCon", 1..=MOST).unwrap_or(100);
    let min_connections = attributes.number("minCon", 0..=MOST).unwrap_or(0);
    if min_connections > max_connections {
        element.at.warn(format!("minCon is above maxCon, and counts as {max_connections}; lower it"));
    }
    let heartbeat = element.children("heartbeat").map(|sql| sql.text.trim()).find(|sql| !sql.is_empty());
    let lag = attributes.number("slaveThreshold", -1..=i32::MAX).and_then(|lag| u64::try_from(lag).ok());
    let host = DataHost {
        name: name.to_owned(),
        max_connections,
        min_connections: min_connections.min(max_connections),
        heartbeat: heartbeat.unwrap_or("select 1").to_owned(),
        writers: writers.filter_map(|writer| write_host(folder, writer)).collect(),
        current_writer: 0,
        writer_epoch: 0,
        balance: attributes.choice("balance", BALANCES).unwrap_or(Balance::Writer),
        balance_type: attributes.choice("balanceType", BALANCE_TYPES).unwrap_or(BalanceType::Random),
        switch_type: attributes.choice("switchType", SWITCH_TYPES).unwrap_or(SwitchType::Never),
        max_replica_lag: lag.map(Duration::from_secs),
        replicas_outlive_writer: attributes.flag("tempReadHostAvailable").unwrap_or(false),
        max_retries: attributes.number("maxRetryCount", 0..=u32::MAX).unwrap_or(3),
        never_switch: attributes.flag("notSwitch").unwrap_or(false),
    };
    attributes.ignore(&["filters", "logTime", "slaveIDs"]);
    attributes.finish(|_| false);
    host
}

fn write_host(folder: &Folder, element: &Element) -> Option<WriteHost> {
    element.expect_children(&["readHost"]);
    let replicas = element.children("readHost").filter_map(|replica| endpoint(folder, replica)).collect();
    Some(WriteHost { endpoint: endpoint(folder, element)?, replicas })
}

fn endpoint(folder: &Folder, element: &Element) -> Option<Endpoint> {
    let attributes = Settings::attributes(folder, element);
    let address = attributes.required("url").and_then(|url| address(&url));
    let user = attributes.required("user").map(|user| user.text().to_owned()).unwrap_or_default();
    let label = attributes.text("host");
    let owner = format!("1:{}:{user}:", label.as_deref().unwrap_or_default());
    let password = decrypt::password(&attributes, &owner).unwrap_or(Password(String::new()));
    let weight = attributes.number("weight", 0..=u32::MAX).unwrap_or(0);
    let tls = super::tls::for_backend(folder, &attributes);
    attributes.ignore(&["checkAlive", "sslMode", "sslCa"]);
    attributes.finish(|name| ["password", "usingDecrypt", "sslMode", "sslCa"].contains(&name));
    let (host, port) = address?;
    let label = label.unwrap_or_else(|| format!("{host}:{port}"));
    Some(Endpoint { label, host, port, user, password, weight, tls: tls? })
}

/// No message quotes the url, which can hold a password.
fn address(url: &Value) -> Option<(String, u16)> {
    let mut authority = url.text();
    if let Some(jdbc) = authority.strip_prefix("jdbc:") {
        let (driver, rest) = jdbc.split_once(':').unwrap_or_default();
        if !["mysql", "mariadb"].contains(&driver.to_lowercase().as_str()) {
            return url.at.refuse(format!("the url is for jdbc:{driver}, but {NOT_MYSQL}"));
        }
        let location = rest.split('?').next().unwrap_or_default();
        authority = location.strip_prefix("//").and_then(|rest| rest.split('/').next()).unwrap_or_default();
    }
    host_and_port(authority).or_else(|| {
        url.at.refuse("the url does not name one server; write host:port, or jdbc:mysql://host:port")
    })
}

fn host_and_port(authority: &str) -> Option<(String, u16)> {
    let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        Some((host, port)) => (host.trim(), port.trim().parse().ok().filter(|port| *port != 0)?),
        None => (authority, 3306),
    };
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let is_name = !host.is_empty() && host.chars().all(|c| c.is_alphanumeric() || "-._".contains(c));
    (is_name || host.parse::<std::net::Ipv6Addr>().is_ok()).then(|| (host.to_owned(), port))
}
