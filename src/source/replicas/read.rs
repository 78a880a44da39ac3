//! Reads the files of one replica: onward from the cursor, or each whole and under one ETag.

use std::cell::Cell;
use std::sync::Arc;

use super::cursor::{FileCursor, Prefix, ReplicaCursor};
use super::mode::{Mode, live_file_of};
use crate::batch::{Builder, Cursor, Progress, ReadStatus, share};
use crate::error::{Cause, Error, Kind, Result};
use crate::runtime::{ahead, block_on};
use crate::schema::{SourceSchema, Time};
use crate::source::cdm::{CsvFile, Entity, Export, FileOffset, export_failed, new_parser};
use crate::source::common::expired;
use crate::source::contract::{Purpose, Request};
use crate::source::storage::{Blob, Storage};

/// How many bytes before the cursor show that a file has only been appended to.
const TAIL: u64 = 256;
/// A file that one read has found rewritten this often is too busy to wait for.
const BUSY: u32 = 2;
const COMPARED_AHEAD: usize = 4 << 20;

pub struct ReplicaReader<'a, 'b> {
    pub storage: &'a Storage,
    pub request: &'a Request<'a>,
    pub entity: &'a Entity,
    pub mode: Mode,
    pub files: &'a [Blob],
    /// A time no later than the listing: when it was asked for, or the newest write that it shows.
    pub listed: Time,
    pub cursor: ReplicaCursor,
    /// `out` has rows that the cursor cannot cover, since the tail of their file could not be read.
    pub is_ahead_of_cursor: bool,

    pub out: &'a mut Builder<'b>,
}

impl ReplicaReader<'_, '_> {
    pub fn read(mut self) -> Result<()> {
        let began = *self.cursor.began.get_or_insert(self.listed);
        let outcome = self.read_files();
        // Such rows must not be stored: if their file is rewritten, nothing would show that they are gone.
        if self.is_ahead_of_cursor {
            return outcome;
        }

        let lasts = |error: &Error| !error.is_transient() && error.kind != Kind::Unreachable;
        self.cursor.failed = outcome.as_ref().is_err_and(lasts);
        let awaits_line_end = outcome.is_ok() && self.awaits_line_end();
        let read_status = match self.entity.export {
            _ if outcome.is_err() => ReadStatus::More,
            Export::Running | Export::Paused => {
                // An export that is under way rewrites its files, and each must be read as it ends.
                for file in self.cursor.replica.values_mut() {
                    file.rewrites = 0;
                }
                ReadStatus::Waiting
            }
            Export::Failed => {
                self.out.report_gap(export_failed(self.request.table));
                ReadStatus::End
            }
            Export::Finished { .. } if awaits_line_end => ReadStatus::Waiting,
            Export::Finished { .. } => ReadStatus::End,
        };
        let mut progress = self.progress(read_status);
        if read_status == ReadStatus::End {
            self.cursor.held.clear();
            self.cursor.began = None;
            self.cursor.has_started_over = false;

            self.cursor.export_failed = self.entity.export == Export::Failed;
            progress.cursor = Cursor::of(&self.cursor);
            progress.complete_through = self.complete_through(began);
        }
        self.out.flush(progress)?;
        outcome
    }

    /// A last row without a line end may be unfinished, so it is not read. Only a table that follows an
    /// append-only replica is right without it. Any other would lack, or delete, that row's record.
    fn awaits_line_end(&mut self) -> bool {
        let mut is_cut = false;
        for file in self.files.iter().filter(|file| self.cursor.has_read(file)) {
            let spot = &self.cursor.replica[file.name()].spot;
            if spot.offset < file.size {
                let (path, row) = (&file.path, spot.row + 1);
                self.out.warn(format!(
                    "{path} ends within row {row}, which is read once it has its line end"
                ));
                is_cut = true;
            }
        }
        is_cut && (self.mode != Mode::AppendOnly || self.request.purpose == Purpose::FullRead)
    }

