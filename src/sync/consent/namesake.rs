//! Tells a local folder from another one of the same name, such as `prod/crm` from `test/crm`.
//!
//! A table knows its folder by the name alone, so that the folder may move. One that is still at its
//! remembered place has not moved.

use crate::error::{Kind, Result};
use crate::settings::Location;
use crate::sync::discovery::Discovery;

/// In words, if the source would be taken for another folder that the tables were loaded from.
pub fn mix_up(discovery: &Discovery) -> Option<String> {
    let profile = discovery.stored.profiles.of_source(&discovery.identity);
    let remembered = profile.ok()??.allowance().ok()?.source?;
    let (Some(Location::Folder(given)), Location::Folder(known)) =
        (&discovery.settings.source, remembered)
    else {
        return None;
    };
    let (given, known) = (given.canonicalize().ok()?, known.canonicalize().ok()?);
    (given != known).then(|| {
        format!(
            "the target was loaded from {}, and would take the rows of {} as if that were the same export",
            known.display(),
            given.display()
        )
    })
}

/// For a command that judges a table by its source, and asks for no consent.
pub fn check(discovery: &Discovery) -> Result<()> {
    let remedy = "Correct `source`. If it is a copy of the same export, first run `tidemark sync --yes` with it.";
    mix_up(discovery).map_or(Ok(()), |it| Err(Kind::OtherSource.error(it, remedy)))
}
