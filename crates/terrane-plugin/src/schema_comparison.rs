//! Whether two sets of schemas would lead to the same plans.
//!
//! Descriptions do not count, nor does the order of attributes and blocks. No plan uses them, and a provider that takes
//! either from a Go map has another in each process, as the kubernetes provider has for its identities.

use bytes::Bytes;
use prost::Message;

use crate::protocol::Protocol;
use crate::protocol::wire::resource_identity_schema::IdentityAttribute;
use crate::protocol::wire::schema::{Attribute, AttributeV5, AttributeV6, Block, NestedBlock, Object};
use crate::protocol::wire::{ResourceIdentitySchema, Schema, SchemaIndex, TypeEntry};
use crate::schema_file::SchemaFile;

/// It descends only as deep as both go, so `guess` may hold anything.
pub(crate) fn plan_alike(guess: &SchemaFile, truth: &SchemaFile) -> bool {
    if guess.packed() == truth.packed() {
        return true;
    }
    // Every field is named, so that a new one cannot be overlooked.
    let SchemaIndex {
        protocol,
        server_capabilities,
        provider,
        provider_meta,
        functions,
        resource_schemas,
        data_source_schemas,
        ephemeral_resource_schemas,
        action_schemas,
        identity_schemas,
    } = &guess.index;
    let index = &truth.index;
    let same_schema = |a: &Schema, b: &Schema| {
        let Schema { version, block } = a;
        *version == b.version && pairwise(block.as_slice(), b.block.as_slice(), |a, b| same_block(truth.protocol, a, b))
    };
    let same_type = |a: &TypeEntry, b: &TypeEntry| {
        a.name == b.name && decoded(guess.encoded(a), truth.encoded(b), |a, b| same_schema(&a, &b))
    };
    let same_identity_type =
        |a: &TypeEntry, b: &TypeEntry| a.name == b.name && decoded(guess.encoded(a), truth.encoded(b), same_identity);
    *protocol == index.protocol
        && *server_capabilities == index.server_capabilities
        && *functions == index.functions
        && pairwise(provider.as_slice(), index.provider.as_slice(), same_schema)
        && pairwise(provider_meta.as_slice(), index.provider_meta.as_slice(), same_schema)
        && pairwise(resource_schemas, &index.resource_schemas, same_type)
        && pairwise(data_source_schemas, &index.data_source_schemas, same_type)
        && pairwise(ephemeral_resource_schemas, &index.ephemeral_resource_schemas, same_type)
        && pairwise(action_schemas, &index.action_schemas, same_type)
        && pairwise(identity_schemas, &index.identity_schemas, same_identity_type)
}

fn same_identity(a: ResourceIdentitySchema, b: ResourceIdentitySchema) -> bool {
    let ResourceIdentitySchema { version, identity_attributes } = a;
    let undescribed = |it: &IdentityAttribute| IdentityAttribute { description: String::new(), ..it.clone() };
    let same = |a: &_, b: &_| undescribed(a) == undescribed(b);
    version == b.version && by_name(&identity_attributes, &b.identity_attributes, |it| it.name.clone(), same)
}

fn same_block(protocol: Protocol, a: &Block, b: &Block) -> bool {
    let Block { attributes, block_types, deprecated, deprecation_message, description: _, description_kind: _ } = a;
    let same_nested = |a: &NestedBlock, b: &NestedBlock| {
        let NestedBlock { type_name, block, nesting, min_items, max_items } = a;
        (type_name, nesting, min_items, max_items) == (&b.type_name, &b.nesting, &b.min_items, &b.max_items)
            && pairwise(block.as_slice(), b.block.as_slice(), |a, b| same_block(protocol, a, b))
    };
    (deprecated, deprecation_message) == (&b.deprecated, &b.deprecation_message)
        && same_attributes(protocol, attributes, &b.attributes)
        && by_name(block_types, &b.block_types, |it| it.type_name.clone(), same_nested)
}

fn same_attributes(protocol: Protocol, a: &[Bytes], b: &[Bytes]) -> bool {
    let name = |it: &Bytes| Attribute::decode(it.clone()).unwrap_or_default().name;
    by_name(a, b, name, |a, b| same_attribute(protocol, a, b))
}

fn same_attribute(protocol: Protocol, a: &Bytes, b: &Bytes) -> bool {
    let undescribed = |attribute| Attribute { description: String::new(), description_kind: 0, ..attribute };
    let same_object = |a: &Object, b: &Object| {
        let Object { attributes, nesting } = a;
        *nesting == b.nesting && same_attributes(protocol, attributes, &b.attributes)
    };
    decoded(a, b, |a, b| undescribed(a) == undescribed(b))
        && match protocol {
            Protocol::V5 => decoded(a, b, |a: AttributeV5, b| a == b),
            Protocol::V6 => decoded(a, b, |a: AttributeV6, b| {
                pairwise(a.nested_type.as_slice(), b.nested_type.as_slice(), same_object)
                    && AttributeV6 { nested_type: None, ..a } == AttributeV6 { nested_type: None, ..b }
            }),
        }
}

