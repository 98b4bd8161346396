//! The options that concern Specs and their clusters.

use clap::Args;
use terrane_run::front::spec::SpecOptions;
use terrane_run::model::Version;

const HEADING: &str = "Options for Specs";

/// What overrules the Spec.
#[derive(Args)]
pub(crate) struct SpecOverrides {
    /// Use this version of a provider, whatever the Spec pins
    #[arg(long, value_name = "NAME=VERSION", value_parser = version_pin, requires = "spec", help_heading = HEADING)]
    provider_version: Vec<(String, Version)>,

    #[command(flatten)]
    cluster: ClusterChoice,
}

impl SpecOverrides {
    pub(crate) fn options(&self) -> SpecOptions {
        let mut options = self.cluster.options();
        options.provider_versions.extend(self.provider_version.iter().cloned());
        options
    }
}

/// A value of `-provider-version` that is not `NAME=VERSION`.
#[derive(Debug, thiserror::Error)]
#[error("write it as aws=6.46.0")]
struct InvalidVersionPin;

fn version_pin(text: &str) -> Result<(String, Version), InvalidVersionPin> {
    let parsed = text.split_once('=').and_then(|(name, version)| Some((name.to_owned(), version.parse().ok()?)));
    parsed.ok_or(InvalidVersionPin)
}

/// Which cluster is meant.
#[derive(Args)]
pub(crate) struct ClusterChoice {
    /// Use this kubeconfig, whatever the Spec and the environment say
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    kubeconfig: Option<String>,

    /// Use this context of the kubeconfig
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    context: Option<String>,
}

impl ClusterChoice {
    pub(crate) fn options(&self) -> SpecOptions {
        let mut options = SpecOptions::default();
        options.kubeconfig = self.kubeconfig.clone();
        options.kube_context = self.context.clone();
        options
    }
}
