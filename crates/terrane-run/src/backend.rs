//! Finds where a workspace's state is kept.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use terrane_model::value::{Type, Value};
use terrane_model::{Diagnostic, Diagnostics};
use terrane_store::{Backend, DEFAULT_WORKSPACE, Local};

use crate::Context;

/// The settings of a `backend` block, checked.
#[derive(Default)]
pub(crate) struct BackendSettings {
    path: Option<PathBuf>,
    workspace_dir: Option<PathBuf>,
}

impl BackendSettings {
    pub(crate) fn new(kind: &str, settings: BTreeMap<String, Value>) -> Result<Self, Diagnostics> {
        if kind != "local" {
            let detail = format!("terrane does not support the {kind:?} backend. It has only \"local\".");
            return Err(Diagnostic::error("Unsupported backend type", detail).into());
        }
        let (mut local, mut problems) = (Self::default(), Diagnostics::new());
        for (name, value) in settings {
            let path = value.convert(&Type::String).map(|text| text.as_str().map(PathBuf::from));
            match (name.as_str(), path) {
                ("path", Ok(path)) => local.path = path,
                ("workspace_dir", Ok(path)) => local.workspace_dir = path,
                _ => {
                    let detail =
                        format!("The local backend takes the strings \"path\" and \"workspace_dir\". Check {name:?}.");
                    problems.push(Diagnostic::error("Invalid backend configuration", detail));
                }
            }
        }
        problems.into_result().map(|_| local)
    }

    pub(crate) async fn open(&self, context: &Context, workspace: &str) -> Result<Box<dyn Backend>, Diagnostics> {
        check_workspace_name(workspace)?;
        Ok(Box::new(Local::workspace(
            &context.directory,
            workspace,
            self.path.as_deref(),
            self.workspace_dir.as_deref(),
        )))
    }
}

/// The workspace that `TF_WORKSPACE` names, or else the one last selected in this directory.
pub(crate) fn selected_workspace(context: &Context) -> Result<String, Diagnostic> {
    if let Some(name) = context.variable("TF_WORKSPACE") {
        return Ok(name.to_owned());
    }
    match std::fs::read_to_string(context.data_directory().join("environment")) {
        Ok(name) if !name.trim().is_empty() => Ok(name.trim().to_owned()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Diagnostic::from_error("Error selecting workspace", &error))
        }
        _ => Ok(DEFAULT_WORKSPACE.to_owned()),
    }
}

fn check_workspace_name(name: &str) -> Result<(), Diagnostic> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~$&+:=@".contains(c));
    if plain && !matches!(name, "" | "." | "..") {
        return Ok(());
    }
    Err(Diagnostic::error(
        "Invalid workspace name",
        format!("{name:?} cannot be part of a URL or a path. Use letters, digits and dashes."),
    ))
}
