//! `model.json`: each table's columns, the state of its initial export, and the files that it names.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::json;
use super::repeats::{Abridged, Fingerprint};
use crate::error::{Cause, Error, Kind, Result};
use crate::runtime::lock;
use crate::schema::{Column, SourceSchema, TableName, Time, Type};
use crate::source::storage::Storage;
use crate::source::types::{Declared, Vocabulary};

pub const MODEL: &str = "model.json";
pub const OWN_MODELS: &str = "Microsoft.Athena.TrickleFeedService";
const MOST_COLUMNS: usize = 5000;

pub type Model = HashMap<TableName, Entity>;

/// The state of a table's initial export.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Export {
    /// Requested, under way, or in a state that is not known. Rows may still be missing.
    Running,
    /// Held by an operator or the service. Before the export's end that is as `Running`. After it,
    /// only changes are held back.
    Paused,
    /// `at` is when it ended, if the model says.
    Finished { at: Option<Time> },
    /// It ended without some rows, so a row's absence does not show that it was deleted.
    Failed,
}

impl Export {
    fn from_annotations(state: Option<&str>, completed: Option<&str>) -> Self {
        match state {
            None | Some("Completed") => {
                let at = completed.and_then(|text| Time::parse(text.as_bytes()).ok());
                Self::Finished {
                    at: at.filter(|time| *time > Time::NO_DATE),
                }
            }
            Some("CompletedWithFailures") => Self::Failed,
            Some("Paused") => Self::Paused,
            Some(_) => Self::Running,
        }
    }

    pub fn finished_at(self) -> Option<Time> {
        match self {
            Self::Finished { at } => at,
            Self::Running | Self::Paused | Self::Failed => None,
        }
    }

    /// Whether rows or changes are yet to be written.
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }
}

#[derive(Clone, Debug)]
pub struct Entity {
    pub name: TableName,
    /// A fault in one table's part of the model is that table's alone.
    pub shape: Result<Arc<SourceSchema>>,
    pub export: Export,
    /// Its files are split by month, which only a replica that is rewritten in place has.
    pub is_monthly: bool,
    /// The URLs of its partitions. They are compared with listings, and never followed.
    pub locations: Vec<String>,
}

/// The model that a replica has to itself.
pub enum OwnModel {
    Absent,
    /// It is damaged or lacks the table, as while it is being written.
    Unreadable,
    Found(Entity),
}

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    entities: Vec<EntityText<'a>>,
}

#[derive(Deserialize)]
struct EntityText<'a> {
    name: TableName,
    #[serde(borrow)]
    attributes: Option<&'a RawValue>,
    annotations: Option<&'a RawValue>,
    partitions: Option<&'a RawValue>,
}

