use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use futures_util::future::join_all;
use mysql_async::prelude::Queryable;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::replicated::Replicated;
use super::{TABLES, manager};
use crate::on_both_flavours;
use crate::support::{Backend, Conf, Flavour, Proxy, error_of, eventually, rows, run};
use crate::transactions::relay::{Moment, Relay};

on_both_flavours!(
    a_killed_writer_is_replaced_and_never_gone_back_to,
    a_hung_writer_is_replaced_and_cut_off,
    prepared_branches_are_finished_on_the_standby,
);

fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

pub async fn can_run(proxy: &Proxy, sql: &str) -> bool {
    async { proxy.login().try_connect().await?.query_drop(sql).await }.await.is_ok()
}

/// Waits until the standby knows of just so many proxies.
pub async fn await_roster(group: &Replicated, proxies: usize) {
    let query = format!("SELECT roster FROM {}._mycat_rs_proxies ORDER BY turn DESC", group.nodes[0].name);
    let mut standby = group.connect(1).await;
    eventually("the standby lists the proxies", async || {
        let roster: Option<String> = standby.query_first(&query).await.unwrap_or_default();
        roster.is_some_and(|roster| roster.matches(":true").count() == proxies)
    })
    .await;
}

/// Inserts through each proxy, before, during and after `event`. It returns the acknowledged ids, and prints
/// the longest time without one.
pub async fn under_load(proxies: &[Proxy], event: impl Future<Output = ()>) -> Vec<u32> {
    let (next_id, stop_at, acknowledged) =
        (AtomicU32::new(100), AtomicU32::new(u32::MAX), Mutex::new(Vec::new()));
    let count = || acknowledged.lock().len() as u32;
    let insert = async |proxy: &Proxy| {
        let mut client = proxy.connect().await;
        while count() < stop_at.load(Ordering::Relaxed) {
            let id = next_id.fetch_add(1, Ordering::Relaxed);
            match client.query_drop(format!("INSERT INTO t VALUES ({id}, 0)")).await {
                Ok(()) => acknowledged.lock().push((id, Instant::now())),
                Err(mysql_async::Error::Server(_)) => {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await
                }
                Err(error) => panic!("the client was dropped: {error}"),
            }
        }
    };
    let script = async {
        eventually("the load runs", async || count() >= 300).await;
        event.await;
        let enough = count() + 300;
        stop_at.store(enough, Ordering::Relaxed);
        eventually("writes succeed again", async || count() >= enough).await;
    };
    tokio::join!(join_all(proxies.iter().chain(proxies).map(insert)), script);
    let (ids, times): (Vec<u32>, Vec<Instant>) = acknowledged.into_inner().into_iter().unzip();
    println!("no writes for {:?}", times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap());
    ids
}

pub fn missing(ids: &[u32], stored: &[u32]) -> usize {
    ids.iter().filter(|id| stored.binary_search(id).is_err()).count()
}

async fn make_semi_synchronous(group: &Replicated) {
    let (mut source, mut replica) = (group.connect(0).await, group.connect(1).await);
    let (master, slave) = match group.servers[0].flavour() {
        Flavour::MariaDb => {
            run(&mut source, "SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC").await;
            ("master", "slave")
        }
        Flavour::MySql => {
            run(&mut source, "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'").await;
            run(&mut replica, "INSTALL PLUGIN rpl_semi_sync_replica SONAME 'semisync_replica.so'").await;
            ("source", "replica")
        }
    };
    run(&mut source, &format!("SET GLOBAL rpl_semi_sync_{master}_enabled = 1")).await;
    for sql in [&format!("SET GLOBAL rpl_semi_sync_{slave}_enabled = 1"), "STOP REPLICA", "START REPLICA"] {
        run(&mut replica, sql).await;
    }
}

async fn a_killed_writer_is_replaced_and_never_gone_back_to(flavour: Flavour) {
    let mut group = Replicated::start(flavour, 2, true).await;
    make_semi_synchronous(&group).await;
    let conf = group.conf(r#"balance="1" switchType="2""#, true).replace(
        "schema.xml",
        "select 1",
        "show slave status",
    );
    let conf = conf.replace("server.xml", ">200<", ">10000<");
    let mut proxies = [Proxy::start(conf.clone()).await, Proxy::start(conf.clone()).await];
    await_roster(&group, 2).await;
    let ids = under_load(&proxies, async { group.servers[0].kill() }).await;
    assert_eq!(missing(&ids, &group.ids(1).await), 0, "of {} acknowledged writes", ids.len());
    assert!(
        fs::read_to_string(proxies[0].conf_dir().join("dnindex.properties")).unwrap().contains("host1=1")
    );

    group.servers[0].restart().await;
    let (mut old, before) = (group.nodes[0].connect().await, group.ids(0).await);
    eventually("the old writer knows of its successor", async || {
        old.query_first("SELECT MAX(epoch) FROM _mycat_rs_writer").await.ok() == Some(Some(2))
    })
    .await;
    // A proxy with its file, and a new one without.
    proxies[0].restart().await;
    proxies[1] = Proxy::start(conf.clone()).await;
    for (id, proxy) in (5..).zip(&proxies) {
        assert_eq!(group.answerer(&mut proxy.connect().await, "", "").await, 1);
        run(&mut proxy.connect().await, &format!("INSERT INTO t VALUES ({id}, 0)")).await;
    }

    group.servers[1].kill();
    proxies[1] = Proxy::start(conf).await;
    eventually("the old writer is passed over", async || {
        proxies[1].log().contains("only switch @@datasource goes back")
    })
    .await;
    for proxy in &proxies {
        assert!(!can_run(proxy, "INSERT INTO t VALUES (7, 0)").await);
    }
    assert_eq!(group.ids(0).await, before);
    run(&mut manager(&proxies[1]).await, "switch @@datasource host1:0").await;
    for proxy in &proxies {
        eventually("the proxy follows", async || can_run(proxy, "UPDATE t SET n = 1 WHERE id = 1").await)
            .await;
    }
}

