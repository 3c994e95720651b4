//! Which servers to trust.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, bail};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// The platform's roots, and what the user adds to them.
#[derive(Debug, Default)]
pub struct Trust {
    pub ca_files: Vec<PathBuf>,
    /// Accept any certificate.
    pub insecure: bool,
}

impl Trust {
    pub(super) fn client_config(&self) -> anyhow::Result<ClientConfig> {
        let mut given = Vec::new();
        for path in &self.ca_files {
            given.extend(read_certificates(path)?);
        }
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, but builds wherever Rust does")]
        let provider = rustls::crypto::ring::default_provider();
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { given, insecure: self.insecure, roots: OnceLock::new(), algorithms };
        let builder = ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
    }
}

fn read_certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let shown = path.display();
    let mut text = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| std::io::copy(&mut encoding_rs_io::DecodeReaderBytes::new(file), &mut text))
        .with_context(|| format!("cannot read {shown} (check the path given to --ca-cert)"))?;
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&text).collect::<Result<_, _>>().unwrap_or_default();
    let (usable, _) = RootCertStore::empty().add_parsable_certificates(certificates.iter().cloned());
    if usable == 0 {
        bail!(
            "{shown} holds no certificate; give --ca-cert a PEM file, which has a line `-----BEGIN CERTIFICATE-----`"
        );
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
