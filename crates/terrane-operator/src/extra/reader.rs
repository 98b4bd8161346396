//! Lists and watches the objects of one requirement, as a service account.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::{AsyncReadExt, Stream, StreamExt};
use http::header::HeaderValue;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList, ListMeta};
use kube::Client;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use terrane_select::{Match, Requirement};

/// The limit on the JSON of one requirement's objects. One tenant's selection of a whole cluster must not fill the
/// operator's memory.
pub(super) const LARGEST: usize = 4 << 20;
/// The limit on one response. Its objects still have `managedFields` and the last applied configuration, each of which
/// repeats their fields.
const LARGEST_RESPONSE: u64 = 4 * LARGEST as u64;
const PAGE: u32 = 250;
/// The API server's own limit for a request. A connection that has died in silence would be awaited far longer.
const TIMEOUT: Duration = Duration::from_mins(1);

/// A service account.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Account {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// Why objects cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum ReadError {
    /// The request itself is at fault, or is not allowed. What it gave before must not be used any more.
    #[error("{0}")]
    Refused(String),
    /// The API server is not there, or is busy.
    #[error("the API server did not answer: {0}")]
    Unavailable(String),
    /// The API server no longer has the changes since the last list.
    #[error("the objects change faster than they can be listed")]
    Expired,
}

impl ReadError {
    pub(super) fn too_large() -> Self {
        Self::Refused(format!("the objects that match are over {} MiB", LARGEST >> 20))
    }
}

impl From<kube::Error> for ReadError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => match status.code {
                410 => Self::Expired,
                400 | 403 | 404 | 405 | 422 => Self::Refused(status.message),
                _ => Self::Unavailable(status.message),
            },
            // Its text can quote the object.
            kube::Error::SerdeError(_) => Self::Unavailable("its response is malformed".into()),
            error => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<kube::core::request::Error> for ReadError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// Part of a list.
#[derive(Deserialize)]
pub(super) struct Page {
    pub(super) metadata: ListMeta,
    /// Null in some servers' empty lists.
    pub(super) items: Option<Vec<Json>>,
}

/// A client whose every request is made as the account, so that the operator's own rights count for nothing.
struct Impersonator {
    client: Client,
    user: HeaderValue,
}

impl Impersonator {
    fn sign(&self, mut request: http::Request<Vec<u8>>) -> http::Request<Vec<u8>> {
        // The API server adds a service account's groups by itself.
        request.headers_mut().insert("impersonate-user", self.user.clone());
        request
    }

    /// Nothing, if the response is too large to be read.
    async fn read<T: DeserializeOwned>(&self, request: http::Request<Vec<u8>>) -> kube::Result<Option<T>> {
        // `Client::request` would take a body of any size, and log one that it cannot decode.
        in_time(async {
            let mut body = pin!(self.client.request_stream(self.sign(request)).await?.take(LARGEST_RESPONSE));
            let mut json = Vec::new();
            body.read_to_end(&mut json).await.map_err(kube::Error::ReadEvents)?;
            (body.limit() > 0).then(|| serde_json::from_slice(&json)).transpose().map_err(kube::Error::SerdeError)
        })
        .await
    }

