//! A namespace and a state that last from one run to the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use harness::cluster::Namespace;
use serde_json::{Value as Json, json};
use terrane_engine::{Engine, EngineOptions, Interrupt};
use terrane_kubernetes::{Kubernetes, Options, TYPE_NAME};
use terrane_model::value::Value;
use terrane_model::{Change, Diagnostics, Event, LocalExec, Plan, PlanOptions, Shell, ShellError};

use crate::program::{Manifests, Sketch};
use crate::store::Memory;

pub(crate) struct World {
    pub(crate) namespace: Namespace,
    pub(crate) options: Options,
    pub(crate) plan_options: PlanOptions,
    pub(crate) settings: Value,
    pub(crate) import_id: Option<String>,
    pub(crate) interrupt: Interrupt,
    pub(crate) store: Memory,
}

struct NoShell;

#[async_trait]
impl Shell for NoShell {
    async fn run(&self, _: &LocalExec, _: &(dyn Fn(String) + Send + Sync)) -> Result<(), ShellError> {
        Err(ShellError::Start(std::io::Error::other("there is no shell")))
    }
}

impl World {
    pub(crate) fn new() -> Self {
        let namespace = Namespace::new();
        let options = Options::new(namespace.kubeconfig.parent().unwrap().into(), BTreeMap::new());
        let file = namespace.kubeconfig.file_name().unwrap().to_str().unwrap();
        Self {
            settings: Value::object([("kubeconfig_paths", format!("absent:{file}").into())]),
            options: Options { timeout: Duration::from_secs(120), ..options },
            namespace,
            plan_options: PlanOptions::default(),
            import_id: None,
            interrupt: Interrupt::default(),
            store: Memory::default(),
        }
    }

    pub(crate) fn engine(&self, manifests: &Manifests) -> (Engine, Arc<Kubernetes>) {
        let kubernetes = Arc::new(Kubernetes::new(self.options.clone()));
        kubernetes.name_stack(&self.namespace.name);
        let options = EngineOptions {
            providers: kubernetes.clone(),
            shell: Arc::new(NoShell),
            observer: Arc::new(|_: Event| {}),
            interrupt: self.interrupt.clone(),
            parallelism: None,
        };
        let sketch = Sketch::new(manifests, self.settings.clone(), self.import_id.clone());
        (Engine::new(sketch, options).unwrap(), kubernetes)
    }

    async fn plan_with(&self, engine: &Engine) -> Plan {
        let planned = engine.plan(&self.store.stored(), &self.plan_options).await;
        assert!(!planned.diagnostics.has_errors(), "{}", planned.diagnostics);
        planned.value.unwrap()
    }

    pub(crate) async fn plan(&self, manifests: &Manifests<'_>) -> Plan {
        self.plan_with(&self.engine(manifests).0).await
    }

    /// The errors of a plan that must fail.
    pub(crate) async fn refusal(&self, manifests: &Manifests<'_>) -> String {
        let found = self.engine(manifests).0.plan(&self.store.stored(), &self.plan_options).await.diagnostics;
        assert!(found.has_errors(), "the plan succeeded: {found}");
        found.to_string()
    }

    /// Applies a plan in a run of its own, as if it had been saved.
    pub(crate) async fn carry_out(&self, manifests: &Manifests<'_>, plan: &Plan) -> Diagnostics {
        self.engine(manifests).0.apply(plan, &mut self.store.clone()).await.diagnostics
    }

    /// Plans and applies.
    pub(crate) async fn run(&self, manifests: &Manifests<'_>) -> (Plan, Arc<Kubernetes>) {
        let (engine, kubernetes) = self.engine(manifests);
        let plan = self.plan_with(&engine).await;
        let applied = engine.apply(&plan, &mut self.store.clone()).await;
        assert!(!applied.diagnostics.has_errors(), "{}", applied.diagnostics);
        (plan, kubernetes)
    }

