//! Work grows in line with the number of instances. It is counted, not timed.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use terrane_hcl::config::{Configuration, Inputs, LocalOnly};
use terrane_model::Phase;

use crate::stand_in::{Memory, data_schema, load, plan, program, walk};

/// How often the plan asked for a block's objects, and how often it read a file.
fn work(text: &str) -> (usize, usize) {
    let files = Memory::new(text);
    let program = program(Configuration::load(files.clone(), &Inputs::default(), &LocalOnly).expect("it loads"));
    files.reads.store(0, Ordering::Relaxed);
    let walked = walk(&program, Phase::Plan, data_schema());
    assert!(walked.problems.is_empty(), "{}", walked.problems);
    (walked.engine.lookups.load(Ordering::Relaxed), files.reads.load(Ordering::Relaxed))
}

#[test]
fn what_is_the_same_for_every_instance_is_evaluated_once() {
    for n in [10, 40] {
        let text = format!(
            r#"
            resource "terraform_data" "a" {{
              count = {n}
              input = "f"
            }}
            resource "terraform_data" "b" {{
              count            = {n}
              input            = element([for a in terraform_data.a : file(a.input)], count.index)
              triggers_replace = [for i in range({n}) : "${{terraform_data.a[count.index].input}}${{file("f")}}${{i}}"]
            }}
            -- f --
            "#
        );
        assert_eq!(work(&text), (1, n + 1));
    }
}

#[test]
fn what_differs_is_never_shared() {
    let walked = plan(
        r#"
        module "m" {
          source   = "./m"
          for_each = { a = 1, b = 2 }
          base     = abs(each.value * 100)
        }
        output "v" { value = module.m }
        -- m/main.tf --
        variable "base" {}
        resource "terraform_data" "r" {
          count = 2
          input = [for i in [1, 2] : [for j in [0] : abs(var.base) + abs(count.index * 10) + abs(i)][0]]
        }
        output "v" { value = terraform_data.r[*].input }
        "#,
    );
    assert_eq!(walked.output("v"), r#"{"a":{"v":[[101,102],[111,112]]},"b":{"v":[[201,202],[211,212]]}}"#);
}

#[test]
fn impure_calls_are_made_for_each_instance_even_inside_templates() {
    for input in ["upper(uuid())", "templatefile(\"t\", {})"] {
        let text =
            format!("resource \"terraform_data\" \"r\" {{\n count = 3\n input = {input}\n}}\n-- t --\n${{uuid()}}");
        let walked = walk(&program(load(&text).unwrap()), Phase::Apply, data_schema());
        let distinct: BTreeSet<_> =
            walked.configs.values().map(|config| config.get("input").unwrap().as_str().unwrap()).collect();
        assert_eq!(distinct.len(), 3, "{input}");
    }
}

#[test]
fn module_instances_share_an_argument_that_they_are_all_given() {
    let walked = plan(
        r#"
        module "m" {
          source = "./m"
          count  = 3
          list   = count.index < 2 ? [1, 2] : [3, 4]
        }
        output "v" { value = module.m[*].list }
        -- m/main.tf --
        variable "list" { type = list(string) }
        output "list" { value = var.list }
        "#,
    );
    assert_eq!(walked.output("v"), r#"[["1","2"],["1","2"],["3","4"]]"#);
    let storage = |index: usize| walked.outputs["v"].elements().unwrap()[index].elements().unwrap().as_ptr();
    assert_eq!(storage(0), storage(1));
}

#[test]
fn a_conditional_converts_a_large_branch_once_for_all_turns() {
    let text = r#"[for big in [[for i in range(1000) : i]] : [for i in [0, 1, 2, 0, 1, 2] :
        i == 0 ? big : i == 1 ? concat(big, ["a"]) : []]][0]"#;
    let results = terrane_hcl::evaluate_expression(text, Memory::new("")).unwrap();
    let results: Vec<_> = results.elements().unwrap().iter().map(|result| result.elements().unwrap()).collect();

    assert_eq!(results.iter().map(|result| result.len()).collect::<Vec<_>>(), [1000, 1001, 0, 1000, 1001, 0]);
    assert_eq!(results[3][7].as_str(), Some("7"));
    assert_eq!(results[0].as_ptr(), results[3].as_ptr());
}
