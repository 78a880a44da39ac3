//! A target of Tidemark's moves to another database.

use super::{ADOPT, OLDEST, add_old, assert_whole, line, table, with_old_table};
use crate::choosing::companies::{ENTRIES, post};
use crate::support::db::Row;
use crate::support::{Scene, Table, folder, key, on_each_target};

/// Without the columns that say when the target was written.
fn contents(s: &Scene, table: &str) -> Vec<Row> {
    let mut rows = s.query(&format!("SELECT * FROM {{s}}{table}"));
    for row in &mut rows {
        row.retain(|name, _| !["_created_utc", "_updated_utc", "_deleted_utc"].contains(&&**name));
    }
    rows.sort();
    rows
}

/// A SQLite target on the scene's lake, whose first folders are then purged. Returns the command that adopts it.
fn old_target(s: &Scene, settings: &str) -> (Scene, String) {
    let (mut old, t) = (Scene::sqlite(), table());
    old.set("TIDEMARK_SOURCE", s.lake.root.display());
    old.set("TIDEMARK_MASK_KEY", "a key that both targets have");
    old.configure(settings);
    let row = |n, version, at, name: Option<&str>| {
        t.row(
            &key(n),
            Some(version),
            at,
            name.as_ref().map(std::slice::from_ref),
        )
    };
    s.lake.add(
        0,
        &t,
        &Vec::from_iter((1..=5).map(|n| row(n, 1, 0, Some("first")))),
    );
    s.lake.add(
        1,
        &t,
        &[
            row(1, 6, 900, Some("second")),
            row(2, 7, 901, None),
            row(3, 8, 902, None),
            row(4, 1, 903, Some("first")),
        ],
    );
    s.lake.add(2, &t, &[row(3, 9, 1800, Some("again"))]);
    s.lake
        .add(OLDEST, &t, &[line(5, 10, "erased"), line(6, 11, "last")]);
    old.sync();
    old.run(&format!("erase t {}", key(5)), 0);
    (0..=2).for_each(|n| s.lake.remove(&folder(n)));
    let adopt = format!(
        "adopt --from-schema dbo --database {}",
        old.env["TIDEMARK_TARGET"]
    );
    (old, adopt)
}

#[test]
fn rows_history_and_erasures_move_as_they_are() {
    for settings in [
        "history = true",
        "history = true\n[table.t]\nwhere = \"name <> 'second'\"",
        "history = true\ndelete_mode = 'hard'\n[table.t]\nwhere = \"name <> 'second'\"",
        "history = true\ndelete_mode = 'hard'\n[mask]\nname = 'hash'",
    ] {
        on_each_target(|s| {
            let (old, adopt) = old_target(s, settings);
            s.set("TIDEMARK_MASK_KEY", &old.env["TIDEMARK_MASK_KEY"]);
            s.configure(settings);
            s.run(&adopt, 0);
            s.lake.add(
                OLDEST + 1,
                &table(),
                &[
                    table().upsert(1, 1, &["first"]),
                    table().upsert(2, 1, &["first"]),
                    line(7, 12, "later"),
                ],
            );
            old.sync();
            s.sync();
            for table in ["t", "t_history"] {
                assert_eq!(contents(s, table), contents(&old, table), "{table}");
            }
            assert_whole(s);
        });
    }
}

#[test]
fn old_target_that_hides_more_does_not_pass_for_whole() {
    for (settings, phrase) in [
        (
            "[table.t]\nwhere = \"name <> 'again'\"",
            "other filters or masks",
        ),
        ("[mask]\nname = 'hash'", "other filters or masks"),
        ("[mask]\nname = 'null'", "lacks the column `name`"),
    ] {
        let s = Scene::sqlite();
        let (_old, adopt) = old_target(&s, settings);
        s.run(&adopt, 1).says(&[phrase]);
    }
}

fn beside(s: &Scene, settings: &str) -> (Scene, String) {
    let mut old = Scene::sqlite();
    old.set("TIDEMARK_SOURCE", s.lake.root.display());
    [s, &old].iter().for_each(|it| it.configure(settings));
    let adopt = format!(
        "adopt --from-schema dbo --database {}",
        old.env["TIDEMARK_TARGET"]
    );
    (old, adopt)
}

