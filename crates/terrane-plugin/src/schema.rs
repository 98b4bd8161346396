//! A provider's schemas in the model's terms, each decoded when first asked for.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use prost::Message;
use terrane_model::value::{Str, Type};
use terrane_model::{
    Attribute, Block, Description, Functions, Mode, Nested, Nesting, Parameter, ProviderSchema, Schema, Signature,
};

use crate::protocol::wire::schema::nested_block::NestingMode;
use crate::protocol::{Protocol, wire};
use crate::schema_file::SchemaFile;

/// How deeply nested attributes may nest. Protobuf's own limit covers blocks.
const MAX_DEPTH: usize = 100;

/// What is wrong with a schema that a provider sent.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SchemaError {
    #[error("it cannot be decoded")]
    Message(#[from] prost::DecodeError),
    #[error("it has a type that is not valid")]
    Type(#[from] serde_json::Error),
    #[error("it has no valid way of nesting {0:?}")]
    Nesting(String),
}

pub(crate) struct PluginSchema {
    pub(crate) file: SchemaFile,
    provider: Arc<Schema>,
    provider_meta: Option<Arc<Schema>>,
    functions: Functions,
    decoded: BTreeMap<Mode, Cells>,
    identities: Cells,
}

/// One cell for each entry in a list of the index.
type Cells = Vec<OnceLock<Option<Arc<Schema>>>>;

impl PluginSchema {
    pub(crate) fn new(file: SchemaFile) -> Result<Self, SchemaError> {
        let decode = |found: &Option<wire::Schema>| found.clone().map(|it| schema(file.protocol, it)).transpose();
        let cells = |mode| (mode, vec![OnceLock::new(); entries(&file, mode).len()]);
        Ok(Self {
            provider: decode(&file.index.provider)?.unwrap_or_default(),
            provider_meta: decode(&file.index.provider_meta)?,
            functions: functions(&file.index.functions)?,
            decoded: [Mode::Managed, Mode::Data, Mode::Ephemeral, Mode::Action].map(cells).into(),
            identities: vec![OnceLock::new(); file.index.identity_schemas.len()],
            file,
        })
    }

    pub(crate) fn capabilities(&self) -> wire::ServerCapabilities {
        self.file.index.server_capabilities.unwrap_or_default()
    }
}

impl ProviderSchema for PluginSchema {
    fn provider(&self) -> Arc<Schema> {
        Arc::clone(&self.provider)
    }

    fn provider_meta(&self) -> Option<Arc<Schema>> {
        self.provider_meta.clone()
    }

    fn resource(&self, mode: Mode, type_name: &str) -> Option<Arc<Schema>> {
        let decode = |entry: &_| schema(self.file.protocol, self.file.get(entry)?);
        look_up(entries(&self.file, mode), &self.decoded[&mode], type_name, decode)
    }

    fn identity(&self, type_name: &str) -> Option<Arc<Schema>> {
        look_up(&self.file.index.identity_schemas, &self.identities, type_name, |entry| identity(self.file.get(entry)?))
    }

    fn type_names(&self, mode: Mode) -> Vec<Str> {
        entries(&self.file, mode).iter().map(|entry| entry.name.as_str().into()).collect()
    }

    fn function(&self, name: &str) -> Option<Arc<Signature>> {
        self.functions.get(name).cloned()
    }

    fn functions(&self) -> Vec<Str> {
        self.functions.keys().cloned().collect()
    }
}

fn look_up(
    entries: &[wire::TypeEntry],
    cells: &Cells,
    type_name: &str,
    decode: impl FnOnce(&wire::TypeEntry) -> Result<Arc<Schema>, SchemaError>,
) -> Option<Arc<Schema>> {
    let place = entries.binary_search_by(|entry| entry.name.as_str().cmp(type_name)).ok()?;
    let warn = |error: &SchemaError| tracing::warn!(type_name, %error, "a schema is unusable");
    cells[place].get_or_init(|| decode(&entries[place]).inspect_err(warn).ok()).clone()
}

fn entries(file: &SchemaFile, mode: Mode) -> &[wire::TypeEntry] {
    match mode {
        Mode::Action => &file.index.action_schemas,
        Mode::Managed => &file.index.resource_schemas,
        Mode::Data => &file.index.data_source_schemas,
        Mode::Ephemeral => &file.index.ephemeral_resource_schemas,
    }
}

fn schema(protocol: Protocol, sent: wire::Schema) -> Result<Arc<Schema>, SchemaError> {
    let version = sent.version.try_into().unwrap_or(0);
    Ok(Arc::new(Schema { version, block: block(protocol, sent.block.unwrap_or_default())? }))
}

fn identity(sent: wire::ResourceIdentitySchema) -> Result<Arc<Schema>, SchemaError> {
    let attributes = sent.identity_attributes.into_iter().map(|sent| {
        let attribute = Attribute {
            required: sent.required_for_import,
            optional: sent.optional_for_import,
            description: Description { text: sent.description, markdown: false },
            ..Attribute::new(serde_json::from_slice(&sent.r#type)?)
        };
        Ok((sent.name.into(), attribute))
    });
    let block = Block::new(attributes.collect::<Result<_, SchemaError>>()?, BTreeMap::new());
    Ok(Arc::new(Schema { version: sent.version.try_into().unwrap_or(0), block }))
}

fn block(protocol: Protocol, sent: wire::schema::Block) -> Result<Block, SchemaError> {
    let markdown = sent.description_kind() == wire::StringKind::Markdown;
    let blocks = sent.block_types.into_iter().map(|sent| {
        let nested = Nested {
            nesting: nesting(sent.nesting(), &sent.type_name)?,
            block: block(protocol, sent.block.unwrap_or_default())?,
            min_items: sent.min_items.try_into().unwrap_or(0),
            max_items: sent.max_items.try_into().unwrap_or(0),
        };
        Ok((sent.type_name.into(), nested))
    });
    let mut block = Block::new(attributes(protocol, sent.attributes, 0)?, blocks.collect::<Result<_, SchemaError>>()?);
    block.deprecated = sent.deprecated;
    block.deprecation_message = sent.deprecation_message;
    block.description = Description { text: sent.description, markdown };
    Ok(block)
}

fn attributes(protocol: Protocol, sent: Vec<Bytes>, depth: usize) -> Result<BTreeMap<Str, Attribute>, SchemaError> {
    let attribute = |bytes: Bytes| {
        let sent = wire::schema::Attribute::decode(bytes.clone())?;
        let wire::schema::AttributeV6 { nested_type, write_only, deprecation_message } = match protocol {
            Protocol::V5 => {
                let wire::schema::AttributeV5 { write_only, deprecation_message } = Message::decode(bytes)?;
                wire::schema::AttributeV6 { nested_type: None, write_only, deprecation_message }
            }
            Protocol::V6 => Message::decode(bytes)?,
        };
        let shape = match nested_type {
            None => Attribute::new(serde_json::from_slice(&sent.r#type)?),
            Some(_) if depth == MAX_DEPTH => return Err(SchemaError::Nesting(sent.name)),
            Some(nested) => {
                let nesting = nesting(nested.nesting(), &sent.name)?;
                let block = Block::new(attributes(protocol, nested.attributes, depth + 1)?, BTreeMap::new());
                Attribute::nesting(Nested::new(nesting, block))
            }
        };
        let markdown = sent.description_kind() == wire::StringKind::Markdown;
        let wire::schema::Attribute { name, required, optional, computed, sensitive, deprecated, .. } = sent;
        let description = Description { text: sent.description, markdown };
        let flagged = Attribute {
            required,
            optional,
            computed,
            sensitive,
            write_only,
            deprecated,
            deprecation_message,
            description,
            ..shape
        };
        Ok((name.into(), flagged))
    };
    sent.into_iter().map(attribute).collect()
}

fn nesting(sent: NestingMode, name: &str) -> Result<Nesting, SchemaError> {
    Ok(match sent {
        NestingMode::Single => Nesting::Single,
        NestingMode::List => Nesting::List,
        NestingMode::Set => Nesting::Set,
        NestingMode::Map => Nesting::Map,
        NestingMode::Group => Nesting::Group,
        NestingMode::Invalid => return Err(SchemaError::Nesting(name.into())),
    })
}

pub(crate) fn functions(sent: &BTreeMap<String, wire::Function>) -> Result<Functions, SchemaError> {
    sent.iter().map(|(name, function)| Ok((name.as_str().into(), signature(function)?))).collect()
}

fn signature(sent: &wire::Function) -> Result<Arc<Signature>, SchemaError> {
    let parameter = |sent: &wire::function::Parameter| -> Result<_, SchemaError> {
        Ok(Parameter {
            name: sent.name.clone(),
            ty: serde_json::from_slice(&sent.r#type)?,
            allow_null: sent.allow_null_value,
            allow_unknown: sent.allow_unknown_values,
            description: sent.description.clone(),
        })
    };
    Ok(Arc::new(Signature {
        summary: sent.summary.clone(),
        description: sent.description.clone(),
        deprecation: sent.deprecation_message.clone(),
        parameters: sent.parameters.iter().map(parameter).collect::<Result<_, _>>()?,
        variadic: sent.variadic_parameter.as_ref().map(parameter).transpose()?,
        returns: sent.r#return.as_ref().map_or(Ok(Type::Dynamic), |result| serde_json::from_slice(&result.r#type))?,
    }))
}
