//! Reads a settings file, or the remembered settings, which have the same form.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::layer::Layer;
use super::options::{
    GroupOptions, Key, SelectionOptions, TableOptions, ViewOptions, all_keys, has_key,
    top_level_keys,
};
use super::profiles::{self, ProfileSections};
use super::value::RawValue;
use crate::error::{Error, Result, suggestion};
use crate::schema::TableName;
use crate::settings::after_sync::is_secret_url;
use crate::settings::families::Families;
use crate::settings::mask::KEY_VARIABLE;
use crate::settings::rules::Section;
use crate::settings::{Group, MaskRule, Selection, TableRules, ViewSettings, holds_secret};

#[derive(Default)]
pub struct Document {
    /// The keys above the first section. They stay raw, since flags and variables may override them.
    pub top: Layer,
    /// The keys of the chosen `[profile.NAME]` section.
    pub own: Layer,
    /// By the table's name or pattern, in lower case.
    tables: BTreeMap<String, Section>,
    pub families: Families,
    masks: Vec<MaskRule>,
    pub groups: Vec<Group>,
    pub views: Vec<ViewSettings>,
    /// All sections, as the target remembers them.
    remembered: Table,
    /// The file's folder.
    base: PathBuf,
}

impl Document {
    /// A file with profiles must be asked for one.
    pub fn parse(path: &Path, text: &str, profile: Option<&str>) -> Result<Self> {
        let (mut shared, mut sections) = Self::split(path, text)?;
        let (file, base) = (
            path.display().to_string(),
            path.parent().unwrap_or(Path::new("")),
        );
        if profile.is_none() && sections.is_empty() {
            return Self::from_toml(shared, &file, base);
        }
        let name = profile.unwrap_or_default();
        let Some(own) = sections.remove(name) else {
            return Err(profiles::unknown(name, sections.keys().map(String::as_str)));
        };
        let is_section = |(key, _): &(String, Value)| SECTIONS.contains(&&*key.to_lowercase());
        let (own_sections, keys): (Table, Table) = own.into_iter().partition(is_section);
        profiles::lay_over(own_sections, &mut shared);
        Ok(Self {
            own: top_level(keys, &format!("{file}, [profile.{name}]"), base)?,
            ..Self::from_toml(shared, &file, base)?
        })
    }

    /// What holds for every profile, and the profiles' sections.
    pub fn split(path: &Path, text: &str) -> Result<(Table, ProfileSections)> {
        let file = path.display().to_string();
        let mut table = text.parse().map_err(|cause: toml::de::Error| {
            // The parser's own report is not shown: it quotes the line, which may hold a password.
            let before = text.bytes().take(cause.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|byte| *byte == b'\n').count();
            let remedy =
                "Correct it. Text goes in straight quotes, and a Windows path in single ones.";
            Error::settings(format!("{file}, line {line}: {}", cause.message()), remedy)
        })?;
        let sections = profiles::take(&mut table, &file)?;
        Ok((table, sections))
    }

    fn from_toml(table: Table, file: &str, base: &Path) -> Result<Self> {
        let (mut document, mut top) = (Self::default(), Table::new());
        document.base = base.into();
        for (key, value) in table {
            match key.to_lowercase().as_str() {
                "mask" => document.add_masks(value, file)?,
                "table" => document.add_sections("table", value, file, Self::add_table)?,
                "group" => document.add_sections("group", value, file, Self::add_group)?,
                "views" => document.add_sections("views", value, file, Self::add_views)?,
                _ => drop(top.insert(key, value)),
            }
        }
        document.top = top_level(top, file, base)?;
        Ok(document)
    }

