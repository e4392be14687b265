use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{Database, Login, repository};

/// The files of a configuration folder, as text. [`super::Proxy`] fills in `{{serverPort}}`,
/// `{{managerPort}}` and `{{httpPort}}`.
#[derive(Clone, Debug, Default)]
pub struct Conf {
    files: BTreeMap<String, String>,
}

impl Conf {
    /// The user of [`Conf::sharded`].
    pub const USER: &str = "app";
    pub const PASSWORD: &str = "app-secret";
    pub const SCHEMA: &str = "APP";

    /// One schema of `tables`, over nodes `dn1`, `dn2`... with a dataHost `host1`, `host2`... for each
    /// server. `dn1` is the default node. The rule `id-mod` takes `id` modulo the number of nodes.
    pub fn sharded(nodes: &[Database], tables: &str) -> Conf {
        let (user, password, schema) = (Conf::USER, Conf::PASSWORD, Conf::SCHEMA);
        let server = format!(
            r#"<mycat:server xmlns:mycat="http://io.mycat/">
<system>
<property name="bindIp">127.0.0.1</property>
<property name="serverPort">{{{{serverPort}}}}</property>
<property name="managerPort">{{{{managerPort}}}}</property>
</system>
<user name="{user}">
<property name="password">{password}</property>
<property name="schemas">{schema}</property>
</user>
</mycat:server>
"#
        );
        let schema = format!(
            r#"<mycat:schema xmlns:mycat="http://io.mycat/">
<schema name="{schema}" dataNode="dn1">
{tables}
</schema>
{}</mycat:schema>
"#,
            nodes_and_hosts(nodes)
        );
        Conf::default()
            .file("server.xml", &server)
            .file("schema.xml", &schema)
            .file("rule.xml", "<mycat:rule xmlns:mycat=\"http://io.mycat/\">\n</mycat:rule>\n")
            .rule("id-mod", "id", "PartitionByMod", &[("count", &nodes.len().to_string())])
    }

    /// The files of an existing folder.
    pub fn read(dir: &Path) -> Conf {
        fs::read_dir(dir).unwrap().map(Result::unwrap).fold(Conf::default(), |conf, entry| {
            conf.file(entry.file_name().to_str().unwrap(), &fs::read_to_string(entry.path()).unwrap())
        })
    }

    /// A folder of the repository, moved from ports 4566 to 4568 to free ones, and from the databases
    /// `db1`, `db2`... on port 3306 to `nodes`. `password` is the backend password in its files.
    pub fn relocated(dir: &str, password: &str, nodes: &[Database]) -> Conf {
        let mut conf = Conf::read(&repository(dir))
            .replace("schema.xml", ":3306", &format!(":{}", nodes[0].login.port))
            .replace("schema.xml", password, &nodes[0].login.password);
        for (number, node) in (1..).zip(nodes) {
            conf = conf.replace("schema.xml", &format!("\"db{number}\""), &format!("\"{}\"", node.name));
        }
        let server = conf.files["server.xml"]
            .replace(">4566<", ">{{serverPort}}<")
            .replace(">4567<", ">{{managerPort}}<")
            .replace(">4568<", ">{{httpPort}}<");
        conf.file("server.xml", &server)
    }

    /// Adds or replaces a file.
    pub fn file(mut self, name: &str, text: &str) -> Conf {
        self.files.insert(name.into(), text.into());
        self
    }

    /// Replaces every `old` in a file, which must have one.
    #[track_caller]
    pub fn replace(mut self, file: &str, old: &str, new: &str) -> Conf {
        let text = self.files.get_mut(file).expect("no such file");
        assert!(text.contains(old), "{file} has no {old}");
        *text = text.replace(old, new);
        self
    }

    /// Moves these nodes to a second dataHost on the same server.
    pub fn with_second_host(self, Login { port, user, password, .. }: &Login, nodes: &[&str]) -> Conf {
        let host = format!(
            r#"<dataHost name="host2" maxCon="100" minCon="1" balance="0" dbType="mysql" dbDriver="native">
<heartbeat>select 1</heartbeat>
<writeHost host="writer2" url="127.0.0.1:{port}" user="{user}" password="{password}"/>
</dataHost>
</mycat:schema>"#
        );
        nodes.iter().fold(self.replace("schema.xml", "</mycat:schema>", &host), |conf, node| {
            let [old, new] = [1, 2].map(|host| format!(r#""{node}" dataHost="host{host}""#));
            conf.replace("schema.xml", &old, &new)
        })
    }

    /// Adds a system property.
    pub fn property(self, name: &str, value: &str) -> Conf {
        self.replace("server.xml", "</system>", &format!("{}</system>", property(name, value)))
    }

    /// Adds a table rule and its function; `class` is the last part of the Java class's name.
    pub fn rule(self, name: &str, column: &str, class: &str, properties: &[(&str, &str)]) -> Conf {
        let properties: String = properties.iter().map(|(name, value)| property(name, value)).collect();
        let rule = format!(
            r#"<tableRule name="{name}"><rule><columns>{column}</columns><algorithm>{name}</algorithm></rule></tableRule>
<function name="{name}" class="io.mycat.route.function.{class}">
{properties}</function>
</mycat:rule>"#
        );
        self.replace("rule.xml", "</mycat:rule>", &rule)
    }

    /// Writes the folder, with each `{{name}}` replaced by its port.
    pub fn write(&self, dir: &Path, ports: &[(&str, u16)]) {
        fs::create_dir_all(dir).unwrap();
        for (file, text) in &self.files {
            let fill = |text: String, (name, port): &(&str, u16)| {
                text.replace(&format!("{{{{{name}}}}}"), &port.to_string())
            };
            fs::create_dir_all(dir.join(file).parent().unwrap()).unwrap();
            fs::write(dir.join(file), ports.iter().fold(text.clone(), fill)).unwrap();
        }
    }
}

fn property(name: &str, value: &str) -> String {
    format!("<property name=\"{name}\">{value}</property>\n")
}

fn nodes_and_hosts(nodes: &[Database]) -> String {
    let (mut xml, mut ports) = (String::new(), Vec::new());
    for (number, Database { name, login }) in (1..).zip(nodes) {
        if !ports.contains(&login.port) {
            ports.push(login.port);
            xml += &format!(
                r#"<dataHost name="host{host}" maxCon="100" minCon="1" balance="0" dbType="mysql" dbDriver="native">
<heartbeat>select 1</heartbeat>
<writeHost host="writer{host}" url="127.0.0.1:{}" user="{}" password="{}"/>
</dataHost>
"#,
                login.port,
                login.user,
                login.password,
                host = ports.len(),
            );
        }
        let host = 1 + ports.iter().position(|&port| port == login.port).unwrap();
        xml += &format!("<dataNode name=\"dn{number}\" dataHost=\"host{host}\" database=\"{name}\"/>\n");
    }
    xml
}
