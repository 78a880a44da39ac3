//! The command line.

mod args;
mod ask;
mod commands;
mod grid;
mod listings;
mod show;

pub use commands::main;
