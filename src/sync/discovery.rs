//! What the source showed, paired with the stored states that were read before the source was asked.
//!
//! A command decides about a table from one such pair only. A state that has moved since is newer than
//! the discovery, and would make the source seem to have gone back. Such a state needs a new discovery.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::consent::{Consent, IdleMask, idle_masks};
use super::engine::Engine;
use super::schedule::retrying;
use crate::batch::Cursor;
use crate::destination::{
    LabelVersions, MetadataKey, MetadataRow, Session, TargetSnapshot, catalogue,
};
use crate::error::{Error, Interrupt, Kind, Result, suggestion};
use crate::runtime::{in_parallel, lock};
use crate::schema::{TableName, Time};
use crate::settings::{Group, Location, Settings, Strategy};
use crate::source::{OldTables, RequestCount, Source, SourceClient, SourceState};
use crate::table::{
    Backlog, Observation, Phase, Presence, Start, TableState, check_table_name, objects,
};
use crate::views::Outlook;

/// How many tables ask the source at once whether they have work.
const ASKING_AT_ONCE: usize = 8;

pub struct Discovery {
    pub settings: Arc<Settings>,
    client: Arc<SourceClient>,
    pub stored: TargetSnapshot,
    pub source: Box<dyn Source>,
    /// See `Location::identity`.
    pub identity: String,
    /// Just before the source was first asked.
    pub taken: Time,
    /// By name, as the source spells it.
    pub tables: Vec<Selected>,
    pub warnings: Vec<String>,
    /// Why it leaves selected tables to another profile.
    pub disputes: BTreeMap<TableName, Error>,
    pub(super) orphans: Option<Error>,
    pub consent: Consent,
    /// Only `adopt` has any.
    pub old_tables: Arc<OldTables>,
    /// All that the source has, selected or not.
    pub source_tables: BTreeSet<TableName>,
    idle_masks: OnceLock<Result<Vec<IdleMask>>>,
    deadline: Option<Instant>,
    requests: RequestCount,
}

#[derive(Clone)]
pub struct Selected {
    pub name: TableName,
    pub presence: Presence,
    /// Why it cannot be kept.
    pub fault: Option<Error>,
}

impl Discovery {
    /// `only` narrows the selected tables.
    pub fn take(
        engine: &Engine,
        stored: TargetSnapshot,
        only: &[TableName],
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let mut discovery = Self::counting(engine, stored, deadline, RequestCount::default())?;
        discovery.narrow(only)?;
        Ok(discovery)
    }

    /// Of all selected tables. It counts its requests to Dataverse, and those of the discoveries that follow from it.
    pub fn counting(
        engine: &Engine,
        stored: TargetSnapshot,
        deadline: Option<Instant>,
        requests: RequestCount,
    ) -> Result<Self> {
        Self::ask(
            &engine.settings,
            engine.client()?,
            stored,
            deadline,
            requests,
        )
    }

    fn ask(
        settings: &Arc<Settings>,
        client: &Arc<SourceClient>,
        stored: TargetSnapshot,
        deadline: Option<Instant>,
        requests: RequestCount,
    ) -> Result<Self> {
        let is_of_other_source = |it: &TableState| it.is_made() && !it.is_from(&client.identity);
        if settings.source == Some(Location::Sample)
            && stored.readable_states().any(is_of_other_source)
        {
            return Err(Error::settings(
                "there is no folder `sample`, and the built-in sample does not go into a schema that has tables from another source",
                "Correct `source`. To try the sample, give it another `target` or `schema`.",
            ));
        }
        let mut known = SourceState {
            cache: stored.metadata.cached(&cache_key(settings, client)),
            labels_from: stored
                .metadata
                .cached(&LabelVersions::checked_key(settings))
                .filter(|_| !stored.has_lost_labels(settings)),
            deadline,
            requests: requests.clone(),
            ..Default::default()
        };
        for state in stored
            .readable_states()
            .filter(|it| it.is_from(&client.identity))
        {
            known.cursors.extend(state.cursor().cloned());
            if state.problems.is_stopped() {
                known.stopped.insert(state.name.clone());
            }
        }
        let taken = Time::now();
        let mut discovery = Self {
            settings: settings.clone(),
            client: client.clone(),
            stored,
            source: retrying(deadline, || client.open(settings, &known))?,
            identity: client.identity.clone(),
            taken,
            tables: Vec::new(),
            warnings: Vec::new(),
            disputes: BTreeMap::new(),
            orphans: None,
            consent: Consent::default(),
            old_tables: Arc::default(),
            source_tables: BTreeSet::new(),
            idle_masks: OnceLock::new(),
            deadline,
            requests,
        };
        discovery.select()?;
        discovery.check_names();
        Ok(discovery)
    }

