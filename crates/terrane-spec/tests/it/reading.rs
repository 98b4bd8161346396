use terrane_model::Source;
use terrane_model::value::{Value, json};
use terrane_spec::{Document, Spec};

use crate::{namespace, parse};

/// The line and the detail of each mistake.
fn mistakes(text: &str) -> Vec<(usize, String)> {
    let found = Spec::parse(&Source::new("spec.yaml", text)).unwrap_err();
    let mut all: Vec<_> = found
        .iter()
        .map(|it| (it.span.as_ref().unwrap().start().line, format!("{}: {}", it.summary, it.detail)))
        .collect();
    all.sort();
    all
}

#[track_caller]
fn assert_mistakes(text: &str, expected: &[(usize, &str)]) {
    let found = mistakes(text);
    let fits =
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| a.0 == b.0 && a.1.contains(b.1));
    assert!(fits, "{found:#?}");
}

#[test]
fn every_file_shape_gives_the_same_spec() {
    let (a, b) = (namespace("a", ""), namespace("b", ""));
    let expected = parse(&format!("- {a}\n- {b}\n"));
    assert_eq!(expected.resources.len(), 2);

    for text in [
        format!("---\n{a}\n---\n# nothing\n---\n{b}\n---\n"),
        format!("resources:\n- {a}\n- {b}\n"),
        format!("\u{feff}resources:\r\n\r\n- {a}\r\n- {b}\r\nsecretStore: null\r\ncontext: {{}}\r\n"),
        expected.to_source("json").unwrap().text().replace(',', ",\n\t"),
    ] {
        assert_eq!(parse(&text), expected, "{text}");
    }
    for empty in ["", "# nothing\n", "{}", "[]", "resources: []", "resources:"] {
        assert_eq!(parse(empty), Spec::default());
    }
}

#[test]
fn scalars_anchors_and_merges_read_as_kubectl_reads_them() {
    let extensions = "extensions: {base: &base {mode: 0644, a: no}, it: {<<: *base, a: 'no', b: [on, 0x1F, 1_000, 1e3, 09, ~, 1.2.3, 2024-01-01, 1:30, !!str 5]}}";

    let found: Value = parse(&namespace("a", extensions)).resources[0].extensions["it"].clone();

    let expected = r#"{"a":"no","b":[true,31,1000,1000,9,null,"1.2.3","2024-01-01","1:30","5"],"mode":420}"#;
    assert_eq!(json::encode_plain(&found).unwrap(), expected);
}

#[test]
fn all_mistakes_are_reported_at_once_with_their_lines() {
    let terraform = "extensions: {provider: a/b/1.0.0, resourceType: b_c}";
    let lines = [
        namespace("a", "depends_on: []"),
        namespace("a", ""),
        "{id: x, type: Helm}".into(),
        namespace("b", "dependsOn: [absent, x]"),
        format!("{{id: 'a:b:b_c:d', type: Terraform, attributes: {{count: 2, v: $kusion_path.nowhere.id}}, {terraform}}}"),
        "{id: 'a:b:b_c:e', type: Terraform, extensions: {provider: aws, resourceType: b_c}}".into(),
        "{id: 'v1:Pod:a:p', type: Kubernetes, attributes: {apiVersion: v1, kind: Pod, metadata: {name: p, namespace: b}}}".into(),
        "{apiVersion: v1, kind: Pod}".into(),
    ];

    let expected = [
        (1, "\"depends_on\""),
        (2, "Duplicate resource id"),
        (3, "Kubernetes or Terraform"),
        (4, "dependsOn"),
        (5, "count"),
        (5, "nowhere"),
        (6, "HOST/NAMESPACE/NAME/VERSION"),
        (7, "v1:Pod:b:"),
        (8, "plain manifest"),
    ];
    assert_mistakes(&lines.map(|line| format!("- {line}\n")).concat(), &expected);
}

#[test]
fn a_cycle_is_named_beside_other_mistakes() {
    let needing = |name, other| namespace(name, &format!("dependsOn: ['v1:Namespace:{other}']"));
    let lines =
        [needing("user", "a"), needing("a", "b"), needing("b", "a"), namespace("c", "typo: 1"), "{id: x}".into()];

    let expected = [(2, "Cycle: v1:Namespace:a, v1:Namespace:b:"), (4, "typo"), (5, "type")];
    assert_mistakes(&lines.map(|line| format!("- {line}\n")).concat(), &expected);
}

#[test]
fn resources_must_agree_on_their_cluster_and_be_different_objects() {
    let lines = [
        namespace("a", "extensions: {Cluster: x, kubeConfig: one}"),
        namespace("b", "extensions: {Cluster: z, kubeConfig: two}"),
        namespace("a", "").replace("Namespace:a", "Namespace:other"),
    ];

    let expected = [(2, "Cluster"), (2, "kubeConfig"), (3, "Duplicate Kubernetes object")];
    assert_mistakes(&lines.map(|line| format!("- {line}\n")).concat(), &expected);
}

#[test]
fn every_secret_store_is_read_and_an_unknown_one_is_not() {
    let spec = |provider: &str| format!("resources: []\nsecretStore: {{provider: {{{provider}}}}}");
    for (name, settings) in [
        ("aws", "region: r, profile: p"),
        ("alicloud", "region: r"),
        ("azure", "vaultUrl: u, tenantId: t, environmentType: e"),
        ("vault", "server: s, path: p, version: v2"),
        ("viettelcloud", "cmpURL: u, projectID: p"),
        ("onpremises", "name: s, attributes: {a: b}"),
    ] {
        assert_eq!(parse(&spec(&format!("{name}: {{{settings}}}"))).secret_store.unwrap().name(), name);
    }
    assert_mistakes(&spec("gcp: {}"), &[(2, "gcp")]);
    assert_mistakes(&spec("aws: {regoin: r}"), &[(2, "regoin")]);
}

#[test]
fn a_health_policy_is_only_a_warning() {
    let document = Document::parse(&Source::new("", namespace("a", "extensions: {healthPolicy: {health.kcl: x}}")));

    assert_eq!(document.unwrap().warnings()[0].summary, "Health policy ignored");
}

#[test]
fn yaml_that_is_broken_or_explodes_is_refused() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(9));
    let bomb = format!("l0: &l0 [x]\n{}", (1..12).map(level).collect::<String>());

    assert_mistakes("resources:\n  - a: [\n", &[(2, "Invalid YAML")]);
    assert_mistakes("a: 1\na: 2\n", &[(2, "twice")]);
    assert_mistakes(&bomb, &[(7, "Aliases")]);
    assert_mistakes(&"[".repeat(200), &[(1, "Invalid YAML")]);
}
