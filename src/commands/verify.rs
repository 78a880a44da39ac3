//! `verify` and `reconcile`: the checks of tables, on request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use crate::destination::{Access, FORMAT, Session};
use crate::error::{Error, Interrupt, Kind, Problem, Result};
use crate::schema::TableName;
use crate::sync::check::{
    DigestCheck, Findings, Mode, Occasion, Reconciler, compare_with_source, why_not_reconciled,
};
use crate::sync::consent::namesake;
use crate::sync::{Discovery, Engine, Operator, change_table};
use crate::table::{Action, Lack};
use crate::words::counted;

pub fn verify(
    engine: &Engine,
    only: &[TableName],
    mode: Mode,
    budget: Option<Duration>,
) -> Result<Vec<Findings>> {
    let deadline = budget.map(|budget| Instant::now() + budget);
    each_table(engine, only, |discovery, session, findings| {
        let name = findings.name.clone();
        // The digests need no source, so they are judged whatever becomes of this.
        let known =
            compare_with_source(discovery, session, mode, findings).unwrap_or_else(|error| {
                *findings = Findings {
                    error: Some(as_told(error)),
                    ..Findings::of(&name)
                };
                HashSet::default()
            });
        session.release(std::slice::from_ref(&name))?;
        let detail = match &findings.error {
            Some(error) => format!("against the source: {}", error.message),
            None => format!("against the source: {}", findings.summary()),
        };
        session.audit(Action::Verify, &[(Some(name.clone()), detail)])?;
        if findings.error.is_none() {
            note_differences(session, findings)?;
        }
        let check = DigestCheck {
            session,
            table: &name,
            occasion: Occasion::Command,
            deadline,
            known: &known,
        };
        findings.join(check.run()?.ok_or_else(|| out_of_time("verify"))?);
        let state = session.inspect_one(&name)?.state;
        // Differences have their counts, so only another gap is an error.
        let is_counted = |lack: &Lack| lack.is_edit() || *lack == Lack::Unverified;
        let gap = state
            .problems
            .gaps
            .first(|lack| !is_counted(lack) || findings.differences() <= findings.repaired);
        // A table that has stopped at lost folders is right only as of its cursor, and cannot go on.
        let stop = state
            .problems
            .stop
            .as_ref()
            .filter(|it| it.kind == Kind::Purged);
        let problem = gap.map(|gap| &gap.problem).or(stop);
        findings.error = findings.error.take().or(problem.map(Problem::error));
        Ok(())
    })
}

/// A table that is known to differ from its source must not go on as `ok`.
fn note_differences(session: &Session, findings: &Findings) -> Result<()> {
    let (name, left) = (
        &findings.name,
        findings.differences().saturating_sub(findings.repaired),
    );
    let state = session.inspect_one(name)?.state;
    let has_gap = state
        .problems
        .gaps
        .all()
        .any(|it| it.lack == Lack::Unverified);
    // Finding no difference on a purged lake does not end the gap: the rows may just be unjudged now.
    let is_mended = findings.repaired > 0 || findings.unjudged.count == 0;
    let changes_gap = left > 0 || (has_gap && is_mended);
    if !changes_gap {
        return Ok(());
    }
    change_table(session, name, |_, plan| {
        let gaps = &mut plan.after.problems.gaps;
        if left == 0 {
            gaps.close(|lack| *lack == Lack::Unverified);
        } else {
            let error = Kind::Source.error(
                format!(
                    "the table differs from its source in {}",
                    counted(left, "row")
                ),
                format!("Run `tidemark verify {name} --repair`. If the source has lost them since, accept that with `tidemark reload {name} --force`."),
            );
            gaps.replace(Lack::Unverified, error, &findings.keys(), plan.stamp);
        }
        Ok(())
    })
}

pub fn reconcile(
    engine: &Engine,
    only: &[TableName],
    mode: Mode,
    operator: Operator<'_>,
    budget: Option<Duration>,
) -> Result<Vec<Findings>> {
    let no_application = || {
        Error::settings(
            "no application is set",
            "Set `application` to the URL of the export's Dataverse environment.",
        )
    };
    let api = engine.application.clone().ok_or_else(no_application)??;
    let deadline = budget.map(|budget| Instant::now() + budget);
    each_table(engine, only, |discovery, session, findings| {
        let state = session.inspect_one(&findings.name)?.state;
        if let Some(reason) = why_not_reconciled(discovery, &state) {
            if !only.is_empty() {
                return Err(reason);
            }
            findings.is_left_out = true;
            findings.warn(format!("not reconciled: {reason}"));
            return Ok(());
        }
        let reconciler = Reconciler::new(
            (discovery, session, &api),
            &state.name,
            Occasion::Command,
            deadline,
        );
        *findings = reconciler
            .run(mode, operator)?
            .ok_or_else(|| out_of_time("reconcile"))?;
        // Only the digests can tell whether the refills have mended the edited rows.
        if mode == Mode::Repair
            && state
                .problems
                .gaps
                .first(|lack| *lack == Lack::Edited)
                .is_some()
        {
            let check = DigestCheck {
                session,
                table: &state.name,
                occasion: Occasion::Command,
                deadline,
                known: &HashSet::default(),
            };
            check.run()?.ok_or_else(|| out_of_time("verify"))?;
        }
        let state = session.inspect_one(&findings.name)?.state;
        let is_left = |lack: &Lack| match lack {
            Lack::Secured(_) | Lack::StaleRefills { .. } => true,
            lack => *lack == Lack::Edited && mode == Mode::Repair,
        };
        let gap = state.problems.gaps.first(is_left);
        findings.error = findings.error.take().or(gap.map(|gap| gap.problem.error()));
        Ok(())
    })
}

fn each_table(
    engine: &Engine,
    only: &[TableName],
    check: impl Fn(&Arc<Discovery>, &Session, &mut Findings) -> Result<()>,
) -> Result<Vec<Findings>> {
    engine.check_settings()?;
    let (_, stored) = engine.snapshot(Access::Read, None)?;
    let discovery = Arc::new(Discovery::take(engine, stored, only, None)?);
    let mut kept: Option<Session> = None;
    let mut check_table = |findings: &mut Findings| {
        discovery.table_settings(&findings.name)?;
        let not_ready =
            |why| Err(Kind::NotReady.error(why, "Run `tidemark sync`, then check again."));
        if !discovery.is_made(&findings.name) {
            return not_ready("the table has not been loaded yet");
        } else if discovery.stored.format < Some(FORMAT) {
            return not_ready(
                "the target was last synced by an earlier release, which keeps no digests",
            );
        }
        namesake::check(&discovery)?;
        // After a failure the connection may be lost, so the next table gets another.
        let session = kept
            .take()
            .map_or_else(|| engine.connect(Access::Write), Ok)?;
        check(&discovery, &session, findings)?;
        kept = Some(session);
        Ok(())
    };
    let mut all = Vec::new();
    for table in &discovery.tables {
        let mut findings = Findings::of(&table.name);
        if let Err(error) = check_table(&mut findings) {
            findings.error.get_or_insert(as_told(error));
        }
        findings
            .profile
            .clone_from(&engine.settings.written.profile);
        all.push(findings);
    }
    Ok(all)
}

fn as_told(error: Error) -> Error {
    if error.is(Interrupt::Conflict) {
        Kind::NotReady.error(
            "another run changed the table during the comparison",
            "Check again.",
        )
    } else {
        error
    }
}

fn out_of_time(command: &str) -> Error {
    Kind::NotReady.error(
        "the time budget is over, and the check is not",
        format!("Run `tidemark {command}` again, which goes on from there."),
    )
}
