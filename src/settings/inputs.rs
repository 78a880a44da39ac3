//! Reads the settings: flags over environment variables over `tidemark.toml` or the remembered ones.

use std::path::PathBuf;

use super::destination::Destination;
use super::document::Document;
use super::entry::Entry;
use super::environment::variable;
use super::group;
use super::keys::{KEYS, OF_THE_CHOICE, OF_THE_PROCESS, Scope};
use super::layer::Layer;
use super::location::Location;
use super::mask::MaskKey;
use super::profile::Settings;
use super::remembered::{GivenBy, Remembered};
use super::selection::Selection;
use crate::error::{Error, Result};

const DEFAULT_FILE: &str = "tidemark.toml";

/// Where settings come from, beside the environment.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub config: Option<PathBuf>,
    pub flags: Vec<(&'static str, String)>,
    /// The custom handler has no default target, since a function's disk does not last.
    pub serving: bool,
}

impl Inputs {
    fn named_path(&self) -> Option<PathBuf> {
        let in_variable = || variable("TIDEMARK_CONFIG").map(PathBuf::from);
        self.config.clone().or_else(in_variable)
    }

    /// Where the settings file is looked for.
    pub fn path(&self) -> PathBuf {
        self.named_path().unwrap_or(DEFAULT_FILE.into())
    }

    /// The settings file in use and its text.
    pub fn file(&self) -> Result<Option<(PathBuf, String)>> {
        let path = self.path();
        if self.named_path().is_none() && !path.exists() {
            return Ok(None);
        }
        let text = std::fs::read_to_string(&path).map_err(|cause| {
            Error::settings(
                format!("cannot read {}: {cause}", path.display()),
                "Check the path, and save the file as UTF-8.",
            )
        })?;
        Ok(Some((path, text)))
    }

    /// Without a file, it gives what flags and variables alone say.
    pub fn load(&self) -> Result<Settings> {
        match self.file()? {
            Some((path, text)) => self.load_with(Document::parse(&path, &text)?, GivenBy::File),
            None => self.load_without_file(),
        }
    }

    pub fn load_without_file(&self) -> Result<Settings> {
        self.load_with(
            Document::default(),
            if self.serving {
                GivenBy::Serve
            } else {
                GivenBy::Command
            },
        )
    }

    fn load_with(&self, mut document: Document, given_by: GivenBy) -> Result<Settings> {
        document.top.0.extend(variables()?.0);
        let lasting = self.with_lasting_flags(document.clone())?;
        document.top.0.extend(self.flags_where(|_| true).0);
        self.assemble(&document, to_remember(lasting, given_by))
    }

    /// The remembered settings, with variables and flags on top.
    pub fn load_over(&self, remembered: &Remembered) -> Result<Settings> {
        let mut lasting = remembered.document()?;
        if self.gives("source") {
            lasting.top.0.remove("container");
        }
        let mut document = lasting.clone();
        document
            .top
            .0
            .retain(|key, _| !OF_THE_PROCESS.contains(key));
        document.top.0.extend(variables()?.0);
        document.top.0.extend(self.flags_where(|_| true).0);

        let mut variables = variables()?;
        add_tables(&mut lasting, variables.0.remove("tables"))?;
        lasting.top.0.extend(variables.0);
        let lasting = self.with_lasting_flags(lasting)?;

        let mut settings = self.assemble(&document, to_remember(lasting, remembered.given_by))?;
        for section in &mut settings.views {
            section.is_left_alone = !std::mem::take(&mut section.files).is_empty();
        }
        Ok(settings)
    }

    /// A flag holds for its command only, unless it says what may be copied, and from where.
    fn with_lasting_flags(&self, mut document: Document) -> Result<Document> {
        let is_lasting =
            |key| OF_THE_CHOICE.contains(&key) || ["source", "container", "schema"].contains(&key);
        let mut flags = self.flags_where(is_lasting);
        let tables = flags.0.remove("tables");
        document.top.0.extend(flags.0);
        add_tables(&mut document, tables)?;
        Ok(document)
    }