    /// A new discovery of all selected tables, with the same consent.
    pub fn again_for(&self, stored: TargetSnapshot) -> Result<Self> {
        let mut discovery = Self::ask(
            &self.settings,
            &self.client,
            stored,
            self.deadline,
            self.requests.clone(),
        )?;
        discovery.consent = self.consent.clone();
        discovery.old_tables = self.old_tables.clone();
        Ok(discovery)
    }

    /// The source's cache, if the stored one is outdated.
    pub fn new_cache(&self) -> Option<MetadataRow> {
        let key = cache_key(&self.settings, &self.client);
        let cache = self.source.cache()?;
        (self.stored.metadata.cached(&key).as_ref() != Some(&cache)).then(|| key.row(&cache))
    }

    /// Whether the export has closed a folder since this discovery. It costs one request.
    pub fn is_overtaken(&self) -> bool {
        let is_later = |open| {
            self.client
                .open_folder()
                .is_ok_and(|now| now.as_deref() > Some(open))
        };
        self.open_folder().is_some_and(is_later)
    }

    /// The same, for a snapshot in which these states replace the stored ones.
    pub fn again<'s>(&self, states: impl IntoIterator<Item = &'s TableState>) -> Result<Self> {
        let mut stored = self.stored.clone();
        for state in states {
            stored.states.insert(state.name.clone(), Ok(state.clone()));
        }
        self.again_for(stored)
    }

    /// This discovery if the state is the one that it was taken for, else a new discovery.
    pub fn paired_with(self: &Arc<Self>, state: &TableState) -> Result<Arc<Self>> {
        if self.stored.version(&state.name) == state.version() {
            Ok(self.clone())
        } else {
            self.again([state]).map(Arc::new)
        }
    }

    fn select(&mut self) -> Result<()> {
        let settings = &self.settings;
        let all = BTreeSet::from_iter(self.source.tables()?);
        let near = |name: &TableName| suggestion(name.as_str(), all.iter().map(TableName::as_str));
        let mut tables = BTreeMap::new();
        for name in all.iter().filter(|name| settings.tables.selects(name)) {
            let presence = if self.has_left(name) {
                Presence::Left
            } else {
                Presence::Present
            };
            tables.insert(name.clone(), (presence, None));
        }
        let in_groups = settings
            .groups
            .iter()
            .flat_map(|group| group.tables.named());
        let named = settings.tables.named().chain(in_groups);
        for name in named.filter(|name| !all.contains(name)) {
            let remedy = format!(
                "{}Correct `tables`, or add the table to the export.",
                near(&name)
            );
            let fault = Kind::Name.error(format!("the source has no table `{name}`"), remedy);
            tables.insert(name, (Presence::Present, Some(fault)));
        }
        if tables.is_empty() {
            self.warnings
                .push("no table of the source is selected; check `tables`".into());
        }
        for state in self.stored.readable_states() {
            if state.current_source() == Some(&self.identity)
                && settings.tables.selects(&state.name)
            {
                tables
                    .entry(state.name.clone())
                    .or_insert((Presence::Gone, None));
            }
        }
        // What holds for every profile need only match a table of one.
        let is_theirs = |it: &&TableState| {
            it.is_made() && settings.is_source_of_a_neighbour(it.checkpoint.source.as_deref())
        };
        let theirs = self
            .stored
            .readable_states()
            .filter(is_theirs)
            .map(|it| &it.name);
        let known = all
            .iter()
            .chain(tables.keys())
            .chain(theirs)
            .cloned()
            .collect();
        for unmatched in settings.unmatched(&known) {
            self.warnings.push(unmatched.warning(&all));
            for (name, (_, fault)) in &mut tables {
                *fault = fault.take().or_else(|| unmatched.slip_for(name));
            }
        }
        for (name, (_, fault)) in &mut tables {
            if let [one, other, ..] = settings.groups_of(name)[..] {
                fault.get_or_insert(one.overlap(other));
            }
            *fault = fault
                .take()
                .or_else(|| settings.misplaced_restriction(name));
        }
        tables.retain(|name, _| {
            let dispute = settings.dispute(
                name,
                self.stored.state(name).and_then(TableState::current_source),
            );

            let is_ours = dispute.is_none();
            self.disputes.extend(dispute.map(|it| (name.clone(), it)));
            is_ours
        });
        let selected = |(name, (presence, fault))| Selected {
            name,
            presence,
            fault,
        };
        self.tables = tables.into_iter().map(selected).collect();
        self.source_tables = all;
        self.note_orphans();
        Ok(())
    }

    fn check_names(&mut self) {
        let mut owners = BTreeMap::new();
        for Selected { name, .. } in &self.tables {
            for helper in objects::helpers(name, &self.settings.table(name)) {
                owners.insert(helper, name.clone());
            }
        }
        for Selected { name, fault, .. } in
            self.tables.iter_mut().filter(|table| table.fault.is_none())
        {
            let is_made = self.stored.state(name).is_some_and(TableState::is_made);
            *fault = match (check_table_name(name), owners.get(name)) {
                (Err(error), _) => Some(error),
                (Ok(()), Some(owner)) if !is_made => Some(Kind::Name.error(
                    format!("the name `{name}` is needed for the table `{owner}`"),
                    "Sync one of the two in a profile with another `schema`.",
                )),
                _ => self
                    .stored
                    .states
                    .get(name)
                    .and_then(|state| state.as_ref().err().cloned()),
            };
        }
    }

    pub fn narrow(&mut self, only: &[TableName]) -> Result<()> {
        self.check_selected(only)?;
        if !only.is_empty() {
            self.tables.retain(|table| only.contains(&table.name));
        }
        Ok(())
    }

    pub fn check_selected(&self, only: &[TableName]) -> Result<()> {
        if let Some(unknown) = only.iter().find(|name| self.selected(name).is_none()) {
            if let Some(dispute) = self.disputes.get(unknown) {
                return Err(dispute.clone());
            }
            let names = self.tables.iter().map(|table| table.name.as_str());
            let remedy = format!(
                "{}`tidemark status` lists the tables.",
                suggestion(unknown.as_str(), names)
            );
            return Err(Error::settings(
                format!("`{unknown}` is not one of the source's selected tables"),
                remedy,
            ));
        }
        Ok(())
    }

    /// These tables and the others of their groups, since no table of a group moves alone.
    pub fn with_their_groups(&self, only: &[TableName]) -> Vec<TableName> {
        let (settings, mut names) = (&self.settings, only.to_vec());
        for group in only.iter().flat_map(|name| settings.groups_of(name)) {
            names.extend(self.tables_of(group));
        }
        names
    }

    /// Sorted. A table that two groups claim is stopped, and counts for the first.
    pub fn tables_of(&self, group: &Group) -> Vec<TableName> {
        let is_its = |name: &&TableName| {
            let groups = self.settings.groups_of(name);
            groups.first().is_some_and(|first| first.name == group.name)
        };
        let names = self.tables.iter().map(|table| &table.name);
        names.filter(is_its).cloned().collect()
    }

    pub fn names(&self) -> Vec<TableName> {
        self.tables.iter().map(|it| it.name.clone()).collect()
    }

    pub fn selected(&self, name: &TableName) -> Option<&Selected> {
        let at = self
            .tables
            .binary_search_by(|table| table.name.cmp(name))
            .ok()?;
        Some(&self.tables[at])
    }

    pub fn presence(&self, name: &TableName) -> Presence {
        self.selected(name)
            .map_or(Presence::Gone, |table| table.presence)
    }

    /// The stored summary of a table, which is `Phase::New` if there is none.
    pub fn summary(&self, name: &TableName) -> TableState {
        let stored = self.stored.state(name).cloned();
        stored.unwrap_or_else(|| TableState::new(&self.settings.schema, name))
    }

    /// Whether the settings are not the ones that the target remembers.
    pub fn has_new_settings(&self) -> bool {
        let remembered = self.stored.profiles.of_source(&self.identity);
        !matches!(remembered, Ok(Some(profile)) if profile.settings == self.settings.written)
    }

    pub fn is_made(&self, name: &TableName) -> bool {
        self.stored.state(name).is_some_and(TableState::is_made)
    }

    /// The masks that match no column. With a session, stored columns count too.
    pub fn idle_masks(&self, session: Option<&Session>) -> Result<Vec<IdleMask>> {
        let session = session.map(|session| (session, &self.stored));
        let find = || idle_masks::find(&self.settings, &*self.source, session);
        self.idle_masks.get_or_init(find).clone()
    }

    /// Whether the table's parent has yet to note the companies of all its records.
    fn awaits_parent(&self, state: &TableState) -> bool {
        let Some((parent, column)) = state.settings.filter.parent() else {
            return false;
        };
        !self.stored.state(parent).is_some_and(|parent| {
            parent.settings.parent_column.as_deref() == Some(column)
                && parent.is_from(&self.identity)
                && parent.is_loaded()
                && parent.full_read().is_none()
                && !(parent.is_being_adopted() && state.is_being_adopted())
                && !parent
                    .maintenance
                    .redaction()
                    .is_some_and(|redaction| redaction.notes_companies)
        })
    }

    pub fn backlog(&self, state: &TableState) -> Backlog {
        let (Phase::Following(_), Some(cursor), Ok(settings)) = (
            &state.phase,
            &state.checkpoint.cursor,
            self.settings_of(state),
        ) else {
            return Backlog::NotAsked;
        };
        let is_recent = state
            .stats
            .loaded
            .is_some_and(|loaded| loaded.age() < settings.every);
        if settings.strategy == Some(Strategy::TruncateAndLoad) && is_recent {
            return Backlog::Resting;
        }
        match self.source.pending(&state.name, cursor) {
            Ok(Some(pending)) => Backlog::Work(pending),
            Ok(None) => Backlog::Empty,
            Err(error) if error.is(Interrupt::Expired) => Backlog::Expired(error.message),
            Err(error) => Backlog::Unknown(error),
        }
    }

    /// The summary and the backlog of each of `tables`. After the source has failed to answer twice
    /// in a row, it is not asked about the other tables.
    pub fn survey(&self) -> Vec<(TableState, Backlog)> {
        let outages = Mutex::new(Vec::<Error>::new());
        in_parallel(&self.tables, ASKING_AT_ONCE, |table| {
            let state = self.summary(&table.name);
            if let [_, error, ..] = &lock(&outages)[..] {
                return (state, Backlog::Unknown(error.clone()));
            }
            let backlog = self.backlog(&state);
            let mut outages = lock(&outages);
            match &backlog {
                Backlog::Unknown(error) if error.kind == Kind::Unreachable => {
                    outages.push(error.clone())
                }
                Backlog::Empty | Backlog::Work(_) => outages.clear(),
                _ => {}
            }
            (state, backlog)
        })
    }

    pub fn label_digest(&self) -> String {
        self.stored.label_digest(&self.settings)
    }

    pub fn wants_labels(&self) -> bool {
        let has_labels = |table: &Selected| self.settings.table(&table.name).labels;
        self.tables.iter().any(has_labels)
    }

    pub fn has_left(&self, table: &TableName) -> bool {
        self.source.folders().is_some_and(|it| it.has_left(table))
    }

    /// None for a source without timestamped folders, and without a cursor.
    pub fn next_folder(&self, cursor: Option<&Cursor>) -> Option<String> {
        self.source.folders()?.next_folder(cursor?)
    }

    pub fn open_folder(&self) -> Option<&str> {
        Some(self.source.folders()?.open_folder())
    }

    /// Where a full read of the table would start. `from` is the folder that the user has named.
    pub fn full_read_start(&self, state: &TableState, from: Option<&str>) -> Result<Start> {
        let previous = state.previous_cursor(&self.identity);
        let mut start = self.source.start(&state.name, from, previous)?;
        // A read under way may be ahead of the table. What only that read has seen is lost with it.
        let own = state.cursor_in(&self.identity);
        if start.joins_previous && previous != own {
            start.joins_previous = self.source.start(&state.name, from, own)?.joins_previous;
        }
        Ok(start)
    }

    /// The tables that the source has, and a sync is yet to make.
    pub fn outlook(&self) -> Outlook {
        let awaited = self
            .tables
            .iter()
            .filter(|it| it.fault.is_none() && !self.is_made(&it.name));
        Outlook {
            awaited: awaited.map(|table| table.name.clone()).collect(),
            structures: BTreeMap::new(),
            may_have_removed_sections: crate::views::may_have_removed_sections(
                &self.settings,
                &self.stored,
            ),
        }
    }

    pub fn observe<'s>(
        &'s self,
        state: &TableState,
        backlog: &'s Backlog,
        drift: bool,
        labels: &'s str,
    ) -> Observation<'s> {
        let folders = self.source.folders();
        Observation {
            settings: self.settings_after(&state.name, Some(state)),
            awaits_parent: self.awaits_parent(state),
            may_meet_rules: self.may_meet_rules(state),
            has_old_table: self.old_tables.contains_key(&state.name),
            source: &self.identity,
            presence: self.presence(&state.name),
            backlog,
            drift,
            labels,
            is_exported_again: folders
                .zip(state.cursor())
                .is_some_and(|(it, cursor)| it.new_export(cursor).is_some()),
        }
    }

    /// A table that has failed today's rules is tried again only with consent or new settings, once a run.
    fn may_meet_rules(&self, state: &TableState) -> bool {
        let Some(failure) = &state.problems.uncovered else {
            return state.settings.predates_rules();
        };
        let has_consent = self.consent.covers(&state.name);
        let is_first_try = state.stats.last_sync < Some(self.taken);
        state.settings.predates_rules()
            && ((has_consent && failure.kind == Kind::Settings)
                || (is_first_try && (has_consent || self.has_new_settings())))
    }

    /// The same by the snapshot alone, which knows the objects of a table but not their columns.
    pub fn observe_summary<'s>(
        &'s self,
        state: &TableState,
        backlog: &'s Backlog,
        labels: &'s str,
    ) -> Observation<'s> {
        let drift = state.is_made() && catalogue::lacks_any(state, &self.stored.catalogue);
        self.observe(state, backlog, drift, labels)
    }
}

fn cache_key(settings: &Settings, client: &SourceClient) -> MetadataKey<serde_json::Value> {
    MetadataKey::new(client.cache_name(&settings.tables))
}
