//! Lists, drops and replays the rows that could not be stored.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde::ser::{self, SerializeSeq};
use serde::{Serialize, Serializer};

use super::Parts;
use super::kept::kept_tables;
use crate::batch::{Batch, Builder, Input, Progress, QuarantineWrites, Sizes};
use crate::destination::{Access, EntryText, QuarantineEntry, Session};
use crate::error::{Error, Kind, Result};
use crate::schema::{Column, ID, SourceSchema, TableName, Type, position, same_name, stored_name};
use crate::sync::maintain::{define, hidden};
use crate::sync::{
    Discovery, Engine, LOCK_WAIT, Merge, Operator, Run, again_on_conflict, change_table,
};
use crate::table::{TableSlot, TableState, WritePlan};
use crate::views;

/// Some of a profile's entries, and the session that can give their texts.
pub struct Listing {
    session: Session,
    pub entries: Vec<QuarantineEntry>,
}

pub fn list(engine: &Engine, tables: &[TableName]) -> Result<Listing> {
    let (session, tables) = kept_tables(engine, tables)?;
    let mut entries = Vec::new();
    for table in tables {
        let is_hidden = hidden::check(&engine.settings, &table.state).is_err()
            || table.state.maintenance.redaction().is_some();
        for mut entry in session.entries(&table.state, TableSlot::Main)? {
            entry.has_text &= !is_hidden;
            entry.has_cells &= !is_hidden;
            entries.push(entry);
        }
    }
    Ok(Listing { session, entries })
}

/// The listings of all profiles. Its JSON has the texts, which are read while it is written.
#[derive(Default)]
pub struct Listings(pub Vec<Listing>);

impl Listings {
    pub fn entries(&self) -> impl Iterator<Item = &QuarantineEntry> + Clone {
        self.0.iter().flat_map(|listing| &listing.entries)
    }
}

impl Serialize for Listings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            #[serde(flatten)]
            entry: &'a QuarantineEntry,
            raw: &'a str,
        }
        let mut list = serializer.serialize_seq(None)?;
        for Listing { session, entries } in &self.0 {
            for page in QuarantineEntry::pages(entries) {
                for (entry, text) in session.with_texts(page).map_err(ser::Error::custom)? {
                    let raw = if entry.has_text { &text.raw } else { "" };
                    list.serialize_element(&Shown { entry, raw })?;
                }
            }
        }
        list.end()
    }
}

/// By table, the entries whose ids are given, or all if none is.
fn chosen(
    engine: &Engine,
    tables: &[TableName],
    ids: &[i64],
) -> Result<BTreeMap<TableName, Vec<QuarantineEntry>>> {
    let wanted: HashSet<_> = ids.iter().collect();
    let mut chosen = BTreeMap::<_, Vec<_>>::new();
    for entry in list(engine, tables)?.entries {
        if wanted.is_empty() || wanted.contains(&entry.id) {
            chosen.entry(entry.table.clone()).or_default().push(entry);
        }
    }
    Ok(chosen)
}

/// Fails unless one of the profiles has each of the entries.
pub fn check_ids(parts: &Parts<'_>, ids: &[i64]) -> Result<()> {
    let mut missing = BTreeSet::from_iter(ids);
    for part in &parts.parts {
        if !missing.is_empty() {
            let found: HashSet<_> = list(part.engine, &part.only)?
                .entries
                .iter()
                .map(|it| it.id)
                .collect();
            missing.retain(|id| !found.contains(id));
        }
    }
    match missing.first() {
        Some(id) => Err(Error::settings(
            format!("the quarantine has no entry {id}"),
            "`tidemark quarantine list` shows the ids.",
        )),
        None => Ok(()),
    }
}

