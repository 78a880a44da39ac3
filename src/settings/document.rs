//! A profile's settings as they were written, before they are read as values.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use toml::{Table, Value};

use super::entry::Entry;
use super::families::Families;
use super::group::{self, Group};
use super::keys::{KEYS, Scope};
use super::layer::Layer;
use super::mask::MaskRule;
use super::rules::{Section, TableRules};
use super::selection::Selection;
use super::view_sections;
use super::views::ViewSettings;
use crate::error::{Error, Result};
use crate::schema::TableName;

#[derive(Clone, Default)]
pub struct Document {
    pub top: Layer,
    /// By the name or pattern, in lower case.
    sections: BTreeMap<String, Layer>,
    masks: Vec<MaskRule>,
    pub groups: Vec<Group>,
    pub views: Vec<ViewSettings>,
    /// The sections of those two, as they were written.
    written: Table,
}

impl Document {
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let file = path.display().to_string();
        let table: toml::Table = text.parse().map_err(|cause: toml::de::Error| {
            // The parser's own report quotes the line, which may hold a password.
            let line = 1 + text
                .bytes()
                .take(cause.span().map_or(0, |span| span.start))
                .filter(|b| *b == b'\n')
                .count();
            let remedy =
                "Correct it. Text goes in straight quotes, and a Windows path in single ones.";
            Error::settings(format!("{file}, line {line}: {}", cause.message()), remedy)
        })?;

        let base = path.parent().unwrap_or(Path::new(""));
        let (mut document, mut top) = (Self::default(), Vec::new());
        for (key, value) in table {
            match key.to_lowercase().as_str() {
                "table" => document.add_sections(value, &file, base)?,
                "mask" => document.add_masks(value, &file)?,
                kind @ ("group" | "views") if document.written.contains_key(kind) => {
                    let message = format!("{file}: `{kind}` is there in two spellings");
                    return Err(Error::settings(
                        message,
                        "Write it in lower case each time.",
                    ));
                }
                "group" => {
                    document.written.insert("group".into(), value.clone());
                    document.groups = group::parse(named_sections("group", value, &file)?, &file)?;
                }
                "views" => {
                    document.written.insert("views".into(), value.clone());
                    document.views =
                        view_sections::parse(named_sections("views", value, &file)?, &file, base)?;
                }
                _ => top.push((key, value)),
            }
        }
        document.top = Layer::new(top, Scope::Profile, &file, base)?;
        Ok(document)
    }

    fn add_sections(&mut self, sections: Value, file: &str, base: &Path) -> Result<()> {
        for (name, section) in named_sections("table", sections, file)? {
            let place = format!("{file}, [table.{name}]");
            let layer = Layer::new(section, Scope::Table, &place, base)?;
            if self
                .sections
                .insert(name.trim().to_lowercase(), layer)
                .is_some()
            {
                let message = format!("{place} is there twice");
                return Err(Error::settings(message, "Join the two sections."));
            }
        }
        Ok(())
    }

    fn add_masks(&mut self, section: Value, file: &str) -> Result<()> {
        let Value::Table(section) = section else {
            let remedy = "Write [mask], and below it lines such as \"*email*\" = \"hash\".";
            return Err(Error::settings(
                format!("{file}: `mask` must be a section"),
                remedy,
            ));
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
        let entry = Entry {
            value,
            origin: format!("{file}, [mask], `{name}`"),
            base: Default::default(),
        };
        let rule = entry.choice().and_then(|mask| MaskRule::new(name, mask));
        let rule = rule.map_err(|mut error| {
            if KEYS.iter().any(|key| key.name.eq_ignore_ascii_case(name)) {
                error.remedy = "Move this setting above the first section.".into();
            }
            error.at(&entry.origin)
        })?;
        if self
            .masks
            .iter()
            .any(|other| other.to_string() == rule.to_string())
        {
            let message = format!("{} is there twice", entry.origin);
            return Err(Error::settings(message, "Remove one."));
        }
        self.masks.push(rule);
        Ok(())
    }

    pub fn selection(&self) -> Result<Selection> {
        let tables = self.top.get("tables", Entry::tables)?.unwrap_or_default();
        let excluded = self
            .top
            .get("exclude_tables", Entry::list)?
            .unwrap_or_default();
        Ok(Selection::new(&tables).without(&excluded))
    }

    pub fn rules(&self) -> Result<TableRules> {
        let mut sections = Vec::new();
        for (name, layer) in &self.sections {
            sections.push(Section {
                name: name.clone(),
                keys: layer.0.keys().copied().collect(),
                values: layer.table_settings()?,
            });
        }
        let rules = TableRules::new(self.top.table_settings()?, sections, self.masks.clone());
        Ok(TableRules {
            shared: self
                .top
                .get("shared_tables", Entry::list)?
                .unwrap_or_default(),
            has_companies: self.top.0.contains_key("companies"),
            ..rules
        })
    }

    pub fn retention(&self) -> Result<Duration> {
        let days = self
            .top
            .get("retention_days", |entry| entry.number(1..=36_500))?;
        Ok(Duration::from_secs(86_400 * days.unwrap_or(90) as u64))
    }

    pub fn families(&self) -> Result<Families> {
        let mut families = Families::default();
        for (root, layer) in &self.sections {
            let descendants = layer.get("derived", Entry::list)?.unwrap_or_default();
            families.add(&TableName::new(root), descendants);
        }
        Ok(families)
    }

    /// As a settings file that says the same, without the target and without any value that has a secret.
    pub fn without_secrets(&self) -> String {
        let mut all = self.top.as_toml();
        all.remove("target");
        all.extend(self.written.clone());
        remove_secrets(&mut all);
        let section = |(name, layer): (&String, &Layer)| (name.clone(), layer.as_toml().into());
        let mask = |rule: &MaskRule| (rule.to_string(), rule.mask.to_string().into());
        for (name, section) in [
            ("mask", self.masks.iter().map(mask).collect::<Table>()),
            ("table", self.sections.iter().map(section).collect()),
        ] {
            if !section.is_empty() {
                all.insert(name.to_owned(), section.into());
            }
        }
        all.to_string()
    }
}

fn remove_secrets(table: &mut Table) {
    table.retain(|_, value| {
        if let Value::Table(section) = value {
            remove_secrets(section);
        }
        !value.as_str().is_some_and(holds_secret)
    });
}

/// The sections `[kind.NAME]`, each with its name.
fn named_sections(kind: &str, value: Value, file: &str) -> Result<Vec<(String, Table)>> {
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
    let Value::Table(sections) = value else {
        return Err(not_sections());
    };
    let section = |(name, value)| match value {
        Value::Table(section) => Ok((name, section)),
        _ => Err(not_sections()),
    };
    sections.into_iter().map(section).collect()
}

/// Whether a settings file, comments included, has a key, a SAS or a password in it.
pub fn holds_secret(text: &str) -> bool {
    let values = text
        .parse::<toml::Table>()
        .map(|table| table.to_string())
        .unwrap_or_default();
    let text: String = format!("{text}{values}")
        .to_lowercase()
        .split_whitespace()
        .collect();
    ["accountkey=", "sig=", "password=", "pwd=", "mask_key="]
        .iter()
        .any(|marker| text.contains(marker))
}
