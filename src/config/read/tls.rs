//! The settings for TLS, and the PEM files that they name.

use std::sync::Arc;

use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::config::folder::{Folder, Settings, Value};
use crate::config::{BackendTls, tls_provider};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disabled,
    Required,
    Signed,
    Verified,
}

const MODES: &[(&str, Mode)] = &[
    ("disabled", Mode::Disabled),
    ("required", Mode::Required),
    ("verify_ca", Mode::Signed),
    ("verify_identity", Mode::Verified),
];

/// What clients are offered, and whether they must take it.
pub(super) fn for_clients(folder: &Folder, settings: &Settings) -> (Option<Arc<ServerConfig>>, bool) {
    let required = settings.get("requireSsl").filter(|value| value.flag() == Some(true));
    let config = match (settings.get("sslCert"), settings.get("sslKey")) {
        (Some(chain), Some(key)) => identity(folder, &chain, &key),
        (chain, key) => chain
            .or(key)
            .as_ref()
            .or(required.as_ref())
            .and_then(|value| value.refuse("needs both sslCert and sslKey; name a PEM file in each")),
    };
    (config, required.is_some())
}

fn identity(folder: &Folder, chain: &Value, key: &Value) -> Option<Arc<ServerConfig>> {
    let chain = certificates(folder, chain)?;
    let secret = PrivateKeyDer::from_pem_slice(folder.named_by(key)?.bytes()).ok();
    let secret =
        secret.or_else(|| key.refuse("holds no private key; name a PEM file without a passphrase"))?;
    let builder = ServerConfig::builder_with_provider(tls_provider());
    let builder = builder.with_safe_default_protocol_versions();
    match builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret)) {
        Ok(config) => Some(Arc::new(config)),
        Err(error) => key
            .refuse(format!("does not go with sslCert ({error}); name an X.509 v3 certificate and its key")),
    }
}

/// From a host's attributes, or else from the options of its JDBC url.
pub(super) fn for_backend(folder: &Folder, attributes: &Settings) -> Option<BackendTls> {
    let (url, authority) = (attributes.get("url")?, attributes.get("sslCa"));
    let options = url.text().split_once('?').unwrap_or_default().1;
    let implied = match options.split('&').map(mode_of_option).max()? {
        Mode::Disabled | Mode::Required if authority.is_some() => Mode::Verified,
        mode => mode,
    };
    match (attributes.choice("sslMode", MODES).unwrap_or(implied), authority) {
        (mode @ (Mode::Signed | Mode::Verified), Some(file)) => certificates(folder, &file)
            .map(|authorities| BackendTls::Verified { authorities, must_name_host: mode == Mode::Verified }),
        (Mode::Signed | Mode::Verified, None) => {
            url.at.refuse("verifying the server needs sslCa; name the PEM file of its authority")
        }
        (_, Some(file)) => {
            file.refuse("is used only by sslMode verify_ca and verify_identity; set one, or remove sslCa")
        }
        (Mode::Required, None) => Some(BackendTls::Required),
        (Mode::Disabled, None) => Some(BackendTls::Disabled),
    }
}

fn mode_of_option(option: &str) -> Mode {
    match option.to_lowercase().split_once('=').unwrap_or_default() {
        ("usessl" | "requiressl", "true") | ("sslmode", "required" | "trust") => Mode::Required,
        ("verifyservercertificate", "true") => Mode::Verified,
        ("sslmode", "verify_ca" | "verify-ca") => Mode::Signed,
        ("sslmode", mode) if mode.starts_with("verify") => Mode::Verified,
        _ => Mode::Disabled,
    }
}

fn certificates(folder: &Folder, name: &Value) -> Option<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(folder.named_by(name)?.bytes()).collect();
    let is_sound =
        |all: &Vec<_>| matches!(RootCertStore::empty().add_parsable_certificates(all.clone()), (1.., 0));
    all.ok()
        .filter(is_sound)
        .or_else(|| name.refuse("holds no certificate, or a damaged one; name a PEM file"))
}
