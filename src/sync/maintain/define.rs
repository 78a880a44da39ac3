//! Brings a table's definition in line with the settings and the source's newest columns.

use std::sync::Arc;

use crate::batch;
use crate::destination::{
    Catalogue, CatalogueDiff, IfGone, OpenTable, Session, WantedTable, catalogue,
};
use crate::error::{Kind, Result};
use crate::schema::Structure;
use crate::settings::TableSettings;
use crate::sync::companies::{self, parents};
use crate::sync::consent::{self, Counting};
use crate::sync::discovery::Discovery;
use crate::sync::report::TableReport;
use crate::table::{
    Alteration, Backfill, DigestsOf, Lack, ObjectKind, Reason, TableDefinition, TableSlot,
    TableState, Write, WritePlan, objects,
};

impl TableDefinition {
    /// By the source's newest columns.
    pub fn newest(
        discovery: &Discovery,
        state: &TableState,
        settings: TableSettings,
    ) -> Result<Self> {
        let (table, stored) = (&state.name, state.structure().map(Arc::as_ref));
        let shape = discovery.source.shape(table, &settings)?;
        let (structure, cells) = batch::evolve(stored, &shape, table, &settings)?;
        let choice = batch::ColumnChoice {
            table,
            settings: &settings,
            rules: &discovery.settings.rules,
            shape: &shape,
            former: &[],
            structure: &structure,
        };
        match choice.check() {
            // A first load also meets the columns that have left the source since its first files.
            Err(error) if error.kind == Kind::Name => {
                let folders = discovery.source.folders().ok_or(error)?;
                let former = &folders.former_columns(table)?;
                batch::ColumnChoice { former, ..choice }.check()?;
            }
            outcome => outcome?,
        }
        if let Some(stored) = stored {
            batch::check_renames(&settings, stored, &shape.columns)?;
        }
        Ok(Self::new(state, settings, structure, (&shape, &cells)))
    }

    /// Fails if a restriction cannot be applied as written, by what other tables and the stored rows show.
    pub fn check(
        &mut self,
        session: &Session,
        discovery: &Discovery,
        state: &TableState,
    ) -> Result<()> {
        let settings = &self.settings;
        if settings.fails_closed && !settings.masks.is_empty() {
            let idle = discovery.idle_masks(Some(session))?;
            if let Some(slip) = idle.iter().find_map(|mask| mask.slip_for(&state.name)) {
                return Err(slip);
            }
        }
        parents::check_columns(discovery, &settings.filter)?;
        let column = self.protection.company_column.as_deref();
        self.companies = Some(companies::under(
            session,
            discovery,
            state,
            (settings, &self.structure),
            column,
        )?);
        Ok(())
    }

    /// The definition that a run may go on with. The settings are compared here once more, since
    /// another run may have given the table others after this one began.
    pub fn allowed(
        session: &Session,
        discovery: &Discovery,
        state: &TableState,
        settings: TableSettings,
    ) -> Result<Self> {
        let mut definition = Self::newest(discovery, state, settings)?;
        definition.check(session, discovery, state)?;
        if !discovery.consent.covers(&state.name) {
            let risks = definition.risks(session, discovery, state, discovery.consent.counting)?;
            if !risks.is_empty() {
                return Err(consent::needed(&risks));
            }
        }
        Ok(definition)
    }

    /// Compares the objects that it wants with the catalogue. `labels` is the digest of the stored
    /// labels. The view's columns are sought in them only if they or the table have changed.
    pub fn compare(
        &self,
        session: &Session,
        table: &OpenTable,
        labels: &str,
        if_gone: IfGone,
    ) -> Result<CatalogueDiff> {
        let state = &table.state;
        let is_same = state.objects.labels == labels && state.structure() == Some(&self.structure);
        let choices = match &state.objects.view {
            _ if !self.settings.labels => Vec::new(),
            Some((_, choices)) if is_same || labels.is_empty() => choices.clone(),
            _ if labels.is_empty() => Vec::new(),
            _ => session.choices(state, &self.structure)?,
        };
        let wanted = WantedTable {
            settings: &self.settings,
            structure: &self.structure,
            choices,
            labels,
            limits: session.limits(),
        };
        catalogue::compare(state, &wanted, &table.catalogue, if_gone)
    }

