//! `adopt`: starts tables from those of another loader. A sync that can read the old tables does the rest.

use std::sync::Arc;

use super::erase::plan_erasure;
use crate::batch::{Cursor, Order};
use crate::destination::{IfGone, Session, Store, conflict, connector};
use crate::error::{Error, Kind, Result};
use crate::schema::{TableName, Time, same_name};
use crate::settings::Destination;
use crate::source::{OldDatabase, OldTable, OldTables, Wanted};
use crate::sync::companies::parents;
use crate::sync::{
    Discovery, Engine, LOCK_WAIT, Report, Run, Sources, TableReport, again_on_conflict,
    change_table, retrying,
};
use crate::table::{
    AdoptionOutcome, Lack, Object, Presence, Status, TableDefinition, TableSlot, TableState,
    WritePlan,
};
use crate::views;
use crate::words::counted;

#[derive(Default)]
pub struct Adopt {
    pub schema: Option<String>,
    pub prefix: String,
    pub database: Option<Destination>,
    /// The user's word that the old tables have every change before this time.
    pub as_of: Option<Time>,
}

/// What becomes of one table.
enum Verdict {
    Adopted(Box<OldTable>),
    /// It has all of its old table, and only the folders are left to read.
    Followed,
    HasNoOldTable,
    IsLoaded,
}

/// Adopts the tables that `run` is narrowed to, or all that have an old one.
pub fn adopt(engine: &Engine, adopt: &Adopt, run: Run<'_>) -> Result<Report> {
    let (mut discovery, mut target, clearance) = engine.begin(run, Sources::Own, None)?;
    discovery.narrow(run.only)?;
    let (discovery, settings) = (Arc::new(discovery), &engine.settings);
    let database = OldDatabase {
        connector: Arc::new(connector(
            adopt.database.as_ref().unwrap_or(&settings.target),
            settings.identity,
        )),
        schema: adopt.schema.clone().unwrap_or(settings.schema.clone()),
        prefix: adopt.prefix.clone(),
    };
    let old =
        retrying(None, || database.connect()).map_err(|error| error.at("the old database"))?;
    let adopter = Adopter {
        adopt,
        database: &database,
        old: &old,
    };
    let (mut old_tables, mut begun, mut reports) = (OldTables::new(), Vec::new(), Vec::new());
    let (mut without, mut loaded, is_named) = (Vec::new(), Vec::new(), !run.only.is_empty());
    for table in discovery
        .tables
        .iter()
        .filter(|it| it.presence != Presence::Gone)
    {
        let name = &table.name;
        let mut report = TableReport::new(name, discovery.stored.state(name));
        let verdict = target
            .retrying(|session| again_on_conflict(|| adopter.begin(&discovery, session, name)));
        match verdict {
            Ok(Verdict::Adopted(old)) => {
                begun.push(name.clone());
                old_tables.insert(name.clone(), Arc::from(old));
                continue;
            }
            Ok(Verdict::Followed) => {
                begun.push(name.clone());
                continue;
            }
            Ok(Verdict::HasNoOldTable) if !is_named => without.push(name.as_str()),
            Ok(Verdict::IsLoaded) if !is_named => loaded.push(name.as_str()),
            Ok(Verdict::HasNoOldTable) => report.stop(no_old_table(
                &format!("`{}`", database.object(name.as_str()).name),
                &database,
            )),
            Ok(Verdict::IsLoaded) => report.stop(Kind::Name.error(
                "the table is loaded already, and an old one can only complete a partial load",
                start_anew(name.as_str()),
            )),
            Err(error) => report.stop(error),
        }
        reports.extend((report.state == Status::Stopped).then_some(report));
    }
    let left_behind = match adopt.database.is_some() || adopt.schema.is_some() {
        true if !is_named => left_behind(&old, &discovery)?,
        _ => Vec::new(),
    };
    drop((target, old));
    let old_tables = Arc::new(old_tables);
    let mut report = Report {
        selected: discovery.tables.len(),
        ..Default::default()
    };
    if !begun.is_empty() {
        report = engine.sync(Run {
            only: &begun,
            old_tables: Some(&old_tables),
            ..run
        })?;
    } else if reports.is_empty() && loaded.is_empty() {
        report.error = Some(no_old_table("for any selected table", &database));
    }
    for table in &mut report.tables {
        let losses = old_tables
            .get(&table.name)
            .into_iter()
            .flat_map(|it| &it.mapping.losses);
        table.warnings.splice(..0, losses.cloned());
    }
    report.tables.extend(reports);
    report.warnings.extend(clearance.warnings);
    report.warnings.extend(left_behind);
    if !without.is_empty() {
        let names = without.join(", ");
        report.warnings.push(format!(
            "these have no old table, and are not adopted: {names}"
        ));
    }
    if !loaded.is_empty() {
        let (names, remedy) = (loaded.join(", "), start_anew("TABLE"));
        report.warnings.push(format!(
            "these are loaded already, and are not adopted: {names}. {remedy}"
        ));
    }
    Ok(report)
}

