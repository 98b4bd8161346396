//! The examples of `docs/sdk.md`, which `tests/manual/test_manual.py` holds to the letter.

#![expect(dead_code, reason = "what needs a cloud or the process's arguments is only compiled")]
#![expect(clippy::print_stdout, reason = "the examples print")]

use terrane_sdk::{Backend, Stack};

// From the manual:
use terrane_gke::{Cluster, NodePool, node_pool::NodeConfig};
use terrane_sdk::prelude::*;

fn infra(cx: &mut Context) -> Result<()> {
    let zone: String = cx.config("zone");
    let cluster = Cluster::builder("main") // required arguments go here
        .location(&zone)
        .initial_node_count(1)
        .remove_default_node_pool(true)
        .register_with(cx, "main", Options::new().protect());
    NodePool::builder(cluster.name()) // an output: this is the edge
        .location(&zone)
        .node_count(cx.config_or("nodes", 2))
        .node_config(NodeConfig::new().labels([("cluster", cluster.name())]))
        .register_with(cx, "workers", Options::new().replace_with(&cluster));
    cx.export("server", interpolate!("https://{}", cluster.endpoint()));
    cx.export("client_key", cluster.master_auth().client_key()); // stays secret
    Ok(())
}

fn main() -> std::process::ExitCode {
    terrane_sdk::main(infra) // cargo run -- up -var zone=us-central1-a
}

async fn from_async_rust() -> Result<()> {
    let stack = Stack::new("dev", Backend::new("s3", json!({ "bucket": "states", "key": "shop" })), infra)
        .config("zone", "us-central1-a");
    let run = stack.up().on_event(|event| println!("{event:?}")).approve(async |plan| plan.tally.destroy == 0);
    let interrupt = run.interrupt(); // drain() or stop(), from anywhere
    let server: String = run.await?.outputs["server"].read()?;
    drop((interrupt, server));
    Ok(())
}

async fn modules_and_specs() -> Result<()> {
    let network = Stack::module("default", "infra/network").config("zones", ["a", "b"]);
    println!("{}", network.preview().await?.diff);
    Stack::spec("default", std::fs::read_to_string("spec.yaml")?).directory("shop").up().await?;
    Ok(())
}

#[test]
fn the_program_runs_with_mocks() -> Result<()> {
    let mocks = Mocks::new().config("zone", "a").new_resource(|_| Ok(json!({ "endpoint": "10.0.0.1" })));
    assert!(mocks.preview(infra)?.resource("google_container_cluster.main").protect);
    assert_eq!(mocks.up(infra)?.output("server").read::<String>()?, "https://10.0.0.1");
    Ok(())
}
