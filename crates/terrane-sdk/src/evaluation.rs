//! Computes the values of expressions during one phase.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use terrane_model::value::{Data, MAX_DEPTH, Marks, Step, Type, Value};
use terrane_model::{Diagnostic, InstanceAddr, InstanceKey, ModuleInstance, NodeId};

use crate::expr::{Binder, Call, ClosureError, Expr, Kind, Part};
use crate::guard;
use crate::handles::{Module, Target};

/// Where the objects of resources come from: the engine, or mocks.
pub(crate) trait World: Send + Sync {
    /// The object of a finished resource. It is unknown if `module` is.
    fn object(&self, node: NodeId, module: Option<&ModuleInstance>) -> Value;

    /// What stands for a part that an object lacks, if objects may lack any. `is_owned` says that the program makes it.
    fn filler(&self, _is_owned: bool) -> Option<Value> {
        None
    }
}

/// The key and the item of each loop around an expression.
#[derive(Clone, Default)]
pub(crate) struct Bindings(Vec<(Binder, Value, Value)>);

impl Bindings {
    pub(crate) fn with(&self, binder: &Binder, key: Value, item: Value) -> Self {
        Self(self.0.iter().cloned().chain([(binder.clone(), key, item)]).collect())
    }

    /// As far as the keys of `instance`, which is one of `module`, tell. The items are unknown.
    pub(crate) fn of_keys(module: &Module, instance: &ModuleInstance) -> Self {
        let bound = module.ancestry().zip(instance.iter().rev()).filter_map(|(module, step)| match &step.key {
            InstanceKey::Str(key) => Some((module.binder.clone()?, key.clone().into(), Value::dynamic())),
            _ => None,
        });
        Self(bound.collect())
    }

    /// Recording has refused an expression that is outside its loop.
    fn get(&self, binder: &Binder) -> (Value, Value) {
        let found = self.0.iter().rfind(|(bound, ..)| bound == binder);
        found.map_or_else(|| (Value::dynamic(), Value::dynamic()), |(_, key, item)| (key.clone(), item.clone()))
    }

    /// Absent while a key is unknown.
    fn module(&self, module: &Module) -> Option<ModuleInstance> {
        let (Some(parent), Some(name)) = (&module.parent, module.path.last()) else {
            return Some(ModuleInstance::root());
        };
        let key = match &module.binder {
            Some(binder) => InstanceKey::Str(self.get(binder).0.as_str()?.into()),
            None => InstanceKey::None,
        };
        Some(self.module(parent)?.child(name.clone(), key))
    }

    pub(crate) fn address(&self, target: &Target) -> Option<InstanceAddr> {
        self.module(&target.module).map(|module| target.instance_in(module))
    }
}

pub(crate) struct Evaluation {
    world: Arc<dyn World>,
    /// By identity. Each expression is held, so that no other takes its address.
    known: Mutex<HashMap<usize, (Expr, Value)>>,
}

impl Evaluation {
    pub(crate) fn new(world: Arc<dyn World>) -> Self {
        Self { world, known: Mutex::default() }
    }

    /// The sources of `expr` must be finished.
    pub(crate) fn value(&self, expr: &Expr, bindings: &Bindings) -> Result<Value, Diagnostic> {
        let is_worth_keeping = expr.depth() > 1 && expr.free().is_empty();
        if is_worth_keeping && let Some((_, value)) = self.known.lock().get(&expr.identity()) {
            return Ok(value.clone());
        }
        let value = self.compute(expr, bindings)?;
        if value.depth() > MAX_DEPTH {
            return Err(Diagnostic::error("Invalid value", format!("It nests more than {MAX_DEPTH} levels deep.")));
        }
        if is_worth_keeping {
            self.known.lock().insert(expr.identity(), (expr.clone(), value.clone()));
        }
        Ok(value)
    }

    fn compute(&self, expr: &Expr, bindings: &Bindings) -> Result<Value, Diagnostic> {
        Ok(match expr.kind() {
            Kind::Literal(value) => value.clone(),
            Kind::Invalid(why) => return Err(Diagnostic::error("Invalid value", why)),
            Kind::Object(target) => self.world.object(target.node, bindings.module(&target.module).as_ref()),
            Kind::Urn(target) => match bindings.address(target) {
                Some(address) => target.module.origin.urn(&address).into(),
                None => Value::unknown(Type::String),
            },
            Kind::Contents(_) => Value::null(Type::Dynamic),
            Kind::Key(binder) => bindings.get(binder).0,
            Kind::Item(binder) => bindings.get(binder).1,
            Kind::Part(whole, part) => self.part(whole, part, bindings)?,
            Kind::Secret(inner) => self.value(inner, bindings)?.with_marks(Marks::SENSITIVE),
            Kind::List(items) => {
                Value::tuple(items.iter().map(|item| self.value(item, bindings)).collect::<Result<Vec<_>, _>>()?)
            }
            Kind::Record(members) => {
                let entries = members.iter().map(|(name, member)| match self.value(&member.expr, bindings) {
                    Ok(value) => Ok((name.clone(), value)),
                    Err(error) => Err(error.or_at(member.site.map(|site| site.span()).as_ref())),
                });
                Value::object(entries.collect::<Result<Vec<_>, _>>()?)
            }
            Kind::Call(call) => self.call(expr, call, bindings)?,
            Kind::Each { over, binder, body } => self.each(&self.value(over, bindings)?, binder, body, bindings)?,
        })
    }

