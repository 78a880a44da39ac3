//! Which Delta tables have new versions, and which version is read next.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::catalog::{Catalog, Writer};
use super::cursor::DeltaCursor;
use super::read::DeltaReader;
use super::shape;
use super::table::DeltaTable;
use crate::batch::{Builder, Cursor, Order, ReadStatus, Record};
use crate::error::{Kind, Result};
use crate::runtime::block_on;
use crate::schema::{LabelTable, SourceSchema, TableName, position, same_name};
use crate::settings::{Strategy, TableSettings};
use crate::source::cdm::{Entity, Export, MODEL, Model, Models, export_failed, label_files};
use crate::source::common::{expired, interval_of};
use crate::source::contract::{
    Capabilities, EachLabel, LabelSource, Purpose, Request, Source, SourceState,
};
use crate::source::storage::{Blob, Storage};
use crate::stored_text::digest;
use crate::table::Pending;

/// The export keeps deleted rows for 28 days.
const LONGEST_GAP: Duration = Duration::from_secs(27 * 86_400);

pub struct DeltaLake {
    catalog: Catalog,
    model: OnceCell<Option<Model>>,
    interval: Option<Duration>,
}

impl DeltaLake {
    /// The tables of a Synapse Link export, by the names of their folders.
    pub fn open(storage: &Storage, folders: Vec<String>, known: &SourceState) -> Self {
        // The busiest table shows how often the Spark job runs.
        let pauses = known
            .cursors
            .iter()
            .filter_map(|it| it.parse::<DeltaCursor>().ok()?.pause);
        Self {
            catalog: Catalog::of_export(storage, folders),
            model: OnceCell::new(),
            interval: interval_of(Vec::from_iter(pauses.min())),
        }
    }

    /// The tables of a lakehouse, which has no model.
    pub fn lakehouse(storage: &Storage) -> Result<Self> {
        Ok(Self {
            catalog: Catalog::of_lakehouse(storage)?,
            model: OnceCell::from(None),
            interval: None,
        })
    }

    /// Opens the table at `version`, or at the newest version.
    fn table(&self, table: &TableName, version: Option<u64>) -> Result<DeltaTable> {
        DeltaTable::open(&self.catalog.storage, &self.catalog.folder(table)?, version)
    }

    fn model(&self) -> Result<Option<&Model>> {
        let read = || async { Models::new(&self.catalog.storage).read_sound(MODEL).await };
        Ok(block_on(self.model.get_or_try_init(read))?.as_ref())
    }

    fn entity(&self, table: &TableName) -> Result<Option<&Entity>> {
        Ok(self.model()?.and_then(|model| model.get(table)))
    }

    /// Fails if the model no longer has the table. A table that leaves the export may keep its
    /// folder, and would otherwise just look quiet.
    fn check_still_exported(&self, table: &TableName, cursor: &DeltaCursor) -> Result<()> {
        if cursor.is_in_model
            && self
                .model()?
                .is_some_and(|model| !model.contains_key(table))
        {
            return Err(Kind::Name.error(
                "the export's model.json no longer has this table, so it gets no more changes",
                "Add it to the export again, or leave it out of `tables`.",
            ));
        }
        Ok(())
    }

    fn shape_of(&self, table: &TableName, delta: &DeltaTable) -> Result<SourceSchema> {
        Ok(match self.catalog.writer {
            Writer::Fabric => shape::of_lakehouse(delta),
            Writer::SynapseLink => {
                let entity = self.entity(table)?;
                shape::with_model(
                    delta,
                    entity.and_then(|entity| entity.shape.as_deref().ok()),
                )
            }
        })
    }

    /// The version to read: the partly read version if there is any, else the newest.
    fn version_after(
        &self,
        request: &Request<'_>,
        cursor: Option<&DeltaCursor>,
    ) -> Result<DeltaTable> {
        let then = match request.purpose {
            Purpose::AsOf(then) => Some(then.parse::<DeltaCursor>()?),
            _ => None,
        };
        let pinned = then.as_ref().or(cursor.filter(|it| !it.done));
        let delta = self.table(request.table, pinned.map(|it| it.version))?;
        // A table that is made anew counts its versions anew, so the same number is another state.
        if then.is_some_and(|then| delta.id() != then.table_id) {
            return Err(expired("the Delta table has been made anew"));
        }
        let Some(cursor) = cursor else {
            return Ok(delta);
        };
        if delta.id() != cursor.table_id || delta.version() < cursor.version {
            return Err(expired("the Delta table has been made anew"));
        }
        if cursor.done && delta.version() > cursor.version {
            let first_unread = self.catalog.commit(request.table, cursor.version + 1)?;
            let committed = first_unread.and_then(|commit| commit.modified);
            if committed.is_none_or(|time| time.age() > LONGEST_GAP) {
                return Err(expired(
                    "the table was last read longer ago than the export keeps deleted rows",
                ));
            }
        }
        Ok(delta)
    }

