//! Terragrunt, with terrane in the place of tofu.

use harness::process::Running;

use crate::support::sandbox::Sandbox;

#[test]
fn two_units_are_applied_and_destroyed_and_one_reads_the_other() {
    let sandbox = Sandbox::new();
    sandbox.write("name/terragrunt.hcl", "");
    sandbox.write("name/main.tf", "resource \"random_pet\" \"p\" {}\noutput \"name\" { value = random_pet.p.id }\n");
    let inputs = format!("inputs = {{ name = dependency.name.outputs.name, path = {:?} }}", sandbox.path("made.txt"));
    sandbox.write("file/terragrunt.hcl", &format!("dependency \"name\" {{ config_path = \"../name\" }}\n{inputs}\n"));
    sandbox.write(
        "file/main.tf",
        "variable \"name\" {}\nvariable \"path\" {}\nresource \"local_file\" \"f\" {\n filename = var.path\n content = var.name\n}\n",
    );
    let terragrunt = |line: &str| {
        let mut command = sandbox.command("terragrunt", line);
        command.env("TG_TF_PATH", env!("CARGO_BIN_EXE_terrane")).env("TG_NON_INTERACTIVE", "true");
        Running::of(&mut command).finish().succeeded()
    };

    terragrunt("run --all apply");
    assert_eq!(sandbox.read("made.txt"), terragrunt("--working-dir name output -raw name"));

    terragrunt("run --all destroy");
    assert!(!sandbox.path("made.txt").exists());
    assert_eq!(terragrunt("--working-dir name state list"), "");
}
