//! `CloudProfileConfig`: where Keystone is, and which floating pools there are.

use std::net::IpAddr;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::config::decode;
use crate::infrastructure::Problem;

pub(super) const PROFILE: &str = "Cluster spec.cloudProfile.spec.providerConfig";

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
    domain: Option<String>,
    default_floating_subnet: Option<String>,
    non_constraining: bool,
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

    /// Whether a shoot may use `pool`. Entries that constrain its region and domain together overrule those for one
    /// of the two, and those overrule the entries for all. One that is not constraining only ever adds a pool.
    pub(super) fn allows(&self, pool: &str, region: &str, domain: &str) -> bool {
        let entries = &self.constraints.floating_pools;
        // Whether an entry of the level names the pool, and the names by which the level constrains.
        let level = |scope: (Option<&str>, Option<&str>), is_overruled: bool| {
            let counting = entries.iter().filter(|entry| {
                (entry.region.as_deref(), entry.domain.as_deref()) == scope && (entry.non_constraining || !is_overruled)
            });
            let is_named =
                counting.clone().any(|entry| entry.name == "*" || matched_length(&entry.name, pool).is_some());
            (is_named, counting.filter(|entry| !entry.non_constraining).map(|entry| &entry.name).collect::<Vec<_>>())
        };
        let (by_both, both) = level((Some(region), Some(domain)), false);
        let (by_region, regional) = level((Some(region), None), !both.is_empty());
        let (by_domain, domains) = level((None, Some(domain)), !both.is_empty());
        let is_constrained = !both.is_empty()
            || regional.is_empty() != domains.is_empty()
            || regional.iter().any(|name| domains.contains(name));
        entries.is_empty()
            || by_both
            || by_region && (by_domain || domains.is_empty())
            || by_domain && regional.is_empty()
            || level((None, None), is_constrained).0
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

    use super::super::config::tests::embedded;
    use super::*;

    fn profile(fields: Value) -> Profile {
        Profile::decode(Some(&embedded("CloudProfileConfig", fields))).unwrap()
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

    #[test]
    fn the_most_particular_constraints_say_which_pools_are_allowed() {
        let pools = json!([
            {"name": "global"},
            {"name": "extra", "nonConstraining": true},
            {"name": "r-*", "region": "r"},
            {"name": "*-d", "domain": "d"},
            {"name": "*", "region": "open"},
            {"name": "exact", "region": "r", "domain": "strict"},
        ]);
        let constrained = profile(json!({"constraints": {"floatingPools": pools}}));
        for (region, domain, expected) in [
            ("other", "other", "global extra"),
            ("r", "other", "extra r-1 r-d"),
            ("other", "d", "extra r-d 1-d"),
            ("r", "strict", "extra exact"),
            ("open", "other", "global extra r-1 r-d 1-d exact"),
            // Where region and domain list no name alike, Gardener lets the global entries count again.
            ("r", "d", "global extra r-d"),
        ] {
            let mut pools = vec!["global", "extra", "r-1", "r-d", "1-d", "exact"];
            pools.retain(|pool| constrained.allows(pool, region, domain));
            assert_eq!(pools.join(" "), expected, "{region} {domain}");
        }
        assert!(profile(json!({})).allows("any", "r", "d"));
    }
}
