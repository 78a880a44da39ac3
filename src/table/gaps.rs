//! Gaps: all by which a table is known to differ from its source.
//!
//! A gap ends with its cause. Until then the table needs attention, unless someone has accepted the gap.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::backfill::Backfill;
use crate::error::{Cause, Error, Kind, Problem};
use crate::schema::{Key, Time};

/// A gap names at most so many keys.
const MOST_KEYS: usize = 100;

/// What is amiss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lack {
    FailedExport,
    /// The table was exported again, or the source was restored. Deletes may be missing.
    NewExport,
    /// A folder or a file went before the table had read it.
    LostFile,
    /// A full read found no row at all, and was not applied.
    EmptySource,
    /// Someone has dropped the table or a column, or has added rows.
    ChangedByHand,
    /// The table or a column was gone while all rows had digests, which can show that it is back whole.
    DroppedByHand,

    RemovedByHand,
    /// The table was read from a source that no longer had all of it.
    MissingRows,
    /// Not all of an old table has been read yet.
    Adopting,
    Backfill(Backfill),
    /// The history lacks past versions that no read of the source can give.
    History,
    /// The newest labels could not be read.
    Labels,
    /// A delete without a version may belong to either life of its key.
    DoubtfulDelete,
    /// No later change can clear a bad row whose key or version cannot be read.
    UnrankedRow,
    DroppedRow,
    /// The same, in the target from which the table has moved. No entry stands for it here.
    DroppedElsewhere,
    /// Rows are not as their digests say that they were written.
    Edited,
    EditedHistory,
    /// The rows match their digests, and differ from what the source now says of the same changes.
    Unverified,
    /// The table differs from the application, and that could not be repaired.
    Unreconciled,
    /// The identity cannot be shown to read these columns in clear.
    Secured(Vec<String>),
    /// A full read has brought the export's rows up to the settings, and not those from the application.
    StaleRefills {
        /// Some may fail the filter.
        are_unjudged: bool,
    },
}

impl Lack {
    /// For an error that a source or the catalogue has raised.
    pub fn of(error: &Error) -> Self {
        match error.kind {
            _ if error.cause == Some(Cause::ExportFailed) => Self::FailedExport,
            Kind::Reinitialised => Self::NewExport,
            Kind::Purged => Self::LostFile,
            Kind::Empty => Self::EmptySource,
            _ => Self::ChangedByHand,
        }
    }

    /// The `kind` that users see.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::FailedExport => "failed_export",
            Self::NewExport => "new_export",
            Self::LostFile => "lost_file",
            Self::EmptySource => "empty_source",
            Self::ChangedByHand
            | Self::DroppedByHand
            | Self::RemovedByHand
            | Self::Edited
            | Self::EditedHistory => "changed_by_hand",
            Self::Unverified => "unverified",
            Self::Unreconciled => "unreconciled",
            Self::Secured(_) => "secured_column",
            Self::MissingRows | Self::Adopting => "missing_rows",
            Self::History | Self::Backfill(Backfill::History | Backfill::LostHistory) => "history",
            Self::Backfill(_) | Self::StaleRefills { .. } => "settings",
            Self::Labels => "labels",
            Self::DoubtfulDelete => "doubtful_delete",
            Self::UnrankedRow | Self::DroppedRow | Self::DroppedElsewhere => "bad_row",
        }
    }

    /// Lowest first. The remedy for one gap mostly mends the less urgent ones too.
    fn urgency(&self) -> u8 {
        match self {
            Self::FailedExport => 0,
            Self::NewExport => 1,
            Self::LostFile
            | Self::EmptySource
            | Self::ChangedByHand
            | Self::DroppedByHand
            | Self::RemovedByHand
            | Self::Adopting => 2,
            Self::MissingRows | Self::Edited | Self::Unverified | Self::Unreconciled => 3,
            Self::Backfill(_)
            | Self::Labels
            | Self::Secured(_)
            | Self::EditedHistory
            | Self::StaleRefills { .. } => 4,
            Self::History
            | Self::DoubtfulDelete
            | Self::UnrankedRow
            | Self::DroppedRow
            | Self::DroppedElsewhere => 5,
        }
    }

    pub fn is_by_hand(&self) -> bool {
        matches!(
            self,
            Self::ChangedByHand | Self::DroppedByHand | Self::RemovedByHand
        ) || self.is_edit()
    }

    /// Whether the table is partial by it.
    pub fn is_missing_rows(&self) -> bool {
        matches!(
            self,
            Self::LostFile | Self::RemovedByHand | Self::MissingRows | Self::Adopting
        )
    }

    /// Whether changes of the source have not reached the table.
    pub fn is_missing_changes(&self) -> bool {
        self.is_missing_rows()
            || matches!(
                self,
                Self::FailedExport
                    | Self::NewExport
                    | Self::EmptySource
                    | Self::ChangedByHand
                    | Self::DroppedByHand
            )
    }

    /// Whether the table has dead rows by it, or lacks live ones. Quarantined rows do not count,
    /// since every reader is told their number.
    pub fn is_wrong_rows(&self) -> bool {
        use Backfill::{NarrowerThan, ParentMoved, WiderThan};
        self.is_missing_changes()
            || matches!(
                self,
                Self::Backfill(WiderThan(_) | NarrowerThan(_) | ParentMoved)
                    | Self::Edited
                    | Self::Unverified
                    | Self::Unreconciled
                    | Self::StaleRefills { are_unjudged: true }
            )
    }

    /// A read of the whole source settles the others: it finds them again if their cause remains.
    pub fn outlasts_full_reads(&self) -> bool {
        matches!(
            self,
            Self::History
                | Self::Labels
                | Self::Unreconciled
                | Self::Adopting
                | Self::StaleRefills { .. }
        ) || self.is_edit()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub lack: Lack,
    pub since: Time,
    pub problem: Problem,
    pub accepted: bool,
    /// The records that it is about, where those are known. The nil key stands for all beyond `MOST_KEYS`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub keys: BTreeSet<Key>,
}

