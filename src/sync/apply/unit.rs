//! A unit is the tables that commit together: those of a group, or a lone table.
//!
//! A lone table commits batch by batch. The tables of a group pass each folder together, in one
//! transaction where that fits into the memory.

use std::sync::Arc;

use super::commit_set::CommitSet;
use super::table_sync::{self, TableError, TableSync};
use crate::batch::{Batch, ReadStatus};
use crate::error::{Error, Handling, Interrupt, Kind, Result};
use crate::schema::TableName;
use crate::sync::schedule::{GroupMembers, TaskStatus};
use crate::table::{Phase, Step, is_aligned};

/// A stride that takes a group to the end of the source.
const ALL_FOLDERS: usize = usize::MAX;

pub struct Unit<'u, 'w> {
    pub group: Option<Arc<GroupMembers>>,
    /// A group's stopped tables are not among them.
    pub tables: &'u mut [TableSync<'w>],
}

/// What the tables of a group have to read, up to their `stop_before`.
pub enum GroupRead {
    /// For each table its one batch, or none if it has no work.
    Fits(Vec<Option<Batch>>),
    TooLarge,
    /// This table must wait for the export before it gets as far as the others.
    Waits(TableName),
}

impl<'u, 'w> Unit<'u, 'w> {
    /// The tables of a group must stand next to each other.
    pub fn all(tables: &'u mut [TableSync<'w>]) -> Vec<Self> {
        let unit = |tables: &'u mut [TableSync<'w>]| Self {
            group: tables[0].task.group.clone(),
            tables,
        };
        tables
            .chunk_by_mut(|a, b| a.task.is_in_group_of(b.task))
            .map(unit)
            .collect()
    }

    /// Takes steps until the unit rests, waits or yields.
    pub fn run(&mut self) -> Result<(), TableError> {
        match self.stopped_member() {
            _ if self.group.is_none() => self.take_steps(|_, _| true)?,
            Some(stopped) => self.wait_for(&stopped)?,
            None => self.follow_by_folders()?,
        }
        let is_due = self.yields() && !self.is_finished();
        self.set_status(if is_due {
            TaskStatus::Due
        } else {
            TaskStatus::Done
        });
        Ok(())
    }

    pub fn set_status(&mut self, status: TaskStatus) {
        for table in self.tables.iter_mut() {
            table.task.status = status;
        }
    }

    pub fn is_finished(&self) -> bool {
        self.rests()
            && (self.group.is_none() || is_aligned(self.tables.iter().map(|it| &it.task.state)))
    }

    fn rests(&self) -> bool {
        self.tables.iter().all(|it| it.next_step() == Step::Rest)
    }

    fn yields(&self) -> bool {
        self.tables.iter().any(|table| table.yields)
    }

    pub fn stopped_member(&self) -> Option<TableName> {
        let is_here = |name: &&TableName| self.tables.iter().any(|it| it.task.state.name == **name);
        let mut members = self.group.as_ref()?.tables.iter();
        members.find(|name| !is_here(name)).cloned()
    }

    /// Takes each table through its steps, for as long as they are wanted and the turn lasts.
    fn take_steps(
        &mut self,
        is_wanted: impl Fn(&TableSync<'_>, &Step) -> bool,
    ) -> Result<(), TableError> {
        for at in 0..self.tables.len() {
            while !self.yields() {
                let table = &mut self.tables[at];
                let step = table.next_step();
                if step == Step::Rest || !is_wanted(table, &step) {
                    break;
                }
                table.tagging_errors(|it| it.step(step))?;
            }
        }
        Ok(())
    }

    /// The stride is how many folders one transaction tries to pass. It drops to one after a fault or
    /// too much work, so that the group gets as far as it can, and doubles with each success.
    fn follow_by_folders(&mut self) -> Result<(), TableError> {
        let was_stopped = self
            .tables
            .iter()
            .any(|it| it.task.state.problems.is_stopped());
        let mut stride = if was_stopped { 1 } else { ALL_FOLDERS };
        loop {
            self.aim_at(None);
            self.take_steps(|_, step| *step != Step::Follow)?;
            if self.yields() || self.is_finished() {
                return Ok(());
            } else if self.rests() {
                let no_batches = self.tables.iter().map(|_| None).collect();
                return self.commit(no_batches);
            }
            let goal = self.goal(stride)?;
            let is_smallest_stride = goal == self.goal(1)?;
            self.aim_at(goal);
            match self.pass_in_one_transaction() {
                Ok(None) => stride = stride.saturating_mul(2),
                Err(failure) if failure.error.is(Interrupt::Expired) => self.expire(failure)?,
                Err(failure) if is_smallest_stride || !is_about_a_folder(&failure.error) => {
                    return Err(failure);
                }
                _ if !is_smallest_stride => stride = 1,
                Ok(Some(GroupRead::Waits(table))) => return self.wait_for(&table),
                _ => self.pass_in_batches()?,
            }
        }
    }

    /// The folder before which all tables are to stand after this stride. None for the end of the
    /// source, which is where a first load goes.
    fn goal(&self, stride: usize) -> Result<Option<String>> {
        let is_loaded = self.tables.iter().all(|it| it.task.state.is_loaded());
        let furthest = self.tables.iter().filter_map(TableSync::next_folder).max();
        let folders = self.tables[0].task.discovery.source.folders();
        let (Some(folders), Some(furthest), true) = (folders, furthest, is_loaded) else {
            return Ok(None);
        };
        let closed = folders.closed_folders()?;
        let ahead = &closed[closed.partition_point(|folder| *folder <= furthest)..];
        Ok(ahead.get(stride - 1).cloned())
    }

    fn aim_at(&mut self, folder: Option<String>) {
        for table in self.tables.iter_mut() {
            table.stop_before.clone_from(&folder);
        }
    }

    /// Returns what keeps the group from it, if anything does.
    fn pass_in_one_transaction(&mut self) -> Result<Option<GroupRead>, TableError> {
        // Nothing is read ahead here, so there is room for as much as two batches.
        match self.read_group(2 * self.tables[0].sizes.bytes)? {
            GroupRead::Fits(batches) => self.commit(batches)?,
            obstacle => return Ok(Some(obstacle)),
        }
        self.tables[0].after_batch();
        Ok(None)
    }

    /// A table's first batch clears its epoch, so the group is not whole until all tables have arrived.
    fn pass_in_batches(&mut self) -> Result<(), TableError> {
        self.take_steps(|table, step| *step == Step::Follow && !table.is_at_its_folder())?;
        if self.tables[0].stop_before.is_some() && !self.yields() {
            // Every table has arrived, so this finds no rows. It commits the new epoch.
            self.pass_in_one_transaction()?;
        }
        Ok(())
    }

    fn commit(&mut self, batches: Vec<Option<Batch>>) -> Result<(), TableError> {
        let mut set = CommitSet::default();
        set.add(self, batches);
        set.commit()
    }

    pub fn read_group(&mut self, room: usize) -> Result<GroupRead, TableError> {
        let mut batches: Vec<_> = self.tables.iter().map(|_| None).collect();
        let (mut tables, mut bytes) = (Vec::from_iter(self.tables.iter_mut().zip(&mut batches)), 0);
        // A table that has stopped before goes first. If it fails again, the others need not be read.
        tables.sort_by_key(|(table, _)| !table.task.state.problems.is_stopped());
        for (table, slot) in tables {
            if table.next_step() != Step::Follow {
                continue;
            }
            let waits = GroupRead::Waits(table.task.state.name.clone());
            match table.tagging_errors(TableSync::only_batch) {
                Ok(Some(batch)) if has_arrived(table, &batch) => {
                    bytes += slot.insert(batch).bytes()
                }
                Ok(Some(batch)) if batch.progress.read_status == ReadStatus::Waiting => {
                    return Ok(waits);
                }
                Ok(_) => return Ok(GroupRead::TooLarge),
                Err(failure) if failure.error.is(Interrupt::ParentPending) => return Ok(waits),
                Err(failure) => return Err(failure),
            }
            if bytes >= room {
                return Ok(GroupRead::TooLarge);
            }
        }
        Ok(GroupRead::Fits(batches))
    }

    fn expire(&mut self, failure: TableError) -> Result<(), TableError> {
        let mut tables = self.tables.iter_mut();
        match tables.find(|it| Some(it.task.state.id) == failure.table) {
            Some(table) => table.tagging_errors(|it| it.expire(failure.error.message)),
            None => Err(failure),
        }
    }

    /// Stores as waiting each table that has changes to read. Steps that read nothing go on, since a
    /// new mask must not wait.
    fn wait_for(&mut self, awaited: &TableName) -> Result<(), TableError> {
        self.take_steps(|_, step| {
            !matches!(
                step,
                Step::Follow
                    | Step::Recover
                    | Step::BeginFullRead(_)
                    | Step::ReadIntoShadow
                    | Step::ApplyDifferences
            )
        })?;
        let group = self.group.as_ref().map_or("", |group| &group.name);
        let is_behind_a_stop = self.stopped_member().is_some();
        let mut planned = Vec::new();
        for table in self
            .tables
            .iter_mut()
            .filter(|it| it.next_step() != Step::Rest)
        {
            table.tagging_errors(|it| check_not_restored(it))?;

            table
                .task
                .report
                .warn(if table.task.state.name == *awaited {
                    "it waits for the export, and its group with it".to_owned()
                } else {
                    format!("it waits for `{awaited}`, with which it is in [group.{group}]")
                });
            let mut plan = table.new_plan();
            if matches!(
                plan.before.phase,
                Phase::Following(ReadStatus::More | ReadStatus::End)
            ) {
                plan.after.wait(table.task.since);
            }
            // What stopped the table earlier may be mended by now. If not, it shows when the table reads.
            if is_behind_a_stop && !plan.before.awaits_consent_to_delete() {
                plan.after.resume();
            }
            if plan.after.phase != plan.before.phase || plan.after.problems != plan.before.problems
            {
                planned.push((table, plan));
            }
        }
        Ok(table_sync::commit(planned)?)
    }
}

/// A table that waits must note a restore now. By the time that it reads, the export may have grown
/// past its cursor, and then nothing shows one.
fn check_not_restored(table: &TableSync<'_>) -> Result<()> {
    let (discovery, state) = (&table.task.discovery, &table.task.state);
    let cursor = state.previous_cursor(&discovery.identity);
    match discovery.source.folders().zip(cursor) {
        Some((folders, cursor)) if !state.is_loaded_whole() => {
            folders.check_not_restored(&state.name, cursor)
        }
        _ => Ok(()),
    }
}

fn has_arrived(table: &TableSync<'_>, batch: &Batch) -> bool {
    let (discovery, progress) = (&table.task.discovery, &batch.progress);
    let next = discovery.next_folder(Some(&progress.cursor));
    match &table.stop_before {
        Some(_) => next >= table.stop_before,
        None => {
            progress.read_status != ReadStatus::More && next.as_deref() == discovery.open_folder()
        }
    }
}

/// Whether the fault may lie in one folder, so that the group can still pass the folders before it.
fn is_about_a_folder(error: &Error) -> bool {
    error.handling == Handling::Stop && error.kind != Kind::Unreachable
}
