//! Before a command writes anything: compares its settings with the remembered ones, and with those
//! that each table was last given.

use std::time::Duration;

use super::operator::{Concerns, Consent, Counting, Operator, Risk};
use super::{namesake, outdated, risks};
use crate::destination::{Profile, Profiles, Session};
use crate::error::{Error, Kind, Result};
use crate::schema::TableName;
use crate::settings::{Allowance, GivenBy, Location, Settings};
use crate::sync::consent;
use crate::sync::discovery::Discovery;
use crate::table::{Presence, TableDefinition, other_source};
use crate::words::counted;

/// So many tables' columns are read in one request.
const INSPECTED_AT_ONCE: usize = 100;

/// Which tables a command works on.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// Empty for every table.
    pub only: &'a [TableName],
    pub sources: Sources,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sources {
    #[default]
    Own,
    /// `reload` also takes tables that came from another source.
    Any,
}

impl Scope<'_> {
    fn has(&self, table: &TableName) -> bool {
        self.only.is_empty() || self.only.contains(table)
    }
}

pub struct Preflight<'p> {
    discovery: &'p Discovery,
    session: &'p Session,
    scope: Scope<'p>,
    /// What needs consent before the command may begin.
    pub risks: Vec<Risk>,
    /// What some tables wait for already. Without consent the command goes on with the others.
    pub standing: Vec<Risk>,
    /// The settings are not the remembered ones.
    is_new: bool,
    /// The settings would hide less of, or remove something from, a table outside the command's scope.
    must_not_be_remembered: bool,
    /// The longer of the new and the remembered `retention_days`.
    retention: Duration,
}

/// What a command goes on with.
pub struct Clearance {
    /// The settings to remember, if the target is yet to.
    pub profile: Option<Profile>,
    /// The target remembers these settings, so they also hold for tables that the run does not serve.
    pub is_accepted: bool,
    pub retention: Duration,
    /// What the user has just agreed to.
    pub agreed: Vec<Risk>,
    pub warnings: Vec<String>,
    pub faults: Vec<Error>,
}