/// Returns how many were dropped.
pub fn drop_entries(engine: &Engine, tables: &[TableName], ids: &[i64]) -> Result<usize> {
    let mut dropped = 0;
    for (table, entries) in chosen(engine, tables, ids)? {
        let ids: HashSet<_> = entries.iter().map(|entry| entry.id).collect();
        let session = engine.connect(Access::Write)?;
        session.install()?;
        dropped += change_table(&session, &table, |table, plan| {
            let stored = session.quarantined(table.state.owner(TableSlot::Main))?;
            let chosen = stored
                .iter()
                .filter(|it| !it.is_dropped && ids.contains(&it.id));
            let dropped: Vec<_> = chosen.map(|entry| entry.id).collect();
            let count = dropped.len();
            let writes = QuarantineWrites {
                dropped,
                ..Default::default()
            };
            plan.write_quarantine(TableSlot::Main, &stored, writes);
            Ok(count)
        })?;
    }
    Ok(dropped)
}

#[derive(Default)]
pub struct Replayed {
    pub stored: usize,
    /// Those that still cannot be stored, each with today's reason.
    pub left: Listings,
}

/// Converts entries again under the present settings, and merges them as if they had just arrived.
pub fn replay(
    engine: &Engine,
    tables: &[TableName],
    ids: &[i64],
    operator: Operator<'_>,
) -> Result<Replayed> {
    // The sync may take an entry's text, for a new filter or mask, and that changes its id but not its place.
    let identities = |(table, entries): (TableName, Vec<QuarantineEntry>)| {
        let pairs = entries.into_iter().map(|entry| (entry.id, entry.place));
        (table, pairs.collect::<Vec<_>>())
    };
    let chosen: BTreeMap<_, _> = chosen(engine, tables, ids)?
        .into_iter()
        .map(identities)
        .collect();
    let names: Vec<_> = chosen.keys().cloned().collect();
    if names.is_empty() {
        return Ok(Replayed::default());
    }
    // New settings take effect through a sync, which may itself read the rows again.
    let report = engine.sync(Run {
        only: &names,
        operator,
        ..Default::default()
    })?;
    let (session, stored) = engine.snapshot(Access::Write, None)?;
    let discovery = Arc::new(Discovery::take(engine, stored, &names, None)?);
    let mut left = Vec::new();
    for (name, entries) in &chosen {
        let stop = report
            .stopped()
            .find(|table| table.name == *name)
            .and_then(|table| table.error.clone());
        let outcome = again_on_conflict(|| replay_table(&discovery, &session, name, entries));
        left.extend(outcome.map_err(|error| stop.unwrap_or(error).at(name))?);
        session.release(std::slice::from_ref(name))?;
    }
    let before: usize = chosen.values().map(Vec::len).sum();
    Ok(Replayed {
        stored: before.saturating_sub(left.len()),
        left: Listings(vec![Listing {
            session,
            entries: left,
        }]),
    })
}

/// Returns the entries that are left.
fn replay_table(
    discovery: &Arc<Discovery>,
    session: &Session,
    name: &TableName,
    chosen: &[(i64, String)],
) -> Result<Vec<QuarantineEntry>> {
    let mut state = session.open_one(name, LOCK_WAIT)?.state;
    let discovery = discovery.paired_with(&state)?;
    if *state.settings != discovery.settings_of(&state)? || state.maintenance.redaction().is_some()
    {
        let remedy = "Run `tidemark sync`, then replay again.";
        return Err(Kind::NotReady.error("the new settings are not applied yet", remedy));
    }
    let mut entries = session.entries(&state, TableSlot::Main)?;
    let (ids, places): (HashSet<_>, HashSet<_>) = chosen.iter().cloned().unzip();
    entries.retain(|entry| ids.contains(&entry.id) || places.contains(&entry.place));
    let mut left = Vec::new();
    for page in QuarantineEntry::pages(&entries) {
        let (batch, left_of_page) =
            convert(&discovery, session, &state, &session.with_texts(page)?)?;
        if let Some(plan) = define::restructure(session, &state, &batch.structure)? {
            views::commit_around_views(session, std::slice::from_ref(&plan))?;
            state = plan.after;
        }
        let left_ids: HashSet<_> = left_of_page.iter().map(|entry| entry.id).collect();
        let all_ids = page.iter().map(|entry| entry.id);
        let replayed = all_ids.filter(|id| !left_ids.contains(id)).collect();
        let mut plan = WritePlan::new(&state, session.now());
        Merge::new(&state, batch, TableSlot::Main, usize::MAX)
            .replaying(replayed)
            .plan(session, &mut plan)?;
        session.commit(std::slice::from_ref(&plan))?;
        state = plan.after;
        left.extend(left_of_page);
    }
    Ok(left)
}

