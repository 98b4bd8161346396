//! Gives each type its module and its name.
//!
//! The modules mirror the schema: `cluster::node_config::KubeletConfig`. A shape is defined where it is first met, and
//! exported again wherever else it occurs. So a path stays the same when a newer provider parts or joins two shapes,
//! and the crate grows only with the shapes that differ.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use terrane_model::{Mode, ProviderSchema};

use crate::items::{Children, Items, Top};
use crate::names::{Namespace, camel, snake};
use crate::prose::code;
use crate::selection::{Chosen, Selection};
use crate::shapes::{Setting, Shape, ShapeId, Shapes};
use crate::{MARK, Request};

const LINTS: &str = "\
// Names, nesting and the number of required arguments are the provider's.
#![allow(clippy::module_inception, clippy::too_many_arguments, clippy::type_complexity)]
#![allow(clippy::len_without_is_empty, clippy::should_implement_trait, clippy::wrong_self_convention)]
#![allow(clippy::disallowed_names, clippy::self_named_constructors, deprecated, rustdoc::bare_urls)]";

/// Where a shape is defined.
#[derive(Clone)]
struct Home {
    /// The path of the module that holds it, from `crate`.
    module: String,
    name: String,
    /// The module, beside it, of the shapes within it.
    inner: Option<String>,
}

struct Writer<'a> {
    request: &'a Request,
    shapes: Shapes,
    homes: HashMap<ShapeId, Home>,
    files: BTreeMap<PathBuf, String>,
}

/// The text of one module, in the order of its parts.
#[derive(Default)]
struct Text {
    modules: String,
    exports: String,
    items: String,
}

pub(crate) fn files(
    provider_schema: &dyn ProviderSchema,
    selection: &Selection,
    request: &Request,
) -> BTreeMap<PathBuf, String> {
    let mut writer = Writer { request, shapes: Shapes::default(), homes: HashMap::new(), files: BTreeMap::new() };
    let mut root = writer.tops(provider_schema, Mode::Managed, &selection.resources, &[]);
    if !selection.lookups.is_empty() {
        let data = writer.tops(provider_schema, Mode::Data, &selection.lookups, &["data"]);
        writer.write(&["data"], "The data sources.", data);
        root.modules += "pub mod data;\n";
    }
    writer.provider(provider_schema);
    root.modules += "pub mod provider;\n";
    root.exports += "pub use self::provider::Provider;\n";

    let source = &request.source;
    let version = request.version.as_ref().map(ToString::to_string).unwrap_or_default();
    let title = format!("{} {version}", source.short());
    let Text { modules, exports, .. } = root;
    let text = format!(
        "{MARK}\n\n//! Typed resources of the provider {}, for `terrane-sdk`.\n//!\n\
         //! Each resource type is a struct here, and the objects within it are in the module of the same name.\n\n\
         {LINTS}\n\n{modules}\n{exports}\n/// The provider that this crate was generated from, and that its resources use.\n\
         pub const PLUGIN: terrane_sdk::Plugin = terrane_sdk::Plugin::new({:?}, {version:?});\n",
        code(title.trim_end()),
        source.short(),
    );
    writer.files.insert("lib.rs".into(), text);
    writer.files
}

