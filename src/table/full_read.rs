//! Full reads: the source goes into a shadow table, and then only the differences into the table.

use serde::{Deserialize, Serialize};

use super::backfill::Backfill;
use super::checkpoint::Start;
use super::gaps::{Gap, Gaps, Lack};
use super::maintenance::{Paging, Redaction, RedactionPass, Task};
use super::names::TableSlot;
use super::objects::create_shadow;
use super::plan::{Action, ShadowEnd, Write, WritePlan};
use super::proof::Sealing;
use super::state::{LoadProgress, Phase, TableState};
use crate::batch::{BadRows, Batch, Cursor, Order, Quarantined, ReadStatus};
use crate::error::{Error, Kind, Result};
use crate::schema::Time;
use crate::words::counted;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FullRead {
    pub source: String,
    /// The source's cursor for the shadow table.
    pub cursor: Option<Cursor>,
    pub position: Option<String>,
    pub complete_through: Option<Time>,
    pub records: u64,
    /// As the source counts them, if it does.
    pub live_rows: Option<u64>,
    pub key_sum: Option<u32>,
    /// The source no longer has all of the table.
    pub partial: bool,
    /// The table has read all that comes before the read's start, so a partial read leaves no row out.
    pub joins_table: bool,
    /// The read has every folder from the first on in which the table has missed something.
    pub covers_losses: bool,
    /// When the folder was opened at which the read starts.
    pub opened: Option<Time>,
    pub terms: ReadTerms,
    pub fallback: Fallback,
    /// They become the table's when the read is applied.
    pub gaps: Gaps,
    pub bad_rows: BadRows,
    /// The table's live rows up to the position, while `Pass::OldRows` has counted them all.
    pub counted: Option<i64>,
    /// The most records that an earlier attempt had read when its cursor expired.
    pub furthest_expiry: u64,
    /// How many attempts in a row have expired without getting further.
    pub futile_restarts: u32,
    /// So many live rows would be lost, and the read waits for consent to that.
    pub would_lose: Option<u64>,
    /// A table beside the shadow has the versions that were read. They reach the history last.
    pub has_versions: bool,
}

/// What the user has said of a full read. A read that starts over keeps its terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadTerms {
    /// `reload` began the read, and no sync.
    pub is_asked: bool,
    /// `--force`: the source may be empty or incomplete.
    pub forced: bool,
    /// The read may delete any number of rows.
    pub may_delete: bool,
    /// `--from` named the first folder, and the table's own start is gone from the lake. So no later
    /// read can undo the deletes of this read.
    pub is_final: bool,
}

/// What the table is left with, if its full read cannot finish.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fallback {
    /// The table's own cursor still fits its rows, so the table can go on from there.
    OwnCursor,
    /// The table has no cursor, or lacks changes from before it.
    #[default]
    Nothing,
    /// The table has part of the differences of an earlier full read.
    HalfApplied,
}

/// How far the comparison of a shadow table with its table has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplyPosition {
    pub pass: Pass,
    pub paging: Paging,
}

impl ApplyPosition {
    pub fn start_of(pass: Pass) -> Self {
        let paging = Paging::default();
        Self { pass, paging }
    }
}

/// Whose keys are being gone through to find differences. Only the first pass deletes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pass {
    #[default]
    NewRows,
    NewTombstones,
    OldRows,
    OldTombstones,
    /// The versions that were read go into the history.
    Versions,
}

/// Why a full read begins.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    /// `reload`. A table that is not whole has lost its target table or a column.
    Asked {
        terms: ReadTerms,
        is_table_whole: bool,
    },
    /// The user has consented to the deletes of a read that waited. The source is read once more
    /// first, as it may have been mended meanwhile.
    Consented,
    /// The settings need something that the stored rows lack.
    Backfill,
    /// The table's strategy, a new export, or a cursor that has expired.
    Due,
    /// The table has passed over changes that it could not rank, so its cursor no longer fits its rows.
    Losses,
}

impl FullRead {
    /// What `futile_restarts` would be, if the cursor expired now.
    pub fn futile_restarts_after_expiry(&self) -> u32 {
        if self.records > self.furthest_expiry {
            0
        } else {
            self.futile_restarts + 1
        }
    }

