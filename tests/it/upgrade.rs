//! What a release has stored or offered still works in this build.
//!
//! The tests that take the binary of an earlier release are run by `scripts/upgrade`. The others go by
//! what releases have left in `tests/fixtures`.

mod dump;
mod in_production;
mod migration;
mod restricted;
mod sources;
mod states;
mod surface;

use std::path::PathBuf;

use crate::support::needs;

/// The binary of an earlier release, such as `0_1`.
fn released(release: &str) -> PathBuf {
    needs(&format!("TIDEMARK_TEST_RELEASED_{release}")).into()
}

fn fixture(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

/// A fixture is written once, by its release, and never again.
fn write_fixture(name: &str, content: &str) {
    let path = fixture(name);
    if !path.exists() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
}
