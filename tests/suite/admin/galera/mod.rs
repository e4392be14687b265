use mysql_async::prelude::Queryable;

use super::failover::{can_run, missing, under_load};
use super::replicated::Replicated;
use crate::support::{Backend, Flavour, Port, Proxy, eventually, installation, repository, rows, run};

const PROVIDER: &str = "/usr/lib/galera/libgalera_smm.so";

/// Two nodes, of which the second makes a majority alone.
async fn cluster(ports: &[[Port; 2]; 2]) -> Replicated {
    let mut with_script = installation(Flavour::MariaDb);
    with_script.server = repository("tests/suite/admin/galera/mariadbd");
    // That leaves the data directory which these copy.
    Backend::shared(Flavour::MariaDb).await;
    let mut servers: Vec<Backend> = Vec::new();
    for (weight, [group, transfer]) in (1..).zip(ports) {
        let (group, transfer) = (group.number(), transfer.number());
        let peer =
            if servers.is_empty() { String::new() } else { format!("127.0.0.1:{}", ports[0][0].number()) };
        let arguments = vec![
            "--wsrep-on".into(),
            "--binlog-format=ROW".into(),
            "--wsrep-sst-method=copy".into(),
            format!("--wsrep-provider={PROVIDER}"),
            format!("--wsrep-cluster-address=gcomm://{peer}"),
            format!("--wsrep-node-address=127.0.0.1:{group}"),
            format!(
                "--wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{group};ist.recv_addr=127.0.0.1:{transfer};\
                 pc.weight={weight};gcache.size=8M;evs.suspect_timeout=PT3S;evs.inactive_timeout=PT4S"
            ),
        ];
        servers.push(Backend::of(with_script.clone(), |options| options.arguments = arguments).await);
    }
    // A node closes its connections when it joins.
    let state = async || {
        let mut joiner = servers[1].login().try_connect().await.ok()?;
        joiner
            .query_first::<(String, String), _>("SHOW STATUS LIKE 'wsrep_local_state_comment'")
            .await
            .ok()?
    };
    eventually("the node has joined", async || state().await.is_some_and(|row| row.1 == "Synced")).await;
    Replicated::filled(servers).await
}

#[tokio::test]
async fn a_node_that_loses_its_majority_is_replaced() {
    let ports = [(); 2].map(|()| [(); 2].map(|()| Port::reserve().unwrap()));
    let group = cluster(&ports).await;
    let conf = group.conf(r#"balance="1" switchType="3""#, true);
    let conf = conf.replace("schema.xml", "select 1", "show status like 'wsrep%'");
    let proxies = [Proxy::start(conf.clone()).await, Proxy::start(conf).await];
    let mut client = proxies[0].connect().await;
    for n in 1..=20 {
        run(&mut client, &format!("UPDATE t SET n = {n}")).await;
        assert_eq!(rows(&mut client, "SELECT MIN(n) FROM t").await, [n.to_string()]);
    }
    eventually("reads reach the other node", async || group.answerer(&mut client, "", "").await == 1).await;
    run(&mut client, "LOCK TABLES t WRITE; UNLOCK TABLES").await;

    let mut first = group.connect(0).await;
    let isolate = async {
        run(&mut first, "SET GLOBAL wsrep_provider_options = 'gmcast.isolate=1'").await;
    };
    let ids = under_load(&proxies, isolate).await;
    assert_eq!(missing(&ids, &group.ids(1).await), 0);
    for proxy in &proxies {
        assert!(can_run(proxy, "UPDATE t SET n = 0").await);
        assert_eq!(group.answerer(&mut proxy.connect().await, "", "FOR UPDATE").await, 1);
    }
}
