//! Delta tables, as the Spark job writes them: a change rewrites its whole file.

use std::collections::{BTreeMap, BTreeSet};

use super::contract::{Export, Finish};
use super::csv;
use crate::tests::sim::records::{Change, Key, Records, company_of};
use crate::tests::sim::scenario::{Pace, TABLES};
use crate::tests::sim::scheduler::EPOCH_SECONDS;
use crate::tests::sim::store::Container;
use crate::tests::support::lake::key;
use crate::tests::support::parquet::{self, DeltaRow};

const TEXTS: [&str; 3] = ["name", "dataareaid", "serial"];
const PARTS: Key = 2;

#[derive(Default)]
struct DeltaTable {
    /// The last change of each key, with its Sink time. Deleted keys stay, flagged.
    changes: BTreeMap<Key, (Change, i64)>,
    /// The parts that the next commit writes.
    changed: BTreeSet<Key>,
    /// The present file of each part.
    files: BTreeMap<Key, String>,
    /// 0 while the table is to be made anew.
    next_version: u64,
}

pub struct Delta {
    container: Container,
    tables: Vec<DeltaTable>,
    /// The files that a vacuum removes.
    replaced: Vec<String>,
}

impl Delta {
    pub fn new(container: Container, tables: usize, now: i64) -> Self {
        let entity = |table| csv::entity(&csv::columns(table), &[]);
        container.put("model.json", csv::model((0..tables).map(entity)), now);
        let mut delta = Self {
            container,
            tables: (0..tables).map(|_| DeltaTable::default()).collect(),
            replaced: Vec::new(),
        };
        for table in 0..tables {
            delta.commit(table, now);
        }
        delta
    }

    fn commit(&mut self, table: usize, now: i64) {
        let folder = format!("deltalake/{}_partitioned", TABLES[table]);
        let delta = &mut self.tables[table];
        let millis = (EPOCH_SECONDS + now) * 1000;
        let mut actions = Vec::new();
        if delta.next_version == 0 {
            self.container.remove(&folder);
            actions.extend(parquet::definition(&format!("{table}-{now}"), &TEXTS));
        }
        for part in std::mem::take(&mut delta.changed) {
            let file = format!("{part}-{now}.parquet");
            let changes = delta.changes.values().copied();
            let of_part = changes.filter(|(change, _)| change.key() % PARTS == part);
            let content = parquet::file(&TEXTS, &Vec::from_iter(of_part.map(row)));
            actions.push(parquet::add(&file, content.len(), millis));
            self.container
                .put(&format!("{folder}/{file}"), content, now);
            if let Some(old) = delta.files.insert(part, file) {
                actions.push(parquet::remove(&old, millis));
                self.replaced.push(format!("{folder}/{old}"));
            }
        }
        let (path, log) = parquet::commit(delta.next_version, &actions);
        self.container.put(&format!("{folder}/{path}"), log, now);
        delta.next_version += 1;
    }
}

fn row((change, sink): (Change, i64)) -> DeltaRow {
    let (version, texts) = match change {
        Change::Upsert(n, row) => (
            Some(row.version),
            Some(vec![
                row.name(),
                company_of(n).into(),
                row.serial.to_string(),
            ]),
        ),
        Change::Delete(_, version) => (version, None),
    };
    DeltaRow {
        id: key(change.key()),
        sink_micros: (EPOCH_SECONDS + sink) * 1_000_000,
        version,
        texts,
    }
}

impl Export for Delta {
    fn finish(&self) -> Finish {
        Finish::WithItsCommit
    }

    fn deliver(&mut self, table: usize, change: Change, _: &Records, now: i64) {
        let delta = &mut self.tables[table];
        delta.changes.insert(change.key(), (change, now));
        delta.changed.insert(change.key() % PARTS);
    }

    fn export(&mut self, table: usize, records: &Records, _: Pace, now: i64) {
        self.tables[table] = DeltaTable::default();
        for (key, row) in &records.rows {
            self.deliver(table, Change::Upsert(*key, *row), records, now);
        }
    }

    fn publish(&mut self, _: &[Records], now: i64) {
        for table in 0..self.tables.len() {
            if !self.tables[table].changed.is_empty() {
                self.commit(table, now);
            }
        }
    }

    /// The export makes its tables anew after a restore.
    fn restore(&mut self, _: usize, records: &[Records], now: i64) {
        for (table, records) in records.iter().enumerate() {
            self.export(table, records, Pace::AtOnce, now);
            self.commit(table, now);
        }
    }

    fn purge(&mut self, _: usize) -> bool {
        for file in self.replaced.drain(..) {
            self.container.remove(&file);
        }
        false
    }
}
