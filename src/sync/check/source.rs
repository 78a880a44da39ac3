//! Compares a table with its source, value by value, as of the table's cursor.
//!
//! It first compares a digest of each row, which needs little room. Only where those differ is the source
//! read again with all its cells, to name the columns and to repair.

use std::sync::Arc;

use foldhash::HashSet;

use super::findings::{Findings, Mode};
use super::source_copy::SourceCopy;
use crate::batch::{Cursor, Op, Order, ReadStatus, RowWrite, Sizes};
use crate::destination::{OpenTable, Session, Store, catalogue, conflict};
use crate::error::{Error, Kind, Result};
use crate::schema::{self, Key, SourceSchema, Structure};
use crate::settings::TableSettings;
use crate::sync::apply::merge;
use crate::sync::{Comparison, Coverage, Discovery, LOCK_WAIT, Page, Side};
use crate::table::{Action, ApplyPosition, Lack, Pass, Phase, TableSlot, TableState, WritePlan};

/// Returns the keys that differ. Only a repair holds the table's lock.
pub fn compare_with_source(
    discovery: &Arc<Discovery>,
    session: &Session,
    mode: Mode,
    findings: &mut Findings,
) -> Result<HashSet<Key>> {
    let name = findings.name.clone();
    let table = match mode {
        Mode::Compare => session.inspect_one(&name)?,
        Mode::Repair => session.open_existing(&name, LOCK_WAIT)?,
    };
    let discovery = discovery.paired_with(&table.state)?;
    let mut state = table.state.clone();
    let mut compare = |cursor| {
        let (structure, shape) = (
            table.state.made_structure()?,
            discovery.source.shape(&name, &state.settings)?,
        );
        let mut verifier = Verifier {
            discovery: &discovery,
            session,
            cursor,
            compared: still_filled(structure, &shape, &state.settings),
            sizes: Sizes::whole(discovery.settings.batch_rows, session.limits()),
            mode,
            differing: HashSet::default(),
        };
        if verifier.compare(&mut state, findings, Depth::Digests)? == Outcome::NeedsCells {
            *findings = Findings::of(&name);
            verifier.compare(&mut state, findings, Depth::Cells)?;
        }
        Ok(verifier.differing)
    };
    let outcome = check_ready(&discovery, &table).and_then(&mut compare);
    let differing = outcome.map_err(|error| session.unless_moved(&state, error))?;
    session.release(&[name]).map(|()| differing)
}

/// The cursor as of which the table can be compared.
fn check_ready<'t>(discovery: &Discovery, table: &'t OpenTable) -> Result<&'t Cursor> {
    let state = &table.state;
    let settings = discovery.settings_of(state)?;
    let cursor = state
        .cursor()
        .ok_or_else(|| not_ready("the table has not been loaded yet"))?;
    if *state.settings != settings {
        return Err(not_ready(
            "the table's settings have changed since its last sync",
        ));
    }
    let is_between_states = match state.phase {
        Phase::Following(ReadStatus::More) => {
            state.problems.runs_ahead
                || discovery.source.capabilities(&state.name)?.order != Order::Versioned
        }
        Phase::Following(_) => state.maintenance.changes_rows(),
        _ => true,
    };
    if is_between_states || state.maintenance.redaction().is_some() {
        return Err(not_ready("the table is in the middle of a read"));
    }
    // A new export may be incomplete at the cursor, and all that it lacks would look extra.
    if let Some(gap) = state
        .problems
        .gaps
        .first(|lack| matches!(lack, Lack::NewExport | Lack::FailedExport))
    {
        return Err(gap.problem.error());
    }
    catalogue::check_whole(state, &table.catalogue)?;
    Ok(cursor)
}

fn not_ready(why: &str) -> Error {
    Kind::NotReady.error(why, "Run `tidemark sync`, then verify again.")
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Digests,
    Cells,
}

#[derive(PartialEq, Eq)]
enum Outcome {
    Done,
    NeedsCells,
}

