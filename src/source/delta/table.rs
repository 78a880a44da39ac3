//! One version of a Delta table through delta_kernel: its columns and its files.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;

use delta_kernel::arrow::array::{Array, AsArray};
use delta_kernel::arrow::util::display::array_value_to_string;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::engine_data::FilteredEngineData;
use delta_kernel::scan::Scan;
use delta_kernel::scan::state::ScanFile;
use delta_kernel::schema::{
    ColumnMetadataKey, DataType, MetadataValue, PrimitiveType, StructField,
};
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::{FileMeta, KernelError, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use object_store::ObjectStore;

use super::download::RemoteFile;
use super::failure::{failure, outside, unreadable};
use super::fence::Fence;
use super::nested;
use super::rows::{FileRows, Place};
use crate::error::{Kind, Result};
use crate::runtime::RUNTIME;
use crate::schema::{Column, Type, same_name};
use crate::source::common::expired;
use crate::source::storage::Storage;
use crate::source::types::{Declared, Vocabulary};
use crate::stored_text::digest;

/// The Spark job's own columns.
const PARTITIONING: [&str; 2] = ["PartitionId", "createdonpartition"];
const ROWS_AT_ONCE: NonZero<usize> = NonZero::new(500).unwrap();

pub struct DeltaTable {
    store: Arc<dyn ObjectStore>,
    engine: Fence,
    snapshot: SnapshotRef,
}

pub struct DataFile {
    /// Identifies the file in cursors. The id changes when the file's deletion vector does.
    pub id: String,
    file: ScanFile,
}

impl DeltaTable {
    pub fn open(storage: &Storage, folder: &str, version: Option<u64>) -> Result<Self> {
        let engine = DefaultEngineBuilder::new(storage.store.clone())
            .with_task_executor(Arc::new(TokioMultiThreadExecutor::new(
                RUNTIME.handle().clone(),
            )))
            .with_buffer_size(NonZero::<usize>::MIN.saturating_add(7))
            .with_batch_size(ROWS_AT_ONCE)
            .build();
        // Only the path of this URL counts, because the store is rooted at the source. The scheme
        // must not be `file`, or the kernel would look for that path on this machine.
        let mut root = url::Url::parse("lake://source/").expect("a constant URL");
        root.set_path(&format!("{}/", folder.replace('%', "%25")));
        let engine = Fence {
            engine: Arc::new(engine),
            root: root.clone(),
        };
        let builder = Snapshot::builder_for(root);
        let snapshot =
            match version {
                Some(version) => builder.at_version(version).build(&engine).map_err(|cause| {
                    match failure(cause) {
                        error if error.kind == Kind::Source => expired(format!(
                            "version {version} of the Delta table is no longer there"
                        )),
                        error => error,
                    }
                }),
                None => builder.build(&engine).map_err(failure),
            };
        Ok(Self {
            store: storage.store.clone(),
            snapshot: snapshot?,
            engine,
        })
    }

    pub fn version(&self) -> u64 {
        self.snapshot.version()
    }

    /// Differs when the table was dropped and made again.
    pub fn id(&self) -> String {
        self.snapshot
            .table_configuration()
            .metadata()
            .id()
            .to_owned()
    }

    pub fn columns(&self) -> Vec<Column> {
        let is_partitioning = |field: &StructField| {
            PARTITIONING
                .iter()
                .any(|name| same_name(name, field.name()))
        };
        let schema = self.snapshot.schema();
        schema
            .fields()
            .filter(|field| !is_partitioning(field))
            .map(column_of)
            .collect()
    }

    /// The version's files, oldest first.
    pub fn files(&self) -> Result<Vec<DataFile>> {
        self.list_files().map_err(failure)
    }

    fn list_files(&self) -> Result<Vec<DataFile>, KernelError> {
        let scan = self.snapshot.clone().scan_builder().build()?;
        let (mut found, mut vectors) = (Vec::new(), HashMap::new());
        for metadata in scan.scan_metadata(&self.engine)? {
            let metadata = metadata?;
            add_vector_ids(&metadata.scan_files, &mut vectors)?;
            found = metadata
                .visit_scan_files(found, |found: &mut Vec<ScanFile>, file| found.push(file))?;
        }
        found.sort_by(|a, b| (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path)));
        let mut files = Vec::new();
        for mut file in found {
            // The transform is dropped to save memory: it has an expression for every column, and
            // is never used.
            file.transform = None;
            // Cursors hold this id, so a file is read again if its spelling changes.
            let id = digest(&match vectors.get(&file.path) {
                Some(vector) => format!("{} {vector}", file.path),
                None => format!("{} None", file.path),
            });
            files.push(DataFile { id, file });
        }
        Ok(files)
    }

    /// The rows that the file's deletion vector hides, counted from 0, in order.
    pub fn hidden_rows(&self, file: &DataFile) -> Result<Vec<u64>> {
        let hidden = file
            .file
            .dv_info
            .get_row_indexes(&self.engine, self.snapshot.table_root());
        let mut hidden = hidden.map_err(failure)?.unwrap_or_default();
        hidden.sort_unstable();
        Ok(hidden)
    }

    /// The file's rows after the first `skip`, with the cells of these columns.
    pub fn rows(&self, file: &DataFile, columns: &[Column], skip: u64) -> Result<FileRows> {
        let hidden = self.hidden_rows(file)?;
        let shown = (skip..).filter(move |row| hidden.binary_search(row).is_err());
        self.chosen_rows(file, columns.iter().map(Some), shown)
    }

    /// These rows of the file, hidden or not. A column that is None is not downloaded, and gives NULLs.
    pub fn chosen_rows<'c>(
        &self,
        file: &DataFile,
        columns: impl Iterator<Item = Option<&'c Column>>,
        rows: impl Iterator<Item = u64> + 'static,
    ) -> Result<FileRows> {
        let root = self.snapshot.table_root();
        let meta = FileMeta {
            location: root.join(file.path()).map_err(|_| outside())?,
            last_modified: file.file.modification_time,
            size: file.size(),
        };
        let path = self.engine.admit(&meta.location).map_err(failure)?;
        let places = columns
            .map(|column| match column {
                Some(column) => self.place_of(&column.name, &file.file, &meta),
                None => Ok(Place::Unread),
            })
            .collect::<Result<_>>()?;
        let remote = RemoteFile::open(&self.store, path, meta.size)?;
        FileRows::open(remote, places, rows)
    }

    fn place_of(&self, column: &str, file: &ScanFile, meta: &FileMeta) -> Result<Place> {
        let schema = self.snapshot.schema();
        let configuration = self.snapshot.table_configuration();
        let mode = configuration.column_mapping_mode();
        let field = schema
            .field(column)
            .ok_or_else(|| unreadable(format!("it has no column `{column}`")))?;
        let name = field.physical_name(mode).to_owned();
        if configuration
            .metadata()
            .partition_columns()
            .iter()
            .any(|name| name == column)
        {
            return Ok(Place::Partition(
                file.partition_values
                    .get(&name)
                    .cloned()
                    .unwrap_or_default(),
            ));
        }
        if !matches!(field.data_type(), DataType::Primitive(_)) {
            let scan = self.scan_of(column).map_err(failure)?;
            let cells = nested::cells(&self.engine, &scan, meta.clone())?;
            return Ok(Place::Nested { name, cells });
        }
        let id = match field.get_config_value(&ColumnMetadataKey::ColumnMappingId) {
            Some(MetadataValue::Number(id)) if mode == ColumnMappingMode::Id => Some(*id),
            _ => None,
        };
        Ok(Place::Stored {
            name,
            id,
            kind: field.data_type().clone(),
        })
    }

    fn scan_of(&self, column: &str) -> Result<Scan, KernelError> {
        let schema = self.snapshot.schema().project(&[column])?;
        self.snapshot
            .clone()
            .scan_builder()
            .with_schema(schema)
            .build()
    }
}

