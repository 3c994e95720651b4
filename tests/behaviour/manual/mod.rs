//! The README, `docs/` and `examples/README.md` say what is so. The marks are in `docs/testing-the-manual.md`.

#[cfg(unix)]
mod commands;
mod links;
mod page;

use page::{Mark, Page};

fn assert_none(problems: Vec<String>) {
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn every_block_of_commands_says_how_it_is_tested() {
    let mut problems = Vec::new();
    for page in Page::all() {
        for block in page.blocks() {
            if let Err(problem) = block.mark() {
                problems.push(format!("{}: {problem}; see docs/testing-the-manual.md", block.place));
            }
        }
    }
    assert_none(problems);
}

#[test]
fn a_block_needs_a_known_mark_and_a_reason_not_to_run() {
    let mark = |text: &str| Page { name: "page.md".to_owned(), text: text.to_owned() }.blocks()[0].mark();
    let block = "```console\n$ mcplint rules\n```\n";
    assert_eq!(mark(&format!("<!-- run: exits 1 -->\n{block}")), Ok(Mark::Run(vec![1])));
    assert_eq!(mark(&format!("<!-- not run: it needs a terminal -->\n{block}")), Ok(Mark::Elsewhere));
    for above in ["", "<!-- not run -->\n", "<!-- rum -->\n", "<!-- run: exits 1 0 -->\n"] {
        assert!(mark(&format!("{above}{block}")).is_err(), "{above}");
    }
    assert!(mark("<!-- run -->\n```sh\nmcplint rules\n```\n").is_err());
    assert!(mark("```text\n$ mcplint rules\n```\n").is_err());
}
