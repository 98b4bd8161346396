//! The outcomes of conditions, validations and `check` blocks.

use serde::{Deserialize, Serialize};

/// The outcome of all the conditions of one declaration. It serialises as in a v4 state's `check_results`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    /// What is declared.
    pub object_kind: CheckKind,
    /// Its address without instance keys, such as `module.a.output.x`.
    pub config_addr: String,
    /// The worst status of its instances.
    pub status: CheckStatus,
    /// Its instances; absent if there are none, or if they are not known.
    pub objects: Option<Vec<CheckedObject>>,
}

/// The outcome of all the conditions of one instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckedObject {
    /// Its address with instance keys.
    pub object_addr: String,
    /// The worst status of its conditions.
    pub status: CheckStatus,
    /// The messages of those that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failure_messages: Vec<String>,
}

/// The kinds of declaration that have conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckKind {
    /// Preconditions and postconditions of a resource.
    Resource,
    /// Preconditions of an output.
    Output,
    /// Assertions of a `check` block.
    Check,
    /// Validations of a variable.
    Var,
}

/// How a condition came out, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    /// True.
    Pass,
    /// Not known yet, or not reached.
    Unknown,
    /// False.
    Fail,
    /// It could not be evaluated.
    Error,
}
