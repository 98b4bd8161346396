//! Runs programs with the engine: as a command, or from async Rust.

mod command;
mod event;
mod operation;
mod report;
mod stack;

use std::ffi::OsString;
use std::sync::Arc;

use terrane_model::Diagnostic;
use terrane_run::front::program::{ProgramInput, Recorded};

pub use self::command::main;
pub use self::event::{Event, Operation};
pub use self::operation::{Interrupt, Run};
pub use self::report::{Action, Change, ReplaceOrder, Report, Tally, Waiting};
pub use self::stack::{Backend, Stack};
use crate::Context;
use crate::record::{Config, Declaration, Graph, record};

type Program = Arc<dyn Fn(&mut Context) -> crate::Result<()> + Send + Sync>;

/// What a run is to do, short of its options.
struct Job {
    program: Program,
    config: Config,
    /// Absent if the directory decides.
    stack: Option<String>,
    backend: Option<Backend>,
}

impl Job {
    fn into_input(self, context: &terrane_run::Context) -> Result<Box<dyn terrane_run::Input>, Diagnostic> {
        let Self { program, config, stack, backend } = self;
        let kubeconfig = context.variable("KUBECONFIG").map(String::from);
        let mut input = ProgramInput::new(move |workspace| {
            let graph = record(stack.as_deref().unwrap_or(workspace), config, |cx| program(cx))?;
            Ok(recorded(Graph { kubeconfig, ..graph }))
        });
        input.backend = backend.as_ref().map(Backend::settings).transpose()?;
        Ok(Box::new(input))
    }
}

/// The workspace of a stack, unless the directory decides.
fn workspace(stack: Option<&String>, backend: Option<&Backend>) -> Option<String> {
    backend.and_then(Backend::workspace).or(stack.cloned())
}

fn recorded(graph: Graph) -> Recorded {
    let graph = Arc::new(graph);
    let mut recorded = Recorded::new(graph.clone());
    recorded.providers = graph.plugins.clone();
    recorded.warnings = graph.warnings.clone();
    for declaration in &graph.declarations {
        if let Declaration::Provider { addr, environment, .. } = declaration {
            let added = environment.iter().map(|(name, value)| (OsString::from(name), OsString::from(value)));
            recorded.environments.insert(addr.clone(), added.collect());
        }
    }
    recorded
}
