//! Runs `mcplint proxy` in a folder of its own.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::eventually;
use super::mcp::{self, CALL_HEADERS, EVENT_STREAM, JSON};
use super::wire::{Message, Server, Wire, chunked_head, sized};

pub const OK: &str = "HTTP/1.1 200 OK";

pub struct Proxy {
    child: Child,
    folder: TempDir,
}

impl Proxy {
    /// On a free port unless `arguments` name one, with a JSON report on stdout.
    pub fn launch(upstream: &str, arguments: &[&str]) -> Proxy {
        Proxy::launch_with(upstream, arguments, &[])
    }

    pub fn launch_with(upstream: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Proxy {
        let folder = tempfile::tempdir().unwrap();
        let mut command = crate::support::mcplint();
        command.args(["proxy", "--upstream", upstream, "--format", "json"]);
        if !arguments.contains(&"--listen") {
            command.args(["--listen", ":0"]);
        }
        let output = |name: &str| File::create(folder.path().join(name)).unwrap();
        command.args(arguments).current_dir(&folder).env("MCPLINT_HOME", folder.path().join("home"));
        command.envs(variables.iter().copied()).env_remove("RUST_LOG").env("NO_COLOR", "1");
        let child = command.stdin(Stdio::null()).stdout(output("stdout")).stderr(output("stderr")).spawn().unwrap();
        Proxy { child, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.path("stderr")).unwrap()
    }

    /// The rest of the first whole line on stderr that holds `start`, once there is one.
    pub fn said(&self, start: &str) -> String {
        eventually(start, || Some(self.stderr().split_once(start)?.1.split_once('\n')?.0.to_owned()))
    }

    pub fn address(&self) -> SocketAddr {
        self.said("Listening on http://").split('/').next().unwrap().parse().unwrap()
    }

    pub fn capture(&self) -> PathBuf {
        self.path(&self.said("Recording to "))
    }

    /// Those of one type, among the whole lines written so far.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.capture()).unwrap_or_default();
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|record| record["type"] == kind).collect()
    }

    /// Waits for that many records of a type, and gives these members of each, joined by spaces.
    pub fn recorded(&self, kind: &str, count: usize, members: &[&str]) -> Vec<String> {
        let records = eventually(kind, || Some(self.records(kind)).filter(|records| records.len() >= count));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let describe = |record: &Value| members.iter().map(|name| text(&record[name])).collect::<Vec<_>>().join(" ");
        records.iter().map(describe).collect()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn wait(&mut self) -> i32 {
        eventually("the proxy to exit", || self.child.try_wait().unwrap()).code().expect("a signal killed the proxy")
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    #[cfg(unix)]
    pub fn signal(&mut self, signal: rustix::process::Signal) -> i32 {
        self.address();
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
        self.wait()
    }

    #[cfg(unix)]
    pub fn stop(&mut self) -> i32 {
        self.signal(rustix::process::Signal::TERM)
    }

    pub fn report(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path("stdout")).unwrap()).unwrap_or_else(|_| panic!("{}", self.stderr()))
    }

    /// The exit code and report of `mcplint lint` on the capture.
    pub fn lint(&self) -> (i32, Value) {
        let mut command = crate::support::mcplint();
        command.arg("lint").arg(self.capture()).args(["--format", "json"]).current_dir(&self.folder);
        let output = command.env("MCPLINT_HOME", self.path("home")).output().unwrap();
        (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A proxy, with the test as both its client and its server.
pub struct Rig {
    pub proxy: Proxy,
    pub server: Server,
    pub address: SocketAddr,
    pub client: Wire,
    calls: u64,
    /// Lines that follow `Host`.
    extra: &'static str,
}

impl Rig {
    pub fn new(arguments: &[&str]) -> Rig {
        let server = Server::new();
        Rig::of(Proxy::launch(&server.url(), arguments), server)
    }

    /// One whose requests take the fast path, and one whose requests are unusual enough to go through hyper.
    pub fn each_way(arguments: &[&str]) -> [Rig; 2] {
        [Rig::new(arguments), Rig { extra: "\r\nTE: trailers", ..Rig::new(arguments) }]
    }

    pub fn of(proxy: Proxy, server: Server) -> Rig {
        let address = proxy.address();
        Rig { proxy, server, address, client: Wire::dial(address), calls: 0, extra: "" }
    }

    /// A request line, and the `Host` that goes with it.
    pub fn line(&self, method_and_target: &str) -> String {
        format!("{method_and_target} HTTP/1.1\r\nHost: {}{}", self.address, self.extra)
    }

    /// The next valid call, and its id.
    pub fn next_call(&mut self, target: &str, headers: &str) -> (Vec<u8>, u64) {
        self.calls += 1;
        let line = self.line(&format!("POST {target}"));
        (sized(&line, &format!("{CALL_HEADERS}{headers}"), mcp::call(self.calls)), self.calls)
    }

    /// What the server received, and what the client did.
    pub fn exchange(&mut self, request: Vec<u8>, response: Vec<u8>) -> (Message, Message) {
        self.client.send(request);
        (self.server.answer(response), self.client.message())
    }

    /// One valid call with its valid answer. Returns what the server received.
    pub fn call(&mut self, target: &str, headers: &str) -> Message {
        let (request, id) = self.next_call(target, headers);
        let (asked, answered) = self.exchange(request, sized(OK, JSON, mcp::result(id)));
        assert_eq!(answered.text(), mcp::result(id));
        asked
    }

    /// The client's and the server's end of a call, once the head of its event stream has come through.
    pub fn open_stream(&mut self, headers: &str) -> (Wire, Wire) {
        let mut client = Wire::dial(self.address);
        client.send(self.next_call("/mcp", "").0);
        let mut server = self.server.caller();
        server.message();
        server.send(chunked_head(OK, &format!("{EVENT_STREAM}{headers}")));
        assert_eq!(client.head().status(), 200);
        (client, server)
    }
}
