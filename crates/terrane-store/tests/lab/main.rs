//! The state format and the local store, beside the real OpenTofu.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod codec;
mod local;

use std::path::Path;
use std::process::{Command, Output};

fn tofu_command(directory: &Path, arguments: &str) -> Command {
    let mut command = harness::lab::command("tofu");
    command.current_dir(directory).args(arguments.split(' ')).env("TF_CLI_ARGS", "-no-color");
    command
}

fn tofu(directory: &Path, arguments: &str) -> Output {
    tofu_command(directory, arguments).output().unwrap()
}
