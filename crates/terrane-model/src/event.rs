//! What the engine reports while it works.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::value::Value;
use crate::{InstanceAddr, Labels, ObjectAddr, ProviderInstance, ProvisionerType, StoredObject, Trigger};

/// Something that a provider is asked to do to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    /// Read a managed object afresh.
    Refresh,
    /// Find an existing object.
    Import,
    /// Read a data source.
    Read,
    /// Create an object.
    Create,
    /// Change an object in place.
    Update,
    /// Delete an object.
    Delete,
    /// Open an ephemeral resource.
    Open,
    /// Keep an ephemeral resource open.
    Renew,
    /// Close an ephemeral resource.
    Close,
    /// Run an action. Its progress is reported as [`Event::Action`].
    Invoke,
}

/// How far an action has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ActionProgress {
    /// It began.
    Started,
    /// Its provider had something to say.
    Message(String),
    /// It succeeded.
    Complete,
    /// It ended in an error.
    Failed,
}

/// The attribute that progress lines show beside an address, as in `[id=i-123]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identifier {
    /// `id` or `name`.
    pub key: &'static str,
    /// Its value.
    pub value: String,
}

impl Identifier {
    /// The `id` of `object`, or else its `name`, if that is a known string and not a secret.
    pub fn of(object: &Value) -> Option<Self> {
        ["id", "name"].into_iter().find_map(|key| {
            let value = object.get(key).filter(|value| (object.marks() | value.marks()).is_empty())?;
            Some(Self { key, value: value.as_str()?.to_owned() })
        })
    }

    /// The same for an object of a state, without its schema.
    pub fn of_stored(object: &StoredObject) -> Option<Self> {
        Self::of(&object.mark(object.untyped_attributes()?))
    }
}

/// Progress. It never holds a sensitive value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// An operation began.
    Started {
        /// The object worked on.
        object: ObjectAddr,
        /// What is done to it.
        operation: Operation,
        /// The object's id before the operation.
        id: Option<Identifier>,
    },
    /// An operation is still going on. Sent every ten seconds.
    Running {
        /// The object worked on.
        object: ObjectAddr,
        /// What is done to it.
        operation: Operation,
        /// The object's id before the operation.
        id: Option<Identifier>,
        /// The time since the operation began.
        elapsed: Duration,
    },
    /// An operation ended, with its provisioners.
    Finished {
        /// The object worked on.
        object: ObjectAddr,
        /// What was done to it.
        operation: Operation,
        /// The object's id after the operation.
        id: Option<Identifier>,
        /// The time since the operation began.
        elapsed: Duration,
        /// Whether it ended in an error.
        failed: bool,
    },
    /// An action began, went on or ended.
    Action {
        /// The instance of the `action` block.
        action: InstanceAddr,
        /// Absent for `-invoke`.
        trigger: Option<Trigger>,
        /// What happened.
        progress: ActionProgress,
    },
    /// A provider is slow to accept its configuration. Sent every ten seconds.
    Configuring {
        /// The provider.
        provider: ProviderInstance,
        /// The time since the call began.
        elapsed: Duration,
    },
    /// An object that has been applied is not ready yet. Sent when what it lacks changes.
    Waiting {
        /// The object, as its cluster knows it.
        object: String,
        /// What is awaited.
        awaited: String,
    },
    /// How much longer the apply is expected to take. Sent every second while that can be told, and once without a
    /// time when it no longer can, or the apply has ended.
    TimeLeft(Option<Duration>),
    /// A provisioner began.
    ProvisionerStarted {
        /// The instance that it belongs to.
        instance: InstanceAddr,
        /// Its type.
        provisioner: ProvisionerType,
    },
    /// A provisioner printed a line.
    ProvisionerOutput {
        /// The instance that it belongs to.
        instance: InstanceAddr,
        /// Its type.
        provisioner: ProvisionerType,
        /// The line, without its end.
        line: String,
    },
    /// A provisioner ended.
    ProvisionerFinished {
        /// The instance that it belongs to.
        instance: InstanceAddr,
        /// Its type.
        provisioner: ProvisionerType,
        /// Whether it ended in an error.
        failed: bool,
    },
}

/// Receives events, from any task. It must not block for long.
pub trait Observer: Send + Sync {
    /// Takes one event.
    fn event(&self, event: Event);

    /// Learns what the objects of a run are called, before that run's first operation.
    fn use_labels(&self, _labels: Labels) {}
}

impl<F: Fn(Event) + Send + Sync> Observer for F {
    fn event(&self, event: Event) {
        self(event);
    }
}
