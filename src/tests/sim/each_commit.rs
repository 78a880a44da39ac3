//! The promises of the docs that hold after every commit, whatever else is under way.

use std::collections::BTreeMap;

use super::checker::{Checker, Seen, Verdict, require, show};
use super::export::Finish;
use super::ledger::{Cause, Ledger};
use super::records::{Change, KEYS, Key, Row, Rows};
use super::scenario::TABLES;
use super::scheduler::Failure;
use super::target::{Status, Version, micros};
use super::world::World;

impl Checker {
    /// Returns a line for each table whose live rows have changed.
    pub fn after_commit(&mut self, world: &World) -> Result<Vec<String>, Failure> {
        let mut news = Vec::new();
        for (table, seen) in self.seen.iter_mut().enumerate() {
            let (name, ledger) = (TABLES[table], &world.ledgers[table]);
            let live = self.target.live_rows(name);
            for key in 0..KEYS {
                check_step(name, key, ledger, seen, live.get(&key))?;
            }
            if let Some(status) = self.target.status(name) {
                check_complete_through(name, ledger, &status, &live)?;
                require!(
                    !status.is_called_ok || self.target.quarantined_keys(name).is_empty(),
                    "a table with a quarantined row is not ok",
                    "{name} is"
                );
                require!(
                    !status.has_lost_version
                        || (!ledger.bad_rows.is_empty() && !ledger.causes.is_empty()),
                    "a gap in the history has a cause",
                    "{name} has one"
                );
                require!(
                    !status.has_doubtful_delete || ledger.has_deleted_a_key_twice(),
                    "a doubtful delete has a cause",
                    "{name} has one"
                );
            }
            let clear = self.target.places_of_clear_names(name);
            require!(
                clear.is_empty(),
                "a masked value is nowhere",
                "{name} has one in {clear:?}"
            );
            seen.quarantined.extend(self.target.quarantined_keys(name));
            if !seen.foreign_deliveries.is_empty() || live.values().any(|row| row.is_foreign()) {
                note_foreign_deliveries(seen, &self.target.history(name));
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

    fn whole_group_is_at_one_folder(&self, world: &World) -> Verdict {
        let (Some(names), Finish::WithItsFolder) =
            (self.target.whole_group(), world.export.finish())
        else {
            return Ok(());
        };
        let members =
            || (0..self.seen.len()).filter(|table| names.iter().any(|name| name == TABLES[*table]));
        let agrees = |table: usize, published: &Rows| {
            let (ledger, live) = (&world.ledgers[table], &self.seen[table].live);
            (0..KEYS).all(|key| {
                live.get(&key) == published.get(&key)
                    || may_differ(ledger, key, live.get(&key), published.get(&key))
            })
        };
        let mut folders = world.published_rows();
        require!(
            folders.any(|rows| members().all(|table| agrees(table, rows[table]))),
            "a whole group's tables are at the same folder",
            "{:?}",
            members()
                .map(|table| show(&self.seen[table].live))
                .collect::<Vec<_>>()
        );
        Ok(())
    }
}

/// Whether a table that stands at a folder may have another row of a key than the source had there.
fn may_differ(ledger: &Ledger, key: Key, live: Option<&Row>, published: Option<&Row>) -> bool {
    let is_taken =
        |row: &Row| ledger.may_be_filtered(key, row) || ledger.erase_begun.contains(&key);
    let may_be_unread =
        |row: &Row| ledger.came_before(row.serial, &[Cause::Purge, Cause::WrongFolder]);
    match (live, published) {
        _ if ledger.may_go_back(key) => true,
        _ if ledger.flipped.contains(&key)
            && ledger.unsettled.causes.contains(&Cause::ExportAgain) =>
        {
            true
        }
        (Some(row), _) if row.is_foreign() => true,
        (None, Some(row)) if is_taken(row) || ledger.is_absent_elsewhere(key) => true,
        _ => ledger.lacks_start() && live.into_iter().chain(published).all(may_be_unread),
    }
}

/// What one commit may do to one key.
fn check_step(
    table: &str,
    key: Key,
    ledger: &Ledger,
    seen: &mut Seen,
    now: Option<&Row>,
) -> Verdict {
    let before = seen.live.get(&key);
    require!(
        now.is_none() || !ledger.erased.contains(&key),
        "an erased record is nowhere",
        "{table} has key {key}"
    );
    if now == before {
        return Ok(());
    }
    if let Some(now) = now {
        let foreign = ledger.unsettled.foreign.as_ref();
        require!(
            ledger
                .facts_of(key)
                .any(|fact| fact.change == Change::Upsert(key, *now))
                || foreign.is_some_and(|rows| rows.get(&key) == Some(now)),
            "every row is one that the source had",
            "{table}, key {key}: {now:?}"
        );
    }
    // The rows of two sources have no order, and a row that has gone back starts its order anew.
    let changes_source = before.into_iter().chain(now).any(|row| row.is_foreign())
        || (now.is_none() && ledger.is_absent_elsewhere(key));
    if changes_source || ledger.may_go_back(key) {
        seen.newest.remove(&key);
        return Ok(());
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
                now.serial > deleted.serial
                    || ledger.undone.contains(&deleted.serial)
                    || (now == deleted && ledger.may_be_filtered(key, now)),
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
    let (Some(through), false) = (status.complete_through, status.is_excused) else {
        return Ok(());
    };
    for fact in &ledger.facts {
        let key = fact.change.key();
        let is_owed = fact.finished.is_some_and(|second| micros(second) < through)
            && !ledger.undone.contains(&fact.serial);
        if !is_owed || ledger.may_go_back(key) || ledger.erase_begun.contains(&key) {
            continue;
        }
        // A table that cannot tell its rows' companies keeps those of others as they were, and says so.
        let is_left_behind = status.state != "ok" && ledger.may_be_of_other_company(key);
        let is_undeleted = |row: &Row| {
            ledger
                .facts_of(key)
                .any(|it| it.serial >= fact.serial && it.change == Change::Upsert(key, *row))
        };
        let applied = match live.get(&key) {
            Some(row) => row.serial >= fact.serial || is_undeleted(row) || is_left_behind,
            None => ledger.is_deleted_from(key, fact.serial) || ledger.is_absent_elsewhere(key),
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

fn note_foreign_deliveries(seen: &mut Seen, history: &BTreeMap<Key, Vec<Version>>) {
    let earlier = std::mem::take(&mut seen.foreign_deliveries);
    for (key, versions) in history {
        for version in versions {
            let id = (*key, version.row.version);
            let delivered = version.row.is_foreign().then_some(version.valid_from);
            let delivered = delivered.or(earlier.get(&id).copied());
            seen.foreign_deliveries.extend(delivered.map(|it| (id, it)));
        }
    }
}
