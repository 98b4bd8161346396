//! Gives a request's variables to its module.

use terrane_run::model::Diagnostic;
use terrane_run::model::value::{Value, json};
use terrane_run::{Context, Project, VariableArgument};

use super::{EnvValue, Form, RunRequest, TF_VAR};

impl RunRequest {
    /// The request's variables as arguments for the module. Later ones win.
    pub(super) fn arguments(&self) -> Result<Vec<VariableArgument>, Diagnostic> {
        let decode = |name: &str, text: &str| {
            json::decode_plain(text)
                .map_err(|_| Diagnostic::error("Invalid value for input variable", format!("{name:?} cannot be read.")))
        };
        let mut arguments = Vec::new();
        for (name, form) in &self.offered {
            let Some(text) = self.environment.get(&format!("{TF_VAR}{name}")).and_then(EnvValue::text) else {
                continue;
            };
            let value = match form {
                Form::Text => None,
                Form::String => Some(Value::string(text)),
                Form::Json => Some(decode(name, text)?),
            };
            arguments.push(VariableArgument::Offer { name: name.clone(), text: text.into(), value });
        }
        for (name, value) in &self.variables {
            arguments.push(VariableArgument::Value(name.clone(), decode(name, &value.to_string())?));
        }
        arguments.extend(self.sensitive_variables.iter().cloned().map(VariableArgument::Sensitive));
        Ok(arguments)
    }

    /// Describes each variable to which the earlier environment would give another value, and why. It shows no value.
    pub(super) fn changed_values(&self, project: &Project, context: &Context) -> Result<Vec<String>, Diagnostic> {
        let earlier = &self.earlier_environment;
        if earlier.is_empty() {
            return Ok(Vec::new());
        }
        let mut context = context.clone();
        context.environment.extend(earlier.iter().map(|(name, text)| (name.into(), text.into())));
        let mut arguments = self.arguments()?;
        arguments.retain(|argument| {
            !matches!(argument, VariableArgument::Offer { name, .. } if earlier.contains_key(&format!("{TF_VAR}{name}")))
        });
        let variables = project.variables_that_differ(&context, arguments).into_iter().map(|(name, file)| match file {
            Some(file) => format!("var.{name}, which used to come from {file}"),
            None => format!("var.{name}, which used to arrive altered"),
        });
        let others = earlier.keys().filter(|name| !name.starts_with(TF_VAR));
        Ok(variables.chain(others.map(|name| format!("{name} of JobEnv, which used to arrive altered"))).collect())
    }
}
