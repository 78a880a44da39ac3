//! One run: looks at the source, serves the tables that have work, then the labels, and notes the rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::after_sync::AfterSync;
use super::consent::Operator;
use super::engine::{Engine, Link};
use super::job::{Company, Job, Members, Standing};
use super::labels::{self, Refresh};
use super::lifecycle::{Step, next_step};
use super::look::Look;
use super::preflight::{self, Clearance, Scope};
use super::report::{Report, TableReport};
use super::retry::retrying;
use super::scheduler::Schedule;
use super::views::ViewWork;
use super::{companies, groups, hidden, notes};
use crate::destination::{Access, Phase, Session, Status, TableState, Write, WritePlan};
use crate::error::{Kind, Result};
use crate::schema::TableName;

#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    /// Narrows the selected tables.
    pub only: &'a [TableName],
    pub budget: Option<Duration>,
    pub operator: Operator<'a>,
    /// Only finds the tables with work, and reports them as behind.
    pub hand_out: bool,
    /// Other runs may share the process, so each table takes a small share of the memory.
    pub shared: bool,
    /// Is told of each table after each of its batches.
    pub progress: Option<&'a (dyn Fn(&TableReport) + Sync)>,
}

impl Engine {
    /// Fails only if nothing could be begun. What befalls a table is in the report.
    pub fn sync(&self, run: Run<'_>) -> Result<Report> {
        let deadline = run.budget.map(|budget| Instant::now() + budget);
        self.check_settings()?;
        let (session, stored) = self.stored(Access::Write, deadline)?;
        let mut look = match Look::take(self, stored, &[], deadline) {
            Err(error) if error.kind == Kind::Throttled => {
                return Ok(Report {
                    work_left: true,
                    warnings: vec![error.to_string()],
                    ..Default::default()
                });
            }
            look => look?,
        };
        look.check_selected(run.only)?;
        let only = look.with_their_groups(run.only);
        let scope = Scope {
            only: &only,
            takes_other_sources: false,
        };
        let mut link = Link::new(self, Some(session)).until(deadline);
        let mut clearance = link.retrying(deadline, |session| {
            preflight::clear(&mut look, session, scope, run.operator)
        })?;
        look.narrow(&only)?;
        let (groups, look) = (groups::of(&look), Arc::new(look));
        if look.stored.needs_install() {
            link.retrying(deadline, Session::install)?;
        }
        let mut report = Report {
            selected: look.tables.len(),
            warnings: look.warnings.clone(),
            ..Default::default()
        };
        report.warnings.append(&mut clearance.warnings);
        link.retrying(deadline, |session| {
            if let Some(profile) = &clearance.profile {
                profile.save(session)?;
            }
            groups::save(&look, &groups, session)
        })?;
        if clearance.profile.is_some() && run.only.is_empty() {
            // A table that such a mask may be meant for stops, and tells of any error here too.
            let idle = link
                .once(|session| look.idle_masks(Some(session)))
                .unwrap_or_default();
            report
                .warnings
                .extend(idle.iter().map(|mask| mask.warning()));
        }
        let sync = SyncRun {
            clearance,
            labels: look.labels(),
            look,
            link,
            run,
            deadline,
            jobs: Vec::new(),
            groups,
            report,
        };
        Ok(sync.carry_out())
    }
}

struct SyncRun<'r, 'a> {
    look: Arc<Look<'a>>,
    clearance: Clearance,
    link: Link<'a>,
    run: Run<'r>,
    deadline: Option<Instant>,
    /// The digest of the stored labels.
    labels: String,
    jobs: Vec<Job<'a>>,
    groups: Vec<Arc<Members>>,
    report: Report,
}

impl SyncRun<'_, '_> {
    fn carry_out(mut self) -> Report {
        self.find_work();
        let had_work = self.jobs.iter().any(|job| job.standing == Standing::Due);
        if self.wants_labels() && !labels::tables_exist(&self.look.stored.catalogue) {
            let outcome = self
                .link
                .retrying(self.deadline, Session::create_label_tables);
            self.report_labels(outcome);
        }
        // What only stores a state is not worth a queue message.
        let hands_out = self.run.hand_out;
        self.serve(|job, step| {
            !hands_out || (job.group.is_none() && matches!(step, Step::Refuse(_) | Step::Restate))
        });

        if !hands_out {
            self.serve_children();
        }

        let mark = self.new_mark();
        if self.report.error.is_none() {
            // Where only the source's metadata has changed, a table commits no more than its cursor.
            let has_read = |job: &Job<'_>| {
                let has_moved = job.committed.is_some() && job.report.state != Status::Stopped;
                has_moved || job.report.counts.batches > 0 || job.standing == Standing::Due
            };
            let has_news = mark.is_some() || self.jobs.iter().any(has_read);
            let outcome = self.refresh_labels(has_news && self.run.only.is_empty());
            self.report_labels(outcome);
        }
        let views = ViewWork {
            look: &self.look,
            jobs: &self.jobs,
            labels: &self.labels,
            only: self.run.only,
            deadline: self.deadline,
        };
        views.carry_out(&mut self.link, &mut self.report);
        if let Err(error) = self.tidy_up(mark, had_work) {
            self.report
                .warnings
                .push(error.at("tidying up").to_string());
        }
        let after_sync = AfterSync {
            look: &self.look,
            jobs: &self.jobs,
            groups: &self.groups,
            is_narrowed: !self.run.only.is_empty(),
            deadline: self.deadline,
        };
        after_sync.carry_out(&mut self.link, &mut self.report);

