//! The variables that a host has, and those of them that it passes on to a server.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

use crate::host_config::{Host, json_at};
use crate::probe::inherited_environment;
use crate::syntax::json::unquoted;

const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;
/// What Codex passes on beside the list of the official SDKs.
const ALSO_FROM_CODEX: [&str; 5] = ["LANG", "LC_ALL", "TMPDIR", "TMP", "TZ"];
/// Gemini CLI withholds a variable that has one of these in its name.
const WITHHELD_BY_GEMINI: &str = "TOKEN SECRET PASSWORD PASSWD KEY AUTH CREDENTIAL CREDS PRIVATE CERT";
/// It also withholds those of these names.
const NAMED_BY_GEMINI: [&str; 5] = ["DATABASE_URL", "DB_URI", "CONNECTION_STRING", "CLIENT_ID", "GOOGLE_CLOUD_PROJECT"];

#[derive(Clone, Default)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// Our own variables, and those that the host reads from its files when it is started in `folder`.
    pub fn of_host(host: Option<Host>, folder: &Path) -> Environment {
        let mut environment = Environment::default();
        std::env::vars_os().for_each(|(name, value)| environment.set(name, value));
        // This one is for mcplint's own login.
        environment.remove("MCPLINT_CLIENT_SECRET");
        let Some((host, user_folder)) = host.and_then(|host| Some((host, host.user_folder().ok()?))) else {
            return environment;
        };
        match host {
            Host::ClaudeCode => {
                let project = [".claude/settings.json", ".claude/settings.local.json"].map(|name| folder.join(name));
                for path in [user_folder.join("settings.json")].iter().chain(&project) {
                    for (name, value) in json_at(path)["env"].as_object().into_iter().flatten() {
                        environment.set(name, unquoted(value));
                    }
                }
            }
            Host::Gemini | Host::Qwen => {
                let (own, home) = (format!(".{}/.env", host.name()), user_folder.parent());
                let mut files = folder.ancestors().chain(home).flat_map(|above| [above.join(&own), above.join(".env")]);
                files.find(|file| file.is_file()).iter().for_each(|file| environment.fill_from(file));
            }
            Host::Codex => environment.fill_from(&user_folder.join(".env")),
            _ => {}
        }
        environment
    }

    /// The variables that the host gives a server whose entry names none.
    pub fn passed_on(&self, host: Option<Host>) -> Environment {
        let usual = inherited_environment();
        let is_usual = |name: &str| usual.iter().any(|(usual, _)| usual == name);
        let is_passed = |name: &str| match host {
            Some(Host::ClaudeDesktop) => is_usual(name),
            Some(Host::Codex) => is_usual(name) || ALSO_FROM_CODEX.contains(&name),
            Some(Host::Gemini) => {
                let name = name.to_ascii_uppercase();
                !WITHHELD_BY_GEMINI.split(' ').any(|word| name.contains(word)) && !NAMED_BY_GEMINI.contains(&&*name)
            }
            _ => true,
        };
        let mut passed = self.clone();
        passed.0.retain(|name, _| is_passed(&name.to_string_lossy()));
        passed
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(&key(name.into())).map(|value| value.to_string_lossy().into_owned())
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(key(name.into()), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(&key(name.into()));
    }

    /// Adds the variables of a `.env` file, if there is one, that are not set yet.
    pub fn fill_from(&mut self, file: &Path) {
        for (name, value) in read_env_file(file).unwrap_or_default() {
            self.0.entry(key(name.into())).or_insert(value.into());
        }
    }

    pub fn pairs(&self) -> Vec<(OsString, OsString)> {
        self.0.clone().into_iter().collect()
    }

    pub fn texts(&self) -> Vec<(String, String)> {
        self.0.iter().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into())).collect()
    }
}

/// Windows ignores the letter case of a variable's name.
fn key(name: OsString) -> OsString {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name }
}

pub fn read_text(path: &Path) -> io::Result<String> {
    // Opening a pipe would wait for a writer.
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is not a plain file of at most {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    DecodeReaderBytes::new(File::open(path)?).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// Reads lines of `NAME=VALUE`. Unlike the crates for such files, hosts substitute nothing and skip a wrong line.
pub fn read_env_file(path: &Path) -> io::Result<Vec<(String, String)>> {
    let (text, mut variables) = (read_text(path)?.replace("\r\n", "\n").replace('\r', "\n"), Vec::new());
    let mut rest = text.as_str();
    while !rest.is_empty() {
        let (start, line) = (rest, rest.split('\n').next().unwrap_or_default());
        rest = start.get(line.len() + 1..).unwrap_or_default();
        let Some((name, value)) = line.split_once('=').filter(|_| !line.trim_start().starts_with('#')) else {
            continue;
        };
        let (name, value) = (name.trim().trim_start_matches("export ").trim_start(), value.trim_start());
        let onwards = &start[line.len() - value.len()..];
        let quote = value.chars().next().filter(|first| "\"'`".contains(*first));
        let value = match quote.and_then(|quote| onwards[1..].split_once(quote)) {
            Some((quoted, after)) => {
                rest = after.split_once('\n').unwrap_or_default().1;
                if quote == Some('"') { quoted.replace("\\n", "\n") } else { quoted.to_owned() }
            }
            None => value.split('#').next().unwrap_or_default().trim_end().to_owned(),
        };
        variables.extend((!name.is_empty()).then(|| (name.to_owned(), value)));
    }
    Ok(variables)
}
