//! Comparing two values, guided by a schema, to find the tree of edits that a plan shows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use terrane_model::value::{Data, Path, Step, Str, Type, Value, json, quote};
use terrane_model::{Attribute, Block, Nested, Nesting};

use super::lines::{Position, align};
use super::style::name;

/// What happens to a value or a part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edit {
    Keep,
    Add,
    Change,
    Remove,
}

/// A part of a value, and what happens to it. It holds nothing that is marked.
pub(super) struct Diff {
    pub(super) edit: Edit,
    pub(super) forces_replacement: bool,
    pub(super) shape: Shape,
}

pub(super) enum Shape {
    /// A string, number, bool or null on each side that has one.
    Scalar(Option<Value>, Option<Value>),
    /// A marked value or block. `becomes` says whether it will be marked, if that changes.
    Hidden {
        becomes: Option<bool>,
        is_same: bool,
        is_block: bool,
    },
    /// An unknown, with the removal of what was there.
    Unknown(Option<Box<Diff>>),
    /// A removal and an addition of different kinds.
    Retyped(Box<[Diff; 2]>),
    WriteOnly,
    /// A sequence. With `context`, unchanged neighbours show where a change is.
    Items {
        items: Vec<Diff>,
        context: bool,
    },
    Members(Container, Vec<(Str, Diff)>),
    /// Attributes, then for each type of nested block, the blocks with their headers.
    Body(Vec<(Str, Diff)>, Vec<Vec<(String, Diff)>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Map,
    Object,
    /// The forms of a nested attribute.
    NestedMap,
    NestedObject,
}

/// One place in two values. A side is `None` if it has nothing there, not even a null.
#[derive(Clone, Default)]
pub(super) struct Pair<'a> {
    before: Option<&'a Value>,
    after: Option<&'a Value>,
    marked: [bool; 2],
    /// The rest of each path that forces a replacement and passes through here.
    forcing: Vec<&'a [Step]>,
}

/// A text that two values share if they look the same, apart from marks.
fn fingerprint(value: &Value) -> String {
    let text =
        json::encode_plain(value).or_else(|_| json::encode_plain(&value.unknown_as_null()).map(|text| text + "?"));
    text.unwrap_or_else(|_| format!("{:?}", value.unmarked_deep()))
}

fn present(side: Option<&Value>) -> Option<&Value> {
    side.filter(|value| !value.is_null())
}

fn elements(side: Option<&Value>) -> &[Value] {
    side.and_then(Value::elements).unwrap_or_default()
}

impl<'a> Pair<'a> {
    /// Two values, of which a null is nothing.
    pub(super) fn new(before: &'a Value, after: &'a Value, forcing: &'a [Path]) -> Self {
        let forcing = forcing.iter().map(|path| &path[..]).collect();
        Self { forcing, ..Self::of(Some(before), Some(after)) }.without_nulls()
    }

    pub(super) fn of(before: Option<&'a Value>, after: Option<&'a Value>) -> Self {
        let marked = [before, after].map(|side| side.is_some_and(|value| !value.marks().is_empty()));
        Self { before, after, marked, forcing: Vec::new() }
    }

    fn without_nulls(self) -> Self {
        Self { before: present(self.before), after: present(self.after), ..self }
    }

    fn is_empty(&self) -> bool {
        self.before.is_none() && self.after.is_none()
    }

    fn child(&self, before: Option<&'a Value>, after: Option<&'a Value>, leads_here: impl Fn(&Step) -> bool) -> Self {
        let paths = self.forcing.iter().filter_map(|path| path.split_first());
        let forcing = paths.filter(|(step, _)| leads_here(step)).map(|(_, rest)| rest).collect();
        Self { forcing, ..Self::of(before, after) }
    }

    fn member(&self, key: &str) -> Self {
        let [before, after] = [self.before, self.after].map(|side| side?.get(key));
        self.child(before, after, |step| matches!(step, Step::Attribute(own) | Step::Key(own) if **own == *key))
    }

