//! The connection phase towards backends.

use std::io;
use std::panic::catch_unwind;
use std::sync::Arc;

use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use mysql_common::scramble::{scramble_native, scramble_sha256};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;

use super::{CapabilityFlags, Channel, SqlError, is_error};

const MAX_PACKET: u32 = 1 << 30;
const NONCE_LENGTH_AFTER_VERSION: usize = 21;
const UTF8MB4_GENERAL_CI: u8 = 45;
pub(super) const AUTH_SWITCH: u8 = 0xfe;
pub(super) const AUTH_MORE_DATA: u8 = 0x01;
pub(super) const SHA2_FAST_AUTH_OK: u8 = 3;
const SHA2_FULL_AUTH: u8 = 4;
const SHA2_REQUEST_KEY: u8 = 2;

/// What the proxy asks of backends. It leaves multi-statements off, so that one command is one statement.
pub(super) const BACKEND_CAPABILITIES: CapabilityFlags = CapabilityFlags::CLIENT_LONG_PASSWORD
    .union(CapabilityFlags::CLIENT_LONG_FLAG)
    .union(CapabilityFlags::CLIENT_LOCAL_FILES)
    .union(CapabilityFlags::CLIENT_PROTOCOL_41)
    .union(CapabilityFlags::CLIENT_TRANSACTIONS)
    .union(CapabilityFlags::CLIENT_SECURE_CONNECTION)
    .union(CapabilityFlags::CLIENT_MULTI_RESULTS)
    .union(CapabilityFlags::CLIENT_PS_MULTI_RESULTS)
    .union(CapabilityFlags::CLIENT_PLUGIN_AUTH);

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Refused(SqlError),
    #[error("its account uses the plug-in {0}; use mysql_native_password or caching_sha2_password")]
    Plugin(String),
    #[error("it offers no TLS, which its sslMode requires")]
    NoTls,
    #[error("the password cannot be encrypted with its public key; use TLS")]
    PublicKey,
}

pub struct Tls {
    pub config: Arc<ClientConfig>,
    pub name: ServerName<'static>,
}

pub struct Credentials<'a> {
    pub user: &'a str,
    pub password: &'a str,
    /// Whether UPDATE reports the rows it found instead of those it changed.
    pub found_rows: bool,
}

/// Logs in to a backend in `utf8mb4_general_ci`, and returns the connection's id there.
pub async fn log_in(
    channel: &mut Channel,
    credentials: &Credentials<'_>,
    tls: Option<Tls>,
) -> Result<u32, LoginError> {
    let hello = accepted(channel.next().await?)?.to_vec();
    // The library takes the length of the nonce for a signed byte.
    let nonce_length = memchr::memchr(0, &hello).and_then(|end| hello.get(end + NONCE_LENGTH_AFTER_VERSION));
    if nonce_length.is_some_and(|length| !length.is_ascii()) {
        return Err(LoginError::Refused(SqlError::malformed()));
    }
    let hello: HandshakePacket<'_> = ParseBuf(&hello).parse(())?;
    let mut nonce = hello.nonce();
    let plugin = match hello.auth_plugin() {
        Some(AuthPlugin::CachingSha2Password) => AuthPlugin::CachingSha2Password,
        _ => AuthPlugin::MysqlNativePassword,
    };
    let mut capabilities = BACKEND_CAPABILITIES;
    capabilities.set(CapabilityFlags::CLIENT_FOUND_ROWS, credentials.found_rows);
    let is_encrypted = tls.is_some();
    if let Some(Tls { config, name }) = tls {
        if !hello.capabilities().contains(CapabilityFlags::CLIENT_SSL) {
            return Err(LoginError::NoTls);
        }
        capabilities |= CapabilityFlags::CLIENT_SSL;
        channel.put_with(|out| SslRequest::new(capabilities, MAX_PACKET, UTF8MB4_GENERAL_CI).serialize(out));
        channel.wrap(|stream| TlsConnector::from(config).connect(name, stream)).await?;
    }
    let response = HandshakeResponse::new(
        Some(prove(&plugin, &nonce, credentials.password)?),
        (5, 7, 0),
        Some(credentials.user.as_bytes()),
        None::<&[u8]>,
        Some(plugin),
        capabilities,
        None,
        MAX_PACKET,
    );
    channel.put_with(|out| response.serialize(out));
    loop {
        let answer = match accepted(channel.next().await?)? {
            [0, ..] => return Ok(hello.connection_id()),
            packet @ [AUTH_SWITCH, ..] => {
                let switch: AuthSwitchRequest<'_> = ParseBuf(packet).parse(())?;
                nonce = switch.plugin_data().iter().copied().take(20).collect();
                prove(&switch.auth_plugin(), &nonce, credentials.password)?
            }
            [AUTH_MORE_DATA, SHA2_FAST_AUTH_OK] => continue,
            [AUTH_MORE_DATA, SHA2_FULL_AUTH] if is_encrypted => {
                [credentials.password.as_bytes(), &[0]].concat()
            }
            [AUTH_MORE_DATA, SHA2_FULL_AUTH] => vec![SHA2_REQUEST_KEY],
            [AUTH_MORE_DATA, key @ ..] => {
                let password = credentials.password.bytes().chain([0]);
                let masked: Vec<u8> = password.zip(nonce.iter().cycle()).map(|(a, b)| a ^ b).collect();
                // The library has no other way to refuse a key, or a password too long for it.
                catch_unwind(|| mysql_common::crypto::encrypt(&masked, key))
                    .map_err(|_| LoginError::PublicKey)?
            }
            _ => return Err(LoginError::Refused(SqlError::malformed())),
        };
        channel.put(&answer);
    }
}

fn accepted(packet: &[u8]) -> Result<&[u8], LoginError> {
    if is_error(packet) { Err(LoginError::Refused(SqlError::parse(packet))) } else { Ok(packet) }
}

fn prove(plugin: &AuthPlugin<'_>, nonce: &[u8], password: &str) -> Result<Vec<u8>, LoginError> {
    let proof = match plugin {
        AuthPlugin::MysqlNativePassword => scramble_native(nonce, password.as_bytes()).map(Vec::from),
        AuthPlugin::CachingSha2Password => scramble_sha256(nonce, password.as_bytes()).map(Vec::from),
        other => return Err(LoginError::Plugin(String::from_utf8_lossy(other.as_bytes()).into_owned())),
    };
    Ok(proof.unwrap_or_default())
}
