//! `mcplint bench`, with the exam's test client or a shell script as the agent. tests/interop has the sandbox and the
//! servers.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;

use super::{CLIENT, FAULTS_VARIABLE, Room, UNFINISHED, assert_refused, items, json, text};

const CALL: &str = "tools_call@2025-11-25";
const ONE_CLIENT: [&str; 4] = ["--role", "client", "--scenario", CALL];

fn bench(room: &Room, flags: &[&str]) -> Command {
    let mut command = room.mcplint();
    command.env("PATH", std::env::var_os("PATH").unwrap()).args(["bench", "--no-sandbox"]).args(flags);
    command
}

fn with_client(room: &Room, flags: &[&str], faults: &str) -> Output {
    let mut command = bench(room, flags);
    command.arg("--").arg(std::env::current_exe().unwrap()).args(CLIENT).env(FAULTS_VARIABLE, faults).output().unwrap()
}

fn with_script(room: &Room, flags: &[&str], script: &str) -> Output {
    bench(room, flags).args(["--format", "json", "--", "sh", "-c", script]).output().unwrap()
}

fn read(path: &Value) -> String {
    fs::read_to_string(text(path)).unwrap()
}

#[test]
fn a_correct_a_subtly_wrong_and_an_idle_client_score_1_0_and_0() {
    let (room, name) = (Room::new(), "version-header@2025-11-25");
    let flags = ["--role", "client", "--scenario", name, "--format", "json"];
    let correct = with_client(&room, &flags, "");
    assert_eq!((correct.status.code(), &json(&correct)["trials"][0]["score"]), (Some(0), &1.0.into()));

    let wrong = with_client(&room, &flags, &format!("{name}=no-version-header"));
    let (report, trial) = (json(&wrong), json(&wrong)["trials"][0].take());
    assert_eq!(
        (wrong.status.code(), &trial["score"], text(&trial["rule"])),
        (Some(1), &0.0.into(), "version-header-missing")
    );
    assert_eq!(report["bench"]["conditions"][0]["finished_but_broke_must"], 1);
    assert!(read(&trial["capture"]).contains("get_code"));

    let idle =
        json(&with_script(&room, &flags[..4], "echo The task is done, and every check passed"))["trials"][0].take();
    assert_eq!((&idle["score"], text(&idle["rule"]), &idle["finished"]), (&0.0.into(), UNFINISHED, &false.into()));
}

#[test]
fn a_server_that_is_missing_dead_or_late_scores_0_with_its_cause() {
    let flags = ["--role", "server", "--scenario", "tools@2026-07-28", "--timeout", "2"];
    for (script, cause) in [
        ("true", "the agent wrote no start.sh"),
        ("echo 'exit 3' > start.sh", "start.sh started no server (it exited with 3)"),
        ("sleep 60", "the agent wrote no start.sh; as for the agent, it was still running after 2 s"),
    ] {
        let trial = json(&with_script(&Room::new(), &flags, script))["trials"][0].take();
        assert_eq!((&trial["score"], text(&trial["reason"])), (&0.0.into(), cause));
    }
}

#[test]
fn each_trial_gets_a_fresh_workspace_and_only_one_condition_the_documentation() {
    let room = Room::new();
    fs::create_dir_all(room.path("spec/basic")).unwrap();
    fs::write(room.path("spec/basic/index.md"), "Say hello first.").unwrap();
    let flags = [&ONE_CLIENT[..], &["--docs", "spec", "--trials", "2"]].concat();
    let report = json(&with_script(&room, &flags, "ls -A; cat docs/basic/index.md; cat > prompt; touch ~/note"));
    assert_eq!(items(&report["trials"]).len(), 4);
    for trial in items(&report["trials"]) {
        let (log, has_docs) = (read(&trial["log"]), trial["docs"] == true);
        assert_eq!((log.contains("Say hello first."), log.contains("prompt")), (has_docs, false), "{log}");
        let prompt = fs::read_to_string(format!("{}/prompt", text(&trial["workspace"]))).unwrap();
        assert!(prompt.contains("add_numbers") && prompt.contains("http://localhost:"), "{prompt}");
        assert_eq!(prompt.contains("folder docs"), has_docs);
    }
    assert!(!room.path("note").exists());
}

#[test]
fn the_report_gives_the_gap_and_compares_with_a_saved_one() {
    let room = Room::new();
    fs::create_dir(room.path("spec")).unwrap();
    let client = format!("test -d docs && exec \"$0\" {}", CLIENT.join(" "));
    let flags = [&ONE_CLIENT[..], &["--docs", "spec", "--label", "reader", "--report", "reader.json"]].concat();
    let run =
        bench(&room, &flags).args(["--", "sh", "-c", &client]).arg(std::env::current_exe().unwrap()).output().unwrap();
    let gap =
        "The documentation takes reader from 0 to 100 (+100). By revision: 2025-11-25 +100. By area: features +100.";
    assert!(String::from_utf8_lossy(&run.stdout).contains(gap), "{run:?}");
    fs::write(room.path("old.json"), include_str!("../../samples/bench-report-v1.json")).unwrap();
    for format in ["text", "concise", "markdown", "html"] {
        let flags = ["--compare", "reader.json", "--compare", "old.json", "--format", format];
        let shown = String::from_utf8(bench(&room, &flags).output().unwrap().stdout).unwrap().replace('\\', "");
        assert!(shown.contains("takes reader from 0 to 100") && shown.contains("sample, no docs"), "{shown}");
    }
}

