//! API discovery: which kinds a server has, and at which paths.

use std::collections::{HashMap, HashSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::Value as Json;
use tokio::sync::Mutex;

use crate::api::{AT_ONCE, Api, ApiError};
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
    verbs: Option<Vec<String>>,
}

/// All objects of one kind, in one namespace or in the whole cluster.
pub(crate) struct Collection {
    pub(crate) group: String,
    pub(crate) kind: String,
    pub(crate) path: String,
}

/// The kinds of each API version that has been asked about. Only what exists is remembered, as the run itself may
/// install more.
#[derive(Default)]
pub(crate) struct Discovery(Mutex<HashMap<String, Vec<Served>>>);

impl Discovery {
    /// Absent if the server does not have the kind in that version.
    pub(crate) async fn locate(&self, api: &Api, reference: &Reference) -> Result<Option<Located>, ApiError> {
        let identity = &reference.identity;
        let root = root(&identity.group, &reference.version);
        let Some(served) = self.find(api, &root, &identity.kind).await? else { return Ok(None) };
        let mut reference = reference.clone();
        if !served.namespaced {
            reference.identity.namespace = None;
        }
        let scope = reference.identity.namespace.as_ref().map(|name| format!("/namespaces/{}", segment(name)));
        let path = format!("{root}{}/{}/{}", scope.unwrap_or_default(), served.name, segment(&identity.name));
        Ok(Some(Located { reference, path }))
    }

    /// Like [`Self::locate`], but falls back on the group's other versions: an object outlives the version that it was
    /// made with.
    pub(crate) async fn locate_in_any_version(
        &self,
        api: &Api,
        reference: &Reference,
    ) -> Result<Option<Located>, ApiError> {
        let located = self.locate(api, reference).await?;
        if located.is_some() || reference.identity.group.is_empty() {
            return Ok(located);
        }
        let group = api.get(&format!("/apis/{}", segment(&reference.identity.group))).await?.unwrap_or_default();
        for version in versions(&group) {
            let other = Reference { version: version.into(), ..reference.clone() };
            if let Some(located) = self.locate(api, &other).await? {
                return Ok(Some(located));
            }
        }
        Ok(None)
    }

    async fn find(&self, api: &Api, root: &str, kind: &str) -> Result<Option<Served>, ApiError> {
        // Subresources, such as `pods/status`, repeat their parent's kind.
        let pick = |all: &Vec<Served>| all.iter().find(|one| one.kind == kind && !one.name.contains('/')).cloned();
        // Held across the request, so that those who ask at once share one.
        let mut known = self.0.lock().await;
        if let Some(served) = known.get(root).and_then(pick) {
            return Ok(Some(served));
        }
        let Some(list) = api.get(root).await? else { return Ok(None) };
        let all = kinds(list)?;
        let served = pick(&all);
        known.insert(root.into(), all);
        Ok(served)
    }
}

/// The collections whose objects are deleted with the Namespace `name`.
pub(crate) async fn collections_in(api: &Api, name: &str) -> Result<Vec<Collection>, ApiError> {
    let groups = api.get("/apis").await?.unwrap_or_default();
    let groups = groups["groups"].as_array().into_iter().flatten();
    let named = groups.flat_map(|group| versions(group).map(|version| (group["name"].as_str().unwrap_or(""), version)));
    let scope = format!("/namespaces/{}", segment(name));
    collections(api, [("", "v1")].into_iter().chain(named).collect(), &scope, |it| it.namespaced && it.kind != "Event")
        .await
}

/// The collections whose objects are deleted with the definition of a kind.
pub(crate) async fn collections_of(api: &Api, group: &str, kind: &str) -> Result<Vec<Collection>, ApiError> {
    let served = api.get(&format!("/apis/{}", segment(group))).await?.unwrap_or_default();
    collections(api, versions(&served).map(|version| (group, version)).collect(), "", |it| it.kind == kind).await
}

/// Each of the kinds that are `wanted` and can be deleted, in the first of the groups' versions that has it.
async fn collections(
    api: &Api,
    versions: Vec<(&str, &str)>,
    scope: &str,
    wanted: impl Fn(&Served) -> bool,
) -> Result<Vec<Collection>, ApiError> {
    let requests: Vec<_> = versions.iter().map(|(group, version)| available_kinds(api, root(group, version))).collect();
    let answers: Vec<_> = stream::iter(requests).buffered(AT_ONCE).try_collect().await?;
    let mut seen = HashSet::new();
    let mut all = Vec::new();
    for ((group, version), kinds) in versions.into_iter().zip(answers) {
        for served in kinds.into_iter().filter(|it| wanted(it) && !it.name.contains('/')) {
            let allows = |verb| served.verbs.iter().flatten().any(|allowed| allowed == verb);
            if allows("list") && allows("delete") && seen.insert((group, served.name.clone())) {
                let path = format!("{}{scope}/{}", root(group, version), segment(&served.name));
                all.push(Collection { group: group.into(), kind: served.kind, path });
            }
        }
    }
    Ok(all)
}

async fn available_kinds(api: &Api, root: String) -> Result<Vec<Served>, ApiError> {
    match api.get(&root).await {
        // An aggregated server is down, as the one for metrics often is. A Namespace's deletion waits for it.
        Err(error) if error.code() == Some(503) && root != "/api/v1" => Ok(Vec::new()),
        answer => answer?.map_or(Ok(Vec::new()), kinds),
    }
}

fn kinds(list: Json) -> Result<Vec<Served>, ApiError> {
    Ok(ResourceList::deserialize(list).map_err(ApiError::Garbled)?.resources.unwrap_or_default())
}

fn versions(group: &Json) -> impl Iterator<Item = &str> {
    group["versions"].as_array().into_iter().flatten().filter_map(|version| version["version"].as_str())
}

fn root(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{}", segment(version)),
        group => format!("/apis/{}/{}", segment(group), segment(version)),
    }
}
