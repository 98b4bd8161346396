//! The values that a program is given from outside.

use std::collections::{BTreeMap, BTreeSet};

use terrane_model::value::{Marks, Value};
use terrane_model::{Diagnostic, Diagnostics, Severity};

use super::Context;
use crate::data::from_json;
use crate::expr::Expr;
use crate::site::Site;
use crate::{Data, Json, Output};

/// What is given, and what has come of reading it.
#[derive(Clone, Default)]
pub(crate) struct Config {
    settings: BTreeMap<String, Setting>,
    asked: BTreeSet<String>,
    faults: Diagnostics,
}

#[derive(Clone)]
pub(crate) struct Setting {
    /// What it may mean. The first that is of the wanted type counts.
    pub(crate) readings: Vec<Value>,
    /// How bad it is if the program does not ask for it.
    pub(crate) if_unused: Option<Severity>,
}

impl Config {
    pub(crate) fn insert(&mut self, key: String, setting: Setting) {
        self.settings.insert(key, setting);
    }

    pub(crate) fn insert_json(&mut self, key: &str, value: &Json) {
        let readings = from_json(value).into_iter().collect();
        self.insert(key.into(), Setting { readings, if_unused: Some(Severity::Error) });
    }

    /// Each key with its first reading, for a front end that is not a program.
    #[cfg(feature = "engine-core")]
    pub(crate) fn into_values(self) -> Result<Vec<(String, Value)>, Diagnostic> {
        let first = |(key, setting): (String, Setting)| {
            let detail = format!("The value of {key:?} nests too deeply.");
            let value = setting.readings.into_iter().next();
            value.map(|value| (key, value)).ok_or_else(|| Diagnostic::error("Invalid value for input variable", detail))
        };
        self.settings.into_iter().map(first).collect()
    }

    /// The keys that are missing, or whose values are of no use.
    pub(super) fn faults(&self) -> Diagnostics {
        self.faults.clone()
    }

    /// A key that nothing reads is often a slip, which leaves another at its default.
    pub(super) fn unused(&self) -> impl Iterator<Item = Diagnostic> {
        let unused = self.settings.iter().filter(|(key, _)| !self.asked.contains(*key));
        unused.filter_map(|(key, setting)| {
            let asked: Vec<_> = self.asked.iter().map(String::as_str).collect();
            let known = if asked.is_empty() { "none".into() } else { asked.join(", ") };
            let detail = format!("{key:?} is set, but the program did not read it. The keys that it read: {known}.");
            Some(Diagnostic {
                severity: setting.if_unused?,
                ..Diagnostic::error("Value for undeclared variable", detail)
            })
        })
    }

    /// Absent if the key is not set, or after a fault.
    fn read<T: Data>(&mut self, key: &str, is_required: bool, site: Site) -> Option<T> {
        let is_new = self.asked.insert(key.into());
        let Some(setting) = self.settings.get(key) else {
            if is_required && (is_new || !self.faults.has_errors()) {
                let detail = format!("The program needs a value for {key:?}, such as with -var {key}=VALUE.");
                self.faults.push(site.error("No value for required variable", detail));
            }
            return None;
        };
        let mut why = String::from("it nests too deeply");
        // A text has several readings. If none fits, the error of the last one is the most helpful.
        let found = setting.readings.iter().find_map(|it| T::decode(it).map_err(|error| why = error.message).ok());
        if found.is_none() {
            let detail = format!("The value of {key:?} is not what the program takes: {why}.");
            self.faults.push(site.error("Invalid value for input variable", detail));
        }
        found
    }
}

impl Context {
    /// The value that the run was given for `key`.
    ///
    /// If there is none, or it is of another type, the run fails before anything is planned. The program goes on with
    /// `T::default()` until its end, so that every such key is reported at once.
    #[track_caller]
    pub fn config<T: Data + Default>(&mut self, key: &str) -> T {
        self.config.read(key, true, Site::caller()).unwrap_or_default()
    }

    /// The value that the run was given for `key`, or else `default`, which may be `None`.
    #[track_caller]
    pub fn config_or<T: Data>(&mut self, key: &str, default: T) -> T {
        self.config.read(key, false, Site::caller()).unwrap_or(default)
    }

    /// Like [`Context::config`], as a [secret](Output::secret).
    #[track_caller]
    pub fn secret_config<T: Data>(&mut self, key: &str) -> Output<T> {
        match self.config.read::<T>(key, true, Site::caller()) {
            Some(value) => Output::secret(Output::<T>::of(value.into_expr())),
            None => Output::of(Expr::literal(Value::dynamic().with_marks(Marks::SENSITIVE))),
        }
    }
}
