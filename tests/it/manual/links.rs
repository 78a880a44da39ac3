//! No link of the manual is dead.

use std::path::Path;

use super::{ROOT, pages, read};

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
    let kept: String = heading
        .trim_start_matches('#')
        .trim()
        .chars()
        .filter(is_kept)
        .collect();
    kept.to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_heading_and_the_readme_lists_every_page() {
    let readme = read(&Path::new(ROOT).join("README.md"));
    let mut pages = pages();
    for page in pages.iter().filter(|page| !page.ends_with("README.md")) {
        let name = page.strip_prefix(ROOT).unwrap().display();
        assert!(readme.contains(&format!("({name})")), "{name}");
    }
    pages.push(Path::new(ROOT).join("CHANGELOG.md"));
    let mut dead = Vec::new();
    for page in &pages {
        for rest in read(page).split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone(),
                _ if file.starts_with("https://") => continue,
                _ => page.with_file_name(file),
            };
            let is_it = |line: &str| line.starts_with('#') && anchor(line) == heading;
            if !target.exists() || !(heading.is_empty() || read(&target).lines().any(is_it)) {
                dead.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(dead.is_empty(), "{dead:#?}");
}
