//! The winner rule: which change of a key wins, and what that does to its row and tombstone.
//!
//! Everything kept per key is a plain minimum or maximum, so the outcome is the same for any
//! order of changes and any split into batches. `docs/reference/tables.md` states the rule in words.

use foldhash::{HashMap, HashMapExt};

use crate::batch::change::{Change, Content, Order};
use crate::batch::rows::Row;
use crate::schema::{Key, Time};

pub use crate::batch::Rank;

/// A summary of all deletes of a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deletes {
    /// The highest version of any delete.
    pub version: Option<i64>,
    /// The latest time of any delete without a version.
    pub unversioned: Option<Time>,
    /// The latest time of any delete. Upserts without a version are ranked against this time.
    pub latest: Option<Time>,
}

impl Deletes {
    pub fn of(rank: Rank) -> Self {
        let unversioned = rank.time().filter(|_| rank.version.is_none());
        Self {
            version: rank.version,
            unversioned,
            latest: rank.time().or(Some(Time::LATEST)),
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            version: self.version.max(other.version),
            unversioned: self.unversioned.max(other.unversioned),
            latest: self.latest.max(other.latest),
        }
    }

    pub fn spare(self, upsert: Rank) -> bool {
        let after = |deleted: Option<Time>| deleted.is_none() || upsert.first > deleted;
        match upsert.version {
            Some(_) => upsert.version > self.version && after(self.unversioned),
            None => after(self.latest),
        }
    }
}

