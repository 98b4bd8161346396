//! A directory with a saved plan.

use crate::support::sandbox::Sandbox;

pub(crate) const MODULE: &str = r#"
variable "n" { type = number }
module "m" {
  source = "./mod"
  n      = var.n
}
output "n" { value = module.m.n }
"#;

pub(crate) fn planned() -> Sandbox {
    let sandbox = Sandbox::with(MODULE);
    sandbox.write("mod/main.tf", "variable \"n\" {}\nresource \"terraform_data\" \"x\" { input = var.n }\noutput \"n\" { value = terraform_data.x.output }\n");
    sandbox.ok("plan -var n=1 -out=saved");
    sandbox
}
