//! Packet framing over one socket. Every method is cancel-safe.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::ops::Range;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;

use super::compression::Compressed;
use super::socket::Roaming;

const HEADER: usize = 4;
/// A frame of this size continues in the next one.
const FULL_FRAME: usize = 0xff_ffff;
const SMALL_BUFFER: usize = 2 << 10;
/// The size that buffers grow to while data streams.
const STREAMING_BUFFER: usize = 128 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub struct Channel {
    stream: Box<dyn Stream>,
    input: Vec<u8>,
    /// The payload of the packet last taken from `input`.
    current: Range<usize>,
    /// Where the next packet starts in `input`.
    unread: usize,
    /// Whether the last read filled the buffer, so that a larger one would save system calls.
    input_was_full: bool,
    max_payload: usize,
    output: Vec<u8>,
    written: usize,
    needs_flush: bool,
    sequence: u8,
    /// Bytes received, then bytes queued to be sent.
    pub traffic: [u64; 2],
}

impl Channel {
    pub fn new(socket: TcpStream, max_payload: usize) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket2::SockRef::from(&socket).set_keepalive(true)?;
        Ok(Self::over(Box::new(Roaming::new(socket)), max_payload))
    }

    fn over(stream: Box<dyn Stream>, max_payload: usize) -> Self {
        Self {
            stream,
            input: Vec::new(),
            current: 0..0,
            unread: 0,
            input_was_full: false,
            max_payload,
            output: Vec::new(),
            written: 0,
            needs_flush: false,
            sequence: 0,
            traffic: [0; 2],
        }
    }

    /// Puts a layer such as TLS over the stream, once the queued output is out. If it fails, the channel is closed.
    pub async fn wrap<S, F>(&mut self, layer: impl FnOnce(Box<dyn Stream>) -> F) -> io::Result<()>
    where
        S: Stream + 'static,
        F: Future<Output = io::Result<S>>,
    {
        self.flush().await?;
        let mut stream = std::mem::replace(&mut self.stream, Box::new(tokio::io::duplex(1).0));
        // The peer need not wait before it speaks through the layer.
        let early = self.input.split_off(self.unread);
        if !early.is_empty() {
            let (reader, writer) = tokio::io::split(stream);
            stream = Box::new(tokio::io::join(io::Cursor::new(early).chain(reader), writer));
        }
        self.stream = Box::new(layer(stream).await?);
        Ok(())
    }

    pub async fn compress(&mut self) -> io::Result<()> {
        self.wrap(|stream| async { Ok(Compressed::new(stream)) }).await
    }

    pub fn set_max_payload(&mut self, bytes: usize) {
        self.max_payload = bytes;
    }

    /// The packet that the last successful `advance` or `next` stopped at.
    #[inline]
    pub fn packet(&self) -> &[u8] {
        &self.input[self.current.clone()]
    }

    /// Moves to the next packet if it has arrived whole.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let Some((length, sequence)) = self.frame_at(self.unread) else { return false };
        if length == FULL_FRAME {
            return self.join_frames();
        }
        let start = self.unread + HEADER;
        if start + length > self.input.len() || length > self.max_payload {
            return false;
        }
        self.take(start..start + length, start + length, sequence);
        true
    }

    /// Waits for the next packet, writing queued output meanwhile.
    pub async fn next(&mut self) -> io::Result<&[u8]> {
        while !self.advance() {
            self.receive().await?;
        }
        Ok(self.packet())
    }

    /// Waits for more input. It invalidates the current packet.
    /// A packet over the size limit is an error of kind `FileTooLarge`.
    pub async fn receive(&mut self) -> io::Result<()> {
        self.make_room()?;
        poll_fn(|context| {
            if let Poll::Ready(Err(error)) = self.poll_flush(context) {
                return Poll::Ready(Err(error));
            }
            self.poll_receive(context)
        })
        .await
    }

    /// Whether an idle peer has hung up or spoken out of turn. It costs no system call if not.
    pub fn is_disturbed(&mut self) -> bool {
        self.unread < self.input.len()
            || self.make_room().is_err()
            || self.poll_receive(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    /// Queues the first packet of a command.
    pub fn put_command(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.sequence = 0;
        self.put_with(write);
    }

    #[inline]
    pub fn put(&mut self, payload: &[u8]) {
        if payload.len() < FULL_FRAME {
            self.put_frame(payload);
        } else {
            let frames = payload.chunks_exact(FULL_FRAME);
            let last = frames.remainder();
            frames.chain([last]).for_each(|frame| self.put_frame(frame));
        }
    }

    /// Queues the packet that `write` appends to the buffer.
    #[inline]
    pub fn put_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let Ok(()) = self.try_put_with(|packet| {
            write(packet);
            Ok::<_, Infallible>(())
        });
    }

    /// The same, but nothing is queued if `write` fails.
    #[inline]
    pub fn try_put_with<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        let start = self.output.len();
        self.output.extend_from_slice(&[0; HEADER]);
        write(&mut self.output).inspect_err(|_| self.output.truncate(start))?;
        let length = self.output.len() - start - HEADER;
        if length < FULL_FRAME {
            let header = self.header(length);
            self.output[start..start + HEADER].copy_from_slice(&header);
        } else {
            let packet = self.output.split_off(start);
            self.put(&packet[HEADER..]);
        }
        Ok(())
    }

    /// Whether enough output is queued to be worth a write before more is added.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.output.len() >= STREAMING_BUFFER / 2
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|context| self.poll_flush(context)).await
    }

    /// Writes what the socket takes at once. The rest, and any error, wait for `receive`.
    pub fn start_flush(&mut self) {
        let _ = self.poll_flush(&mut Context::from_waker(Waker::noop()));
    }

    /// Whether a packet has grown the buffers past what streaming needs.
    #[inline]
    pub fn is_swollen(&self) -> bool {
        self.input.capacity().max(self.output.capacity()) > 4 * STREAMING_BUFFER
    }

    /// Gives back the memory that a large command or reply needed.
    pub fn trim(&mut self) {
        if self.unread == self.input.len() && self.input.capacity() > 8 * SMALL_BUFFER {
            (self.input, self.current, self.unread) = (Vec::new(), 0..0, 0);
            self.input_was_full = false;
        }
        if self.output.is_empty() && self.output.capacity() > 8 * SMALL_BUFFER {
            self.output = Vec::new();
        }
    }

    #[inline]
    fn frame_at(&self, at: usize) -> Option<(usize, u8)> {
        let header = u32::from_le_bytes(*self.input.get(at..)?.first_chunk()?);
        Some((header as usize & FULL_FRAME, (header >> 24) as u8))
    }

    #[inline]
    fn take(&mut self, payload: Range<usize>, next: usize, sequence: u8) {
        (self.current, self.unread, self.sequence) = (payload, next, sequence.wrapping_add(1));
    }

    /// The next packet's payload size and end, as far as the headers received tell.
    fn announced(&self) -> (usize, usize) {
        let (mut payload, mut at) = (0, self.unread);
        while let Some((length, _)) = self.frame_at(at) {
            (payload, at) = (payload + length, at + HEADER + length);
            if length < FULL_FRAME {
                return (payload, at);
            }
        }
        (payload, at + HEADER)
    }

    /// Makes a packet of several frames contiguous, in place.
    #[cold]
    fn join_frames(&mut self) -> bool {
        let (payload, end) = self.announced();
        if end > self.input.len() || payload > self.max_payload {
            return false;
        }
        let start = self.unread + HEADER;
        let (mut from, mut to, mut sequence) = (self.unread, start, 0);
        while let Some((length, number)) = self.frame_at(from).filter(|_| from < end) {
            self.input.copy_within(from + HEADER..from + HEADER + length, to);
            (from, to, sequence) = (from + HEADER + length, to + length, number);
        }
        self.take(start..to, end, sequence);
        true
    }

    fn make_room(&mut self) -> io::Result<()> {
        self.input.drain(..self.unread);
        (self.current, self.unread) = (0..0, 0);
        let (payload, end) = self.announced();
        if payload > self.max_payload {
            self.sequence = self.input[HEADER - 1].wrapping_add(1);
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let grown = if self.input_was_full { (4 * self.input.capacity()).min(STREAMING_BUFFER) } else { 0 };
        let wanted = end.max(grown).max(SMALL_BUFFER).max(self.input.len() + 1);
        self.input.reserve_exact(wanted - self.input.len());
        Ok(())
    }

    fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let count = ready!(pin!(self.stream.read_buf(&mut self.input)).poll(context))?;
        self.traffic[0] += count as u64;
        self.input_was_full = self.input.len() == self.input.capacity();
        Poll::Ready(if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) })
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.output.len() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.output[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => (self.written, self.needs_flush) = (self.written + count, true),
            }
        }
        self.output.clear();
        self.written = 0;
        if self.needs_flush {
            ready!(Pin::new(&mut self.stream).poll_flush(context))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn header(&mut self, length: usize) -> [u8; HEADER] {
        let header = (length as u32 | u32::from(self.sequence) << 24).to_le_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        self.traffic[1] += (HEADER + length) as u64;
        header
    }

    #[inline]
    fn put_frame(&mut self, payload: &[u8]) {
        let header = self.header(payload.len());
        self.output.reserve(HEADER + payload.len());
        self.output.extend_from_slice(&header);
        self.output.extend_from_slice(payload);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(max_payload: usize) -> (Channel, Channel) {
        let (near, far) = tokio::io::duplex(1 << 20);
        (Channel::over(Box::new(near), usize::MAX), Channel::over(Box::new(far), max_payload))
    }

    #[tokio::test]
    async fn packets_around_the_frame_size_arrive_whole() {
        let (mut writer, mut reader) = pair(usize::MAX);
        for size in [0, 1, FULL_FRAME - 1, FULL_FRAME, 2 * FULL_FRAME + 7, 3] {
            let payload = b"0123456".repeat(size / 7 + 1)[..size].to_vec();
            writer.put_with(|packet| packet.extend_from_slice(&payload));
            let (sent, received) = tokio::join!(writer.flush(), reader.next());
            sent.unwrap();
            assert!(received.unwrap() == payload, "size {size}");
        }
    }

    #[tokio::test]
    async fn a_packet_over_the_limit_is_refused() {
        let (mut writer, mut reader) = pair(10);
        writer.put(&[0; 11]);
        writer.flush().await.unwrap();
        assert_eq!(reader.next().await.unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }
}
