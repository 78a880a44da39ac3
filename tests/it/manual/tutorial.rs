//! The first guide gives the output that it shows.

use std::process::Command;

use super::{ROOT, code_blocks, search_path};

fn words(output: &str) -> Vec<&str> {
    output.split_whitespace().collect()
}

#[test]
#[ignore = "needs the sqlite3 shell: run scripts/test"]
fn tutorial_gives_the_output_that_it_shows() {
    let home = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(format!("{ROOT}/sample"), home.path().join("sample")).unwrap();
    let (mut folder, mut steps) = (home.path().to_owned(), 0);
    for (language, text) in code_blocks(include_str!("../../../docs/guides/try.md")) {
        if language == "toml" {
            std::fs::write(folder.join("tidemark.toml"), text).unwrap();
        }
        if language != "console" {
            continue;
        }
        for step in format!("\n{text}").split("\n$ ").skip(1) {
            let step = step.replace("\\\n", "");
            let (command, shown) = step.split_once('\n').unwrap_or((&step, ""));
            if let Some(name) = command.strip_prefix("cd ") {
                folder.push(name);
                continue;
            }
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &format!("exec 2>&1; {command}")])
                .current_dir(&folder);
            let done = shell
                .env_clear()
                .env("PATH", search_path())
                .env("HOME", &folder)
                .output();
            let printed = String::from_utf8(done.unwrap().stdout).unwrap();
            assert_eq!(
                words(&printed),
                words(shown),
                "`{command}` prints:\n{printed}"
            );
            steps += 1;
        }
    }
    assert!(steps > 15);
}
