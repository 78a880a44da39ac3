//! Judges every stored row and version by its digest. It needs no source.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::findings::{Findings, Keys};
use super::{LONGEST_REST, Occasion};
use crate::batch::digest::{Digest, Edit, Entry, Recorded, Slot, Slots};
use crate::batch::{Deletes, Tombstone};
use crate::destination::{KeySet, OpenTable, ScanWrite, Session, Store, catalogue, conflict};
use crate::error::{Kind, Result};
use crate::runtime::time_left;
use crate::schema::{Key, TableName, Time};
use crate::sync::schedule::{again_on_conflict, change_table};
use crate::table::{
    Action, Lack, LastCheck, Paging, Sealing, TableSlot, TableState, Write, WritePlan,
};
use crate::words::counted;

const KEYS_IN_A_PAGE: usize = 5000;

pub struct DigestCheck<'a> {
    pub session: &'a Session,
    pub table: &'a TableName,
    pub occasion: Occasion,
    pub deadline: Option<Instant>,
    /// The keys that a comparison with the source has just named, which are not counted twice.
    pub known: &'a HashSet<Key>,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    began: Time,
    saved: Time,
    sealing: Option<Sealing>,
    /// None after the last page.
    next: Option<Paging>,
    findings: Findings,
    /// The keys whose rows differ, and those of which only versions do.
    rows: Keys,
    versions: Keys,
}

/// How one key differs from its digests.
struct Difference {
    key: Key,
    row: Option<RowFault>,
    /// What would make the digests those of the stored row and versions.
    seals: Vec<Entry>,
    /// All that it has digests of is as it was written.
    lacks_digests: bool,
}

#[derive(Clone, Copy)]
enum RowFault {
    Missing,
    Extra,
    Edited,
}

