//! When a table is too old, and why.

use std::time::Duration;

use super::health::Status;
use super::state::TableState;
use crate::error::{Error, Kind};

/// The default of `max_lag`, unless three of the export's intervals are longer.
pub const USUAL_MAX_LAG: Duration = Duration::from_secs(2 * 3600);

/// A table is less fresh than it should be.
#[derive(Clone, Copy, Debug)]
pub struct Staleness {
    max_lag: Duration,
    cause: StaleCause,
}

#[derive(Clone, Copy, Debug)]
pub enum StaleCause {
    NoSync,
    Stopped,
    Backlog,
    /// The table is loaded whole, and less often than `max_lag` asks.
    LongInterval,
    SilentExport,
}

impl Staleness {
    /// None for a table that is fresh enough. One whose first load is not whole is as old as that load.
    /// `has_work` is what a look at the source has shown.
    pub fn of(state: &TableState, max_lag: Duration, has_work: bool) -> Option<Self> {
        let fallback = state.stats.load.map(|it| it.began).or(state.stats.synced);
        let through = state.checkpoint.complete_through.or(fallback)?;
        let cause = if through.age() <= max_lag {
            return None;
        } else if state
            .stats
            .last_sync
            .is_none_or(|time| time.age() > max_lag)
        {
            StaleCause::NoSync
        } else if state.problems.is_stopped() {
            StaleCause::Stopped
        } else if has_work || state.progress() == Status::Behind {
            StaleCause::Backlog
        } else if state.is_loaded_whole() && state.settings.every > max_lag {
            StaleCause::LongInterval
        } else {
            StaleCause::SilentExport
        };
        Some(Self { max_lag, cause })
    }

    pub fn error(self) -> Error {
        let max_lag = humantime::format_duration(self.max_lag);
        self.cause.error(&format!("{max_lag} ago (`max_lag`)"))
    }

    /// For a table without a `max_lag`.
    pub fn remark(self) -> Error {
        let mut error = self
            .cause
            .error(&format!("{} ago", humantime::format_duration(self.max_lag)));
        if let StaleCause::SilentExport = self.cause {
            error.remedy = "Unless the source is a copy, check the link in Power Apps.".to_owned();
        }
        error
    }
}

impl StaleCause {
    /// `limit` is the time, in words, up to which the table should be complete.
    pub fn error(self, limit: &str) -> Error {
        let (why, remedy) = match self {
            Self::NoSync => (
                "no sync has run in that time",
                "Check that the timer runs, or run `tidemark sync`.",
            ),
            Self::Stopped => ("it is stopped", "Follow the remedy of its error."),
            Self::Backlog => (
                "there is a backlog",
                "Let the syncs catch up, or give them more `time_budget`. `tidemark plan` shows the work.",
            ),
            Self::LongInterval => (
                "`every` has it loaded less often than that",
                "Lower `every`, or raise `max_lag` for this table.",
            ),
            Self::SilentExport => (
                "the export has finished nothing in that time",
                "Check the link in Power Apps. If nothing changes for that long, raise `max_lag`.",
            ),
        };
        Kind::Stale.error(
            format!("the table is not complete up to {limit}: {why}"),
            remedy,
        )
    }
}
