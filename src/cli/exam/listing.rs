//! `--list`.

use std::fmt::Write;

use anyhow::bail;
use serde_json::{Value, json};

use crate::cli::Exit;
use crate::cli::destination::{self, Format};
use crate::cli::output::{self, ReportArgs};
use crate::exam::Paper;
use crate::report::escape;
use crate::report::summary::BOLD;
use crate::rulebook::RuleInfo;

const VERSION: u32 = 1;

pub fn write(papers: &[Paper], args: &ReportArgs) -> anyhow::Result<Exit> {
    let listing = match args.format() {
        Format::Text => text(papers),
        Format::Json => {
            escape::json(&json!({"version": VERSION, "scenarios": Value::from_iter(papers.iter().map(entry))}))
        }
        Format::Markdown => markdown(papers),
        _ => bail!("--list has only the formats text, json and markdown; choose one with --format"),
    };
    match &args.output {
        Some(path) => destination::write(path, &listing)?,
        None => output::print(&listing)?,
    }
    Ok(Exit::Clean)
}

fn entry(paper @ Paper { scenario, revision }: &Paper) -> Value {
    json!({
        "name": paper.name(),
        "area": scenario.area.name(),
        "revision": revision,
        "task": scenario.task,
        "stdio": scenario.works_on_stdio(),
        "clauses": scenario.reaches,
        "server_faults": Vec::from_iter(scenario.shows.iter().map(|rule| <&RuleInfo>::from(*rule).name)),
    })
}

/// Each scenario once, with its revisions.
fn scenarios(papers: &[Paper]) -> impl Iterator<Item = (Paper, String)> {
    papers.chunk_by(|a, b| a.scenario.name == b.scenario.name).filter_map(|same| {
        Some((*same.first()?, Vec::from_iter(same.iter().map(|paper| paper.revision.name())).join(", ")))
    })
}

fn text(papers: &[Paper]) -> String {
    let (mut text, mut area) = (String::new(), None);
    for (Paper { scenario, .. }, revisions) in scenarios(papers) {
        if area.replace(scenario.area) != Some(scenario.area) {
            let _ = writeln!(text, "{BOLD}{}{BOLD:#}", scenario.area.name());
        }
        let _ = writeln!(text, "  {} ({revisions})\n      {}", scenario.name, scenario.task);
    }
    text
}

fn markdown(papers: &[Paper]) -> String {
    let row = |(Paper { scenario, .. }, revisions): (Paper, String)| {
        format!(
            "| {} | `{}` | {revisions} | {} |\n",
            scenario.area.name(),
            scenario.name,
            escape::markdown(scenario.task)
        )
    };
    format!(
        "| Area | Scenario | Revisions | Task |\n| --- | --- | --- | --- |\n{}",
        String::from_iter(scenarios(papers).map(row))
    )
}
