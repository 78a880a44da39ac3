//! Takes a batch from its changes to a write plan: what to look up, and what the answers decide.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::keys_seen::KeysSeen;
use super::{elastic, losses};
use crate::batch::decide::{doubts, history, quarantine, winner, writes};
use crate::batch::{
    Batch, Change, Content, Counts, Differences, Effect, Ending, Evidence, Extent, HistoryWrites,
    Incoming, News, Op, Order, QuarantineWrites, Rank, ReadStatus, Reject, Row, RowWrite, Rows,
    Rule, StoredKey, StoredKeys, Terms, Timeline,
};
use crate::destination::{Found, Lookup, Session, Store};
use crate::error::{Kind, Result};
use crate::schema::{Key, Time};
use crate::sync::companies::parents;
use crate::table::{Lack, Phase, Route, TableSlot, TableState, Write, WritePlan, objects};

/// A batch on its way into a table or its shadow. The table must already have its structure.
pub struct Merge {
    pub batch: Batch,
    place: TableSlot,
    incoming: Vec<Incoming>,
    /// For the history, if the table has one.
    news: BTreeMap<Key, News>,
    quarantine_limit: usize,
    /// The quarantine entries that the batch was made from.
    replayed: Vec<i64>,
    /// Those of the batch's keys of which something may be stored. None for all.
    maybe_stored: Option<Vec<Key>>,
}

/// `Outranked`: a source that shows current state gave a lower version than the stored one. That row was
/// passed over, and the source may have been restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    InOrder,
    Outranked,
}

impl Merge {
    pub fn new(
        state: &TableState,
        batch: Batch,
        place: TableSlot,
        quarantine_limit: usize,
    ) -> Self {
        let has_news = state.settings.history && place == TableSlot::Main;
        let news = if has_news {
            news_of(&batch.changes)
        } else {
            BTreeMap::new()
        };
        let incoming = winner::fold(&batch.changes, batch.order);
        Self {
            batch,
            place,
            incoming,
            news,
            quarantine_limit,
            replayed: Vec::new(),
            maybe_stored: None,
        }
    }

    /// For a load into an empty table: a key that the load has not seen yet needs no lookup.
    pub fn skip_new_keys(&mut self, seen: &mut KeysSeen) {
        let keys = self.keys();
        self.maybe_stored = Some(
            keys.iter()
                .copied()
                .filter(|key| seen.may_have(*key))
                .collect(),
        );
        for key in keys {
            seen.add(key);
        }
    }

    fn keys(&self) -> Vec<Key> {
        let bad_keys = self.batch.rejects.iter().filter_map(|reject| reject.key);
        let good_keys = self.incoming.iter().map(|incoming| incoming.key);
        good_keys.chain(bad_keys).collect()
    }

    pub fn replaying(self, entries: Vec<i64>) -> Self {
        Self {
            replayed: entries,
            ..self
        }
    }

    /// One lookup for the place that is written, and for a shadow a second one for its table.
    pub fn lookups(&self, state: &TableState) -> Result<Vec<Lookup>> {
        let keys = self.maybe_stored.clone().unwrap_or_else(|| self.keys());
        let mut history = version_ranges(&self.news);
        if let Some(maybe_stored) = &self.maybe_stored {
            let maybe_stored = HashSet::from_iter(maybe_stored);
            history.retain(|(key, _)| maybe_stored.contains(key));
        }
        let bad_ids = self.batch.rejects.iter().map(quarantine::entry_id);
        let quarantine = Some(bad_ids.chain(self.replayed.iter().copied()).collect());
        let main = Store::new(state, TableSlot::Main)?;
        Ok(match self.place {
            TableSlot::Main => vec![Lookup {
                store: main,
                keys,
                quarantine,
                history,
            }],
            TableSlot::Shadow => vec![
                Lookup {
                    quarantine,
                    ..Lookup::keys(&Store::new(state, TableSlot::Shadow)?, keys)
                },
                Lookup::keys(&main, self.keys()),
            ],
        })
    }

