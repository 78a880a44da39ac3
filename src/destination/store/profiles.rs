//! The settings that the target remembers, one profile for each schema and source.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::metadata::MetadataKey;
use crate::destination::migrate::migrated_profile;
use crate::destination::session::Session;
use crate::destination::{Dialect, Statement};
use crate::error::Result;
use crate::settings::{Allowance, Remembered};
use crate::stored_text::to_json;

const PREFIX: &str = "settings ";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// See `Location::identity`.
    pub source: String,
    #[serde(flatten)]
    pub settings: Remembered,
}

impl Profile {
    fn key(source: &str) -> MetadataKey<Self> {
        MetadataKey::new(format!("{PREFIX}{:x}", xxh3_64(source.as_bytes())))
    }

    /// These settings guard what is hidden, so a row that cannot be read is an error.
    fn read(content: &str) -> Result<Self> {
        let damaged = |_| Remembered::unreadable("their row of `_rep.marks` is damaged");
        let profile: Self = serde_json::from_str(content).map_err(damaged)?;
        profile.settings.allowance()?;
        Ok(profile)
    }

    pub fn save(&self, session: &Session) -> Result<()> {
        session.save(&[Self::key(&self.source).row(self)])
    }

    /// For a transaction that spans schemas.
    pub fn saving(&self, dialect: Dialect, schema: &str) -> [Statement; 2] {
        dialect.save_mark(schema, &Self::key(&self.source).name, &to_json(self))
    }

    pub fn allowance(&self) -> Result<Allowance> {
        self.settings.allowance()
    }
}

/// The profiles of one schema, by the name of their row.
#[derive(Clone, Default)]
pub struct Profiles(BTreeMap<String, Result<Profile>>);

impl Profiles {
    /// Takes in a row of `_rep.marks`, if it is a profile's.
    pub(super) fn add(&mut self, format: i64, name: &str, content: &str) {
        if name.starts_with(PREFIX) {
            let profile = Profile::read(content).map(|it| migrated_profile(format, it));
            self.0.insert(name.to_owned(), profile);
        }
    }

    /// Those of every schema, by the schema's name in lower case.
    pub fn of_target(session: &Session) -> Result<BTreeMap<String, Self>> {
        let mut all = BTreeMap::<_, Self>::new();
        if let Some(format) = session.format()? {
            let query = session.dialect.marks_of_all_schemas(PREFIX);
            for [schema, name, content] in
                session.rows(query, |row| [0, 1, 2].map(|at| row[at].to_string()))?
            {
                all.entry(schema).or_default().add(format, &name, &content);
            }
        }
        Ok(all)
    }

    pub fn of_source(&self, source: &str) -> Result<Option<Profile>> {
        self.0.get(&Profile::key(source).name).cloned().transpose()
    }

    pub fn readable(&self) -> impl Iterator<Item = &Profile> {
        self.0.values().flatten()
    }

    pub fn named(&self, name: &str) -> Option<Profile> {
        self.readable()
            .find(|it| it.settings.profile.as_deref() == Some(name))
            .cloned()
    }

    pub fn all(&self) -> Result<Vec<Profile>> {
        self.0.values().cloned().collect()
    }
}
