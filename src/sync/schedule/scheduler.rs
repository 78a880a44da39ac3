//! Hands the tables that are due to a few workers, until all rest or the time is up.
//!
//! A turn is the time for which a worker has a table. A table with more work queues for another.

use std::collections::{BTreeSet, VecDeque};
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::session::ReconnectingSession;
use super::task::{Coalescing, TableTask, TaskStatus};
use super::worker::Worker;
use crate::error::{Error, Kind};
use crate::runtime::{lock, may_spawn, spawn, time_left};
use crate::settings::Destination;
use crate::sync::apply::WorkerContext;
use crate::sync::engine::Engine;
use crate::sync::report::TableReport;
use crate::sync::run::SyncRun;

/// The longest that a table keeps a thread while others wait.
const LONGEST_TURN: Duration = Duration::from_secs(30);
/// The most tables that share a turn.
const MOST_COALESCED: usize = 25;
/// When so many tables in a row cannot reach a service, the others are not tried.
const FAILURES_OF_AN_OUTAGE: usize = 2;

#[derive(Default)]
struct Queue {
    waiting: VecDeque<TableTask>,
    done: Vec<TableTask>,
    /// How many workers have tasks, some of which may come back.
    busy: usize,
    /// Every run gets as far as one batch or one failure, however small its budget.
    has_tried: bool,
    /// The errors of the tables that have just failed to reach a service.
    unreachable: Vec<Error>,
    /// The target was lost when there was no time left to ask it again.
    lost_target: Option<Error>,
}

struct Scheduler<'s> {
    engine: &'s Engine,
    /// Into how many equal shares the memory is split.
    shares: usize,
    progress: Option<&'s (dyn Fn(&TableReport) + Sync)>,
    deadline: Option<Instant>,
    labels: &'s str,
    is_reload: bool,
    queue: Mutex<Queue>,
    changed: Condvar,
    coalescing: usize,
    longest_turn: Duration,
}

impl SyncRun<'_> {
    /// Returns all tasks, and the outage that ended the run, if one did.
    pub fn schedule(&mut self, tasks: Vec<TableTask>) -> (Vec<TableTask>, Option<Error>) {
        let (mut due, done): (Vec<_>, Vec<_>) = tasks
            .into_iter()
            .partition(|task| task.status == TaskStatus::Due);
        // The table that was served longest ago comes first.
        due.sort_by_key(|task| task.state.stats.published);
        let groups: BTreeSet<_> = due
            .iter()
            .filter_map(|task| Some(&task.group.as_ref()?.name))
            .collect();
        let units = groups.len() + due.iter().filter(|task| task.group.is_none()).count();
        let workers = self.engine.settings.parallel.min(units).max(1);
        let rounds = due.len().div_ceil(workers).max(1);
        let scheduler = Scheduler {
            engine: self.engine,
            is_reload: self.run.is_reload,
            shares: if self.run.shared {
                self.engine.settings.parallel
            } else {
                workers
            },
            progress: self.run.progress,
            deadline: self.deadline,
            labels: &self.labels,
            queue: Mutex::new(Queue {
                waiting: due.into(),
                done,
                ..Default::default()
            }),
            changed: Condvar::new(),
            coalescing: rounds.min(MOST_COALESCED),
            longest_turn: self.run.budget.map_or(LONGEST_TURN, |budget| {
                LONGEST_TURN.min(budget / rounds as u32 / 2)
            }),
        };

        // After each new table, every other SQLite connection would parse the whole schema again.
        if matches!(self.engine.settings.target, Destination::Sqlite(_)) {
            scheduler.work_while(&mut self.target, Queue::has_many_new_tables);
        }
        std::thread::scope(|scope| {
            for _ in (1..workers).filter(|_| may_spawn()) {
                spawn(scope, || {
                    let mut target =
                        ReconnectingSession::new(scheduler.engine, None, scheduler.deadline);
                    scheduler.work_while(&mut target, |_| true);
                });
            }
            scheduler.work_while(&mut self.target, |_| true);
        });
        let mut queue = scheduler
            .queue
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let outage = if queue.is_out() && !queue.waiting.is_empty() {
            queue.lost_target.take().or(queue.unreachable.pop())
        } else {
            None
        };
        queue.done.extend(queue.waiting);
        (queue.done, outage)
    }
}

