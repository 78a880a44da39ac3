//! Takes batches to their commit: one lookup and one transaction, however many tables they are for.

use std::ops::Range;

use super::keys_seen::KeysSeen;
use super::merge::Merge;
use super::table_sync::{self, TableError, TableSync};
use super::unit::Unit;
use crate::batch::{Batch, ReadStatus, Reject};
use crate::destination::Found;
use crate::error::Result;
use crate::sync::maintain::define;
use crate::table::{AdoptionOutcome, Backlog, Phase, Presence, Reason, TableSlot, WritePlan};
use crate::views::{self, ViewScope};

#[derive(Default)]
pub struct CommitSet<'s, 'w> {
    deliveries: Vec<Delivery<'s, 'w>>,
    /// The places in `deliveries` of each group that is here with all its tables.
    groups: Vec<Range<usize>>,
}

struct Delivery<'s, 'w> {
    table: &'s mut TableSync<'w>,
    /// None for a quiet table that only keeps pace with its group.
    batch: Option<Batch>,
    keys_seen: Option<&'s mut KeysSeen>,
}

impl<'s, 'w> CommitSet<'s, 'w> {
    pub fn of_table(
        table: &'s mut TableSync<'w>,
        batch: Batch,
        keys_seen: Option<&'s mut KeysSeen>,
    ) -> Self {
        let batch = Some(batch);
        Self {
            deliveries: vec![Delivery {
                table,
                batch,
                keys_seen,
            }],
            groups: Vec::new(),
        }
    }

    /// `batches` has an entry for each table of the unit. Those of a group must end at the same folder.
    pub fn add(&mut self, unit: &'s mut Unit<'_, 'w>, batches: Vec<Option<Batch>>) {
        let first = self.deliveries.len();
        if unit.group.is_some() {
            self.groups.push(first..first + batches.len());
        }
        for (table, batch) in unit.tables.iter_mut().zip(batches) {
            let keys_seen = None;
            self.deliveries.push(Delivery {
                table,
                batch,
                keys_seen,
            });
        }
    }

    /// A large item counts as too much, since the next one would wait for the memory that it holds.
    pub fn is_larger_than(&self, bytes: usize) -> bool {
        let batches = || self.deliveries.iter().flat_map(|it| &it.batch);
        batches().map(Batch::bytes).sum::<usize>() >= bytes || batches().any(Batch::has_large_item)
    }

    pub fn commit(self) -> Result<(), TableError> {
        let Some(session) = self.deliveries.first().map(|it| it.table.session) else {
            return Ok(());
        };
        let (mut prepared, mut lookups) = (Vec::new(), Vec::new());
        for Delivery {
            table,
            batch,
            keys_seen,
        } in self.deliveries
        {
            let merge = batch
                .map(|batch| table.tagging_errors(|it| it.prepare(batch, keys_seen)))
                .transpose()?;
            if let Some((plan, merge)) = &merge {
                lookups.extend(merge.lookups(&plan.before)?);
            }
            prepared.push((table, merge));
        }

        let mut answers = session.look_up(&lookups)?.into_iter();
        let (mut tables, mut plans) = (Vec::new(), Vec::new());
        for (table, merge) in prepared {
            let decide =
                |(plan, merge)| table.tagging_errors(|it| it.decide(plan, merge, &mut answers));
            plans.push(merge.map(decide).transpose()?);
            tables.push(table);
        }

        let had_batch: Vec<_> = plans.iter().map(Option::is_some).collect();
        for group in self.groups {
            make_whole(&tables[group.clone()], &mut plans[group]);
        }
        let planned = tables.iter_mut().zip(plans);
        table_sync::commit(
            planned
                .filter_map(|(table, plan)| Some((&mut **table, plan?)))
                .collect(),
        )?;
        for (table, _) in tables.into_iter().zip(had_batch).filter(|(_, had)| *had) {
            table.task.backlog = match table.task.state.phase {
                Phase::Following(ReadStatus::More) | Phase::Reading(_, ReadStatus::More) => {
                    Backlog::NotAsked
                }
                _ => Backlog::Read,
            };
        }
        Ok(())
    }
}

