//! Real servers that replicate, as one dataHost.

use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use crate::support::{Backend, Conf, Database, Flavour, eventually, rows, run};

/// The first server is the source of the others. All have the table `t` with rows 1 to 4.
pub struct Replicated {
    pub servers: Vec<Backend>,
    pub nodes: Vec<Database>,
}

impl Replicated {
    pub async fn start(flavour: Flavour, count: usize, has_gtids: bool) -> Replicated {
        let mut servers = Vec::new();
        for _ in 0..count {
            let arguments: &[&str] = match flavour {
                Flavour::MariaDb => &["--gtid-strict-mode", "--log-slave-updates"],
                Flavour::MySql if has_gtids => {
                    &["--gtid-mode=ON", "--enforce-gtid-consistency", "--performance-schema=0"]
                }
                Flavour::MySql => &["--performance-schema=0"],
            };
            let server = Backend::private_with(flavour, |options| {
                (options.binlog, options.arguments) =
                    (true, arguments.iter().map(|&each| each.into()).collect());
            });
            servers.push(server.await);
        }
        let (source, group) = (servers[0].login(), Replicated::filled(servers).await);
        let (port, user, password) = (source.port, &source.user, &source.password);
        let change = match flavour {
            Flavour::MariaDb => format!(
                "CHANGE MASTER TO MASTER_HOST='127.0.0.1', MASTER_PORT={port}, MASTER_USER='{user}', \
                 MASTER_PASSWORD='{password}', MASTER_USE_GTID=slave_pos"
            ),
            Flavour::MySql => format!(
                "CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_PORT={port}, SOURCE_USER='{user}', \
                 SOURCE_PASSWORD='{password}', GET_SOURCE_PUBLIC_KEY=1, SOURCE_AUTO_POSITION={}",
                u8::from(has_gtids)
            ),
        };
        for index in 1..count {
            let mut replica = group.connect(index).await;
            run(&mut replica, &change).await;
            run(&mut replica, "START REPLICA").await;
            let last = format!("SELECT id FROM {}.t", group.nodes[1].name);
            eventually("the replica has the rows", async || {
                replica.query::<u32, _>(&last).await.is_ok_and(|ids| ids.len() == 2)
            })
            .await;
        }
        group
    }

    /// Makes the table on the first of these servers.
    pub async fn filled(servers: Vec<Backend>) -> Replicated {
        let nodes = servers[0].databases(2).await;
        for (node, values) in nodes.iter().zip(["(2, 0), (4, 0)", "(1, 0), (3, 0)"]) {
            let mut connection = node.connect().await;
            run(&mut connection, "CREATE TABLE t (id INT PRIMARY KEY, n INT)").await;
            run(&mut connection, &format!("INSERT INTO t VALUES {values}")).await;
        }
        Replicated { servers, nodes }
    }

    pub async fn connect(&self, index: usize) -> Conn {
        self.servers[index].connect().await
    }

    /// The ids in `t` on one server.
    pub async fn ids(&self, index: usize) -> Vec<u32> {
        let [even, odd] = [0, 1].map(|node| &self.nodes[node].name);
        let query = format!("SELECT id FROM {even}.t UNION ALL SELECT id FROM {odd}.t ORDER BY id");
        self.connect(index).await.query(query).await.unwrap()
    }

    /// With these attributes on the dataHost. The other servers are standby writeHosts, or else readHosts
    /// with the weights 1, 2...
    pub fn conf(&self, attributes: &str, are_standbys: bool) -> Conf {
        let element = |(index, server): (usize, &Backend)| {
            let (kind, login) = (if are_standbys { "writeHost" } else { "readHost" }, server.login());
            format!(
                r#"<{kind} host="server{index}" url="127.0.0.1:{}" user="{}" password="{}" weight="{index}"/>"#,
                login.port, login.user, login.password
            )
        };
        let others: String = self.servers.iter().enumerate().skip(1).map(element).collect();
        let end = if are_standbys { format!("/>{others}") } else { format!(">{others}</writeHost>") };
        Conf::sharded(&self.nodes, super::TABLES)
            .replace("schema.xml", "/>\n</dataHost>", &format!("{end}</dataHost>"))
            .replace("schema.xml", "balance=\"0\"", attributes)
            .property("dataNodeHeartbeatPeriod", "200")
    }

    /// Which server answers a query on `t` that has this before and after it.
    pub async fn answerer(&self, client: &mut Conn, before: &str, after: &str) -> usize {
        let port = rows(client, &format!("{before}SELECT @@port FROM t WHERE id = 1 {after}")).await;
        self.servers.iter().position(|server| port == [server.port().to_string()]).unwrap()
    }
}
