//! Proxies that cannot all reach both writeHosts.

use super::failover::{await_roster, can_run};
use super::manager;
use super::replicated::Replicated;
use crate::support::{Conf, Flavour, Proxy, eventually, run};
use crate::transactions::relay::Relay;

/// One proxy's ways to the two servers.
struct Network([Relay; 2]);

impl Network {
    async fn to(group: &Replicated) -> Network {
        Network([Relay::to(group.servers[0].port()).await, Relay::to(group.servers[1].port()).await])
    }

    fn conf(&self, group: &Replicated) -> Conf {
        let conf = group.conf(r#"switchType="1" maxRetryCount="1""#, true);
        self.0.iter().zip(&group.servers).fold(conf, |conf, (relay, server)| {
            conf.replace("schema.xml", &format!(":{}\"", server.port()), &format!(":{}\"", relay.port()))
        })
    }

    fn reach(&self, servers: [bool; 2]) {
        self.0.iter().zip(servers).for_each(|(relay, is_reached)| relay.set_down(!is_reached));
    }
}

const WRITE: &str = "UPDATE t SET n = n + 1 WHERE id = 1";

#[tokio::test]
async fn a_split_network_leaves_one_master() {
    let group = Replicated::start(Flavour::MariaDb, 2, true).await;
    let replication = Relay::to(group.servers[0].port()).await;
    let repoint = format!(
        "STOP SLAVE; CHANGE MASTER TO MASTER_PORT = {}, MASTER_CONNECT_RETRY = 1; START SLAVE",
        replication.port()
    );
    run(&mut group.connect(1).await, &repoint).await;
    let (near, far) = (Network::to(&group).await, Network::to(&group).await);
    let (mut first, second) = (Proxy::start(near.conf(&group)).await, Proxy::start(far.conf(&group)).await);
    await_roster(&group, 2).await;

    near.reach([true, false]);
    far.reach([false, true]);
    replication.set_down(true);
    eventually("the standby is held back", async || {
        second.log().contains("may still be using the old writer")
    })
    .await;
    first.restart().await;
    assert_eq!([can_run(&first, WRITE).await, can_run(&second, WRITE).await], [true, false]);

    // The standby lacks that write, as the first proxy knows.
    let cut_off = std::time::Instant::now();
    while cut_off.elapsed().as_secs() < 3 {
        assert!(can_run(&first, WRITE).await);
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    near.reach([false, true]);
    eventually("the standby is known to be stale", async || first.log().contains("was not replicating"))
        .await;
    assert_eq!([can_run(&first, WRITE).await, can_run(&second, WRITE).await], [false, false]);

    run(&mut manager(&second).await, "switch @@datasource host1:1").await;
    for proxy in [&first, &second] {
        eventually("the proxy follows", async || can_run(proxy, WRITE).await).await;
    }

    // Nobody has told the old writer.
    let network = Network::to(&group).await;
    network.reach([true, false]);
    let newcomer = Proxy::start(network.conf(&group)).await;
    assert!(!can_run(&newcomer, WRITE).await);
    assert!(newcomer.log().contains("this proxy is new here"));
    network.reach([true, true]);
    eventually("the newcomer writes", async || can_run(&newcomer, WRITE).await).await;
    assert_eq!(group.answerer(&mut newcomer.connect().await, "", "").await, 1);
}

#[tokio::test]
async fn a_stale_standby_is_passed_over_by_a_restarted_proxy_and_a_dead_one_stops_only_newcomers() {
    let mut group = Replicated::start(Flavour::MariaDb, 2, true).await;
    let replication = Relay::to(group.servers[0].port()).await;
    let repoint = format!("STOP SLAVE; CHANGE MASTER TO MASTER_PORT = {}; START SLAVE", replication.port());
    run(&mut group.connect(1).await, &repoint).await;
    let network = Network::to(&group).await;
    let (gone, mut proxy) =
        (Proxy::start(network.conf(&group)).await, Proxy::start(network.conf(&group)).await);
    await_roster(&group, 2).await;
    drop(gone);
    replication.set_down(true);
    await_roster(&group, 1).await;
    proxy.kill();
    network.reach([false, true]);
    proxy.restart().await;
    eventually("the standby is refused", async || proxy.log().contains("was not replicating")).await;
    assert!(!can_run(&proxy, WRITE).await);

    group.servers[1].kill();
    network.reach([true, true]);
    eventually("the writer is in use", async || can_run(&proxy, WRITE).await).await;
    let newcomer = Proxy::start(network.conf(&group)).await;
    assert!(!can_run(&newcomer, WRITE).await);
    assert!(newcomer.log().contains("use switch @@datasource host1:0"));
    run(&mut manager(&newcomer).await, "switch @@datasource host1:0").await;
    assert!(can_run(&newcomer, WRITE).await);
}
