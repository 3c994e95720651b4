use std::path::{Path, PathBuf};

use anyhow::Context;
use etcetera::BaseStrategy;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Host {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
    Gemini,
}

impl Host {
    /// Those of its files that exist, for the current folder and for the user.
    pub fn files(self) -> anyhow::Result<Vec<PathBuf>> {
        let user = etcetera::base_strategy::choose_native_strategy()
            .context("cannot find your home folder; name the host's file instead")?;
        let (home, project) = (user.home_dir(), Path::new(""));
        // etcetera's configuration folder on macOS is Preferences, which these hosts do not use.
        let applications = if cfg!(target_os = "macos") { user.data_dir() } else { user.config_dir() };
        let moved = |variable| std::env::var_os(variable).map(PathBuf::from);
        let candidates = match self {
            Host::ClaudeDesktop => vec![applications.join("Claude/claude_desktop_config.json")],
            Host::ClaudeCode => {
                vec![project.join(".mcp.json"), moved("CLAUDE_CONFIG_DIR").unwrap_or(home.into()).join(".claude.json")]
            }
            Host::Cursor => vec![project.join(".cursor/mcp.json"), home.join(".cursor/mcp.json")],
            Host::Vscode => vec![
                project.join(".vscode/mcp.json"),
                project.join(".mcp.json"),
                applications.join("Code/User/mcp.json"),
            ],
            Host::Codex => vec![
                project.join(".codex/config.toml"),
                moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml"),
            ],
            Host::Gemini => vec![project.join(".gemini/settings.json"), home.join(".gemini/settings.json")],
        };
        Ok(candidates.into_iter().filter(|path| path.exists()).collect())
    }
}
