//! `-profile` and `-timings`: where a run spent its time.
//!
//! The crates below report spans with the target `profile`. A span's name is its [`Kind`](recorder::Kind), and its
//! field `what` says which one it is. The numbers in events with that target are added up, unless they are about a
//! `window` for reads. None holds a value.

mod cpu;
mod recorder;
mod timings;
mod trace;

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use clap::Args;
use terrane_run::model::Diagnostic;
use terrane_run::render::harmless;

pub(crate) use self::recorder::Recorder;
use crate::console::Console;
use crate::options::Switch;

#[derive(Args)]
pub(crate) struct ProfileOptions {
    /// Write a trace of the run, for Perfetto
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,

    /// Print where the run spent its time, and its critical path
    #[arg(long, switch = false)]
    timings: bool,
}

/// A recording that is under way.
pub(crate) struct Profile {
    pub(crate) recorder: Recorder,
    trace: Option<(PathBuf, File)>,
    timings: bool,
}

impl Profile {
    /// Absent unless one is asked for. The file is made now, so that a wrong path fails before any change.
    pub(crate) fn start(options: &ProfileOptions, directory: &Path) -> Result<Option<Self>, Diagnostic> {
        let create = |path: &PathBuf| match File::create(directory.join(path)) {
            Ok(file) => Ok((path.clone(), file)),
            Err(error) => Err(Diagnostic::error(UNWRITTEN, explain(path, &error))),
        };
        let trace = options.profile.as_ref().map(create).transpose()?;
        let timings = options.timings;
        Ok((trace.is_some() || timings).then(|| Self { recorder: Recorder::new(), trace, timings }))
    }

    /// A trace that cannot be written is only a warning, as the command has done its work.
    pub(crate) fn finish(&self, console: Console) -> Result<(), Diagnostic> {
        let recording = self.recorder.take();
        if self.timings {
            for line in timings::report(&recording) {
                console.error(&harmless(&line));
            }
        }
        let Some((path, file)) = &self.trace else { return Ok(()) };
        trace::write(&recording, BufWriter::new(file))
            .map_err(|error| Diagnostic::warning(UNWRITTEN, explain(path, &error)))
    }
}

const UNWRITTEN: &str = "Cannot write the profile";

fn explain(path: &Path, error: &io::Error) -> String {
    format!("{}: {error}.", path.display())
}