    /// Looks up and decides for this batch alone.
    pub fn plan(self, session: &Session, plan: &mut WritePlan) -> Result<Ranking> {
        let found = session.look_up(&self.lookups(&plan.before)?)?;
        self.decide(session, &mut found.into_iter(), plan)
    }

    /// Adds the batch's rows, history and rejects to the plan. `answers` starts with those to
    /// `lookups`. The target is asked again only for a repeated or a late version.
    pub fn decide(
        mut self,
        session: &Session,
        answers: &mut impl Iterator<Item = Found>,
        plan: &mut WritePlan,
    ) -> Result<Ranking> {
        let mut found = answers.next().unwrap_or_default();
        let of_table = match self.place {
            TableSlot::Main => None,
            TableSlot::Shadow => answers.next(),
        };
        let records = self.batch.records() as u64;
        if records == 0 {
            return Ok(Ranking::InOrder);
        }
        // An erased record must not reach the history, the quarantine or a shadow table either.
        let in_table = &of_table.as_ref().unwrap_or(&found).stored;
        let is_erased = |key: &Key| {
            in_table
                .get(key)
                .is_some_and(|stored| stored.tombstone.erased)
        };
        self.incoming.retain(|incoming| !is_erased(&incoming.key));
        self.news.retain(|key, _| !is_erased(key));
        let mut rejects = std::mem::take(&mut self.batch.rejects);
        rejects.retain(|reject| !reject.key.as_ref().is_some_and(is_erased));

        let mut for_history = Vec::new();
        if self.place == TableSlot::Shadow && plan.after.settings.history {
            for_history.extend(
                self.batch
                    .changes
                    .iter()
                    .filter(|change| !is_erased(&change.key)),
            );
        }

        let mut rule = plan.after.rule(self.batch.order)?;
        // A shadow keeps the cells of deleted rows, whatever becomes of them in the table.
        rule.hard &= self.place == TableSlot::Main;
        note_rechecks(plan, &self.incoming, &found.stored);
        self.incoming.retain(|it| {
            !found
                .stored
                .get(&it.key)
                .is_some_and(|stored| stored.is_repaired_against(it, rule))
        });

        if self.batch.progress.is_adopted {
            self.yield_ties(&found.stored);
        }
        let mut ranking = Ranking::InOrder;
        if self.batch.order == Order::Arrival {
            if quarantine::is_outranked(&found.quarantine, &found.stored, &self.incoming, &rejects)
            {
                ranking = Ranking::Outranked;
            }
            let is_outranked = |incoming: &mut Incoming| {
                found
                    .stored
                    .get(&incoming.key)
                    .is_some_and(|stored| incoming.is_outranked(stored))
            };
            let mut outranked_keys = HashSet::default();
            for outranked in self.incoming.extract_if(.., is_outranked) {
                outranked_keys.insert(outranked.key);
                ranking = Ranking::Outranked;
            }
            self.news.retain(|key, _| !outranked_keys.contains(key));
            for_history.retain(|change: &Change| !outranked_keys.contains(&change.key));
        }

        if self.batch.order == Order::Versioned {
            quarantine::extend_deletes(
                &mut self.incoming,
                &found.stored,
                &found.quarantine,
                &rejects,
            );
            let doubts = doubts::find(&self.incoming, &found.stored, &self.batch.changes);
            for key in &doubts.settled {
                plan.after
                    .gaps_of(self.place)
                    .close_for(key, |lack| *lack == Lack::DoubtfulDelete);
            }
            for key in doubts.raised {
                plan.after.note_doubtful_delete(self.place, key, plan.stamp);
            }
        }
        let store = Store::new(&plan.after, self.place)?;
        elastic::check(session, &store, &self.batch, &found.stored)?;
        let writes = decide_rows(
            session,
            &store,
            (&self.incoming, &self.batch.rows),
            &found.stored,
            rule,
            plan.stamp,
        )?;

        let quarantined = rejects.len() as u64;
        let entries = self.decide_quarantine(&plan.after, &found, rejects)?;
        if self.place == TableSlot::Main {
            plan.counts = Counts {
                quarantined,
                ..Counts::of(&writes)
            };
            // A delete that a check took for lost may only have been on its way.
            for write in writes.iter().filter(|it| it.was_live && !it.live) {
                plan.after
                    .problems
                    .gaps
                    .close_for(&write.key, |lack| *lack == Lack::Unreconciled);
            }
            if self.batch.order == Order::Arrival {
                losses::expect_batch(&mut plan.after.stats, &found, &entries, &writes);
            }
        }
        plan.counts.records = records;
        plan.counts.batches = 1;

        let history = decide_history(
            session,
            plan,
            self.news,
            &writes,
            &mut found,
            Effect::Applied,
        )?;
        keep_for_history(plan, for_history)?;
        parents::note(
            session,
            plan,
            self.place,
            self.batch.companies.parents,
            self.batch.order,
        )?;
        let is_one_of_many =
            self.batch.progress.read_status == ReadStatus::More || plan.before.cursor().is_some();
        let route = match self.place {
            TableSlot::Main if plan.before.is_loaded() || !is_one_of_many => Route::Staged,
            _ => Route::Straight,
        };
        add_rows(plan, self.place, route, writes);
        plan.writes.push(Write::History(route, history));
        plan.write_quarantine(self.place, &found.quarantine, entries);
        plan.rows = self.batch.rows;
        Ok(ranking)
    }

