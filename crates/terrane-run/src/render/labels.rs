//! What a front end's users call their objects.

use terrane_model::value::quote;
use terrane_model::{InstanceAddr, Mode, ObjectAddr, ResourceAddr, State};
use terrane_spec::names::{id_of, message_with_ids};

use crate::program;

/// How objects are named in text for people.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Labels {
    /// By their addresses, as in a module or a program.
    #[default]
    Addresses,
    /// By the ids that a Spec gives them.
    SpecIds,
}

impl Labels {
    /// Those of the front end that has written `state`.
    pub fn of(state: &State) -> Self {
        if state.sidecar.is_some() && !program::owns(state) { Self::SpecIds } else { Self::Addresses }
    }

    /// The resource's id, if it is a Spec's.
    pub(crate) fn spec_id(self, resource: &ResourceAddr) -> Option<String> {
        match self {
            Self::Addresses => None,
            Self::SpecIds => id_of(&resource.name),
        }
    }

    pub(crate) fn resource(self, resource: &ResourceAddr) -> String {
        self.spec_id(resource).unwrap_or_else(|| resource.to_string())
    }

    /// The label of an instance.
    pub fn instance(self, instance: &InstanceAddr) -> String {
        self.spec_id(&instance.resource).unwrap_or_else(|| instance.to_string())
    }

    /// That, and for a deposed object its key.
    pub fn object(self, object: &ObjectAddr) -> String {
        match (self.spec_id(&object.instance.resource), object.deposed) {
            (Some(id), Some(key)) => format!("{id} (deposed object {key})"),
            (Some(id), None) => id,
            (None, _) => object.to_string(),
        }
    }

    /// A message of terrane's own, with these labels in the place of the addresses in it.
    pub fn message(self, text: &str) -> String {
        match self {
            Self::Addresses => text.into(),
            Self::SpecIds => message_with_ids(text),
        }
    }

    /// `resource "kind" "name"`.
    pub(super) fn block_header(self, resource: &ResourceAddr) -> String {
        let keyword = if resource.mode == Mode::Managed { "resource" } else { "data" };
        let name = self.spec_id(resource).unwrap_or_else(|| resource.name.to_string());
        format!("{keyword} {} {}", quote(&resource.type_name), quote(&name))
    }
}