/// A batch of the entries that can be stored now, and the others.
fn convert(
    discovery: &Discovery,
    session: &Session,
    state: &TableState,
    entries: &[(&QuarantineEntry, EntryText)],
) -> Result<(Batch, Vec<QuarantineEntry>)> {
    let (name, structure) = (&state.name, state.made_structure()?);
    let newest = discovery.source.shape(name, &state.settings)?;
    let column = |name: &String| match position(&newest.columns, name) {
        Some(at) => newest.columns[at].clone(),
        None => {
            let stored = position(&structure.columns, &stored_name(name));
            Column::new(
                name,
                stored.map_or(Type::LONG_TEXT, |at| structure.columns[at].kind),
            )
        }
    };
    let order = discovery.source.capabilities(name)?.order;
    let empty = || Batch::new(structure.clone(), order);
    let mut converted = empty();
    let mut keep = |batch| {
        converted = batch;
        Ok(())
    };
    let sizes = Sizes::whole(usize::MAX, session.limits());
    let mut out = Builder::new(
        name,
        &state.settings,
        Input::Screened,
        sizes,
        empty(),
        &mut keep,
    );
    let mut shape = Arc::new(SourceSchema::default());
    let mut left = Vec::new();
    for &(entry, ref text) in entries {
        let Some(cells) = cells_of(text) else {
            left.push(entry.clone());
            continue;
        };
        if !cells
            .keys()
            .eq(shape.columns.iter().map(|column| &column.name))
        {
            shape = Arc::new(SourceSchema {
                columns: cells.keys().map(column).collect(),
                ..Default::default()
            });
        }
        out.bind(&shape)?;
        out.push(
            &cells.values().map(|cell| cell.as_str()).collect::<Vec<_>>(),
            || entry.id.to_string(),
        );
    }
    out.flush(Progress::default())?;

    let rejects = std::mem::take(&mut converted.rejects).into_iter();
    let mut reasons: HashMap<_, _> = rejects
        .map(|reject| (reject.place, reject.reason))
        .collect();
    for &(entry, _) in entries {
        if let Some(reason) = reasons.remove(&entry.id.to_string()) {
            let mut entry = entry.clone();
            entry.reason = reason;
            left.push(entry);
        }
    }
    Ok((converted, left))
}

/// None for a row that cannot be converted again, as a misaligned one.
fn cells_of(text: &EntryText) -> Option<serde_json::Map<String, serde_json::Value>> {
    let cells: serde_json::Map<_, _> = serde_json::from_str(text.cells.as_deref()?).ok()?;
    if cells.keys().any(|name| same_name(name, ID)) {
        Some(cells)
    } else {
        None
    }
}

/// What to do about so many entries of a table, of which some have cells for `replay`.
pub fn how_to_clear(table: &str, replayable: u64, all: u64) -> String {
    let replay = format!(
        "Mend the records, or set `types` for the table and run `tidemark quarantine replay {table}`. \
         An entry that outlasts its record's next version is for the history; `tidemark quarantine drop` does without it."
    );
    let reload = format!(
        "A row that is misaligned or has lost its text cannot be replayed: mend its file and run \
         `tidemark reload {table}`, or do without it by `tidemark quarantine drop`."
    );
    let steps = [(replayable > 0, replay), (replayable < all, reload)];
    Vec::from_iter(
        steps
            .into_iter()
            .filter_map(|(is_so, step)| is_so.then_some(step)),
    )
    .join(" ")
}
