//! Every field that the guide in `docs/sdk.md` lists can be set and read.

#![expect(deprecated, reason = "the registry lookups are")]

use terrane_gke::cluster::{self, master_auth, private_cluster_config};
use terrane_gke::{Cluster, NodePool, data, node_pool};
use terrane_sdk::prelude::*;

/// Exports each of the getters of `$handle` under its own name.
macro_rules! export {
    ($cx:ident, $handle:expr; $($getter:ident)*) => {{
        let handle = &$handle;
        $($cx.export(stringify!($getter), handle.$getter());)*
    }};
}

/// What a program exports if every resource is just what it is told to be.
fn echoed(program: impl FnOnce(&mut Context)) -> Result<Json> {
    let mocked = Mocks::new().up(|cx| {
        program(cx);
        Ok(())
    })?;
    mocked.outputs.iter().map(|(name, value)| Ok((name, value.read::<Json>()?))).collect()
}

#[test]
fn a_cluster_has_every_surviving_field() -> Result<()> {
    let got = echoed(|cx| {
        let certificate = master_auth::ClientCertificateConfig::new(true);
        let private = cluster::PrivateClusterConfig::new()
            .master_ipv4_cidr_block("172.16.0.0/28")
            .enable_private_nodes(true)
            .master_global_access_config(private_cluster_config::MasterGlobalAccessConfig::new(true));
        let made = Cluster::builder("main")
            .node_locations(["b"])
            .addons_config(cluster::AddonsConfig::new())
            .cluster_ipv4_cidr("10.0.0.0/14")
            .description("d")
            .binary_authorization(cluster::BinaryAuthorization::new().evaluation_mode("DISABLED"))
            .enable_kubernetes_alpha(true)
            .enable_legacy_abac(false)
            .enable_tpu(true)
            .initial_node_count(1)
            .ip_allocation_policy(cluster::IpAllocationPolicy::new())
            .logging_service("l")
            .maintenance_policy(cluster::MaintenancePolicy::new())
            .master_auth(cluster::MasterAuth::new(certificate))
            .master_authorized_networks_config(cluster::MasterAuthorizedNetworksConfig::new())
            .private_cluster_config(private)
            .min_master_version("1.33")
            .monitoring_service("m")
            .network("n")
            .network_policy(cluster::NetworkPolicy::new(true))
            .node_config(cluster::NodeConfig::new().spot(true))
            .node_pool([cluster::NodePool::new().name("p")])
            .node_version("1.32")
            .project("pr")
            .location("a")
            .remove_default_node_pool(true)
            .resource_labels([("k", "v")])
            .subnetwork("s")
            .deletion_protection(false)
            .register(cx, "main");
        export!(cx, made; node_locations addons_config cluster_ipv4_cidr description enable_kubernetes_alpha
            enable_legacy_abac enable_tpu initial_node_count ip_allocation_policy logging_service maintenance_policy
            master_auth master_authorized_networks_config min_master_version monitoring_service name network
            network_policy node_config node_pool node_version project location remove_default_node_pool resource_labels
            effective_labels subnetwork deletion_protection endpoint master_version id);
        export!(cx, made.binary_authorization(); evaluation_mode);
        export!(cx, made.private_cluster_config(); master_ipv4_cidr_block enable_private_nodes);
        export!(cx, made.node_pool().at(0); managed_instance_group_urls);
    })?;

    let wanted = [
        json!({
            "node_locations": ["b"], "addons_config": {}, "cluster_ipv4_cidr": "10.0.0.0/14", "description": "d",
            "evaluation_mode": "DISABLED", "enable_kubernetes_alpha": true, "enable_legacy_abac": false,
            "enable_tpu": true, "initial_node_count": 1, "ip_allocation_policy": {}, "logging_service": "l",
            "maintenance_policy": {}, "master_auth": { "client_certificate_config": { "issue_client_certificate": true } },
            "master_authorized_networks_config": {}, "master_ipv4_cidr_block": "172.16.0.0/28",
        }),
        json!({
            "enable_private_nodes": true, "min_master_version": "1.33", "monitoring_service": "m", "name": "main",
            "network": "n", "network_policy": { "enabled": true }, "node_config": { "spot": true },
            "node_pool": [{ "name": "p" }], "node_version": "1.32", "project": "pr", "location": "a",
            "remove_default_node_pool": true, "resource_labels": { "k": "v" }, "subnetwork": "s",
            "deletion_protection": false, "id": "main-id", "effective_labels": null, "endpoint": null,
            "master_version": null, "managed_instance_group_urls": null,
        }),
    ];
    let wanted = wanted.iter().filter_map(Json::as_object).flatten().map(|(name, value)| (name, value.clone()));
    assert_eq!(got, wanted.collect::<Json>());
    Ok(())
}

