//! Reading Specs.

#![allow(clippy::unwrap_used)]

mod model;
mod names;
mod reading;

use terrane_model::Source;
use terrane_spec::Spec;

fn parse(text: &str) -> Spec {
    Spec::parse(&Source::new("spec.yaml", text)).unwrap()
}

/// A Namespace on one line, with `more` keys.
fn namespace(name: &str, more: &str) -> String {
    format!(
        "{{id: 'v1:Namespace:{name}', type: Kubernetes, attributes: {{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}, {more}}}"
    )
}
