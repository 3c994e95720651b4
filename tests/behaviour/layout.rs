//! Imports point one way, as the table in `docs/architecture.md` says.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// Each module in the table, by its row.
fn rows(root: &Path) -> BTreeMap<String, usize> {
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Under `src/`")).skip(2);
    let cells = table.map_while(|line| line.split('|').nth(1));
    let named =
        cells.enumerate().flat_map(|(row, cell)| cell.split('`').skip(1).step_by(2).map(move |name| (name, row)));
    named.map(|(name, row)| (name.to_owned(), row)).collect()
}

#[test]
fn each_module_imports_only_from_rows_below_its_own() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (rows, import, mut upward) = (rows(root), Regex::new(r"\bcrate::([a-z_]+)").unwrap(), Vec::new());
    for file in WalkDir::new(root.join("src")).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let path = file.path().strip_prefix(root.join("src")).unwrap();
        let module = Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        if matches!(module, "lib" | "main") {
            continue;
        }
        let row = rows.get(module).unwrap_or_else(|| panic!("`{module}` is not in docs/architecture.md"));
        for found in import.captures_iter(&fs::read_to_string(file.path()).unwrap()) {
            if &found[1] != module && rows.get(&found[1]).is_some_and(|other| other <= row) {
                upward.push(format!("{} imports {}", path.display(), &found[1]));
            }
        }
    }
    assert_eq!(upward, [""; 0]);
}
