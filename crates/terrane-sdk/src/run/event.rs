//! What a run reports while it works.

use std::time::Duration;

use terrane_model as engine;

/// Something that a provider is asked to do to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Read a managed object afresh.
    Refresh,
    /// Find an existing object.
    Import,
    /// Make a lookup.
    Read,
    /// Create an object.
    Create,
    /// Change an object in place.
    Update,
    /// Delete an object.
    Delete,
    /// Open a module's ephemeral resource.
    Open,
    /// Keep it open.
    Renew,
    /// Close it.
    Close,
}

/// Progress. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// An operation began.
    #[non_exhaustive]
    Started {
        /// The object's address.
        address: String,
        /// What is done to it.
        operation: Operation,
    },
    /// An operation is still going on. Sent every ten seconds.
    #[non_exhaustive]
    Running {
        /// The object's address.
        address: String,
        /// What is done to it.
        operation: Operation,
        /// Since it began.
        elapsed: Duration,
    },
    /// An operation ended.
    #[non_exhaustive]
    Finished {
        /// The object's address.
        address: String,
        /// What was done to it.
        operation: Operation,
        /// Its `id`, or else its `name`, unless that is secret.
        id: Option<String>,
        /// Since it began.
        elapsed: Duration,
        /// Whether it ended in an error.
        failed: bool,
    },
    /// A provider is slow to accept its settings. Sent every ten seconds.
    #[non_exhaustive]
    Configuring {
        /// The provider's address.
        provider: String,
        /// Since it was asked.
        elapsed: Duration,
    },
    /// A Kubernetes object that has been applied is not ready yet. Sent when what it lacks changes.
    #[non_exhaustive]
    Waiting {
        /// The object, such as `Deployment shop/web`.
        object: String,
        /// What is awaited.
        awaited: String,
    },
    /// A module's `local-exec` provisioner printed a line.
    #[non_exhaustive]
    Printed {
        /// The address of its resource.
        address: String,
        /// The line, without its end.
        line: String,
    },
}

impl Operation {
    /// A program has no actions.
    fn of(operation: engine::Operation) -> Option<Self> {
        Some(match operation {
            engine::Operation::Refresh => Self::Refresh,
            engine::Operation::Import => Self::Import,
            engine::Operation::Read => Self::Read,
            engine::Operation::Create => Self::Create,
            engine::Operation::Update => Self::Update,
            engine::Operation::Delete => Self::Delete,
            engine::Operation::Open => Self::Open,
            engine::Operation::Renew => Self::Renew,
            engine::Operation::Close => Self::Close,
            engine::Operation::Invoke => return None,
        })
    }
}

impl Event {
    /// A provisioner's beginning and end are within those of its operation, and are left out.
    pub(super) fn of(event: engine::Event) -> Option<Self> {
        Some(match event {
            engine::Event::Started { object, operation, .. } => {
                Self::Started { address: object.to_string(), operation: Operation::of(operation)? }
            }
            engine::Event::Running { object, operation, elapsed, .. } => {
                Self::Running { address: object.to_string(), operation: Operation::of(operation)?, elapsed }
            }
            engine::Event::Finished { object, operation, id, elapsed, failed } => {
                let address = object.to_string();
                let id = id.map(|id| id.value);
                Self::Finished { address, operation: Operation::of(operation)?, id, elapsed, failed }
            }
            engine::Event::Configuring { provider, elapsed } => {
                Self::Configuring { provider: provider.to_string(), elapsed }
            }
            engine::Event::Waiting { object, awaited } => Self::Waiting { object, awaited },
            engine::Event::ProvisionerOutput { instance, line, .. } => {
                Self::Printed { address: instance.to_string(), line }
            }
            engine::Event::Action { .. }
            | engine::Event::TimeLeft(_)
            | engine::Event::ProvisionerStarted { .. }
            | engine::Event::ProvisionerFinished { .. } => return None,
        })
    }
}
