//! The options of the controller for Gardener's `Infrastructure`.

use clap::{ArgAction, Args};
use terrane_operator::infrastructure::InfrastructureSettings;
use terrane_operator::infrastructure::openstack::ProviderVersions;
use terrane_operator::terraformer;
use terrane_run::model::Version;

use super::flags::Executor;

#[derive(Args)]
#[command(next_help_heading = "Infrastructure options")]
pub(super) struct InfrastructureFlags {
    /// Serve only the Infrastructures of this spec.class. One without any has the default
    #[arg(long, value_name = "CLASS", default_value_t = InfrastructureSettings::default().class)]
    infrastructure_class: String,

    /// Where their runs take place
    #[arg(long, default_value = "in-process", value_name = "EXECUTOR")]
    infrastructure_executor: Executor,

    /// How many Infrastructures are worked on at once
    #[arg(long, value_name = "N", default_value_t = InfrastructureSettings::default().concurrency)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    infrastructure_concurrency: u16,

    /// Reconcile at start-up and when an Infrastructure or its Cluster changes, and not when Gardener asks
    #[arg(long)]
    ignore_operation_annotation: bool,

    /// With false, a Job's account mounts no token, and Gardener's webhook must project one
    #[arg(long, value_name = "BOOL", action = ArgAction::Set)]
    #[arg(default_value_t = InfrastructureSettings::default().disable_projected_token_mount)]
    disable_projected_token_mount: bool,

    /// The exact version of terraform-provider-openstack/openstack
    #[arg(long, value_name = "VERSION", default_value_t = ProviderVersions::default().openstack)]
    openstack_provider_version: Version,

    /// The exact version of hashicorp/null
    #[arg(long, value_name = "VERSION", default_value_t = ProviderVersions::default().null)]
    null_provider_version: Version,
}

impl InfrastructureFlags {
    pub(super) fn settings(self) -> InfrastructureSettings {
        let mut settings = InfrastructureSettings::default();
        settings.providers =
            ProviderVersions { openstack: self.openstack_provider_version, null: self.null_provider_version };
        settings.class = self.infrastructure_class;
        settings.concurrency = self.infrastructure_concurrency;
        settings.executor = match self.infrastructure_executor {
            Executor::Job => terraformer::Executor::Job,
            Executor::InProcess => terraformer::Executor::InProcess,
        };
        settings.ignore_operation_annotation = self.ignore_operation_annotation;
        settings.disable_projected_token_mount = self.disable_projected_token_mount;
        settings
    }
}
