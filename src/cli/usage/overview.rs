//! The list of subcommands in `mcplint --help`, grouped by job. clap can list them only under one heading.

use std::fmt::Write;

use clap::Command;

use crate::cli::output;
use crate::report::prose;

const GROUPS: [(&str, &[&str]); 8] = [
    ("Start here", &["demo", "doctor", "lint"]),
    ("Watch real traffic", &["attach", "detach", "watch", "proxy", "wrap", "run"]),
    ("Test a server", &["call", "probe", "replay"]),
    ("Test a client or a coding agent", &["exam", "bench"]),
    ("Compare and convert", &["lock", "diff", "migrate", "export"]),
    ("Look up rules", &["rules", "explain"]),
    ("Set up", &["init", "completions", "man"]),
    ("Started by hosts, not by hand", &["bridge"]),
];

/// Returns `root` with a help that has the groups.
pub fn grouped(root: Command) -> Command {
    let (heading, literal) = (*root.get_styles().get_header(), *root.get_styles().get_literal());
    let column = root.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or_default();
    let room = output::text_width().saturating_sub(column + 4);
    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (job, names) in GROUPS {
        let _ = writeln!(template, "\n{heading}{job}:{heading:#}");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let mut name = command.get_name();
            for part in prose::wrap(&about, room, room) {
                let _ = writeln!(template, "  {literal}{name:column$}{literal:#}  {}", part.trim_end());
                name = "";
            }
        }
    }
    template += "\n`mcplint COMMAND --help` shows a command's flags and examples.\n";
    let _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    root.help_template(template)
}