impl Gap {
    /// Whether the other gap says nothing that this one does not.
    pub fn covers(&self, other: &Self) -> bool {
        self.lack == other.lack && self.problem == other.problem && other.keys.is_subset(&self.keys)
    }

    /// The keys stand only here, so that no log has them.
    pub fn detail(&self) -> String {
        let message = &self.problem.message;
        let name = |key: &Key| {
            if key.is_nil() {
                "and more".to_owned()
            } else {
                key.to_string()
            }
        };
        match Vec::from_iter(self.keys.iter().rev().map(name)).join(", ") {
            keys if keys.is_empty() => message.clone(),
            keys => format!("{message}: {keys}"),
        }
    }
}

/// The most urgent first. For each lack there is at most one gap that is accepted, and one that is not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gaps(Vec<Gap>);

impl Gaps {
    pub fn all(&self) -> impl Iterator<Item = &Gap> {
        self.0.iter()
    }

    pub fn unaccepted(&self) -> impl Iterator<Item = &Gap> {
        self.all().filter(|gap| !gap.accepted)
    }

    /// The most urgent of the gaps that nobody has accepted.
    pub fn first(&self, is_meant: impl Fn(&Lack) -> bool) -> Option<&Gap> {
        self.unaccepted().find(|gap| is_meant(&gap.lack))
    }

    pub fn is_partial(&self) -> bool {
        self.all().any(|gap| gap.lack.is_missing_rows())
    }

    /// A gap that is open already keeps its time and takes the newer error. What was accepted stays
    /// so, if the very same is found again.
    pub fn open(&mut self, lack: Lack, error: Error, since: Time) {
        let (problem, keys) = (error.into(), BTreeSet::new());
        self.add(Gap {
            lack,
            since,
            problem,
            accepted: false,
            keys,
        });
    }

    /// Puts a gap that names these keys in the place of any other of its lack.
    pub fn replace(&mut self, lack: Lack, error: Error, keys: &[Key], now: Time) {
        let since = self.first(|it| *it == lack).map_or(now, |gap| gap.since);
        self.close_unaccepted(&lack);
        let mut named = BTreeSet::from_iter(keys.iter().copied().take(MOST_KEYS));
        named.extend((keys.len() > MOST_KEYS).then(Key::nil));
        self.add(Gap {
            lack,
            since,
            problem: error.into(),
            accepted: false,
            keys: named,
        });
    }

    pub fn add(&mut self, gap: Gap) {
        // A new export takes the place of one that has failed.
        if gap.lack == Lack::NewExport {
            self.close(|lack| *lack == Lack::FailedExport);
        }
        if self.all().any(|old| old.accepted && old.covers(&gap)) {
            return;
        }
        let is_same = |old: &&mut Gap| old.lack == gap.lack && old.accepted == gap.accepted;
        let Some(old) = self.0.iter_mut().find(is_same) else {
            self.0.push(gap);
            return self.0.sort_by_key(|gap| gap.lack.urgency());
        };
        old.problem = gap.problem;
        for key in gap.keys {
            let has_room = old.keys.len() < MOST_KEYS || old.keys.contains(&key);
            old.keys.insert(if has_room { key } else { Key::nil() });
        }
    }

    pub fn close(&mut self, has_ended: impl Fn(&Lack) -> bool) {
        self.0.retain(|gap| !has_ended(&gap.lack));
    }

    pub fn close_unaccepted(&mut self, lack: &Lack) {
        self.0.retain(|gap| gap.accepted || gap.lack != *lack);
    }

    /// A gap that names keys ends with its last key.
    pub fn close_for(&mut self, key: &Key, is_meant: impl Fn(&Lack) -> bool) {
        self.0.retain_mut(|gap| {
            !(is_meant(&gap.lack) && gap.keys.remove(key) && gap.keys.is_empty())
        });
    }

    pub fn accept(&mut self, is_meant: impl Fn(&Gap) -> bool) {
        for mut gap in std::mem::take(&mut self.0) {
            gap.accepted |= is_meant(&gap);
            self.add(gap);
        }
    }

    /// Tells the gaps that a full read was to end why it cannot.
    pub fn explain(&mut self, cause: &Error, is_meant: impl Fn(&Lack) -> bool) {
        for gap in self
            .0
            .iter_mut()
            .filter(|gap| !gap.accepted && is_meant(&gap.lack))
        {
            gap.problem = match &gap.lack {
                Lack::Backfill(backfill) => backfill.unfilled(cause).into(),
                _ => cause
                    .clone()
                    .at("the table was exported again, and cannot be reloaded")
                    .into(),
            };
        }
    }
}