    /// Adds to a plan what makes the table so.
    pub fn plan(&self, plan: &mut WritePlan, diff: CatalogueDiff) {
        let (before, state) = (&plan.before, &mut plan.after);
        state.redefine(self, plan.stamp);
        state.objects = diff.made;
        if diff.new_table {
            state.start_empty(plan.stamp);
        }
        if before.is_made() && (diff.new_history || diff.new_table || !before.settings.history) {
            state.check_history();
        }
        plan.writes
            .extend(diff.alterations.into_iter().map(Write::Alter));
        if diff.new_table {
            plan.writes.push(Write::ClearDigests(DigestsOf::Rows));
        }
        if diff.new_history {
            plan.writes.extend([
                Write::ClearHistoryDeletes,
                Write::ClearDigests(DigestsOf::Versions),
            ]);
        }
        if before.is_made() && before.settings.parent_column != self.settings.parent_column {
            plan.writes.push(Write::ClearCompanies);
        }
    }
}

/// Whether an object of the table is not as its stored definition has it.
pub fn has_drift(session: &Session, state: &TableState, catalogue: &Catalogue) -> bool {
    let Some(structure) = state.structure() else {
        return false;
    };
    let table = OpenTable {
        state: state.clone(),
        catalogue: catalogue.clone(),
    };
    let comparison = TableDefinition::with_structure(state, structure).compare(
        session,
        &table,
        &state.objects.labels,
        IfGone::Refuse,
    );
    !comparison.is_ok_and(|comparison| comparison.alterations.is_empty())
}

/// Plans the steps that change a table's definition.
pub struct Definer<'d> {
    pub session: &'d Session,
    pub discovery: &'d Discovery,
    pub table: OpenTable,
    /// The digest of the stored labels.
    pub labels: &'d str,
    pub report: &'d mut TableReport,
}

impl Definer<'_> {
    /// The plan of `Step::Define`.
    pub fn define(self) -> Result<WritePlan> {
        let state = &self.table.state;
        let settings = match state.maintenance.redaction() {
            Some(_) => (*state.settings).clone(),
            None => self.discovery.settings_after(&state.name, Some(state))?,
        };
        let definition = match state.structure() {
            Some(structure) if *state.settings == settings => {
                TableDefinition::with_structure(state, structure)
            }
            _ => TableDefinition::allowed(self.session, self.discovery, state, settings)?,
        };
        self.plan(definition)
    }

    /// The plan of `Step::Tighten`. A table that predates the rules for restrictions comes under them,
    /// or else goes on as it was and needs attention.
    pub fn tighten(self) -> Result<WritePlan> {
        let (session, discovery, state) = (self.session, self.discovery, &self.table.state);
        let has_consent = discovery.consent.covers(&state.name);
        let allowed = |settings| TableDefinition::allowed(session, discovery, state, settings);
        let mut cause = match discovery.strict_settings(&state.name).and_then(allowed) {
            Ok(definition) => {
                if has_consent {
                    for risk in definition.risks(session, discovery, state, Counting::On)? {
                        self.report.warn(format!("with consent: {risk}"));
                    }
                }
                return self.plan(definition);
            }
            Err(cause) => cause,
        };
        // The kind `settings` is kept for a table that waits for consent, since `--yes` tries those again.
        match cause.kind {
            Kind::Settings if has_consent => cause.kind = Kind::Schema,
            Kind::Settings => {
                cause.remedy = "Run `tidemark sync --yes` with the same settings. To keep the values of a column, select it \
                    again first; to keep all companies of a ledger table, give its section `companies = [\"*\"]`.".into()
            }
            Kind::Schema | Kind::Name => {}
            _ => return Err(cause),
        }
        let cause = cause.at("it goes on under the looser rules of an earlier release");
        let mut plan = WritePlan::new(state, session.now());
        plan.after.problems.uncovered = Some(cause.into());
        Ok(plan)
    }

    /// New settings and the full read that they need are one transaction, so that no kill can leave
    /// the settings without the read.
    fn plan(self, mut definition: TableDefinition) -> Result<WritePlan> {
        let (session, state) = (self.session, &self.table.state);
        let diff = definition.compare(session, &self.table, self.labels, IfGone::Refuse)?;
        for drift in &diff.drift {
            self.report.warn(format!("{drift}, and is made again"));
        }
        for refusal in diff.refused_indexes.iter().filter(|_| state.is_loaded()) {
            self.report.warn(refusal.to_string());
        }
        if diff.lost_history && state.has_read() {
            definition.backfills.push(Backfill::LostHistory);
        }
        let mut plan = WritePlan::new(state, session.now());
        plan.after.take_source(&self.discovery.identity);
        definition.plan(&mut plan, diff);

        let (backfills, protection) = (&definition.backfills, &definition.protection);
        let cause = match backfills.first() {
            Some(lacks) => lacks.to_string(),
            None if protection.has_other_filter => "the filter has changed".to_owned(),
            // The shadow table also holds what the redaction must remove. Starting the read over drops it.
            None if protection.redaction.is_some() && state.full_read().is_some() => {
                "the masks have changed".to_owned()
            }
            None => return Ok(plan),
        };
        plan_backfill(self.discovery, &mut plan, backfills)?;
        if plan.after.full_read().is_some() {
            self.report
                .warn(format!("{cause}, so the table is read afresh"));
        }
        Ok(plan)
    }
}

