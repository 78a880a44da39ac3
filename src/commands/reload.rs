//! `reload`: starts a full read of tables. Syncs do the reading.

use std::sync::Arc;

use crate::destination::{IfGone, OpenTable, Session, catalogue};
use crate::error::{Error, Kind, Result};
use crate::sync::{
    Discovery, Engine, LOCK_WAIT, Report, Run, Sources, TableReport, again_on_conflict,
};
use crate::table::{
    FullRead, Gap, Lack, Presence, ReadTerms, Reason, Start, Status, TableDefinition, TableState,
    WritePlan,
};
use crate::views;

#[derive(Clone, Copy, Default)]
pub struct Reload<'a> {
    pub from: Option<&'a str>,
    /// Accepts a source that is empty, or that no longer has the table's start.
    pub force: bool,
    pub detach: bool,
}

/// Reloads the tables that `run` is narrowed to, or all.
pub fn reload(engine: &Engine, reload: Reload<'_>, run: Run<'_>) -> Result<Report> {
    let (mut asked, warnings) = ask(engine, reload, run)?;
    let begun = asked.iter().filter(|table| table.state != Status::Stopped);
    let begun: Vec<_> = begun.map(|table| table.name.clone()).collect();
    let mut report = Report {
        selected: asked.len(),
        work_left: !begun.is_empty(),
        ..Default::default()
    };
    if !reload.detach && !begun.is_empty() {
        report = engine.sync(Run {
            only: &begun,
            is_reload: true,
            ..run
        })?;
        for table in &mut report.tables {
            let name = table.name.clone();
            let earlier = asked.extract_if(.., |asked| asked.name == name);
            for warning in earlier.flat_map(|asked| asked.warnings) {
                table.warn(warning);
            }
        }
    }
    report.tables.extend(asked);
    report.warnings.extend(warnings);
    Ok(report)
}

/// Begins the reads. Returns a report for each table, and warnings.
fn ask(
    engine: &Engine,
    reload: Reload<'_>,
    run: Run<'_>,
) -> Result<(Vec<TableReport>, Vec<String>)> {
    let (mut discovery, mut target, clearance) = engine.begin(run, Sources::Any, None)?;
    discovery.narrow(run.only)?;
    let (discovery, only) = (Arc::new(discovery), run.only);
    let mut reports = Vec::new();
    for table in discovery
        .tables
        .iter()
        .filter(|table| table.presence != Presence::Gone || !only.is_empty())
    {
        let name = &table.name;
        let mut is_first_try = true;
        let outcome = discovery.table_settings(name).and_then(|_| {
            target.retrying(|session| {
                again_on_conflict(|| {
                    let table = session.open_one(name, LOCK_WAIT)?;
                    // The first try may have failed because the source changed, so later tries ask it again.
                    let discovery = if is_first_try {
                        discovery.paired_with(&table.state)?
                    } else {
                        Arc::new(discovery.again([&table.state])?)
                    };
                    is_first_try = false;
                    let report = begin(session, &discovery, &table, reload)?;
                    session.release(std::slice::from_ref(name)).map(|()| report)
                })
            })
        });
        match outcome {
            Ok(report) => reports.push(TableReport {
                name: name.clone(),
                ..report
            }),
            Err(error) if error.kind == Kind::Settings && reports.is_empty() => return Err(error),
            Err(error) => {
                let mut report = TableReport::new(name, discovery.stored.state(name));
                report.stop(error);
                reports.push(report);
            }
        }
    }
    Ok((reports, clearance.warnings))
}

