//! One gzip stream in a Secret, or in several as Terraform splits it: `NAME`, `NAME-part-1`, and so on.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::{self, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use terrane_model::{MAX_STORED, read_at_most};

use super::connection::with_retries;
use crate::remote::BackendError;

/// The most that a Secret holds.
pub(super) const CHUNK_SIZE: usize = 1 << 20;

/// The Secrets that hold one stream. Each but the last is full.
pub(super) struct SecretChunks {
    pub(super) secrets: Api<Secret>,
    pub(super) name: String,
    /// The key of the chunk in each Secret's data.
    pub(super) key: &'static str,
    pub(super) labels: BTreeMap<String, String>,
}

impl SecretChunks {
    fn name_of(&self, index: usize) -> String {
        if index == 0 { self.name.clone() } else { format!("{}-part-{index}", self.name) }
    }

    /// The name and the labels of the Secret with the chunk `index`.
    pub(super) fn metadata(&self, index: usize) -> ObjectMeta {
        ObjectMeta { name: Some(self.name_of(index)), labels: Some(self.labels.clone()), ..ObjectMeta::default() }
    }

    /// The Secret with the chunk `index`, if it exists.
    async fn chunk(&self, index: usize) -> Result<Option<Secret>, BackendError> {
        let name = self.name_of(index);
        with_retries(|| self.secrets.get_opt(&name)).await
    }

    fn content<'a>(&self, secret: &'a Secret) -> &'a [u8] {
        secret.data.as_ref().and_then(|data| data.get(self.key)).map_or(&[], |bytes| &bytes.0)
    }

    /// The whole stream, and the `resourceVersion` of its first chunk.
    pub(super) async fn read(&self) -> Result<(Vec<u8>, Option<String>), BackendError> {
        let mut stream = Vec::new();
        let mut version = None;
        for index in 0.. {
            let Some(secret) = self.chunk(index).await? else { break };
            stream.extend(self.content(&secret));
            version = version.or(secret.resource_version());
            if self.content(&secret).len() < CHUNK_SIZE {
                break;
            }
        }
        Ok((stream, version))
    }

    /// Replaces the stream, and returns the new version of its first chunk. It is a conflict if that chunk does not
    /// have the `expected` version.
    pub(super) async fn write(&self, stream: &[u8], expected: Option<&str>) -> Result<Option<String>, BackendError> {
        let first = self.chunk(0).await?;
        if first.as_ref().and_then(Secret::resource_version).as_deref() != expected {
            return Err(BackendError::Conflict);
        }
        let was_chunked = first.as_ref().is_some_and(|secret| self.content(secret).len() == CHUNK_SIZE);
        let chunks: Vec<_> = stream.chunks(CHUNK_SIZE).collect();
        let mut others = Vec::new();
        for index in 1..chunks.len() {
            let found = self.chunk(index).await?;
            if found.as_ref().is_some_and(|secret| !self.owns(secret)) {
                return Err(format!("it must continue in {}, which is another state's", self.name_of(index)).into());
            }
            others.push(found);
        }
        let version = self.store(0, first, chunks.first().copied().unwrap_or_default()).await?;
        for (index, found) in (1..).zip(others) {
            self.store(index, found, chunks[index]).await?;
        }
        if was_chunked {
            self.remove_from(chunks.len().max(1)).await?;
        }
        Ok(version)
    }

    /// Writes one chunk into the Secret that was `found`, keeping whatever else that has, or into a new one. The labels
    /// are always set: Terraform empties a state that lacks them.
    async fn store(&self, index: usize, found: Option<Secret>, chunk: &[u8]) -> Result<Option<String>, BackendError> {
        let exists = found.is_some();
        let mut secret = found.unwrap_or_else(|| Secret { metadata: self.metadata(index), ..Secret::default() });
        for (label, value) in &self.labels {
            secret.labels_mut().entry(label.clone()).or_insert_with(|| value.clone());
        }
        secret.annotations_mut().insert("encoding".into(), "gzip".into());
        secret.data.get_or_insert_default().insert(self.key.into(), ByteString(chunk.into()));
        Ok(save(&self.secrets, &secret, exists).await?.resource_version())
    }

    /// Whether `secret` is a chunk of this stream. Its name is not enough: another state whose suffix ends in `-part-1`
    /// has the same one.
    fn owns(&self, secret: &Secret) -> bool {
        secret.labels().get(super::SUFFIX) == self.labels.get(super::SUFFIX)
    }

    /// Deletes the chunks from `first` on. A run that may only update the Secrets that it was given empties them.
    pub(super) async fn remove_from(&self, first: usize) -> Result<(), BackendError> {
        for index in first.. {
            let found = match self.chunk(index).await {
                Ok(Some(secret)) if index == 0 || self.owns(&secret) => secret,
                Ok(None) if index == 0 => continue,
                Ok(_) => break,
                Err(BackendError::Denied(_)) if index > 0 => break,
                Err(error) => return Err(error),
            };
            match delete(&self.secrets, &self.name_of(index), None).await {
                Err(BackendError::Denied(_)) if index > 0 => drop(self.store(index, Some(found), &[]).await?),
                deleted => deleted?,
            }
        }
        Ok(())
    }
}

/// Replaces `object` if it `exists`, provided that it still has its `resourceVersion`, and otherwise creates it.
pub(super) async fn save<K>(api: &Api<K>, object: &K, exists: bool) -> Result<K, BackendError>
where
    K: Resource + Clone + Debug + DeserializeOwned + Serialize,
{
    let name = object.name_any();
    let options = PostParams::default();
    if exists {
        with_retries(|| api.replace(&name, &options, object)).await
    } else {
        with_retries(|| api.create(&options, object)).await
    }
}

/// Deletes the `expected` version of an object, or with `None` whichever there is. A missing object is no error.
pub(super) async fn delete<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
    expected: Option<&str>,
) -> Result<(), BackendError> {
    let preconditions = expected.map(|version| Preconditions { resource_version: Some(version.into()), uid: None });
    let options = DeleteParams { preconditions, ..DeleteParams::default() };
    let request = || async {
        match api.delete(name, &options).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop),
        }
    };
    with_retries(request).await
}

pub(super) fn gzip(bytes: &[u8]) -> Result<Vec<u8>, BackendError> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).map_err(|error| error.to_string().into())
}

pub(super) fn gunzip(stream: &[u8]) -> io::Result<Vec<u8>> {
    if stream.is_empty() { Ok(Vec::new()) } else { read_at_most(GzDecoder::new(stream), MAX_STORED) }
}
