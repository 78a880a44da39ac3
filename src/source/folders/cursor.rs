//! Where a table stands in the folders, and what it has seen of its export.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::names::folder_time;
use super::walk::Walk;
use crate::batch::{Cursor, Progress, ReadStatus};
use crate::error::Result;
use crate::schema::{TableName, Time};
use crate::source::cdm::{Export, FileOffset};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FolderCursor {
    /// The first folder that is not wholly applied. Empty for the oldest there is.
    pub next: String,
    /// The files of that folder that have been begun, by path.
    pub files: BTreeMap<String, FileOffset>,
    /// That folder is being read again, so the table may have more of it than `files` says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_gone_back: bool,
    /// The first folder in which the table had files, or at which its reload began.
    pub first: Option<String>,
    /// The first folder in which it had files, which a purge reaches before the others.
    #[serde(default)]
    pub first_files: Option<String>,
    /// The latest folder in which it had files, which a restore takes before the others.
    #[serde(default)]
    pub last_files: Option<String>,
    /// When the initial export ended; `Time::NO_DATE` if it has, and the model does not say when.
    pub exported: Option<Time>,
    /// That export ended with failures.
    #[serde(default)]
    pub failed: bool,
    /// Where the table was seen to be exported again.
    pub again: Option<String>,
    pub partial: bool,
    /// The size of the table's files in the folders before `next`.
    #[serde(default)]
    pub bytes: u64,
    /// How many files that is, since `again` or else since the start. None in a cursor of format 2 or 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_count: Option<u64>,
    /// What the table had read, until this read has come as far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<ReadBefore>,
    /// The folder from which on a finished export has been paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<String>,
    /// The folders that were gone before the table came to them. Every later read lacks them too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub lost: BTreeSet<String>,
    /// The folders that a restore had taken when this read began. The source no longer has their changes.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub undone: BTreeSet<String>,
    /// The folder before `next`, if it was the newest closed one when the table passed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest: Option<NewestFolder>,
    /// The table's own cursor, for a partial read that has yet to come as far. The read takes it on there,
    /// or it would take a new export for the first, and forget where the table began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub joins: Option<Box<Self>>,
}

/// A file may still land in a folder that has just been closed. So every run lists that folder again,
/// up to the run that finds a further folder closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewestFolder {
    name: String,
    /// The size of the table's files in it.
    size: u64,
    /// See `Listing::names`. A file may land while another is purged.
    #[serde(default)]
    names: Option<u32>,
    /// The cursor's `bytes` and `file_count` before this folder.
    before: (u64, Option<u64>),
}

/// How much a table has read from the start of its export up to a folder. A later read that finds
/// less has lost a folder or a file, and must delete nothing for being absent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadBefore {
    pub through: String,
    amount: Amount,
}

/// Files are the better measure, since a file that someone has mended may be shorter.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Amount {
    Files(u64),
    Bytes(u64),
}

impl ReadBefore {
    pub fn is_more_than(&self, files: u64, bytes: u64) -> bool {
        match self.amount {
            Amount::Files(read) => read > files,
            Amount::Bytes(read) => read > bytes,
        }
    }
}

impl FolderCursor {
    pub fn move_to(&mut self, folder: &str) {
        self.join_by(folder);
        if self.next != folder {
            self.next = folder.to_owned();
            self.bytes += self.bytes_in_folder();
            self.file_count = self.file_count.map(|count| count + self.files_in_folder());
            self.files.clear();
            self.has_gone_back = false;
        }
    }

    /// Goes on as the table's own cursor, from the start of that cursor's folder, if that is no later than this one.
    fn join_by(&mut self, folder: &str) {
        while let Some(mut own) = self.joins.take_if(|own| own.next.as_str() <= folder) {
            own.lost.append(&mut self.lost);
            own.undone.append(&mut self.undone);
            own.files.clear();
            *self = *own;
        }
    }

