//! The truth about a table: its records, and everything that was ever done to them.

use std::collections::{BTreeMap, BTreeSet};

pub type Key = u64;
/// Few keys, so that changes meet. Key 0 is never deleted, as an empty table exports no file.
pub const KEYS: Key = 5;

/// A record never changes its company. All companies share those of `dat`.
pub fn company_of(key: Key) -> &'static str {
    match key {
        1 | 3 => "usmf",
        2 | 4 => "DEMF",
        _ => "dat",
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    /// Goes back with a restore, and is then given out again.
    pub version: i64,
    /// Only ever grows. It is the row's content, so a stored row tells which change it came from.
    pub serial: u32,
}

impl Row {
    pub fn name(self) -> String {
        format!("n{}", self.serial)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Filter {
    /// A `where` keeps out the rows whose serial ends in one of these.
    pub digits: &'static [u32],
    /// The one company in `companies`.
    pub company: Option<&'static str>,
}

impl Filter {
    pub const NONE: Self = Self {
        digits: &[],
        company: None,
    };
    /// The second is narrower than the first, and the third neither narrower nor wider.
    pub const DIGITS: [&'static [u32]; 3] = [&[3, 7], &[3, 7, 4, 8], &[1, 5, 7]];
    pub const COMPANIES: [&'static str; 2] = ["usmf", "demf"];

    pub fn passes(self, key: Key, row: &Row) -> bool {
        !self.digits.contains(&(row.serial % 10)) && self.keeps_company_of(key)
    }

    fn keeps_company_of(self, key: Key) -> bool {
        let own = company_of(key);
        let is_kept = |company: &str| own == "dat" || own.eq_ignore_ascii_case(company);
        self.company.is_none_or(is_kept)
    }
}

pub type Rows = BTreeMap<Key, Row>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Upsert(Key, Row),
    /// With the version that the export gives it, if any.
    Delete(Key, Option<i64>),
}

impl Change {
    pub fn key(self) -> Key {
        match self {
            Self::Upsert(key, _) | Self::Delete(key, _) => key,
        }
    }
}

/// A table as it stands. A restore brings back an earlier one.
#[derive(Clone, Default)]
pub struct Records {
    pub rows: Rows,
    /// The last row of each deleted key.
    pub deleted: Rows,
    pub last_version: i64,
    /// The changes since the table was last exported that may be delivered again.
    pub repeatable: Vec<Change>,
}

#[derive(Clone, Copy, Debug)]
pub struct Fact {
    pub serial: u32,
    pub change: Change,
    /// The second at which it was finished. None until then, and if the export never tells of it.
    pub finished: Option<i64>,
}

/// What the world has done to a table that may keep it from being `ok`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Purge,
    Restore,
    ExportAgain,
    /// An operator gave `--from` a folder at which the newest export does not begin.
    WrongFolder,
    OtherSource,
}

/// What no restore undoes.
#[derive(Default)]
pub struct Ledger {
    pub facts: Vec<Fact>,
    /// Each change as it was delivered, repeats too, with its Sink time.
    pub deliveries: Vec<(Change, i64)>,
    /// The keys for which the source has returned to an earlier state.
    pub went_back: BTreeSet<Key>,
    pub repeated: BTreeSet<Key>,
    pub causes: BTreeSet<Cause>,
    /// Whether an operator has run `reload --force`.
    pub forced: bool,
    pub erase_begun: BTreeSet<Key>,
    pub erased: BTreeSet<Key>,
    /// The filters that commands have started with.
    pub filters: BTreeSet<Filter>,
    /// The settings with which commands have had consent.
    pub agreed: Vec<Agreed>,
    pub bad_rows: u64,
}

/// What of a command's settings may remove something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Agreed {
    pub filter: Filter,
    pub removes_rows: bool,
    pub masked: bool,
    pub hides_company: bool,
}

impl Ledger {
    pub fn facts_of(&self, key: Key) -> impl Iterator<Item = &Fact> {
        let facts = self.facts.iter();
        facts.filter(move |fact| fact.change.key() == key)
    }

    pub fn may_be_filtered(&self, key: Key, row: &Row) -> bool {
        self.filters.iter().any(|filter| !filter.passes(key, row))
    }

    pub fn may_be_of_other_company(&self, key: Key) -> bool {
        !self.filters.iter().all(|it| it.keeps_company_of(key))
    }

    /// Whether the change with this serial, or a later one, has deleted the key or failed a filter.
    pub fn is_deleted_from(&self, key: Key, serial: u32) -> bool {
        let mut later = self.facts_of(key).filter(|fact| fact.serial >= serial);
        later.any(|fact| match &fact.change {
            Change::Delete(..) => true,
            Change::Upsert(_, row) => self.may_be_filtered(key, row),
        })
    }

    /// Whether a read may have lacked the table's start.
    pub fn lacks_start(&self) -> bool {
        self.causes.contains(&Cause::Purge) || self.causes.contains(&Cause::WrongFolder)
    }
}
