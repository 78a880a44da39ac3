//! How far each file of a replica has been read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::schema::Time;
use crate::source::cdm::FileOffset;
use crate::source::storage::Blob;

#[derive(Default, Serialize, Deserialize)]
pub struct ReplicaCursor {
    /// By the name of the live file.
    pub replica: BTreeMap<String, FileCursor>,
    /// A file was rewritten between two parts of one read, so what was read is not one state.
    pub mixed: bool,
    /// The read has been begun anew, since a file was rewritten in its middle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_started_over: bool,
    /// The read stopped at a fault. What came before it is not trusted once the file is rewritten.
    pub failed: bool,
    /// A file had been purged when the read began.
    #[serde(default)]
    pub partial: bool,
    /// A read has ended while the model called the export failed, and has reported that gap.
    #[serde(default)]
    pub export_failed: bool,
    /// Each file was read under one ETag, so no edit can have been missed.
    #[serde(default)]
    pub pinned: bool,
    /// The root's model may be outdated, so it never stands in for an own model that was there.
    #[serde(default)]
    pub has_own_model: bool,
    /// When the present read first listed the files. None between reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub began: Option<Time>,
    /// When each file that the table holds was written. An older snapshot would undo changes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub held: BTreeMap<String, Time>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FileCursor {
    pub spot: FileOffset,
    /// A hash of the bytes before the offset.
    pub tail: String,
    /// All bytes that reads of the file have seen. None in a cursor of format 2 or 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<Prefix>,
    /// All that the file had under the offset's ETag has been read.
    pub done: bool,
    /// When the file that the offset is in was written.
    #[serde(default)]
    pub written: Option<Time>,
    /// How often this read has found the file rewritten.
    #[serde(default)]
    pub rewrites: u32,
}

/// The first bytes of a file. A CRC can go on from its stored value, so no run reads them twice for it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    pub length: u64,
    crc: u32,
}

impl Prefix {
    /// With the part of a chunk that lies beyond it. The chunk must not begin after the prefix ends.
    pub fn with(self, offset: u64, chunk: &[u8]) -> Self {
        let new = chunk
            .get((self.length - offset) as usize..)
            .unwrap_or_default();
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(new);
        Self {
            length: self.length + new.len() as u64,
            crc: hasher.finalize(),
        }
    }
}

impl ReplicaCursor {
    pub fn position(&self) -> String {
        let rows: u64 = self.replica.values().map(|file| file.spot.row).sum();
        format!("{rows} rows of {} files", self.replica.len())
    }

    /// Whether the file has been read to its end as it is now.
    pub fn has_read(&self, file: &Blob) -> bool {
        self.replica
            .get(file.name())
            .is_some_and(|read| read.done && read.spot.etag == file.etag)
    }
}

impl FileCursor {
    pub fn at(spot: FileOffset) -> Self {
        Self {
            spot,
            ..Default::default()
        }
    }
}
