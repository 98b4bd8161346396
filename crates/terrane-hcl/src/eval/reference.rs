//! What an expression refers to.

use terrane_model::value::Str;
use terrane_model::{Diagnostic, Mode, ResourceAddr, Span};

use crate::syntax::{Access, AccessKind, Body, Expr, ExprKind, For, Item, Name, Traversal, suggestion};

/// The start of a traversal, understood.
#[derive(Clone, Debug)]
pub(crate) struct Reference<'a> {
    pub(crate) subject: Referenceable,
    /// The steps into the subject's value.
    pub(crate) rest: &'a [Access],
    /// The part that names the subject.
    pub(crate) span: Span,
}

/// The things that a module's expressions can name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Referenceable {
    Variable(Str),
    Local(Str),
    Module(Str),
    Resource(ResourceAddr),
    CountIndex,
    EachKey,
    EachValue,
    SelfValue,
    ModulePath,
    RootPath,
    WorkingPath,
    Workspace,
    Applying,
}

impl<'a> Reference<'a> {
    pub(crate) fn parse(traversal: Traversal<'a>) -> Result<Self, Diagnostic> {
        let Traversal { root, steps, span } = traversal;
        let invalid = |summary: &str, detail: String| Diagnostic::error(summary, detail).at(span);
        let name = |index: usize, form: &str| {
            steps.get(index).and_then(Access::as_attribute).cloned().ok_or_else(|| {
                invalid(
                    "Invalid reference",
                    format!("A reference is written `{root}.{form}`. If this is text, quote it."),
                )
            })
        };
        let resource = |mode| {
            Ok::<_, Diagnostic>((
                Referenceable::Resource(ResourceAddr::new(mode, name(0, "TYPE.NAME")?, name(1, "TYPE.NAME")?)),
                2,
            ))
        };
        let one_of = |known: &[(&str, Referenceable)]| {
            let given = name(0, known[0].0)?;
            let found = known.iter().find(|(name, _)| **name == *given).map(|(_, subject)| (subject.clone(), 1));
            found.ok_or_else(|| {
                let hint = suggestion(&given, known.iter().map(|(name, _)| *name));
                let detail = format!("The \"{root}\" object has no attribute named {given:?}.{hint}");
                invalid(&format!("Invalid \"{root}\" attribute"), detail)
            })
        };
        let (subject, length) = match &**root {
            "var" => (Referenceable::Variable(name(0, "NAME")?), 1),
            "local" => (Referenceable::Local(name(0, "NAME")?), 1),
            "module" => (Referenceable::Module(name(0, "NAME")?), 1),
            "data" => resource(Mode::Data)?,
            "ephemeral" => resource(Mode::Ephemeral)?,
            "resource" => resource(Mode::Managed)?,
            "self" => (Referenceable::SelfValue, 0),
            "count" => one_of(&[("index", Referenceable::CountIndex)])?,
            "each" => one_of(&[("key", Referenceable::EachKey), ("value", Referenceable::EachValue)])?,
            "path" => one_of(&[
                ("module", Referenceable::ModulePath),
                ("root", Referenceable::RootPath),
                ("cwd", Referenceable::WorkingPath),
            ])?,
            "terraform" | "tofu" => {
                one_of(&[("workspace", Referenceable::Workspace), ("applying", Referenceable::Applying)])?
            }
            "template" | "lazy" | "arg" => {
                let detail =
                    format!("The name \"{root}\" is reserved. For a resource of that type, write `resource.{root}`.");
                return Err(invalid("Reserved symbol name", detail));
            }
            _ => (Referenceable::Resource(ResourceAddr::new(Mode::Managed, root.clone(), name(0, "NAME")?)), 1),
        };
        let (own, rest) = steps.split_at(length);
        let end = own.last().map_or(span.range().start + root.len(), |step| step.span.range().end);
        Ok(Self { subject, rest, span: Span::new(span.source(), span.range().start..end) })
    }

    /// The leading steps of `rest` that are attributes or literal keys.
    pub(crate) fn static_steps(&self) -> &'a [Access] {
        &self.rest[..self.rest.iter().take_while(|step| step.is_static()).count()]
    }

    /// For a module: the one output that is named, as in `module.m.out`, or `module.m["key"].out` if it is `keyed`.
    pub(crate) fn output(&self, keyed: bool) -> Option<&'a Str> {
        self.static_steps().get(usize::from(keyed))?.as_attribute()
    }
}

/// What some expressions mention, apart from the variables of their own loops and dynamic blocks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mentions {
    /// Each is a name followed by any steps.
    traversals: Vec<Expr>,
    /// The expressions in JSON properties named `//`. Only a schema tells whether those are comments or keys of a map.
    doubtful: Vec<Expr>,
    /// The names of calls to providers' functions.
    pub(crate) provider_calls: Vec<Name>,
    /// Whether a function is called that gives another result each time.
    pub(crate) is_impure: bool,
    /// The calls of functions that terrane does not have, each with its error.
    unknown_calls: Vec<(Span, Diagnostic)>,
    /// What the content of each dynamic block mentions, with the place of its `for_each`. It is a mistake only if the
    /// block is expanded.
    pub(crate) contents: Vec<(Span, Mentions)>,
    /// The `for_each` and `labels` of dynamic blocks inside a content, which are checked even if that is not expanded.
    headers: Vec<Expr>,
    bound: Vec<Str>,
}

