//! Lists and reads the files of a source.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, GetOptions, ObjectMeta, ObjectStore, RetryConfig};

use super::failure::{changed, failure};
use super::http::{Bearer, Connector};
use super::limited::Limited;
use crate::error::{Error, Kind, Result};
use crate::runtime::Tokens;
use crate::schema::Time;
use crate::settings::{Container, IdentityChoice, StorageSecret};

/// The limit for a file that is read whole, such as `model.json`.
const LARGEST_DOCUMENT: u64 = 64 << 20;
const CHUNK: u64 = 1 << 20;

#[derive(Clone)]
pub struct Storage {
    pub store: Arc<dyn ObjectStore>,
    deadline: Option<Instant>,
    is_lakehouse: bool,
}

/// A file as it was listed.
#[derive(Clone, Debug)]
pub struct Blob {
    pub path: Path,
    pub size: u64,
    pub etag: String,
    pub modified: Option<Time>,
}

impl From<ObjectMeta> for Blob {
    fn from(meta: ObjectMeta) -> Self {
        // Listings give an ETag bare, and headers give it in quotes.
        let etag = meta.e_tag.unwrap_or_default().trim_matches('"').to_owned();
        Self {
            path: meta.location,
            size: meta.size,
            etag,
            modified: Time::from_unix_micros(meta.last_modified.timestamp_micros()),
        }
    }
}

impl Blob {
    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    pub fn is_csv(&self) -> bool {
        self.path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("csv"))
    }
}

