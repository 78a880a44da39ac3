//! Reads one table through the timestamped folders, while later files download.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::cursor::FolderCursor;
use super::listing::Listing;
use super::names::{folder_time, model_of};
use super::start::{ended_before, export_again, lost_file, lost_folder, lost_from_the_middle};
use super::walk::{Pace, Walk};
use crate::batch::{Builder, Progress, ReadStatus, share};
use crate::error::{Kind, Result};
use crate::runtime::{ahead, block_on};
use crate::schema::{SourceSchema, Time};
use crate::source::cdm::{CsvFile, Export, FileOffset, MODEL, export_failed, new_parser};
use crate::source::contract::{Purpose, Request};
use crate::source::storage::Blob;

/// How long after the next folder was opened a model may still come.
const MODEL_WAIT: Duration = Duration::from_secs(3600);
const NEIGHBOURS: usize = 24;

pub struct FolderReader<'a, 'b> {
    pub walk: &'a Arc<Walk>,
    pub request: &'a Request<'a>,
    pub cursor: FolderCursor,
    /// Where a read as of a cursor ends.
    pub until: Option<FolderCursor>,
    pub out: &'a mut Builder<'b>,
    pub parser: Option<csv_core::Reader>,
    /// The folders ahead of the cursor that are gone from the middle of the lake.
    pub lost: BTreeSet<String>,
}

/// A folder's files for the table, each with where to go on in it.
struct Folder {
    listing: Arc<Listing>,
    files: Vec<(Blob, FileOffset)>,
}

impl FolderReader<'_, '_> {
    pub fn read(mut self, pace: Pace) -> Result<()> {
        let outcome = self.read_folders(pace);
        self.flush(outcome.clone().unwrap_or(ReadStatus::More))?;
        outcome.map(drop)
    }

    fn read_folders(&mut self, pace: Pace) -> Result<ReadStatus> {
        let (walk, table) = (self.walk, self.request.table);
        let mut folders = walk.closed_from(&self.cursor.next)?;
        if let Some(until) = &self.until {
            let was_begun = |name: &String| {
                *name < until.next || (*name == until.next && !until.files.is_empty())
            };
            folders = &folders[..folders.partition_point(was_begun)];
        }
        if let Some(before) = self.request.before {
            folders = &folders[..folders.partition_point(|name| name.as_str() < before)];
        }
        let mut scan = walk.scan(table, folders, pace);
        while let Some(next) = scan.next_folder() {
            if next > self.cursor.next.as_str() {
                self.move_to(next);
            }
            if scan.is_out_of_time() {
                return Ok(ReadStatus::More);
            }
            let stretch = scan
                .next_stretch()?
                .into_iter()
                .map(|listing| self.files_in(listing));
            let stretch = stretch.collect::<Result<Vec<_>>>()?;
            let files = stretch.iter().flat_map(|folder| &folder.files);
            let downloads =
                files.flat_map(|(blob, spot)| walk.storage.chunks(blob, spot.offset, true));
            let mut chunks = ahead(downloads, self.out.sizes.ahead);
            for folder in &stretch {
                if !scan.has_work(&folder.listing, &self.cursor) {
                    continue;
                }
                self.move_to(&folder.listing.folder);
                let Some(shape) = self.shape_in(&folder.listing)? else {
                    // The table has read this folder, so its model is gone and not late.
                    self.cursor.partial |= self.until.is_some();
                    return Ok(ReadStatus::Waiting);
                };
                self.read_files(folder, &shape, &mut chunks)?;
            }
        }
        if let Some(before) = self.request.before {
            self.move_to(before);
            return Ok(ReadStatus::More);
        }
        if self.until.is_none() {
            self.cursor.move_to_open(walk, table)?;
        }
        self.move_to(&walk.open);
        if self.until.is_some() {
            return Ok(ReadStatus::End);
        }
        let Some(newest) = walk.newest(table)? else {
            return Ok(ReadStatus::End);
        };
        if self.cursor.exported.is_none()
            && (self.cursor.first.is_some() || newest.export == Export::Failed)
        {
            if !newest.export.is_unfinished() {
                self.observe_gap()?;
            }
            self.observe(newest.export, &walk.open);
        }
        Ok(if newest.export.is_unfinished() {
            ReadStatus::Waiting
        } else {
            ReadStatus::End
        })
    }

