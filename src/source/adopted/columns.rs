//! Which old column fills which of the export's, and what the old loader did to its values.

use super::database::spellings;
use crate::destination::{Dialect, OldColumn};
use crate::error::{Kind, Result};
use crate::schema::{
    Column, HEAD, ID, IS_DELETE, SourceSchema, Structure, Time, Type, VERSION, Value, is_head,
    position, same_name, stored_name,
};
use crate::settings::{HASH_LENGTH, Mask, TableSettings};
use crate::table::TableState;

/// The head and `IsDelete` come first in every row.
pub const HEAD_CELLS: usize = HEAD.len() + 1;

/// What gives an old value the export's spelling again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Respelling {
    None,
    /// An export has an empty cell where a text is NULL.
    BlankText,
    /// The shortest number that gives this `real`, so that 0.1 does not become 0.10000000149.
    Real,
    /// FastTrack stores 1900-01-01 for NULL.
    NoDate,
}

impl Respelling {
    pub fn apply(self, value: Value<'_>) -> Value<'_> {
        match (self, value) {
            (Self::BlankText, Value::Null) => Value::Text(""),
            (Self::Real, Value::Float(number)) => {
                Value::Float((number as f32).to_string().parse().unwrap_or(number))
            }
            (Self::NoDate, _) if value.time() == Some(Time::NO_DATE) => Value::Null,
            _ => value,
        }
    }
}

pub struct Mapping {
    /// The export's columns, after the head.
    pub shape: SourceSchema,
    /// For each of those, the SQL that reads it. None where it is not read.
    pub cells: Vec<Option<String>>,
    pub respellings: Vec<Respelling>,
    /// The places of the cells that are to be hashed, unless the old table is Tidemark's.
    pub hashed: Vec<usize>,
    /// The columns that the table stores and the old one lacks.
    pub missing: Vec<String>,
    /// What else the old loader has lost for good, in words.
    pub losses: Vec<String>,
}

/// What the new table is to be.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub export: &'a SourceSchema,
    pub settings: &'a TableSettings,
    pub structure: &'a Structure,
}

impl Wanted<'_> {
    pub fn stores(&self, name: &str) -> bool {
        keeps_values(self.settings, self.structure, name)
    }
}

