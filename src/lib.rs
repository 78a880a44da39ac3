//! Keeps Azure SQL tables equal to Dataverse and Dynamics 365 Finance and Operations.
//!
//! The crate is a program: its commands, settings and tables are the contract, and it has no
//! library interface. `docs/project/architecture.md` shows the way of the data through these modules.

mod batch;
mod cli;
mod commands;
mod destination;
mod error;
mod filter;
mod host;
mod runtime;
mod schema;
mod settings;
mod source;
mod stored_text;
mod sync;
mod table;
mod views;
mod words;

#[cfg(test)]
mod tests;

#[doc(hidden)]
pub use cli::main;
