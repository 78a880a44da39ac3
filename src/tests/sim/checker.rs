//! The promises of the docs, as rules on the target and the world's ledger. It uses no engine code.

use super::export::Finish;
use super::records::{Cause, Change, Filter, KEYS, Key, Ledger, Row, Rows, company_of};
use super::scenario::{Layout, Profile, TABLES};
use super::scheduler::Failure;
use super::target::{Status, Target, Version, micros};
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
struct Seen {
    /// The live rows at the last commit.
    live: Rows,
    /// The newest row that each key has had.
    newest: Rows,
}

pub struct Checker {
    pub target: Target,
    seen: Vec<Seen>,
}

impl Checker {
    pub fn new(target: Target, tables: usize) -> Self {
        Self {
            target,
            seen: vec![Seen::default(); tables],
        }
    }

    /// Returns a line for each table whose live rows have changed.
    pub fn after_commit(&mut self, world: &World) -> Result<Vec<String>, Failure> {
        let mut news = Vec::new();
        for (table, seen) in self.seen.iter_mut().enumerate() {
            let name = TABLES[table];
            let ledger = &world.ledgers[table];
            let live = self.target.live_rows(name);
            for key in 0..KEYS {
                check_step(name, key, ledger, seen, live.get(&key))?;
            }
            if let Some(status) = self.target.status(name) {
                check_complete_through(name, ledger, &status, &live)?;
            }
            if live != seen.live {
                news.push(format!("{name} is now {}", show(&live)));
                seen.newest.extend(&live);
                seen.live = live;
            }
        }
        self.whole_group_is_at_one_folder(world)?;
        Ok(news)
    }

    /// Keys that a filter or an erase may have taken are left out of the comparison.
    fn whole_group_is_at_one_folder(&self, world: &World) -> Verdict {
        let (Some(names), Finish::WithItsFolder) =
            (self.target.whole_group(), world.export.finish())
        else {
            return Ok(());
        };
        let members =
            || (0..self.seen.len()).filter(|table| names.iter().any(|name| name == TABLES[*table]));
        let is_disturbed = |table: usize| !world.ledgers[table].causes.is_empty();
        let agrees = |table: usize, rows: &Rows| {
            let (ledger, live) = (&world.ledgers[table], &self.seen[table].live);
            (0..KEYS).all(|key| match (live.get(&key), rows.get(&key)) {
                (None, Some(row)) => {
                    ledger.may_be_filtered(key, row) || ledger.erase_begun.contains(&key)
                }
                (live, row) => live == row,
            })
        };
        require!(
            members().any(is_disturbed)
                || world
                    .published_rows()
                    .any(|rows| members().all(|table| agrees(table, rows[table]))),
            "a whole group's tables are at the same folder",
            "{:?}",
            members()
                .map(|table| show(&self.seen[table].live))
                .collect::<Vec<_>>()
        );
        Ok(())
    }

