//! The options that several commands share, beyond those that SDK programs have too.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
pub(crate) use terrane_cli::options::{JsonOptions, LockOptions, RunOptions, ShowSensitive, Switch, Variables};
use terrane_run::front::module::{ModuleInput, ModuleInputAt};
use terrane_run::front::spec::SpecInput;
use terrane_run::ids::parse_address;
use terrane_run::model::TargetAddr;
use terrane_run::model::{Diagnostic, Diagnostics, MAX_STORED, Source, read_at_most};
use terrane_run::state::StateAccess;
use terrane_run::{Context, Input, Runner};

use crate::spec_options::SpecOverrides;

/// What says which objects should exist.
#[derive(Args)]
pub(crate) struct InputOptions {
    #[command(flatten)]
    pub(crate) variables: Variables,

    /// Use this Kusion Spec instead of the module; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["var", "var-file"])]
    pub(crate) spec: Option<PathBuf>,

    #[command(flatten)]
    overrides: SpecOverrides,
}

impl InputOptions {
    pub(crate) fn read(&self, context: &Context) -> Result<Box<dyn Input>, Diagnostic> {
        let Some(path) = &self.spec else { return Ok(Box::new(ModuleInput(self.variables.0.clone()))) };
        let text = read_file_or_input(context, path, "Failed to read the Spec")?;
        Ok(Box::new(SpecInput { source: Source::new(path.to_string_lossy(), text), options: self.overrides.options() }))
    }

    /// The same, but the module is in `directory` if that is given.
    pub(crate) fn read_from(&self, context: &Context, directory: Option<&Path>) -> Result<Box<dyn Input>, Diagnostic> {
        match directory {
            Some(directory) => Ok(Box::new(self.module_at(directory))),
            None => self.read(context),
        }
    }

    pub(crate) fn module_at(&self, directory: &Path) -> ModuleInputAt {
        ModuleInputAt { directory: directory.into(), arguments: self.variables.0.clone() }
    }

    pub(crate) async fn state_access<'a>(&self, runner: &'a Runner) -> Result<StateAccess<'a>, Diagnostics> {
        runner.state_access(self.read(runner.context())?).await
    }

    /// Adds to the context of a plan or an apply what only a Spec has.
    pub(crate) fn configure(&self, run: &RunOptions, context: &mut Context) -> Result<(), Diagnostic> {
        const KUSION_LIMIT: &str = "KUSION_EXEC_MAX_CONCURRENT";
        if let (None, Some(_), Some(text)) = (run.parallelism, &self.spec, context.variable(KUSION_LIMIT)) {
            let limit = text.parse().ok().filter(|limit: &NonZeroUsize| limit.get() <= 100);
            context.parallelism = Some(limit.ok_or_else(|| {
                Diagnostic::error("Invalid parallelism", format!("{KUSION_LIMIT} must be from 1 to 100."))
            })?);
        }
        context.without_spec = self.overrides.options();
        Ok(())
    }
}

/// `-ignore-remote-version`.
#[derive(Args)]
pub(crate) struct IgnoreRemoteVersion {
    /// Write the state even if its workspace executes remotely with another version
    #[arg(long, switch = false)]
    pub(crate) ignore_remote_version: bool,
}

/// The bytes of a file that may be as large as a state.
pub(crate) fn read_file(path: &Path) -> std::io::Result<Vec<u8>> {
    read_at_most(std::fs::File::open(path)?, MAX_STORED)
}

/// The text of a file, or for `-` of standard input. `summary` is the title of a failure.
pub(crate) fn read_file_or_input(context: &Context, path: &Path, summary: &str) -> Result<String, Diagnostic> {
    let bytes = if path == Path::new("-") {
        read_at_most(std::io::stdin(), MAX_STORED)
    } else {
        read_file(&context.directory.join(path))
    };
    let text = bytes.and_then(|bytes| String::from_utf8(bytes).map_err(std::io::Error::other));
    text.map_err(|error| Diagnostic::error(summary, format!("{}: {error}.", path.display())))
}

/// `-invoke`.
#[derive(Args)]
pub(crate) struct Invoke {
    /// Run this action, and change no object
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address::<TargetAddr>, conflicts_with = "spec")]
    invoke: Vec<TargetAddr>,
}

impl Invoke {
    /// The action. A second one is refused, where other options would let the last one win.
    pub(crate) fn action(&self) -> Result<Option<TargetAddr>, Diagnostic> {
        match self.invoke.as_slice() {
            [] => Ok(None),
            [only] => Ok(Some(only.clone())),
            _ => Err(Diagnostic::error("Incompatible plan options", "Only one action can be invoked at a time.")),
        }
    }
}
