//! Runs the user's `after_sync` statements, and posts to such URLs: each when its tables are at rest and have changed since
//! it last succeeded.

use std::time::Duration;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::post::post;

use crate::batch::ReadStatus;
use crate::destination::{GroupRun, Session, UserStatement};
use crate::error::{Error, Interrupt, Kind, Result};
use crate::runtime::time_left;
use crate::schema::TableName;
use crate::settings::AfterSync;
use crate::sync::run::SyncRun;
use crate::sync::schedule::{TableTask, TaskStatus};
use crate::table::{
    Backlog, Health, Phase, Presence, Status, TableState, complete_through, is_aligned,
};

/// One `after_sync`, and the tables that it waits for.
pub struct Hook<'a> {
    /// None for that of the whole profile.
    pub group: Option<&'a str>,
    pub action: &'a AfterSync,
    pub profile: Option<&'a str>,
}

impl Hook<'_> {
    /// The `group_name` under which its runs are logged.
    pub fn log_name(&self) -> String {
        match (self.group, self.profile) {
            (Some(group), _) => group.to_owned(),
            (None, Some(profile)) => format!("[profile.{profile}]"),
            (None, None) => String::new(),
        }
    }

    /// A digest that changes with the statement, the list of its tables, and any row of those tables.
    fn covers(&self, states: &[TableState]) -> String {
        let changes: Vec<_> = states
            .iter()
            .map(|state| {
                (
                    state.name.key(),
                    state.stats.changed.map(|it| it.to_string()),
                )
            })
            .collect();
        format!(
            "{:x}",
            xxh3_64(
                json!((self.action.to_string(), changes))
                    .to_string()
                    .as_bytes()
            )
        )
    }

    /// Whether it has yet to succeed on the tables as they are. The states are sorted by name.
    pub fn is_owed(&self, states: &[TableState], latest: Option<&GroupRun>) -> bool {
        latest.is_none_or(|run| run.error.is_some() || run.covers != self.covers(states))
    }

    fn is_ready(&self, states: &[TableState]) -> bool {
        // A refresh would carry dead rows on, and take missing rows for deleted.
        if states
            .iter()
            .any(|state| Health::wrong_rows(state).is_some())
        {
            return false;
        } else if self.group.is_some() {
            return is_aligned(states);
        }
        let is_at_rest = |state: &TableState| {
            state.phase == Phase::Following(ReadStatus::End)
                && state.problems.stop.is_none()
                && !state.problems.left_export
                && state.maintenance.redaction().is_none()
        };
        !states.is_empty() && states.iter().all(is_at_rest)
    }

    pub fn place(&self, error: Error) -> Error {
        match self.group {
            Some(group) => error.at(format!("group {group}")),
            None => error,
        }
    }

    /// Why its latest run failed, if it did.
    pub fn failure(&self, latest: Option<&GroupRun>) -> Option<Error> {
        let message = format!("`after_sync` failed: {}", latest?.error.as_ref()?);
        let step = match self.action {
            AfterSync::Statement(_) => {
                "Run the statement yourself to see more. Mend it, or give it more time."
            }
            AfterSync::Url(_) => "Check the URL, and that its service lets the identity in.",
        };
        let remedy = format!("{step} The tables are not affected, and the next sync tries again.");
        Some(self.place(Kind::Database.error(message, remedy)))
    }
}

