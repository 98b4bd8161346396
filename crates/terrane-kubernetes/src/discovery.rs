//! Where a server keeps each kind.

use std::collections::HashMap;

use serde::Deserialize;
use tokio::sync::Mutex;

use crate::api::{Api, Error};
use crate::identity::{Reference, segment};

/// An object of a kind that the server has.
#[derive(Clone, Debug)]
pub(crate) struct Located {
    /// It has a namespace only if its kind does.
    pub(crate) reference: Reference,
    pub(crate) path: String,
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Option<Vec<Served>>,
}

#[derive(Clone, Deserialize)]
struct Served {
    name: String,
    kind: String,
    namespaced: bool,
}

/// The kinds of each API version that has been asked about. Only what exists is remembered, as the run itself may
/// install more.
#[derive(Default)]
pub(crate) struct Discovery(Mutex<HashMap<String, Vec<Served>>>);

impl Discovery {
    /// Absent if the server does not have the kind in that version.
    pub(crate) async fn locate(&self, api: &Api, reference: &Reference) -> Result<Option<Located>, Error> {
        let (identity, version) = (&reference.identity, segment(&reference.version));
        let root = match &*identity.group {
            "" => format!("/api/{version}"),
            group => format!("/apis/{}/{version}", segment(group)),
        };
        let Some(served) = self.find(api, &root, &identity.kind).await? else { return Ok(None) };
        let mut reference = reference.clone();
        reference.identity.namespace.take_if(|_| !served.namespaced);
        let scope = reference.identity.namespace.as_ref().map(|name| format!("/namespaces/{}", segment(name)));
        let path = format!("{root}{}/{}/{}", scope.unwrap_or_default(), served.name, segment(&identity.name));
        Ok(Some(Located { reference, path }))
    }

    /// Falls back on the group's other versions: an object outlives the version that it was made with.
    pub(crate) async fn locate_in_any_version(
        &self,
        api: &Api,
        reference: &Reference,
    ) -> Result<Option<Located>, Error> {
        let located = self.locate(api, reference).await?;
        if located.is_some() || reference.identity.group.is_empty() {
            return Ok(located);
        }
        let group = api.get(&format!("/apis/{}", segment(&reference.identity.group))).await?.unwrap_or_default();
        for version in group["versions"].as_array().into_iter().flatten().filter_map(|v| v["version"].as_str()) {
            let other = Reference { version: version.into(), ..reference.clone() };
            if let Some(located) = self.locate(api, &other).await? {
                return Ok(Some(located));
            }
        }
        Ok(None)
    }

    async fn find(&self, api: &Api, root: &str, kind: &str) -> Result<Option<Served>, Error> {
        // Subresources, such as `pods/status`, repeat their parent's kind.
        let pick = |all: &Vec<Served>| all.iter().find(|one| one.kind == kind && !one.name.contains('/')).cloned();
        // Held across the request, so that those who ask at once share one.
        let mut known = self.0.lock().await;
        if let Some(served) = known.get(root).and_then(pick) {
            return Ok(Some(served));
        }
        let Some(list) = api.get(root).await? else { return Ok(None) };
        let all = ResourceList::deserialize(list).map_err(Error::Garbled)?.resources.unwrap_or_default();
        let served = pick(&all);
        known.insert(root.into(), all);
        Ok(served)
    }
}
