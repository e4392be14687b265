//! What each fuzz target does with an input. It fails by panicking. Paths are from the repository's root.

pub mod backend;
pub mod client;
pub mod files;
pub mod records;
pub mod sql;

use bstr::{ByteSlice, ByteVec};

/// The lines of `inputs/NAME.txt`: the target's seeds, and what it has found.
pub fn inputs(name: &str) -> Vec<Vec<u8>> {
    let text = std::fs::read_to_string(format!("tests/fuzz/inputs/{name}.txt")).unwrap();
    text.lines().filter(|line| !line.starts_with("# ")).map(Vec::unescape_bytes).collect()
}

/// An input holds several packets, files or values.
fn pieces(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split_str("|#|")
}

/// Gives a piece its packet header, unless it starts with `~`.
fn framed(piece: &[u8]) -> Vec<u8> {
    match piece {
        [b'~', raw @ ..] => raw.to_vec(),
        _ => [&(piece.len() as u32).to_le_bytes(), piece].concat(),
    }
}

/// Sends everything and hangs up, without waiting for answers, which it returns.
async fn exchange(mut socket: tokio::net::TcpStream, bytes: &[u8]) -> Vec<u8> {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let ((mut reader, mut writer), mut answers) = (socket.split(), Vec::new());
    let sending = async { writer.write_all(bytes).await.and(writer.shutdown().await) };
    // The peer may hang up first.
    let _ = tokio::join!(sending, reader.read_to_end(&mut answers));
    answers
}
