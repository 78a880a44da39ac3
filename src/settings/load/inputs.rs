//! Reads the settings: flags over environment variables over `tidemark.toml` or the remembered ones.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::document::Document;
use super::environment::{check_variables_of, variable, variables, variables_of};
use super::layer::Layer;
use super::options::{
    CheckOptions, ProcessOptions, RetentionOptions, SelectionOptions, SourceOptions, SyncOptions,
    TargetOptions, has_key, top_level_keys,
};
use super::profiles;
use super::remembered::{GivenBy, Remembered};
use super::value::RawValue;
use crate::error::{Error, Result};
use crate::settings::{Destination, Location, MaskKey, Selection, Settings, group};

const DEFAULT_FILE: &str = "tidemark.toml";

/// Where settings come from, beside the environment.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub config: Option<PathBuf>,
    pub flags: Vec<(&'static str, String)>,
    /// The one profile that is meant, in lower case.
    pub profile: Option<String>,
    /// The Functions host has no default target, since a function's disk does not last.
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

    /// The inputs of each profile of the file, whichever is meant. None for a file without profiles.
    pub fn profiles(&self) -> Result<Vec<Self>> {
        let Some((path, text)) = self.file()? else {
            return Ok(Vec::new());
        };
        let names = Vec::from_iter(Document::split(&path, &text)?.1.into_keys());
        if !names.is_empty() {
            check_variables_of(&names)?;
        }
        self.check_flags_suit(names.len())?;
        Ok(names
            .into_iter()
            .map(|name| self.of_profile(Some(name)))
            .collect())
    }

    /// Where one profile is meant, the flags that say what to read are not for the others.
    pub fn of_profile(&self, name: Option<String>) -> Self {
        let mut inputs = self.clone();
        if self.profile.is_some() && self.profile != name {
            inputs
                .flags
                .retain(|(key, _)| has_key(TargetOptions::KEYS, key));
        }
        Self {
            profile: name,
            ..inputs
        }
    }

    pub fn check_flags_suit(&self, profiles: usize) -> Result<()> {
        let is_for_one = |key: &&str| has_key(SourceOptions::KEYS, key) || *key == "tables";
        match self.flags.iter().map(|(key, _)| *key).find(is_for_one) {
            Some(key) if profiles > 1 && self.profile.is_none() => Err(Error::settings(
                format!("--{key} cannot hold for several profiles"),
                "Say which with --profile. To act on some tables only, name them as arguments.",
            )),
            _ => Ok(()),
        }
    }

    /// Flags over variables over the file, if there is a file.
    pub fn load(&self) -> Result<Settings> {
        match self.file()? {
            Some((path, text)) => self.load_with(
                Document::parse(&path, &text, self.profile.as_deref())?,
                GivenBy::File,
            ),
            None => self.load_without_file(),
        }
    }

    /// For a command that needs only the target: those of the profile that is meant, or of the first.
    pub fn load_any(&self) -> Result<Settings> {
        let profiles = self.profiles()?;
        profiles
            .first()
            .filter(|_| self.profile.is_none())
            .unwrap_or(self)
            .load()
    }

    /// The settings in this text alone, whatever the flags and variables say.
    pub fn load_alone(path: &Path, text: &str) -> Result<Settings> {
        let (inputs, document) = (Self::default(), Document::parse(path, text, None)?);
        let top = document.top.clone();
        let written = inputs.to_remember(&document, top.clone(), GivenBy::File)?;
        inputs.assemble(document, &top, written)
    }

    pub fn load_without_file(&self) -> Result<Settings> {
        let given_by = if self.serving {
            GivenBy::Serve
        } else {
            GivenBy::Command
        };
        self.load_with(Document::default(), given_by)
    }

    fn load_with(&self, document: Document, given_by: GivenBy) -> Result<Settings> {
        let for_all = variables()?.over(document.top.clone());
        let mut own = variables_of(self.profile.as_deref())?.over(document.own.clone());
        if let Some((own, shared)) = own
            .0
            .get_mut("exclude_tables")
            .zip(for_all.0.get("exclude_tables"))
        {
            own.value = profiles::both_lists(shared.value.clone(), own.value.clone());
        }
        let top = own.over(for_all);
        let written = self.to_remember(&document, top.clone(), given_by)?;
        self.assemble(document, &self.flag_layer().over(top), written)
    }

    /// Flags over variables over the remembered settings.
    pub fn load_over(&self, remembered: &Remembered) -> Result<Settings> {
        let mut document = remembered.document()?;
        if self.gives("source") {
            document.top.0.remove("container");
        }
        let variables = variables_of(remembered.profile.as_deref())?.over(variables()?);
        let stored = document.top.clone();
        let tables = variables.clone().only(|key| key == "tables");
        let others = variables.clone().only(|key| key != "tables");
        let lasting = others.over(adding_tables(tables, stored.clone())?);
        let written = Remembered {
            profile: remembered.profile.clone(),
            beside: remembered.beside.clone(),

            ..self.to_remember(&document, lasting, remembered.given_by)?
        };

        let inherited = stored.only(|key| !has_key(ProcessOptions::KEYS, key));
        let top = self.flag_layer().over(variables).over(inherited);
        for section in &mut document.views {
            section.is_left_alone = !std::mem::take(&mut section.files).is_empty();
        }
        Ok(Settings {
            is_recalled: true,
            ..self.assemble(document, &top, written)?
        })
    }

    /// What the target is to remember: `top`, with the lasting flags over it.
    fn to_remember(
        &self,
        document: &Document,
        top: Layer,
        given_by: GivenBy,
    ) -> Result<Remembered> {
        let mut top = adding_tables(self.flag_layer().only(is_lasting), top)?;
        // A local folder is remembered by its real path, since a later command may run anywhere, and a link may change.
        if let Ok(Some(Location::Folder(path))) = SourceOptions::location(&top)
            && let Ok(path) = path.canonicalize().or_else(|_| std::path::absolute(path))
        {
            let absolute = RawValue::new(&*path.to_string_lossy(), "", "");
            top.0.insert("source", absolute);
        }
        let toml = document.to_remember(top);
        Ok(Remembered {
            given_by,
            profile: self.profile.clone(),
            beside: Vec::new(),
            is_outdated: false,

            toml,
        })
    }

    fn flag_layer(&self) -> Layer {
        let pair = |(key, text): &(&'static str, String)| {
            let flag = format!("--{}", key.replace('_', "-"));
            (*key, RawValue::new(text.as_str(), flag, ""))
        };
        Layer(self.flags.iter().map(pair).collect())
    }

    /// Whether a flag or a variable sets this key.
    pub fn gives(&self, key: &str) -> bool {
        let given = self.flag_layer().over(variables().unwrap_or_default());
        given.0.contains_key(key)
    }

    /// The flags, checked, as a settings file would have them.
    pub fn flags_for_a_file(&self) -> Result<Vec<(&'static str, toml::Value)>> {
        self.load_without_file()?;
        let pair = |(name, text): &(&'static str, String)| {
            if top_level_keys().any(|key| key.name == *name && key.value == "LIST") {
                (*name, Vec::from_iter(text.split(',').map(str::trim)).into())
            } else {
                (*name, text.as_str().into())
            }
        };
        Ok(self.flags.iter().map(pair).collect())
    }

    fn assemble(&self, document: Document, top: &Layer, written: Remembered) -> Result<Settings> {
        let TargetOptions { target, schema } = TargetOptions::read(top)?;
        if target.is_none() && self.serving {
            let remedy = "Set the app setting TIDEMARK_TARGET.";
            return Err(Error::settings("no target is set", remedy));
        }
        let source = SourceOptions::location(top)?;
        let (process, sync) = (ProcessOptions::read(top)?, SyncOptions::read(top)?);
        let checks = CheckOptions::read(top)?;
        let settings = Settings {
            source,
            application: checks.application,
            check_every: checks
                .check_every
                .unwrap_or(Some(Duration::from_secs(7 * 86_400))),
            request_budget: checks.request_budget.unwrap_or(10_000) as u64,
            target: target.unwrap_or(Destination::Sqlite("tidemark.db".into())),
            schema: schema.unwrap_or("dbo".into()),
            tables: SelectionOptions::selection(top)?,
            identity: process.identity.unwrap_or_default(),
            fan_out: process.fan_out.unwrap_or_default(),
            parallel: process.parallel.unwrap_or(4),
            batch_rows: process.batch_rows.unwrap_or(20_000),
            time_budget: process.time_budget,
            retention: RetentionOptions::retention(top)?,
            quarantine_limit: sync.quarantine_limit.unwrap_or(1000),
            after_sync: sync.after_sync,
            rules: document.rules(top)?,
            mask_key: MaskKey::from_environment(),
            written,
            views: document.views,
            families: document.families,
            groups: document.groups,
            neighbours: Vec::new(),
            has_broken_neighbour: false,
            is_recalled: false,
        };
        for section in &settings.views {
            section.check_apart_from(&settings.schema)?;
        }
        group::check(&settings.groups, &settings.tables)?;
        Ok(settings)
    }
}

/// A flag holds for its command only, unless it says what may be copied, from where or to where.
fn is_lasting(key: &str) -> bool {
    has_key(SourceOptions::KEYS, key)
        || has_key(TargetOptions::KEYS, key)
        || has_key(SelectionOptions::KEYS, key)
        || key == "companies"
        || key == "application"
}

/// `upper` over `lower`, except that `upper` only adds to the `tables` of `lower`: a shorter list
/// narrows one command, not the profile. A profile without `tables` has every table already, unless
/// its source is Dataverse.
fn adding_tables(mut upper: Layer, lower: Layer) -> Result<Layer> {
    let added = upper.0.remove("tables");
    let mut top = upper.over(lower);
    let mut all = SelectionOptions::selection(&top)?.included;
    let source = SourceOptions::location(&top);
    let is_dataverse = matches!(source, Ok(Some(Location::Dataverse(_))));
    if let Some(mut added) = added.filter(|_| is_dataverse || !all.is_empty()) {
        all.extend(added.tables()?);
        added.value = Selection::new(&all).included.into();
        top.0.insert("tables", added);
    }
    Ok(top)
}
