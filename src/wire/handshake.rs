//! The connection phase towards clients.

use std::io;
use std::sync::Arc;

use bytes::BufMut;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, HandshakePacket, HandshakeResponse};
use mysql_common::proto::MySerialize;
use mysql_common::scramble::{scramble_native, scramble_sha256};
use rand::RngExt;
use subtle::ConstantTimeEq;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use super::dial::{AUTH_MORE_DATA, AUTH_SWITCH, BACKEND_CAPABILITIES, SHA2_FAST_AUTH_OK};
use super::{CapabilityFlags, Channel, StatusFlags};

const NATIVE: AuthPlugin<'static> = AuthPlugin::MysqlNativePassword;
const SHA2: AuthPlugin<'static> = AuthPlugin::CachingSha2Password;
const SHA2_PROOF_BYTES: usize = 32;

const OFFERED_CAPABILITIES: CapabilityFlags = BACKEND_CAPABILITIES
    .union(CapabilityFlags::CLIENT_FOUND_ROWS)
    .union(CapabilityFlags::CLIENT_COMPRESS)
    .union(CapabilityFlags::CLIENT_CONNECT_WITH_DB)
    .union(CapabilityFlags::CLIENT_IGNORE_SPACE)
    .union(CapabilityFlags::CLIENT_INTERACTIVE)
    .union(CapabilityFlags::CLIENT_MULTI_STATEMENTS)
    .union(CapabilityFlags::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA)
    .union(CapabilityFlags::CLIENT_DEPRECATE_EOF);

/// The random challenge of one login.
#[derive(Clone, Copy)]
pub struct Salt([u8; 20]);

impl Salt {
    /// Printable, because clients read it as a C string.
    pub fn fresh() -> Self {
        let mut random = rand::rng();
        Self(std::array::from_fn(|_| random.random_range(b'%'..=b'~')))
    }

    pub fn bytes(&self) -> [u8; 20] {
        self.0
    }

    /// Whether `proof` is the answer of someone who knows `password`. Its length tells the plug-in.
    pub fn verifies(&self, proof: &[u8], password: &str) -> bool {
        let expected = match proof.len() {
            SHA2_PROOF_BYTES => scramble_sha256(&self.0, password.as_bytes()).map(Vec::from),
            _ => scramble_native(&self.0, password.as_bytes()).map(Vec::from),
        };
        expected.unwrap_or_default().ct_eq(proof).into()
    }
}

pub struct Greeting<'a> {
    pub version: &'a str,
    pub connection_id: u32,
    pub collation: u8,
    pub tls: Option<&'a Arc<ServerConfig>>,
}

/// Who a client says it is.
#[derive(Clone)]
pub struct Login {
    pub capabilities: CapabilityFlags,
    pub collation: u16,
    pub user: Vec<u8>,
    pub database: Option<Vec<u8>>,
    pub salt: Salt,
    /// Empty if the client has no password.
    pub proof: Vec<u8>,
}

/// Greets a client and takes its claim. Every client knows the plug-in that the greeting names, or names its own.
pub async fn greet(channel: &mut Channel, greeting: &Greeting<'_>) -> io::Result<Login> {
    let (salt, mut offered) = (Salt::fresh(), OFFERED_CAPABILITIES);
    offered.set(CapabilityFlags::CLIENT_SSL, greeting.tls.is_some());
    let (head, tail) = salt.0.split_first_chunk::<8>().expect("a salt has 20 bytes");
    let packet = HandshakePacket::new(
        10,
        greeting.version.as_bytes(),
        greeting.connection_id,
        *head,
        Some([tail, &[0]].concat()),
        offered,
        greeting.collation,
        StatusFlags::SERVER_STATUS_AUTOCOMMIT,
        Some(NATIVE.as_bytes()),
    );
    channel.put_command(|out| packet.serialize(out));
    let claimed =
        |answer: &[u8]| CapabilityFlags::from_bits_retain(ParseBuf(answer).checked_eat_u32_le().unwrap_or(0));
    let mut answer = channel.next().await?.to_vec();
    match greeting.tls.filter(|_| claimed(&answer).contains(CapabilityFlags::CLIENT_SSL)) {
        Some(config) => {
            channel.wrap(|stream| TlsAcceptor::from(config.clone()).accept(stream)).await?;
            answer = channel.next().await?.to_vec();
        }
        None => offered.remove(CapabilityFlags::CLIENT_SSL),
    }
    // Clients claim attributes that were not offered, and then send none.
    let agreed = claimed(&answer) & offered;
    if !agreed.contains(CapabilityFlags::CLIENT_PROTOCOL_41) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    answer.splice(..4, agreed.bits().to_le_bytes());
    let response: HandshakeResponse<'_> = ParseBuf(&answer).parse(())?;
    let mut login = Login {
        capabilities: agreed,
        collation: response.collation().into(),
        user: response.user().to_vec(),
        database: response.db_name().filter(|name| !name.is_empty()).map(<[u8]>::to_vec),
        salt,
        proof: response.scramble_buf().to_vec(),
    };
    match response.auth_plugin() {
        None | Some(AuthPlugin::MysqlNativePassword) => {}
        Some(AuthPlugin::CachingSha2Password) if login.proof.len() == SHA2_PROOF_BYTES => {}
        Some(plugin) => login.challenge(channel, *plugin == SHA2).await?,
    }
    Ok(login)
}

impl Login {
    /// The claim in a `COM_CHANGE_USER` of the same client.
    pub async fn change(&self, channel: &mut Channel, command: &[u8]) -> io::Result<Self> {
        let mut fields = ParseBuf(command);
        let (user, proof, database) =
            (fields.eat_null_str(), fields.checked_eat_u8_str(), fields.eat_null_str());
        let mut login = Self {
            collation: fields.checked_eat_u16_le().unwrap_or(self.collation),
            user: user.to_vec(),
            database: (!database.is_empty()).then(|| database.to_vec()),
            proof: proof.ok_or(io::ErrorKind::InvalidData)?.to_vec(),
            ..*self
        };
        if self.capabilities.contains(CapabilityFlags::CLIENT_PLUGIN_AUTH) {
            login.challenge(channel, fields.eat_null_str() == SHA2.as_bytes()).await?;
        }
        Ok(login)
    }

    /// Queues what the client's plug-in expects before the OK packet.
    pub fn acknowledge(&self, channel: &mut Channel) {
        if self.proof.len() == SHA2_PROOF_BYTES {
            channel.put(&[AUTH_MORE_DATA, SHA2_FAST_AUTH_OK]);
        }
    }

    async fn challenge(&mut self, channel: &mut Channel, by_sha2: bool) -> io::Result<()> {
        let plugin = if by_sha2 { SHA2 } else { NATIVE };
        channel.put_with(|out| {
            out.put_slice(&[&[AUTH_SWITCH], plugin.as_bytes(), &[0], &self.salt.0, &[0]].concat())
        });
        // `caching_sha2_password` sends an empty password as its terminator alone.
        self.proof = Some(channel.next().await?).filter(|proof| *proof != [0]).unwrap_or_default().to_vec();
        Ok(())
    }
}
