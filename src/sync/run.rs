//! One run: asks the source, serves the tables that have work, and then the labels, views and `after_sync`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::consent::{Clearance, Operator, Scope, Sources, preflight};
use super::discovery::Discovery;
use super::engine::Engine;
use super::groups::members;
use super::maintain::hidden;
use super::report::{Report, TableReport};
use super::schedule::{Coalescing, GroupMembers, ReconnectingSession, TableTask, TaskStatus};
use super::{companies, heartbeats};
use crate::destination::{Access, MetadataRow, Session};
use crate::error::{Interrupt, Result};
use crate::runtime::time_left;
use crate::schema::TableName;
use crate::source::{OldTables, RequestCount};
use crate::table::{Action, Backlog, Step, TableState, Write, WritePlan, next_step};
use crate::views::{self, ViewScope};

#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    /// Narrows the selected tables.
    pub only: &'a [TableName],
    pub budget: Option<Duration>,
    pub operator: Operator<'a>,
    /// The run is part of the `reload` that began its tables' full reads.
    pub is_reload: bool,
    /// Only finds the tables with work, and reports them as behind.
    pub hand_out: bool,
    /// Other runs may share the process, so each table takes a small share of the memory.
    pub shared: bool,
    /// The tables that are being adopted.
    pub old_tables: Option<&'a Arc<OldTables>>,
    /// Counts the requests to a Dataverse source.
    pub requests: Option<&'a RequestCount>,
    /// Is told of each table after each of its batches.
    pub progress: Option<&'a (dyn Fn(&TableReport) + Sync)>,
}

impl Engine {
    /// Fails only if nothing could be begun. What befalls a table is in the report.
    pub fn sync(&self, run: Run<'_>) -> Result<Report> {
        let deadline = run.budget.map(|budget| Instant::now() + budget);
        let (discovery, mut target, mut clearance) = match self.begin(run, Sources::Own, deadline) {
            Err(error) if error.is(Interrupt::Throttled) => {
                return Ok(Report {
                    work_left: true,
                    warnings: vec![error.to_string()],
                    ..Default::default()
                });
            }
            begun => begun?,
        };
        let (groups, discovery) = (members::of(&discovery), Arc::new(discovery));
        let mut report = Report {
            selected: discovery.tables.len(),
            warnings: discovery.warnings.clone(),
            ..Default::default()
        };
        report.warnings.append(&mut clearance.warnings);
        target.retrying(|session| members::save(&discovery, &groups, session))?;
        if clearance.profile.is_some() && run.only.is_empty() {
            // An error is dropped here, because the tables that the masks may be meant for report it.
            let idle = target
                .once(|session| discovery.idle_masks(Some(session)))
                .unwrap_or_default();
            report
                .warnings
                .extend(idle.iter().map(|mask| mask.warning()));
        }
        let sync = SyncRun {
            engine: self,
            clearance,
            labels: discovery.label_digest(),
            has_new_hidden_marks: false,
            discovery,
            target,
            run,
            deadline,
            tasks: Vec::new(),
            groups,
            report,
        };
        Ok(sync.carry_out())
    }

    /// How every command that reads rows begins. Nothing is written before the settings have been
    /// cleared. The discovery has the tables of the run, with the others of their groups.
    pub fn begin(
        &self,
        run: Run<'_>,
        sources: Sources,
        deadline: Option<Instant>,
    ) -> Result<(Discovery, ReconnectingSession<'_>, Clearance)> {
        self.check_settings()?;
        let (session, stored) = self.snapshot(Access::Write, deadline)?;
        let mut discovery = Discovery::counting(
            self,
            stored,
            deadline,
            run.requests.cloned().unwrap_or_default(),
        )?;
        discovery.old_tables = run.old_tables.cloned().unwrap_or_default();
        discovery.check_selected(run.only)?;
        let only = &discovery.with_their_groups(run.only);
        let mut target = ReconnectingSession::new(self, Some(session), deadline);
        let clearance = target.retrying(|session| {
            preflight::clear(
                &mut discovery,
                session,
                Scope { only, sources },
                run.only,
                run.operator,
            )
        })?;
        discovery.narrow(only)?;
        if discovery.stored.needs_install() {
            target.retrying(Session::install)?;
        }
        if !clearance.agreed.is_empty() {
            let agreed = Vec::from_iter(
                clearance
                    .agreed
                    .iter()
                    .map(|it| (it.table().cloned(), it.what.clone())),
            );
            target.retrying(|session| session.audit(Action::Consent, &agreed))?;
        }
        if let Some(profile) = &clearance.profile {
            target.retrying(|session| profile.save(session))?;
        }
        Ok((discovery, target, clearance))
    }
}

