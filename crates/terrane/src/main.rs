//! The `terrane` command.

mod arguments;
mod commands;
mod options;
mod service;
mod spec_options;

use std::process::ExitCode;

use terrane_cli::Status;

fn main() -> ExitCode {
    match terrane_cli::arguments::parse() {
        Ok(invocation) => terrane_cli::run(commands::run(invocation)),
        Err(usage) => usage.print(),
    }
    .into()
}
