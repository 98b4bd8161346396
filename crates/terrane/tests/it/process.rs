//! Child processes and what they print.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command};

/// What a command printed, and how it ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

/// A command that is still running.
pub(crate) struct Running {
    pub(crate) child: Child,
    out: BufReader<ChildStdout>,
    seen: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self.out
    }

    /// All that a command which must succeed has printed, with its warnings.
    #[track_caller]
    pub(crate) fn all(self) -> String {
        let warnings = self.err.clone();
        self.succeeded() + &warnings
    }

    #[track_caller]
    pub(crate) fn failed(self) -> String {
        assert_eq!(self.code, Some(1), "{}{}", self.out, self.err);
        self.err.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

impl Running {
    pub(crate) fn of(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self { out: BufReader::new(child.stdout.take().unwrap()), child, seen: String::new() }
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, text: &str) {
        while !self.seen.contains(text) {
            assert!(self.out.read_line(&mut self.seen).unwrap() > 0, "it ended without {text:?}:\n{}", self.seen);
        }
    }

    pub(crate) fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        let mut errors = self.child.stderr.take().unwrap();
        let errors = std::thread::spawn(move || std::io::read_to_string(&mut errors).unwrap());
        self.out.read_to_string(&mut self.seen).unwrap();
        Ran { code: self.child.wait().unwrap().code(), out: self.seen, err: errors.join().unwrap() }
    }
}

#[track_caller]
pub(crate) fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
