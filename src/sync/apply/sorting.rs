//! Gives a long load its changes in the order of their keys, many batches at a time.
//!
//! Keys are guids, so a batch as it was read lands all over the table. In order, each commit fills a few
//! pages, and the changes of a key meet, so that its winner is written once.
//!
//! Only a stretch's last batch moves the cursor. After a kill the stretch is read again, which does no harm
//! where versions decide. A turn ends only with a stretch, so a stretch is kept short enough for the time left.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::spool::Spool;
use crate::batch::{Batch, Order, Progress, ReadStatus, Sizes};
use crate::destination::Dialect;
use crate::error::{Error, Result};
use crate::settings::TableSettings;

/// A batch is a quarter of a worker's memory, so all files together stay under 600 MB for each of two stretches.
const MOST_BATCHES: usize = 32;
/// Until a batch has shown how fast the target is.
const FIRST_GUESS: usize = 4;
/// What a kill may cost, and the share of a turn's rest that one stretch may take. Two may be under way.
const LONGEST_STRETCH: Duration = Duration::from_secs(30);
const SHARE_OF_TURN: u32 = 3;

/// What the reading and the writing thread share.
pub struct Sorting {
    dialect: Dialect,
    /// The table is filtered by `companies`.
    goes_by_company: bool,
    /// How many batches a stretch may have.
    allowed: AtomicUsize,
}

/// Batches that follow one another in the source.
pub struct Stretch {
    spool: Spool,
    /// Where the table stands before them.
    from: Progress,
    /// The last of them. Its changes are in the spool, unless that is empty.
    last: Batch,
}

impl Sorting {
    pub fn new(dialect: Dialect, settings: &TableSettings, time_left: Option<Duration>) -> Self {
        let allowed = time_left.map_or(MOST_BATCHES, |_| FIRST_GUESS).into();
        Self {
            dialect,
            goes_by_company: !settings.filter.companies.is_empty(),
            allowed,
        }
    }

    /// Takes in how long a batch took to write.
    pub fn note_pace(&self, began: Instant, time_left: Option<Duration>) {
        let time = time_left.map_or(LONGEST_STRETCH, |left| {
            LONGEST_STRETCH.min(left / SHARE_OF_TURN)
        });
        let batches = time.div_duration_f64(began.elapsed()) as usize;
        self.allowed.store(batches.min(MOST_BATCHES), Relaxed);
    }

    /// Whether the batch has nothing but changes that may come in any order, and that the filter has passed for good.
    fn takes(&self, batch: &Batch) -> bool {
        let companies = &batch.companies;
        let names_companies = !companies.named.is_empty() && !companies.lacks_column;
        let has_notes = batch.gaps.len() + batch.warnings.len() + batch.secured.len() > 0;
        batch.order == Order::Versioned
            && batch.progress.read_status == ReadStatus::More
            && batch.rejects.is_empty()
            && companies.children.is_empty()
            && companies.parents.is_empty()
            && (names_companies || !self.goes_by_company)
            && !has_notes
            && !batch.has_large_item()
    }

    /// Ends the stretch that is being gathered.
    pub fn cancel(&self) {
        self.allowed.store(0, Relaxed);
    }

    /// A stretch is read while the one before is written. It may be so many times as long without a wait.
    fn growth(&self) -> usize {
        match self.dialect {
            Dialect::Sqlite => 3,
            Dialect::SqlServer => MOST_BATCHES,
        }
    }
}

/// Gathers batches into stretches. Without a `Sorting`, each batch is a stretch.
pub struct Gatherer<'a> {
    sorting: Option<&'a Sorting>,
    /// The open stretch.
    spool: Spool,
    last: Option<Batch>,
    /// The companies that the table has been told of.
    named: BTreeSet<String>,
    /// The end of the last stretch that was handed over.
    reached: Progress,
    /// How many batches the open stretch is to have. The first has one, which gives the table a cursor.
    goal: usize,
}

type HandOver<'f> = &'f mut dyn FnMut(Stretch) -> Result<()>;

impl<'a> Gatherer<'a> {
    pub fn new(sorting: Option<&'a Sorting>) -> Self {
        Self {
            sorting,
            spool: Spool::new(sorting.map_or(Dialect::Sqlite, |it| it.dialect)),
            last: None,
            named: BTreeSet::new(),
            reached: Progress::default(),
            goal: 1,
        }
    }

    pub fn add(&mut self, mut batch: Batch, hand_over: HandOver<'_>) -> Result<()> {
        let goal = self
            .sorting
            .map_or(1, |it| self.goal.min(it.allowed.load(Relaxed)));
        // Rows never run a folder ahead of the cursor, where a restore of the lake would go unnoticed.
        let folder = batch.progress.complete_through;
        let joins = goal > 1
            && self.sorting.is_some_and(|it| it.takes(&batch))
            && folder.is_some()
            && folder == self.reached.complete_through
            && self.named.is_superset(&batch.companies.named)
            && self
                .last
                .as_ref()
                .is_none_or(|last| last.structure == batch.structure);
        // Without room on the disk, a load is only slower.
        if joins && self.spool.add(&batch).is_ok() {
            (batch.changes, batch.rows) = Default::default();
            self.last = Some(batch);
            if self.spool.runs() < goal {
                return Ok(());
            }
        } else {
            self.finish(hand_over)?;
            self.named.extend(batch.companies.named.iter().cloned());
            self.last = Some(batch);
        }
        self.finish(hand_over)
    }

    /// Hands over what has been gathered.
    pub fn finish(&mut self, hand_over: HandOver<'_>) -> Result<()> {
        let Some(last) = self.last.take() else {
            return Ok(());
        };
        let from = std::mem::replace(&mut self.reached, last.progress.clone());
        self.goal = MOST_BATCHES.min(self.goal * self.sorting.map_or(1, Sorting::growth));
        hand_over(Stretch {
            spool: self.spool.take(),
            from,
            last,
        })
    }
}

impl Stretch {
    /// Gives `apply` all its batches, and returns what that says after the last.
    pub fn apply(
        self,
        sizes: Sizes,
        apply: &mut impl FnMut(Batch) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let failure = |cause| Error::file(&std::env::temp_dir(), cause);
        let (mut sorted, mut batch) = (self.spool.into_sorted().map_err(failure)?, self.last);
        while !sorted.is_empty() {
            if batch.records() >= sizes.rows || batch.bytes() >= sizes.bytes {
                let mut part = Batch::new(batch.structure.clone(), batch.order);
                part.changes = std::mem::take(&mut batch.changes);
                part.rows = batch.rows.take();

                part.progress = Progress {
                    runs_ahead: true,
                    ..self.from.clone()
                };
                _ = apply(part)?;
            }
            sorted.move_next_to(&mut batch).map_err(failure)?;
        }
        apply(batch)
    }
}
