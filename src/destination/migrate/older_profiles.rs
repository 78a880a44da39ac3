//! Format 2 remembered every flag of a command without a file, though no later command went by them.
//! Now later commands do, so the migration keeps only the keys that say what is read and what is hidden.

use crate::destination::Statement;
use crate::destination::session::Session;
use crate::destination::store::{Profile, Profiles};
use crate::error::Result;
use crate::settings::GivenBy;

const KEPT: [&str; 5] = [
    "source",
    "container",
    "schema",
    "companies",
    "exclude_tables",
];

/// A profile that a `_rep` of this format has stored, as the present format has it.
pub fn migrated_profile(format: i64, mut profile: Profile) -> Profile {
    let settings = &mut profile.settings;
    if format < super::FORMAT
        && settings.given_by == GivenBy::Command
        && let Ok(mut keys) = settings.toml.parse::<toml::Table>()
    {
        keys.retain(|key, _| KEPT.contains(&key));
        settings.toml = keys.to_string();
    }
    profile
}

impl Session {
    /// Stores every schema's profiles as they are read. One that cannot be read stays as it is.
    pub(super) fn saves_of_older_profiles(&self) -> Result<Vec<Statement>> {
        let mut saves = Vec::new();
        for (schema, profiles) in Profiles::of_target(self)? {
            for profile in profiles.readable() {
                saves.extend(profile.saving(self.dialect, &schema));
            }
        }
        Ok(saves)
    }
}