    fn move_to(&mut self, folder: &str) {
        self.cursor.move_to(folder);
        while self.lost.first().is_some_and(|lost| lost.as_str() < folder)
            && let Some(lost) = self.lost.pop_first()
        {
            self.cursor.partial |= self.request.purpose != Purpose::Follow;
            self.out.report_gap(lost_folder(self.request.table, &lost));
            self.cursor.lost.insert(lost);
        }
        if self.cursor.has_found_less() {
            self.cursor.partial = true;
            self.out
                .report_gap(lost_from_the_middle(self.request.table));
        }
    }

    fn files_in(&mut self, listing: Arc<Listing>) -> Result<Folder> {
        let mut files = Vec::new();
        let listed = self.walk.listings.files(&listing, self.request.table)?;
        for mut blob in listed.files {
            let path = blob.path.to_string();
            if let Some(until) = self
                .until
                .as_ref()
                .filter(|until| until.next == listing.folder)
            {
                let then = until.files.get(&path);
                // What had been read of a file that was replaced since cannot be read again.
                self.cursor.partial |= then.is_some_and(|spot| spot.etag != blob.etag);
                blob.size = FileOffset::within(then, &blob).offset;
            }
            let spot = FileOffset::within(self.cursor.files.get(&path), &blob);
            files.push((blob, spot));
        }
        Ok(Folder { listing, files })
    }

    /// None if the folder must wait for its model.
    fn shape_in(&mut self, listing: &Listing) -> Result<Option<Arc<SourceSchema>>> {
        match self.walk.entity(listing, self.request.table)? {
            Some(entity) => {
                self.observe_gap()?;
                self.observe(entity.export, &listing.folder);
                entity
                    .shape
                    .map(Some)
                    .map_err(|error| error.at(&listing.folder))
            }
            None => self.shape_of_neighbours(&listing.folder),
        }
    }

    fn read_files(
        &mut self,
        folder: &Folder,
        shape: &Arc<SourceSchema>,
        chunks: &mut dyn Iterator<Item = Result<Bytes>>,
    ) -> Result<()> {
        let (name, table) = (&folder.listing.folder, self.request.table);
        if let Some(lost) = self.walk.lost_file(&folder.listing, table)? {
            self.cursor.partial |= self.request.purpose != Purpose::Follow;
            self.out.report_gap(lost_file(table, name, &lost));
        }
        self.out.bind(shape)?;
        self.cursor.first.get_or_insert_with(|| name.clone());
        for (blob, spot) in &folder.files {
            self.cursor.first_files.get_or_insert_with(|| name.clone());
            self.cursor.last_files = Some(name.clone());
            let mut spot = spot.clone();
            let parser = self.parser.take().unwrap_or_else(new_parser);
            let mut file = CsvFile::new(blob, spot.offset, chunks, parser);
            loop {
                let ended = file.copy(shape, self.request.settings, self.out, &mut spot);
                self.cursor.move_within(blob.path.to_string(), spot.clone());
                if ended? {
                    break;
                }
                self.flush(ReadStatus::More)?;
            }
            self.parser = Some(file.into_parser());
        }
        Ok(())
    }

    /// An export may end, or be given up, in folders without files of the table. The files that
    /// follow are then another export's, so the models since the last files are read.
    fn observe_gap(&mut self) -> Result<()> {
        let cursor = &self.cursor;
        let last_seen = cursor.last_files.clone().max(cursor.again.clone());
        let (None, Some(last_seen)) = (cursor.exported, last_seen) else {
            return Ok(());
        };
        let (walk, mut lacking) = (self.walk, 0);
        let before = walk.closed_before(&self.cursor.next)?;
        for folder in &before[before.partition_point(|name| *name <= last_seen)..] {
            let listing = walk.listing(folder)?;
            if let Some(entity) = walk.entity(&listing, self.request.table)? {
                lacking = 0;
                self.observe(entity.export, folder);
            } else if walk.model(&listing)?.is_some() {
                // One folder's model may lack tables for a moment.
                lacking += 1;
                if lacking == 2 && self.cursor.exported.is_none() {
                    self.cursor.exported = folder_time(folder);
                }
            }
        }
        Ok(())
    }