/// Replication is asynchronous, and it prints what was lost.
async fn a_hung_writer_is_replaced_and_cut_off(flavour: Flavour) {
    let group = Replicated::start(flavour, 2, true).await;
    let conf = group.conf(r#"switchType="1" maxRetryCount="1""#, true);
    let proxies = [Proxy::start(conf.clone()).await, Proxy::start(conf).await];
    await_roster(&group, 2).await;
    let ids = under_load(&proxies, async { signal(group.servers[0].pid(), Signal::SIGSTOP) }).await;
    let new = group.ids(1).await;
    println!("lost {} of {}", missing(&ids, &new), ids.len());

    // What the old writer does once it wakes must not reach the new one.
    let status = group.connect(1).await.query_first::<mysql_async::Row, _>("SHOW REPLICA STATUS").await;
    assert_eq!(status.unwrap().unwrap().get::<String, _>(10).unwrap(), "No");
    signal(group.servers[0].pid(), Signal::SIGCONT);
    eventually("the old writer is back", async || proxies[0].log().contains("backend is back")).await;
    for proxy in &proxies {
        assert_eq!(group.answerer(&mut proxy.connect().await, "", "").await, 1);
    }
    let old = group.ids(0).await;
    assert!(ids.iter().all(|id| old.contains(id) || new.contains(id)));
}

async fn prepared_branches_are_finished_on_the_standby(flavour: Flavour) {
    let mut group = Replicated::start(flavour, 2, true).await;
    make_semi_synchronous(&group).await;
    let far = Backend::shared(flavour).await.database().await;
    let relays = [Relay::to(group.servers[0].port()).await, Relay::to(far.login.port).await];
    let other_host = format!(
        r#"<table name="far" dataNode="far"/></schema><dataNode name="far" dataHost="host2" database="{}"/>
        <dataHost name="host2"><writeHost url="127.0.0.1:{}" user="{}" password="{}"/></dataHost>"#,
        far.name,
        relays[1].port(),
        far.login.user,
        far.login.password
    );
    let [real, relayed] = [group.servers[0].port(), relays[0].port()].map(|port| format!(":{port}\""));
    let conf = group.conf(r#"switchType="1""#, true).replace("schema.xml", &real, &relayed);
    let proxy = Proxy::start(conf.replace("schema.xml", "</schema>", &other_host)).await;
    run(&mut proxy.connect().await, "CREATE TABLE far (id INT PRIMARY KEY, n INT)").await;
    await_roster(&group, 1).await;

    // The failing host has a decided branch, a decision, a decision still to come, and an undecided branch.
    let steps = [
        (11, ["far", "t"], 0, Moment::Before("XA COMMIT ")),
        (12, ["t", "far"], 0, Moment::After("COMMIT")),
        (13, ["t", "far"], 0, Moment::Before("COMMIT")),
        (14, ["far", "t"], 1, Moment::Before("COMMIT")),
    ];
    let (mut held, mut commits) = (Vec::new(), Vec::new());
    for (id, [first, second], relay, moment) in steps {
        let mut client = proxy.connect().await;
        let work =
            format!("BEGIN; INSERT INTO {first} VALUES ({id}, 0); INSERT INTO {second} VALUES ({id}, 0)");
        run(&mut client, &work).await;
        let trap = relays[relay].trap(moment);
        commits.push(tokio::spawn(async move { client.query_drop("COMMIT").await.is_ok() }));
        held.push(trap.await);
    }
    group.servers[0].kill();
    drop(held);

    let mut manager = manager(&proxy).await;
    eventually("the decided branch is in doubt", async || {
        rows(&mut manager, "show @@xa").await.concat().contains("host1")
    })
    .await;
    run(&mut manager, "reload @@config").await;
    assert!(rows(&mut manager, "show @@xa").await.concat().contains("host1"), "after a reload");
    eventually("nothing is in doubt", async || rows(&mut manager, "show @@xa").await.is_empty()).await;
    let mut client = proxy.connect().await;
    for table in ["t", "far"] {
        assert_eq!(
            rows(&mut client, &format!("SELECT id FROM {table} WHERE id > 9 ORDER BY id FOR UPDATE")).await,
            ["11", "12"]
        );
    }
    assert_eq!(rows(&mut group.connect(1).await, "XA RECOVER").await, [""; 0]);
    let acknowledged: Vec<bool> = join_all(commits).await.into_iter().flatten().collect();
    assert_eq!([acknowledged[0], acknowledged[2], acknowledged[3]], [true, false, false]);
}

#[tokio::test]
async fn a_switch_under_load_loses_nothing_and_all_proxies_follow() {
    let group = Replicated::start(Flavour::MariaDb, 2, true).await;
    let conf = group.conf(r#"balance="0""#, true);
    let proxies = [Proxy::start(conf.clone()).await, Proxy::start(conf.clone()).await];
    // This one sleeps through the switch, in the middle of a transaction.
    let sleeper = Proxy::start(conf).await;
    let mut open = sleeper.connect().await;
    run(&mut open, "BEGIN").await;
    run(&mut open, "INSERT INTO t VALUES (5, 0)").await;
    signal(sleeper.pid(), Signal::SIGSTOP);
    let mut manager = manager(&proxies[0]).await;
    let ids = under_load(&proxies, async {
        run(&mut manager, "switch @@datasource host1:1").await;
    })
    .await;
    let wake = async { signal(sleeper.pid(), Signal::SIGCONT) };
    tokio::join!(biased; error_of(&mut open, "COMMIT"), wake);

    let (old, new) = (group.ids(0).await, group.ids(1).await);
    assert_eq!((missing(&ids, &new), missing(&old, &new), old.contains(&5)), (0, 0, false));
    assert!(missing(&ids, &old) >= 300);
    // A heartbeat that it slept through has timed out, and it serves nothing until the next.
    eventually("the sleeper has caught up", async || can_run(&sleeper, "SELECT 1 FROM t").await).await;
    for proxy in proxies.iter().chain([&sleeper]) {
        assert_eq!(group.answerer(&mut proxy.connect().await, "", "").await, 1);
    }
    assert!(error_of(&mut manager, "switch @@datasource host1:2").await.message.contains("0 to 1"));
}

#[tokio::test]
async fn no_standby_takes_over_against_not_switch_or_without_replicating() {
    let mut group = Replicated::start(Flavour::MariaDb, 2, true).await;
    let forbidden = Proxy::start(group.conf(r#"switchType="1" notSwitch="1""#, true)).await;
    run(&mut forbidden.connect().await, "UPDATE t SET n = 1").await;
    await_roster(&group, 1).await;
    group.servers[0].kill();
    eventually("the writer is down", async || forbidden.log().contains("backend is down")).await;
    run(&mut group.connect(1).await, "STOP REPLICA").await;
    let allowed = Proxy::start(group.conf(r#"switchType="1""#, true)).await;
    eventually("the standby is refused", async || allowed.log().contains("was not replicating")).await;
    for proxy in [&forbidden, &allowed] {
        assert!(!can_run(proxy, "UPDATE t SET n = 2").await);
    }
    assert!(!forbidden.log().contains("standby"));
    run(&mut group.connect(1).await, "START REPLICA").await;
    eventually("the standby takes over", async || can_run(&allowed, "UPDATE t SET n = 2").await).await;
}

#[tokio::test]
async fn a_hung_server_fails_its_statements_and_is_used_again_when_it_wakes() {
    let server = Backend::private(Flavour::MariaDb).await;
    let conf = Conf::sharded(&server.databases(2).await, TABLES).property("dataNodeHeartbeatPeriod", "200");
    let proxy = Proxy::start(conf.replace("schema.xml", "balance=", "maxRetryCount=\"1\" balance=")).await;
    let (mut planned, mut unplanned) = (proxy.connect().await, proxy.connect().await);
    run(&mut planned, "CREATE TABLE t (id INT PRIMARY KEY)").await;
    run(&mut planned, "CREATE TABLE u (id INT PRIMARY KEY)").await;
    let query = "SELECT COUNT(*) FROM t";
    run(&mut planned, query).await;
    signal(server.pid(), Signal::SIGSTOP);
    // The signal reaches the threads one by one.
    eventually("every thread has stopped", async || {
        let mut threads = std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap().flatten();
        threads.all(|thread| {
            std::fs::read_to_string(thread.path().join("stat")).is_ok_and(|stat| stat.contains(") T "))
        })
    })
    .await;
    let (first, second) =
        tokio::join!(error_of(&mut planned, query), error_of(&mut unplanned, "SELECT * FROM u"));
    assert!(
        first.message.contains("unavailable") && second.message.contains("unavailable"),
        "{first} {second}"
    );
    assert!(error_of(&mut planned, query).await.message.contains("does not answer heartbeats"));
    signal(server.pid(), Signal::SIGCONT);
    let woken = Instant::now();
    eventually("the server is in use", async || planned.query_drop(query).await.is_ok()).await;
    println!("in use after {:?}", woken.elapsed());
    assert_eq!(rows(&mut unplanned, "SELECT COUNT(*) FROM u").await, ["0"]);
}
