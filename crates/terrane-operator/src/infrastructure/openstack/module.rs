//! The built-in module: its files, the values of its variables, and the parts that its state holds.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use terrane_run::model::{Attributes, InstanceAddr, Mode, ResourceAddr, State, Version};

use super::client::Keystone;

/// The source of each of the module's providers, by its local name.
pub(super) const PROVIDERS: [(&str, &str); 2] =
    [("openstack", "terraform-provider-openstack/openstack"), ("null", "hashicorp/null")];

/// The exact versions of the module's providers.
#[derive(Clone, Debug)]
pub struct ProviderVersions {
    /// Of `terraform-provider-openstack/openstack`.
    pub openstack: Version,
    /// Of `hashicorp/null`.
    pub null: Version,
}

impl Default for ProviderVersions {
    /// Those with which Terraformer has written its states.
    fn default() -> Self {
        let [openstack, null] = ["1.49.0", "3.2.1"].map(|version| version.parse().expect("it is a version"));
        Self { openstack, null }
    }
}

/// The values of the module's variables, apart from the credentials. `variables.tf` describes them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub(super) auth_url: String,
    pub(super) profile_ca_cert: String,
    pub(super) insecure: bool,
    pub(super) region: String,
    pub(super) name: String,
    pub(super) floating_pool: String,
    pub(super) workers: String,
    pub(super) dns_servers: Vec<IpAddr>,
    pub(super) use_snat: bool,
    pub(super) share_network: bool,
    pub(super) chosen_floating_subnet: String,
    pub(super) floating_subnet: Option<String>,
    pub(super) floating_subnet_id: Option<String>,
    pub(super) router_id: Option<String>,
    pub(super) network_id: Option<String>,
    pub(super) ssh_public_key: Option<String>,
}

macro_rules! file {
    ($name:literal) => {
        ($name.to_owned(), include_str!(concat!("module/", $name)).to_owned())
    };
}

impl Layout {
    /// As the cloud profile has it.
    pub(super) fn keystone(&self) -> Keystone<'_> {
        Keystone { url: &self.auth_url, ca: &self.profile_ca_cert, insecure: self.insecure }
    }

    /// The module's files, by name. No value of the Infrastructure's is in them.
    pub(super) fn files(&self, versions: &ProviderVersions) -> BTreeMap<String, String> {
        let pins = PROVIDERS.into_iter().zip([&versions.openstack, &versions.null]);
        let required: Value = pins
            .map(|((name, source), version)| (name, json!({"source": source, "version": version.to_string()})))
            .collect();
        let pins = json!({"terraform": {"required_providers": required}}).to_string();
        let mut files = BTreeMap::from([file!("main.tf"), file!("variables.tf"), ("versions.tf.json".into(), pins)]);

        // 1.36 has the arguments too, but may make a router for each subnet that matches.
        let tries_subnets = "1.37.0".parse().is_ok_and(|first: Version| versions.openstack >= first);
        if tries_subnets && self.floating_subnet.is_some() {
            files.extend([file!("floating_subnets.tf"), file!("floating_subnets_override.tf")]);
        } else if self.floating_subnet_id.is_some() {
            files.extend([file!("first_floating_subnet_override.tf")]);
        }
        files
    }

    /// Whether the module manages `part` for this shoot.
    pub(super) fn manages(&self, part: Part) -> bool {
        match part {
            Part::Router => self.router_id.is_none(),
            Part::Network => self.network_id.is_none(),
            Part::ShareNetwork => self.share_network,
            Part::KeyPair => self.ssh_public_key.is_some(),
            Part::Subnet | Part::Interface | Part::Group | Part::Rule(_) => true,
        }
    }
}

/// One of the module's objects in the cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Router,
    Network,
    Subnet,
    Interface,
    Group,
    Rule(Rule),
    ShareNetwork,
    KeyPair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Within,
    Egress,
    NodePorts(&'static str),
}

