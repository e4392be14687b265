//! The files beside a configuration folder.

use std::io;
use std::path::{Path, PathBuf};

/// Where the server of one configuration folder keeps its pid file and logs.
pub struct Home {
    /// `logs/` beside the configuration folder.
    pub logs: PathBuf,
    /// The start of every file name. Sibling folders share `logs/`, so it includes any name but `conf`.
    pub stem: String,
}

impl Home {
    pub fn of(conf: &Path) -> io::Result<Home> {
        // A link named `conf` may be pointed elsewhere while the server runs, so it is not followed.
        let conf = if conf.file_name().is_some() { std::path::absolute(conf)? } else { conf.canonicalize()? };
        let stem = match conf.file_name() {
            Some(name) if name != "conf" => format!("{}.mycat-rs", name.display()),
            _ => "mycat-rs".to_owned(),
        };
        Ok(Home { logs: conf.with_file_name("logs"), stem })
    }

    pub fn file(&self, extension: &str) -> PathBuf {
        self.logs.join(format!("{}.{extension}", self.stem))
    }
}
