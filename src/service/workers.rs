//! A thread for each core, each with a runtime of its own. A session stays on one, which saves the
//! wake-ups between threads that stealing work costs.

use std::io;

use tokio::runtime::{Builder, Handle};

/// The threads last as long as the process.
pub struct Workers(Vec<Handle>);

impl Workers {
    /// On one core, the current runtime is the only worker.
    pub fn start() -> io::Result<Self> {
        let start = |index| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            let thread = std::thread::Builder::new().name(format!("worker-{index}"));
            thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
        };
        match super::cores() {
            1 => Ok(Self(vec![Handle::current()])),
            cores => (0..cores).map(start).collect::<io::Result<_>>().map(Self),
        }
    }

    pub fn least_busy(&self) -> &Handle {
        self.0.iter().min_by_key(|worker| worker.metrics().num_alive_tasks()).expect("there is a core")
    }
}
