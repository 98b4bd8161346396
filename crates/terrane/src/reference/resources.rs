//! The reference of the custom resources.

use serde_json::Value as Json;

use super::{GENERATED, ROOT, assert_current, cell};

#[test]
fn the_reference_of_custom_resources_is_current() {
    let input = std::fs::read_to_string(format!("{ROOT}/package/input.yaml")).unwrap();
    let mut text = format!(
        "# Custom resources\n\n{GENERATED}\n\nThese are the fields of [the operator](../operator.md)'s objects, and of the \
         input of [the Crossplane function](../crossplane.md). `[]` stands for each element of a list.\n"
    );
    for yaml in [terrane_operator::crds().unwrap(), input] {
        for definition in serde_saphyr::from_multiple::<Json>(&yaml).unwrap() {
            text += &section(&definition["spec"]);
        }
    }
    assert_current("custom-resources.md", &text);
}

fn section(definition: &Json) -> String {
    let group = definition["group"].as_str().unwrap();
    let versions = definition["versions"].as_array().unwrap();
    // Older versions only accept a few more fields, which are not stored.
    let stored = versions.iter().find(|version| version["storage"] == true).unwrap();
    let schema = &stored["schema"]["openAPIV3Schema"];
    let names: Vec<_> = versions.iter().map(|it| format!("`{group}/{}`", it["name"].as_str().unwrap())).collect();
    let mut text = format!(
        "\n## {}\n\n{}\n\nAPI versions: {}.\n\n| Field | Type | Meaning |\n|---|---|---|\n",
        definition["names"]["kind"].as_str().unwrap(),
        schema["description"].as_str().unwrap(),
        names.join(", ")
    );
    add_fields(&mut text, "", schema);
    text
}

/// Adds a row for each field below `schema`, whose own path is `prefix`.
fn add_fields(text: &mut String, prefix: &str, schema: &Json) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if prefix.is_empty() && !["spec", "status"].contains(&name.as_str()) {
            continue;
        }
        let is_required = schema["required"].as_array().is_some_and(|required| required.contains(&Json::from(&**name)));
        let mut meaning = field["description"].as_str().unwrap_or_default().to_owned();
        if let Some(default) = field.get("default") {
            meaning += &format!(" Default: `{default}`.");
        }
        let required = if is_required { ", required" } else { "" };
        *text += &format!("| `{prefix}{name}` | {}{required} | {} |\n", type_of(field), cell(meaning.trim()));
        add_fields(text, &format!("{prefix}{name}."), field);
        add_fields(text, &format!("{prefix}{name}[]."), &field["items"]);
        add_fields(text, &format!("{prefix}{name}.NAME."), &field["additionalProperties"]);
    }
}

fn type_of(schema: &Json) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        let names: Vec<_> = choices.iter().filter_map(Json::as_str).map(|choice| format!("`{choice}`")).collect();
        return names.join(" or ");
    }
    match schema["type"].as_str() {
        Some("array") => format!("list of {}", type_of(&schema["items"])),
        Some("object") if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        Some(name) => name.to_owned(),
        None => "any".to_owned(),
    }
}
