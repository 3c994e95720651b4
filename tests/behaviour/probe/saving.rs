//! `--save` never costs an earlier run, or a file of the user's.

use std::collections::BTreeMap;
use std::fs;

use super::{Served, Setup, Transport, robustness};

fn crashing() -> Served {
    Setup::with(&robustness::TABLE, "broken-json", "server-crashed").serve(Transport::Stdio)
}

fn probe(served: &Served, case: &str, flags: &[&str]) -> (i32, String) {
    let output = served.run(&[&["probe", "--save", "out", "--case", case], flags].concat());
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn saved(served: &Served) -> BTreeMap<String, String> {
    let files = fs::read_dir(served.home.path().join("out")).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap())).collect()
}

#[test]
fn an_earlier_run_outlives_all_but_a_finished_run_with_overwrite() {
    let mut served = crashing();
    assert_eq!(probe(&served, "robustness/broken-json", &[]).0, 1);
    let earlier = saved(&served);
    for (case, flags, code, text) in [
        ("conformance/ping", &[][..], 2, "add --overwrite"),
        ("conformance/ping", &["--dry-run"], 0, ""),
        ("conformance/ping", &["--dry-run", "--overwrite"], 0, ""),
        ("no-such-case", &["--overwrite"], 2, "still holds the earlier one"),
    ] {
        let (exit, said) = probe(&served, case, flags);
        assert!(exit == code && said.contains(text), "{flags:?}: {said}");
        assert_eq!(saved(&served), earlier, "{flags:?}");
    }
    let replayed = served.run(&["replay", "out/server-crashed.json", "--save", "out", "--overwrite"]);
    assert_eq!(replayed.status.code(), Some(2));
    served.words = ["--", "false"].map(str::to_owned).into();
    assert_eq!(probe(&served, "conformance/ping", &["--overwrite"]).0, 2);
    assert_eq!(saved(&served), earlier);
}

#[test]
fn overwrite_removes_the_earlier_run_and_nothing_else() {
    let (served, own) = (crashing(), ["capture-1.jsonl", "capture-2.jsonl", "server-crashed.json", "notes.md"]);
    let out = served.home.path().join("out");
    fs::create_dir(&out).unwrap();
    own.iter().for_each(|name| fs::write(out.join(name), "mine").unwrap());
    assert_eq!(probe(&served, "robustness/broken-json", &[]).0, 1);
    fs::copy(out.join("server-crashed.2.json"), out.join("KEEP.json")).unwrap();

    assert_eq!(probe(&served, "conformance/ping", &["--overwrite"]).0, 0);
    let files = saved(&served);
    assert!(own.iter().all(|name| files[*name] == "mine") && files.contains_key("KEEP.json"));
    let of_earlier = files.iter().filter(|(_, text)| text.contains("robustness/broken-json"));
    assert_eq!(Vec::from_iter(of_earlier.map(|(name, _)| name)), ["KEEP.json"]);
}
