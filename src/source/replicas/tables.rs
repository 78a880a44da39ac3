//! Which replicas there are, and which of them have changed.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use super::cursor::ReplicaCursor;
use super::mode::{Mode, named_files};
use super::read::{ReplicaReader, was_rewritten};
use crate::batch::{Builder, Cursor, Order, Progress, ReadStatus};
use crate::error::{Error, Kind, Result};
use crate::runtime::{block_on, lock};
use crate::schema::{LabelTable, SourceSchema, TableName, Time, same_name};
use crate::settings::{Settings, Strategy, TableRules, TableSettings};
use crate::source::cdm::{
    Entity, Export, MODEL, Model, Models, OWN_MODELS, OwnModel, label_files, no_model,
};
use crate::source::common::expired;
use crate::source::contract::{
    Capabilities, EachLabel, LabelSource, Purpose, Request, Source, only_start,
};
use crate::source::folders::{CHANGELOG, folder_time};
use crate::source::storage::{Blob, Storage};
use crate::table::{Pending, Start};

pub struct Replicas {
    storage: Storage,
    models: Models,
    model: Model,
    rules: TableRules,
    /// Found once, so that a table has one mode for the whole run.
    modes: Mutex<HashMap<TableName, Mode>>,
    /// The listing that showed a table's mode. `pending` takes it, so that an idle tick lists once.
    spare_listings: Mutex<HashMap<TableName, Vec<Blob>>>,
}

impl Replicas {
    pub fn open(storage: &Storage, settings: &Settings) -> Result<Self> {
        let models = Models::new(storage);
        let (folders, _) = block_on(storage.children(""))?;
        if folders.iter().any(|name| folder_time(name).is_some()) {
            let message = format!(
                "the source has timestamped folders but no {CHANGELOG}, which says which of them are closed"
            );
            return Err(Kind::Source.error(
                message,
                "Copy that file too, or wait until the export writes it.",
            ));
        }
        let model = block_on(models.read_sound(MODEL))?.ok_or_else(|| {
            let message = format!(
                "the source is not a Synapse Link export: it has no {CHANGELOG}, no {MODEL}, and no deltalake or Tables folder"
            );
            Kind::Source.error(message, "Name the container itself, or the folder that holds model.json.")
        })?;
        Ok(Self {
            storage: storage.clone(),
            models,
            model,
            rules: settings.rules.clone(),
            modes: Mutex::default(),
            spare_listings: Mutex::default(),
        })
    }

    fn listed(&self, table: &TableName) -> Result<&Entity> {
        self.model.get(table).ok_or_else(|| no_model(table))
    }

    /// The root model can be an hour behind the files, and the table's own is not. None while the own
    /// model cannot be read, or is gone.
    fn entity(&self, table: &TableName, cursor: &mut ReplicaCursor) -> Result<Option<Entity>> {
        let listed = self.listed(table)?;
        Ok(match block_on(self.models.own_model(&listed.name))? {
            OwnModel::Absent if !cursor.has_own_model => Some(listed.clone()),
            OwnModel::Absent | OwnModel::Unreadable => None,
            OwnModel::Found(mut own) => {
                cursor.has_own_model = true;
                // A failure counts whichever model tells of it.
                if listed.export == Export::Failed {
                    own.export = Export::Failed;
                }
                Some(own)
            }
        })
    }

    /// The live files. Those in `Snapshot` are older copies.
    fn files(&self, table: &TableName) -> Result<Vec<Blob>> {
        lock(&self.spare_listings).remove(table);
        let (_, files) = block_on(self.storage.children(self.listed(table)?.name.as_str()))?;
        Ok(files.into_iter().filter(Blob::is_csv).collect())
    }

