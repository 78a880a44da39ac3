//! What the migration has to rewrite: the quiet cursors of format 1; a half-applied mask and the remembered flags of format 2.

use super::{dump, fixture, released, write_fixture};
use crate::choosing::{KEY, hash};
use crate::support::scene::{BINARY, on_each_new_database};
use crate::support::{Scene, Table, folder};

/// A state that a release leaves, and what this build must make of it.
struct Case {
    fixture: &'static str,
    release: &'static str,
    /// Writes the lake and the settings, and calls `sync` wherever the release is to sync.
    leave: fn(&mut Scene, sync: fn(&Scene, &str)),
    go_on: fn(&Scene),
}

impl Case {
    fn placeholders(s: &Scene) -> dump::Placeholders {
        vec![("<lake>".into(), s.lake.root.display().to_string())]
    }

    fn load_fixture(&self) -> Scene {
        let mut s = Scene::sqlite();
        (self.leave)(&mut s, |_, _| {});
        let script = std::fs::read_to_string(fixture(self.fixture)).unwrap();
        dump::load(&s, &script, &Self::placeholders(&s));
        s
    }

    fn with_the_release(&self) {
        on_each_new_database(|s| {
            s.binary = released(self.release);
            (self.leave)(s, |s, flags| drop(s.run(&format!("sync {flags}"), 0)));
            if !s.is_sql_server() {
                write_fixture(self.fixture, &dump::write(s, &Self::placeholders(s)));
            }
            s.binary = BINARY.into();
            (self.go_on)(s);
        });
    }
}

fn publish(s: &Scene, n: u32, with_quiet: bool) {
    let tables = ["busy", "quiet"].map(|name| Table::new(name, &["name:string"]));
    let rows = [tables[0].upsert(n.into(), 1, &[&n.to_string()])];
    let files = [("busy/1.csv", &rows[..]), ("quiet/1.csv", &rows[..])];
    let files = &files[..1 + usize::from(with_quiet)];
    s.lake.folder(n, &tables.each_ref(), files);
}

const QUIET_CURSOR: Case = Case {
    fixture: "format-1/quiet-cursor.sql",
    release: "0_1",
    leave: |s, sync| {
        for n in 1..=5 {
            publish(s, n, n == 1);
            sync(s, "");
        }
    },
    go_on: |s| {
        (1..=4).for_each(|n| s.lake.remove(&folder(n)));
        s.run("status", 0);
        assert_eq!(
            s.query("SELECT version FROM {rep}format")[0]["version"],
            "1"
        );
        publish(s, 6, true);
        s.sync();
        assert_eq!(s.live("quiet", "name"), ["1", "6"]);
        assert_eq!(s.state("quiet")["state"], "ok");
    },
};

const HALF_MASKED: Case = Case {
    fixture: "format-2/half-masked.sql",
    release: "0_2",
    leave: |s, sync| {
        let t = Table::plain();
        s.set("TIDEMARK_MASK_KEY", KEY);
        s.configure("history = true");
        for version in [1, 2] {
            let row = |n| t.upsert(n, version, &[&format!("{n} v{version}")]);
            s.lake
                .add(version as u32, &t, &Vec::from_iter((1..=6).map(row)));
        }
        sync(s, "");
        s.configure("history = true\n[mask]\nname = 'hash'");
        for _ in 0..3 {
            sync(s, "--batch-rows 2 --time-budget 0");
        }
    },
    go_on: |s| {
        let is_clear = |name: &&String| name.contains(" v");
        let clear = s.live("t", "name").iter().filter(is_clear).count();
        assert!((1..6).contains(&clear), "{clear} of 6 are in clear");
        s.run("changes t", 1).says(&["that the settings hide"]);
        s.lake.remove(&folder(1));
        s.lake.remove(&folder(2));
        s.sync();
        let hashes = |version| (1..=6).map(move |n| hash(&format!("{n} v{version}")));
        assert_eq!(s.live("t", "name"), Vec::from_iter(hashes(2)));
        let history = s.query("SELECT name FROM {s}t_history");
        let mut stored = Vec::from_iter(history.iter().map(|row| row["name"].clone()));
        let mut expected = Vec::from_iter(hashes(1).chain(hashes(2)));
        stored.sort();
        expected.sort();
        assert_eq!(stored, expected);
        s.run("changes t", 0);
    },
};

/// The last command of the release had flags for that once.
const ONE_OFF_FLAGS: Case = Case {
    fixture: "format-2/one-off-flags.sql",
    release: "0_2",
    leave: |s, sync| {
        publish_rows(s, 1, |t| [1, 2].map(|n| t.upsert(n, 1, &["a"])));
        sync(s, "--exclude-tables secret");
        sync(s, "--exclude-tables secret --tables t --delete-mode hard");
    },
    go_on: |s| {
        publish_rows(s, 2, |t| [t.delete(1, 2), t.upsert(3, 2, &["b"])]);
        s.sync();
        for table in ["t", "u"] {
            assert_eq!((s.rows(table).len(), s.live(table, "name").len()), (3, 2));
        }
        assert!(!s.has_table("secret"));
    },
};

fn publish_rows(s: &Scene, n: u32, rows: fn(&Table) -> [String; 2]) {
    let tables = ["t", "u", "secret"].map(|name| Table::new(name, &["name:string"]));
    let rows = rows(&tables[0]);
    let files = ["t/1.csv", "u/1.csv", "secret/1.csv"].map(|path| (path, &rows[..]));
    s.lake.folder(n, &tables.each_ref(), &files);
}

#[test]
fn flags_that_format_2_remembered_hold_for_no_later_command_unless_they_hide() {
    (ONE_OFF_FLAGS.go_on)(&ONE_OFF_FLAGS.load_fixture());
    // Here a consumer's read migrates, which remembers no settings of its own.
    let s = ONE_OFF_FLAGS.load_fixture();
    s.run("changes t --consumer reader", 0);
    (ONE_OFF_FLAGS.go_on)(&s);
}

#[test]
fn quiet_table_of_format_1_outlives_the_purge_of_the_folders_that_it_passed() {
    (QUIET_CURSOR.go_on)(&QUIET_CURSOR.load_fixture());
}

#[test]
fn mask_that_format_2_left_half_applied_hashes_each_value_once() {
    (HALF_MASKED.go_on)(&HALF_MASKED.load_fixture());
}

#[test]
fn row_that_an_older_run_writes_during_the_migration_is_migrated_by_the_next_sync() {
    let s = QUIET_CURSOR.load_fixture();
    let older = s.query("SELECT details FROM _rep_tables WHERE table_name = 'busy'");
    s.sync();
    let older = &older[0]["details"];
    s.query(&format!(
        "UPDATE _rep_tables SET details = '{older}' WHERE table_name = 'busy'"
    ));
    publish(&s, 6, false);
    s.sync();
    assert_eq!(s.rows("busy").len(), 6);
}

#[test]
#[ignore = "takes the binaries of releases 0.1.0 and 0.2.0: run scripts/upgrade"]
fn states_that_the_releases_leave_are_migrated() {
    QUIET_CURSOR.with_the_release();
    HALF_MASKED.with_the_release();
    ONE_OFF_FLAGS.with_the_release();
}
