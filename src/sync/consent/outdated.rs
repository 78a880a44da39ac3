//! Settings are remembered only once no table waits for consent to them. If they hide more than the
//! remembered ones, a command without a file must not go by those meanwhile.

use super::operator::{Concerns, Risk};
use super::risks;
use crate::destination::Profile;
use crate::schema::TableName;
use crate::sync::discovery::Discovery;

/// The remembered settings, newly marked, if they would copy something that this run's hide.
pub fn mark(discovery: &Discovery) -> Option<Profile> {
    let (settings, profiles) = (&discovery.settings, &discovery.stored.profiles);
    let mut profile = profiles.of_source(&discovery.identity).ok()??;
    let allowed = profile.allowance().ok()?;
    let would_show = |name: &TableName| {
        let (present, remembered) = (settings.rules.table(name), allowed.rules.table(name));
        if settings.tables.excludes(name) {
            return true;
        } else if !settings.tables.selects(name)
            || !present.is_restricted()
            || present == remembered
        {
            return false;
        }
        let shape = discovery.source.shape(name, &remembered);
        !shape.is_ok_and(|shape| {
            risks::exposures(name, (&present, &remembered), &allowed.rules, &shape).is_empty()
        })
    };
    let tables = discovery.source_tables.iter();
    let mut selected = tables.filter(|name| allowed.tables.selects(name));
    if profile.settings.is_outdated || !selected.any(would_show) {
        return None;
    }
    profile.settings.is_outdated = true;
    Some(profile)
}

/// What a command without a file must consent to while the mark stands. The mark is taken from this
/// run's snapshot and not from the settings, since `--watch` recalls its settings only once.
pub fn risk(discovery: &Discovery, remembered: &Profile) -> Option<Risk> {
    let what = "no settings file was read, and the remembered settings would copy what later ones hide. \
                Those are remembered once `tidemark sync` has run with them for all tables";
    (discovery.settings.is_recalled && remembered.settings.is_outdated).then(|| Risk {
        concerns: Concerns::NewTables,
        what: what.to_owned(),
    })
}