/// Starts the full read that fills in what the stored rows lack, or notes that none can.
fn plan_backfill(
    discovery: &Discovery,
    plan: &mut WritePlan,
    backfills: &[Backfill],
) -> Result<()> {
    let state = plan.before.clone();
    let start = discovery.full_read_start(&state, None)?;
    // A read that is under way starts over where it began, and stays forced.
    let forced = state.is_read_forced();
    if let (Some(cause), false) = (&start.gap, forced) {
        let is_new = |lack: &Lack| matches!(lack, Lack::Backfill(it) if backfills.contains(it));
        plan.after.problems.gaps.explain(cause, is_new);
        if state.full_read().is_none() {
            return Ok(());
        }
    }
    let keeps_versions =
        discovery.source.capabilities(&state.name)?.order == batch::Order::Versioned;
    if backfills.contains(&Backfill::LostHistory) && !keeps_versions && !forced {
        let error = Kind::Schema.error(
            format!(
                "{}, and the source has only the current versions",
                Backfill::LostHistory
            ),
            format!(
                "Restore it from a backup, or accept the gap with `tidemark reload {} --force`.",
                state.name
            ),
        );
        plan.after
            .problems
            .gaps
            .open(Lack::History, error, plan.stamp);
    }
    plan.begin_full_read(&discovery.identity, start, Reason::Backfill)
}

/// Gives a table the structure of a batch, in a transaction of its own: DDL locks readers out
/// until its transaction ends. None if the table has that structure.
pub fn restructure(
    session: &Session,
    state: &TableState,
    structure: &Arc<Structure>,
) -> Result<Option<WritePlan>> {
    if state.structure() == Some(structure) {
        return Ok(None);
    }
    let table = OpenTable {
        state: state.clone(),
        catalogue: session.catalogue(&objects::names(state))?,
    };
    let definition = TableDefinition::with_structure(state, structure);
    let comparison = definition.compare(session, &table, &state.objects.labels, IfGone::Refuse)?;
    if comparison.lost_history {
        let message = "the history table was dropped while the table was being read";
        return Err(Kind::Schema.error(message, "Sync again."));
    }
    let mut plan = WritePlan::new(state, session.now());
    definition.plan(&mut plan, comparison);
    Ok(Some(plan))
}

/// Drops the index on `_updated_utc` for the rest of a first load. None if that has been done.
pub fn defer_index(session: &Session, state: &TableState) -> Result<Option<WritePlan>> {
    if state.objects.is_index_deferred {
        return Ok(None);
    }
    let table = state.table(TableSlot::Main);
    let catalogue = session.catalogue(std::slice::from_ref(&table.name))?;
    let index = catalogue.get(&table).zip(ObjectKind::Table.index());
    let mut plan = WritePlan::new(state, session.now());
    plan.after.objects.is_index_deferred = true;
    if let Some(name) = index.and_then(|(existing, purpose)| existing.index(purpose)) {
        let name = name.to_owned();
        plan.writes
            .push(Write::Alter(Alteration::DropIndex { table, name }));
    }
    Ok(Some(plan))
}

/// A report on such a column goes wrong bit by bit, so syncs and `status` say so.
pub fn departure(column: &str) -> String {
    format!(
        "the column `{column}` has left the source. It keeps its old values, and is NULL in each row that changes"
    )
}
