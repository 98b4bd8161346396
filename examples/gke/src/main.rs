//! A GKE cluster and a node pool.
//!
//! ```sh
//! cargo run -p example-gke -- up -var project=PROJECT   # with Google, at your cost
//! cargo run -p example-gke -- up -var api=URL           # with the stand-in, tests/support/stand_ins/gke_api.py
//! ```

use std::process::ExitCode;

use terrane_gke::node_pool::NodeConfig;
use terrane_gke::{Cluster, NodePool, Provider, data};
use terrane_sdk::prelude::*;

fn main() -> ExitCode {
    terrane_sdk::main(infra)
}

fn infra(cx: &mut Context) -> Result<()> {
    let project = match cx.config_or("api", None::<String>) {
        Some(api) => use_stand_in(cx, &api),
        None => use_google(cx),
    };
    let zone = cx.config_or("zone", "us-central1-a".to_owned());
    let labels = [("env", cx.config_or("env", "dev".to_owned()))];
    // With `-var adopt=true`, a cluster and a pool that exist already are imported.
    let adopt = cx.config_or("adopt", false);

    let versions = data::EngineVersions::builder().location(&zone).version_prefix("1.33.").lookup(cx, "zone");
    let cluster_id = adopt.then(|| format!("projects/{project}/locations/{zone}/clusters/main"));
    let cluster = Cluster::builder("main")
        .location(&zone)
        .description(cx.config_or("description", "demo".to_owned()))
        .min_master_version(versions.latest_master_version())
        .initial_node_count(1)
        .remove_default_node_pool(true)
        .deletion_protection(cx.config_or("deletion_protection", false))
        .resource_labels(&labels)
        .register_with(cx, "main", Options::new().import(cluster_id));

    let nodes = NodeConfig::new()
        .machine_type(cx.config_or("machine_type", "e2-standard-4".to_owned()))
        .spot(cx.config_or("spot", false))
        .labels(&labels)
        .oauth_scopes(["https://www.googleapis.com/auth/cloud-platform"]);
    // The cluster's name survives a replacement, so without `replace_with` the pool would vanish unnoticed.
    let options = Options::new().replace_with(&cluster).import(adopt.then(|| format!("{project}/{zone}/main/workers")));
    let workers = NodePool::builder(cluster.name())
        .name("workers")
        .location(cluster.location())
        .node_count(cx.config_or("node_count", 2))
        .node_config(nodes)
        .register_with(cx, "workers", options);

    let after_workers = Options::new().depends_on(&workers);
    let live =
        data::Cluster::builder(cluster.name()).location(cluster.location()).lookup_with(cx, "main", after_workers);
    let sizes = live.node_pool().each(|pool| (pool.name(), pool.node_count()));
    cx.export("endpoint", cluster.endpoint());
    cx.export("master_version", live.master_version());
    cx.export("pool_sizes", sizes.map(Map::from_iter));
    export_registry(cx);
    Ok(())
}

/// Gives the project.
fn use_google(cx: &mut Context) -> String {
    let project: String = cx.config("project");
    Provider::new().project(&project).register(cx);
    project
}

/// Gives the project.
fn use_stand_in(cx: &mut Context, api: &str) -> String {
    let (project, api) = (cx.config_or("project", "demo-project".to_owned()), api.trim_end_matches('/'));
    let google = Provider::new()
        .project(&project)
        .access_token("fake-token")
        .container_custom_endpoint(format!("{api}/container/v1/"))
        .compute_custom_endpoint(format!("{api}/compute/v1/"))
        .poll_interval("100ms")
        .register(cx);
    // Whatever its endpoints, the provider asks Google whose token it has. The stand-in refuses that as a proxy.
    for (name, value) in [("HTTPS_PROXY", api), ("NO_PROXY", ""), ("no_proxy", "")] {
        cx.provider_env(&google, name, value);
    }
    project
}

#[expect(deprecated, reason = "Artifact Registry has replaced Container Registry")]
fn export_registry(cx: &mut Context) {
    let repository = data::RegistryRepository::builder().region("eu").lookup(cx, "eu");
    let image = data::RegistryImage::builder("app").tag("v1").lookup(cx, "app");
    cx.export("repository_url", repository.repository_url());
    cx.export("image_url", image.image_url());
}
