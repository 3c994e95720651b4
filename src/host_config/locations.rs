//! The hosts, and where each looks for its files when it is started in the current folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::ValueEnum;
use etcetera::BaseStrategy;

use super::file::json_at;
use super::git;
use super::source::{Scope, Source};
use crate::capture::folder::paths_in;

const NO_HOME: &str = "cannot find your home folder; name the host's file instead";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Host {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
    Gemini,
    Opencode,
    Copilot,
    Qwen,
}

impl Host {
    pub const ALL: [Host; 9] = {
        use Host::*;
        [ClaudeDesktop, ClaudeCode, Cursor, Vscode, Codex, Gemini, Opencode, Copilot, Qwen]
    };

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(word: &str) -> Option<Host> {
        Host::from_str(word, true).ok()
    }

    /// Those of its files that exist. The one that outranks the others comes first.
    pub fn sources(self) -> anyhow::Result<Vec<Source>> {
        let base = etcetera::base_strategy::choose_native_strategy().context(NO_HOME)?;
        let (home, own) = (base.home_dir(), self.user_folder()?);
        let current = std::env::current_dir().context("cannot find the current folder")?;
        let source = |scope, folder: &Path, path: PathBuf| Source {
            path: path.strip_prefix(&current).map(Path::to_owned).unwrap_or(path),
            host: Some(self),
            scope,
            folder: folder.to_owned(),
            is_elsewhere: false,
        };
        let user = |folder: &Path, names: &[&str]| {
            Vec::from_iter(names.iter().map(|name| source(Scope::User, &current, folder.join(name))))
        };
        let project = |folders: &[&Path], names: &[&str]| {
            let files = folders.iter().flat_map(|folder| names.iter().map(move |name| (*folder, folder.join(name))));
            Vec::from_iter(files.map(|(folder, path)| source(Scope::Project, folder, path)))
        };
        let (all, top) = (Vec::from_iter(current.ancestors()), git::top_of(&current));
        let repository = Vec::from_iter(current.ancestors().filter(|above| above.starts_with(top.unwrap_or(&current))));
        let upwards = if top.is_some() { &repository } else { &all };
        // An editor has one folder open, and that is taken to be the nearest with such a file.
        let nearest = |names: &[&str]| {
            let mut folders = upwards.iter().copied().take_while(|above| *above == current || !is_same(above, home));
            project(folders.find(|above| names.iter().any(|name| above.join(name).exists())).as_slice(), names)
        };
        let here_only = |names: &[&str]| {
            let marked = |found: Source| Source { is_elsewhere: found.folder != current, ..found };
            Vec::from_iter(nearest(names).into_iter().map(marked))
        };
        let extensions = || {
            let manifest = format!("{}-extension.json", self.name());
            let of = |folder: PathBuf| source(Scope::Extension, &folder, folder.join(&manifest));
            Vec::from_iter(extension_folders(self, &own).into_iter().map(of))
        };
        // etcetera's configuration folder on macOS is Preferences, which these hosts do not use.
        let applications = if cfg!(target_os = "macos") { base.data_dir() } else { base.config_dir() };
        let groups = match self {
            Host::ClaudeDesktop => {
                let packaged =
                    if cfg!(windows) { packaged_applications(&base.cache_dir(), "Claude_") } else { Vec::new() };
                let folders = packaged.into_iter().chain([applications]);
                folders.map(|folder| user(&folder, &["Claude/claude_desktop_config.json"])).collect()
            }
            Host::ClaudeCode => {
                vec![project(&all, &[".mcp.json"]), vec![source(Scope::User, &current, claude_code_user_file()?)]]
            }
            Host::Cursor => vec![nearest(&[".cursor/mcp.json"]), user(&own, &["mcp.json"])],
            Host::Vscode => vec![
                nearest(&[".vscode/mcp.json", ".mcp.json"]),
                user(&applications, &["Code/User/mcp.json"]),
                user(&own, &["mcp-config.json"]),
            ],
            Host::Codex => vec![project(&repository, &[".codex/config.toml"]), user(&own, &["config.toml"])],
            Host::Gemini => vec![here_only(&[".gemini/settings.json"]), user(&own, &["settings.json"]), extensions()],
            Host::Qwen => {
                vec![here_only(&[".qwen/settings.json", ".mcp.json"]), user(&own, &["settings.json"]), extensions()]
            }
            // Its manual has the project outrank the user, but 1.0.102 starts the user's server.
            Host::Copilot => {
                vec![user(&own, &["mcp-config.json"]), project(&repository, &[".mcp.json", ".github/mcp.json"])]
            }
            Host::Opencode => {
                let (names, nested) =
                    (["opencode.jsonc", "opencode.json"], [".opencode/opencode.jsonc", ".opencode/opencode.json"]);
                vec![
                    moved("OPENCODE_CONFIG_DIR").map(|folder| user(&folder, &names)).unwrap_or_default(),
                    user(home, &nested),
                    // Of these folders, the outer ones outrank the inner.
                    project(&Vec::from_iter(upwards.iter().rev().copied()), &nested),
                    project(upwards, &names),
                    Vec::from_iter(moved("OPENCODE_CONFIG").map(|path| source(Scope::User, &current, path))),
                    user(&own, &["opencode.jsonc", "opencode.json", "config.json"]),
                ]
            }
        };
        let mut found = Vec::from_iter(groups.into_iter().flatten().filter(|source| source.path.exists()));
        // In the home folder, the user's file is also where a project's would be.
        let users = Vec::from_iter(found.iter().filter(|source| source.scope == Scope::User).map(Source::real_path));
        let mut seen = BTreeSet::new();
        found.retain(|source| {
            (source.scope == Scope::User || !users.contains(&source.real_path())) && seen.insert(source.real_path())
        });
        Ok(found)
    }

