//! Tables that move together. This file has what their tests share.

mod after_sync;
mod moving;
mod troubles;
mod urls;

use crate::support::db::Row;
use crate::support::{Scene, Table};
use crate::views::export;

pub const GROUP: &str = "[group.sales]\ntables = ['head', 'line']";

pub fn tables() -> [Table; 3] {
    ["head", "line", "other"].map(|name| Table::new(name, &["n:int64"]))
}

/// Closes a folder with one order, whose number is the folder's, and so many lines.
pub fn order(s: &Scene, folder: u32, lines: u64) {
    let ([head, line, other], n) = (tables(), u64::from(folder));
    let row = |key| head.upsert(key, 1, &[&n.to_string()]);
    let lines: Vec<_> = (0..lines).map(|at| row(1000 * n + at)).collect();
    export(
        s,
        folder,
        &[(&head, &[row(n)]), (&line, &lines), (&other, &[row(n)])],
    );
}

pub fn counts(s: &Scene) -> [usize; 3] {
    ["head", "line", "other"].map(|name| s.rows(name).len())
}

/// The group's row of `_rep.groups`.
#[track_caller]
pub fn group(s: &Scene) -> Row {
    s.query(&format!(
        "SELECT * FROM {{rep}}groups WHERE schema_name = '{}'",
        s.schema
    ))
    .remove(0)
}
