//! The operator's options. Those of terraform-controller have its names and defaults.

use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use terrane_cli::options::duration;
use terrane_operator::execution::{ExecutorSettings, InProcessSettings, JobSettings};
use terrane_operator::{Controller, OperatorSettings, VariableError};
use terrane_run::AllowedProvider;
use terrane_run::fetch::Environment;
use terrane_run::model::{AddressError, ProviderSource};
use tracing::level_filters::LevelFilter;

use super::infrastructure::InfrastructureFlags;

/// The providers that may always run inside the operator: they read no files, run no commands and use no cloud
/// identity.
const SAFE_PROVIDERS: [&str; 5] = ["cloudinit", "null", "random", "time", "tls"];
const GATE: &str = "AllowDeleteProvisioningResource";

/// Why the operator's options or environment variables cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum FlagError {
    #[error(transparent)]
    Variable(#[from] VariableError),
    #[error("--trusted-namespace has no effect without --executor in-process")]
    TrustedNamespaceWithJobs,
    #[error("--feature-gates takes only {gate}=true or {gate}=false", gate = GATE)]
    FeatureGate,
    #[error("TF_CLI_CONFIG_FILE names {}, which cannot be read: {cause}", path.display())]
    CliConfig {
        path: PathBuf,
        #[source]
        cause: std::io::Error,
    },
    #[error("--metrics-addr is {0:?}, and must be HOST:PORT, :PORT or 0")]
    MetricsAddress(String),
    #[error(transparent)]
    ProviderSource(#[from] AddressError),
    #[error("a checksum has 64 hexadecimal digits")]
    Checksum,
}

#[derive(Args)]
pub(super) struct Flags {
    /// Which controllers to run, with commas between
    #[arg(long, value_delimiter = ',', default_value = "configuration")]
    controllers: Vec<ControllerName>,

    /// Where the runs of Configurations take place [default: job]
    #[arg(long)]
    executor: Option<Executor>,

    /// With in-process: a namespace whose modules run inside the operator, or * for all. Repeatable
    #[arg(long, value_name = "NAMESPACE")]
    trusted_namespace: Vec<String>,

    /// How many runs go on inside the operator at once
    #[arg(long, default_value_t = 8, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_concurrent_runs: u16,

    /// A provider that may run inside the operator, besides cloudinit, null, random, time and tls. Repeatable
    #[arg(long, value_name = "SOURCE[@SHA256]", value_parser = allowed_provider)]
    allow_provider: Vec<AllowedProvider>,

    /// A provider whose processes serve one run after another inside the operator, within a namespace. Repeatable
    #[arg(long, value_name = "SOURCE", value_delimiter = ',')]
    keep_warm: Vec<ProviderSource>,

    /// Let modules run provisioners inside the operator
    #[arg(long)]
    allow_provisioners: bool,

    /// Let a Configuration ask for Terraform's own Job, which can read every Secret beside its state
    #[arg(long)]
    allow_terraform_engine: bool,

    /// A variable of the operator's that runs have too, such as HTTPS_PROXY. Repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pass_env: Vec<String>,

    /// The image of Jobs
    #[arg(long, default_value = concat!("terrane:", env!("CARGO_PKG_VERSION")))]
    image: String,

    /// A Secret, in each Job's namespace, for pulling that image. Repeatable
    #[arg(long, value_name = "NAME")]
    image_pull_secret: Vec<String>,

    /// A volume source, such as {"nfs":...}, that Jobs mount read-only as their cache of providers and schemas
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    job_cache_volume: Option<serde_json::Map<String, serde_json::Value>>,

    /// How long a run that is stopped has to end its calls and save their results
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = duration)]
    grace_period: Duration,

    /// Let objects refer only to their own namespace
    #[arg(long)]
    no_cross_namespace_refs: bool,

    /// Serve only the objects that this label selector matches
    #[arg(long)]
    selector: Option<String>,

    /// Serve only this namespace
    #[arg(long)]
    namespace: Option<String>,

    /// Keep all Jobs and inputs in this namespace
    #[arg(long, value_name = "NAMESPACE")]
    controller_namespace: Option<String>,

    /// Work only while holding a Lease
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    enable_leader_election: Option<bool>,

    /// Where /metrics, /healthz and /readyz are served; 0 for nowhere
    #[arg(long, default_value = ":38080", value_name = "[HOST]:PORT")]
    metrics_addr: String,

    /// How soon to look again at what no watch tells of, such as a Pod that cannot start
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = duration)]
    informer_re_sync_interval: Duration,

    /// With AllowDeleteProvisioningResource=true, a deletion stops an apply instead of waiting for it
    #[arg(long, value_name = "NAME=BOOL", value_delimiter = ',')]
    feature_gates: Vec<String>,

    /// error, warn, info or debug
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    pub(super) log_level: LevelFilter,

    #[command(flatten)]
    infrastructure: InfrastructureFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum ControllerName {
    /// Configuration and Provider
    Configuration,
    /// Gardener's Infrastructure, of the type openstack
    Infrastructure,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Executor {
    /// A Kubernetes Job for each run
    Job,
    /// Inside the operator; a Configuration's namespace must be trusted
    InProcess,
}

impl Flags {
    /// How many runs this process needs threads for. The operator's own work counts as one more.
    pub(super) fn runs_at_once(&self) -> usize {
        usize::from(self.max_concurrent_runs) + 1
    }

    /// The operator's settings, from these options and the process's environment variables.
    pub(super) fn settings(self) -> Result<OperatorSettings, FlagError> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let mut settings = OperatorSettings::new(self.executors()?);
        settings.read_variables(|name| std::env::var(name).ok())?;
        let controller = |name: &ControllerName| match name {
            ControllerName::Configuration => Controller::Configuration,
            ControllerName::Infrastructure => Controller::Infrastructure,
        };
        settings.controllers = self.controllers.iter().map(controller).collect();
        settings.namespace = given(&self.namespace);
        settings.selector = given(&self.selector);
        settings.leader_election = self.enable_leader_election == Some(true);
        settings.metrics_address = address(&self.metrics_addr)?;
        settings.resync = self.informer_re_sync_interval.max(Duration::from_secs(1));
        settings.no_cross_namespace_refs = self.no_cross_namespace_refs;
        settings.infrastructures = self.infrastructure.settings();

        let own = &mut settings.configurations;
        if self.executor != Some(Executor::InProcess) && !self.trusted_namespace.is_empty() {
            return Err(FlagError::TrustedNamespaceWithJobs);
        }
        own.trusted_namespaces = self.trusted_namespace.into_iter().collect();
        own.controller_namespace = given(&self.controller_namespace);
        own.allow_terraform_engine = self.allow_terraform_engine;
        for gate in self.feature_gates.iter().map(|gate| gate.trim()).filter(|gate| !gate.is_empty()) {
            let value = gate.strip_prefix(GATE).and_then(|rest| rest.strip_prefix('=')?.parse().ok());
            own.delete_while_provisioning = value.ok_or(FlagError::FeatureGate)?;
        }
        Ok(settings)
    }

    fn executors(&self) -> Result<ExecutorSettings, FlagError> {
        let mut in_process = InProcessSettings::new(std::env::temp_dir());
        in_process.concurrency = self.max_concurrent_runs.into();
        in_process.provisioners = self.allow_provisioners;
        let cache =
            Environment::new(std::env::current_dir().unwrap_or_default(), std::env::vars_os()).cache_directory();
        let inherited = [("PATH", std::env::var_os("PATH")), ("TERRANE_CACHE_DIR", cache.map(Into::into))];
        in_process.environment =
            inherited.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
        // A provider that is listed with a checksum is allowed with that alone.
        let safe = SAFE_PROVIDERS.map(|name| AllowedProvider { source: ProviderSource::implied(name), checksum: None });
        let safe =
            safe.into_iter().filter(|safe| self.allow_provider.iter().all(|listed| listed.source != safe.source));
        in_process.providers = safe.chain(self.allow_provider.clone()).flat_map(in_both_registries).collect();

        in_process.warm_providers.clone_from(&self.keep_warm);

        let mut jobs = JobSettings::default();
        jobs.image = self.image.clone();
        jobs.image_pull_secrets = self.image_pull_secret.clone();
        jobs.cache_volume.clone_from(&self.job_cache_volume);

        let mut settings = ExecutorSettings::new(in_process, jobs);
        settings.grace = self.grace_period;
        settings.environment =
            self.pass_env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect();
        if let Some(path) = std::env::var_os("TF_CLI_CONFIG_FILE").filter(|path| !path.is_empty()) {
            let unreadable = |cause| FlagError::CliConfig { path: PathBuf::from(&path), cause };
            settings.cli_config = Some(std::fs::read_to_string(&path).map_err(unreadable)?);
        }
        Ok(settings)
    }
}

