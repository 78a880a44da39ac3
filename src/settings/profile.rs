//! The settings of a profile: one source, one target schema and a choice of tables.

use std::time::Duration;

use super::after_sync::AfterSync;
use super::choices::{IdentityChoice, Style};
use super::connection::destination::Destination;
use super::connection::location::Location;
use super::families::Families;
use super::group::Group;
use super::load::remembered::Remembered;
use super::mask::MaskKey;
use super::neighbours::Neighbour;
use super::rules::TableRules;
use super::selection::Selection;
use super::table::TableSettings;
use super::views::ViewSettings;
use crate::error::{Error, Result};
use crate::schema::{RECID, TableName};

#[derive(Clone, Debug)]
pub struct Settings {
    pub source: Option<Location>,
    /// The root of the Web API that tables are reconciled with.
    pub application: Option<url::Url>,
    /// None if syncs check no table on a schedule.
    pub check_every: Option<Duration>,
    pub request_budget: u64,
    pub target: Destination,
    pub schema: String,
    pub tables: Selection,
    pub identity: IdentityChoice,
    pub fan_out: bool,
    pub parallel: usize,
    pub batch_rows: usize,
    pub time_budget: Option<Duration>,
    pub retention: Duration,
    pub quarantine_limit: usize,
    pub rules: TableRules,
    /// A missing key is an error only for a command that hashes.
    pub mask_key: Result<MaskKey>,
    pub written: Remembered,
    pub views: Vec<ViewSettings>,
    pub families: Families,
    pub groups: Vec<Group>,
    /// What to do once every table is up to date.
    pub after_sync: Option<AfterSync>,
    /// The other profiles that fill the same schema.
    pub neighbours: Vec<Neighbour>,
    /// The settings of another profile cannot be read, so any table from another source may be that one's.
    pub has_broken_neighbour: bool,
    /// No file was read, and they build on the settings that the target remembers.
    pub is_recalled: bool,
}

impl Settings {
    /// None for settings without a `[profile.NAME]` section.
    pub fn profile(&self) -> Option<&str> {
        self.written.profile.as_deref()
    }

    /// The root of the Web API, if that is the source.
    pub fn dataverse(&self) -> Option<&url::Url> {
        match &self.source {
            Some(Location::Dataverse(root)) => Some(root),
            _ => None,
        }
    }

    /// Refuses view files on SQLite. Loading does not check this, since `package` loads the settings
    /// without the target that the function app will have.
    pub fn check_view_files(&self) -> Result<()> {
        match self.views.iter().find(|section| !section.files.is_empty()) {
            Some(section) if matches!(self.target, Destination::Sqlite(_)) => Err(Error::settings(
                format!(
                    "[views.{}] has `files`, which hold T-SQL, and SQLite cannot run that",
                    section.schema
                ),
                "Set `target` to a SQL Server, or take `files` out.",
            )),
            _ => Ok(()),
        }
    }

    pub fn table(&self, name: &TableName) -> TableSettings {
        let mut settings = self.rules.table(name);
        let has_recid_index = settings.indexes.iter().any(|columns| columns[0] == RECID);
        if self.is_joined_in_a_view(name) && !has_recid_index {
            settings.indexes.push(vec![RECID.to_owned()]);
        }
        settings
    }

    /// Whether the table is the root of a family with an `axdb` view, or descends from such a root.
    fn is_joined_in_a_view(&self, name: &TableName) -> bool {
        let sections = || self.views.iter().filter(|it| it.style == Style::Axdb);
        if sections().next().is_none() {
            return false;
        }
        let has_view = |root: &TableName| {
            sections().any(|section| section.tables.selects(root)) && self.tables.selects(root)
        };

        let is_root = !self.families.descendants(name).is_empty();
        (is_root && has_view(name)) || self.families.roots_of(name).any(has_view)
    }

    pub fn groups_of(&self, name: &TableName) -> Vec<&Group> {
        let groups = self.groups.iter();
        groups.filter(|group| group.tables.selects(name)).collect()
    }

    /// Without `tables`, all of an export is selected, and nothing of Dataverse.
    pub fn selects(&self, name: &TableName) -> bool {
        self.tables.selects(name) && !(self.dataverse().is_some() && self.tables.is_everything())
    }

    pub fn check_mask_key(&self) -> Result<()> {
        match &self.mask_key {
            Err(missing) if self.rules.has_hash() => Err(missing.clone()),
            _ => Ok(()),
        }
    }
}