    /// Accepts the gaps that a forced read has found. The `reload` itself tells its user of each. A later
    /// sync runs unattended, and may have met a new loss, so it accepts only what the table already had.
    pub fn accept_findings(&mut self, state: &TableState, is_reload: bool) {
        if self.terms.forced {
            let was_known = |gap: &Gap| state.problems.gaps.all().any(|old| old.covers(gap));
            // Whoever forced the read did not know of an export that began after its start.
            self.gaps
                .accept(|gap| gap.lack != Lack::NewExport && (is_reload || was_known(gap)));
        }
    }

    /// Repairs up to this time do not hold against the read, whose export began after them or is another.
    pub fn repairs_since(&self, state: &TableState) -> Time {
        if state.is_from(&self.source) {
            self.opened.unwrap_or(Time::EARLIEST)
        } else {
            Time::LATEST
        }
    }

    /// What applying the read would cost the table, in words, if that needs consent. `lacking` counts
    /// the table's live rows that the read lacks.
    pub fn losses(&self, state: &TableState, lacking: u64) -> Option<String> {
        let (lacking_rows, rows) = (counted(lacking, "live row"), state.stats.rows);
        let source = &self.source;
        if !state.is_from(source) {
            return (lacking > 0).then(|| {
                format!("{source} lacks {lacking_rows} of the table's {rows}, or has them in older versions")
            });
        }
        // The table's own source may lack up to half of the rows, unless the deletes would be final.
        let allowed = if self.terms.is_final {
            0
        } else {
            rows.unsigned_abs() / 2
        };
        (lacking > allowed)
            .then(|| format!("the source lacks {lacking_rows} of the table's {rows}"))
    }
}

impl TableState {
    pub fn is_half_applied(&self) -> bool {
        matches!(self.phase, Phase::Applying(_, at) if at != ApplyPosition::default())
    }

    /// The full read that is under way, if the table can go on from its cursor without that read.
    pub fn read_to_give_up(&self) -> Option<&FullRead> {
        self.full_read()
            .filter(|read| read.fallback == Fallback::OwnCursor && !self.is_half_applied())
    }

    pub fn is_read_forced(&self) -> bool {
        self.full_read().is_some_and(|read| read.terms.forced)
    }

    /// Whether a stored version stays though the full read has a row of its number that fails the filter.
    /// Another source or a new export may give that number to another row. But while a narrower filter
    /// waits for the read to judge the stored versions, the read's word counts.
    pub fn spares_stored_versions(&self) -> bool {
        let Some(read) = self.full_read() else {
            return false;
        };
        let lacks = || self.problems.gaps.all().map(|gap| &gap.lack);
        let is_renumbered = !self.is_from(&read.source) || lacks().any(|it| *it == Lack::NewExport);
        let awaits_filter = lacks().any(|it| {
            matches!(
                it,
                Lack::Backfill(Backfill::NarrowerThan(_) | Backfill::ParentMoved)
            )
        });
        is_renumbered && !awaits_filter
    }

    /// The cursor that tells this source where the table began. That of a full read under way
    /// comes first, so that starting over keeps the read's `--from`.
    pub fn previous_cursor(&self, source: &str) -> Option<&Cursor> {
        let read = self.full_read().filter(|read| read.source == source);
        read.and_then(|read| read.cursor.as_ref())
            .or(self.cursor_in(source))
    }

    /// The table's own cursor, unless the table comes from another source.
    pub fn cursor_in(&self, source: &str) -> Option<&Cursor> {
        self.cursor().filter(|_| self.is_from(source))
    }

    fn fallback(&self, reason: Reason) -> Fallback {
        let earlier = self.full_read().map(|read| read.fallback);
        match (earlier, reason) {
            _ if self.is_half_applied() => Fallback::HalfApplied,
            (Some(earlier), _) if earlier != Fallback::OwnCursor => earlier,
            (_, Reason::Losses) => Fallback::Nothing,
            (_, Reason::Asked { is_table_whole, .. }) if !is_table_whole => Fallback::Nothing,
            _ if self.cursor().is_none() => Fallback::Nothing,
            _ => Fallback::OwnCursor,
        }
    }

