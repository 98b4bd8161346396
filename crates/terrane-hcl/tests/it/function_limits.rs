//! What cannot be compared with OpenTofu: limits, secrets in messages, and results that differ on each call.

use std::sync::Arc;

use terrane_hcl::{DiskFiles, evaluate_expression};
use terrane_model::value::Value;

fn evaluate(text: &str) -> Result<Value, String> {
    let files = DiskFiles::new(env!("CARGO_MANIFEST_DIR")).with_home(Some("/home/someone".into()));
    evaluate_expression(text, Arc::new(files)).map_err(|problems| problems.to_string())
}

#[test]
fn small_arguments_cannot_ask_for_huge_results() {
    let aliases: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    for (text, reason) in [
        (r#"indent(1e12, "a\nb")"#.to_owned(), "longer than 64 MiB"),
        (r#"replace(format("%9999s", ""), " ", format("%9999s", ""))"#.to_owned(), "longer than 64 MiB"),
        (r#"formatlist("%999999s", range(100))"#.to_owned(), "longer than 64 MiB"),
        (r#"format("%99999999999d", 1)"#.to_owned(), "invalid format verb"),
        ("setproduct(range(1000), range(1000), range(1000))".to_owned(), "would hold more than"),
        (format!(r#"yamldecode("a0: &a0 1\n{aliases}")"#), "aliases expand to more than"),
        (format!(r#"yamldecode("{}")"#, "- ".repeat(250)), "levels deep"),
        (format!(r#"jsondecode("{}")"#, "[".repeat(5000)), "levels deep"),
        (format!(r#"regex("{}{}", "")"#, "(".repeat(5000), ")".repeat(5000)), "invalid regexp pattern"),
        (format!(r#"fileset(".", "{}")"#, "{a,b}".repeat(30)), "too many alternatives"),
        ("1e19000 * 1e19000".to_owned(), "too large"),
    ] {
        let error = evaluate(&text).expect_err(&text);
        assert!(error.contains(reason), "{text}: {error}");
    }
}

#[test]
fn errors_do_not_quote_sensitive_arguments() {
    for call in [
        "tonumber(S)",
        "tobool(S)",
        "parseint(S, 2)",
        "lookup({}, S)",
        "file(S)",
        "base64decode(S)",
        "cidrhost(S, 1)",
        "cidrcontains(\"::/0\", S)",
        "timeadd(S, \"1s\")",
        "timeadd(\"2024-01-01T00:00:00Z\", S)",
        "regex(\"(${S}\", \"\")",
        "regex(\"\\\\p{${S}}\", \"\")",
        "yamldecode(\"!${S} a\")",
        "csvdecode(\"${S},${S}\")",
        "textencodebase64(\"\", S)",
        "jsondecode(\"{\\\"${S}\\\":1,\\\"${S}\\\":[]}\")",
        "templatestring(\"$${${S}}\", {})",
        "fileset(\".\", \"[${S}\")",
        "transpose({ (S) = null })",
        "transpose({ (S) = 1 })",
        "upper({ (S) = 1 })",
        "format(\"%d\", S)",
        "templatestring(\"$${tonumber(a)}\", { a = S })",
    ] {
        let error = evaluate(&call.replace('S', "sensitive(\"hunter2\")")).expect_err(call);
        assert!(!error.contains("hunter2"), "{call}: {error}");
    }
}

#[test]
fn impure_functions_have_the_right_shape() {
    for text in [
        r#"can(regex("^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", uuid())) && uuid() != uuid()"#,
        r#"can(regex("^\\$2a\\$04\\$[./A-Za-z0-9]{53}$", bcrypt("a", 4))) && !can(bcrypt("a", 32))"#,
        r#"length(timestamp()) == 20 && timecmp(plantimestamp(), timestamp()) <= 0"#,
        r#"pathexpand("~/a") == "/home/someone/a""#,
    ] {
        assert_eq!(evaluate(text), Ok(true.into()), "{text}");
    }
}

#[test]
fn a_mistake_in_yaml_is_named_with_its_line() {
    for (text, reason) in [
        (r"a:\n\tb: 1", "on line 2: a tab cannot indent a line"),
        (r"a: 1\nb:\u00a02\nc: 3", "line 2 has a no-break space"),
        (r"a: 1\nb: 'x\nc: 3", "on line 2: this string has no closing quote"),
        (r"a: *b", "on line 1: no value above has the anchor \"b\""),
    ] {
        let error = evaluate(&format!("yamldecode(\"{text}\")")).expect_err(text);
        assert!(error.contains(reason), "{text}: {error}");
    }
}
