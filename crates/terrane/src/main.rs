//! The `terrane` command.

mod arguments;
mod commands;
mod console;
mod logging;
mod options;
mod signals;
mod spec_options;
mod view;

use std::process::ExitCode;

use crate::arguments::Invocation;
use crate::console::Console;

/// Evaluation recurses as deep as the language's limits allow, which a debug build needs this much stack for.
const THREAD_STACK: usize = 32 << 20;

/// How a command ended. The numbers are OpenTofu's.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Success = 0,
    Failure = 1,
    /// A plan with changes, under `-detailed-exitcode`.
    Changes = 2,
    /// Files that `fmt -check` would change.
    Unformatted = 3,
}

fn main() -> ExitCode {
    let status = match Invocation::parse(std::env::args_os().collect(), |name| std::env::var(name).ok()) {
        Ok(invocation) => run(invocation),
        Err(usage) => usage.print(),
    };
    ExitCode::from(status as u8)
}

fn run(invocation: Invocation) -> Status {
    // The engine mostly waits for providers, and evaluates on blocking threads. More workers only add wake-ups.
    match tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(THREAD_STACK).build() {
        Ok(runtime) => {
            let status = runtime.block_on(commands::run(invocation));
            // A prompt that was interrupted is still waiting for its line.
            runtime.shutdown_background();
            status
        }
        Err(error) => {
            Console::new(true).error(&format!("terrane cannot start: {error}"));
            Status::Failure
        }
    }
}
