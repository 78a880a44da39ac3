//! Reads the `[views.NAME]` sections.

use std::path::Path;

use toml::Value;

use super::entry::{Entry, expected};
use super::selection::Selection;
use super::view_files::FilePattern;
use super::views::ViewSettings;
use crate::error::{Error, Result, suggestion};
use crate::schema::TableName;

const KEYS: [&str; 3] = ["style", "tables", "files"];

pub(super) fn parse(
    sections: Vec<(String, toml::Table)>,
    file: &str,
    base: &Path,
) -> Result<Vec<ViewSettings>> {
    let mut all: Vec<ViewSettings> = Vec::new();
    for (name, section) in sections {
        let place = format!("{file}, [views.{name}]");
        let parsed = section_of(name, section, base).map_err(|error| error.at(&place))?;
        if all.iter().any(|other| other.schema == parsed.schema) {
            let message = format!("{place} is there twice");
            return Err(Error::settings(message, "Join the two sections."));
        }
        all.push(parsed);
    }
    Ok(all)
}

fn section_of(name: String, section: toml::Table, base: &Path) -> Result<ViewSettings> {
    let entry = |value, origin| Entry {
        value,
        origin,
        base: base.into(),
    };
    let schema = entry(name.into(), String::new()).schema()?;
    let (mut style, mut tables, mut files) = (None, None, None);
    for (given, value) in section {
        let entry = entry(value, format!("`{given}`"));
        let at = |error: Error| error.at(&entry.origin);
        match given.trim().to_lowercase().as_str() {
            "style" if style.is_none() => style = Some(entry.choice().map_err(at)?),
            "tables" if tables.is_none() => tables = Some(entry.names().map_err(at)?),
            "files" if files.is_none() => files = Some(patterns(&entry.value).map_err(at)?),
            key => {
                return Err(Error::settings(
                    format!("`{given}` is not a setting here"),
                    format!(
                        "{}This section takes `style`, `tables` and `files`, each once.",
                        suggestion(key, KEYS)
                    ),
                ));
            }
        }
    }
    let no_style = || Error::settings("it has no `style`", "Give synapse-link, active or axdb.");
    Ok(ViewSettings {
        schema: TableName::new(schema),
        style: style.ok_or_else(no_style)?,
        tables: Selection::new(&tables.unwrap_or_default()),
        files: files.unwrap_or_default(),
        base: base.into(),
        is_left_alone: false,
    })
}

/// Paths keep their case, and may have commas.
fn patterns(value: &Value) -> Result<Vec<FilePattern>> {
    let items = match value {
        Value::Array(items) => &items[..],
        one => std::slice::from_ref(one),
    };
    let pattern = |item: &Value| match item.as_str() {
        Some(text) => FilePattern::parse(text),
        None => Err(expected("files such as \"views/*.sql\", or a list of them")),
    };
    items.iter().map(pattern).collect()
}
