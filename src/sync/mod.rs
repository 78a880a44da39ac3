//! The engine. It works out from the cursors what is due, and carries it from source to target.
//!
//! `run` is the outline of one sync. `docs/project/architecture.md` follows a row through the folders.

pub mod apply;
pub mod check;
pub mod companies;
pub mod consent;
mod discovery;
mod engine;
mod groups;
mod heartbeats;
mod labels;
pub mod maintain;
mod orphans;
pub mod pace;
mod report;
mod resync;
mod run;
mod schedule;
mod silence;
mod table_settings;

pub use apply::{Merge, add_rows, decide_rows};
pub use companies::Gate;
pub use consent::{Consent, Counting, Operator, Preflight, Risk, Scope, Sources};
pub use discovery::Discovery;
pub use engine::Engine;
pub use groups::Hook;
pub use report::{Report, TableReport, add_faults, seconds_since};
pub use resync::{Comparison, Coverage, Page, Side};
pub use run::Run;
pub use schedule::{LOCK_WAIT, ReconnectingSession, again_on_conflict, change_table, retrying};
