//! File descriptors: getting enough of them, and what clients are told when they run short.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};

use crate::wire::{Channel, ErrorKind, SqlError};

/// Every client and backend connection takes a descriptor, and the usual soft limit is 1,024.
pub fn raise_descriptor_limit() {
    let raised = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    if let Err(error) = raised {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// Accepts clients while they leave an eighth of the descriptors to backends and files.
pub async fn accept_client(
    listener: &TcpListener,
    spare: &SpareDescriptor,
) -> io::Result<(TcpStream, SocketAddr)> {
    loop {
        let accepted = match listener.accept().await {
            Err(_) if spare.release() => listener.accept().await,
            accepted => accepted,
        };
        let (socket, address) = accepted?;
        // A new descriptor has the lowest free number.
        let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        if spare.restore() && (socket.as_raw_fd() as u64) < limit - limit / 8 {
            return Ok((socket, address));
        }
        let message = format!("Too many connections for the proxy's limit of {limit} open files");
        let (error, mut channel) =
            (SqlError::new(ErrorKind::ER_CON_COUNT_ERROR, message), Channel::new(socket, 0)?);
        channel.put_command(|packet| error.write_as_greeting(packet));
        let _ = channel.flush().await;
        drop(channel);
        spare.restore();
    }
}

/// Given up when there is no other, so that a client can be accepted and told.
#[derive(Default)]
pub struct SpareDescriptor(parking_lot::Mutex<Option<File>>);

impl SpareDescriptor {
    fn release(&self) -> bool {
        self.0.lock().take().is_some()
    }

    /// Whether there is one now.
    fn restore(&self) -> bool {
        let mut spare = self.0.lock();
        *spare = spare.take().or_else(|| File::open("/dev/null").ok());
        spare.is_some()
    }
}
