//! `InfrastructureConfig`, and the rules for it that need no cloud.

use ipnet::Ipv4Net;
use regex_lite::Regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::infrastructure::{ErrorCode, Problem};

/// The `apiVersion` of both configs, of the provider status, and of a state that Gardener's own reconciler wrote.
pub(super) const API_VERSION: &str = "openstack.provider.extensions.gardener.cloud/v1alpha1";
pub(super) const CONFIG: &str = "spec.providerConfig";

/// Reads the object of the kind `kind` that is embedded at `field`.
pub(super) fn decode<T: DeserializeOwned>(field: &str, kind: &str, embedded: Option<&Value>) -> Result<T, Problem> {
    let object = embedded.and_then(Value::as_object);
    let mut object =
        object.ok_or_else(|| Problem::invalid(field, format!("an object of the kind {kind} is required")))?.clone();
    for (name, expected) in [("apiVersion", API_VERSION), ("kind", kind)] {
        if object.remove(name).is_none_or(|given| given != expected) {
            return Err(Problem::invalid(&format!("{field}.{name}"), format!("must be {expected}")));
        }
    }
    let mut object = Value::Object(object);
    drop_nulls(&mut object);
    serde_path_to_error::deserialize(object)
        .map_err(|error| Problem::invalid(format!("{field}.{}", error.path()).trim_end_matches('.'), error.inner()))
}

