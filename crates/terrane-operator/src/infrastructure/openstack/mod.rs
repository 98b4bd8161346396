//! What each operation does for the type `openstack`.

mod blockers;
mod checks;
mod client;
mod config;
mod credentials;
mod flow;
mod lookup;
mod module;
mod profile;
mod status;

use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use terrane_run::model::State;

use self::client::Cloud;
use self::config::Config;
pub use self::credentials::{Credentials, variables};
use self::flow::Flow;
pub use self::lookup::Lookup;
use self::lookup::Search;
pub use self::module::ProviderVersions;
use self::module::{Layout, Part};
use self::profile::Profile;
pub(super) use self::status::lacks_ranges;
use super::controller::Shared;
use super::record::StatusWriter;
use super::{Cluster, ErrorCode, Infrastructure, OperationKind, Problem};
use crate::execution::{Goal, Outcome, RecoveryHook};
use crate::objects::Objects;
use crate::terraformer::{Executor, Module, StateText, Terraformer};

/// The value of `spec.type`.
pub(super) const TYPE: &str = "openstack";
/// Part of the names of Terraformer's objects.
const PURPOSE: &str = "infra";

/// One operation on one shoot.
pub(super) struct Shoot<'a> {
    shared: &'a Shared,
    infra: &'a Infrastructure,
    cluster: &'a Cluster,
    writer: &'a StatusWriter,
    terraformer: Terraformer,
}

/// What is known of a shoot's objects.
struct Known {
    state: State,
    /// The text of `state`, if that is from `status.state` because there is no live one.
    copy: Option<StateText>,
    flow: Option<Flow>,
}

impl<'a> Shoot<'a> {
    pub(super) fn new(
        shared: &'a Shared,
        infra: &'a Infrastructure,
        cluster: &'a Cluster,
        writer: &'a StatusWriter,
    ) -> Self {
        let operator = &shared.operator;
        let settings = shared.settings();
        let terraformer = Terraformer::new(operator.client.clone(), Arc::clone(&operator.executors), PURPOSE, infra)
            .with_provider_sources(module::PROVIDERS)
            .with_executor(settings.executor)
            .disable_projected_token_mount(settings.disable_projected_token_mount);
        Self { shared, infra, cluster, writer, terraformer }
    }

    /// Creates, reconciles or restores.
    pub(super) async fn apply(&self, kind: OperationKind) -> Result<(), Problem> {
        let config = Config::decode(self.infra.spec.provider_config.as_ref())?;
        config.validate()?;
        let profile = Profile::decode(self.cluster.profile_config())?;
        let mut layout = checks::layout(self.infra, &config, &profile)?;
        let credentials = self.credentials().await?;
        redacted(&credentials, async {
            self.terraformer.end_earlier_runs(Some(Goal::Apply)).await?;
            let Known { state, copy, flow } = self.known().await?;
            let is_first = kind == OperationKind::Create && flow.is_none() && copy.is_none();
            let thorough = !(is_first && self.terraformer.is_state_empty().await?);
            // A profile that has since been narrowed is no reason to stop serving a shoot.
            if !thorough {
                checks::check_allowed(&layout, &profile, credentials.domain())?;
            }
            let flow = flow.unwrap_or_default();
            layout.ssh_public_key = checks::ssh_public_key(self.infra, &state)?;
            checks::check_unchanged(&layout, &state, &flow)?;

            let cloud = self.log_in(&credentials, &layout).await?;
            let has_router = Part::Router.stored(&state, "id").is_some() || flow.id(Part::Router).is_some();
            layout.floating_subnet_id = checks::check_cloud(&cloud, &layout, has_router).await?;

            let lookup = Lookup { layout, thorough, deleting: false, flow };
            let state = self.run(Goal::Apply, lookup, copy, &credentials).await?;
            let workers = Part::Subnet.stored(&state, "cidr");
            let workers = workers.as_deref().unwrap_or(config.workers());
            let [provider, egress] = status::published(&state, &config.floating_pool_name, workers)?;
            Ok(self.writer.publish([provider, egress, status::networking(self.cluster)]).await?)
        })
        .await
    }

    /// Adds the ranges to a status that [lacks them](lacks_ranges), with no run and no request to the cloud.
    pub(super) async fn add_ranges(&self) -> Result<(), Problem> {
        let Some(provider) = self.infra.status.as_ref().and_then(|it| it.provider_status.clone()) else {
            return Ok(());
        };
        let state = self.terraformer.decode(&self.terraformer.state().await?)?;
        let workers = match Part::Subnet.stored(&state, "cidr") {
            Some(stored) => stored,
            None => Config::decode(self.infra.spec.provider_config.as_ref())?.workers().into(),
        };
        Ok(self.writer.publish([status::with_range(provider, &workers), status::networking(self.cluster)]).await?)
    }

    pub(super) async fn delete(&self) -> Result<(), Problem> {
        self.terraformer.end_earlier_runs(Some(Goal::Destroy)).await?;
        let Known { state, copy, flow } = self.known().await?;
        if flow.is_some() || state.managed().next().is_some() || !self.terraformer.is_state_empty().await? {
            // The config is not checked: a mistake in it must not keep a shoot from going.
            let config = Config::decode(self.infra.spec.provider_config.as_ref())?;
            let profile = Profile::decode(self.cluster.profile_config())?;
            let layout = Layout { floating_subnet: None, ..checks::layout(self.infra, &config, &profile)? };
            let lookup = Lookup {
                layout: checks::as_built(layout, &state),
                thorough: true,
                deleting: true,
                flow: flow.unwrap_or_default(),
            };
            let credentials = self.credentials().await?;
            redacted(&credentials, async {
                let cloud = self.log_in(&credentials, &lookup.layout).await?;
                clear_blockers(&Search { lookup: &lookup, cloud: &cloud, state: &state }).await?;
                self.run(Goal::Destroy, lookup, copy, &credentials).await
            })
            .await?;
        }
        Ok(self.terraformer.clean_up().await?)
    }

