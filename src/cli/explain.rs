use anyhow::anyhow;

use super::settings::RulebookArgs;
use super::{Exit, output};
use crate::report::explanation;
use crate::rulebook::{self, RuleInfo};
use crate::syntax::text::{nearest, quote};

const SUGGESTED: usize = 8;

/// Explain a rule, with its reason, its fix and examples
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcplint explain progress-not-increasing")]
pub struct Args {
    /// The name in a finding, or one that `mcplint rules` lists
    rule: String,
    #[command(flatten)]
    rulebook: RulebookArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.rulebook.load()?;
    let name = args.rule.trim().to_lowercase().replace('_', "-");
    let rule = RuleInfo::named(&name).ok_or_else(|| unknown(&name))?;
    output::print(&explanation::render(rule, output::text_width()))?;
    Ok(Exit::Clean)
}

fn unknown(name: &str) -> anyhow::Error {
    let names = rulebook::all().map(|rule| rule.name);
    let has_every_word = |known: &&str| !name.is_empty() && name.split(['-', ' ']).all(|word| known.contains(word));
    let similar: Vec<&str> = match nearest(name, names.clone()) {
        Some(known) => vec![known],
        None => names.filter(has_every_word).take(SUGGESTED).collect(),
    };
    let problem = format!("there is no rule named {}", quote(name));
    match similar[..] {
        [] => anyhow!("{problem}; `mcplint rules` lists them all"),
        [only] => anyhow!("{problem}; did you mean `{only}`?"),
        _ => anyhow!("{problem}; did you mean one of these?\n  {}", similar.join("\n  ")),
    }
}
