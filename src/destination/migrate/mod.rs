//! Creates `_rep`, and takes an older format to the present one. No other folder knows an older format.

mod ddl;
mod install;
mod older_profiles;
mod older_states;
mod scan_marks;

pub use install::FORMAT;
pub use older_profiles::migrated_profile;
