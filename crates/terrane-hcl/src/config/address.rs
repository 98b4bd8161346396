//! Addresses as `moved`, `import` and `removed` blocks write them.

use terrane_model::value::{Str, Value};
use terrane_model::{
    BlockAddr, Code, Diagnostic, Diagnostics, InstanceKey, Mode, ModulePath, ModuleStep, ResourceAddr, Span, TargetAddr,
};

use super::reading::not_static;
use crate::syntax::{AccessKind, Expr};

/// The address of a module or resource, whose keys may still be expressions.
#[derive(Clone, Debug)]
pub(crate) struct WrittenAddr {
    modules: Vec<(Str, Option<Expr>)>,
    resource: Option<(ResourceAddr, Option<Expr>)>,
    pub(crate) span: Span,
}

impl WrittenAddr {
    pub(super) fn parse(expr: &Expr) -> Result<Self, Diagnostic> {
        let invalid = || {
            let detail =
                "An address is like `aws_vpc.main`, `aws_vpc.main[0]`, `module.net` or `module.net.aws_vpc.main`.";
            Diagnostic::error("Invalid address", detail).at(expr.span())
        };
        let unquoted = expr.as_name();
        let traversal = unquoted.as_traversal().ok_or_else(|| not_static(expr))?;
        let mut segments = vec![(traversal.root.clone(), None)];
        for step in traversal.steps {
            match (&step.kind, segments.last_mut()) {
                (AccessKind::Attribute(name), _) => segments.push((name.clone(), None)),
                (AccessKind::Index(key), Some((_, slot @ None))) => *slot = Some(key.clone()),
                _ => return Err(invalid()),
            }
        }
        let mut modules = Vec::new();
        let mut rest = segments.as_slice();
        while let [(word, None), call, after @ ..] = rest
            && &**word == "module"
        {
            modules.push(call.clone());
            rest = after;
        }
        let (mode, rest) = match rest {
            [(word, None), after @ ..] if &**word == "data" => (Mode::Data, after),
            [(word, None), after @ ..] if &**word == "ephemeral" => (Mode::Ephemeral, after),
            _ => (Mode::Managed, rest),
        };
        let resource = match rest {
            [] if mode == Mode::Managed => None,
            [(type_name, None), (name, key)] => {
                Some((ResourceAddr::new(mode, type_name.clone(), name.clone()), key.clone()))
            }
            _ => return Err(invalid()),
        };
        Ok(Self { modules, resource, span: expr.span().clone() })
    }

    pub(crate) fn module(&self) -> ModulePath {
        self.modules.iter().map(|(name, _)| name.clone()).collect()
    }

    pub(crate) fn resource(&self) -> Option<&ResourceAddr> {
        self.resource.as_ref().map(|(resource, _)| resource)
    }

    pub(crate) fn block(&self) -> Option<BlockAddr> {
        Some(BlockAddr { module: self.module(), resource: self.resource()?.clone() })
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Expr> {
        self.modules.iter().map(|(_, key)| key).chain(self.resource.iter().map(|(_, key)| key)).flatten()
    }

    /// The address with each key as `evaluate` gives it.
    pub(crate) fn resolve(
        &self,
        evaluate: impl Fn(&Expr) -> Result<Value, Diagnostics>,
    ) -> Result<TargetAddr, Diagnostics> {
        let key = |expr: &Option<Expr>| match expr {
            None => Ok(InstanceKey::None),
            Some(expr) => {
                let value = evaluate(expr)?;
                instance_key(&value).ok_or_else(|| {
                    let detail =
                        "A key is a string or a whole number. It must be known, and neither sensitive nor ephemeral.";
                    let error = Diagnostic::error("Invalid address", detail).at(expr.span());
                    Diagnostics::from(for_key(error, &value))
                })
            }
        };
        let steps = self.modules.iter().map(|(name, expr)| Ok(ModuleStep { name: name.clone(), key: key(expr)? }));
        let resource = self.resource.as_ref().map(|(resource, expr)| key(expr).map(|key| (resource.clone(), key)));
        Ok(TargetAddr { module: steps.collect::<Result<_, Diagnostics>>()?, resource: resource.transpose()? })
    }
}

/// The `error` for a `value` that is no key. If it may be one once it is known, a later round can try again.
pub(crate) fn for_key(error: Diagnostic, value: &Value) -> Diagnostic {
    if !value.is_known() && value.marks().is_empty() { error.with_code(Code::UnknownArgument) } else { error }
}

/// The key that a known string or whole number without marks stands for.
pub(crate) fn instance_key(value: &Value) -> Option<InstanceKey> {
    match value.as_str() {
        _ if !value.marks().is_empty() => None,
        Some(text) => Some(InstanceKey::Str(text.into())),
        None => Some(InstanceKey::Int(usize::try_from(value.as_number()?.to_i64()?).ok()?)),
    }
}
