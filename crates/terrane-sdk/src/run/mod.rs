//! Runs programs with the engine: as a command, or from async Rust.

mod command;
mod operation;
mod report;
mod stack;

use std::ffi::OsString;
use std::sync::Arc;

pub use terrane_model::{Action, Event, Operation, ReplaceOrder, Tally};
pub use terrane_run::Interrupt;
use terrane_run::{ProgramInput, Recorded};

pub use self::command::main;
pub use self::operation::Run;
pub use self::report::{Change, Report};
pub use self::stack::{Backend, Stack};
use crate::record::{Config, Declaration, Graph, record};
use crate::{Context, Diagnostic};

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
    fn into_input(self, context: &terrane_run::Context) -> Result<terrane_run::Input, Diagnostic> {
        let Self { program, config, stack, backend } = self;
        let (name, kubeconfig) = (stack.clone(), context.variable("KUBECONFIG").map(String::from));
        let mut input = ProgramInput::new(move |workspace| {
            let graph = record(name.as_deref().unwrap_or(workspace), config.clone(), |cx| program(cx))?;
            Ok(recorded(Graph { kubeconfig: kubeconfig.clone(), ..graph }))
        });
        input.workspace = backend.as_ref().and_then(Backend::workspace).or(stack);
        input.backend = backend.as_ref().map(Backend::settings).transpose()?;
        Ok(terrane_run::Input::Program(input))
    }
}

fn recorded(graph: Graph) -> Recorded {
    let graph = Arc::new(graph);
    let mut recorded = Recorded::new(graph.clone());
    (recorded.providers, recorded.warnings) = (graph.plugins.clone(), graph.warnings.clone());
    for declaration in &graph.declarations {
        if let Declaration::Provider { addr, environment, .. } = declaration {
            let added = environment.iter().map(|(name, value)| (OsString::from(name), OsString::from(value)));
            recorded.environments.insert(addr.clone(), added.collect());
        }
    }
    recorded
}
