//! The controller for Gardener's `Infrastructure` objects of the type `openstack`.

mod api;
mod controller;
pub mod openstack;
mod operation;
mod problem;
mod record;
mod schedule;

pub use self::api::{
    Cluster, ClusterSpec, Infrastructure, InfrastructureSpec, InfrastructureStatus, LastOperation, OperationKind,
    OperationState,
};
pub use self::controller::InfrastructureSettings;
pub(crate) use self::controller::control;
pub use self::problem::{ErrorCode, Problem};
