//! Sorts the changes of many batches by key, on disk.
//!
//! Each batch becomes a sorted run in a temporary file that has no name. The batches have passed the
//! filter and the masks, so no file holds a hidden value.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek};

use crate::batch::{Batch, Change, Content, Rank, Rows};
use crate::destination::Dialect;
use crate::schema::Value;

/// Each of up to 64 runs of a table has one.
const BUFFER: usize = 16 << 10;
const UPSERT: i64 = 0;
const WITHHELD: i64 = 1;
const DELETE: i64 = 2;

pub struct Spool {
    /// Gives the order of keys.
    dialect: Dialect,
    runs: Vec<Run>,
}

struct Run {
    file: BufReader<File>,
    unread: usize,
    /// The head of the change that is next. An upsert's cells follow it in the file.
    head: Rows,
}

impl Spool {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            runs: Vec::new(),
        }
    }

    /// Leaves it empty.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.dialect))
    }

    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    pub fn add(&mut self, batch: &Batch) -> io::Result<()> {
        let mut changes = Vec::from_iter(&batch.changes);
        changes.sort_by_cached_key(|change| self.dialect.sort_key(change.key));
        let (mut file, mut head) = (
            BufWriter::with_capacity(BUFFER, tempfile::tempfile()?),
            Rows::default(),
        );
        for Change {
            key,
            rank,
            content,
            settled,
        } in changes
        {
            let kind = match content {
                Content::Upsert(_) => UPSERT,
                Content::Withheld => WITHHELD,
                Content::Delete => DELETE,
            };
            head.clear();
            let row = head.add([
                (*key).into(),
                rank.version.into(),
                rank.first.into(),
                rank.sink.into(),
                kind.into(),
                Value::Bool(*settled),
            ]);
            head.write(row, &mut file)?;
            if let Content::Upsert(row) = content {
                batch.rows.write(*row, &mut file)?;
            }
        }
        let mut file = file.into_inner()?;
        file.rewind()?;
        self.runs.push(Run {
            file: BufReader::with_capacity(BUFFER, file),
            unread: batch.changes.len(),
            head,
        });
        Ok(())
    }

    pub fn into_sorted(self) -> io::Result<Sorted> {
        let mut sorted = Sorted {
            heads: vec![None; self.runs.len()],
            spool: self,
            order: BinaryHeap::new(),
        };
        (0..sorted.heads.len()).try_for_each(|run| sorted.advance(run))?;
        Ok(sorted)
    }
}

/// All changes by key. Those of one key keep the order in which they came.
pub struct Sorted {
    spool: Spool,
    /// Each run's next change. An upsert's cells are yet to be read.
    heads: Vec<Option<(Change, i64)>>,
    /// Their sort keys, each with its run.
    order: BinaryHeap<Reverse<(u128, usize)>>,
}

impl Sorted {
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn move_next_to(&mut self, batch: &mut Batch) -> io::Result<()> {
        if let Some(Reverse((_, run))) = self.order.pop()
            && let Some((mut change, kind)) = self.heads[run].take()
        {
            change.content = match kind {
                UPSERT => Content::Upsert(batch.rows.read(&mut self.spool.runs[run].file)?),
                WITHHELD => Content::Withheld,
                _ => Content::Delete,
            };
            batch.changes.push(change);
            self.advance(run)?;
        }
        Ok(())
    }

    fn advance(&mut self, number: usize) -> io::Result<()> {
        let run = &mut self.spool.runs[number];
        if run.unread == 0 {
            return Ok(());
        }
        run.unread -= 1;
        run.head.clear();
        let row = run.head.read(&mut run.file)?;
        let mut values = run.head.values(row);
        let [key, version, first, sink, kind, settled] =
            std::array::from_fn(|_| values.next().unwrap_or(Value::Null));
        let (key, kind) = key
            .key()
            .zip(kind.int())
            .ok_or(io::ErrorKind::InvalidData)?;
        let rank = Rank {
            version: version.int(),
            first: first.time(),
            sink: sink.time(),
        };
        let change = Change {
            key,
            rank,
            content: Content::Delete,
            settled: settled.is_true(),
        };
        self.heads[number] = Some((change, kind));
        self.order
            .push(Reverse((self.spool.dialect.sort_key(key), number)));
        Ok(())
    }
}
