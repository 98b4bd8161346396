//! What an apply would do.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::value::{Path, Value};
use crate::{
    CheckResult, Deferred, ImportBy, InstanceAddr, Invocation, Mode, ObjectAddr, ProviderInstance, State, TargetAddr,
    encoding,
};

/// What a plan aims at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanMode {
    /// Make the objects match the program.
    #[default]
    Normal,
    /// Make the state match the objects, and change none of them.
    RefreshOnly,
    /// Delete every object.
    Destroy,
}

/// What the user asks of a plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanOptions {
    /// What it aims at.
    pub mode: PlanMode,
    /// Trust the state instead of reading the objects.
    pub skip_refresh: bool,
    /// Read only the objects that would change if none were read, and what they need.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub minimal_refresh: bool,
    /// Replace these instances even if nothing requires it.
    pub replace: Vec<InstanceAddr>,
    /// If not empty, plan only these and what they need.
    pub targets: Vec<TargetAddr>,
    /// Leave out these and what needs them.
    pub excludes: Vec<TargetAddr>,
    /// The instances to adopt, with their ids, whatever the program says. See [`PlanOptions::import`].
    pub imports: Option<BTreeMap<InstanceAddr, String>>,
    /// The action to run, or one instance of it. See [`PlanOptions::invoke`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invoke: Option<TargetAddr>,
    /// With [`PlanMode::RefreshOnly`]: make a whole plan, and keep only what it has read, as `tofu refresh` does. A
    /// block that has not been applied yet then has its planned values. Such a plan is never saved.
    #[serde(skip)]
    pub plan_first: bool,
    /// The plan may be only the first round: what cannot be planned yet is then [`Plan::deferred`], and no error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_deferral: bool,
}

impl PlanOptions {
    /// Adopts existing objects and refreshes the others. No configuration is checked, and no address changes.
    pub fn import(imports: BTreeMap<InstanceAddr, String>) -> Self {
        Self { mode: PlanMode::RefreshOnly, imports: Some(imports), ..Self::default() }
    }

    /// Adopts one existing object, and looks at no other.
    pub fn import_one(addr: InstanceAddr, id: String) -> Self {
        Self { skip_refresh: true, targets: vec![addr.clone().into()], ..Self::import([(addr, id)].into()) }
    }

    /// Runs an action, after refreshing what it refers to. No object is changed.
    pub fn invoke(action: TargetAddr) -> Self {
        Self { mode: PlanMode::RefreshOnly, targets: vec![action.clone()], invoke: Some(action), ..Self::default() }
    }

    /// Whether part of the program is left out.
    pub fn is_partial(&self) -> bool {
        !self.targets.is_empty() || !self.excludes.is_empty()
    }
}

/// The changes that would bring the objects in line with a program. It holds no ephemeral or write-only value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// What was asked for.
    pub options: PlanOptions,
    /// When it was made, in whole seconds.
    pub time: SystemTime,
    /// The state to start from: moved, refreshed, with imports and data sources read. It has the lineage and serial
    /// of the stored state.
    pub prior: State,
    /// A digest of the results and the creates that the journal held; empty if there were none. With the lineage and
    /// the serial, it tells whether the plan is stale.
    pub journal_digest: String,
    /// Every managed object, unchanged ones too, and each data source that is read during apply.
    pub changes: BTreeMap<ObjectAddr, Change>,
    /// What is left to a later round. None of it is among the changes.
    #[serde(default, skip_serializing_if = "Deferred::is_empty")]
    pub deferred: Deferred,
    /// The actions to run. Those of one resource instance are in the order in which they run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub invocations: Vec<Invocation>,
    /// The text of each block that was written from an imported object.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub generated_config: BTreeMap<InstanceAddr, String>,
    /// What happened outside terrane: `Update` or `Delete`, or `NoOp` for an object that only moved.
    pub drift: BTreeMap<ObjectAddr, Change>,
    /// How many of its objects [`PlanOptions::minimal_refresh`] has taken from the state, without reading them.
    #[serde(default)]
    pub unread: usize,
    /// Every root output, unchanged ones too.
    pub outputs: BTreeMap<String, OutputChange>,
    /// The objects that are only observed, as the plan read them, so that its apply sees the same. A saved plan has no
    /// place for them, and its apply reads them again.
    #[serde(skip)]
    pub observed: BTreeMap<InstanceAddr, Value>,
    /// How conditions came out while planning.
    pub checks: Vec<CheckResult>,
    /// Planning failed, so this is only a part, to be looked at and never applied.
    pub errored: bool,
}

impl Plan {
    /// Whether applying it would change objects, their addresses or outputs, or run an action; for a refresh, the state.
    pub fn has_changes(&self) -> bool {
        self.outputs.values().any(|output| output.action != Action::NoOp)
            || self.changes.values().any(Change::is_notable)
            || !self.invocations.is_empty()
            || !self.deferred.is_empty()
            || self.options.mode == PlanMode::RefreshOnly && !self.drift.is_empty()
    }

    /// Whether the apply deletes the object at `addr`, and does not leave that to a later round.
    pub fn deletes(&self, addr: &ObjectAddr) -> bool {
        self.changes.get(addr).is_some_and(|change| change.action.deletes())
            && !self.deferred.changes.contains_key(addr)
    }

    /// Counts the changes to managed objects, and the actions.
    pub fn tally(&self) -> Tally {
        let mut tally = Tally { invoke: self.invocations.len(), ..Tally::default() };
        for (addr, change) in self.changes.iter().filter(|(addr, _)| addr.instance.resource.mode == Mode::Managed) {
            tally.import += usize::from(change.import.is_some());
            tally.add += usize::from(change.action.creates());
            tally.change += usize::from(change.action == Action::Update);
            tally.destroy += usize::from(self.deletes(addr));
            tally.forget += usize::from(matches!(change.action, Action::Forget | Action::ForgetThenCreate));
        }
        tally
    }
}

