//! One table in the hands of a worker: it takes the steps that its life cycle gives.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crate::batch::Sizes;
use crate::destination::{Catalogue, OpenTable, Session, catalogue};
use crate::error::{Error, Interrupt, Kind, Result};
use crate::runtime::{MemoryShare, time_left};
use crate::schema::Time;
use crate::sync::engine::Engine;
use crate::sync::maintain::{Definer, define, redact, tasks};
use crate::sync::report::TableReport;
use crate::sync::schedule::{RunLog, TableTask};
use crate::table::{
    Backlog, FullRead, Oversight, Presence, RunEntry, Step, TableId, WritePlan, next_step, objects,
};
use crate::views;

pub const MOST_RESTARTS: u32 = 2;

/// What a worker lends to the tables of one turn.
#[derive(Clone, Copy)]
pub struct WorkerContext<'w> {
    pub engine: &'w Engine,
    pub memory: &'w MemoryShare,
    /// The digest of the stored labels.
    pub labels: &'w str,
    /// See `Run::is_reload`.
    pub is_reload: bool,
    pub deadline: Option<Instant>,
    /// How long the turn may yet last, if anything limits it.
    pub turn_left: &'w dyn Fn() -> Option<Duration>,
    /// Is told of each batch, and says whether the turn goes on.
    pub after_batch: &'w dyn Fn(&TableReport) -> ControlFlow<()>,
}

pub struct TableSync<'w> {
    pub context: WorkerContext<'w>,
    pub session: &'w Session,
    pub sizes: Sizes,
    pub task: &'w mut TableTask,
    /// As it was when the table was opened. None once the table's objects have been altered.
    catalogue: Option<Catalogue>,
    has_drift: bool,
    /// The turn is over: the time is up, or other tables wait.
    pub yields: bool,
    /// The folder before which its reads end, so that it keeps pace with its group.
    pub stop_before: Option<String>,
}

/// An error, and the table whose work met it. Work that tables share names no table.
pub struct TableError {
    pub table: Option<TableId>,
    pub error: Error,
}

impl From<Error> for TableError {
    fn from(error: Error) -> Self {
        Self { table: None, error }
    }
}

impl std::borrow::Borrow<Error> for TableError {
    fn borrow(&self) -> &Error {
        &self.error
    }
}

impl<'w> TableSync<'w> {
    /// The task's state must be the one that was opened with this catalogue.
    pub fn new(
        context: WorkerContext<'w>,
        session: &'w Session,
        task: &'w mut TableTask,
        catalogue: Catalogue,
    ) -> Self {
        task.log.get_or_insert(RunLog {
            started: session.now(),
            counts: Default::default(),
            may_be_stored: false,
        });
        let batch_rows = context.engine.settings.batch_rows;
        Self {
            context,
            session,
            sizes: Sizes::new(context.memory, batch_rows, session.limits()),
            has_drift: define::has_drift(session, &task.state, &catalogue),
            task,
            catalogue: Some(catalogue),
            yields: false,
            stop_before: None,
        }
    }

    /// Does work whose error is this table's own.
    pub fn tagging_errors<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T, TableError> {
        work(self).map_err(|error| TableError {
            table: Some(self.task.state.id),
            error,
        })
    }

    pub fn next_step(&self) -> Step {
        let TableTask {
            state,
            backlog,
            discovery,
            ..
        } = &*self.task;
        match next_step(
            state,
            &discovery.observe(state, backlog, self.has_drift, self.context.labels),
        ) {
            // The run comes back to the table once the parent has had its turn.
            Step::AwaitParent => Step::Rest,
            step => step,
        }
    }