impl TableSync<'_> {
    /// Gives the table the columns of the batch. Returns a plan that moves the cursor past the batch,
    /// and the merge that will add its rows.
    fn prepare(
        &mut self,
        batch: Batch,
        keys_seen: Option<&mut KeysSeen>,
    ) -> Result<(WritePlan, Merge)> {
        let settings = &self.context.engine.settings;
        if let Some(plan) = define::restructure(self.session, &self.task.state, &batch.structure)? {
            let departed = &plan.before.made_structure()?.departed;
            for column in batch
                .structure
                .departed
                .iter()
                .filter(|it| !departed.contains(*it))
            {
                self.task.report.warn(define::departure(column));
            }
            let has_other_columns = plan.alterations().next().is_some();
            self.commit(plan)?;
            if has_other_columns {
                let scope = ViewScope::Around(std::slice::from_ref(&self.task.state.name));
                views::follow(settings, self.session, scope)?;
            }
        }
        for warning in &batch.warnings {
            self.task.report.warn(warning.clone());
        }
        for Reject { place, reason, .. } in batch.rejects.iter().take(3) {
            self.task.report.warn(format!(
                "{place}: {reason}; unless a newer change replaced the row, see `tidemark quarantine list`"
            ));
        }
        let (mut plan, state) = (self.new_plan(), &self.task.state);
        plan.after.move_past(&batch, self.task.since, plan.stamp);
        let mut merge = Merge::new(state, batch, state.slot(), settings.quarantine_limit);
        if let Some(keys_seen) = keys_seen {
            merge.skip_new_keys(keys_seen);
        }
        Ok((plan, merge))
    }

    fn decide(
        &mut self,
        mut plan: WritePlan,
        merge: Merge,
        answers: &mut impl Iterator<Item = Found>,
    ) -> Result<WritePlan> {
        let progress = merge.batch.progress.clone();
        let ranking = merge.decide(self.session, answers, &mut plan)?;
        if progress.is_adopted {
            if progress.read_status == ReadStatus::End
                && plan.end_adoption() == Some(AdoptionOutcome::ReadAfresh)
            {
                self.plan_full_read(
                    &mut plan,
                    Reason::Losses,
                    Some("the source still has all of its rows"),
                )?;
            }
        } else if plan.before.slot() == TableSlot::Main {
            self.check_for_losses(&mut plan, ranking, &progress)?;
        }
        Ok(plan)
    }

    /// Whether a table without a batch has all that this run's discovery shows.
    fn stands_at_the_end(&self) -> bool {
        let (task, open) = (&*self.task, self.task.discovery.open_folder());
        let has_no_work = match task.backlog {
            Backlog::Empty | Backlog::Read => true,
            // Folders go on closing while a table that is loaded at intervals rests.
            Backlog::Resting => open.is_none(),
            _ => false,
        };
        let is_at_the_open_folder = open.is_some() && self.next_folder().as_deref() == open;
        has_no_work
            && task.state.is_loaded()
            && (task.state.phase == Phase::Following(ReadStatus::End) || is_at_the_open_folder)
    }
}

/// Gives all tables of a group one epoch, if the plans leave them at the same folder. A table without
/// a plan gets one for that alone.
fn make_whole(tables: &[&mut TableSync<'_>], plans: &mut [Option<WritePlan>]) {
    let has_folders = tables[0].task.discovery.open_folder().is_some();
    let has_arrived = |(table, plan): (&&mut TableSync<'_>, &Option<WritePlan>)| match plan {
        Some(WritePlan { after, .. }) => {
            after.is_loaded()
                && matches!(after.phase, Phase::Following(read_status) if has_folders || read_status == ReadStatus::End)
        }
        None => table.stands_at_the_end(),
    };
    // A table that has left the export passes the folders without its changes.
    let is_exported = |table: &&mut TableSync<'_>| {
        table.task.discovery.presence(&table.task.state.name) == Presence::Present
    };
    if !(tables.iter().all(is_exported) && tables.iter().zip(&*plans).all(has_arrived)) {
        return;
    }
    let mut epoch = None;
    for (table, plan) in tables.iter().zip(plans) {
        let plan = plan.get_or_insert_with(|| table.new_plan());
        plan.after.checkpoint.group_epoch = Some(*epoch.get_or_insert(plan.stamp));
    }
}
