//! What has gone wrong with a table. These are facts, and `Health::of` draws the verdict from them.

use serde::{Deserialize, Serialize};

use super::backfill::Backfill;
use super::gaps::{Gap, Gaps, Lack};
use super::names::TableSlot;
use super::state::{Phase, TableState};
use crate::batch::{BadRows, Quarantined, ReadStatus};
use crate::error::{Cause, Error, Kind, Problem};
use crate::schema::{Key, Time};
use crate::words::counted;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Problems {
    /// Why the table's last sync failed. Every sync tries again.
    pub stop: Option<Problem>,
    pub gaps: Gaps,
    pub bad_rows: BadRows,
    /// The table's cursor comes from a read that has not seen all of the table.
    pub is_read_in_part: bool,
    /// A sorted first load may have stored changes from beyond the cursor. That ends with the read.
    pub runs_ahead: bool,
    /// A forced read has passed over changes of rows that the table had, so adding rows cannot make it whole.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_skipped_changes: bool,
    pub left_export: bool,
    /// Why a table that predates the rules for restrictions does not meet them yet.
    pub uncovered: Option<Problem>,
}

impl Problems {
    pub fn is_stopped(&self) -> bool {
        self.stop.is_some()
    }

    /// What the stored rows lack for their settings, and nobody has accepted.
    pub fn backfills(&self) -> impl Iterator<Item = (&Backfill, Time)> {
        self.gaps.unaccepted().filter_map(|gap| match &gap.lack {
            Lack::Backfill(backfill) => Some((backfill, gap.since)),
            _ => None,
        })
    }
}

impl TableState {
    /// Where a read notes what it finds. What a full read finds counts only once that read is applied.
    pub fn gaps_of(&mut self, slot: TableSlot) -> &mut Gaps {
        match (&mut self.phase, slot) {
            (Phase::Reading(read, _) | Phase::Applying(read, _), TableSlot::Shadow) => {
                &mut read.gaps
            }
            _ => &mut self.problems.gaps,
        }
    }

    /// `since` is when the oldest of the work came about that the table now cannot do.
    pub fn stop(&mut self, error: &Error, since: Time) {
        // A restore is kept as a gap too: once the export grows past the cursor, nothing shows it.
        if error.kind == Kind::Reinitialised {
            self.gaps_of(self.slot())
                .open(Lack::of(error), error.clone(), since);
        }
        self.problems.stop = Some(error.clone().into());
        self.checkpoint.behind_since.get_or_insert(since);
    }

    /// The table has made progress or only waits for another, so it is not stopped any more.
    pub fn resume(&mut self) {
        self.problems.stop = None;
    }

    /// The table has nothing to do, so it is neither stopped nor behind.
    pub fn recover(&mut self) {
        self.resume();
        self.checkpoint.behind_since = None;
    }

    /// The table has work, but the export, its parent or its group is not ready for that.
    pub fn wait(&mut self, since: Option<Time>) {
        if let Phase::Following(status) | Phase::Reading(_, status) = &mut self.phase {
            *status = ReadStatus::Waiting;
        }
        self.checkpoint.behind_since = self.checkpoint.behind_since.or(since);
    }

    /// A dropped table or column is kept as a gap, since someone may make it again, empty.
    pub fn note_damage(&mut self, gone: Error, since: Time) {
        let message = format!("values may be missing, since {}", gone.message);
        let error = Error { message, ..gone };
        let lack = match self.proof.sealing {
            None if error.cause != Some(Cause::OwnColumnGone) => Lack::DroppedByHand,
            _ => Lack::ChangedByHand,
        };
        self.problems.gaps.open(lack, error, since);
    }

    pub fn note_missing_rows(&mut self, since: Time) {
        let remedy = format!(
            "Take the rows from an old loader's table with `tidemark adopt {0}`, or set `application` to get them from Dataverse. \
             Else export the table again and run `tidemark reload {0}`, with `--from FOLDER` for timestamped \
             folders. To accept the table as it is, run `tidemark reload {0} --force`.",
            self.name
        );
        let message =
            "the table is partial: it lacks rows that were gone or left out when it was read";
        let error = Kind::Purged.error(message, remedy);
        self.problems.gaps.open(Lack::MissingRows, error, since);
    }

