//! Why a server could not be asked, in words that name the cure.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::IpAddr;

use rustls::CertificateError;

use super::upstream::Origin;
use crate::syntax::text::printable;

#[derive(Debug)]
pub enum Failure {
    Resolve(io::Error),
    /// Its address is one that the upstream may not lead the proxy to.
    Barred(IpAddr),
    Connect(io::Error),
    Tls(io::Error),
    /// It took too long to connect, or to agree on TLS.
    Timeout,
    /// What came back is not HTTP, for that reason.
    Garbled(String),
    /// The connection was made, but ended without an answer, for that reason.
    Silent(String),
    /// The request's own body broke off.
    BrokeOff(String),
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Failure {
        if error.is_parse() {
            Failure::Garbled(error.to_string())
        } else if error.is_user() {
            Failure::BrokeOff(root_cause(&error))
        } else {
            Failure::Silent(root_cause(&error))
        }
    }
}

impl Failure {
    pub fn explain(&self, origin: &Origin) -> String {
        let explanation = match self {
            Failure::Resolve(error) => format!("cannot resolve {} ({error}); check the URL's spelling", origin.host()),
            Failure::Barred(address) => format!(
                "refused to follow the server's metadata to {origin}, as {address} is not a public address; \
                 if you trust the server, add --private-addresses allow"
            ),
            Failure::Connect(error) if error.kind() == ErrorKind::ConnectionRefused => {
                format!("nothing is listening at {origin}; start the server, or check the URL's port")
            }
            Failure::Connect(error) if is_out_of_files(error) => {
                format!("cannot connect to {origin} ({error}); close some streams, or raise `ulimit -n`")
            }
            Failure::Connect(error) => format!("cannot connect to {origin} ({error}); check the URL and the network"),
            Failure::Timeout => {
                format!("connecting to {origin} timed out; check the URL, the network and any firewall")
            }
            Failure::Tls(error) => explain_tls(error, origin),
            Failure::Garbled(cause) if !origin.is_https() => {
                format!("{origin} did not answer in HTTP/1 ({cause}); try https:// or --upstream-http2")
            }
            Failure::Garbled(cause) | Failure::Silent(cause) | Failure::BrokeOff(cause) => {
                let hint = if origin.is_https() { "" } else { ", or try https:// if it expects TLS" };
                format!("{origin} gave no answer ({cause}); look in the server's log{hint}")
            }
        };
        printable(&explanation).into_owned()
    }
}

#[cfg(unix)]
fn is_out_of_files(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

#[cfg(not(unix))]
fn is_out_of_files(_: &io::Error) -> bool {
    false
}

fn explain_tls(error: &io::Error, origin: &Origin) -> String {
    const TRUST: &str = "name the certificate or its issuer with --ca-cert FILE, or skip the check with --insecure";
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(fault)) => match fault {
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => format!(
                "the certificate of {origin} is for another name; use that name, or skip the check with --insecure"
            ),
            CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
                format!("the certificate of {origin} has expired; renew it, or skip the check with --insecure")
            }
            CertificateError::UnknownIssuer => format!("the certificate of {origin} has an unknown issuer; {TRUST}"),
            // This error's own text holds the time, and so would be new for every request.
            CertificateError::NotValidYetContext { .. } => {
                format!("the certificate of {origin} is not valid yet; check this machine's clock")
            }
            fault => format!("the certificate of {origin} is not trusted ({fault}); {TRUST}"),
        },
        Some(rustls::Error::InvalidMessage(_)) => format!("{origin} does not speak TLS; try http:// instead"),
        _ => format!("the TLS handshake with {origin} failed ({error}); check that the port serves https"),
    }
}

pub fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
