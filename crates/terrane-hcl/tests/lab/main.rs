//! The lines of `tests/expressions` give what they give in a real OpenTofu plan.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use harness::lab;
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use terrane_hcl::{DiskFiles, evaluate_with};
use terrane_model::Diagnostics;
use terrane_model::value::{self, Type, Value};

const UNKNOWN: &str = "(unknown)";

/// Declares the unknowns of [`unknowns`] to OpenTofu.
fn prelude() -> String {
    let input = r#"{ s = "", n = 1, b = true, l = tolist([""]), t = toset([""]), m = tomap({ a = "" }), o = { a = "" }, p = ["", ""] }"#;
    let locals: String = "snbltmop".chars().map(|name| format!("{name} = terraform_data.u.output.{name}\n")).collect();
    format!("resource \"terraform_data\" \"u\" {{ input = {input} }}\nlocals {{\n{locals}d = jsondecode(local.s)\n}}\n")
}

fn unknowns() -> Value {
    let types = [
        ("s", Type::String),
        ("n", Type::Number),
        ("b", Type::Bool),
        ("l", Type::list(Type::String)),
        ("t", Type::set(Type::String)),
        ("m", Type::map(Type::String)),
        ("o", Type::object([("a", Type::String)])),
        ("p", Type::tuple([Type::String, Type::String])),
        ("d", Type::Dynamic),
    ];
    Value::object(types.map(|(name, ty)| (name, Value::unknown(ty))))
}

/// A directory with the files that the expressions read.
struct Workspace(TempDir);

impl Workspace {
    fn new() -> Self {
        let files: [(&str, &[u8]); 10] = [
            ("a.txt", b"one\n"),
            ("marked.txt", "\u{feff}e\u{301}\r\n".as_bytes()),
            ("empty", b""),
            ("binary", b"\xff\x00\x80"),
            (".hidden", b""),
            ("greeting.tftpl", b"%{ for name in names ~}\nHello, ${name}!\n%{ endfor ~}\n"),
            (
                "nested.tftpl",
                b"${n}%{ for i in range(n) }${templatefile(\"files/nested.tftpl\", { n = i })}%{ endfor }",
            ),
            ("sub/b.txt", b""),
            ("sub/c.json", b""),
            ("sub/deep/c.txt", b""),
        ];
        let directory = TempDir::new().expect("a temporary directory");
        fs::create_dir_all(directory.path().join("files/sub/deep")).expect("the folders are made");
        for (name, contents) in files {
            fs::write(directory.path().join("files").join(name), contents).expect("the file is written");
        }
        fs::write(directory.path().join("unknowns.tf"), prelude()).expect("the prelude is written");
        Self(directory)
    }

    fn ours(&self, text: &str) -> Result<Value, Diagnostics> {
        evaluate_with(text, Arc::new(DiskFiles::new(self.0.path())), &BTreeMap::from([("local".into(), unknowns())]))
    }

    fn tofu(&self, args: &[&str]) -> String {
        let output = lab::command("tofu").args(args).current_dir(self.0.path()).output().expect("tofu starts");
        String::from_utf8(output.stdout).expect("tofu writes UTF-8")
    }

    /// Plans an output for each expression, and gives the first error in each, by its index.
    fn plan(&self, expressions: &[String]) -> BTreeMap<usize, Json> {
        let mut config = String::new();
        for (index, text) in expressions.iter().enumerate() {
            writeln!(config, "output \"o{index}\" {{\nvalue = {text}\nsensitive = true\n}}").expect("it is a string");
        }
        fs::write(self.0.path().join("main.tf"), config).expect("the configuration is written");
        let events = self.tofu(&["plan", "-json", "-input=false", "-out=plan"]);
        let events = events.lines().rev().map(|line| serde_json::from_str::<Json>(line).expect("an event"));
        let errors = events.map(|event| event["diagnostic"].clone()).filter(|found| found["severity"] == "error");
        errors.map(|error| (error["range"]["start"]["line"].as_u64().unwrap_or(0) as usize / 4, error)).collect()
    }
}

fn lines(file: &str) -> Vec<String> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/expressions").join(file);
    let text = fs::read_to_string(path).expect("the file is there");
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect()
}

/// A planned value with a placeholder for each unknown.
fn planned(after: &Json, unknown: &Json) -> Json {
    match (after, unknown) {
        (_, Json::Bool(true)) => UNKNOWN.into(),
        (Json::Array(items), _) => items.iter().enumerate().map(|(i, item)| planned(item, &unknown[i])).collect(),
        (Json::Object(known), _) => {
            let keys = known.keys().chain(unknown.as_object().into_iter().flat_map(|unknown| unknown.keys()));
            keys.map(|key| (key.clone(), planned(&after[key], &unknown[key]))).collect()
        }
        _ => after.clone(),
    }
}

