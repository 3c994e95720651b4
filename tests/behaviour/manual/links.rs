use std::path::Path;

use super::assert_none;
use super::page::{Page, ROOT};

/// The links within the repository.
fn targets(page: &Page) -> impl Iterator<Item = &str> {
    let links = page.prose().flat_map(|line| line.split("](").skip(1)).filter_map(|rest| rest.split(')').next());
    links.filter(|target| !target.contains("://"))
}

/// As GitHub makes them.
fn anchors(page: &Page) -> impl Iterator<Item = String> {
    page.prose().filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    })
}

#[test]
fn every_link_leads_somewhere() {
    let mut problems = Vec::new();
    for page in Page::all() {
        let own = Path::new(ROOT).join(&page.name);
        for target in targets(&page) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() { own.clone() } else { own.parent().unwrap().join(file) };
            if !path.exists() || !anchor.is_empty() && !anchors(&Page::read(&path)).any(|known| known == anchor) {
                problems.push(format!("{}: {target} does not exist", page.name));
            }
        }
    }
    assert_none(problems);
}

#[test]
fn the_index_lists_every_page_of_the_docs() {
    let index = Page::read(&Path::new(ROOT).join("docs/README.md"));
    let pages = Page::all().into_iter().filter_map(|page| Some(page.name.strip_prefix("docs/")?.to_owned()));
    let unlisted = pages.filter(|name| name != "README.md" && !targets(&index).any(|target| target == *name));
    assert_none(unlisted.map(|name| format!("{name} is missing from docs/README.md")).collect());
}
