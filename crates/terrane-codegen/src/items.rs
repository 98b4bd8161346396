//! The text of types and their methods.

use std::collections::HashMap;

use terrane_model::value::Str;

use crate::names::{Namespace, raw, snake};
use crate::prose::{code, doc};
use crate::shapes::{Member, Setting, Shape, Ty};

/// What every type has from the standard library or the SDK.
const INHERITED: &str =
    "as_ref clone clone_from clone_into default dependency into into_expr to_expr to_owned try_into";

const DEPRECATED: &str = "#[deprecated = \"the provider advises against it\"]\n";

/// The Rust type of each member that has a shape, as seen from where the methods are.
pub(crate) type Children = HashMap<Str, String>;

/// A shape with the Rust names of its members.
pub(crate) struct Items<'a> {
    shape: &'a Shape,
    children: &'a Children,
    methods: Vec<String>,
    constants: Vec<String>,
    has_descriptions: bool,
}

/// A resource type or a data source.
pub(crate) struct Top<'a> {
    pub(crate) name: &'a str,
    pub(crate) builder: &'a str,
    pub(crate) description: &'a str,
    pub(crate) deprecated: bool,
}

fn deprecation(deprecated: bool) -> &'static str {
    if deprecated { DEPRECATED } else { "" }
}

/// The braces of an `impl` with `items` in them, or nothing if there are none.
fn implementation(name: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() { String::new() } else { format!("\nimpl {name} {{\n{}}}\n", items.join("\n")) }
}

impl<'a> Items<'a> {
    /// `own` are the methods that the kind of type has of itself, separated by spaces.
    pub(crate) fn new(shape: &'a Shape, children: &'a Children, own: &str, has_descriptions: bool) -> Self {
        let mut names = Namespace::new(&format!("{INHERITED} {own}"));
        let methods = names.take_all(&Vec::from_iter(shape.members.iter().map(|member| &*member.name)), snake);
        let constants = methods.iter().map(|method| names.take(&method.to_ascii_uppercase())).collect();
        Self { shape, children, methods: methods.iter().map(|name| raw(name)).collect(), constants, has_descriptions }
    }

    fn members(&self, wanted: impl Fn(&Member) -> bool) -> impl Iterator<Item = (usize, &Member)> {
        self.shape.members.iter().enumerate().filter(move |(_, member)| wanted(member))
    }

