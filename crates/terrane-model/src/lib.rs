//! The vocabulary of terrane: addresses, schemas, diagnostics, state, plans and the engine's traits.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! Three traits surround the engine. A [`Program`] is the configuration, a [`Provider`] reads and changes remote
//! objects, and a [`Store`] holds the state.

mod action;
mod address;
mod advice;
mod check;
mod deferral;
mod diagnostic;
mod encoding;
mod encryption;
mod event;
mod labels;
mod listing;
mod manifest;
mod outline;
mod plan;
mod program;
mod provider;
mod provisioner;
mod reading;
mod redactor;
mod reminder;
mod schema;
mod sidecar;
mod source;
mod state;
mod store;
mod version;

pub use action::{Invocation, Trigger, TriggerEvent};
pub use address::{
    AddressError, BlockAddr, DeposedKey, InstanceAddr, InstanceKey, Mode, ModuleInstance, ModulePath, ModuleStep,
    ObjectAddr, ProviderAddr, ProviderInstance, ProviderSource, ResourceAddr, TargetAddr,
};
pub use advice::Advice;
pub use check::{CheckKind, CheckResult, CheckStatus, CheckedObject};
pub use deferral::{DeferralReason, Deferred, Wait, WaitingBlock};
pub use diagnostic::{About, Address, Code, Diagnostic, Diagnostics, Severity};
pub use encoding::SavedValue;
pub use encryption::{EncryptionBlock, EncryptionSettings};
pub use event::{ActionProgress, Event, Identifier, Observer, Operation};
pub use labels::Labels;
pub use listing::listing;
pub use manifest::{hide_secret_metadata, repeats_secret_data};
pub use outline::{
    ActionNode, IgnoreChanges, Lifecycle, ModuleCall, Move, Node, NodeId, NodeKind, Outline, Removal, Repetition,
    ResourceNode, Siblings,
};
pub use plan::{Action, Change, OutputChange, Plan, PlanMode, PlanOptions, Reason, ReplaceOrder, Tally};
pub use program::{Awaited, EvalContext, Evaluator, Instance, InstanceConfig, Phase, Program, ReplaceTrigger, Watched};
pub use provider::{
    ApplyRequest, ApplyResponse, ExistingObject, FunctionError, Functions, ImportBy, Lease, ManagedObject, Object,
    OpenResponse, Parameter, PlanRequest, PlanResponse, Provider, ProviderSchema, Providers, Reply, Schemas, Signature,
};
pub use provisioner::{
    Connection, LocalExec, Provisioner, ProvisionerType, ProvisionerWork, RemoteShell, RemoteWork, Shell, ShellError,
    When,
};
pub use reading::{MAX_STORED, read_at_most};
pub use redactor::{Redactor, SHORTEST_SECRET};
pub use reminder::Reminders;
pub use schema::{Attribute, Block, Description, Nested, Nesting, Schema};
pub use sidecar::{Sidecar, StateOwner};
pub use source::{Position, Source, Span};
pub use state::{Attributes, Output, State, StoredIdentity, StoredObject, UnknownFields};
pub use store::{Interrupted, OperationId, Record, Recovered, Store, StoreError, Stored, StoredBytes};
pub use terrane_value as value;
pub use version::{Constraints, LANGUAGE_VERSION, TERRAFORM_VERSION, Version, VersionError};
