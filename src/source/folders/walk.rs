//! A run's walk over the closed folders. Each is listed once and its model read at most once,
//! when the first table comes to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::OnceCell;

use super::cursor::FolderCursor;
use super::listing::{Listing, Listings};
use super::models::{FolderModel, ModelCache};
use super::names::folder_time;
use crate::error::{Kind, Result, Retry};
use crate::runtime::{ahead, block_on, lock};
use crate::schema::{TableName, same_name};
use crate::settings::Selection;
use crate::source::cdm::{Entity, Export, MODEL, Model, Models, SpareBuffers};
use crate::source::storage::Storage;

/// So many folders are listed before one request checks that no purge has come between.
const LISTED_AT_ONCE: usize = 512;
/// A stretch has at most so many folders, and about so many bytes of models.
const LONGEST_STRETCH: usize = 32;
const STRETCH_MODEL_BYTES: u64 = 32 << 20;

pub struct Walk {
    pub storage: Storage,
    pub models: Models,
    pub listings: Listings,
    /// The folder that is being written.
    pub open: String,
    /// The folders that earlier runs saw open, and that may be gone.
    seen_open: BTreeSet<String>,
    cache: Arc<ModelCache>,
    deadline: Option<Instant>,
    closed: OnceCell<Vec<String>>,
    /// The lock is held while folders are listed, so that tables wait for one listing.
    listed: Mutex<BTreeMap<String, Arc<Listing>>>,
    root_model: OnceCell<Option<Model>>,
}

/// How many folders a table lists at first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Only the first, since the table may not get past that folder.
    Careful,
    Full,
}

impl Walk {
    pub fn new(
        storage: &Storage,
        (open, seen_open): (String, BTreeSet<String>),
        selection: &Selection,
        cache: &Arc<ModelCache>,
        deadline: Option<Instant>,
    ) -> Arc<Self> {
        Arc::new(Self {
            storage: storage.clone(),
            models: Models::new(storage),
            listings: Listings::new(selection),
            open,
            seen_open,
            cache: cache.clone(),
            deadline,
            closed: OnceCell::new(),
            listed: Mutex::default(),
            root_model: OnceCell::new(),
        })
    }

    pub fn is_late(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The closed folders, oldest first.
    pub fn closed(&self) -> Result<&[String]> {
        let list = || async {
            let names = self.storage.children("").await?.0.into_iter();
            Ok(names
                .filter(|name| *name < self.open && folder_time(name).is_some())
                .collect())
        };
        block_on(self.closed.get_or_try_init(list)).map(Vec::as_slice)
    }

    pub fn closed_from(&self, first: &str) -> Result<&[String]> {
        let closed = self.closed()?;
        Ok(&closed[closed.partition_point(|name| name.as_str() < first)..])
    }

    pub fn closed_before(&self, folder: &str) -> Result<&[String]> {
        let closed = self.closed()?;
        Ok(&closed[..closed.partition_point(|name| name.as_str() < folder)])
    }

    /// The folder after this one, closed or open.
    pub fn after(&self, folder: &str) -> Result<&str> {
        let mut later = self.closed_from(folder)?.iter();
        Ok(later.find(|name| *name != folder).unwrap_or(&self.open))
    }

    /// Those of these folders, and of the ones that were seen open, that are gone from the middle of the
    /// lake. A purge takes the older folders first, so it is not the cause.
    pub fn lost<'f>(
        &'f self,
        known: impl IntoIterator<Item = &'f String>,
        from: &str,
    ) -> Result<BTreeSet<String>> {
        let mut lost = BTreeSet::new();
        for folder in known.into_iter().chain(&self.seen_open) {
            if from <= folder.as_str() && *folder < self.open && self.is_lost(folder)? {
                lost.insert(folder.clone());
            }
        }
        Ok(lost)
    }

    pub fn is_lost(&self, folder: &String) -> Result<bool> {
        Ok(self
            .closed()?
            .binary_search(folder)
            .is_err_and(|older| older > 0))
    }

    pub fn is_listed(&self, folder: &str) -> bool {
        lock(&self.listed).contains_key(folder)
    }

    pub fn listing(self: &Arc<Self>, folder: &str) -> Result<Arc<Listing>> {
        Ok(self.list(&[folder.to_owned()])?.remove(0))
    }

