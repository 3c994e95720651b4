use std::path::{Path, PathBuf};

use anyhow::Context;
use etcetera::BaseStrategy;

const NO_HOME: &str = "cannot find your home folder; name the host's file instead";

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
        let user = etcetera::base_strategy::choose_native_strategy().context(NO_HOME)?;
        let (home, project) = (user.home_dir(), Path::new(""));
        // etcetera's configuration folder on macOS is Preferences, which these hosts do not use.
        let applications = if cfg!(target_os = "macos") { user.data_dir() } else { user.config_dir() };
        let candidates = match self {
            Host::ClaudeDesktop => {
                let packaged =
                    if cfg!(windows) { packaged_applications(&user.cache_dir(), "Claude_") } else { Vec::new() };
                let folders = packaged.into_iter().chain([applications]);
                folders.map(|folder| folder.join("Claude/claude_desktop_config.json")).collect()
            }
            Host::ClaudeCode => vec![project.join(".mcp.json"), claude_code_user_file()?],
            Host::Cursor => vec![project.join(".cursor/mcp.json"), home.join(".cursor/mcp.json")],
            Host::Vscode => vec![
                project.join(".vscode/mcp.json"),
                project.join(".mcp.json"),
                applications.join("Code/User/mcp.json"),
                moved("COPILOT_HOME").unwrap_or(home.join(".copilot")).join("mcp-config.json"),
            ],
            Host::Codex => vec![
                project.join(".codex/config.toml"),
                moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml"),
            ],
            Host::Gemini => vec![
                project.join(".gemini/settings.json"),
                moved("GEMINI_CLI_HOME").unwrap_or(home.into()).join(".gemini/settings.json"),
            ],
        };
        Ok(candidates.into_iter().filter(|path| path.exists()).collect())
    }
}

pub fn claude_code_user_file() -> anyhow::Result<PathBuf> {
    Ok(moved("CLAUDE_CONFIG_DIR").map_or_else(etcetera::home_dir, Ok).context(NO_HOME)?.join(".claude.json"))
}

fn moved(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Windows gives an application that was installed as an MSIX package its own copy of `%APPDATA%`.
fn packaged_applications(local_data: &Path, family: &str) -> Vec<PathBuf> {
    let packages = std::fs::read_dir(local_data.join("Packages")).into_iter().flatten().flatten();
    let own = packages.filter(|package| package.file_name().to_string_lossy().starts_with(family));
    own.map(|package| package.path().join("LocalCache/Roaming")).collect()
}

#[cfg(test)]
mod tests {
    use super::packaged_applications;

    #[test]
    fn a_package_is_found_whatever_its_publisher() {
        let local = tempfile::tempdir().unwrap();
        assert!(packaged_applications(local.path(), "Claude_").is_empty());
        for name in ["Claude_abc", "ClaudeTools_abc"] {
            std::fs::create_dir_all(local.path().join("Packages").join(name)).unwrap();
        }
        let expected = local.path().join("Packages/Claude_abc/LocalCache/Roaming");
        assert_eq!(packaged_applications(local.path(), "Claude_"), [expected]);
    }
}