/// Go writes an empty list as null, and reads null as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Config {
    pub(super) floating_pool_name: String,
    pub(super) floating_pool_subnet_name: Option<String>,
    pub(super) networks: Networks,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Networks {
    workers: String,
    worker: String,
    pub(super) id: Option<String>,
    pub(super) router: Option<Router>,
    pub(super) share_network: ShareNetwork,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Router {
    pub(super) id: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct ShareNetwork {
    pub(super) enabled: bool,
}

impl Config {
    pub(super) fn decode(embedded: Option<&Value>) -> Result<Self, Problem> {
        let unsupported = |field: &str| {
            let is_given = embedded.is_some_and(|config| !config["networks"][field].is_null());
            is_given.then(|| "is not supported by terrane, so leave this shoot to Gardener's own controller".into())
        };
        reject([("networks.ipv6", unsupported("ipv6")), ("networks.subnetPool", unsupported("subnetPool"))])?;
        decode(CONFIG, "InfrastructureConfig", embedded)
    }

    pub(super) fn workers(&self) -> &str {
        if self.networks.workers.is_empty() { &self.networks.worker } else { &self.networks.workers }
    }

    /// Names every field that is wrong.
    pub(super) fn validate(&self) -> Result<(), Problem> {
        let Networks { workers, worker, id, router, .. } = &self.networks;
        let pattern = self.floating_pool_subnet_name.as_deref();
        let mistakes = [
            ("floatingPoolName", name_mistake(&self.floating_pool_name)),
            (
                "floatingPoolSubnetName",
                pattern.and_then(|it| name_mistake(it).or_else(|| Some(subnet_pattern(it).err()?.to_string()))),
            ),
            (
                "floatingPoolSubnetName",
                pattern.and(router.as_ref()).map(|_| "cannot be set with networks.router".into()),
            ),
            ("networks.workers", self.workers().is_empty().then(|| "is required".into())),
            ("networks.workers", cidr_mistake(workers)),
            ("networks.worker", cidr_mistake(worker)),
            ("networks.id", id.as_deref().and_then(uuid_mistake)),
            ("networks.router.id", router.as_ref().and_then(|router| uuid_mistake(&router.id))),
        ];
        reject(mistakes)
    }
}

/// Fails, naming each field that has a mistake, if any has.
pub(super) fn reject<const N: usize>(mistakes: [(&str, Option<String>); N]) -> Result<(), Problem> {
    let texts: Vec<_> =
        mistakes.into_iter().filter_map(|(field, why)| Some(format!("{CONFIG}.{field}: {}", why?))).collect();
    if texts.is_empty() { Ok(()) } else { Err(Problem::new(ErrorCode::Configuration, texts.join("; "))) }
}

fn name_mistake(name: &str) -> Option<String> {
    let is_valid = (1..=255).contains(&name.chars().count()) && !name.contains(['{', '}', '[', ']', '\n']);
    (!is_valid).then(|| "must have 1 to 255 characters, without braces, brackets or line breaks".into())
}

/// A pattern for the names of floating subnets that cannot be compiled.
#[derive(Debug, thiserror::Error)]
#[error("{pattern:?} is not a regular expression: {cause}")]
pub(super) struct InvalidPattern {
    pattern: String,
    #[source]
    cause: regex_lite::Error,
}

pub(super) fn subnet_pattern(pattern: &str) -> Result<Regex, InvalidPattern> {
    Regex::new(pattern).map_err(|cause| InvalidPattern { pattern: pattern.into(), cause })
}

fn cidr_mistake(cidr: &str) -> Option<String> {
    if cidr.is_empty() {
        return None;
    }
    match cidr.parse::<Ipv4Net>().map(|range| range.trunc().to_string()) {
        Ok(canonical) => (canonical != cidr).then(|| format!("{cidr:?} must be written as {canonical}")),
        Err(_) => Some(format!("{cidr:?} is not an IPv4 range such as 10.250.0.0/19")),
    }
}

fn uuid_mistake(id: &str) -> Option<String> {
    let is_uuid =
        id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    (!is_uuid).then(|| format!("{id:?} is not a UUID"))
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    const UUID: &str = "0a1b2c3d-0000-4000-8000-00000000000f";

    pub(in super::super) fn embedded(kind: &str, mut fields: Value) -> Value {
        (fields["apiVersion"], fields["kind"]) = (API_VERSION.into(), kind.into());
        fields
    }

    fn check(fields: Value) -> Result<Config, Problem> {
        let config = Config::decode(Some(&embedded("InfrastructureConfig", fields)))?;
        config.validate().map(|()| config)
    }

    #[test]
    fn each_mistake_names_its_field() {
        for (field, subnet, networks) in [
            ("networks.workers: is required", None, json!({})),
            ("networks.workers: \"10.0.0.1/8\" must be written as 10.0.0.0/8", None, json!({"workers": "10.0.0.1/8"})),
            ("networks.workers: invalid type", None, json!({"workers": 8})),
            ("networks.worker: \"fd00::/8\" is not an IPv4", None, json!({"worker": "fd00::/8"})),
            ("networks.wrokers: unknown field", None, json!({"wrokers": "10.0.0.0/8"})),
            ("networks.ipv6: is not supported", None, json!({"ipv6": {"nodeCIDR": "2001:db8::/64"}})),
            ("networks.subnetPool: is not supported", None, json!({"subnetPool": {"id": UUID, "prefixLength": 24}})),
            ("networks.id: \"mine\" is not a UUID", None, json!({"id": "mine"})),
            ("networks.router.id: \"\" is not a UUID", None, json!({"router": {}})),
            ("floatingPoolSubnetName: cannot be set", Some("a"), json!({"router": {"id": UUID}})),
            ("floatingPoolSubnetName: \"(\" is not a regular expression", Some("("), json!({})),
            ("floatingPoolSubnetName: must have", Some("a[12]"), json!({})),
            ("floatingPoolName: must have", None, json!({})),
        ] {
            let problem = check(json!({"floatingPoolSubnetName": subnet, "networks": networks})).unwrap_err();
            assert!(problem.description.contains(&format!("spec.providerConfig.{field}")), "{problem}");
            assert_eq!(problem.codes, [ErrorCode::Configuration].into());
        }
        assert!(Config::decode(None).unwrap_err().description.starts_with("spec.providerConfig: "));
        assert!(
            Config::decode(Some(&json!({}))).unwrap_err().description.starts_with("spec.providerConfig.apiVersion")
        );
    }

    #[test]
    fn the_old_spelling_of_workers_counts_only_without_the_new() {
        let workers = |networks| check(json!({"floatingPoolName": "öffentlich", "networks": networks})).unwrap();
        assert_eq!(workers(json!({"worker": "10.1.0.0/16", "workers": ""})).workers(), "10.1.0.0/16");
        assert_eq!(workers(json!({"worker": "10.1.0.0/16", "workers": "10.2.0.0/16"})).workers(), "10.2.0.0/16");
    }
}