    fn flags_where(&self, is_wanted: impl Fn(&'static str) -> bool) -> Layer {
        let flags = self.flags.iter().filter(|(key, _)| is_wanted(key));
        let entry = |(key, value): &(&'static str, String)| {
            (*key, given(value, format!("--{}", key.replace('_', "-"))))
        };
        Layer(flags.map(entry).collect())
    }

    /// Whether a flag or a variable sets this key.
    pub fn gives(&self, key: &str) -> bool {
        let in_variable = variables().is_ok_and(|layer| layer.0.contains_key(key));
        in_variable || self.flags.iter().any(|(name, _)| *name == key)
    }

    /// The flags, checked, as a settings file would have them.
    pub fn flags_for_a_file(&self) -> Result<Vec<(&'static str, toml::Value)>> {
        self.load_without_file()?;
        let mut pairs = Vec::new();
        for (name, text) in &self.flags {
            let is_list = KEYS
                .iter()
                .any(|key| key.name == *name && key.value == "LIST");
            let value = if is_list {
                text.split(',').map(str::trim).collect::<Vec<_>>().into()
            } else {
                text.as_str().into()
            };
            pairs.push((*name, value));
        }
        Ok(pairs)
    }

    fn assemble(&self, document: &Document, written: Remembered) -> Result<Settings> {
        let top = &document.top;
        let target = match top.get("target", Entry::destination)? {
            Some(target) => target,
            None if self.serving => {
                return Err(Error::settings(
                    "no target is set",
                    "Set the app setting TIDEMARK_TARGET.",
                ));
            }
            None => Destination::Sqlite("tidemark.db".into()),
        };
        let number = |key, range, default| {
            Ok(top
                .get(key, |entry| entry.number(range))?
                .unwrap_or(default) as usize)
        };
        let settings = Settings {
            source: document.source()?,
            target,
            schema: top.get("schema", Entry::schema)?.unwrap_or("dbo".into()),
            tables: document.selection()?,
            identity: top.get("identity", Entry::choice)?.unwrap_or_default(),
            fan_out: top.get("fan_out", Entry::flag)?.unwrap_or_default(),
            // Dataverse allows one user 52 requests at a time, and each table makes one.
            parallel: number("parallel", 1..=32, 4)?,
            batch_rows: number("batch_rows", 1..=200_000, 20_000)?,
            time_budget: top.get("time_budget", Entry::duration)?,
            retention: document.retention()?,
            quarantine_limit: number("quarantine_limit", 0..=100_000, 1000)?,
            rules: document.rules()?,
            mask_key: MaskKey::from_environment(),
            written,
            views: document.views.clone(),
            families: document.families()?,
            groups: document.groups.clone(),
            after_sync: top.get("after_sync", Entry::statement)?,
        };
        for section in &settings.views {
            section.check_apart_from(&settings.schema)?;
        }
        group::check(&settings.groups, &settings.tables)?;
        Ok(settings)
    }
}

/// Fewer `tables` narrow one command, and the others are still the profile's. A profile without
/// the setting has every table already, unless its source is Dataverse.
fn add_tables(profile: &mut Document, tables: Option<Entry>) -> Result<()> {
    let mut all = profile.selection()?.included;
    let is_dataverse = matches!(profile.source(), Ok(Some(Location::Dataverse(_))));
    if let Some(mut tables) = tables.filter(|_| is_dataverse || !all.is_empty()) {
        all.extend(tables.tables()?);
        tables.value = Selection::new(&all).included.into();
        profile.top.0.insert("tables", tables);
    }
    Ok(())
}

fn given(value: &str, origin: String) -> Entry {
    Entry {
        value: value.into(),
        origin,
        base: PathBuf::new(),
    }
}

fn variables() -> Result<Layer> {
    let mut layer = Layer::default();
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if let Some((key, value)) = key_of_variable(&name)?.zip(variable(&name)) {
            layer.0.insert(key, given(&value, name));
        }
    }
    Ok(layer)
}

/// A local folder gets its whole path, since a later command may run anywhere.
fn to_remember(mut document: Document, given_by: GivenBy) -> Remembered {
    if let Ok(Some(Location::Folder(path))) = document.source()
        && let Ok(path) = std::path::absolute(path)
    {
        document
            .top
            .0
            .insert("source", given(&path.to_string_lossy(), String::new()));
    }
    Remembered {
        given_by,
        toml: document.without_secrets(),
    }
}

fn key_of_variable(name: &str) -> Result<Option<&'static str>> {
    let name = name.to_lowercase();
    let Some(given) = name.strip_prefix("tidemark_") else {
        return Ok(None);
    };
    let keys = || {
        KEYS.iter()
            .filter(|key| key.scope != Scope::Table)
            .map(|key| key.name)
    };
    if let Some(key) = keys().find(|key| *key == given) {
        return Ok(Some(key));
    }
    if KEYS.iter().any(|key| key.name == given) {
        let message = format!("{} is not a setting for all tables", name.to_uppercase());
        return Err(Error::settings(
            message,
            format!("Set `{given}` in a [table.x] section of {DEFAULT_FILE}."),
        ));
    }
    // Bindings and other programs share the prefix, so only a near miss is taken for a typo.
    match keys().find(|key| strsim::damerau_levenshtein(key, given) <= 2) {
        Some(key) => Err(Error::settings(
            format!("{} is not a setting", name.to_uppercase()),
            format!("Did you mean TIDEMARK_{}?", key.to_uppercase()),
        )),
        None => Ok(None),
    }
}
