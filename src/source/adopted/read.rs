//! Streams an old table into batches. One thread takes its rows from the database while another converts them.

use std::cell::OnceCell;
use std::sync::{Arc, mpsc};

use serde::{Deserialize, Serialize};

use super::columns::{HEAD_CELLS, Respelling};
use super::table::{OldTable, Part};
use crate::batch::{
    Builder, Cursor, Order, ParentRow, Progress, Rank, ReadStatus, Record, Row, Rows, share,
};
use crate::destination::{Dialect, Param, Statement};
use crate::error::{Interrupt, Result};
use crate::runtime::spawn;
use crate::schema::{Key, TableName, Type, Value, recid_of};
use crate::source::contract::{Request, RowSource};
use crate::table::TableId;

const BYTES_IN_A_CHUNK: usize = 256 << 10;
const PARENTS_AT_ONCE: usize = 20_000;
const CREATED: usize = 1;
const MODIFIED: usize = 2;
const VERSION: usize = 3;

#[derive(Default, Serialize, Deserialize)]
struct OldCursor {
    /// The place in `OldTable::parts`.
    part: usize,
    /// The rows of this key are read again, since a heap may have more of them.
    key: Option<OldKey>,
    rows: u64,
}

/// As the old table has it, so that the database compares it as it sorts.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldKey {
    Guid(Key),
    Text(String),
}

impl RowSource for OldTable {
    fn order(&self, _: &TableName) -> Result<Order> {
        Ok(Order::Versioned)
    }

    fn read_rows(&self, request: &Request<'_>, out: &mut Builder<'_>) -> Result<()> {
        let mut cursor = request
            .cursor
            .map_or(Ok(OldCursor::default()), Cursor::parse)?;
        out.bind(&Arc::new(self.mapping.shape.clone()))?;
        while let Some(part) = self.parts.get(cursor.part) {
            let first = cursor.key.clone().map(|key| match key {
                OldKey::Guid(key) => Param::Key(key),
                OldKey::Text(text) => Param::Name(text),
            });
            let (Part::Changes(query) | Part::Withheld(query)) = part;
            self.each_row(query.starting_at(first), |values| {
                let (cells, [deleted, key]) = values
                    .split_last_chunk()
                    .unwrap_or((&[], &[Value::Null; 2]));
                self.mapping.check_in_clear(cells)?;
                match (part, cells[0].key()) {
                    (Part::Withheld(_), Some(key)) => {
                        let (first, sink) = (cells[CREATED].time(), cells[MODIFIED].time());
                        out.withheld(
                            key,
                            Rank {
                                version: cells[VERSION].int(),
                                first,
                                sink,
                            },
                        );
                    }
                    _ => self.push(cells, *deleted, out),
                }
                cursor.rows += 1;
                if !out.is_full() {
                    return Ok(());
                }
                cursor.key = match *key {
                    Value::Guid(key) => Some(OldKey::Guid(key)),
                    other => other.string().map(OldKey::Text),
                };
                out.flush(self.progress(&cursor, ReadStatus::More))
            })?;
            (cursor.part, cursor.key) = (cursor.part + 1, None);
        }
        out.flush(self.progress(&cursor, ReadStatus::End))
    }
}

impl OldTable {
    /// What a parent table of Tidemark's knows of its records' companies, page by page.
    pub fn parents(
        &self,
        dialect: Dialect,
        own: TableId,
        mut store: impl FnMut(Vec<ParentRow>) -> Result<()>,
    ) -> Result<()> {
        let mut page = Vec::new();
        self.each_row(dialect.old_companies(own), |row| {
            let recid = recid_of(row[0].key().unwrap_or_default());
            page.push(ParentRow {
                recid,
                version: row[1].int(),
                company: row[2].to_string(),
            });
            match page.len() {
                PARENTS_AT_ONCE => store(std::mem::take(&mut page)),
                _ => Ok(()),
            }
        })?;
        store(page)
    }