    /// A file that was replaced after it was begun is read again from its start.
    pub fn move_within(&mut self, path: String, spot: FileOffset) {
        let before = self.files.get(&path);
        self.has_gone_back |= before.is_some_and(|it| it.etag != spot.etag);
        self.files.insert(path, spot);
    }

    /// Moves past all closed folders, of which the table has nothing left to read.
    pub fn move_to_open(&mut self, walk: &Arc<Walk>, table: &TableName) -> Result<()> {
        if self.next < walk.open
            && let Some(name) = walk.closed_from(&self.next)?.last()
        {
            self.move_to(name);
            let listing = walk.listing(name)?;
            self.newest = Some(NewestFolder {
                name: name.clone(),
                size: listing.bytes(table),
                names: listing.names(table),
                before: (self.bytes, self.file_count),
            });
        }
        self.move_to(&walk.open);
        Ok(())
    }

    /// Goes back to the folder that was the newest, if that has gained rows since. Returns whether it has.
    pub fn look_again(&mut self, walk: &Arc<Walk>, table: &TableName) -> Result<bool> {
        // A read that starts where the table stands never passes that folder, so it looks in the table's place.
        self.join_by(&self.next.clone());
        let Some(newest) = self.newest.take() else {
            return Ok(false);
        };
        let listing = walk.listing(&newest.name)?;
        let has_other_files = listing
            .names(table)
            .is_some_and(|it| Some(it) != newest.names);
        if listing.bytes(table) > newest.size || has_other_files {
            (self.next, (self.bytes, self.file_count)) = (newest.name, newest.before);
            self.has_gone_back = true;
            return Ok(true);
        }
        self.newest = (self.next == walk.open).then_some(newest);
        Ok(false)
    }

    /// The folder at which a read of the whole table starts.
    pub fn start(&self) -> Option<&String> {
        self.again.as_ref().or(self.first.as_ref())
    }

    /// What a new read from `start` must find.
    pub fn read_before(&self) -> Option<ReadBefore> {
        if self.expected.is_some() {
            return self.expected.clone();
        }
        let amount = match self.file_count {
            Some(count) => Amount::Files(count + self.files_in_folder()),
            None if self.again.is_none() => Amount::Bytes(self.bytes + self.bytes_in_folder()),
            None => return None,
        };
        Some(ReadBefore {
            through: self.last_files.clone()?,
            amount,
        })
    }

    /// Once the read has passed the folders that the table had read: whether it has found less.
    pub fn has_found_less(&mut self) -> bool {
        let expected = self
            .expected
            .take_if(|expected| expected.through < self.next);
        expected.is_some_and(|it| it.is_more_than(self.file_count.unwrap_or_default(), self.bytes))
    }

    /// An empty file counts as none, so that one which was emptied is missed.
    fn files_in_folder(&self) -> u64 {
        self.files.values().filter(|spot| spot.offset > 0).count() as u64
    }

    pub fn bytes_in_folder(&self) -> u64 {
        self.files.values().map(|spot| spot.offset).sum()
    }

    /// Whether a model that says this shows another export than the one that was read.
    pub fn is_other_export(&self, export: Export) -> bool {
        let Some(before) = self.exported else {
            return false;
        };
        match export {
            Export::Running => true,
            Export::Paused => false,
            Export::Failed => !self.failed,
            Export::Finished { .. } if self.failed => true,
            Export::Finished { at } => before != Time::NO_DATE && at.is_some_and(|at| at != before),
        }
    }

    pub fn progress(&self, read_status: ReadStatus, open: &str) -> Progress {
        let position = match self.files.last_key_value() {
            Some((path, spot)) => format!("{path}, row {}", spot.row),
            None => format!("before {}", self.next),
        };
        let opened = folder_time(&self.next);
        Progress {
            cursor: Cursor::of(self),
            position,
            read_status,
            behind_since: if self.next.as_str() < open {
                opened
            } else {
                None
            },
            partial: self.partial,
            complete_through: opened,
            ..Default::default()
        }
    }
}
