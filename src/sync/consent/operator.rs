//! Who is there to consent, what they are asked, and what they have allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::error::{Error, Result};
use crate::schema::TableName;

/// Who is there to consent.
#[derive(Clone, Copy, Default)]
pub enum Operator<'a> {
    /// The Functions host. The tables concerned stop, and the others go on.
    #[default]
    Absent,
    /// Is shown the risks, and fails with the command's refusal unless the user agrees.
    Asked(&'a dyn Fn(&[Risk]) -> Result<()>),
    /// `--yes`.
    Agrees,
}

/// One thing that a command would remove or show.
#[derive(Clone, Debug, PartialEq)]
pub struct Risk {
    pub concerns: Concerns,
    pub what: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Concerns {
    Table(TableName),
    /// Every table that is not stored yet.
    NewTables,
    /// What all tables share.
    Profile,
}

impl Risk {
    pub fn of(table: &TableName, what: String) -> Self {
        Self {
            concerns: Concerns::Table(table.clone()),
            what,
        }
    }

    pub fn table(&self) -> Option<&TableName> {
        match &self.concerns {
            Concerns::Table(name) => Some(name),
            Concerns::NewTables | Concerns::Profile => None,
        }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(table) = self.table() {
            write!(f, "table {table}: ")?;
        }
        f.write_str(&self.what)
    }
}

/// What one run has been allowed.
#[derive(Clone, Default)]
pub struct Consent {
    /// None without `--yes`. Otherwise the tables that the command names, where an empty list means all.
    pub yes_for: Option<Vec<TableName>>,

    /// Those whose risks the user has seen and agreed to.
    pub tables: BTreeSet<TableName>,
    /// Those that the run must leave as they are, each with why.
    pub refused: BTreeMap<TableName, Error>,
    pub counting: Counting,
}

/// Whether a change is judged by what it would remove. That reads the whole table, which the
/// Functions host has no time for, so there the kind of change decides.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Counting {
    #[default]
    Off,
    On,
}

impl Consent {
    pub fn covers(&self, table: &TableName) -> bool {
        self.has_yes(table) || self.tables.contains(table)
    }

    /// Whether `--yes` also answers what has yet to be asked of this table. It does not for one that is
    /// in the run only as a table of the same group.
    pub fn has_yes(&self, table: &TableName) -> bool {
        let named = self.yes_for.as_ref();
        named.is_some_and(|named| named.is_empty() || named.contains(table))
    }
}

/// The error of a table that waits for consent to these risks.
pub fn needed(risks: &[String]) -> Error {
    Error::settings(
        format!("consent is needed: {}", risks.join("; ")),
        "If that is meant, run `tidemark sync --yes` with the same settings. If not, put the earlier \
         ones back: `tidemark settings` prints them.",
    )
}
