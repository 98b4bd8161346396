//! What runs in a Job's Pod: `terrane operator job`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use backon::{ExponentialBuilder, Retryable};
use futures_util::future::LocalBoxFuture;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::config::AuthInfo;
use terrane_net::kubernetes_client;
use terrane_run::{Interrupt, ReadWindows};

use super::jobs::{REPORT, REQUEST};
use super::kubeconfig::kubeconfig;
use super::perform::{HostProcess, perform};
use super::superseded::Superseded;
use super::{EnvValue, Outcome, RescuePlace, Rescued, RunRequest};
use crate::Error;
use crate::objects::Objects;
use crate::packed::Packed;
use crate::threads::on_own_thread;

/// What a Job's process is given.
pub struct Assignment<'a> {
    /// Reaches the cluster as the Pod's service account.
    pub cluster: kube::Config,
    /// The namespace and the name of the Secret that has the request.
    pub secret: (&'a str, &'a str),
    /// An empty directory.
    pub directory: &'a Path,
    /// The Pod's variables.
    pub environment: BTreeMap<OsString, OsString>,
    /// To be stopped when the Pod is told to end.
    pub interrupt: Interrupt,
}

/// Takes the request out of its Secret, carries it out, and puts the report in its place.
pub fn work(assignment: Assignment<'_>) -> LocalBoxFuture<'_, Result<Outcome, Error>> {
    // Boxed, so that it is compiled in this crate, as `run` is.
    Box::pin(carry_out(assignment))
}

async fn carry_out(assignment: Assignment<'_>) -> Result<Outcome, Error> {
    let Assignment { cluster, secret: (namespace, name), directory, environment, interrupt } = assignment;
    let client = kubernetes_client(cluster.clone()).map_err(Error::api("make a client for the cluster"))?;
    let secrets = Objects::<Secret>::new(&client, namespace);
    let unreadable = || format!("read the request in the {}", secrets.describe(name));

    // A new binding takes a moment to reach every API server.
    let mut secret = with_retries(3, || secrets.get(name)).await?.unwrap_or_default();
    let packed = secret.data.get_or_insert_default().remove(REQUEST);
    let packed = packed.ok_or("there is none, or another Pod has taken it").map_err(Error::other(unreadable()))?;
    let mut request = RunRequest::unpack(&packed.0).map_err(Error::other(unreadable()))?;
    // The request is removed before the run: a module can read the Secret, and must not find the keys for fetching
    // there. If the Job has two Pods, the second fails here with a conflict.
    let mut secret = secrets.replace(&secret).await?;

    for (variable, value) in request.environment.iter_mut().filter(|(_, value)| value.text().is_none()) {
        let given = environment.get(OsStr::new(variable)).and_then(|text| text.to_str());
        *value = EnvValue::Secret(given.unwrap_or_default().into());
    }
    let rescued = request.rescue.as_ref().map(|place| open_rescue(place, &cluster, &client)).transpose()?;
    let host = HostProcess {
        rescued,
        superseded: Superseded::Annotated(Box::new(Objects::new(&client, namespace)), name.into()),
        client: client.clone(),
        directory: directory.join("run"),
        environment,
        kubeconfig: Some(kubeconfig(&cluster, &cluster.auth_info, namespace)),
        confinement: None,
        warm: None,
        read_windows: ReadWindows::default(),
        interrupt,
    };
    let report = on_own_thread("run", perform(request, host)).await?;

    secret.data = Some(BTreeMap::from([(REPORT.into(), report.pack().map_err(Error::other("encode the report"))?)]));
    // The write is unconditional, because a repeated one may have gone through the first time.
    secret.metadata.resource_version = None;
    with_retries(6, || secrets.replace(&secret)).await?;
    Ok(report.outcome)
}

/// Opens the Secrets for unsaved results, with the place's own token if it has one, and otherwise as the Pod.
fn open_rescue(place: &RescuePlace, cluster: &kube::Config, pods_client: &Client) -> Result<Rescued, Error> {
    let Some(token) = place.token.clone() else { return Ok(place.open(pods_client)) };
    let mut cluster = cluster.clone();
    cluster.auth_info = AuthInfo { token: Some(token.into()), ..AuthInfo::default() };
    Ok(place.open(&kubernetes_client(cluster).map_err(Error::api("make a client for the cluster"))?))
}

/// Tries `request` again after 1, 2, 4 and more seconds, up to `retries` times.
async fn with_retries<T, F>(retries: u32, request: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let pauses = ExponentialBuilder::new().without_max_delay().with_max_times(retries as usize);
    request.retry(pauses).notify(|error, _| tracing::warn!(error = error.explain(), "trying again")).await
}
