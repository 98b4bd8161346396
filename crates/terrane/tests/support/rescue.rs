//! Results that a backend did not take.

use harness::process::assert_says;
use serde_json::Value as Json;

use crate::support::backends::{APPLY, module};
use crate::support::http_backend::Server;
use crate::support::sandbox::Sandbox;

pub(crate) fn declare(sandbox: &Sandbox, name: &str) {
    sandbox.write(&format!("{name}.tf"), &format!("resource \"terraform_data\" {name:?} {{}}"));
}

pub(crate) fn id_in(state: &Json, name: &str) -> Option<String> {
    let resource = state["resources"].as_array().unwrap().iter().find(|it| it["name"] == name)?;
    Some(resource["instances"][0]["attributes"]["id"].as_str().unwrap().into())
}

pub(crate) fn stored(server: &Server) -> Json {
    serde_json::from_str(&server.held.lock().state).unwrap()
}

/// A directory whose apply has made `ours` and could not save that. Gives its id too.
pub(crate) fn rescued(server: &Server) -> (Sandbox, Option<String>) {
    let sandbox = module("http", &server.settings());
    sandbox.ok(APPLY);
    declare(&sandbox, "ours");
    server.held.lock().faults = vec![403; 100];
    assert_says(&sandbox.fails(APPLY), &["terrane state push errored.tfstate"]);
    server.held.lock().faults.clear();
    let id = id_in(&serde_json::from_str(&sandbox.read("errored.tfstate")).unwrap(), "ours");
    assert!(id.is_some());
    (sandbox, id)
}

/// A fresh directory that is handed only the file, as a later job of a pipeline is.
pub(crate) fn with_only(server: &Server, file: &str) -> Sandbox {
    let sandbox = module("http", &server.settings());
    sandbox.write("errored.tfstate", file);
    declare(&sandbox, "ours");
    sandbox
}
