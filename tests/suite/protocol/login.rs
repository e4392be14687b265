use std::fs;
use std::path::Path;
use std::process::Command;

use mysql_async::{Compression, Conn, SslOpts};

use super::{Rig, code_of, with_user};
use crate::on_both_flavours;
use crate::support::{
    Backend, Conf, Database, Flavour, Proxy, enclosure, eventually, installation, outcome, rows, run,
};

on_both_flavours!(backends_are_encrypted_and_verified);

/// Writes `NAME.pem`, a certificate for 127.0.0.1 that is its own authority, and `NAME.key`.
fn certify(dir: &Path, name: &str) -> [String; 2] {
    let files = ["pem", "key"].map(|kind| dir.join(format!("{name}.{kind}")).display().to_string());
    let mut openssl = Command::new("openssl");
    openssl.args(["req", "-x509", "-nodes", "-newkey", "rsa:2048", "-out", &files[0], "-keyout", &files[1]]);
    openssl.args(["-subj", &format!("/CN={name}"), "-addext", "subjectAltName=IP:127.0.0.1"]);
    outcome(openssl.args(["-addext", "basicConstraints=CA:FALSE"]), "").success();
    files
}

#[tokio::test]
async fn clients_use_tls_compression_and_either_plugin() {
    let (dir, nodes) = (enclosure(), Backend::shared(Flavour::MariaDb).await.databases(1).await);
    let [certificate, key] = certify(dir.dir(), "proxy");
    let conf = Conf::sharded(&nodes, "").property("sslCert", &certificate).property("requireSsl", "true");
    assert!(outcome(&mut Proxy::stopped(conf.clone()).command(&["check"]), "").failure().contains("sslKey"));
    let proxy = Proxy::start(conf.property("sslKey", &key)).await;
    assert_eq!(code_of(proxy.login().try_connect().await), 3159);

    let tls = SslOpts::default().with_root_certs(vec![fs::read(&certificate).unwrap().into()]);
    let mut client =
        Conn::new(proxy.login().options().ssl_opts(tls).compression(Compression::fast())).await.unwrap();
    let long = "abc".repeat(700_000);
    assert!(rows(&mut client, &format!("SELECT '{long}' AS v")).await == [long]);

    for plugin in ["caching_sha2_password", "mysql_native_password", "sha256_password"] {
        let mysql = |password: &str| {
            let mut mysql = Command::new(installation(Flavour::MySql).client().unwrap());
            mysql
                .args(proxy.login().user(Conf::USER, password).arguments())
                .args(["-NC", "--ssl-mode=VERIFY_IDENTITY"]);
            outcome(mysql.args(["--ssl-ca", &certificate, "--default-auth", plugin]), "SELECT CURRENT_USER()")
        };
        assert_eq!(mysql(Conf::PASSWORD).success(), "app@%\n");
        assert!(mysql("wrong").failure().contains("ERROR 1045"));
    }
}

async fn backends_are_encrypted_and_verified(flavour: Flavour) {
    let dir = enclosure();
    let ([certificate, key], [stranger, _]) = (certify(dir.dir(), "server"), certify(dir.dir(), "stranger"));
    let arguments = [format!("--ssl-cert={certificate}"), format!("--ssl-key={key}")];
    let server = Backend::private_with(flavour, |options| options.arguments.extend(arguments)).await;
    let nodes = server.databases(1).await;
    let sql = "CREATE USER secure IDENTIFIED BY 'secure' REQUIRE SSL; GRANT ALL ON *.* TO secure";
    run(&mut server.connect().await, sql).await;
    let nodes = [Database { login: nodes[0].login.clone().user("secure", "secure"), ..nodes[0].clone() }];
    for (host, attributes, works) in [
        ("127.0.0.1", r#"sslMode="required""#.to_owned(), true),
        ("127.0.0.1", format!(r#"sslCa="{certificate}""#), true),
        ("127.0.0.1", format!(r#"sslMode="verify_identity" sslCa="{stranger}""#), false),
        ("localhost", format!(r#"sslCa="{certificate}""#), false),
        ("localhost", format!(r#"sslMode="verify_ca" sslCa="{certificate}""#), true),
        ("127.0.0.1", format!(r#"sslMode="verify_ca" sslCa="{stranger}""#), false),
        ("127.0.0.1", String::new(), false),
    ] {
        let conf = Conf::sharded(&nodes, "").replace(
            "schema.xml",
            "url=\"127.0.0.1",
            &format!("{attributes} url=\"{host}"),
        );
        let proxy = Proxy::start(conf).await;
        match proxy.login().try_connect().await {
            Ok(mut client) => assert!(works && rows(&mut client, "SELECT 1").await == ["1"], "{attributes}"),
            Err(error) => assert!(!works, "{attributes}: {error}"),
        }
    }
}

#[tokio::test]
async fn connections_and_failed_logins_are_limited() {
    let limits = |conf: Conf| {
        with_user(conf, "other", "").property("maxConnections", "8").property("maxFailedLogins", "2")
    };
    let rig = Rig::on(Backend::shared(Flavour::MariaDb).await, limits).await;
    for (password, code) in [("wrong", 1045), ("wrong", 1045), ("other", 1129)] {
        assert_eq!(code_of(rig.proxy.login().user("other", password).try_connect().await), code);
    }
    let mut clients = Vec::new();
    eventually("seven more are in", async || {
        clients.extend(rig.proxy.login().try_connect().await);
        clients.len() == 7
    })
    .await;
    assert_eq!(code_of(rig.proxy.login().try_connect().await), 1040);
}
