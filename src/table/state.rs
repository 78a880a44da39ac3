//! All that is remembered of one table, in named parts.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::adoption::Adoption;
use super::checkpoint::Checkpoint;
use super::full_read::{ApplyPosition, FullRead};
use super::maintenance::Maintenance;
use super::names::{TableId, TableSlot};
use super::objects::ManagedObjects;
use super::privacy::Privacy;
use super::problems::Problems;
use super::proof::Proof;
use crate::batch::{Cursor, Order, ReadStatus, Rule};
use crate::error::{Kind, Result};
use crate::schema::{Column, Structure, TableName, Time, source_name};
use crate::settings::{Settings, Strategy, TableSettings};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableState {
    pub id: TableId,
    pub schema: String,
    pub name: TableName,
    /// Grows with each commit. A commit fails unless its plan was made from the stored revision.
    pub revision: i64,
    /// As last applied. They are the defaults while the table is `New`.
    pub settings: Arc<TableSettings>,
    pub columns: Columns,
    pub objects: ManagedObjects,
    pub phase: Phase,
    pub checkpoint: Checkpoint,
    pub maintenance: Maintenance,
    pub problems: Problems,
    pub privacy: Privacy,
    pub proof: Proof,
    pub adoption: Option<Adoption>,
    pub stats: Stats,
    pub oversight: Oversight,
    /// The health that `_rep.status` shows is not the one that follows from this state.
    pub shows_other_health: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Columns {
    /// The table is `New`.
    #[default]
    None,
    /// A summary of all tables has only the digest, since structures would be most of its bytes.
    Digest(u64),
    Whole(Arc<Structure>),
}

/// Where a table is in its life. `docs/project/architecture.md` has the diagram.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It has a row in `_rep.tables`, and no table yet.
    #[default]
    New,
    /// It takes the changes that follow its cursor. Until `Stats::loaded` is set, that is its first load.
    Following(ReadStatus),
    /// The source is read afresh into the shadow table, and the table stays as it is.
    Reading(FullRead, ReadStatus),
    /// All is read, and the differences go from the shadow table to the table.
    Applying(FullRead, ApplyPosition),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stats {
    /// Live rows.
    pub rows: i64,
    /// How many more live rows the source counts than the table has, such as quarantined ones.
    pub unstored: i64,
    /// What `Progress::key_sum` must be, if no row has left the source without a delete.
    pub key_sum: Option<u32>,
    /// From this stamp on the table may lack rows whose deletes the feed cannot give.
    pub snapshot_from: Option<Time>,
    /// How far a first load or a full read has come.
    pub load: Option<LoadProgress>,
    /// The stamp of the latest commit.
    pub published: Option<Time>,
    /// The stamp of the latest commit that changed a row.
    pub changed: Option<Time>,
    /// When the table last reached the end of its source.
    pub synced: Option<Time>,
    /// When its first load, or the latest full read, was finished.
    pub loaded: Option<Time>,
    /// When a sync last asked the source about the table, with or without work.
    pub last_sync: Option<Time>,
}

/// What syncs note of a table also without a commit. It shows when no sync comes or none ends.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Oversight {
    /// The name of the profile whose sync it was.
    pub profile: Option<String>,
    /// As the last sync had it, with the default filled in.
    pub max_lag: Option<Duration>,
    /// How many syncs in a row have taken on the table's work, and neither committed nor ended.
    pub unfinished_runs: i64,
    /// The settings no longer select the table.
    pub is_retired: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadProgress {
    pub began: Time,
    /// From 0 to 1, where the source can tell.
    pub share: Option<f64>,
}

/// Tells one stored state of a table from another. A table without a row has the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StateVersion {
    revision: i64,
    published: Option<Time>,
    /// A quiet table's cursor moves without a new revision.
    cursor: Option<Cursor>,
}

impl TableState {
    pub fn new(schema: &str, name: &TableName) -> Self {
        Self {
            schema: schema.to_owned(),
            name: name.clone(),
            ..Default::default()
        }
    }

    pub fn is_made(&self) -> bool {
        self.phase != Phase::New
    }

