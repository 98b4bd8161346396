//! The [`Provider`] for one cluster, and its calls that only read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value as Json;
use terrane_model::value::{Type, Value, json};
use terrane_model::{
    ApplyRequest, ApplyResponse, Attributes, Diagnostic, Diagnostics, ExistingObject, ImportBy, InstanceAddr, Object,
    PlanRequest, PlanResponse, Provider, ProviderInstance, Reply,
};
use tokio::time::Instant;

use crate::api::{Api, ApiError};
use crate::cascade::holds_objects;
use crate::cluster_id::ClusterId;
use crate::connection::{Connection, Expectation};
use crate::discovery::{Discovery, Located};
use crate::identity::{Identity, Reference};
use crate::notes::{Notes, Origin};
use crate::records::Records;
use crate::refusal::explain;
use crate::resource::{self, Resource};
use crate::{Options, Shared, forecast, manifest, ownership};

/// A connection, and what the run has learnt and done through it.
pub(crate) struct Cluster {
    pub(crate) api: Api,
    pub(crate) discovery: Discovery,
    pub(crate) id: ClusterId,
    /// The state is being moved to this cluster.
    pub(crate) is_move: bool,
    pub(crate) options: Arc<Options>,
    pub(crate) shared: Arc<Shared>,
    /// The objects that are planned to exist.
    pub(crate) claimed: Mutex<HashSet<Identity>>,
    /// Those of them whose plan has passed its checks.
    pub(crate) checked: Mutex<HashSet<Identity>>,
    /// The groups whose CustomResourceDefinitions are planned to change.
    pub(crate) redefined: Mutex<HashSet<String>>,
    /// The namespaces that a dry run has found not to exist. The server is slow to say so.
    pub(crate) missing_namespaces: Mutex<HashSet<String>>,
    /// When an apply first found each API version and kind missing.
    pub(crate) missing_kinds: Mutex<HashMap<(String, String), Instant>>,
    /// Whether each object has been applied. Its lock is held while it is applied or deleted.
    pub(crate) written: Mutex<HashMap<Identity, Arc<tokio::sync::Mutex<bool>>>>,
}

impl Cluster {
    /// Connects to the cluster in which the objects of `provider` are.
    pub(crate) async fn connect(
        provider: &ProviderInstance,
        settings: &Value,
        options: Arc<Options>,
        shared: Arc<Shared>,
        warnings: &mut Diagnostics,
    ) -> Result<Self, Diagnostic> {
        let records = Arc::clone(&shared.records.lock());
        let expected = Expectation::new(&records.of(provider), records.is_applying)?;
        let Connection { api, discovery, id, is_move } =
            Connection::open(settings, &options, &expected, warnings).await?;
        Ok(Self {
            api,
            discovery,
            id,
            is_move,
            options,
            shared,
            claimed: Mutex::default(),
            checked: Mutex::default(),
            redefined: Mutex::default(),
            missing_namespaces: Mutex::default(),
            missing_kinds: Mutex::default(),
            written: Mutex::default(),
        })
    }

    /// The objects that the engine has announced for the current plan or apply.
    pub(crate) fn records(&self) -> Arc<Records> {
        Arc::clone(&self.shared.records.lock())
    }

    /// The first notes on an object in this cluster.
    pub(crate) fn notes(&self, origin: Origin) -> Notes {
        Notes { cluster: Some(self.id.clone()), origin, ..Notes::default() }
    }

    /// Brings the notes on `live` up to date.
    pub(crate) fn refresh_notes(&self, mut notes: Notes, identity: &Identity, live: &Json) -> Notes {
        notes.cluster = Some(self.id.clone());
        notes.applied_version.take_if(|version| Some(&**version) != resource::version(live));
        if notes.origin == Origin::Unknown && holds_objects(identity) && ownership::is_declared_by_another(live) {
            notes.origin = Origin::Found;
        }
        notes
    }

    /// Reads the object from the server. One that is terminating counts as gone.
    pub(crate) async fn fetch(&self, reference: &Reference) -> Result<Option<(Located, Json)>, ApiError> {
        let Some(located) = self.discovery.locate_in_any_version(&self.api, reference).await? else { return Ok(None) };
        let live = self.api.get(&located.path).await?;
        Ok(live.filter(|live| !resource::is_terminating(live)).map(|live| (located, live)))
    }

    async fn read(&self, stored: &Object) -> Result<Object, Diagnostics> {
        let Some(prior) = Resource::of(&stored.value) else { return Ok(resource::absent().into()) };
        let reference = prior.reference()?;
        let found = self.fetch(&reference).await.map_err(|error| explain("read", &reference.identity, &error))?;
        // An object with the same name and another UID is someone else's until a plan adopts it, and so is safe from a
        // destroy.
        let found = found.filter(|(_, live)| prior.uid().is_none_or(|uid| live["metadata"]["uid"] == uid));
        let Some((located, live)) = found else { return Ok(resource::absent().into()) };
        self.shared.watchlist.note_read(&self.api, &located, &live);
        let private = self.refresh_notes(Notes::decode(&stored.private)?, &located.reference.identity, &live).encode();
        Ok(Object {
            value: Resource::found(prior.manifest, &located.reference, live).into_value(),
            private,
            identity: None,
        })
    }

