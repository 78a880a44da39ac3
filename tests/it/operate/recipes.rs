//! Follows the recipes of `docs/guides/on-call.md`, with the commands as they stand there.

use super::news;
use crate::support::{Lake, Table, folder, key, on_each_target};

/// The arguments of each `tidemark` command in the code blocks of a section.
fn commands(heading: &str) -> Vec<&'static str> {
    let runbook = include_str!("../../../docs/guides/on-call.md");
    let (_, rest) = runbook.split_once(&format!("# {heading}\n")).unwrap();
    let section = rest.split("\n#").next().unwrap();
    let lines = section.split("```").skip(1).step_by(2).flat_map(str::lines);
    lines
        .filter_map(|line| {
            line.trim()
                .strip_prefix("tidemark ")?
                .split(['#', '|'])
                .next()
        })
        .collect()
}

/// Where the export of a refreshed environment goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NewExport {
    AfterTheOldFolders,
    EmptiedContainer,
    OtherContainer,
}

#[test]
fn test_environment_refreshed_from_production_is_followed_by_one_command() {
    let [reload] = commands("Refreshing a test environment from production")[..] else {
        panic!("the recipe is not one command");
    };
    for new_export in [
        NewExport::AfterTheOldFolders,
        NewExport::EmptiedContainer,
        NewExport::OtherContainer,
    ] {
        on_each_target(|s| {
            let [t, u] = ["t", "u"].map(|name| Table::new(name, &["name:string"]));
            let tested = [
                t.upsert(1, 5, &["same"]),
                t.upsert(2, 90, &["edited in test"]),
                t.upsert(3, 91, &["made in test"]),
                t.delete(4, 92),
            ];
            let files = [("t/1.csv", &tested[..]), ("u/1.csv", &tested)];
            s.lake.folder(
                1,
                &[&t.exported(Some(1000)), &u.exported(Some(1000))],
                &files,
            );
            s.sync();
            news(s);

            if new_export == NewExport::EmptiedContainer {
                std::fs::remove_dir_all(&s.lake.root).unwrap();
            } else if new_export == NewExport::OtherContainer {
                s.lake = Lake {
                    root: s.path("other"),
                };
                s.set("TIDEMARK_SOURCE", s.path("other").display());
            }
            // Production has lower versions, the row that was deleted in test, and nothing in `u`.
            let production = [(1, "same"), (2, "real"), (4, "real too")];
            let production = production.map(|(n, name)| t.upsert(n, 5, &[name]));
            let tables = [&t.exported(Some(9100)), &u.exported(Some(9100))];
            s.lake.folder(10, &tables, &[("t/1.csv", &production)]);
            s.run("sync", 1);

            s.run(&reload.replace("FOLDER", &folder(10)), 0);
            assert_eq!(s.live("t", "name"), ["same", "real", "real too"]);
            assert_eq!(s.live("u", "name"), [""; 0]);
            let changes = [("delete", 3), ("upsert", 2), ("upsert", 4)];
            assert_eq!(news(s), changes.map(|(op, n)| (op.to_owned(), key(n))));
            assert!(!s.run("status", 0).said.contains("partial"));

            s.lake
                .folder(11, &tables, &[("t/1.csv", &[t.upsert(2, 6, &["next"])])]);
            s.sync();
            assert_eq!(s.live("t", "name"), ["same", "next", "real too"]);
            s.run("verify", 0);
        });
    }
}

#[test]
fn lake_purged_by_the_recipe_loses_no_change_and_gives_up_what_the_runbook_says() {
    let [verify, status] = commands("Purging the lake")[..] else {
        panic!("the recipe is not two commands");
    };
    on_each_target(|s| {
        let all = ["t", "quiet", "later"].map(|name| Table::new(name, &["name:string"]));
        let (all, row) = (all.each_ref(), |n| [all[0].upsert(n, 1, &["x"])]);
        s.set("TIDEMARK_TABLES", "t,quiet");
        let files = ["t/1.csv", "quiet/1.csv", "later/1.csv"];
        let first = row(1);
        s.lake
            .folder(1, &all, &files.map(|path| (path, &first[..])));
        s.lake.folder(2, &all, &[("t/1.csv", &row(2))]);
        s.sync();
        // This folder is closed and not read yet, and must stay.
        s.lake.folder(3, &all, &[("t/1.csv", &row(3))]);

        s.run(verify, 0);
        let before = s.run(status, 0).json()["purgeable_before"].take();
        for name in (1..=4).map(folder) {
            if *name < *before.as_str().unwrap() {
                s.lake.remove(&name);
            }
        }
        assert!(!s.lake.root.join(folder(2)).exists());

        s.lake.folder(4, &all, &[("quiet/1.csv", &row(4))]);
        s.sync();
        assert_eq!([s.rows("t").len(), s.rows("quiet").len()], [3, 2]);
        assert!(!s.run("status", 0).said.contains("partial"));
        assert_eq!(news(s).len(), 3);

        s.run("verify t", 0).says(&["by their digests alone"]);
        s.run("reload t", 1).says(&["[purged]"]);
        s.run("plan --history", 0).says(&["cannot be read again"]);
        s.run("sync --tables later", 1).says(&["partial"]);
        s.run("status", 0);
    });
}
