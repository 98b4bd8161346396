//! A stand-in for a cloud and its provider, with one resource type. Its calls take (paused) time and can fail.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use terrane_model::value::{Path, Step, Str, Type, Value, json};
use terrane_model::{
    ApplyRequest, ApplyResponse, Attribute, Attributes, Block, Diagnostic, Diagnostics, ImportBy, InstanceAddr, Lease,
    LocalExec, Mode, Object, OpenResponse, Operation, PlanRequest, PlanResponse, Provider, ProviderAddr,
    ProviderInstance, ProviderSchema, Providers, Reply, Schema, Shell, ShellError,
};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::api::Api;

/// How the next changes of a thing go wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// An error, and nothing happens.
    Refused,
    /// The change is made, and an error comes with the object.
    HalfDone,
    /// The change is made, and no answer comes.
    Crashed,
    /// The change is made, but the answer has another size than the plan.
    Fickle,
    /// The change is made, and the answer waits until the provider is stopped.
    Stuck,
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) operation: Operation,
    pub(crate) name: String,
    pub(crate) began: Instant,
    pub(crate) ended: Instant,
}

/// Sees every change, may hold it up, and decides how it goes wrong.
#[async_trait]
pub(crate) trait Weather: Send + Sync {
    /// The request for `object`, which is the old one for a delete, has not reached the cloud yet.
    async fn request(&self, operation: Operation, object: &Value) -> Option<Fault>;

    /// The answer has not reached the engine yet.
    async fn answer(&self, operation: Operation, object: &Value, fault: Option<Fault>);

    /// A provisioner is running.
    async fn provision(&self) -> Result<(), ShellError>;
}

#[derive(Default)]
pub(crate) struct Cloud {
    weather: Option<Arc<dyn Weather>>,
    pub(crate) api: Api,
    inner: Mutex<Inner>,
    /// Is notified whenever a change has been made but not yet answered.
    pub(crate) changed: Notify,
    stopped: Notify,
}

#[derive(Default)]
struct Inner {
    objects: BTreeMap<String, Value>,
    made: usize,
    faults: BTreeMap<String, Fault>,
    delays: Vec<u64>,
    slow: Vec<(String, u64)>,
    calls: Vec<Call>,
    plans: usize,
    configurations: Vec<String>,
    names_are_secret: bool,
}

impl Cloud {
    /// Another cloud with the same objects.
    pub(crate) fn fork(&self, weather: Arc<dyn Weather>) -> Self {
        let inner = self.inner.lock();
        let inner = Inner { objects: inner.objects.clone(), made: inner.made, ..Inner::default() };
        Self { weather: Some(weather), inner: Mutex::new(inner), ..Self::default() }
    }

    /// Takes over what has been done to a fork.
    pub(crate) fn become_like(&self, fork: &Self) {
        let (mut inner, fork) = (self.inner.lock(), fork.inner.lock());
        inner.objects.clone_from(&fork.objects);
        inner.made = fork.made;
    }

    /// By their ids.
    pub(crate) fn objects(&self) -> BTreeMap<String, Value> {
        self.inner.lock().objects.clone()
    }

    pub(crate) fn fail(&self, name: &str, fault: Fault) {
        self.inner.lock().faults.insert(name.into(), fault);
    }

    /// Has the schema call names sensitive.
    pub(crate) fn make_names_secret(&self) {
        self.inner.lock().names_are_secret = true;
    }

    pub(crate) fn heal(&self) {
        self.inner.lock().faults.clear();
    }

    /// The milliseconds that the next changes take, beyond one.
    pub(crate) fn delay(&self, delays: &[u64]) {
        self.inner.lock().delays = delays.to_vec();
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.inner.lock().objects.values().map(|object| text(object, "name")).collect();
        names.sort();
        names
    }

    pub(crate) fn find(&self, name: &str) -> Value {
        self.inner.lock().objects.values().find(|object| text(object, "name") == name).unwrap().clone()
    }

    pub(crate) fn lose(&self, name: &str) {
        self.inner.lock().objects.retain(|_, object| text(object, "name") != name);
    }