impl Writer<'_> {
    fn write(&mut self, path: &[&str], summary: &str, Text { modules, exports, items }: Text) {
        let import = if items.is_empty() {
            ""
        } else if items.lines().any(|line| line.starts_with("pub ") && line.contains("sdk::")) {
            "use terrane_sdk::{self as sdk, generated};"
        } else {
            // Blocks without members need nothing else.
            "use terrane_sdk::generated;"
        };
        let text = format!("{MARK}\n\n//! {summary}\n\n{modules}\n{import}\n\n{exports}{items}");
        self.files.insert(PathBuf::from_iter(path).with_extension("rs"), text);
    }

    /// Writes a module for each of `chosen`, and gives what the module at `path` says of them.
    fn tops(&mut self, provider_schema: &dyn ProviderSchema, mode: Mode, chosen: &[Chosen], path: &[&str]) -> Text {
        let mut names = Namespace::of_module(if path.is_empty() { "data provider Provider" } else { "" });
        let shorts: Vec<_> = chosen.iter().map(|it| &*it.short).collect();
        let types = names.take_all(&shorts, camel);
        let modules = names.take_all(&shorts, snake);
        let mut outer = Text::default();
        for ((Chosen { type_name, .. }, name), module) in chosen.iter().zip(types).zip(modules) {
            let Some(schema) = provider_schema.resource(mode, type_name) else { continue };
            let mut shape = self.shapes.of_block(type_name, &schema.block, true);
            // The legacy SDK calls every resource's id optional, but refuses to be given one.
            let id = shape.members.iter_mut().find(|it| &*it.name == "id" && it.setting == Setting::Defaulted);
            if mode == Mode::Managed
                && let Some(id) = id
            {
                id.setting = Setting::Provider;
            }

            let builder = format!("{}Builder", name.trim_end_matches('_'));
            let path = [path, &[&module]].concat();
            let (mut text, children) = self.inner(&shape, &path, &format!("{name} {builder}"), mode == Mode::Managed);
            let own = "builder get get_with lookup lookup_with register register_with urn";
            let items = Items::new(&shape, &children, own, self.request.descriptions);
            let description = &schema.block.description.text;
            let deprecated = schema.block.deprecated;
            let top = Top { name: &name, builder: &builder, description, deprecated };
            text.items.insert_str(0, &if mode == Mode::Managed { items.resource(&top) } else { items.lookup(&top) });
            self.write(&path, &format!("{}, and the objects within it.", code(type_name)), text);
            outer.modules += &format!("pub mod {module};\n");
            outer.exports += &format!("pub use self::{module}::{name};\n");
        }
        outer
    }

    fn provider(&mut self, provider_schema: &dyn ProviderSchema) {
        let shape = self.shapes.of_block(&"provider".into(), &provider_schema.provider().block, true);
        let (mut text, children) = self.inner(&shape, &["provider"], "Provider", false);
        let items = Items::new(&shape, &children, "new register register_as", self.request.descriptions);
        text.items.insert_str(0, &items.provider());
        self.write(&["provider"], "The provider's settings, and the objects within them.", text);
    }

    /// What the module at `path` says of the shapes within `outer`, and their names there.
    fn inner(&mut self, outer: &Shape, path: &[&str], reserved: &str, has_paths: bool) -> (Text, Children) {
        let within: Vec<_> = outer.members.iter().filter_map(|it| Some((&it.name, it.ty.shape()?))).collect();
        let mut names = Namespace::of_module(reserved);
        let originals = Vec::from_iter(within.iter().map(|it| &**it.0));
        let types = names.take_all(&originals, camel);
        let modules = names.take_all(&originals, snake);
        let mut text = Text::default();
        for ((&(_, id), name), module) in within.iter().zip(&types).zip(modules) {
            if let Some(home) = self.homes.get(&id) {
                let inner = home.inner.iter().map(|theirs| (theirs, &module));
                for (theirs, ours) in [(&home.name, name)].into_iter().chain(inner) {
                    let renaming = if theirs == ours { String::new() } else { format!(" as {ours}") };
                    text.exports += &format!("pub use {}::{theirs}{renaming};\n", home.module);
                }
                continue;
            }
            let shape = self.shapes[id].clone();
            let below = [path, &[&module]].concat();
            let (inner, mut children) = self.inner(&shape, &below, "", has_paths);
            if !children.is_empty() {
                self.write(&below, &format!("The objects within {}.", code(&shape.name)), inner);
                text.modules += &format!("pub mod {module};\n");
                for name in children.values_mut() {
                    name.insert_str(0, &format!("{module}::"));
                }
            }
            let fields = names.take(&format!("{}Fields", name.trim_end_matches('_')));
            let items = Items::new(&shape, &children, "apply cast map new nullable try_map", self.request.descriptions);
            text.items += &items.nested(name, &fields, has_paths);
            let inner = (!children.is_empty()).then_some(module);
            self.homes.insert(id, Home { module: format!("crate::{}", path.join("::")), name: name.clone(), inner });
        }
        (text, within.into_iter().map(|(member, _)| member.clone()).zip(types).collect())
    }
}
