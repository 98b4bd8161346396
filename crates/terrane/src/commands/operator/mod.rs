//! `terrane operator`.

mod flags;
mod infrastructure;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use terrane_cli::Status;
use terrane_cli::console::Console;
use terrane_operator::execution::{Assignment, Outcome, work};
use terrane_operator::{Cluster, Error};
use terrane_run::Interrupt;
use terrane_run::model::Diagnostic;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

use self::flags::Flags;
use crate::service::{end_signal, log_json, status_of};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Operator {
    #[command(flatten)]
    flags: Flags,

    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(Subcommand)]
enum Task {
    /// Print the CRDs of Configuration and Provider
    Crds,
    /// Carry out one run, as the operator's Jobs do
    #[command(hide = true)]
    Job {
        #[arg(long, value_name = "NAMESPACE/NAME")]
        secret: String,
        #[arg(long)]
        directory: PathBuf,
    },
}

impl Operator {
    pub(super) fn runs_at_once(&self) -> usize {
        match self.task {
            None => self.flags.runs_at_once(),
            Some(_) => 1,
        }
    }

    pub(super) async fn run(self) -> Status {
        status_of(match self.task {
            None => serve(self.flags).await,
            Some(Task::Crds) => terrane_operator::crds().map_err(failed).map(|yaml| {
                Console::new(true).line(yaml.trim_end());
                Status::Success
            }),
            Some(Task::Job { secret, directory }) => job(&secret, directory).await,
        })
    }
}

async fn serve(flags: Flags) -> Result<Status, Diagnostic> {
    log(flags.log_level);
    let settings = flags.settings().map_err(|why| Diagnostic::error("Invalid settings", format!("{why}.")))?;
    let shutdown = end_signal()?;
    terrane_operator::run(cluster().await?, settings, Box::pin(shutdown)).await.map_err(failed)?;
    Ok(Status::Success)
}

async fn job(secret: &str, directory: PathBuf) -> Result<Status, Diagnostic> {
    log(LevelFilter::INFO);
    let interrupt = Interrupt::default();
    let shutdown_signal = end_signal()?;
    let stopping = interrupt.clone();
    tokio::spawn(async move {
        shutdown_signal.await;
        tracing::info!("stopping: running operations are cancelled, and their results are saved");
        stopping.stop();
    });
    let cluster = cluster().await?;
    let secret = secret.split_once('/').unwrap_or_default();
    let environment = std::env::vars_os().collect();
    match work(Assignment { cluster, secret, directory: &directory, environment, interrupt }).await.map_err(failed)? {
        Outcome::Converged(changes) => tracing::info!(%changes, "converged"),
        Outcome::Held(plan) => tracing::info!(id = plan.id, changes = %plan.changes, "the plan is held"),
        Outcome::Failed(failure) => {
            tracing::error!(stage = ?failure.stage, error = failure.message, "failed");
            return Ok(Status::Failure);
        }
    }
    Ok(Status::Success)
}

/// The engine's own log is left out at every level, as it passes on what providers print.
fn log(level: LevelFilter) {
    log_json(Targets::new().with_target("terrane_operator", level).with_target(module_path!(), level));
}

async fn cluster() -> Result<Cluster, Diagnostic> {
    // The library's message may quote the kubeconfig.
    let advice = "There is neither a valid kubeconfig, at KUBECONFIG or ~/.kube/config, nor a Pod's service account.";
    Cluster::infer().await.map_err(|_| Diagnostic::error("Cannot find the cluster", advice))
}

fn failed(error: Error) -> Diagnostic {
    Diagnostic::error("The operator cannot go on", format!("It {}.", error.explain()))
}