    /// Changes a number behind the engine's back.
    pub(crate) fn tamper(&self, name: &str, attribute: &str, number: i64) {
        let object = with(&self.find(name), attribute, number.into());
        self.inner.lock().objects.insert(text(&object, "id"), object);
    }

    /// The milliseconds that each change of the things whose names begin with `prefix` takes.
    pub(crate) fn slow_down(&self, prefix: &str, delay: u64) {
        self.inner.lock().slow.push((prefix.into(), delay));
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.inner.lock().calls.clone()
    }

    /// `OPERATION NAME` for each change, in the order of their ends.
    pub(crate) fn log(&self) -> Vec<String> {
        self.calls().iter().map(|call| format!("{:?} {}", call.operation, call.name)).collect()
    }

    pub(crate) fn plans(&self) -> usize {
        self.inner.lock().plans
    }

    /// The name of the provider, for each time that one was configured.
    pub(crate) fn configurations(&self) -> Vec<String> {
        self.inner.lock().configurations.clone()
    }

    pub(crate) fn forget_calls(&self) {
        let inner = &mut *self.inner.lock();
        (inner.calls, inner.plans, inner.configurations) = Default::default();
    }

    fn change(&self, request: &ApplyRequest<'_>) -> Value {
        let mut inner = self.inner.lock();
        let mut object = request.planned.value.clone();
        if object.is_null() {
            inner.objects.remove(&text(request.prior, "id"));
            return object;
        }
        assert!(request.config.is_wholly_known());
        if request.prior.is_null() {
            inner.made += 1;
            object = with(&object, "id", format!("id-{}", inner.made).into());
        }
        inner.objects.insert(text(&object, "id"), object.clone());
        object
    }
}

pub(crate) fn text(object: &Value, name: &str) -> String {
    object.get(name).unwrap().as_str().unwrap().into()
}

fn with(object: &Value, name: &str, value: Value) -> Value {
    let mut entries = object.entries().unwrap().clone();
    entries.insert(name.into(), value);
    Value::object(entries)
}

impl ProviderSchema for Cloud {
    fn provider(&self) -> Arc<Schema> {
        Arc::new(Schema { version: 0, block: Block::of([("upstream", Attribute::optional(Type::list(Type::String)))]) })
    }

    fn resource(&self, _mode: Mode, _type_name: &str) -> Option<Arc<Schema>> {
        let block = Block::of([
            ("id", Attribute::computed(Type::String)),
            ("name", Attribute { sensitive: self.inner.lock().names_are_secret, ..Attribute::required(Type::String) }),
            ("size", Attribute::required(Type::Number)),
            ("upstream", Attribute::required(Type::list(Type::String))),
            ("zone", Attribute::required(Type::Number)),
        ]);
        Some(Arc::new(Schema { version: 0, block }))
    }

    fn type_names(&self, _mode: Mode) -> Vec<Str> {
        vec!["thing".into()]
    }
}

#[async_trait]
impl Provider for Cloud {
    async fn validate_resource_config(&self, _addr: &InstanceAddr, _config: &Value) -> Diagnostics {
        Diagnostics::new()
    }

    async fn upgrade_resource_state(
        &self,
        addr: &InstanceAddr,
        _version: u64,
        attributes: &Attributes,
    ) -> Reply<Value> {
        let Attributes::Json(text) = attributes else { panic!("the engine writes only JSON") };
        Reply::ok(
            json::decode(text, self.resource(Mode::Managed, &addr.resource.type_name).unwrap().block.ty()).unwrap(),
        )
    }

    async fn read_resource(
        &self,
        addr: &InstanceAddr,
        prior: &Object,
        _provider_meta: Option<&Value>,
    ) -> Reply<Object> {
        let found = self.inner.lock().objects.get(&text(&prior.value, "id")).cloned();
        let answer = self.api.read(addr).await.map(|is_visible| found.filter(|_| is_visible));
        answer.map(|found| found.unwrap_or(Value::null(prior.value.ty())).into()).into()
    }

    async fn read_data_source(&self, addr: &InstanceAddr, config: &Value, _meta: Option<&Value>) -> Reply<Value> {
        self.api.read(addr).await.map(|_| with(config, "id", "data".into())).into()
    }

