//! A local state, and records to write to its journal.

#![allow(dead_code, reason = "the tests in `it` and in `lab` each use a part")]

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use terrane_model::{
    Attributes, Interrupted, Operation, OperationId, ProviderAddr, ProviderSource, Record, State, Store, StoreError,
    Stored, StoredObject,
};
use terrane_store::{Backend, Local, LockRequest, Purpose};

pub(crate) fn now() -> LockRequest {
    LockRequest::new(Purpose::Apply, Duration::ZERO)
}

pub(crate) struct Place {
    pub(crate) directory: TempDir,
    pub(crate) backend: Local,
}

impl Place {
    pub(crate) fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { backend: Local::workspace(directory.path(), "default", None, None), directory }
    }

    pub(crate) fn file(&self, extension: &str) -> PathBuf {
        self.backend.path().with_added_extension(extension)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let entries = self.directory.path().read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub(crate) async fn loaded(&self) -> Box<dyn Store> {
        let mut store = self.backend.lock(&now()).await.unwrap();
        store.load().await.unwrap();
        store
    }

    pub(crate) async fn load(&self) -> Result<Stored, StoreError> {
        self.backend.lock(&now()).await?.load().await
    }
}

pub(crate) fn begun(index: u64) -> Interrupted {
    let object = format!("terraform_data.x[{index}]").parse().unwrap();
    Interrupted::new(OperationId(index), object, Operation::Create)
}

pub(crate) fn ended(index: u64) -> Record {
    let attributes = Attributes::Json(format!(r#"{{"id":"{index}"}}"#).into());
    let object = StoredObject::new(ProviderAddr::default_for(ProviderSource::builtin()).into(), 0, attributes);
    Record::End { id: Some(OperationId(index)), writes: vec![(begun(index).object, Some(Arc::new(object)))] }
}

/// A state that holds as many objects as its serial says.
pub(crate) fn state(serial: u64) -> State {
    let state = State { lineage: "lineage".into(), serial, ..State::default() };
    Stored { state, journal: (0..serial).map(ended).collect() }.recover().state
}