    fn mode(&self, table: &TableName) -> Result<Mode> {
        if let Some(mode) = lock(&self.modes).get(table) {
            return Ok(*mode);
        }
        let mut mode = Mode::of(self.listed(table)?);
        if mode == Mode::Unknown {
            let files = self.files(table)?;
            mode = mode.with(&files);
            lock(&self.spare_listings).insert(table.clone(), files);
        }
        if mode == Mode::Unknown && self.rules.table(table).strategy == Some(Strategy::Incremental)
        {
            mode = Mode::AppendOnly;
        }
        Ok(*lock(&self.modes).entry(table.clone()).or_insert(mode))
    }

    /// Cuts the files back to what the table had read at `then`. Only appended files can go back.
    fn as_of(
        &self,
        table: &TableName,
        then: &Cursor,
        pinned: bool,
        files: &mut [Blob],
    ) -> Result<()> {
        let rewritten = Kind::NotReady.error(
            "the replica has been rewritten since the table was loaded",
            "Sync, then verify again.",
        );
        if pinned {
            return match self.pending(table, then)? {
                Some(_) => Err(rewritten),
                None => Ok(()),
            };
        }
        let then: ReplicaCursor = then.parse()?;
        for file in files {
            file.size = match then.replica.get(file.name()) {
                Some(read) if was_rewritten(&self.storage, self.mode(table)?, file, read)? => {
                    return Err(rewritten);
                }
                Some(read) => read.spot.offset.min(file.size),
                None => 0,
            };
        }
        Ok(())
    }

    /// An append-only replica deletes with `IsDelete`, so a file that the model names and the folder lacks was purged.
    fn purge(&self, table: &TableName, files: &[Blob]) -> Result<Option<Error>> {
        if self.mode(table)? == Mode::InPlace {
            return Ok(None);
        }
        let is_there = |name: &str| files.iter().any(|file| same_name(file.name(), name));
        let Some(lost) = named_files(self.listed(table)?).find(|name| !is_there(name)) else {
            return Ok(None);
        };
        Ok(Some(Kind::Purged.error(format!("the model names the table's file {lost}, which is not there"),
            format!(
                "Restore the file, or remove the table from the Synapse Link profile and add it again. To go on with what \
                 is left, deleting nothing, run `tidemark reload {table} --force`."
            ),
        )))
    }
}