    /// For a table that is `ok`, partial or not.
    pub fn keeps_only_what_it_may(&self, table: usize, profile: Profile) -> Verdict {
        let name = TABLES[table];
        let clear = [name.to_owned(), format!("{name}_history")]
            .map(|it| self.target.clear_and_hashed(&it).0);
        require!(
            !profile.masked || clear == [0, 0],
            "a masked value is nowhere",
            "{name} and its history have {clear:?}"
        );
        Ok(())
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
        let facts = world.ledgers[table].facts.iter();
        let went_back = &world.ledgers[table].went_back;
        let standing = facts.filter(|fact| !went_back.contains(&fact.change.key()));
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
            if ledger.went_back.contains(&key) || ledger.erase_begun.contains(&key) {
                continue;
            }
            require!(
                follow_one_another(versions),
                "no two versions are valid at once",
                "{name}, key {key}: {versions:?}"
            );
            if world.export.is_log() && ledger.causes.is_empty() {
                let mut expected = delivered_versions(ledger, key);
                expected.retain(|version| filter.passes(key, &version.row));
                require!(
                    versions == expected,
                    "history has every version from its delivery to its successor's",
                    "{name}, key {key}: {versions:?}, and not {expected:?}"
                );
            }
        }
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
    let happened = |cause| ledger.causes.contains(&cause);
    let went_on = happened(Cause::Restore) || happened(Cause::ExportAgain);
    // A restore may take away the new export that a reload is about to read.
    let lost_its_export = happened(Cause::Restore) && happened(Cause::ExportAgain);
    let explained = match (status.state.as_str(), status.error_kind.as_deref()) {
        ("ok", _) => (ledger.lacks_start() || lost_its_export) && ledger.forced,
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

/// For a table that is `ok`. Bad rows leave the source only with something that is a cause.
pub fn counts_bad_rows(table: usize, ledger: &Ledger, status: &Status) -> Verdict {
    require!(
        !ledger.causes.is_empty() || status.quarantined == ledger.bad_rows,
        "each bad row has one quarantine entry",
        "{} has {} for {}",
        TABLES[table],
        status.quarantined,
        ledger.bad_rows
    );
    Ok(())
}

/// Whether a key may rightly go to an earlier state. Without the start of the log, a repeat of an
/// old change cannot be told from a new one.
fn may_go_back(ledger: &Ledger, key: Key) -> bool {
    // A reload from an older export's folder brings back what only that export has.
    let read_an_older_export = [Cause::WrongFolder, Cause::ExportAgain];
    ledger.went_back.contains(&key)
        || read_an_older_export
            .iter()
            .all(|cause| ledger.causes.contains(cause))
        || (ledger.forced && ledger.lacks_start() && ledger.repeated.contains(&key))
}

/// What one commit may do to one key.
fn check_step(table: &str, key: Key, ledger: &Ledger, seen: &Seen, now: Option<&Row>) -> Verdict {
    let before = seen.live.get(&key);
    require!(
        now.is_none() || !ledger.erased.contains(&key),
        "an erased record is nowhere",
        "{table} has key {key}"
    );
    if now == before || may_go_back(ledger, key) {
        return Ok(());
    }
    if let Some(now) = now {
        require!(
            ledger
                .facts_of(key)
                .any(|fact| fact.change == Change::Upsert(key, *now)),
            "every row is one that the source had",
            "{table}, key {key}: {now:?}"
        );
    }
    match (before, now, seen.newest.get(&key)) {
        (Some(before), Some(now), _) => {
            require!(
                now.serial > before.serial,
                "no row goes back to an older version",
                "{table}, key {key}: from {before:?} to {now:?}"
            );
        }
        (None, Some(now), Some(deleted)) => {
            require!(
                now.serial > deleted.serial || (now == deleted && ledger.may_be_filtered(key, now)),
                "no deleted row is back",
                "{table}, key {key}: {now:?}, after {deleted:?} was deleted"
            );
        }
        (Some(before), None, _) => {
            require!(
                ledger.is_deleted_from(key, before.serial) || ledger.erase_begun.contains(&key),
                "no row is lost",
                "{table}, key {key}: {before:?} is gone, and the source never deleted it"
            );
        }
        (None, _, _) => {}
    }
    Ok(())
}

/// Every change that the source finished before that time is applied, or a later one of its key.
fn check_complete_through(table: &str, ledger: &Ledger, status: &Status, live: &Rows) -> Verdict {
    let Some(through) = status.complete_through else {
        return Ok(());
    };
    if status.partial {
        return Ok(());
    }
    for fact in &ledger.facts {
        let key = fact.change.key();
        let is_owed = fact.finished.is_some_and(|second| micros(second) < through);
        if !is_owed || may_go_back(ledger, key) || ledger.erase_begun.contains(&key) {
            continue;
        }
        // A table that cannot tell its rows' companies keeps those of others as they were, and says so.
        let is_left_behind = status.state != "ok" && ledger.may_be_of_other_company(key);
        let applied = match live.get(&key) {
            Some(row) => row.serial >= fact.serial || is_left_behind,
            None => ledger.is_deleted_from(key, fact.serial),
        };
        require!(
            applied,
            "every change before complete_through_utc is applied",
            "{table} is {} and {status:?}, without {fact:?}",
            show(live)
        );
    }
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
fn delivered_versions(ledger: &Ledger, key: Key) -> Vec<Version> {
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
        if let Some(last) = versions.last_mut() {
            last.valid_to.get_or_insert(micros(*second));
        }
        if let Change::Upsert(_, row) = *change {
            versions.push(Version {
                row,
                valid_from: micros(*second),
                valid_to: None,
            });
        }
    }
    versions
}

fn show(rows: &Rows) -> String {
    let shown = |(key, row): (&Key, &Row)| format!("{key}: {} v{}", row.name(), row.version);
    format!(
        "[{}]",
        rows.iter().map(shown).collect::<Vec<_>>().join(", ")
    )
}
