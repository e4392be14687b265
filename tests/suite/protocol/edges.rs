//! Odd packets, which must get what a server gives them.

use mycat_rs::wire::{CapabilityFlags, Channel, SqlError, is_error};
use mysql_common::scramble::scramble_native;
use tokio::net::TcpStream;

use super::Rig;
use crate::support::{Backend, Flavour, Login};

const GBK: u8 = 28;

/// A connection that has been greeted, and its salt.
async fn greeted(login: &Login) -> (Channel, Vec<u8>) {
    let socket = TcpStream::connect(("127.0.0.1", login.port)).await.unwrap();
    let mut channel = Channel::new(socket, usize::MAX).unwrap();
    let after_version = channel.next().await.unwrap().splitn(2, |&byte| byte == 0).nth(1).unwrap();
    let salt = [&after_version[4..12], &after_version[31..43]].concat();
    (channel, salt)
}

/// The first packet of the answer to one command of a GBK client that ignores spaces.
async fn answer(login: &Login, command: &[u8]) -> Vec<u8> {
    let (mut channel, salt) = greeted(login).await;
    let flags = CapabilityFlags::CLIENT_PROTOCOL_41
        | CapabilityFlags::CLIENT_SECURE_CONNECTION
        | CapabilityFlags::CLIENT_CONNECT_WITH_DB
        | CapabilityFlags::CLIENT_IGNORE_SPACE;
    let proof = scramble_native(&salt, login.password.as_bytes()).unwrap();
    let head = [&flags.bits().to_le_bytes()[..], &[0, 0, 0, 1, GBK], &[0; 23]].concat();
    let database = login.database.as_ref().unwrap().as_bytes();
    channel.put(&[&head, login.user.as_bytes(), &[0, 20], &proof, database, &[0]].concat());
    assert_eq!(channel.next().await.unwrap()[0], 0);
    channel.put_command(|packet| packet.extend(command));
    channel.next().await.unwrap().to_vec()
}

fn error_code(packet: &[u8]) -> Option<u16> {
    is_error(packet).then(|| SqlError::parse(packet).code)
}

#[tokio::test]
async fn odd_commands_succeed_or_fail_as_on_a_server() {
    let rig = Rig::new(Flavour::MariaDb).await;
    let (proxy, server) = (rig.proxy.login(), Backend::shared(Flavour::MariaDb).await.database().await.login);
    for command in [
        &b""[..],
        b"\x03",
        b"\x03 ;",
        b"\x03/* a */",
        b"\x03/*!999999 a */",
        b"\x03SELECT 1\0",
        b"\x03SELECT COUNT (*)",
    ] {
        let (got, expected) = (answer(&proxy, command).await, answer(&server, command).await);
        assert_eq!(error_code(&got), error_code(&expected), "{}", command.escape_ascii());
    }
    let refusal = answer(&proxy, b"\x03SELECT * FROM \xd6\xd0").await;
    assert!(refusal.ends_with(b"'APP.\xd6\xd0' doesn't exist"), "{}", refusal.escape_ascii());
}

#[tokio::test]
async fn a_login_that_cannot_be_read_gets_an_error() {
    let rig = Rig::new(Flavour::MariaDb).await;
    let before_version_4_1 = b"\x85\x24\0\0\0old\0GDSCQYR_";
    for packet in [&b"abc"[..], before_version_4_1, &[b'a'; 70_000]] {
        let (mut channel, _) = greeted(&rig.proxy.login()).await;
        channel.put(packet);
        assert_eq!(error_code(channel.next().await.unwrap()), Some(1043));
    }
}