impl DigestCheck<'_> {
    /// None if the time ran out. The next check then goes on from there.
    pub fn run(&self) -> Result<Option<Findings>> {
        let (session, state) = (self.session, self.open()?.state);
        let kind = match self.occasion {
            Occasion::Command => "verify",
            Occasion::Schedule => "scheduled verify",
        };
        let (mut bookmark, earlier) = session.bookmark::<Progress>(state.id, kind)?;
        let holds =
            |it: &Progress| it.sealing == state.proof.sealing && it.saved.age() < LONGEST_REST;
        let mut progress = match earlier.filter(holds) {
            Some(mut earlier) => {
                earlier.findings.warn(format!(
                    "the check of the digests went on with one that began at {}Z",
                    earlier.began
                ));
                earlier
            }
            None => Progress {
                began: session.now(),
                saved: Time::now(),
                sealing: state.proof.sealing,
                next: Some(Paging::default()),
                findings: Findings::of(self.table),
                rows: Default::default(),
                versions: Default::default(),
            },
        };
        // Most of the log is folded here, where the time may run out between any two parts.
        while session.fold_digests(&state)? {
            if self.is_late() {
                return Ok(None);
            }
        }
        while let Some(paging) = progress.next {
            self.page(paging, &mut progress)?;
            if progress.next.is_some() {
                progress.saved = Time::now();
                let store = Store::new(&state, TableSlot::Main)?;
                session.save_bookmark(&mut bookmark, &progress, (&store, ScanWrite::Nothing))?;
                if self.is_late() {
                    return Ok(None);
                }
            }
        }
        progress.findings.sealed = change_table(session, self.table, |_, plan| {
            self.conclude(plan, &progress)
        })?;
        session.delete_bookmark(&mut bookmark)?;
        Ok(Some(progress.findings))
    }

    fn is_late(&self) -> bool {
        time_left(self.deadline) == Some(Duration::ZERO)
    }

    fn open(&self) -> Result<OpenTable> {
        let table = self.session.inspect_one(self.table)?;
        let state = &table.state;
        state.made_structure()?;
        if let Err(error) = catalogue::check_whole(state, &table.catalogue) {
            // A sync opens only tables that have work, so for a quiet table the check stores the gap.
            change_table(self.session, self.table, |table, plan| {
                let Err(gone) = catalogue::check_whole(&table.state, &table.catalogue) else {
                    // Another run has made it again meanwhile.
                    return Err(conflict());
                };
                plan.after.note_damage(gone, plan.stamp);
                Ok(())
            })?;
            return Err(error);
        }

        if state.settings.history && !has_history(&table) {
            return Err(Kind::Schema.error(
                "the history table was dropped",
                "Restore it from a backup, or run `tidemark sync`.",
            ));
        }
        Ok(table)
    }

    /// A key that seems to differ is looked at again until no commit has come in between.
    fn page(&self, paging: Paging, progress: &mut Progress) -> Result<()> {
        let (session, mut page) = (self.session, None);
        let differences = again_on_conflict(|| {
            let table = self.open()?;
            let (state, store) = (&table.state, Store::new(&table.state, TableSlot::Main)?);
            while session.fold_digests(state)? {}
            let sets = [
                KeySet::Rows,
                KeySet::RowDigests,
                KeySet::History,
                KeySet::VersionDigests,
            ];
            let sets = &sets[..if has_history(&table) { 4 } else { 2 }];
            let or_conflict = |error| session.unless_moved(state, error);
            let page = match &mut page {
                Some(page) => page,
                None => page.insert(
                    session
                        .page_of_any(&store, sets, paging, KEYS_IN_A_PAGE)
                        .map_err(or_conflict)?,
                ),
            };
            let mut found = differences(session, &table, &page.keys).map_err(or_conflict)?;
            page.keys = found.iter().map(|it| it.key).collect();
            if !found.is_empty() && session.has_moved(state)? {
                return Err(conflict());
            }
            self.seal(state, &mut found)?;
            Ok(found)
        })?;
        let (page, findings) = (page.unwrap_or_default(), &mut progress.findings);
        (findings.rows, progress.next) = (findings.rows + page.live.len() as i64, page.next);
        for Difference { key, row, .. } in differences {
            let (kind, part) = match row {
                Some(RowFault::Missing) => (&mut findings.missing, &mut progress.rows),
                Some(RowFault::Extra) => (&mut findings.extra, &mut progress.rows),
                Some(RowFault::Edited) => (&mut findings.differing, &mut progress.rows),
                None => (&mut findings.differing, &mut progress.versions),
            };
            part.add(key);
            if !self.known.contains(&key) {
                kind.add(key);
            }
        }
        Ok(())
    }

    /// Takes what is to be sealed out of the differences, and commits its digests.
    fn seal(&self, state: &TableState, found: &mut Vec<Difference>) -> Result<()> {
        let is_sealed = |it: &mut Difference| match state.proof.sealing {
            Some(Sealing::Accepted) => true,
            Some(Sealing::Older) => it.lacks_digests,
            None => false,
        };
        let sealed = Vec::from_iter(found.extract_if(.., is_sealed));
        if sealed.is_empty() {
            return Ok(());
        }
        let is_committed = change_table(self.session, self.table, |table, plan| {
            let is_as_seen = table.state.is_same_revision(state);
            if is_as_seen {
                plan.after.proof.sealed += sealed.len() as u64;
                plan.writes.push(Write::Seal(
                    sealed.iter().flat_map(|it| it.seals.clone()).collect(),
                ));
            }
            Ok(is_as_seen)
        })?;
        if is_committed {
            Ok(())
        } else {
            Err(conflict())
        }
    }

    /// Stores the verdict. Returns how many records are sealed.
    fn conclude(&self, plan: &mut WritePlan, progress: &Progress) -> Result<u64> {
        let (name, stamp) = (self.table, plan.stamp);
        let is_sealed = progress.sealing.is_some() && progress.sealing == plan.before.proof.sealing;
        let sealing = plan.after.proof.sealing.take_if(|_| is_sealed);
        let may_have_drifted =
            progress.rows.count == 0 && progress.findings.rows != plan.before.stats.rows;
        if is_sealed || may_have_drifted {
            self.count_rows(plan, sealing)?;
        }
        let remedy = format!(
            "`tidemark verify {name}` names them, and with `--repair` mends those that the source still has. Restore the \
             others from a backup and verify again, or accept them with `tidemark reload {name} --force`."
        );
        let gaps = &mut plan.after.problems.gaps;
        for (lack, found, what) in [
            (Lack::Edited, &progress.rows, "row"),
            (Lack::EditedHistory, &progress.versions, "history"),
        ] {
            if found.count == 0 {
                gaps.close(|it| *it == lack);
            } else {
                let message = format!(
                    "the {what} of {} was changed outside Tidemark",
                    counted(found.count, "record")
                );
                gaps.replace(
                    lack,
                    Kind::Schema.error(message, &remedy),
                    &found.keys,
                    stamp,
                );
            }
        }
        // An edit explains a difference from the source, and one cause is told once.
        if progress.rows.count > 0 {
            gaps.close(|lack| *lack == Lack::Unverified);
        }
        // Only a check that began after a drop has seen all that was put back.
        let dropped = gaps.first(|lack| *lack == Lack::DroppedByHand);
        if dropped.is_some_and(|gap| gap.since <= progress.began)
            && progress.rows.count == 0
            && progress.sealing.is_none()
            && plan.before.full_read().is_none()
        {
            gaps.close_unaccepted(&Lack::DroppedByHand);
        }

        let is_sound = progress.rows.count + progress.versions.count == 0
            && gaps.first(|lack| *lack == Lack::Unverified).is_none();
        let proof = &mut plan.after.proof;

        let proven = is_sound.then_some(progress.began).or(proof.digests.proven);
        (proof.digests, proof.unfolded) = (
            LastCheck {
                proven,
                ended: Some(stamp),
                failure: None,
            },
            0,
        );
        let (sealed, rows, versions) = (proof.sealed, progress.rows.count, progress.versions.count);
        let detail = format!(
            "against the digests: {} rows, {rows} changed outside Tidemark, {versions} with a changed history, {sealed} sealed as they stood",
            progress.findings.rows
        );
        plan.audit(Action::Verify, detail);
        Ok(sealed)
    }

    /// Rows that went before they had digests show only in the count. Later the digests judge, and the
    /// count follows them, since a sync cannot count a row that was edited behind its back.
    fn count_rows(&self, plan: &mut WritePlan, sealing: Option<Sealing>) -> Result<()> {
        let rows = self
            .session
            .count_live_rows(&Store::new(&plan.before, TableSlot::Main)?)?;
        if sealing != Some(Sealing::Older) {
            plan.after.stats.rows = rows;
        } else if rows != plan.before.stats.rows && plan.before.full_read().is_none() {
            plan.after
                .note_other_count(rows, plan.before.stats.rows - rows, plan.stamp);
        }
        Ok(())
    }
}