fn start_anew(table: &str) -> String {
    format!(
        "To start anew from the old table, first run `tidemark forget {table} --drop`, which drops the history too."
    )
}

/// Warnings of what another target of Tidemark's has, and no adoption brings along.
fn left_behind(old: &Session, discovery: &Discovery) -> Result<Vec<String>> {
    let stored = old.snapshot()?;
    if !stored.is_installed() {
        return Ok(Vec::new());
    }
    let is_left = |state: &&TableState| {
        state.is_from(&discovery.identity) && discovery.presence(&state.name) == Presence::Gone
    };
    let left = stored.readable_states().filter(is_left);
    let mut warnings = Vec::from_iter(left.map(|it| {
        format!(
            "`{}` is not exported or not selected, so it stays in the old target alone",
            it.name
        )
    }));
    warnings.extend(old.rows(old.dialect.forgotten_with_erasures(&old.schema), |row| {
        format!("records were erased from `{}` before it was forgotten. Erase them in this target too", row[0])
    })?);
    Ok(warnings)
}

fn no_old_table(which: &str, database: &OldDatabase) -> Error {
    Kind::Name.error(
        format!("there is no old table {which} in the schema {}", database.schema),
        "Check `--from-schema`, `--prefix` and `--database`. `tidemark doctor` names the old tables in the target.",
    )
}

struct Adopter<'a> {
    adopt: &'a Adopt,
    database: &'a OldDatabase,
    old: &'a Session,
}

