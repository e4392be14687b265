//! Ports that nothing else is given meanwhile.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

/// A free loopback TCP port that stays free while its server is down.
///
/// It lies below the range that the kernel gives to outgoing connections, and the UDP port of the
/// same number is held to keep other sandboxes, in any process, away from it.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> io::Result<Port> {
        (0..1000)
            .find_map(|_| Port::claim(rand::random_range(15_000..32_000)).ok())
            .ok_or_else(|| io::Error::other("no free port on 127.0.0.1"))
    }

    fn claim(number: u16) -> io::Result<Port> {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number))?;
        // Not a trial `listen`: a child forked meanwhile would hold that socket until its `exec`.
        let probe = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None)?;
        probe.set_reuse_address(true)?;
        probe.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, number)).into())?;
        Ok(Port { number, _claim: claim })
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}
