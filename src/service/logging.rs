//! Where log lines go.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::fmt::writer::MakeWriterExt;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use super::Home;
use crate::statistics::SLOW_LOG;

const DAYS_KEPT: usize = 14;
const QUEUED_LINES: usize = 8192;

/// Logs at `level`, unless `MYCAT_LOG` says otherwise.
pub fn log_to_stderr(level: Level) {
    let colours = io::stderr().is_terminal();
    // Reporting a failed write would panic when stderr is what failed.
    let layer = fmt::layer().with_writer(io::stderr).with_ansi(colours).log_internal_errors(false);
    tracing_subscriber::registry().with(filter(level)).with(layer.with_target(false)).init();
}

/// The background server's log. Dropping it flushes it.
pub struct FileLog {
    attached: Arc<AtomicBool>,
    crashes: File,
    _writers: [WorkerGuard; 2],
}

/// Logs to a file a day, and slow statements to another. A slow or full disk loses lines and stalls nothing. Until
/// [`FileLog::detach`], warnings also go to stderr, where whoever starts the server sees them.
pub fn log_to_files(home: &Home) -> io::Result<FileLog> {
    let daily = |suffix| {
        let builder = RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(DAYS_KEPT);
        let files = builder
            .filename_prefix(&home.stem)
            .filename_suffix(suffix)
            .build(&home.logs)
            .map_err(io::Error::other)?;
        Ok::<_, io::Error>(NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).finish(files))
    };
    let ((files, writer), (slow_files, slow_writer)) = (daily("log")?, daily("slow")?);
    let files = slow_files.with_filter(|event| event.target() == SLOW_LOG).or_else(files);
    let crashes = File::options().create(true).append(true).open(home.file("err"))?;
    let attached = Arc::new(AtomicBool::new(true));
    let terminal = io::stderr.with_filter({
        let attached = attached.clone();
        move |event| *event.level() <= Level::WARN && attached.load(Ordering::Relaxed)
    });
    let layer = fmt::layer().with_writer(files.and(terminal)).with_ansi(false).log_internal_errors(false);
    tracing_subscriber::registry().with(filter(Level::INFO)).with(layer.with_target(false)).init();
    Ok(FileLog { attached, crashes, _writers: [writer, slow_writer] })
}

impl FileLog {
    /// Lets go of the terminal. Panics and aborts are written to the `.err` file from here on.
    pub fn detach(&self) -> io::Result<()> {
        self.attached.store(false, Ordering::Relaxed);
        nix::unistd::dup2_stderr(&self.crashes)?;
        Ok(nix::unistd::dup2_stdout(&self.crashes)?)
    }
}

fn filter(level: Level) -> EnvFilter {
    EnvFilter::builder().with_env_var("MYCAT_LOG").with_default_directive(level.into()).from_env_lossy()
}