    async fn open_ephemeral_resource(&self, addr: &InstanceAddr, config: &Value) -> Reply<OpenResponse> {
        let opened = OpenResponse { value: with(config, "id", "ephemeral".into()), lease: Lease::default() };
        self.api.read(addr).await.map(|_| opened).into()
    }

    async fn import_resource_state(&self, _addr: &InstanceAddr, by: &ImportBy) -> Reply<Object> {
        Reply::ok(self.inner.lock().objects[&by.to_string()].clone().into())
    }

    async fn plan_resource_change(&self, request: PlanRequest<'_>) -> Reply<PlanResponse> {
        self.inner.lock().plans += 1;
        let planned = if request.prior.value.is_null() {
            with(request.proposed, "id", Value::unknown(Type::String))
        } else {
            request.proposed.clone()
        };
        let requires_replace = vec![Path(vec![Step::Attribute("zone".into())])];
        Reply::ok(PlanResponse { requires_replace, ..Object::from(planned).into() })
    }

    async fn apply_resource_change(&self, request: ApplyRequest<'_>) -> Reply<ApplyResponse> {
        let (operation, name) = match (request.prior.is_null(), request.config.is_null()) {
            (true, _) => (Operation::Create, text(request.config, "name")),
            (_, true) => (Operation::Delete, text(request.prior, "name")),
            _ => (Operation::Update, text(request.config, "name")),
        };
        let began = Instant::now();
        let subject = if operation == Operation::Delete { request.prior } else { &request.planned.value };
        let fault = match &self.weather {
            Some(weather) => weather.request(operation, subject).await,
            None => self.inner.lock().faults.get(&name).copied(),
        };
        let object =
            if fault == Some(Fault::Refused) { Value::null(request.prior.ty()) } else { self.change(&request) };
        let stopped = self.stopped.notified();
        self.changed.notify_waiters();
        if fault == Some(Fault::Stuck) {
            stopped.await;
        }
        let slow = self.inner.lock().slow.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|it| it.1);
        let delay = slow.or_else(|| self.inner.lock().delays.pop()).unwrap_or(0);
        tokio::time::sleep(Duration::from_millis(1 + delay)).await;
        let error = Diagnostic::error("The cloud failed", format!("It is about {name}."));
        self.inner.lock().calls.push(Call { operation, name, began, ended: Instant::now() });
        if let Some(weather) = &self.weather {
            weather.answer(operation, subject, fault).await;
        }

        match fault {
            None => Reply::ok(Object::from(object).into()),
            Some(Fault::Fickle) => Reply::ok(Object::from(with(&object, "size", 99.into())).into()),
            Some(Fault::Crashed) => Reply::failed(error),
            Some(_) => Reply { value: Some(Object::from(object).into()), diagnostics: error.into() },
        }
    }

    fn cpu_time_per_core(&self) -> Option<Duration> {
        Some(self.api.cpu_time_per_core())
    }

    async fn stop(&self) {
        self.stopped.notify_waiters();
    }
}

/// `false` fails, `hang` never ends, and anything else succeeds.
#[async_trait]
impl Shell for Cloud {
    async fn run(&self, exec: &LocalExec, _output: &(dyn Fn(String) + Send + Sync)) -> Result<(), ShellError> {
        if let Some(weather) = &self.weather {
            return weather.provision().await;
        }
        match exec.command.as_str() {
            "false" => Err(ShellError::ExitCode(1)),
            "hang" => std::future::pending().await,
            _ => Ok(()),
        }
    }
}

pub(crate) struct FakeProviders(pub(crate) Arc<Cloud>);

#[async_trait]
impl Providers for FakeProviders {
    async fn provider_schema(&self, _provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        Ok(self.0.clone())
    }

    async fn unconfigured(&self, _provider: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics> {
        Ok(self.0.clone())
    }

    async fn validate_provider_config(&self, _provider: &ProviderAddr, _config: &Value) -> Diagnostics {
        Diagnostics::new()
    }

    async fn configure_provider(&self, provider: &ProviderInstance, _config: &Value) -> Reply<Arc<dyn Provider>> {
        self.0.inner.lock().configurations.push(provider.addr.source.name.to_string());
        Reply::ok(self.0.clone())
    }
}
