//! One gzip stream in a Secret, or in several as Terraform cuts it: `NAME`, `NAME-part-1`, and so on.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::{self, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use terrane_model::{MAX_STORED, read_at_most};

use super::connection::with_retries;
use crate::remote::BackendError;

/// The most that a Secret holds.
pub(super) const CHUNK_SIZE: usize = 1 << 20;

pub(super) struct SecretChunks {
    pub(super) secrets: Api<Secret>,
    pub(super) name: String,
    /// The entry of each Secret's data.
    pub(super) key: &'static str,
    pub(super) labels: BTreeMap<String, String>,
}

impl SecretChunks {
    fn name_of(&self, index: usize) -> String {
        if index == 0 { self.name.clone() } else { format!("{}-part-{index}", self.name) }
    }

    pub(super) fn metadata(&self, index: usize) -> ObjectMeta {
        ObjectMeta { name: Some(self.name_of(index)), labels: Some(self.labels.clone()), ..ObjectMeta::default() }
    }

    async fn piece(&self, index: usize) -> Result<Option<Secret>, BackendError> {
        let name = self.name_of(index);
        with_retries(|| self.secrets.get_opt(&name)).await
    }

    fn content<'a>(&self, secret: &'a Secret) -> &'a [u8] {
        secret.data.as_ref().and_then(|data| data.get(self.key)).map_or(&[], |bytes| &bytes.0)
    }

    /// The stream, and the version of its first piece.
    pub(super) async fn read(&self) -> Result<(Vec<u8>, Option<String>), BackendError> {
        let (mut stream, mut version) = (Vec::new(), None);
        for index in 0.. {
            let Some(secret) = self.piece(index).await? else { break };
            stream.extend(self.content(&secret));
            version = version.or(secret.resource_version());
            if self.content(&secret).len() < CHUNK_SIZE {
                break;
            }
        }
        Ok((stream, version))
    }

    /// Fails if the first piece does not have the version `over`, and otherwise returns its new one.
    pub(super) async fn write(&self, stream: &[u8], over: Option<&str>) -> Result<Option<String>, BackendError> {
        let first = self.piece(0).await?;
        if first.as_ref().and_then(Secret::resource_version).as_deref() != over {
            return Err(BackendError::Conflict);
        }
        let was_cut = first.as_ref().is_some_and(|secret| self.content(secret).len() == CHUNK_SIZE);
        let pieces: Vec<_> = stream.chunks(CHUNK_SIZE).collect();
        let mut others = Vec::new();
        for index in 1..pieces.len() {
            let found = self.piece(index).await?;
            if found.as_ref().is_some_and(|secret| !self.owns(secret)) {
                return Err(format!("it must continue in {}, which is another state's", self.name_of(index)).into());
            }
            others.push(found);
        }
        let version = self.store(0, first, pieces.first().copied().unwrap_or_default()).await?;
        for (index, found) in (1..).zip(others) {
            self.store(index, found, pieces[index]).await?;
        }
        if was_cut {
            self.remove_from(pieces.len().max(1)).await?;
        }
        Ok(version)
    }

    /// Keeps whatever else the Secret has. The labels are always set: Terraform empties a state that lacks them.
    async fn store(&self, index: usize, found: Option<Secret>, piece: &[u8]) -> Result<Option<String>, BackendError> {
        let (name, exists, options) = (self.name_of(index), found.is_some(), PostParams::default());
        let mut secret = found.unwrap_or_else(|| Secret { metadata: self.metadata(index), ..Secret::default() });
        for (label, value) in &self.labels {
            secret.labels_mut().entry(label.clone()).or_insert_with(|| value.clone());
        }
        secret.annotations_mut().insert("encoding".into(), "gzip".into());
        secret.data.get_or_insert_default().insert(self.key.into(), ByteString(piece.into()));
        let stored = match exists {
            true => with_retries(|| self.secrets.replace(&name, &options, &secret)).await,
            false => with_retries(|| self.secrets.create(&options, &secret)).await,
        };
        Ok(stored?.resource_version())
    }

    /// A state whose suffix ends in `-part-1` has the name that a piece of ours would have.
    fn owns(&self, secret: &Secret) -> bool {
        secret.labels().get(super::SUFFIX) == self.labels.get(super::SUFFIX)
    }

    /// Deletes the pieces from `first` on. A run that may only update the Secrets that it was given empties them.
    pub(super) async fn remove_from(&self, first: usize) -> Result<(), BackendError> {
        for index in first.. {
            let found = match self.piece(index).await {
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

/// Deletes the version `over`, or with none whichever there is.
pub(super) async fn delete<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
    over: Option<&str>,
) -> Result<(), BackendError> {
    let preconditions = over.map(|version| Preconditions { resource_version: Some(version.into()), uid: None });
    let options = DeleteParams { preconditions, ..DeleteParams::default() };
    let request = || async {
        match api.delete(name, &options).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop),
        }
    };
    with_retries(request).await
}

pub(super) fn pack(bytes: &[u8]) -> Result<Vec<u8>, BackendError> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).map_err(|error| error.to_string().into())
}

pub(super) fn unpack(stream: &[u8]) -> io::Result<Vec<u8>> {
    if stream.is_empty() { Ok(Vec::new()) } else { read_at_most(GzDecoder::new(stream), MAX_STORED) }
}