    /// An old table's row does not replace the stored one of its version, which may be the export's.
    fn yield_ties(&mut self, stored: &StoredKeys) {
        for incoming in &mut self.incoming {
            let own = stored
                .get(&incoming.key)
                .and_then(|it| it.winner()?.version);
            let is_tie = |rank: &Rank| own.is_some() && rank.version == own;
            incoming.upsert.take_if(|(rank, _)| is_tie(rank));
            if let Some(news) = self.news.get_mut(&incoming.key) {
                news.upserts.retain(|(rank, _)| !is_tie(rank));
            }
        }
    }

    fn decide_quarantine(
        &self,
        state: &TableState,
        found: &Found,
        rejects: Vec<Reject>,
    ) -> Result<QuarantineWrites> {
        let evidence = Evidence {
            known: &found.stored,
            changes: &self.batch.changes,
            incoming: &self.incoming,
            order: self.batch.order,
            keeps_history: state.settings.history,
        };
        let first = rejects
            .first()
            .map(|reject| format!("{}: {}", reject.place, reject.reason));
        let mut writes = quarantine::decide(&found.quarantine, rejects, evidence);
        writes.cleared.extend(&self.replayed);
        writes.cleared.sort_unstable();
        writes.cleared.dedup();
        let (table, limit) = (&state.name, self.quarantine_limit);
        let bad_rows = state.bad_rows(self.place).after(&found.quarantine, &writes);
        if writes.added.is_empty() || bad_rows.kept <= limit as u64 {
            return Ok(writes);
        }
        Err(Kind::Flood.error(format!(
                "more than {limit} rows cannot be stored; {}",
                first.unwrap_or_default()
            ),
            format!(
                "Accept such values with `types` in [table.{table}], mend the source, or raise `quarantine_limit`."
            ),
        ))
    }
}

/// An upsert of a key that a repair has deleted may be from before the lost delete, or may restore the
/// record. Only the application can tell.
fn note_rechecks(plan: &mut WritePlan, incoming: &[Incoming], stored: &StoredKeys) {
    let was_deleted = |stored: &StoredKey| stored.tombstone.repaired.is_some() && !stored.is_live();
    for incoming in incoming.iter().filter(|it| it.row().is_some()) {
        if stored.get(&incoming.key).is_some_and(was_deleted) {
            plan.after.proof.recheck(incoming.key);
        }
    }
}

fn version_ranges(news: &BTreeMap<Key, News>) -> Vec<(Key, Option<(i64, i64)>)> {
    Vec::from_iter(news.iter().map(|(key, news)| (*key, news.numbers())))
}

