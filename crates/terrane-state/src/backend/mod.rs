//! Finds where a workspace's state is kept.
//!
//! A directory remembers the backend that it last used. A block that has since changed, or gone, leads nowhere until
//! `init` has been told what to do with the state, so that no plan is made against the wrong one.

mod backups;
mod migration;
mod record;
mod setup;
mod workspaces;

use std::sync::Arc;

use terrane_hcl::config::Backend as Block;
use terrane_model::Diagnostic;
use terrane_store::{Backend, BackendConfig, DEFAULT_WORKSPACE, Workspaces};

pub(crate) use self::backups::{back_up, encoded, keep_state};
pub use self::migration::Transfer;
use self::record::Record;
pub use self::setup::{BackendChange, BackendSetup};
pub use self::workspaces::WorkspaceAccess;
pub(crate) use self::workspaces::selected_workspace;
use crate::StateContext;

/// What says where a state is kept.
#[derive(Clone)]
pub enum BackendChoice {
    /// The root module's `backend` block, or its lack of one. The directory must not remember another backend.
    Block(Option<Block>),
    /// Settings that hold whatever the directory remembers.
    Config(BackendConfig),
    /// A backend that the caller has opened. A saved plan cannot remember it.
    Open(Arc<dyn Backend>),
}

impl BackendChoice {
    /// The backend that the directory last used, whatever its module says now.
    pub fn last_used(context: &StateContext) -> Result<Self, Diagnostic> {
        Ok(Self::Config(Record::read(context)?.map(|record| record.settings).unwrap_or_default()))
    }

    /// Connects to the backend, and gives the place of the state of `workspace`.
    pub async fn open(&self, context: &StateContext, workspace: &str) -> Result<Arc<dyn Backend>, Diagnostic> {
        self.resolve(context)?.open(context, workspace).await
    }

    pub(crate) fn resolve(&self, context: &StateContext) -> Result<Resolved, Diagnostic> {
        match self {
            Self::Block(block) => Resolved::of(context, block.as_ref()),
            Self::Config(settings) => Ok(Resolved::fixed(settings.clone())),
            Self::Open(backend) => {
                Ok(Resolved { opened: Some(Arc::clone(backend)), ..Resolved::fixed(BackendConfig::default()) })
            }
        }
    }
}

/// The settings in force in a directory.
pub(crate) struct Resolved {
    pub(crate) settings: BackendConfig,
    /// They come from a block that the directory has not used before.
    is_new: bool,
    /// The caller has opened the backend, and the settings say nothing.
    opened: Option<Arc<dyn Backend>>,
}

impl Resolved {
    fn fixed(settings: BackendConfig) -> Self {
        Self { settings, is_new: false, opened: None }
    }

    fn of(context: &StateContext, block: Option<&Block>) -> Result<Self, Diagnostic> {
        match (block.map(settings_of).transpose()?, Record::read(context)?) {
            (None, None) => Ok(Self::fixed(BackendConfig::default())),
            (Some(settings), None) => Ok(Self { is_new: true, ..Self::fixed(settings) }),
            (Some(written), Some(record)) if record.is_of(&written) => Ok(Self::fixed(record.settings)),
            (written, Some(record)) => Err(needs_init(&change(&record.settings, written.as_ref()))),
        }
    }

    pub(crate) async fn open(&self, context: &StateContext, workspace: &str) -> Result<Arc<dyn Backend>, Diagnostic> {
        match &self.opened {
            Some(backend) => Ok(Arc::clone(backend)),
            None => Ok(open(context, &*self.connect(context, workspace).await?, workspace)?.into()),
        }
    }

    /// For a new block this does what `init` would, unless that has something to ask.
    async fn connect(&self, context: &StateContext, workspace: &str) -> Result<Box<dyn Workspaces>, Diagnostic> {
        let states = connect(context, &self.settings).await?;
        if self.is_new {
            let local = connect(context, &BackendConfig::default()).await?;
            if migration::transfers(context, &*local, &*states, workspace).await?.iter().any(|it| it.objects > 0) {
                let kind = self.settings.kind();
                return Err(needs_init(&format!("The {kind} backend is new, and a local state has resources.")));
            }
            workspaces::require_selected(context, &*states, workspace).await?;
            // A backend that cannot be read may be a slip, and correcting that should not count as a change.
            open(context, &*states, workspace)?.read().await?;
            let _may_be_read_only = Record::new(self.settings.clone(), &self.settings).write(context);
        }
        Ok(states)
    }
}

fn settings_of(block: &Block) -> Result<BackendConfig, Diagnostic> {
    BackendConfig::new(&block.kind, block.settings.clone()).map_err(|problem| problem.at(&block.span))
}

/// Says how the backend differs from the one last used.
fn change(old: &BackendConfig, new: Option<&BackendConfig>) -> String {
    match (old.kind(), new.map(BackendConfig::kind)) {
        (old, None) => format!("This directory last used the {old} backend, but there is no backend block now."),
        (old, Some(new)) if old == new => format!("The settings of the {old} backend have changed."),
        (old, Some(new)) => format!("The backend has changed from {old} to {new}."),
    }
}

fn needs_init(why: &str) -> Diagnostic {
    let advice = "Run `terrane init -migrate-state` to copy the state over, or `terrane init -reconfigure` to use the \
                  new place as it is.";
    Diagnostic::error("Backend initialization required, please run \"terrane init\"", format!("{why} {advice}"))
}

async fn connect(context: &StateContext, settings: &BackendConfig) -> Result<Box<dyn Workspaces>, Diagnostic> {
    if context.variable("TF_ENCRYPTION").is_some_and(|settings| !settings.trim().is_empty()) {
        let detail = "TF_ENCRYPTION is set, but terrane would store the state and plans unencrypted.";
        return Err(Diagnostic::error("Unsupported encryption", detail));
    }
    settings.connect(&context.environment).await
}

fn open(context: &StateContext, states: &dyn Workspaces, workspace: &str) -> Result<Box<dyn Backend>, Diagnostic> {
    let plain = workspace.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~$&+:=@".contains(c));
    if !plain || matches!(workspace, "" | "." | "..") {
        let detail = format!("{workspace:?} cannot be part of a URL or a path. Use letters, digits and dashes.");
        return Err(Diagnostic::error("Invalid workspace name", detail));
    }
    if workspace != DEFAULT_WORKSPACE && !states.has_names() {
        let detail = format!("This backend holds one state, so there can be no workspace {workspace:?}.");
        return Err(Diagnostic::error("Workspaces not supported", detail));
    }
    Ok(states.open(workspace, &context.codec))
}

/// Writes a file in `.terraform`, whole or not at all.
fn write_data_file(context: &StateContext, name: &str, bytes: &[u8]) -> Result<(), Diagnostic> {
    let directory = &context.data_directory;
    let path = directory.join(name);
    let write = || {
        let partial = path.with_added_extension(terrane_store::random_id()?);
        std::fs::create_dir_all(directory)?;
        crate::private_file::write(&partial, bytes)?;
        std::fs::rename(&partial, &path)
    };
    write().map_err(|error| Diagnostic::from_error(format!("Failed to write {}", path.display()), &error))
}
