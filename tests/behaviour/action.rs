//! The script of the GitHub Action, with the files and variables that a runner gives it.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

struct Step {
    folder: TempDir,
    code: i32,
    log: String,
}

impl Step {
    /// The step's `working-directory` is `app`.
    fn run(args: &str) -> Step {
        let folder = tempfile::tempdir().unwrap();
        let directory = folder.path().join("app");
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join("my run.txt"), include_str!("../samples/transcript.txt")).unwrap();
        let binary = Path::new(env!("CARGO_BIN_EXE_mcplint")).parent().unwrap();
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.github/action/run.sh"));
        script.env_clear().env("PATH", format!("{}:{}", binary.display(), std::env::var("PATH").unwrap()));
        script.envs(["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"].map(|name| (name, folder.path().join(name))));
        script
            .envs(["GITHUB_WORKSPACE", "RUNNER_TEMP", "MCPLINT_HOME"].map(|name| (name, folder.path())))
            .env("MCPLINT_NO_CONFIG", "1");
        let output = script.env("INPUT_ARGS", args).current_dir(directory).output().unwrap();
        let log = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Step { folder, code: output.status.code().unwrap(), log }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }
}

#[test]
fn a_finding_fails_the_step_and_is_annotated_and_summarised() {
    let step = Step::run("lint 'my run.txt'\n--side server\n");
    assert_eq!(step.code, 1, "{}", step.log);
    assert!(step.log.contains("\n::error ") && step.log.contains("error[progress-not-increasing]"), "{}", step.log);
    assert!(step.log.contains(",file=app/my run.txt,line=6,col="), "{}", step.log);
    assert!(step.read("GITHUB_STEP_SUMMARY").contains("progress-not-increasing"));
    let outputs = step.read("GITHUB_OUTPUT");
    let report = outputs.strip_prefix("exit-code=1\nreport=").expect(&outputs).trim_end();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&step.read(report)).unwrap()["summary"]["errors"], 1);

    assert_eq!(Step::run("lint \"my run.txt\" --side client").code, 0);
}

#[test]
fn every_judging_command_takes_the_reports() {
    for command in ["doctor", "call search", "probe", "replay 'my run.txt'"] {
        let step = Step::run(&format!("{command} -- sh -c 'exit 3'"));
        assert!(step.code != 0 && step.log.contains("::error "), "{command}: {}", step.log);
        assert!(step.read("GITHUB_STEP_SUMMARY").contains("server-exited"), "{command}");
    }
    let step = Step::run("diff 'my run.txt' 'my run.txt'");
    assert_eq!(step.read("GITHUB_OUTPUT"), "exit-code=0\n", "{}", step.log);
}

#[test]
fn no_shell_reads_the_arguments() {
    let step = Step::run("lint '$(touch made)' ; touch made *.txt");
    assert_eq!(step.code, 2);
    assert!(step.log.contains("cannot read $(touch made)") && step.log.contains("cannot read *.txt"), "{}", step.log);
    assert!(!step.folder.path().join("app/made").exists());
}

#[test]
fn unusable_arguments_say_what_to_give() {
    for (args, next_step) in
        [("lint 'my run.txt", "close it"), ("mcplint lint run.txt", "begin with"), (" ", "begin with")]
    {
        let step = Step::run(args);
        assert!(step.code == 2 && step.log.contains(next_step), "{args}: {}", step.log);
    }
}
