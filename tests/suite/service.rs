//! `start`, `stop`, `restart`, `status`, `console`, `demo`, `init` and `completions`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{
    Backend, Conf, Flavour, Login, Outcome, Port, Proxy, enclosure, eventually, mycat, outcome, rows,
};

/// A folder whose server runs in the background, out of the test's process groups.
struct Service {
    proxy: Proxy,
    conf: Conf,
    /// Kills the process in the pid file when the test ends, however it ends.
    reaper: Child,
}

impl Service {
    async fn new() -> Service {
        let conf = conf().await;
        let proxy = Proxy::stopped(conf.clone());
        let pid_file = proxy.conf_dir().with_file_name("logs/mycat-rs.pid");
        fs::create_dir(pid_file.parent().unwrap()).unwrap();
        fs::write(&pid_file, "").unwrap();
        let mut reaper = Command::new("sh");
        reaper
            .args(["-c", r#"exec 3<"$0"; read -r _; read -r pid <&3 && kill -s KILL "$pid""#])
            .arg(pid_file);
        Service { proxy, conf, reaper: reaper.stdin(Stdio::piped()).process_group(0).spawn().unwrap() }
    }

    fn run(&self, command: &str) -> Outcome {
        outcome(&mut self.proxy.command(&[command]), "")
    }

    fn logs(&self) -> PathBuf {
        self.proxy.conf_dir().with_file_name("logs")
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(fs::read_to_string(self.logs().join("mycat-rs.pid")).unwrap().trim().parse().unwrap())
    }

    async fn assert_serves(&self) {
        assert_eq!(rows(&mut self.proxy.connect().await, "SELECT 1 + 1").await, ["2"]);
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.reaper.wait().unwrap();
    }
}

async fn conf() -> Conf {
    Conf::sharded(&Backend::shared(Flavour::MariaDb).await.databases(1).await, "")
}

fn is_open(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

#[tokio::test]
async fn starts_restarts_and_stops() {
    let service = Service::new().await;
    assert_eq!(service.run("status").code, Some(3));

    service.run("start").success();
    service.assert_serves().await;
    let first = service.pid();
    assert_eq!(service.run("status").success(), format!("mycat-rs is running (pid {first})\n"));
    assert!(service.run("start").failure().contains("already running"));

    service.run("restart").success();
    service.assert_serves().await;
    assert_ne!(service.pid(), first);

    service.run("stop").success();
    assert!(!is_open(service.proxy.port()));
    assert_eq!(service.run("status").code, Some(3));
    service.run("stop").success();

    let files = fs::read_dir(service.logs()).unwrap();
    let logged: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert_eq!(logged.matches("mycat-rs stopped").count(), 2, "{logged}");
    assert!(!logged.contains(Conf::PASSWORD), "{logged}");
}

#[tokio::test]
async fn start_fails_with_the_cause() {
    let service = Service::new().await;
    let port = service.proxy.port();

    let _taken = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let said = service.run("start").failure();
    assert!(said.contains(&port.to_string()) && said.contains("in use"), "{said}");

    service.proxy.write(&service.conf.clone().replace(
        "schema.xml",
        r#"dataNode="dn1""#,
        r#"dataNode="dn9""#,
    ));
    let said = service.run("start").failure();
    assert!(said.contains("schema.xml:2") && said.contains("dn9"), "{said}");
    assert_eq!(service.run("status").code, Some(3));
}

#[tokio::test]
async fn a_full_log_disk_stops_nothing() {
    let service = Service::new().await;
    service.proxy.write(&service.conf.clone().property("slowQueryTime", "1"));
    let today = jiff::Timestamp::now().strftime("%F");
    for name in [format!("{today}.log"), format!("{today}.slow"), "err".to_owned()] {
        std::os::unix::fs::symlink("/dev/full", service.logs().join(format!("mycat-rs.{name}"))).unwrap();
    }
    service.run("start").success();
    assert_eq!(rows(&mut service.proxy.connect().await, "SELECT SLEEP(0.01)").await, ["0"]);
    service.run("reload").success();
    service.assert_serves().await;
    service.run("stop").success();
}

#[tokio::test]
async fn start_shows_warnings() {
    let service = Service::new().await;
    service.proxy.write(&service.conf.clone().property("noSuchSetting", "1"));

    let started = service.run("start");

    assert!(started.code == Some(0) && started.stderr.contains("noSuchSetting"), "{started:?}");
}

#[tokio::test]
async fn restart_with_a_faulty_file_keeps_the_running_server() {
    let service = Service::new().await;
    service.run("start").success();
    service.proxy.write(&service.conf.clone().file("schema.xml", "<broken"));

    assert!(service.run("restart").failure().contains("schema.xml"));

    service.assert_serves().await;
    service.run("stop").success();
}

#[tokio::test]
async fn a_stale_pid_is_never_signalled() {
    let service = Service::new().await;
    let enclosure = enclosure();
    let mut bystander = enclosure.command("sleep").unwrap().arg("600").spawn().unwrap();
    fs::write(service.logs().join("mycat-rs.pid"), format!("{}\n", bystander.id())).unwrap();

    assert_eq!(service.run("status").code, Some(3));
    service.run("restart").success();
    assert_eq!(bystander.try_wait().unwrap(), None);

    kill(service.pid(), Signal::SIGKILL).unwrap();
    eventually("the killed server is seen to be gone", async || service.run("status").code == Some(3)).await;
    service.run("start").success();
    service.assert_serves().await;
}

#[tokio::test]
async fn stop_lets_a_running_statement_finish() {
    let proxy = Proxy::start(conf().await).await;
    let mut client = proxy.connect().await;
    let statement = tokio::spawn(async move { rows(&mut client, "SELECT SLEEP(2), 'being drained'").await });
    let mut backend = Backend::shared(Flavour::MariaDb).await.connect().await;
    let running =
        "SELECT id FROM information_schema.processlist WHERE info LIKE 'SELECT SLEEP%being drained%'";
    eventually("the statement runs", async || {
        statement.is_finished() || !rows(&mut backend, running).await.is_empty()
    })
    .await;

    outcome(&mut proxy.command(&["stop"]), "").success();

    assert_eq!(statement.await.unwrap(), ["0|being drained"]);
    assert!(!is_open(proxy.port()));
}

#[tokio::test]
async fn mycat_home_names_the_folder() {
    let proxy = Proxy::start(conf().await).await;
    let home = proxy.conf_dir().with_file_name("");
    let running = format!("mycat-rs is running (pid {})\n", proxy.pid());

    assert_eq!(outcome(mycat().arg("status").env("MYCAT_HOME", &home), "").success(), running);
    assert_eq!(outcome(mycat().arg("status").current_dir(&home), "").success(), running);
    assert_eq!(outcome(mycat().args(["status", "--conf", "sibling"]).current_dir(&home), "").code, Some(3));
}

#[tokio::test]
async fn the_demo_serves_sample_rows_and_leaves_nothing_behind() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let enclosure = enclosure();
        let temporary = enclosure.dir().join("tmp");
        fs::create_dir(&temporary).unwrap();
        let ports = ["--port", "--manager-port", "--http-port"].map(|flag| (flag, Port::reserve().unwrap()));
        let port = ports[0].1.number();
        let mut command = enclosure.command(mycat().get_program()).unwrap();
        command.arg("demo").args(ports.iter().map(|(flag, port)| format!("{flag}={}", port.number())));
        let mut demo = command.env("TMPDIR", &temporary).current_dir(enclosure.dir()).spawn().unwrap();
        eventually("the demo says how to connect", async || {
            assert_eq!(demo.try_wait().unwrap(), None, "{}", enclosure.log());
            enclosure.log().contains(&format!("-P{port} -uapp -pdemo TESTDB"))
        })
        .await;

        let login = Login { port, user: "app".into(), password: "demo".into(), database: None };
        let mut client = login.database("TESTDB").connect().await;
        let printed = enclosure.log();
        let suggestions: Vec<_> = printed.lines().filter_map(|line| line.strip_suffix(';')).collect();
        assert_eq!(suggestions.len(), 4, "{printed}");
        for sql in suggestions {
            assert!(!rows(&mut client, sql).await.is_empty(), "{sql}");
        }
        let database_port = rows(&mut client, "SELECT @@port + 0").await[0].parse().unwrap();

        kill(Pid::from_raw(demo.id().cast_signed()), signal).unwrap();
        assert_eq!(demo.wait().unwrap().success(), signal == Signal::SIGINT, "{}", enclosure.log());
        eventually("the demo's server and files are gone", async || {
            !is_open(database_port) && fs::read_dir(&temporary).unwrap().count() == 0
        })
        .await;
    }
}

#[test]
fn init_writes_a_valid_private_folder_once() {
    let enclosure = enclosure();
    let run = |arguments: &[&str]| outcome(mycat().args(arguments).current_dir(enclosure.dir()), "");
    let server_xml = |dir: &str| enclosure.dir().join(dir).join("server.xml");
    let text = |dir| fs::read_to_string(server_xml(dir)).unwrap();

    run(&["init", "conf"]).success();
    run(&["init", "other/conf"]).success();
    run(&["check"]).success();
    assert_ne!(text("conf"), text("other/conf"), "each folder has its own password");
    assert_eq!(server_xml("conf").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let before = text("conf");
    assert!(run(&["init", "conf"]).failure().contains("already exists"));
    assert_eq!(text("conf"), before);
}

#[test]
fn completions_are_valid_bash() {
    let script = outcome(mycat().args(["completions", "bash"]), "").success();
    let defined = outcome(&mut Command::new("bash"), format!("{script}\ncomplete -p mycat-rs")).success();
    assert!(script.contains("restart") && defined.contains("mycat-rs"), "{defined}");
}
