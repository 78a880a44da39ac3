//! What users have stored must open in every later release.

use crate::support::{Scene, Table};

/// Release 0.1.0 synced `scene`, erased key 4 of `soft`, let the consumer `reader` acknowledge that
/// table, and began a reload of `hard`. It is never written again.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.db");
const SETTINGS: &str = "history = true\nretention_days = 36500\n[table.hard]\ndelete_mode = 'hard'";

fn scene() -> (Scene, [Table; 2]) {
    let (s, tables) = (
        Scene::sqlite(),
        ["soft", "hard"].map(|name| Table::new(name, &["name:string", "qty:int64"])),
    );
    let t = &tables[0];
    let rows = [
        t.upsert(1, 1, &["a", "1"]),
        t.upsert(2, 1, &["b", "2"]),
        t.delete(2, 2),
        t.upsert(3, 1, &["c", "many"]),
        t.upsert(4, 1, &["d", "4"]),
    ];
    s.lake.folder(
        1,
        &tables.each_ref(),
        &[("soft/1.csv", &rows), ("hard/1.csv", &rows)],
    );
    s.configure(SETTINGS);
    (s, tables)
}

#[test]
fn database_of_format_1_goes_on_where_it_stood() {
    let (s, tables) = scene();
    std::fs::copy(FORMAT_1, s.path("target.db")).unwrap();
    let t = &tables[0];
    let rows = [
        t.upsert(2, 1, &["late", "2"]),
        t.upsert(4, 2, &["again", "4"]),
        t.upsert(5, 1, &["e", "5"]),
    ];
    s.lake.folder(
        2,
        &tables.each_ref(),
        &[("soft/1.csv", &rows), ("hard/1.csv", &rows)],
    );
    // The full read that was under way meets the bad row again.
    assert_eq!(s.run("sync --json", 1).json()["tables"][1]["records"], 3);
    assert_eq!(
        (s.live("soft", "name"), s.live("hard", "name")),
        (
            vec!["a".into(), "e".into()],
            vec!["a".into(), "again".into(), "e".into()]
        )
    );
    assert_eq!(
        s.run("changes soft --consumer reader", 0)
            .stdout
            .lines()
            .count(),
        1
    );
    assert_eq!(
        s.run("quarantine list --json", 0).json()["entries"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(s.query("SELECT * FROM soft_history").len(), 3);
    s.run("verify", 0);
}

#[test]
fn later_format_is_written_only_while_it_allows_this_writer() {
    let (s, _) = scene();
    s.run("sync", 1);
    s.query("ALTER TABLE _rep_tables ADD later TEXT");
    s.query("UPDATE _rep_format SET version = 4");
    s.run("reload soft", 1).says(&["qty"]);
    s.query("UPDATE _rep_format SET oldest_writer = 4");
    s.run("sync", 1).says(&["format 4", "Upgrade Tidemark"]);
}