struct Verifier<'v> {
    discovery: &'v Discovery,
    session: &'v Session,
    cursor: &'v Cursor,
    /// Which columns the source still fills.
    compared: Vec<bool>,
    sizes: Sizes,
    mode: Mode,
    differing: HashSet<Key>,
}

impl Verifier<'_> {
    /// `state` follows the repairs.
    fn compare(
        &mut self,
        state: &mut TableState,
        findings: &mut Findings,
        depth: Depth,
    ) -> Result<Outcome> {
        let (session, digested) = (
            self.session,
            (depth == Depth::Digests).then(|| self.compared.clone()),
        );
        let copy = SourceCopy::read(
            (self.discovery, session),
            (state, self.cursor),
            self.sizes,
            digested.as_deref(),
        )?;
        let (mut store, structure) = (
            Store::new(state, TableSlot::Main)?,
            state.made_structure()?.clone(),
        );
        store.digested = digested;
        let order = self.discovery.source.capabilities(&state.name)?.order;
        let read = Side {
            session: &copy.session,
            store: Store::new(&copy.state, TableSlot::Main)?,
        };
        let mut comparison = Comparison::new(
            Side { session, store },
            read,
            state.rule(order)?,
            copy.coverage,
            self.sizes,
        )?;
        warn(&copy, comparison.quarantined, findings);

        let mut rows = 0;
        let mut next = Some(ApplyPosition::default());
        while let Some(at) = next.filter(|at| at.pass != Pass::OldTombstones) {
            let mut plan = WritePlan::new(state, session.now());
            let mut page = comparison.page(at, plan.stamp)?;
            let unsettled = page
                .writes
                .extract_if(.., |write| copy.unsettled.contains(&write.key));
            for key in unsettled
                .map(|write| write.key)
                .chain(page.unjudged.iter().copied())
            {
                findings.unjudged.add(key);
            }
            page.writes.retain(is_difference);
            self.leave_out_later_changes(state, &mut page)?;
            if depth == Depth::Digests && !page.writes.is_empty() {
                return Ok(Outcome::NeedsCells);
            }
            self.compare_cells(state, &mut page)?;
            page.writes
                .retain(|write| note(findings, write, &structure, &self.compared));
            if self.mode == Mode::Compare {
                self.differing
                    .extend(page.writes.iter().map(|write| write.key));
            }
            if at.pass == Pass::OldRows {
                rows += if self.mode == Mode::Repair {
                    page.live_after()
                } else {
                    page.live_before
                };
            }
            next = page.next;
            if self.mode == Mode::Repair && !page.writes.is_empty() {
                let repaired = page.writes.len() as u64;
                merge::add_corrections(session, &mut plan, page.writes, page.rows, order)?;
                // The stored count says what the table should have, until all its rows are counted.
                plan.after.stats.rows = state.stats.rows;
                plan.audit(
                    Action::Repair,
                    format!("from the source: {repaired} mended"),
                );
                session.commit(std::slice::from_ref(&plan))?;
                findings.repaired += repaired;
                *state = plan.after;
            }
        }
        findings.rows = rows;
        if self.mode == Mode::Repair && copy.coverage == Coverage::Whole {
            self.store_count(state, rows)?;
        }
        Ok(Outcome::Done)
    }

    /// What a sync has written since the comparison began is left to the digests. After any other
    /// change of the table, the copy says nothing of it.
    fn leave_out_later_changes(&self, state: &TableState, page: &mut Page) -> Result<()> {
        if page.writes.is_empty() || !self.session.has_moved(state)? {
            return Ok(());
        }
        let now = self.session.inspect_one(&state.name)?.state;
        let has_followed = now.settings == state.settings
            && now.stats.loaded == state.stats.loaded
            && now.full_read().is_none();
        let Some(stamp) = state
            .stats
            .published
            .filter(|_| has_followed && self.mode == Mode::Compare)
        else {
            return Err(conflict());
        };
        let keys = Vec::from_iter(page.writes.iter().map(|write| write.key));
        let changed =
            self.session
                .changed_since(&Store::new(state, TableSlot::Main)?, &keys, stamp)?;
        page.writes
            .retain(|write| write.op != Some(Op::Resink) && !changed.contains(&write.key));
        Ok(())
    }

    /// A row of another version is rewritten whatever its cells are, but the report names them.
    fn compare_cells(&self, state: &TableState, page: &mut Page) -> Result<()> {
        let has_other_version = |write: &&mut RowWrite| {
            write.op == Some(Op::Rewrite) && write.old_rank.version != write.rank.version
        };
        let mut writes: Vec<_> = page.writes.iter_mut().filter(has_other_version).collect();
        let rows = writes
            .iter()
            .filter_map(|write| Some((write.key, write.row?)));
        let store = Store::new(state, TableSlot::Main)?;
        let mut found = merge::differing_cells(self.session, &store, &page.rows, &rows.collect())?;
        for write in &mut writes {
            write.differing = found.remove(&write.key).unwrap_or_default();
        }
        Ok(())
    }

    /// A whole source has settled the number of live rows.
    fn store_count(&self, state: &mut TableState, rows: i64) -> Result<()> {
        if rows == state.stats.rows || self.session.has_moved(state)? {
            return Ok(());
        }
        let mut plan = WritePlan::new(state, self.session.now());
        plan.after.stats.rows = rows;
        // Rows that someone has removed by hand have left no tombstones.
        if rows < state.stats.rows {
            plan.after.stats.snapshot_from = Some(plan.stamp);
        }
        self.session.commit(std::slice::from_ref(&plan))?;
        *state = plan.after;
        Ok(())
    }
}

