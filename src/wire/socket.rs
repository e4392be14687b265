//! A TCP stream that moves to the runtime of whoever writes to it, so that no other thread must relay its events.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::runtime::{Handle, Id};

pub(super) struct Roaming {
    /// `None` after a move has failed.
    stream: Option<TcpStream>,
    home: Option<Id>,
}

#[inline]
pub fn current_runtime() -> Option<Id> {
    Handle::try_current().ok().map(|runtime| runtime.id())
}

impl Roaming {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream: Some(stream), home: current_runtime() }
    }

    #[inline]
    fn stream(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        self.stream.as_mut().map(Pin::new).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    /// Writes on the way, because the new runtime will not know at once that it may.
    #[cold]
    fn move_to(&mut self, home: Id, bytes: &[u8]) -> io::Result<usize> {
        let mut plain = self.stream.take().ok_or(io::ErrorKind::NotConnected)?.into_std()?;
        let written = plain.write(bytes);
        (self.stream, self.home) = (Some(TcpStream::from_std(plain)?), Some(home));
        written
    }
}

impl AsyncRead for Roaming {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream()?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Roaming {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let Some(here) = current_runtime().filter(|&here| self.home != Some(here)) {
            match self.move_to(here, bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => return Poll::Ready(written),
            }
        }
        self.stream()?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_shutdown(context)
    }
}
