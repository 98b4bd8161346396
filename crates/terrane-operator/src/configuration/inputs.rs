//! From a spec, and the objects that it names, to all that a run needs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::pass::Pass;
use super::pins::UPGRADE;
use super::spec_error::SpecError;
use super::standing::{Halt, State, invalid};
use super::text::{exact_text_of, text_of};
use crate::api::{ConfigurationSpec, CredentialsSource, Engine, GitRef, Provider, given};
use crate::credentials::{self, Variables};
use crate::execution::{
    CLI_CONFIG, EnvValue, Form, GitReference, Goal, Pins, RunRequest, Source, StateLocation, TF_VAR,
};
use crate::names::digest;

/// Any new value of this annotation makes the Configuration run again.
pub(super) const RERUN: &str = "terrane.dev/rerun";
pub(super) const MAIN: &str = "main.tf";

/// Everything that decides what a run does. It holds credentials, and so has no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inputs {
    /// The request, without its gate. It has pins only once it has been run.
    pub(super) request: RunRequest,
    pub(super) engine: Engine,
    pub(super) service_account: Option<String>,
    /// The Provider has no keys, and uses the cloud identity of the run's Pod.
    pub(super) injected_identity: bool,
    /// The value of the [`RERUN`] annotation.
    pub(super) rerun: Option<String>,
    /// The namespace and the name of its Provider.
    pub(super) provider: Option<(String, String)>,
    /// The names of the environment variables that hold the Provider's keys. Rotating those does not ask for an apply.
    pub(super) keys: BTreeSet<String>,
    /// The value of the annotation that asks for newer providers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) upgrade: Option<String>,
    /// For each environment variable that terraform-controller would have written differently, its text.
    #[serde(skip)]
    pub(super) earlier_texts: BTreeMap<String, String>,
}

impl Inputs {
    /// Inputs with no Provider, account or annotation.
    pub(super) fn of(request: RunRequest) -> Self {
        Self {
            request,
            engine: Engine::default(),
            service_account: None,
            injected_identity: false,
            rerun: None,
            provider: None,
            keys: BTreeSet::new(),
            upgrade: None,
            earlier_texts: BTreeMap::new(),
        }
    }

    /// Sets an environment variable to a JSON value from the spec.
    pub(super) fn set(&mut self, name: &str, value: &Json) {
        let text = exact_text_of(value);
        let earlier = text_of(value);
        let is_altered = text != earlier;
        self.put(name, EnvValue::Text(text), if value.is_string() { Form::String } else { Form::Json });
        if is_altered {
            self.earlier_texts.insert(name.into(), earlier);
        }
    }

    /// Sets an environment variable. If it is a `TF_VAR_*`, it wins over the module's `.tfvars` files.
    pub(super) fn put(&mut self, name: &str, value: EnvValue, form: Form) {
        self.earlier_texts.remove(name);
        self.request.environment.insert(name.into(), value);
        if let Some(variable) = name.strip_prefix(TF_VAR) {
            self.request.offered.insert(variable.into(), form);
        }
    }

    /// A salted digest, which changes exactly when a new run is needed.
    pub(super) fn digest(&self, salt: &str) -> String {
        let always = json!([self.request, self.engine, self.service_account, self.rerun]).to_string();
        digest([salt, &always].into_iter().chain(self.upgrade.as_deref()))
    }

    /// These inputs, fixed to what a run of them has fetched, so that a destroy uses the same source and providers.
    pub(super) fn pinned(mut self, snapshot: Option<Source>, mut pins: Pins) -> Self {
        match (snapshot, &mut self.request.source, &pins.revision) {
            (Some(snapshot), source, _) => {
                *source = snapshot;
                pins.revision = None;
            }
            (None, Source::Git { reference, .. }, Some(commit)) => {
                *reference = Some(GitReference::Commit(commit.clone()))
            }
            _ => {}
        }
        self.request.pins = Some(pins);
        self
    }

    /// Like [`Self::digest`], without the credentials. If only this stays the same, the keys have been rotated.
    pub(super) fn intent(&self, salt: &str) -> String {
        let mut bare = self.clone();
        bare.request.environment.retain(|name, _| !self.keys.contains(name));
        let is_key = |variable: &String| self.keys.contains(&format!("{TF_VAR}{variable}"));
        bare.request.offered.retain(|variable, _| !is_key(variable));
        bare.request.home.retain(|path, _| path == CLI_CONFIG);
        digest([bare.digest(salt), json!(self.provider).to_string()])
    }
}