const ADDRESSES: [(Part, &str); 11] = [
    (Part::Router, "openstack_networking_router_v2.router[0]"),
    (Part::Network, "openstack_networking_network_v2.cluster[0]"),
    (Part::Subnet, "openstack_networking_subnet_v2.cluster"),
    (Part::Interface, "openstack_networking_router_interface_v2.router_nodes"),
    (Part::Group, "openstack_networking_secgroup_v2.cluster"),
    (Part::Rule(Rule::Within), "openstack_networking_secgroup_rule_v2.cluster_self"),
    (Part::Rule(Rule::Egress), "openstack_networking_secgroup_rule_v2.cluster_egress"),
    (Part::Rule(Rule::NodePorts("tcp")), "openstack_networking_secgroup_rule_v2.cluster_tcp_all"),
    (Part::Rule(Rule::NodePorts("udp")), "openstack_networking_secgroup_rule_v2.cluster_udp_all"),
    (Part::ShareNetwork, "openstack_sharedfilesystem_sharenetwork_v2.cluster[0]"),
    (Part::KeyPair, "openstack_compute_keypair_v2.ssh_key[0]"),
];

impl Part {
    pub(super) fn all() -> impl Iterator<Item = (Self, &'static InstanceAddr)> {
        static PARSED: LazyLock<[(Part, InstanceAddr); 11]> =
            LazyLock::new(|| ADDRESSES.map(|(part, address)| (part, address.parse().expect("a test parses them"))));
        PARSED.iter().map(|(part, address)| (*part, address))
    }

    /// Whatever its index, of which Terraformer's states have none.
    pub(super) fn of(resource: &ResourceAddr) -> Option<Self> {
        Self::all().find(|(_, address)| address.resource == *resource).map(|(part, _)| part)
    }

    /// One of its text attributes, if `state` holds it.
    pub(super) fn stored(self, state: &State, attribute: &str) -> Option<String> {
        stored(state, |resource| Self::of(resource) == Some(self), attribute)
    }
}

/// The name of the floating pool that `state` was made with.
pub(super) fn stored_pool(state: &State) -> Option<String> {
    stored(state, |resource| resource.mode == Mode::Data && &*resource.name == "fip", "name")
}

fn stored(state: &State, is_wanted: impl Fn(&ResourceAddr) -> bool, attribute: &str) -> Option<String> {
    let (_, object) =
        state.objects.iter().find(|(addr, _)| addr.deposed.is_none() && is_wanted(&addr.instance.resource))?;
    match &object.attributes {
        Attributes::Json(text) => serde_json::from_str::<Value>(text).ok()?[attribute].as_str().map(String::from),
        Attributes::Flat(attributes) => attributes.get(attribute).cloned(),
    }
}

pub(super) fn output<'a>(state: &'a State, name: &str) -> Option<&'a str> {
    state.outputs.get(name)?.value.as_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlays(layout: &Layout, version: &str) -> Vec<String> {
        let versions = ProviderVersions { openstack: version.parse().unwrap(), null: "3.2.1".parse().unwrap() };
        layout.files(&versions).into_keys().filter(|name| name.contains("floating")).collect()
    }

    #[test]
    fn the_providers_version_chooses_how_a_floating_subnet_is_asked_for() {
        let (floating_subnet, floating_subnet_id) = (Some("a.*".into()), Some("id".into()));
        let layout = Layout { floating_subnet, floating_subnet_id, ..Layout::default() };

        assert_eq!(overlays(&layout, "1.36.0"), ["first_floating_subnet_override.tf"]);
        assert_eq!(overlays(&layout, "1.49.0"), ["floating_subnets.tf", "floating_subnets_override.tf"]);
        assert_eq!(overlays(&Layout::default(), "1.49.0"), [""; 0]);
    }

    #[test]
    fn every_object_of_the_module_in_the_cloud_is_a_part() {
        let declared = file!("main.tf").1;
        let declared =
            declared.lines().filter_map(|line| line.strip_prefix("resource \"openstack")?.strip_suffix("\" {"));
        let parts: Vec<_> = declared
            .map(|labels| format!("openstack{}", labels.replace("\" \"", ".")).parse::<InstanceAddr>().unwrap())
            .map(|address| Part::of(&address.resource))
            .collect();

        assert_eq!(parts, ADDRESSES.map(|(part, _)| Some(part)));
    }
}
