//! What a plan leaves to a later round.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{BlockAddr, Change, Diagnostics, InstanceAddr, ObjectAddr, ProviderAddr};

/// What cannot be planned or done before the rest of a plan has been applied.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Deferred {
    /// What cannot be planned yet.
    pub waits: Vec<Wait>,
    /// What has been planned, but must follow something that waits. A later round plans it again. A `Delete` here of an
    /// object that the plan replaces is the second half of that replacement: the old object stays, deposed.
    pub changes: BTreeMap<ObjectAddr, Change>,
    /// The [names](crate::Node::name) of the nodes that the apply does not finish. Those that need them are not listed.
    pub nodes: BTreeSet<String>,
    /// The waiting objects that are to be replaced once one of these blocks has changed, by `replace_triggered_by`.
    pub triggers: BTreeMap<ObjectAddr, BTreeSet<BlockAddr>>,
    /// Why the next round must be in the same run, if it must. A plan that has any of these errors is not to be saved.
    #[serde(skip)]
    pub unless_in_one_run: Diagnostics,
}

impl Deferred {
    /// Whether no further round is needed.
    pub fn is_empty(&self) -> bool {
        self.waits.is_empty()
    }
}

/// One thing that is not known yet, and all that waits for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    /// What kind of thing it is.
    pub reason: DeferralReason,
    /// The words that follow "Waiting for", such as an expression.
    pub awaited: String,
    /// The blocks whose changes may make it known.
    pub needs: Vec<BlockAddr>,
    /// The resources of any mode that wait. Each is listed under one `Wait`.
    pub blocks: Vec<WaitingBlock>,
    /// The root outputs that wait, and keep their stored values.
    pub outputs: Vec<String>,
}

/// A block that waits. Its objects stay as they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitingBlock {
    /// Its address.
    pub addr: BlockAddr,
    /// Its module, with `[*]` after each call that has keys.
    pub module: String,
    /// Whether its own instances have keys.
    pub has_keys: bool,
    /// The instances that wait, if the others do not.
    pub instances: Vec<InstanceAddr>,
    /// The provider configuration that manages it.
    pub provider: ProviderAddr,
    /// It waits only because another block does.
    pub is_indirect: bool,
    /// The program no longer has the block, so its `instances` are to be deleted.
    pub is_gone: bool,
}

impl WaitingBlock {
    /// Its address, with `[*]` for every key.
    pub fn pattern(&self) -> String {
        let dot = if self.module.is_empty() { "" } else { "." };
        format!("{}{dot}{}{}", self.module, self.addr.resource, if self.has_keys { "[*]" } else { "" })
    }
}

/// Why something waits. Each serialises as Terraform's `reason` of a deferred change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeferralReason {
    /// A provider has given no reason.
    Unknown,
    /// A `count`, a `for_each` or an `enabled` is not known.
    InstanceCountUnknown,
    /// Another part of its configuration is not known.
    ResourceConfigUnknown,
    /// The configuration of its provider is not known.
    ProviderConfigUnknown,
    /// Something that it needs does not exist yet.
    AbsentPrereq,
    /// It must follow something that waits.
    DeferredPrereq,
}
