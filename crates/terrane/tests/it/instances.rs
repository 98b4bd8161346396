//! The instances of one block, which are evaluated together where that cannot be noticed.

use harness::process::assert_says;

use crate::support::sandbox::Sandbox;

#[test]
fn each_instance_sees_the_time_of_its_own_turn() {
    let sandbox = Sandbox::with(
        r#"
        resource "terraform_data" "a" {
          count = 2
          input = timestamp()
          provisioner "local-exec" { command = "sleep 1" }
        }
        output "times" { value = length(distinct(terraform_data.a[*].output)) }
        "#,
    );

    sandbox.ok("apply -auto-approve -parallelism=1");

    assert_eq!(sandbox.ok("output -raw times").trim(), "2");
}

#[test]
fn a_mistake_in_one_of_many_instances_is_that_instances_alone() {
    let sandbox = Sandbox::with(
        r#"
        resource "terraform_data" "a" {
          count = 150
          input = count.index == 70 ? tonumber("${count.index}x") : count.index
        }
        "#,
    );

    let said = sandbox.fails("plan");

    assert_says(&said, &["terraform_data.a[70]"]);
    assert_eq!(said.matches("Error:").count(), 1, "{said}");
    assert_says(&sandbox.ok("plan -exclude=terraform_data.a[70]"), &["149 to add"]);
}
