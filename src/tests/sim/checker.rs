//! The promises of the docs for a target that has gone quiet. The rules use no engine code.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{Cause, Fact, Ledger};
use super::records::{Change, Filter, KEYS, Key, Row, Rows, company_of};
use super::scenario::{Layout, Profile, TABLES};
use super::scheduler::Failure;
use super::target::{Micros, Status, Target, Version, micros};
use super::world::World;

pub type Verdict = Result<(), Failure>;

/// Returns the failure of a rule unless the condition holds.
macro_rules! require {
    ($holds:expr, $rule:expr, $($detail:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::tests::sim::scheduler::Failure {
                rule: $rule,
                detail: format!($($detail)+),
            });
        }
    };
}
pub(super) use require;

#[derive(Clone, Default)]
pub struct Seen {
    /// The live rows at the last commit.
    pub live: Rows,
    /// The newest row that each key has had.
    pub newest: Rows,
    /// The keys that have been in the quarantine.
    pub quarantined: BTreeSet<Key>,
    /// When the wrong source delivered each key and version number that the history has had since.
    pub foreign_deliveries: BTreeMap<(Key, i64), Micros>,
}

pub struct Checker {
    pub target: Target,
    pub seen: Vec<Seen>,
}

impl Checker {
    pub fn new(target: Target, tables: usize) -> Self {
        Self {
            target,
            seen: vec![Seen::default(); tables],
        }
    }

    /// For a table that is called `ok` and not partial.
    pub fn equals_source(&self, world: &World, table: usize, filter: Filter) -> Verdict {
        let name = TABLES[table];
        let live = self.target.live_rows(name);
        let mut expected = world.finished_rows(table);
        expected.retain(|key, row| filter.passes(*key, row));
        // An erase that was cut short may or may not have taken effect.
        let erase_begun = &world.ledgers[table].erase_begun;
        expected.retain(|key, _| live.contains_key(key) || !erase_begun.contains(key));
        require!(
            live == expected,
            "a table that is ok equals its source",
            "{name} is {}, and its source {}",
            show(&live),
            show(&expected)
        );
        Ok(())
    }

    /// For a table that is `ok` after a sync with nothing left to do.
    pub fn is_up_to_date(&self, world: &World, table: usize, status: &Status) -> Verdict {
        let Ledger { facts, undone, .. } = &world.ledgers[table];
        let standing = facts.iter().filter(|fact| !undone.contains(&fact.serial));
        let newest = standing.filter_map(|fact| fact.finished).max().map(micros);
        require!(
            status.complete_through >= newest,
            "complete_through_utc reaches the newest change",
            "{} has {:?}, and a change at {newest:?}",
            TABLES[table],
            status.complete_through
        );
        Ok(())
    }

    /// For a table that is `ok` and not partial, while `dataareaid` is copied.
    pub fn has_companies(&self, table: usize) -> Verdict {
        let stored = self.target.companies(TABLES[table]);
        let is_right =
            |(key, company): &(Key, Option<String>)| company.as_deref() == Some(company_of(*key));
        require!(
            stored.iter().all(is_right),
            "a selected column is filled",
            "{} has {stored:?}",
            TABLES[table]
        );
        Ok(())
    }

    /// For a table that is `ok` and not partial.
    pub fn has_names(&self, table: usize) -> Verdict {
        let stored = self.target.cells(TABLES[table]);
        require!(
            stored.values().all(|it| it.is_flagged || it.name.is_some()),
            "a column whose mask is lifted is filled",
            "{} has {stored:?}",
            TABLES[table]
        );
        Ok(())
    }

    /// For a table that is `ok`, partial or not.
    pub fn has_its_objects(&self, table: usize, profile: Profile) -> Verdict {
        let name = TABLES[table];
        require!(
            self.target.has_index_on_name(name) == profile.indexed,
            "a table has the indexes of its settings",
            "{name} has others"
        );
        if let Some(style) = profile.views {
            let shown = self.target.view_rows(name, style);
            let live = self.target.live_rows(name);
            let mut serials: Vec<_> = live.values().map(|row| row.serial).collect();
            serials.sort_unstable();
            require!(
                shown == serials,
                "a view shows its table's live rows",
                "{name} is {}, and its view {shown:?}",
                show(&live)
            );
        }
        Ok(())
    }

    pub fn has_no_flagged_rows(&self, table: usize) -> Verdict {
        let flagged = self.target.flagged_rows(TABLES[table]);
        require!(
            flagged.is_empty(),
            "hard deletes leave no row",
            "{} keeps {}",
            TABLES[table],
            show(&flagged)
        );
        Ok(())
    }

