//! An output replaces a file only after success, and never one that the user cannot make again.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{SAMPLES, sample};

/// Each way to name an output; the file's name follows.
const WRITERS: [&str; 6] = [
    "lint run.txt -o ",
    "lint run.txt --report json=",
    "lint run.txt --badge ",
    "export run.txt -o ",
    "diff run.txt run.txt -o ",
    "migrate run.txt -o ",
];

struct Folder(TempDir);

impl Folder {
    /// With `run.txt`, which has one error.
    fn new() -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        folder.write("mcplint.toml", "");
        folder.write("run.txt", &sample("transcript.txt"));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a line of shell, in which `mcplint` is the binary. Returns the exit code and stderr.
    fn shell(&self, line: &str) -> (i32, String) {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("mcplint() {{ \"$0\" \"$@\"; }}; {line}"), env!("CARGO_BIN_EXE_mcplint")]);
        shell.env_remove("MCPLINT_NO_CONFIG");
        let output = shell.current_dir(self.0.path()).env("MCPLINT_HOME", self.path(".home")).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let paths = walkdir::WalkDir::new(self.0.path()).into_iter().map(|entry| entry.unwrap().into_path());
        paths.filter(|path| path.is_file()).map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    fn assert_fails_and_changes_nothing(&self, line: &str, cause: &str) {
        let before = self.files();
        let (code, said) = self.shell(line);
        assert!(code == 2 && said.contains(cause), "{line}: {code}, {said}");
        assert!(self.files() == before, "{line} changed a file");
    }
}

#[test]
fn no_output_replaces_a_recording_a_case_or_a_baseline() {
    let folder = Folder::new();
    let mut names = Vec::from_iter(SAMPLES.map(|(name, ..)| name));
    names.extend(["case-v1.json", "baseline-v1.json"]);
    names.iter().for_each(|name| folder.write(name, &sample(name)));
    folder.write("newer.jsonl", "\u{feff}{\"type\":\"capture\",\"version\":99}\r\n");
    for name in names.into_iter().chain(["newer.jsonl"]) {
        folder.assert_fails_and_changes_nothing(&format!("mcplint lint run.txt -o {name}"), "would be lost");
    }
    for writer in WRITERS {
        folder.assert_fails_and_changes_nothing(&format!("mcplint {writer}session.har"), "holds a recording");
    }
}

#[test]
fn no_output_replaces_a_file_in_use_under_any_name() {
    let folder = Folder::new();
    folder.write("mcplint.toml", "house-rules = 'house.toml'\nbaseline = 'not-yet.json'\n");
    folder.write("house.toml", &sample("house-rules-v1.toml"));
    for name in ["run.txt", "mcplint.toml", "house.toml"] {
        fs::hard_link(folder.path(name), folder.path(&format!("hard-{name}"))).unwrap();
        symlink(name, folder.path(&format!("soft-{name}"))).unwrap();
        for (writer, link) in WRITERS.iter().zip(["", "hard-", "soft-"].iter().cycle()) {
            let flag = if writer.starts_with("lint") { " --no-baseline" } else { "" };
            folder.assert_fails_and_changes_nothing(&format!("mcplint {writer}{link}{name}{flag}"), "of its own");
        }
    }
    symlink("new.json", folder.path("dangling")).unwrap();
    for flags in [
        "--update-baseline -o not-yet.json",
        "--update-baseline --baseline new.json --badge dangling",
        "--no-baseline -o new.json --badge dangling",
    ] {
        folder.assert_fails_and_changes_nothing(&format!("mcplint lint run.txt {flags}"), "of its own");
    }
}

#[test]
fn no_output_replaces_the_file_on_stdin() {
    let folder = Folder::new();
    folder.write("notes", "not yet a recording");
    for subcommand in ["lint", "export", "migrate"] {
        folder.assert_fails_and_changes_nothing(&format!("mcplint {subcommand} - -o notes <notes"), "on stdin");
        let piped = format!("cat run.txt | mcplint {subcommand} - -o run.txt");
        folder.assert_fails_and_changes_nothing(&piped, "holds a recording");
    }
}

#[test]
fn every_output_replaces_the_one_from_last_time() {
    let folder = Folder::new();
    let reports =
        ["text", "json", "sarif", "junit", "github", "markdown", "html"].map(|it| format!("--report {it}={it}"));
    let exports = ["har", "messages", "otlp"].map(|it| format!("export run.txt --format {it} -o {it}"));
    let others = ["diff run.txt run.txt -o diff.md", "migrate run.txt -o steps.json", "man pages"].map(str::to_owned);
    let lint = format!("lint run.txt --fail-on never --badge badge {}", reports.join(" "));
    for line in exports.into_iter().chain(others).chain([lint]) {
        let (code, said) = folder.shell(&format!("mcplint {line} && mcplint {line}"));
        assert_eq!(code, 0, "{line}: {said}");
    }
}

#[test]
fn a_failed_export_leaves_the_file_as_it_was() {
    let folder = Folder::new();
    folder.write("torn.txt", &(sample("transcript.txt") + "neither side's line\n--> {}\n"));
    folder.write("out", "earlier");
    for output in ["out", "new"] {
        folder.assert_fails_and_changes_nothing(&format!("mcplint export torn.txt -o {output}"), "cannot read");
    }
}

