//! Timestamped folders as a `Source`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::cursor::FolderCursor;
use super::exported_tables::ExportedTables;
use super::models::ModelCache;
use super::names::{folder_time, model_of};
use super::read::FolderReader;
use super::start;
use super::start::Asked;
use super::walk::{Pace, Walk};
use crate::batch::{Builder, Cursor, Order, Progress, ReadStatus};
use crate::error::{Error, Kind, Result};
use crate::runtime::{block_on, lock};
use crate::schema::{Column, LabelTable, SourceSchema, TableName};
use crate::settings::{Selection, Settings, Strategy, TableSettings};
use crate::source::cdm::{Entity, Export, MODEL, OWN_MODELS, label_files, no_model};
use crate::source::common::expired;
use crate::source::contract::{
    Capabilities, EachLabel, FolderLog, LabelSource, Purpose, Request, Source, SourceState,
};
use crate::source::storage::{Blob, Storage};
use crate::table::{Pending, Start};

/// How many of the newest folders are searched for label files.
const LABEL_SEARCH: usize = 24;
/// The same where an earlier run has searched them all, and no view needs labels.
const REPEATED_LABEL_SEARCH: usize = 3;

pub struct Folders {
    walk: Arc<Walk>,
    selection: Selection,
    exported: ExportedTables,
    /// A cursor that `pending` was asked about, and the same past the folders in which it found no work.
    quiet_until: Mutex<HashMap<TableName, (Cursor, FolderCursor)>>,
    stopped: HashSet<TableName>,
    oldest_known: Option<String>,
    /// The first folder that no earlier run has searched for labels. Empty where that is not known.
    unseen: String,
    wants_labels: bool,
    label_search: usize,
    label_files: OnceLock<Vec<Blob>>,
}

impl Folders {
    pub fn open(
        storage: &Storage,
        open: String,
        settings: &Settings,
        known: &SourceState,

        cache: &Arc<ModelCache>,
    ) -> Result<Self> {
        let mut exported = match known.cached::<ExportedTables>() {
            Some(exported) if exported.open <= open => exported,
            Some(restored) => ExportedTables {
                oldest: restored.oldest,
                ..Default::default()
            },
            None => ExportedTables::default(),
        };
        let seen_open = exported
            .lost
            .iter()
            .chain([&exported.open])
            .cloned()
            .collect();
        let walk = Walk::new(
            storage,
            (open, seen_open),
            &settings.tables,
            cache,
            known.deadline,
        );
        let is_new = exported.open.is_empty();
        let is_current = exported.open == walk.open;
        let unseen = known
            .labels_from
            .clone()
            .filter(|it| *it < walk.open)
            .unwrap_or_default();
        if exported.open != walk.open {
            exported.update(&walk)?;
        }
        if is_new
            || exported.tables.is_empty()
            || settings
                .tables
                .named()
                .any(|table| !exported.tables.contains(&table))
        {
            exported.add_root_tables(&walk)?;
        }
        let cursors = known
            .cursors
            .iter()
            .filter_map(|cursor| cursor.parse::<FolderCursor>().ok());
        let firsts = cursors.filter_map(|cursor| cursor.first_files);
        let wants_labels = settings.rules.any(|table| table.labels);
        Ok(Self {
            selection: settings.tables.clone(),

            quiet_until: Mutex::default(),
            stopped: known.stopped.clone(),
            oldest_known: firsts.min(),
            unseen,
            wants_labels,
            label_search: if is_current && !wants_labels {
                REPEATED_LABEL_SEARCH
            } else {
                LABEL_SEARCH
            },
            label_files: OnceLock::new(),
            exported,
            walk,
        })
    }