pub struct SyncRun<'r> {
    pub engine: &'r Engine,
    pub discovery: Arc<Discovery>,
    clearance: Clearance,
    pub target: ReconnectingSession<'r>,
    pub run: Run<'r>,
    pub deadline: Option<Instant>,
    /// The digest of the stored labels.
    pub labels: String,
    pub tasks: Vec<TableTask>,
    pub groups: Vec<Arc<GroupMembers>>,
    pub report: Report,
    /// This run has changed which tables are marked as holding what the settings hide.
    has_new_hidden_marks: bool,
}

impl SyncRun<'_> {
    fn carry_out(mut self) -> Report {
        self.find_work();
        let had_work = self.tasks.iter().any(|task| task.status == TaskStatus::Due);
        if self.discovery.wants_labels() && !self.discovery.stored.has_label_tables() {
            let outcome = self.target.retrying(Session::create_label_tables);
            self.report_labels(outcome);
        }
        if self.run.hand_out {
            // Such a run takes only the steps that store a state and read nothing.
            self.serve(|task, step| {
                task.group.is_none() && matches!(step, Step::Refuse(_) | Step::Restate)
            });
        } else if had_work {
            self.leave_trace();
            self.serve(|_, _| true);
            while self.look_again() {
                self.serve(|_, _| true);
            }
        }
        if !self.run.hand_out {
            self.serve_children();
        }
        let mut caches = Vec::from_iter(self.discovery.new_cache());
        if self.report.error.is_none() {
            caches.extend(self.serve_labels());
        }
        if let Err(error) = self.tidy_up(&caches, had_work) {
            self.report
                .warnings
                .push(error.at("tidying up").to_string());
        }
        self.refresh_views();
        self.recheck_repairs();
        self.after_sync();
        self.check_on_schedule();
        let mut faults = std::mem::take(&mut self.clearance.faults);
        faults.extend(
            self.tasks
                .iter_mut()
                .flat_map(|task| std::mem::take(&mut task.faults)),
        );
        if self.run.only.is_empty() {
            self.report.has_wrong_settings = !self.discovery.disputes.is_empty();
            faults.splice(..0, self.discovery.faults());
            let states: Vec<_> = self.tasks.iter().map(|task| &task.state).collect();
            faults.extend(companies::faults(&self.discovery.settings, &states));
        }
        let mut report = self.report;
        report.add_faults(faults);
        report.stale = heartbeats::stale(&self.tasks);
        report
            .tables
            .extend(self.tasks.into_iter().filter_map(TableTask::into_report));
        report.tables.sort_by(|a, b| a.name.cmp(&b.name));

        report.work_left |= report.tables.iter().any(|table| table.work_left);
        report
    }

    fn find_work(&mut self) {
        let discovery = &self.discovery;
        for (table, (state, backlog)) in discovery.tables.iter().zip(discovery.survey()) {
            let step = next_step(
                &state,
                &discovery.observe_summary(&state, &backlog, &self.labels),
            );
            let mut task = TableTask::new(discovery, &table.name, state, backlog, &step);
            if let Step::Refuse(error) = step {
                // A misspelt table name is only reported. A row for it in `_rep` would show as stopped
                // for ever, also after the name has been corrected.
                let is_no_table =
                    table.fault.is_some() && !discovery.stored.states.contains_key(&table.name);
                let is_stored = task.state.problems.stop == Some(error.clone().into())
                    && !task.state.shows_other_health;
                if is_no_table || is_stored {
                    task.stop(error);
                }
            }
            self.tasks.push(task);
        }
        for group in &self.groups {
            members::bind(group, &mut self.tasks);
        }
    }

    /// A run that is killed before its first commit would otherwise leave no sign of itself.
    fn leave_trace(&mut self) {
        let due = self
            .tasks
            .iter()
            .filter(|task| task.status == TaskStatus::Due && task.state.is_made());
        let names: Vec<_> = due.map(|task| task.state.name.clone()).collect();
        // A fault of the target is left to the tables, which meet it next.
        if !names.is_empty() {
            let _ = self
                .target
                .once(|session| session.count_unfinished_run(&names));
        }
    }

    /// A wake-up that found a table held has left its folder to this run. So a run asks once more after
    /// it has let go of its tables. Returns whether any of them is due again.
    fn look_again(&mut self) -> bool {
        let served = self.with_their_groups(&self.places(|task| task.status == TaskStatus::Done));
        let is_late =
            time_left(self.deadline) == Some(Duration::ZERO) || self.report.error.is_some();
        if is_late
            || !served
                .first()
                .is_some_and(|at| self.tasks[*at].discovery.is_overtaken())
        {
            return false;
        }
        let Ok(discovery) = self
            .discovery
            .again(self.tasks.iter().map(|it| &it.state))
            .map(Arc::new)
        else {
            return false;
        };
        for at in &served {
            let task = &mut self.tasks[*at];
            (task.backlog, task.discovery) = (discovery.backlog(&task.state), discovery.clone());
            task.since = task.backlog.since(&task.state);
        }
        let is_due = |task: &TableTask| {
            Arc::ptr_eq(&task.discovery, &discovery) && matches!(task.backlog, Backlog::Work(_))
        };
        let due = self.with_their_groups(&self.places(is_due));
        let has_work = !due.is_empty();
        self.make_due(due);
        has_work
    }

    pub fn step_of(&self, task: &TableTask) -> Step {
        next_step(
            &task.state,
            &task
                .discovery
                .observe(&task.state, &task.backlog, false, &self.labels),
        )
    }

    /// Gives a turn to each task that is due, if its next step `is_ours`.
    pub fn serve(&mut self, is_ours: impl Fn(&TableTask, Step) -> bool) {
        let tasks = std::mem::take(&mut self.tasks).into_iter();
        let (ours, others): (Vec<_>, Vec<_>) = tasks
            .partition(|task| task.status == TaskStatus::Due && is_ours(task, self.step_of(task)));
        let (served, outage) = self.schedule(ours);
        self.tasks = others;
        self.tasks.extend(served);
        // Workers finish in any order, and what a run reports must not depend on it.
        self.tasks.sort_by(|a, b| a.state.name.cmp(&b.state.name));
        if let Some(outage) = outage {
            self.report.error =
                Some(outage.at("several tables failed alike, so the others were not tried"));
        }
    }

    /// The places of the tasks that can go on, and are wanted.
    pub fn places(&self, is_wanted: impl Fn(&TableTask) -> bool) -> Vec<usize> {
        let is_it = |at: &usize| self.tasks[*at].can_go_on() && is_wanted(&self.tasks[*at]);
        (0..self.tasks.len()).filter(is_it).collect()
    }

    pub fn with_their_groups(&self, places: &[usize]) -> Vec<usize> {
        let group = |at: usize| Some(&self.tasks[at].group.as_ref()?.name);
        let groups = BTreeSet::from_iter(places.iter().filter_map(|at| group(*at)));
        let (places, mut all) = (BTreeSet::from_iter(places), self.places(|_| true));
        all.retain(|at| {
            places.contains(at) || group(*at).is_some_and(|name| groups.contains(name))
        });
        all
    }

    /// Groups and child tables take such a further turn alone.
    pub fn make_due(&mut self, places: Vec<usize>) {
        for at in places {
            let task = &mut self.tasks[at];
            task.status = TaskStatus::Due;
            if task.group.is_some() || task.state.settings.filter.parent().is_some() {
                task.coalescing = Coalescing::Alone;
            }
        }
    }

    fn refresh_views(&mut self) {
        let (discovery, only) = (&self.discovery, self.run.only);
        let settings = &discovery.settings;
        if settings.views.is_empty()
            && !views::may_have_removed_sections(settings, &discovery.stored)
        {
            return;
        }
        let states = self.tasks.iter().map(|task| &task.state);
        // A table that is newly marked as hidden loses its view at once, also in a run for other tables.
        let scope = if self.has_new_hidden_marks {
            ViewScope::All
        } else {
            ViewScope::of(only)
        };
        let last = views::last_outcome(settings, &discovery.stored, states, &self.labels);
        let outcome = match last.filter(|_| !self.has_new_hidden_marks) {
            Some(unchanged) => Ok(unchanged),
            None => self
                .target
                .retrying(|session| views::refresh(settings, session, scope, &discovery.outlook())),
        };
        match outcome {
            Ok(outcome) => {
                self.report.warnings.extend(outcome.warnings);
                // A run for some tables reports no view's error: the view may lack a table that is yet to come.
                let errors = outcome.errors.into_iter().filter(|_| only.is_empty());
                self.report
                    .add_faults(errors.map(|(name, it)| it.at(format!("view {name}"))));
            }
            Err(error) if error.is(Interrupt::Locked) => {
                self.report.warnings.push(error.to_string())
            }
            Err(error) => self.report.add_faults([error.at("views")]),
        }
    }

    fn tidy_up(&mut self, caches: &[MetadataRow], had_work: bool) -> Result<()> {
        let quiet = self.ask_about_silence().unwrap_or_else(|error| {
            self.report.warnings.push(
                error
                    .at("asking Synapse Link why the export is silent")
                    .to_string(),
            );
            BTreeMap::new()
        });
        let (heartbeats, taken) = (
            heartbeats::take(&mut self.tasks, &quiet, self.run.hand_out),
            self.discovery.taken,
        );
        let (retention, is_accepted) = (self.clearance.retention, self.clearance.is_accepted);
        let discovery = &*self.discovery;
        let mut states: BTreeMap<_, _> = discovery
            .stored
            .readable_states()
            .map(|it| (&it.name, it))
            .collect();
        states.extend(
            self.tasks
                .iter()
                .map(|task| (&task.state.name, &task.state)),
        );
        let states: Vec<_> = states.into_values().collect();
        let is_served = |name: &TableName| {
            self.tasks
                .iter()
                .any(|task| task.state.name == *name && task.can_go_on())
        };
        let prunes = had_work && self.run.only.is_empty();
        let pruned = self.target.retrying(|session| {
            session.save_heartbeats(&heartbeats, taken)?;
            self.has_new_hidden_marks |= hidden::store(discovery, session, &states, |name| {
                is_accepted || is_served(name)
            })?;
            if is_accepted {
                retire(discovery, session, &states)?;
            }
            if !caches.is_empty() {
                session.save(caches)?;
            }
            if prunes {
                session.prune(&discovery.identity, retention)
            } else {
                Ok(0)
            }
        })?;
        if pruned > 0 {
            self.report.warnings.push(format!(
                "{pruned} quarantine entries older than `retention_days` have lost their text, and cannot be \
                 replayed any more. `tidemark reload` reads their rows again"
            ));
        }
        Ok(())
    }
}

/// Marks the source's tables that are no longer selected. One that stopped before it was made is forgotten.
fn retire(discovery: &Discovery, session: &Session, states: &[&TableState]) -> Result<()> {
    let mut retired = Vec::new();
    for state in states
        .iter()
        .filter(|it| !discovery.settings.tables.selects(&it.name))
    {
        if state.is_made() {
            let is_due = state.is_from(&discovery.identity) && !state.oversight.is_retired;
            retired.extend(is_due.then(|| state.name.clone()));
        } else if state.problems.is_stopped() && discovery.source_tables.contains(&state.name) {
            let mut plan = WritePlan::new(state, session.now());
            plan.writes.push(Write::Forget);
            session.commit(&[plan])?;
        }
    }
    if retired.is_empty() {
        return Ok(());
    }
    session.retire(&retired)
}
