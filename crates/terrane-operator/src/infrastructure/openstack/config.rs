//! `InfrastructureConfig` and `CloudProfileConfig`, and the rules for them that need no cloud.

use std::net::IpAddr;

use ipnet::Ipv4Net;
use regex_lite::Regex;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::infrastructure::{ErrorCode, Problem};

/// Of both configs, of the provider status, and of a state that Gardener's own reconciler wrote.
pub(super) const API_VERSION: &str = "openstack.provider.extensions.gardener.cloud/v1alpha1";
pub(super) const CONFIG: &str = "spec.providerConfig";
pub(super) const PROFILE: &str = "Cluster spec.cloudProfile.spec.providerConfig";

/// Reads the object of the kind `kind` that is embedded at `field`.
fn decode<T: DeserializeOwned>(field: &str, kind: &str, embedded: Option<&Value>) -> Result<T, Problem> {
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
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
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
            ("floatingPoolSubnetName", pattern.and_then(|it| name_mistake(it).or_else(|| subnet_pattern(it).err()))),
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

/// Fails if any field of the config comes with what is wrong with it.
pub(super) fn reject<const N: usize>(mistakes: [(&str, Option<String>); N]) -> Result<(), Problem> {
    let texts: Vec<_> =
        mistakes.into_iter().filter_map(|(field, why)| Some(format!("{CONFIG}.{field}: {}", why?))).collect();
    if texts.is_empty() { Ok(()) } else { Err(Problem::new(ErrorCode::Configuration, texts.join("; "))) }
}

fn name_mistake(name: &str) -> Option<String> {
    let is_valid = (1..=255).contains(&name.chars().count()) && !name.contains(['{', '}', '[', ']', '\n']);
    (!is_valid).then(|| "must have 1 to 255 characters, without braces, brackets or line breaks".into())
}

pub(super) fn subnet_pattern(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| format!("{pattern:?} is not a regular expression: {error}"))
}

fn cidr_mistake(cidr: &str) -> Option<String> {
    match cidr.parse::<Ipv4Net>().map(|range| range.trunc().to_string()) {
        _ if cidr.is_empty() => None,
        Ok(canonical) => (canonical != cidr).then(|| format!("{cidr:?} must be written as {canonical}")),
        Err(_) => Some(format!("{cidr:?} is not an IPv4 range such as 10.250.0.0/19")),
    }
}

fn uuid_mistake(id: &str) -> Option<String> {
    let is_uuid =
        id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    (!is_uuid).then(|| format!("{id:?} is not a UUID"))
}

