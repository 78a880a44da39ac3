//! The settings of one place: the top of the file with the environment and the flags, or one section.

use std::collections::BTreeMap;
use std::path::Path;

use toml::Value;

use super::entry::Entry;
use super::keys::{KEYS, Scope};
use super::mask::KEY_VARIABLE;
use super::table::TableSettings;
use crate::error::{Error, Result, suggestion};

#[derive(Clone, Default)]
pub struct Layer(pub BTreeMap<&'static str, Entry>);

impl Layer {
    pub fn new(
        pairs: impl IntoIterator<Item = (String, Value)>,
        scope: Scope,
        place: &str,
        base: &Path,
    ) -> Result<Self> {
        let mut layer = Self::default();
        for (given, value) in pairs {
            let name = given.trim().to_lowercase().replace('-', "_");
            let remedy = match KEYS.iter().find(|key| key.name == name) {
                Some(key) if layer.0.contains_key(key.name) => {
                    "It is there twice; remove one.".into()
                }
                Some(key) if key.scope == scope || key.scope == Scope::Both => {
                    layer.0.insert(
                        key.name,
                        Entry {
                            value,
                            origin: format!("{place}, `{given}`"),
                            base: base.into(),
                        },
                    );
                    continue;
                }
                Some(_) if scope == Scope::Table => {
                    "Move it above the first [table.x] section.".into()
                }
                Some(_) => "Move it into a [table.x] section.".into(),
                None if name == "mask_key" => {
                    format!("The key is never in a file. Set the variable {KEY_VARIABLE}.")
                }
                None => format!(
                    "{}docs/settings.md lists all settings.",
                    suggestion(&name, KEYS.iter().map(|key| key.name))
                ),
            };
            return Err(Error::settings(
                format!("{place}: `{given}` is not a setting here"),
                remedy,
            ));
        }
        Ok(layer)
    }

    pub fn get<T>(&self, key: &str, read: impl FnOnce(&Entry) -> Result<T>) -> Result<Option<T>> {
        self.0
            .get(key)
            .map(|entry| read(entry).map_err(|error| error.at(&entry.origin)))
            .transpose()
    }

    /// The defaults, with what this layer sets.
    pub fn table_settings(&self) -> Result<TableSettings> {
        let mut settings = TableSettings::default();
        for (key, entry) in &self.0 {
            set(&mut settings, key, entry).map_err(|error| error.at(&entry.origin))?;
        }
        Ok(settings)
    }

    pub fn as_toml(&self) -> toml::Table {
        let pair = |(key, entry): (&&str, &Entry)| ((*key).to_owned(), entry.value.clone());
        self.0.iter().map(pair).collect()
    }
}

/// `TableSettings::take` has the same keys.
fn set(settings: &mut TableSettings, key: &str, entry: &Entry) -> Result<()> {
    match key {
        "columns" => settings.columns = Some(entry.columns()?),
        "exclude_columns" => settings.exclude_columns = entry.columns()?,
        "types" => settings.types = entry.types()?,
        "companies" => settings.filter.companies = entry.companies()?,
        "where" => settings.filter.condition = Some(entry.condition()?),
        "company_column" => settings.filter.company_column = Some(entry.text()?.parse()?),
        "indexes" => settings.indexes = entry.indexes()?,
        "delete_mode" => settings.delete_mode = entry.choice()?,
        "empty_text" => settings.empty_text = entry.choice()?,
        "misaligned_rows" => settings.misaligned_rows = entry.choice()?,
        "staging" => settings.staging = entry.choice()?,
        "strategy" => settings.strategy = Some(entry.choice()?),
        "watermark" => settings.watermark = Some(entry.text()?),
        "overlap" => settings.overlap = Some(entry.duration()?),
        "every" => settings.every = entry.duration()?,
        "history" => settings.history = entry.flag()?,
        "labels" => settings.labels = entry.flag()?,
        "language" => {
            settings.fallback_languages = entry.languages()?;
            settings.language = Some(settings.fallback_languages.remove(0));
        }
        "on_reexport" => settings.on_reexport = Some(entry.choice()?),
        "max_lag" => settings.max_lag = Some(entry.duration()?),
        _ => {}
    }
    Ok(())
}