    fn each_row(
        &self,
        query: Statement,
        mut each: impl FnMut(&[Value<'_>]) -> Result<()>,
    ) -> Result<()> {
        let (sender, chunks) = mpsc::sync_channel::<(Rows, Vec<(Row, usize)>)>(1);
        let fetch = move || {
            let mut chunk = <(Rows, Vec<_>)>::default();
            let send = |chunk| {
                sender
                    .send(chunk)
                    .map_err(|_| Interrupt::Cancelled.because("the old rows are no longer wanted"))
            };
            self.database
                .connect()?
                .connection
                .read(&[query], &mut |_, values| {
                    chunk
                        .1
                        .push((chunk.0.add(values.iter().copied()), values.len()));
                    if chunk.0.bytes() < BYTES_IN_A_CHUNK {
                        Ok(())
                    } else {
                        send(std::mem::take(&mut chunk))
                    }
                })?;
            send(chunk)
        };
        std::thread::scope(|scope| {
            let fetcher = spawn(scope, fetch);
            for (rows, places) in chunks {
                for (row, width) in places {
                    each(&Vec::from_iter(rows.values(row).take(width)))?;
                }
            }
            let outcome = fetcher
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            outcome.map_err(|error| error.at("the old table"))
        })
    }

    /// Adds the changes that an export would have had for this row.
    fn push(&self, cells: &[Value<'_>], deleted: Value<'_>, out: &mut Builder<'_>) {
        let respelt = cells
            .iter()
            .zip(&self.mapping.respellings)
            .map(|(cell, how)| Respelling::apply(*how, *cell));
        let mut cells = Vec::from_iter(respelt);
        let mut push = |cells: &[Value<'_>]| {
            let place = || {
                format!(
                    "{}.{}, Id {}",
                    self.object.schema,
                    self.object.name,
                    cells[0].key().unwrap_or_default()
                )
            };
            out.push(
                &OldRecord {
                    cells,
                    texts: OnceCell::new(),
                },
                place,
            );
        };
        // Tidemark keeps the first delivery of a version in `SinkCreatedOn`, and the last in `SinkModifiedOn`.
        if self.own.is_some() && cells[CREATED] != cells[MODIFIED] {
            let last = cells[MODIFIED];
            cells[MODIFIED] = cells[CREATED];
            push(&cells);
            cells[MODIFIED] = last;
        }
        push(&cells);
        if deleted != Value::Null {
            let delete: [_; HEAD_CELLS] = [
                cells[0],
                deleted,
                deleted,
                cells[VERSION],
                Value::Bool(true),
            ];
            push(&delete);
        }
    }

    fn progress(&self, cursor: &OldCursor, read_status: ReadStatus) -> Progress {
        Progress {
            cursor: Cursor::of(cursor),
            read_status,
            is_adopted: true,
            share_read: Some(share(cursor.rows, self.rows)),
            ..Default::default()
        }
    }
}

struct OldRecord<'a> {
    cells: &'a [Value<'a>],
    /// Only a value of another type than its column's goes through its text.
    texts: OnceCell<Vec<OnceCell<String>>>,
}

impl Record for OldRecord<'_> {
    fn cell(&self, index: usize) -> Option<&[u8]> {
        match self.cells.get(index)? {
            Value::Null => None,
            // This stands for bytes that are no text, which must not be stored as if they were.
            Value::Text("\u{fffd}") => Some(b"\xff"),
            _ => self.text(index).map(str::as_bytes),
        }
    }

    fn text(&self, index: usize) -> Option<&str> {
        match self.cells.get(index)? {
            Value::Null | Value::Text("\u{fffd}") => None,
            Value::Text(text) => Some(text),
            other => {
                let texts = self
                    .texts
                    .get_or_init(|| vec![OnceCell::new(); self.cells.len()]);
                Some(texts[index].get_or_init(|| other.to_string()))
            }
        }
    }

    fn typed(&self, index: usize, kind: Type) -> Option<Value<'_>> {
        self.cells.get(index)?.fit(kind)
    }
}