    pub fn step(&mut self, step: Step) -> Result<()> {
        let is_full_read = step == Step::ReadIntoShadow;
        let outcome = match step {
            Step::Rest | Step::AwaitParent => Ok(()),
            Step::Refuse(error) => Err(error),
            Step::Define | Step::Tighten | Step::Restate | Step::Recover => self
                .plan_without_reading(&step)
                .and_then(|plan| self.commit(plan)),
            Step::Redact => self.redact(),
            Step::Maintain => self.maintain(),
            Step::Adopt | Step::Follow | Step::ReadIntoShadow => self.stream(),
            Step::BeginFullRead(why) => self.begin_full_read(why),
            Step::ApplyDifferences => self.apply_differences(),
            Step::GiveUpFullRead(cause) => self.return_to_own_source(cause),
        };
        match outcome {
            Err(error) if error.is(Interrupt::Expired) => self.expire(error.message),
            Err(error) if error.is(Interrupt::ParentPending) => self.wait_for_parent(error.message),
            Err(error) if is_full_read && ends_full_read(&error) => self.give_up(error),
            outcome => outcome,
        }
    }

    fn wait_for_parent(&mut self, why: String) -> Result<()> {
        let mut plan = self.new_plan();
        plan.after.resume();
        plan.after.wait(self.task.since);
        self.commit(plan)?;
        self.task.report.warn(why);
        self.task.backlog = Backlog::Read;
        Ok(())
    }

    /// The cursor is of no more use, so the next step reads the table afresh. A source that keeps
    /// refusing the same place stops the table, however many runs it takes to get there.
    pub fn expire(&mut self, cause: String) -> Result<()> {
        self.task.restarts += 1;
        let state = &self.task.state;
        let futile = state
            .full_read()
            .map_or(0, FullRead::futile_restarts_after_expiry);
        if self.task.restarts.max(futile) > MOST_RESTARTS {
            let remedy = format!(
                "Reading afresh did not help. Check the table at the source, and run `tidemark reload {}`.",
                state.name
            );
            return Err(Kind::Source.error(cause, remedy));
        }
        self.task.backlog = Backlog::Expired(cause);
        Ok(())
    }

    fn maintain(&mut self) -> Result<()> {
        let mut plan = self.new_plan();
        tasks::page(self.session, &mut plan, self.sizes)?;
        self.commit(plan)?;
        self.after_batch();
        Ok(())
    }

    fn redact(&mut self) -> Result<()> {
        let mut plan = self.new_plan();
        if redact::has_only_files_left(&plan.before) {
            // The log has digests of the rows as they were, by which a guess of a hidden value could be tested.
            if self.session.fold_digests(&plan.before)? {
                self.after_batch();
                return Ok(());
            }
            let taken = self.task.discovery.taken;
            let last_write = self.task.committed.map_or(taken, |it| it.max(taken));
            // A reader that keeps the file busy stops the table, and is shown as a fault of the database.
            let scrubbed = self.context.engine.scrub_files(self.session, last_write);
            scrubbed.map_err(|error| match error.kind {
                Kind::Held => Kind::Database.error(error.message, error.remedy),
                _ => error,
            })?;
            plan.after.maintenance.go_on_with(None);
            return self.commit(plan);
        }
        redact::page(self.session, &self.task.discovery, &mut plan, self.sizes)?;
        self.commit(plan)?;
        self.after_batch();
        // The other tables go first, so that one rewrite of the files serves all of them.
        self.yields |= redact::has_only_files_left(&self.task.state);
        Ok(())
    }

    pub fn new_plan(&self) -> WritePlan {
        WritePlan::new(&self.task.state, self.session.now())
    }

    /// For `Step::Define`, `Step::Tighten`, `Step::Restate` and `Step::Recover`.
    pub fn plan_without_reading(&mut self, step: &Step) -> Result<WritePlan> {
        let mut plan = self.new_plan();
        match step {
            Step::Define => plan = self.definer()?.define()?,
            Step::Tighten => plan = self.definer()?.tighten()?,
            Step::Recover => plan.after.recover(),
            _ => {}
        }
        self.has_drift &= !matches!(step, Step::Define | Step::Tighten);
        Ok(plan)
    }

