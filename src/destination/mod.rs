//! The target database. It speaks of tables: look up these keys, commit this write plan.
//!
//! SQL text, dialects and round trips stay in here. Both kinds of database take the same plans,
//! and differ only in their `Dialect` and their `Connection`.

mod access;
mod commands;
mod connect;
mod connection;
mod counts;
pub mod feed;
mod group_run;
mod groups;
mod health;
pub mod labels;
mod lookup;
mod names;
pub mod objects;
mod own_views;
mod plan;
mod record;
mod redefine;
mod runs;
mod session;
mod setup;
mod slow_alteration;
pub mod sql;
mod sqlite;
mod sqlserver;
mod state;
mod stored;
mod tables;
mod views;

pub use connect::{column_type, connector, scratch};
pub use connection::{Access, Connector, conflict};
pub use counts::Tally;
pub use group_run::{GroupRun, UserStatement};
pub use groups::{WHOLE_PROFILE, complete_through, is_whole};
pub use health::{Health, Observed, Staleness, Status};
pub use lookup::{Entry, Found, KeySet, Lookup, Store, StoredVersion};
pub use names::{Place, check_table_name};
pub use plan::{Note, Route, RunEntry, ShadowEnd, Write, WritePlan};
pub use runs::RecentRun;
pub use session::Session;
pub use sql::Lacking;
pub use state::{
    Backfill, Companies, Completeness, FullRead, Gap, LoadProgress, Paging, Pass, Phase, Position,
    Scrub, ScrubPass, TableState,
};
pub use stored::Stored;
pub use tables::OpenTable;
pub use views::Extent;
#[cfg(test)]
pub use {
    connection::{Command, Connection, EachRow},
    state::Choice,
};