/// What is known of a key apart from its row. A default tombstone is not stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tombstone {
    pub deletes: Deletes,
    /// The winning upsert's rank, if the table has no row for it: the row was deleted, or fails the
    /// table's filter.
    pub winner: Option<Rank>,
    /// The row is a leftover of which the source shows no good version. Any incoming upsert wins
    /// against that row.
    pub swept: bool,
    /// The record must never be stored again.
    pub erased: bool,
    /// When the key was deleted or refilled on the word of the application.
    pub repaired: Option<Time>,
    /// The stamp at which the row was deleted, and its RecId: the feed's deletes.
    pub deleted: Option<(Time, Option<i64>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredRow {
    pub rank: Rank,
    pub flagged: bool,
    pub recid: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoredKey {
    pub row: Option<StoredRow>,
    pub tombstone: Tombstone,
}

impl StoredKey {
    pub fn is_live(&self) -> bool {
        self.row.is_some_and(|row| !row.flagged)
    }

    pub fn winner(&self) -> Option<Rank> {
        self.row
            .filter(|_| !self.tombstone.swept)
            .map(|row| row.rank)
            .or(self.tombstone.winner)
    }

    /// The winner and the deletes once these changes are in, where versions decide.
    pub fn with(&self, incoming: Option<&Incoming>) -> (Option<Rank>, Deletes) {
        let Some(incoming) = incoming else {
            return (self.winner(), self.tombstone.deletes);
        };
        let (winner, _) = winner(self, incoming, Rule::new(Order::Versioned, false));
        (winner, self.tombstone.deletes.and(incoming.deletes))
    }

    /// Whether a repair has made the key what it is, and the export has nothing as new. A delete without
    /// a version is new if it came after the repair.
    pub fn is_repaired_against(&self, incoming: &Incoming, rule: Rule) -> bool {
        let Some(repaired) = self
            .tombstone
            .repaired
            .filter(|it| *it > rule.repairs_since)
        else {
            return false;
        };
        let (deletes, own) = (incoming.deletes, self.highest_version());
        let wins = |rank: Rank| {
            rank.version > own || (rank.version == own && own > self.tombstone.deletes.version)
        };
        let has_new_delete = deletes.unversioned > Some(repaired)
            || match deletes.version {
                Some(_) => deletes.version > own,
                None => deletes.latest > Some(repaired),
            };
        // To replace a row that is gone already would only put an older version in its place.
        let is_deleted_anew = has_new_delete && (self.is_live() || !rule.replace);
        !(is_deleted_anew || incoming.upsert.is_some_and(|(rank, _)| wins(rank)))
    }

    /// Whether a repair has deleted the record, and the export has not.
    pub fn is_deleted_by_repair_alone(&self) -> bool {
        let Tombstone {
            repaired,
            deletes,
            erased,
            ..
        } = self.tombstone;
        let has_no_later_delete = deletes.latest.is_none()
            || (deletes.latest == repaired
                && deletes.version <= self.winner().and_then(|it| it.version));
        repaired.is_some() && !self.is_live() && !erased && has_no_later_delete
    }

    /// The highest version that the key is known to have had, as an upsert or as a delete.
    pub fn highest_version(&self) -> Option<i64> {
        let upsert = self.winner().and_then(|rank| rank.version);
        upsert.max(self.tombstone.deletes.version)
    }
}

/// The changes of one key, folded into one.
#[derive(Clone, Copy, Debug)]
pub struct Incoming {
    pub key: Key,
    /// The row is None if the upsert fails the table's filter.
    pub upsert: Option<(Rank, Option<Row>)>,
    pub deletes: Deletes,
    pub settled: bool,
}

fn is_below(version: Option<i64>, other: Option<i64>) -> bool {
    version.is_some() && version < other
}

impl Incoming {
    pub fn version(&self) -> Option<i64> {
        self.upsert
            .map_or(self.deletes.version, |(rank, _)| rank.version)
    }

    pub fn row(&self) -> Option<Row> {
        self.upsert.and_then(|(_, row)| row)
    }

    /// A version that fails the table's filter.
    pub fn withheld(key: Key, rank: Rank) -> Self {
        Self {
            upsert: Some((rank, None)),
            ..Self::nothing(key)
        }
    }

    /// Whether the stored upsert or delete has a higher version than this change. In a source that
    /// shows current state, that means that the source holds the key twice or has gone back.
    pub fn is_outranked(&self, stored: &StoredKey) -> bool {
        let live = stored
            .row
            .filter(|row| !row.flagged)
            .and_then(|row| row.rank.version);
        let withheld = stored.tombstone.winner.and_then(|rank| rank.version);
        let highest = live.max(withheld).max(stored.tombstone.deletes.version);
        is_below(self.version(), highest)
    }

    pub fn nothing(key: Key) -> Self {
        Self {
            key,
            upsert: None,
            deletes: Deletes::default(),
            settled: false,
        }
    }
}

/// One entry per key, in the order of first arrival.
pub fn fold(changes: &[Change], order: Order) -> Vec<Incoming> {
    let mut places = HashMap::with_capacity(changes.len());
    let mut folded = Vec::with_capacity(changes.len());
    for change in changes {
        let at = *places.entry(change.key).or_insert(folded.len());
        if at == folded.len() {
            folded.push(Incoming::nothing(change.key));
        }
        let entry = &mut folded[at];
        entry.settled = change.settled;
        let upsert = match change.content {
            Content::Upsert(row) => Some(Some(row)),
            Content::Withheld => Some(None),
            Content::Delete => None,
        };
        match (upsert, entry.upsert) {
            _ if order == Order::Arrival && is_below(change.rank.version, entry.version()) => {}
            _ if order != Order::Versioned => {
                entry.upsert = upsert.map(|row| (change.rank, row));
                entry.deletes = match upsert {
                    // The delete's version is kept only to rank a later row of the same key. The
                    // delete's time is kept for views.
                    None if order == Order::Arrival => Deletes {
                        version: change.rank.version,
                        latest: change.rank.time(),
                        ..Default::default()
                    },
                    _ => Deletes::default(),
                };
            }
            (None, _) => entry.deletes = entry.deletes.and(Deletes::of(change.rank)),
            (Some(row), None) => entry.upsert = Some((change.rank, row)),
            (Some(row), Some((rank, earlier))) => {
                let (rank, later_wins) = rank.meet(change.rank);
                entry.upsert = Some((rank, if later_wins { row } else { earlier }));
            }
        }
    }
    folded
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// Incoming changes replace what is stored, instead of being ranked against it.
    pub replace: bool,
    /// Rows that are not live are removed instead of flagged.
    pub hard: bool,
    /// Sink times alone are no reason to write.
    pub ignore_sink: bool,
    /// The table has a filter, so the feed leaves out deletes of keys that the table never held.
    pub is_filtered: bool,
    /// Earlier repairs do not hold against these changes, as against an export that began after them.
    pub repairs_since: Time,
    /// A stored row with a Sink time up to this may be from an adopted table.
    pub adopted_until: Option<Time>,
}

impl Rule {
    pub fn new(order: Order, hard: bool) -> Self {
        Self {
            replace: order != Order::Versioned,
            hard,
            ignore_sink: order == Order::Observed,
            is_filtered: false,
            repairs_since: Time::EARLIEST,
            adopted_until: None,
        }
    }

    /// For work of Tidemark's own, which brings no Sink times.
    pub fn for_upkeep(hard: bool) -> Self {
        Self {
            ignore_sink: true,
            repairs_since: Time::LATEST,
            ..Self::new(Order::Versioned, hard)
        }
    }
}

/// What is done to a row. The numbers are those of a staging table's `_op` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    Insert = 1,
    Rewrite = 2,
    /// `IsDeleted` changes, and perhaps the Sink columns.
    Flag = 3,
    /// Only the Sink columns change. Readers of the feed are not told.
    Resink = 4,
    Remove = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub op: Option<Op>,
    /// The head of the row afterwards.
    pub rank: Rank,
    pub live: bool,
    pub incoming_wins: bool,
    /// The winner fails the table's filter, so the key has no row in either delete mode.
    pub is_withheld: bool,
    pub tombstone: Tombstone,
}

fn winner(stored: &StoredKey, incoming: &Incoming, rule: Rule) -> (Option<Rank>, bool) {
    let upsert = incoming
        .upsert
        .map(|(rank, _)| rank)
        .filter(|_| !stored.tombstone.erased);
    match (stored.winner().filter(|_| !rule.replace), upsert) {
        (Some(earlier), Some(later)) => {
            // The export wins a tie with a refilled row.
            if stored.tombstone.repaired.is_some() && earlier.version == later.version {
                return (Some(later), true);
            }
            let (rank, later_wins) = earlier.meet(later);
            // It wins one with an adopted row too, whose Sink time may be the old loader's own.
            let is_tie = earlier.version.is_some() && earlier.version == later.version;
            if is_tie
                && rule
                    .adopted_until
                    .is_some_and(|it| earlier.time() <= Some(it))
            {
                return (
                    Some(Rank {
                        first: rank.first,
                        ..later
                    }),
                    true,
                );
            }
            (Some(rank), later_wins)
        }
        (earlier, later) => (later.or(earlier), later.is_some()),
    }
}

/// Whether the cells must be compared to tell if the incoming upsert changes the stored row.
pub fn needs_cells(stored: &StoredKey, incoming: &Incoming, rule: Rule) -> bool {
    let (Some(row), (Some(rank), true)) = (stored.row, winner(stored, incoming, rule)) else {
        return false;
    };
    row.rank.version == rank.version
        && !(incoming.settled && rank.version.is_some() && row.rank == rank)
}

/// `cells_differ` matters only where `needs_cells` holds. `deleted` is what the tombstone
/// records if the row dies now.
pub fn decide(
    stored: &StoredKey,
    incoming: &Incoming,
    rule: Rule,
    cells_differ: bool,
    deleted: (Time, Option<i64>),
) -> Decision {
    let (winner, incoming_wins) = winner(stored, incoming, rule);
    let deletes = if rule.replace {
        incoming.deletes
    } else {
        stored.tombstone.deletes.and(incoming.deletes)
    };
    let is_withheld = incoming_wins && incoming.row().is_none();
    let has_cells = if incoming_wins {
        !is_withheld
    } else {
        stored.row.is_some()
    };
    let live = has_cells && winner.is_some_and(|winner| deletes.spare(winner));
    let rank = winner
        .or(stored.row.map(|row| row.rank))
        .unwrap_or_default();
    let op = match stored.row {
        None if is_withheld => None,
        Some(_) if is_withheld => Some(Op::Remove),
        None => {
            let was_removed = stored
                .tombstone
                .winner
                .is_some_and(|removed| removed.version == rank.version);
            (incoming_wins && (live || !(rule.hard || was_removed))).then_some(Op::Insert)
        }
        Some(_) if rule.hard && !live => Some(Op::Remove),
        Some(row) if incoming_wins && (row.rank.version != rank.version || cells_differ) => {
            Some(Op::Rewrite)
        }
        Some(row) if row.flagged == live => Some(Op::Flag),
        Some(row) => (row.rank != rank && !rule.ignore_sink).then_some(Op::Resink),
    };
    let has_row = op == Some(Op::Insert) || (stored.row.is_some() && op != Some(Op::Remove));
    // The delete of an unknown key goes to the feed too, because a consumer may hold a record that
    // never reached this table.
    let is_unknown = *stored == StoredKey::default() && !rule.is_filtered;
    let dies = !live && (stored.is_live() || op == Some(Op::Insert) || is_unknown);
    let tombstone = Tombstone {
        deletes,
        winner: winner.filter(|_| !has_row),
        swept: has_row && winner.is_none(),
        erased: stored.tombstone.erased,
        // A repair stands until the export has an upsert that is as new.
        repaired: stored
            .tombstone
            .repaired
            .filter(|_| !rule.replace && !incoming_wins),
        deleted: if dies {
            Some(deleted)
        } else {
            stored.tombstone.deleted.filter(|_| !live)
        },
    };
    Decision {
        op,
        rank,
        live,
        incoming_wins,
        is_withheld,
        tombstone,
    }
}