    /// Copies the state into the status once more, as that is all that the next seed gets, and deletes Terraformer's
    /// objects.
    pub(super) async fn migrate(&self) -> Result<(), Problem> {
        self.copy_state(&self.terraformer.final_state().await?).await?;
        Ok(self.terraformer.clean_up().await?)
    }

    /// The live state, or else the copy in `status.state`.
    async fn known(&self) -> Result<Known, Problem> {
        self.terraformer.store_results().await?;
        let flow = Flow::decode(self.infra.copied_state())?;
        let live = self.terraformer.state().await?;
        if flow.is_some() || !live.is_empty() {
            return Ok(Known { state: self.terraformer.decode(&live)?, copy: None, flow });
        }
        let unreadable = |error: crate::Error| Problem::new(ErrorCode::Configuration, error.explain());
        let copy = StateText::from_status(self.infra.copied_state()).map_err(unreadable)?;
        let state =
            self.terraformer.decode(&copy).map_err(|error| Problem::invalid("status.state", error.explain()))?;
        Ok(Known { state, copy: (!copy.is_empty()).then_some(copy), flow })
    }

    async fn credentials(&self) -> Result<Credentials, Problem> {
        let reference = &self.infra.spec.secret_ref;
        let namespace = self.infra.namespace().unwrap_or_default();
        if reference.namespace.as_ref().is_some_and(|other| !other.is_empty() && *other != namespace) {
            return Err(Problem::invalid(
                "spec.secretRef.namespace",
                format!("must be the Infrastructure's own, {namespace}"),
            ));
        }
        let name = reference.name.as_deref().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| Problem::invalid("spec.secretRef.name", "is required"))?;
        let secret = Objects::<Secret>::new(&self.shared.operator.client, &namespace).get(name).await?;
        let missing = || Problem::invalid("spec.secretRef.name", format!("there is no Secret {namespace}/{name}"));
        Credentials::from_secret(&secret.ok_or_else(missing)?)
    }

    async fn log_in(&self, credentials: &Credentials, layout: &Layout) -> Result<Cloud, Problem> {
        let keystone = credentials.keystone(layout.keystone());
        let cloud =
            Cloud::log_in(keystone, credentials, &layout.region, self.shared.operator.executors.environment()).await?;
        cloud.endpoint(client::Service::Network)?;
        Ok(cloud)
    }

    /// Runs the module, and copies the state however that ends.
    async fn run(
        &self,
        goal: Goal,
        lookup: Lookup,
        copy: Option<StateText>,
        credentials: &Credentials,
    ) -> Result<State, Problem> {
        let terraformer =
            self.terraformer.clone().with_environment(variables(&self.infra.spec.secret_ref, credentials))?;
        if let Some(copy) = &copy {
            terraformer.restore_state(copy).await?;
        }
        let values = serde_json::to_value(&lookup.layout).and_then(serde_json::from_value);
        let module = Module {
            files: lookup.layout.files(&self.shared.settings().providers),
            variables: values.map_err(|error| Problem::internal(&error))?,
            recovery: Some(RecoveryHook::OpenStack(Box::new(lookup))),
            pins: self.shared.pins.lock().clone(),
        };
        let began = Instant::now();
        let report = terraformer.run(&module, goal).await;
        let copied = async { self.copy_state(&terraformer.state().await?).await }.await;
        let report = report?;
        let purpose = if goal == Goal::Destroy { "infrastructure-destroy" } else { "infrastructure-apply" };
        let in_job = self.shared.settings().executor == Executor::Job;
        self.shared.operator.metrics.count_run(purpose, in_job, &report.outcome, began.elapsed());
        match report.outcome {
            Outcome::Converged(changes) => tracing::info!(%changes, "the run has converged"),
            Outcome::Failed(failure) => return Err(Problem::classified(failure.message)),
            Outcome::Held(plan) => return Err(Problem::classified(format!("The plan {} was not applied", plan.id))),
        }
        *self.shared.pins.lock() = Some(report.pins);
        copied
    }

    /// Puts `live` into `status.state`, unless that knows more.
    async fn copy_state(&self, live: &StateText) -> Result<State, Problem> {
        let state = self.terraformer.decode(live)?;
        // A run imports a flow state's objects all at once, and an empty state may be from before that.
        let awaits_import = Flow::decode(self.infra.copied_state())?.is_some() && state.managed().next().is_none();
        if !live.is_empty() && !awaits_import && self.infra.copied_state() != Some(&live.to_status()) {
            self.writer.publish([("state", live.to_status())]).await?;
        }
        Ok(state)
    }
}

async fn redacted<T>(credentials: &Credentials, work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
    work.await.map_err(|problem| Problem { description: credentials.redact(&problem.description), ..problem })
}

/// Removes the routes and the load balancers that would keep the subnet from being deleted.
async fn clear_blockers(search: &Search<'_>) -> Result<(), Problem> {
    let Layout { name, workers, .. } = &search.lookup.layout;
    let Some(subnet) = search.id(Part::Subnet).await? else { return Ok(()) };
    // A subnet that was never attached may have the same range as another shoot's, whose routes these would be.
    if search.id(Part::Interface).await?.is_some()
        && let (Some(router), Ok(workers)) = (search.id(Part::Router).await?, workers.parse())
    {
        blockers::clear_routes(search.cloud, &router, workers).await?;
    }
    blockers::clear_load_balancers(search.cloud, name, &subnet).await
}