fn has_history(table: &OpenTable) -> bool {
    table.state.objects.history && table.catalogue.get(&table.state.history()).is_some()
}

fn differences(session: &Session, table: &OpenTable, keys: &[Key]) -> Result<Vec<Difference>> {
    let store = Store::new(&table.state, TableSlot::Main)?;
    let mut recorded = session.recorded_digests(&store, keys)?;
    let (mut stored, mut doubled) = (HashMap::<Key, Recorded>::default(), HashSet::default());
    let mut add = |key, slot, digest| {
        if stored
            .entry(key)
            .or_default()
            .0
            .insert(slot, digest)
            .is_some()
        {
            doubled.insert(key);
        }
    };
    session.digests_of_stored(&store, KeySet::Rows, keys, &mut add)?;
    if has_history(table) {
        session.digests_of_stored(&store, KeySet::History, keys, &mut add)?;
    } else {
        recorded
            .values_mut()
            .for_each(|it| it.0.retain(|slot, _| *slot == Slot::ROW));
    }
    let nothing = Recorded::default();
    let both = |key: &Key| [&recorded, &stored].map(|all| &all.get(key).unwrap_or(&nothing).0);
    let differs = |key: &Key| both(key)[0] != both(key)[1] || doubled.contains(key);
    let suspects = Vec::from_iter(keys.iter().copied().filter(differs));
    let (known, mut found) = (session.stored_keys(&store, suspects.clone())?, Vec::new());
    for key in suspects {
        let Tombstone { swept, deletes, .. } =
            known.get(&key).map(|it| it.tombstone).unwrap_or_default();
        let [recorded, stored] = both(&key);
        let row = match (recorded.get(&Slot::ROW), stored.get(&Slot::ROW)) {
            // Someone has removed a row whose delete has come since, or added one that a full read has flagged.
            (Some(row), None)
                if is_deleted(row, deletes) && table.state.settings.removes_rows() =>
            {
                None
            }
            (None, Some(_)) if swept && table.state.proof.sealing.is_none() => None,
            (Some(_), None) => Some(RowFault::Missing),
            (None, Some(_)) => Some(RowFault::Extra),
            (recorded, stored) => (recorded != stored).then_some(RowFault::Edited),
        };
        let seals = seals(key, recorded, stored);
        if row.is_some() || doubled.contains(&key) || seals.iter().any(|it| it.slot != Slot::ROW) {
            let lacks_digests =
                !doubled.contains(&key) && seals.iter().all(|it| !recorded.contains_key(&it.slot));
            found.push(Difference {
                key,
                row,
                seals,
                lacks_digests,
            });
        }
    }
    Ok(found)
}

fn is_deleted(row: &Digest, deletes: Deletes) -> bool {
    deletes.version >= Some(row.version) || (deletes.version.is_none() && deletes.latest.is_some())
}

fn seals(key: Key, recorded: &Slots, stored: &Slots) -> Vec<Entry> {
    let other = stored
        .iter()
        .filter(|(slot, digest)| recorded.get(slot) != Some(digest));
    let gone = recorded.keys().filter(|slot| !stored.contains_key(slot));
    let edits = other
        .map(|(slot, it)| (*slot, Edit::Put(*it)))
        .chain(gone.map(|slot| (*slot, Edit::Remove)));
    edits
        .map(|(slot, edit)| Entry { key, slot, edit })
        .collect()
}