impl Source for Replicas {
    fn layout(&self) -> &'static str {
        "table replicas"
    }

    fn tables(&self) -> Result<Vec<TableName>> {
        Ok(Vec::from_iter(BTreeSet::from_iter(
            self.model.keys().cloned(),
        )))
    }

    fn shape(&self, table: &TableName, _: &TableSettings) -> Result<Arc<SourceSchema>> {
        let entity = self.entity(table, &mut ReplicaCursor::default())?;
        entity.unwrap_or(self.listed(table)?.clone()).shape
    }

    fn capabilities(&self, table: &TableName) -> Result<Capabilities> {
        self.listed(table)?.shape.clone()?;
        Ok(match self.mode(table)? {
            Mode::Unknown => Capabilities {
                doubt: Some(unknown_mode(table)),
                ..Capabilities::certain(Strategy::Incremental, Order::Versioned)
            },
            Mode::AppendOnly => Capabilities::certain(Strategy::Incremental, Order::Versioned),
            Mode::InPlace | Mode::Monthly => {
                Capabilities::certain(Strategy::TruncateAndLoad, Order::Arrival)
            }
        })
    }

    fn pending(&self, table: &TableName, cursor: &Cursor) -> Result<Option<Pending>> {
        let cursor: ReplicaCursor = cursor.parse()?;
        let mode = self.mode(table)?;
        let spare = lock(&self.spare_listings).remove(table);
        let files = match spare {
            Some(files) => files,
            None => self.files(table)?,
        };
        let changed: Vec<_> = files.iter().filter(|file| !cursor.has_read(file)).collect();
        // A file that was followed as if it were appended to may have had edits that were missed.
        let was_tailed = mode == Mode::Monthly && !cursor.pinned;
        let has_newly_failed =
            self.listed(table)?.export == Export::Failed && !cursor.export_failed;
        let has_same_files = changed.is_empty() && files.len() == cursor.replica.len();
        if has_same_files && !cursor.mixed && !was_tailed && !has_newly_failed {
            return Ok(None);
        }
        Ok(Some(Pending {
            since: changed.iter().filter_map(|file| file.modified).min(),
            what: format!("{} changed files", changed.len()),
        }))
    }

    fn start(
        &self,
        table: &TableName,
        from: Option<&str>,
        previous: Option<&Cursor>,
    ) -> Result<Start> {
        only_start(from)?;
        let gap = self.purge(table, &self.files(table)?)?;
        let mut cursor = ReplicaCursor {
            partial: gap.is_some(),
            ..Default::default()
        };
        if let Some(Ok(previous)) = previous.map(Cursor::parse::<ReplicaCursor>) {
            cursor.has_own_model = previous.has_own_model;
            cursor.has_started_over = previous.has_started_over;

            for (name, read) in previous.replica {
                cursor
                    .held
                    .extend(read.written.map(|written| (name, written)));
            }
        }
        Ok(Start {
            cursor: Some(Cursor::of(&cursor)),
            gap,
            ..Default::default()
        })
    }

    fn read(&self, request: &Request<'_>, out: &mut Builder<'_>) -> Result<()> {
        let table = request.table;
        let mut cursor: ReplicaCursor = match request.cursor {
            Some(cursor) => cursor.parse()?,
            None => ReplicaCursor::default(),
        };
        let mode = self.mode(table)?;
        cursor.pinned =
            mode.is_in_place() || request.settings.strategy == Some(Strategy::TruncateAndLoad);
        let asked = Time::now();
        // Listed before the model is read, so that no listed row is wider than the model.
        let mut files = self.files(table)?;
        let listed = files
            .iter()
            .filter_map(|file| file.modified)
            .fold(asked, Time::max);
        let Some(entity) = self.entity(table, &mut cursor)? else {
            let why = format!("{OWN_MODELS}/{table}-{MODEL} is gone or cannot be read");
            if matches!(request.purpose, Purpose::AsOf(_)) {
                return Err(
                    Kind::NotReady.error(why, "Verify again once the export has written it.")
                );
            }
            out.warn(format!("{why}, so the table waits"));
            return out.flush(Progress {
                cursor: Cursor::of(&cursor),
                position: cursor.position(),
                read_status: ReadStatus::Waiting,
                partial: cursor.partial,
                ..Default::default()
            });
        };
        for name in cursor.replica.keys() {
            if !files.iter().any(|file| file.name() == name) {
                return Err(expired(format!("the table's file {name} is gone")));
            }
        }
        // A purge may come after the read's start, and take a file that it has not begun.
        cursor.partial |= self.purge(table, &files)?.is_some();
        if let Purpose::AsOf(then) = request.purpose {
            self.as_of(table, then, cursor.pinned, &mut files)?;
        }
        let reader = ReplicaReader {
            storage: &self.storage,
            request,
            entity: &entity,
            mode,
            files: &files,
            listed,
            cursor,
            is_ahead_of_cursor: false,
            out,
        };
        reader.read()
    }

    fn labels(&self) -> &dyn LabelSource {
        self
    }
}

impl LabelSource for Replicas {
    fn labels_version(&self) -> Result<Option<String>> {
        Ok(label_files::version(&label_files::at_root(&self.storage)?))
    }

    fn read_labels(&self, each: EachLabel<'_>) -> Result<Vec<&'static LabelTable>> {
        label_files::read(
            &self.storage,
            &label_files::at_root(&self.storage)?,
            &LabelTable::ALL,
            each,
        )
    }
}

fn unknown_mode(table: &TableName) -> Error {
    Error::settings(
        "the export does not show whether this replica is append-only, so each sync downloads all of every \
         file that has changed",
        format!(
            "Look up \"Append only\" for the table in the Synapse Link profile. In [table.{table}], \
             set strategy = \"incremental\" if it is on, and strategy = \"truncate-and-load\" if not."
        ),
    )
}