    fn element(&self, (old, new): Position) -> Self {
        let before = old.and_then(|index| elements(self.before).get(index));
        let after = new.and_then(|index| elements(self.after).get(index));
        self.child(before, after, |step| match step {
            Step::Element(element) => [before, after].contains(&Some(element)),
            step => old.or(new).is_some_and(|index| *step == Step::Index(index)),
        })
    }

    fn keys(&self) -> BTreeSet<&'a Str> {
        [self.before, self.after].into_iter().filter_map(|side| side?.entries()).flat_map(BTreeMap::keys).collect()
    }

    fn by_index(&self) -> Vec<Self> {
        let length = elements(self.before).len().max(elements(self.after).len());
        (0..length).map(|index| self.element((Some(index), Some(index)))).collect()
    }

    /// Equal elements side by side, then the new ones.
    fn by_identity(&self) -> Vec<Self> {
        let after = elements(self.after).iter().enumerate();
        let mut known: HashMap<_, _> = after.map(|(index, item)| (fingerprint(item), index)).collect();
        let before = elements(self.before).iter().enumerate();
        let mut positions: Vec<_> =
            before.map(|(index, item)| (Some(index), known.remove(&fingerprint(item)))).collect();
        let matched: BTreeSet<_> = positions.iter().filter_map(|position| position.1).collect();
        positions
            .extend((0..elements(self.after).len()).filter(|new| !matched.contains(new)).map(|new| (None, Some(new))));
        positions.into_iter().map(|position| self.element(position)).collect()
    }

    fn by_likeness(&self) -> Vec<Self> {
        let (before, after) = (elements(self.before), elements(self.after));
        if before.is_empty() || after.is_empty() {
            return self.by_index();
        }
        let [old, new] = [before, after].map(|items| items.iter().map(fingerprint).collect::<Vec<_>>());
        let [old, new] = [&old, &new].map(|texts| texts.iter().map(String::as_str).collect::<Vec<_>>());
        let is_edit_of = |old: usize, new: usize| match (before[old].as_str(), after[new].as_str()) {
            (Some(old), Some(new)) => old.contains('\n') || new.contains('\n'),
            _ => [&before[old], &after[new]].iter().all(|item| matches!(item.ty(), Type::Object(_))),
        };
        align(&old, &new, is_edit_of).into_iter().map(|position| self.element(position)).collect()
    }

    fn edit_if(&self, is_same: bool) -> Edit {
        match (self.before, self.after) {
            (None, Some(_)) => Edit::Add,
            (Some(_), None) => Edit::Remove,
            _ if is_same => Edit::Keep,
            _ => Edit::Change,
        }
    }

    /// The edit of a container with these children.
    fn edit_with<'d>(&self, mut children: impl Iterator<Item = &'d Diff>) -> Edit {
        let is_null = |side: Option<&Value>| side.is_some_and(Value::is_null);
        self.edit_if(is_null(self.before) == is_null(self.after) && children.all(|child| child.edit == Edit::Keep))
    }

    fn is_same(&self) -> bool {
        self.before.map(fingerprint) == self.after.map(fingerprint)
    }

    fn diff(&self, edit: Edit, shape: Shape) -> Diff {
        Diff { edit, forces_replacement: self.forcing.iter().any(|path| path.is_empty()), shape }
    }

    /// The diff of a value whose contents cannot be shown, because it is marked or unknown.
    fn opaque(&self, is_block: bool, known: impl FnOnce(&Self) -> Diff) -> Option<Diff> {
        let (edit, shape) = if self.marked != [false; 2] {
            let is_same = self.is_same();
            let flips = self.marked[0] != self.marked[1] && self.before.is_some() && self.after.is_some();
            (
                self.edit_if(is_same && !flips),
                Shape::Hidden { becomes: flips.then_some(self.marked[1]), is_same, is_block },
            )
        } else if self.after.is_some_and(|after| !after.is_known()) {
            let removal = self.before.map(|before| Box::new(known(&Self::of(Some(before), None))));
            (self.edit_if(false), Shape::Unknown(removal))
        } else {
            return None;
        };
        Some(Diff { edit, forces_replacement: !self.forcing.is_empty(), shape })
    }

    fn items(&self, items: Vec<Diff>, context: bool) -> Diff {
        self.diff(self.edit_with(items.iter()), Shape::Items { items, context })
    }

    fn members(&self, container: Container, members: Vec<(Str, Diff)>) -> Diff {
        self.diff(self.edit_with(members.iter().map(|(_, diff)| diff)), Shape::Members(container, members))
    }

    fn each_key(&self, compare: impl Fn(&Self) -> Diff) -> Vec<(Str, Diff)> {
        self.keys().into_iter().map(|key| (key.clone(), compare(&self.member(key)))).collect()
    }

    /// Compares values of a type.
    pub(super) fn typed(&self, ty: &Type) -> Diff {
        if let Some(diff) = self.opaque(false, |known| known.typed(ty)) {
            return diff;
        }
        let each = |pairs: Vec<Self>, ty: &Type| pairs.iter().map(|pair| pair.typed(ty)).collect();
        match ty {
            _ if [self.before, self.after].into_iter().flatten().any(Value::is_null) => self.untyped(),
            Type::List(element) => self.items(each(self.by_likeness(), element), true),
            Type::Set(element) => self.items(each(self.by_identity(), element), false),
            Type::Tuple(types) => {
                self.items(self.by_index().iter().zip(types.iter()).map(|(pair, ty)| pair.typed(ty)).collect(), true)
            }
            Type::Map(element) => self.members(Container::Map, self.each_key(|pair| pair.typed(element))),
            Type::Object(object) => {
                let pairs = object.attributes.iter().map(|(name, ty)| (name, self.member(name).without_nulls(), ty));
                let set = pairs.filter(|(_, pair, _)| !pair.is_empty());
                self.members(Container::Object, set.map(|(name, pair, ty)| (name.clone(), pair.typed(ty))).collect())
            }
            _ => self.untyped(),
        }
    }

    /// Compares values as if they were JSON.
    pub(super) fn untyped(&self) -> Diff {
        if let Some(diff) = self.opaque(false, Self::untyped) {
            return diff;
        }
        let kind = |value: &Value| match value.data() {
            Data::Null(_) => "null",
            Data::List(_) | Data::Set(_) | Data::Tuple(_) => "array",
            Data::Map(_) | Data::Object(_) => "object",
            _ => value.ty().kind(),
        };
        match (self.before.map(kind), self.after.map(kind)) {
            (Some(old), Some(new)) if old != new => {
                let halves = [Self::of(self.before, None), Self::of(None, self.after)].map(|half| half.untyped());
                self.diff(Edit::Change, Shape::Retyped(Box::new(halves)))
            }
            (Some("array"), _) | (_, Some("array")) => {
                self.items(self.by_likeness().iter().map(Self::untyped).collect(), true)
            }
            (Some("object"), _) | (_, Some("object")) => self.members(Container::Object, self.each_key(Self::untyped)),
            _ => self.diff(self.edit_if(self.is_same()), Shape::Scalar(self.before.cloned(), self.after.cloned())),
        }
    }

    /// The attributes that either side sets. In a block, an empty string is not set: older providers mean null by it.
    fn attributes(&self, schema: &Block, in_block: bool) -> Vec<(Str, Diff)> {
        let compare = |name: &Str, attribute: &Attribute| {
            let mut pair = self.member(name).without_nulls();
            for side in [&mut pair.before, &mut pair.after] {
                side.take_if(|value| in_block && value.as_str() == Some(""));
            }
            match &attribute.nested {
                _ if attribute.write_only => in_block.then(|| pair.diff(Edit::Keep, Shape::WriteOnly)),
                _ if pair.is_empty() => None,
                Some(nested) => Some(pair.nested(nested, nested.nesting)),
                None => Some(pair.typed(&attribute.ty)),
            }
        };
        schema
            .attributes
            .iter()
            .filter_map(|(name, attribute)| Some((name.clone(), compare(name, attribute)?)))
            .collect()
    }

    fn nested(&self, schema: &Nested, nesting: Nesting) -> Diff {
        if let Some(diff) = self.opaque(false, |known| known.nested(schema, nesting)) {
            return diff;
        }
        let object = |pair: &Self| pair.nested(schema, Nesting::Single);
        match nesting {
            Nesting::Single | Nesting::Group => {
                self.members(Container::NestedObject, self.attributes(&schema.block, false))
            }
            Nesting::List => self.items(self.by_index().iter().map(object).collect(), false),
            Nesting::Set => self.items(self.by_identity().iter().map(object).collect(), false),
            Nesting::Map => self.members(Container::NestedMap, self.each_key(object)),
        }
    }

    /// Compares the bodies of two resources or blocks.
    pub(super) fn body(&self, schema: &Block) -> Diff {
        if let Some(diff) = self.opaque(true, |known| known.body(schema)) {
            return diff;
        }
        let mut attributes = self.attributes(schema, true);
        // A write-only value cannot be compared, so it goes the way of the other attributes.
        let inherited = self.edit_with(attributes.iter().map(|(_, diff)| diff));
        for (_, diff) in attributes.iter_mut().filter(|(_, diff)| matches!(diff.shape, Shape::WriteOnly)) {
            diff.edit = if diff.forces_replacement && inherited == Edit::Keep { Edit::Change } else { inherited };
        }
        let blocks = schema.blocks.iter().map(|(kind, nested)| (kind, nested, self.member(kind).without_nulls()));
        let blocks: Vec<_> = blocks
            .filter(|(.., pair)| !pair.is_empty())
            .map(|(kind, nested, pair)| pair.blocks(kind, nested))
            .collect();
        let children = attributes.iter().map(|(_, diff)| diff).chain(blocks.iter().flatten().map(|(_, diff)| diff));
        self.diff(self.edit_with(children), Shape::Body(attributes, blocks))
    }

    /// The nested blocks of one type.
    fn blocks(&self, kind: &str, schema: &Nested) -> Vec<(String, Diff)> {
        let header = || name(kind).into_owned();
        let is_hidden = self.marked != [false; 2];
        let unlabelled = |pairs: Vec<Self>| pairs.into_iter().map(|pair| (header(), pair)).collect();
        let mut pairs: Vec<_> = match schema.nesting {
            Nesting::Single | Nesting::Group => return vec![(header(), self.body(&schema.block))],
            Nesting::List => unlabelled(self.by_index()),
            Nesting::Set => unlabelled(self.by_identity()),
            // The labels are part of what the mark hides.
            Nesting::Map if is_hidden => unlabelled(self.keys().into_iter().map(|key| self.member(key)).collect()),
            Nesting::Map => {
                self.keys().into_iter().map(|key| (format!("{} {}", header(), quote(key)), self.member(key))).collect()
            }
        };
        if let Some(unknown) = self.after.filter(|after| !after.is_known()) {
            pairs.push((header(), Self::of(None, Some(unknown))));
        }
        let forces = self.forcing.iter().any(|path| path.is_empty());
        let compare = |(header, mut pair): (String, Self)| {
            pair.marked = [0, 1].map(|side| pair.marked[side] || self.marked[side]);
            let diff = pair.body(&schema.block);
            (header, Diff { forces_replacement: diff.forces_replacement || forces, ..diff })
        };
        pairs.into_iter().map(compare).collect()
    }
}
