//! What every kind of source offers the engine.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use crate::batch::{Builder, Cursor, Order, Progress};
use crate::error::{Error, Result};
use crate::schema::{Column, LabelTable, SourceSchema, TableName, Value};
use crate::settings::{Strategy, TableSettings};
use crate::table::{Pending, Start};

pub type EachLabel<'f> = &'f mut dyn FnMut(&LabelTable, &[Value<'_>]) -> Result<()>;

/// A source as it stood when the run began.
///
/// Reading again from any cursor that was flushed must be harmless: changes may repeat, and none
/// may be missed. A cursor is the source's own JSON, and is kept across releases.
pub trait Source: Send + Sync {
    /// What it is, for people.
    fn layout(&self) -> &'static str;

    /// The tables that it has, selected or not.
    fn tables(&self) -> Result<Vec<TableName>>;

    /// The newest columns of a table.
    fn shape(&self, table: &TableName, settings: &TableSettings) -> Result<Arc<SourceSchema>>;

    fn capabilities(&self, table: &TableName) -> Result<Capabilities>;

    /// Whether anything follows the cursor. This is what an idle tick costs, so it must be cheap.
    fn pending(&self, table: &TableName, cursor: &Cursor) -> Result<Option<Pending>>;

    /// Where a read of the whole table starts. `previous` is the table's present cursor.
    fn start(
        &self,
        _table: &TableName,
        from: Option<&str>,
        _previous: Option<&Cursor>,
    ) -> Result<Start> {
        only_start(from)
    }

    /// Adds what follows the request's cursor to `out`, and flushes it at least once. What was
    /// read before an error is flushed too, unless reading it again is just as good.
    fn read(&self, request: &Request<'_>, out: &mut Builder<'_>) -> Result<()>;

    /// What spares the next run some requests. That run gets it back in `SourceState::cache`.
    fn cache(&self) -> Option<serde_json::Value> {
        None
    }

    /// How often the export is set to write, as far as its past shows.
    fn interval(&self) -> Option<Duration> {
        None
    }

    fn labels(&self) -> &dyn LabelSource;

    fn folders(&self) -> Option<&dyn FolderLog> {
        None
    }
}

/// What a read needs of the place that its rows come from: a source, or an old table.
pub trait RowSource: Sync {
    fn order(&self, table: &TableName) -> Result<Order>;

    /// As `Source::read`.
    fn read_rows(&self, request: &Request<'_>, out: &mut Builder<'_>) -> Result<()>;
}

impl RowSource for Box<dyn Source> {
    fn order(&self, table: &TableName) -> Result<Order> {
        Ok(self.capabilities(table)?.order)
    }

    fn read_rows(&self, request: &Request<'_>, out: &mut Builder<'_>) -> Result<()> {
        self.read(request, out)
    }
}

pub trait LabelSource {
    /// A text that changes when the labels may have. None if the source has no labels.
    fn labels_version(&self) -> Result<Option<String>>;

    /// Streams the rows of all label tables, each typed as its table's columns. Returns the tables
    /// that the source has, with or without rows.
    fn read_labels(&self, each: EachLabel<'_>) -> Result<Vec<&'static LabelTable>>;
}

/// A source whose tables share one log of timestamped folders. Folder names sort by time.
pub trait FolderLog {
    /// The folder that was being written.
    fn open_folder(&self) -> &str;

    /// Oldest first.
    fn closed_folders(&self) -> Result<&[String]>;

    /// The first folder that is not wholly applied at this cursor.
    fn next_folder(&self, cursor: &Cursor) -> Option<String>;

    /// The same place, for a table that has rows which no folder has. No read from there deletes a row for being absent.
    fn as_partial(&self, cursor: &Cursor) -> Result<Cursor>;

    /// The oldest folder that the table may yet have to read.
    fn oldest_needed(&self, table: &TableName, cursor: &Cursor) -> Option<String>;

    /// The first folder of a new export of the table, if the read up to this cursor has met one.
    fn new_export(&self, cursor: &Cursor) -> Option<String>;

    /// Fails if the source has gone back since this cursor was stored.
    fn check_not_restored(&self, table: &TableName, cursor: &Cursor) -> Result<()>;

    /// The cursor past the folders in which `Source::pending` has just found nothing for the table.
    fn past_quiet(&self, table: &TableName, cursor: &Cursor) -> Option<Progress>;

    /// Whether the table has left the export, whose older folders still hold its changes.
    fn has_left(&self, table: &TableName) -> bool;

    /// The columns of the table's oldest files.
    fn former_columns(&self, table: &TableName) -> Result<Vec<Column>>;

    /// Why a first load might lack the table's start, though `Source::start` finds no gap.
    fn doubt_of_start(&self, table: &TableName, start: &Cursor) -> Result<Option<Error>>;

    /// Whether files that led to this cursor are gone, though `Source::start` finds no gap. A read
    /// notices that by itself, so this is for a command that reads nothing.
    fn has_lost_files(&self, table: &TableName, cursor: &Cursor) -> Result<bool>;
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub table: &'a TableName,
    pub settings: &'a TableSettings,
    /// None for the table's start.
    pub cursor: Option<&'a Cursor>,
    pub purpose: Purpose<'a>,
    /// One of `FolderLog::closed_folders`, before which the read ends.
    pub before: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose<'a> {
    /// The cursor is the table's own.
    Follow,
    FullRead,
    /// The table as it stood at this cursor. A source that cannot go back marks, with
    /// `Builder::unsettle`, the keys that have changed since.
    AsOf(&'a Cursor),
}

/// What a source can tell of one table.
#[derive(Clone, Debug, PartialEq)]
pub struct Capabilities {
    /// The strategy that suits the table.
    pub strategy: Strategy,
    pub order: Order,
    /// The strategy is only assumed. This says why, and which setting decides.
    pub doubt: Option<Error>,
}

impl Capabilities {
    pub fn certain(strategy: Strategy, order: Order) -> Self {
        Self {
            strategy,
            order,
            doubt: None,
        }
    }
}

/// What the target remembers, which spares a source most of its requests.
#[derive(Clone, Default)]
pub struct SourceState {
    /// Those of its tables.
    pub cursors: Vec<Cursor>,
    pub cache: Option<serde_json::Value>,
    /// The tables whose last sync failed.
    pub stopped: HashSet<TableName>,
    /// The folder that was open when the labels were last brought up to date.
    pub labels_from: Option<String>,
    pub deadline: Option<Instant>,
    pub requests: RequestCount,
}

/// How many requests have gone to Dataverse, repeats included.
pub type RequestCount = Arc<std::sync::atomic::AtomicU64>;

/// For a source that has only one place to start.
pub fn only_start(from: Option<&str>) -> Result<Start> {
    let refusal = || {
        Error::settings(
            "this source has no timestamped folders",
            "Leave out --from.",
        )
    };
    from.map_or(Ok(Start::default()), |_| Err(refusal()))
}

impl SourceState {
    pub fn cached<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(self.cache.as_ref()?).ok()
    }
}
