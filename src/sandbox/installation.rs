//! Finding a database server's programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use super::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    MariaDb,
    MySql,
}

impl Flavour {
    pub const ALL: [Flavour; 2] = [Flavour::MariaDb, Flavour::MySql];

    /// The environment variable that names this flavour's server binary.
    pub fn variable(self) -> &'static str {
        match self {
            Flavour::MariaDb => "MYCAT_MARIADBD",
            Flavour::MySql => "MYCAT_MYSQLD",
        }
    }

    fn server_name(self) -> &'static str {
        match self {
            Flavour::MariaDb => "mariadbd",
            Flavour::MySql => "mysqld",
        }
    }
}

impl fmt::Display for Flavour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Flavour::MariaDb => "MariaDB",
            Flavour::MySql => "MySQL",
        })
    }
}

/// Where `scripts/` puts the tools that do not come from the system's packages.
pub fn tools_dir() -> PathBuf {
    let in_home = || env::home_dir().unwrap_or_default().join(".cache");
    env::var_os("XDG_CACHE_HOME")
        .filter(|dir| !dir.is_empty())
        .map_or_else(in_home, PathBuf::from)
        .join("mycat-rs")
}

/// A database server's programs on this machine.
#[derive(Clone, Debug)]
pub struct Installation {
    pub flavour: Flavour,
    pub server: PathBuf,
    /// What `--version` printed.
    pub version: String,
}

impl Installation {
    pub fn find(flavour: Flavour) -> Result<Installation, Error> {
        let candidates = match env::var_os(flavour.variable()) {
            Some(server) => vec![server.into()],
            None => search_path().map(|dir| dir.join(flavour.server_name())).collect(),
        };
        candidates
            .iter()
            .filter_map(|server| Installation::at(server))
            .find(|found| found.flavour == flavour)
            .ok_or(Error::NotInstalled(flavour))
    }

    /// Asks the binary what it is, because MariaDB installs a `mysqld` too.
    pub fn at(server: &Path) -> Option<Installation> {
        let server = server.canonicalize().ok()?;
        let output = Command::new(&server).args(["--no-defaults", "--version"]).output().ok()?;
        let version = String::from_utf8_lossy(&output.stdout).into_owned();
        let flavour = if version.contains("MariaDB") { Flavour::MariaDb } else { Flavour::MySql };
        output.status.success().then_some(Installation { flavour, server, version })
    }

    /// Another program of this installation, such as `mysqldump`.
    pub fn program(&self, name: &str) -> Result<PathBuf, Error> {
        let prefix = self.server.ancestors().nth(2).unwrap_or(Path::new("/"));
        ["bin", "scripts"]
            .iter()
            .map(|dir| prefix.join(dir).join(name))
            .find(|path| path.is_file())
            .ok_or_else(|| Error::MissingProgram(name.to_owned()))
    }

    /// The command-line client.
    pub fn client(&self) -> Result<PathBuf, Error> {
        self.program(match self.flavour {
            Flavour::MariaDb => "mariadb",
            Flavour::MySql => "mysql",
        })
    }
}

fn search_path() -> impl Iterator<Item = PathBuf> {
    let on_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let usual = ["/usr/sbin", "/usr/libexec", "/usr/local/sbin", "/usr/local/mysql/bin"].map(PathBuf::from);
    [tools_dir().join("mysql-8.4/bin")].into_iter().chain(on_path).chain(usual)
}
