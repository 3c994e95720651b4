//! TLS on either side: which servers to trust, and how to greet clients.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, bail};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::source::Notices;

/// A client that takes longer is disconnected.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// The platform's roots, and what the user adds to them.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    pub ca_files: Vec<PathBuf>,
    /// Accept any certificate.
    pub insecure: bool,
}

impl Trust {
    pub(super) fn client_config(&self) -> anyhow::Result<ClientConfig> {
        let mut given = Vec::new();
        for path in &self.ca_files {
            given.extend(read_certificates(path, "--ca-cert")?);
        }
        let provider = provider();
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { given, insecure: self.insecure, roots: OnceLock::new(), algorithms };
        let builder = ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
    }
}

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but builds wherever Rust does")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub(super) fn acceptor(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> anyhow::Result<TlsAcceptor> {
    let builder = ServerConfig::builder_with_provider(Arc::new(provider())).with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

pub fn self_signed_acceptor(name: &str) -> anyhow::Result<TlsAcceptor> {
    let made = rcgen::generate_simple_self_signed([name.to_owned()])?;
    acceptor(vec![made.cert.der().clone()], made.signing_key.into())
}

pub fn acceptor_from_files(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let (chain, shown) = (read_certificates(certificate, "--tls-cert")?, key.display());
    let key = PrivateKeyDer::from_pem_slice(&read_text(key, "--tls-key")?).ok();
    let key =
        key.with_context(|| format!("{shown} holds no private key; give --tls-key a PEM file without a passphrase"))?;
    acceptor(chain, key).with_context(|| format!("cannot use {shown} (give --tls-key the key of --tls-cert)"))
}

pub(super) async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
    acceptor: &TlsAcceptor,
    stream: S,
    notices: &Notices,
) -> Option<TlsStream<S>> {
    let error = match tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await.ok()? {
        Ok(stream) => return Some(stream),
        Err(error) => error,
    };
    notices.say(match error.get_ref()?.downcast_ref::<Error>()? {
        Error::InvalidMessage(_) => "a client did not speak TLS; check that its URL starts with https://".to_owned(),
        error => format!(
            "a client broke off the TLS handshake ({error}); make it trust the proxy's certificate, \
             as NODE_EXTRA_CA_CERTS does for Node and SSL_CERT_FILE for Python"
        ),
    });
    None
}

fn read_text(path: &Path, flag: &str) -> anyhow::Result<Vec<u8>> {
    let mut text = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| std::io::copy(&mut encoding_rs_io::DecodeReaderBytes::new(file), &mut text))
        .with_context(|| format!("cannot read {} (check the path given to {flag})", path.display()))?;
    Ok(text)
}

fn read_certificates(path: &Path, flag: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let (shown, text) = (path.display(), read_text(path, flag)?);
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&text).collect::<Result<_, _>>().unwrap_or_default();
    let (usable, _) = RootCertStore::empty().add_parsable_certificates(certificates.iter().cloned());
    if usable == 0 {
        bail!("{shown} holds no certificate; give {flag} a PEM file, which has a line `-----BEGIN CERTIFICATE-----`");
    }
    Ok(certificates)
}

#[derive(Debug)]
struct Verifier {
    given: Vec<CertificateDer<'static>>,
    insecure: bool,
    /// Loaded on first use, since most runs never speak TLS.
    roots: OnceLock<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn roots(&self) -> &RootCertStore {
        self.roots.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            let platform = rustls_native_certs::load_native_certs().certs;
            roots.add_parsable_certificates(platform.into_iter().chain(self.given.iter().cloned()));
            roots
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.insecure {
            let parsed = ParsedCertificate::try_from(certificate)?;
            // `openssl req -x509` marks its certificate as a CA, and no chain may end in one.
            if !self.given.contains(certificate) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    self.roots(),
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
