//! Tables that release 0.2.0 stored under settings which no longer suffice go on, and need attention
//! until the settings cover them.

use super::{dump, fixture, released, write_fixture};
use crate::choosing::{KEY, hash, stored};
use crate::support::scene::{BINARY, on_each_new_database};
use crate::support::{Scene, Table, folder};

const FIXTURE: &str = "format-2/restricted.sql";
const ENTRIES: &str = "generaljournalaccountentry";
const OF_RELEASE: &str = "companies = ['usmf']\n[mask]\n'*mail*' = 'hash'\n";

fn publish(s: &Scene, n: u32) {
    let tables = [
        Table::new(
            "customer",
            &["dataareaid:string", "email:string", "mailings:int64"],
        ),
        Table::new("currency", &["name:string"]),
        Table::new(
            "generaljournalentry",
            &["recid:int64", "subledgervoucherdataareaid:string"],
        ),
        Table::new(ENTRIES, &["text:string", "generaljournalentry:int64"]),
    ];
    let mut rows = [const { Vec::new() }; 4];
    for (number, company) in (10 * u64::from(n)..).zip(["usmf", "demf"]) {
        let recid = number.to_string();
        let cells: [&[&str]; 4] = [
            &[company, "a@b", "3"],
            &["euro"],
            &[&recid, company],
            &[company, &recid],
        ];
        for (at, table) in tables.iter().enumerate() {
            rows[at].push(table.upsert(number, n.into(), cells[at]));
        }
    }
    let paths = tables
        .each_ref()
        .map(|table| format!("{}/1.csv", table.name));
    let files = Vec::from_iter(
        paths
            .iter()
            .zip(&rows)
            .map(|(path, rows)| (&**path, &rows[..])),
    );
    s.lake.folder(n, &tables.each_ref(), &files);
}

fn placeholders(s: &Scene) -> dump::Placeholders {
    vec![("<lake>".into(), s.lake.root.display().to_string())]
}

fn set_up(s: &mut Scene) {
    s.set("TIDEMARK_MASK_KEY", KEY);
    s.configure(OF_RELEASE);
    publish(s, 1);
    publish(s, 2);
}

fn go_on(s: &mut Scene) {
    s.binary = BINARY.into();
    s.lake.remove(&folder(1));
    publish(s, 3);
    s.run("sync", 1)
        .says(&["shared_tables = [\"currency\"]", "`mailings`", "--yes"]);
    assert_eq!(
        s.live("customer", "email"),
        [hash("a@b"), hash("a@b"), hash("a@b")]
    );
    assert_eq!([s.rows("currency").len(), s.rows(ENTRIES).len()], [6, 6]);
    for table in ["customer", "currency", "generaljournalentry", ENTRIES] {
        assert_eq!(s.state(table)["state"], "attention", "{table}");
    }

    s.configure(format!(
        "shared_tables = ['currency']\n{OF_RELEASE}mailings = 'keep'"
    ));
    s.run("sync --yes", 0);
    publish(s, 4);
    s.sync();
    assert_eq!(stored(s, ENTRIES, "text"), ["usmf"; 4]);
    assert_eq!(s.live("customer", "mailings"), ["3"; 4]);
    s.run("status", 0);
}

fn from_fixture() -> Scene {
    let mut s = Scene::sqlite();
    set_up(&mut s);
    dump::load(
        &s,
        &std::fs::read_to_string(fixture(FIXTURE)).unwrap(),
        &placeholders(&s),
    );
    s
}

#[test]
fn tables_with_the_masks_and_filters_of_format_2_go_on() {
    go_on(&mut from_fixture());
}

#[test]
fn masked_column_of_format_2_that_is_renamed_is_not_copied_in_clear() {
    let s = from_fixture();
    let renamed = Table::new(
        "customer",
        &["dataareaid:string", "address:string", "mailings:int64"],
    );
    s.lake
        .add(3, &renamed, &[renamed.upsert(30, 3, &["usmf", "a@b", "3"])]);
    s.run("sync --table customer", 1).says(&["`address`"]);
    assert_eq!(s.rows("customer").len(), 2);
}

#[test]
fn ledger_of_format_2_is_filtered_once_its_parent_is_selected() {
    let s = from_fixture();
    s.configure(format!("tables = ['{ENTRIES}', 'customer']\n{OF_RELEASE}"));
    s.run("sync", 1).says(&["not among the selected tables"]);
    s.configure(format!("tables = ['general*', 'customer']\n{OF_RELEASE}"));
    s.run("sync --yes", 1);
    assert_eq!(s.state(ENTRIES)["state"], "ok");
    assert_eq!(stored(&s, ENTRIES, "text"), ["usmf"; 2]);
}

#[test]
#[ignore = "takes the binary of release 0.2.0: run scripts/upgrade"]
fn tables_that_release_0_2_leaves_go_on_and_shut_it_out() {
    on_each_new_database(|s| {
        s.binary = released("0_2");
        set_up(s);
        s.sync();
        if !s.is_sql_server() {
            write_fixture(FIXTURE, &dump::write(s, &placeholders(s)));
        }
        go_on(s);
        s.binary = released("0_2");
        s.configure(OF_RELEASE);
        s.run("sync", 1).says(&["format 3", "Upgrade Tidemark"]);
    });
}