fn pairwise<T>(a: &[T], b: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
}

fn by_name<T: Clone>(a: &[T], b: &[T], name: impl Fn(&T) -> String, same: impl Fn(&T, &T) -> bool) -> bool {
    let [a, b] = [a, b].map(|items| {
        let mut items = items.to_vec();
        items.sort_by_cached_key(&name);
        items
    });
    pairwise(&a, &b, same)
}

/// What cannot be decoded is like nothing but the same bytes.
fn decoded<M: Message + Default>(a: &[u8], b: &[u8], same: impl FnOnce(M, M) -> bool) -> bool {
    a == b || M::decode(a).is_ok_and(|a| M::decode(b).is_ok_and(|b| same(a, b)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::wire::{ServerCapabilities, get_provider_schema};

    /// The parts of a provider with one resource type, whose nested block has an attribute within an attribute.
    #[derive(Default)]
    struct Parts {
        reply: get_provider_schema::Response,
        type_name: String,
        version: i64,
        block: Block,
        nested: NestedBlock,
        object: Object,
        attribute: Attribute,
        rest: AttributeV6,
        identity: Vec<IdentityAttribute>,
    }

    fn file(edit: fn(&mut Parts)) -> SchemaFile {
        let mut parts = Parts::default();
        edit(&mut parts);
        parts.object.attributes.push([parts.attribute.encode_to_vec(), parts.rest.encode_to_vec()].concat().into());
        let outer = AttributeV6 { nested_type: Some(parts.object), ..Default::default() };
        parts.nested.block = Some(Block { attributes: vec![outer.encode_to_vec().into()], ..Default::default() });
        parts.block.block_types.push(parts.nested);
        let schema = Schema { version: parts.version, block: Some(parts.block) };
        let identity = ResourceIdentitySchema { version: 0, identity_attributes: parts.identity }.encode_to_vec();
        parts.reply.resource_schemas.insert(parts.type_name, schema.encode_to_vec().into());
        SchemaFile::open(SchemaFile::pack(Protocol::V6, parts.reply, [("a".into(), identity.into())].into()).into())
            .unwrap()
    }

    #[test]
    fn attributes_and_blocks_may_come_in_any_order() {
        fn add(parts: &mut Parts, names: [&str; 2]) {
            for name in names.map(String::from) {
                parts.identity.push(IdentityAttribute { name: name.clone(), ..Default::default() });
                parts.block.block_types.push(NestedBlock { type_name: name.clone(), ..Default::default() });
                parts.block.attributes.push(Attribute { name, ..Default::default() }.encode_to_vec().into());
            }
        }
        let truth = file(|it| add(it, ["a", "b"]));
        assert!(plan_alike(&file(|it| add(it, ["b", "a"])), &truth));
        assert!(!plan_alike(&file(|it| add(it, ["a", "a"])), &truth));
    }

    #[test]
    fn only_descriptions_may_differ() {
        let truth = file(|_| {});
        assert!(plan_alike(&file(|_| {}), &truth));
        assert!(plan_alike(&file(|it| it.block.description = "a".into()), &truth));
        assert!(plan_alike(&file(|it| it.attribute.description = "a".into()), &truth));

        let edits: [fn(&mut Parts); _] = [
            |it| it.type_name = "a".into(),
            |it| it.version = 1,
            |it| it.identity.push(IdentityAttribute::default()),
            |it| it.reply.provider = Some(Schema::default()),
            |it| it.reply.provider_meta = Some(Schema::default()),
            |it| it.reply.server_capabilities = Some(ServerCapabilities { plan_destroy: true, ..Default::default() }),
            |it| it.reply.functions = [Default::default()].into(),
            |it| it.reply.data_source_schemas = [Default::default()].into(),
            |it| it.reply.ephemeral_resource_schemas = [Default::default()].into(),
            |it| it.reply.action_schemas = [Default::default()].into(),
            |it| it.block.deprecated = true,
            |it| it.block.attributes.push(Bytes::new()),
            |it| it.nested.nesting = 3,
            |it| it.nested.max_items = 1,
            |it| it.object.nesting = 3,
            |it| it.attribute.name = "a".into(),
            |it| it.attribute.r#type = "\"bool\"".into(),
            |it| it.attribute.sensitive = true,
            |it| it.attribute.computed = true,
            |it| it.rest.write_only = true,
        ];
        for (number, edit) in edits.into_iter().enumerate() {
            assert!(!plan_alike(&file(edit), &truth) && !plan_alike(&truth, &file(edit)), "edit {number}");
        }
    }
}