impl SyncRun<'_> {
    /// It comes last in a run, since the statements may read the views and the labels.
    pub fn after_sync(&mut self) {
        let settings = self.discovery.settings.clone();
        let profile = settings.profile();
        for members in self.groups.clone() {
            let section = settings.groups.iter().find(|it| it.name == members.name);
            if let Some(action) = section.and_then(|section| section.after_sync.as_ref()) {
                let states = self.states_of(|task| task.group.as_ref() == Some(&members));
                let group = Some(members.name.as_str());
                self.serve_hook(
                    &Hook {
                        group,
                        action,
                        profile,
                    },
                    states,
                );
            }
        }
        if let Some(action) = &settings.after_sync {
            let group = None;
            match self.states_of_profile() {
                Ok(states) => self.serve_hook(
                    &Hook {
                        group,
                        action,
                        profile,
                    },
                    states,
                ),
                Err(error) => self
                    .report
                    .warnings
                    .push(error.at("`after_sync`").to_string()),
            }
        }
    }

    /// Sorted by name. None if another run has one of the tables, or is about to get it.
    fn states_of(&self, is_meant: impl Fn(&TableTask) -> bool) -> Option<Vec<TableState>> {
        let mut states = Vec::new();
        for task in self.tasks.iter().filter(|task| is_meant(task)) {
            if task.report.state == Status::Held
                || matches!(task.status, TaskStatus::Due | TaskStatus::Throttled)
            {
                return None;
            }
            states.push(task.state.clone());
        }
        states.sort_by(|a, b| a.name.cmp(&b.name));
        Some(states)
    }

    /// None while any table has work. A run for some tables, such as a queue message's, may be the last
    /// run to finish, so it asks the source about the other tables too.
    fn states_of_profile(&mut self) -> Result<Option<Vec<TableState>>> {
        let own =
            self.states_of(|task| task.discovery.presence(&task.state.name) != Presence::Gone);
        if self
            .tasks
            .iter()
            .any(|task| task.report.state == Status::Stopped)
        {
            return Ok(None);
        } else if self.run.only.is_empty() || own.is_none() {
            return Ok(own);
        }
        let discovery = self
            .discovery
            .again_for(self.target.once(Session::snapshot)?)?;
        let mut states = Vec::new();
        for table in discovery
            .tables
            .iter()
            .filter(|table| table.presence != Presence::Gone)
        {
            let state = discovery.summary(&table.name);
            // A source without folders may always have one more change.
            let has_backlog = discovery.open_folder().is_some()
                && !matches!(discovery.backlog(&state), Backlog::Empty | Backlog::Resting);
            if has_backlog || table.fault.is_some() {
                return Ok(None);
            }
            states.push(state);
        }
        Ok(Some(states))
    }

    /// A failure is reported by every run until the statement succeeds.
    fn serve_hook(&mut self, hook: &Hook<'_>, states: Option<Vec<TableState>>) {
        let latest_runs = &self.discovery.stored.groups.latest_runs;
        let mut latest = latest_runs.get(&hook.log_name()).cloned();
        if let Some(states) = states
            && hook.is_ready(&states)
            && hook.is_owed(&states, latest.as_ref())
        {
            let names: Vec<_> = states.into_iter().map(|state| state.name).collect();
            if time_left(self.deadline) == Some(Duration::ZERO) {
                self.report.work_left = true;
            } else {
                match self.run_hook(hook, &names) {
                    Ok(run) => latest = run,
                    Err(error) if error.is_overlap() => {}
                    Err(error) => self
                        .report
                        .add_faults([hook.place(error.at("`after_sync`"))]),
                }
            }
        }
        self.report.add_faults(hook.failure(latest.as_ref()));
    }

    /// Holds the tables while the statement runs, and returns its latest run.
    fn run_hook(&mut self, hook: &Hook<'_>, tables: &[TableName]) -> Result<Option<GroupRun>> {
        let (retention, deadline) = (self.discovery.settings.retention, self.deadline);
        let (name, identity) = (hook.log_name(), self.discovery.settings.identity);
        let mut failed = None;
        // A failure ends the session, and with it any transaction that the statement has left open.
        let outcome = self.target.once(|session| {
            let opened = session.open(tables, Duration::ZERO)?.into_iter();
            let states = opened
                .map(|table| Ok(table?.state))
                .collect::<Result<Vec<_>>>()?;
            let mut latest = session.latest_group_run(&name)?;
            if hook.is_ready(&states) && hook.is_owed(&states, latest.as_ref()) {
                let (complete_through, quarantined) = (complete_through(&states), session.count_quarantined(tables)?);
                let timeout = time_left(deadline);
                let started = session.now().stamp_after(latest.map(|run| run.started));
                let outcome = match hook.action {
                    AfterSync::Statement(text) => {
                        let user = UserStatement { text, complete_through, quarantined, timeout };
                        session.run_user_statement(&user, &states)
                    }
                    AfterSync::Url(url) => {
                        let complete_through = complete_through.map(|time| format!("{time}Z"));
                        let mut news = json!({ "group": hook.group, "complete_through": complete_through, "quarantined": quarantined });
                        if let Some(profile) = hook.profile { news["profile"] = profile.into(); }
post(url, &news, identity, timeout)
                    }
                };
                let run = GroupRun {
                    started,
                    finished: session.now().max(started),
                    error: outcome.clone().err().map(|error| error.message),
                    covers: hook.covers(&states),
                };
                if let Err(error) = outcome {
                    failed = Some(run);
                    return Err(error);
                }
                session.log_group_run(&name, &run, retention)?;
                latest = Some(run);
            }
            session.release(tables).map(|()| latest)
        });
        match (outcome, failed) {
            (Err(error), Some(run)) if !error.is(Interrupt::Conflict) => {
                self.target
                    .retrying(|session| session.log_group_run(&name, &run, retention))?;
                Ok(Some(run))
            }
            (outcome, _) => outcome,
        }
    }
}