/// An annotation, or an argument of a trait.
#[derive(Deserialize)]
struct Named<'a> {
    name: Option<String>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Partition {
    location: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attribute<'a> {
    name: String,
    data_type: Option<String>,
    #[serde(borrow)]
    max_length: Option<&'a RawValue>,
    #[serde(rename = "cdm:traits")]
    traits: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Trait<'a> {
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

/// Reads models. Every folder repeats the same columns, so each list of them is parsed and kept once.
#[derive(Clone)]
pub struct Models {
    storage: Storage,
    shapes: Arc<Mutex<HashMap<u128, Arc<SourceSchema>>>>,
    /// The lists of attributes in the model that was parsed last.
    last_lists: Arc<Mutex<Vec<Fingerprint>>>,
    buffers: Arc<Mutex<Weak<SpareBuffers>>>,
}

/// Fresh memory for a large model costs more than its download.
pub type SpareBuffers = Mutex<Vec<Vec<u8>>>;

impl Models {
    pub fn new(storage: &Storage) -> Self {
        Self {
            storage: storage.clone(),
            shapes: Arc::default(),
            last_lists: Arc::default(),
            buffers: Arc::default(),
        }
    }

    /// While anyone holds the result, `read` keeps its buffers for the next model.
    pub fn keep_buffers(&self) -> Arc<SpareBuffers> {
        let mut shared = lock(&self.buffers);
        let kept = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&kept);
        kept
    }

    /// The tables of a model that `keep` wants. A damaged model counts as absent, as others can stand in for it.
    pub async fn read(
        &self,
        path: &str,
        keep: impl Fn(&TableName, &[String]) -> bool,
    ) -> Result<Option<Model>> {
        let spare = self.keep_buffers();
        let buffer = lock(&spare).pop().unwrap_or_default();
        let Some(bytes) = self.storage.document_in(path, buffer).await? else {
            return Ok(None);
        };
        let model = self.parse(&bytes, keep).ok();
        lock(&spare).push(bytes);
        Ok(model)
    }

    /// For a model that nothing can stand in for: damage is an error.
    pub async fn read_sound(&self, path: &str) -> Result<Option<Model>> {
        let damaged = |cause: serde_json::Error| {
            let why = match (cause.line(), cause.column()) {
                _ if cause.is_eof() => "is empty or cut short".to_owned(),
                (line, column) => {
                    format!("is not the JSON of a model at line {line}, column {column}")
                }
            };
            Kind::Model.error(
                format!("{path} {why}"),
                "Restore that file, or wait until the export writes it.",
            )
        };
        let document = self.storage.document(path).await?;
        let model = document.map(|bytes| self.parse(&bytes, |_, _| true));
        model.transpose().map_err(damaged)
    }

    pub async fn own_model(&self, table: &TableName) -> Result<OwnModel> {
        let Some(document) = self
            .storage
            .document(&format!("{OWN_MODELS}/{table}-{MODEL}"))
            .await?
        else {
            return Ok(OwnModel::Absent);
        };
        let model = self.parse(&document, |name, _| name == table).ok();
        let entity = model.and_then(|mut model| model.remove(table));
        Ok(entity.map_or(OwnModel::Unreadable, OwnModel::Found))
    }

    pub async fn entity(&self, path: &str, table: &TableName) -> Result<Option<Entity>> {
        let model = self.read(path, |name, _| name == table).await?;
        Ok(model.and_then(|mut model| model.remove(table)))
    }

    fn parse(
        &self,
        bytes: &[u8],
        keep: impl Fn(&TableName, &[String]) -> bool,
    ) -> serde_json::Result<Model> {
        let known = lock(&self.last_lists).clone();
        let abridged = Abridged::of(bytes, &known);
        // The place of a fault is told in the model as it is.
        let short = abridged
            .as_ref()
            .and_then(|it| json::document(&it.text).ok());
        let document: Document<'_> = short.map_or_else(|| json::document(bytes), Ok)?;
        let (mut model, mut lists) = (Model::new(), Vec::new());
        for entity in document.entities {
            let name = entity.name;
            let text = entity.attributes.map_or("", RawValue::get).as_bytes();
            let restored = abridged.as_ref().and_then(|it| it.restore(text));
            let (attributes, fingerprint) =
                restored.unwrap_or_else(|| (text, Fingerprint::of(text)));
            lists.extend(entity.attributes.map(|_| fingerprint));
            let mut locations = Vec::new();
            json::for_each(entity.partitions, |partition: Partition| {
                locations.extend(partition.location)
            })?;
            if !keep(&name, &locations) {
                continue;
            }
            let (mut state, mut completed, mut granularity) = (None, None, None);
            json::for_each(entity.annotations, |annotation: Named<'_>| {
                let found = match annotation.name.as_deref() {
                    Some("Athena:InitialSyncState") => &mut state,
                    Some("Athena:InitialSyncDataCompletedTime") => &mut completed,
                    Some("Athena:PartitionGranularity") => &mut granularity,
                    _ => return,
                };
                *found = Some(annotation.value.and_then(json::scalar).unwrap_or_default());
            })?;
            let shape = match model.get(&name) {
                Some(other) if other.name.as_str() != name.as_str() => Err(Kind::Name.error(
                    format!(
                        "the model has both `{}` and `{name}`, which are one name in SQL",
                        other.name
                    ),
                    "Remove one from the export, or leave both out of `tables`.",
                )),
                _ => self.shape(attributes, fingerprint.hash),
            };
            let entity = Entity {
                name: name.clone(),
                shape,
                export: Export::from_annotations(state.as_deref(), completed.as_deref()),
                is_monthly: granularity.as_deref() == Some("Month"),
                locations,
            };
            model.insert(name, entity);
        }
        *lock(&self.last_lists) = lists;
        Ok(model)
    }

    fn shape(&self, attributes: &[u8], hash: u128) -> Result<Arc<SourceSchema>> {
        if let Some(shape) = lock(&self.shapes).get(&hash) {
            return Ok(shape.clone());
        }
        let unusable = |why: &str| {
            Kind::Model.error(
                format!("the table's model {why}"),
                "Restore model.json, or export the table again.",
            )
        };
        let count = serde_json::from_slice::<Vec<serde::de::IgnoredAny>>(attributes)
            .map_or(0, |items| items.len());
        if count > MOST_COLUMNS {
            return Err(Kind::Limit.error(
                format!("the table's model has more than {MOST_COLUMNS} columns"),
                "Leave it out of `tables`.",
            ));
        }
        let attributes = match serde_json::from_slice::<Vec<Attribute<'_>>>(attributes) {
            Ok(attributes) if attributes.iter().all(Attribute::is_sound) => attributes,
            _ => return Err(unusable("has no readable `attributes`")),
        };
        let columns = attributes.iter().map(Attribute::column).collect();
        Ok(lock(&self.shapes)
            .entry(hash)
            .or_insert(Arc::new(SourceSchema { columns, key: None }))
            .clone())
    }
}

