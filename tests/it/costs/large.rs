//! Loads and quarantines that are too large for one batch or page.

use std::time::Duration;

use crate::choosing::{KEY, hash};
use crate::support::{Scene, Table, key, on_each_target};

const KEYS: u64 = 7000;

/// Every key in no order, then a change of each tenth, and a delete of each fiftieth.
fn export(s: &Scene, t: &Table) {
    let mut keys = Vec::from_iter(0..KEYS);
    fastrand::Rng::with_seed(1).shuffle(&mut keys);
    let every = |step| keys.iter().copied().filter(move |n| n % step == 0);
    let mut rows = Vec::from_iter(every(1).map(|n| t.upsert(n, 1, &["old"])));
    rows.extend(every(10).map(|n| t.upsert(n, 2, &["new"])));
    rows.extend(every(50).map(|n| t.delete(n, 3)));
    s.lake.add(1, t, &rows);
}

fn count(s: &Scene, rows: &str) -> u64 {
    s.query(&format!("SELECT COUNT(*) AS n FROM {rows}"))[0]["n"]
        .parse()
        .unwrap()
}

fn assert_is_loaded(s: &Scene) {
    let live = |name| {
        count(
            s,
            &format!("{{s}}t WHERE IsDeleted = 0 AND name = '{name}'"),
        )
    };
    assert_eq!(
        [live("old"), live("new")],
        [KEYS - KEYS / 10, KEYS / 10 - KEYS / 50]
    );
    assert_eq!(count(s, "{s}t_history"), KEYS + KEYS / 10);
    assert_eq!(
        count(s, "{s}t_history WHERE _valid_to_utc IS NULL"),
        KEYS - KEYS / 50
    );
    s.run("verify", 0);
}

fn indexes(s: &Scene) -> u64 {
    count(
        s,
        if s.is_sql_server() {
            "sys.indexes WHERE object_id = OBJECT_ID('{s}t') AND is_primary_key = 0 AND name IS NOT NULL"
        } else {
            "sqlite_schema WHERE type = 'index' AND tbl_name = 't' AND sql IS NOT NULL"
        },
    )
}

/// The driver cannot bulk load a column of 3,000 characters.
#[test]
fn long_first_load_builds_its_index_last() {
    for column in ["name:string:20", "name:string:3000"] {
        on_each_target(|s| {
            s.configure("history = true");
            export(s, &Table::new("t", &[column]));
            s.run("sync --batch-rows 6000 --time-budget 0", 0);
            assert_eq!((count(s, "{s}t"), indexes(s)), (6000, 0));
            assert_eq!(
                s.run("status --json", 0).json()["tables"][0]["state"],
                "behind"
            );
            assert!(!s.sync().said.contains("is gone"));
            assert_eq!(indexes(s), 1);
            assert_is_loaded(s);
        });
    }
}

#[test]
fn sorted_load_writes_the_winner_of_a_key_once_if_its_changes_meet() {
    on_each_target(|s| {
        let t = Table::new("t", &["name:string"]);
        // Between the first batch and the last, each has a version of the same 20 keys.
        let mut rows = Vec::from_iter((100..120).map(|n| t.upsert(n, 1, &["first"])));
        for version in 1..=3 {
            rows.extend((0..20).map(|n| t.upsert(n, version, &[&version.to_string()])));
        }
        rows.push(t.upsert(200, 1, &["last"]));
        s.lake.add(1, &t, &rows);
        let report = s.run("sync --batch-rows 20 --json", 0).json();
        // A key's changes may still straddle two commits.
        assert!(
            report["tables"][0]["updated"].as_u64() <= Some(2),
            "{report}"
        );
        assert_eq!(count(s, "{s}t WHERE name = '3'"), 20);
    });
}

#[test]
fn sorted_load_survives_kills_and_a_lack_of_temporary_files() {
    for has_room in [true, false] {
        let mut s = Scene::sqlite();
        s.configure("history = true\nbatch_rows = 100");
        export(&s, &Table::new("t", &["name:string"]));
        if !has_room {
            s.set("TMPDIR", s.path("absent").display());
        }
        for lifetime in [150, 300, 450].map(Duration::from_millis) {
            let mut sync = s
                .command(&["sync", "--json"])
                .stdout(std::process::Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(lifetime);
            sync.kill().unwrap();
            sync.wait().unwrap();
            // The stored rows may be ahead of the cursor, which must not pass for a difference.
            let checked = s.command(&["verify", "--repair", "--json"]).output();
            let checked: serde_json::Value =
                serde_json::from_slice(&checked.unwrap().stdout).unwrap();
            assert_eq!(
                checked["tables"][0]["repaired"].as_u64().unwrap_or(0),
                0,
                "{checked}"
            );
        }
        s.sync();
        s.set("TMPDIR", s.path("").display());
        assert_is_loaded(&s);
    }
}

#[test]
fn quarantine_of_several_pages_is_listed_masked_once_and_replayed() {
    on_each_target(|s| {
        let (t, long) = (
            Table::new("t", &["name:string", "note:string", "qty:int64"]),
            "x".repeat(700_000),
        );
        s.lake.add(
            1,
            &t,
            &Vec::from_iter((0..7).map(|n| t.upsert(n, 1, &["secret", &long, "many"]))),
        );
        s.run("sync", 1);
        s.set("TIDEMARK_MASK_KEY", KEY);
        s.configure("[mask]\nname = 'hash'");
        s.sync_with_consent();
        let listed = s.run("quarantine list --json", 0).json();
        let entries = listed["entries"].as_array().unwrap();
        let has_hash =
            |it: &&serde_json::Value| it["raw"].as_str().unwrap().contains(&hash("secret"));
        assert_eq!(
            (entries.len(), entries.iter().filter(has_hash).count()),
            (7, 7)
        );
        s.configure("[mask]\nname = 'hash'\n[table.t]\ntypes = { qty = 'string' }");
        s.run("quarantine replay", 0);
        assert_eq!(s.rows("t")[&key(6)]["name"], hash("secret"));
        assert_eq!((s.rows("t").len(), &*s.state("t")["state"]), (7, "ok"));
    });
}