fn news_of(changes: &[Change]) -> BTreeMap<Key, News> {
    let mut news = BTreeMap::<Key, News>::new();
    for change in changes {
        let (news, rank) = (news.entry(change.key).or_default(), change.rank);
        match change.content {
            Content::Upsert(row) => news.upserts.push((as_delivered(rank), row)),
            Content::Withheld => news.withhold(as_delivered(rank)),
            Content::Delete => news.deletes.push(Ending::Delete {
                version: rank.version,
                at: rank.time().unwrap_or_else(Time::now),
            }),
        }
    }
    news
}

/// A full read may never be applied, so its changes wait beside its shadow table.
fn keep_for_history(plan: &mut WritePlan, changes: Vec<Change>) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    if let Phase::Reading(read, _) | Phase::Applying(read, _) = &mut plan.after.phase
        && !std::mem::replace(&mut read.has_versions, true)
    {
        let alterations = objects::create_shadow_versions(&plan.after)?;
        plan.writes.extend(alterations.map(Write::Alter));
    }
    plan.writes.push(Write::ShadowVersions(changes));
    Ok(())
}

/// Adds those changes to the history, once the read's rows are the table's.
pub fn add_past_versions(
    session: &Session,
    plan: &mut WritePlan,
    changes: &[Change],
    rows: Rows,
) -> Result<()> {
    let mut news = news_of(changes);
    let of_keys = |slot| {
        let keys = news.keys().copied().collect();
        Store::new(&plan.before, slot).map(|store| Lookup::keys(&store, keys))
    };
    let of_table = Lookup {
        history: version_ranges(&news),
        ..of_keys(TableSlot::Main)?
    };
    let of_read = Lookup {
        quarantine: Some(Vec::new()),
        ..of_keys(TableSlot::Shadow)?
    };
    let mut answers = session.look_up(&[of_table, of_read])?.into_iter();
    let mut found = answers.next().unwrap_or_default();
    for entry in answers.flat_map(|of_read| of_read.quarantine) {
        if let Some(news) = entry.key.and_then(|key| news.get_mut(&key)) {
            news.note_bad_version(as_delivered(entry.rank));
        }
    }
    let history = decide_history(session, plan, news, &[], &mut found, Effect::PastVersions)?;
    plan.writes.push(Write::History(Route::Staged, history));
    plan.rows = rows;
    plan.counts.batches = 1;
    Ok(())
}

/// The rank of a version that begins with this delivery. `SinkCreatedOn` cannot serve, since a source
/// that shows current state gives the record's there, not the version's.
fn as_delivered(rank: Rank) -> Rank {
    Rank {
        first: rank.time().or(Some(Time::EARLIEST)),
        ..rank
    }
}

/// Applies the winner rule. Where a row comes again under its stored version, the cells decide.
pub fn decide_rows(
    session: &Session,
    store: &Store,
    (incoming, rows): (&[Incoming], &Rows),
    stored: &StoredKeys,
    rule: Rule,
    stamp: Time,
) -> Result<Vec<RowWrite>> {
    let ties = writes::ties(incoming, stored, rule);
    let differences = differing_cells(session, store, rows, &ties)?;
    Ok(writes::decide(
        incoming,
        stored,
        differences,
        Terms {
            rule,
            stamp,
            fno: store.structure.fno,
        },
    ))
}

/// Compares each of these rows with the stored one of its key.
pub fn differing_cells(
    session: &Session,
    store: &Store,
    rows: &Rows,
    by_key: &HashMap<Key, Row>,
) -> Result<Differences> {
    let mut differences = Differences::default();
    let keys: Vec<_> = by_key.keys().copied().collect();
    session.cells(store, &keys, |key, cells| {
        let pairs = cells.iter().zip(rows.values(by_key[&key])).enumerate();
        let differing = pairs.filter(|(_, (old, new))| *old != new);
        differences.insert(key, differing.map(|(at, _)| at).collect());
    })?;
    Ok(differences)
}