impl Mentions {
    pub(crate) fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut mentions = Self::default();
        for expr in exprs {
            mentions.add(expr);
        }
        mentions
    }

    pub(crate) fn of_body(body: &Body) -> Self {
        let mut mentions = Self::default();
        mentions.add_body(body);
        mentions.traversals.append(&mut mentions.headers);
        mentions
    }

    pub(crate) fn traversals(&self) -> impl Iterator<Item = Traversal<'_>> {
        self.traversals.iter().filter_map(Expr::as_traversal)
    }

    /// Every well-formed reference that evaluation may follow.
    pub(crate) fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        let parts = [self].into_iter().chain(self.contents.iter().map(|(_, content)| content));
        let all = parts.flat_map(|part| part.traversals.iter().chain(&part.doubtful));
        all.filter_map(|expr| Reference::parse(expr.as_traversal()?).ok())
    }

    /// Understands one of its traversals. An argument of a function that terrane lacks need not be a reference at all,
    /// so there the function is the mistake.
    pub(crate) fn parse<'t>(&self, traversal: Traversal<'t>) -> Result<Reference<'t>, Diagnostic> {
        let is_around = |call: &Span| {
            call.source().name() == traversal.span.source().name()
                && call.range().contains(&traversal.span.range().start)
        };
        Reference::parse(traversal).map_err(|mistake| {
            self.unknown_calls.iter().find(|(call, _)| is_around(call)).map_or(mistake, |(_, error)| error.clone())
        })
    }

    fn add(&mut self, expr: &Expr) {
        if expr.as_traversal().is_some_and(|traversal| !self.bound.contains(traversal.root)) {
            self.traversals.push(expr.clone());
        }
        match expr.kind() {
            ExprKind::Literal(_) | ExprKind::Variable(_) => {}
            ExprKind::Group(inner) | ExprKind::Unary(_, inner) => self.add(inner),
            ExprKind::Access(source, steps) => {
                if expr.as_traversal().is_none() {
                    self.add(source);
                }
                self.add_steps(steps);
            }
            ExprKind::Call(call) => {
                if call.name.text.starts_with("provider::") {
                    self.provider_calls.push(call.name.clone());
                }
                self.is_impure |= call.is_impure();
                if call.is_unknown() {
                    self.unknown_calls.push((expr.span().clone(), call.unknown_function()));
                }
                for argument in call.value_arguments() {
                    self.add(argument);
                }
            }
            ExprKind::Tuple(items) | ExprKind::Template(items) => {
                for item in items.iter() {
                    self.add(item);
                }
            }
            ExprKind::Object(pairs) => {
                for (key, value) in pairs.iter() {
                    match key.kind() {
                        // A bare name as a key is a string, and no reference.
                        ExprKind::Variable(_) => self.add(value),
                        ExprKind::JsonString(name) => {
                            self.add(key);
                            self.add_property(&name.text, value);
                        }
                        _ => {
                            self.add(key);
                            self.add(value);
                        }
                    }
                }
            }
            ExprKind::Binary(first, rest) => {
                self.add(first);
                for (_, operand) in rest.iter() {
                    self.add(operand);
                }
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                for part in [condition, then, otherwise] {
                    self.add(part);
                }
            }
            ExprKind::For(each) | ExprKind::Repeat(each) => self.add_loop(each),
            ExprKind::JsonString(string) => {
                if let Ok(template) = &string.template {
                    self.add(template);
                }
            }
        }
    }

    fn add_steps(&mut self, steps: &[Access]) {
        for step in steps {
            match &step.kind {
                AccessKind::Attribute(_) => {}
                AccessKind::Index(key) => self.add(key),
                AccessKind::Splat(each) => self.add_steps(each),
            }
        }
    }

    fn add_loop(&mut self, each: &For) {
        self.add(&each.collection);
        let outer = self.bound.len();
        self.bound.extend(each.key_name.iter().chain([&each.value_name]).cloned());
        for part in each.key.iter().chain([&each.value]).chain(&each.condition) {
            self.add(part);
        }
        self.bound.truncate(outer);
    }

    fn add_body(&mut self, body: &Body) {
        for item in body.items() {
            match item {
                Item::Attribute(attribute) => self.add(&attribute.value),
                Item::Property(property) => self.add_property(&property.name.text, &property.value),
                Item::Block(block) => match (&*block.kind.text, block.labels.as_slice()) {
                    ("dynamic", [kind]) => self.add_dynamic(kind, &block.body),
                    _ => self.add_body(&block.body),
                },
            }
        }
    }

    fn add_property(&mut self, name: &str, value: &Expr) {
        match name {
            "//" => {
                let before = self.traversals.len();
                self.add(value);
                self.doubtful.extend(self.traversals.drain(before..));
            }
            "dynamic" if let Some(blocks) = value.json_blocks("dynamic", &["type"]) => {
                for block in blocks.iter() {
                    self.add_dynamic(&block.labels[0], &block.body);
                }
            }
            _ => self.add(value),
        }
    }

    fn add_dynamic(&mut self, kind: &Name, body: &Body) {
        let ignored = &mut terrane_model::Diagnostics::new();
        let mut reader = body.reader(ignored);
        let iterator = reader.attribute("iterator").and_then(|iterator| iterator.value.keyword());
        let Some(for_each) = reader.attribute("for_each") else { return };
        let before = self.traversals.len();
        self.add(&for_each.value);
        self.bound.push(iterator.unwrap_or_else(|| kind.text.clone()));
        if let Some(labels) = reader.attribute("labels") {
            self.add(&labels.value);
        }
        self.headers.extend(self.traversals.drain(before..));

        let mut content = Self { bound: self.bound.clone(), ..Self::default() };
        self.bound.pop();
        content.add_body(&reader.rest());
        self.headers.append(&mut content.headers);
        self.contents.append(&mut content.contents);
        self.contents.push((for_each.value.span().clone(), content));
    }
}
