//! Turns an `Infrastructure` into the module's values, and refuses what is wrong with them before anything changes.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::ResourceExt;
use serde::de::IgnoredAny;
use terrane_net::certificates;
use terrane_run::model::State;

use super::client::{Cloud, Named, Service, url_below};
use super::config::{CONFIG, Config, reject, subnet_pattern};
use super::flow::Flow;
use super::module::{Layout, Part, output, stored_pool};
use super::profile::{PROFILE, Profile};
use crate::infrastructure::{ErrorCode, Infrastructure, Problem};

/// The module's values, as far as a delete needs them. An apply adds the SSH key and the floating subnet's id.
pub(super) fn layout(infra: &Infrastructure, config: &Config, profile: &Profile) -> Result<Layout, Problem> {
    let region = &infra.spec.region;
    let auth_url = profile.keystone_url(region)?;
    let ca = profile.keystone_ca(region);
    url_below(auth_url, None, &[]).map_err(|why| Problem::invalid(&format!("{PROFILE}.keystoneURL"), why))?;
    if !ca.is_empty() && certificates(ca).is_none() {
        return Err(Problem::invalid(&format!("{PROFILE}.keystoneCACert"), "holds no PEM certificate"));
    }
    let chosen = config.floating_pool_subnet_name.as_deref();
    let floating_subnet = chosen.or_else(|| profile.default_floating_subnet(&config.floating_pool_name, region));
    Ok(Layout {
        auth_url: auth_url.into(),
        profile_ca_cert: ca.into(),
        insecure: profile.keystone_force_insecure,
        region: region.clone(),
        name: infra.namespace().unwrap_or_default(),
        floating_pool: config.floating_pool_name.clone(),
        workers: config.workers().into(),
        dns_servers: profile.dns_servers.clone(),
        use_snat: profile.use_snat,
        share_network: config.networks.share_network.enabled,
        chosen_floating_subnet: chosen.unwrap_or_default().into(),
        floating_subnet: if config.networks.router.is_none() { floating_subnet.map(String::from) } else { None },
        floating_subnet_id: None,
        router_id: config.networks.router.as_ref().map(|router| router.id.to_lowercase()),
        network_id: config.networks.id.as_deref().map(str::to_lowercase),
        ssh_public_key: None,
    })
}

/// The nodes' key. If none is given, a key pair that exists is kept, as machines may name it.
pub(super) fn ssh_public_key(infra: &Infrastructure, state: &State) -> Result<Option<String>, Problem> {
    let invalid = || Problem::invalid("spec.sshPublicKey", "must be base64 of one OpenSSH public key");
    let bytes =
        BASE64_STANDARD.decode(infra.spec.ssh_public_key.as_deref().unwrap_or_default()).map_err(|_| invalid())?;
    let key = str::from_utf8(&bytes).map_err(|_| invalid())?.trim_start_matches('\u{feff}').trim();
    if key.is_empty() {
        return Ok(Part::KeyPair.stored(state, "public_key"));
    }
    let has_blob = key.split_whitespace().nth(1).is_some_and(|blob| BASE64_STANDARD.decode(blob).is_ok());
    if has_blob && key.lines().count() == 1 { Ok(Some(key.into())) } else { Err(invalid()) }
}

pub(super) fn check_allowed(layout: &Layout, profile: &Profile, domain: &str) -> Result<(), Problem> {
    let Layout { floating_pool, region, .. } = layout;
    let why = || format!("the cloud profile does not allow {floating_pool:?} in this region and domain");
    reject([("floatingPoolName", (!profile.allows(floating_pool, region, domain)).then(why))])
}

/// Refuses a change that would replace or delete what the shoot's nodes stand on. What has not been made yet may
/// still be corrected.
pub(super) fn check_unchanged(layout: &Layout, state: &State, flow: &Flow) -> Result<(), Problem> {
    fn was(old: Option<impl AsRef<str>>, new: &str) -> Option<String> {
        old.filter(|old| old.as_ref() != new).map(|old| format!("cannot change from {:?}", old.as_ref()))
    }
    let owner = |part: Part, given: Option<&str>, attached: Option<String>| match (part.stored(state, "id"), given) {
        (Some(own), Some(_)) => Some(format!("cannot be set, as the shoot has its own, {own}")),
        (Some(_), None) => None,
        (None, Some(given)) => was(attached.as_deref().or(flow.id(part)), given),
        // The config names no existing one now. That is a change only if the state read one through a data source:
        // otherwise the shoot's own was deleted by hand, or has yet to be imported.
        (None, None) if uses_existing(state, part) => was(attached, ""),
        (None, None) => None,
    };
    let router = Part::Interface.stored(state, "router_id");
    let network = Part::Subnet.stored(state, "network_id");
    let own_router = Part::Router.stored(state, "id");
    if let Some(why) = was(stored_region(state), &layout.region) {
        return Err(Problem::invalid("spec.region", why));
    }
    let pool = router.as_ref().or(own_router.as_ref()).and_then(|_| stored_pool(state));
    let flow_pool = flow.id(Part::Router).and(flow.pool());
    let has_share = Part::ShareNetwork.stored(state, "id").is_some() || flow.id(Part::ShareNetwork).is_some();
    reject([
        ("floatingPoolName", was(pool.as_deref().or(flow_pool), &layout.floating_pool)),
        (
            "floatingPoolSubnetName",
            was(own_router.and(output(state, "chosen_floating_subnet")), &layout.chosen_floating_subnet),
        ),
        ("networks.workers", was(Part::Subnet.stored(state, "cidr"), &layout.workers)),
        ("networks.id", owner(Part::Network, layout.network_id.as_deref(), network)),
        ("networks.router.id", owner(Part::Router, layout.router_id.as_deref(), router)),
        ("networks.shareNetwork.enabled", (has_share && !layout.share_network).then(|| "cannot be turned off".into())),
    ])
}

