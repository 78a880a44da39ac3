//! Decides what `<table>_history` holds: every delivered version, and how long it was the newest.
//!
//! History follows the table: only the table's live version is current. Each version's end is
//! worked out from all of the key's versions and deletes, so repeats and late arrivals give the
//! same history as a single delivery in order.

use std::collections::{BTreeMap, BTreeSet};

use super::winner::{Deletes, Op};
use super::writes::RowWrite;
use crate::batch::change::Rank;
use crate::batch::rows::Row;
use crate::schema::{Key, Time};

/// Identifies a version by its number. Unnumbered versions sort first, by their time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum VersionId {
    Unnumbered(Option<Time>),
    Numbered(i64),
}

impl VersionId {
    fn of(rank: Rank) -> Self {
        match rank.version {
            Some(number) => Self::Numbered(number),
            None => Self::Unnumbered(rank.time().or(Some(Time::EARLIEST))),
        }
    }
}

/// A row of the history table, without its cells. It is valid from `rank.first`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub rank: Rank,
    pub valid_to: Option<Time>,
}

/// A row of `_rep.history_deletes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Delete {
        version: Option<i64>,
        at: Time,
    },
    /// The source went back from this version, as after a restore. The version then ranks below all
    /// others.
    Abandoned {
        version: Option<i64>,
    },
}

impl Ending {
    /// The ending that a filtered-out version brings. Only lower versions end, because a wider
    /// filter may let this version in later.
    pub fn by_withheld(rank: Rank) -> Self {
        Self::Delete {
            version: rank.version.map(|number| number.saturating_sub(1)),
            at: rank.first.unwrap_or(Time::EARLIEST),
        }
    }

    /// The time at which this ending ends the version `upsert`, if it does.
    fn of(self, upsert: Rank) -> Option<Time> {
        let Self::Delete { version, at } = self else {
            return None;
        };
        let delete = Rank {
            version,
            first: Some(at),
            sink: None,
        };
        if Deletes::of(delete).spare(upsert) {
            None
        } else {
            Some(at)
        }
    }
}

/// What is stored of one key: all its endings, and all or some of its versions.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    versions: BTreeMap<VersionId, Version>,
    pub endings: Vec<Ending>,
}

impl Timeline {
    pub fn add(&mut self, version: Version) {
        self.versions.insert(VersionId::of(version.rank), version);
    }
}

/// What one transaction brings for a key.
#[derive(Clone, Debug, Default)]
pub struct News {
    /// Each upsert is valid from its `Rank::first`.
    pub upserts: Vec<(Rank, Row)>,
    pub deletes: Vec<Ending>,
    /// Versions that fail the table's filter.
    withheld: Vec<Rank>,
    /// Stored endings that no longer hold.
    revoked: Vec<Ending>,
    /// The table's live row before the transaction, and after it.
    pub was_live: Option<Rank>,
    pub live: Option<Rank>,
    /// The cells that the transaction writes to the live row.
    pub live_cells: Option<Row>,
}

impl News {
    /// A version that fails the filter is not kept, but still ends the lower versions.
    pub fn withhold(&mut self, rank: Rank) {
        self.withheld.push(rank);
        self.deletes.push(Ending::by_withheld(rank));
    }

    /// The last good version stands in for a bad one, also if a filter has once withheld the bad one.
    pub fn note_bad_version(&mut self, rank: Rank) {
        self.revoked.push(Ending::by_withheld(rank));
    }

    /// A stored version then stays, though one of its number has failed the filter.
    pub fn spare_stored_versions(&mut self) {
        self.withheld.clear();
    }

    /// Takes in what the same transaction does to the key's row.
    pub fn take(&mut self, write: &RowWrite) {
        self.was_live = if write.was_live {
            Some(write.old_rank)
        } else {
            None
        };
        self.live = match write.op {
            _ if !write.live => None,
            Some(_) => Some(write.rank),
            None => self.was_live,
        };
        if write.live {
            self.live_cells = write.cells();
        }
    }

    /// The lowest and the highest version number among the upserts.
    pub fn numbers(&self) -> Option<(i64, i64)> {
        let kept = || self.upserts.iter().map(|(rank, _)| rank);
        let numbers = || kept().chain(&self.withheld).filter_map(|rank| rank.version);
        numbers().min().zip(numbers().max())
    }
}

/// Whether the table takes the news in the same transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Applied,
    /// A full read has already made the table's row and its current version what they should be.
    PastVersions,
}

/// How much of a key's stored versions a `Timeline` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The highest, the unnumbered, and those in the range of `News::numbers`.
    Recent,
    Whole,
}

#[derive(Debug, Default)]
pub struct HistoryWrites {
    pub versions: Vec<VersionWrite>,
    /// Keys whose stored endings are deleted before `endings` are added.
    pub cleared: Vec<Key>,
    pub endings: Vec<(Key, Ending)>,
    pub origin: Origin,
}

