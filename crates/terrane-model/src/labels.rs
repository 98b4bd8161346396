//! What a front end's users call their objects.

use crate::{InstanceAddr, ObjectAddr, ResourceAddr, TargetAddr};

/// Names objects to people: by their addresses, or by ids that their front end gives them, as a Spec does.
#[derive(Clone, Copy, Debug)]
pub struct Labels {
    id_of: fn(&ResourceAddr) -> Option<String>,
}

impl Labels {
    /// Names every object by its address.
    pub const ADDRESSES: Self = Self::by_id(|_| None);

    /// Names a resource by the id that `id_of` gives, or else by its address.
    pub const fn by_id(id_of: fn(&ResourceAddr) -> Option<String>) -> Self {
        Self { id_of }
    }

    /// The resource's id, if it has one.
    pub fn id(self, resource: &ResourceAddr) -> Option<String> {
        (self.id_of)(resource)
    }

    /// The label of a resource.
    pub fn resource(self, resource: &ResourceAddr) -> String {
        self.id(resource).unwrap_or_else(|| resource.to_string())
    }

    /// The label of an instance.
    pub fn instance(self, instance: &InstanceAddr) -> String {
        self.id(&instance.resource).unwrap_or_else(|| instance.to_string())
    }

    /// The label of an instance, and for a deposed object its key.
    pub fn object(self, object: &ObjectAddr) -> String {
        match (self.id(&object.instance.resource), object.deposed) {
            (Some(id), Some(key)) => format!("{id} (deposed object {key})"),
            (Some(id), None) => id,
            (None, _) => object.to_string(),
        }
    }

    /// The label of a module, a resource or an instance.
    pub fn target(self, target: &TargetAddr) -> String {
        let id = target.resource.as_ref().and_then(|(resource, key)| Some(format!("{}{key}", self.id(resource)?)));
        id.unwrap_or_else(|| target.to_string())
    }
}

impl Default for Labels {
    fn default() -> Self {
        Self::ADDRESSES
    }
}
