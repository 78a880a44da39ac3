//! A profile: one source, one target schema and a choice of tables.

mod choices;
mod destination;
mod document;
mod entry;
mod environment;
mod families;
mod filter;
mod group;
mod inputs;
mod keys;
mod layer;
mod location;
mod mask;
#[cfg(test)]
mod mutations;
mod names;
mod pairs;
mod profile;
mod remembered;
mod rules;
mod secret;
mod selection;
mod sqlserver;
mod table;
mod unmatched;
mod view_files;
mod view_sections;
mod views;

pub use choices::{
    EmptyText, IdentityChoice, Mask, MisalignedRows, OnReexport, Staging, Strategy, Style,
};
pub use destination::Destination;
pub use document::holds_secret;
pub use environment::variable;
pub use filter::{CompanyColumn, Filter, named_company};
pub use group::Group;
pub use inputs::Inputs;
pub use keys::{KEYS, Key, Scope};
pub use location::{Container, Location, StorageSecret, is_loopback};
pub use mask::{HASH_LENGTH, MaskKey, MaskRule};
pub use names::{is_pattern, means, nearly_names};
pub use profile::Settings;
pub use remembered::{Allowance, GivenBy, Remembered};
pub use rules::TableRules;
pub use secret::Secret;
pub use selection::Selection;
pub use sqlserver::{Encryption, Login, SqlServer};
pub use table::TableSettings;
pub use view_files::ViewFile;
pub use views::ViewSettings;