/// How many objects a plan touches. A replacement adds one and destroys one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Adopted.
    pub import: usize,
    /// Created.
    pub add: usize,
    /// Updated in place.
    pub change: usize,
    /// Deleted.
    pub destroy: usize,
    /// Removed from the state and left in place.
    pub forget: usize,
    /// How many times an action is run.
    pub invoke: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, Self { import, add, change, destroy, forget, invoke }: Self) {
        self.import += import;
        self.add += add;
        self.change += change;
        self.destroy += destroy;
        self.forget += forget;
        self.invoke += invoke;
    }
}

/// What happens to one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// What is done.
    pub action: Action,
    /// Why, where the difference does not show it.
    pub reason: Option<Reason>,
    /// The provider instance that does it.
    pub provider: ProviderInstance,
    /// The object now, with all its sensitive marks; null if there is none.
    #[serde(with = "encoding::value")]
    pub before: Value,
    /// The object afterwards, with unknowns and all its sensitive marks; null if there will be none.
    #[serde(with = "encoding::value")]
    pub after: Value,
    /// The provider's notes for the apply.
    #[serde(with = "encoding::bytes")]
    pub private: Vec<u8>,
    /// The attributes that force a replacement.
    pub replace_paths: Vec<Path>,
    /// Where the object was, if it has moved.
    pub moved_from: Option<InstanceAddr>,
    /// The id or the identity by which the object is adopted.
    #[serde(alias = "import_id")]
    pub import: Option<ImportBy>,
    /// The object's resource identity now.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "encoding::optional_value")]
    pub before_identity: Option<Value>,
    /// Its identity afterwards, as far as the provider knows it.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "encoding::optional_value")]
    pub after_identity: Option<Value>,
    /// Nobody asked for that import: the object was found where one was to be created.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub already_existed: bool,
    /// See [`InstanceConfig::has_unknown_blocks`](crate::InstanceConfig::has_unknown_blocks).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unknown_blocks: bool,
}

impl Change {
    /// A change with nothing to add to its action.
    pub fn new(action: Action, provider: ProviderInstance, before: Value, after: Value) -> Self {
        Self {
            action,
            reason: None,
            provider,
            before,
            after,
            private: Vec::new(),
            replace_paths: Vec::new(),
            moved_from: None,
            import: None,
            before_identity: None,
            after_identity: None,
            already_existed: false,
            has_unknown_blocks: false,
        }
    }

    /// Whether a user would want to see it: it does something, moves or imports.
    pub fn is_notable(&self) -> bool {
        self.action != Action::NoOp || self.moved_from.is_some() || self.import.is_some()
    }
}

/// What is done to an object or an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Nothing.
    NoOp,
    /// It is created.
    Create,
    /// A data source is read during apply.
    Read,
    /// It is changed in place.
    Update,
    /// It is deleted, and another is created.
    Replace(ReplaceOrder),
    /// It is deleted.
    Delete,
    /// It leaves the state, and goes on existing.
    Forget,
    /// It goes on existing, and another is created and takes its place in the state.
    ForgetThenCreate,
}

impl Action {
    /// Whether a new object is made.
    pub fn creates(self) -> bool {
        self == Self::Create || self.replaces()
    }

    /// Whether the old object is deleted.
    pub fn deletes(self) -> bool {
        matches!(self, Self::Delete | Self::Replace(_))
    }

    /// Whether a new object takes the place of an old one, whatever becomes of that.
    pub fn replaces(self) -> bool {
        matches!(self, Self::Replace(_) | Self::ForgetThenCreate)
    }
}

/// Which half of a replacement comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplaceOrder {
    /// The old object is deleted first.
    DeleteFirst,
    /// The new object is created first.
    CreateFirst,
}

/// Why an action was chosen. Each serialises as OpenTofu's `action_reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// An earlier create did not finish.
    ReplaceBecauseTainted,
    /// The user asked for it.
    ReplaceByRequest,
    /// `replace_triggered_by` fired.
    ReplaceByTriggers,
    /// An attribute cannot change in place.
    ReplaceBecauseCannotUpdate,
    /// Its block is gone.
    DeleteBecauseNoResourceConfig,
    /// Its block now has another kind of keys.
    DeleteBecauseWrongRepetition,
    /// Its index is past `count`.
    DeleteBecauseCountIndex,
    /// Its key has left `for_each`.
    DeleteBecauseEachKey,
    /// Its block is not `enabled`.
    DeleteBecauseEnabledFalse,
    /// Its module instance is gone.
    DeleteBecauseNoModule,
    /// It was moved to an address that nothing declares.
    DeleteBecauseNoMoveTarget,
    /// Its block has `destroy = false`.
    ForgotBecauseLifecycleDestroyInConfig,
    /// Its block had `destroy = false` when it was last applied.
    ForgotBecauseLifecycleDestroyInState,
    /// Its configuration is not known yet.
    ReadBecauseConfigUnknown,
    /// Something that it depends on is to change.
    ReadBecauseDependencyPending,
    /// It is inside a `check` block.
    ReadBecauseCheckNested,
}

/// What happens to a root output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputChange {
    /// `NoOp`, `Create`, `Update` or `Delete`.
    pub action: Action,
    /// Null if there is none. Both values are marked as a whole if either side is sensitive.
    #[serde(with = "encoding::value")]
    pub before: Value,
    /// Null if there will be none. It may hold unknowns.
    #[serde(with = "encoding::value")]
    pub after: Value,
}