fn as_planned(value: &Value) -> Json {
    if let Some(items) = value.elements() {
        items.iter().map(as_planned).collect()
    } else if let Some(entries) = value.entries() {
        entries.iter().map(|(key, item)| (key.to_string(), as_planned(item))).collect()
    } else {
        value::json::encode_plain(value).map_or(UNKNOWN.into(), |text| text.parse().expect("it is JSON"))
    }
}

/// Says where two results differ, as closely as their shapes allow.
fn differences(path: String, ours: &Json, theirs: &Json, report: &mut String) {
    match (ours, theirs) {
        _ if ours == theirs => {}
        (Json::Array(ours), Json::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                differences(format!("{path}[{index}]"), ours, theirs, report);
            }
        }
        _ => _ = writeln!(report, "  {path}: ours is {ours}, but tofu's is {theirs}"),
    }
}

/// Reports a line that we accept, or refuse under another title than that of OpenTofu's `error`.
fn compare_refusal(workspace: &Workspace, line: &str, error: Option<&Json>, report: &mut String) {
    let ours = workspace.ours(line).err().map(|problems| problems[0].summary.clone());
    let theirs = error.map_or(json!("(no error)"), |error| error["summary"].clone());
    differences(line.to_owned(), &json!(ours), &theirs, report);
}

fn assert_same_values(file: &str) {
    // Random values and the clock are unknown while planning; `function_limits` has them.
    let mut lines: Vec<_> = lines(file).into_iter().filter(|line| !line.contains("uuid()")).collect();
    let workspace = Workspace::new();
    let mut report = String::new();
    // OpenTofu saves no plan while any line is wrong, so those are compared first and then left out.
    let outputs = loop {
        // The JSON text keeps every digit, where reading the plan rounds numbers.
        let outputs: Vec<_> = lines.iter().map(|line| format!("[{line}, jsonencode({line})]")).collect();
        let errors = workspace.plan(&outputs);
        if errors.is_empty() {
            break outputs;
        }
        for (index, error) in errors.iter().rev() {
            compare_refusal(&workspace, &lines.remove(*index), Some(error), &mut report);
        }
    };
    let plan: Json = workspace.tofu(&["show", "-json", "plan"]).parse().expect("tofu shows the plan");

    for (index, (line, output)) in lines.iter().zip(&outputs).enumerate() {
        let name = format!("o{index}");
        let change = &plan["output_changes"][&name];
        let mut found = String::new();
        match workspace.ours(output) {
            Ok(ours) => {
                let (mine, theirs) = (as_planned(&ours), planned(&change["after"], &change["after_unknown"]));
                differences("value".into(), &mine[0], &theirs[0], &mut found);
                if found.is_empty() && ours.is_wholly_known() {
                    let their_type = &plan["planned_values"]["outputs"][&name]["type"];
                    differences("text".into(), &mine[1], &theirs[1], &mut found);
                    differences("type".into(), &json!(ours.ty())[1][0], &their_type[1][0], &mut found);
                }
            }
            Err(problems) => found = format!("  {problems}\n"),
        }
        if !found.is_empty() {
            report += &format!("{line}\n{found}");
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn the_language_evaluates_like_tofu() {
    assert_same_values("language.txt");
}

#[test]
fn numbers_evaluate_like_tofu() {
    assert_same_values("numbers.txt");
}

#[test]
fn strings_evaluate_like_tofu() {
    assert_same_values("strings.txt");
}

#[test]
fn collections_evaluate_like_tofu() {
    assert_same_values("collections.txt");
}

#[test]
fn decryption_reads_the_keys_that_tofu_does() {
    assert_same_values("decryption.txt");
}

#[test]
fn files_read_like_tofu() {
    assert_same_values("plan/files.txt");
}

#[test]
fn unknowns_leave_open_what_they_do_in_tofu() {
    assert_same_values("plan/unknown.txt");
}

#[test]
fn mistakes_have_tofus_titles() {
    let (lines, workspace) = (lines("plan/failing.txt"), Workspace::new());
    let errors = workspace.plan(&lines);
    let mut report = String::new();
    for (index, line) in lines.iter().enumerate() {
        compare_refusal(&workspace, line, errors.get(&index), &mut report);
    }
    assert!(report.is_empty(), "{report}");
}
