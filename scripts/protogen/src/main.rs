//! `cargo run --package protogen` writes each crate's `proto/generated.rs` from the `.proto` files beside it.
//!
//! The result is checked in, so that building terrane or an SDK program takes no protobuf compiler.

use std::error::Error;
use std::path::{Path, PathBuf};

use prost_build::{Config, Module};

/// Each crate, and its `.proto` files, which share one package.
const CRATES: [(&str, &[&str]); 2] =
    [("terrane-function", &["function.proto"]), ("terrane-plugin", &["provider.proto", "cache.proto"])];

fn main() -> Result<(), Box<dyn Error>> {
    for (name, files) in CRATES {
        let (path, code) = generate(name, files)?;
        std::fs::write(path, code)?;
    }
    Ok(())
}

/// The path of a crate's generated file, and what it should hold.
fn generate(name: &str, files: &[&str]) -> Result<(PathBuf, String), Box<dyn Error>> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crates").join(name).join("proto");
    let descriptors = protox::compile(files, [&directory])?.file;
    let requests = descriptors.into_iter().map(|file| (Module::from_protobuf_package_name(file.package()), file));
    let mut config = Config::new();
    // `Bytes` fields point into the buffer that was received or read, so decoding copies no payload.
    config.bytes(["."]);
    // Maps must be sorted: Crossplane 1 compares the bytes of requirements that it does not know, and would call until
    // it gave up if their order varied.
    config.btree_map(["."]);
    let modules = Vec::from_iter(config.generate(requests.collect())?.into_values());
    let [code] = <[String; 1]>::try_from(modules).map_err(|_| format!("the files of {name} are not of one package"))?;
    Ok((directory.join("generated.rs"), code))
}

#[test]
fn the_generated_files_are_current() {
    for (name, files) in CRATES {
        let (path, code) = generate(name, files).unwrap();
        assert!(std::fs::read_to_string(path).unwrap() == code, "{name} needs `cargo run --package protogen`");
    }
}
