//! Failed requests as diagnostics. The server quotes the values that it refuses, and any of them may be secret.

use kube::core::response::StatusCause;
use serde::de::IgnoredAny;
use terrane_model::{Advice, Code, Diagnostic, Diagnostics};

use crate::api::ApiError;
use crate::identity::{Identity, Reference};
use crate::manifest;
use crate::ownership::Conflict;

/// The server has no code for an immutable field, and many ways to say it.
const IMMUTABLE: [&str; 7] = [
    "immutable",
    "may not change",
    "cannot change",
    "may not be changed",
    "updates to statefulset spec",
    "updates to parameters are forbidden",
    "updates to provisioner are forbidden",
];

/// The diagnostics for a failed request. `verb` is what could not be done to the object, such as `read`.
pub(crate) fn explain(verb: &str, object: &Identity, error: &ApiError) -> Diagnostics {
    let causes = error.invalid_fields();
    if !causes.is_empty() {
        return causes.iter().map(|cause| explain_field(object, cause)).collect();
    }
    if error.is_schema_mismatch() {
        // Each line of the message ends with the value that was refused, after ", got ".
        let message = error.to_string();
        let faults = message.split_once("): ").map_or(&*message, |(_, faults)| faults).lines();
        let faults: Vec<_> = faults.map(|line| line.split(", got ").next().unwrap_or(line).trim()).collect();
        let detail = format!("{object} does not fit the schema of its kind: {}.", faults.join(" "));
        return Diagnostic::error("Invalid Kubernetes manifest", detail).into();
    }
    let failure = Diagnostic::from_error("Kubernetes request failed", error);
    Diagnostic { detail: format!("Failed to {verb} {object}: {}.", failure.detail), ..failure }.into()
}

fn explain_field(object: &Identity, cause: &StatusCause) -> Diagnostic {
    let field = &cause.field;
    let reason = without_value(&cause.message);
    let diagnostic = if IMMUTABLE.iter().any(|phrase| reason.contains(phrase)) {
        let detail = format!("The field {field} of {object} cannot be changed in place ({reason}).");
        Diagnostic::error("Immutable Kubernetes field", detail)
            .with_code(Code::ExistingObject)
            .advising(Advice::Replace)
    } else {
        Diagnostic::error("Invalid Kubernetes manifest", format!("The server refuses {field} of {object}: {reason}."))
    };
    let keys = field.split('[').next().unwrap_or(field).split('.');
    Diagnostic { path: Some(Box::new(manifest::path(keys))), ..diagnostic }
}

/// Shortens `Invalid value: VALUE: why`, and drops the diff that may follow on further lines.
fn without_value(message: &str) -> String {
    let message = message.lines().next().unwrap_or_default();
    let Some((label, rest)) = message.split_once(": ") else { return message.into() };
    if !label.ends_with(" value") && label != "Not found" || label == "Required value" {
        return message.into();
    }
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
    let why = match values.next() {
        Some(Ok(_)) => rest[values.byte_offset()..].strip_prefix(": "),
        // Older servers write Go's syntax.
        _ => rest.rsplit_once(": ").map(|(_, why)| why).filter(|why| !why.ends_with(['}', '"'])),
    };
    why.map_or_else(|| label.into(), |why| format!("{label}: {why}"))
}

pub(crate) fn explain_conflicts(object: &Identity, conflicts: &[Conflict]) -> Diagnostics {
    let fields: Vec<_> = conflicts.iter().map(|one| format!("{} (owned by {:?})", one.field, one.manager)).collect();
    let detail = format!("Applying {object} would change what another field manager has set: {}.", fields.join(", "));
    Diagnostic::error("Conflict with another field manager", detail)
        .with_code(Code::ExistingObject)
        .advising(Advice::ForceConflicts)
        .into()
}

pub(crate) fn unserved(reference: &Reference) -> Diagnostic {
    let detail = format!(
        "The cluster has no kind {} in {}. Check the spelling and the version, or install the kind's \
         CustomResourceDefinition and make this object depend on it.",
        reference.identity.kind,
        reference.api_version()
    );
    Diagnostic::error("Unknown Kubernetes kind", detail)
}

/// Whether the error is caused by the object that exists, and so disappears when a replacement deletes that.
pub(crate) fn blames_existing(diagnostic: &Diagnostic) -> bool {
    diagnostic.is(Code::ExistingObject)
}

#[cfg(test)]
mod tests {
    use super::without_value;

    #[test]
    fn refused_values_are_left_out() {
        for (message, shown) in [
            (r#"Invalid value: "a: \"b": must be: short"#, "Invalid value: must be: short"),
            (r#"Invalid value: {"env":"a: b"}: field is immutable"#, "Invalid value: field is immutable"),
            (r#"Invalid value: core.Pod{Env:"a: b"}: field is immutable"#, "Invalid value: field is immutable"),
            (r#"Duplicate value: core.Pod{Env:"a: b"}"#, "Duplicate value"),
            ("Invalid value: -1: must be positive", "Invalid value: must be positive"),
            ("Required value: name a port", "Required value: name a port"),
            ("Forbidden: spec is immutable\n- a\n+ b", "Forbidden: spec is immutable"),
        ] {
            assert_eq!(without_value(message), shown);
        }
    }
}