/// `allowed`, and the same provider in Terraform's registry, which modules that were written for Terraform may name.
fn in_both_registries(allowed: AllowedProvider) -> impl Iterator<Item = AllowedProvider> {
    let twin = allowed.source.in_terraform_registry().map(|source| AllowedProvider { source, ..allowed });
    [allowed].into_iter().chain(twin)
}

fn allowed_provider(text: &str) -> Result<AllowedProvider, FlagError> {
    let (source, hex) = text.split_once('@').map_or((text, None), |(source, hex)| (source, Some(hex)));
    let checksum = hex.map(|hex| {
        let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok().filter(|pair| pair.len() == 2)?, 16).ok();
        let bytes = hex.as_bytes().chunks(2).map(byte).collect::<Option<Vec<_>>>();
        bytes.and_then(|bytes| bytes.try_into().ok()).ok_or(FlagError::Checksum)
    });
    Ok(AllowedProvider { source: source.parse::<ProviderSource>()?, checksum: checksum.transpose()? })
}

fn json_object(text: &str) -> serde_json::Result<serde_json::Map<String, serde_json::Value>> {
    serde_json::from_str(text)
}

fn address(text: &str) -> Result<Option<SocketAddr>, FlagError> {
    let found = match text.strip_prefix(':') {
        _ if text == "0" => return Ok(None),
        Some(port) => port.parse().ok().map(|port| (Ipv6Addr::UNSPECIFIED, port).into()),
        None => text.to_socket_addrs().ok().and_then(|mut all| all.next()),
    };
    found.map(Some).ok_or_else(|| FlagError::MetricsAddress(text.into()))
}