impl Adopter<'_> {
    /// A table that is refused is left as it was.
    fn begin(
        &self,
        discovery: &Arc<Discovery>,
        session: &Session,
        name: &TableName,
    ) -> Result<Verdict> {
        let state = session.inspect_one(name)?.state;
        let discovery = &*discovery.paired_with(&state)?;
        if state.adoption.is_some()
            && !state.is_being_adopted()
            && (!state.is_loaded() || state.full_read().is_some())
        {
            return Ok(Verdict::Followed);
        } else if state.is_loaded() && !state.problems.gaps.is_partial() {
            return Ok(Verdict::IsLoaded);
        }
        let found = self
            .database
            .find(self.old, name, &discovery.source_tables)?;
        let is_itself = |it: &Object| {
            self.adopt.database.is_none()
                && state.is_made()
                && same_name(
                    &session.dialect.object(it),
                    &session.dialect.object(&state.table(TableSlot::Main)),
                )
        };
        let Some(found) = found.filter(|(object, _)| !is_itself(object)) else {
            return Ok(Verdict::HasNoOldTable);
        };
        if state.full_read().is_some() || state.maintenance.redaction().is_some() {
            return Err(Kind::NotReady.error(
                "the table is in the middle of a read",
                "Run `tidemark sync`, then adopt it.",
            ));
        }
        let definition =
            TableDefinition::allowed(session, discovery, &state, discovery.settings_of(&state)?)?;
        let parent_column = definition.settings.parent_column.clone();
        let export = discovery.source.shape(name, &definition.settings)?;
        let wanted = Wanted {
            export: &export,
            settings: &definition.settings,
            structure: &definition.structure,
        };
        let mut old = OldTable::open((self.database, self.old), name, found, wanted)?;
        let (from, outline) = (self.describe(&old), old.outline());
        let begun = state
            .adoption
            .as_ref()
            .filter(|it| it.ended.is_none() && it.from == from);
        if let Some(begun) = begun.filter(|it| outline.has_shrunk_from(&it.outline)) {
            return Err(Kind::NotReady.error(
                format!("the old table had {} when the adoption began, and has {} now", counted(begun.outline.rows, "row"), outline.rows),
                format!("If its loader is filling it again, wait for that. If it is right as it is, run `tidemark forget {name} --drop`, and adopt it anew."),
            ));
        }
        // Any other table than the one that was judged is judged anew, and read from its start.
        let begun = begun.filter(|it| outline.is_like(&it.outline));
        if begun.is_none() {
            let (outcome, first_cursor) = self.judge(discovery, &state, &mut old)?;
            let table = session.open_one(name, LOCK_WAIT)?;
            if table.state.is_made() != state.is_made()
                || (state.is_made() && table.state.version() != state.version())
            {
                return Err(conflict());
            }
            let comparison =
                definition.compare(session, &table, &discovery.label_digest(), IfGone::Refuse)?;
            let mut plan = WritePlan::new(&table.state, session.now());
            plan.after.take_source(&discovery.identity);
            definition.plan(&mut plan, comparison);
            if let Some(cursor) = first_cursor {
                (
                    plan.after.checkpoint.cursor,
                    plan.after.problems.is_read_in_part,
                ) = (Some(cursor), true);
            }
            take_known_gaps(&mut plan, &old);
            plan.after
                .begin_adoption((from, outline), outcome, plan.stamp);
            views::commit_around_views(session, std::slice::from_ref(&plan))?;
            session.release(std::slice::from_ref(name))?;
        }
        block_erased(session, name, &old)?;
        if begun.is_none_or(|it| it.cursor.is_none()) {
            self.take_companies(session, name, &old, parent_column.as_deref())?;
        }
        Ok(Verdict::Adopted(Box::new(old)))
    }

    /// A parent knows the companies of records that it has no row for, and its children go by that.
    fn take_companies(
        &self,
        session: &Session,
        name: &TableName,
        old: &OldTable,
        column: Option<&str>,
    ) -> Result<()> {
        let is_parent =
            |own: &&TableState| column.is_some() && own.settings.parent_column.as_deref() == column;
        let Some(own) = old.own.as_ref().filter(is_parent) else {
            return Ok(());
        };
        old.parents(self.old.dialect, own.id, |rows| {
            change_table(session, name, |_, plan| {
                parents::note(
                    session,
                    plan,
                    TableSlot::Main,
                    rows.clone(),
                    Order::Versioned,
                )
            })
        })
    }

    /// What the adoption will make of the table, and the cursor that it goes on from. Fails if a hole would be left.
    fn judge(
        &self,
        discovery: &Discovery,
        state: &TableState,
        old: &mut OldTable,
    ) -> Result<(AdoptionOutcome, Option<Cursor>)> {
        let start = discovery.full_read_start(state, None)?;
        let (Some(folders), Some(first)) = (discovery.source.folders(), &start.cursor) else {
            return Ok((AdoptionOutcome::ReadAfresh, None));
        };
        let has_older_rows = old.reach.since.is_none_or(|it| Some(it) < start.opened);
        if start.gap.is_none()
            && !has_older_rows
            && folders.doubt_of_start(&state.name, first)?.is_none()
        {
            return Ok((AdoptionOutcome::ReadAfresh, None));
        }
        let oldest = folders.next_folder(first).unwrap_or_default();
        let (closed, open) = (folders.closed_folders()?, folders.open_folder());
        let is_purged = |folder: &str| {
            folder < &*oldest
                || (folder < open
                    && closed
                        .binary_search_by(|it| it.as_str().cmp(folder))
                        .is_err())
        };
        match &old.own {
            None => old.reach.read_logs(
                (self.database, self.old),
                &old.object,
                &discovery.identity,
                is_purged,
            )?,
            Some(own) if !own.is_from(&discovery.identity) => old.reach.through = None,
            Some(_) => {}
        }
        old.reach.check(&oldest, self.adopt.as_of)?;
        // A loader's log also covers a table that the loader never filled, so it proves nothing of an
        // empty table. Only the user's word does, or Tidemark's own state while the lake has given no row.
        let is_vouched_for =
            self.adopt.as_of.is_some() || (old.own.is_some() && state.stats.rows == 0);
        if old.outline().rows == 0 && !is_vouched_for {
            return Err(Kind::Empty.error(
                "the old table is empty, so nothing shows that it has the rows of the purged folders",
                "Check `--from-schema` and `--prefix`. If the table had no row before the lake begins, say so with `--as-of`.",
            ));
        }
        let is_old_partial = old
            .own
            .as_ref()
            .is_some_and(|it| it.problems.gaps.is_partial());
        let stays_partial =
            is_old_partial || start.has_lost_folders || state.problems.has_skipped_changes;
        let outcome = if stays_partial {
            AdoptionOutcome::Partial
        } else {
            AdoptionOutcome::Whole
        };
        Ok((
            outcome,
            Some(folders.as_partial(state.cursor().unwrap_or(first))?),
        ))
    }

    fn describe(&self, old: &OldTable) -> String {
        let place = match &self.adopt.database {
            None => String::new(),
            Some(Destination::Sqlite(path)) => format!(" in {}", path.display()),
            Some(Destination::SqlServer(server)) => format!(
                " in {} on {}",
                server.database.as_deref().unwrap_or("the default database"),
                server.host
            ),
        };
        format!("{}.{}{place}", old.object.schema, old.object.name)
    }
}

