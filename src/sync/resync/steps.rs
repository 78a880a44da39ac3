//! The steps that begin a full read, apply it, or give it up.

use std::collections::BTreeSet;

use super::differences::{Comparison, Coverage, Side};
use super::shadow_versions;
use crate::batch::decide::quarantine;
use crate::batch::{Evidence, Order, Progress, QuarantineWrites, Quarantined, Rule};
use crate::destination::{Lacking, QuarantineEntry, Store};
use crate::error::{Error, Kind, Result};

use crate::source::folder_time;
use crate::sync::apply::{MOST_RESTARTS, Ranking, TableSync, losses, merge};
use crate::table::{
    Action, ApplyPosition, Backlog, FullRead, Lack, Pass, Phase, Reason, TableSlot, Write,
    WritePlan,
};

impl TableSync<'_> {
    /// Gives up the full read, or fails with the cause if the table cannot go on without it.
    pub fn give_up(&mut self, cause: Error) -> Result<()> {
        let mut plan = self.new_plan();
        let read = plan.before.read_to_give_up().cloned();
        let Some(read) = read.filter(|_| self.task.restarts < MOST_RESTARTS) else {
            return Err(cause);
        };
        plan.give_up_full_read(&read, &cause);
        self.commit(plan)?;
        self.task.restarts += 1;
        self.task.backlog = Backlog::NotAsked;
        let cause = cause.at("the full read is given up, and the table goes on as it was");
        if read.terms.is_asked && read.source == self.task.discovery.identity {
            self.task
                .faults
                .push(cause.at(format_args!("table {}", self.task.state.name)));
        } else {
            self.task.report.warn(cause.message);
        }
        Ok(())
    }

    /// Ends a read of another source. If the table has a gap to fill, its own source is read instead.
    pub fn return_to_own_source(&mut self, cause: Error) -> Result<()> {
        let lacks_backfill = self.task.state.problems.backfills().next().is_some();
        if lacks_backfill && self.restart_if_whole(Reason::Backfill)? {
            return Ok(());
        }
        self.give_up(cause)
    }

    /// Starts the full read over. False if the source can no longer give the table whole.
    fn restart_if_whole(&mut self, reason: Reason) -> Result<bool> {
        let start = self
            .task
            .discovery
            .full_read_start(&self.task.state, None)?;
        if start.gap.is_some() {
            return Ok(false);
        }
        let mut plan = self.new_plan();
        plan.begin_full_read(&self.task.discovery.identity, start, reason)?;
        self.commit(plan)?;
        self.task.backlog = Backlog::NotAsked;
        Ok(true)
    }

    /// A source that shows current state may have changed in ways that its changes do not tell:
    /// it may have gone back, or count fewer rows. The full read that this calls for begins in the
    /// batch's own transaction, so that no kill can lose it.
    pub fn check_for_losses(
        &mut self,
        plan: &mut WritePlan,
        ranking: Ranking,
        progress: &Progress,
    ) -> Result<()> {
        if ranking == Ranking::Outranked {
            let why = "a row came with a lower version than the stored one";
            return self.plan_full_read(plan, Reason::Losses, Some(why));
        }
        if losses::are_shown(&mut plan.after, progress) {
            let why = "rows may have left the source without a delete";
            return self.plan_full_read(plan, Reason::Losses, Some(why));
        }
        Ok(())
    }

    pub fn begin_full_read(&mut self, why: Option<String>) -> Result<()> {
        let mut plan = self.new_plan();
        let is_for_new_export = why.is_none() && !plan.before.is_loaded_whole();
        match self.plan_full_read(&mut plan, Reason::Due, why.as_deref()) {
            // The table goes on, with its gap.
            Err(cause) if is_for_new_export && cause.kind == Kind::Purged => plan
                .after
                .problems
                .gaps
                .explain(&cause, |lack| *lack == Lack::NewExport),
            outcome => outcome?,
        }
        self.commit(plan)?;
        self.task.backlog = Backlog::NotAsked;
        Ok(())
    }

    /// A full read that nobody asked for is only safe where the source is whole.
    pub fn plan_full_read(
        &mut self,
        plan: &mut WritePlan,
        reason: Reason,
        why: Option<&str>,
    ) -> Result<()> {
        let (discovery, state) = (&self.task.discovery, &plan.before);
        let start = discovery.full_read_start(state, None)?;

        match &start.gap {
            Some(_) if state.is_read_forced() => {}
            Some(gap) if state.cursor().is_some() && state.is_loaded_whole() => {
                let remedy = "Take `strategy` out of the settings, since `truncate-and-load` cannot work on purged folders.";
                return Err(gap.kind.error(gap.message.clone(), remedy));
            }
            Some(gap) if state.cursor().is_some() => return Err(gap.clone()),
            Some(gap) => self
                .task
                .report
                .warn(format!("the first load is partial: {}", gap.message)),
            None => {}
        }
        if let Some(why) = why {
            self.task
                .report
                .warn(format!("{why}, so the table is read afresh"));
        }
        plan.begin_full_read(&discovery.identity, start, reason)
    }

    pub fn apply_differences(&mut self) -> Result<()> {
        let (session, state) = (self.session, self.task.state.clone());
        let Phase::Applying(mut read, mut at) = state.phase.clone() else {
            return Ok(());
        };
        let order = self.task.discovery.source.capabilities(&state.name)?.order;
        // A read that has lost folders on the way is given up, since the table itself may be whole.
        // That comes first, as it may be why the read has found no row.
        let may_give_up = read.partial && !read.terms.forced && state.read_to_give_up().is_some();
        if may_give_up && let Some(lost) = read.gaps.first(|lack| *lack == Lack::LostFile) {
            return self.give_up(lost.problem.error());
        }
        let mut plan = self.new_plan();
        if let Some(error) = plan.refuse_empty_read(&read, order) {
            self.commit(plan)?;
            return Err(error);
        }
        if read.would_lose.is_some()
            && self.task.discovery.consent.covers(&state.name)
            && self.restart_if_whole(Reason::Consented)?
        {
            return Ok(());
        }
        if at == ApplyPosition::default() {
            if let Some(cause) = self.reason_not_to_apply(&read)? {
                return self.give_up(cause);
            }
            read.would_lose = None;
        }
        let side = |slot| Store::new(&state, slot).map(|store| Side { session, store });
        let rule = Rule {
            repairs_since: read.repairs_since(&state),
            ..state.rule(order)?
        };
        let coverage = if read.partial {
            Coverage::Partial
        } else {
            Coverage::Whole
        };
        let mut comparison = Comparison::new(
            side(TableSlot::Main)?,
            side(TableSlot::Shadow)?,
            rule,
            coverage,
            self.sizes,
        )?;
        while !self.yields {
            let mut plan = self.new_plan();
            let (next, gained) = if at.pass == Pass::Versions {
                let rest = shadow_versions::page(session, &mut plan, at.paging, self.sizes)?;
                (rest.map(|paging| ApplyPosition { paging, ..at }), 0)
            } else {
                let page = comparison.page(at, plan.stamp)?;
                // Whatever made the read necessary may have changed the number of rows, so they are
                // counted on the way.
                if at.pass == Pass::OldRows {
                    let so_far = if at.paging.after.is_none() {
                        Some(0)
                    } else {
                        read.counted
                    };
                    read.counted = so_far.map(|rows| rows + page.live_after());
                }
                let versions = ApplyPosition::start_of(Pass::Versions);
                let next = page
                    .next
                    .or((read.has_versions && state.settings.history).then_some(versions));
                let gained = page.live_after() - page.live_before;
                page.unexported
                    .iter()
                    .for_each(|key| plan.after.proof.recheck(*key));
                merge::add_corrections(session, &mut plan, page.writes, page.rows, order)?;
                (next, gained)
            };
            plan.after.resume();
            let Some(next) = next else {
                let rows = match read.counted {
                    Some(rows) => rows,
                    None => session.count_live_rows(&side(TableSlot::Main)?.store)? + gained,
                };
                plan.counts.quarantined = comparison.quarantined;
                let bad_rows = self.bad_rows_after(&read, order, &mut plan)?;
                read.accept_findings(&state, self.context.is_reload);
                for gap in read.gaps.all().filter(|gap| gap.accepted) {
                    self.task
                        .report
                        .warn(format!("--force accepts that {}", gap.problem.message));
                }
                plan.finish_full_read(read, rows, &bad_rows);
                return self.finish_full_read(plan);
            };
            at = next;
            plan.after.phase = Phase::Applying(read.clone(), at);
            self.commit(plan)?;
            self.after_batch();
        }
        Ok(())
    }

    /// The entries that the quarantine has once the read is applied. See `ShadowEnd`.
    fn bad_rows_after(
        &self,
        read: &FullRead,
        order: Order,
        plan: &mut WritePlan,
    ) -> Result<Vec<Quarantined>> {
        let of = |slot| self.session.quarantined(self.task.state.owner(slot));
        let (mut entries, earlier) = (of(TableSlot::Shadow)?, of(TableSlot::Main)?);
        if read.partial {
            let found: BTreeSet<_> = entries.iter().map(|entry| entry.id).collect();
            let mut obsolete = self.obsolete_entries(&earlier, order)?;
            // New settings give the same row another text, and so another id.
            let row = |it: &Quarantined| Some((it.key?, it.rank.version?, it.rank.time()));
            let rows: BTreeSet<_> = entries.iter().filter_map(row).collect();
            let is_replaced = |it: &&Quarantined| {
                !found.contains(&it.id) && row(it).is_some_and(|row| rows.contains(&row))
            };
            let replaced = earlier.iter().filter(is_replaced);
            obsolete.cleared.extend(replaced.map(|it| it.id));

            let left = obsolete.applied_to(&earlier).into_iter();
            entries.extend(left.filter(|it| !found.contains(&it.id)));
            plan.writes
                .push(Write::Quarantine(TableSlot::Main, obsolete));
        } else if plan.after.settings.history {
            // The entries of an earlier export go, since a replay would rank them against the new one's versions.
            let found: BTreeSet<_> = entries.iter().map(|it| (it.key, it.rank.version)).collect();
            let is_lost = |it: &&Quarantined| {
                it.rank.time() < read.opened && !found.contains(&(it.key, it.rank.version))
            };
            let mut lost = Vec::from_iter(earlier.iter().filter(is_lost));
            if !lost.is_empty() {
                // A row of a folder that was read again is not lost: a newer filter keeps it out.
                let is_read_again = |it: &QuarantineEntry| {
                    it.place.split('/').next().and_then(folder_time) >= read.opened
                };
                let whole = self
                    .session
                    .entries(&self.task.state, TableSlot::Main)?
                    .into_iter();
                let read_again = BTreeSet::from_iter(whole.filter(is_read_again).map(|it| it.id));
                lost.retain(|it| !read_again.contains(&it.id));
            }
            for entry in lost {
                plan.after.note_lost_version(entry, plan.stamp);
            }
        }
        Ok(entries)
    }

    /// A partial read may bring a newer change of a key without the bad row that came before it.
    fn obsolete_entries(&self, entries: &[Quarantined], order: Order) -> Result<QuarantineWrites> {
        let (state, keys) = (
            &self.task.state,
            entries.iter().filter_map(|entry| entry.key),
        );
        let known = &self
            .session
            .stored_keys(&Store::new(state, TableSlot::Main)?, keys.collect())?;
        let mut incoming = Vec::new();
        quarantine::extend_deletes(&mut incoming, known, entries, &[]);
        let evidence = Evidence {
            known,
            changes: &[],
            incoming: &incoming,
            order,
            keeps_history: state.settings.history,
        };
        Ok(quarantine::decide(entries, Vec::new(), evidence))
    }

    /// Why a read that has ended is given up instead. Fails if it must wait for consent.
    fn reason_not_to_apply(&mut self, read: &FullRead) -> Result<Option<Error>> {
        let state = self.task.state.clone();
        let can_give_up = state.read_to_give_up().is_some();
        if read.partial || state.stats.rows == 0 || (read.terms.may_delete && !read.terms.forced) {
            return Ok(None);
        }
        let is_own_source = state.is_from(&read.source);
        let lacking = match read.would_lose {
            Some(counted) => counted,
            None if is_own_source => self.session.count_lacking(&state, Lacking::Absent)?,
            None => self.session.count_lacking(&state, Lacking::AbsentOrOlder)?,
        };
        let Some(losses) = read.losses(&state, lacking) else {
            return Ok(None);
        };
        if read.terms.may_delete || self.task.discovery.consent.covers(&state.name) {
            let accepted = if read.terms.forced {
                "--force accepts that"
            } else {
                "with consent:"
            };
            self.task.report.warn(format!("{accepted} {losses}"));
            self.session
                .audit(Action::Consent, &[(Some(state.name), losses)])?;
            return Ok(None);
        }
        self.task.report.lacks_consent = true;
        let name = &state.name;
        let message = format!("consent is needed: {losses}, which a full read would delete");
        if read.terms.is_asked && can_give_up {
            return Ok(Some(Error::settings(
                message,
                "If that is meant, repeat the `reload` with `--yes`.",
            )));
        }
        if read.would_lose.is_none() {
            let mut plan = self.new_plan();
            let held = FullRead {
                would_lose: Some(lacking),
                ..read.clone()
            };
            plan.after.phase = Phase::Applying(held, ApplyPosition::default());
            self.commit(plan)?;
        }
        Err(Error::settings(
            message,
            format!(
                "If they are really gone, run `tidemark sync --table {name} --yes`. If not, mend the source and run `tidemark reload {name}`."
            ),
        ))
    }

    fn finish_full_read(&mut self, plan: WritePlan) -> Result<()> {
        self.commit(plan)?;
        self.after_batch();
        let task = &mut *self.task;
        // A run loads a truncate-and-load table once, or a busy table's work would never end. Without
        // a time budget, finishing the load of an earlier run does not count as that one load.
        let is_routine = task.state.is_loaded_whole();
        if is_routine && (self.context.deadline.is_some() || task.has_read_from_start) {
            task.backlog = Backlog::Read;
        } else {
            task.backlog = task.discovery.backlog(&task.state);
        }
        Ok(())
    }
}
