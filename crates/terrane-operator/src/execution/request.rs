//! What a run is asked to do. The same request is carried out in the operator's process or in a Job's.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use super::{RescuePlace, StateLocation};
use crate::infrastructure::openstack::Lookup;
use crate::packed::Packed;

/// The start of the name of a root variable in the environment.
pub(crate) const TF_VAR: &str = "TF_VAR_";

/// One plan and apply. It holds credentials, and so has no `Debug`.
///
/// Digests of its JSON are stored, so a field that is added must be left out of the JSON while it has its default.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRequest {
    /// What says which objects should exist.
    pub source: Source,
    /// Where they are recorded.
    pub state: StateLocation,
    /// Whether they are to exist.
    pub goal: Goal,
    /// Values for root variables, which must be declared. They win over `TF_VAR_*` and the module's own files.
    pub variables: BTreeMap<String, serde_json::Value>,
    /// The root variables that are sensitive whether or not they are declared so.
    pub sensitive_variables: BTreeSet<String>,
    /// The variables of the engine and its providers.
    pub environment: BTreeMap<String, EnvValue>,
    /// Files in the home directory while the source, modules and providers are fetched, and no longer.
    pub home: BTreeMap<String, File>,
    /// When the plan is shown instead of applied.
    pub gate: Gate,
    /// What an earlier run fetched, as far as this one is to fetch the same.
    pub pins: Option<Pins>,
    /// Finds the objects of interrupted creates, so that they are imported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery: Option<RecoveryHook>,
    /// The most objects that are worked on at once, instead of the engine's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<NonZeroUsize>,
    /// The root variables whose `TF_VAR_*` in `environment` wins over the module's own files.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub offered: BTreeMap<String, Form>,
    /// Entries of `environment` as they were when the objects were applied, and lost to the module's files. See
    /// [`Hold::ChangedValues`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier_environment: BTreeMap<String, String>,
    /// Where results are kept that the backend does not take. What is there is stored before anything is planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rescue: Option<RescuePlace>,
    /// Whether a Spec's Kubernetes objects take fields from other field managers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force_conflicts: bool,
    /// Whether a Spec's state may leave the objects that it has in another cluster, and go on in this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub move_cluster: bool,
    /// Whether it also waits for the Kubernetes objects that it leaves unchanged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_unchanged: bool,
}

impl Packed for RunRequest {
    const FORMAT: &str = "terrane run request";
    const VERSION: u8 = 2;
}

impl RunRequest {
    /// A run with no variables, whose plan is applied at once.
    pub fn new(source: Source, state: StateLocation, goal: Goal) -> Self {
        Self {
            source,
            state,
            goal,
            variables: BTreeMap::new(),
            sensitive_variables: BTreeSet::new(),
            environment: BTreeMap::new(),
            home: BTreeMap::new(),
            gate: Gate::default(),
            pins: None,
            recovery: None,
            parallelism: None,
            rescue: None,
            force_conflicts: false,
            move_cluster: false,
            awaits_unchanged: false,
            offered: BTreeMap::new(),
            earlier_environment: BTreeMap::new(),
        }
    }

    /// The variables whose values are at hand.
    pub(crate) fn known_environment(&self) -> impl Iterator<Item = (&str, &str)> {
        self.environment.iter().filter_map(|(name, value)| Some((name.as_str(), value.text()?)))
    }
}

/// What the text of a variable stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Form {
    /// Whatever Terraform makes of a `TF_VAR_*`.
    Text,
    /// A string.
    String,
    /// The value that it is the JSON of.
    Json,
}

/// A module or a Spec.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Source {
    /// A tree of files.
    Files {
        /// By their relative paths.
        files: BTreeMap<String, File>,
        /// The root module's directory; empty for the top.
        path: String,
    },
    /// A Git repository.
    Git {
        /// Anything that Git can clone.
        url: String,
        /// What to check out, instead of the default branch.
        reference: Option<GitReference>,
        /// The root module's directory; empty for the top.
        path: String,
    },
    /// The text of a Kusion Spec.
    Spec(String),
}

impl Source {
    /// A module of text files, each given with its name.
    pub fn module<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let files = files.into_iter().map(|(name, text)| (name.into(), File::new(text))).collect();
        Self::Files { files, path: String::new() }
    }
}

/// A point in a repository's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GitReference {
    /// The tip of a branch.
    Branch(String),
    /// A tag.
    Tag(String),
    /// A commit, by all or the start of its hash.
    Commit(String),
}

impl GitReference {
    /// Its name in a clone, where a tag cannot be taken for a branch.
    pub(crate) fn in_clone(&self) -> String {
        match self {
            Self::Branch(name) => format!("refs/remotes/origin/{name}"),
            Self::Tag(name) => format!("refs/tags/{name}"),
            Self::Commit(hash) => hash.clone(),
        }
    }
}

/// The content of a file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub(crate) content: ByteString,
    pub(crate) executable: bool,
}

impl File {
    /// One that cannot be run.
    pub fn new(content: impl Into<Vec<u8>>) -> Self {
        Self { content: ByteString(content.into()), executable: false }
    }
}

/// One of the [`Recovery`](terrane_run::Recovery) hooks that are built in, and so can be had inside a Job too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum RecoveryHook {
    /// For the module of a shoot's network.
    OpenStack(Box<Lookup>),
}

/// What a run aims at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Goal {
    /// The objects match the source.
    Apply,
    /// No object is left.
    Destroy,
}

/// The value of an environment variable.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum EnvValue {
    /// A text that may be shown.
    Text(String),
    /// A text that is taken out of every message.
    Secret(String),
    /// An entry of a Secret in the run's namespace, which a Job gets by `secretKeyRef`. It too is never shown.
    SecretKey {
        /// The Secret's name.
        name: String,
        /// The entry's key.
        key: String,
    },
}

impl EnvValue {
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Secret(text) => Some(text),
            Self::SecretKey { .. } => None,
        }
    }
}

/// Keeps a plan that has changes from being applied until someone has approved it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gate {
    /// The cases in which a plan is held.
    pub holds: BTreeSet<Hold>,
    /// The id of a plan that is applied all the same.
    pub approved: Option<String>,
    /// A secret that goes into each plan's id, so that no value can be guessed from an id. If it stands for the
    /// request's inputs, an approval holds for those alone.
    pub seal: String,
}

/// A reason to hold a plan. The first that applies is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Hold {
    /// There is no state, although there should be. A destroy fails instead.
    StateMissing,
    /// An earlier run was killed during a create, so that the object may exist.
    InterruptedCreate,
    /// Every plan is held.
    Always,
    /// The request's earlier environment gives a variable another value.
    ChangedValues,
    /// The request's pins do not say which commit or remote modules were applied.
    UnknownSource,
}

/// What a run fetched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pins {
    /// The commit, for a Git source.
    pub revision: Option<String>,
    /// The dependency lock file. An entry is used again unless the module's constraints or own lock file overrule it.
    pub lock_file: Option<String>,
    /// The operating system and architecture that its checksums are of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    /// The versions of the providers that were installed, by their sources.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub providers: BTreeMap<String, String>,
    /// The versions, commits and checksums of remote modules, if those are on record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modules: Option<BTreeMap<String, String>>,
}

impl Pins {
    /// Whether a run that was given these pins has `fetched` a commit or remote modules of which they have no record.
    pub(super) fn leave_open(&self, fetched: &Self) -> bool {
        let has_modules = fetched.modules.as_ref().is_some_and(|modules| !modules.is_empty());
        self.modules.is_none() && (has_modules || fetched.revision != self.revision)
    }
}