    /// Reads one version. If that finishes a resumed read and a newer version exists, returns the
    /// cursor to go on from.
    fn read_version(
        &self,
        request: &Request<'_>,
        cursor: Option<DeltaCursor>,
        out: &mut Builder<'_>,
    ) -> Result<Option<DeltaCursor>> {
        let table = request.table;
        // The model is read before the log, so that an export which the model calls finished is
        // wholly in the version.
        let export = self.entity(table)?.map(|entity| entity.export);
        if let Some(cursor) = &cursor {
            self.check_still_exported(table, cursor)?;
        }
        let delta = self.version_after(request, cursor.as_ref())?;
        let is_resumed = request.purpose == Purpose::Follow
            && cursor.as_ref().is_some_and(|cursor| !cursor.done);
        let last_read = cursor.as_ref().filter(|it| it.done).map(|it| it.version);
        let commit = self.catalog.commit(table, delta.version())?;
        let committed = commit.as_ref().and_then(|commit| commit.modified);
        let cursor = DeltaCursor {
            pause: cursor
                .as_ref()
                .and_then(|it| it.pause_until(delta.version(), committed)),
            committed,
            table_id: delta.id(),
            version: delta.version(),
            done: false,
            is_in_model: export.is_some(),
            failed: export == Some(Export::Failed),
            commit: commit.map(|commit| commit.etag).unwrap_or_default(),
            ..cursor.unwrap_or_default()
        };
        let shape = self.shape_of(table, &delta)?;
        let mut reader = DeltaReader::new(request, &delta, shape, cursor, committed, out)?;
        if last_read.is_some() && reader.has_new_vectors() {
            // The earlier version or its vectors may have been cleaned up. Such files are then read whole.
            let _ = self
                .table(table, last_read)
                .and_then(|it| reader.follow_grown_vectors(&it));
        }
        let mut progress = reader.read()?;
        let cursor = reader.cursor;
        if is_resumed && self.catalog.commit(table, cursor.version + 1)?.is_some() {
            out.flush(progress)?;
            return Ok(Some(cursor));
        }
        progress.behind_since = None;
        progress.live_rows = Some(cursor.files.values().sum());
        progress.key_sum = cursor.key_sum();
        progress.read_status = ReadStatus::End;
        match export {
            Some(Export::Running | Export::Paused) => progress.read_status = ReadStatus::Waiting,
            Some(Export::Failed) => {
                progress.partial = true;
                progress.live_rows = None;
                progress.complete_through = committed;
                out.report_gap(export_failed(table));
            }
            Some(Export::Finished { .. }) | None => progress.complete_through = committed,
        }
        out.flush(progress)?;
        Ok(None)
    }

    fn label_table(&self, which: &LabelTable) -> Result<Option<DeltaTable>> {
        let name = TableName::new(which.name);
        if !self.catalog.has(&name) {
            return Ok(None);
        }
        self.table(&name, None).map(Some)
    }

    /// The label files, which stand in for label tables that are not Delta tables.
    fn label_files(&self) -> Result<Vec<Blob>> {
        match self.catalog.writer {
            Writer::SynapseLink => label_files::at_root(&self.catalog.storage),
            Writer::Fabric => Ok(Vec::new()),
        }
    }
}

