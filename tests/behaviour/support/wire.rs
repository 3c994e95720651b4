//! Loopback peers that speak HTTP/1.1 byte by byte, so that no library tidies what they send or see.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use super::{PATIENCE, eventually};

/// `headers` are whole lines, each with its CRLF.
pub fn sized<B: AsRef<[u8]>>(first_line: &str, headers: &str, body: B) -> Vec<u8> {
    let body = body.as_ref();
    [format!("{first_line}\r\n{headers}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

pub fn chunked_head(first_line: &str, headers: &str) -> Vec<u8> {
    format!("{first_line}\r\n{headers}Transfer-Encoding: chunked\r\n\r\n").into_bytes()
}

pub fn chunked<B: AsRef<[u8]>>(first_line: &str, headers: &str, body: B) -> Vec<u8> {
    [chunked_head(first_line, headers), chunk(body), chunk("")].concat()
}

/// An empty one ends the body.
pub fn chunk(data: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("{:x}\r\n", data.as_ref().len()).as_bytes(), data.as_ref(), b"\r\n"].concat()
}

#[derive(Debug)]
pub struct Message {
    pub first_line: String,
    pub headers: Vec<String>,
    pub body: Vec<u8>,
}

impl Message {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.headers.iter().filter_map(|line| line.split_once(':'));
        fields.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    pub fn status(&self) -> u16 {
        self.first_line.split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub fn dial(address: SocketAddr) -> Wire {
        Wire::new(TcpStream::connect(address).unwrap())
    }

    pub fn new(stream: TcpStream) -> Wire {
        stream.set_nonblocking(false).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Wire(BufReader::new(stream))
    }

    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }

    /// Returns at once, however much it is, since the reader may be this same thread.
    pub fn send(&self, bytes: impl Into<Vec<u8>>) {
        let (bytes, mut stream) = (bytes.into(), self.stream().try_clone().unwrap());
        if bytes.len() < 16 * 1024 {
            stream.write_all(&bytes).unwrap();
        } else {
            std::thread::spawn(move || stream.write_all(&bytes));
        }
    }

    pub fn head(&mut self) -> Message {
        let first_line = self.line().unwrap();
        let headers = std::iter::repeat_with(|| self.line().unwrap()).take_while(|line| !line.is_empty()).collect();
        Message { first_line, headers, body: Vec::new() }
    }

    pub fn message(&mut self) -> Message {
        let mut message = self.head();
        if message.header("Transfer-Encoding").is_some() {
            message.body = self.chunks().unwrap();
        } else {
            message.body = vec![0; message.header("Content-Length").map_or(0, |length| length.parse().unwrap())];
            self.0.read_exact(&mut message.body).unwrap();
        }
        message
    }

    /// The rest of a chunked body; as the error, what came before it broke off.
    pub fn chunks(&mut self) -> Result<Vec<u8>, Vec<u8>> {
        let mut body = Vec::new();
        loop {
            match self.chunk() {
                Ok(chunk) if chunk.is_empty() => return Ok(body),
                Ok(chunk) => body.extend(chunk),
                Err(error) => {
                    assert!(is_hang_up(&error), "{error}");
                    return Err(body);
                }
            }
        }
    }

    /// Reads just the chunks that make up `expected`.
    pub fn expect(&mut self, expected: impl AsRef<[u8]>) {
        let mut got = Vec::new();
        while got.len() < expected.as_ref().len() {
            got.extend(self.chunk().unwrap());
        }
        assert!(got == expected.as_ref(), "got {:.200}", String::from_utf8_lossy(&got));
    }

    /// All that comes until the other side closes.
    pub fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert!(is_hang_up(&error), "{error}");
        }
        rest
    }

    pub fn chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = vec![0; usize::from_str_radix(self.line()?.split([' ', ';']).next().unwrap(), 16).unwrap()];
        self.0.read_exact(&mut chunk)?;
        self.line()?;
        Ok(chunk)
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        let line = line.strip_suffix(b"\r\n").ok_or(ErrorKind::UnexpectedEof)?;
        Ok(line.iter().copied().map(char::from).collect())
    }

    fn has_data(&self) -> bool {
        self.stream().set_nonblocking(true).unwrap();
        let has_data = self.stream().peek(&mut [0]).is_ok_and(|size| size > 0);
        self.stream().set_nonblocking(false).unwrap();
        has_data
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted)
}

/// A server whose every answer the test writes.
pub struct Server {
    listener: TcpListener,
    idle: Vec<Wire>,
}

impl Server {
    pub fn new() -> Server {
        Server::on(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub fn on(listener: TcpListener) -> Server {
        listener.set_nonblocking(true).unwrap();
        Server { listener, idle: Vec::new() }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.local_addr().unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address())
    }

    /// The next connection, new or kept, on which something has arrived.
    pub fn caller(&mut self) -> Wire {
        eventually("a request at the server", || self.waiting_caller())
    }

    pub fn waiting_caller(&mut self) -> Option<Wire> {
        self.idle.extend(self.listener.incoming().map_while(Result::ok).map(Wire::new));
        self.idle.iter().position(Wire::has_data).map(|index| self.idle.remove(index))
    }

    /// Answers the next request, and returns it.
    pub fn answer(&mut self, response: impl Into<Vec<u8>>) -> Message {
        let mut wire = self.caller();
        let request = wire.message();
        wire.send(response);
        self.idle.push(wire);
        request
    }
}

/// A port that refuses connections, and that no other program can take meanwhile.
pub struct ClosedPort(tokio::net::TcpSocket);

impl ClosedPort {
    pub fn new() -> ClosedPort {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        ClosedPort(socket)
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.0.local_addr().unwrap())
    }

    pub fn open(self) -> Server {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        Server::on(runtime.block_on(async { self.0.listen(16).unwrap().into_std().unwrap() }))
    }
}
