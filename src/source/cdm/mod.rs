//! The files that all Synapse Link exports share: CSV, `model.json` and labels.

mod csv;
mod json;
pub mod label_files;
mod model;
mod repeats;

pub use csv::{CsvFile, FileOffset, new_parser};
pub use model::{
    Entity, Export, MODEL, Model, Models, OWN_MODELS, OwnModel, SpareBuffers, export_failed,
    no_model,
};
