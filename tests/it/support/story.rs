//! Seeded random histories of one table, and a slow, obvious oracle for what they must leave.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::db::{NULL, Row};
use super::lake::{Lake, Table, key, stored_time};

/// The columns that the oracle speaks for.
const COLUMNS: [&str; 7] = [
    "isdeleted",
    "versionnumber",
    "sinkcreatedon",
    "sinkmodifiedon",
    "name",
    "qty",
    "extra",
];
const BAD_NUMBER: &str = "many";

#[derive(Clone)]
struct Change {
    key: u64,
    version: Option<i64>,
    at: i64,
    /// None for a delete.
    cells: Option<Vec<String>>,
}

pub struct Story {
    /// Each folder's model and its changes, in the order in which they are read.
    folders: Vec<(Table, Vec<Change>)>,
}

pub type Rows = BTreeMap<String, Vec<String>>;

impl Story {
    /// Few versions and times, so that ties, repeats and re-creations are common.
    pub fn new(seed: u64, folders: usize, keys: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let [longer_from, decimal_from, extra_from] = [(); 3].map(|()| rng.usize(1..=folders));
        let mut earlier: Vec<Change> = Vec::new();
        let folder = |n: usize| {
            let name = if n < longer_from {
                "name:string:4"
            } else {
                "name:string:30"
            };
            let table = Table::new(
                "t",
                &[
                    name,
                    if n < decimal_from {
                        "qty:int64"
                    } else {
                        "qty:decimal:2"
                    },
                ],
            );
            let change = |_| {
                let at = rng.i64(0..12) + 4 * n as i64;
                // Bad rows have the odd versions, since one version has the same cells each time.
                let version = (rng.u8(..8) > 0).then(|| 2 * (rng.i64(1..5) + n as i64));
                let mut cells = vec!["é,\"\n".repeat(rng.usize(..4)), rng.i8(..).to_string()];
                cells[1] += if n >= decimal_from && rng.bool() {
                    ".25"
                } else {
                    ""
                };
                cells.extend((n >= extra_from).then(|| rng.alphabetic().to_string()));
                let fresh = Change {
                    key: rng.u64(..keys),
                    version,
                    at,
                    cells: Some(cells.clone()),
                };
                let change = match (rng.u8(..20), rng.choice(&earlier).cloned()) {
                    (0..2, Some(repeat)) => repeat,
                    (2..5, Some(repeat)) => Change { at, ..repeat },
                    (5..8, _) => Change {
                        cells: None,
                        ..fresh
                    },
                    (8, _) => Change {
                        cells: None,
                        version: None,
                        ..fresh
                    },
                    (9, _) => Change {
                        cells: Some(vec![cells[0].clone(), BAD_NUMBER.into()]),
                        version: version.map(|even| even + 1),
                        ..fresh
                    },
                    _ => fresh,
                };
                earlier.push(change.clone());
                change
            };
            let changes = (0..1 + (seed + n as u64) % (2 * keys))
                .map(change)
                .collect();
            (
                if n < extra_from {
                    table
                } else {
                    table.with("extra:string")
                },
                changes,
            )
        };
        Self {
            folders: (0..folders).map(folder).collect(),
        }
    }

    /// Writes the folder of that number, from 0, with its changes spread over files.
    pub fn write(&self, lake: &Lake, n: usize) {
        let (table, changes) = &self.folders[n];
        let line = |change: &Change| {
            let cells = change
                .cells
                .as_ref()
                .map(|cells| cells.iter().map(String::as_str).collect::<Vec<_>>());
            table.row(
                &key(change.key),
                change.version,
                change.at,
                cells.as_deref(),
            )
        };
        let rows: Vec<_> = changes.iter().map(line).collect();
        let files: Vec<_> = ["t/1.csv", "t/2026.csv", "t/2026_001.csv"]
            .into_iter()
            .zip(rows.chunks(rows.len().div_ceil(3)))
            .collect();
        lake.folder(n as u32 + 1, &[table], &files);
    }