/// Where the cells of the versions that are written come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Source,
    Table,
    /// The history itself, so they have every column, selected or not.
    History,
}

#[derive(Clone, Copy, Debug)]
pub struct VersionWrite {
    /// `Insert`, `Rewrite`, `Remove`, or `Resink` for times alone.
    pub op: Op,
    pub key: Key,
    pub version: Version,
    /// As it was stored, if it was.
    pub before: Option<Version>,
    pub row: Option<Row>,
}

/// Whether `Extent::Recent` suffices: the news cannot change the end of any version below the
/// highest stored version. That holds for repeats and for changes in order, so a key's cost does
/// not grow with its history.
pub fn recent_is_enough(recent: &Timeline, news: &News) -> bool {
    let Some((&top_id, top)) = recent.versions.last_key_value() else {
        return true;
    };
    let is_plain = |(id, version): (&VersionId, &Version)| {
        matches!(id, VersionId::Numbered(_)) && (*id == top_id || version.valid_to.is_some())
    };
    let is_in_order = |(rank, _): &(Rank, Row)| match recent.versions.get(&VersionId::of(*rank)) {
        Some(stored) => rank.first >= stored.rank.first,
        None => VersionId::of(*rank) > top_id && rank.first >= top.rank.first,
    };
    let known = BTreeSet::from_iter(&recent.endings);
    let is_late = |ending: &Ending| match ending {
        Ending::Delete { at, .. } => Some(*at) < top.rank.first && !known.contains(ending),
        Ending::Abandoned { .. } => true,
    };
    let is_stored = |rank: &Rank| recent.versions.contains_key(&VersionId::of(*rank));
    let is_below_top = |rank: Rank| VersionId::of(rank) < top_id;
    let ends_live_row = |ending: &Ending| match news.live {
        Some(live) if VersionId::of(live) == top_id => ending.of(top.rank).is_some(),
        Some(live) => ending.of(live).is_some(),
        None => false,
    };
    recent.versions.iter().all(is_plain)
        && news.upserts.iter().all(is_in_order)
        && !news.withheld.iter().any(is_stored)
        && !news.revoked.iter().any(|ending| known.contains(ending))
        && !recent.endings.iter().chain(&news.deletes).any(is_late)
        && !news.was_live.into_iter().chain(news.live).any(is_below_top)
        && !recent.endings.iter().any(ends_live_row)
}

/// A key's versions and endings while the news are worked into them.
struct Draft {
    versions: BTreeMap<VersionId, (Rank, Option<Row>)>,
    endings: BTreeSet<Ending>,
    live: Option<VersionId>,
}

impl Draft {
    fn new(stored: &Timeline, news: &News) -> Self {
        let versions = stored
            .versions
            .iter()
            .map(|(id, version)| (*id, (version.rank, None)));
        Self {
            versions: versions.collect(),
            endings: stored.endings.iter().copied().collect(),
            live: news.live.map(VersionId::of),
        }
    }

    fn add_upsert(&mut self, rank: Rank, row: Row, effect: Effect) {
        let id = VersionId::of(rank);
        let Some((known, cells)) = self.versions.get_mut(&id) else {
            self.versions.insert(id, (rank, Some(row)));
            return;
        };
        let (winner, is_newer) = known.meet(rank);
        *known = winner;
        // The current version keeps the cells of the table's row.
        let is_current = effect == Effect::PastVersions && self.live == Some(id) && cells.is_none();
        if is_newer && !is_current {
            *cells = Some(row);
        }
    }

    /// An abandoned version that the source delivers again takes its rank back, unless it is above the live one.
    fn readmit(&mut self, rank: Rank) {
        if self.live.is_none_or(|live| VersionId::of(rank) <= live) {
            let version = rank.version;
            self.endings.remove(&Ending::Abandoned { version });
        }
    }

    /// Makes the table's live version the current version: drops the deletes that would end it, and
    /// marks higher versions as abandoned.
    fn make_current(&mut self, news: &News) {
        let Some(live) = self.live else { return };
        let Some((rank, cells)) = self.versions.get_mut(&live) else {
            return;
        };
        if news.live_cells.is_some() {
            *cells = news.live_cells;
        }
        let rank = *rank;
        self.endings.retain(|ending| match ending {
            Ending::Delete { .. } => ending.of(rank).is_none(),
            Ending::Abandoned { version } => *version != rank.version,
        });
        let numbers = self.versions.values().map(|(other, _)| other.version);
        let higher = numbers.filter(|number| *number > rank.version);
        self.endings
            .extend(higher.map(|version| Ending::Abandoned { version }));
    }

