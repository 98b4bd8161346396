//! Functions on paths and files.

use std::io::{self, ErrorKind};
use std::path::Path;

use terrane_model::value::{Type, Value};

use super::encoding::to_base64;
use super::function::{Call, Function, Group, Outcome, bad_argument, string};
use super::glob;
use crate::files::clean;
use crate::limits::Excess;
use crate::{FileKind, Files};

pub(super) fn functions() -> Group {
    let on_path = |body| Function::new([string("path")], Type::String, body);
    let on_file = |returns, body| Function::new([string("path").marked()], returns, body);
    let set = Function::new([string("path").marked(), string("pattern").marked()], Type::set(Type::String), file_set);
    vec![
        ("abspath", on_path(|call| Ok(clean(&call.world.files().base().join(call.str(0)).to_string_lossy()).into()))),
        ("basename", on_path(basename)),
        ("dirname", on_path(|call| Ok(clean(call.str(0).trim_end_matches(|c| c != '/')).into()))),
        ("pathexpand", on_path(|call| expanded(call).map(Value::string))),
        ("file", on_file(Type::String, |call| Ok(like_path(call, read_text(call)?)))),
        ("filebase64", on_file(Type::String, |call| Ok(like_path(call, to_base64(&read(call)?))))),
        ("fileexists", on_file(Type::Bool, exists)),
        ("fileset", set),
    ]
}

fn like_path(call: &Call<'_>, result: impl Into<Value>) -> Value {
    result.into().with_marks(call.args.iter().map(Value::marks).collect())
}

fn basename(call: &Call<'_>) -> Outcome {
    let path = call.str(0);
    Ok(path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" }).into())
}

/// The first argument, with the home directory in place of a leading `~`.
fn expanded(call: &Call<'_>) -> Outcome<String> {
    let Some(rest) = call.str(0).strip_prefix('~') else { return Ok(call.str(0).to_owned()) };
    if !rest.is_empty() && !rest.starts_with(['/', '\\']) {
        return Err(bad_argument(0, "cannot expand another user's home directory"));
    }
    let home =
        call.world.files().home().ok_or_else(|| bad_argument(0, "cannot expand ~: there is no home directory"))?;
    Ok(clean(&format!("{}/{rest}", home.display())))
}

/// The contents of the file that the first argument names.
fn read(call: &Call<'_>) -> Outcome<Vec<u8>> {
    reading(call, |files, path| files.read(path))
}

/// Runs `read` on the file that the first argument names, and explains its failure.
pub(super) fn reading<T>(call: &Call<'_>, read: impl FnOnce(&dyn Files, &Path) -> io::Result<T>) -> Outcome<T> {
    read(call.world.files(), Path::new(&clean(&expanded(call)?))).map_err(|error| {
        let path = call.quoted(0);
        match error.kind() {
            ErrorKind::FileTooLarge => Excess::File.into(),
            ErrorKind::NotFound => bad_argument(
                0,
                format!(
                    "no file exists at {path}; it must exist before the plan starts, so take the contents of a file \
                 that a resource creates from that resource's attributes"
                ),
            ),
            _ if let Some(reason) = error.get_ref() => bad_argument(0, format!("failed to read {path}: {reason}")),
            kind => bad_argument(0, format!("failed to read {path}: {kind}")),
        }
    })
}

pub(super) fn read_text(call: &Call<'_>) -> Outcome<String> {
    String::from_utf8(read(call)?).map_err(|_| {
        bad_argument(0, format!("contents of {} are not valid UTF-8; read other files with filebase64", call.quoted(0)))
    })
}

fn exists(call: &Call<'_>) -> Outcome {
    let problem = match call.world.files().kind(Path::new(&clean(&expanded(call)?))).map_err(|error| error.kind()) {
        Ok(FileKind::File) => return Ok(like_path(call, true)),
        Err(ErrorKind::NotFound) => return Ok(like_path(call, false)),
        Ok(FileKind::Directory) => "is a directory, not a file".to_owned(),
        Ok(FileKind::Other) => "is not a regular file".to_owned(),
        Err(kind) => format!("cannot be examined: {kind}"),
    };
    Err(bad_argument(0, format!("{} {problem}", call.quoted(0))))
}

fn file_set(call: &Call<'_>) -> Outcome {
    let found = glob::find(call.world.files(), Path::new(&clean(call.str(0))), call.str(1));
    let found =
        found.map_err(|reason| bad_argument(1, format!("failed to glob pattern {}: {reason}", call.quoted(1))))?;
    Ok(like_path(call, Value::set(Type::String, found.ok_or(Excess::Files)?.into_iter().map(Value::string))))
}
