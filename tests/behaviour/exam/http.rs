//! Blocking HTTP/1.1 for the test client, with a connection for each request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;
use url::{Position, Url};

use super::login::Credulous;
use super::{context, has_fault, text};

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Request {
    pub fn new(method: &str, url: &str) -> Request {
        Request { method: method.into(), url: url.into(), headers: Vec::new(), body: String::new() }
            .header("User-Agent", "test-client/1.0")
    }

    pub fn header(mut self, name: &str, value: &str) -> Request {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(self, content_type: &str, body: impl Into<String>) -> Request {
        Request { body: body.into(), ..self }.header("Content-Type", content_type)
    }

    /// `None` if no response came.
    pub fn send(&self) -> Option<Response> {
        let url = Url::parse(&self.url).ok()?;
        let (target, host) = (&url[Position::BeforePath..Position::AfterQuery], url.authority());
        let headers = String::from_iter(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let Request { method, body, .. } = self;
        let sent = format!(
            "{method} {target} HTTP/1.1\r\nHost: {host}\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut connection = self.connect(&url)?;
        connection.write_all(sent.as_bytes()).ok()?;
        Response::read(BufReader::new(connection))
    }

    fn connect(&self, url: &Url) -> Option<Box<dyn Connection>> {
        assert!(matches!(url.host_str(), Some("localhost" | "127.0.0.1")), "{url} is not on loopback");
        let stream = TcpStream::connect(("127.0.0.1", url.port()?)).ok()?;
        stream.set_nodelay(true).ok()?;
        if url.scheme() == "http" {
            return Some(Box::new(stream));
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_file_iter(text(&context()["ca_file"])).ok()?.flatten());
        #[allow(deprecated, reason = "it is the provider that mcplint is built with")]
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let mut config =
            builder.with_safe_default_protocol_versions().ok()?.with_root_certificates(roots).with_no_client_auth();
        if has_fault("any-certificate") {
            config.dangerous().set_certificate_verifier(Arc::new(Credulous));
        }
        let name = ServerName::try_from(url.host_str()?.to_owned()).ok()?;
        Some(Box::new(StreamOwned::new(ClientConnection::new(Arc::new(config), name).ok()?, stream)))
    }
}

trait Connection: Read + Write + Send {}
impl<S: Read + Write + Send> Connection for S {}

pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: Box<dyn BufRead + Send>,
}

impl Response {
    fn read(mut wire: impl BufRead + Send + 'static) -> Option<Response> {
        let mut head = (&mut wire).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let status = head.next()?.split(' ').nth(1)?.parse().ok()?;
        let fields =
            head.filter_map(|line| line.split_once(':').map(|(name, value)| (name.into(), value.trim().into())));
        let mut response = Response { status, headers: fields.collect(), body: Box::new(io::empty()) };
        response.body = match response.header("Transfer-Encoding") {
            Some(_) => Box::new(BufReader::new(Chunks { wire, left: 0 })),
            None => Box::new(wire.take(response.header("Content-Length").map_or(0, |length| length.parse().unwrap()))),
        };
        Some(response)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn json(self) -> Value {
        serde_json::from_reader(self.body).unwrap_or_default()
    }
}

/// Ends alike whether the body is complete or breaks off.
struct Chunks<R> {
    wire: R,
    left: usize,
}

impl<R: BufRead> Read for Chunks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 {
            let size = (&mut self.wire).lines().map_while(Result::ok).find(|line| !line.is_empty());
            self.left = size.map_or(0, |size| usize::from_str_radix(&size, 16).unwrap());
        }
        let read = (&mut self.wire).take(self.left as u64).read(buffer)?;
        self.left -= read;
        Ok(read)
    }
}