impl Pass<'_> {
    /// The inputs that the spec and the objects that it names give now.
    pub(super) async fn gather_inputs(&mut self) -> Result<Inputs, Halt> {
        let mut inputs = self.gather_without_provider().await?;
        if let Some(provider) = self.provider().await? {
            let region = self.pin_region(&provider).await?;
            let variables = credentials::resolve(&self.reader, &provider, &region).await?.map_err(|why| {
                let (namespace, name) = self.provider_name();
                State::ProviderNotReady.because(format!("the Provider {namespace}/{name} is not ready: {why}"))
            })?;
            self.add_credentials(&mut inputs, variables)?;
            let keys = inputs.request.environment.iter().filter(|(_, value)| matches!(value, EnvValue::Secret(_)));
            inputs.keys = keys.map(|(name, _)| name.clone()).collect();
            inputs.provider = kube::ResourceExt::namespace(&provider).zip(provider.metadata.name);
            inputs.injected_identity = provider.spec.credentials.source == CredentialsSource::InjectedIdentity;
        }
        Ok(inputs)
    }

    /// Replaces the credentials in `saved` inputs with the current ones, as far as those can be read. Nothing else
    /// changes.
    pub(super) async fn with_fresh_keys(&self, mut saved: Inputs) -> Result<Inputs, Halt> {
        if let Some((namespace, name)) = &saved.provider
            && let Some(provider) = self.reader.get::<Provider>(namespace, name).await?
            && let Ok(variables) = credentials::resolve(&self.reader, &provider, "").await?
        {
            saved.request.environment.extend(variables.into_iter().filter(|(name, _)| saved.keys.contains(name)));
        }
        let home = self.home().await.unwrap_or_default();
        let known: Vec<_> = home.into_iter().filter(|(path, _)| saved.request.home.contains_key(path)).collect();
        saved.request.home.extend(known);
        Ok(saved)
    }

    /// The current inputs, without the Provider's credentials.
    pub(super) async fn gather_without_provider(&self) -> Result<Inputs, Halt> {
        let spec = &self.configuration.spec;
        let source = source(spec, self.settings().github_blocked).map_err(invalid)?;
        let mut request = RunRequest::new(source, self.locate()?.location, Goal::Apply);
        let engine = spec.engine.unwrap_or_default();
        if engine == Engine::Terraform {
            self.check_terraform_engine().map_err(invalid)?;
        }
        request.force_conflicts = spec.force_conflicts == Some(true);
        request.move_cluster = spec.move_cluster == Some(true);
        if (request.force_conflicts || request.move_cluster) && spec.resources.is_none() {
            return Err(invalid("spec.forceConflicts and spec.moveCluster have no effect without spec.resources"));
        }
        request.home = self.home().await?;
        let annotations = kube::ResourceExt::annotations(&self.configuration);
        let mut inputs = Inputs {
            engine,
            service_account: given(&spec.service_account_name).map(String::from),
            rerun: annotations.get(RERUN).cloned(),
            // Removing the annotation must not change the digest, and so start a run.
            upgrade: annotations.get(UPGRADE).or(self.ledger.pinning.upgraded.as_ref()).cloned(),
            ..Inputs::of(request)
        };
        self.add_variables_from(&mut inputs).await?;
        for (name, value) in spec.variable.iter().flatten() {
            inputs.request.sensitive_variables.remove(name);
            inputs.set(&format!("{TF_VAR}{name}"), value);
        }
        self.add_selected(&mut inputs.request).await?;
        self.add_credentials(&mut inputs, Variables::new())?;
        Ok(inputs)
    }

    /// Adds `credentials`, and then `spec.JobEnv`, which wins over them. Both win over variables.
    pub(super) fn add_credentials(&self, inputs: &mut Inputs, credentials: Variables) -> Result<(), Halt> {
        for (name, value) in credentials {
            inputs.put(&name, value, Form::Text);
        }
        for (name, value) in self.configuration.spec.job_env.iter().flatten() {
            inputs.set(name, value);
        }
        // Each name is also a key of the Secret `variable-ID`.
        let is_key =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        match inputs.request.known_environment().find(|(name, text)| !is_key(name) || text.contains('\0')) {
            Some((name, _)) => Err(invalid(format!(
                "{name:?} cannot be passed to a run: a name has only ASCII letters, digits and -._, and a value no NUL"
            ))),
            None => Ok(()),
        }
    }

    /// A digest of the spec's source, variables and login. A change of `interval`, `retry` and the like does not affect
    /// it.
    pub(super) fn spec_digest(&self) -> String {
        let it = &self.configuration.spec;
        let source = json!([it.hcl, it.remote, it.path, it.git_ref, it.resources, it.engine]);
        // Ledgers hold digests that were made without this field, so it counts only when it is set.
        let source = if it.move_cluster == Some(true) { json!([source, "moveCluster"]) } else { source };
        let login =
            json!([it.provider_ref, it.inline_credentials, it.custom_region, it.service_account_name, it.job_env]);
        digest(
            [source, login, json!([it.variable, it.variables_from, it.extra_resources, it.extra_resources_policy])]
                .map(|part| part.to_string()),
        )
    }

    fn provider_name(&self) -> (&str, &str) {
        let reference = self.configuration.spec.provider_ref.as_ref();
        let namespace = reference.map(|it| it.namespace.as_str()).filter(|namespace| !namespace.is_empty());
        (namespace.unwrap_or("default"), reference.map_or("default", |it| &it.name))
    }

    /// The Provider that the spec names. Absent with `inlineCredentials`.
    async fn provider(&self) -> Result<Option<Provider>, Halt> {
        if self.configuration.spec.inline_credentials == Some(true) {
            return Ok(None);
        }
        let (namespace, name) = self.provider_name();
        self.may_refer("spec.providerRef", namespace)?;
        let provider = self.reader.get::<Provider>(namespace, name).await?;
        Ok(Some(provider.ok_or_else(|| State::Authorizing.because("provider not found"))?))
    }

    /// The region to use. The Provider's is written into the spec, so that a later change of the Provider does not move
    /// the resources.
    async fn pin_region(&mut self, provider: &Provider) -> Result<String, Halt> {
        match (given(&self.configuration.spec.custom_region), given(&provider.spec.region)) {
            (Some(own), _) => Ok(own.into()),
            (None, None) => Ok(String::new()),
            (None, Some(region)) => {
                if !self.is_deleted() {
                    self.amend(json!({ "spec": { "customRegion": region } })).await?;
                }
                Ok(region.into())
            }
        }
    }

    /// Where `spec.backend` leads, if the Configuration may use that namespace.
    pub(super) fn locate(&self) -> Result<super::backend::Located, Halt> {
        let located = super::backend::locate(&self.configuration, self.settings()).map_err(invalid)?;
        if let StateLocation::Kubernetes { namespace, .. } = &located.location
            && Some(namespace) != self.settings().backend_namespace.as_ref()
        {
            self.may_refer("spec.backend", namespace)?;
        }
        Ok(located)
    }
}