impl Source for DeltaLake {
    fn layout(&self) -> &'static str {
        match self.catalog.writer {
            Writer::SynapseLink => "Delta Lake tables",
            Writer::Fabric => "a Fabric lakehouse",
        }
    }

    fn tables(&self) -> Result<Vec<TableName>> {
        let holds_labels = |table: &TableName| {
            LabelTable::ALL
                .iter()
                .any(|labels| same_name(labels.name, table.as_str()))
        };
        let tables = self.catalog.tables().filter(|it| !holds_labels(it));
        Ok(tables.cloned().collect())
    }

    fn shape(&self, table: &TableName, _: &TableSettings) -> Result<Arc<SourceSchema>> {
        let delta = self.table(table, None)?;
        let mut shape = self.shape_of(table, &delta)?;
        // The key is chosen once, from this shape, so a read need not look for it.
        if self.catalog.writer == Writer::Fabric {
            shape::find_key(&mut shape, table, &delta)?;
        }
        Ok(Arc::new(shape))
    }

    fn capabilities(&self, _: &TableName) -> Result<Capabilities> {
        Ok(Capabilities::certain(Strategy::Watermark, Order::Arrival))
    }

    fn pending(&self, table: &TableName, cursor: &Cursor) -> Result<Option<Pending>> {
        let cursor: DeltaCursor = cursor.parse()?;
        self.check_still_exported(table, &cursor)?;
        // Any later commit is work, also if the very next one is gone.
        let commits = self.catalog.commits_from(table, cursor.version)?;
        let next = commits
            .range(cursor.version + u64::from(cursor.done)..)
            .next();
        let has_other_state = match self.entity(table)?.map(|entity| entity.export) {
            Some(Export::Running | Export::Paused) => true,
            Some(Export::Failed) => !cursor.failed,
            Some(Export::Finished { .. }) | None => false,
        };
        if next.is_none() && cursor.done && !has_other_state {
            // A table that was made anew may have reached the same version with another commit.
            let present = commits.get(&cursor.version);
            if present.is_some_and(|commit| commit.etag == cursor.commit) {
                return Ok(None);
            }
        }
        Ok(Some(Pending {
            since: next.and_then(|(_, commit)| commit.modified),
            what: format!("versions after {}", cursor.version),
        }))
    }

    fn read(&self, request: &Request<'_>, out: &mut Builder<'_>) -> Result<()> {
        let mut cursor = request.cursor.map(Cursor::parse).transpose()?;
        while let Some(next) = self.read_version(request, cursor, out)? {
            cursor = Some(next);
        }
        Ok(())
    }

    fn interval(&self) -> Option<Duration> {
        self.interval
    }

    fn labels(&self) -> &dyn LabelSource {
        self
    }
}

impl LabelSource for DeltaLake {
    fn labels_version(&self) -> Result<Option<String>> {
        let mut versions = label_files::version(&self.label_files()?).unwrap_or_default();
        for which in LabelTable::ALL {
            if let Some(delta) = self.label_table(which)? {
                versions += &format!("{} {}", delta.id(), delta.version());
            }
        }
        Ok(if versions.is_empty() {
            None
        } else {
            Some(digest(&versions))
        })
    }

    fn read_labels(&self, each: EachLabel<'_>) -> Result<Vec<&'static LabelTable>> {
        let (mut found, mut in_files) = (Vec::new(), Vec::new());
        for which in LabelTable::ALL {
            match self.label_table(which)? {
                Some(delta) => {
                    read_labels(&delta, which, each)?;
                    found.push(which);
                }
                None => in_files.push(which),
            }
        }
        if !in_files.is_empty() {
            found.extend(label_files::read(
                &self.catalog.storage,
                &self.label_files()?,
                &in_files,
                each,
            )?);
        }
        Ok(found)
    }
}

fn read_labels(delta: &DeltaTable, which: &LabelTable, each: EachLabel<'_>) -> Result<()> {
    let columns = delta.columns();
    let names = which.columns.iter().map(|(name, _)| name);
    let places: Vec<_> = names.map(|name| position(&columns, name)).collect();
    for file in delta.files()? {
        let mut rows = delta.rows(&file, &columns, 0)?;
        while let Some(number) = rows.advance()? {
            let cells = Reordered {
                record: &rows,
                places: &places,
            };
            let row = label_files::typed(which, &cells)
                .map_err(|error| error.at(format_args!("{}, row {number}", file.path())))?;
            each(which, &row)?;
        }
    }
    Ok(())
}

/// A view of `record` whose cell `i` is the record's cell `places[i]`.
struct Reordered<'a, R> {
    record: &'a R,
    places: &'a [Option<usize>],
}

impl<R: Record> Record for Reordered<'_, R> {
    fn cell(&self, index: usize) -> Option<&[u8]> {
        self.record.cell((*self.places.get(index)?)?)
    }
}