fn begin(
    session: &Session,
    discovery: &Discovery,
    table: &OpenTable,
    reload: Reload<'_>,
) -> Result<TableReport> {
    let state = &table.state;
    let start = discovery.full_read_start(state, reload.from)?;
    let is_same_source = state.is_from(&discovery.identity);
    // A partial read would leave such a gap, whose remedy is this very command.
    let needs_whole_read = |lack: &Lack| lack.is_missing_changes() && !lack.is_missing_rows();
    let needs_force = state.stats.rows > 0 || state.problems.gaps.first(needs_whole_read).is_some();
    match start.gap.clone() {
        Some(gap) if state.stats.rows > 0 && !is_same_source => {
            let remedy =
                "Export the table again, or load this source into another `schema`.".into();
            return Err(Error { remedy, ..gap });
        }
        Some(gap) if needs_force && !reload.force => return Err(gap),
        _ => {}
    }
    let settings = discovery.settings_after(&state.name, Some(state))?;
    let definition = TableDefinition::allowed(session, discovery, state, settings)?;
    if state.maintenance.redaction().is_some() && definition.protection.redaction.is_some() {
        return Err(Kind::NotReady.error(
            "an earlier mask or filter is still being applied to the stored rows",
            "Run `tidemark sync`, then reload.",
        ));
    }
    let comparison =
        definition.compare(session, table, &discovery.label_digest(), IfGone::Remake)?;
    let mut plan = WritePlan::new(state, session.now());
    plan.after.take_source(&discovery.identity);
    definition.plan(&mut plan, comparison);
    // Whatever made the reload necessary may have parted the history from the table.
    plan.after.check_history();
    let gap = start.gap.clone();
    let reason = Reason::Asked {
        terms: terms(discovery, state, reload, &start)?,
        is_table_whole: catalogue::check_whole(state, &table.catalogue).is_ok(),
    };
    plan.begin_full_read(&discovery.identity, start, reason)?;
    views::commit_around_views(session, std::slice::from_ref(&plan))?;

    let mut report = TableReport {
        work_left: true,
        ..TableReport::new(&state.name, Some(&plan.after))
    };
    if state.full_read().is_some() {
        report.warn(
            "a full read was under way and starts over; `tidemark sync` goes on with one".into(),
        );
    }
    if let Some(gap) = gap {
        let accepts = if reload.force {
            "--force accepts that "
        } else {
            ""
        };
        report.warn(format!(
            "{accepts}the read is partial and deletes no row that it does not see: {}",
            gap.message
        ));
    }
    if reload.force {
        for risk in accepted_by_force(&plan.after) {
            report.warn(format!("--force accepts that {risk}"));
        }
    }
    Ok(report)
}

/// To make a table equal to its own export is what `reload` is for, so that may delete any rows.
/// Another source, or a `--from` that is not where the table's export began, may be a slip.
fn terms(
    discovery: &Discovery,
    state: &TableState,
    reload: Reload<'_>,
    start: &Start,
) -> Result<ReadTerms> {
    let earlier = state
        .full_read()
        .filter(|it| it.source == discovery.identity);
    let (is_own_start, is_final) = match (reload.from, earlier) {
        _ if !state.is_from(&discovery.identity) => (false, false),
        (Some(_), _) => {
            let own = discovery.source.start(&state.name, None, state.cursor())?;
            let first_folder = |start: &Start| discovery.next_folder(start.cursor.as_ref());
            let is_gone = own.gap.is_some();
            (
                !is_gone && first_folder(&own) == first_folder(start),
                is_gone,
            )
        }
        // This read starts where the read that it replaces did, and needs the consent that that one lacked.
        (
            None,
            Some(FullRead {
                terms, would_lose, ..
            }),
        ) => {
            let is_own = !terms.is_asked && would_lose.is_none();
            (terms.may_delete || is_own, terms.is_final)
        }
        (None, None) => (true, false),
    };
    Ok(ReadTerms {
        is_asked: true,
        forced: reload.force,
        may_delete: discovery.consent.has_yes(&state.name) || is_own_start,
        is_final,
    })
}

/// What no longer needs attention after a forced read, even if that read cannot mend it.
fn accepted_by_force(state: &TableState) -> Vec<String> {
    let is_partial = state.full_read().is_some_and(|read| read.partial);
    let remains = |gap: &&Gap| is_partial || gap.lack.outlasts_full_reads();
    let risk = |gap: &Gap| match &gap.lack {
        Lack::Backfill(backfill) => format!("{backfill}, and the stored rows cannot all follow"),
        _ => gap.problem.message.clone(),
    };
    state
        .problems
        .gaps
        .unaccepted()
        .filter(remains)
        .map(risk)
        .collect()
}