    /// By key, the changes of the first folders that can be stored.
    fn changes(&self, folders: usize) -> BTreeMap<u64, Vec<&Change>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        let all = self.folders[..folders]
            .iter()
            .flat_map(|(_, changes)| changes);
        for change in all.filter(|change| {
            change
                .cells
                .as_ref()
                .is_none_or(|cells| cells[1] != BAD_NUMBER)
        }) {
            by_key.entry(change.key).or_default().push(change);
        }
        by_key
    }

    /// Whether the delete's key had a bad row before it, of this version or a higher one.
    fn has_bad_row_before(&self, folders: usize, delete: &Change, version: i64) -> bool {
        let mut all = self.folders[..folders]
            .iter()
            .flat_map(|(_, changes)| changes);
        all.any(|bad| {
            bad.cells
                .as_ref()
                .is_some_and(|cells| cells[1] == BAD_NUMBER)
                && bad.key == delete.key
                && bad.at < delete.at
                && bad.version >= Some(version)
        })
    }

    /// The table after the first folders, straight from the rule in `docs/reference/tables.md`.
    pub fn expected(&self, folders: usize, hard: bool) -> Rows {
        let row = |(n, changes): (u64, Vec<&Change>)| {
            let (upserts, deletes): (Vec<&Change>, Vec<&Change>) =
                changes.iter().partition(|change| change.cells.is_some());
            let winner = upserts
                .iter()
                .max_by_key(|upsert| (upsert.version, upsert.at))?;
            let same = upserts
                .iter()
                .filter(|upsert| upsert.version == winner.version && winner.version.is_some());
            let first = same.map(|upsert| upsert.at).min().unwrap_or(winner.at);
            let live = deletes
                .iter()
                .all(|delete| match (winner.version, delete.version) {
                    (Some(version), Some(deleted)) => version > deleted,
                    (Some(version), None) => {
                        first > delete.at && !self.has_bad_row_before(folders, delete, version)
                    }
                    (None, _) => first > delete.at,
                });
            let mut values = vec![
                u8::from(!live).to_string(),
                winner
                    .version
                    .map_or(NULL.into(), |version| version.to_string()),
            ];
            values.extend([first, winner.at].map(stored_time));
            let cells = winner.cells.as_ref()?;
            values.extend((0..3).map(|at| {
                cells
                    .get(at)
                    .filter(|cell| !cell.is_empty())
                    .cloned()
                    .unwrap_or(NULL.into())
            }));
            (live || !hard).then(|| (key(n), values))
        };
        self.changes(folders).into_iter().filter_map(row).collect()
    }

    /// Each version that the history must hold: key, version and the time it is valid from.
    pub fn expected_history(&self) -> Vec<[String; 3]> {
        let mut versions = BTreeMap::new();
        for change in self
            .changes(self.folders.len())
            .into_values()
            .flatten()
            .filter(|change| change.cells.is_some())
        {
            let first = versions
                .entry((
                    change.key,
                    change.version,
                    change.version.map_or(change.at, |_| 0),
                ))
                .or_insert(change.at);
            *first = change.at.min(*first);
        }
        let text = |((n, version, _), first): ((u64, Option<i64>, i64), i64)| {
            [
                key(n),
                version.map_or(NULL.into(), |v| v.to_string()),
                stored_time(first),
            ]
        };
        sorted(versions.into_iter().map(text))
    }
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    items
}

/// A target's rows in the oracle's form.
pub fn found(rows: &[Row]) -> Rows {
    rows.iter()
        .map(|row| {
            (
                row["id"].clone(),
                COLUMNS
                    .iter()
                    .map(|name| row.get(*name).cloned().unwrap_or(NULL.into()))
                    .collect(),
            )
        })
        .collect()
}

pub fn found_history(rows: &[Row]) -> Vec<[String; 3]> {
    sorted(
        rows.iter()
            .map(|row| ["id", "versionnumber", "_valid_from_utc"].map(|name| row[name].clone())),
    )
}