    /// The resource of `kind` in the group version at `root`.
    async fn discover(&self, root: &str, kind: &str) -> Result<Option<APIResource>, ReadError> {
        let request = http::Request::get(root).body(Vec::new()).map_err(kube::Error::HttpError)?;
        match self.read::<APIResourceList>(request).await {
            Ok(Some(served)) => Ok(served.resources.into_iter().find(|it| it.kind == kind && !it.name.contains('/'))),
            Ok(None) => Err(ReadError::Refused(format!("the list of the kinds at {root} is too large"))),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(TIMEOUT, request).await.map_err(|elapsed| kube::Error::Service(elapsed.into()))?
}

/// The place of a requirement's objects on the API server.
pub(super) struct CollectionReader {
    impersonator: Impersonator,
    collection: Request,
    fields: Option<String>,
    labels: Option<String>,
}

impl CollectionReader {
    /// With `confined`, namespaced objects are read in the account's own namespace alone.
    pub(super) async fn new(
        client: Client,
        account: &Account,
        requirement: &Requirement,
        confined: bool,
    ) -> Result<Self, ReadError> {
        let Requirement { api_version, kind, namespace, matching } = requirement;
        let (fields, labels) = match matching {
            Match::Name(name) => (Some(name_selector(name)), None),
            Match::Labels(labels) => (None, Some(label_selector(labels)?)),
        };
        let root = match api_version.split_once('/') {
            Some((group, version)) if is_name(group) && is_name(version) => format!("/apis/{api_version}"),
            None if is_name(api_version) => format!("/api/{api_version}"),
            _ => return Err(ReadError::Refused(format!("apiVersion {api_version:?} is not VERSION or GROUP/VERSION"))),
        };
        let user = format!("system:serviceaccount:{}:{}", account.namespace, account.name);
        let user = match HeaderValue::try_from(user) {
            Ok(user) if is_name(&account.name) => user,
            _ => return Err(ReadError::Refused("no service account can have that name".into())),
        };
        let impersonator = Impersonator { client, user };

        let resource = impersonator.discover(&root, kind).await?;
        let unknown = || ReadError::Refused(format!("the cluster has no kind {kind:?} in {api_version}"));
        let APIResource { name: plural, namespaced, .. } = resource.ok_or_else(unknown)?;
        let own = Some(&account.namespace);
        // Without a namespace, a name is looked for in the account's own, and labels in all.
        let namespace = if fields.is_some() { namespace.as_ref().or(own) } else { namespace.as_ref() };
        let path = match namespace {
            _ if !namespaced => format!("{root}/{plural}"),
            _ if confined && namespace != own => {
                let rule = "the operator runs with --no-cross-namespace-refs";
                return Err(ReadError::Refused(format!("{rule}, so namespace must be {:?}", account.namespace)));
            }
            None => format!("{root}/{plural}"),
            Some(namespace) if is_name(namespace) => format!("{root}/namespaces/{namespace}/{plural}"),
            Some(namespace) => return Err(ReadError::Refused(format!("no namespace can be named {namespace:?}"))),
        };
        Ok(Self { impersonator, collection: Request::new(path), fields, labels })
    }

    /// The first page, or the one that a page's `continue` token stands for.
    pub(super) async fn list(&self, continue_token: Option<String>) -> Result<Page, ReadError> {
        let options = ListParams {
            field_selector: self.fields.clone(),
            label_selector: self.labels.clone(),
            continue_token,
            ..ListParams::default()
        };
        let too_large = || format!("one page of the objects that match is over {} MiB", LARGEST_RESPONSE >> 20);
        let page = self.impersonator.read(self.collection.list(&options.limit(PAGE))?).await?;
        page.ok_or_else(|| ReadError::Refused(too_large()))
    }

    /// The changes after `version`. The API server ends the stream after five minutes at most, and so checks the
    /// account's rights again at least that often.
    pub(super) async fn watch(
        &self,
        version: &str,
    ) -> Result<impl Stream<Item = Result<WatchEvent<Json>, ReadError>> + use<>, ReadError> {
        let options = WatchParams {
            field_selector: self.fields.clone(),
            label_selector: self.labels.clone(),
            ..WatchParams::default()
        };
        let request = self.impersonator.sign(self.collection.watch(&options, version)?);
        Ok(in_time(self.impersonator.client.request_events(request)).await?.map(|event| Ok(event?)))
    }
}

/// Whether a text is safe as a segment of a path, and could name a group, a version, a namespace or an account.
fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}

/// A field selector for one name. With it, a Role's `resourceNames` allow a list and a watch too.
fn name_selector(name: &str) -> String {
    format!("metadata.name={}", name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}

/// Label selectors have no escapes, so what would be read as syntax is refused. The API server checks the rest.
fn label_selector(labels: &BTreeMap<String, String>) -> Result<String, ReadError> {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let terms = labels.iter().map(|(key, value)| {
        if is_plain(key) && is_plain(value) {
            Ok(format!("{key}={value}"))
        } else {
            Err(ReadError::Refused(format!("the label {key:?} has a key or a value that no label can have")))
        }
    });
    Ok(terms.collect::<Result<Vec<_>, _>>()?.join(","))
}
