//! One scenario through the three front ends gives one plan.

use generated_random::{Integer, Password};
use harness::process::assert_says;
use terrane_run::front::module::ModuleInput;
use terrane_run::front::spec::{SpecInput, SpecOptions};
use terrane_run::model::{self, Plan, PlanOptions, Source};
use terrane_run::{Approver, Ending, Locking, Run, Task, render};
use terrane_sdk::prelude::*;

use crate::support::Sandbox;

const TLS: Plugin = Plugin::new("hashicorp/tls", "4.3.0");

fn with_sdk(cx: &mut Context, (hours, max): (u32, u32)) {
    cx.provider(TLS, value!({}));
    let serial = Integer::builder(max, 1).seed("fixed").register(cx, "serial");
    let admin = Password::builder(12).keepers([("serial", serial.id())]).register(cx, "admin");
    let key = cx.resource("tls_private_key", "ca", value!({ "algorithm": "ED25519" }));
    let certificate = value!({
        "private_key_pem": key.get("private_key_pem"),
        "validity_period_hours": hours,
        "allowed_uses": ["cert_signing"],
        "subject": { "common_name": "ca", "organization": admin.id() },
    });
    cx.resource("tls_self_signed_cert", "ca", certificate);
}

fn as_module(sandbox: &Sandbox, (hours, max): (u32, u32)) -> Front {
    let text = format!(
        r#"
        resource "random_integer" "serial" {{
          min  = 1
          max  = {max}
          seed = "fixed"
        }}
        resource "random_password" "admin" {{
          length  = 12
          keepers = {{ serial = random_integer.serial.id }}
        }}
        resource "tls_private_key" "ca" {{ algorithm = "ED25519" }}
        resource "tls_self_signed_cert" "ca" {{
          private_key_pem       = tls_private_key.ca.private_key_pem
          validity_period_hours = {hours}
          allowed_uses          = ["cert_signing"]
          subject {{
            common_name  = "ca"
            organization = random_password.admin.id
          }}
        }}"#
    );
    std::fs::write(sandbox.path("main.tf"), text).unwrap();
    Box::new(ModuleInput::default())
}

fn as_spec(_: &Sandbox, (hours, max): (u32, u32)) -> Front {
    let resource = |id: &str, attributes: Json| {
        let (provider, version) = if id.starts_with("tls") { ("tls", "4.3.0") } else { ("random", "3.9.0") };
        let source = format!("registry.opentofu.org/hashicorp/{provider}/{version}");
        let extensions = json!({ "provider": source, "resourceType": id.split(':').next() });
        let id = format!("hashicorp:{provider}:{id}");
        json!({ "id": id, "type": "Terraform", "attributes": attributes, "extensions": extensions })
    };
    let certificate = json!({
        "private_key_pem": "$kusion_path.hashicorp:tls:tls_private_key:ca.private_key_pem",
        "validity_period_hours": hours,
        "allowed_uses": ["cert_signing"],
        "subject": { "common_name": "ca", "organization": "$kusion_path.hashicorp:random:random_password:admin.id" },
    });
    let keepers = json!({ "serial": "$kusion_path.hashicorp:random:random_integer:serial.id" });
    let spec = json!({ "resources": [
        resource("random_integer:serial", json!({ "min": 1, "max": max, "seed": "fixed" })),
        resource("random_password:admin", json!({ "length": 12, "keepers": keepers })),
        resource("tls_private_key:ca", json!({ "algorithm": "ED25519" })),
        resource("tls_self_signed_cert:ca", certificate),
    ]});
    Box::new(SpecInput { source: Source::new("spec.yaml", spec.to_string()), options: SpecOptions::default() })
}

type Front = Box<dyn terrane_run::Input>;

/// Applies a plan, which must succeed, and gives its text.
struct Rendering(String);

impl Approver for Rendering {
    type Outcome = String;

    async fn approve(&mut self, run: &Run, plan: &Plan) -> std::result::Result<bool, model::Diagnostics> {
        self.0 = render::plan(plan, &run.schemas(), run.labels(), false);
        Ok(true)
    }

    fn conclude(self, _ending: Ending, diagnostics: model::Diagnostics) -> String {
        diagnostics.into_result().unwrap();
        self.0
    }
}

/// Applies `input`, and gives its plan as text, with a Spec's names as the others have them.
async fn applied(sandbox: &Sandbox, input: Front) -> String {
    let runner = sandbox.runner();
    let project = runner.load(input).await.unwrap();
    let task = Task::Plan(&PlanOptions::default());
    let text = runner.perform(project, Locking::default(), task, Rendering(String::new())).await.unwrap().outcome;
    runner.shutdown().await;
    let kinds = [
        ("random", "random_integer"),
        ("random", "random_password"),
        ("tls", "tls_private_key"),
        ("tls", "tls_self_signed_cert"),
    ];
    kinds.iter().fold(text, |text, (provider, kind)| {
        let id = format!("hashicorp:{provider}:{kind}:");
        text.replace(&format!("# {id}"), &format!("# {kind}.")).replace(&id, "")
    })
}

/// `plan` without what the provider has drawn at random or read from the clock, which is among the old values.
fn steady(plan: &str) -> Vec<&str> {
    let is_drawn = |line: &&str| {
        let line = line.trim_start_matches([' ', '~']);
        let is_base64 = !line.is_empty() && line.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c));
        is_base64 || line.starts_with("id ") || line.starts_with("validity_") && line.contains("_time")
    };
    let has_old_values = plan.contains("must be replaced");
    plan.lines().filter(|line| !(has_old_values && is_drawn(line))).collect()
}

#[tokio::test]
async fn a_module_a_spec_and_a_program_plan_alike_and_share_a_state() -> Result<()> {
    let [module, spec, program] = [(); 3].map(|()| Sandbox::new());
    let steps =
        [((24, 9), "4 to add, 0 to change, 0 to"), ((24, 9), "No changes"), ((48, 5), "3 to add, 0 to change, 3 to")];

    for (step, summary) in steps {
        let of_program = program.stack(move |cx| with_sdk(cx, step)).up().await?.diff;
        let of_module = applied(&module, as_module(&module, step)).await;
        let of_spec = applied(&spec, as_spec(&spec, step)).await;

        assert_says(&of_program, &[summary]);
        assert_eq!(steady(&of_program), steady(&of_module));
        assert_eq!(steady(&of_program), steady(&of_spec));
    }

    let same = |cx: &mut Context| with_sdk(cx, (48, 5));
    assert_says(&module.stack(same).preview().await?.diff, &["No changes"]);
    assert_says(&applied(&program, as_module(&program, (48, 5))).await, &["No changes"]);
    assert_eq!(spec.stack(same).up().await.unwrap_err()[0].summary, "The state belongs to a Spec, not to a program");
    Ok(())
}
