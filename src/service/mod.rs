//! The server as a process: its files, logs, signals and runtime.

mod control;
mod descriptors;
mod home;
mod logging;
mod pid_file;
mod signals;
pub mod state_file;
mod throttle;
mod workers;

use std::io;

pub use control::ControlSocket;
pub use descriptors::{SpareDescriptor, accept_client, raise_descriptor_limit};
pub use home::Home;
pub use logging::{FileLog, log_to_files, log_to_stderr};
pub use pid_file::{PidError, PidFile};
pub use signals::stop_requested;
pub use throttle::Throttle;
use tokio::runtime::{Builder, Runtime};
pub use workers::Workers;

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// On one core, a single-threaded scheduler saves the wake-ups between workers.
pub fn runtime() -> io::Result<Runtime> {
    let mut builder = if cores() == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.enable_all().build()
}
