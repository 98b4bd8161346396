//! Child processes and what they print.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// What a command printed, and how it ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

/// A command that is still running.
pub struct Running {
    /// Its standard output has been taken.
    pub child: Child,
    out: BufReader<ChildStdout>,
    seen: String,
}

impl Ran {
    /// The output of a command that must succeed.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self.out
    }

    /// All that a command which must succeed has printed, with its warnings.
    #[track_caller]
    pub fn all(self) -> String {
        let warnings = self.err.clone();
        self.succeeded() + &warnings
    }

    /// The errors of a command that must exit with 1, on one line.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_eq!(self.code, Some(1), "{}{}", self.out, self.err);
        self.err.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

impl Running {
    /// Starts a command whose output and errors are piped.
    pub fn of(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self { out: BufReader::new(child.stdout.take().unwrap()), child, seen: String::new() }
    }

    /// Reads its output until that holds `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        while !self.seen.contains(text) {
            assert!(self.out.read_line(&mut self.seen).unwrap() > 0, "it ended without {text:?}:\n{}", self.seen);
        }
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().try_into().unwrap()), signal).unwrap();
    }

    /// Closes its input, and waits for its end.
    pub fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        let mut errors = self.child.stderr.take().unwrap();
        let errors = std::thread::spawn(move || std::io::read_to_string(&mut errors).unwrap());
        self.out.read_to_string(&mut self.seen).unwrap();
        Ran { code: self.child.wait().unwrap().code(), out: self.seen, err: errors.join().unwrap() }
    }
}

/// Asserts that `text` holds each of `phrases`.
#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
