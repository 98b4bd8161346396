//! A journal and a lock that a killed run of an earlier release has left on a server.

use harness::cluster::Namespace;
use harness::process::Running;

use super::kubernetes;
use super::s3::{Aws, FILE, KEYS};
use crate::support::backends::set_backend;
use crate::support::sandbox::Sandbox;
use crate::support::stored_formats::{check_journal_1, restore};

#[test]
fn in_s3_they_are_recovered_and_reclaimed() {
    let (aws, sandbox) = (Aws::start(), Sandbox::new());
    for (stored, ending) in [("journal-1.tfstate", ""), ("journal-1", ".journal"), ("lock-1", ".tflock")] {
        restore(&sandbox, stored, "object");
        let (path, text) = (format!("states/team/app.tfstate{ending}"), sandbox.read("object"));
        aws.request("s3", "PUT", &path, &["Content-Type: application/json"], &text);
    }
    set_backend(&sandbox, "s3", &aws.settings(&[KEYS, FILE]));
    check_journal_1(&sandbox);

    let keys = aws.request("s3", "GET", "states?list-type=2", &[], "");
    assert!(keys.contains("app.tfstate.journal.tfstate<") && !keys.contains("app.tfstate.journal<"), "{keys}");
}

#[test]
fn in_kubernetes_the_journal_is_recovered() {
    let (namespace, sandbox) = (Namespace::new(), Sandbox::new());
    for (stored, prefix, key) in
        [("journal-1.tfstate", "tfstate", "tfstate"), ("journal-1", "terrane-journal", "journal")]
    {
        restore(&sandbox, stored, key);
        Running::of(&mut sandbox.command("gzip", key)).finish().succeeded();
        let file = sandbox.path(&format!("{key}.gz"));
        let create = format!("create secret generic {prefix}-default-app --from-file={key}={}", file.display());
        namespace.kubectl(&create, "").succeeded();
    }
    set_backend(&sandbox, "kubernetes", &kubernetes::settings(&namespace));
    check_journal_1(&sandbox);
}
