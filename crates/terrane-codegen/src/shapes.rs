//! Schemas as Rust will see them. Nested objects of the same name and members are one shape.

use std::collections::HashMap;

use terrane_model::value::{Str, Type};
use terrane_model::{Attribute, Block, Nested, Nesting};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ShapeId(usize);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Ty {
    String,
    Number,
    Bool,
    /// Dynamic, or a tuple.
    Json,
    List(Box<Ty>),
    Map(Box<Ty>),
    Shape(ShapeId),
}

impl Ty {
    /// The shape that it is, or holds.
    pub(crate) fn shape(&self) -> Option<ShapeId> {
        match self {
            Self::Shape(id) => Some(*id),
            Self::List(inner) | Self::Map(inner) => inner.shape(),
            _ => None,
        }
    }
}

/// Who gives a member its value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Setting {
    Required,
    Optional,
    /// The provider does if the program does not.
    Defaulted,
    Provider,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Member {
    pub(crate) name: Str,
    pub(crate) ty: Ty,
    /// The schema has a list or a set of at most one `ty`.
    pub(crate) is_wrapped: bool,
    pub(crate) setting: Setting,
    pub(crate) sensitive: bool,
    pub(crate) write_only: bool,
    pub(crate) deprecated: bool,
}

#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) name: Str,
    /// By name.
    pub(crate) members: Vec<Member>,
    /// The provider's words for each member. They do not tell shapes apart.
    pub(crate) descriptions: Vec<String>,
    /// A program may make one.
    pub(crate) is_settable: bool,
}

#[derive(Default)]
pub(crate) struct Shapes {
    all: Vec<Shape>,
    ids: HashMap<(Str, Vec<Member>, bool), ShapeId>,
}

impl std::ops::Index<ShapeId> for Shapes {
    type Output = Shape;

    fn index(&self, id: ShapeId) -> &Shape {
        &self.all[id.0]
    }
}

impl Shapes {
    pub(crate) fn of_block(&mut self, name: &Str, block: &Block, is_settable: bool) -> Shape {
        let mut members: Vec<_> = (block.attributes.iter())
            .map(|(name, it)| (self.attribute(name, it, is_settable), it.description.text.clone()))
            .collect();
        for (name, nested) in &block.blocks {
            let (ty, is_wrapped) = self.nested(name, nested, is_settable);
            let setting = if !is_settable {
                Setting::Provider
            } else if nested.min_items > 0 {
                Setting::Required
            } else {
                Setting::Optional
            };
            let member = Member { is_wrapped, deprecated: nested.block.deprecated, ..plain(name, ty, setting) };
            members.push((member, nested.block.description.text.clone()));
        }
        members.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        let (members, descriptions) = members.into_iter().unzip();
        Shape { name: name.clone(), members, descriptions, is_settable }
    }

    fn attribute(&mut self, name: &Str, attribute: &Attribute, within_settable: bool) -> Member {
        let setting = match attribute {
            _ if !within_settable => Setting::Provider,
            Attribute { required: true, .. } => Setting::Required,
            Attribute { optional: true, computed: true, .. } => Setting::Defaulted,
            Attribute { optional: true, .. } => Setting::Optional,
            _ => Setting::Provider,
        };
        let (ty, is_wrapped) = match &attribute.nested {
            Some(nested) => self.nested(name, nested, setting != Setting::Provider),
            None => (self.of_type(name, &attribute.ty, setting != Setting::Provider), false),
        };
        let Attribute { sensitive, write_only, deprecated, .. } = *attribute;
        Member { name: name.clone(), ty, is_wrapped, setting, sensitive, write_only, deprecated }
    }

    /// Its type, and whether that stands for a list of at most one.
    fn nested(&mut self, name: &Str, nested: &Nested, is_settable: bool) -> (Ty, bool) {
        let shape = self.of_block(name, &nested.block, is_settable);
        let one = self.intern(shape);
        match nested.nesting {
            Nesting::Single | Nesting::Group => (one, false),
            Nesting::List | Nesting::Set if nested.max_items == 1 => (one, true),
            Nesting::List | Nesting::Set => (Ty::List(Box::new(one)), false),
            Nesting::Map => (Ty::Map(Box::new(one)), false),
        }
    }

    fn of_type(&mut self, name: &Str, ty: &Type, is_settable: bool) -> Ty {
        match ty {
            Type::String => Ty::String,
            Type::Number => Ty::Number,
            Type::Bool => Ty::Bool,
            Type::Dynamic | Type::Tuple(_) => Ty::Json,
            Type::List(element) | Type::Set(element) => Ty::List(Box::new(self.of_type(name, element, is_settable))),
            Type::Map(element) => Ty::Map(Box::new(self.of_type(name, element, is_settable))),
            Type::Object(object) => {
                // A type does not say which of its attributes may be null.
                let setting = if is_settable { Setting::Optional } else { Setting::Provider };
                let members: Vec<_> = (object.attributes.iter())
                    .map(|(name, ty)| plain(name, self.of_type(name, ty, is_settable), setting))
                    .collect();
                let descriptions = vec![String::new(); members.len()];
                self.intern(Shape { name: name.clone(), members, descriptions, is_settable })
            }
        }
    }

    fn intern(&mut self, shape: Shape) -> Ty {
        let key = (shape.name.clone(), shape.members.clone(), shape.is_settable);
        Ty::Shape(*self.ids.entry(key).or_insert_with(|| {
            self.all.push(shape);
            ShapeId(self.all.len() - 1)
        }))
    }
}

fn plain(name: &Str, ty: Ty, setting: Setting) -> Member {
    Member {
        name: name.clone(),
        ty,
        is_wrapped: false,
        setting,
        sensitive: false,
        write_only: false,
        deprecated: false,
    }
}
