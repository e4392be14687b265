//! One throw-away database server.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rand::distr::{Alphanumeric, SampleString};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::{Enclosure, Error, Flavour, Installation, Port};

const START_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Options {
    /// The server's folder is made inside this one.
    pub parent_dir: PathBuf,
    /// Keeps a freshly initialised data directory for later servers to copy.
    pub template_dir: Option<PathBuf>,
    pub binlog: bool,
    /// Defaults to the port number, so that any two servers can replicate.
    pub server_id: Option<u32>,
    /// Given last, so they override the sandbox's own.
    pub arguments: Vec<String>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            parent_dir: std::env::temp_dir(),
            template_dir: None,
            binlog: false,
            server_id: None,
            arguments: Vec::new(),
        }
    }
}

/// A running server with one all-powerful account, [`DatabaseServer::USER`]. Dropping it removes it.
pub struct DatabaseServer {
    installation: Installation,
    options: Options,
    password: String,
    process: Option<Child>,
    enclosure: Enclosure,
    port: Port,
}

impl DatabaseServer {
    pub const USER: &str = "mycat";

    pub async fn start(installation: Installation, options: Options) -> Result<DatabaseServer, Error> {
        let server = DatabaseServer {
            installation,
            password: Alphanumeric.sample_string(&mut rand::rng(), 20),
            process: None,
            enclosure: Enclosure::new(&options.parent_dir)?,
            port: Port::reserve()?,
            options,
        };
        let prepared = tokio::task::spawn_blocking(|| server.prepare().map(|()| server));
        let mut server = prepared.await.map_err(io::Error::other)??;
        server.restart().await?;
        Ok(server)
    }

    pub fn installation(&self) -> &Installation {
        &self.installation
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn password(&self) -> &str {
        &self.password
    }

    /// `None` after [`Self::kill`].
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    pub fn log(&self) -> String {
        self.enclosure.log()
    }

    /// Ends the server as a crash would, with SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Kills the server if it is running, and starts it with the same data and port.
    pub async fn restart(&mut self) -> Result<(), Error> {
        self.kill();
        let port = self.port();
        let process = self.serve_command()?.spawn()?;
        let process = self.process.insert(process);
        let deadline = Instant::now() + START_TIMEOUT;
        while !greets(port).await {
            if process.try_wait()?.is_some() {
                return Err(self.failed("exited while starting"));
            }
            if Instant::now() > deadline {
                return Err(self.failed("did not start in time"));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    fn prepare(&self) -> Result<(), Error> {
        let (user, password) = (Self::USER, &self.password);
        let account = format!(
            "SET sql_log_bin = 0;\n\
             CREATE USER IF NOT EXISTS '{user}'@'%' IDENTIFIED BY '{password}';\n\
             GRANT ALL ON *.* TO '{user}'@'%' WITH GRANT OPTION;\n"
        );
        fs::write(self.path("account.sql"), account)?;
        match &self.options.template_dir {
            Some(templates) => self.copy_template(templates),
            None => self.initialise(&self.path("data")),
        }
    }

    fn copy_template(&self, templates: &Path) -> Result<(), Error> {
        let version = crc32fast::hash(self.installation.version.as_bytes());
        let template = templates.join(format!("{}-{version:08x}", self.installation.flavour));
        fs::create_dir_all(templates)?;
        let lock = File::create(template.with_extension("lock"))?;
        lock.lock()?;
        if !template.exists() {
            let partial = Enclosure::new(templates)?;
            self.initialise(&partial.dir().join("data"))?;
            fs::rename(partial.dir().join("data"), &template)?;
        }
        lock.unlock()?;
        self.finish(self.enclosure.command("cp")?.arg("-R").arg(template).arg(self.path("data")))
    }

    fn initialise(&self, data: &Path) -> Result<(), Error> {
        match self.installation.flavour {
            Flavour::MariaDb => {
                let installer = self.installation.program("mariadb-install-db")?;
                self.finish(self.command(&installer, data)?.arg("--skip-test-db"))
            }
            Flavour::MySql => {
                // The passwordless root is reachable only by the socket in the private folder.
                self.finish(self.command(&self.installation.server, data)?.arg("--initialize-insecure"))?;
                // Holds the server's UUID, which copies must not share.
                Ok(fs::remove_file(data.join("auto.cnf"))?)
            }
        }
    }

    fn finish(&self, command: &mut Command) -> Result<(), Error> {
        if command.status()?.success() { Ok(()) } else { Err(self.failed("could not be initialised")) }
    }

    /// The arguments that initialising and serving share.
    fn command(&self, program: &Path, data: &Path) -> io::Result<Command> {
        let mut command = self.enclosure.command(program)?;
        command.arg("--no-defaults");
        command.args([path_option("datadir", data), path_option("tmpdir", self.enclosure.dir())]);
        command.args(["--skip-name-resolve", "--innodb-buffer-pool-size=64M", "--innodb-use-native-aio=0"]);
        command.args(["--innodb-flush-method=fsync", "--innodb-doublewrite=0"]);
        command.arg(match self.installation.flavour {
            Flavour::MariaDb => "--innodb-log-file-size=32M",
            Flavour::MySql => "--loose-innodb-redo-log-capacity=32M",
        });
        if nix::unistd::geteuid().is_root() {
            command.arg("--user=root");
        }
        Ok(command)
    }

    fn serve_command(&self) -> io::Result<Command> {
        let mut command = self.command(&self.installation.server, &self.path("data"))?;
        command.args([
            path_option("socket", &self.path("socket")),
            path_option("pid-file", &self.path("pid")),
            path_option("init-file", &self.path("account.sql")),
            path_option("secure-file-priv", self.enclosure.dir()),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--max-connections=2000",
            "--character-set-server=utf8mb4",
        ]);
        command.arg(format!("--port={}", self.port()));
        command.arg(format!("--server-id={}", self.options.server_id.unwrap_or(self.port().into())));
        command.arg(if self.options.binlog { "--log-bin=binlog" } else { "--skip-log-bin" });
        if self.installation.flavour == Flavour::MySql {
            command.arg("--loose-mysqlx=OFF");
        }
        command.args(&self.options.arguments);
        Ok(command)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.enclosure.dir().join(name)
    }

    fn failed(&self, what: &'static str) -> Error {
        Error::Failed { what, log: self.log() }
    }
}

impl Drop for DatabaseServer {
    fn drop(&mut self) {
        self.kill();
    }
}

fn path_option(name: &str, path: &Path) -> OsString {
    let mut option = OsString::from(format!("--{name}="));
    option.push(path);
    option
}

/// A server opens its port early, but greets only once it has run its init file.
async fn greets(port: u16) -> bool {
    let greeting = async { TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?.read_u8().await };
    matches!(tokio::time::timeout(Duration::from_secs(5), greeting).await, Ok(Ok(_)))
}