    /// Plans and applies, checks that nothing is left to do, and gives the plan.
    pub(crate) async fn converge(&self, manifests: &Manifests<'_>) -> Plan {
        let (plan, _) = self.run(manifests).await;
        self.assert_settled(manifests).await;
        plan
    }

    pub(crate) async fn assert_settled(&self, manifests: &Manifests<'_>) {
        let plan = self.plan(manifests).await;
        assert_eq!(actions(&plan), [""; 0], "{:#?}", plan.changes);
        assert!(plan.drift.is_empty(), "{:#?}", plan.drift);
    }

    pub(crate) fn kubectl(&self, line: &str) {
        self.namespace.kubectl(line, "").succeeded();
    }

    /// Changes an object as `kubectl edit` does.
    pub(crate) fn edit(&self, object: &str, patch: Json) {
        self.patch(object, "--field-manager kubectl-edit", patch);
    }

    pub(crate) fn set_status(&self, object: &str, status: Json) {
        self.patch(object, "--subresource status --type merge", json!({"status": status}));
    }

    pub(crate) fn patch(&self, object: &str, flags: &str, patch: Json) {
        let line = format!("patch {object} {flags} --patch-file /dev/stdin");
        self.namespace.kubectl(&line, &patch.to_string()).succeeded();
    }

    /// `verb` is that of kubectl, with its flags.
    pub(crate) fn send(&self, verb: &str, manifest: &Json) {
        self.namespace.kubectl(&format!("{verb} --filename -"), &manifest.to_string()).succeeded();
    }

    #[track_caller]
    pub(crate) fn live(&self, object: &str) -> Json {
        self.namespace.get(object).unwrap()
    }

    pub(crate) fn manifest(&self, api_version: &str, kind: &str, name: &str, mut rest: Json) -> Json {
        rest["apiVersion"] = api_version.into();
        rest["kind"] = kind.into();
        rest["metadata"]["name"] = name.into();
        rest["metadata"]["namespace"] = self.namespace.name.clone().into();
        rest
    }

    pub(crate) fn config_map(&self, name: &str, data: Json) -> Json {
        self.manifest("v1", "ConfigMap", name, json!({"data": data}))
    }

    /// With the nulls and empty maps that Go's types leave in generated files.
    pub(crate) fn deployment(&self) -> Json {
        let labels = json!({"app.kubernetes.io/name": "web"});
        let container = json!({"name": "web", "image": "web:1", "resources": {}, "ports": [{"containerPort": 80}]});
        let template = json!({
            "metadata": {"creationTimestamp": null, "labels": labels},
            "spec": {"containers": [container]},
        });
        let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "strategy": {}, "template": template});
        let rest = json!({"metadata": {"creationTimestamp": null}, "spec": spec, "status": {}});
        self.manifest("apps/v1", "Deployment", "web", rest)
    }

    pub(crate) fn service(&self, kind: &str) -> Json {
        self.manifest("v1", "Service", "web", json!({"spec": {"type": kind, "ports": [{"port": 80}]}}))
    }
}

/// `NAME ACTION` for each change that does something.
pub(crate) fn actions(plan: &Plan) -> Vec<String> {
    let changes = plan.changes.iter().filter(|(_, change)| change.is_notable());
    changes.map(|(addr, change)| format!("{} {:?}", addr.instance.resource.name, change.action)).collect()
}

pub(crate) fn change<'a>(plan: &'a Plan, name: &str) -> &'a Change {
    &plan.changes[&format!("{TYPE_NAME}.{name}").parse().unwrap()]
}

/// The part of `value` at a dotted path.
#[track_caller]
pub(crate) fn at<'a>(value: &'a Value, path: &str) -> &'a Value {
    let step =
        |value: &'a Value, key: &str| value.get(key).or_else(|| value.elements()?.get(key.parse::<usize>().ok()?));
    path.split('.').try_fold(value, step).unwrap_or_else(|| panic!("there is no {path} in {value:#?}"))
}

pub(crate) fn container(deployment: &mut Json) -> &mut Json {
    &mut deployment["spec"]["template"]["spec"]["containers"][0]
}