    fn definer(&mut self) -> Result<Definer<'_>> {
        let state = self.task.state.clone();
        let catalogue = match self.catalogue.take() {
            Some(catalogue) => catalogue,
            None => self.session.catalogue(&objects::names(&state))?,
        };
        Ok(Definer {
            session: self.session,
            discovery: &self.task.discovery,
            table: OpenTable { state, catalogue },
            labels: self.context.labels,
            report: &mut self.task.report,
        })
    }

    /// Stores why the table cannot go on.
    pub fn store_stop(&mut self, error: &Error) -> Result<()> {
        let mut plan = self.new_plan();
        plan.after
            .stop(error, self.task.since.unwrap_or(plan.stamp));
        if let Some(catalogue) = &self.catalogue
            && let Err(gone) = catalogue::check_whole(&plan.after, catalogue)
        {
            plan.after.note_damage(gone, plan.stamp);
        }
        self.commit(plan)
    }

    pub fn commit(&mut self, plan: WritePlan) -> Result<()> {
        commit(vec![(self, plan)])
    }

    pub fn after_batch(&mut self) {
        self.yields = (self.context.after_batch)(&self.task.report).is_break();
        // Each turn would sort the old table anew, so an adoption ends only with the time.
        self.yields &=
            self.old_table().is_none() || time_left(self.context.deadline) == Some(Duration::ZERO);
    }

    /// Adds to a plan what every commit of a sync stores. The commit is in doubt from here on.
    fn seal(&mut self, plan: &mut WritePlan) {
        let (task, state) = (&mut *self.task, &mut plan.after);
        state.problems.left_export = task.discovery.presence(&state.name) != Presence::Present;
        if state.problems.left_export {
            state.checkpoint.group_epoch = None;
        }

        state.stats.last_sync = state.stats.last_sync.max(Some(task.discovery.taken));
        state.oversight = Oversight {
            profile: task.discovery.settings.written.profile.clone(),
            max_lag: task.discovery.max_lag(&state.name),
            ..Default::default()
        };
        // A quiet table that only keeps pace with its group gets no row in the run log.
        if let Some(log) = task.log.as_mut().filter(|_| !plan.only_sets_epoch()) {
            let mut counts = log.counts;
            counts += plan.counts;
            let since = task.since.or(plan.after.checkpoint.behind_since);
            plan.run = Some(RunEntry {
                started: log.started,
                counts,
                lag: since.map(Time::age).unwrap_or_default(),
                is_first: !std::mem::replace(&mut log.may_be_stored, true),
            });
        }
        task.in_doubt = Some((plan.after.clone(), plan.counts));
    }

    fn committed(&mut self, plan: WritePlan) {
        if plan.alterations().next().is_some() {
            self.catalogue = None;
        }
        let WritePlan { before, after, .. } = &plan;
        let has_read_any = self.task.report.counts.records + plan.counts.records > 0;
        let ends_first_load = !before.is_loaded() && after.is_loaded() && has_read_any;
        let had_rows_to_filter = before.hiding().rows
            && before.maintenance.redaction().is_some()
            && before.stats.rows > 0;
        let is_filtered = after
            .structure()
            .is_some_and(|it| after.settings.filters_rows(it));
        // An empty table is the only sign of a value in `where` that is misspelt.
        if after.stats.rows == 0 && is_filtered && (had_rows_to_filter || ends_first_load) {
            let warning = "no row passes `companies` and `where`, so the table is empty";
            self.task.report.warn(warning.to_owned());
        }
        self.task.committed(plan.after, plan.counts);
    }
}

/// Commits the plans of these tables in one transaction. Every commit of a sync comes through here.
pub fn commit(planned: Vec<(&mut TableSync<'_>, WritePlan)>) -> Result<()> {
    let (mut tables, mut plans): (Vec<_>, Vec<_>) = planned.into_iter().unzip();
    let Some(session) = tables.first().map(|table| table.session) else {
        return Ok(());
    };
    for (table, plan) in tables.iter_mut().zip(&mut plans) {
        table.seal(plan);
    }
    views::commit_around_views(session, &plans)?;
    for (table, plan) in tables.into_iter().zip(plans) {
        table.committed(plan);
    }
    Ok(())
}

/// Whether a full read that has met this error cannot finish, unless someone mends the source.
fn ends_full_read(error: &Error) -> bool {
    let lasts = matches!(
        error.kind,
        Kind::Purged | Kind::Model | Kind::Misaligned | Kind::Limit | Kind::Flood
    );
    lasts && !error.is_transient()
}
