//! The loopback listener to which the browser comes back.

use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use url::{Host, Url};

use super::Web;
use super::web::POLL_INTERVAL;

/// The login fails if the browser has not come back by then.
const TIMEOUT: Duration = Duration::from_mins(5);
/// Browsers open connections that they never use. Past this many, the oldest is closed.
const MAX_CONNECTIONS: usize = 32;
/// A browser sends along the cookies of everything else that runs on this machine.
const MAX_HEAD_BYTES: u64 = 256 * 1024;

pub struct Callback {
    listener: TcpListener,
    uri: Url,
}

impl Callback {
    /// Without a `uri`, it takes any free port.
    pub fn listen(uri: Option<&Url>) -> anyhow::Result<Callback> {
        let address = match uri.and_then(Url::host) {
            Some(Host::Ipv4(address)) => IpAddr::from(address),
            Some(Host::Ipv6(address)) => address.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let port = uri.and_then(Url::port_or_known_default).unwrap_or(0);
        let listener = TcpListener::bind((address, port))
            .with_context(|| format!("cannot listen for the browser on port {port}; name another in --redirect-uri"))?;
        listener.set_nonblocking(true)?;
        let mut uri = uri.cloned().map_or_else(|| Url::parse("http://127.0.0.1/callback"), Ok)?;
        uri.set_port(Some(listener.local_addr()?.port())).map_err(|()| anyhow!("the redirect URI takes no port"))?;
        Ok(Callback { listener, uri })
    }

    pub fn uri(&self) -> &Url {
        &self.uri
    }

    /// Waits for the authorization response, and tells the browser what `check` makes of it. A request for `detour`
    /// is redirected to `login`.
    pub fn receive<T>(
        &self,
        web: &Web,
        (detour, login): (&Url, &Url),
        check: impl FnOnce(&Url) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (mut connections, started) = (Vec::<(TcpStream, Vec<u8>)>::new(), Instant::now());
        while started.elapsed() < TIMEOUT {
            web.check_time()?;
            let accepted = self.listener.incoming().map_while(Result::ok).take(MAX_CONNECTIONS);
            connections.extend(accepted.filter(|it| it.set_nonblocking(true).is_ok()).map(|it| (it, Vec::new())));
            connections.drain(..connections.len().saturating_sub(MAX_CONNECTIONS));
            for (stream, mut head) in std::mem::take(&mut connections) {
                let read = (&stream).take(MAX_HEAD_BYTES - head.len() as u64).read_to_end(&mut head);
                if memchr::memmem::find(&head, b"\r\n\r\n").is_none() {
                    connections
                        .extend(read.is_err_and(|it| it.kind() == ErrorKind::WouldBlock).then_some((stream, head)));
                } else if let Some(response) = self.response_in(&head) {
                    let checked = check(&response);
                    let page = match checked {
                        Ok(_) => "mcplint has your answer. You can close this page.",
                        Err(_) => "The login failed. mcplint says why in the terminal.",
                    };
                    answer(&stream, if checked.is_ok() { "200 OK" } else { "400 Bad Request" }, page);
                    return checked;
                } else if head.starts_with(format!("GET {} ", detour.path()).as_bytes()) {
                    answer(&stream, &format!("302 Found\r\nLocation: {login}"), "");
                } else {
                    answer(&stream, "404 Not Found", "This request does not belong to mcplint's login.");
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        bail!("the browser did not come back to {} in {} minutes", self.uri, TIMEOUT.as_secs() / 60)
    }

    /// Returns `None` for any other request, such as one for an icon.
    fn response_in(&self, head: &[u8]) -> Option<Url> {
        let line = str::from_utf8(head.split(|byte| *byte == b'\r').next()?).ok()?;
        let (path, query) = line.strip_prefix("GET ")?.split(' ').next()?.split_once('?')?;
        let mut url = self.uri.clone();
        url.set_query(Some(query));
        let has_outcome = url.query_pairs().any(|(name, _)| name == "code" || name == "error");
        (has_outcome && path == self.uri.path()).then_some(url)
    }
}

fn answer(mut stream: &TcpStream, status: &str, text: &str) {
    let headers = "Content-Type: text/plain; charset=utf-8\r\nCache-Control: no-store\r\nConnection: close";
    let response = format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{text}", text.len());
    // The browser may have left.
    let _ = stream.write_all(response.as_bytes());
}