    /// The table has `rows` live rows, and so many fewer than it was given.
    pub fn note_other_count(&mut self, rows: i64, lost: i64, since: Time) {
        let (name, counts) = (
            &self.name,
            format!(
                "the table should have {} live rows and has {rows}",
                self.stats.rows
            ),
        );
        let message = if lost > 0 {
            format!(
                "{counts}: at least {lost} were removed outside Tidemark, and the source cannot give them again"
            )
        } else {
            format!(
                "{counts}: at least {} were added outside Tidemark, and the source cannot say which",
                -lost
            )
        };
        let remedy = format!(
            "Restore the table from a backup, or export it again and run `tidemark reload {name} --from FOLDER`. \
             To accept it as it is, run `tidemark reload {name} --force`."
        );
        let error = Kind::Purged.error(message, remedy);
        let lack = if lost > 0 {
            Lack::RemovedByHand
        } else {
            Lack::ChangedByHand
        };

        self.problems.gaps.open(lack, error, since);
        self.read_through(None);
    }

    pub fn note_secured(&mut self, slot: TableSlot, columns: &[String], since: Time) {
        if columns.is_empty() {
            return;
        }
        let message = format!(
            "`{}` is under column security, and is not read from Dataverse, since the identity cannot be shown to get it in clear",
            columns.join("`, `")
        );
        let remedy = format!(
            "Add it to `exclude_columns`. Or give the identity a column security profile that reads it and the right to read \
             masking rules, take any such rule off the column, and run `tidemark reload {0}`, or with `application` `tidemark reconcile {0} --repair`.",
            self.name
        );
        self.gaps_of(slot).open(
            Lack::Secured(columns.to_vec()),
            Kind::Access.error(message, remedy),
            since,
        );
    }

    pub fn note_doubtful_delete(&mut self, slot: TableSlot, key: Key, since: Time) {
        let message = "a delete without a version has removed a record that may have been created anew after it";
        let remedy = format!(
            "Look up the keys of `_rep.gaps` in the application, and save each record that is still there. \
             If all are gone, accept that with `tidemark reload {} --force`.",
            self.name
        );
        self.gaps_of(slot).add(Gap {
            lack: Lack::DoubtfulDelete,
            since,
            problem: Kind::Source.error(message, remedy).into(),
            accepted: false,
            keys: [key].into(),
        });
    }

    pub fn note_lost_version(&mut self, entry: &Quarantined, since: Time) {
        let message = "the history lacks quarantined versions of an earlier export";
        let remedy = format!(
            "No export has them any more. Accept that with `tidemark reload {} --force`.",
            self.name
        );
        self.problems.gaps.add(Gap {
            lack: Lack::History,
            since,
            problem: Kind::Source.error(message, remedy).into(),
            accepted: entry.is_dropped,
            keys: Default::default(),
        });
    }

    pub fn bad_rows(&self, slot: TableSlot) -> BadRows {
        match slot {
            TableSlot::Main => self.problems.bad_rows,
            TableSlot::Shadow => self
                .full_read()
                .map(|read| read.bad_rows)
                .unwrap_or_default(),
        }
    }

    /// Takes in how many entries a quarantine has now. To drop an entry is to accept it.
    pub fn count_bad_rows(&mut self, slot: TableSlot, bad_rows: BadRows, now: Time) {
        if slot == TableSlot::Shadow {
            if let Phase::Reading(read, _) | Phase::Applying(read, _) = &mut self.phase {
                read.bad_rows = bad_rows;
            }
            return;
        }
        self.problems.bad_rows = bad_rows;
        let kinds = [
            (
                Lack::UnrankedRow,
                bad_rows.unranked,
                "in quarantine without a readable key or version",
            ),
            (
                Lack::DroppedRow,
                bad_rows.dropped,
                "dropped from the quarantine",
            ),
        ];
        for (lack, count, how) in kinds {
            let gaps = &mut self.problems.gaps;
            let since = gaps
                .all()
                .find(|gap| gap.lack == lack)
                .map_or(now, |gap| gap.since);
            gaps.close(|other| *other == lack);
            if count > 0 {
                let message = format!("the table lacks {} {how}", counted(count, "row"));
                let remedy = format!(
                    "Mend the source's file, and run `tidemark reload {}`.",
                    self.name
                );
                gaps.add(Gap {
                    accepted: lack == Lack::DroppedRow,
                    lack,
                    since,
                    problem: Kind::Quarantined.error(message, remedy).into(),
                    keys: Default::default(),
                });
            }
        }
    }
}
