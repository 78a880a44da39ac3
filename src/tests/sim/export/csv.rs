//! The rows and models of the exports that are CSV.

use serde_json::{Value, json};

use crate::tests::sim::records::{Change, Key, company_of};
use crate::tests::sim::scenario::TABLES;
use crate::tests::support::lake::{Table, key};

pub fn columns(table: usize) -> Table {
    Table::new(
        TABLES[table],
        &["name:string", "dataareaid:string", "serial:string"],
    )
}

pub fn line(columns: &Table, change: Change, now: i64) -> String {
    let cells = match change {
        Change::Upsert(n, row) => columns.row(
            &key(n),
            Some(row.version),
            now,
            Some(&[&row.name(), company_of(n), &row.serial.to_string()]),
        ),
        Change::Delete(n, version) => columns.row(&key(n), version, now, None),
    };
    cells + "\r\n"
}

/// It passes every filter, and its version is no number.
pub fn bad_line(table: usize, n: Key, now: i64) -> String {
    let good = columns(table).row(&key(n), Some(1), now, Some(&["bad", company_of(n), "0"]));
    format!("{},many,\r\n", good.strip_suffix(",1,").unwrap())
}

/// A table's part of a model, which names these files.
pub fn entity(columns: &Table, files: &[String]) -> Value {
    let partition = |file| json!({"location": format!("https://lake.invalid:443/c/{file}")});
    let mut entity = columns.entity();
    entity["partitions"] = files.iter().map(partition).collect();
    entity
}

pub fn model(entities: impl Iterator<Item = Value>) -> String {
    json!({"name": "cdm", "version": "1.0", "entities": entities.collect::<Vec<_>>()}).to_string()
}
