//! The settings as the target remembers them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::document::Document;
use super::options::{ProcessOptions, RetentionOptions, SelectionOptions, SourceOptions, has_key};
use crate::error::{Error, Kind, Result};
use crate::settings::{Location, Selection, TableRules};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GivenBy {
    File,
    /// The app settings of the Functions host, without a file.
    Serve,
    /// Flags and variables alone.
    Command,
}

impl GivenBy {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::File => "a settings file",
            Self::Serve => "the function app's settings",
            Self::Command => "flags and variables",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub given_by: GivenBy,
    /// The name of its `[profile.NAME]` section.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// The file's other profiles in the same schema.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beside: Vec<String>,
    /// A later sync has gone by settings that hide more, and that could not be remembered in their place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_outdated: bool,
    /// The settings as a file would have them, without secrets.
    pub toml: String,
}

/// What some settings allow to be copied, and ask to be kept.
pub struct Allowance {
    /// None if the source held a secret, and so was not remembered.
    pub source: Option<Location>,
    pub tables: Selection,
    pub rules: TableRules,
    pub retention: Duration,
}

impl Allowance {
    pub fn hides_anything(&self) -> bool {
        // `tables` does not count as hiding for Dataverse, since that source requires the setting.
        let is_dataverse = matches!(self.source, Some(Location::Dataverse(_)));
        let narrows = !(self.tables.is_everything() || is_dataverse);
        narrows || !self.tables.excluded.is_empty() || self.rules.hides_anything()
    }
}

impl Remembered {
    pub(super) fn document(&self) -> Result<Document> {
        Document::parse("_rep.marks".as_ref(), &self.toml, None)
            .map_err(|error| Self::unreadable(&error.message))
    }

    /// Without the keys that say how one process runs.
    pub fn for_another_process(&self) -> Result<toml::Table> {
        let mut all: toml::Table = self
            .toml
            .parse()
            .map_err(|_| Self::unreadable("they are not TOML"))?;
        all.retain(|key, _| !has_key(ProcessOptions::KEYS, key));
        Ok(all)
    }

    pub fn allowance(&self) -> Result<Allowance> {
        let document = self.document()?;
        let read = || {
            Ok(Allowance {
                source: SourceOptions::location(&document.top).unwrap_or_default(),
                tables: SelectionOptions::selection(&document.top)?,
                rules: document.rules(&document.top)?,
                retention: RetentionOptions::retention(&document.top)?,
            })
        };
        read().map_err(|error: Error| Self::unreadable(&error.message))
    }

    pub fn unreadable(cause: &str) -> Error {
        Kind::Format.error(
            format!("the settings that the target remembers cannot be read: {cause}"),
            "Run `tidemark sync --yes` with the settings file, which replaces them.",
        )
    }
}
