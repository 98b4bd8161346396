//! `/metrics`, `/healthz` and `/readyz`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::Error;
use crate::execution::Outcome;

type Labels = Vec<(&'static str, String)>;
type CountByState = Box<dyn Fn() -> BTreeMap<String, i64> + Send + Sync>;

pub(crate) struct Metrics {
    registry: Registry,
    runs: Family<Labels, Counter>,
    durations: Family<Labels, Histogram, fn() -> Histogram>,
    errors: Family<Labels, Counter>,
    configurations: Family<Labels, Gauge>,
    pub(super) leader: Gauge,
    /// Counts Configurations by their state, when metrics are asked for.
    pub(crate) count_by_state: OnceLock<CountByState>,
    /// Has a clone for each kind that has yet to be listed.
    unlisted: Arc<()>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("terrane"),
            runs: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.25, 2.0, 15))),
            errors: Family::default(),
            configurations: Family::default(),
            leader: Gauge::default(),
            count_by_state: OnceLock::new(),
            unlisted: Arc::default(),
        };
        let Self { registry, runs, durations, errors, configurations, leader, .. } = &mut metrics;
        registry.register("runs", "Runs that have ended", runs.clone());
        registry.register("run_duration_seconds", "From the launch of a run to its report", durations.clone());
        registry.register("reconcile_errors", "Reconciliations that failed", errors.clone());
        registry.register("configurations", "Configurations by their state", configurations.clone());
        registry.register("leader", "Whether this operator is the one that works", leader.clone());
        metrics
    }

    pub(crate) fn count_run(&self, purpose: &str, in_job: bool, outcome: &Outcome, took: Duration) {
        let executor = if in_job { "job" } else { "in-process" };
        let mut labels = vec![("purpose", purpose.to_owned()), ("executor", executor.to_owned())];
        self.durations.get_or_create(&labels).observe(took.as_secs_f64());
        let outcome = match outcome {
            Outcome::Converged(_) => "converged",
            Outcome::Held(_) => "held",
            Outcome::Failed(_) => "failed",
        };
        labels.push(("outcome", outcome.into()));
        self.runs.get_or_create(&labels).inc();
    }

    pub(crate) fn count_error(&self, kind: &str) {
        self.errors.get_or_create(&vec![("kind", kind.into())]).inc();
    }

    /// The operator is not ready until the result is dropped.
    pub(crate) fn awaited_list(&self) -> impl Drop + use<> {
        Arc::clone(&self.unlisted)
    }

    /// Serves until the result is dropped.
    pub(super) fn serve(self: &Arc<Self>, address: Option<SocketAddr>) -> Result<Option<impl Drop + use<>>, Error> {
        let Some(address) = address else { return Ok(None) };
        let listener = terrane_net::listen(address)
            .and_then(TcpListener::from_std)
            .map_err(Error::other(format!("listen on {address}")))?;
        tracing::info!(address = %listener.local_addr().unwrap_or(address), "serving metrics and probes");
        let routes = Router::new()
            .route("/metrics", get(scrape))
            .route("/healthz", get(async || "ok"))
            .route("/readyz", get(readiness))
            .with_state(Arc::clone(self));
        Ok(Some(AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()))))
    }
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Result<impl IntoResponse, StatusCode> {
    metrics.configurations.clear();
    for (state, count) in metrics.count_by_state.get().map(|count_by_state| count_by_state()).unwrap_or_default() {
        metrics.configurations.get_or_create(&vec![("state", state)]).set(count);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &metrics.registry)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

/// An operator that waits to become the leader is ready, or no rolling update could end.
async fn readiness(State(metrics): State<Arc<Metrics>>) -> (StatusCode, &'static str) {
    match Arc::strong_count(&metrics.unlisted) {
        1 => (StatusCode::OK, "ok"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "not every kind could be listed yet"),
    }
}