impl Mapping {
    /// `own` is the old table's state, if it is one of Tidemark's.
    pub fn new(
        dialect: Dialect,
        wanted: Wanted<'_>,
        old: &[OldColumn],
        own: Option<&TableState>,
    ) -> Result<Self> {
        let Wanted {
            export,
            settings,
            structure,
        } = wanted;
        let find = |name: &str| {
            let names = spellings(name, |it| position(&export.columns, it).is_some());
            names
                .map(|it| {
                    if own.is_some() {
                        stored_name(it)
                    } else {
                        it.to_owned()
                    }
                })
                .find_map(|name| old.iter().find(|it| same_name(&it.name, &name)))
        };
        if let Some(name) = [ID, VERSION].into_iter().find(|name| find(name).is_none()) {
            return Err(Kind::Schema.error(
                format!("the old table has no column `{name}`, so its rows cannot be ranked against the export's"),
                "Check `--from-schema` and `--prefix`.",
            ));
        }
        let is_of_export = position(&export.columns, "IsDeleted").is_some();
        if own.is_none() && !is_of_export && find("IsDeleted").is_some() {
            return Err(Kind::Schema.error(
                "the old table has a column `IsDeleted` that the export lacks, so its deleted rows may pass for live",
                format!("Adopt a view without that column, in which `{IS_DELETE}` is 1 for deleted rows."),
            ));
        }
        // Only FastTrack stores guids as text.
        let is_fasttrack =
            own.is_none() && find(ID).is_some_and(|it| it.type_name.contains("char"));
        let head = Column::list(&[&HEAD[..], &[(IS_DELETE, Type::Bool)]].concat());
        let rest = export
            .columns
            .iter()
            .filter(|it| !is_head(&it.name))
            .cloned();
        let shape = SourceSchema {
            columns: head.into_iter().chain(rest).collect(),
            key: export.key.clone(),
        };
        let (mut cells, mut respellings, mut missing, mut reals) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for column in &shape.columns {
            let (name, is_head) = (&column.name, is_head(&column.name));
            let is_needed = is_head
                || wanted.stores(name)
                || settings.filter.reads(name)
                || (settings.reads(name) && !settings.selects(name));
            let found = find(name).filter(|_| {
                is_needed
                    && (is_head
                        || own.is_none_or(|it| {
                            it.structure()
                                .is_some_and(|own| keeps_values(&it.settings, own, name))
                        }))
            });
            if found.is_none() && is_needed && !is_head && !same_name(name, &structure.key) {
                missing.push(name.clone());
            }
            cells.push(found.map(|it| cell(dialect, it)).transpose()?);
            let is_real = own.is_none() && found.is_some_and(|it| it.type_name == "real");
            reals.extend(is_real.then_some(&**name));
            respellings.push(match column.kind {
                _ if found.is_none() || own.is_some() => Respelling::None,
                _ if is_real && dialect == Dialect::SqlServer => Respelling::Real,
                Type::Text(_) => Respelling::BlankText,
                // In F&O that date is what the export itself writes.
                Type::Time if is_fasttrack && (is_head || !structure.fno) => Respelling::NoDate,
                _ => Respelling::None,
            });
        }
        let mut losses = Vec::new();
        if !reals.is_empty() {
            losses.push(format!(
                "the old table has `{}` as `real`, so adopted values have only 7 digits",
                reals.join("`, `")
            ));
        }
        if is_fasttrack {
            let dates = if structure.fno {
                "stays"
            } else {
                "is taken for NULL"
            };
            losses.push(format!("the old table has '' and 1900-01-01 where the export had NULL, and may have cut long texts. '' counts as an empty cell, and 1900-01-01 {dates}"));
        }
        let is_hashed = |at: &usize| {
            let form = stored_form(settings, structure, &shape.columns[*at].name);
            own.is_none() && form == Some(Mask::Hash)
        };
        Ok(Self {
            hashed: (0..cells.len()).filter(is_hashed).collect(),
            shape,

            cells,
            respellings,
            missing,
            losses,
        })
    }

    /// The hash of a hash would join with nothing, and no check could tell.
    pub fn check_in_clear(&self, cells: &[Value<'_>]) -> Result<()> {
        let is_hash =
            |text: &str| text.len() == HASH_LENGTH && text.bytes().all(|it| it.is_ascii_hexdigit());
        let has_hash = |at: &&usize| matches!(cells[**at], Value::Text(text) if is_hash(text));
        let Some(at) = self.hashed.iter().find(has_hash) else {
            return Ok(());
        };
        Err(Kind::Schema.error(
            format!("the old column `{}` holds hashes already, which its mask would hash again", self.shape.columns[*at].name),
            "Adopt the table from a backup that has its `_rep` too, or adopt a view without that column.",
        ))
    }
}

/// Whether a table holds the column's values, in clear or hashed.
fn keeps_values(settings: &TableSettings, structure: &Structure, name: &str) -> bool {
    (settings.selects(name) || structure.identifies_rows(name))
        && stored_form(settings, structure, name).is_some_and(|form| form != Mask::Null)
}

/// None if the table has no such column.
fn stored_form(settings: &TableSettings, structure: &Structure, name: &str) -> Option<Mask> {
    let at = position(&structure.columns, &stored_name(name))?;
    Some(settings.stored_form(structure, &structure.columns[at]))
}

fn cell(dialect: Dialect, column: &OldColumn) -> Result<String> {
    let OldColumn {
        name,
        type_name,
        is_masked,
    } = column;
    if *is_masked {
        return Err(Kind::Access.error(
            format!("the old column `{name}` has a dynamic data mask, which this login would get in place of its values"),
            "Grant it UNMASK, or add the column to `exclude_columns`.",
        ));
    }
    dialect.old_cell(column).ok_or_else(|| {
        Kind::Schema.error(
            format!("the old column `{name}` has the type {type_name}, which cannot be read"),
            "Add it to `exclude_columns`, or adopt a view that converts it.",
        )
    })
}