impl Queue {
    fn take_with_group(&mut self, at: usize) -> Vec<TableTask> {
        let mut tasks = Vec::from_iter(self.waiting.remove(at));
        while let Some(first) = tasks.first()
            && let Some(at) = self
                .waiting
                .iter()
                .position(|task| first.is_in_group_of(task))
        {
            tasks.extend(self.waiting.remove(at));
        }
        tasks.sort_by(|a, b| a.state.name.cmp(&b.state.name));
        tasks
    }

    /// New tables come first in the queue.
    fn has_many_new_tables(&self) -> bool {
        self.waiting
            .get(MOST_COALESCED)
            .is_some_and(|task| task.state.stats.published.is_none())
    }

    fn is_out(&self) -> bool {
        self.lost_target.is_some() || self.unreachable.len() >= FAILURES_OF_AN_OUTAGE
    }
}

impl Scheduler<'_> {
    fn is_late(&self, queue: &Queue) -> bool {
        queue.has_tried
            && self
                .deadline
                .is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The next table, with those that may share its turn. Empty when the run is over.
    fn next_tasks(&self) -> Vec<TableTask> {
        let has_to_wait = |queue: &mut Queue| queue.waiting.is_empty() && queue.busy > 0;
        let mut queue = self
            .changed
            .wait_while(lock(&self.queue), has_to_wait)
            .unwrap_or_else(PoisonError::into_inner);
        if self.is_late(&queue) || queue.is_out() {
            return Vec::new();
        }
        let mut tasks = queue.take_with_group(0);
        if tasks.iter().all(|task| task.coalescing == Coalescing::Any) {
            while tasks.len() < self.coalescing
                && let Some(at) = queue
                    .waiting
                    .iter()
                    .position(|task| task.coalescing == Coalescing::Any)
            {
                tasks.extend(queue.take_with_group(at));
            }
        }
        queue.busy += usize::from(!tasks.is_empty());
        tasks
    }

    fn work_while(&self, target: &mut ReconnectingSession<'_>, goes_on: fn(&Queue) -> bool) {
        while goes_on(&lock(&self.queue)) {
            let tasks = self.next_tasks();
            if tasks.is_empty() {
                return;
            }
            let mut taken = Taken {
                scheduler: self,
                tasks,
            };
            let Some(memory) = self.engine.memory.share(self.shares, self.deadline) else {
                return;
            };
            let began = Instant::now();
            let after_batch = |report: &TableReport| self.after_batch(report, began);
            let turn_left = || self.turn_left(began);
            let context = WorkerContext {
                turn_left: &turn_left,
                engine: self.engine,
                memory: &memory,
                labels: self.labels,
                is_reload: self.is_reload,
                deadline: self.deadline,
                after_batch: &after_batch,
            };
            let mut worker = Worker { target, context };
            let stop = worker.serve(&mut taken.tasks);
            let mut queue = lock(&self.queue);
            if let Some(outage) = target.outage() {
                queue.lost_target = Some(outage.clone());
            }
            if let Some(error) = stop
                && error.kind == Kind::Unreachable
            {
                queue.has_tried = true;
                queue.unreachable.push(error);
            }
        }
    }

    fn turn_left(&self, began: Instant) -> Option<Duration> {
        let others_wait = !lock(&self.queue).waiting.is_empty();
        let end_of_share = others_wait.then(|| began + self.longest_turn);
        time_left(self.deadline.into_iter().chain(end_of_share).min())
    }

    fn after_batch(&self, report: &TableReport, began: Instant) -> ControlFlow<()> {
        if let Some(progress) = self.progress {
            progress(report);
        }
        let mut queue = lock(&self.queue);
        queue.has_tried = true;
        queue.unreachable.clear();
        let has_had_its_share = began.elapsed() >= self.longest_turn && !queue.waiting.is_empty();
        if self.is_late(&queue) || has_had_its_share {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

/// Tasks that a worker has. They go back to the queue however its turn ends, so no other worker waits for ever.
struct Taken<'s> {
    scheduler: &'s Scheduler<'s>,
    tasks: Vec<TableTask>,
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.scheduler.queue);
        for task in self.tasks.drain(..) {
            if task.status == TaskStatus::Due && !std::thread::panicking() {
                queue.waiting.push_back(task);
            } else {
                queue.done.push(task);
            }
        }
        queue.busy -= 1;
        self.scheduler.changed.notify_all();
    }
}
