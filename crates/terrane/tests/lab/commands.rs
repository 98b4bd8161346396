//! Commands that need a real provider to show what they do.

use harness::process::assert_says;

use crate::support::sandbox::Sandbox;

#[test]
fn a_refresh_updates_the_state_and_repairs_nothing() {
    let sandbox = Sandbox::with("resource \"local_file\" \"f\" {\n  filename = \"f.txt\"\n  content = \"x\"\n}\n");
    sandbox.ok("apply -auto-approve");
    std::fs::remove_file(sandbox.path("f.txt")).unwrap();

    sandbox.ok("plan -refresh=false -detailed-exitcode");
    assert_eq!(sandbox.run("plan -refresh-only -detailed-exitcode").code, Some(2));
    assert_says(&sandbox.ok("apply -refresh-only -auto-approve"), &["local_file.f has been deleted"]);

    assert_eq!(sandbox.resources(), [""; 0]);
    assert!(!sandbox.path("f.txt").exists());
}

#[test]
fn mistakes_are_all_found_in_one_pass_and_shown_in_place() {
    let sandbox = Sandbox::with(
        "resource \"random_pet\" \"a\" { lenght = 1 }\nresource \"random_pett\" \"b\" {}\noutput \"c\" { value = var.absent }\n",
    );

    for command in ["validate", "plan"] {
        let expected = ["main.tf line 1", "lenght = 1", "Did you mean \"length\"?", "main.tf line 2", "main.tf line 3"];
        assert_says(&sandbox.fails(command), &expected);
    }
}
