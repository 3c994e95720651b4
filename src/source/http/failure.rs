//! Why a request got no response, in words that say how to fix it.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::IpAddr;

use rustls::{AlertDescription, CertificateError};

use super::sniff::Protocol;
use super::upstream::Origin;
use crate::capture::record::{End, EndReason};
use crate::protocol::Side;
use crate::syntax::text::printable;

/// The cause of a connection that ended in good order, but too soon.
pub const CLOSED_EARLY: &str = "the connection closed too early";

#[derive(Debug)]
pub enum Failure {
    Resolve(io::Error),
    /// Its address is one that the upstream may not lead the proxy to.
    Blocked(IpAddr),
    Connect(io::Error),
    Tls(io::Error),
    /// It took too long to connect, or to agree on TLS.
    Timeout,
    /// The URL says `http://`, but the server answered in TLS.
    ExpectsTls,
    /// The server answered an HTTP/1 request in HTTP/2.
    ExpectsHttp2,
    /// The server ended the connection before any of the request was written.
    NotTaken {
        cause: String,
        may_expect_tls: bool,
    },
    /// What came back is not valid HTTP, for that reason.
    Malformed(String),
    /// The request was sent, but the connection ended without an answer.
    Silent {
        cause: String,
        may_expect_tls: bool,
    },
    /// The request's own body broke off.
    BrokeOff(String),
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Failure {
        let broken = causes(&error).find_map(|cause| cause.downcast_ref::<io::Error>());
        if error.is_parse() {
            Failure::Malformed(error.to_string())
        } else if error.is_user() {
            Failure::BrokeOff(root_cause(&error))
        } else if error.is_incomplete_message() || error.is_canceled() && broken.is_none() {
            Failure::silent(CLOSED_EARLY.to_owned())
        } else {
            broken.map_or_else(|| Failure::silent(root_cause(&error)), Failure::of_read)
        }
    }
}

impl Failure {
    pub(super) fn silent(cause: String) -> Failure {
        Failure::Silent { cause, may_expect_tls: false }
    }

    /// In TLS 1.3, a server that wants a client certificate says so only after the handshake has seemed to succeed.
    pub(super) fn of_read(error: &io::Error) -> Failure {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(alert @ rustls::Error::AlertReceived(AlertDescription::CertificateRequired)) => {
                Failure::Tls(io::Error::other(alert.clone()))
            }
            _ => Failure::silent(root_cause(error)),
        }
    }

    /// The same failure, when none of the request was written.
    pub(super) fn before_sending(self) -> Failure {
        match self {
            Failure::Silent { cause, may_expect_tls } => Failure::NotTaken { cause, may_expect_tls },
            other => other,
        }
    }

    /// The same failure at an `http://` origin, given the protocol that the origin last answered in.
    pub(super) fn given(mut self, seen: Option<Protocol>) -> Failure {
        match (&mut self, seen) {
            (Failure::Malformed(_) | Failure::Silent { .. }, Some(Protocol::Tls)) => return Failure::ExpectsTls,
            (Failure::Malformed(_), Some(Protocol::Http2)) => return Failure::ExpectsHttp2,
            (Failure::Silent { may_expect_tls, .. } | Failure::NotTaken { may_expect_tls, .. }, None) => {
                *may_expect_tls = true;
            }
            _ => {}
        }
        self
    }

    /// How the exchange ended, for the capture.
    pub fn end(&self, origin: &Origin) -> End {
        let end = match self {
            Failure::Malformed(_) | Failure::Silent { .. } => End::new(EndReason::Aborted, Some(Side::Server)),
            Failure::BrokeOff(_) => End::new(EndReason::Aborted, Some(Side::Client)),
            _ => End::new(EndReason::Undelivered, None),
        };
        End { detail: Some(self.explain(origin)), ..end }
    }

    pub fn explain(&self, origin: &Origin) -> String {
        let advice = |may_expect_tls: bool| match may_expect_tls {
            true => "look in the server's log, or try https://, as it has never answered in plain HTTP",
            false => "look in the server's log",
        };
        let explanation = match self {
            Failure::Resolve(error) => format!("cannot resolve {} ({error}); check the URL's spelling", origin.host()),
            Failure::Blocked(address) => format!(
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
            Failure::ExpectsTls => format!("{origin} did not answer in HTTP but in TLS; try https:// instead"),
            Failure::ExpectsHttp2 => format!("{origin} did not answer in HTTP/1 but in HTTP/2; add --upstream-http2"),
            Failure::NotTaken { cause, may_expect_tls } => {
                format!("{origin} did not take the request ({cause}); {}", advice(*may_expect_tls))
            }
            Failure::Malformed(cause) => {
                format!("{origin} did not answer in valid HTTP ({cause}); check the URL's port, and the server's log")
            }
            Failure::Silent { cause, may_expect_tls } => {
                format!("{origin} was sent the request but gave no answer ({cause}); {}", advice(*may_expect_tls))
            }
            Failure::BrokeOff(cause) => format!("the body of a request to {origin} broke off ({cause})"),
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
        Some(rustls::Error::AlertReceived(AlertDescription::CertificateRequired)) => {
            format!("{origin} wants a client certificate, which mcplint cannot present; use a port without mutual TLS")
        }
        Some(rustls::Error::InvalidMessage(_)) => format!("{origin} does not speak TLS; try http:// instead"),
        _ => format!("the TLS handshake with {origin} failed ({error}); check that the port serves https"),
    }
}

/// The error itself, and then each that led to it.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