        let mut faults = std::mem::take(&mut self.clearance.faults);
        faults.extend(
            self.jobs
                .iter_mut()
                .flat_map(|job| std::mem::take(&mut job.faults)),
        );
        if self.run.only.is_empty() {
            let states: Vec<_> = self.jobs.iter().map(|job| &job.state).collect();
            faults.extend(companies::faults(&self.look.engine.settings, &states));
        }
        let mut report = self.report;
        report.add_faults(faults);
        report.stale = notes::stale(&self.jobs);
        report
            .tables
            .extend(self.jobs.into_iter().filter_map(Job::into_report));
        report.tables.sort_by(|a, b| a.name.cmp(&b.name));
        report.work_left |= report.tables.iter().any(|table| table.work_left);
        report
    }

    fn find_work(&mut self) {
        let look = &self.look;
        for (table, (state, backlog)) in look.tables.iter().zip(look.survey()) {
            let step = next_step(
                &state,
                &look.seen_in_outline(&state, &backlog, &self.labels),
            );
            let mut job = Job::new(look, &table.name, state, backlog, &step);
            if let Step::Refuse(error) = step {
                // A name that is no table's gets no row in `_rep`, where it would outlast its correction.
                let is_no_table =
                    table.fault.is_some() && !look.stored.states.contains_key(&table.name);
                let is_stored =
                    job.state.facts.stop.as_ref() == Some(&error) && !job.state.needs_saving;
                if is_no_table || is_stored {
                    job.standing = Standing::Done;
                    job.report.stop(error);
                }
            }
            self.jobs.push(job);
        }
        for group in &self.groups {
            groups::bind(group, &mut self.jobs);
        }
    }

    fn step_of(&self, job: &Job<'_>) -> Step {
        next_step(
            &job.state,
            &job.look.seen(&job.state, &job.backlog, false, &self.labels),
        )
    }

    /// Gives a turn to each job that is due, if its next step `is_ours`.
    fn serve(&mut self, is_ours: impl Fn(&Job<'_>, Step) -> bool) {
        let jobs = std::mem::take(&mut self.jobs).into_iter();
        let (ours, others): (Vec<_>, Vec<_>) =
            jobs.partition(|job| job.standing == Standing::Due && is_ours(job, self.step_of(job)));
        let schedule = Schedule {
            engine: self.look.engine,
            budget: self.run.budget,
            deadline: self.deadline,
            shared: self.run.shared,
            labels: &self.labels,
            progress: self.run.progress,
        };
        let (served, outage) = schedule.serve(ours, &mut self.link);
        self.jobs = others;
        self.jobs.extend(served);
        if let Some(outage) = outage {
            self.report.error =
                Some(outage.at("several tables failed alike, so the others were not tried"));
        }
    }

    /// Gives a turn to the tables that have waited for a parent, which has now had its own.
    fn serve_children(&mut self) {
        // A parent may be the child of another.
        while self.report.error.is_none() {
            let mut waiting = self.jobs_that_await_a_parent();
            waiting
                .extend((0..self.jobs.len()).filter(|at| self.has_parent_moved(&self.jobs[*at])));
            if waiting.is_empty() {
                return;
            }
            let look = match self.look.again(self.jobs.iter().map(|job| &job.state)) {
                Ok(look) => Arc::new(look),
                Err(error) => return self.report.add_faults(vec![error]),
            };
            let groups: Vec<_> = waiting
                .iter()
                .filter_map(|at| self.jobs[*at].group.clone())
                .collect();
            let is_with_them = |job: &Job<'_>| {
                is_free(job) && job.group.as_ref().is_some_and(|it| groups.contains(it))
            };
            let again: Vec<_> = (0..self.jobs.len())
                .filter(|at| waiting.contains(at) || is_with_them(&self.jobs[*at]))
                .collect();
            for at in &again {
                let job = &mut self.jobs[*at];
                (job.backlog, job.look) = (look.backlog(&job.state), look.clone());
            }
            if self.jobs_that_await_a_parent() == waiting {
                break;
            }
            for at in again {
                (self.jobs[at].standing, self.jobs[at].company) = (Standing::Due, Company::Alone);
            }
            self.serve(|job, _| Arc::ptr_eq(&job.look, &look));
        }
        for at in self.jobs_that_await_a_parent() {
            let job = &mut self.jobs[at];
            job.standing = Standing::Throttled;
            job.report.warn(
                "it waits for its parent table, which names the company of its rows".to_owned(),
            );
        }
    }

    /// Whether a record of the table's parent has changed company since the table's look.
    fn has_parent_moved(&self, job: &Job<'_>) -> bool {
        let Some((name, _)) = job.state.settings.filter.parent().filter(|_| is_free(job)) else {
            return false;
        };
        let seen = job
            .look
            .stored
            .state(name)
            .map_or(0, |it| it.facts.companies.moves);
        let mut states = self.jobs.iter().map(|job| &job.state);
        states.any(|state| state.name == *name && state.facts.companies.moves > seen)
    }

    fn jobs_that_await_a_parent(&self) -> Vec<usize> {
        let awaits = |job: &Job<'_>| {
            job.state.settings.filter.parent().is_some()
                && is_free(job)
                && self.step_of(job) == Step::AwaitParent
        };
        (0..self.jobs.len())
            .filter(|at| awaits(&self.jobs[*at]))
            .collect()
    }

    fn wants_labels(&self) -> bool {
        self.look
            .tables
            .iter()
            .any(|table| self.look.engine.settings.table(&table.name).labels)
    }

    /// Labels come after the tables, which they must not delay. The views that they change come last.
    fn refresh_labels(&mut self, has_news: bool) -> Result<()> {
        let (look, deadline) = (self.look.clone(), self.deadline);
        let download = || Refresh::download(look.engine, &look.stored, &*look.source, has_news);
        if let Some(refresh) = retrying(deadline, download)? {
            let digest = self
                .link
                .retrying(deadline, |session| refresh.store(look.engine, session))?;
            if digest != self.labels {
                self.labels = digest;
                self.remake_views();
            }
        }
        if self.labels.is_empty() && self.wants_labels() {
            let warning = "`labels` is on, but the source has no labels, so the labeled views have no label columns";
            self.report.warnings.push(warning.to_owned());
        }
        Ok(())
    }

    fn remake_views(&mut self) {
        let mut groups = Vec::new();
        for at in 0..self.jobs.len() {
            let job = &self.jobs[at];
            if is_free(job) && self.step_of(job) == Step::Define {
                groups.extend(job.group.clone());
                self.jobs[at].standing = Standing::Due;
            }
        }
        let is_in_those = |job: &Job<'_>| job.group.as_ref().is_some_and(|it| groups.contains(it));
        for job in self
            .jobs
            .iter_mut()
            .filter(|job| is_free(job) && is_in_those(job))
        {
            job.standing = Standing::Due;
            job.company = Company::Alone;
        }
        if !self.run.hand_out {
            self.serve(|job, step| step == Step::Define || is_in_those(job));
        }
    }

    fn report_labels(&mut self, outcome: Result<()>) {
        match outcome {
            Ok(()) => {}
            Err(error) if self.wants_labels() && error.kind != Kind::Throttled => {
                self.report.error = Some(error.at("labels"))
            }
            Err(error) => self.report.warnings.push(error.at("labels").to_string()),
        }
    }

    /// The name and the content of the source's mark, if the stored one is outdated.
    fn new_mark(&self) -> Option<(String, String)> {
        let engine = self.look.engine;
        let (name, content) = (
            engine.origin().ok()?.own_mark_name(&engine.settings),
            self.look.source.mark()?,
        );
        if self.look.stored.marks.get(&name) == Some(&content) {
            return None;
        }
        Some((name, content))
    }

    fn tidy_up(&mut self, mark: Option<(String, String)>, had_work: bool) -> Result<()> {
        let (notes, looked) = (notes::take(&mut self.jobs), self.look.taken);
        let Clearance {
            retention,
            is_accepted,
            ..
        } = self.clearance;
        let look = &*self.look;
        let mut states: BTreeMap<_, _> = look
            .stored
            .readable_states()
            .map(|it| (&it.name, it))
            .collect();
        states.extend(self.jobs.iter().map(|job| (&job.state.name, &job.state)));
        let states: Vec<_> = states.into_values().collect();
        let is_served = |name: &TableName| {
            self.jobs
                .iter()
                .any(|job| job.state.name == *name && is_free(job))
        };
        let prunes = had_work && self.run.only.is_empty();
        let pruned = self.link.retrying(self.deadline, |session| {
            session.note(&notes, looked)?;
            hidden::store(look, session, &states, |name| {
                is_accepted || is_served(name)
            })?;
            if is_accepted {
                forget_unmade(look, session, &states)?;
            }
            if let Some((name, content)) = &mark {
                session.save_mark(name, content)?;
            }
            if prunes {
                session.prune(retention)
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

/// A table that stopped before it was made, and is left out since, would stay `stopped` in `_rep.status`.
fn forget_unmade(look: &Look<'_>, session: &Session, states: &[&TableState]) -> Result<()> {
    for state in states
        .iter()
        .filter(|it| it.phase == Phase::New && it.facts.stop.is_some())
    {
        if look.source_tables.contains(&state.name)
            && !look.engine.settings.tables.selects(&state.name)
        {
            let mut plan = WritePlan::new(state, session.now());
            plan.writes.push(Write::Forget);
            session.commit(&[plan])?;
        }
    }
    Ok(())
}

fn is_free(job: &Job<'_>) -> bool {
    !matches!(job.report.state, Status::Stopped | Status::Held)
        && job.standing != Standing::Throttled
}