    /// The listings of the first of these folders: of one at least, and of as many more as
    /// there is time for.
    pub fn list(self: &Arc<Self>, folders: &[String]) -> Result<Vec<Arc<Listing>>> {
        let folders = &folders[..folders.len().min(LISTED_AT_ONCE)];
        let mut listed = lock(&self.listed);
        let missing = folders
            .iter()
            .filter(|folder| !listed.contains_key(*folder));
        let list = |folder: String| {
            let walk = self.clone();
            async move { walk.listings.list(&walk.storage, &folder).await }
        };
        let jobs = missing.map(|folder| (0, list(folder.clone())));
        let mut new = Vec::new();
        for listing in ahead(jobs, 0) {
            new.push(Arc::new(listing?));
            if new.len() >= LONGEST_STRETCH && self.is_late() {
                break;
            }
        }
        self.check_for_purge(&listed, &new)?;
        listed.extend(
            new.into_iter()
                .map(|listing| (listing.folder.clone(), listing)),
        );
        Ok(folders
            .iter()
            .map_while(|folder| listed.get(folder).cloned())
            .collect())
    }

    /// Fails if a purge may have reached the folders while they were listed. A purge goes from the oldest
    /// folder on, so a file of an older folder that is still there afterwards rules that out. Where no
    /// older folder has been listed yet, `is_purged` lists one later, which proves the same.
    fn check_for_purge(
        &self,
        listed: &BTreeMap<String, Arc<Listing>>,
        new: &[Arc<Listing>],
    ) -> Result<()> {
        let Some((first, last)) = new.first().zip(new.last()) else {
            return Ok(());
        };
        let older = listed.range(..first.folder.clone()).rev();
        let between = listed.range(first.folder.clone()..last.folder.clone());
        let mut later: Vec<_> = between
            .map(|(_, listing)| listing)
            .chain(&new[..new.len() - 1])
            .collect();
        later.sort_by_key(|listing| &listing.folder);
        let mut candidates = older.map(|(_, listing)| listing).chain(later);
        let Some(witness) = candidates.find_map(|listing| listing.witness.as_ref()) else {
            return Ok(());
        };
        if block_on(self.storage.find(witness))?.is_some() {
            return Ok(());
        }
        let message = format!("{witness} was removed while the folders were being listed");
        Err(Kind::Source
            .error(message, "Sync again when the purge has ended.")
            .retried(Retry::SOON))
    }

    async fn load_model(&self, listing: &Listing) -> Result<Option<Arc<FolderModel>>> {
        let read = || async {
            match &listing.model_file {
                Some(file) if file.size > 0 => {
                    self.cache.get(&self.models, &listing.folder, file).await
                }
                _ => Ok(None),
            }
        };
        listing.model.get_or_try_init(read).await.cloned()
    }

    /// None for a folder whose model is missing, empty or damaged.
    pub fn model(&self, listing: &Listing) -> Result<Option<Arc<FolderModel>>> {
        block_on(self.load_model(listing))
    }

    pub fn root_model(&self) -> Result<Option<&Model>> {
        block_on(
            self.root_model
                .get_or_try_init(|| self.models.read(MODEL, |_, _| true)),
        )
        .map(Option::as_ref)
    }

    /// The table in a folder's model, else in its own model there.
    pub fn entity(&self, listing: &Listing, table: &TableName) -> Result<Option<Entity>> {
        if let Some(entity) = self
            .model(listing)?
            .as_ref()
            .and_then(|model| model.entity(table))
        {
            return Ok(Some(entity.clone()));
        }
        match self.listings.files(listing, table)?.own_model {
            Some(path) => block_on(self.models.entity(&path, table)),
            None => Ok(None),
        }
    }

    /// The table in the newest closed folder's model, else in the root's.
    pub fn newest(self: &Arc<Self>, table: &TableName) -> Result<Option<Entity>> {
        if let Some(folder) = self.closed()?.last()
            && let Some(entity) = self.entity(&*self.listing(folder)?, table)?
        {
            return Ok(Some(entity));
        }
        let Some(mut entity) = self
            .root_model()?
            .and_then(|model| model.get(table).cloned())
        else {
            return Ok(None);
        };
        // The root is ahead of the closed folders, which lack the end of an export that ended since.
        let ended = entity.export.finished_at();
        if ended.is_some() && ended >= folder_time(&self.open) {
            entity.export = Export::Running;
        }
        Ok(Some(entity))
    }

    /// A file that the folder's model names for the table, and that is not there.
    pub fn lost_file(&self, listing: &Listing, table: &TableName) -> Result<Option<String>> {
        let model = self.model(listing)?;
        let named = model.as_ref().and_then(|model| model.entity(table));
        let Some(named) = named.filter(|entity| !entity.locations.is_empty()) else {
            return Ok(None);
        };
        let files = self.listings.files(listing, table)?.files;
        let is_lost = |name: &&String| !files.iter().any(|file| same_name(file.name(), name));
        Ok(named.locations.iter().find(is_lost).cloned())
    }

