//! What the state, and the plan that is being applied, say of Kubernetes objects.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use terrane_model::{Attributes, Diagnostic, Interrupted, ManagedObject, Phase, ProviderInstance};

use crate::identity::{Identity, Reference};
use crate::notes::Notes;

/// All records at the start of a plan or an apply.
#[derive(Default)]
pub(crate) struct Records {
    pub(crate) is_applying: bool,
    all: Vec<Record>,
    by_uid: HashMap<String, usize>,
    /// The ids, less their API versions, of the objects that an earlier run was creating when it ended.
    interrupted: HashSet<String>,
}

pub(crate) struct Record {
    provider: ProviderInstance,
    /// Absent if it is only planned, or has never been read.
    pub(crate) object: Option<Seen>,
    pub(crate) notes: Result<Notes, Diagnostic>,
    /// An earlier round has set out to replace its cluster.
    pub(crate) cluster_replaced: bool,
}

/// An object as its server last showed it.
pub(crate) struct Seen {
    pub(crate) reference: Reference,
    pub(crate) uid: String,
}

impl Records {
    pub(crate) fn new(phase: Phase, expected: &[ManagedObject<'_>], interrupted: &[Interrupted]) -> Self {
        let record = |it: &ManagedObject<'_>| Record {
            provider: it.provider.clone(),
            object: it.attributes.and_then(Seen::of),
            notes: Notes::decode(it.private),
            cluster_replaced: it.location_replaced,
        };
        let all: Vec<_> = expected.iter().map(record).collect();
        let uids = all.iter().enumerate().filter_map(|(index, it)| Some((it.object.as_ref()?.uid.clone(), index)));
        let ids = interrupted.iter().filter_map(|begun| Some(begun.clues.get("id")?.split_once(':')?.1.into()));
        Self { is_applying: phase == Phase::Apply, by_uid: uids.collect(), all, interrupted: ids.collect() }
    }

    /// Whether this stack may have made `object` without recording it.
    pub(crate) fn was_being_created(&self, object: &Identity) -> bool {
        self.interrupted.contains(&object.id())
    }

    pub(crate) fn of(&self, provider: &ProviderInstance) -> Vec<&Record> {
        self.all.iter().filter(|record| record.provider == *provider).collect()
    }

    /// The notes on the object with this UID, if the state holds it under any address.
    pub(crate) fn notes_on(&self, uid: Option<&str>) -> Option<&Notes> {
        self.all[*self.by_uid.get(uid?)?].notes.as_ref().ok()
    }
}

impl Seen {
    /// Reads only what names the object: a state may have thousands, and each may be large.
    pub(crate) fn of(attributes: &Attributes) -> Option<Self> {
        #[derive(Deserialize)]
        struct Stored {
            object: Dynamic,
        }
        /// A dynamic attribute is stored as its value and its type.
        #[derive(Deserialize)]
        struct Dynamic {
            value: Object,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Object {
            api_version: String,
            kind: String,
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            name: String,
            namespace: Option<String>,
            uid: String,
        }

        let Attributes::Json(text) = attributes else { return None };
        let Object { api_version, kind, metadata } = serde_json::from_str::<Stored>(text).ok()?.object.value;
        let mut reference = Reference::new(&api_version, &kind, "", &metadata.name);
        reference.identity.namespace = metadata.namespace;
        Some(Self { reference, uid: metadata.uid })
    }
}
