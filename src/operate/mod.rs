//! What an operator does beside syncing. Each job gives data, and `cli` and `host` show it.

pub mod changes;
pub mod doctor;
pub mod erase;
pub mod every_profile;
pub mod forget;
pub mod groups;
mod kept;
pub mod load;
pub mod page;
pub mod plan;
pub mod profile;
pub mod quarantine;
pub mod recall;
pub mod status;
pub mod tables;
pub mod verify;
pub mod views;
