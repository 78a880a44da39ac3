//! A database with all that its release offers in use, and a lake that is purged, is upgraded.

use super::released;
use crate::choosing::{KEY, hash};
use crate::support::db::Row;
use crate::support::scene::{BINARY, on_each_new_database};
use crate::support::{Scene, Table, folder, key};

const OF_FORMAT_1: &str = "history = true\n";
const RESTRICTIONS: &str = "companies = ['usmf']\n[mask]\nemail = 'hash'\n\
                            [table.line]\nwhere = \"name <> 'draft'\"\n\
                            [group.g]\ntables = ['head', 'line']\nafter_sync = 'SELECT 1'\n\
                            [views.v]\nstyle = 'active'\n";
const COLUMNS: [&str; 4] = [
    "name:string",
    "dataareaid:string",
    "email:string",
    "qty:int64",
];

/// Both tables get the same changes. A change without cells is a delete.
fn publish(s: &Scene, n: u32, changes: &[(u64, &[&str])]) {
    let [head, line] = ["head", "line"].map(|name| Table::new(name, &COLUMNS).exported(Some(1000)));
    let row = |(number, cells): &(u64, &[&str])| {
        let cells = Some(*cells).filter(|cells| !cells.is_empty());
        head.row(&key(*number), Some(n.into()), 900 * i64::from(n), cells)
    };
    let rows = Vec::from_iter(changes.iter().map(row));
    let files = [("head/1.csv", &rows[..]), ("line/1.csv", &rows)];
    s.lake.folder(n, &[&head, &line], &files);
}

/// Returns a token that the consumer has not acknowledged.
fn run_the_release(s: &Scene) -> String {
    let first: [(u64, &[&str]); 5] = [
        (1, &["a1", "usmf", "a@b", "1"]),
        (2, &["b1", "usmf", "a@b", "1"]),
        (3, &["foreign", "demf", "a@b", "1"]),
        (4, &["draft", "usmf", "a@b", "1"]),
        (5, &["bad", "usmf", "a@b", "many"]),
    ];
    publish(s, 1, &first);
    s.run("sync", 1);
    s.run("changes line --consumer reader --ack", 0);
    publish(s, 2, &[(1, &["a2", "usmf", "a@b", "2"]), (2, &[])]);
    s.sync();
    let read = s.run("changes line --consumer reader --json", 0).json();
    publish(s, 3, &[]);
    s.sync();
    s.lake.remove(&folder(1));
    s.lake.remove(&folder(2));
    read["token"].as_str().unwrap().to_owned()
}

/// All that users can read of their data.
fn contents(s: &Scene) -> Vec<Vec<Row>> {
    let quarantine = s.run("quarantine list --json", 0).json();
    assert_eq!(quarantine["entries"].as_array().unwrap().len(), 2);
    let tables = ["head", "line", "head_history", "line_history"];
    let rows = |table| {
        s.query(&format!(
            "SELECT * FROM {{s}}{table} ORDER BY Id, versionnumber"
        ))
    };
    let entries = s.query("SELECT entry_id, raw_text FROM {rep}quarantine ORDER BY table_id");
    tables.map(rows).into_iter().chain([entries]).collect()
}

fn upgrade_changes_nothing(s: &mut Scene, token: &str) {
    let before = contents(s);
    s.binary = BINARY.into();
    s.sync();
    assert_eq!(contents(s), before);
    let read = s.run("changes line --consumer reader --json", 0).json();
    assert_eq!(read["changes"].as_array().unwrap().len(), 2);
    s.run(
        &format!("changes line --consumer reader --ack-through {token}"),
        0,
    );
    assert_eq!(s.run("changes line --consumer reader", 0).stdout, "");
}

fn goes_on_restricted(s: &Scene) {
    let changes: [(u64, &[&str]); 3] = [
        (2, &["b4", "usmf", "c@d", "4"]),
        (5, &["e4", "usmf", "c@d", "4"]),
        (6, &["foreign", "demf", "c@d", "4"]),
    ];
    publish(s, 4, &changes);
    s.sync();
    s.run("quarantine drop --all", 0);
    let view = if s.is_sql_server() {
        "v.line"
    } else {
        "v_line"
    };
    let shown = s.query(&format!("SELECT name, email FROM {view} ORDER BY name"));
    let shown = shown
        .iter()
        .map(|row| (&*row["name"], row["email"].clone()));
    let expected = [
        ("a2", hash("a@b")),
        ("b4", hash("c@d")),
        ("e4", hash("c@d")),
    ];
    assert_eq!(Vec::from_iter(shown), expected);
    let history = s.query("SELECT name FROM {s}line_history ORDER BY name");
    let versions = Vec::from_iter(history.iter().map(|row| &row["name"]));
    assert_eq!(versions, ["a1", "a2", "b1", "b4", "e4"]);
    let group = &s.query("SELECT * FROM {rep}groups")[0];
    assert_eq!(
        [&group["is_whole"], &group["after_sync_state"]],
        ["1", "ok"]
    );
    s.run("status", 0);
    s.run("verify", 0);
    s.query("UPDATE {s}line SET qty = 1000000 WHERE name = 'a2'");
    s.run("verify line", 1).says(&[&key(1)]);
}

#[test]
#[ignore = "takes the binary of release 0.1.0: run scripts/upgrade"]
fn purged_database_of_release_0_1_stays_whole_and_takes_restrictions() {
    on_each_new_database(|s| {
        s.binary = released("0_1");
        s.configure(OF_FORMAT_1);
        let token = run_the_release(s);
        upgrade_changes_nothing(s, &token);
        s.set("TIDEMARK_MASK_KEY", KEY);
        s.configure(format!("{OF_FORMAT_1}{RESTRICTIONS}"));
        s.sync_with_consent();
        goes_on_restricted(s);
    });
}

#[test]
#[ignore = "takes the binary of release 0.2.0: run scripts/upgrade"]
fn purged_database_of_release_0_2_stays_whole_with_its_restrictions() {
    on_each_new_database(|s| {
        s.binary = released("0_2");
        s.set("TIDEMARK_MASK_KEY", KEY);
        s.configure(format!("{OF_FORMAT_1}{RESTRICTIONS}"));
        let token = run_the_release(s);
        upgrade_changes_nothing(s, &token);
        goes_on_restricted(s);
    });
}
