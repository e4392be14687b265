//! A client's packets, sent to a proxy of the shop that asks for no password.

use tokio::net::TcpStream;

use super::{exchange, framed, pieces};

/// With a schema, local files and several statements, in utf8mb4.
const LOGIN: &[u8] =
    b"\x89\x82\x07\0\0\0\0\x01\x2d\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0shop\0\0SHOP\0";
const QUERY: u8 = 3;

/// The pieces answer the greeting.
pub async fn log_in(port: u16, input: &[u8]) -> Vec<u8> {
    send(port, pieces(input).flat_map(framed).collect()).await
}

/// The pieces follow a login. One that starts with a printable character is SQL.
pub async fn command(port: u16, input: &[u8]) -> Vec<u8> {
    let packet = |piece: &[u8]| match piece {
        [b' '..b'~', ..] => framed(&[&[QUERY], piece].concat()),
        _ => framed(piece),
    };
    send(port, framed(LOGIN).into_iter().chain(pieces(input).flat_map(packet)).collect()).await
}

async fn send(port: u16, bytes: Vec<u8>) -> Vec<u8> {
    exchange(TcpStream::connect(("127.0.0.1", port)).await.unwrap(), &bytes).await
}
