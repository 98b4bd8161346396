//! The Secrets and ConfigMaps that a spec names: credentials for fetching, and variables.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::inputs::Inputs;
use super::pass::Pass;
use super::spec_error::SpecError;
use super::standing::{Halt, State};
use crate::Error;
use crate::api::{ConfigurationSpec, ObjectReference, VariablesKind, given};
use crate::execution::{CLI_CONFIG, EnvValue, File, Form, KNOWN_HOSTS, SSH_KEY, TF_VAR};

pub(super) const HELPERS: &str = ".terraform.d/plugins";

/// A field that names files for the home directory.
pub(super) struct HomeField {
    pub(super) reference: fn(&ConfigurationSpec) -> &Option<ObjectReference>,
    pub(super) kind: VariablesKind,
    /// Where they go, in the home directory.
    pub(super) directory: &'static str,
    /// The name of its volume in Terraform's Pod.
    pub(super) volume: &'static str,
    /// The paths that must come of it. With none, every entry is taken, as a program.
    paths: &'static [&'static str],
    /// The state that the status shows if the object is missing or incomplete.
    fault: State,
}

pub(super) const HOME_FIELDS: [HomeField; 4] = [
    HomeField {
        reference: |spec| &spec.git_credentials_secret_reference,
        kind: VariablesKind::Secret,
        directory: ".ssh",
        volume: "git-auth-configuration",
        paths: &[SSH_KEY, KNOWN_HOSTS],
        fault: State::InvalidGitCredentialsSecretReference,
    },
    HomeField {
        reference: |spec| &spec.terraform_rc_config_map_reference,
        kind: VariablesKind::ConfigMap,
        directory: "",
        volume: "terraform-rc-configuration",
        paths: &[CLI_CONFIG],
        fault: State::InvalidTerraformRCConfigMapReference,
    },
    HomeField {
        reference: |spec| &spec.terraform_credentials_secret_reference,
        kind: VariablesKind::Secret,
        directory: ".terraform.d",
        volume: "terraform-credentials-configuration",
        paths: &[".terraform.d/credentials.tfrc.json"],
        fault: State::InvalidTerraformCredentialsSecretReference,
    },
    HomeField {
        reference: |spec| &spec.terraform_credentials_helper_config_map_reference,
        kind: VariablesKind::ConfigMap,
        directory: HELPERS,
        volume: "terraform-credentials-helper-configuration",
        paths: &[],
        fault: State::InvalidTerraformCredentialsHelperConfigMapReference,
    },
];

type Entries = BTreeMap<String, Vec<u8>>;

impl Pass<'_> {
    /// The files of a run's home directory, by path: keys for Git, and the CLI configuration with its credentials.
    pub(super) async fn home(&self) -> Result<BTreeMap<String, File>, Halt> {
        let mut home = BTreeMap::new();
        for field in &HOME_FIELDS {
            let Some(reference) = (field.reference)(&self.configuration.spec) else { continue };
            let (namespace, name) =
                self.resolve_reference(reference).map_err(|error| field.fault.because(error.to_string()))?;
            let place = format!("the {:?} {namespace}/{name}", field.kind);
            let entries = self.entries(field.kind, namespace, name).await?;
            let mut entries = entries.ok_or_else(|| field.fault.because(format!("{place} does not exist")))?;
            for &path in field.paths {
                let key = path.rsplit('/').next().unwrap_or_default();
                let content =
                    entries.remove(key).ok_or_else(|| field.fault.because(format!("{place} has no key {key}")))?;
                home.insert(
                    path.into(),
                    File::new(if field.directory == ".ssh" { for_ssh(&content) } else { content }),
                );
            }
            if field.paths.is_empty() {
                for (key, program) in entries {
                    home.insert(format!("{}/{key}", field.directory), File { executable: true, ..File::new(program) });
                }
            }
        }
        Ok(home)
    }

    /// The namespace and the name that `reference` leads to, if the Configuration may read that object.
    fn resolve_reference<'r>(&self, reference: &'r ObjectReference) -> Result<(&'r str, &'r str), SpecError> {
        let (Some(namespace), Some(name)) = (given(&reference.namespace), given(&reference.name)) else {
            return Err(SpecError::IncompleteReference);
        };
        let own = &self.key.namespace;
        let of_jobs = self.run_namespace();
        // Terraform's Pod mounts the object, and so needs it in its own namespace. terrane's gets a copy in its
        // request.
        let is_mounted = self.configuration.spec.engine == Some(crate::api::Engine::Terraform);
        if namespace != of_jobs && (namespace != own || is_mounted) {
            return Err(SpecError::ReferenceOutOfReach { namespace: namespace.into(), required: of_jobs.into() });
        }
        self.operator.settings.may_refer("the reference", own, namespace)?;
        Ok((namespace, name))
    }

    /// Adds the entries of `spec.variablesFrom` to `inputs`.
    pub(super) async fn add_variables_from(&self, inputs: &mut Inputs) -> Result<(), Halt> {
        for source in self.configuration.spec.variables_from.iter().flatten() {
            let place = format!("the {:?} {}", source.kind, source.name);
            let fault = |why: String| State::InvalidVariablesFrom.because(format!("spec.variablesFrom: {place} {why}"));
            let is_optional = source.optional == Some(true);
            let mut entries = match self.entries(source.kind, &self.key.namespace, &source.name).await? {
                None if !is_optional => return Err(fault("does not exist".into()).into()),
                entries => entries.unwrap_or_default(),
            };
            if let Some(keys) = &source.keys {
                if let Some(key) = keys.iter().find(|key| !is_optional && !entries.contains_key(*key)) {
                    return Err(fault(format!("has no key {key}")).into());
                }
                entries.retain(|key, _| keys.contains(key));
            }
            for (name, bytes) in entries {
                let text = String::from_utf8(bytes).map_err(|_| fault(format!("has no UTF-8 text under {name}")))?;
                inputs.put(&format!("{TF_VAR}{name}"), EnvValue::Text(text), Form::Text);
                match source.kind {
                    VariablesKind::Secret => inputs.request.sensitive_variables.insert(name),
                    VariablesKind::ConfigMap => inputs.request.sensitive_variables.remove(&name),
                };
            }
        }
        Ok(())
    }

    /// The entries of a Secret or a ConfigMap, if it exists. A change of it starts another pass.
    pub(super) async fn entries(
        &self,
        kind: VariablesKind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Entries>, Error> {
        let binary = |data: Option<BTreeMap<String, k8s_openapi::ByteString>>| {
            data.into_iter().flatten().map(|(key, it)| (key, it.0))
        };
        Ok(match kind {
            VariablesKind::Secret => {
                self.reader.get::<Secret>(namespace, name).await?.map(|it| binary(it.data).collect())
            }
            VariablesKind::ConfigMap => self.reader.get::<ConfigMap>(namespace, name).await?.map(|it| {
                let texts = it.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
                texts.chain(binary(it.binary_data)).collect()
            }),
        })
    }
}

/// OpenSSH refuses a key that has CRLF line ends, a byte-order mark or no last line end, all common in a Secret.
fn for_ssh(content: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(content);
    text.trim_start_matches('\u{feff}').trim().lines().flat_map(|line| line.bytes().chain(*b"\n")).collect()
}
