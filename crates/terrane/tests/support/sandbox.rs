//! A directory to run `terrane` in.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use harness::process::{Ran, Running};
use serde_json::Value as Json;
use tempfile::TempDir;

pub(crate) struct Sandbox {
    root: TempDir,
}

impl Sandbox {
    /// Its providers come only from the mirror of this set of tests.
    pub(crate) fn new() -> Self {
        let mirror = crate::provider_mirror();
        let sandbox = Self { root: TempDir::new().unwrap() };
        std::fs::create_dir(sandbox.path("")).unwrap();
        sandbox.write(
            "../tofurc",
            &format!("provider_installation {{\n  filesystem_mirror {{ path = {mirror:?} }}\n}}\n"),
        );
        sandbox
    }

    pub(crate) fn with(main: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("main.tf", main);
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split at spaces.
    pub(crate) fn command(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(line.split_whitespace())
            .current_dir(self.path(""))
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.root.path())
            .env("TF_CLI_CONFIG_FILE", self.root.path().join("tofurc"))
            .env("TERRANE_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) fn terrane(&self, line: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_terrane"), line)
    }

    pub(crate) fn start(&self, line: &str) -> Running {
        Running::of(&mut self.terrane(line))
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        self.start(line).finish()
    }

    /// Runs a command with `typed` as its input.
    pub(crate) fn answer(&self, line: &str, typed: &str) -> Ran {
        let mut running = self.start(line);
        running.child.stdin.as_mut().unwrap().write_all(typed.as_bytes()).unwrap();
        running.finish()
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        self.run(line).succeeded()
    }

    /// The output and the warnings of a command that must succeed, on one line.
    #[track_caller]
    pub(crate) fn said(&self, line: &str) -> String {
        self.run(line).all().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// The errors of a command that must fail, on one line.
    #[track_caller]
    pub(crate) fn fails(&self, line: &str) -> String {
        self.run(line).failed()
    }

    pub(crate) fn tofu(&self, line: &str) -> Ran {
        Running::of(&mut self.command("tofu", line)).finish()
    }

    /// The contents of the lasting backups in `directory`, oldest first.
    pub(crate) fn backups(&self, directory: &str) -> Vec<String> {
        let mut paths: Vec<_> = self.path(directory).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| {
            path.extension().is_some_and(|it| it == "backup") && !path.ends_with("terraform.tfstate.backup")
        });
        paths.sort();
        paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
    }

    pub(crate) fn state(&self) -> Json {
        serde_json::from_str(&self.read("terraform.tfstate")).unwrap()
    }

    /// `TYPE.NAME` of each resource in the state.
    pub(crate) fn resources(&self) -> Vec<String> {
        let name = |it: &Json| format!("{}.{}", it["type"].as_str().unwrap(), it["name"].as_str().unwrap());
        self.state()["resources"].as_array().unwrap().iter().map(name).collect()
    }

    pub(crate) fn instance(&self, name: &str) -> Json {
        let state = self.state();
        state["resources"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["instances"][0].clone()
    }
}