    pub(super) fn move_full_read_past(&mut self, batch: &Batch) {
        let Some(mut read) = self.full_read().cloned() else {
            return;
        };
        let progress = &batch.progress;
        read.cursor = Some(progress.cursor.clone());
        read.position = Some(progress.position.clone());
        read.records += batch.records() as u64;
        read.partial |= progress.partial;
        read.live_rows = progress.live_rows;
        read.complete_through = progress.complete_through;
        read.key_sum = progress.key_sum;
        self.phase = match progress.read_status {
            ReadStatus::End => Phase::Applying(read, ApplyPosition::default()),
            read_status => Phase::Reading(read, read_status),
        };
    }
}

impl WritePlan {
    /// Starts a full read with an empty shadow table, in place of any that is under way.
    pub fn begin_full_read(&mut self, source: &str, start: Start, reason: Reason) -> Result<()> {
        let mut read = FullRead {
            source: source.to_owned(),
            cursor: start.cursor,
            partial: start.gap.is_some(),
            opened: start.opened.filter(|_| self.before.is_from(source)),
            fallback: self.before.fallback(reason),
            ..Default::default()
        };
        // A read that starts over joins the earlier read's cursor, which may itself have left folders out.
        let restarted = self.before.full_read().filter(|it| it.source == source);
        read.joins_table = read.fallback == Fallback::OwnCursor
            && restarted.is_none_or(|earlier| earlier.joins_table)
            && self.before.is_from(source)
            && self.before.is_loaded()
            && start.joins_previous;
        // A table's time stands still from its first loss on.
        let is_early_enough =
            read.opened.is_some() && read.opened <= self.before.checkpoint.complete_through;
        read.covers_losses = read.joins_table && is_early_enough && !start.has_lost_folders;
        if let Some(earlier) = self.before.full_read() {
            if earlier.source == source {
                read.terms = earlier.terms;
            }
            if reason == Reason::Due {
                read.furthest_expiry = earlier.furthest_expiry.max(earlier.records);
                read.futile_restarts = earlier.futile_restarts_after_expiry();
            }
        }
        match reason {
            Reason::Asked { terms, .. } => read.terms = terms,
            Reason::Consented => read.terms.may_delete = true,
            Reason::Backfill | Reason::Due | Reason::Losses => {}
        }
        self.drop_shadow(ShadowEnd::Abandoned);
        self.writes.push(Write::Alter(create_shadow(&self.after)?));

        let (state, began) = (&mut self.after, self.stamp);
        state.phase = Phase::Reading(read, ReadStatus::More);
        state.resume();
        state.checkpoint.group_epoch = None;
        state.checkpoint.behind_since.get_or_insert(began);
        state.stats.load = Some(LoadProgress { began, share: None });
        Ok(())
    }

    fn end_full_read(&mut self, end: ShadowEnd, read_status: ReadStatus) {
        self.drop_shadow(end);
        self.after.phase = Phase::Following(read_status);
        self.after.stats.load = None;
        self.after.resume();
    }

    /// Ends a read that has changed nothing. The table goes on from its own cursor, with its gaps.
    pub fn give_up_full_read(&mut self, read: &FullRead, cause: &Error) {
        self.end_full_read(ShadowEnd::Abandoned, ReadStatus::More);
        let is_automatic = !read.terms.is_asked && self.after.is_from(&read.source);
        self.after.problems.gaps.explain(cause, |lack| match lack {
            Lack::NewExport => is_automatic,
            lack => matches!(lack, Lack::Backfill(_)),
        });
    }

    /// Ends a read that has found no row at all without applying it, and gives the error. An export
    /// without rows is more often a fault than a fact. Only the Web API is believed.
    pub fn refuse_empty_read(&mut self, read: &FullRead, order: Order) -> Option<Error> {
        let is_routine = self.after.is_loaded_whole();
        let is_trusted = read.terms.forced || (order == Order::Observed && !is_routine);
        if read.records > 0 || self.after.stats.rows == 0 || is_trusted {
            return None;
        }
        let remedy = format!(
            "If the table really is empty now, run `tidemark reload {} --force --yes`, with the same `--from` if you gave one.",
            self.after.name
        );
        let error = Kind::Empty.error(
            "the source has no row at all, so the table is left as it was",
            remedy,
        );
        self.end_full_read(ShadowEnd::Abandoned, ReadStatus::End);
        let problems = &mut self.after.problems;
        problems.stop = Some(error.clone().into());
        // Without a gap, a table that goes on from its old cursor would look well at the next sync.
        if !is_routine || read.fallback == Fallback::HalfApplied {
            problems
                .gaps
                .open(Lack::EmptySource, error.clone(), self.stamp);
        }
        Some(error)
    }

