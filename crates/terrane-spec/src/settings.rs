//! What a Spec says for all of its providers: `context`, `secretStore` and the `kubeConfig` extension.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use terrane_model::value::{Type, Value, json};
use terrane_model::{Diagnostic, Diagnostics};

use crate::document::{invalid, read};
use crate::yaml::{Entry, Node};
use crate::{SecretRef, SecretStore, SpecInputs};

pub(crate) const KUBECONFIG_CONTENT: &str = "KUBECONFIG_CONTENT";
pub(crate) const KUBECONFIG_PATH: &str = "KUBECONFIG_PATH";

/// The keys of `context` that mean something, and whether each may be a secret reference. Those that are not about
/// the cluster go into the providers' environment.
const KEYS: [(&str, bool); 11] = [
    (KUBECONFIG_CONTENT, true),
    (KUBECONFIG_PATH, false),
    ("AWS_ACCESS_KEY_ID", true),
    ("AWS_SECRET_ACCESS_KEY", true),
    ("AWS_REGION", false),
    ("ALICLOUD_ACCESS_KEY", true),
    ("ALICLOUD_SECRET_KEY", true),
    ("ALICLOUD_REGION", false),
    ("VIETTEL_CLOUD_CMP_URL", false),
    ("VIETTEL_CLOUD_USER_TOKEN", false),
    ("VIETTEL_CLOUD_PROJECT_ID", false),
];

/// What a Spec says besides its resources, as the sidecar remembers it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SpecSettings {
    /// Secret references are kept as they are written.
    pub(crate) context: BTreeMap<String, String>,
    pub(crate) secret_store: Option<SecretStore>,
    pub(crate) kube_config: Option<String>,
    pub(crate) cluster: ClusterChoice,
}

/// What the caller said about the cluster. It is remembered so that a run without the Spec reaches the same one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ClusterChoice {
    pub(crate) kubeconfig: Option<String>,
    pub(crate) kubeconfig_variable: Option<String>,
    /// Only format 1 stores it. Since then each object's notes have the context.
    #[serde(default, skip_serializing)]
    pub(crate) context: Option<String>,
}

impl ClusterChoice {
    /// A command-line option replaces the remembered choice of cluster. `$KUBECONFIG` does not.
    pub(crate) fn update(&mut self, now: &SpecInputs) {
        self.kubeconfig = now.kubeconfig.clone().or(self.kubeconfig.take());
        self.context = now.kube_context.clone().or(self.context.take());
        self.kubeconfig_variable = self.kubeconfig_variable.take().or_else(|| now.kubeconfig_variable.clone());
    }
}

impl SpecSettings {
    pub(crate) fn read(context: Option<&Node>, secret_store: Option<&Node>, problems: &mut Diagnostics) -> Self {
        let mut settings =
            Self { secret_store: secret_store.and_then(|node| store(node, problems)), ..Self::default() };
        for (key, _) in KEYS {
            // For a while, Kusion spelled the cluster's keys in lower case.
            let lower = || if is_about_cluster(key) { context?.get(&key.to_lowercase()) } else { None };
            let Some(node) = context.and_then(|context| context.get(key)).or_else(lower) else { continue };
            match node.to_value().convert(&Type::String).ok().and_then(|text| text.as_str().map(String::from)) {
                Some(text) if text.is_empty() => {}
                Some(text) => drop(settings.context.insert(key.into(), text)),
                None => problems.push(invalid(format!("{key} must be a string."), &node.span)),
            }
        }
        settings
    }

    /// The keys of `context` that a provider of the given kind uses, each with its text and the reference that it is.
    pub(crate) fn entries(&self, cluster: bool) -> impl Iterator<Item = (&'static str, &str, Option<SecretRef>)> {
        KEYS.into_iter().filter(move |(key, _)| is_about_cluster(key) == cluster).filter_map(|(key, may_refer)| {
            let text = self.context.get(key)?;
            let reference = if may_refer { SecretRef::parse(text) } else { None };
            Some((key, text.as_str(), reference))
        })
    }
}

fn is_about_cluster(key: &str) -> bool {
    key.starts_with("KUBECONFIG_")
}

fn store(node: &Node, problems: &mut Diagnostics) -> Option<SecretStore> {
    read::allow_only(node, &["provider"], problems);
    let provider = read::map(node, "provider", problems)?;
    let given: Vec<_> = provider.entries().iter().filter(|entry| !entry.value.is_null()).collect();
    let [entry] = given[..] else {
        problems.extend(given.get(1).map(|second| invalid("A secret store has one provider.", &second.key_span)));
        return None;
    };
    let text = json::encode_plain(&all_text(&entry.value)).unwrap_or_default();
    let parsed = serde_json::from_str(&format!("{{{}: {text}}}", serde_json::Value::from(&*entry.key)));
    problems.absorb(parsed.map_err(|error| unreadable(&error, entry)))
}

/// Every setting of a store is a string, even one that YAML takes for a number.
fn all_text(node: &Node) -> Value {
    fn convert(value: &Value) -> Value {
        value.convert(&Type::String).unwrap_or_else(|_| value.map_children(convert))
    }
    convert(&node.to_value())
}

fn unreadable(error: &serde_json::Error, entry: &Entry) -> Diagnostic {
    let message = error.to_string();
    // A message about a type quotes the value, which may be a secret.
    let cause = message
        .split(" at line ")
        .next()
        .filter(|cause| !cause.starts_with("invalid"))
        .unwrap_or("a setting is of the wrong type");
    invalid(format!("This secret store cannot be read: {cause}."), &entry.key_span)
}
