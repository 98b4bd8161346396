//! Reads the files of `tests/stored`.

use harness::process::assert_says;
use serde_json::Value as Json;

use crate::support::sandbox::Sandbox;

/// Copies a stored file into `sandbox` as `name`.
pub(crate) fn restore(sandbox: &Sandbox, stored: &str, name: &str) {
    std::fs::copy(format!("{}/../../tests/stored/{stored}", env!("CARGO_MANIFEST_DIR")), sandbox.path(name)).unwrap();
}

/// The backend of `sandbox` holds `journal-1` and its state. That journal has every kind of record, a checkpoint that
/// was announced but never written, and a torn last line.
pub(crate) fn check_journal_1(sandbox: &Sandbox) {
    sandbox.write("main.tf", r#"resource "terraform_data" "many" { count = 2 }"#);
    let open_operations = [
        "creating terraform_data.many[1], so the object may exist without being in the state. It would have name = \"second\"",
        "creating a replacement for terraform_data.changed",
        "updating terraform_data.many[0]",
    ];
    assert_says(&sandbox.said("plan -lock-timeout=2m"), &open_operations);

    sandbox.ok("state recover -auto-approve");

    restore(sandbox, "journal-1.recovered.tfstate", "expected");
    let [found, expected] = [sandbox.ok("state pull"), sandbox.read("expected")];
    let [found, expected] = [found, expected].map(|text| serde_json::from_str::<Json>(&text).unwrap());
    assert_eq!((&found["lineage"], &found["resources"]), (&expected["lineage"], &expected["resources"]));
    assert_says(&sandbox.said("plan"), &open_operations[..2]);
}
