//! The protocol of module registries.

use std::io;
use std::path::PathBuf;

use serde::Deserialize;
use terrane_model::Version;

use super::address::{Listed, Remote};
use super::download::referral;
use crate::http::if_found;
use crate::network::Network;

const SERVICE: &str = "modules.v1";

impl Listed {
    /// Nothing if the registry does not know the module.
    pub(super) fn versions(&self, network: &Network) -> io::Result<Option<Vec<Version>>> {
        #[derive(Deserialize)]
        struct ModuleVersions {
            modules: Vec<Module>,
        }
        #[derive(Deserialize)]
        struct Module {
            versions: Option<Vec<Release>>,
        }
        #[derive(Deserialize)]
        struct Release {
            version: String,
        }
        let [namespace, name, system] = &self.path;
        let Some(document) =
            if_found(network.ask_service(&self.host, SERVICE, &[namespace, name, system, "versions"]))?
        else {
            return Ok(None);
        };
        let releases = document.json::<ModuleVersions>()?.modules.into_iter().next().and_then(|module| module.versions);
        Ok(Some(releases.iter().flatten().filter_map(|release| release.version.parse().ok()).collect()))
    }

    /// The package that holds `version`, and the subdirectory of it that is the module.
    pub(super) fn location(&self, version: &Version, network: &Network) -> io::Result<(Remote, PathBuf)> {
        #[derive(Deserialize)]
        struct ModuleLocation {
            location: String,
        }
        let [namespace, name, system] = &self.path;
        let document =
            network.ask_service(&self.host, SERVICE, &[namespace, name, system, &version.to_string(), "download"])?;
        let in_body =
            document.json::<ModuleLocation>().ok().map(|body| body.location).filter(|location| !location.is_empty());
        let location = in_body.as_deref().or_else(|| document.header("x-terraform-get"));
        referral(&document, location.ok_or_else(|| io::Error::other("the registry does not say where its package is"))?)
    }
}