#[test]
fn a_write_that_fails_leaves_the_file_as_it_was() {
    let folder = Folder::new();
    folder.write("out", "earlier");
    folder.write("baseline.json", &sample("baseline-v1.json"));
    assert_eq!(folder.shell("mcplint man pages && mkdir empty").0, 0);
    let others = ["lint run.txt --baseline baseline.json --update-baseline", "man pages", "init empty"];
    for line in WRITERS.map(|writer| format!("{writer}out")).into_iter().chain(others.map(str::to_owned)) {
        folder.assert_fails_and_changes_nothing(&format!("ulimit -f 0; mcplint {line}"), "too large");
    }
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_symbolic_links() {
    let folder = Folder::new();
    fs::create_dir(folder.path("real")).unwrap();
    symlink("real/out", folder.path("link")).unwrap();
    let mode = || folder.path("real/out").metadata().unwrap().permissions().mode() & 0o777;
    for writer in WRITERS {
        folder.shell(&format!("umask 022; mcplint {writer}link"));
        assert_eq!(mode(), if writer.starts_with("export") { 0o600 } else { 0o644 }, "{writer}");
        folder.write("real/out", "earlier");
        fs::set_permissions(folder.path("real/out"), Permissions::from_mode(0o660)).unwrap();
        folder.shell(&format!("umask 022; mcplint {writer}link"));
        assert!(
            folder.path("link").is_symlink() && folder.read("real/out") != "earlier" && mode() == 0o660,
            "{writer}"
        );
        fs::remove_file(folder.path("real/out")).unwrap();
    }
}

#[test]
fn a_file_in_a_folder_that_takes_no_new_names_is_still_written() {
    let folder = Folder::new();
    folder.shell("mkdir fixed; : >fixed/out; chmod 500 fixed; mcplint lint run.txt -o fixed/out; chmod 700 fixed");
    assert!(folder.read("fixed/out").contains("progress-not-increasing"));
}

#[test]
fn pipes_and_descriptors_are_written_to_and_not_replaced() {
    let folder = Folder::new();
    folder.shell("{ echo before; mcplint lint run.txt -o /dev/stdout; echo after; } >log");
    folder.shell("echo before >appended; mcplint lint run.txt -o /dev/fd/3 3>>appended; echo after >>appended");
    folder.shell("mkfifo pipe; { echo before; cat pipe; echo after; } >piped & mcplint lint run.txt -o pipe; wait");
    for text in ["log", "appended", "piped"].map(|name| folder.read(name)) {
        assert!(text.starts_with("before\nServer ") && text.ends_with("\nafter\n"), "{text}");
    }
    assert_eq!(folder.shell("mcplint export run.txt -o /dev/null").0, 0);
}

#[test]
fn the_baseline_stays_as_it_was_when_an_input_cannot_be_read() {
    let folder = Folder::new();
    folder.write("mended.txt", &sample("transcript.txt"));
    folder.write("baseline.json", &sample("baseline-v1.json").replace("/params/progress", "/elsewhere"));
    folder.write("damaged.txt", "neither side's line");
    for other in ["absent.txt", "damaged.txt"] {
        let line = format!("mcplint lint mended.txt {other} --baseline baseline.json --update-baseline");
        folder.assert_fails_and_changes_nothing(&line, "was not updated");
    }
}

#[test]
fn an_exam_replaces_an_earlier_run_only_when_it_has_finished() {
    let folder = Folder::new();
    let exam = "mcplint exam --scenario tools_call@2025-11-25 --save kept --overwrite";
    let log = "kept/tools_call@2025-11-25.log";
    folder.shell(&format!("{exam} -- echo first"));
    folder.assert_fails_and_changes_nothing(&format!("{exam} -- ./absent"), "still holds the earlier one");
    folder.assert_fails_and_changes_nothing(&format!("{exam} -o {log} -- echo second"), "of its own");
    folder.shell(&format!("{exam} -- echo second"));
    assert!(folder.read(log).starts_with("second"));
    assert_eq!(fs::read_dir(folder.path("kept")).unwrap().count(), 2);
}

#[test]
fn no_output_replaces_a_file_that_the_command_line_names_for_anything_else() {
    let folder = Folder::new();
    folder.write("given.txt", "secret");
    for line in [
        "lock -o given.txt -- true --config=given.txt",
        "lock -o given.txt --client-credentials --client-id a --client-secret-file ./given.txt http://127.0.0.1:1/mcp",
        "diff run.txt -o given.txt -- true --config=given.txt",
        "call import file=given.txt --report given.txt -- true",
        "doctor --env CONFIG=given.txt -o given.txt -- true",
        "doctor --env CONFIG=given.txt -ogiven.txt -- true",
    ] {
        folder.assert_fails_and_changes_nothing(&format!("mcplint {line}"), "both an input");
    }
    fs::create_dir(folder.path("docs")).unwrap();
    folder.assert_fails_and_changes_nothing(
        "mcplint bench --role client --docs docs -o docs/a.md -- true",
        "is an input",
    );
}
