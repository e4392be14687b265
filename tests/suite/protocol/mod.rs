//! The commands and statements that drivers use beyond plain queries.

mod edges;
mod load;
mod login;
mod prepared;
mod session;

use mycat_rs::wire::dial::{self, Credentials};
use mycat_rs::wire::{Channel, Command};
use mysql_async::Conn;
use tokio::net::TcpStream;

use crate::support::{Backend, Conf, Database, Flavour, Proxy, run};

const TABLES: &str = r#"<table name="t,ids" dataNode="dn$1-2" rule="id-mod"/>
<table name="copies" dataNode="dn$1-2" type="global"/>
<table name="near" dataNode="dn1"/>
<table name="far" dataNode="dn2"/>"#;

/// A proxy over two nodes on different dataHosts, and a plain database to compare it with.
struct Rig {
    proxy: Proxy,
    nodes: Vec<Database>,
    client: Conn,
    plain: Conn,
}

impl Rig {
    async fn new(flavour: Flavour) -> Rig {
        Rig::on(Backend::shared(flavour).await, |conf| conf).await
    }

    async fn on(server: &Backend, adjust: impl FnOnce(Conf) -> Conf) -> Rig {
        let mut nodes = server.databases(2).await;
        // A port of its own gives the second node a dataHost of its own.
        let port = std::mem::replace(&mut nodes[1].login.port, 1);
        let conf = Conf::sharded(&nodes, TABLES).replace("schema.xml", ":1\"", &format!(":{port}\""));
        nodes[1].login.port = port;
        let proxy = Proxy::start(adjust(conf)).await;
        Rig { client: proxy.connect().await, plain: server.database().await.connect().await, proxy, nodes }
    }

    async fn on_both(&mut self, sql: &str) {
        assert_eq!(run(&mut self.client, sql).await, run(&mut self.plain, sql).await, "{sql}");
    }
}

/// Adds a user whose password is its name.
fn with_user(conf: Conf, name: &str, more: &str) -> Conf {
    let user = format!(
        r#"<user name="{name}"><property name="password">{name}</property>
<property name="schemas">APP</property>{more}</user></mycat:server>"#
    );
    conf.replace("server.xml", "</mycat:server>", &user)
}

/// A client for the commands that the driver does not send. It gets EOF packets.
struct Raw(Channel);

impl Raw {
    async fn connect(proxy: &Proxy) -> Raw {
        let socket = TcpStream::connect(("127.0.0.1", proxy.port())).await.unwrap();
        let mut raw = Raw(Channel::new(socket, usize::MAX).unwrap());
        let credentials = Credentials { user: Conf::USER, password: Conf::PASSWORD, found_rows: false };
        dial::log_in(&mut raw.0, &credentials, None).await.unwrap();
        assert_eq!(raw.send(Command::COM_INIT_DB, Conf::SCHEMA.as_bytes(), 1).await[0][0], 0);
        raw
    }

    /// Sends a command, and reads so many packets.
    async fn send(&mut self, command: Command, argument: &[u8], count: usize) -> Vec<Vec<u8>> {
        self.0.put_command(|packet| packet.extend([&[command as u8], argument].concat()));
        let mut packets = Vec::new();
        while packets.len() < count {
            packets.push(self.0.next().await.unwrap().to_vec());
            assert!(
                packets.len() == count || packets[0][0] != 0xff,
                "{}",
                String::from_utf8_lossy(&packets[0])
            );
        }
        packets
    }

    async fn error_code(&mut self, command: Command, argument: &[u8]) -> u16 {
        let packet = self.send(command, argument, 1).await.remove(0);
        assert_eq!(packet[0], 0xff);
        u16::from_le_bytes([packet[1], packet[2]])
    }
}

fn code_of<T>(outcome: mysql_async::Result<T>) -> u16 {
    match outcome.map(drop) {
        Err(mysql_async::Error::Server(error)) => error.code,
        other => panic!("expected an error packet, got {other:?}"),
    }
}
