//! What a newcomer meets: typical mistakes, completions and man pages.

use std::fs;

use tempfile::TempDir;

use crate::support;

const TRANSCRIPT: &str = include_str!("../samples/transcript.txt");

/// Holds `run.txt`, in which the server breaks a MUST.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("run.txt"), TRANSCRIPT).unwrap();
        Folder(folder)
    }

    /// The exit code, stdout and stderr.
    fn run(&self, line: &str) -> (i32, String, String) {
        let output = support::isolated(self.0.path()).args(shlex::split(line).unwrap()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn subcommands(&self) -> Vec<String> {
        let (code, help, _) = self.run("--help");
        assert_eq!(code, 0);
        let rows = help.lines().take_while(|line| *line != "Options:").filter_map(|line| line.strip_prefix("  "));
        let names = rows.filter_map(|row| row.split(' ').next()).filter(|name| !name.is_empty());
        let names = Vec::from_iter(names.map(str::to_owned));
        assert!(names.contains(&"proxy".to_owned()), "{help}");
        names
    }
}

#[test]
fn a_typical_mistake_is_told_the_next_step() {
    let folder = Folder::new();
    for (line, next_step) in [
        ("session.har", "mcplint lint session.har"),
        ("wrap node server.js", "mcplint wrap -- npx"),
        ("-v wrap", "mcplint wrap -- npx"),
        ("proxy http://localhost:3000/mcp", "mcplint proxy --upstream http://localhost:3000/mcp"),
        ("proxy --upstream http://localhost:3000/mcp npm test", "-- npm test"),
        ("proxy --upstream localhost:3000", "start with http://"),
        ("lint run.txt --json", "--output report.json"),
        ("lint http://localhost:3000/mcp", "`mcplint proxy --upstream URL`"),
        ("lint run.txt --redact-path .params.key", "in single quotes"),
        ("lint missing.har", "check the path"),
        ("watch missing.har", "check the path"),
        ("diff run.txt missing.har", "check the path"),
        ("replay missing.json -- node server.js", "check the path"),
        ("probe node server.js", "-- node server.js"),
        ("exam node client.js", "mcplint exam -- node client.js"),
        ("export .", "name a file in it"),
        ("migrate run.txt --output missing/list.md", "a folder that you can write to"),
        ("attach run.txt", "name the host's JSON or TOML"),
        ("man run.txt", "a folder that you can write to"),
    ] {
        let (code, _, said) = folder.run(line);
        assert!(code == 2 && said.contains(next_step) && !said.contains("use '--"), "mcplint {line}\n{said}");
    }
    assert!(folder.run("wrap -- 'node server.js'").2.contains("a word of its own"));
}

#[test]
fn no_output_replaces_its_recording() {
    let folder = Folder::new();
    for line in [
        "lint run.txt --output run.txt",
        "lint . --report ./run.txt",
        "watch run.txt --badge run.txt",
        "diff - run.txt -o run.txt",
        "migrate run.txt -o run.txt",
        "export run.txt -o run.txt",
        "demo --capture new.json --report new.json",
    ] {
        let (code, _, said) = folder.run(line);
        assert!(code == 2 && said.contains("a file of its own"), "mcplint {line}\n{said}");
        assert_eq!(folder.read("run.txt"), TRANSCRIPT);
    }
}

#[test]
fn the_name_of_the_output_tells_the_format_unless_one_is_given() {
    let folder = Folder::new();
    for (line, file, start) in [
        ("lint run.txt", "a.JSON", "{"),
        ("lint run.txt --format text", "b.json", "Server "),
        ("lint run.txt", "c.log", "Server "),
        ("migrate run.txt", "d.json", "{"),
    ] {
        folder.run(&format!("{line} -o {file}"));
        assert!(folder.read(file).starts_with(start), "mcplint {line} -o {file}");
    }
}

#[test]
fn the_help_lists_every_subcommand_once_under_its_job() {
    let folder = Folder::new();
    assert_eq!(folder.run("man pages").0, 0);
    let pages = fs::read_dir(folder.0.path().join("pages")).unwrap().map(|page| page.unwrap().file_name());
    let name = |page: &str| Some(page.strip_prefix("mcplint-")?.strip_suffix(".1")?.to_owned());
    let (mut existing, mut listed) =
        (Vec::from_iter(pages.filter_map(|page| name(page.to_str()?))), folder.subcommands());
    existing.sort();
    listed.sort();
    assert_eq!(listed, existing);
    for (line, code) in [("--help", 0), ("-h", 0), ("help", 0), ("", 2)] {
        let (exit, out, error) = folder.run(line);
        assert!(exit == code && (out + &error).contains("\nTest a server:\n  call "), "mcplint {line}");
    }
    assert!(!folder.run("call --help").1.contains("Test a server:"));
}

#[test]
fn completions_and_man_pages_cover_every_subcommand() {
    let folder = Folder::new();
    assert_eq!(folder.run("man share/man1").0, 0);
    let scripts = ["bash", "zsh", "fish", "PowerShell"].map(|shell| folder.run(&format!("completions {shell}")).1);
    for name in folder.subcommands() {
        assert!(scripts.iter().all(|script| script.contains(&name) && script.contains("upstream")), "{name}");
        assert!(folder.read("share/man1/mcplint.1").contains(&format!("mcplint\\-{name}(1)")), "{name}");
        let page = folder.read(&format!("share/man1/mcplint-{name}.1"));
        assert!(page.contains(".SH EXAMPLES\n.nf\n") && !page.contains("EXTRA"), "{page}");
    }
}
