//! The path by which a host starts `mcplint`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::atomic_file;
use crate::capture::folder;

/// How the folders begin in which npx, pnpm, Yarn, Bun and uv keep a package that they run without installing it.
const CACHES: [&str; 7] = ["_npx", "dlx", "xfs-", "bunx-", "archive-v", "environments-v", "builds-v"];

/// The `mcplint` that a host is told to start.
pub struct Executable {
    pub path: String,
    /// The running file, if that is in a cache. `path` is then that of a copy.
    pub cached: Option<PathBuf>,
}

impl Executable {
    pub fn own() -> anyhow::Result<Executable> {
        let mut path = own_path()?;
        let cached = is_cached(&path).then(|| path.clone());
        if cached.is_some() {
            path = path_of_copy()?;
        }
        let path = path.into_os_string().into_string().ok();
        Ok(Executable { path: path.context("the path of mcplint is not UTF-8; move it to another folder")?, cached })
    }

    /// Makes the copy, or brings it up to date.
    pub fn keep(&self) -> anyhow::Result<()> {
        let Some(cached) = &self.cached else { return Ok(()) };
        let copy = || -> std::io::Result<()> {
            let bytes = fs::read(cached)?;
            if fs::read(&self.path).is_ok_and(|kept| kept == bytes) {
                return Ok(());
            }
            let draft = folder::stage(self.path.as_ref(), &bytes)?;
            draft.as_file().set_permissions(cached.metadata()?.permissions())?;
            atomic_file::persist(draft, self.path.as_ref())
        };
        copy().with_context(|| format!("cannot copy mcplint to {} (quit the hosts that run it)", self.path))
    }
}

fn path_of_copy() -> anyhow::Result<PathBuf> {
    Ok(std::path::absolute(folder::home()?.join("bin").join(format!("mcplint{}", std::env::consts::EXE_SUFFIX)))?)
}

/// Returns true for a path that an installed `mcplint` should replace: one in a cache, or that of the copy from there.
pub fn is_provisional(command: &str) -> bool {
    is_cached(command.as_ref()) || path_of_copy().is_ok_and(|copy| copy == Path::new(command))
}

/// Returns true if the file is in a package runner's cache, which may be emptied at any time.
fn is_cached(path: &Path) -> bool {
    [path.to_owned(), path.canonicalize().unwrap_or_default()].iter().any(|path| {
        let names = Vec::from_iter(path.iter().map(|name| name.to_string_lossy().to_lowercase()));
        let has = |is_wanted: &dyn Fn(&str) -> bool| names.iter().any(|name| is_wanted(name));
        has(&|name| CACHES.iter().any(|start| name.starts_with(start)))
            || has(&|name| matches!(name, "pipx" | "pre-commit")) && has(&|name| name.contains("cache"))
    })
}

/// A full path, since a host launched from the desktop does not have the shell's `PATH`. Links stay in it: a package
/// manager points them at each new version, and removes the old one.
fn own_path() -> anyhow::Result<PathBuf> {
    let running = std::env::current_exe().context("cannot find the path of mcplint itself")?;
    let real = running.canonicalize().unwrap_or(running.clone());
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = called.file_name().filter(|_| is_mcplint(&called.to_string_lossy())).or(running.file_name());
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&search_path).map(|folder| folder.join(name.unwrap_or_default()));
    let named = (called.components().count() > 1).then(|| called.clone());
    let mut candidates = named.into_iter().chain(on_path).filter_map(|path| std::path::absolute(path).ok());
    let is_link = |path: &PathBuf| *path != real && path.canonicalize().is_ok_and(|target| target == real);
    Ok(candidates.find(|path| is_mcplint(&path.to_string_lossy()) && is_link(path)).unwrap_or(running))
}

/// A package's program may have the package's name.
pub fn is_mcplint(command: &str) -> bool {
    let name = command.rsplit(['/', '\\']).next().unwrap_or_default().to_lowercase();
    name.starts_with("mcplint") || name.starts_with(env!("CARGO_PKG_NAME"))
}

/// Returns true for a full path at which there is nothing to run.
pub fn is_gone(command: &str) -> bool {
    let path = Path::new(command);
    let with_suffix = || Path::new(&format!("{command}{}", std::env::consts::EXE_SUFFIX)).is_file();
    path.is_absolute() && !path.is_file() && !with_suffix()
}

/// Returns true if `link` is another path to the file that `command` names directly.
pub fn is_target_of(command: &str, link: &str) -> bool {
    command != link && Path::new(link).canonicalize().is_ok_and(|target| target == Path::new(command))
}
