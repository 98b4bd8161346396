//! The pinned programs and providers that `scripts/lab.py` installs. Only a crate's `lab` tests may use them.
//!
//! Each function panics outside the lab, and says what to run.

use std::path::PathBuf;
use std::process::Command;

/// Where the lab is installed.
pub fn directory() -> PathBuf {
    match std::env::var_os("TERRANE_LAB").map(PathBuf::from) {
        Some(lab) if lab.join("tofurc").is_file() => lab,
        _ => panic!("this test needs the lab: run `make test-lab`, which installs it and runs these tests in it"),
    }
}

/// A filesystem mirror with the real providers.
pub fn mirror() -> PathBuf {
    directory().join("mirror")
}

/// A CLI configuration that installs only from [`mirror`].
pub fn cli_config() -> PathBuf {
    directory().join("tofurc")
}

/// The executable of the provider `hashicorp/NAME`.
pub fn provider(name: &str) -> PathBuf {
    let only_entry = |directory: PathBuf| directory.read_dir().unwrap().next().unwrap().unwrap().path();
    let version = only_entry(mirror().join("registry.opentofu.org/hashicorp").join(name));
    let platform = only_entry(version);
    only_entry(platform)
}

/// A command for one of the lab's programs, such as `tofu` or `python3`.
pub fn command(program: &str) -> Command {
    let candidates = ["conda/bin", "venv/bin"].map(|programs| directory().join(programs).join(program));
    let Some(found) = candidates.into_iter().find(|path| path.is_file()) else {
        panic!("the lab has no {program}: run `make test-lab`, which installs it");
    };
    Command::new(found)
}