/// Gives the discovery its consent, or fails with the refusal. It must have all selected tables.
/// `named` are the command's own tables, to which the scope adds the others of their groups.
pub fn clear(
    discovery: &mut Discovery,
    session: &Session,
    scope: Scope<'_>,
    named: &[TableName],

    operator: Operator<'_>,
) -> Result<Clearance> {
    let counting = match operator {
        Operator::Absent => Counting::Off,
        Operator::Asked(_) | Operator::Agrees => Counting::On,
    };
    let mut found = Preflight::of(discovery, session, scope, counting)?;
    let settings = &discovery.settings;
    let mut consent = Consent {
        counting,
        ..Consent::default()
    };
    let mut clearance = Clearance {
        profile: None,
        is_accepted: !found.must_not_be_remembered,
        retention: settings.retention,
        agreed: Vec::new(),
        warnings: Vec::new(),
        faults: Vec::new(),
    };
    // Nobody is asked about a table that is only of the same group. It stops, as it would in the app.
    let is_unasked = |risk: &mut Risk| {
        !named.is_empty() && risk.table().is_some_and(|table| !named.contains(table))
    };
    found.standing.retain_mut(|risk| !is_unasked(risk));
    let has_operator = !matches!(operator, Operator::Absent);
    let refused = Vec::from_iter(
        found
            .risks
            .extract_if(.., |risk| !has_operator || is_unasked(risk)),
    );
    if !refused.is_empty() {
        clearance.is_accepted = false;
        clearance.retention = found.retention;
        clearance.faults = refuse_tables(discovery, &refused, &mut consent);
    }
    match operator {
        Operator::Agrees => {
            consent.yes_for = Some(named.to_vec());

            let accepted = |risk| format!("with consent: {risk}");
            clearance.warnings = found.risks.iter().map(accepted).collect();
            clearance.agreed = [&found.risks[..], &found.standing].concat();
        }
        Operator::Asked(_) if found.risks.is_empty() && found.standing.is_empty() => {}
        Operator::Asked(ask) => {
            let all = [&found.risks[..], &found.standing].concat();
            match ask(&all) {
                Ok(()) => {
                    consent
                        .tables
                        .extend(all.iter().filter_map(Risk::table).cloned());
                    clearance.agreed = all;
                }
                Err(_) if found.risks.is_empty() => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Operator::Absent => {}
    }
    if found.is_new && clearance.is_accepted {
        let (source, settings) = (discovery.identity.to_owned(), settings.written.clone());
        clearance.profile = Some(Profile { source, settings });
    } else if found.is_new {
        clearance.profile = outdated::mark(discovery);
    }

    discovery.consent = consent;
    Ok(clearance)
}

/// Returns the faults that are no table's own.
pub fn refuse_tables(discovery: &Discovery, risks: &[Risk], consent: &mut Consent) -> Vec<Error> {
    for name in discovery.tables.iter().map(|table| &table.name) {
        let is_its = |risk: &&Risk| match &risk.concerns {
            Concerns::Table(table) => table == name,
            Concerns::NewTables => !discovery.is_made(name),
            Concerns::Profile => false,
        };
        let own = Vec::from_iter(risks.iter().filter(is_its).map(|it| it.what.clone()));
        if !own.is_empty() {
            consent.refused.insert(name.clone(), consent::needed(&own));
        }
    }
    let shared = risks.iter().filter(|risk| risk.table().is_none());
    shared
        .map(|risk| consent::needed(std::slice::from_ref(&risk.what)))
        .collect()
}

impl<'p> Preflight<'p> {
    /// While no setting has changed, this asks nothing of the source or the database.
    pub fn of(
        discovery: &'p Discovery,
        session: &'p Session,
        scope: Scope<'p>,
        counting: Counting,
    ) -> Result<Self> {
        let settings = &discovery.settings;
        let profiles = &discovery.stored.profiles;
        // A profile that is given another source still has to answer for what it hid.
        let remembered = profiles
            .of_source(&discovery.identity)
            .map(|own| own.or_else(|| profiles.named(settings.profile()?)));
        let mut found = Self {
            discovery,
            session,
            scope,
            risks: Vec::new(),
            standing: standing_risks(discovery, scope),
            is_new: discovery.has_new_settings(),
            must_not_be_remembered: false,
            retention: settings.retention,
        };
        match remembered {
            Ok(Some(profile)) => {
                let allowed = profile.allowance()?;
                if found.is_new {
                    found.must_not_be_remembered = speaks_for_a_part(settings, &profile)?;
                    found.compare_choice(&allowed);
                    found.compare_folder();
                    found.risks.extend(outdated::risk(discovery, &profile));
                }
                found.compare_retention(&allowed)?;
            }
            Ok(None) if settings.written.given_by == GivenBy::File => {}
            Ok(None) => found
                .risks
                .extend(unknown_source(discovery, session, profiles)?),
            Err(unreadable) => found.risks.push(Risk {
                concerns: Concerns::NewTables,
                what: format!("{}, so it is not known what they hid", unreadable.message),
            }),
        }

        found.compare_stored_tables(counting)?;

        Ok(found)
    }

    fn add(&mut self, table: &TableName, risks: Vec<String>) {
        if self.scope.has(table) {
            self.risks
                .extend(risks.into_iter().map(|what| Risk::of(table, what)));
        } else {
            self.must_not_be_remembered |= !risks.is_empty();
        }
    }

    /// Which tables are copied, and what of those that are not stored yet.
    fn compare_choice(&mut self, allowed: &Allowance) {
        let (discovery, settings) = (self.discovery, &self.discovery.settings);
        let named: Vec<_> = settings.tables.named().collect();
        for table in discovery
            .tables
            .iter()
            .filter(|it| it.presence != Presence::Gone)
        {
            let (name, mut risks) = (&table.name, Vec::new());
            let is_made = discovery.is_made(name);
            if allowed.tables.excludes(name) && !named.contains(name) {
                risks.push("it is no longer in `exclude_tables`, so it would be copied".to_owned());
            } else if !allowed.tables.includes(name) && settings.tables.is_everything() && !is_made
            {
                risks.push("`tables` is left out, so it would be copied".to_owned());
            }
            let (old, new) = (allowed.rules.table(name), settings.rules.table(name));
            if !is_made && old.is_restricted() && old != new {
                match discovery.source.shape(name, &new) {
                    Ok(shape) => risks.extend(risks::exposures(
                        name,
                        (&old, &new),
                        &settings.rules,
                        &shape,
                    )),
                    // The table cannot be copied now, and must be compared when it can.
                    Err(_) => self.must_not_be_remembered |= table.fault.is_none(),
                }
            }
            self.add(name, risks);
        }
    }

    fn compare_folder(&mut self) {
        let discovery = self.discovery;
        let Some(mix_up) = namesake::mix_up(discovery) else {
            return;
        };
        let states = discovery.stored.readable_states();
        let own =
            Vec::from_iter(states.filter(|it| it.is_made() && it.is_from(&discovery.identity)));
        for state in &own {
            self.add(&state.name, vec![mix_up.clone()]);
        }
        // A new table would be loaded from this folder, and then go on with the other one.
        let new = discovery.tables.iter().map(|table| &table.name);
        for name in new.filter(|name| !own.is_empty() && !discovery.is_made(name)) {
            self.add(name, vec![mix_up.clone()]);
        }
    }

    fn compare_retention(&mut self, allowed: &Allowance) -> Result<()> {
        let (session, retention) = (self.session, self.discovery.settings.retention);
        if retention >= allowed.retention {
            return Ok(());
        }
        self.retention = allowed.retention;
        let source = &self.discovery.identity;
        let texts = session
            .count_old_texts(source, retention)?
            .saturating_sub(session.count_old_texts(source, allowed.retention)?);
        if texts > 0 {
            self.risks.push(Risk {
                concerns: Concerns::Profile,
                what: format!(
                    "the shorter `retention_days` would remove the text of {}",
                    counted(texts, "quarantined row")
                ),
            });
        }
        Ok(())
    }

    fn compare_stored_tables(&mut self, counting: Counting) -> Result<()> {
        let (discovery, session, scope) = (self.discovery, self.session, self.scope);
        let has_other_settings = |name: &&TableName| {
            let Some(state) = discovery.stored.state(name).filter(|state| state.is_made()) else {
                return false;
            };
            let is_taken =
                scope.sources == Sources::Any || other_source(state, &discovery.identity).is_none();
            is_taken
                && discovery
                    .table_settings(name)
                    .is_ok_and(|settings| settings != *state.settings)
        };
        let names = discovery.tables.iter().map(|table| &table.name);
        let names = names.filter(|name| self.is_new || scope.has(name));
        let changed: Vec<_> = names.filter(has_other_settings).cloned().collect();
        for names in changed.chunks(INSPECTED_AT_ONCE) {
            for state in session.whole_states(names)? {
                let name = &state.name;
                let counting = if scope.has(name) {
                    counting
                } else {
                    Counting::Off
                };
                let definition = discovery
                    .table_settings(name)
                    .and_then(|it| TableDefinition::newest(discovery, &state, it));
                match definition.and_then(|it| it.risks(session, discovery, &state, counting)) {
                    Ok(risks) => self.add(name, risks),
                    Err(error) if error.is_transient() => return Err(error),
                    // The table stops with this error, and is compared again when that is mended.
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }
}

/// Whether the settings may hide less than the remembered ones, of tables that this command does not see.
fn speaks_for_a_part(settings: &Settings, profile: &Profile) -> Result<bool> {
    let (old, new) = (profile.allowance()?, settings.written.allowance()?);
    // An app that was deployed without its file must not replace that file's restrictions for future tables.
    let lacks_its_file =
        settings.written.given_by == GivenBy::Serve && profile.settings.given_by == GivenBy::File;
    let is_narrowed_by_flag = settings.tables.included != new.tables.included;
    let hides_the_same = old.rules == new.rules
        && old.tables.excluded == new.tables.excluded
        && old.tables.is_everything() == new.tables.is_everything();
    Ok(old.hides_anything() && (lacks_its_file || (is_narrowed_by_flag && !hides_the_same)))
}

fn standing_risks(discovery: &Discovery, scope: Scope<'_>) -> Vec<Risk> {
    let mut risks = Vec::new();
    for table in discovery
        .tables
        .iter()
        .filter(|table| scope.has(&table.name))
    {
        let Some(state) = discovery.stored.state(&table.name) else {
            continue;
        };
        let is_held = state.awaits_consent_to_delete();

        let held = state.problems.stop.iter().filter(|_| is_held);
        let errors = held
            .chain(&state.problems.uncovered)
            .filter(|error| error.kind == Kind::Settings);
        risks.extend(errors.map(|error| Risk::of(&table.name, error.message.clone())));
    }
    risks
}

/// Without a file, a source that has moved or a schema that is misspelt would lose every restriction.
fn unknown_source(
    discovery: &Discovery,
    session: &Session,
    of_schema: &Profiles,
) -> Result<Option<Risk>> {
    let risk = |whose: String| Risk {
        concerns: Concerns::NewTables,
        what: format!(
            "no settings file was read, none are remembered for {} in this schema, and {whose} hide something that would be copied",
            discovery.identity
        ),
    };
    let Ok(others) = of_schema.all() else {
        return Ok(Some(risk("others that cannot be read may".to_owned())));
    };
    for profile in others {
        if profile.allowance()?.hides_anything() {
            return Ok(Some(risk(format!("those for {}", profile.source))));
        }
    }
    // A local folder and an emulator's container are known by their names alone, which many share.
    let is_same_place = |allowed: &Allowance| match (&discovery.settings.source, &allowed.source) {
        (Some(Location::Folder(own)), Some(Location::Folder(other))) => {
            own.canonicalize().ok() == other.canonicalize().ok()
        }
        (Some(Location::Container(own)), _) if own.is_emulated() => {
            discovery.settings.source == allowed.source
        }
        _ => true,
    };
    for (schema, profiles) in Profiles::of_target(session)? {
        if let Ok(Some(profile)) = profiles.of_source(&discovery.identity)
            && profile
                .allowance()
                .is_ok_and(|it| it.hides_anything() && is_same_place(&it))
        {
            return Ok(Some(risk(format!("those for it in the schema {schema}"))));
        }
    }
    Ok(None)
}
