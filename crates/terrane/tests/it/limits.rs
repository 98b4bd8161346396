//! Input past a limit is refused by name, within a cap on memory and CPU time. Input at a limit works.

use std::fs::File;
use std::process::Command;

use harness::process::{Ran, Running, assert_says};
use serde_json::json;

use crate::support::sandbox::Sandbox;

/// A megabyte, and 32 of them.
const LARGE: &str = r#"locals {
  mb    = format("%1000000s", "")
  large = join("", [for i in range(32) : local.mb])
}
"#;

/// Runs with at most 4 GiB of memory and 100 seconds of CPU time. Past either it is killed, and has no exit code.
fn capped(sandbox: &Sandbox, line: &str) -> Ran {
    let mut command = sandbox.command("sh", "-c");
    let script = format!("ulimit -d {} && ulimit -t 100 && exec \"$0\" {line}", 4 << 20);
    Running::of(command.arg(script).arg(env!("CARGO_BIN_EXE_terrane"))).finish()
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, line: &str, reason: &str) {
    let errors = capped(sandbox, line).failed();
    assert!(errors.len() < 100_000, "{reason}: the refusal has {} bytes", errors.len());
    assert_says(&errors, &[reason]);
}

fn with_expression(text: &str) -> Sandbox {
    Sandbox::with(&format!("{LARGE}locals {{\n  a = {text}\n}}\n"))
}

/// Locals of which each is `step`, with the one before in place of `X`.
fn chain(first: &str, step: &str, length: usize) -> String {
    let link = |n| format!("l{n} = {}\n", step.replace('X', &format!("local.l{}", n - 1)));
    format!("locals {{\nl0 = {first}\n{}}}\n", (1..=length).map(link).collect::<String>())
}

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), inner, &close.repeat(depth)].concat()
}

/// A file of zeros that takes no space.
fn sparse(sandbox: &Sandbox, name: &str, length: u64) {
    File::create(sandbox.path(name)).unwrap().set_len(length).unwrap();
}

fn spec_with(attributes: &str) -> String {
    format!("resources:\n- id: a\n  type: Terraform\n  attributes:\n{attributes}")
}

