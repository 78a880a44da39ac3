//! Serves tables on one connection: locks and opens them, and decides what follows a failure.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batches::MemoryShare;
use super::engine::Link;
use super::group_turn::GroupTurn;
use super::job::{Company, Job, Members, Standing};
use super::report::TableReport;
use super::retry::{MOST_CONFLICTS, wait_after};
use super::together;
use super::turn::{Shift, Turn};
use crate::destination::objects::Catalogue;
use crate::destination::{OpenTable, Session, Status, TableState};
use crate::error::{Error, Kind, Result};
use crate::schema::TableName;

/// After a lost connection, the server may take a moment to release this run's own lock.
const OWN_LOCK_WAIT: Duration = Duration::from_secs(10);

pub struct Worker<'w, 'a> {
    pub link: &'w mut Link<'a>,
    pub memory: &'w MemoryShare,
    pub labels: &'w str,
    pub deadline: Option<Instant>,
    pub after_batch: &'w dyn Fn(&TableReport) -> ControlFlow<()>,
}

/// What an attempt begins with, after the one before has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    First,
    /// The session is new, and the old one may still hold the locks.
    Reconnected,
    /// The same, and the source has changed under the look.
    LookAgain,
    /// Another run had some of a group's locks.
    Contended,
}

/// What follows a failure.
enum Sequel {
    Again(Attempt),
    /// The work is left to a later run, or to another.
    Later,
    Stopped,
}

impl Attempt {
    fn first_of(jobs: &[Job<'_>]) -> Self {
        if jobs.iter().any(|job| job.in_doubt.is_some()) {
            Self::Reconnected
        } else {
            Self::First
        }
    }

    fn lock_wait(self) -> Duration {
        match self {
            Self::First => Duration::ZERO,
            Self::Contended => Duration::from_millis(300),
            Self::Reconnected | Self::LookAgain => OWN_LOCK_WAIT,
        }
    }
}

impl<'a> Worker<'_, 'a> {
    /// Gives one table a turn, and waits out what passes. Returns the error that stopped it.
    pub fn serve_alone(&mut self, job: &mut Job<'a>) -> Option<Error> {
        let _in_span = tracing::error_span!("turn", table = job.report.name.as_str()).entered();
        let mut attempt = Attempt::first_of(std::slice::from_ref(job));
        loop {
            let outcome =
                self.with_turns(std::slice::from_mut(job), attempt, |_, turns| match turns {
                    [turn] => turn.run(),
                    _ => Ok(()),
                });
            let Err(error) = outcome else {
                job.log = None;
                return None;
            };
            match self.after_failure(job, &error) {
                Sequel::Again(next) => attempt = next,
                Sequel::Later => return None,
                Sequel::Stopped => return Some(error),
            }
        }
    }

    fn after_failure(&mut self, job: &mut Job<'a>, error: &Error) -> Sequel {
        if let Some(wait) = job.attempts.next_wait(error, self.deadline) {
            wait_after(error, wait);
            return match error.kind {
                Kind::Source => Sequel::Again(Attempt::LookAgain),
                _ => Sequel::Again(Attempt::Reconnected),
            };
        }
        if error.kind == Kind::Throttled {
            job.standing = Standing::Throttled;
            job.report.warn(error.to_string());
            return Sequel::Later;
        }
        // An error says nothing of a state other than the one that met it.
        if error.kind != Kind::Conflict && !self.has_moved_or_record_stop(job, error) {
            job.standing = Standing::Done;
            job.report.stop(error.clone());
            return Sequel::Stopped;
        }
        job.conflicts += 1;
        if job.conflicts < MOST_CONFLICTS {
            return Sequel::Again(Attempt::Reconnected);
        }
        job.leave_to_other_run();
        Sequel::Later
    }

    /// If the stop cannot be stored the target is out of reach, and the report is all there can be.
    fn has_moved_or_record_stop(&mut self, job: &mut Job<'a>, error: &Error) -> bool {
        let (memory, labels, after_batch) = (self.memory, self.labels, self.after_batch);
        let record = |session: &Session| {
            let table = session.open_one(&job.state.name.clone(), OWN_LOCK_WAIT)?;
            settle_doubt(job, &table.state);
            if !is_same_revision(&table.state, &job.state) {
                return Err(crate::destination::conflict());
            }
            job.state = table.state;
            let shift = Shift {
                session,
                sizes: memory.sizes(1, session.limits()),
                labels,
                has_budget: false,
                after_batch,
            };
            Turn::new(shift, job, table.catalogue).record_stop(error)?;
            session.release(std::slice::from_ref(&job.state.name))
        };
        // A statement also fails when another run has dropped its shadow table. Only the stored state
        // tells that from a real fault, so there a lost connection is waited out.
        let outcome = match error.kind {
            Kind::Database => self.link.retrying(self.deadline, record),
            _ => self.link.once(record),
        };
        outcome.is_err_and(|error| matches!(error.kind, Kind::Conflict | Kind::Held))
    }