    async fn import(&self, id: &str) -> Result<Object, Diagnostics> {
        let invalid = || {
            let detail = format!(
                "{id:?} is not an object's id. Write it like apps/v1:Deployment:shop:web, or like v1:Namespace:shop \
                 for a kind without namespaces."
            );
            Diagnostics::from(Diagnostic::error("Invalid import id", detail))
        };
        let parts: Vec<_> = id.splitn(3, ':').collect();
        let [api_version, kind, rest] = parts[..] else { return Err(invalid()) };
        // A name may hold colons, so only the kind's scope tells whether a namespace comes first.
        let whole = Reference::new(api_version, kind, "default", rest);
        let located = self.discovery.locate(&self.api, &whole).await;
        let Some(located) = located.map_err(|error| explain("read", &whole.identity, &error))? else {
            return Ok(resource::absent().into());
        };
        let mut reference = located.reference;
        if reference.identity.namespace.is_some() {
            let (namespace, name) = rest.split_once(':').ok_or_else(invalid)?;
            reference = Reference::new(api_version, kind, namespace, name);
        }
        let manifest = manifest::naming(&reference);
        manifest::validate(&manifest).into_result().map_err(|_| invalid())?;
        let value = Resource { id: id.into(), manifest, object: Value::null(Type::Dynamic) }.into_value();
        // Whoever asks for an import wants the object managed, and so deleted with its resource.
        let mut notes = self.notes(Origin::Own);
        if holds_objects(&reference.identity) {
            // The stack may have shared it until now, and must go on owning the fields that it has set.
            let found = self.fetch(&reference).await.map_err(|error| explain("read", &reference.identity, &error))?;
            let has_written =
                |manager: &String| found.is_some_and(|(_, live)| ownership::is_managed_by(&live, manager));
            notes.manager = self.shared.own_manager.lock().clone().filter(has_written);
        }
        Ok(Object { value, private: notes.encode(), identity: None })
    }
}

/// The provider. Without a cluster, as while its configuration is unknown, it can only validate, and plan a create
/// without a dry run.
pub(crate) struct KubernetesProvider(pub(crate) Option<Cluster>);

impl KubernetesProvider {
    fn cluster(&self) -> Result<&Cluster, Diagnostics> {
        let detail = "The kubeconfig is not known until apply, so objects that exist cannot be looked at.";
        self.0.as_ref().ok_or_else(|| Diagnostic::error("Provider not configured", detail).into())
    }
}

#[async_trait]
impl Provider for KubernetesProvider {
    async fn validate_resource_config(&self, _addr: &InstanceAddr, config: &Value) -> Diagnostics {
        config.get("manifest").map(manifest::validate).unwrap_or_default()
    }

    async fn upgrade_resource_state(
        &self,
        _addr: &InstanceAddr,
        _version: u64,
        attributes: &Attributes,
    ) -> Reply<Value> {
        const SUMMARY: &str = "Invalid resource state upgrade";
        match attributes {
            Attributes::Json(text) => {
                json::decode(text, resource::ty()).map_err(|error| Diagnostic::from_error(SUMMARY, &error)).into()
            }
            Attributes::Flat(_) => Reply::failed(Diagnostic::error(SUMMARY, "Its attributes are not stored as JSON.")),
        }
    }

    async fn read_resource(
        &self,
        _addr: &InstanceAddr,
        prior: &Object,
        _provider_meta: Option<&Value>,
    ) -> Reply<Object> {
        async { self.cluster()?.read(prior).await }.await.into()
    }

    fn has_drifted(&self, _addr: &InstanceAddr, before: &Value, now: &Value) -> bool {
        let (Some(before), Some(now)) = (Resource::of(before), Resource::of(now)) else { return true };
        let Ok(body) = before.reference().and_then(|reference| manifest::body(&before.manifest, &reference)) else {
            return true;
        };
        let wanted = resource::to_value(&body);
        let mut fields = wanted.entries().into_iter().flatten().filter(|(key, _)| &***key != "status");
        !before.object.is_null()
            && fields.any(|(key, wanted)| forecast::differ_in(wanted, before.object.get(key), now.object.get(key)))
    }

    async fn import_resource_state(&self, _addr: &InstanceAddr, by: &ImportBy) -> Reply<Object> {
        async { self.cluster()?.import(&by.to_string()).await }.await.into()
    }

    async fn find_existing(
        &self,
        _addr: &InstanceAddr,
        config: &Value,
        was_interrupted: bool,
    ) -> Reply<Option<ExistingObject>> {
        let (Some(cluster), Some(manifest)) = (&self.0, config.get("manifest")) else { return Reply::ok(None) };
        let mut warnings = Diagnostics::new();
        let mut reply = Reply::from(cluster.find_existing(manifest, was_interrupted, &mut warnings).await);
        reply.diagnostics.extend(warnings);
        reply
    }

    fn forget_plans(&self) -> bool {
        if let Some(cluster) = &self.0 {
            cluster.claimed.lock().clear();
            cluster.checked.lock().clear();
            cluster.redefined.lock().clear();
            cluster.missing_namespaces.lock().clear();
        }
        true
    }

    async fn plan_resource_change(&self, request: PlanRequest<'_>) -> Reply<PlanResponse> {
        if self.0.is_none()
            && request.prior.value.is_null()
            && let Some(manifest) = request.config.get("manifest")
        {
            return Reply::ok(Object::from(Resource::unchecked(manifest).into_value()).into());
        }
        let mut warnings = Diagnostics::new();
        let mut reply = Reply::from(async { self.cluster()?.plan(request, &mut warnings).await }.await);
        reply.diagnostics.extend(warnings);
        reply
    }

    async fn apply_resource_change(&self, request: ApplyRequest<'_>) -> Reply<ApplyResponse> {
        match self.cluster() {
            Ok(cluster) => cluster.apply(request).await,
            Err(errors) => Reply::failed(errors),
        }
    }

    async fn stop(&self) {
        if let Some(cluster) = &self.0 {
            cluster.api.stop();
        }
    }
}