/// The fields that begin with an underscore are for Gardener's other controllers.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Profile {
    #[serde(rename = "keystoneURL")]
    keystone_url: String,
    #[serde(rename = "keystoneURLs")]
    keystone_urls: Vec<RegionalKeystone>,
    #[serde(rename = "keystoneCACert")]
    keystone_ca_cert: String,
    pub(super) keystone_force_insecure: bool,
    pub(super) dns_servers: Vec<IpAddr>,
    #[serde(rename = "useSNAT")]
    pub(super) use_snat: bool,
    constraints: Constraints,
    _machine_images: IgnoredAny,
    _dhcp_domain: IgnoredAny,
    _request_timeout: IgnoredAny,
    _rescan_block_storage_on_resize: IgnoredAny,
    #[serde(rename = "ignoreVolumeAZ")]
    _ignore_volume_az: IgnoredAny,
    _node_volume_attach_limit: IgnoredAny,
    _use_octavia: IgnoredAny,
    _server_group_policies: IgnoredAny,
    _resolv_conf_options: IgnoredAny,
    _storage_classes: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct RegionalKeystone {
    region: String,
    url: String,
    ca_cert: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Constraints {
    floating_pools: Vec<FloatingPool>,
    _load_balancer_providers: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct FloatingPool {
    name: String,
    region: Option<String>,
    default_floating_subnet: Option<String>,
    non_constraining: bool,
    _domain: IgnoredAny,
    _load_balancer_classes: IgnoredAny,
}

impl Profile {
    pub(super) fn decode(embedded: Option<&Value>) -> Result<Self, Problem> {
        decode(PROFILE, "CloudProfileConfig", embedded)
    }

    fn regional(&self, region: &str) -> Option<&RegionalKeystone> {
        self.keystone_urls.iter().find(|keystone| keystone.region == region)
    }

    pub(super) fn keystone_url(&self, region: &str) -> Result<&str, Problem> {
        let url = self.regional(region).map_or(&self.keystone_url, |keystone| &keystone.url);
        if url.is_empty() {
            let why = format!("is required, as keystoneURLs has no URL for the region {region:?}");
            return Err(Problem::invalid(&format!("{PROFILE}.keystoneURL"), why));
        }
        Ok(url)
    }

    /// Empty if there is none.
    pub(super) fn keystone_ca(&self, region: &str) -> &str {
        let regional = self.regional(region).map(|keystone| &keystone.ca_cert);
        regional.filter(|pem| !pem.is_empty()).unwrap_or(&self.keystone_ca_cert)
    }

    /// The default of the entry that fits `pool` best, even if a worse one has a default and that one has none.
    pub(super) fn default_floating_subnet(&self, pool: &str, region: &str) -> Option<&str> {
        let in_region = self.constraints.floating_pools.iter().filter(|entry| entry.region.as_deref() == Some(region));
        let fitting = in_region.filter_map(|entry| Some((entry, matched_length(&entry.name, pool)?)));
        // Reversed, so that the first of equals wins.
        let (best, _) = fitting.rev().max_by_key(|(entry, length)| (!entry.non_constraining, *length))?;
        best.default_floating_subnet.as_deref()
    }
}

/// How much of `name` is spelled out by `pattern`, which may begin or end with `*`. A bare `*` matches nothing.
fn matched_length(pattern: &str, name: &str) -> Option<usize> {
    let prefix = pattern.strip_suffix('*').filter(|prefix| name.starts_with(prefix));
    let suffix = pattern.strip_prefix('*').filter(|suffix| name.ends_with(suffix));
    (pattern == name).then_some(name).or(prefix).or(suffix).map(str::len).filter(|length| *length > 0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const UUID: &str = "0a1b2c3d-0000-4000-8000-00000000000f";

    fn embedded(kind: &str, mut fields: Value) -> Value {
        (fields["apiVersion"], fields["kind"]) = (API_VERSION.into(), kind.into());
        fields
    }

    fn check(fields: Value) -> Result<Config, Problem> {
        let config = Config::decode(Some(&embedded("InfrastructureConfig", fields)))?;
        config.validate().map(|()| config)
    }

    fn profile(fields: Value) -> Profile {
        Profile::decode(Some(&embedded("CloudProfileConfig", fields))).unwrap()
    }

    #[test]
    fn each_mistake_names_its_field() {
        for (field, subnet, networks) in [
            ("networks.workers: is required", None, json!({})),
            ("networks.workers: \"10.0.0.1/8\" must be written as 10.0.0.0/8", None, json!({"workers": "10.0.0.1/8"})),
            ("networks.workers: invalid type", None, json!({"workers": 8})),
            ("networks.worker: \"fd00::/8\" is not an IPv4", None, json!({"worker": "fd00::/8"})),
            ("networks.wrokers: unknown field", None, json!({"wrokers": "10.0.0.0/8"})),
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

    #[test]
    fn a_regions_own_keystone_comes_first() {
        let regional = json!([{"region": "a", "url": "https://a", "caCert": "A"}, {"region": "b", "url": "https://b"}]);
        let both = profile(json!({"keystoneURLs": regional, "keystoneURL": "https://all", "keystoneCACert": "ALL"}));
        let found = ["a", "b", "c"].map(|region| (both.keystone_url(region).unwrap(), both.keystone_ca(region)));
        assert_eq!(found, [("https://a", "A"), ("https://b", "ALL"), ("https://all", "ALL")]);
        assert!(profile(json!({"keystoneURLs": regional})).keystone_url("c").is_err());
    }

    #[test]
    fn the_fields_of_other_controllers_are_passed_over() {
        let others = "machineImages dhcpDomain requestTimeout rescanBlockStorageOnResize ignoreVolumeAZ \
                      nodeVolumeAttachLimit useOctavia serverGroupPolicies resolvConfOptions storageClasses";
        let mut fields: Value = others.split_whitespace().map(|name| (name, 1)).collect();
        let pool = json!({"name": "*", "domain": "d", "loadBalancerClasses": []});
        fields["constraints"] = json!({"loadBalancerProviders": [], "floatingPools": [pool]});
        fields["dnsServers"] = Value::Null;
        assert!(profile(fields.clone()).dns_servers.is_empty());

        fields["dnsServer"] = json!([]);
        assert!(Profile::decode(Some(&embedded("CloudProfileConfig", fields))).is_err());
    }

    #[test]
    fn the_longest_constraining_match_in_the_region_gives_the_default_subnet() {
        let entry = |name, region, loose| json!({"name": name, "region": region, "nonConstraining": loose, "defaultFloatingSubnet": name});
        let pools = [
            entry("*", Some("r"), false),
            entry("fip-*", Some("r"), false),
            entry("*-east-1", Some("r"), false),
            entry("fip-loose", Some("r"), true),
            entry("spare", Some("r"), true),
            entry("everywhere", None, false),
        ];
        let profile = profile(json!({"constraints": {"floatingPools": pools}}));
        let found = ["fip-a", "fip-east-1", "fip-loose", "spare", "everywhere"]
            .map(|pool| profile.default_floating_subnet(pool, "r"));
        assert_eq!(found, [Some("fip-*"), Some("*-east-1"), Some("fip-*"), Some("spare"), None]);
        assert_eq!(profile.default_floating_subnet("fip-a", "elsewhere"), None);
    }
}
