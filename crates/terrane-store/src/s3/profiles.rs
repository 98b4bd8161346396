//! The profiles in `~/.aws/config` and `~/.aws/credentials`.

use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_runtime::env_config::section::EnvConfigSections;
use aws_runtime::env_config::source;
use aws_types::os_shim_internal::{Env, Fs};

use crate::config::ConfigReader;
use crate::remote::BackendError;

pub(super) struct Profiles {
    all: EnvConfigSections,
    /// The profile to use, which exists unless it is the default one.
    pub(super) name: String,
}

impl Profiles {
    /// Reads the files that the settings or the environment name, and selects a profile.
    pub(super) async fn read(config: ConfigReader<'_>) -> Result<Self, BackendError> {
        config.at_most_one_of("shared_credentials_file", "shared_credentials_files")?;
        let paths = |setting, single: Option<_>, default| match config.strings(setting) {
            listed if listed.is_empty() => vec![single.unwrap_or(default)],
            listed => listed,
        };
        let config_file = config.run.variable(&["AWS_SHARED_CONFIG_FILE", "AWS_CONFIG_FILE"]);
        let credentials = config.string("shared_credentials_file", &["AWS_SHARED_CREDENTIALS_FILE"]);
        let mut files = EnvConfigFiles::builder().with_contents(EnvConfigFileKind::Config, "");
        for (kind, paths) in [
            (EnvConfigFileKind::Config, paths("shared_config_files", config_file, "~/.aws/config")),
            (EnvConfigFileKind::Credentials, paths("shared_credentials_files", credentials, "~/.aws/credentials")),
        ] {
            for path in paths.into_iter().filter(|path| config.run.path(path).exists()) {
                files = files.with_contents(kind, config.run.read(path)?.trim_start_matches('\u{feff}'));
            }
        }
        let unreadable = |error: &dyn std::error::Error| {
            format!("the AWS profiles cannot be read: {}", BackendError::with_causes(error))
        };
        let source = source::load(&Env::from_slice(&[]), &Fs::from_slice(&[]), &files.build()).await;
        let all = EnvConfigSections::parse(source.map_err(|error| unreadable(&error))?)
            .map_err(|error| unreadable(&error))?;
        let name = config.string("profile", &["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]).unwrap_or("default");
        let profiles = Self { all, name: name.into() };
        if name != "default" {
            profiles.require(name)?;
        }
        Ok(profiles)
    }

    /// Fails unless there is a profile `name`.
    pub(super) fn require(&self, name: &str) -> Result<(), BackendError> {
        self.all.get_profile(name).map(drop).ok_or_else(|| format!("there is no AWS profile named {name:?}").into())
    }

    /// A key of any profile. An empty value counts as not set.
    pub(super) fn get(&self, profile: &str, key: &str) -> Option<&str> {
        self.all.get_profile(profile)?.get(key).filter(|value| !value.is_empty())
    }

    /// A key of the selected profile.
    pub(super) fn selected(&self, key: &str) -> Option<&str> {
        self.get(&self.name, key)
    }

    /// A key of the profile's `sso-session`, or else of the profile.
    pub(super) fn sso(&self, profile: &str, key: &str) -> Option<&str> {
        let session = self.get(profile, "sso_session").and_then(|name| self.all.sso_session(name));
        session.and_then(|session| session.get(key)).or_else(|| self.get(profile, key))
    }
}
