//! A directory whose state has instances and modules.

use crate::support::sandbox::Sandbox;

pub(crate) fn applied() -> Sandbox {
    let sandbox = Sandbox::with(
        r#"
        resource "terraform_data" "one" { input = "a" }
        resource "terraform_data" "many" {
          count = 11
          input = terraform_data.one.output
        }
        module "m" {
          source   = "./mod"
          for_each = toset(["x", "y"])
        }
        "#,
    );
    sandbox.write("mod/main.tf", r#"resource "terraform_data" "inner" {}"#);
    sandbox.ok("apply -auto-approve");
    sandbox
}
