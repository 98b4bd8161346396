//! The example as a command, against the stand-in. `tests/gke/test_life_cycle.py` walks its whole life.

#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use harness::lab;
use tempfile::TempDir;

struct Place {
    directory: TempDir,
    stand_in: Child,
    api: String,
}

impl Place {
    fn new() -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/support/stand_ins/gke_api.py");
        let mut stand_in = lab::command("python3").arg(script).stdout(Stdio::piped()).spawn().unwrap();
        let api = BufReader::new(stand_in.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { directory: TempDir::new().unwrap(), stand_in, api }
    }

    /// The exit code, and all that is printed, on one line. `API` in `line` stands for the stand-in's URL.
    fn run(&self, line: &str) -> (i32, String) {
        let ran = Command::new(env!("CARGO_BIN_EXE_example-gke"))
            .args(line.replace("API", &self.api).split(' '))
            .current_dir(&self.directory)
            .env_clear()
            .env("HOME", self.directory.path())
            .env("TF_CLI_CONFIG_FILE", lab::cli_config())
            .env("TERRANE_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"))
            .output()
            .unwrap();
        let said = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
        (ran.status.code().unwrap(), said.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    #[track_caller]
    fn expect(&self, line: &str, code: i32, phrases: &[&str]) {
        let (got, said) = self.run(line);
        assert!(got == code && phrases.iter().all(|phrase| said.contains(phrase)), "{got}: {said}");
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.directory.path().join(name), text).unwrap();
    }

    fn has(&self, name: &str) -> bool {
        self.directory.path().join(name).exists()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.stand_in.kill().and_then(|()| self.stand_in.wait()).unwrap();
    }
}

#[test]
fn it_goes_up_and_down_with_the_state_in_a_named_file() {
    let place = Place::new();
    place.expect("preview -var api=API -state=gke.json -detailed-exitcode", 2, &["Plan: 2 to add"]);
    place.expect("up -var api=API -state=gke.json", 1, &["Error asking for approval"]);

    place.expect("up -auto-approve -var api=API -state=gke.json", 0, &["main: Creation complete", "2 added"]);

    assert!(place.has("gke.json") && !place.has("terraform.tfstate"));
    assert_eq!(place.run("output -state=gke.json -raw image_url"), (0, "gcr.io/demo-project/app:v1".into()));
    place.expect("refresh -var api=API -state=gke.json", 0, &["workers: Refreshing state"]);
    place.expect("destroy -auto-approve -var api=API -state=gke.json", 0, &["2 destroyed"]);
}

#[test]
fn a_backend_block_and_a_variable_file_in_the_directory_count() {
    let place = Place::new();
    place.write("backend.tf", "terraform {\n  backend \"local\" { path = \"elsewhere.json\" }\n}\n");
    place.write("terraform.tfvars", "\u{feff}node_count = 3\r\n\r\nenv = \"prüfung\"\r\nspare = 1\r\n");

    place.expect("up -auto-approve -var api=API", 0, &["\"workers\" = 3", "prüfung", "\"spare\" is set, but"]);

    assert!(place.has("elsewhere.json") && !place.has("terraform.tfstate"));
}

#[test]
fn mistakes_in_the_options_are_named_before_any_change() {
    let place = Place::new();
    place.expect("up -auto-approve", 1, &["needs a value for \"project\"", "on examples/gke/src/main.rs line"]);
    place.expect("up -auto-approve -var api=API -var node_cout=5", 1, &["\"node_cout\" is set, but", "node_count"]);
    place.expect("up -auto-approve -var api=API -var node_count=2.5 -var spot=maybe", 1, &["`i32`", "a bool is"]);
    place.expect("preview -var api=API -out=plan", 1, &["unexpected argument '-out'"]);
    place.write("main.tf", "resource \"terraform_data\" \"other\" {}\n");
    place.expect("up -auto-approve -var api=API", 1, &["The directory belongs to a module"]);
    assert!(!place.has("terraform.tfstate"));
}
