//! The three ways in which work does not go as planned.
//!
//! An `Error` says what failed and where, and what to do about it. A `Problem` is an error as the
//! target stores it. An `Interrupt` is no fault: it ends a piece of work so that the engine can react.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of fault it is. `docs/reference/health.md` has a row for each kind that reaches a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Settings,
    Access,
    Unreachable,
    Source,
    Model,
    Misaligned,
    /// The table has rows in quarantine.
    Quarantined,
    Flood,
    Limit,
    Name,
    Schema,
    TooWide,
    Purged,
    OtherSource,
    Reinitialised,
    Empty,
    NotReady,
    Format,
    Database,
    /// The table is less fresh than its `max_lag`, or its syncs do not finish. It is shown, and never stored.
    Stale,
    // These three are how an `Interrupt` is shown, if it reaches the user.
    Expired,
    Held,
    Throttled,
}

/// A cause that code has to recognise, where the `Kind` is too coarse. Users never see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    ExportFailed,
    /// A file of the source is no longer as it was listed.
    FileChanged,
    /// A folder cannot be listed, because of the name of one of its files.
    BadFileName,
    /// No row of a table under `companies` names a company.
    NoCompany,
    /// One of Tidemark's own columns is gone from a table. No digest covers the stamps in those.
    OwnColumnGone,
    /// An alteration outlasted the command timeout. The digest covers what it does, and that timeout.
    SlowAlteration(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// The table's state moved under a plan. The engine reads the state and the source again.
    Conflict,
    /// Another run has the table. The engine leaves the table to that run.
    Locked,
    /// The source asks for a longer pause than the time budget allows. The next run goes on.
    Throttled,
    /// The cursor is of no more use. The engine starts a full read.
    Expired,
    /// A row's parent has not been exported yet. The table waits before that row.
    ParentPending,
    /// Nobody wants the rest of a read's batches.
    Cancelled,
}

impl Interrupt {
    pub fn because(self, why: impl AsRef<str>) -> Error {
        let (kind, remedy) = match self {
            Self::Conflict | Self::Locked => (Kind::Held, "Try again when that run has ended."),
            Self::Throttled => (Kind::Throttled, "The next run goes on."),
            Self::Expired => (Kind::Expired, "The table is read afresh."),
            Self::ParentPending | Self::Cancelled => (Kind::NotReady, "Nothing needs doing."),
        };
        Error {
            handling: Handling::Interrupt(self),
            ..kind.error(why, remedy)
        }
    }
}

/// What the engine does about an error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handling {
    /// The table or the command stops.
    Stop,
    Retry(Retry),
    Interrupt(Interrupt),
}

impl Kind {
    /// The message says what failed and where, and the remedy what to do about it.
    pub fn error(self, message: impl AsRef<str>, remedy: impl AsRef<str>) -> Error {
        Error {
            kind: self,
            message: printable(message.as_ref()),
            remedy: printable(remedy.as_ref()),
            cause: None,
            handling: Handling::Stop,
        }
    }

    /// Whether a service has not answered, or has not let the identity in.
    pub fn is_out_of_reach(self) -> bool {
        matches!(self, Self::Access | Self::Unreachable)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How a passing fault is waited out. The wait doubles with each try.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Retry {
    pub wait: Duration,
    pub tries: u32,
}

impl Retry {
    /// A dropped connection, a deadlock, a file that changed under a read.
    pub const SOON: Self = Self::new(Duration::from_millis(250), 6);
    /// Nothing answers at all, which is more often a wrong address than an outage.
    pub const BRIEFLY: Self = Self::new(Duration::from_millis(500), 3);
    /// A failover, or a paused database that takes about a minute to resume.
    pub const PATIENTLY: Self = Self::new(Duration::from_secs(5), 5);

    pub const fn new(wait: Duration, tries: u32) -> Self {
        Self { wait, tries }
    }
}

/// Messages hold names, places and counts, never a cell value or a secret.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub remedy: String,
    #[serde(skip)]
    pub cause: Option<Cause>,
    #[serde(skip)]
    pub handling: Handling,
}

/// An error that outlasts its run, as part of a table's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: Kind,
    pub message: String,
    pub remedy: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self {
            kind: error.kind,
            message: error.message,
            remedy: error.remedy,
            cause: error.cause,
        }
    }
}

impl Problem {
    pub fn error(&self) -> Error {
        Error {
            cause: self.cause,
            ..self.kind.error(&self.message, &self.remedy)
        }
    }
}

impl Error {
    pub fn settings(message: impl AsRef<str>, remedy: impl AsRef<str>) -> Self {
        Kind::Settings.error(message, remedy)
    }

    /// A file on this machine could not be read or written.
    pub fn file(path: &std::path::Path, cause: impl fmt::Display) -> Self {
        let message = format!("cannot use {}: {cause}", path.display());
        Self::settings(
            message,
            "Check the path, its permissions and the free space.",
        )
    }

    pub fn retried(self, retry: Retry) -> Self {
        let handling = Handling::Retry(retry);
        Self { handling, ..self }
    }

    pub fn caused_by(self, cause: Cause) -> Self {
        let cause = Some(cause);
        Self { cause, ..self }
    }

    /// Whether another try may succeed. The session that met such an error is not used again.
    pub fn is_transient(&self) -> bool {
        matches!(self.handling, Handling::Retry(_))
    }

    pub fn is(&self, interrupt: Interrupt) -> bool {
        self.handling == Handling::Interrupt(interrupt)
    }

    /// Whether the work has met that of another run.
    pub fn is_overlap(&self) -> bool {
        self.is(Interrupt::Conflict) || self.is(Interrupt::Locked)
    }

    /// Puts the place in front of the message.
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self {
            message: printable(&format!("{place}: {}", self.message)),
            ..self
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.message.trim_end_matches('.'), self.remedy)
    }
}

impl std::error::Error for Error {}

/// An error's text with its causes, which HTTP clients keep out of the first line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Whether the character changes the direction of the text after it, and so can disguise that text.
pub fn turns_text(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of bounded length. Libraries quote URLs, so a SAS signature is blanked here.
pub fn printable(text: &str) -> String {
    const LONGEST: usize = 8000;
    let mut pieces = text.split("sig=");
    let mut line = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece
            .find(['&', ' ', ')', '"', '\n'])
            .unwrap_or(piece.len());
        line.extend(["sig=...", &piece[end..]]);
    }
    let flat = line.chars().map(|c| {
        if c.is_control() || turns_text(c) {
            ' '
        } else {
            c
        }
    });
    flat.take(LONGEST).collect()
}

/// " Did you mean `x`?" for the nearest of the known names, if one is near.
pub fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let given = given.to_lowercase();
    let scored = known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => format!("Did you mean `{name}`? "),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_is_one_line_without_the_signature() {
        let error = Kind::Access.error("GET https://a/c?sv=1&sig=abc%3D&sp=r\nfailed", "Renew.");
        assert_eq!(
            error.to_string(),
            "GET https://a/c?sv=1&sig=...&sp=r failed. Renew."
        );
    }
}