fn warn(copy: &SourceCopy, bad_rows: u64, findings: &mut Findings) {
    if copy.coverage == Coverage::Partial {
        findings.warn("part of the source has been purged or replaced, so rows that are not in the rest are judged by their digests alone");
    }
    if !copy.unsettled.is_empty() {
        findings.warn("rows that have changed at the source since the last sync are judged by their digests alone");
    }
    if bad_rows > 0 {
        findings.warn(format!(
            "rows of the source that cannot be stored, and are not compared: {bad_rows}"
        ));
    }
}

/// Other writes change only a tombstone, or a row that is deleted either way.
fn is_difference(write: &RowWrite) -> bool {
    write.live != write.was_live
        || write.op == Some(Op::Rewrite)
        || (write.op == Some(Op::Resink) && write.live)
}

/// Returns whether the write mends a difference. `compared` says which columns the source still fills.
fn note(
    findings: &mut Findings,
    write: &RowWrite,
    structure: &Structure,
    compared: &[bool],
) -> bool {
    if write.live != write.was_live {
        let keys = if write.live {
            &mut findings.missing
        } else {
            &mut findings.extra
        };
        keys.add(write.key);
        return true;
    }
    let mut columns = Vec::new();
    if write.op == Some(Op::Resink) {
        let has_same_sink = write.old_rank.sink == write.rank.sink;
        columns.push(if has_same_sink {
            schema::SINK_CREATED
        } else {
            schema::SINK_MODIFIED
        });
    }
    if write.old_rank.version != write.rank.version {
        columns.push(schema::VERSION);
    }
    for at in write.differing.iter().filter(|at| compared[**at]) {
        let name = structure.columns[*at].name.as_str();
        columns.push(if name == structure.key {
            schema::ID
        } else {
            name
        });
    }
    if !columns.is_empty() {
        findings.differing.add(write.key);
    }
    findings
        .columns
        .extend(columns.iter().map(|name| (*name).to_owned()));
    !columns.is_empty()
}

/// For each stored column, whether the source has it and the settings select it. Types play no
/// part, since the newest may belong to work that is still pending.
fn still_filled(
    structure: &Structure,
    newest: &SourceSchema,
    settings: &TableSettings,
) -> Vec<bool> {
    let selected = newest
        .columns
        .iter()
        .filter(|column| settings.selects(&column.name));
    let filled: HashSet<_> = selected
        .map(|column| schema::stored_name(&column.name).to_lowercase())
        .collect();
    structure
        .columns
        .iter()
        .map(|column| filled.contains(&column.name.to_lowercase()))
        .collect()
}