impl Attribute<'_> {
    fn is_sound(&self) -> bool {
        self.max_length
            .is_none_or(|length| json::scalar(length).is_some())
    }

    /// A type that is not known is kept as text, which loses nothing.
    fn column(&self) -> Column {
        let declared = self.declared();
        let type_name = self.data_type.as_deref().unwrap_or_default();
        let known = Vocabulary::Model.column(&self.name, type_name, declared);
        known.unwrap_or_else(|| {
            Column::new(&self.name, Type::text(declared.length.unwrap_or_default()))
        })
    }

    /// Traits come in many forms, such as a bare string. One of another form declares nothing.
    fn declared(&self) -> Declared {
        let mut declared = Declared {
            length: self.max_length.and_then(number),
            ..Default::default()
        };
        let mut note = |argument: &RawValue| {
            let Ok(Named { name, value }) = serde_json::from_str(argument.get()) else {
                return;
            };
            let size = match name.as_deref() {
                Some("maximumLength") => &mut declared.length,
                Some("precision") => &mut declared.precision,
                Some("scale") => &mut declared.scale,
                _ => return,
            };
            *size = size.or(value.and_then(number));
        };
        let _ = json::for_each(self.traits, |found: &RawValue| {
            if let Ok(Trait { arguments }) = serde_json::from_str(found.get()) {
                let _ = json::for_each(arguments, &mut note);
            }
        });
        declared
    }
}

fn number(value: &RawValue) -> Option<i64> {
    json::scalar(value)?.trim().parse().ok()
}

pub fn no_model(table: &TableName) -> Error {
    Kind::Model.error(
        format!("no model describes the table `{table}`"),
        "Restore model.json, or export the table again.",
    )
}

/// For a table whose export is `Export::Failed`.
pub fn export_failed(table: &TableName) -> Error {
    Kind::Reinitialised.error("the table's initial export ended with failures (CompletedWithFailures), so rows may be \
         missing, and none is deleted for being absent",
        format!(
            "Remove the table from the Synapse Link profile, add it again, and run \
             `tidemark reload {table}` once it shows as completed."
        ),
    )
    .caused_by(Cause::ExportFailed)
}
