//! The manual's examples work, and its links lead somewhere.

mod examples;
mod links;
mod tutorial;

use std::path::{Path, PathBuf};

use crate::support::scene::BINARY;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// The README, and every page in the folders of `docs`.
fn pages() -> Vec<PathBuf> {
    let list = |folder: PathBuf| {
        let entries = std::fs::read_dir(folder).unwrap();
        entries.map(|entry| entry.unwrap().path())
    };
    let files = list(Path::new(ROOT).join("docs")).flat_map(list);
    files
        .filter(|file| file.extension().is_some_and(|it| it == "md"))
        .chain([Path::new(ROOT).join("README.md")])
        .collect()
}

/// Each block's language and text.
fn code_blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.map(|block| block.split_once('\n').unwrap())
}

/// A `PATH` on which a shell finds this build, or the binary that `TIDEMARK_TEST_INSTALLED` names.
fn search_path() -> String {
    let binary = PathBuf::from(std::env::var("TIDEMARK_TEST_INSTALLED").unwrap_or(BINARY.into()));
    let others = std::env::var("PATH").unwrap();
    format!("{}:{others}", binary.parent().unwrap().display())
}
