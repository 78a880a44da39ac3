//! The one list of the objects that a table wants, and its comparison with the catalogue.
//!
//! `sync`, `plan`, `doctor` and `status` all go by this comparison. It is pure.

mod alteration;
mod catalogue;
mod compare;
mod indexes;
mod parts;
mod stamp;
mod views;

pub use alteration::{Alteration, LabeledView};
pub use catalogue::{Catalogue, Existing, ExistingColumn, INDEX_PREFIX};
pub use compare::{
    Comparison, IfGone, Wanted, check_whole, compare, create_shadow, create_shadow_versions,
    drop_made,
};
pub use parts::{Role, helpers, is_bulk_loadable, lacks_any, names};
pub use stamp::Stamp;
pub use views::{ViewCatalogue, ViewChange, ViewComparer, ViewComparison, needs};
