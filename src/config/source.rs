//! A file that the user wrote, and complaints about it that say where.

use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::words::unknown;

/// Of each of these formats.
pub const VERSION: u32 = 1;
/// A larger file of settings, house rules or a baseline is refused.
const MAX_BYTES: u64 = 16 * 1024 * 1024;

pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    /// `if_missing` is the user's next step.
    pub fn read(path: &Path, if_missing: &str) -> anyhow::Result<Source> {
        let (name, mut text) = (path.display(), String::new());
        let read = File::open(path).and_then(|file| {
            let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
            decoded.take(MAX_BYTES).read_to_string(&mut text)
        });
        match read.map_err(|error| (error.kind(), error)) {
            Err((ErrorKind::NotFound, _)) => bail!("{name} does not exist; {if_missing}"),
            Err((ErrorKind::InvalidData, _)) => bail!("{name} is not UTF-8 text; save it as UTF-8"),
            Err((_, error)) => bail!("cannot read {name}: {error}; {if_missing}"),
            Ok(_) if text.contains('\0') => {
                bail!("{name} is binary, or UTF-16 without a byte order mark; save it as UTF-8")
            }
            Ok(bytes) if bytes as u64 == MAX_BYTES => {
                bail!("{name} holds {} MiB or more; check that it is the right file", MAX_BYTES >> 20)
            }
            Ok(_) => Ok(Source { path: path.to_owned(), text }),
        }
    }

    /// Reads the text as TOML, once it is known not to be of a later version.
    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<Spanned<u32>>,
        }
        match self.parse_any_version::<Versioned>()?.version {
            Some(version) if *version.get_ref() != VERSION => {
                Err(self.error_in(&version, other_version(*version.get_ref())))
            }
            _ => self.parse_any_version(),
        }
    }

    pub fn error_in<T>(&self, about: &Spanned<T>, problem: impl Display) -> anyhow::Error {
        self.error_at(about.span().start, problem)
    }

    /// A path that the file names, which counts from its folder.
    pub fn beside(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    fn parse_any_version<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let rest = self.text.get(offset..).unwrap_or_default();
            let hint = match error.message() {
                _ if rest.starts_with(['“', '”', '‘', '’']) => "; use straight quotes",
                _ if self.text.starts_with("```") => "; remove the Markdown fence around the text",
                _ if rest.starts_with('\u{a0}') => "; replace the no-break space with an ordinary one",
                "invalid type: map, expected a sequence" => "; double the brackets, as in [[exception]] or [[rule]]",
                problem if problem.contains("escape") => "; put text with backslashes in 'single quotes'",
                _ => "",
            };
            self.error_at(offset, reworded(error.message()) + hint)
        })
    }

    fn error_at(&self, offset: usize, problem: impl Display) -> anyhow::Error {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        anyhow!("{}:{line}:{column}: {problem}", self.path.display())
    }
}

pub fn other_version(version: u32) -> String {
    format!("it is in version {version} of its format, and this mcplint reads version {VERSION}; upgrade mcplint")
}

/// Serde names an unknown key and then the known ones, each in backticks.
fn reworded(problem: &str) -> String {
    match problem.strip_prefix("unknown field `").and_then(|rest| rest.rsplit_once("`, expected ")) {
        Some((key, known)) => unknown("key", key, &Vec::from_iter(known.split('`').skip(1).step_by(2))),
        None => problem
            .replace("missing field", "this table lacks the key")
            .replace("expected u32", "expected a whole number")
            .replace("nonzero u32", "whole number above 0")
            .replace("nonzero usize", "whole number above 0"),
    }
}
