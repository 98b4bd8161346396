//! Where a Configuration stands, in the words that KubeVela and its users know.

use std::fmt;

use super::ledger::Moment;
use crate::Error;
use crate::api::Awaited;

/// The values of `status.apply.state` and `status.destroy.state`. Each is shown by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "the names are what users see")]
pub(super) enum State {
    ConfigurationSpecNotValid,
    Authorizing,
    ProviderNotReady,
    InvalidGitCredentialsSecretReference,
    InvalidTerraformCredentialsSecretReference,
    InvalidTerraformRCConfigMapReference,
    InvalidTerraformCredentialsHelperConfigMapReference,
    InvalidVariablesFrom,
    InvalidExtraResources,
    StateConflict,
    StateMissing,
    Suspended,
    WaitingForDependency,
    WaitingForExtraResources,
    WaitingForApproval,
    ProvisioningAndChecking,
    ConfigurationReloading,
    Available,
    GeneratingTerraformOutputs,
    TerraformInitError,
    ApplyFailed,
    InvalidRegion,
    Destroying,
    DestroyFailed,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl State {
    /// Whether nothing is wrong.
    pub(super) fn is_routine(self) -> bool {
        use State::*;
        let is_waiting =
            matches!(self, Suspended | WaitingForDependency | WaitingForExtraResources | WaitingForApproval);
        is_waiting || matches!(self, ProvisioningAndChecking | ConfigurationReloading | Available | Destroying)
    }

    /// This state with a message. It lasts until an object that the pass has read changes.
    pub(super) fn because(self, message: impl Into<String>) -> Standing {
        Standing { state: self, message: message.into(), wake: None, stalled: false, awaited: Vec::new() }
    }
}

pub(super) const PROVISIONING: &str = "Cloud resources are being provisioned and provisioning status is checking...";
pub(super) const SOURCE_CHANGED: &str = "Configuration's HCL has changed, and starts reloading";
pub(super) const VARIABLE_CHANGED: &str = "Configuration's variable has changed, and starts reloading";
pub(super) const AVAILABLE: &str = "Cloud resources are deployed and ready to use";
pub(super) const DESTROYING: &str = "Cloud resources is being destroyed...";

/// The result of a pass: what the status is to show, and when to reconcile again.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Standing {
    pub(super) state: State,
    pub(super) message: String,
    /// When to look again, even if nothing changes.
    pub(super) wake: Option<Moment>,
    /// A run has failed, and will not be repeated.
    pub(super) stalled: bool,
    /// The Configurations that it waits for.
    pub(super) awaited: Vec<Awaited>,
}

impl Standing {
    /// Has the Configuration reconciled again at `wake`, even if nothing changes.
    pub(super) fn until(self, wake: impl Into<Option<Moment>>) -> Self {
        Self { wake: wake.into(), ..self }
    }
}

/// Why a pass goes no further.
pub(super) enum Halt {
    /// The user must change something, or something must be awaited. This is shown in the status, and is no error.
    At(Standing),
    /// A request failed, and the pass is repeated after a pause.
    Failed(Error),
}

impl From<Standing> for Halt {
    fn from(standing: Standing) -> Self {
        Self::At(standing)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Halts with the state `ConfigurationSpecNotValid`.
pub(super) fn invalid(message: impl fmt::Display) -> Halt {
    State::ConfigurationSpecNotValid.because(message.to_string()).into()
}