/// The id of each file's deletion vector, by the file's path. Two vectors of one size may hide other rows, and
/// the kernel's own listing gives only the size.
fn add_vector_ids(
    files: &FilteredEngineData,
    ids: &mut HashMap<String, String>,
) -> Result<(), KernelError> {
    let data = files.data().any_ref().downcast_ref::<ArrowEngineData>();
    let batch = data
        .ok_or(KernelError::engine_data_type("Arrow"))?
        .record_batch();
    let (Some(paths), Some(vectors)) = (
        batch.column_by_name("path"),
        batch.column_by_name("deletionVector"),
    ) else {
        return Err(KernelError::missing_column("deletionVector"));
    };
    let is_selected = |row: &usize| files.selection_vector().get(*row) != Some(&false);
    for row in (0..batch.num_rows()).filter(is_selected) {
        if vectors.is_valid(row) {
            let mut id = String::new();
            for part in ["pathOrInlineDv", "offset"] {
                let cells = vectors.as_struct().column_by_name(part);
                id += &array_value_to_string(cells.ok_or(KernelError::missing_column(part))?, row)?;
            }
            ids.insert(array_value_to_string(paths, row)?, id);
        }
    }
    Ok(())
}

/// A type without a counterpart is kept as text.
fn column_of(field: &StructField) -> Column {
    let mut declared = Declared::default();
    let type_name = match field.data_type() {
        DataType::Primitive(PrimitiveType::Decimal(size)) => {
            declared.precision = Some(size.precision().into());
            declared.scale = Some(size.scale().into());
            "decimal".to_owned()
        }
        other => other.to_string(),
    };
    let known = Vocabulary::Delta.column(field.name(), &type_name, declared);
    known.unwrap_or_else(|| Column::new(field.name(), Type::LONG_TEXT))
}

impl DataFile {
    pub fn size(&self) -> u64 {
        self.file.size as u64
    }

    pub fn has_vector(&self) -> bool {
        self.file.dv_info.has_vector()
    }

    pub fn path(&self) -> &str {
        &self.file.path
    }
}
