//! The user's side of a sync: progress, consent and the report.

use std::io::Write;
use std::time::Duration;

use indicatif::ProgressBar;

use super::printer::{Printer, WRONG_CALL};
use super::show;
use crate::commands::Parts;
use crate::error::Result;
use crate::sync::{Engine, Operator, Report, Run, TableReport};

#[derive(Clone, Copy)]
pub struct Console<'a> {
    pub out: Printer<'a>,
    pub spinner: &'a ProgressBar,
    pub operator: Operator<'a>,
}

impl Console<'_> {
    /// Returns the exit code.
    pub fn sync(
        self,
        parts: Parts<'_>,
        work: impl Fn(&Engine, Run<'_>) -> Result<Report>,
    ) -> Result<u8> {
        let report = self.with_progress(parts, work)?;
        let code = self
            .out
            .print(&report, show::report, report.needs_attention());
        let _ = std::io::stderr().write_all(show::troubles(&report).as_bytes());
        if report.tables.iter().any(|table| table.lacks_consent) {
            return Ok(WRONG_CALL);
        }
        Ok(if report.has_wrong_settings {
            WRONG_CALL
        } else {
            code
        })
    }

    pub fn with_progress(
        self,
        parts: Parts<'_>,
        work: impl Fn(&Engine, Run<'_>) -> Result<Report>,
    ) -> Result<Report> {
        self.spinner.enable_steady_tick(Duration::from_millis(200));
        let progress = |table: &TableReport| self.spinner.set_message(show::progress(table));
        let budget = parts.time_budget();
        let report = parts.sync(budget, |part, budget| {
            let run = Run {
                only: &part.only,
                budget,
                progress: Some(&progress),
                operator: self.operator,
                ..Default::default()
            };
            work(part.engine, run)
        });
        self.spinner.finish_and_clear();
        report
    }
}
