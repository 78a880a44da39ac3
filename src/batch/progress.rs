//! How far a read has come.

use super::cursor::Cursor;
use crate::schema::{Key, Time};

/// How far a read has come. It commits together with the rows that it covers.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub cursor: Cursor,
    /// The cursor in words, for people.
    pub position: String,
    pub read_status: ReadStatus,
    /// When the oldest unread change was made, if the source knows.
    pub behind_since: Option<Time>,
    /// The source no longer has the start of the table.
    pub partial: bool,
    /// The rows and the cursor are those of an old table that is being adopted.
    pub is_adopted: bool,
    /// The batch has changes from beyond the cursor, since a long load is sorted.
    pub runs_ahead: bool,
    /// How many live rows the source holds at the cursor, if it knows.
    pub live_rows: Option<u64>,
    /// The wrapping sum of `key_hash` over those rows. It shows a loss that a doubled row hides in the count.
    pub key_sum: Option<u32>,
    /// Once this batch is applied, the table has every change that the source finished before this
    /// time. A source that cannot tell sooner sets the time on the batch that reaches the end.
    pub complete_through: Option<Time>,
    /// How much of the read is done, from 0 to 1, where that is cheap to know.
    pub share_read: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReadStatus {
    /// There is more to read now.
    #[default]
    More,
    /// The source has yet to finish something that the table needs.
    Waiting,
    End,
}

/// `read` as a share of `total`. A total of zero counts as fully read.
pub fn share(read: u64, total: u64) -> f64 {
    if read >= total {
        1.0
    } else {
        read as f64 / total as f64
    }
}

/// Cursors hold sums of it, so it must never change.
pub fn key_hash(key: &Key) -> u32 {
    xxhash_rust::xxh3::xxh3_64(key.as_bytes()) as u32
}