#[test]
fn a_value_cannot_double_or_deepen_without_end() {
    for (first, step, reason) in [
        (r#""a""#, r#""${X}${X}""#, "longer than 64 MiB"),
        (r#""a""#, r#"join("", [X, X])"#, "longer than 64 MiB"),
        (r#""a""#, "[X, X]", "more than 16 GiB"),
        (r#""a""#, "{ a = X, b = X }", "more than 16 GiB"),
        (r#""a""#, "[for i in [1, 2] : X]", "more than 16 GiB"),
        (r#"[format("%1000000s", "")]"#, "concat(X, X)", "more than 16 GiB"),
        ("1", "[X]", "at most 200 levels deep"),
        ("1", "false ? [X] : null", "at most 200 levels deep"),
        ("1", "slice(tolist([X]), 0, 0)", "at most 200 levels deep"),
        ("1", "false ? [X, X, X, X] : null", "more than 4000000 values"),
        ("2", "X * X", "too large"),
    ] {
        assert_refused(&Sandbox::with(&chain(first, step, 300)), "validate", reason);
    }
}

#[test]
fn a_short_expression_cannot_ask_for_a_huge_value() {
    for (text, reason) in [
        ("range(1e9)", "1024"),
        ("1e999999999", "exponent"),
        (r#"tonumber("1e-999999999")"#, "number"),
        (r#"format("%999999999999s", "")"#, "invalid format verb"),
        (r#"indent(1e12, "a\nb")"#, "longer than 64 MiB"),
        (r#"replace(local.mb, " ", local.mb)"#, "longer than 64 MiB"),
        (r#""%{ for i in range(1000) }${local.mb}%{ endfor }""#, "longer than 64 MiB"),
        ("jsonencode([for i in range(1000) : local.mb])", "longer than 64 MiB"),
        ("yamlencode([for i in range(1000) : local.mb])", "longer than 64 MiB"),
        (r#"format("%v", [for i in range(1000) : local.mb])"#, "longer than 64 MiB"),
        ("jsonencode([for a in range(1000) : [for b in range(10) : 1e19000]])", "longer than 64 MiB"),
        (r#"split("", local.large)"#, "more than 4000000 values"),
        ("setproduct(range(1000), range(1000), range(1000))", "more than 4000000 values"),
        ("setproduct(toset([local.mb]), range(1000), range(1000))", "more than 1 GiB"),
        ("[for a in range(1000) : [for b in range(1000) : [for c in range(1000) : 1]]]", "more than 16 GiB"),
        (r#"[for i in range(1000) : "${i}${local.large}"]"#, "more than 1 GiB"),
        (r#"[for i in range(1000) : [for s in ["${i}${local.large}"] : [s, s]]]"#, "take more than 1 GiB"),
        (r#"bcrypt("a", 31)"#, "bcrypt"),
    ] {
        assert_refused(&with_expression(text), "apply -auto-approve", reason);
    }
}

#[test]
fn try_does_not_turn_a_limit_into_another_value() {
    for text in [r#"try(replace(local.mb, " ", local.mb), "")"#, "can([for i in range(1000) : local.large])"] {
        assert_refused(&with_expression(text), "validate", "Value too large");
    }
    for text in [
        r#"tonumber("1e99999")"#,
        "1e19000 * 1e19000",
        r#"-"1e99999""#,
        r#"abs(sensitive("1e99999"))"#,
        r#"sum(["1e99999"])"#,
        "sum([2e19728, 2e19728])",
        r#"format("%g", "1e99999")"#,
        r#"parseint(format("1%030000d", 0), 10)"#,
        r#"jsondecode("1e99999")"#,
        r#"yamldecode("commit: 12e34567")"#,
        r#"lookup(tomap({ a = 1 }), "b", "1e99999")"#,
    ] {
        assert_refused(&with_expression(&format!("try({text}, 0)")), "validate", "exponent is at most");
    }
    let chain: String = (0..120).map(|n| format!("n == {n} ? {n} : ")).collect();
    for (call, text, reason) in [
        (r#"jsondecode(file("t"))"#, nested("[", "", "]", 210), "Nesting too deep"),
        (r#"yamldecode(file("t"))"#, "- ".repeat(210), "Nesting too deep"),
        (r#"templatefile("t", { n = 1 })"#, format!("${{{chain} 0}}"), "Template too large"),
        (r#"templatefile("t", {})"#, r#"${templatefile("t", {})}"#.into(), "Template too large"),
    ] {
        let sandbox = with_expression(&format!("try({call}, null)"));
        sandbox.write("t", &text);
        assert_refused(&sandbox, "validate", reason);
    }
}

/// Some 30 MB in memory, and over 1 GiB written out.
const SHARED: &str = r#"locals {
  all  = { for p in setproduct(range(100), range(15)) : "h${p[0]}-${p[1]}" => { ip = "10.0.${p[0]}.${p[1]}", n = 1 } }
  each = { for name, host in local.all : name => merge(host, { peers = local.all }) }
}
"#;

#[test]
fn shared_parts_count_once_until_they_are_written_out() {
    let with = |text: &str| {
        let sandbox = Sandbox::with(&format!("{SHARED}{text}\n"));
        sandbox.write("any/main.tf", "variable \"a\" { type = map(any) }\noutput \"a\" { value = length(var.a) }");
        sandbox.write("typed/main.tf", "variable \"a\" { type = map(object({ peers = map(map(string)) })) }");
        sandbox
    };
    let sandbox = with(
        r#"module "m" {
          source = "./any"
          a      = merge(true ? local.each : null, {})
        }
        output "a" { value = "${module.m.a} ${flatten([values(local.each)])[0].peers["h9-9"].ip}" }"#,
    );
    assert_says(&capped(&sandbox, "plan").succeeded(), &["1500 10.0.9.9"]);

    for text in [
        r#"output "a" { value = local.each }"#,
        r#"resource "terraform_data" "a" { input = local.each }"#,
        "locals { a = try(jsonencode(local.each), 0) }",
        "locals { a = try(toset(values(local.each)), 0) }",
        "locals { a = try(one([[local.each, sensitive(1)]]), 0) }",
        "module \"m\" {\n source = \"./typed\"\n a = local.each\n}",
    ] {
        assert_refused(&with(text), "validate", "more than 1 GiB");
    }
}

#[test]
fn an_object_that_could_not_be_read_back_is_not_made() {
    let sandbox = Sandbox::with(
        r#"locals { row = [for j in range(900) : {}] }
        resource "terraform_data" "a" { input = [for i in range(900) : local.row] }"#,
    );
    assert_refused(&sandbox, "apply -auto-approve", "The arguments of terraform_data.a come to more than 256 MiB");
}

#[test]
fn loops_and_templates_end() {
    let many = "locals { many = flatten([for a in range(500) : range(1000)]) }\n";
    let loops = nested("[for a in local.many : ", "a", "]", 50);
    assert_refused(&Sandbox::with(&format!("{many}locals {{ a = {loops} }}")), "validate", "Too much repetition");

    let sandbox = with_expression(r#"templatefile("t", {})"#);
    sandbox.write("t", r#"${templatefile("t", {})}"#);
    assert_refused(&sandbox, "validate", "too deeply");
    let sandbox = with_expression(r#"templatefile("t", { n = 18 })"#);
    sandbox.write("t", &r#"%{ if n > 0 }${templatefile("t", { n = n - 1 })}%{ endif }"#.repeat(2));
    assert_refused(&sandbox, "validate", "Too much repetition");
}

#[test]
fn a_template_may_include_itself_until_a_condition_ends_it() {
    let sandbox = Sandbox::with(r#"output "a" { value = try(templatefile("t", { n = 3 }), "failed") }"#);
    sandbox.write("t", r#"${n}%{ if n > 0 }${templatefile("t", { n = n - 1 })}%{ endif }"#);
    assert_says(&sandbox.ok("plan"), &["a = \"3210\""]);
}

#[test]
fn deep_text_is_refused_in_every_notation() {
    let deep = "[".repeat(100_000);
    for (name, text, line, reason) in [
        ("a.tf", format!("locals {{ a = {deep}"), "validate", "Nesting too deep"),
        ("a.tf", "a {\n".repeat(100_000), "fmt", "Nesting too deep"),
        ("a.tf", format!("variable \"a\" {{ type = {}", "list(".repeat(100_000)), "validate", "Nesting too deep"),
        ("a.tf.json", deep.clone(), "validate", "Nesting too deep"),
        ("terraform.tfvars", format!("a = {deep}"), "plan", "Nesting too deep"),
        ("a.tf", format!("locals {{ a = jsondecode(\"{deep}\") }}"), "validate", "levels deep"),
        ("a.tf", format!("locals {{ a = yamldecode(\"{}\") }}", "- ".repeat(100_000)), "validate", "levels deep"),
        ("spec.yaml", "- ".repeat(100_000), "plan -spec spec.yaml", "levels deep"),
        ("spec.yaml", deep.clone(), "plan -spec spec.yaml", "Invalid YAML"),
        ("../tofurc", format!("a = {deep}"), "init", "less nesting"),
    ] {
        let sandbox = Sandbox::with("");
        sandbox.write(name, &text);
        assert_refused(&sandbox, line, reason);
    }
}

#[test]
fn a_deep_state_is_refused_and_left_alone() {
    let deep_type = nested(r#"["list","#, r#""string""#, "]", 100_000);
    let deep_value = nested("[", "", "]", 100_000);
    let resource = json!({
        "mode": "managed", "type": "terraform_data", "name": "a", "provider": "provider[\"terraform.io/builtin/terraform\"]",
        "instances": [{"schema_version": 0, "attributes": {"id": "a", "input": "TYPED"}}],
    });
    for (ty, value) in [(&*deep_type, "null"), (r#""string""#, &deep_value)] {
        for (key, content) in [("outputs", json!({"a": "TYPED"})), ("resources", json!([resource]))] {
            let state = json!({"version": 4, "serial": 1, "lineage": "a", key: content}).to_string();
            let state = state.replace(r#""TYPED""#, &format!(r#"{{"type": {ty}, "value": {value}}}"#));
            let sandbox = Sandbox::with("");
            sandbox.write("terraform.tfstate", &state);

            assert_refused(&sandbox, "apply -auto-approve", "Error");

            assert!(sandbox.read("terraform.tfstate") == state);
        }
    }
}

#[test]
fn the_deepest_value_and_a_long_chain_go_through_every_command() {
    let module = chain("sensitive(1)", "{ a = X }", 198)
        + &chain("1", "X + 1", 3000).replace("\nl", "\nm").replace(".l", ".m")
        + "resource \"terraform_data\" \"a\" { input = [local.l198] }\n"
        + "output \"a\" {\n value = [terraform_data.a.output[0], local.m3000]\n sensitive = true\n}\n";
    let sandbox = Sandbox::with(&module);

    for line in ["plan -out=saved", "show -json saved", "apply saved", "show", "plan -detailed-exitcode"] {
        capped(&sandbox, line).succeeded();
    }

    assert_says(&capped(&sandbox, "output a").succeeded(), &["3001"]);
    capped(&sandbox, "destroy -auto-approve").succeeded();
}

#[test]
fn a_file_that_is_too_large_is_refused_but_can_be_hashed() {
    let sandbox = with_expression(r#"try(file("large"), "")"#);
    sparse(&sandbox, "large", 65 << 20);
    assert_refused(&sandbox, "validate", "larger than 64 MiB");
    assert_refused(&sandbox, "plan -var-file=large", "larger than 64 MiB");
    assert_refused(&sandbox, "plan -spec large", "larger than 32 MiB");

    sandbox.write("main.tf", r#"output "sum" { value = filesha256("large") }"#);
    let expected = Command::new("sha256sum").arg(sandbox.path("large")).output().unwrap().stdout;
    assert_says(&capped(&sandbox, "plan").succeeded(), &[str::from_utf8(&expected[..64]).unwrap()]);

    sparse(&sandbox, "main.tf", 33 << 20);
    assert_refused(&sandbox, "validate", "larger than 32 MiB");
    sandbox.write("main.tf", &"?\n".repeat(200_000));
    assert_refused(&sandbox, "validate", "Argument or block definition required");
}

#[test]
fn a_state_or_saved_plan_that_is_too_large_is_refused() {
    let sandbox = Sandbox::with("");
    sparse(&sandbox, "terraform.tfstate", 8 << 30);
    assert_refused(&sandbox, "plan", "larger than 1024 MiB");
    assert_refused(&sandbox, "apply terraform.tfstate", "larger than 1024 MiB");
}

#[test]
fn yaml_aliases_cannot_multiply() {
    let laughs = |n: usize| format!("    a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let laughs = "    a0: &a0 a\n".to_owned() + &(1..20).map(laughs).collect::<String>();
    let copies = format!("    a: &a {}\n    b: [{}]\n", "a".repeat(100_000), "*a, ".repeat(20_000));
    for (yaml, in_function, in_spec) in
        [(laughs, "more than 1000000 values", "more than 1000000 nodes"), (copies, "1 GiB", "more than 64 MiB")]
    {
        let sandbox = with_expression(r#"yamldecode(file("spec.yaml"))"#);
        sandbox.write("spec.yaml", &spec_with(&yaml));
        assert_refused(&sandbox, "validate", in_function);
        assert_refused(&sandbox, "plan -spec spec.yaml", in_spec);
    }
}

#[test]
fn modules_cannot_nest_or_branch_without_end() {
    for (calls, depth, reason) in [(1, 70, "at most 64 deep"), (2, 60, "Too many module calls")] {
        let sandbox = Sandbox::with(r#"module "a" { source = "./m0" }"#);
        for level in 0..depth {
            let call = |name| format!("module \"c{name}\" {{ source = \"../m{}\" }}\n", level + 1);
            sandbox.write(&format!("m{level}/main.tf"), &(0..calls).map(call).collect::<String>());
        }
        sandbox.write(&format!("m{depth}/main.tf"), "");
        assert_refused(&sandbox, "plan", reason);
    }
}

#[test]
fn instances_are_counted_over_all_modules() {
    let sandbox = Sandbox::with(r#"resource "terraform_data" "a" { count = 1e12 }"#);
    assert_refused(&sandbox, "plan", "from 0 to 1000000");

    sandbox.write("main.tf", "module \"a\" {\n source = \"./m\"\n count = 2000\n}\n");
    sandbox.write("m/main.tf", r#"resource "terraform_data" "a" { count = 999000 }"#);
    assert_refused(&sandbox, "plan", "Too many instances");
}

#[test]
fn lines_that_end_in_a_carriage_return_alone_are_named() {
    let sandbox = Sandbox::with("variable \"a\" { default = \"old\" }\nterraform {\n backend \"local\" {}\n}\n");
    for (text, line) in [
        ("# values\ra = \"marker\"\r", "plan -var-file=given"),
        ("a = \"marker\"\r# values\r", "plan -var-file=given"),
        ("// where\rpath = \"marker\"\n", "init -backend-config=given"),
    ] {
        sandbox.write("given", text);
        let errors = sandbox.fails(line);
        assert_says(&errors, &["given line 1", "carriage return alone"]);
        assert!(!errors.contains("marker"), "{errors}");
    }
}
