//! The engine. It works out from the cursors what is due, and carries it from source to target.
//!
//! ```text
//! look ─> next_step ─> read ─> look up ─> decide ─> commit, if the state is unchanged
//! ```

mod advance;
pub mod after_sync;
pub mod batches;
mod chores;
pub mod companies;
pub mod consent;
pub mod define;
pub mod differences;
mod engine;
mod full_read;
mod full_read_steps;
pub mod gate;
mod group_turn;
mod groups;
pub mod hidden;
pub mod idle_masks;
mod job;
mod keys_seen;
mod labels;
pub mod lifecycle;
mod look;
pub mod merge;
mod notes;
mod parents;
mod passage;
pub mod preflight;
pub mod profile;
pub mod protection;
mod reload;
mod report;
mod retry;
pub mod risks;
mod run;
mod scheduler;
pub mod scrub;
mod shadow_versions;
mod together;
mod turn;
pub mod view_survey;
pub mod views;
mod worker;

pub use engine::Engine;
pub use look::Look;
pub use reload::{Reload, reload};
pub use report::{Report, TableReport, seconds_since};
pub use retry::again_on_conflict;
pub use run::Run;
