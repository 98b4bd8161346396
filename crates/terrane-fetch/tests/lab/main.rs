//! Installing providers, beside the real OpenTofu.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

use std::fs;

use terrane_fetch::{Origin, Upgrade};

use crate::support::{Home, versions};

impl Home {
    fn tofu(&self, command: &str) {
        let mut tofu = harness::lab::command("tofu");
        tofu.arg(command).current_dir(self.path("root")).env("TF_CLI_CONFIG_FILE", self.path(".tofurc"));
        let done = tofu.output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    }
}

fn real_mirror() -> String {
    format!("filesystem_mirror {{ path = {:?} }}", harness::lab::mirror())
}

#[tokio::test]
async fn the_lock_file_is_tofus_byte_for_byte_and_each_uses_what_the_other_installed() {
    let wanted = [("acme/thing", "< 2, >= 1.0.0, ~> 1.1, != 1.3.0"), ("acme/zipped", "")];
    let homes = [Home::new(), Home::new()];
    for home in &homes {
        for version in ["1.1.0", "1.2.0", "1.3.0", "1.4.0-rc1", "2.0.0"] {
            home.offer("mirror/registry.opentofu.org/Acme/thing", version);
        }
        home.offer_zip(
            "mirror/registry.opentofu.org/acme/zipped",
            "0.1.0",
            &["terraform-provider-zipped", "docs/a.md"],
        );
        let thing = format!("thing = {{ source = \"acme/thing\", version = {:?} }}", wanted[0].1);
        let zipped = "zipped = { source = \"acme/zipped\" }";
        home.write("root/main.tf", format!("terraform {{\nrequired_providers {{\n{thing}\n{zipped}\n}}\n}}"));
    }
    let [ours, theirs] = &homes;
    assert_eq!(versions(&ours.init(&wanted, Upgrade::No).await), ["1.2.0", "0.1.0"]);
    theirs.tofu("init");
    assert_eq!(ours.lock_text(), theirs.lock_text());

    let taken_over = theirs.ensure(&wanted).await.unwrap();
    assert!(!taken_over.wrote_lock_file && taken_over.providers.iter().all(|it| it.origin == Origin::Reused));
    assert_eq!(theirs.installer().unwrap().already_installed().await, taken_over.providers);
}

#[tokio::test]
async fn tofu_runs_a_real_provider_that_we_installed_and_its_checksum_is_remembered() {
    let home = Home::new();
    home.configure(&real_mirror());
    home.write("root/main.tf", "resource \"null_resource\" \"x\" {}");
    let wanted = [("hashicorp/null", ""), ("terraform.io/builtin/terraform", "")];
    home.ensure(&wanted).await.unwrap();
    home.tofu("plan");

    // A checksum is remembered only once its file is a few seconds old, which a new lab's may not be.
    let entry = loop {
        home.ensure(&wanted).await.unwrap();
        if let Ok(mut entries) = home.path(".cache/terrane/checksums-v1").read_dir() {
            break entries.next().unwrap().unwrap().path();
        }
    };
    let mut remembered = fs::read(&entry).unwrap();
    *remembered.last_mut().unwrap() ^= 1;
    fs::write(&entry, &remembered).unwrap();
    assert!(home.ensure(&wanted).await.is_err(), "the file was hashed again");
    fs::write(&entry, &remembered[..remembered.len() - 1]).unwrap();
    home.ensure(&wanted).await.unwrap();
}
