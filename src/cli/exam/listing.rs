//! `--list`.

use std::fmt::Write;

use anyhow::bail;
use serde_json::{Value, json};

use crate::cli::Exit;
use crate::cli::destination::{self, Format};
use crate::cli::output::ReportArgs;
use crate::exam::ScenarioCase;
use crate::report::escape;
use crate::report::summary::BOLD;
use crate::rulebook::RuleInfo;

const VERSION: u32 = 1;

pub fn write(cases: &[ScenarioCase], args: &ReportArgs) -> anyhow::Result<Exit> {
    let listing = match args.format() {
        Format::Text => text(cases),
        Format::Json => {
            escape::json(&json!({"version": VERSION, "scenarios": Value::from_iter(cases.iter().map(entry))}))
        }
        Format::Markdown => markdown(cases),
        _ => bail!("--list has only the formats text, json and markdown; choose one with --format"),
    };
    destination::write_or_print(args.output.as_deref(), &listing)?;
    Ok(Exit::Clean)
}

fn entry(case @ ScenarioCase { scenario, revision }: &ScenarioCase) -> Value {
    json!({
        "name": case.name(),
        "area": scenario.area.to_string(),
        "revision": revision,
        "task": scenario.task,
        "stdio": scenario.works_on_stdio(),
        "clauses": scenario.clauses,
        "server_faults": Vec::from_iter(scenario.server_faults.iter().map(|rule| <&RuleInfo>::from(*rule).name)),
    })
}

/// Each scenario once, with its revisions.
fn scenarios(cases: &[ScenarioCase]) -> impl Iterator<Item = (ScenarioCase, String)> {
    cases.chunk_by(|a, b| a.scenario.name == b.scenario.name).filter_map(|same| {
        Some((*same.first()?, Vec::from_iter(same.iter().map(|case| case.revision.name())).join(", ")))
    })
}

fn text(cases: &[ScenarioCase]) -> String {
    let (mut text, mut area) = (String::new(), None);
    for (ScenarioCase { scenario, .. }, revisions) in scenarios(cases) {
        if area.replace(scenario.area) != Some(scenario.area) {
            let _ = writeln!(text, "{BOLD}{}{BOLD:#}", scenario.area);
        }
        let _ = writeln!(text, "  {} ({revisions})\n      {}", scenario.name, scenario.task);
    }
    text
}

fn markdown(cases: &[ScenarioCase]) -> String {
    let row = |(ScenarioCase { scenario, .. }, revisions): (ScenarioCase, String)| {
        format!("| {} | `{}` | {revisions} | {} |\n", scenario.area, scenario.name, escape::markdown(scenario.task))
    };
    format!(
        "| Area | Scenario | Revisions | Task |\n| --- | --- | --- | --- |\n{}",
        String::from_iter(scenarios(cases).map(row))
    )
}
