//! The stand-in registry of `tests/support/stand_ins/registry.py`, and directories that use it.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use harness::lab;
use harness::process::{Ran, Running};
use tempfile::TempDir;

use crate::support::sandbox::Sandbox;

pub(crate) const TOKEN: &str = "t0ken-of-the-tests";

pub(crate) struct Registry {
    process: Child,
    directory: TempDir,
    /// `127.0.0.1:PORT`.
    pub(crate) host: String,
    pub(crate) proxy: String,
}

/// A user of the registry, with a home directory and a cache of their own.
pub(crate) struct User<'a> {
    registry: &'a Registry,
    pub(crate) sandbox: Sandbox,
    pub(crate) variables: Vec<(String, String)>,
}

impl Registry {
    pub(crate) fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let mut command = lab::command("python3");
        command
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/support/stand_ins/registry.py"))
            .arg(directory.path());
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().expect("the registry starts").unwrap();
        let (port, proxy) = line.split_once(' ').unwrap();
        Self { process, directory, host: format!("127.0.0.1:{port}"), proxy: format!("http://127.0.0.1:{proxy}") }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// A line for each request so far: `HOST/PATH AUTHORIZATION`.
    pub(crate) fn requests(&self) -> String {
        std::fs::read_to_string(self.path("requests.log")).unwrap()
    }

    /// In `main`, `HOST` stands for this registry. It also plays the default one.
    pub(crate) fn user(&self, main: &str) -> User<'_> {
        let user = User { registry: self, sandbox: Sandbox::new(), variables: Vec::new() };
        user.write("main.tf", main);
        user.configure("");
        user
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        self.process.wait().unwrap();
    }
}

impl User<'_> {
    pub(crate) fn write(&self, name: &str, text: &str) {
        self.sandbox.write(name, &text.replace("HOST", &self.registry.host));
    }

    pub(crate) fn write_program(&self, name: &str, script: &str) {
        self.write(name, &format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(self.sandbox.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub(crate) fn configure(&self, settings: &str) {
        let services = r#"{ "providers.v1" = "https://HOST/providers/", "modules.v1" = "https://HOST/modules/" }"#;
        self.write("../.tofurc", &format!("host \"registry.opentofu.org\" {{\n services = {services}\n}}\n{settings}"));
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.replace("HOST", &self.registry.host)));
    }

    fn start_program(&self, program: &str, line: &str) -> Running {
        let mut command = self.sandbox.command(program, &line.replace("HOST", &self.registry.host));
        command.env_remove("TF_CLI_CONFIG_FILE").env("TERRANE_CACHE_DIR", self.sandbox.path("../cache"));
        Running::of(command.env("SSL_CERT_FILE", self.registry.path("ca.pem")).envs(self.variables.clone()))
    }

    pub(crate) fn start(&self, line: &str) -> Running {
        self.start_program(env!("CARGO_BIN_EXE_terrane"), line)
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        self.start(line).finish()
    }

    pub(crate) fn tofu(&self, line: &str) -> Ran {
        self.start_program("tofu", line).finish()
    }

    pub(crate) fn lock_file(&self) -> String {
        self.sandbox.read(".terraform.lock.hcl")
    }
}

/// The files and links under `directory`, less the empty ones that locks are taken on.
pub(crate) fn files(directory: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in directory.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !path.is_symlink() {
            found.extend(files(&path));
        } else if path.extension().is_none_or(|ending| ending != "lock") {
            found.push(path);
        }
    }
    found.sort();
    found
}
