//! A program's outline in Graphviz's DOT language, with node names as OpenTofu has them.

use std::collections::BTreeSet;

use terrane_model::{Node, NodeKind, Outline};

use super::harmless;

/// Each edge leads from something to what it needs.
pub fn graph(outline: &Outline) -> String {
    let mut lines = BTreeSet::new();
    for (_, node) in outline.iter() {
        let shape = match node.kind {
            NodeKind::Resource(_) => "box",
            NodeKind::Provider(_) => "diamond",
            NodeKind::Value => "note",
        };
        lines.insert((false, format!("{} [label = {}, shape = \"{shape}\"]", id(node), quoted(&node.name))));
        lines.extend(node.waits_for().map(|need| (true, format!("{} -> {}", id(node), id(&outline[need])))));
    }
    let body: String = lines.into_iter().map(|(_, line)| format!("\t\t{line}\n")).collect();
    format!("digraph {{\n\tcompound = \"true\"\n\tnewrank = \"true\"\n\tsubgraph \"root\" {{\n{body}\t}}\n}}\n")
}

fn id(node: &Node) -> String {
    quoted(&format!("[root] {}{}", node.name, if node.resource().is_some() { " (expand)" } else { "" }))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", harmless(text).replace('\\', "\\\\").replace('"', "\\\""))
}