    pub fn keeps_nothing_erased(&self, world: &World, table: usize) -> Verdict {
        let name = TABLES[table];
        let live = self.target.live_rows(name);
        let flagged = self.target.flagged_rows(name);
        let history = self.target.history(name);
        for key in &world.ledgers[table].erased {
            require!(
                !(live.contains_key(key) || flagged.contains_key(key) || history.contains_key(key)),
                "an erased record is nowhere",
                "{name} or its history has key {key}"
            );
        }
        Ok(())
    }

    pub fn history_agrees(&self, world: &World, table: usize, filter: Filter) -> Verdict {
        let name = TABLES[table];
        let ledger = &world.ledgers[table];
        let live = self.target.live_rows(name);
        let history = self.target.history(name);
        for key in 0..KEYS {
            let versions = history.get(&key).map_or(&[][..], Vec::as_slice);
            let current = versions.iter().filter(|version| version.valid_to.is_none());
            require!(
                current.map(|version| &version.row).eq(live.get(&key)),
                "a live row has one current version, and any other key none",
                "{name}, key {key}: the row is {:?}, and its history {versions:?}",
                live.get(&key)
            );
            // Versions are ordered by their numbers, which another source or a restored one gives to other rows.
            let is_mixed = versions.iter().any(|version| version.row.is_foreign());
            if is_mixed || ledger.has_reused_versions(key) || ledger.erase_begun.contains(&key) {
                continue;
            }
            require!(
                follow_one_another(versions),
                "no two versions are valid at once",
                "{name}, key {key}: {versions:?}"
            );
            if world.export.is_log() {
                // These causes keep a table from reading what was delivered before them.
                let causes = [
                    Cause::Purge,
                    Cause::ExportAgain,
                    Cause::WrongFolder,
                    Cause::OtherSource,
                ];
                let is_owed = |version: &Version| !ledger.came_before(version.row.serial, &causes);
                let versions = Vec::from_iter(versions.iter().copied().filter(is_owed));
                let mut expected = delivered_versions(ledger, &self.seen[table], key);
                expected.retain(|version| is_owed(version) && filter.passes(key, &version.row));
                require!(
                    versions == expected,
                    "history has every version from its delivery to its successor's",
                    "{name}, key {key}: {versions:?}, and not {expected:?}"
                );
            }
        }
        Ok(())
    }

    /// For a table that is `ok`. A bad row has one entry, until a later change of its key is read. A
    /// history still lacks the row then, so there the entry stays.
    pub fn quarantine_agrees(&self, world: &World, table: usize) -> Verdict {
        let (name, ledger) = (TABLES[table], &world.ledgers[table]);
        let stored = self.target.quarantined_keys(name);
        let keys: BTreeSet<_> = ledger
            .bad_rows
            .iter()
            .map(|bad| bad.key)
            .chain(stored.iter().copied())
            .collect();
        for key in keys {
            let (mut least, mut most) = (0, 0);
            for bad in ledger.bad_rows.iter().filter(|bad| bad.key == key) {
                let later = || ledger.facts_of(key).filter(|fact| fact.serial > bad.serial);
                let is_read = |fact: &Fact| {
                    !ledger.undone.contains(&fact.serial)
                        && !ledger.came_before(
                            fact.serial,
                            &[Cause::Purge, Cause::ExportAgain, Cause::WrongFolder],
                        )
                };
                // A purge takes a bad row only from a table that has not read it.
                let is_unread = !self.seen[table].quarantined.contains(&key) || key < KEYS;
                let may_be_gone = (later().next().is_some() && ledger.history.contains(&false))
                    || ledger.came_before(
                        bad.serial,
                        &[
                            Cause::Restore,
                            Cause::ExportAgain,
                            Cause::WrongFolder,
                            Cause::OtherSource,
                        ],
                    )
                    || (is_unread && ledger.came_before(bad.serial, &[Cause::Purge]))
                    || ledger.erase_begun.contains(&key)
                    || ledger.may_be_of_other_company(key);
                least += usize::from(!may_be_gone);
                let may_stay = !later().any(is_read) || ledger.history.contains(&true);
                most += usize::from(may_stay && !ledger.erased.contains(&key));
            }
            let entries = stored.iter().filter(|it| **it == key).count();
            require!(
                (least..=most).contains(&entries),
                "each bad row has one quarantine entry",
                "{name} has {entries} of key {key}, and not {least} to {most}"
            );
        }
        Ok(())
    }