    /// Whether a purge has reached this folder, which once existed.
    pub fn is_purged(self: &Arc<Self>, folder: &str) -> Result<bool> {
        if folder.is_empty() || folder >= self.open.as_str() {
            return Ok(false);
        }
        let closed = self.closed()?;
        let up_to_it = &closed[..closed.partition_point(|name| name.as_str() <= folder)];
        Ok(!self.any_survives(up_to_it)?)
    }

    /// Whether the last of these folders, or the one before, has a file. The export may leave
    /// one folder empty, so one alone shows nothing.
    pub fn any_survives(self: &Arc<Self>, folders: &[String]) -> Result<bool> {
        for folder in folders.iter().rev().take(2) {
            if !self.listing(folder)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first folder from this one on that has any file, else the open one.
    pub fn first_surviving(self: &Arc<Self>, from: &str) -> Result<String> {
        // The first is nearly always the one, so it is asked for alone.
        let (mut folders, mut most) = (self.closed_from(from)?, 1);
        while !folders.is_empty() {
            let listings = self.list(&folders[..most.min(folders.len())])?;
            if let Some(listing) = listings.iter().find(|listing| !listing.is_empty()) {
                return Ok(listing.folder.clone());
            }
            folders = &folders[listings.len()..];
            most = LONGEST_STRETCH;
        }
        Ok(self.open.clone())
    }

    /// The size of the table's files from this folder on, as far as those are listed.
    pub fn bytes_from(&self, folder: &str, table: &TableName) -> u64 {
        lock(&self.listed)
            .range(folder.to_owned()..)
            .map(|(_, listing)| listing.bytes(table))
            .sum()
    }

    /// One table's scan of these folders.
    pub fn scan<'a>(
        self: &'a Arc<Self>,
        table: &'a TableName,
        folders: &'a [String],
        pace: Pace,
    ) -> FolderScan<'a> {
        FolderScan {
            walk: self,
            table,
            folders,
            pace,
            passed: 0,
            listed: Vec::new(),
            _buffers: self.models.keep_buffers(),
        }
    }
}

pub struct FolderScan<'a> {
    walk: &'a Arc<Walk>,
    /// Held so that the models of one scan reuse their buffers.
    _buffers: Arc<SpareBuffers>,
    table: &'a TableName,
    /// Those that are still ahead.
    folders: &'a [String],
    pace: Pace,
    passed: usize,
    /// The first of `folders`, as far as they are listed.
    listed: Vec<Arc<Listing>>,
}

impl FolderScan<'_> {
    /// The first folder that no stretch has held yet. None at the end.
    pub fn next_folder(&self) -> Option<&str> {
        self.folders.first().map(String::as_str)
    }

    /// Whether to stop here and leave the rest to the next run. Every run gets somewhere.
    pub fn is_out_of_time(&self) -> bool {
        self.passed > 1 && !self.folders.is_empty() && self.walk.is_late()
    }

    /// The next few folders, with their models read. Only its model shows that all of a table's files
    /// are gone from a folder.
    pub fn next_stretch(&mut self) -> Result<Vec<Arc<Listing>>> {
        if self.listed.is_empty() {
            let is_careful = self.pace == Pace::Careful && self.passed == 0;
            self.listed = self.walk.list(if is_careful {
                &self.folders[..1]
            } else {
                self.folders
            })?;
        }
        let (mut stretch, mut model_bytes) = (Vec::new(), 0);
        for listing in &self.listed {
            if !listing.model.initialized() {
                model_bytes += listing.model_file.as_ref().map_or(0, |file| file.size);
            }
            stretch.push(listing.clone());
            if stretch.len() == LONGEST_STRETCH || model_bytes >= STRETCH_MODEL_BYTES {
                break;
            }
        }
        // Each download runs to its end, so that none is made twice.
        let unread = stretch
            .iter()
            .filter(|listing| !listing.model.initialized())
            .cloned();
        let jobs = unread.map(|listing| {
            let walk = self.walk.clone();
            (0, async move { walk.load_model(&listing).await })
        });
        for outcome in ahead(jobs, 0).collect::<Vec<_>>() {
            outcome?;
        }
        let length = stretch.len();
        self.listed.drain(..length);
        self.folders = &self.folders[length..];
        self.passed += length;
        Ok(stretch)
    }

    /// Whether a folder of a stretch has files for the table, should have, or shows a new export.
    pub fn has_work(&self, listing: &Listing, cursor: &FolderCursor) -> bool {
        if listing.has_files(self.table) {
            return true;
        }
        let model = listing.model.get().and_then(Option::as_ref);
        let entity = model.and_then(|model| model.entity(self.table));
        entity.is_some_and(|entity| {
            let is_paused = entity.export == Export::Paused;
            !entity.locations.is_empty()
                || is_paused != cursor.paused.is_some()
                || cursor.is_other_export(entity.export)
        })
    }
}
