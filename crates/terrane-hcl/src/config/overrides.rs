//! Lays the blocks of override files over those that they change.

use terrane_model::value::Str;
use terrane_model::{Diagnostic, Diagnostics};

use crate::syntax::{Block, Body, Item, Reader};

/// Merges `newer` into the one of `blocks` that has its type and labels.
pub(super) fn apply(blocks: &mut Vec<Block>, newer: &Block, problems: &mut Diagnostics) {
    let kind = &*newer.kind.text;
    if matches!(kind, "check" | "moved" | "import" | "removed") {
        let summary = if kind == "check" {
            "Can't override check blocks".to_owned()
        } else {
            format!("Cannot override '{kind}' blocks")
        };
        return problems
            .push(Diagnostic::error(summary, format!("Move this {kind} block to an ordinary file.")).at(newer.span()));
    }
    let labels = |block: &Block| block.labels.iter().map(|label| label.text.clone()).collect::<Vec<_>>();
    let same = |base: &&mut Block| {
        base.kind.text == newer.kind.text && labels(base) == labels(newer) && alias(base) == alias(newer)
    };
    match blocks.iter_mut().find(same) {
        Some(base) => base.body = merge_block(kind, &base.body, &newer.body, problems),
        // A provider's default configuration exists even without a block.
        None if kind == "provider" && alias(newer).is_none() => blocks.push(newer.clone()),
        None => {
            let summary = match kind {
                "provider" => "Missing base provider configuration for override",
                "variable" => "Missing base variable declaration to override",
                "output" => "Missing base output definition to override",
                "module" => "Missing module call to override",
                "data" => "Missing data resource to override",
                "ephemeral" => "Missing ephemeral resource to override",
                _ => "Missing resource to override",
            };
            let detail = format!(
                "An override file can only change blocks, and no other file has {kind} {}.",
                labels(newer).join(".")
            );
            problems.push(Diagnostic::error(summary, detail).at(newer.span()));
        }
    }
}

fn alias(block: &Block) -> Option<String> {
    (&*block.kind.text == "provider").then(|| block.body.reader(&mut Diagnostics::new()).text("alias"))?
}

fn merge_block(kind: &str, base: &Body, newer: &Body, problems: &mut Diagnostics) -> Body {
    let mut reader = newer.reader(problems);
    if let Some(list) = reader.expr("depends_on").filter(|list| !list.items().is_ok_and(<[_]>::is_empty)) {
        reader.refuse("Unsupported override", "depends_on cannot be overridden.", list.span());
    }
    match kind {
        "variable" => refuse_conditions(&mut reader, "validation"),
        "output" => refuse_conditions(&mut reader, "precondition"),
        _ => {}
    }
    let Some(mut lifecycle) = reader.block("lifecycle") else { return merge(base, &reader.rest()) };
    let newer = reader.rest();

    // Unlike other nested blocks, `lifecycle` is merged argument by argument.
    let mut reader = lifecycle.body.reader(problems);
    refuse_conditions(&mut reader, "precondition");
    refuse_conditions(&mut reader, "postcondition");
    for name in ["enabled", "replace_triggered_by"] {
        if let Some(argument) = reader.attribute(name) {
            let detail =
                format!("As in OpenTofu, {name} has no effect in an override file. Set it in the block itself.");
            reader.problems().push(Diagnostic::warning("Override is ignored", detail).at(&argument.name.span));
        }
    }
    let ignored = reader.attribute("ignore_changes").filter(|list| !list.value.items().is_ok_and(<[_]>::is_empty));
    let changes = reader.rest();
    lifecycle.body =
        Body::new(changes.items().iter().cloned().chain(ignored.map(Item::Attribute)), changes.span().clone());
    if let Some(older) = base.reader(problems).block("lifecycle") {
        lifecycle.body = merge(&older.body, &lifecycle.body);
    }
    merge(base, &Body::new(newer.items().iter().cloned().chain([Item::Block(lifecycle)]), newer.span().clone()))
}

fn refuse_conditions<'a>(reader: &mut Reader<'a>, kind: &'a str) {
    for block in reader.blocks(kind, &[]) {
        reader.refuse(
            format!("Can't override {kind} blocks"),
            format!("Move this {kind} to the block itself."),
            block.span(),
        );
    }
}

/// Each argument of `newer` replaces its namesake, and its blocks replace all those of the same type.
fn merge(base: &Body, newer: &Body) -> Body {
    let newer = entries(newer);
    let kept = entries(base).into_iter().filter(|(name, _)| newer.iter().all(|(replaced, _)| replaced != name));
    Body::new(kept.chain(newer.clone()).map(|(_, item)| item), base.span().clone())
}

/// Each entry with the name of what it sets. A `dynamic` block sets the blocks that its label names.
fn entries(body: &Body) -> Vec<(Str, Item)> {
    let spread = body.items().iter().flat_map(|item| match item {
        Item::Property(property)
            if &*property.name.text == "dynamic"
                && let Some(blocks) = property.value.json_blocks("dynamic", &["type"]) =>
        {
            blocks.into_iter().map(Item::Block).collect()
        }
        _ => vec![item.clone()],
    });
    spread.map(|item| (item.target().clone(), item)).collect()
}
