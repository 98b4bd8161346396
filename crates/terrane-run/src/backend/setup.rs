//! The backend's part of `init`.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use terrane_hcl::config::Backend as Block;
use terrane_model::value::Value;
use terrane_model::{Diagnostic, Diagnostics, Source, State};
use terrane_store::{BackendConfig, DEFAULT_WORKSPACE, Local, Workspaces};

use super::migration::{self, Transfer};
use super::record::Record;
use super::{change, connect, open, settings_of, workspaces};
use crate::{Context, Locking, Project, Runner};

/// What to do if the backend is not the one that the directory last used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BackendChange {
    /// Stop with an error.
    #[default]
    Refuse,
    /// Forget the old backend.
    Reconfigure,
    /// Offer to copy its states.
    Migrate,
}

/// A backend that has been reached. Nothing changes before [`BackendSetup::finish`].
pub struct BackendSetup<'a> {
    context: &'a Context,
    workspace: String,
    /// Absent if there is no block.
    record: Option<Record>,
    new: Box<dyn Workspaces>,
    old: Option<Box<dyn Workspaces>>,
    /// The old states are those of a module without a block.
    from_plain_files: bool,
    transfers: Vec<Transfer>,
    warnings: Diagnostics,
}

impl Runner {
    /// Reaches the project's backend. `overrides` are the values of `-backend-config`: files, and `NAME=VALUE`.
    pub async fn set_up_backend(
        &self,
        project: &Project,
        overrides: &[String],
        on_change: BackendChange,
    ) -> Result<BackendSetup<'_>, Diagnostics> {
        let (context, mut warnings) = (self.context(), Diagnostics::new());
        let last = if on_change == BackendChange::Reconfigure { None } else { Record::read(context)? };
        let record = match project.backend_block()? {
            Some(block) => {
                let written = settings_of(&block)?;
                let settings = match &last {
                    Some(last) if overrides.is_empty() && last.is_of(&written) => last.settings.clone(),
                    _ => overridden(context, block, &written, overrides)?,
                };
                Some(Record::new(settings, &written))
            }
            None if overrides.is_empty() => None,
            None => {
                let detail = "-backend-config has no effect, as the module has no backend block. The state is local.";
                warnings.push(Diagnostic::warning("Missing backend configuration", detail));
                None
            }
        };

        let (last, next) = (last.map(|it| it.settings), record.as_ref().map(|it| &it.settings));
        let has_changed = last.as_ref() != next;
        if let Some(last) = last.as_ref().filter(|_| has_changed && on_change == BackendChange::Refuse) {
            let advice = "Add -migrate-state to copy the state over, or -reconfigure to use the new place as it is.";
            let detail = format!("{} {advice}", change(last, next));
            return Err(Diagnostic::error("Backend configuration changed", detail).into());
        }
        let new = connect(context, &next.cloned().unwrap_or_default()).await?;
        open(&*new, DEFAULT_WORKSPACE)?.read().await.map_err(Diagnostic::from)?;
        let (workspace, from_plain_files) = (project.workspace().to_owned(), last.is_none());
        let (mut old, mut transfers) = (None, Vec::new());
        if has_changed {
            let old = old.insert(connect(context, &last.unwrap_or_default()).await?);
            transfers = migration::transfers(&**old, &*new, &workspace).await?;
        }
        Ok(BackendSetup { context, workspace, record, new, old, from_plain_files, transfers, warnings })
    }
}

impl BackendSetup<'_> {
    /// The states that could be copied to the backend.
    pub fn transfers(&self) -> &[Transfer] {
        &self.transfers
    }

    /// Copies the states if `copy` says so, and makes the directory use the backend. Returns the warnings.
    pub async fn finish(self, project: &mut Project, copy: bool, locking: Locking) -> Result<Diagnostics, Diagnostic> {
        let Self { context, mut workspace, record, new, old, from_plain_files, transfers, warnings } = self;
        let copied = if copy { &*transfers } else { &[] };
        if let Some(old) = &old {
            for transfer in copied {
                transfer.carry_out(context, (&**old, &*new), locking).await?;
            }
        }
        record.as_ref().map_or_else(|| Record::clear(context), |record| record.write(context))?;
        for transfer in copied.iter().filter(|_| from_plain_files) {
            retire(context, &transfer.from)?;
        }
        if copied.iter().any(|transfer| transfer.from == workspace && transfer.to != workspace) {
            workspace = DEFAULT_WORKSPACE.into();
            workspaces::remember(context, &workspace)?;
        }
        if record.is_some() && workspaces::is_first_by_variable(context, &*new, &workspace).await? {
            // Another job's `init` may have made it just now.
            workspaces::begin(context, &*new, &workspace, State::default(), locking).await?;
        } else if record.is_some() {
            workspaces::require_selected(&*new, &workspace).await?;
        }
        project.workspace = workspace;
        Ok(warnings)
    }
}

/// Turns a local state into its own backup, so that it is not offered for migration again once it is stale.
fn retire(context: &Context, workspace: &str) -> Result<(), Diagnostic> {
    let state = Local::workspace(&context.directory, workspace, None, None).path().to_owned();
    for (from, to) in [("", "backup"), ("journal", "backup.journal")] {
        let (from, to) = (state.with_added_extension(from), state.with_added_extension(to));
        if from.exists() {
            // Only the owner of a file that another tool has made can keep others from it.
            let _ = std::fs::set_permissions(&from, Permissions::from_mode(0o600));
            std::fs::rename(&from, to)
                .map_err(|error| Diagnostic::from_error(format!("Failed to put {} aside", from.display()), &error))?;
        }
    }
    Ok(())
}

fn overridden(
    context: &Context,
    mut block: Block,
    written: &BackendConfig,
    overrides: &[String],
) -> Result<BackendConfig, Diagnostics> {
    // An empty one counts as an override, and so drops those of an earlier `init`.
    for argument in overrides.iter().filter(|argument| !argument.is_empty()) {
        block.settings.extend(match argument.split_once('=') {
            Some((name, text)) if written.is_structured(name.trim()) => {
                let value = terrane_hcl::evaluate_expression(text, context.files()).map_err(|problems| {
                    // It may hold credentials.
                    let detail = format!("The value of -backend-config={}=... is not a valid expression.", name.trim());
                    problems.map(|problem| Diagnostic::error(problem.summary, &detail))
                })?;
                BTreeMap::from([(name.trim().into(), value)])
            }
            Some((name, text)) => BTreeMap::from([(name.trim().into(), Value::string(text))]),
            None => {
                let text = context
                    .files()
                    .read(argument.as_ref())
                    .and_then(|bytes| std::io::read_to_string(&bytes[..]))
                    .map_err(|error| {
                        Diagnostic::error("Failed to read file", format!("-backend-config={argument}: {error}."))
                    })?;
                Block::settings_in(&Source::new(argument, text).to_confidential())?
            }
        });
    }
    Ok(BackendConfig::new(&block.kind, block.settings)?)
}
