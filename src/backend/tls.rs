//! Encryption towards a backend, alike for the pools and for control connections.

use std::io;
use std::sync::Arc;

use mysql_async::SslOpts;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::config::{BackendTls, Endpoint, tls_provider};
use crate::wire::dial::Tls;

pub(super) fn for_pools(endpoint: &Endpoint) -> io::Result<Option<Tls>> {
    let builder = ClientConfig::builder_with_provider(tls_provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let algorithms = builder.crypto_provider().signature_verification_algorithms;
    let any_name = |roots| Arc::new(AnyName { roots, algorithms });
    let builder = match &endpoint.tls {
        BackendTls::Disabled => return Ok(None),
        BackendTls::Required => builder.dangerous().with_custom_certificate_verifier(any_name(None)),
        BackendTls::Verified { authorities, must_name_host } => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(authorities.iter().cloned());
            match must_name_host {
                true => builder.with_root_certificates(roots),
                false => builder.dangerous().with_custom_certificate_verifier(any_name(Some(roots))),
            }
        }
    };
    let name = ServerName::try_from(endpoint.host.clone()).map_err(io::Error::other)?;
    Ok(Some(Tls { config: Arc::new(builder.with_no_client_auth()), name }))
}

pub(super) fn for_control(endpoint: &Endpoint) -> Option<SslOpts> {
    match &endpoint.tls {
        BackendTls::Disabled => None,
        BackendTls::Required => Some(SslOpts::default().with_danger_accept_invalid_certs(true)),
        BackendTls::Verified { authorities, must_name_host } => {
            let roots = authorities.iter().map(|certificate| certificate.to_vec().into()).collect();
            // The driver forgives a wrong name only if the error's text has this word, and rustls
            // prints the name that was expected, not the error's own.
            let expected = (!must_name_host).then_some("NotValidForName");
            let options = SslOpts::default().with_root_certs(roots).with_disable_built_in_roots(true);
            Some(
                options
                    .with_danger_skip_domain_validation(!must_name_host)
                    .with_danger_tls_hostname_override(expected),
            )
        }
    }
}

/// Checks that the server holds the key of the certificate it shows, and that any `roots` vouch for that.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, chain, now, self.algorithms.all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