    /// For a table that is `ok`, under `labels`.
    pub fn labeled_view_agrees(&self, world: &World, table: usize, layout: Layout) -> Verdict {
        let name = TABLES[table];
        let (shown, live) = (self.target.labels(name), self.target.live_rows(name));
        let is_right = |label: &Option<u32>| match layout {
            Layout::Folders => *label == Some(world.label),
            _ => *label <= Some(world.label),
        };
        require!(
            shown.keys().eq(live.keys()) && shown.values().all(is_right),
            "a labeled view shows its table's rows with the source's labels",
            "{name} is {}, its view {shown:?}, and the label {}",
            show(&live),
            world.label
        );
        Ok(())
    }

    pub fn copy_agrees(&self, table: usize, copy: &Rows) -> Verdict {
        let live = self.target.live_rows(TABLES[table]);
        require!(
            *copy == live,
            "a consumer's copy equals the table",
            "{} is {}, and the copy {}",
            TABLES[table],
            show(&live),
            show(copy)
        );
        Ok(())
    }
}

/// For a table that is partial, or not `ok` though no sync has anything left to do.
pub fn has_cause(layout: Layout, table: usize, ledger: &Ledger, status: &Status) -> Verdict {
    let happened = |cause| ledger.is_affected_by(cause);
    let went_on = happened(Cause::Restore) || happened(Cause::ExportAgain);
    // A restore may take away the new export that a reload is about to read.
    let lost_its_export = happened(Cause::Restore) && happened(Cause::ExportAgain);
    // A restore takes away the folder that was open, which a table that has seen it cannot tell from a loss.
    let lost_a_folder = layout == Layout::Folders && ledger.causes.contains_key(&Cause::Restore);
    let explained = match (status.state.as_str(), status.error_kind.as_deref()) {
        ("ok", _) => {
            (ledger.lacks_start() || lost_its_export || lost_a_folder) && ledger.unsettled.forced
        }
        (_, Some("purged")) if lost_a_folder => true,
        (_, Some("purged" | "empty")) => ledger.lacks_start(),
        // The other sources are read afresh without an operator.
        (_, Some("reinitialised")) => layout == Layout::Folders && went_on,
        (_, Some("other_source")) => happened(Cause::OtherSource),
        _ => false,
    };
    require!(
        explained,
        "a table that is not ok has a cause",
        "{} is {status:?} after {:?}",
        TABLES[table],
        ledger.causes
    );
    Ok(())
}

fn follow_one_another(versions: &[Version]) -> bool {
    let is_sound = |version: &Version| version.valid_to.is_none_or(|to| to >= version.valid_from);
    let gives_way = |pair: &[Version]| {
        let latest_end = pair[0].valid_from.max(pair[1].valid_from);
        pair[0].valid_to.is_some_and(|to| to <= latest_end)
    };
    versions.iter().all(is_sound) && versions.windows(2).all(gives_way)
}

/// A version is valid from its first delivery to the first delivery of any later change of its key.
/// It is known by key and number, so the first delivery may have been another source's.
fn delivered_versions(ledger: &Ledger, seen: &Seen, key: Key) -> Vec<Version> {
    let mut versions = Vec::<Version>::new();
    let mut highest = 0;
    for (change, second) in &ledger.deliveries {
        let version = match change {
            Change::Upsert(_, row) => Some(row.version),
            Change::Delete(_, version) => *version,
        };
        let is_repeat = version.is_some_and(|version| version <= highest);
        if change.key() != key || is_repeat {
            continue;
        }
        highest = version.unwrap_or(highest);
        let mut delivered = micros(*second);
        if let Change::Upsert(_, row) = change
            && let Some(foreign) = seen.foreign_deliveries.get(&(key, row.version))
        {
            delivered = delivered.min(*foreign);
        }
        if let Some(last) = versions.last_mut() {
            last.valid_to.get_or_insert(delivered.max(last.valid_from));
        }

        if let Change::Upsert(_, row) = *change {
            versions.push(Version {
                row,
                valid_from: delivered,
                valid_to: None,
            });
        }
    }
    versions
}

pub fn show(rows: &Rows) -> String {
    let shown = |(key, row): (&Key, &Row)| format!("{key}: {} v{}", row.name(), row.version);
    format!(
        "[{}]",
        rows.iter().map(shown).collect::<Vec<_>>().join(", ")
    )
}
