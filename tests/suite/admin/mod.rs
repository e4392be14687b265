//! Operating the proxy: reload, the manager port, statistics, replicas, failover and the status page.

mod failover;
mod galera;
mod manager;
mod page;
mod partitions;
mod reload;
mod replicas;
pub mod replicated;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mysql_async::Conn;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Backend, Conf, Database, Flavour, Login, Proxy, run};

const TABLES: &str = r#"<table name="t" primaryKey="id" dataNode="dn$1-2" rule="id-mod"/>"#;
const VIEWER: &str = r#"<user name="viewer"><property name="password">look</property>
<property name="schemas">APP</property><property name="readOnly">true</property></user>"#;

/// A proxy over two nodes, with rows 1 to 4 in the table `t`, and the read-only user `viewer`.
struct Site {
    nodes: Vec<Database>,
    conf: Conf,
    proxy: Proxy,
}

impl Site {
    async fn start(adjust: impl FnOnce(Conf) -> Conf) -> Site {
        let nodes = Backend::shared(Flavour::MariaDb).await.databases(2).await;
        let end = "</mycat:server>";
        let conf = adjust(Conf::sharded(&nodes, TABLES).property("httpPort", "{{httpPort}}").replace(
            "server.xml",
            end,
            &format!("{VIEWER}{end}"),
        ));
        let proxy = Proxy::start(conf.clone()).await;
        let mut client = proxy.connect().await;
        run(&mut client, "CREATE TABLE t (id INT PRIMARY KEY, n INT)").await;
        run(&mut client, "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0)").await;
        Site { nodes, conf, proxy }
    }

    async fn viewer(&self) -> Conn {
        self.proxy.login().user("viewer", "look").connect().await
    }
}

fn manager_login(proxy: &Proxy) -> Login {
    Login { port: proxy.manager_port(), ..proxy.login() }
}

async fn manager(proxy: &Proxy) -> Conn {
    manager_login(proxy).connect().await
}

/// The status and body of an HTTP request, made as `user:password` if that is given.
async fn get(proxy: &Proxy, path: &str, account: Option<&str>) -> (u16, String) {
    let header =
        account.map(|account| format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(account)));
    let mut stream = TcpStream::connect(("127.0.0.1", proxy.http_port())).await.unwrap();
    stream
        .write_all(format!("GET {path} HTTP/1.0\r\n{}\r\n", header.unwrap_or_default()).as_bytes())
        .await
        .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}
