//! Each line with a mark must fail to compile with those errors, and no other line may fail.

use terrane_gke::cluster::{MasterAuth, NetworkPolicy, NodeConfig};
use terrane_gke::{Cluster, NodePool};
use terrane_sdk::prelude::*;

pub fn correct(cx: &mut Context, cluster: &Cluster) {
    let nodes = NodeConfig::new().labels([("cluster", cluster.name())]).disk_size_gb(cluster.initial_node_count());
    NodePool::builder(cluster.name()).node_count(2).node_config(nodes).register(cx, "workers");
}

pub fn missing_arguments() {
    let _ = Cluster::builder(); // error E0061
    let _ = MasterAuth::new(); // error E0061
    let _ = NetworkPolicy::default(); // error E0599
}

pub fn wrong_types(cluster: &Cluster) {
    let _ = NodePool::builder("main").node_count("two"); // error E0277
    let _ = NodePool::builder("main").node_count(cluster.name()); // error E0277
    let _ = NodePool::builder("main").node_config(NetworkPolicy::new(true)); // error E0277
    let _ = NodeConfig::new().labels([("spot", true)]); // error E0277
    let _ = NodeConfig::new().oauth_scopes("one"); // error E0277
    let _ = Cluster::NETWORK_POLICY.then(NodeConfig::LABELS); // error E0308
}

pub fn what_only_the_provider_sets() {
    let _ = Cluster::builder("main").endpoint("10.0.0.1"); // error E0599
    let _ = Cluster::builder("main").id("main"); // error E0599
}

pub fn an_output_as_text(cluster: &Cluster) -> String {
    format!("https://{}", cluster.endpoint()) // error E0277
}

pub fn a_resource_within_a_closure(cx: &mut Context, cluster: &Cluster) {
    cluster.name().map(|name| drop(NodePool::builder(name).register(cx, "late"))); // error E0521 E0596
}
