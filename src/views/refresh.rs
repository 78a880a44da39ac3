//! Makes the views in the old shapes follow the tables, the settings and the files.

use std::collections::BTreeMap;

use super::survey::{Files, LastRefresh, Outlook, Survey, ViewScope};
use crate::destination::{Session, TargetSnapshot};
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::table::TableState;

/// What became of the views.
#[derive(Default)]
pub struct ViewOutcome {
    pub errors: BTreeMap<String, Error>,
    pub warnings: Vec<String>,
}

/// How the last refresh ended, if nothing that decides the views has changed since. It asks nothing of
/// the database. `newer` has the states that have moved since the snapshot.
pub fn last_outcome<'s>(
    settings: &Settings,
    stored: &'s TargetSnapshot,
    newer: impl Iterator<Item = &'s TableState>,
    labels: &str,
) -> Option<ViewOutcome> {
    let last = stored.metadata.cached(&LastRefresh::key(settings))?;
    let inputs =
        Files::read(settings).inputs(settings, stored.readable_states().chain(newer), labels);
    let errors = last
        .errors
        .iter()
        .map(|(name, it)| (name.clone(), it.error()));
    (last.inputs == inputs && last.outline == Some(stored.view_outline)).then(|| ViewOutcome {
        errors: errors.collect(),
        warnings: Vec::new(),
    })
}

/// Brings some views in line at once, as before a new column gets its first value. A view that
/// fails here must not stop a table, and the end of the run reports it.
pub fn follow(settings: &Settings, session: &Session, scope: ViewScope<'_>) -> Result<()> {
    if settings.views.is_empty() {
        return Ok(());
    }
    match refresh(settings, session, scope, &Outlook::default()) {
        Err(error) if error.is_transient() => Err(error),
        _ => Ok(()),
    }
}

pub fn refresh(
    settings: &Settings,
    session: &Session,
    scope: ViewScope<'_>,
    outlook: &Outlook,
) -> Result<ViewOutcome> {
    session.holding_views(|| {
        let mut survey = Survey::take(settings, session, scope, outlook)?;
        let changes = std::mem::take(&mut survey.comparison.changes);
        let refused = session.change_views(&changes, &survey.catalogue)?;
        let mut outcome = ViewOutcome::default();
        for view in &survey.wanted.views {
            if changes.iter().any(|change| change.name == view.name) {
                let warnings = view.warnings.iter();
                let named = warnings.map(|warning| format!("view {}: {warning}", view.name));
                outcome.warnings.extend(named);
            }
        }
        if !matches!(scope, ViewScope::All) {
            return Ok(outcome);
        }
        if !changes.is_empty() {
            let dropped = changes
                .iter()
                .filter(|it| it.body.is_none() && refused.iter().all(|(name, _)| *name != it.name));
            outcome.warnings.extend(dropped.map(|it| {
                format!(
                    "view {} is dropped, as the settings no longer have it. It comes back with its section and its table",
                    it.name
                )
            }));
            outcome.warnings.extend(survey.warnings());
            survey.compare(session)?;
            // What other settings last found may no longer hold, and they may come back.
            session.delete_metadata(LastRefresh::PREFIX)?;
        }
        outcome.errors = survey.errors();
        let left = &survey.comparison;
        // SQLite has no lock for the views, so another run may have made the same change first.
        for (name, error) in refused {
            if left.changes.iter().any(|change| change.name == name) {
                outcome.errors.insert(name.to_string(), error);
            }
        }

        let last_refresh = LastRefresh {
            inputs: survey.inputs,
            outline: survey.is_final().then_some(survey.catalogue.outline),
            errors: outcome
                .errors
                .iter()
                .map(|(name, it)| (name.clone(), it.clone().into()))
                .collect(),
        };
        if !changes.is_empty() || survey.last_refresh.as_ref() != Some(&last_refresh) {
            session.save(&[LastRefresh::key(settings).row(&last_refresh)])?;
        }
        Ok(outcome)
    })
}