    /// Calls `add` with the name, the keys and the place of each section `[kind.NAME]`.
    fn add_sections(
        &mut self,
        kind: &str,
        sections: Value,
        file: &str,
        add: fn(&mut Self, &str, Table, &str) -> Result<()>,
    ) -> Result<()> {
        // Groups and views are remembered as they were written; `add_table` remembers each table.
        if kind != "table" {
            if self.remembered.contains_key(kind) {
                let message = format!("{file}: `{kind}` is there in two spellings");
                let remedy = "Write it in lower case each time.";
                return Err(Error::settings(message, remedy));
            }
            let written = without_secrets(sections.as_table().cloned().unwrap_or_default());
            self.remembered.insert(kind.into(), written.into());
        }
        let not_sections = || match kind {
            "table" => Error::settings(
                format!("{file}: `table` must be sections such as [table.account]"),
                "Did you mean `tables`?",
            ),
            _ => Error::settings(
                format!("{file}: `{kind}` must be sections with a name"),
                format!("Write [{kind}.NAME], and its settings below it."),
            ),
        };
        for (name, section) in sections.as_table().ok_or_else(not_sections)? {
            let section = section.as_table().ok_or_else(not_sections)?.clone();
            add(self, name, section, &format!("{file}, [{kind}.{name}]"))?;
        }
        Ok(())
    }

    fn add_table(&mut self, name: &str, section: Table, place: &str) -> Result<()> {
        let (name, keys) = (name.trim().to_lowercase(), TableOptions::KEYS);
        let remedy = |key: &str| misplaced(key, has_key(keys, key), ABOVE_SECTIONS);
        let layer = Layer::from_toml(section, keys, (place, &self.base), remedy)?;
        check_once(place, self.tables.contains_key(&name))?;
        let options = TableOptions::read(&layer)?;
        let derived = options.derived.iter().flatten();
        self.families.add(&TableName::new(&name), derived);
        self.remember("table", &name, layer.to_toml().into());
        let section = Section::new(&name, layer.0.into_keys().collect(), options);
        self.tables.insert(name, section);
        Ok(())
    }

    fn add_group(&mut self, name: &str, section: Table, place: &str) -> Result<()> {
        let name = name.trim().to_lowercase();
        let refuse = |message, remedy| Error::settings(message, remedy).at(place);
        if !(1..=128).contains(&name.encode_utf16().count()) {
            let remedy = "Give 1 to 128 characters.";
            return Err(refuse("the name cannot be used", remedy));
        }
        let options = GroupOptions::read(&self.section(section, GroupOptions::KEYS, place)?)?;
        let no_tables = || refuse("it has no `tables`", "Name the tables that move together.");
        let tables = Selection::new(&options.tables.ok_or_else(no_tables)?);
        check_once(place, self.groups.iter().any(|other| other.name == name))?;
        self.groups.push(Group {
            name,
            tables,
            after_sync: options.after_sync,
        });
        Ok(())
    }

    fn add_views(&mut self, name: &str, section: Table, place: &str) -> Result<()> {
        let schema = TableName::new(RawValue::new(name, place, "").read(RawValue::schema)?);
        let options = ViewOptions::read(&self.section(section, ViewOptions::KEYS, place)?)?;
        let no_style = Error::settings("it has no `style`", "Give synapse-link, active or axdb.");
        let style = options.style.ok_or(no_style.at(place))?;
        check_once(place, self.views.iter().any(|other| other.schema == schema))?;
        self.views.push(ViewSettings {
            schema,
            style,
            tables: Selection::new(&options.tables.unwrap_or_default()),
            files: options.files.unwrap_or_default(),
            base: self.base.clone(),
            is_left_alone: false,
        });
        Ok(())
    }

    /// Reads a section that has so few keys that an error can list them all.
    fn section(&self, section: Table, keys: &'static [Key], place: &str) -> Result<Layer> {
        Layer::from_toml(section, keys, (place, &self.base), |name| {
            let near = suggestion(name, keys.iter().map(|key| key.name));
            let mut names: Vec<_> = keys.iter().map(|key| format!("`{}`", key.name)).collect();
            let (last, others) = (names.pop().unwrap_or_default(), names.join(", "));
            format!("{near}This section takes {others} and {last}, each once.")
        })
    }

