//! Plans, states and outputs read as OpenTofu's do, when both look at one directory with real providers.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

const TERRANE: &str = env!("CARGO_BIN_EXE_terrane");

struct Directory(TempDir);

impl Directory {
    /// A directory in which OpenTofu has applied `before.tf`.
    fn applied() -> Self {
        let directory = Self(TempDir::new().expect("a temporary directory"));
        let mirror = harness::lab::mirror();
        directory
            .write("cli.tfrc", &format!("provider_installation {{\n  filesystem_mirror {{ path = {mirror:?} }}\n}}\n"));
        directory.write("main.tf", include_str!("before.tf"));
        directory.run("tofu", &["init"]);
        directory.run("tofu", &["apply", "-auto-approve"]);
        directory.run(TERRANE, &["init"]);
        directory
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).expect("the file is written");
    }

    fn run(&self, program: &str, args: &[&str]) -> String {
        let mut command = Command::new(program);
        command.args(&args[..1]).arg("-no-color").args(&args[1..]).current_dir(self.0.path());
        let output = command.env("TF_CLI_CONFIG_FILE", self.0.path().join("cli.tfrc")).output().expect("it starts");
        assert!(output.status.success(), "{program} {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).expect("it writes UTF-8")
    }

    /// Compares the two programs' text from the first line that has `from` up to the one that has `to`.
    fn assert_same(&self, args: &[&str], from: &str, to: &str) {
        let [ours, theirs] = [TERRANE, "tofu"].map(|program| {
            let text = self.run(program, args).replace("OpenTofu", "terrane");
            let lines = text.lines().skip_while(|line| !line.contains(from)).take_while(|line| !line.contains(to));
            lines.collect::<Vec<_>>().join("\n").trim_end().to_owned()
        });
        let difference = terrane_run::render::unified_diff(&theirs, &ours);
        assert!(!theirs.is_empty() && ours == theirs, "{args:?}, from tofu to terrane:\n{difference}");
    }
}

#[test]
fn text_for_people_is_laid_out_like_tofus() {
    const END: &str = "────";
    let directory = Directory::applied();
    directory.run("tofu", &["taint", "terraform_data.tainted"]);

    directory.assert_same(&["show"], "#", END);
    directory.assert_same(&["output"], "=", END);
    directory.assert_same(&["output", "changed"], "{", END);
    directory.assert_same(&["plan", "-destroy"], "- destroy", END);

    directory.write("main.tf", include_str!("after.tf"));
    directory.assert_same(&["plan", "-replace=terraform_data.requested"], "+ create", "Warning: Resource going");

    directory.write("main.tf", include_str!("before.tf"));
    directory.write("drifts.txt", "changed");
    directory.assert_same(&["plan", "-refresh-only"], "  # ", "This is a refresh-only plan");
}
