//! `terrane completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Outcome, Session};
use crate::Status;
use crate::arguments::Invocation;

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let mut command = Invocation::command();
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "terrane", &mut script);
        let mut script = String::from_utf8_lossy(&script).into_owned();

        // Offer options with one dash. Only ours are respelled: the script has the shell's own too.
        let mut pending = vec![&command];
        while let Some(command) = pending.pop() {
            for name in command.get_arguments().filter_map(clap::Arg::get_long) {
                script = match self.shell {
                    Shell::Fish => script.replace(&format!(" -l {name} "), &format!(" -o {name} ")),
                    _ => script.replace(&format!("--{name}"), &format!("-{name}")),
                };
            }
            pending.extend(command.get_subcommands());
        }
        session.console.write(&script);
        Ok(Status::Success)
    }
}