    fn add_masks(&mut self, section: Value, file: &str) -> Result<()> {
        let Value::Table(section) = section else {
            let message = format!("{file}: `mask` must be a section");
            let remedy = "Write [mask], and below it lines such as \"*email*\" = \"hash\".";
            return Err(Error::settings(message, remedy));
        };
        for (name, value) in section {
            match value {
                // Without quotes around it, TOML takes `contact.email` for a section and a key.
                Value::Table(columns) => {
                    for (column, value) in columns {
                        self.add_mask(&format!("{name}.{column}"), value, file)?;
                    }
                }
                value => self.add_mask(&name, value, file)?,
            }
        }
        self.masks.sort();
        Ok(())
    }

    fn add_mask(&mut self, name: &str, value: Value, file: &str) -> Result<()> {
        let raw = RawValue::new(value, format!("{file}, [mask], `{name}`"), "");
        let rule = raw.read(|raw| MaskRule::new(name, raw.choice()?));
        let rule = rule.map_err(|mut error| {
            if has_key(all_keys(), &name.to_ascii_lowercase()) {
                error.remedy = "Move this setting above the first section.".into();
            }
            error
        })?;
        if !self.remember("mask", &rule.to_string(), rule.mask.to_string().into()) {
            let message = format!("{} is there twice", raw.place);
            return Err(Error::settings(message, "Remove one."));
        }
        self.masks.push(rule);
        Ok(())
    }

    /// Adds `kind.name` to the remembered sections. Returns whether it is new.
    fn remember(&mut self, kind: &str, name: &str, value: Value) -> bool {
        let all = self.remembered.entry(kind).or_insert(Table::new().into());
        all.as_table_mut()
            .is_some_and(|all| all.insert(name.into(), value).is_none())
    }

    /// The rules of these sections, with the defaults that `top` gives.
    pub fn rules(&self, top: &Layer) -> Result<TableRules> {
        let shared = SelectionOptions::read(top)?.shared_tables;
        Ok(TableRules::new(
            TableOptions::read(top)?,
            self.tables.values().cloned().collect(),
            self.masks.clone(),
            shared.unwrap_or_default(),
        ))
    }

    /// A settings file of `top` and these sections, without the target and without secrets.
    pub fn to_remember(&self, top: Layer) -> String {
        let mut all = without_secrets(top.only(|key| key != "target").to_toml());
        all.extend(self.remembered.clone());
        all.to_string()
    }
}

fn top_level(keys: Table, place: &str, base: &Path) -> Result<Layer> {
    let remedy = |name: &str| misplaced(name, has_key(top_level_keys(), name), INTO_SECTION);
    Layer::from_toml(keys, top_level_keys(), (place, base), remedy)
}

const SECTIONS: [&str; 4] = ["mask", "table", "group", "views"];
const INTO_SECTION: &str = "Move it into a [table.x] section.";
const ABOVE_SECTIONS: &str = "Move it above the first [table.x] section.";

/// The remedy for a key that the top level or a `[table.x]` section has refused.
fn misplaced(name: &str, belongs_here: bool, move_it: &str) -> String {
    if belongs_here {
        "It is there twice; remove one.".into()
    } else if has_key(all_keys(), name) {
        move_it.into()
    } else if name == "mask_key" {
        format!("The key is never in a file. Set the variable {KEY_VARIABLE}.")
    } else {
        let near = suggestion(name, all_keys().map(|key| key.name));
        format!("{near}docs/reference/settings.md lists all settings.")
    }
}

fn check_once(place: &str, is_repeated: bool) -> Result<()> {
    if is_repeated {
        let message = format!("{place} is there twice");
        return Err(Error::settings(message, "Join the two sections."));
    }
    Ok(())
}

fn without_secrets(mut table: Table) -> Table {
    table.retain(|key, value| {
        if let Value::Table(section) = value {
            *section = without_secrets(std::mem::take(section));
        }
        !value.as_str().is_some_and(holds_secret) && !is_secret_url(key, value)
    });
    table
}
