//! The crates depend on each other only as `docs/architecture.md` says, and the internal ones stay internal.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value as Json;

/// The crates that the table's last column allows for `name`.
fn allowed(name: &str) -> BTreeSet<String> {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/architecture.md")).unwrap();
    let row = page.lines().find(|line| line.starts_with(&format!("| `{name}` |")));
    let uses = row.unwrap_or_else(|| panic!("{name} is not in the table")).rsplit('|').nth(1).unwrap();
    uses.split(',').map(str::trim).filter(|short| !short.is_empty()).map(|short| format!("terrane-{short}")).collect()
}

fn published() -> Vec<Json> {
    let output = Command::new(env!("CARGO")).args(["metadata", "--format-version=1", "--no-deps"]).output().unwrap();
    let metadata: Json = serde_json::from_slice(&output.stdout).unwrap();
    metadata["packages"].as_array().unwrap().iter().filter(|package| package["publish"].is_null()).cloned().collect()
}

#[test]
fn a_crate_is_either_promised_to_users_or_marked_internal_and_pinned() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/compatibility.md")).unwrap();
    let stable = page.lines().find(|line| line.starts_with("| The crates ")).unwrap();
    let is_internal = |name: &str| name.starts_with("terrane-") && !stable.contains(&format!("`{name}`"));

    for package in published() {
        let name = package["name"].as_str().unwrap();
        assert_eq!(package["description"].as_str().unwrap().contains("Internal"), is_internal(name), "{name}");
        for used in package["dependencies"].as_array().unwrap() {
            let is_pinned = used["req"].as_str().unwrap().starts_with('=');
            assert!(is_pinned || !is_internal(used["name"].as_str().unwrap()), "{name} uses {used}");
        }
    }
}

#[test]
fn each_crate_uses_exactly_the_crates_that_the_table_gives_it() {
    for package in published() {
        let ordinary = package["dependencies"].as_array().unwrap().iter().filter(|it| it["kind"].is_null());
        let ours =
            ordinary.map(|it| it["name"].as_str().unwrap().to_owned()).filter(|name| name.starts_with("terrane"));
        let name = package["name"].as_str().unwrap();
        assert_eq!(ours.collect::<BTreeSet<_>>(), allowed(name), "{name}");
    }
}