/// What the old table is known to lack, the new one lacks too.
fn take_known_gaps(plan: &mut WritePlan, old: &OldTable) {
    let (state, stamp) = (&mut plan.after, plan.stamp);
    for name in &old.mapping.missing {
        state.note_unadopted_column(name, stamp);
    }
    if old.reach.lacks_deletes {
        let error = Kind::Source.error(
            "the old table was copied from Delta tables, so it still has the records that were deleted",
            format!("Set `application`, and run `tidemark reconcile {} --repair`.", state.name),
        );
        state.problems.gaps.open(Lack::Unreconciled, error, stamp);
    }
    if let Some(own) = &old.own {
        for mut gap in own.problems.gaps.all().cloned() {
            if gap.lack == Lack::DroppedRow {
                gap.lack = Lack::DroppedElsewhere;
            }
            state.problems.gaps.add(gap);
        }
        state
            .privacy
            .companies
            .add(&own.privacy.companies.named, &state.settings);
        state.privacy.unfilled.extend(own.privacy.unfilled.clone());
        state
            .privacy
            .once_unfilled
            .extend(own.privacy.once_unfilled.clone());
    }
}

/// The lake may still have a record that was erased from the old table.
fn block_erased(session: &Session, name: &TableName, old: &OldTable) -> Result<()> {
    let store = Store::new(&session.inspect_one(name)?.state, TableSlot::Main)?;
    let stored = session.stored_keys(&store, old.erased.clone())?;
    for key in old
        .erased
        .iter()
        .filter(|key| !stored.get(key).is_some_and(|it| it.tombstone.erased))
    {
        change_table(session, name, |table, plan| {
            plan_erasure(session, table, plan, *key)
        })?;
    }
    Ok(())
}
