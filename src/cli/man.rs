use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::builder::Resettable;
use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::output::{print_stderr, shown};
use super::{Cli, Exit};
use crate::atomic_file::AtomicFile;

/// Write the man pages, one for mcplint and one for each subcommand
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcplint man ~/.local/share/man/man1")]
pub struct Args {
    /// Where to put them; it is created if it does not exist
    folder: PathBuf,
}

pub fn run(Args { folder }: &Args) -> anyhow::Result<Exit> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    fs::create_dir_all(folder)
        .and_then(|()| root.get_subcommands().chain([&root]).try_for_each(|command| write_page(command, folder)))
        .with_context(|| format!("cannot write to {} (name a folder that you can write to)", shown(folder)))?;
    print_stderr(&format!("The man pages are in {}\n", shown(folder)));
    Ok(Exit::Clean)
}

fn write_page(command: &Command, folder: &Path) -> io::Result<()> {
    // clap_mangen's own synopsis leaves out the `--` before a program.
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let man = Man::new(command.clone().override_usage(usage).after_help(Resettable::Reset));
    let man = man.source(concat!("mcplint ", env!("CARGO_PKG_VERSION")));
    let mut page = AtomicFile::create(&folder.join(man.get_filename()))?;
    man.render(&mut page)?;
    page.write_all(closing_sections(command).to_roff().as_bytes())?;
    page.commit()
}

/// What follows the flags in `--help`. clap_mangen would run its lines together.
fn closing_sections(command: &Command) -> Roff {
    let mut roff = Roff::new();
    for line in command.get_after_help().map(ToString::to_string).unwrap_or_default().lines() {
        match line.strip_suffix(':').filter(|_| !line.starts_with(' ')) {
            Some(heading) => roff.control("SH", [heading.to_uppercase().as_str()]).control("nf", []),
            None => roff.text([roman(line.strip_prefix("  ").unwrap_or(line))]),
        };
    }
    roff
}
