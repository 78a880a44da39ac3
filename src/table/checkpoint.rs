//! Where a table stands in its source, and how a batch moves that.

use serde::Serialize;

use super::gaps::Lack;
use super::names::TableSlot;
use super::state::{LoadProgress, Phase, TableState};
use crate::batch::{Batch, Cursor, ReadStatus};
use crate::error::Error;
use crate::schema::Time;

/// It commits together with the rows that it covers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    /// See `Location::identity`.
    pub source: Option<String>,
    pub cursor: Option<Cursor>,
    /// The cursor, for people.
    pub position: Option<String>,
    /// Every change that the source finished before this time is applied.
    pub complete_through: Option<Time>,
    /// When the oldest change came about that is not applied.
    pub behind_since: Option<Time>,
    /// The stamp of the transaction that brought all tables of its group to the same folder. Any other
    /// move clears it. So a group is whole while all its tables have the same epoch.
    pub group_epoch: Option<Time>,
}

/// The work that a source has after a cursor.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Pending {
    /// When the oldest of the work came about, if the source knows.
    pub since: Option<Time>,
    pub what: String,
}

/// Where a read of a whole table starts.
#[derive(Default)]
pub struct Start {
    pub cursor: Option<Cursor>,
    /// Why a read from there will not see the whole table.
    pub gap: Option<Error>,
    /// When the folder was opened at which it starts.
    pub opened: Option<Time>,
    /// The source still has all that follows the table's present cursor.
    pub joins_previous: bool,
    /// Folders after the start are known to be gone.
    pub has_lost_folders: bool,
}

impl TableState {
    /// `since` is when the oldest of the table's work came about, as far as was known before the read.
    pub fn move_past(&mut self, batch: &Batch, since: Option<Time>, stamp: Time) {
        let (progress, is_main) = (&batch.progress, self.slot() == TableSlot::Main);
        // An empty batch that moves no cursor is no progress: the same error may follow it again.
        let has_moved = is_main && self.cursor() != Some(&progress.cursor);
        if batch.records() > 0 || progress.read_status != ReadStatus::More || has_moved {
            self.resume();
        }
        if is_main {
            self.problems.runs_ahead = progress.read_status == ReadStatus::More
                && (self.problems.runs_ahead || progress.runs_ahead);
        }
        self.privacy
            .companies
            .add(&batch.companies.named, &self.settings);
        self.checkpoint.group_epoch = None;
        if progress.is_adopted {
            return self.move_adoption_past(progress, stamp);
        }
        self.checkpoint.behind_since = match progress.read_status {
            ReadStatus::End if is_main => None,
            _ => progress.behind_since.or(since),
        };
        if !is_main || !self.is_loaded() {
            let began = self.stats.load.map_or(stamp, |load| load.began);
            let share = progress.share_read;
            self.stats.load = Some(LoadProgress { began, share });
        }
        for error in &batch.gaps {
            self.gaps_of(self.slot())
                .open(Lack::of(error), error.clone(), stamp);
        }
        self.note_secured(self.slot(), &batch.secured, stamp);
        if is_main {
            self.follow(batch, stamp);
        } else {
            self.move_full_read_past(batch);
        }
    }

    fn follow(&mut self, batch: &Batch, stamp: Time) {
        let progress = &batch.progress;
        self.phase = Phase::Following(progress.read_status);
        self.checkpoint.cursor = Some(progress.cursor.clone());
        self.checkpoint.position = Some(progress.position.clone());
        if progress.partial && !std::mem::replace(&mut self.problems.is_read_in_part, true) {
            self.note_missing_rows(stamp);
        }
        if progress.read_status == ReadStatus::End {
            self.stats.synced = Some(stamp);
            self.stats.loaded.get_or_insert(stamp);
            self.stats.load = None;
        }
        self.read_through(progress.complete_through);
    }

    /// Takes the time through which the source's changes have been read. The table is complete
    /// through that time only once its first load is whole, and while no change is known to be missing.
    pub fn read_through(&mut self, time: Option<Time>) {
        let gaps = &self.problems.gaps;
        let never_was = |lack: &Lack| {
            matches!(
                lack,
                Lack::MissingRows | Lack::RemovedByHand | Lack::Adopting
            )
        };
        let is_held_back =
            gaps.first(Lack::is_missing_changes).is_some() || self.problems.left_export;
        if !self.is_loaded() || gaps.first(never_was).is_some() {
            self.checkpoint.complete_through = None;
        } else if time.is_some() && !is_held_back {
            self.checkpoint.complete_through = time;
        }
    }
}