    fn described<'t>(&self, text: &'t str) -> &'t str {
        if self.has_descriptions { text } else { "" }
    }

    fn rust(&self, member: &Member, ty: &Ty) -> String {
        match ty {
            Ty::String => "String".into(),
            Ty::Number => "f64".into(),
            Ty::Bool => "bool".into(),
            Ty::Json => "sdk::Json".into(),
            Ty::List(inner) => format!("Vec<{}>", self.rust(member, inner)),
            Ty::Map(inner) => format!("sdk::Map<{}>", self.rust(member, inner)),
            Ty::Shape(_) => self.children[&member.name].clone(),
        }
    }

    fn parameter(&self, name: &str, member: &Member) -> String {
        format!("{name}: impl sdk::Input<{}>", self.rust(member, &member.ty))
    }

    /// A function named `function` that takes the required arguments, and gives a `result`.
    fn constructor(&self, function: &str, result: &str) -> String {
        let required: Vec<_> = self.members(|member| member.setting == Setting::Required).collect();
        let names: Vec<_> = required.iter().map(|(_, member)| code(&member.name)).collect();
        let mut text = match &names[..] {
            [] => doc("Begins with no argument set.", ""),
            [one] => doc(&format!("Begins with the required argument {one}."), ""),
            all => doc(&format!("Begins with the required arguments {}.", all.join(", ")), ""),
        };
        for (index, member) in &required {
            let description = self.described(&self.shape.descriptions[*index]).trim();
            if !description.is_empty() {
                text += &format!("///\n{}", doc(&format!("{}:", code(&member.name)), description));
            }
        }
        let parameters: Vec<_> = required.iter().map(|(index, it)| self.parameter(&self.methods[*index], it)).collect();
        let settings: String =
            required.iter().map(|(index, it)| format!(".set({:?}, {})", it.name, self.methods[*index])).collect();
        let tracking = if required.is_empty() { "#[inline]" } else { "#[track_caller]" };
        format!(
            "{text}{tracking}\npub fn {function}({}) -> {result} {{\n{result}(generated::Arguments::new(){settings})\n}}\n",
            parameters.join(", ")
        )
    }

    fn setters(&self) -> impl Iterator<Item = String> {
        self.members(|member| matches!(member.setting, Setting::Optional | Setting::Defaulted)).map(
            |(index, member)| {
                let notes = [
                    (member.setting == Setting::Defaulted, " If it is not set, the provider chooses."),
                    (member.sensitive, " It is secret."),
                    (member.write_only, " It is never stored."),
                ];
                let notes: String = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
                format!(
                    "{}{}#[track_caller]\npub fn {}(self, {}) -> Self {{\nSelf(self.0.set({:?}, value))\n}}\n",
                    doc(
                        &format!("Sets {}.{notes}", code(&member.name)),
                        self.described(&self.shape.descriptions[index])
                    ),
                    deprecation(member.deprecated),
                    self.methods[index],
                    self.parameter("value", member),
                    member.name,
                )
            },
        )
    }

    fn getters(&self) -> impl Iterator<Item = String> {
        self.members(|member| !member.write_only).map(|(index, member)| {
            let (read, note) = if member.sensitive { ("secret", ", which is secret") } else { ("attribute", "") };
            let value = format!("generated::{read}(&self.0, {:?})", member.name);
            format!(
                "{}{}#[inline]\npub fn {}(&self) -> sdk::Output<{}> {{\n{}\n}}\n",
                doc(
                    &format!("The value of {}{note}.", code(&member.name)),
                    self.described(&self.shape.descriptions[index])
                ),
                deprecation(member.deprecated),
                self.methods[index],
                self.rust(member, &member.ty),
                if member.is_wrapped { format!("generated::only({value})") } else { value },
            )
        })
    }

    /// The paths of the arguments, for `ignore_changes`, as one item.
    fn paths(&self) -> Option<String> {
        let all = self.members(|member| member.setting != Setting::Provider).map(|(index, member)| {
            format!(
                "{}pub const {}: sdk::Field<{}, Self> = {}({:?});\n",
                doc(&format!("The path of {}.", code(&member.name)), ""),
                self.constants[index],
                self.rust(member, &member.ty),
                if member.is_wrapped { "generated::only_field" } else { "sdk::Field::new" },
                member.name,
            )
        });
        Some(all.collect::<String>()).filter(|text| !text.is_empty())
    }

    fn derives(&self) -> &'static str {
        let is_free = self.shape.is_settable && self.members(|it| it.setting == Setting::Required).next().is_none();
        if is_free { "#[derive(Clone, Debug, Default)]" } else { "#[derive(Clone, Debug)]" }
    }

    /// A nested object: the struct `name` to set it with, and the struct `fields` to read it with. Only what is
    /// within a resource type `has_paths`.
    pub(crate) fn nested(&self, name: &str, fields: &str, has_paths: bool) -> String {
        let what = code(&self.shape.name);
        let is_settable = self.shape.is_settable;
        let origin = if is_settable { "" } else { ", which only the provider sets" };
        let paths = if has_paths { self.paths() } else { None };
        let making = paths.into_iter().chain(is_settable.then(|| self.constructor("new", "Self")));
        format!(
            "\n{}{}\n#[must_use]\npub struct {name}(generated::Arguments);\n{}\n\
             /// The getters of an output of [`{name}`].\n#[derive(Clone, Debug)]\npub struct {fields}(generated::Expr);\n{}\n\
             generated::shape!({name}, {fields});\n",
            doc(&format!("An object of {what}{origin}. An output of it has the getters of [`{fields}`]."), ""),
            self.derives(),
            implementation(name, making.chain(self.setters())),
            implementation(fields, self.getters()),
        )
    }

    pub(crate) fn resource(&self, top: &Top<'_>) -> String {
        let (Top { name, .. }, type_name) = (top, &self.shape.name);
        let get = format!(
            "/// Reads the existing object with this id. It is never stored, changed or deleted.\n#[track_caller]\n\
             pub fn get(cx: &mut sdk::Context, name: &str, id: impl sdk::Input<String>) -> Self {{\n\
             Self::get_with(cx, name, id, sdk::Options::new())\n}}\n\n\
             /// Like [`{name}::get`], with options.\n#[track_caller]\n\
             pub fn get_with(cx: &mut sdk::Context, name: &str, id: impl sdk::Input<String>, options: sdk::Options) -> Self {{\n\
             Self(generated::get(cx, crate::PLUGIN, {type_name:?}, name, id, options))\n}}\n"
        );
        let own = self.paths().into_iter().chain([self.constructor("builder", top.builder), get]);
        self.top(top, "resource type", own, ("register", "Declares the resource"))
    }

    pub(crate) fn lookup(&self, top: &Top<'_>) -> String {
        self.top(top, "data source", [self.constructor("builder", top.builder)], ("lookup", "Declares the lookup"))
    }

    fn top(
        &self,
        top: &Top<'_>,
        noun: &str,
        own: impl IntoIterator<Item = String>,
        (verb, meaning): (&str, &str),
    ) -> String {
        let (Top { name, builder, description, deprecated }, type_name) = (top, &self.shape.name);
        let urn =
            "/// Its name among all stacks.\n#[inline]\npub fn urn(&self) -> sdk::Output<String> {\nself.0.urn()\n}\n";
        let finish = format!(
            "/// {meaning}. `name` is part of its address in the state.\n#[track_caller]\n\
             pub fn {verb}(self, cx: &mut sdk::Context, name: &str) -> {name} {{\n\
             self.{verb}_with(cx, name, sdk::Options::new())\n}}\n\n\
             /// Like [`{builder}::{verb}`], with options.\n#[track_caller]\n\
             pub fn {verb}_with(self, cx: &mut sdk::Context, name: &str, options: sdk::Options) -> {name} {{\n\
             {name}(self.0.{verb}(cx, crate::PLUGIN, {type_name:?}, name, options))\n}}\n"
        );
        format!(
            "\n{}{}#[derive(Clone, Debug)]\npub struct {name}(sdk::Resource);\n{}\ngenerated::handle!({name});\n\n\
             /// The arguments of [`{name}`].\n#[derive(Clone, Debug)]\n#[must_use = \"nothing is declared without `{verb}`\"]\n\
             pub struct {builder}(generated::Arguments);\n{}",
            doc(
                &format!("The {noun} {}. Begin with [`{name}::builder`].", code(type_name)),
                self.described(description)
            ),
            deprecation(*deprecated),
            implementation(name, own.into_iter().chain([urn.into()]).chain(self.getters())),
            implementation(builder, [finish].into_iter().chain(self.setters())),
        )
    }

    pub(crate) fn provider(&self) -> String {
        let finish = "/// Makes it the configuration of all resources that name no other.\n#[track_caller]\n\
             pub fn register(self, cx: &mut sdk::Context) -> sdk::ProviderHandle {\n\
             self.0.configure(cx, crate::PLUGIN, None)\n}\n\n\
             /// Makes it a configuration that resources can name in their options.\n#[track_caller]\n\
             pub fn register_as(self, cx: &mut sdk::Context, alias: &str) -> sdk::ProviderHandle {\n\
             self.0.configure(cx, crate::PLUGIN, Some(alias))\n}\n";
        format!(
            "\n/// The provider's settings.\n{}\n#[must_use = \"nothing is configured without `register`\"]\n\
             pub struct Provider(generated::Arguments);\n{}",
            self.derives(),
            implementation(
                "Provider",
                [self.constructor("new", "Self"), finish.into()].into_iter().chain(self.setters())
            ),
        )
    }
}