impl Storage {
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self {
            store,
            deadline: None,
            is_lakehouse: false,
        }
    }

    /// The same storage for a run that must end at `deadline`. From then on no request is tried
    /// again, and one that stalls ends within 30 seconds.
    pub fn with_deadline(&self, deadline: Option<Instant>) -> Self {
        Self {
            deadline,
            ..self.limited(deadline, true)
        }
    }

    /// The same storage, which is never asked to list from a name on. OneLake has answered that
    /// with an empty list.
    pub fn without_offsets(&self) -> Self {
        self.limited(None, false)
    }

    fn limited(&self, deadline: Option<Instant>, has_offsets: bool) -> Self {
        let store = Arc::new(Limited {
            store: self.store.clone(),
            deadline,
            has_offsets,
        });
        Self { store, ..*self }
    }

    /// Whether `source` names a lakehouse. OneLake has no folders there but `Tables` and `Files`.
    pub fn is_lakehouse(&self) -> bool {
        self.is_lakehouse
    }

    pub fn folder(path: &std::path::Path) -> Result<Self> {
        match LocalFileSystem::new_with_prefix(path) {
            Ok(store) if path.is_dir() => Ok(Self::new(Arc::new(store))),
            _ => Err(Error::settings(
                format!("the source {} is not a folder", path.display()),
                "Name the folder that holds model.json or Tables.",
            )),
        }
    }

    pub fn container(container: &Container, identity: IdentityChoice) -> Result<Self> {
        let client = ClientOptions::new()
            .with_timeout(Duration::from_secs(120))
            .with_allow_http(container.endpoint.starts_with("http:"));
        let builder = MicrosoftAzureBuilder::new()
            .with_account(&container.account)
            .with_container_name(&container.name)
            .with_endpoint(container.endpoint.clone())
            .with_client_options(client)
            .with_http_connector(Connector {
                is_onelake: container.is_onelake(),
            })
            .with_retry(RetryConfig {
                max_retries: 3,
                retry_timeout: Duration::from_secs(60),
                ..Default::default()
            });
        // Without one of these, the library would call the VM metadata address.
        let builder = match &container.secret {
            Some(StorageSecret::Key(key)) => builder.with_access_key(key.expose()),
            Some(StorageSecret::Sas(sas)) => {
                builder.with_config(AzureConfigKey::SasKey, sas.expose())
            }
            None => {
                let host = url::Url::parse(&container.endpoint)
                    .ok()
                    .and_then(|url| url.host_str().map(str::to_owned));
                let tokens = Tokens::new(
                    identity,
                    "https://storage.azure.com/.default",
                    &host.unwrap_or_default(),
                );
                builder.with_credentials(Arc::new(Bearer(tokens)))
            }
        };
        // The library's own message may quote the secret.
        let store = builder.build().map_err(|_| {
            Error::settings(
                "the source's key or SAS is not well formed",
                "Copy it whole from the portal.",
            )
        })?;
        let prefix = path(&container.prefix)?;
        let storage = Self {
            is_lakehouse: container.is_lakehouse(),
            ..Self::new(Arc::new(PrefixStore::new(store, prefix)))
        };
        Ok(if container.is_onelake() {
            storage.without_offsets()
        } else {
            storage
        })
    }

    /// The names of a folder's subfolders, sorted, and its own files.
    pub async fn children(&self, folder: &str) -> Result<(Vec<String>, Vec<Blob>)> {
        let listing = self.store.list_with_delimiter(Some(&path(folder)?)).await;
        let listing = listing.map_err(|cause| failure(&cause))?;
        let names = listing.common_prefixes.iter().filter_map(Path::filename);
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        let mut files: Vec<Blob> = listing.objects.into_iter().map(Blob::from).collect();
        names.sort();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok((names, files))
    }

    /// Every file below a folder, sorted by path.
    pub async fn files(&self, folder: &str) -> Result<Vec<Blob>> {
        let listing = self.store.list(Some(&path(folder)?)).map_ok(Blob::from);
        let mut files: Vec<_> = listing.try_collect().await.map_err(|it| failure(&it))?;
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// Those whose paths sort after `folder/name`.
    pub async fn files_after(&self, folder: &str, name: &str) -> Result<Vec<Blob>> {
        let after = path(&format!("{folder}/{name}"))?;
        let listing = self.store.list_with_offset(Some(&path(folder)?), &after);
        listing
            .map_ok(Blob::from)
            .try_collect()
            .await
            .map_err(|it| failure(&it))
    }

    pub async fn find(&self, file: &str) -> Result<Option<Blob>> {
        let found = self.get(file, GetOptions::new().with_head(true)).await?;
        Ok(found.map(|found| found.meta.into()))
    }

    /// A whole file, if it exists.
    pub async fn document(&self, file: &str) -> Result<Option<Bytes>> {
        Ok(self.document_in(file, Vec::new()).await?.map(Bytes::from))
    }

    /// The same, in a buffer that may have held another.
    pub async fn document_in(&self, file: &str, mut buffer: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let Some(found) = self.get(file, GetOptions::default()).await? else {
            return Ok(None);
        };
        if found.meta.size > LARGEST_DOCUMENT {
            let message = format!("{file} is larger than {} MB", LARGEST_DOCUMENT >> 20);
            return Err(Kind::Limit.error(
                message,
                "Check that it is the export's own file, or split the profile.",
            ));
        }
        buffer.clear();
        buffer.reserve_exact(found.meta.size as usize);
        let mut parts = found.into_stream();
        while let Some(part) = parts.try_next().await.map_err(|it| failure(&it))? {
            buffer.extend_from_slice(&part);
        }
        Ok(Some(buffer))
    }

    async fn get(
        &self,
        file: &str,
        options: GetOptions,
    ) -> Result<Option<object_store::GetResult>> {
        match self.store.get_opts(&path(file)?, options).await {
            Ok(found) => Ok(Some(found)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(failure(&cause)),
        }
    }

    /// Jobs for `ahead` that download a file from `offset` on. Each is a request of its own, so that
    /// none times out while the target is slow. A `pinned` read fails if the file has changed.
    pub fn chunks(
        &self,
        blob: &Blob,
        offset: u64,
        pinned: bool,
    ) -> impl Iterator<Item = (usize, impl Future<Output = Result<Bytes>> + use<>)> + use<> {
        let (storage, blob) = (self.clone(), blob.clone());
        (offset..blob.size)
            .step_by(CHUNK as usize)
            .map(move |start| {
                let (storage, blob, end) =
                    (storage.clone(), blob.clone(), blob.size.min(start + CHUNK));
                ((end - start) as usize, async move {
                    storage.range(&blob, start..end, pinned).await
                })
            })
    }

    pub async fn range(
        &self,
        blob: &Blob,
        range: std::ops::Range<u64>,
        pinned: bool,
    ) -> Result<Bytes> {
        let read = async {
            let options = GetOptions::new().with_range(Some(range.clone()));
            let found = self.store.get_opts(&blob.path, options).await?;
            Ok((Blob::from(found.meta.clone()).etag, found.bytes().await?))
        };
        match read.await {
            Ok((etag, bytes))
                if bytes.len() as u64 == range.end - range.start
                    && (!pinned || etag == blob.etag) =>
            {
                Ok(bytes)
            }
            Ok(_) | Err(object_store::Error::NotFound { .. }) => Err(changed(&blob.path)),
            Err(cause)
                if self
                    .deadline
                    .is_some_and(|deadline| Instant::now() >= deadline) =>
            {
                Err(failure(&cause))
            }
            // A range beyond the end of a file that has shrunk is refused.
            Err(cause) => match self.find(blob.path.as_ref()).await {
                Ok(Some(now)) if now.etag != blob.etag => Err(changed(&blob.path)),
                _ => Err(failure(&cause)),
            },
        }
    }
}

/// Refuses `..` and the like, so that a name from a model cannot leave the source.
fn path(text: &str) -> Result<Path> {
    Path::parse(text).map_err(|_| {
        Kind::Name.error(
            format!("`{text}` is not a path inside the source"),
            "Leave that table out of `tables`.",
        )
    })
}
