//! Files, overrides, variables, module sources and providers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use terrane_hcl::config::{Configuration, Inputs, LocalOnly, ModuleRequest, ModuleResolver, VariableArgument};
use terrane_model::value::{Type, Value, json};
use terrane_model::{
    Attribute, Block, CheckStatus, Diagnostic, IgnoreChanges, InstanceKey, Nested, Nesting, Phase, Program,
};

use crate::stand_in::{Memory, data_schema, load, plan, program, summaries, walk};

fn with_arguments(text: &str, arguments: &[&str]) -> Configuration {
    let argument = |text: &&str| match text.strip_prefix('@') {
        Some(path) => VariableArgument::File(path.into()),
        None => VariableArgument::Assignment((*text).to_owned()),
    };
    let environment = ["a", "b", "stray"].map(|name| (format!("TF_VAR_{name}"), "environment".to_owned())).into();
    let inputs = Inputs { environment, arguments: arguments.iter().map(argument).collect(), ..Inputs::default() };
    Configuration::load(Memory::new(text), &inputs, &LocalOnly).expect("it loads")
}

#[test]
fn the_last_source_of_a_variable_wins() {
    let text = r#"
        variable "a" {}
        variable "b" {}
        variable "c" {}
        variable "d" {}
        variable "e" {}
        -- terraform.tfvars --
        b = "tfvars"
        c = "tfvars"
        -- z.auto.tfvars.json --
        {"c": "auto", "d": "auto"}
        -- named.tfvars --
        d = "named"
        e = "named"
    "#;
    let (values, warnings) =
        with_arguments(text, &["d=option", "@named.tfvars", "e=option"]).variable_values().unwrap();
    assert_eq!(
        Vec::from_iter(values.values().filter_map(Value::as_str)),
        ["environment", "tfvars", "auto", "named", "option"]
    );
    assert!(warnings.is_empty());
}

