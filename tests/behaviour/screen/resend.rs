//! Sending a call again, and all that must not be sent.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::*;
use crate::support::mcp::JSON;
use crate::support::proxy::OK;
use crate::support::wire::{Server, sized};
use crate::support::{eventually, isolated};

const RULE: &str = "member-wrong-type";
/// Answers from the files beside it, and logs what it hears.
const SERVER: &str = r#"
echo "started $1 $TOKEN" >> heard
while read -r line; do
  printf '%s\n' "$line" >> heard
  case $line in
    *'"initialize"'*) file=opening ;;
    *'"tools/list"'*) file=tools ;;
    *'"tools/call"'*) file=result; [ -e hangs ] && continue ;;
    *) continue ;;
  esac
  id=${line#*'"id":'}
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$(cat $file)"
done
"#;

struct Project {
    home: TempDir,
}

impl Project {
    /// Records one call of a server whose results have the wrong shape. The server's folder is not the screen's.
    fn recorded(tool: &str, arguments: Value, flags: &[&str]) -> Project {
        let project = Project { home: tempfile::tempdir().unwrap() };
        fs::create_dir(project.home.path().join("server")).unwrap();
        let info = json!({"name": "notes", "version": "1"});
        project.write("server.sh", SERVER);
        project.write(
            "opening",
            json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}),
        );
        project.list(true);
        project.write("result", json!({"content": "old answer"}));
        let mut command = isolated(project.home.path());
        command.env("PATH", "/usr/bin:/bin").current_dir(project.home.path().join("server"));
        command.args(["wrap", "--", "sh", "server.sh"]).args(flags);
        let mut wrap = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut answers = BufReader::new(wrap.stdout.take().unwrap()).lines();
        let offer = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
        for mut message in [
            json!({"id": 1, "method": "initialize", "params": offer}),
            json!({"method": "notifications/initialized"}),
            json!({"id": 2, "method": "tools/list"}),
            json!({"id": 3, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}),
        ] {
            message["jsonrpc"] = json!("2.0");
            writeln!(wrap.stdin.as_mut().unwrap(), "{message}").unwrap();
            message.get("id").map(|_| answers.next());
        }
        assert!(wrap.wait().unwrap().success());
        project.write("heard", "");
        project
    }

    fn write(&self, name: &str, text: impl ToString) {
        fs::write(self.home.path().join("server").join(name), text.to_string()).unwrap();
    }

    fn list(&self, is_read_only: bool) {
        let schema = json!({"type": "object", "required": ["query"], "properties": {"query": {"type": "string"}, "limit": {"default": 5}}});
        let tool = |name, hint| json!({"name": name, "description": "Works on notes.", "inputSchema": schema, "annotations": {"readOnlyHint": hint}});
        self.write("tools", json!({"tools": [tool("search", is_read_only), tool("erase", false)]}));
    }

    fn fix(&self) {
        self.write("result", json!({"content": [{"type": "text", "text": "new answer"}]}));
    }

    /// What the editor does to its file, which is `$1`.
    fn editor(&self, script: &str) {
        self.write("editor.sh", script);
    }

    fn heard(&self) -> String {
        fs::read_to_string(self.home.path().join("server/heard")).unwrap()
    }

    /// All that mcplint has recorded under `kind`.
    fn captured(&self, kind: &str) -> String {
        let files = walkdir::WalkDir::new(self.home.path().join(kind)).into_iter().flatten();
        files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect()
    }

    /// The screen, on the finding.
    fn watch(&self) -> Terminal {
        let variables = [("PATH", "/usr/bin:/bin"), ("EDITOR", "sh server/editor.sh")];
        let mut terminal = Terminal::launch(self.home.path(), SMALL, &["watch"], &variables);
        terminal.shows("■ ended");
        terminal.press("2").shows(RULE);
        terminal
    }
}

fn agree(terminal: &mut Terminal) -> String {
    let question = terminal.shows("Send this call?");
    terminal.press("y");
    question
}

/// Waits until the call's session has ended, and goes back to the timeline.
fn finish(terminal: &mut Terminal) {
    terminal.shows("Sent by mcplint: ok");
    terminal.press(BACK).shows("Enter open");
}

