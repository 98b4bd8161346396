//! A home directory with a mirror. Packages that are never run are small stand-ins.

#![allow(dead_code, reason = "the tests in `it` and in `lab` each use a part")]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use terrane_fetch::{Environment, Installation, Installer, Requirements, Upgrade, platform};
use terrane_model::Diagnostics;

/// A home directory that holds the root module `root`, and whose `.tofurc` names the mirror `mirror`.
pub(crate) struct Home(TempDir);

impl Home {
    pub(crate) fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        home.write("root/main.tf", "");
        home.configure(r#"filesystem_mirror { path = "../mirror" }"#);
        home
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn configure(&self, methods: &str) {
        self.write(".tofurc", format!("provider_installation {{ {methods} }}"));
    }

    pub(crate) fn offer(&self, provider: &str, version: &str) -> String {
        let name = provider.rsplit('/').next().unwrap();
        let program = format!("{provider}/{version}/{}/terraform-provider-{name}_v{version}", platform());
        self.write(&program, version);
        program
    }

    pub(crate) fn offer_zip(&self, provider: &str, version: &str, files: &[&str]) {
        let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for file in files {
            archive.start_file(*file, zip::write::SimpleFileOptions::default().unix_permissions(0o755)).unwrap();
            archive.write_all(file.as_bytes()).unwrap();
        }
        let name = provider.rsplit('/').next().unwrap();
        let path = format!("{provider}/terraform-provider-{name}_{version}_{}.zip", platform());
        self.write(&path, archive.finish().unwrap().into_inner());
    }

    pub(crate) fn installer(&self) -> Result<Installer, Diagnostics> {
        Installer::new(Path::new("root"), &Environment::new(self.0.path(), [("HOME", self.0.path())]))
    }

    pub(crate) async fn ensure(&self, wanted: &[(&str, &str)]) -> Result<Installation, Diagnostics> {
        self.installer()?.ensure(&requirements(wanted)).await
    }

    pub(crate) async fn init(&self, wanted: &[(&str, &str)], upgrade: Upgrade) -> Installation {
        self.installer().unwrap().init(&requirements(wanted), upgrade).await.unwrap()
    }

    pub(crate) fn lock_text(&self) -> String {
        fs::read_to_string(self.path("root/.terraform.lock.hcl")).unwrap()
    }
}

pub(crate) fn requirements(wanted: &[(&str, &str)]) -> Requirements {
    wanted.iter().map(|(source, allowed)| (source.parse().unwrap(), allowed.parse().unwrap())).collect()
}

pub(crate) fn versions(installation: &Installation) -> Vec<String> {
    installation.providers.iter().map(|provider| provider.version.to_string()).collect()
}
