//! The user's own certificate authority, with which the proxy speaks TLS under any name.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use indexmap::IndexSet;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_rustls::TlsAcceptor;

use super::{fingerprint, tls};
use crate::atomic_file;
use crate::capture::folder;

/// Apple's platforms refuse a server's certificate that lasts much over a year.
const LEAF_DAYS: u32 = 365;
const DAY: Duration = Duration::from_hours(24);
/// Node adds the file to its roots, while the others replace theirs with it.
const TRUST_VARIABLES: [&str; 3] = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"];

pub struct CertificateAuthority {
    issuer: Issuer<'static, KeyPair>,
    certificate: PathBuf,
}

impl CertificateAuthority {
    /// Made on first use, in the per-user folder.
    pub fn open() -> anyhow::Result<CertificateAuthority> {
        let folder = std::path::absolute(folder::home()?)?.join("ca");
        CertificateAuthority::open_in(&folder).with_context(|| {
            format!(
                "cannot use the certificate authority in {} (delete the folder, or set MCPLINT_HOME)",
                folder.display()
            )
        })
    }

    fn open_in(folder: &Path) -> anyhow::Result<CertificateAuthority> {
        let (key_file, certificate) = (folder.join("key.pem"), folder.join("certificate.pem"));
        let is_new = !key_file.exists() && create(&key_file, &KeyPair::generate()?.serialize_pem())?;
        if is_open_to_others(&key_file)? {
            bail!("other users can read key.pem, and could pose as any server with it");
        }
        let key = KeyPair::from_pem(&std::fs::read_to_string(&key_file)?).context("key.pem is damaged")?;
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, format!("mcplint {}", fingerprint(key.public_key_raw())));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        if is_new || !certificate.exists() {
            let draft = folder::stage(&certificate, params.self_signed(&key)?.pem().as_bytes())?;
            atomic_file::persist(draft, &certificate)?;
        }
        Ok(CertificateAuthority { issuer: Issuer::new(params, key), certificate })
    }

    /// Answers handshakes with a new certificate for these host names and addresses.
    pub fn acceptor(&self, names: Vec<String>) -> anyhow::Result<TlsAcceptor> {
        let now = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed()?;
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name.push(DnType::CommonName, "mcplint proxy");
        (params.not_before, params.not_after) = (now - DAY, now + DAY * LEAF_DAYS);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python insists on it from 3.13.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;
        tls::acceptor(vec![certificate.der().clone()], key.into())
    }

    /// The variables that make Node and Python trust it, besides all that they trust already.
    pub fn trust_variables(&self) -> anyhow::Result<Vec<(&'static str, OsString)>> {
        let files =
            TRUST_VARIABLES.iter().filter_map(std::env::var_os).map(PathBuf::from).chain([self.certificate.clone()]);
        let named = files.filter_map(|path| CertificateDer::pem_file_iter(path).ok()).flatten().flatten();
        let roots = rustls_native_certs::load_native_certs().certs.into_iter().chain(named);
        let bundle: String = roots.map(|root| to_pem(&root)).collect::<IndexSet<_>>().into_iter().collect();
        // Named for what it holds, so that runs in different environments do not disturb each other.
        let path = self.certificate.with_file_name(format!("roots-{}.pem", fingerprint(bundle.as_bytes())));
        if !path.exists() {
            create(&path, &bundle).with_context(|| format!("cannot write {} (set MCPLINT_HOME)", path.display()))?;
        }
        Ok(TRUST_VARIABLES.map(|name| (name, path.clone().into())).into())
    }
}

/// Returns false if another process was quicker.
fn create(path: &Path, text: &str) -> std::io::Result<bool> {
    match folder::stage(path, text.as_bytes())?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        created => Ok(created.is_ok()),
    }
}

fn to_pem(certificate: &[u8]) -> String {
    let lines: String = certificate.chunks(48).map(|line| BASE64.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

#[cfg(unix)]
fn is_open_to_others(path: &Path) -> std::io::Result<bool> {
    Ok(std::os::unix::fs::PermissionsExt::mode(&path.metadata()?.permissions()) & 0o077 != 0)
}

/// The user's profile folder is theirs alone.
#[cfg(not(unix))]
fn is_open_to_others(_: &Path) -> std::io::Result<bool> {
    Ok(false)
}
