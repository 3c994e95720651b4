//! `attach` and `detach` on the hosts' files.

mod bridge;
mod hosts;
mod urls;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const MCPLINT: &str = env!("CARGO_BIN_EXE_mcplint");

/// The path as the binary itself spells it, which differs from cargo's under wine.
fn own_path() -> String {
    std::path::absolute(MCPLINT).unwrap().display().to_string()
}

/// A home folder with a project in it.
pub struct Machine(pub TempDir);

impl Machine {
    pub fn new() -> Machine {
        let home = TempDir::new().unwrap();
        fs::create_dir(home.path().join("project")).unwrap();
        Machine(home)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn run(&self, arguments: &[&str]) -> (i32, String) {
        self.run_in("project", arguments)
    }

    /// The name under which Claude Code files the project.
    pub fn project_key(&self) -> String {
        let real = self.0.path().join("project").canonicalize().unwrap();
        real.to_str().unwrap().trim_start_matches(r"\\?\").replace('\\', "/")
    }

    pub fn run_in(&self, folder: &str, arguments: &[&str]) -> (i32, String) {
        let (mut command, folder) = (crate::support::isolated(self.0.path()), self.0.path().join(folder));
        fs::create_dir_all(&folder).unwrap();
        let output = command.args(arguments).current_dir(folder).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    pub fn succeed(&self, arguments: &[&str]) -> String {
        let (status, output) = self.run(arguments);
        assert_eq!(status, 0, "{output}");
        output
    }
}

pub fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

const COMMENTED: &str = r#"// Servers — für die Arbeit
{
	"servers": {
		"files": { "command": "np\u0078", /* keep */ "args": [
			"-y", // yes
			"files", "--key=hunter2hunter2",
		] },
		"bare": {
			"type": "stdio",
			"command": "C:\\Program Files\\bare.exe" // no arguments
		},
		"empty": {"command":"empty","args":[]},
		"inline": {"command":"inline"},
		"web": { "url": "https://user:hunter2@mcp.example.com/a&b/mcp?key=hunter2", "oauth": {} },
	},
}"#;

const TOML: &str = r#"model = "x" # comment
mcp_servers.dotted.command = 'dotted'
mcp_servers.inline = { command = "inline", env = { A = "b" } }

[mcp_servers.files]
  command = 'C:\bin\npx' # keep
  args = [
    "-y", # yes
  ]

[mcp_servers."no args"]
  command = "bare" # none
"#;

#[test]
fn detach_restores_every_byte_however_the_file_was_saved() {
    for (name, clean, servers) in [("mcp.json", COMMENTED, 4), ("config.TOML", TOML, 4)] {
        for original in [clean.to_owned(), clean.replace('\n', "\r\n"), format!("\u{feff}\n\n{clean}")] {
            let machine = Machine::new();
            let path = machine.write(&format!("project/{name}"), &original);
            machine.succeed(&["attach", name]);
            let attached = read(&path);
            assert_eq!(attached.matches(&json!(own_path()).to_string()).count(), servers, "{attached}");
            assert!(attached.contains("keep") && attached.contains("yes"));
            assert_eq!(attached.contains("\r\n"), !attached.replace("\r\n", "").contains('\n'));

            assert!(machine.succeed(&["attach", name]).contains("Nothing to change"));
            assert_eq!(read(&path), attached);
            machine.succeed(&["detach", name]);
            assert_eq!(read(&path), original);
        }
    }
}

#[test]
fn toml_servers_run_through_wrap() {
    let machine = Machine::new();
    let path = machine.write(".codex/config.toml", TOML);
    machine.succeed(&["attach", "Codex"]);
    let servers = &toml::from_str::<Value>(&read(&path)).unwrap()["mcp_servers"];
    assert_eq!(
        servers["files"],
        json!({"command": own_path(), "args": ["wrap", "--name=files", "--", "C:\\bin\\npx", "-y"]})
    );
    assert_eq!(servers["dotted"], json!({"command": own_path(), "args": ["wrap", "--name=dotted", "--", "dotted"]}));
    assert_eq!(servers["inline"]["args"], json!(["wrap", "--name=inline", "--", "inline"]));
}

#[test]
fn edits_made_in_between_survive_even_a_reformat() {
    let machine = Machine::new();
    let project = machine.project_key();
    let config =
        json!({"projects": {&project: {"mcpServers": {"a": {"command": "a"}, "b": {"command": "b", "args": ["1"]}}}}});
    let path = machine.write(".claude.json", config.to_string());
    machine.succeed(&["attach", "claude-code"]);
    let mut edited: Value = serde_json::from_str(&read(&path)).unwrap();
    let servers = &mut edited["projects"][&project]["mcpServers"];
    assert_eq!(servers["a"], json!({"command": own_path(), "args": ["wrap", "--name=a", "--", "a"]}));
    servers["b"]["args"] = json!(["wrap", "--", "b", "1", "--new"]);
    servers["c"] = json!({"command": "c"});
    fs::write(&path, format!("{edited:#}")).unwrap();

    machine.succeed(&["detach"]);
    let expected = json!({"a": {"command": "a", "args": []}, "b": {"command": "b", "args": ["1", "--new"]}, "c": {"command": "c"}});
    assert_eq!(serde_json::from_str::<Value>(&read(&path)).unwrap()["projects"][&project]["mcpServers"], expected);
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_argument_it_lists_every_host_and_changes_nothing() {
    let machine = Machine::new();
    let config = r#"{"mcpServers": {"files": {"command": "npx"}, "odd\u001b[2J": {"command": "npx -y odd"}}}"#;
    let names =
        [".config/Claude/claude_desktop_config.json", "project/.mcp.json", ".cursor/mcp.json", ".gemini/settings.json"];
    let paths = names.map(|name| machine.write(name, config));
    machine.write("project/.vscode/mcp.json", COMMENTED);
    machine.write(".codex/config.toml", TOML);
    let listing = machine.succeed(&["attach"]);
    for host in ["claude-desktop", "claude-code", "cursor", "vscode", "codex", "gemini"] {
        assert!(listing.contains(&format!("({host})")), "{listing}");
    }
    assert!(listing.contains("files: npx, not attached") && listing.contains("odd\\u{1b}[2J: left alone"), "{listing}");
    assert!(listing.contains("mcplint proxy --upstream 'https://mcp.example.com/a&b/mcp' --listen :9000"), "{listing}");
    assert!(!listing.contains("hunter2"));
    assert!(paths.iter().all(|path| read(path) == config));
}

#[test]
fn a_dry_run_shows_the_change_for_the_chosen_server_only() {
    let machine = Machine::new();
    let path = machine.write("project/mcp.json", COMMENTED);
    let shown = machine.succeed(&["attach", "mcp.json", "--server", "files", "--dry-run"]);
    assert!(
        shown.contains(&format!("    - npx …\n    + {} wrap -- npx …\n", own_path())) && !shown.contains("bare"),
        "{shown}"
    );
    assert_eq!(read(&path), COMMENTED);
}

#[test]
#[cfg(unix)]
fn links_and_permissions_stay() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let machine = Machine::new();
    let real = machine.write("dotfiles/mcp.json", COMMENTED);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    let link = machine.0.path().join("project/.mcp.json");
    symlink(&real, &link).unwrap();
    machine.succeed(&["attach", "claude-code", "vscode"]);
    assert!(link.is_symlink() && read(&real).contains(MCPLINT));
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(real.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn trouble_names_its_cause() {
    let machine = Machine::new();
    machine.write("project/broken.json", "{\n\"servers\": {");
    machine.write("project/broken.toml", "a = 1\nkey = \"hunter2");
    machine.write("project/wide.json", b"\xff\xfe{\0}\0");
    machine.write("project/deep.json", "[".repeat(100_000));
    machine.write("project/good.json", COMMENTED);
    for (arguments, cause) in [
        (&["broken.json"][..], "line 2"),
        (&["broken.toml"], "line 2"),
        (&["wide.json"], "save it as UTF-8"),
        (&["deep.json"], "cannot read deep.json"),
        (&["curser"], "the hosts are"),
        (&["cursor"], "found no configuration of cursor"),
        (&["good.json", "--server", "Files"], "did you mean `files`"),
    ] {
        let (status, output) = machine.run(&[&["attach"], arguments].concat());
        assert!(status == 2 && output.contains(cause) && !output.contains("hunter2"), "{arguments:?}: {output}");
    }
}

#[test]
#[cfg(unix)]
fn variables_move_a_hosts_files_unless_they_are_empty() {
    let machine = Machine::new();
    for (variable, moved, usual) in [
        ("GEMINI_CLI_HOME", "moved/.gemini/settings.json", ".gemini/settings.json"),
        ("COPILOT_HOME", "moved/mcp-config.json", ".copilot/mcp-config.json"),
    ] {
        for (name, server) in [(moved, "elsewhere"), (usual, "at-home")] {
            machine.write(name, format!(r#"{{"mcpServers": {{"{server}-{variable}": {{"command": "npx"}}}}}}"#));
        }
        for (value, server) in [(machine.0.path().join("moved"), "elsewhere"), (PathBuf::new(), "at-home")] {
            let mut command = crate::support::isolated(machine.0.path());
            let listing = command.arg("attach").env(variable, value).output().unwrap().stdout;
            assert!(String::from_utf8(listing).unwrap().contains(&format!("{server}-{variable}")));
        }
    }
}
