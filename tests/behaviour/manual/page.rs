//! A page of the manual, and the blocks of commands in it.

use std::path::Path;

use walkdir::WalkDir;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Page {
    /// Its path in the repository.
    pub name: String,
    pub text: String,
}

pub struct Block {
    pub place: String,
    language: String,
    line_above: String,
    /// Each command, and the output that is shown for it.
    pub steps: Vec<(String, String)>,
}

#[derive(Debug, PartialEq)]
pub enum Mark {
    /// With each command's exit code.
    Run(Vec<i32>),
    /// The SDK checks run it, or it says why nothing does.
    Elsewhere,
}

impl Page {
    pub fn all() -> Vec<Page> {
        let walk = |top| WalkDir::new(Path::new(ROOT).join(top)).max_depth(2).sort_by_file_name();
        let files = ["README.md", "CONTRIBUTING.md", "docs", "examples"]
            .into_iter()
            .flat_map(walk)
            .map(|file| file.unwrap().into_path());
        files.filter(|path| path.extension() == Some("md".as_ref())).map(|path| Page::read(&path)).collect()
    }

    pub fn read(path: &Path) -> Page {
        let name = path.strip_prefix(ROOT).unwrap().to_string_lossy().replace('\\', "/");
        Page { name, text: std::fs::read_to_string(path).unwrap() }
    }

    /// The lines outside fences.
    pub fn prose(&self) -> impl Iterator<Item = &str> {
        let mut is_fenced = false;
        self.text.lines().filter(move |line| {
            is_fenced ^= line.trim_start().starts_with("```");
            !is_fenced
        })
    }

    /// Those that hold commands, whatever language they claim.
    pub fn blocks(&self) -> Vec<Block> {
        let (mut blocks, mut above) = (Vec::new(), "");
        let mut lines = (1..).zip(self.text.lines().map(str::trim_end));
        while let Some((number, line)) = lines.next() {
            if let Some((indent, language)) = line.split_once("```").filter(|(indent, _)| indent.trim().is_empty()) {
                let body = lines.by_ref().map(|(_, line)| line.strip_prefix(indent).unwrap_or(line));
                let steps = steps(body.take_while(|line| *line != "```"));
                if !steps.is_empty() || ["console", "sh", "bash", "shell"].contains(&language) {
                    let place = format!("{}:{number}", self.name);
                    blocks.push(Block { place, language: language.into(), line_above: above.trim().into(), steps });
                }
            }
            above = line;
        }
        blocks
    }
}

fn steps<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<(String, String)> {
    let mut steps: Vec<(String, String)> = Vec::new();
    for line in lines {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some(command), _) => steps.push((command.to_owned(), String::new())),
            (None, Some((command, _))) if command.ends_with('\\') => *command += &format!("\n{line}"),
            (None, Some((_, output))) => *output += &format!("{line}\n"),
            (None, None) => {}
        }
    }
    steps
}

impl Block {
    pub fn mark(&self) -> Result<Mark, &'static str> {
        if self.language != "console" || self.steps.is_empty() {
            return Err("commands go in a `console` block, each after `$ `");
        }
        let comment = self.line_above.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->"));
        let comment = comment.ok_or("the line above it has no mark")?;
        match comment.split_once(": ").unwrap_or((comment, "")) {
            ("run", exits) => self.exit_codes(exits).map(Mark::Run),
            ("run with the SDKs", exits) => self.exit_codes(exits).map(|_| Mark::Elsewhere),
            ("not run", reason) if !reason.trim().is_empty() => Ok(Mark::Elsewhere),
            _ => Err("its mark is not `run`, `run with the SDKs` or `not run: REASON`"),
        }
    }

    fn exit_codes(&self, exits: &str) -> Result<Vec<i32>, &'static str> {
        if exits.is_empty() {
            return Ok(vec![0; self.steps.len()]);
        }
        let codes =
            exits.strip_prefix("exits ").and_then(|codes| codes.split(' ').map(|code| code.parse().ok()).collect());
        codes.filter(|codes: &Vec<i32>| codes.len() == self.steps.len()).ok_or("`exits` takes a code for each command")
    }
}
