//! One server for a folder, and finding it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::unistd::Pid;

use super::Home;

#[derive(Debug, thiserror::Error)]
pub enum PidError {
    #[error("already running (pid {0})")]
    Running(Pid),
    #[error("{} is locked by a server in another container or on another machine", .0.display())]
    Elsewhere(PathBuf),
    #[error("cannot use {}: {cause}", .path.display())]
    Unusable { path: PathBuf, cause: io::Error },
}

/// The running server's lock on its pid file.
///
/// The kernel says who holds the lock and frees it when that process ends, so the number in the file
/// is only for people and a stale one is harmless. Closing any descriptor of the file also frees the
/// lock: the server must not open it again.
pub struct PidFile(File);

impl PidFile {
    pub fn claim(home: &Home) -> Result<PidFile, PidError> {
        loop {
            if let Some(claimed) = Self::try_claim(home).map_err(|cause| unusable(home, cause))? {
                return Ok(claimed);
            }
            if let Some(pid) = Self::holder(home)? {
                return Err(PidError::Running(pid));
            }
        }
    }

    fn try_claim(home: &Home) -> io::Result<Option<PidFile>> {
        fs::create_dir_all(&home.logs)?;
        let mut file = File::options().create(true).append(true).open(home.file("pid"))?;
        match fcntl(&file, FcntlArg::F_SETLK(&whole_file())) {
            Err(Errno::EAGAIN | Errno::EACCES) => return Ok(None),
            other => other?,
        };
        file.set_len(0)?;
        writeln!(file, "{}", Pid::this())?;
        Ok(Some(PidFile(file)))
    }

    /// The running server, if there is one.
    pub fn holder(home: &Home) -> Result<Option<Pid>, PidError> {
        let file = match File::open(home.file("pid")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|cause| unusable(home, cause))?,
        };
        let mut lock = whole_file();
        fcntl(&file, FcntlArg::F_GETLK(&mut lock)).map_err(|errno| unusable(home, errno.into()))?;
        match lock.l_pid {
            _ if lock.l_type == libc::F_UNLCK as libc::c_short => Ok(None),
            pid @ 1.. => Ok(Some(Pid::from_raw(pid))),
            _ => Err(PidError::Elsewhere(home.file("pid"))),
        }
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        // Emptied, not removed: a starting server may have it open, and would lock a file nobody can find.
        let _ = self.0.set_len(0);
    }
}

fn whole_file() -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    }
}

fn unusable(home: &Home, cause: io::Error) -> PidError {
    PidError::Unusable { path: home.file("pid"), cause }
}