/// The module or the Spec that `spec` gives.
pub(super) fn source(spec: &ConfigurationSpec, github_blocked: bool) -> Result<Source, SpecError> {
    match (given(&spec.hcl), given(&spec.remote), &spec.resources) {
        (None, None, None) => Err(SpecError::NoSource),
        (Some(_), Some(_), _) => Err(SpecError::HclAndRemote),
        (Some(text), None, None) => Ok(Source::module([(MAIN, text)])),
        (None, Some(url), None) => Ok(Source::Git {
            url: if github_blocked && let Some(mirror) = on_gitee(url) { mirror } else { url.into() },
            reference: spec.git_ref.as_ref().and_then(reference),
            path: spec.path.clone().unwrap_or_default(),
        }),
        (None, None, Some(_)) if spec.variable.iter().flatten().next().is_some() || spec.variables_from.is_some() => {
            Err(SpecError::ResourcesWithVariables)
        }
        (None, None, Some(resources)) => kusion_spec(resources),
        _ => Err(SpecError::ResourcesAndModule),
    }
}

fn kusion_spec(resources: &Json) -> Result<Source, SpecError> {
    let text = match resources {
        Json::String(text) => text.clone(),
        Json::Array(_) => format!("{:#}", json!({ "resources": resources })),
        whole => format!("{whole:#}"),
    };
    // A tenant's kubeconfig could name any program to run, and any of the operator's files.
    if terrane_run::front::spec::chooses_cluster(&text) {
        return Err(SpecError::ResourcesChooseCluster);
    }
    Ok(Source::Spec(text))
}

fn reference(git_ref: &GitRef) -> Option<GitReference> {
    let one = |text, kind: fn(String) -> GitReference| given(text).map(|text| kind(text.into()));
    one(&git_ref.commit, GitReference::Commit)
        .or_else(|| one(&git_ref.tag, GitReference::Tag))
        .or_else(|| one(&git_ref.branch, GitReference::Branch))
}

/// The mirror on Gitee that terraform-controller uses for a repository on GitHub.
fn on_gitee(url: &str) -> Option<String> {
    let path = url.strip_prefix("https://github.com/")?;
    let (_, repository) = path.split_once('/')?;
    if path.starts_with("kubevela-contrib") {
        Some(format!("https://gitee.com/{path}"))
    } else {
        Some(format!("https://gitee.com/kubevela-terraform-source/{repository}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn github_is_replaced_by_its_mirrors() {
        let mirror = |url| on_gitee(url).unwrap_or_default();
        assert_eq!(mirror("https://github.com/kubevela-contrib/m.git"), "https://gitee.com/kubevela-contrib/m.git");
        assert_eq!(mirror("https://github.com/someone/m.git"), "https://gitee.com/kubevela-terraform-source/m.git");
        assert_eq!(mirror("https://example.com/someone/m.git"), "");
    }

    #[test]
    fn a_commit_wins_over_a_tag_and_a_tag_over_a_branch() {
        let of = |commit: &str, tag: &str| {
            reference(&GitRef { commit: Some(commit.into()), tag: Some(tag.into()), branch: Some("b".into()) })
        };
        assert_eq!(of("c", "t"), Some(GitReference::Commit("c".into())));
        assert_eq!(of("", "t"), Some(GitReference::Tag("t".into())));
        assert_eq!(of("", ""), Some(GitReference::Branch("b".into())));
    }
}
