//! `mcplint call` and the login, against a server whose every answer the test writes.

mod answers;
mod login;
mod requests;
mod secrets;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::mcp::{EVENT_STREAM, JSON, event};
use crate::support::wire::{Message, Server, sized};
use crate::support::{eventually, isolated};

/// A server, and the folder that is mcplint's home.
struct Bench {
    folder: TempDir,
    server: Server,
    /// Requests of this run without an answer, whose connections stay open.
    held: Vec<crate::support::wire::Wire>,
}

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
    requests: Vec<Message>,
}

/// Returns the response, or nothing to leave the request open.
type Handler<'a> = dyn FnMut(&Message) -> Option<Vec<u8>> + 'a;

impl Bench {
    fn new() -> Bench {
        Bench { folder: tempfile::tempdir().unwrap(), server: Server::new(), held: Vec::new() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `URL` in the line stands for the server's.
    fn command(&self, line: &str) -> Command {
        let mut command = isolated(self.folder.path());
        command.args(shlex::split(&line.replace("URL", &self.server.url())).unwrap());
        command
    }

    fn run(&mut self, line: &str, handler: &mut Handler) -> Ran {
        self.drive(self.command(line), handler, |_| {})
    }

    /// `meanwhile` is called with mcplint's process id for as long as that runs.
    fn drive(&mut self, mut command: Command, handler: &mut Handler, mut meanwhile: impl FnMut(u32)) -> Ran {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(self.path(name)).unwrap());
        let mut child = command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().unwrap();
        let mut requests = Vec::new();
        let status = eventually("mcplint to exit", || {
            requests.extend(self.serve(handler));
            meanwhile(child.id());
            child.try_wait().unwrap()
        });
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| fs::read_to_string(self.path(name)).unwrap());
        Ran { code: status.code().unwrap(), stdout, stderr, requests }
    }

    fn serve(&mut self, handler: &mut Handler) -> Option<Message> {
        let mut wire = self.server.waiting_caller()?;
        let request = wire.message();
        match handler(&request) {
            Some(response) => wire.send(response),
            None => self.held.push(wire),
        }
        Some(request)
    }

    /// The text of every capture of every run.
    fn captures(&self) -> String {
        let files = walkdir::WalkDir::new(self.folder.path()).into_iter().flatten();
        let captures = files.filter(|file| file.path().extension() == Some("jsonl".as_ref()));
        captures.map(|file| fs::read_to_string(file.path()).unwrap()).collect()
    }
}

impl Ran {
    fn sent(&self, method: &str) -> Vec<Value> {
        self.requests.iter().map(body).filter(|message| message["method"] == method).collect()
    }

    #[track_caller]
    fn expect(&self, code: i32, stdout: &str, said: &str) -> &Ran {
        assert_eq!((self.code, self.stdout.as_str()), (code, stdout), "{}", self.stderr);
        assert!(self.stderr.contains(said), "{}", self.stderr);
        self
    }
}

fn body(request: &Message) -> Value {
    serde_json::from_slice(&request.body).unwrap_or_default()
}

fn response(status: &str, headers: &str, body: impl ToString) -> Option<Vec<u8>> {
    Some(sized(&format!("HTTP/1.1 {status}"), &format!("Connection: close\r\n{headers}"), body.to_string()))
}

fn is_stateless(request: &Message) -> bool {
    request.header("MCP-Protocol-Version") == Some("2026-07-28")
}

fn result_message(request: &Message, mut result: Value) -> Value {
    if is_stateless(request) {
        result.as_object_mut().unwrap().entry("resultType").or_insert(json!("complete"));
        result["_meta"] = json!({"io.modelcontextprotocol/serverInfo": {"name": "desk", "version": "1.0"}});
        if body(request)["method"].as_str().is_some_and(|it| it.ends_with("/list") || it == "server/discover") {
            (result["ttlMs"], result["cacheScope"]) = (json!(0), json!("private"));
        }
    }
    json!({"jsonrpc": "2.0", "id": body(request)["id"], "result": result})
}

fn result(request: &Message, result: Value) -> Option<Vec<u8>> {
    response("200 OK", JSON, result_message(request, result))
}

fn error(request: &Message, status: &str, error: Value) -> Option<Vec<u8>> {
    response(status, JSON, json!({"jsonrpc": "2.0", "id": body(request)["id"], "error": error}))
}

fn stream(messages: &[Value]) -> Option<Vec<u8>> {
    response("200 OK", EVENT_STREAM, String::from_iter(messages.iter().map(|message| event(&message.to_string()))))
}

fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// A server of both eras. Its tool `search`, which is on the second page, answers with its arguments.
fn sound(request: &Message) -> Option<Vec<u8>> {
    let message = body(request);
    let capabilities =
        json!({"tools": {}, "prompts": {}, "resources": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
    let schema = json!({
        "type": "object",
        "properties": {
            "query": {"type": "string"},
            "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "tags": {"type": "array", "items": {"type": "number"}},
            "order": {"$ref": "#/$defs/order"},
            "password": {"type": "string"},
        },
        "$defs": {"order": {"type": "object", "properties": {"reverse": {"type": "boolean"}}}},
    });
    let tool = |name, schema| json!({"name": name, "description": "Does it.", "inputSchema": schema});
    let answer = match message["method"].as_str().unwrap_or_default() {
        _ if !request.first_line.starts_with("POST") => {
            return response("405 Method Not Allowed", "Allow: POST\r\n", "");
        }
        _ if message.get("id").is_none() || message.get("method").is_none() => return response("202 Accepted", "", ""),
        "initialize" => {
            let info = json!({"name": "desk", "version": "1.0"});
            json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info})
        }
        "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities}),
        "tools/list" if message["params"]["cursor"] == "2" => json!({"tools": [tool("search", schema)]}),
        "tools/list" => json!({"tools": [tool("wipe", json!({"type": "object"}))], "nextCursor": "2"}),
        "prompts/list" => json!({"prompts": [{"name": "review", "arguments": [{"name": "lines", "required": true}]}]}),
        "resources/list" => json!({"resources": [{"uri": "notes://welcome", "name": "welcome"}]}),
        "resources/templates/list" => json!({"resourceTemplates": []}),
        "resources/read" if message["params"]["uri"] == "notes://welcome" => {
            json!({"contents": [{"uri": "notes://welcome", "text": "Welcome"}]})
        }
        "resources/read" => return error(request, "200 OK", json!({"code": -32002, "message": "Not found"})),
        "prompts/get" => {
            let content = json!({"type": "text", "text": message["params"]["arguments"].to_string()});
            json!({"messages": [{"role": "user", "content": content}]})
        }
        "tools/call" => text(&message["params"]["arguments"].to_string()),
        "ping" | "tasks/update" | "tasks/cancel" => json!({}),
        _ => return error(request, "200 OK", json!({"code": -32601, "message": "Method not found"})),
    };
    result(request, answer)
}

fn stateless_only(request: &Message) -> Option<Vec<u8>> {
    let versions = json!({"supported": ["2026-07-28"], "requested": "2025-11-25"});
    let refusal = json!({"code": -32022, "message": "Unsupported protocol version", "data": versions});
    if is_stateless(request) { sound(request) } else { error(request, "400 Bad Request", refusal) }
}

/// [`sound`], but for `tools/call`.
fn on_call(mut call: impl FnMut(&Message) -> Option<Vec<u8>>) -> impl FnMut(&Message) -> Option<Vec<u8>> {
    move |request| if body(request)["method"] == "tools/call" { call(request) } else { sound(request) }
}