    /// Each version's end: the earliest delivery of a higher version, or of a delete that covers
    /// the version.
    fn ends(&self) -> Vec<(VersionId, Option<Time>)> {
        let mut falling: Vec<_> = self.versions.iter().rev().collect();
        falling.sort_by_key(|(_, (rank, _))| {
            self.endings.contains(&Ending::Abandoned {
                version: rank.version,
            })
        });
        let (deletes, mut ends) = (DeleteTimes::of(&self.endings), Vec::new());
        let mut first_of_higher = None;
        for (id, (rank, _)) in falling {
            if self.live == Some(*id) {
                // Versions above the live version end neither the live version nor lower versions.
                first_of_higher = None;
            }
            ends.push((*id, deletes.ending(*rank).chain(first_of_higher).min()));
            first_of_higher = rank.first.into_iter().chain(first_of_higher).min();
        }
        ends
    }
}

/// A key's deletes, sorted so that a search finds the first that ends a version.
#[derive(Default)]
struct DeleteTimes {
    by_time: Vec<Ending>,
    unversioned: Vec<Ending>,
    /// By version. Each has the earliest time of itself and the higher ones.
    versioned: Vec<Ending>,
}

impl DeleteTimes {
    fn of(endings: &BTreeSet<Ending>) -> Self {
        let (mut sorted, mut earliest) = (Self::default(), Time::LATEST);
        for &ending in endings.iter().rev() {
            let Ending::Delete { version, at } = ending else {
                continue;
            };
            sorted.by_time.push(Ending::Delete { version: None, at });
            if version.is_some() {
                earliest = earliest.min(at);
                sorted.versioned.push(Ending::Delete {
                    version,
                    at: earliest,
                });
            } else {
                sorted.unversioned.push(ending);
            }
        }
        sorted.by_time.sort_unstable();
        sorted.unversioned.reverse();
        sorted.versioned.reverse();
        sorted
    }

    /// The times of some deletes that end the version, among them the earliest.
    fn ending(&self, upsert: Rank) -> impl Iterator<Item = Time> {
        let lists: [&[Ending]; 2] = match upsert.version {
            Some(_) => [&self.versioned, &self.unversioned],
            None => [&self.by_time, &[]],
        };
        let first = move |list: &[Ending]| {
            list.get(list.partition_point(|it| it.of(upsert).is_none()))?
                .of(upsert)
        };
        lists.into_iter().filter_map(first)
    }
}

impl HistoryWrites {
    /// Adds what must be written for one key.
    pub fn decide(
        &mut self,
        key: Key,
        (stored, extent): (&Timeline, Extent),
        news: &News,
        effect: Effect,
        stamp: Time,
    ) {
        let mut draft = Draft::new(stored, news);
        for (rank, row) in &news.upserts {
            draft.add_upsert(*rank, *row, effect);
            draft.readmit(*rank);
        }
        for ending in &news.revoked {
            draft.endings.remove(ending);
        }
        draft.endings.extend(&news.deletes);
        for id in news.withheld.iter().copied().map(VersionId::of) {
            if draft.live != Some(id)
                && draft.versions.remove(&id).is_some()
                && let Some(version) = stored.versions.get(&id)
            {
                self.versions.push(VersionWrite {
                    op: Op::Remove,
                    key,
                    version: *version,
                    before: Some(*version),
                    row: None,
                });
            }
        }
        if effect == Effect::Applied {
            draft.make_current(news);
        }

        let mut kept = BTreeSet::from_iter(stored.endings.iter().copied());
        if !kept.is_subset(&draft.endings) {
            self.cleared.push(key);
            kept.clear();
        }
        self.endings
            .extend(draft.endings.difference(&kept).map(|ending| (key, *ending)));

        let top = stored.versions.keys().next_back().copied();
        for (id, end) in draft.ends() {
            let (rank, row) = draft.versions[&id];
            let before = stored.versions.get(&id);
            let end = match before {
                _ if draft.live == Some(id) => None,
                Some(before) if extent == Extent::Recent && Some(id) < top => before.valid_to,
                // A version that is not live must end. Without a delivered end, `stamp` serves.
                Some(before) => end.or(before.valid_to).or(Some(stamp)),
                None => end.or(rank.first),
            };
            let version = Version {
                rank,
                valid_to: end.map(|end| end.max(rank.first.unwrap_or(end))),
            };
            let op = match (before, row) {
                (None, _) => Op::Insert,
                (Some(_), Some(_)) => Op::Rewrite,
                (Some(before), None) if *before != version => Op::Resink,
                (Some(_), None) => continue,
            };
            self.versions.push(VersionWrite {
                op,
                key,
                version,
                before: before.copied(),
                row,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_finds_the_same_end_as_asking_every_delete() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut draw = || {
                let at = Time::NO_DATE.plus(std::time::Duration::from_secs(rng.u64(..8)));
                (rng.bool().then(|| rng.i64(0..8)), at)
            };
            let endings = BTreeSet::from_iter(
                (0..5)
                    .map(|_| draw())
                    .map(|(version, at)| Ending::Delete { version, at }),
            );
            let (version, first) = draw();
            let upsert = Rank {
                version,
                first: Some(first),
                sink: None,
            };
            let slow = endings.iter().filter_map(|it| it.of(upsert)).min();
            assert_eq!(DeleteTimes::of(&endings).ending(upsert).min(), slow);
        }
    }
}
