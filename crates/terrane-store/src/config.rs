//! The settings of a `backend` block, typed as OpenTofu types them, so that either tool can read the other's record.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use terrane_model::Diagnostic;
use terrane_model::value::{Data, Type, Value, json};

use crate::remote::BackendError;
use crate::{RunEnvironment, Workspaces, http, kubernetes, local, s3};

/// Which backend to use, and how. They may hold credentials, and may still be incomplete.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct BackendConfig {
    kind: Kind,
    /// An object with every setting of the kind, null where none was given.
    value: Value,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Http,
    Kubernetes,
    Local,
    S3,
}

impl Kind {
    fn named(name: &str) -> Result<Self, Diagnostic> {
        let all = [Self::Http, Self::Kubernetes, Self::Local, Self::S3];
        all.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
            let known = all.map(Self::name).join(", ");
            let detail = format!("terrane does not support the {name:?} backend. It has these: {known}.");
            Diagnostic::error("Unsupported backend type", detail)
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Kubernetes => "kubernetes",
            Self::Local => "local",
            Self::S3 => "s3",
        }
    }

    fn schema(self) -> Type {
        match self {
            Self::Http => http::schema(),
            Self::Kubernetes => kubernetes::schema(),
            Self::Local => local::schema(),
            Self::S3 => s3::schema(),
        }
    }
}

impl Default for BackendConfig {
    /// Those of a module without a `backend` block.
    fn default() -> Self {
        let unset = ["path", "workspace_dir"].map(|name| (name, Value::null(Type::String)));
        Self { kind: Kind::Local, value: Value::object(unset) }
    }
}

impl BackendConfig {
    /// Checks the names and types of `given`, in which a nested block is an object.
    pub fn new(kind: &str, given: BTreeMap<String, Value>) -> Result<Self, Diagnostic> {
        let kind = Kind::named(kind)?;
        let value = conform(&Value::object(given), &kind.schema(), "").map_err(|why| invalid(kind, &why))?;
        Ok(Self { kind, value })
    }

    /// The label of the block, such as `s3`.
    pub fn kind(&self) -> &'static str {
        self.kind.name()
    }

    /// Whether the setting `name` is a collection or an object, which the command line gives as an expression.
    pub fn is_structured(&self, name: &str) -> bool {
        self.kind.schema().attribute(name).is_some_and(|ty| !ty.is_primitive())
    }

    /// The number by which OpenTofu recognises a `backend` block that it has initialised.
    pub fn fingerprint(&self) -> u32 {
        let mut text = String::new();
        spell(&Value::tuple([Value::string(self.kind()), self.value.clone()]), &mut text);
        crc32fast::hash(text.as_bytes())
    }

    pub(crate) fn given<'a>(&'a self, host: &'a RunEnvironment) -> ConfigReader<'a> {
        ConfigReader { value: &self.value, host }
    }

    /// Completes the settings from the environment, and finds the credentials. It does not touch any state.
    pub async fn connect(&self, host: &RunEnvironment) -> Result<Box<dyn Workspaces>, Diagnostic> {
        let given = self.given(host);
        let connected = match self.kind {
            Kind::Http => http::connect(given),
            Kind::Kubernetes => kubernetes::connect(given).await,
            Kind::Local => Ok(local::connect(given)),
            Kind::S3 => s3::connect(given).await,
        };
        connected.map_err(|error| invalid(self.kind, &error.to_string()))
    }
}

fn invalid(kind: Kind, why: &str) -> Diagnostic {
    Diagnostic::error("Invalid backend configuration", format!("The {} backend cannot be used: {why}.", kind.name()))
}

/// Gives `value` the type `ty`, in which every attribute is optional and a list of objects is a nested block.
fn conform(value: &Value, ty: &Type, path: &str) -> Result<Value, String> {
    let mistyped = || format!("{path:?} must be of the type {}", ty.constraint_name());
    match ty {
        Type::List(block) if matches!(**block, Type::Object(_)) => {
            let blocks = value.elements().unwrap_or(if value.is_null() { &[] } else { std::slice::from_ref(value) });
            let blocks = blocks.iter().map(|one| conform(one, block, path)).collect::<Result<Vec<_>, _>>()?;
            Ok(Value::list(Type::clone(block), blocks))
        }
        _ if value.is_null() => Ok(Value::null(ty.clone())),
        Type::Object(object) => {
            let inner = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
            let given = value.entries().ok_or_else(mistyped)?;
            // Terraform's record lists settings that OpenTofu lacks. They do no harm while they are null.
            if let Some((name, _)) = given.iter().find(|(name, it)| ty.attribute(name).is_none() && !it.is_null()) {
                return Err(format!("it has no setting named {:?}", inner(name)));
            }
            let unset = Value::null(Type::Dynamic);
            let attributes = (object.attributes.iter())
                .map(|(name, ty)| Ok((name.clone(), conform(given.get(name).unwrap_or(&unset), ty, &inner(name))?)));
            Ok(Value::object(attributes.collect::<Result<Vec<_>, String>>()?))
        }
        _ => value.convert(ty).map_err(|_| mistyped()),
    }
}