pub fn add_rows(plan: &mut WritePlan, place: TableSlot, route: Route, writes: Vec<RowWrite>) {
    if place == TableSlot::Main {
        plan.after.stats.rows += writes::live_rows_gained(&writes);
        plan.after.proof.unfolded += writes.len() as u64;
        if Counts::of(&writes) != Counts::default() {
            plan.after.stats.changed = Some(plan.stamp);
        }
    }
    plan.writes.push(Write::Rows {
        place,
        route,
        writes,
    });
}

/// `found` is what the table itself holds, and `writes` what the same plan does to it.
fn decide_history(
    session: &Session,
    plan: &WritePlan,
    mut all_news: BTreeMap<Key, News>,
    writes: &[RowWrite],
    found: &mut Found,
    effect: Effect,
) -> Result<HistoryWrites> {
    let spares_stored = plan.before.spares_stored_versions();
    for (key, news) in &mut all_news {
        let row = found.stored.get(key).and_then(|stored| stored.row);
        news.was_live = row.filter(|row| !row.flagged).map(|row| row.rank);
        news.live = news.was_live;
        if spares_stored {
            news.spare_stored_versions();
        }
    }
    for write in writes {
        if let Some(news) = all_news.get_mut(&write.key) {
            news.take(write);
        }
    }
    let empty = Timeline::default();
    let is_late = |key: &Key| {
        !history::recent_is_enough(found.timelines.get(key).unwrap_or(&empty), &all_news[key])
    };
    let late: Vec<Key> = all_news.keys().copied().filter(is_late).collect();
    session.all_versions(&Store::new(&plan.after, TableSlot::Main)?, &late, found)?;

    let mut history = HistoryWrites::default();
    for (key, news) in &all_news {
        let extent = if late.binary_search(key).is_ok() {
            Extent::Whole
        } else {
            Extent::Recent
        };
        let timeline = found.timelines.get(key).unwrap_or(&empty);
        history.decide(*key, (timeline, extent), news, effect, plan.stamp);
    }
    Ok(history)
}

/// Adds writes that no delivery has caused, as a full read's or a repair's, and makes the history
/// follow them. No delete was delivered for a row that goes. It ends when the export began that lacks it,
/// if that export is newer than the row, and otherwise now.
pub fn add_corrections(
    session: &Session,
    plan: &mut WritePlan,
    writes: Vec<RowWrite>,
    rows: Rows,
    order: Order,
) -> Result<()> {
    let export_began = plan.before.full_read().and_then(|read| read.opened);
    for write in writes.iter().filter(|it| it.revives_repaired()) {
        plan.after.proof.recheck(write.key);
    }
    let mut all_news = BTreeMap::new();
    for write in writes
        .iter()
        .filter(|write| plan.after.settings.history && write.op.is_some())
    {
        let mut news = News::default();
        match write.row {
            Some(row) if write.live && order == Order::Versioned => {
                news.upserts.push((
                    Rank {
                        first: write.rank.first.or(Some(Time::EARLIEST)),
                        ..write.rank
                    },
                    row,
                ));
            }
            Some(row) if write.live => news.upserts.push((as_delivered(write.rank), row)),
            _ if write.is_withheld => news.withhold(as_delivered(write.rank)),
            _ if write.was_live && !write.live => {
                news.deletes.push(Ending::Delete {
                    version: write.old_rank.version,
                    at: export_began
                        .filter(|it| Some(*it) > write.old_rank.time())
                        .unwrap_or(plan.stamp),
                });
            }
            _ => {}
        }
        if write.op != Some(Op::Resink) || write.live {
            all_news.insert(write.key, news);
        }
    }
    if !all_news.is_empty() {
        let store = Store::new(&plan.after, TableSlot::Main)?;
        let mut found = session.look_up_one(Lookup {
            history: version_ranges(&all_news),
            ..Lookup::keys(&store, Vec::new())
        })?;
        let history = decide_history(
            session,
            plan,
            all_news,
            &writes,
            &mut found,
            Effect::Applied,
        )?;
        plan.writes.push(Write::History(Route::Staged, history));
    }
    plan.counts = Counts {
        batches: 1,
        ..Counts::of(&writes)
    };
    add_rows(plan, TableSlot::Main, Route::Staged, writes);
    plan.rows = rows;
    Ok(())
}