#[test]
fn text_is_an_expression_only_for_a_variable_with_a_complex_type() {
    let text = "variable \"plain\" {}\nvariable \"any\" { type = any }\nvariable \"s\" { type = string }";
    let (values, _) = with_arguments(text, &["plain=[1]", "any=[1]", "s=a=b"]).variable_values().unwrap();
    assert_eq!(json::encode_plain(&Value::object(values)).unwrap(), r#"{"any":[1],"plain":"[1]","s":"a=b"}"#);
}

#[test]
fn missing_and_undeclared_variables_are_reported_together() {
    let mut configuration =
        with_arguments("variable \"need\" {}\n-- terraform.tfvars --\nspare = 1", &["typo=1", "bare"]);
    let problems = configuration.variable_values().unwrap_err();
    assert_eq!(
        Vec::from_iter(problems.iter().map(|problem| (problem.is_error(), &*problem.summary))),
        [
            (true, "Invalid -var option"),
            (false, "Value for undeclared variable"),
            (true, "Value for undeclared variable"),
            (true, "No value for required variable"),
        ]
    );
    assert_eq!(configuration.missing_variables().count(), 1);
    configuration.answer("need", "typed");
    assert_eq!(configuration.missing_variables().count(), 0);
}

#[test]
fn a_wrong_secret_is_not_shown() {
    let text =
        "variable \"s\" {\n type = map(number)\n sensitive = true\n}\n-- s.tfvars --\ns = { hunter2 = \"hunter2\" }";
    for argument in ["@s.tfvars", "s=hunter2", "s={ hunter2 = \"hunter2\" }"] {
        let problems = with_arguments(text, &[argument]).variable_values().unwrap_err();
        assert!(!problems.to_string().contains("hunter2"), "{problems}");
        assert_eq!(problems[0].span.as_ref().unwrap().source().name(), "main.tf");
    }
}

#[test]
fn optional_attributes_get_their_defaults_at_every_depth() {
    let walked = plan(
        r#"
        variable "v" {
          type = map(object({
            a = optional(string)
            b = optional(object({ c = optional(number, 1) }), {})
            d = optional(list(object({ e = optional(bool, true) })), [])
          }))
        }
        output "v" { value = var.v }
        -- terraform.tfvars --
        v = { x = { b = null }, y = { a = 1, b = { c = 2 }, d = [{}, { e = false }] } }
        "#,
    );
    assert_eq!(
        walked.output("v"),
        r#"{"x":{"a":null,"b":{"c":1},"d":[]},"y":{"a":"1","b":{"c":2},"d":[{"e":true},{"e":false}]}}"#
    );
}

#[test]
fn an_override_replaces_arguments_and_blocks_but_merges_lifecycle() {
    let program = program(
        load(
            r#"
            variable "v" { default = "1" }
            locals { l = 1 }
            resource "test_thing" "a" {
              kept    = local.l
              changed = 1
              dynamic "b" {
                for_each = [1, 2]
                content {}
              }
              lifecycle {
                prevent_destroy = true
                ignore_changes  = [kept]
              }
            }
            -- a_override.tf --
            variable "v" { type = number }
            locals { l = 2 }
            resource "test_thing" "a" {
              changed = 2
              b {}
            }
            -- override.tf.json --
            {"resource": {"test_thing": {"a": {"changed": "${[var.v]}", "lifecycle": {"create_before_destroy": true}}}}}
            "#,
        )
        .unwrap(),
    );
    let attributes = ["kept", "changed"].map(|name| (name.into(), Attribute::optional(Type::Dynamic)));
    let schema = Block::new(attributes.into(), [("b".into(), Nested::new(Nesting::List, Block::default()))].into());
    let config = &walk(&program, Phase::Plan, schema).configs["test_thing.a"];
    assert_eq!(json::encode_plain(config).unwrap(), r#"{"b":[{}],"changed":[1],"kept":2}"#);
    let lifecycle = &program.outline().resources().next().unwrap().1.lifecycle;
    assert!(lifecycle.prevent_destroy && lifecycle.create_before_destroy);
    assert!(matches!(&lifecycle.ignore_changes, IgnoreChanges::Paths(paths) if paths.len() == 1));
}

struct Vendored;

impl ModuleResolver for Vendored {
    fn resolve(&self, request: &ModuleRequest<'_>) -> Result<PathBuf, Diagnostic> {
        assert_eq!(
            (request.path.to_string(), request.version.to_string()),
            ("module.a.module.b".into(), "2.0.0".into())
        );
        Ok(PathBuf::from("vendor").join(request.source))
    }
}

#[test]
fn sources_and_the_backend_can_use_variables_and_locals() {
    let files = Memory::new(
        r#"
        variable "name" { default = "net" }
        locals { folder = "./${var.name}" }
        terraform {
          backend "local" { path = "${var.name}.tfstate" }
        }
        module "a" {
          source = local.folder
          major  = 2
        }
        output "v" { value = module.a.v }
        -- net/main.tf --
        variable "major" {}
        module "b" {
          source  = "acme/b/aws"
          version = "${var.major}.0.0"
        }
        output "v" { value = [path.module, module.b.v] }
        -- vendor/acme/b/aws/main.tf --
        output "v" { value = path.module }
        "#,
    );
    let configuration = Configuration::load(files, &Inputs::default(), &Vendored).unwrap();
    assert_eq!(
        configuration.backend().unwrap().unwrap().settings,
        BTreeMap::from([("path".into(), "net.tfstate".into())])
    );
    assert_eq!(configuration.sources().len(), 3);
    assert_eq!(walk(&program(configuration), Phase::Plan, data_schema()).output("v"), r#"["net","vendor/acme/b/aws"]"#);
}

const PROVIDERS: &str = r#"
    terraform {
      required_providers {
        cloud = { source = "acme/cloud", version = ">= 1.0" }
      }
    }
    provider "cloud" {
      alias    = "by"
      for_each = { eu = 1 }
    }
    module "passed" {
      source    = "./outer"
      for_each  = { eu = 1 }
      providers = { mine = cloud.by[each.key] }
    }
    module "inherits" { source = "./inner" }
    -- outer/main.tf --
    terraform {
      required_providers {
        mine = { source = "acme/cloud", version = "< 2.0" }
      }
    }
    module "inner" { source = "../inner" }
    -- inner/main.tf --
    terraform {
      required_providers {
        cloud = { source = "acme/cloud" }
      }
    }
    resource "cloud_thing" "a" {}
    resource "other_thing" "a" {}
"#;

#[test]
fn providers_are_passed_and_inherited_by_source_and_not_by_name() {
    let providers = plan(PROVIDERS).providers;
    let cloud = r#"provider["registry.opentofu.org/acme/cloud"]"#;
    assert_eq!(providers["module.inherits.cloud_thing.a"], cloud);
    assert_eq!(providers[r#"module.passed["eu"].module.inner.cloud_thing.a"#], format!(r#"{cloud}.by["eu"]"#));
    assert_eq!(
        providers[r#"module.passed["eu"].module.inner.other_thing.a"#],
        r#"provider["registry.opentofu.org/hashicorp/other"]"#
    );
}

#[test]
fn the_requirements_of_all_modules_are_joined() {
    let requirements = load(PROVIDERS).unwrap().provider_requirements();
    let listed = Vec::from_iter(requirements.iter().map(|(source, versions)| format!("{} {versions}", source.short())));
    assert_eq!(listed, ["acme/cloud >= 1.0.0, < 2.0.0", "hashicorp/other "]);
}

#[test]
fn a_named_output_needs_only_itself_so_modules_can_feed_each_other() {
    let walked = plan(
        r#"
        module "a" {
          source = "./m"
          count  = 1
          x      = "a"
          y      = module.b.x
        }
        module "b" {
          source = "./m"
          x      = "b"
          y      = module.a[0].x
        }
        output "v" { value = [module.a[*].y, module.b.y, try(module.a[1].x, "none")] }
        -- m/main.tf --
        variable "x" {}
        variable "y" {}
        output "x" { value = var.x }
        output "y" { value = var.y }
        "#,
    );
    assert_eq!(walked.output("v"), r#"[["b"],"a","none"]"#);
}

#[test]
fn conditions_are_recorded_and_a_failed_check_only_warns() {
    let walked = plan(
        r#"
        resource "terraform_data" "a" {
          count = 2
          lifecycle {
            postcondition {
              condition     = count.index == 0 || self.id != ""
              error_message = "No id."
            }
          }
        }
        check "size" {
          assert {
            condition     = length(terraform_data.a) > 2
            error_message = "Only ${length(terraform_data.a)}."
          }
        }
        "#,
    );
    assert!(!walked.problems.has_errors());
    assert_eq!(summaries(&walked.problems), ["Check block assertion failed"]);
    let objects = walked.evaluator.checks().into_iter().flat_map(|result| result.objects.unwrap());
    assert_eq!(
        Vec::from_iter(objects.map(|object| (object.object_addr, object.status, object.failure_messages.concat()))),
        [
            ("check.size".into(), CheckStatus::Fail, "Only 2.".into()),
            ("terraform_data.a[0]".into(), CheckStatus::Pass, String::new()),
            ("terraform_data.a[1]".into(), CheckStatus::Unknown, String::new()),
        ]
    );
}

#[test]
fn a_plan_warns_of_deprecated_variables_and_outputs() {
    let walked = plan(
        r#"
        module "m" {
          source = "./m"
          a      = 1
        }
        locals { a = module.m.a }
        -- m/main.tf --
        variable "a" { deprecated = "Use b." }
        output "a" {
          value      = 1
          deprecated = "Use b."
        }
        "#,
    );
    let expected = ["Value derived from a deprecated source", "Variable marked as deprecated by the module author"];
    assert_eq!(summaries(&walked.problems), expected);
}

#[test]
fn an_alias_that_the_root_module_only_expects_is_valid_but_never_configured() {
    let text = r#"
        terraform {
          required_providers {
            a = { configuration_aliases = [a.b] }
          }
        }
        resource "a_thing" "x" { provider = a.b }
    "#;
    let program = program(load(text).unwrap());
    let provider = program.outline().resources().next().unwrap().1.provider;
    let configure = |phase| {
        walk(&program, phase, data_schema()).evaluator.provider_config(provider, &InstanceKey::None, &Block::default())
    };
    assert!(configure(Phase::Validate).is_ok());
    assert_eq!(summaries(&configure(Phase::Plan).unwrap_err()), ["Provider configuration not present"]);
}

#[test]
fn chains_of_locals_cannot_exhaust_the_stack() {
    let chain = |(open, close): (&str, &str), user: &str| {
        let link = |i: usize| format!("l{} = {}local.l{i}{}\n", i + 1, open.repeat(90), close.repeat(90));
        format!("locals {{\nl0 = \"./m\"\n{}}}\n{user}\n-- m/main.tf --\n", String::from_iter((0..150).map(link)))
    };
    let call = |last| format!("module \"m\" {{ source = local.l{last} }}");
    assert!(load(&chain(("(", ")"), &call(90))).is_ok());
    assert_eq!(summaries(&load(&chain(("(", ")"), &call(150))).err().unwrap()), ["Nesting too deep"]);
    assert_eq!(summaries(&plan(&chain(("[", "]"), "")).problems), ["Nesting too deep"]);
    let cycle = "locals { a = local.a }\nmodule \"m\" { source = local.a }";
    assert_eq!(summaries(&load(cycle).err().unwrap()), ["Circular reference"]);
}

#[test]
fn a_module_key_written_as_an_attribute_is_not_taken_for_an_output() {
    let text = r#"
        locals { early = [module.many.a.b, module.many.a, module.one["a"].b] }
        module "many" {
          source   = "./m"
          for_each = { a = 1 }
        }
        module "one" { source = "./m" }
        output "v" { value = local.early }
        -- m/main.tf --
        output "a" { value = { b = 1 } }
        output "b" { value = 2 }
    "#;
    assert_eq!(plan(text).output("v"), r#"[2,{"a":{"b":1},"b":2},1]"#);
}
