//! Where a Configuration's state is, by terraform-controller's rules.

use kube::ResourceExt;
use terrane_run::model::Source;
use terrane_run::model::value::json::quote;
use terrane_run::syntax::{self, Block, Item};

use super::spec_error::{InlineBackendError, SpecError};
use crate::ConfigurationSettings;
use crate::api::{Backend, Configuration, KubernetesBackend, S3Backend, given};
use crate::execution::StateLocation;
use crate::names::state_suffix;

/// The place of a state, and where it was before the operator had a controller namespace.
pub(super) struct Located {
    pub(super) location: StateLocation,
    pub(super) former: Option<StateLocation>,
}

/// Where `spec.backend` leads.
pub(super) fn locate(configuration: &Configuration, settings: &ConfigurationSettings) -> Result<Located, SpecError> {
    let backend = configuration.spec.backend.clone().unwrap_or_default();
    let explicit = match (given(&backend.inline), given(&backend.backend_type)) {
        (Some(_), Some(_)) => return Err(SpecError::TwoBackends),
        (Some(text), None) => parse(text)?,
        (None, _) => backend,
    };

    let location = match given(&explicit.backend_type) {
        None => return Ok(implied(configuration, given(&explicit.secret_suffix), settings)),
        Some("kubernetes") => {
            let KubernetesBackend { secret_suffix, namespace } =
                explicit.kubernetes.ok_or(SpecError::NoBackendSettings("kubernetes"))?;
            let namespace = given(&namespace).or(settings.backend_namespace.as_deref()).unwrap_or("default");
            StateLocation::Kubernetes { namespace: namespace.into(), suffix: secret_suffix }
        }
        Some("s3") => {
            let S3Backend { bucket, key, region } = explicit.s3.ok_or(SpecError::NoBackendSettings("s3"))?;
            StateLocation::S3 { bucket, key, region: given(&region).map(String::from) }
        }
        Some(other) => return Err(SpecError::UnsupportedBackend(other.into())),
    };
    Ok(Located { location, former: None })
}

/// The Secret for a spec that chooses no backend. With a controller namespace it is named by the Configuration's UID,
/// because Configurations of different namespaces may have the same name.
fn implied(configuration: &Configuration, suffix: Option<&str>, settings: &ConfigurationSettings) -> Located {
    let namespace = settings.backend_namespace.clone().or_else(|| configuration.namespace()).unwrap_or_default();
    let secret = |suffix| StateLocation::Kubernetes { namespace: namespace.clone(), suffix };
    let by_name = secret(suffix.map_or_else(|| state_suffix(&configuration.name_any()), String::from));
    match settings.controller_namespace {
        Some(_) => Located { location: secret(configuration.uid().unwrap_or_default()), former: Some(by_name) },
        None => Located { location: by_name, former: None },
    }
}

/// Reads a `backend` block, bare or inside a `terraform` block, as if its settings were given as fields.
fn parse(text: &str) -> Result<Backend, InlineBackendError> {
    fn only(items: &[Item]) -> Option<&Block> {
        match items {
            [Item::Block(block)] if &*block.kind.text == "terraform" => only(block.body.items()),
            [Item::Block(block)] if &*block.kind.text == "backend" && block.labels.len() == 1 => Some(block),
            _ => None,
        }
    }
    let body = syntax::parse_native(&Source::new("inline", text)).map_err(InlineBackendError::Syntax)?;
    let block = only(body.items()).ok_or(InlineBackendError::NotOneBlock)?;
    let kind = block.labels[0].text.to_string();
    let allowed: &'static [&str] = match kind.as_str() {
        "kubernetes" => &["secret_suffix", "namespace"],
        "s3" => &["bucket", "key", "region"],
        _ => return Ok(Backend { backend_type: Some(kind), ..Backend::default() }),
    };
    let mut settings = serde_json::Map::new();
    for item in block.body.items() {
        let name = item.name().text.to_string();
        let attribute = match item {
            Item::Attribute(attribute) if allowed.contains(&name.as_str()) => attribute,
            _ => return Err(InlineBackendError::UnsupportedSetting { name, allowed }),
        };
        let Some(text) = attribute.value.constant().ok().and_then(|value| value.as_str().map(String::from)) else {
            return Err(InlineBackendError::NotAString(name));
        };
        settings.insert(name, text.into());
    }
    serde_json::from_value(serde_json::json!({ "backendType": kind, &kind: settings }))
        .map_err(InlineBackendError::Incomplete)
}