    fn read_files(&mut self) -> Result<()> {
        let shape = self.entity.shape.clone()?;
        self.out.bind(&shape)?;
        for live in self.files {
            if self.cursor.has_read(live) {
                continue;
            }
            if self.cursor.pinned {
                self.read_pinned(live, &shape)?;
            } else {
                self.copy(live, live, self.resume(live)?, &shape)?;
            }
        }
        Ok(())
    }

    fn read_pinned(&mut self, live: &Blob, shape: &Arc<SourceSchema>) -> Result<()> {
        let Some(mut read) = self.cursor.replica.get(live.name()).cloned() else {
            let read = FileCursor {
                seen: self.may_be_log().then(Prefix::default),
                ..FileCursor::at(FileOffset::within(None, live))
            };
            return self.copy(live, live, read, shape);
        };
        let mut file = live.clone();
        if read.spot.etag != live.etag {
            if self.cursor.failed {
                return Err(expired(format!(
                    "{} was rewritten after the read had stopped",
                    live.path
                )));
            }
            // The first part of a log has versions that the rest replaces, so it must not stay without the rest.
            if read.seen.is_some()
                && !read.done
                && was_rewritten(self.storage, self.mode, live, &read)?
            {
                self.cursor.has_started_over = true;
                return Err(expired(format!(
                    "{} was rewritten while it was being read",
                    live.path
                )));
            }
            self.cursor.mixed = true;
            read.rewrites += 1;
        }
        if read.rewrites >= BUSY && read.spot.etag != live.etag {
            if read.done {
                // The table gets the file as it was a moment ago, and the next load the rest.
                return Ok(());
            }
            if let Some(snapshot) = self.snapshot(live, &read.spot)? {
                self.out.warn(format!(
                    "{} changes faster than it can be read, so {} is read in its place",
                    live.path, snapshot.path
                ));
                file = snapshot;
            }
        }
        read.spot = FileOffset::within(Some(&read.spot), &file);
        // A snapshot is never rewritten. What was seen of a file that has only grown still holds.
        if file.path != live.path {
            read.seen = None;
        } else if read.done {
            read.seen = self.may_be_log().then(Prefix::default);
        }
        self.copy(live, &file, read, shape)
    }

    /// Whether the files may be append-only. Those are rewritten only by a new export or a restore, so
    /// once a rewrite has made the read start over, any further one is taken for an edit in place.
    fn may_be_log(&self) -> bool {
        !self.mode.is_in_place() && !self.cursor.has_started_over
    }

    /// The snapshot that has been begun, else the newest, unless the table holds something newer.
    fn snapshot(&self, live: &Blob, begun: &FileOffset) -> Result<Option<Blob>> {
        let folder = format!("{}/Snapshot", self.entity.name);
        let (_, mut copies) = block_on(self.storage.children(&folder))?;
        let held = self.cursor.held.get(live.name()).copied();
        copies.retain(|copy| {
            live_file_of(copy.path.as_ref()).as_deref() == Some(live.name())
                && copy.modified >= held
        });
        // Their names end in Unix seconds, so the last is the newest.
        let begun = copies.iter().find(|copy| copy.etag == begun.etag);
        Ok(begun.or(copies.last()).cloned())
    }

    /// Reads `file` from the cursor on. The cursor is kept under the name of `live`, since `file` may be
    /// a snapshot that stands in for the live file.
    fn copy(
        &mut self,
        live: &Blob,
        file: &Blob,
        mut read: FileCursor,
        shape: &Arc<SourceSchema>,
    ) -> Result<()> {
        let pinned = self.cursor.pinned;
        let jobs = self.storage.chunks(file, read.spot.offset, pinned);
        let (seen, mut offset) = (Cell::new(read.seen), read.spot.offset);
        let mut chunks = ahead(jobs, self.out.sizes.ahead).inspect(|chunk| {
            let chunk = chunk.as_deref().unwrap_or_default();
            seen.update(|seen| Some(seen?.with(offset, chunk)));
            offset += chunk.len() as u64;
        });
        let mut csv = CsvFile::new(file, read.spot.offset, &mut chunks, new_parser());
        csv.growing = !self.mode.is_in_place();
        read.written = file.modified;
        loop {
            let ended = csv.copy(shape, self.request.settings, self.out, &mut read.spot);
            read.done = ended == Ok(true);

            read.seen = seen.get();
            if !pinned {
                let found = tail(self.storage, file, read.spot.offset);
                self.is_ahead_of_cursor = found.is_err();
                read.tail = found?;
            } else if ended
                .as_ref()
                .is_err_and(|it| it.cause == Some(Cause::FileChanged))
            {
                read.spot = FileOffset::default();
            }
            self.cursor
                .replica
                .insert(live.name().to_owned(), read.clone());
            if ended? {
                break;
            }
            self.out.flush(Progress {
                behind_since: live.modified,
                ..self.progress(ReadStatus::More)
            })?;
        }
        Ok(())
    }

