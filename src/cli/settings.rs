//! Finds and holds the configuration. There is one for the process, as there is one rule book.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::config::{self, Config};

/// When set, no file is looked for; `--config` still names one.
const NO_SEARCH: &str = "MCPLINT_NO_CONFIG";
pub const HEADING: &str = "Configuration";

static LOADED: OnceLock<Config> = OnceLock::new();

#[derive(Clone, clap::Args)]
pub struct ConfigArgs {
    /// Read the settings from this file [default: the nearest mcplint.toml, here or above]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    config: Option<PathBuf>,
    /// Do not look for mcplint.toml [env: MCPLINT_NO_CONFIG]
    #[arg(long, conflicts_with = "config", help_heading = HEADING)]
    no_config: bool,
}

impl ConfigArgs {
    pub fn load(&self) -> anyhow::Result<&'static Config> {
        self.load_with(&[])
    }

    fn load_with(&self, house_rules: &[PathBuf]) -> anyhow::Result<&'static Config> {
        if let Some(config) = current() {
            return Ok(config);
        }
        let searches = !self.no_config && std::env::var_os(NO_SEARCH).is_none_or(|value| value.is_empty());
        let found = || std::env::current_dir().ok().filter(|_| searches).and_then(|folder| config::find(&folder));
        let path = self.config.clone().or_else(found);
        path.iter().for_each(|path| tracing::info!("settings from {}", path.display()));
        let config = config::load(path.as_deref(), house_rules)?;
        Ok(LOADED.get_or_init(|| config))
    }
}

/// For the subcommands that apply or show rules.
#[derive(Clone, clap::Args)]
pub struct RulebookArgs {
    #[command(flatten)]
    config: ConfigArgs,
    /// Add the house rules in this file (repeatable)
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    house_rules: Vec<PathBuf>,
}

impl RulebookArgs {
    pub fn load(&self) -> anyhow::Result<&'static Config> {
        self.config.load_with(&self.house_rules)
    }
}

/// `None` until a subcommand has loaded it.
pub fn current() -> Option<&'static Config> {
    LOADED.get()
}