    /// Gives a group a turn. When one of its tables stops, the others get one more to be stored as waiting.
    pub fn serve_group(&mut self, mut jobs: &mut [Job<'a>], group: &Members) -> Option<Error> {
        let _in_span = tracing::error_span!("turn", group = group.name).entered();
        let (mut attempt, mut stop) = (Attempt::first_of(jobs), None);
        while !jobs.is_empty() {
            let mut culprit = None;
            let outcome = self.with_turns(jobs, attempt, |shift, turns| {
                let mut turn = GroupTurn {
                    shift,
                    group,
                    turns,
                    culprit: None,
                };
                let outcome = turn.run();
                culprit = turn.culprit.map(|at| turn.turns[at].job.state.name.clone());
                outcome
            });
            let error = match outcome {
                // Two runs may each have got some of the locks. With a wait, the first in their order decides.
                Ok(())
                    if attempt == Attempt::First
                        && jobs.iter().any(|job| job.report.state == Status::Held) =>
                {
                    attempt = Attempt::Contended;
                    continue;
                }
                Ok(()) => break,
                Err(error) => error,
            };
            // A fault of what the tables share, such as their transaction, is stored with the first.
            let at = jobs
                .iter()
                .position(|job| Some(&job.state.name) == culprit.as_ref());
            let at = at.unwrap_or_default();
            match self.after_failure(&mut jobs[at], &error) {
                Sequel::Again(next) => attempt = next,
                Sequel::Stopped => {
                    (attempt, stop) = (Attempt::Reconnected, Some(error));
                    jobs[..=at].rotate_right(1);
                    jobs = &mut jobs[1..];
                }
                Sequel::Later => {
                    let (standing, status) = (jobs[at].standing, jobs[at].report.state);
                    for job in jobs {
                        job.standing = standing;
                        job.report.state = job.report.state.min(status);
                    }
                    return None;
                }
            }
        }
        for job in jobs {
            job.log = None;
        }
        stop
    }

    /// Gives several tables one turn. After a failure, each is left due for a turn alone.
    pub fn serve_together(&mut self, jobs: &mut [Job<'a>]) {
        let outcome = self.with_turns(jobs, Attempt::First, together::serve);
        for job in jobs {
            if job.group.is_some() && job.report.state == Status::Held {
                job.standing = Standing::Due;
                job.company = Company::Alone;
            } else if outcome.is_err() {
                job.company = Company::Alone;
            }
        }
    }

    /// Locks and opens the tables, pairs each with a look, and runs `work` on those that this run has got.
    fn with_turns(
        &mut self,
        jobs: &mut [Job<'a>],
        attempt: Attempt,
        work: impl FnOnce(Shift<'_>, &mut [Turn<'_, 'a>]) -> Result<()>,
    ) -> Result<()> {
        let (memory, labels, after_batch) = (self.memory, self.labels, self.after_batch);
        let has_budget = self.deadline.is_some();
        self.link.once(|session| {
            let names: Vec<TableName> = jobs.iter().map(|job| job.state.name.clone()).collect();
            let opened = open(
                session,
                jobs,
                session.open(&names, attempt.lock_wait())?,
                attempt,
            )?;
            let mut turns = Vec::new();
            let mut shift = None;
            for (job, catalogue) in opened {
                let sizes = memory.sizes(job.look.engine.settings.batch_rows, session.limits());
                let shift = *shift.get_or_insert(Shift {
                    session,
                    sizes,
                    labels,
                    has_budget,
                    after_batch,
                });
                turns.push(Turn::new(shift, job, catalogue));
            }
            if let Some(shift) = shift {
                work(shift, &mut turns)?;
            }
            session.release(&names)
        })
    }
}

fn is_same_revision(a: &TableState, b: &TableState) -> bool {
    a.revision == b.revision && a.published == b.published
}

/// A commit whose reply was lost has taken effect if the table is as it would have left it.
fn settle_doubt(job: &mut Job<'_>, stored: &TableState) {
    if let Some((state, counts)) = job.in_doubt.take()
        && is_same_revision(&state, stored)
    {
        job.committed(state, counts);
        job.backlog = super::lifecycle::Backlog::NotAsked;
    }
}

/// Gives each job the state that was opened. Those whose state has moved get a new look. A group
/// has all its locks or none, and one look for all its tables.
fn open<'j, 'a>(
    session: &Session,
    jobs: &'j mut [Job<'a>],
    tables: Vec<Result<OpenTable>>,
    attempt: Attempt,
) -> Result<Vec<(&'j mut Job<'a>, Catalogue)>> {
    let (mut held_groups, mut moved_groups) = (Vec::new(), Vec::new());
    for (job, table) in jobs.iter_mut().zip(&tables) {
        match table {
            Ok(table) => {
                settle_doubt(job, &table.state);
                if table.state.version() != job.state.version() {
                    moved_groups.extend(job.group.clone());
                }
            }
            Err(error) if error.kind == Kind::Held => held_groups.extend(job.group.clone()),
            Err(_) => {}
        }
    }
    let (mut paired, mut moved) = (Vec::new(), Vec::new());
    for (job, table) in jobs.iter_mut().zip(tables) {
        let is_among = |groups: &[Arc<Members>]| {
            job.group
                .as_ref()
                .is_some_and(|group| groups.contains(group))
        };
        let needs_new_look = attempt == Attempt::LookAgain || is_among(&moved_groups);
        match table {
            _ if is_among(&held_groups) => job.leave_to_other_run(),
            Ok(table) if table.state.version() == job.state.version() && !needs_new_look => {
                paired.push((job, table))
            }
            Ok(table) => moved.push((job, table)),
            Err(error) if error.kind == Kind::Held => job.leave_to_other_run(),
            Err(unreadable) => {
                session.show_as_stopped(&job.state.name, &unreadable)?;
                job.standing = Standing::Done;
                job.report.stop(unreadable);
            }
        }
    }
    if let Some((job, _)) = moved.first() {
        let look = Arc::new(
            job.look
                .again(moved.iter().map(|(_, table)| &table.state))?,
        );
        for (job, table) in &mut moved {
            job.backlog = look.backlog(&table.state);
            job.look = look.clone();
        }
    }
    let adopt = |(job, table): (&'j mut Job<'a>, OpenTable)| {
        job.report.show(&table.state);
        job.state = table.state;
        (job, table.catalogue)
    };
    Ok(paired.into_iter().chain(moved).map(adopt).collect())
}
