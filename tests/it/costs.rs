//! How many storage requests and transactions the usual situations take.

mod large;
mod outages;
mod requests;

use crate::support::blobs::Blobs;
use crate::support::{Scene, Table, folder};

fn served() -> (Scene, Blobs) {
    let mut s = Scene::sqlite();
    let blobs = Blobs::serve(&s.lake.root);
    s.set("TIDEMARK_SOURCE", blobs.url());
    s.set("TIDEMARK_MAX_LAG", "none");
    (s, blobs)
}

/// The tables `t0`, `t1` and so on.
pub fn numbered_tables(count: usize) -> Vec<Table> {
    let table = |n| Table::new(&format!("t{n}"), &["name:string"]);
    (0..count).map(table).collect()
}

/// Writes folder `n`, in which the first `busy` tables get these rows.
pub fn change(s: &Scene, n: u32, tables: &[Table], busy: usize, rows: &[String]) {
    let paths: Vec<_> = (0..busy).map(|n| format!("t{n}/1.csv")).collect();
    let files: Vec<_> = paths.iter().map(|path| (path.as_str(), rows)).collect();
    s.lake.folder(n, &Vec::from_iter(tables), &files);
}

/// The same with one new row.
pub fn add_row(s: &Scene, n: u32, tables: &[Table], busy: usize) {
    change(s, n, tables, busy, &[tables[0].upsert(n.into(), 1, &["a"])]);
}

#[test]
fn requests_grow_with_the_tables_that_changed_and_not_with_all() {
    let (s, blobs) = served();
    let tables: Vec<_> = (0..1000)
        .map(|n| Table::new(&format!("t{n}"), &["name:string"]))
        .collect();
    let (tables, row) = (
        tables.iter().collect::<Vec<_>>(),
        [Table::plain().upsert(1, 1, &["a"])],
    );
    s.lake.folder(1, &tables, &[("t0/1.csv", &row)]);
    s.run("sync --staging tempdb", 0);
    blobs.take_requests();
    // A file may still land in the last closed folder.
    let last = format!("LIST {}/", folder(1));
    for _ in 0..2 {
        s.run("sync --staging tempdb", 0);
        let mut idle = blobs.take_requests();
        idle.sort();
        assert_eq!(
            idle,
            ["GET Changelog/changelog.info", &last, "LIST deltalake/"]
        );
    }

    s.lake.folder(
        2,
        &tables,
        &[("t1/1.csv", &row), ("t2/1.csv", &row), ("t3/1.csv", &row)],
    );
    assert_eq!(
        s.run("sync --staging tempdb --json", 0).json()["tables"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    let busy = blobs.take_requests();
    assert!(
        busy.len() <= 11
            && busy
                .iter()
                .filter(|request| request.ends_with("model.json"))
                .count()
                == 1,
        "{busy:?}"
    );
}

#[test]
fn backlog_of_small_folders_takes_few_transactions() {
    let ((s, blobs), t) = (served(), Table::plain());
    (1..=2000).for_each(|n| s.lake.add(n, &t, &[t.upsert(n.into(), 1, &["a"])]));
    assert_eq!(
        s.run("sync --json", 0).json()["tables"][0]["inserted"],
        2000
    );
    let transactions = &s.query("SELECT revision FROM _rep_tables")[0]["revision"];
    assert!(transactions.parse::<u32>().unwrap() <= 40);
    assert!(blobs.take_requests().len() <= 3 * 2000 + 10);
}
