//! Commands that run when an object is created or deleted.

use std::collections::BTreeMap;
use std::io;
use std::process::ExitStatus;

use async_trait::async_trait;

use crate::Span;

/// When a provisioner runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum When {
    /// After the object is created. If it fails, the object is tainted.
    Create,
    /// Before the object is deleted. If it fails, the object stays.
    Destroy,
}

/// A `local-exec` provisioner, evaluated for one object.
#[derive(Clone)]
pub struct Provisioner {
    /// What to run.
    pub exec: LocalExec,
    /// `on_failure = continue`.
    pub continue_on_failure: bool,
    /// `quiet = true`: the command line is not shown, though its output is.
    pub quiet: bool,
    /// An argument is sensitive or ephemeral, so neither the command line nor its output is shown.
    pub secret: bool,
    /// Where it is declared.
    pub span: Option<Span>,
}

/// A command for the machine that terrane runs on. It has no `Debug`, as any part may be secret.
#[derive(Clone)]
pub struct LocalExec {
    /// The last argument of the interpreter.
    pub command: String,
    /// The program and its first arguments; empty for `/bin/sh -c`.
    pub interpreter: Vec<String>,
    /// Relative to the run's directory.
    pub working_dir: Option<String>,
    /// Added to the run's environment.
    pub environment: BTreeMap<String, String>,
}

impl LocalExec {
    /// The program and all of its arguments.
    pub fn arguments(&self) -> Vec<&str> {
        let mut arguments: Vec<&str> = self.interpreter.iter().map(String::as_str).collect();
        if arguments.is_empty() {
            arguments = vec!["/bin/sh", "-c"];
        }
        arguments.push(&self.command);
        arguments
    }
}

/// Runs commands for the engine, which starts no process itself.
#[async_trait]
pub trait Shell: Send + Sync {
    /// Runs `exec` to its end, passing on each line of its output. Dropping the future ends the command.
    async fn run(&self, exec: &LocalExec, output: &(dyn Fn(String) + Send + Sync)) -> Result<(), ShellError>;
}

/// Why a command failed. It quotes nothing of the command, which may be secret.
#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    /// The command could not be started.
    #[error("its interpreter or its working directory cannot be used")]
    Start(#[source] io::Error),
    /// The command exited with this code, which is not zero.
    #[error("exit status {0}")]
    ExitCode(i32),
    /// A signal ended the command.
    #[error("{0}")]
    Signal(ExitStatus),
    /// The run was stopped while the command ran.
    #[error("it was interrupted")]
    Interrupted,
}
