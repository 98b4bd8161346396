//! A whole front end that no other crate knows of: a list of names, each of which is a `terraform_data`.

use std::sync::Arc;

use terrane_run::fetch::Requirements;
use terrane_run::front::{Compiled, FrontEnd, FrontEndKind, LoadContext, ModuleResolver, Pins, ProviderVersions};
use terrane_run::model::value::Value;
use terrane_run::model::{
    Block, Diagnostics, EvalContext, Evaluator, Instance, InstanceAddr, InstanceConfig, InstanceKey, Node, NodeId,
    NodeKind, Outline, Program, ProviderAddr, ProviderSource, ResourceNode, Sidecar, State, StateOwner,
};
use terrane_run::store::Codec;
use terrane_run::{Input, Locking, owner_of};

use crate::{Directory, apply, module};

struct Names(&'static [&'static str]);

impl Input for Names {
    fn load(self: Box<Self>, _: &LoadContext, _: &dyn ModuleResolver) -> Result<Box<dyn FrontEnd>, Diagnostics> {
        Ok(self)
    }
}

impl FrontEnd for Names {
    fn kind(&self) -> &'static dyn FrontEndKind {
        &Lists
    }

    fn requirements(&self) -> Requirements {
        Requirements::new()
    }

    fn pins(&self, _: &LoadContext, _: &State) -> Result<Option<Pins>, Diagnostics> {
        Ok(Some(Pins::default()))
    }

    fn compile(self: Box<Self>, _: &LoadContext, _: &State, _: &ProviderVersions) -> Result<Compiled, Diagnostics> {
        Ok(Compiled { program: Arc::new(List::of(self.0)), bundle: None, sidecar: None, warnings: Diagnostics::new() })
    }

    fn compile_for_validation(
        self: Box<Self>,
        _: &LoadContext,
    ) -> Result<(Arc<dyn Program>, Diagnostics), Diagnostics> {
        Ok((Arc::new(List::of(self.0)), Diagnostics::new()))
    }
}

struct Lists;

impl StateOwner for Lists {}

impl FrontEndKind for Lists {
    fn name(&self) -> &'static str {
        "list"
    }
}

struct List(Outline);

impl List {
    fn of(names: &[&str]) -> Self {
        let node = |name: String, kind| Node { kind, name, needs: Vec::new(), span: None };
        let mut outline = Outline::default();
        let builtin = ProviderAddr::default_for(ProviderSource::builtin());
        let provider = outline.push(node(builtin.to_string(), NodeKind::Provider(builtin)));
        for name in names {
            let resource = ResourceNode {
                addr: format!("terraform_data.{name}").parse().unwrap(),
                provider,
                depends_on: Vec::new(),
                module_depends_on: Vec::new(),
                repetition: Default::default(),
                lifecycle: Default::default(),
                in_check: false,
            };
            outline.push(node(resource.addr.to_string(), NodeKind::Resource(resource)));
        }
        Self(outline)
    }
}

impl Program for List {
    fn outline(&self) -> &Outline {
        &self.0
    }

    fn evaluator(self: Arc<Self>, _: Arc<dyn EvalContext>) -> Arc<dyn Evaluator> {
        self
    }
}

impl Evaluator for List {
    fn evaluate(&self, _: NodeId) -> Result<(), Diagnostics> {
        Ok(())
    }

    fn expand(&self, node: NodeId) -> Result<Vec<Instance>, Diagnostics> {
        Ok(vec![self.0[node].name.parse::<InstanceAddr>().unwrap().into()])
    }

    fn instance_config(&self, _: NodeId, _: &InstanceAddr, schema: &Block) -> Result<InstanceConfig, Diagnostics> {
        Ok(schema.empty_value().into())
    }

    fn provider_config(&self, _: NodeId, _: &InstanceKey, schema: &Block) -> Result<Value, Diagnostics> {
        Ok(schema.empty_value())
    }
}

#[tokio::test]
async fn a_new_front_end_is_planned_and_applied_with_the_directorys_backend() {
    let directory = Directory::with("terraform {\n  backend \"local\" { path = \"elsewhere.tfstate\" }\n}");

    apply(&directory.runner(), Box::new(Names(&["a", "b"]))).await.unwrap();
    apply(&directory.runner(), Box::new(Names(&["b", "c"]))).await.unwrap();

    assert_eq!(directory.addresses().await, ["terraform_data.b", "terraform_data.c"]);
    assert!(directory.0.path().join("elsewhere.tfstate").exists());
}

#[tokio::test]
async fn the_state_of_a_front_end_that_the_table_lacks_is_never_planned_with() {
    let directory = Directory::with("");
    let runner = directory.runner();
    apply(&runner, Box::new(Names(&["a"]))).await.unwrap();
    let claim = |state: &mut State| Ok(state.sidecar.replace(Sidecar::from(r#"{"format":1,"later":{}}"#.to_owned())));
    runner.state_access(module()).await.unwrap().edit(Locking::default(), claim).await.unwrap();

    for input in [module(), Box::new(Names(&[]))] {
        let refusal = apply(&directory.runner(), input).await.unwrap_err().to_string();
        assert!(refusal.contains("a front end that this terrane does not have"), "{refusal}");
    }

    assert_eq!(directory.addresses().await, ["terraform_data.a"]);
}

#[test]
fn each_stored_sidecar_leads_to_its_own_front_end() {
    for (name, owner) in [("spec-sidecar-1", "spec"), ("spec-sidecar-2", "spec"), ("program-sidecar-1", "program")] {
        let bytes = std::fs::read(format!("{}/../../tests/stored/{name}.tfstate", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert_eq!(owner_of(&Codec::default().decode_state(&bytes).unwrap()).name(), owner, "{name}");
    }
}

#[tokio::test]
async fn a_programs_state_without_objects_needs_no_provider_that_it_has_not_pinned() {
    let directory = Directory::with("");
    let notes = r#"{"format":1,"program":{"protected":[],"providers":{}}}"#;
    let state = serde_json::json!({
        "version": 4, "serial": 1, "lineage": "l",
        "outputs": { "terrane:sidecar": { "value": notes, "type": "string", "sensitive": true } },
        "resources": [{
            "mode": "data", "type": "absent_thing", "name": "looked_up",
            "provider": r#"provider["registry.opentofu.org/hashicorp/absent"]"#,
            "instances": [{ "schema_version": 0, "attributes": {} }],
        }],
    });
    std::fs::write(directory.0.path().join("terraform.tfstate"), state.to_string()).unwrap();
    // Were the provider wanted, it would be looked for in this empty mirror and nowhere else.
    let mirror = format!("provider_installation {{\n filesystem_mirror {{ path = {:?} }}\n}}", directory.0.path());
    std::fs::write(directory.0.path().join(".tofurc"), mirror).unwrap();

    apply(&directory.runner(), module()).await.unwrap();

    assert!(!directory.0.path().join(".terraform.lock.hcl").exists());
}
