//! A capture that cannot be written to its end says so.

use super::*;

/// In `sh`, the limit counts blocks of 512 bytes or of 1,024.
fn limited(blocks: u32, calls: u32) -> String {
    let server = format!("while read _; do n=$((n + 1)); echo '{}' | sed s/:1,/:$n,/; done", mcp::result(1));
    let client = format!("for n in $(seq {calls}); do echo '{}' | sed s/:1,/:$n,/; done", mcp::call(1));
    format!(
        "cat > many <<'END'\n{server}\nEND\n{client} | (ulimit -f {blocks}; mcplint wrap --capture run.jsonl -- sh many)"
    )
}

#[test]
fn wherever_the_limit_falls_the_capture_itself_has_the_gap() {
    for blocks in 2..8 {
        let project = Project::new();
        let output = project.run(&limited(blocks, 30));
        assert_eq!(String::from_utf8(output.stdout).unwrap().lines().count(), 30);
        let capture = project.read("run.jsonl");
        let last: Value = serde_json::from_str(capture.lines().last().unwrap()).unwrap();
        assert_eq!(last["reason"], "unsaved", "{capture}");
        project.lint("- < run.jsonl").assert_incomplete("could not write");
    }
}

#[test]
fn an_earlier_launch_is_neither_cut_nor_taken_for_the_whole() {
    for blocks in [0, 1, 8] {
        let project = Project::new();
        project.run("sh client mcplint wrap --capture run.jsonl -- sh good");
        let earlier = project.read("run.jsonl");
        project.run(&limited(blocks, 30));
        assert!(project.read("run.jsonl").starts_with(&earlier));
        project.lint("run.jsonl").assert_incomplete("could not write");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn watch_learns_of_a_gap_that_replaces_a_line_it_has_read() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let project = Project::new();
    project.write("noisy", &format!("read _; echo '{}'; echo {}; cat", mcp::result(1), "x".repeat(200)));
    let mut wrapped = project.wrap("--capture run.jsonl -- sh noisy");
    wrapped.ask(&mcp::call(1));
    project.wait_for("run.jsonl", "xxx");
    let watch = project.shell("exec mcplint watch --format json run.jsonl 2> said").spawn().unwrap();
    project.wait_for("said", "stray-output");

    let current = Some(project.read("run.jsonl").len() as u64);
    prlimit(Some(Pid::from_child(&wrapped.child)), Resource::Fsize, Rlimit { current, maximum: current }).unwrap();
    assert!(wrapped.end().contains("no longer saved"));
    Verdict::of(watch.wait_with_output().unwrap()).assert_says("could not write");
}

#[test]
fn diff_and_migrate_say_that_a_capture_is_incomplete() {
    for blocks in 2..5 {
        let project = Project::new();
        project.run(&format!("{}; mv run.jsonl whole.jsonl", limited(1000, 30)));
        project.run(&limited(blocks, 30));
        for (files, which) in [("whole.jsonl run.jsonl", "second"), ("run.jsonl whole.jsonl", "first")] {
            let verdict = project.judge(&format!("mcplint diff --format json {files}"));
            assert!(verdict.code == 2 && !verdict.report.to_string().contains("no answer"), "{verdict:#?}");
            verdict.assert_says(&format!("the {which} capture is incomplete"));
            assert_eq!(project.judge(&format!("mcplint diff --allow-incomplete {files}")).code, 0);
        }
        project.judge("mcplint migrate run.jsonl").assert_says("the run is incomplete");
    }
}