    /// Takes in what a folder's model says of the table's export.
    fn observe(&mut self, export: Export, folder: &str) {
        let (table, cursor) = (self.request.table, &mut self.cursor);
        if export == Export::Paused && cursor.exported.is_some() {
            cursor.paused.get_or_insert_with(|| folder.to_owned());
            return;
        }
        // A new export that follows a pause may have begun within it.
        let began = cursor.paused.take().unwrap_or_else(|| folder.to_owned());
        if cursor.is_other_export(export) {
            self.out.report_gap(Kind::Reinitialised.error(format!("the table is exported again from the folder {began} on, so records deleted in between may have no delete"),
                format!("Run `tidemark reload {table} --from {began}`."),
            ));
            cursor.again = Some(began);
            cursor.file_count = Some(0);
            cursor.expected = None;
        }
        if export == Export::Failed && !cursor.failed {
            // A table that follows into a failed second export still has the rows of the first. Any other
            // read has only the failed export, and is partial.
            cursor.partial |= cursor.again.is_none() || self.request.purpose != Purpose::Follow;
            self.out.report_gap(export_failed(table));
        }
        // A read that begins in a pause cannot tell that from a running export. If the export then turns
        // out to have ended before the first folder, the read has missed its start.
        let was_running_from_the_start =
            cursor.exported.is_none() && cursor.last_files.is_some() && cursor.again.is_none();
        if was_running_from_the_start
            && !cursor.partial
            && let Some(first) = &cursor.first
            && ended_before(export.finished_at(), first)
        {
            cursor.partial = true;
            let message = "the table's export ended before the first folder that was read";
            self.out
                .report_gap(Kind::Purged.error(message, export_again(table)));
        }
        cursor.failed = export == Export::Failed;
        cursor.exported = match export {
            Export::Running | Export::Paused => None,
            _ => export
                .finished_at()
                .or(cursor.exported)
                .or(Some(Time::NO_DATE)),
        };
    }

    /// For a folder without a model. Columns are only appended, so if the model before is a prefix
    /// of the model after, the later one fits every row in between.
    fn shape_of_neighbours(&mut self, folder: &str) -> Result<Option<Arc<SourceSchema>>> {
        let (walk, table) = (self.walk, self.request.table);
        if folder_time(walk.after(folder)?).is_some_and(|next| next.age() < MODEL_WAIT) {
            self.out.warn(format!(
                "the folder {folder} has no model yet, so the table waits"
            ));
            return Ok(None);
        }
        let nearest = |folders: &mut dyn Iterator<Item = &String>| {
            for folder in folders.take(NEIGHBOURS) {
                let model = walk.model(&*walk.listing(folder)?)?;
                if let Some(entity) = model.as_ref().and_then(|model| model.entity(table)) {
                    return entity.shape.clone().map(Some);
                }
            }
            Ok(None)
        };
        let before = nearest(&mut walk.closed_before(folder)?.iter().rev())?;
        let after = match nearest(&mut walk.closed_from(folder)?.iter().skip(1))? {
            Some(shape) => Some(shape),
            None => block_on(walk.models.entity(MODEL, table))?
                .map(|entity| entity.shape)
                .transpose()?,
        };
        let lack = match block_on(walk.models.read_sound(&model_of(folder))) {
            Err(damage) if damage.kind == Kind::Model => {
                format!("no model for them ({})", damage.message)
            }
            _ => "no model for them".to_owned(),
        };
        let names = |shape: &SourceSchema| {
            Vec::from_iter(shape.columns.iter().map(|it| it.name.to_lowercase()))
        };
        let why = match (before, after) {
            (Some(before), Some(after)) if names(&after).starts_with(&names(&before)) => {
                self.out.warn(format!("the folder {folder} has files of the table but {lack}, and is read with that of a later folder"));
                return Ok(Some(after));
            }
            (Some(_), Some(_)) => "its columns before and after that folder differ",
            (None, _) => "no earlier folder has one",
            (_, None) => "no later folder has one",
        };
        Err(Kind::Model.error(
            format!("the folder {folder} has files of the table but {lack}, and {why}"),
            format!("Copy a model.json that fits those files into {folder}, and sync again."),
        ))
    }

    fn flush(&mut self, read_status: ReadStatus) -> Result<()> {
        let cursor = &self.cursor;
        let all = cursor.bytes + self.walk.bytes_from(&cursor.next, self.request.table);
        let share_read = Some(share(cursor.bytes + cursor.bytes_in_folder(), all));
        self.out.flush(Progress {
            share_read,
            ..cursor.progress(read_status, &self.walk.open)
        })
    }
}