    pub fn full_read(&self) -> Option<&FullRead> {
        match &self.phase {
            Phase::Reading(read, _) | Phase::Applying(read, _) => Some(read),
            Phase::New | Phase::Following(_) => None,
        }
    }

    /// Whether a full read has ended, and is held back for the rows that it would delete.
    pub fn awaits_consent_to_delete(&self) -> bool {
        self.full_read().is_some_and(|it| it.would_lose.is_some())
    }

    /// Whether rows that are read now have a value for the column. Where they have none, a past
    /// version that is read again keeps its stored value, since the history may be the only copy.
    pub fn is_delivered(&self, structure: &Structure, column: &Column) -> bool {
        self.settings.selects(source_name(&column.name))
            && !structure.departed.contains(&column.name)
    }

    /// How changes to the table itself are decided.
    pub fn rule(&self, order: Order) -> Result<Rule> {
        Ok(Rule {
            is_filtered: self.settings.filters_rows(self.made_structure()?),
            adopted_until: self
                .adoption
                .as_ref()
                .map(|it| it.ended.unwrap_or(Time::LATEST)),
            ..Rule::new(order, self.settings.removes_rows())
        })
    }

    pub fn version(&self) -> StateVersion {
        StateVersion {
            revision: self.revision,
            published: self.stats.published,
            cursor: self.cursor().cloned(),
        }
    }

    /// A table that was forgotten counts its revisions anew, so the stamps are compared too.
    pub fn is_same_revision(&self, other: &Self) -> bool {
        self.revision == other.revision && self.stats.published == other.stats.published
    }

    pub fn cursor(&self) -> Option<&Cursor> {
        self.checkpoint.cursor.as_ref()
    }

    /// Whether the table's rows come from this source. See `Location::identity`.
    pub fn is_from(&self, source: &str) -> bool {
        self.checkpoint.source.as_deref() == Some(source)
    }

    /// Whether the settings select the table, and no other profile keeps it.
    pub fn is_selected_by(&self, settings: &Settings) -> bool {
        let profile = self.oversight.profile.as_deref();
        let is_of_another = profile.is_some()
            && profile != settings.profile()
            && settings
                .source
                .as_ref()
                .is_some_and(|it| !self.is_from(&it.identity()));
        settings.tables.selects(&self.name) && !is_of_another
    }

    /// The source that the table is being filled from.
    pub fn current_source(&self) -> Option<&str> {
        match self.full_read() {
            Some(read) => Some(&read.source),
            None => self.checkpoint.source.as_deref(),
        }
    }

    /// Whether any of its source may be stored.
    pub fn has_read(&self) -> bool {
        self.cursor().is_some() || self.full_read().is_some() || self.adoption.is_some()
    }

    /// Whether its first load is finished.
    pub fn is_loaded(&self) -> bool {
        self.stats.loaded.is_some()
    }

    /// Whether its strategy is to read all of it each time.
    pub fn is_loaded_whole(&self) -> bool {
        self.settings.strategy == Some(Strategy::TruncateAndLoad)
    }

    /// Where the table's reads go now.
    pub fn slot(&self) -> TableSlot {
        match self.full_read() {
            Some(_) => TableSlot::Shadow,
            None => TableSlot::Main,
        }
    }

    /// Indexes would slow a first load down, so they come after it.
    pub fn awaits_indexes(&self) -> bool {
        let objects = &self.objects;
        self.is_loaded()
            && (objects.is_index_deferred || objects.declared_indexes != self.settings.indexes)
    }

    /// None for a new table, and in a summary.
    pub fn structure(&self) -> Option<&Arc<Structure>> {
        match &self.columns {
            Columns::Whole(structure) => Some(structure),
            Columns::None | Columns::Digest(_) => None,
        }
    }

    pub fn made_structure(&self) -> Result<&Arc<Structure>> {
        self.structure().ok_or_else(|| {
            let message = format!("table {} has not been created yet", self.name);
            Kind::NotReady.error(message, "Run `tidemark sync`.")
        })
    }

    pub fn structure_digest(&self) -> Option<u64> {
        match &self.columns {
            Columns::None => None,
            Columns::Digest(digest) => Some(*digest),
            Columns::Whole(structure) => Some(structure.digest()),
        }
    }
}
