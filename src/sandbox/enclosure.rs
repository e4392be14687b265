//! Cleaning up after a process that may be killed.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// A private folder and a process group that end with their owner, even if it is killed with -9.
///
/// Two small shells wait on pipes. The owner's end closes however it exits; the group's leader then
/// kills the group, which closes the second pipe, and the sweeper removes the folder.
pub struct Enclosure {
    dir: PathBuf,
    leader: Child,
    sweeper: Child,
}

impl Enclosure {
    /// Makes the folder inside `parent`.
    pub fn new(parent: &Path) -> io::Result<Enclosure> {
        let private = Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("mycat-rs-").permissions(private).tempdir_in(parent)?;
        let (leader_gone, leader_alive) = io::pipe()?;
        let leader = shell("read -r _; kill -s KILL 0").stdin(Stdio::piped()).stdout(leader_alive).spawn()?;
        // A dying process can still create a file under the first `rm`.
        let sweeper = shell(r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#)
            .arg(dir.path())
            .stdin(leader_gone)
            .spawn()?;
        Ok(Enclosure { dir: dir.keep(), leader, sweeper })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// A command whose process and descendants end with the enclosure. Its output goes to [`Self::log`].
    pub fn command(&self, program: impl AsRef<OsStr>) -> io::Result<Command> {
        let log = File::options().create(true).append(true).open(self.log_path())?;
        let mut command = Command::new(program);
        command.process_group(self.leader.id().cast_signed());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    /// What the enclosure's commands have printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    fn log_path(&self) -> PathBuf {
        self.dir.join("output.log")
    }
}

impl Drop for Enclosure {
    fn drop(&mut self) {
        // `wait` closes the leader's stdin first.
        let _ = self.leader.wait();
        let _ = self.sweeper.wait();
    }
}

/// In a group of its own, so that Ctrl-C does not reach it.
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
