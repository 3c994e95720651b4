//! The program, arguments, variables and folder of a stdio server's entry.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::environment::{Environment, read_env_file};
use super::fault::Fault;
use super::launch::Launch;
use super::title;
use super::variables::{Expander, Field, with_home};
use crate::host_config::{Entry, Host};
use crate::probe::Target;
use crate::rulebook::Rule;
use crate::source::program;

/// An application that is started from the desktop finds the programs in these, whatever the shell's profile adds.
const SYSTEM_FOLDERS: [&str; 6] = ["/usr/local/bin", "/opt/homebrew/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"];
const FULL_PATH: &str = "Install it, or give its full path as `command`.";

/// `base` is the folder that the host runs in.
pub fn resolve(
    entry: &Entry,
    base: &Path,
    variables: &Environment,
    expander: &mut Expander,
    launch: &mut Launch,
) -> Result<Option<Target>, Fault> {
    let host = entry.source.host;
    let mut expand = |text: &str, field| {
        let text = expander.expand(text, field);
        if host == Some(Host::Vscode) { with_home(&text).to_string_lossy().into_owned() } else { text }
    };
    let program = expand(entry.command.as_deref().unwrap_or_default(), Field::Location);
    let arguments = Vec::from_iter(entry.args.iter().map(|word| expand(word, Field::Argument)));
    let cwd = entry.cwd.as_ref().filter(|_| !matches!(host, Some(Host::ClaudeCode | Host::ClaudeDesktop)));
    let folder = cwd.map_or(base.to_owned(), |cwd| base.join(expand(cwd, Field::Location)));
    let file = entry.raw.get("envFile").filter(|_| matches!(host, None | Some(Host::Vscode | Host::Cursor)));
    let file = file.and_then(|file| file.as_str()).map(|file| base.join(expand(file, Field::Location)));
    let named = [&program].into_iter().chain(&arguments).filter_map(|word| word.rsplit('=').next());
    expander.files.extend(named.map(|word| folder.join(word)).chain(file.clone()));
    let last_parts = arguments.iter().filter_map(|word| word.rsplit(['=', ' ', ':']).next());
    launch.values.extend(last_parts.filter(|part| !part.contains(['/', '\\'])).map(str::to_owned));

    launch.environment = variables.passed_on(host);
    if host == Some(Host::ClaudeCode) {
        launch.environment.set("CLAUDE_PROJECT_DIR", base);
    }
    let from_file = file.map_or(Ok(()), |file| add_file(&file, launch));
    add_variables(entry, expander, launch);
    from_file?;
    if !folder.is_dir() {
        let cause = format!("its folder `{}` does not exist", folder.display());
        return Err(Fault::invalid(cause, "Correct `cwd` in its entry."));
    }
    let found = find(&program, &folder, variables, launch)?;
    let has_own_path = entry.env.iter().any(|(name, _)| name == "PATH");
    let is_by_profile = !program.contains('/') && !SYSTEM_FOLDERS.iter().any(|system| found.starts_with(system));
    if cfg!(unix) && host == Some(Host::ClaudeDesktop) && is_by_profile && !has_own_path {
        let cause = format!("`{program}` is on your shell's PATH, but may not be on that of Claude Desktop");
        let cure = format!("Give `{}` as `command`.", found.display());
        launch.faults.push(Fault::new(Rule::CommandNotFound, cause, cure).doubtful_if(true));
    }
    launch.folder = Some(folder);
    Ok(Some(Target::Command([found.into()].into_iter().chain(arguments.into_iter().map(OsString::from)).collect())))
}

fn add_file(file: &Path, launch: &mut Launch) -> Result<(), Fault> {
    let unreadable = |error| {
        let cause = format!("cannot read its `envFile` `{}` ({error})", file.display());
        Fault::invalid(cause, "Create the file, or correct its path.")
    };
    for (name, value) in read_env_file(file).map_err(unreadable)? {
        launch.environment.set(name, &value);
        launch.values.push(value);
    }
    Ok(())
}

fn add_variables(entry: &Entry, expander: &mut Expander, launch: &mut Launch) {
    let forwarded = entry.raw.get("env_vars").and_then(|names| names.as_array());
    for name in forwarded.into_iter().flatten().filter_map(|name| name.as_str().or(name["name"].as_str())) {
        expander
            .variable(name, Field::Variable(name))
            .into_iter()
            .for_each(|value| launch.environment.set(name, value));
    }
    for (name, value) in &entry.env {
        if entry.raw.get("env").is_some_and(|all| all.get(name).is_some_and(|value| value.is_null())) {
            launch.environment.remove(name);
            continue;
        }
        let mut value = expander.expand(value, Field::Variable(name));
        launch.values.push(value.clone());
        // VS Code adds to its PATH, where the others replace theirs.
        if launch.host == Some(Host::Vscode)
            && name.eq_ignore_ascii_case("PATH")
            && let Some(own) = launch.environment.get(name)
        {
            value = [own, value].join(if cfg!(windows) { ";" } else { ":" });
        }
        launch.environment.set(name, value);
    }
}

/// Looks on the server's own PATH, as starting it does.
fn find(program: &str, folder: &Path, variables: &Environment, launch: &Launch) -> Result<PathBuf, Fault> {
    let search = |program: &str, environment: &Environment| {
        let path = environment.get("PATH").unwrap_or_else(|| "/usr/bin:/bin".to_owned());
        program::find(program.as_ref(), path.as_ref(), folder)
    };
    if let Some(found) = search(program, &launch.environment) {
        return Ok(folder.join(found));
    }
    // What follows the first word may be a secret.
    let (first, host) = (program.split(' ').next().unwrap_or_default(), title(launch.host));
    let is_path = first.contains(['/', '\\']);
    let (cause, cure) = if first != program && (!is_path || search(first, &launch.environment).is_some()) {
        let cause = format!("its `command` holds arguments after `{first}`, and no shell splits them");
        (cause, "Give each argument as an item of its own.".to_owned())
    } else if first.contains("://") {
        ("its `command` is a URL".to_owned(), "Give it as the `url` of a remote server's entry.".to_owned())
    } else if first.starts_with('~') {
        (format!("{host} does not replace the `~` in `{first}`"), "Give the full path as `command`.".to_owned())
    } else if is_path && folder.join(program).exists() {
        let cure = "Make it executable, or give its interpreter as `command` and the file in `args`.";
        (format!("`{program}` is not a program that may be run"), cure.to_owned())
    } else if is_path {
        let rest = if first == program { "" } else { " …" };
        let path = PathBuf::from_iter(folder.join(first).components());
        (format!("`{}{rest}` does not exist", path.display()), FULL_PATH.to_owned())
    } else if let Some(elsewhere) = search(program, variables) {
        let cure = format!("Add its folder to that PATH, or give `{}` as `command`.", elsewhere.display());
        (format!("`{program}` is not on the PATH that its entry sets"), cure)
    } else {
        (format!("`{program}` is not on the PATH of {host}"), FULL_PATH.to_owned())
    };
    Err(Fault::new(Rule::CommandNotFound, cause, cure))
}