    /// The first folder from the cursor on that has work for the table, or that is not known to have none.
    fn first_with_work(&self, table: &TableName, cursor: &FolderCursor) -> Result<String> {
        if cursor.next == self.walk.open || !cursor.files.is_empty() {
            return Ok(cursor.next.clone());
        }
        let mut scan = self
            .walk
            .scan(table, self.walk.closed_from(&cursor.next)?, Pace::Careful);
        let found = 'search: loop {
            match scan.next_folder() {
                None => break self.walk.open.clone(),
                Some(next) if scan.is_out_of_time() => break next.to_owned(),
                Some(_) => {}
            }
            for listing in scan.next_stretch()? {
                if scan.has_work(&listing, cursor) {
                    break 'search listing.folder.clone();
                }
            }
        };
        // The read that follows gives the error, or the gap.
        let lost = self.walk.lost([&cursor.next], &cursor.next)?;
        if lost.first().is_some_and(|lost| *lost < found) {
            return Ok(cursor.next.clone());
        }
        match start::check_cursor(&self.walk, table, cursor) {
            Err(error) if matches!(error.kind, Kind::Purged | Kind::Reinitialised) => {
                Ok(cursor.next.clone())
            }
            outcome => outcome.map(|()| found),
        }
    }

    /// The table in the model of the first of these folders that has files of it.
    fn first_entity<'f>(
        &self,
        table: &TableName,
        folders: impl Iterator<Item = &'f String>,
    ) -> Result<Option<Entity>> {
        for folders in Vec::from_iter(folders.cloned()).chunks(32) {
            let mut oldest_first = folders.to_vec();
            oldest_first.sort();
            self.walk.list(&oldest_first)?;
            for folder in folders {
                let listing = self.walk.listing(folder)?;
                if listing.has_files(table)
                    && let Some(entity) = self.walk.entity(&listing, table)?
                {
                    return Ok(Some(entity));
                }
            }
        }
        Ok(None)
    }

    fn label_files(&self) -> Result<&[Blob]> {
        if self.label_files.get().is_none() {
            let _ = self.label_files.set(self.find_label_files()?);
        }
        Ok(self.label_files.get().map_or(&[], Vec::as_slice))
    }

    /// The newest label files, or else each selected table's newest metadata file.
    fn find_label_files(&self) -> Result<Vec<Blob>> {
        let walk = &self.walk;
        let mut metadata = Vec::new();
        let newest_first = walk.closed_from(&self.unseen)?.iter().rev();
        for (age, folder) in newest_first.enumerate() {
            // A backlog has been listed anyway, and no earlier run has seen its labels.
            if age >= self.label_search && self.unseen.is_empty() && !walk.is_listed(folder) {
                continue;
            }
            let files = walk.listings.labels(&*walk.listing(folder)?)?.into_iter();
            let (of_tables, labels): (Vec<_>, Vec<_>) =
                files.partition(label_files::is_entity_metadata);
            if !labels.is_empty() {
                return Ok(labels);
            }
            metadata.extend(of_tables);
        }
        let at_root = block_on(walk.storage.files(label_files::FOLDER))?;
        if !at_root.is_empty() || !self.wants_labels {
            return Ok(at_root);
        }
        metadata.extend(
            block_on(walk.storage.files(OWN_MODELS))?
                .into_iter()
                .filter(label_files::is_entity_metadata),
        );
        let mut newest = BTreeMap::new();
        for file in metadata {
            let table = TableName::new(file.name().rsplit_once('-').map_or("", |(table, _)| table));
            if self.selection.selects(&table) {
                newest.entry(table).or_insert(file);
            }
        }
        Ok(newest.into_values().collect())
    }
}

impl Source for Folders {
    fn layout(&self) -> &'static str {
        "timestamped folders"
    }

    fn tables(&self) -> Result<Vec<TableName>> {
        Ok(self.exported.tables.iter().cloned().collect())
    }

    fn shape(&self, table: &TableName, _: &TableSettings) -> Result<Arc<SourceSchema>> {
        let walk = &self.walk;
        if let Some(entity) = walk.newest(table)? {
            return entity.shape;
        }
        // A table that has left the export is only in the models of older folders.
        if let Some(entity) = self.first_entity(table, walk.closed()?.iter().rev())? {
            return entity.shape;
        }
        // A model that is damaged is the better cause to name.
        let newest = walk.closed()?.last().map(model_of);
        for path in newest.into_iter().chain([MODEL.to_owned()]) {
            block_on(walk.models.read_sound(&path))?;
        }
        Err(no_model(table))
    }

    fn capabilities(&self, _: &TableName) -> Result<Capabilities> {
        Ok(Capabilities::certain(
            Strategy::Incremental,
            Order::Versioned,
        ))
    }

    fn pending(&self, table: &TableName, cursor: &Cursor) -> Result<Option<Pending>> {
        let mut moved: FolderCursor = cursor.parse()?;
        let has_late_files = moved.look_again(&self.walk, table)?;
        let next = self.first_with_work(table, &moved)?;
        if next == self.walk.open {
            moved.move_to_open(&self.walk, table)?;
        }
        moved.move_to(&next);
        if !has_late_files {
            lock(&self.quiet_until).insert(table.clone(), (cursor.clone(), moved));
        }
        if next == self.walk.open {
            return Ok(None);
        }
        Ok(Some(Pending {
            since: folder_time(&next),
            what: format!("folders from {next} on"),
        }))
    }

    fn start(
        &self,
        table: &TableName,
        from: Option<&str>,
        previous: Option<&Cursor>,
    ) -> Result<Start> {
        let previous = previous.and_then(|cursor| cursor.parse().ok());
        // The oldest folder ever seen may have been empty, so it counts only once it is gone.
        let closed = self.walk.closed()?;
        let oldest = self.exported.oldest.as_ref();
        let gone = oldest.filter(|oldest| !closed.contains(oldest));
        let oldest_known = self.oldest_known.iter().chain(gone).min();
        let asked = Asked {
            table,
            from,
            previous,
            oldest_known: oldest_known.map(String::as_str),
        };
        start::start(&self.walk, asked)
    }

    fn read(&self, request: &Request<'_>, out: &mut Builder<'_>) -> Result<()> {
        let table = request.table;
        let mut cursor: FolderCursor = match request.cursor {
            Some(cursor) => cursor.parse()?,
            None => self
                .start(table, None, None)?
                .cursor
                .unwrap_or_default()
                .parse()?,
        };
        start::check_cursor(&self.walk, table, &cursor)?;
        cursor.look_again(&self.walk, table)?;
        let mut lost = self.walk.lost([&cursor.next], &cursor.next)?;
        lost.retain(|it| !cursor.lost.contains(it) && !cursor.undone.contains(it));
        let mut until = None;
        if let Purpose::AsOf(then) = request.purpose {
            let then = until.insert(then.parse::<FolderCursor>()?);
            start::check_not_restored(&self.walk, table, then)?;
            if then.has_gone_back {
                let why = format!("the table is in the middle of reading {} again", then.next);
                return Err(expired(why));
            }
            // A later export makes the lake whole again, but not as of this cursor.
            cursor.partial |= start::has_lost_its_start(&self.walk, table, then, then.exported)?;
        }
        let pace = if self.stopped.contains(table) {
            Pace::Careful
        } else {
            Pace::Full
        };
        let reader = FolderReader {
            walk: &self.walk,
            request,
            cursor,
            until,
            out,
            parser: None,
            lost,
        };
        reader.read(pace)
    }

    fn cache(&self) -> Option<serde_json::Value> {
        Some(serde_json::json!(self.exported))
    }

    fn interval(&self) -> Option<Duration> {
        self.exported.interval
    }

    fn folders(&self) -> Option<&dyn FolderLog> {
        Some(self)
    }

    fn labels(&self) -> &dyn LabelSource {
        self
    }
}