/// Writes the text that go-cty hashes for a value.
fn spell(value: &Value, text: &mut String) {
    let (open, close) = match value.data() {
        Data::Null(_) | Data::Unknown(..) => return text.push('~'),
        Data::Bool(flag) => return text.push(if *flag { 'T' } else { 'F' }),
        Data::Number(number) => return text.push_str(&number.to_f64().to_string()),
        Data::String(string) => return quote_as_go(string, text),
        Data::List(_) | Data::Set(_) => ('[', ']'),
        Data::Tuple(_) | Data::Object(_) => ('<', '>'),
        Data::Map(_) => ('{', '}'),
    };
    text.push(open);
    let elements = value.elements().into_iter().flatten().map(|element| (None, element));
    for (key, item) in elements.chain(value.entries().into_iter().flatten().map(|(key, item)| (Some(key), item))) {
        if let (Some(key), Data::Map(_)) = (key, value.data()) {
            quote_as_go(key, text);
            text.push(':');
        }
        spell(item, text);
        text.push(';');
    }
    text.push(close);
}

fn quote_as_go(string: &str, text: &mut String) {
    text.push('"');
    for c in string.chars() {
        let _infallible = match "\x07\x08\x0c\n\r\t\x0b\"\\".find(c) {
            Some(place) => write!(text, "\\{}", &"abfnrtv\"\\"[place..=place]),
            None if c.is_ascii_control() => write!(text, "\\x{:02x}", u32::from(c)),
            None if c.is_control() || c.is_whitespace() && c != ' ' => write!(text, "\\u{:04x}", u32::from(c)),
            None => text.write_char(c),
        };
    }
    text.push('"');
}

/// As `.terraform/terraform.tfstate` has them.
#[derive(Serialize, Deserialize)]
struct Written {
    #[serde(rename = "type")]
    kind: String,
    config: Option<Box<RawValue>>,
}

impl From<BackendConfig> for Written {
    fn from(settings: BackendConfig) -> Self {
        let config = json::encode_plain(&settings.value).ok().and_then(|text| RawValue::from_string(text).ok());
        Self { kind: settings.kind().into(), config }
    }
}

impl TryFrom<Written> for BackendConfig {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let config = written.config.and_then(|config| json::decode_plain(config.get()).ok());
        let given = config.as_ref().and_then(Value::entries).ok_or("the backend's settings are not an object")?;
        let given = given.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        Self::new(&written.kind, given).map_err(|problem| problem.detail.clone())
    }
}

/// An object type from groups of attributes that share a type. Each group's names are separated by spaces.
pub(crate) fn object<const N: usize>(groups: [(Type, &str); N]) -> Type {
    Type::object(groups.iter().flat_map(|(ty, names)| names.split_whitespace().map(|name| (name, ty.clone()))))
}

/// Reads settings by dotted paths. One that is not set is taken from the first of its variables that is.
#[derive(Clone, Copy)]
pub(crate) struct ConfigReader<'a> {
    value: &'a Value,
    pub(crate) host: &'a RunEnvironment,
}

impl<'a> ConfigReader<'a> {
    pub(crate) fn get(self, path: &str) -> Option<&'a Value> {
        let step = |value: &'a Value, name| value.elements().map_or(Some(value), <[_]>::first)?.get(name);
        path.split('.').try_fold(self.value, step).filter(|value| !value.is_null())
    }

    pub(crate) fn text(self, path: &str, variables: &[&str]) -> Option<&'a str> {
        let text = self.get(path).and_then(Value::as_str).or_else(|| self.host.variable(variables));
        text.filter(|text| !text.is_empty())
    }

    pub(crate) fn required(self, path: &str, variables: &[&str]) -> Result<&'a str, BackendError> {
        self.text(path, variables).ok_or_else(|| {
            let or = variables.first().map(|name| format!(", or in {name}")).unwrap_or_default();
            format!("{path:?} is required; set it in the backend's configuration{or}").into()
        })
    }

    pub(crate) fn flag(self, path: &str, variables: &[&str]) -> Result<bool, BackendError> {
        match (self.get(path).and_then(Value::as_bool), self.host.variable(variables)) {
            (Some(flag), _) => Ok(flag),
            (None, Some("1" | "t" | "T" | "true" | "True" | "TRUE")) => Ok(true),
            (None, None | Some("0" | "f" | "F" | "false" | "False" | "FALSE")) => Ok(false),
            (None, Some(_)) => Err(format!("{} must be true or false", variables.join(" or ")).into()),
        }
    }

    pub(crate) fn count(self, path: &str, variables: &[&str]) -> Result<Option<u32>, BackendError> {
        let count = match (self.get(path).and_then(Value::as_number), self.host.variable(variables)) {
            (Some(number), _) => number.to_i64().and_then(|whole| whole.try_into().ok()),
            (None, Some(text)) => text.parse().ok(),
            (None, None) => return Ok(None),
        };
        count.map(Some).ok_or_else(|| format!("{path:?} must be a whole number, and not negative").into())
    }

    pub(crate) fn texts(self, path: &str) -> Vec<&'a str> {
        self.get(path).and_then(Value::elements).into_iter().flatten().filter_map(Value::as_str).collect()
    }

    pub(crate) fn pairs(self, path: &str) -> BTreeMap<String, String> {
        let entries = self.get(path).and_then(Value::entries).into_iter().flatten();
        entries.filter_map(|(name, value)| Some((name.to_string(), value.as_str()?.to_owned()))).collect()
    }

    /// Fails if both are set.
    pub(crate) fn either(self, one: &str, other: &str) -> Result<(), BackendError> {
        match self.get(one).and(self.get(other)) {
            Some(_) => Err(format!("only one of {one:?} and {other:?} can be set").into()),
            None => Ok(()),
        }
    }
}
