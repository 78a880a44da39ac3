//! The part of `companies` that no single row can settle: whether its table has companies at all,
//! and which company its parent has. Every batch of a source passes here before it is stored.

use std::ops::ControlFlow;
use std::time::Duration;

use super::parents::Parents;
use crate::batch::{
    Batch, ChildRow, Cursor, Input, ReadStatus, company_column_gone, names_no_company,
};
use crate::destination::Session;
use crate::error::{Interrupt, Result};
use crate::source::Purpose;
use crate::sync::apply::Batches;
use crate::sync::companies;
use crate::sync::discovery::Discovery;
use crate::table::TableState;

/// A row whose parent has not come so long after it is an orphan, and holds up its table no longer.
/// It spans two hourly folders.
const PARENT_WAIT: Duration = Duration::from_secs(2 * 3600);

type Apply<'f> = &'f mut dyn FnMut(Batch) -> Result<ControlFlow<()>>;

pub struct Gate<'a> {
    batches: &'a Batches<'a>,
    parents: Option<Parents<'a>>,
    /// Some row of the table, or of its parent, has named a company.
    has_companies: bool,
}

enum Verdict {
    Passes,
    /// So many of the batch's rows come before the first whose parent is yet to come.
    WaitsAfter(usize),
}

impl<'a> Gate<'a> {
    pub fn new(
        session: &'a Session,
        discovery: &'a Discovery,
        state: &TableState,
        batches: &'a Batches<'a>,
    ) -> Self {
        let parents = Parents::of(
            session,
            discovery,
            &batches.request.settings.filter,
            batches.sizes,
        );
        let has_any = |state: &TableState| !state.privacy.companies.named.is_empty();
        Self {
            has_companies: has_any(state)
                || parents.as_ref().is_some_and(|it| has_any(&it.state())),
            batches,
            parents,
        }
    }

    /// As `Batches::for_each`. Fails with `Interrupt::ParentPending` after the last row before one that must wait.
    pub fn for_each(
        &mut self,
        mut apply: impl FnMut(Batch) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.pass(&mut apply, |batches, judge| batches.for_each(judge))
    }

    /// The same, as `Batches::for_each_in_turn`.
    pub fn for_each_in_turn(
        &mut self,
        mut apply: impl FnMut(Batch) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.pass(&mut apply, |batches, judge| batches.for_each_in_turn(judge))
    }

    fn pass(
        &mut self,
        apply: Apply<'_>,
        read: fn(&Batches<'_>, Apply<'_>) -> Result<()>,
    ) -> Result<()> {
        let batches = self.batches;
        let (mut cursor, mut ready_rows) = (batches.request.cursor.cloned(), None);
        read(batches, &mut |mut batch| match self.judge(&mut batch)? {
            Verdict::Passes => {
                cursor = Some(batch.progress.cursor.clone());
                apply(batch)
            }
            Verdict::WaitsAfter(rows) => {
                ready_rows = Some(rows);
                Ok(ControlFlow::Break(()))
            }
        })?;
        let Some(rows) = ready_rows else {
            return Ok(());
        };
        if rows > 0
            && self
                .pass_first_rows(cursor.as_ref(), rows, apply)?
                .is_break()
        {
            return Ok(());
        }
        Err(Interrupt::ParentPending.because(
            "a row's parent has not been exported yet, so the table waits before that row",
        ))
    }

    /// Only the source knows the cursor within a batch, so the rows before the wait are read again.
    fn pass_first_rows(
        &mut self,
        cursor: Option<&Cursor>,
        rows: usize,
        apply: Apply<'_>,
    ) -> Result<ControlFlow<()>> {
        let shorter = self.batches.nested(cursor, rows);
        let mut flow = ControlFlow::Continue(());
        shorter.for_each_in_turn(|mut batch| {
            if matches!(self.judge(&mut batch)?, Verdict::Passes) {
                flow = apply(batch)?;
            }
            Ok(ControlFlow::Break(()))
        })?;
        Ok(flow)
    }

    fn judge(&mut self, batch: &mut Batch) -> Result<Verdict> {
        let request = &self.batches.request;
        // A comparison stores nothing, and must get to its end.
        let is_comparison = matches!(request.purpose, Purpose::AsOf(_));
        // Nothing more comes to an old table, as far as an adoption goes.
        let may_wait = !is_comparison && !batch.progress.is_adopted;
        if let Some(parents) = &mut self.parents {
            let children = &batch.companies.children;
            let known =
                parents.companies(&Vec::from_iter(children.iter().map(|child| child.parent)))?;
            let may_yet_come = |child: &&ChildRow| {
                let deadline = child.time.map(|time| time.plus(PARENT_WAIT));
                !known.contains_key(&child.parent) && deadline > parents.complete_through()
            };
            if let Some(child) = children.iter().find(may_yet_come).filter(|_| may_wait) {
                return Ok(Verdict::WaitsAfter(
                    child.changes_before + child.rejects_before,
                ));
            }
            batch.judge_children(&request.settings.filter, |recid| {
                Some(&known.get(&recid)?.company)
            });
        }
        let settings = request.settings;
        let is_screened = matches!(self.batches.input, Input::Screened);
        let goes_by_company = settings.fails_closed && !settings.filter.companies.is_empty();
        if goes_by_company && !is_comparison && !is_screened {
            self.check_companies(batch)?;
        }
        Ok(Verdict::Passes)
    }

    fn check_companies(&mut self, batch: &mut Batch) -> Result<()> {
        let notes = &mut batch.companies;
        if self.has_companies && notes.lacks_column {
            return Err(company_column_gone());
        }
        self.has_companies |= !notes.named.is_empty();
        if self.has_companies || !notes.has_unnamed || self.batches.request.settings.is_shared {
            return Ok(());
        }
        if batch.progress.read_status == ReadStatus::More {
            notes.named = companies::search(self.batches, Some(&batch.progress.cursor))?;
            self.has_companies = !notes.named.is_empty();
        }
        if self.has_companies {
            Ok(())
        } else {
            Err(names_no_company())
        }
    }
}