impl LabelSource for Folders {
    fn labels_version(&self) -> Result<Option<String>> {
        Ok(label_files::version(self.label_files()?))
    }

    fn read_labels(&self, each: EachLabel<'_>) -> Result<Vec<&'static LabelTable>> {
        label_files::read(
            &self.walk.storage,
            self.label_files()?,
            &LabelTable::ALL,
            each,
        )
    }
}

impl FolderLog for Folders {
    fn open_folder(&self) -> &str {
        &self.walk.open
    }

    fn new_export(&self, cursor: &Cursor) -> Option<String> {
        cursor.parse::<FolderCursor>().ok()?.again
    }

    fn check_not_restored(&self, table: &TableName, cursor: &Cursor) -> Result<()> {
        start::check_not_restored(&self.walk, table, &cursor.parse()?)
    }

    fn as_partial(&self, cursor: &Cursor) -> Result<Cursor> {
        Ok(Cursor::of(&FolderCursor {
            partial: true,
            ..cursor.parse()?
        }))
    }

    fn oldest_needed(&self, table: &TableName, cursor: &Cursor) -> Option<String> {
        let mut cursor: FolderCursor = cursor.parse().ok()?;
        cursor.look_again(&self.walk, table).ok()?;
        // A table that has met a new export needs all of that export for its reload.
        cursor.again.into_iter().chain([cursor.next]).min()
    }

    fn closed_folders(&self) -> Result<&[String]> {
        self.walk.closed()
    }

    fn next_folder(&self, cursor: &Cursor) -> Option<String> {
        Some(cursor.parse::<FolderCursor>().ok()?.next)
    }

    fn past_quiet(&self, table: &TableName, cursor: &Cursor) -> Option<Progress> {
        let (asked, moved) = lock(&self.quiet_until).get(table)?.clone();
        (asked == *cursor).then(|| moved.progress(ReadStatus::End, &self.walk.open))
    }

    fn has_left(&self, table: &TableName) -> bool {
        self.exported.left.contains(table)
    }

    fn former_columns(&self, table: &TableName) -> Result<Vec<Column>> {
        let oldest = self.first_entity(table, self.walk.closed()?.iter())?;
        oldest.map_or(Ok(Vec::new()), |it| Ok(it.shape?.columns.clone()))
    }

    fn doubt_of_start(&self, table: &TableName, start: &Cursor) -> Result<Option<Error>> {
        let (walk, first) = (&self.walk, start.parse::<FolderCursor>()?.next);
        if first < walk.open
            && let Some(lost) = walk.lost_file(&*walk.listing(&first)?, table)?
        {
            return Ok(Some(start::lost_file(table, &first, &lost)));
        }
        let is_unknown = walk
            .newest(table)?
            .is_some_and(|it| it.export == Export::Finished { at: None });
        Ok(is_unknown.then(|| {
            Kind::Purged.error(
                "the model does not say when the initial export ended, so nothing shows whether the first folders are there",
                "If folders were ever purged, export the table again before its first load.",
            )
        }))
    }

    fn has_lost_files(&self, table: &TableName, cursor: &Cursor) -> Result<bool> {
        start::has_lost_files(&self.walk, table, &cursor.parse()?)
    }
}
