//! Finding and reaching a cluster.

use std::sync::Arc;

use harness::process::assert_says;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use terrane_model::value::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::world::World;

fn kubeconfig(world: &World) -> Json {
    serde_json::from_str(&world.namespace.kubectl("config view --flatten --output json", "").succeeded()).unwrap()
}

fn inline(text: impl ToString) -> Value {
    Value::object([("kubeconfig_content", text.to_string().into())])
}

#[tokio::test]
async fn the_kubeconfig_comes_from_the_given_home_and_its_faults_are_named() {
    let (mut world, home) = (World::new(), tempfile::tempdir().unwrap());
    let map = world.config_map("map", json!({}));
    world.settings = Value::object([("context", Value::from(""))]);
    world.options.environment.insert("HOME".into(), home.path().into());
    assert_says(&world.refusal(&[("map", &map)]).await, &["There is no kubeconfig at", "/.kube/config"]);

    std::fs::create_dir(home.path().join(".kube")).unwrap();
    std::fs::write(home.path().join(".kube/config"), format!("\u{feff}{}\r\n", kubeconfig(&world))).unwrap();
    world.converge(&[("map", &map)]).await;

    world.settings = Value::object([("context", Value::from("other"))]);
    assert_says(&world.refusal(&[("map", &map)]).await, &[r#"no context named "other""#]);
    world.settings = inline("kind: Config\nusers: hunter2\n");
    assert_eq!(
        world.refusal(&[("map", &map)]).await,
        "Invalid Kubernetes configuration: The inline kubeconfig is malformed at line 2."
    );
}

#[tokio::test]
async fn a_credential_plugin_gets_the_given_environment_alone() {
    let mut world = World::new();
    world.kubectl("create serviceaccount deployer");
    world.kubectl("create role deployer --verb get,create,patch --resource configmaps");
    let account = format!("{}:deployer", world.namespace.name);
    world.kubectl(&format!("create rolebinding deployer --role deployer --serviceaccount {account}"));
    let token = world.namespace.kubectl("create token deployer", "").succeeded();
    world.options.environment.insert("TOKEN".into(), token.trim().into());
    assert!(std::env::var_os("CARGO_PKG_NAME").is_some());
    let script = r#"printf '{"status": {"token": "%s"}}' "$TOKEN$CARGO_PKG_NAME""#;
    let mut config = kubeconfig(&world);
    config["users"][0]["user"] = json!({"exec": {"command": "/bin/sh", "args": ["-c", script]}});
    world.settings = inline(config);

    world.converge(&[("map", &world.config_map("map", json!({})))]).await;

    world.options.environment.insert("TOKEN".into(), "wrong".into());
    assert_says(&world.refusal(&[]).await, &["Failed to reach the Kubernetes cluster", "Unauthorized"]);
}

/// A stand-in for a busy server: it refuses twice, and then knows only of ConfigMaps.
#[tokio::test]
async fn a_busy_server_is_asked_again_and_a_create_costs_three_requests() {
    let mut world = World::new();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = kubeconfig(&world);
    config["clusters"][0]["cluster"] = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
    config["users"][0]["user"] = json!({});
    world.settings = inline(config);
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&requests);
    tokio::spawn(async move {
        let mut refusals = ["429 Slow", "503 Away"].into_iter();
        loop {
            let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            stream.read_exact(&mut body).await.unwrap();
            if body.is_empty() {
                let kinds =
                    ["Namespace", "ConfigMap"].map(|kind| json!({"name": "x", "kind": kind, "namespaced": true}));
                body = json!({"resources": kinds}).to_string().into();
            }
            let request = head.split([' ', '?']).take(2).collect::<Vec<_>>().join(" ");
            let status = match &*request {
                "GET /api/v1" => refusals.next().unwrap_or("200 OK"),
                _ if request.starts_with("GET") => "404 Not Found",
                _ => "200 OK",
            };
            log.lock().push(request);
            let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
            stream.write_all(&[head.as_bytes(), &body].concat()).await.unwrap();
        }
    });

    world.run(&[("first", &world.config_map("a", json!({}))), ("b", &world.config_map("b", json!({})))]).await;

    let requests = requests.lock();
    let methods =
        |path: &str| requests.iter().filter_map(|it| it.strip_suffix(path)?.split(' ').next()).collect::<Vec<_>>();
    assert!(methods(" /api/v1").len() >= 3);
    assert_eq!([methods("/x/a"), methods("/x/b")], [["GET", "PATCH", "PATCH"]; 2]);
}
