//! Consent: no command removes what is stored, or copies what was hidden, unless the user agrees.

pub mod idle_masks;
pub mod namesake;
mod operator;
mod outdated;

pub mod preflight;
mod risks;

pub use idle_masks::IdleMask;
pub use operator::{Consent, Counting, Operator, Risk, needed};
pub use preflight::{Clearance, Preflight, Scope, Sources};