#[test]
fn a_call_is_sent_after_asking_and_its_finding_clears_once_it_is_fixed() {
    let project = Project::recorded("search", json!({"query": "milk"}), &[]);
    let (recorded, mut terminal) = (project.captured("captures"), project.watch());
    let question = terminal.press("r").shows("Send this call?");
    assert!(question.contains("sh server.sh") && question.contains("/server"), "{question}");
    terminal.press("n").shows("Nothing was sent");
    assert_eq!(project.heard(), "");

    agree(terminal.press("r"));
    assert!(!terminal.shows("Sent by mcplint: ok").contains("cleared"));
    finish(&mut terminal);
    project.fix();
    terminal.press("r").shows(&format!("✓ {RULE}: cleared"));
    let screen = terminal.shows("Esc back");
    assert!(screen.contains("new answer") && screen.contains("old answer") && screen.contains("1 cleared"), "{screen}");
    assert!(line_with(&screen, "Before: ok").contains("│ Sent by mcplint: ok"), "{screen}");

    let (code, left) = terminal.press("q").end();
    assert!(code == 0 && left.contains(RULE) && left.contains("The calls that you sent are in"), "{left}");
    assert_eq!(
        project.heard().matches(r#""protocolVersion":"2025-06-18","capabilities":{},"#).count(),
        2,
        "{}",
        project.heard()
    );
    assert_eq!(project.captured("captures"), recorded);
    assert_eq!(project.captured("calls").matches(r#""plays":["client"]"#).count(), 2);
}

#[test]
fn a_key_that_was_typed_ahead_agrees_to_nothing() {
    let project = Project::recorded("search", json!({"query": "milk"}), &[&"long ".repeat(400)]);
    let mut terminal = project.watch();
    terminal.press("ry").shows("Enlarge the terminal");
    terminal.press("yn").shows("Nothing was sent");
    assert_eq!(project.heard(), "");
}

#[test]
fn a_tool_that_is_not_read_only_is_asked_about_each_time() {
    let project = Project::recorded("erase", json!({"query": "milk"}), &[]);
    let mut terminal = project.watch();
    assert!(agree(terminal.press("r")).contains("not marked read-only"));
    finish(&mut terminal);
    terminal.press("r").shows("not marked read-only");
    assert_eq!(project.heard().matches("tools/call").count(), 1);
}

#[test]
fn the_fresh_list_decides_whether_a_tool_is_read_only() {
    let project = Project::recorded("search", json!({"query": "milk"}), &[]);
    let mut terminal = project.watch();
    project.list(false);
    assert!(!agree(terminal.press("r")).contains("read-only"));
    terminal.shows("not marked read-only");
    assert!(project.heard().contains("tools/list") && !project.heard().contains("tools/call"));
}

#[test]
fn a_placeholder_is_never_sent_and_what_replaces_it_is_never_recorded() {
    let project = Project::recorded(
        "search",
        json!({"query": "milk", "password": "first-Secret-91"}),
        &["--token=second-Secret-92"],
    );
    let mut terminal = project.watch();
    project.fix();
    terminal.press("r").shows("Not sent: `password` is redacted");
    project.editor("true");
    terminal.press("e").shows("`password` is still redacted");
    project.editor(r#"sed 's/redacted-[0-9a-f]*/third-Secret-93/; s/"env": {}/"env": {"TOKEN": "given"}/' "$1" > edit; cat edit > "$1""#);
    let question = terminal.press("e").shows("A secret in the command is redacted");
    assert!(!question.contains("Secret-9") && !question.contains("y send"), "{question}");
    let question = terminal.press("ye").shows("y send");
    assert!(!question.contains("Secret-9") && question.contains("TOKEN"), "{question}");
    terminal.press("y").shows(&format!("✓ {RULE}: cleared"));
    terminal.press("q").end();
    let heard = project.heard();
    assert!(heard.starts_with("started --token=third-Secret-93 given\n"), "{heard}");
    assert!(heard.contains(r#""password":"third-Secret-93""#) && !heard.contains("redacted"), "{heard}");
    assert!(!project.captured("calls").contains("Secret-9"));
}

#[test]
fn edited_arguments_make_another_call_and_a_bad_edit_is_kept() {
    let project = Project::recorded("search", json!({"query": "milk"}), &[]);
    let mut terminal = project.watch();
    project.fix();
    project.editor("exit 1");
    terminal.press("e").shows("The editor failed");
    // The editor has the keyboard to itself.
    project.editor(r#"echo Type:; read -r word; printf '\357\273\277{"query": "%s"\r\n' "$word" > "$1""#);
    terminal.press("e").shows("Type:");
    terminal.press("bread\r").shows("That is not JSON");
    project.editor(r#"echo } >> "$1""#);
    assert!(agree(terminal.press("e")).contains(r#"{"query":"bread"}"#));
    let screen = terminal.shows("not cleared, as this is another call");
    assert!(screen.contains("Findings(1)"), "{screen}");
}

#[test]
fn a_new_call_starts_from_the_schema_and_can_be_stopped() {
    let project = Project::recorded("search", json!({"query": "milk"}), &[]);
    let mut terminal = project.watch();
    project.write("hangs", "");
    project.editor("true");
    assert!(agree(terminal.press("3je")).contains(r#"{"query":"","limit":5}"#));
    terminal.shows("pending");
    terminal.press("4").shows("not exercised");
    terminal.press("\x1b").shows("The call was stopped");
    eventually("the cancellation", || project.heard().find("notifications/cancelled"));
}

#[test]
fn under_a_proxy_it_goes_straight_to_the_server_on_a_session_of_its_own() {
    let (folder, mut server) = (tempfile::tempdir().unwrap(), Server::new());
    let (mut terminal, _client) = live::calling(&folder, &server.url(), &["--header", "X-Key: fourth-Secret-94"]);
    let mut reply = |result: Value| {
        let mut wire = server.caller();
        let request = wire.message();
        let id = serde_json::from_str::<Value>(request.text()).unwrap()["id"].clone();
        let body = json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string();
        wire.send(sized(OK, &format!("{JSON}Connection: close\r\n"), body));
        (request, wire)
    };
    let _first = reply(json!({"resultType": "complete", "content": "old answer"}));
    terminal.shows(RULE);
    // No list was seen, so nothing says that the tool is read-only.
    let question = agree(terminal.press("r"));
    assert!(question.contains("not marked read-only") && !question.contains("from the capture"), "{question}");
    let _opening = reply(json!({"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {}}));
    let (request, _wire) = reply(json!({"resultType": "complete", "content": []}));
    assert!(request.text().contains("tools/call") && request.header("x-key") == Some("fourth-Secret-94"));
    terminal.shows(&format!("✓ {RULE}: cleared"));
    let (code, left) = terminal.press("q").end();
    assert!(code == 1 && left.contains("Checked 2 messages"), "{left}");
}