/// The layout for a delete. Where the config has come to differ from the state, the state is right.
pub(super) fn as_built(layout: Layout, state: &State) -> Layout {
    let existing = |part: Part, attached: Option<String>, given| match part.stored(state, "id") {
        Some(_) => None,
        None if uses_existing(state, part) => attached.or(given),
        None => given,
    };
    Layout {
        router_id: existing(Part::Router, Part::Interface.stored(state, "router_id"), layout.router_id),
        network_id: existing(Part::Network, Part::Subnet.stored(state, "network_id"), layout.network_id),
        workers: Part::Subnet.stored(state, "cidr").unwrap_or(layout.workers),
        region: stored_region(state).unwrap_or(layout.region),
        ..layout
    }
}

fn stored_region(state: &State) -> Option<String> {
    Part::all().find_map(|(part, _)| part.stored(state, "region"))
}

/// Whether the state reads the router or the network through a data source.
fn uses_existing(state: &State, part: Part) -> bool {
    let Some((_, own)) = Part::all().find(|(it, _)| *it == part) else { return false };
    let mut resources = state.objects.keys().map(|addr| &addr.instance.resource);
    resources.any(|it| {
        it.mode != own.resource.mode && it.type_name == own.resource.type_name && it.name == own.resource.name
    })
}

/// Checks that the cloud has what the layout names, and gives the id of the first floating subnet that matches.
pub(super) async fn check_cloud(cloud: &Cloud, layout: &Layout, has_router: bool) -> Result<Option<String>, Problem> {
    let invalid = |field: &str, why: String| Problem::invalid(&format!("{CONFIG}.{field}"), why);
    let Layout { floating_pool, region, .. } = layout;
    let pools: Vec<Named> = cloud.neutron("networks", &[("router:external", "true"), ("name", floating_pool)]).await?;
    let [pool] = pools.as_slice() else {
        let number = if pools.is_empty() { "no" } else { "more than one" };
        let why = format!("the region {region:?} has {number} external network named {floating_pool:?}");
        return Err(invalid("floatingPoolName", why));
    };
    if layout.ssh_public_key.is_some() {
        cloud.endpoint(Service::Compute)?;
    }
    if layout.share_network && !cloud.has(Service::Share) {
        return Err(invalid(
            "networks.shareNetwork.enabled",
            format!("the region {region:?} has no shared file systems"),
        ));
    }
    if let Some(id) = &layout.router_id
        && cloud.get::<IgnoredAny>(Service::Network, &["routers", id], "router").await?.is_none()
    {
        let description = format!("{CONFIG}.networks.router.id: No Router found with the id {id}");
        return Err(Problem::new(ErrorCode::Dependencies, description));
    }
    if let Some(id) = &layout.network_id
        && cloud.get::<IgnoredAny>(Service::Network, &["networks", id], "network").await?.is_none()
    {
        return Err(invalid("networks.id", format!("no network has the id {id}")));
    }

    let Some(pattern) = &layout.floating_subnet else { return Ok(None) };
    let field = if layout.chosen_floating_subnet.is_empty() {
        format!("{PROFILE}.constraints.floatingPools.defaultFloatingSubnet")
    } else {
        format!("{CONFIG}.floatingPoolSubnetName")
    };
    let matcher = subnet_pattern(pattern).map_err(|why| Problem::invalid(&field, why))?;
    let subnets: Vec<Named> = cloud.neutron("subnets", &[("network_id", &pool.id)]).await?;
    let fitting = subnets.into_iter().filter(|it| it.name.as_ref().is_some_and(|name| matcher.is_match(name)));
    match fitting.min_by(|one, other| one.name.cmp(&other.name)) {
        // The provider would take any subnet of the pool instead, which may lead to the wrong network.
        None if !has_router => {
            Err(Problem::invalid(&field, format!("{pattern:?} matches no subnet of {floating_pool:?}")))
        }
        first => Ok(first.map(|subnet| subnet.id)),
    }
}