    /// Where to go on in a file that is read onward.
    fn resume(&self, file: &Blob) -> Result<FileCursor> {
        let Some(read) = self.cursor.replica.get(file.name()) else {
            let seen = Some(Prefix::default());
            return Ok(FileCursor {
                seen,
                ..FileCursor::at(FileOffset::within(None, file))
            });
        };
        if was_rewritten(self.storage, self.mode, file, read)? {
            let how = match (read.seen, self.mode) {
                (None, Mode::Unknown) => "may have been edited since an earlier release read it",
                _ => "was rewritten, not appended to",
            };
            return Err(expired(format!("{} {how}", file.path)));
        }
        let etag = file.etag.clone();
        let spot = FileOffset { etag, ..read.spot };
        Ok(FileCursor {
            seen: read.seen,
            ..FileCursor::at(spot)
        })
    }

    /// A read holds as of its latest listing, unless a file was rewritten since it began: a row
    /// that was read before that may have left the file. A busy file holds the table back to the
    /// time of the copy that was read. Only writes show that the export is alive, so it is never later than the last.
    fn complete_through(&self, began: Time) -> Option<Time> {
        let mut through = if self.cursor.mixed {
            began
        } else {
            self.listed
        };
        for file in self.files.iter().filter(|file| !self.cursor.has_read(file)) {
            through = through.min(self.cursor.replica.get(file.name())?.written?);
        }
        Some(through.min(self.files.iter().filter_map(|file| file.modified).max()?))
    }

    fn progress(&self, read_status: ReadStatus) -> Progress {
        let read = &self.cursor.replica;
        let bytes = read.values().map(|file| file.spot.offset).sum();
        Progress {
            cursor: Cursor::of(&self.cursor),
            position: self.cursor.position(),
            read_status,
            partial: self.cursor.partial || self.entity.export == Export::Failed,
            share_read: Some(share(bytes, self.files.iter().map(|file| file.size).sum())),
            ..Default::default()
        }
    }
}

/// A file that has changed and not grown was not appended to, even if its end is as it was.
pub fn was_rewritten(
    storage: &Storage,
    mode: Mode,
    file: &Blob,
    read: &FileCursor,
) -> Result<bool> {
    let FileOffset { etag, offset, .. } = &read.spot;
    if *etag == file.etag || *offset == file.size {
        return Ok(*etag != file.etag);
    } else if mode == Mode::AppendOnly {
        return Ok(tail(storage, file, *offset)? != read.tail);
    }
    let Some(seen) = read.seen.filter(|seen| seen.length <= file.size) else {
        return Ok(true);
    };
    let start = Blob {
        size: seen.length,
        ..file.clone()
    };
    let mut found = Prefix::default();
    for chunk in ahead(storage.chunks(&start, 0, false), COMPARED_AHEAD) {
        found = found.with(found.length, &chunk?);
    }
    Ok(found != seen)
}

fn tail(storage: &Storage, file: &Blob, offset: u64) -> Result<String> {
    if offset == 0 || offset > file.size {
        return Ok(String::new());
    }
    let bytes = block_on(storage.range(file, offset.saturating_sub(TAIL)..offset, false))?;
    Ok(format!("{:x}", xxhash_rust::xxh3::xxh3_64(&bytes)))
}
