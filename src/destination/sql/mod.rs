//! All SQL text, as pure functions of a `Dialect`. Names are always quoted, and values are parameters.
//!
//! T-SQL keeps to what both SQL Server and Babelfish run: no MERGE, no CREATE OR ALTER, and one
//! column per ALTER TABLE. `tests/snapshots/tsql.sql` holds every kind of statement.

mod access;
mod catalogue;
mod counts;
mod define;
mod dialect;
mod feed;
mod format;
mod groups;
mod history;
mod inserts;
mod keyed;
mod labels;
mod merge;
pub mod rep;
pub mod request;
mod runs;
pub mod sqlite;
mod statement;
mod states;
mod views;

pub use access::Securable;
pub use catalogue::Detail;
pub use counts::Lacking;
pub use define::Redefinition;
pub use dialect::Dialect;
pub use groups::user_statement;
pub use history::{Numbering, VersionsOf};
pub use inserts::inserts;
pub use statement::{Statement, is_plain_in_json, json_of_rows};
pub use views::Grant;