#[test]
fn a_node_pool_has_every_surviving_field_and_shares_its_node_config_with_the_cluster() -> Result<()> {
    let got = echoed(|cx| {
        let made = NodePool::builder("main")
            .autoscaling(node_pool::Autoscaling::new().max_node_count(3))
            .initial_node_count(1_u8)
            .management(node_pool::Management::new().auto_repair(true))
            .max_pods_per_node(32_usize)
            .name("w")
            .name_prefix("x")
            .node_config(cluster::NodeConfig::new().machine_type("e2"))
            .node_count(2.0)
            .project("p")
            .location("a")
            .version("1.33")
            .register(cx, "workers");
        export!(cx, made; autoscaling cluster initial_node_count management max_pods_per_node name name_prefix
            node_config node_count project location version instance_group_urls managed_instance_group_urls id);
    })?;

    let wanted = json!({
        "autoscaling": { "max_node_count": 3 }, "cluster": "main", "initial_node_count": 1,
        "management": { "auto_repair": true }, "max_pods_per_node": 32, "name": "w", "name_prefix": "x",
        "node_config": { "machine_type": "e2" }, "node_count": 2, "project": "p", "location": "a", "version": "1.33",
        "instance_group_urls": null, "managed_instance_group_urls": null, "id": "workers-id",
    });
    assert_eq!(got, wanted);
    Ok(())
}

#[test]
fn the_lookups_have_every_surviving_field() -> Result<()> {
    let mocked = Mocks::new().lookup(|call| Ok(json!({ "id": call.kind }))).preview(|cx| {
        let found = data::Cluster::builder("main").project("p").location("a").lookup(cx, "it");
        export!(cx, found; node_locations addons_config cluster_ipv4_cidr description binary_authorization
            enable_kubernetes_alpha enable_legacy_abac enable_tpu initial_node_count ip_allocation_policy
            logging_service maintenance_policy master_auth master_authorized_networks_config private_cluster_config
            min_master_version monitoring_service network network_policy node_config node_pool node_version
            remove_default_node_pool resource_labels subnetwork endpoint master_version);
        let versions = data::EngineVersions::builder().project("p").location("a").lookup(cx, "it");
        export!(cx, versions; default_cluster_version latest_master_version latest_node_version valid_master_versions
            valid_node_versions);
        let image = data::RegistryImage::builder("app").digest("d").tag("t").project("p").region("r").lookup(cx, "it");
        export!(cx, image; image_url project);
        let repository = data::RegistryRepository::builder().project("p").region("r").lookup(cx, "it");
        export!(cx, repository; repository_url);
        let existing = (Cluster::get(cx, "old", "a/old").id(), NodePool::get(cx, "old", "a/old/pool").id());
        cx.export("ids", (found.id(), versions.id(), image.id(), repository.id(), existing.0, existing.1));
        Ok(())
    })?;

    let kinds = ["cluster", "engine_versions", "registry_image", "registry_repository", "cluster", "node_pool"];
    assert_eq!(mocked.output("ids").read::<Vec<String>>()?, kinds.map(|kind| format!("google_container_{kind}")));
    let image = mocked.resource("data.google_container_registry_image.it").inputs.read::<Json>()?;
    assert_eq!(image, json!({ "name": "app", "digest": "d", "tag": "t", "project": "p", "region": "r" }));
    Ok(())
}

#[test]
fn the_client_key_is_secret_and_paths_lead_into_single_blocks() -> Result<()> {
    let mocked = Mocks::new().new_resource(|_| Ok(json!({ "master_auth": [{ "client_key": "k" }] }))).up(|cx| {
        let label = Cluster::NODE_CONFIG.then(cluster::NodeConfig::LABELS).key("env");
        let made = Cluster::builder("main").register_with(cx, "main", Options::new().ignore_changes(label));
        cx.export("key", made.master_auth().client_key());
        Ok(())
    })?;

    assert!(mocked.output("key").is_secret());
    assert_eq!(mocked.output("key").read::<String>()?, "k");
    assert_eq!(mocked.resource("google_container_cluster.main").ignore_changes, [r#"node_config[0].labels["env"]"#]);
    Ok(())
}