    fn part(&self, whole: &Expr, part: &Part, bindings: &Bindings) -> Result<Value, Diagnostic> {
        let value = self.value(whole, bindings)?;
        let filler = || self.world.filler(owner(whole)?.is_owned);
        let null = || Value::null(Type::Dynamic);
        let found = match part {
            Part::Attribute(name) => {
                select(&value, &Step::Attribute((*name).into())).or_else(filler).unwrap_or_else(null)
            }
            Part::Only if value.entries().is_some() => value.clone(),
            Part::Only => select(&value, &Step::Index(0)).unwrap_or_else(null),
            Part::Chosen(step, site) => select(&value, step).or_else(filler).ok_or_else(|| match step {
                Step::Attribute(name) => {
                    site.error("Unsupported attribute", format!("The resource has no attribute named {name:?}."))
                }
                _ => site.error("Invalid index", format!("This {} has no element {step}.", value.ty().kind())),
            })?,
        };
        Ok(found.with_marks(value.marks()))
    }

    fn each(&self, over: &Value, binder: &Binder, body: &Expr, bindings: &Bindings) -> Result<Value, Diagnostic> {
        let one =
            |key, item: &Value| self.value(body, &bindings.with(binder, key, item.clone().with_marks(over.marks())));
        let result = match (over.elements(), over.entries()) {
            (_, Some(entries)) => {
                let results = entries.iter().map(|(key, item)| Ok((key.clone(), one(key.clone().into(), item)?)));
                Value::object(results.collect::<Result<Vec<_>, Diagnostic>>()?)
            }
            _ if !has_known_order(over) => Value::dynamic(),
            (items, None) => {
                let results = items.unwrap_or_default().iter().map(|item| one(Value::dynamic(), item));
                Value::tuple(results.collect::<Result<Vec<_>, _>>()?)
            }
        };
        Ok(result.with_marks(over.marks()))
    }

    fn call(&self, expr: &Expr, call: &Call, bindings: &Bindings) -> Result<Value, Diagnostic> {
        let input = self.value(&call.input, bindings)?;
        let marks = input.deep_marks();
        if !input.is_wholly_known() {
            return Ok(Value::dynamic().with_marks(marks));
        }
        let quoting = |message: String| {
            if marks.is_empty() { message } else { "Its message is not shown, because it was given a secret.".into() }
        };
        let result = match guard::catch(!marks.is_empty(), || (call.closure)(&input.unmarked_deep())) {
            Ok(Ok(result)) => result,
            Ok(Err(ClosureError::Mismatch(why))) => {
                // The path into a secret map would show its keys.
                let why = if marks.is_empty() { why.to_string() } else { why.message };
                return Err(call
                    .site
                    .error("Invalid function argument", format!("The closure cannot take it: {why}.")));
            }
            Ok(Err(ClosureError::Refused { message })) => {
                return Err(call.site.error("A closure failed", quoting(message)));
            }
            Err(panic) => return Err(call.site.error("A closure panicked", quoting(panic.message))),
        };
        if !is_within(&result, expr) {
            let detail = "The closure returned an output of a resource that it did not announce. The order of work is \
                          fixed before any closure runs, so use `apply`, and list that output in its `uses`.";
            return Err(call.site.error("Undeclared dependency", detail));
        }
        let value = self.value(&result, bindings).map_err(|error| error.or_at(Some(&call.site.span())))?;
        Ok(value.with_marks(marks))
    }
}

/// Whether all that `inner` needs is at hand wherever `outer` is evaluated.
fn is_within(inner: &Expr, outer: &Expr) -> bool {
    let wanted = inner.sources();
    let has_sources = wanted.is_empty() || {
        let available: HashSet<_> = outer.sources().into_iter().collect();
        wanted.iter().all(|source| available.contains(source))
    };
    has_sources && inner.free().iter().all(|binder| outer.free().contains(binder))
}

/// The resource whose object `expr` is, or is a part of.
fn owner(expr: &Expr) -> Option<&Target> {
    match expr.kind() {
        Kind::Part(whole, _) | Kind::Secret(whole) => owner(whole),
        Kind::Object(target) => Some(target),
        _ => None,
    }
}

/// Unknowns in a set leave its order and its length open.
fn has_known_order(value: &Value) -> bool {
    if matches!(value.data(), Data::Set(_)) { value.is_wholly_known() } else { value.is_known() }
}

/// One part of `value`, without its marks. The parts of a null are null, and those of an unknown are unknown.
pub(crate) fn select(value: &Value, step: &Step) -> Option<Value> {
    if has_known_order(value) && !value.is_null() {
        return match step {
            Step::Index(index) => value.elements()?.get(*index).cloned(),
            _ => value.child(step).cloned(),
        };
    }
    let ty = match (value.ty(), step) {
        (Type::Dynamic, _) => Type::Dynamic,
        (ty, Step::Index(index)) => ty.at_index(*index)?.clone(),
        (ty, Step::Attribute(key) | Step::Key(key)) => ty.at_key(key)?.clone(),
        (_, Step::Element(_)) => return None,
    };
    Some(if value.is_null() { Value::null(ty) } else { Value::unknown(ty) })
}