    /// Makes the read's cursor the table's. `rows` are the table's live rows, as counted, and
    /// `bad_rows` the entries that its quarantine has afterwards.
    pub fn finish_full_read(&mut self, read: FullRead, rows: i64, bad_rows: &[Quarantined]) {
        // Rows that someone has removed by hand have left no tombstones.
        let has_lost_rows = rows < self.after.stats.rows;
        self.settle_gaps(&read, has_lost_rows);
        self.after
            .count_bad_rows(TableSlot::Main, BadRows::of(bad_rows), self.stamp);
        let end = if read.partial {
            ShadowEnd::AppliedInPart
        } else {
            ShadowEnd::Applied
        };
        self.end_full_read(end, ReadStatus::End);
        let TableState {
            checkpoint,
            stats,
            privacy,
            problems,
            maintenance,
            ..
        } = &mut self.after;
        checkpoint.source = Some(read.source);
        checkpoint.cursor = read.cursor;
        checkpoint.position = read.position;
        checkpoint.behind_since = None;
        stats.rows = rows;
        stats.key_sum = read.key_sum;
        if has_lost_rows {
            stats.snapshot_from = Some(self.stamp);
        }
        stats.unstored = read.live_rows.map_or(0, |live| live as i64 - rows);
        stats.synced = Some(self.stamp);
        stats.loaded = Some(self.stamp);

        if privacy.needs_file_scrub {
            let files = Redaction {
                pass: RedactionPass::Files,
                ..Default::default()
            };
            maintenance.schedule(Task::Redact(files.into()));
        }
        if !read.partial {
            privacy.needs_file_scrub = false;
            if !problems
                .gaps
                .all()
                .any(|it| matches!(it.lack, Lack::StaleRefills { .. }))
            {
                privacy.unfilled.clear();
            }
            privacy.companies.is_complete = true;
            problems.has_skipped_changes = false;
        }

        problems.is_read_in_part = read.partial;
        self.after.read_through(read.complete_through);
    }

    /// A whole read replaces the table's gaps by its own. A partial read ends only the losses that it has made up for.
    fn settle_gaps(&mut self, read: &FullRead, has_lost_rows: bool) {
        if read.terms.forced && self.after.problems.gaps.first(Lack::is_by_hand).is_some() {
            self.after.proof.sealing = Some(Sealing::Accepted);
        }
        if read.terms.forced {
            let accepted = self
                .after
                .problems
                .gaps
                .unaccepted()
                .map(|gap| &*gap.problem.message);
            let detail =
                Vec::from_iter(["`reload --force`"].into_iter().chain(accepted)).join("; ");
            self.audit(Action::Consent, detail);
        }
        // After a restore or a copy, the export's environment may be another.
        if read.terms.is_asked || !self.before.is_from(&read.source) {
            self.after.proof.organization = None;
        }
        let state = &mut self.after;
        if !read.partial
            && state
                .proof
                .refilled
                .is_some_and(|it| it > read.repairs_since(&self.before))
        {
            state.note_stale_refills(self.stamp);
        }
        let gaps = &mut state.problems.gaps;
        gaps.close(|lack| !read.partial && !lack.outlasts_full_reads());
        if read.covers_losses {
            gaps.close_unaccepted(&Lack::LostFile);
        }
        if read.terms.forced {
            gaps.accept(|_| true);
        }
        read.gaps.all().cloned().for_each(|gap| gaps.add(gap));
        if read.partial && (has_lost_rows || !read.joins_table) {
            state.note_missing_rows(self.stamp);
            state.problems.has_skipped_changes |= self.before.cursor().is_some();
        }
        if read.terms.forced {
            state
                .problems
                .gaps
                .accept(|gap| gap.lack == Lack::MissingRows);
        }
    }
}
