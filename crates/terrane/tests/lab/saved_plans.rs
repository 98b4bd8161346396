//! A plan that OpenTofu has saved is not taken for one of ours.

use harness::process::assert_says;

use crate::support::saved_plans::planned;

#[test]
fn a_file_that_is_no_plan_of_ours_is_refused_for_what_it_is() {
    let sandbox = planned();
    let saved = std::fs::read(sandbox.path("saved")).unwrap();
    std::fs::write(sandbox.path("cut"), &saved[..saved.len() - 9]).unwrap();
    sandbox.write("newer", "terrane plan, format 10\n");
    sandbox.tofu("init").succeeded();
    sandbox.tofu("plan -var n=1 -out=theirs").succeeded();

    for (file, cause) in
        [("cut", "damaged"), ("newer", "newer terrane"), ("theirs", "OpenTofu"), ("main.tf", "not a saved plan")]
    {
        assert_says(&sandbox.fails(&format!("apply {file}")), &[cause]);
    }
}