#[test]
fn edit_by_hand_must_be_settled_first_and_a_dropped_row_stays_a_gap() {
    let s = Scene::sqlite();
    let (old, adopt) = old_target(&s, "");
    s.lake.add(
        OLDEST + 1,
        &table(),
        &[table().row("no key", Some(20), 9900, Some(&["bad"]))],
    );
    old.run("sync", 1);
    old.run("quarantine drop --all", 0);
    old.query("UPDATE t SET name = 'edited' WHERE name = 'again'");
    old.run("verify", 1);
    s.run(&adopt, 1).says(&["was changed by hand"]);
    old.run("reload t --force", 1);
    old.run("quarantine drop --all", 0);
    s.lake.remove(&format!("{}/t", folder(OLDEST + 1)));
    s.run(&adopt, 0);
    s.run("status", 0)
        .says(&["accepted gap", "1 row dropped from the quarantine"]);
}

#[test]
fn all_that_stays_in_the_old_target_is_named() {
    let s = Scene::sqlite();
    let (old, adopt) = beside(&s, "");
    let [wide, gone, dropped] = [
        table().with("note:string"),
        Table::new("gone", &[]),
        Table::new("dropped", &[]),
    ];
    s.lake.folder(
        0,
        &[&wide, &gone, &dropped],
        &[("t/1.csv", &[wide.upsert(1, 1, &["a", "kept"])])],
    );
    old.sync();
    old.run(&format!("erase dropped {}", key(1)), 0);
    old.run("forget dropped --drop --yes", 0);
    s.lake.add(OLDEST, &table(), &[line(2, 2, "b")]);
    old.run("sync", 1);
    s.lake.remove(&folder(0));
    s.run(&adopt, 0).says(&[
        "no longer has `note`",
        "`gone` is not exported",
        "erased from `dropped`",
    ]);
}

#[test]
fn ledger_moves_with_the_companies_of_all_journals_and_waits_for_none() {
    on_each_target(|s| {
        let (old, adopt) = beside(
            s,
            "companies = ['usmf']\n[table.generaljournalentry]\nwhere = 'recid <> 3'",
        );
        post(
            s,
            1,
            &[(1, "usmf"), (2, "demf"), (3, "usmf")],
            &[(1, 1), (2, 2), (3, 3)],
        );
        post(s, OLDEST, &[(4, "usmf")], &[(4, 4)]);
        old.sync();
        s.lake.remove(&folder(1));
        s.run(&adopt, 0);
        post(s, OLDEST + 1, &[], &[(5, 2), (6, 1)]);
        s.sync();
        assert_eq!(s.live(ENTRIES, "text"), ["e01", "e03", "e04", "e06"]);

        let s = Scene::sqlite();
        s.configure("companies = ['usmf']");
        post(&s, OLDEST, &[(4, "usmf")], &[]);
        let columns = "Id, SinkModifiedOn, versionnumber, text, generaljournalentry";
        s.query(&format!("CREATE TABLE old_{ENTRIES} ({columns})"));
        s.query(&format!(
            "INSERT INTO old_{ENTRIES} VALUES ('{}', '2026-06-01T00:00:00', 1, 'orphan', 9)",
            key(1)
        ));
        s.sync();
        s.run(&format!("forget {ENTRIES} --drop --yes"), 0);
        s.run("adopt --prefix old_", 1)
            .says(&["its parent is not known"]);
    });
}

#[test]
fn table_with_companies_and_hashes_moves() {
    on_each_target(|s| {
        let t = table().with("dataareaid:string");
        let settings = "companies = ['demo']\n[mask]\nname = 'hash'";
        let mut old = Scene::sqlite();
        old.set("TIDEMARK_SOURCE", s.lake.root.display());
        for scene in [&mut old, &mut *s] {
            scene.set("TIDEMARK_MASK_KEY", "a key that both targets have");
            scene.configure(settings);
        }
        let rows = [(1, "demo"), (2, "usmf")].map(|(n, company)| t.upsert(n, 1, &["a", company]));
        s.lake.add(0, &t, &rows);
        s.lake.add(OLDEST, &t, &[t.upsert(3, 2, &["c", "demo"])]);
        old.sync();
        s.lake.remove(&folder(0));
        let database = &old.env["TIDEMARK_TARGET"];
        s.run(&format!("adopt --from-schema dbo --database {database}"), 0);
        assert_eq!(s.rows("t").len(), 2);
        assert_eq!(contents(s, "t"), contents(&old, "t"));
    });
}

#[test]
fn hashes_are_not_hashed_again() {
    on_each_target(|s| {
        with_old_table(s);
        add_old(s, &[(4, 4, 0, &"0f".repeat(32))]);
        s.set("TIDEMARK_MASK_KEY", "a key that is long enough");
        s.configure("[mask]\nname = 'hash'");
        s.run(ADOPT, 1).says(&["`name` holds hashes already"]);
        assert!(!s.rows("t").contains_key(&key(4)));
        s.run("sync", 1);
    });
}