    /// Where it keeps the user's settings.
    pub fn user_folder(self) -> anyhow::Result<PathBuf> {
        let home = etcetera::home_dir().context(NO_HOME)?;
        let or_home = |variable, usual| moved(variable).unwrap_or(home.join(usual));
        Ok(match self {
            Host::ClaudeCode | Host::ClaudeDesktop => or_home("CLAUDE_CONFIG_DIR", ".claude"),
            Host::Cursor => home.join(".cursor"),
            Host::Vscode | Host::Copilot => or_home("COPILOT_HOME", ".copilot"),
            Host::Codex => or_home("CODEX_HOME", ".codex"),
            Host::Gemini => or_home("GEMINI_CLI_HOME", "").join(".gemini"),
            Host::Opencode => or_home("XDG_CONFIG_HOME", ".config").join("opencode"),
            Host::Qwen => or_home("QWEN_HOME", ".qwen"),
        })
    }
}

pub fn claude_code_user_file() -> anyhow::Result<PathBuf> {
    Ok(moved("CLAUDE_CONFIG_DIR").map_or_else(etcetera::home_dir, Ok).context(NO_HOME)?.join(".claude.json"))
}

/// The name under which Claude Code files the current folder's project: the main working tree, without links.
pub fn claude_code_project() -> Option<String> {
    let folder = git::main_tree(&std::env::current_dir().ok()?)?;
    let folder = folder.to_string_lossy();
    Some(if cfg!(windows) { folder.trim_start_matches(r"\\?\").replace('\\', "/") } else { folder.into() })
}

/// The file in which Gemini CLI or Qwen Code notes how an extension was installed.
pub fn install_note(host: Host, extension: &Path) -> PathBuf {
    extension.join(format!(".{}-extension-install.json", host.name()))
}

/// A linked extension stays in its author's folder.
fn extension_folders(host: Host, user_folder: &Path) -> BTreeSet<PathBuf> {
    let followed = |folder: PathBuf| {
        let note = json_at(&install_note(host, &folder));
        note["source"].as_str().filter(|_| note["type"] == "link").map_or(folder, PathBuf::from)
    };
    paths_in(&user_folder.join("extensions")).map(followed).collect()
}

fn is_same(one: &Path, other: &Path) -> bool {
    same_file::is_same_file(one, other).unwrap_or(false)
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
