//! Addresses of modules, before and after `count` and `for_each` are expanded.

use std::fmt::{self, Write};
use std::ops::Deref;
use std::sync::Arc;

use crate::value::{Str, Value};

/// What tells the instances of one block apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum InstanceKey {
    /// The block has a single instance.
    #[default]
    None,
    /// From `count`.
    Int(usize),
    /// From `for_each`.
    Str(Str),
}

impl InstanceKey {
    /// Whether this is the key of a single instance.
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }

    /// The key as `count.index` or `each.key` gives it.
    pub fn to_value(&self) -> Option<Value> {
        match self {
            Self::None => None,
            Self::Int(index) => Some(Value::number(*index)),
            Self::Str(key) => Some(Value::string(key)),
        }
    }
}

/// Prints nothing, `[0]` or `["key"]`.
impl fmt::Display for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Int(index) => write!(f, "[{index}]"),
            Self::Str(key) => {
                f.write_str("[\"")?;
                write_escaped(f, key)?;
                f.write_str("\"]")
            }
        }
    }
}

fn write_escaped(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\n' => f.write_str("\\n")?,
            '\r' => f.write_str("\\r")?,
            '\t' => f.write_str("\\t")?,
            '"' | '\\' => write!(f, "\\{c}")?,
            '$' | '%' if chars.peek() == Some(&'{') => write!(f, "{c}{c}")?,
            c if terrane_value::is_printable(c) => f.write_char(c)?,
            '\0'..='\u{ffff}' => write!(f, "\\u{:04x}", u32::from(c))?,
            c => write!(f, "\\U{:08x}", u32::from(c))?,
        }
    }
    Ok(())
}

/// A place in the tree of module calls: `module.a.module.b`. The root is empty.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModulePath(Arc<[Str]>);

impl ModulePath {
    /// The root module.
    pub fn root() -> Self {
        Self::default()
    }

    /// Whether this is the root module.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The module that this one calls by `name`.
    pub fn child(&self, name: impl Into<Str>) -> Self {
        self.iter().cloned().chain([name.into()]).collect()
    }

    /// The calling module.
    pub fn parent(&self) -> Option<Self> {
        self.split_last().map(|(_, parent)| Self(parent.into()))
    }
}

impl Deref for ModulePath {
    type Target = [Str];

    fn deref(&self) -> &[Str] {
        &self.0
    }
}

impl FromIterator<Str> for ModulePath {
    fn from_iter<I: IntoIterator<Item = Str>>(names: I) -> Self {
        Self(names.into_iter().collect())
    }
}

impl fmt::Display for ModulePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, name) in self.iter().enumerate() {
            let dot = if index == 0 { "" } else { "." };
            write!(f, "{dot}module.{name}")?;
        }
        Ok(())
    }
}

/// One instance of one module call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleStep {
    /// The label of the `module` block.
    pub name: Str,
    /// Which of its instances.
    pub key: InstanceKey,
}

/// One instance of a module: `module.a[0].module.b["x"]`. The root is empty.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleInstance(Arc<[ModuleStep]>);

impl ModuleInstance {
    /// The root module.
    pub fn root() -> Self {
        Self::default()
    }

    /// Whether this is the root module.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// One instance of the module that this one calls by `name`.
    pub fn child(&self, name: impl Into<Str>, key: InstanceKey) -> Self {
        self.iter().cloned().chain([ModuleStep { name: name.into(), key }]).collect()
    }

    /// The calling instance.
    pub fn parent(&self) -> Option<Self> {
        self.split_last().map(|(_, parent)| Self(parent.into()))
    }

    /// The module, without instance keys.
    pub fn path(&self) -> ModulePath {
        self.iter().map(|step| step.name.clone()).collect()
    }

    /// Whether this is an instance of `path`, or of a module below it.
    pub fn is_under(&self, path: &[Str]) -> bool {
        self.len() >= path.len() && self.iter().zip(path).all(|(step, name)| step.name == *name)
    }
}

impl Deref for ModuleInstance {
    type Target = [ModuleStep];

    fn deref(&self) -> &[ModuleStep] {
        &self.0
    }
}

impl FromIterator<ModuleStep> for ModuleInstance {
    fn from_iter<I: IntoIterator<Item = ModuleStep>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl fmt::Display for ModuleInstance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.iter().enumerate() {
            let dot = if index == 0 { "" } else { "." };
            write!(f, "{dot}module.{}{}", step.name, step.key)?;
        }
        Ok(())
    }
}