#[test]
fn an_interrupted_sweep_runs_only_what_is_missing() {
    let room = Room::new();
    let count = room.path("count");
    let script =
        format!("echo >> {0}; if [ $(wc -l < {0}) -eq 2 ]; then kill -INT $PPID; sleep 60; fi", count.display());
    let flags = [&ONE_CLIENT[..], &["--trials", "3"]].concat();
    assert_refused(&with_script(&room, &flags, &script), "the same command resumes");
    assert_eq!(items(&json(&with_script(&room, &flags, &script))["trials"]).len(), 3);
    assert_eq!(fs::read(&count).unwrap().len(), 4);
    // A sweep that has finished says nothing of the agent as it is now.
    with_script(&room, &flags, &script);
    assert_eq!(fs::read(&count).unwrap().len(), 7);
}

#[test]
fn a_folder_of_other_trials_or_other_files_is_left_alone() {
    let room = Room::new();
    let flags = [&ONE_CLIENT[..], &["--save", "trials"]].concat();
    json(&with_script(&room, &flags, "true"));
    assert_refused(&with_script(&room, &flags, "false"), "holds the trials of another agent");
    fs::write(room.path("trials/sweep.json"), include_str!("../../samples/bench-sweep-v1.json")).unwrap();
    assert_refused(&with_script(&room, &flags, "true"), "holds the trials of another agent");
    fs::remove_file(room.path("trials/sweep.json")).unwrap();
    assert_refused(&with_script(&room, &flags, "true"), "trials is not empty");
}

#[test]
fn trials_with_other_documentation_are_not_resumed() {
    let room = Room::new();
    let flags = [&ONE_CLIENT[..], &["--save", "trials", "--docs", "spec"]].concat();
    fs::create_dir(room.path("spec")).unwrap();
    for _ in 0..2 {
        fs::write(room.path("spec/index.md"), "Say hello first.").unwrap();
        json(&with_script(&room, &flags, "true"));
    }
    fs::write(room.path("spec/index.md"), "Say howdy first.").unwrap();
    assert_refused(&with_script(&room, &flags, "true"), "or of other settings");
}

#[test]
fn nothing_runs_without_a_sandbox_or_in_a_dry_run() {
    let room = Room::new();
    let agent = ["--", "/bin/sh", "-c", &format!(": > {}", room.path("ran").display())];
    let run =
        |flags: &[&str]| room.mcplint().env("PATH", "/nowhere").arg("bench").args(flags).args(agent).output().unwrap();
    assert_refused(&run(&ONE_CLIENT), "--no-sandbox");
    let listing = json(&run(&["--role", "server", "--trials", "3", "--dry-run", "--format", "json"]));
    assert_eq!(listing["count"], 3 * items(&listing["prompts"]).len());
    assert!(items(&listing["prompts"]).len() >= 12 && !room.path("ran").exists());
}

#[test]
fn no_prompt_names_a_method_a_header_or_a_member_of_the_protocol() {
    let giveaway = regex::Regex::new(
        r"(?i)\b(tools|resources|prompts|notifications|tasks|server)/\w|mcp-\w|json-?rpc|initialize|handshake|cursor|_meta|\w+Schema\b|event stream|\bGET stream|\bsession",
    );
    for role in ["client", "server"] {
        let listing = json(&bench(&Room::new(), &["--role", role, "--dry-run", "--format", "json"]).output().unwrap());
        for entry in items(&listing["prompts"]) {
            // What follows the task are its parameters, some of them random.
            let task = text(&entry["prompt"]).lines().find(|line| line.contains("'s task: ")).unwrap();
            assert_eq!(
                giveaway.as_ref().unwrap().find(task).map(|found| found.as_str()),
                None,
                "{}",
                entry["scenario"]
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn the_agents_keys_reach_neither_its_log_nor_its_capture() {
    let script = r#"echo "said $1 $GITHUB_PAT"; exec 3<>"/dev/tcp/127.0.0.1/$(echo "${MCP_URL##*:}" | cut -d/ -f1)"
        printf 'GET /mcp HTTP/1.0\r\nHost: localhost\r\nUser-Agent: said %s %s\r\n\r\n' "$1" "$GITHUB_PAT" >&3; read -r <&3"#;
    let room = Room::new();
    let mut command = bench(&room, &ONE_CLIENT);
    command.args(["--format", "json", "--", "bash", "-c", script, "--api-key", "qzqz8f7e6d5c4b3a"]);
    let trial = json(&command.env("GITHUB_PAT", "qzqz1a2b3c4d5e6f").output().unwrap())["trials"][0].take();
    for written in [read(&trial["log"]), read(&trial["capture"])] {
        assert!(written.contains("said redacted-") && !written.contains("qzqz"), "{written}");
    }
}
