//! A file's path as GitHub knows it.

use std::path::{MAIN_SEPARATOR, Path};

/// Returns the path from the root of the file's repository, or else from the working directory, or else the absolute
/// one. Symbolic links are resolved, since code scanning cannot show a result in one.
pub fn path_of(file: &Path) -> Option<String> {
    let file = file.canonicalize().ok()?;
    let real = |folder: &Path| folder.canonicalize().ok().filter(|folder| file.starts_with(folder));
    let mut checkouts = file.ancestors().filter(|folder| folder.join(".git").exists());
    let root = match std::env::var_os("GITHUB_WORKSPACE").and_then(|folder| real(folder.as_ref())) {
        // The outermost is the workflow's repository, and the others are its submodules. A checkout made without
        // git has no `.git`.
        Some(workspace) => {
            let outermost = checkouts.take_while(|folder| folder.starts_with(&workspace)).last().map(Path::to_owned);
            outermost.or(Some(workspace))
        }
        None => checkouts.next().map(Path::to_owned).or_else(|| real(Path::new("."))),
    };
    Some(match root.and_then(|root| file.strip_prefix(root).ok()) {
        Some(relative) => relative.to_string_lossy().replace(MAIN_SEPARATOR, "/"),
        None => file.to_string_lossy().into_owned(),
    })
}
