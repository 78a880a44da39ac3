//! The target is the only copy. This file has the scene that its tests share: a purged lake, and a
//! target that has what the lake has lost and lacks what the settings hide.

mod every_input;
mod full_reads;
mod readers;
mod remembered;

use std::collections::BTreeSet;

use crate::choosing::KEY;
use crate::support::db::{NULL, Row};
use crate::support::{Scene, Table, folder};

/// Every value that the settings hide has this in it, and no other has.
const HIDDEN: &str = "hush";

const SETTINGS: &str = "history = true
companies = ['usmf', 'demf']
shared_tables = ['currency']
tables = ['t', 'currency', 'pay*']
exclude_tables = ['payroll']
[mask]
email = 'hash'
[table.t]
where = \"kind <> 'draft'\"
exclude_columns = ['salary']
indexes = [['name']]
[table.currency]
columns = ['name']
";

fn t() -> Table {
    let text =
        ["name", "dataareaid", "kind", "email", "salary"].map(|it| format!("{it}:string:80"));
    let mut columns = Vec::from_iter(text.iter().map(String::as_str));
    columns.push("qty:int64");
    Table::new("t", &columns)
}

fn put(n: u64, version: i64, [name, company, kind]: [&str; 3]) -> String {
    t().upsert(
        n,
        version,
        &[name, company, kind, "hush@mail", "hush money", "1"],
    )
}

/// Each folder also has a row of each kind that must stay out.
fn publish(s: &Scene, n: u32, rows: &[String]) {
    let others = ["currency", "payroll", "worker"]
        .map(|name| Table::new(name, &["name:string", "note:string"]));
    let (version, mut rows) = (i64::from(n), rows.to_vec());
    rows.push(put(8, version, ["hush company", "frrt", "final"]));
    rows.push(put(9, version, ["hush draft", "usmf", "draft"]));
    let currency = [others[0].upsert(n.into(), version, &["euro", "hush note"])];
    let hidden = [others[1].upsert(n.into(), version, &["hush", "hush"])];
    s.lake.folder(
        n,
        &[&t(), &others[0], &others[1], &others[2]],
        &[
            ("t/1.csv", &rows),
            ("currency/1.csv", &currency),
            ("payroll/1.csv", &hidden),
            ("worker/1.csv", &hidden),
        ],
    );
}

/// The table `t` has rows of two companies, a flagged row, past versions and a quarantined row.
/// The lake has none of them any more, and a change that waits.
fn purged(s: &mut Scene) {
    s.set("TIDEMARK_MASK_KEY", KEY);
    s.configure(SETTINGS);
    let first = [
        (1, "a1", "usmf"),
        (2, "b1", "demf"),
        (3, "c1", "usmf"),
        (4, "d1", "usmf"),
    ];
    let mut rows = first
        .map(|(n, name, company)| put(n, 1, [name, company, "final"]))
        .to_vec();
    rows.push(t().upsert(
        5,
        1,
        &["e1", "usmf", "final", "hush@mail", "hush money", "many"],
    ));
    publish(s, 1, &rows);
    publish(
        s,
        2,
        &[put(2, 2, ["b2", "demf", "final"]), t().delete(3, 2)],
    );
    publish(s, 3, &[]);
    s.run("sync", 1).says(&["quarantine"]);
    for n in 1..=2 {
        s.lake.remove(&folder(n));
    }
    publish(s, 4, &[put(6, 4, ["f4", "usmf", "final"])]);
}

fn without_file(s: &Scene) {
    std::fs::remove_file(s.path("tidemark.toml")).unwrap();
}

/// None for a table that does not exist.
fn all_of(s: &Scene, table: &str) -> Vec<Row> {
    s.try_query(&format!("SELECT * FROM {{s}}[{table}]"))
        .unwrap_or_default()
}

/// Every value of the source that the target holds, each with its place.
fn holdings(s: &Scene) -> BTreeSet<String> {
    let mut held = BTreeSet::new();
    for table in ["t", "currency", "payroll", "worker"] {
        for table in [
            table.to_owned(),
            format!("{table}_history"),
            format!("stage_{table}"),
        ] {
            for row in all_of(s, &table) {
                let cells = row
                    .iter()
                    .filter(|(column, value)| !column.starts_with('_') && *value != NULL);
                let place = format!("{table} {} v{}", row["id"], row["versionnumber"]);
                held.extend(cells.map(|(column, value)| format!("{place} {column} = {value}")));
            }
        }
    }
    let entries = s.query(&format!(
        "SELECT q.* FROM {{rep}}quarantine AS q JOIN {{rep}}tables AS t ON t.table_id = q.table_id \
         WHERE t.schema_name = '{}'",
        s.schema
    ));
    held.extend(
        entries
            .iter()
            .map(|entry| format!("quarantine {}", entry["raw_text"])),
    );
    held
}
