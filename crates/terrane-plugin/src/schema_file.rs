//! All the schemas of one provider, packed so that one type can be decoded without the thousand others.
//!
//! The format is the magic line, which holds its version; a CRC-32 of everything after it; the length of the
//! index; the index (`SchemaIndex` in `proto/cache.proto`); and one `Schema` for each type, and one `ResourceIdentitySchema` for each type that has it. Both numbers are
//! four bytes, big-endian. A freshly fetched schema is packed too, so there is one way to read a schema.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;

use crate::protocol::{Protocol, wire};

const MAGIC: &[u8] = b"terrane schemas 3\n";

/// An opened file: its index decoded, its types not.
pub(crate) struct SchemaFile {
    pub(crate) protocol: Protocol,
    pub(crate) index: wire::SchemaIndex,
    types: Bytes,
    packed: Bytes,
}

impl SchemaFile {
    pub(crate) fn pack(
        protocol: Protocol,
        schemas: wire::get_provider_schema::Response,
        identities: BTreeMap<String, Bytes>,
    ) -> Vec<u8> {
        let mut types = Vec::new();
        let mut add = |group: BTreeMap<String, Bytes>| {
            let entry = |(name, schema): (String, Bytes)| {
                let start = types.len() as u32;
                types.extend_from_slice(&schema);
                wire::TypeEntry { name, start, end: types.len() as u32 }
            };
            group.into_iter().map(entry).collect()
        };
        let index = wire::SchemaIndex {
            protocol: protocol as u32,
            server_capabilities: schemas.server_capabilities,
            provider: schemas.provider,
            provider_meta: schemas.provider_meta,
            functions: schemas.functions,
            resource_schemas: add(schemas.resource_schemas),
            data_source_schemas: add(schemas.data_source_schemas),
            ephemeral_resource_schemas: add(schemas.ephemeral_resource_schemas),
            action_schemas: add(schemas.action_schemas.into_iter().map(|(name, it)| (name, it.schema)).collect()),
            identity_schemas: add(identities),
        }
        .encode_to_vec();

        let body = [&(index.len() as u32).to_be_bytes()[..], &index, &types].concat();
        let mut file = MAGIC.to_vec();
        file.put_u32(crc32fast::hash(&body));
        file.extend(body);
        file
    }

    /// Gives nothing for a file that is damaged or of another version.
    pub(crate) fn open(mut file: Bytes) -> Option<Self> {
        if !file.starts_with(MAGIC) {
            return None;
        }
        let packed = file.clone();
        file.advance(MAGIC.len());
        let checksum = file.try_get_u32().ok()?;
        if checksum != crc32fast::hash(&file) {
            return None;
        }
        let length = file.try_get_u32().ok()? as usize;
        if length > file.len() {
            return None;
        }
        let index = wire::SchemaIndex::decode(file.split_to(length)).ok()?;
        Some(Self { protocol: Protocol::from_number(index.protocol)?, index, types: file, packed })
    }

    /// The whole file.
    pub(crate) fn packed(&self) -> &[u8] {
        &self.packed
    }

    /// The schema that an entry of the index points at.
    pub(crate) fn get<M: Message + Default>(&self, entry: &wire::TypeEntry) -> Result<M, prost::DecodeError> {
        M::decode(self.encoded(entry))
    }

    pub(crate) fn encoded(&self, entry: &wire::TypeEntry) -> &[u8] {
        self.types.get(entry.start as usize..entry.end as usize).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_damage_makes_the_file_unreadable() {
        let schema = |version| wire::Schema { version, block: None }.encode_to_vec().into();
        let resource_schemas = BTreeMap::from([("a".into(), schema(1)), ("b".into(), schema(2))]);
        let file = SchemaFile::pack(
            Protocol::V6,
            wire::get_provider_schema::Response { resource_schemas, ..Default::default() },
            BTreeMap::new(),
        );
        let opened = SchemaFile::open(file.clone().into()).unwrap();
        assert_eq!(opened.get::<wire::Schema>(&opened.index.resource_schemas[1]).unwrap().version, 2);

        for place in 0..file.len() {
            let mut flipped = file.clone();
            flipped[place] ^= 1;
            assert!(SchemaFile::open(flipped.into()).is_none(), "byte {place} flipped");
            assert!(SchemaFile::open(file[..place].to_vec().into()).is_none(), "cut at {place}");
        }
    }
}
