//! Functions that render templates.

use terrane_model::Code;
use terrane_model::Diagnostic;
use terrane_model::value::{Type, quote};

use super::filesystem::read_text;
use super::function::{Call, CallError, Function, Group, Outcome, any, bad_argument, failed, string};
use crate::syntax::is_identifier;

pub(super) fn functions() -> Group {
    let template = |parameters: [_; 2], body| Function::new(parameters, Type::Dynamic, body).nullable();
    vec![
        (
            "templatefile",
            template([string("path").marked(), any("vars")], |call| render(call, call.str(0), &read_text(call)?)),
        ),
        (
            "templatestring",
            template([string("data").marked(), any("vars").marked()], |call| render(call, "<template>", call.str(0))),
        ),
    ]
}

fn render(call: &Call<'_>, name: &str, text: &str) -> Outcome {
    let variables = call.args[1].entries().ok_or_else(|| bad_argument(1, "invalid vars value: must be a map"))?;
    if let Some(name) = variables.keys().find(|name| !is_identifier(name)) {
        let name = call.show(1, quote(name));
        return Err(bad_argument(1, format!("invalid template variable name {name}: it must be an identifier")));
    }
    match call.world.render_template(name, text, variables) {
        Ok(result) => Ok(result.with_marks(call.args[0].marks() | call.args[1].marks())),
        // A diagnostic shows the template's source, and may quote variables whose marks the template did not see.
        Err(_) if call.is_secret(0) => {
            Err(failed("the template has an error, which is hidden because it is sensitive"))
        }
        Err(problems) if problems.iter().any(|problem| problem.is(Code::UnknownVariable)) => {
            let missing = problems.iter().find_map(|problem| problem.span.as_ref());
            let missing = missing.map(|span| format!(" for `{}`, which is used at {span}", span.text()));
            Err(bad_argument(1, format!("vars map does not contain a key{}", missing.unwrap_or_default())))
        }
        Err(problems) if call.is_secret(1) => Err(CallError::Diagnostics(problems.map(|problem| Diagnostic {
            detail: "The details are hidden because the template was given sensitive values.".to_owned(),
            ..problem
        }))),
        Err(problems) => Err(CallError::Diagnostics(problems)),
    }
}