/// The block with which Terraform finds `location` from inside a Pod.
pub(super) fn block(location: &StateLocation) -> String {
    let literal = |text: &str| quote(text).replace("${", "$${").replace("%{", "%%{");
    let (kind, settings) = match location {
        StateLocation::Kubernetes { namespace, suffix } => {
            let settings = [
                ("secret_suffix", literal(suffix)),
                ("in_cluster_config", "true".into()),
                ("namespace", literal(namespace)),
            ];
            ("kubernetes", settings.to_vec())
        }
        StateLocation::S3 { bucket, key, region } => {
            let region = region.as_deref().map(|region| ("region", literal(region)));
            ("s3", [("bucket", literal(bucket)), ("key", literal(key))].into_iter().chain(region).collect())
        }
        _ => return String::new(),
    };
    let lines: String = settings.iter().map(|(name, value)| format!("    {name} = {value}\n")).collect();
    format!("\nterraform {{\n  backend \"{kind}\" {{\n{lines}  }}\n}}\n")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn place(backend: Json, backend_namespace: Option<&str>, controller_namespace: Option<&str>) -> String {
        let object =
            json!({ "metadata": { "name": "db", "namespace": "team", "uid": "1-2" }, "spec": { "backend": backend } });
        let settings = ConfigurationSettings {
            backend_namespace: backend_namespace.map(String::from),
            controller_namespace: controller_namespace.map(String::from),
            ..ConfigurationSettings::default()
        };
        let configuration = serde_json::from_value(object).expect("the object fits its type");
        locate(&configuration, &settings).map_or_else(|why| why.to_string(), |located| located.location.to_string())
    }

    #[test]
    fn each_form_leads_where_it_does_upstream() {
        let explicit = json!({ "backendType": "kubernetes", "kubernetes": { "secret_suffix": "x" } });
        let inline =
            json!({ "inline": "terraform {\r\n backend \"s3\" {\r\n bucket = \"b\"\r\n key = \"k\"\r\n }\r\n}" });
        assert_eq!(place(json!(null), None, None), "the Secret team/tfstate-default-db");
        assert_eq!(place(json!({ "secretSuffix": "x" }), Some("vela"), None), "the Secret vela/tfstate-default-x");
        assert_eq!(place(json!({ "secretSuffix": "x" }), None, Some("run")), "the Secret team/tfstate-default-1-2");
        assert_eq!(place(explicit.clone(), Some("vela"), Some("run")), "the Secret vela/tfstate-default-x");
        assert_eq!(place(explicit, None, None), "the Secret default/tfstate-default-x");
        assert_eq!(place(inline, None, None), "s3://b/k");
    }

    #[test]
    fn a_mistake_is_named() {
        for (backend, says) in [
            (json!({ "backendType": "s3" }), "spec.backend.s3 must be set"),
            (json!({ "backendType": "s3", "inline": "x" }), "exclude each other"),
            (json!({ "inline": "backend \"gcs\" {}" }), "\"gcs\" is not supported"),
            (json!({ "inline": "backend \"s3\" {" }), "is malformed"),
            (json!({ "inline": "backend \"s3\" { bucket = \"b\" }" }), "missing field `key`"),
            (json!({ "inline": "backend \"kubernetes\" { host = \"h\" }" }), "sets host"),
        ] {
            let message = place(backend, None, None);
            assert!(message.contains(says), "{message}");
        }
    }
}
