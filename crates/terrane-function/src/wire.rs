//! Reads a `google.protobuf.Struct` without decoding it. A lookup steps over the fields that it does not want.

use serde_json::Value as Json;
use terrane_select::{Node, Shape};

/// As in protobuf's own decoders.
const MAX_DEPTH: usize = 100;

/// A `google.protobuf.Value`. A list or a map is still the bytes of its `ListValue` or `Struct`.
#[derive(Clone, Copy)]
pub(crate) enum Wire<'a> {
    Null,
    Bool(bool),
    Number(f64),
    String(&'a str),
    List(&'a [u8]),
    Map(&'a [u8]),
    Undecodable,
}

enum Payload<'a> {
    Varint(u64),
    Double(f64),
    Bytes(&'a [u8]),
    Other,
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

/// Passes each field of a message to `visit`, with its number. `None` if either finds the message malformed.
fn each_field<'a>(mut message: &'a [u8], mut visit: impl FnMut(u64, Payload<'a>) -> Option<()>) -> Option<()> {
    while !message.is_empty() {
        let key = varint(&mut message)?;
        let payload = match key & 7 {
            0 => Payload::Varint(varint(&mut message)?),
            1 => Payload::Double(f64::from_le_bytes(message.split_off(..8)?.try_into().ok()?)),
            2 => {
                let length = usize::try_from(varint(&mut message)?).ok()?;
                Payload::Bytes(message.split_off(..length)?)
            }
            5 => message.split_off(..4).map(|_| Payload::Other)?,
            _ => return None,
        };
        visit(key >> 3, payload)?;
    }
    Some(())
}

/// Passes on each encoded element of a `ListValue`, or entry of a `Struct`.
fn each_item<'a>(message: &'a [u8], mut visit: impl FnMut(&'a [u8]) -> Option<()>) -> Option<()> {
    each_field(message, |number, payload| match (number, payload) {
        (1, Payload::Bytes(item)) => visit(item),
        _ => Some(()),
    })
}

/// The key and the encoded value of an entry of a `Struct`.
fn entry(message: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut key: &[u8] = &[];
    let mut value: &[u8] = &[];
    each_field(message, |number, payload| {
        match (number, payload) {
            (1, Payload::Bytes(bytes)) => key = bytes,
            (2, Payload::Bytes(bytes)) => value = bytes,
            _ => {}
        }
        Some(())
    })?;
    Some((key, value))
}

impl<'a> Wire<'a> {
    fn decode(message: &'a [u8]) -> Self {
        let mut value = Self::Null;
        let read = each_field(message, |number, payload| {
            value = match (number, payload) {
                (1, Payload::Varint(_)) => Self::Null,
                (2, Payload::Double(number)) => Self::Number(number),
                (3, Payload::Bytes(bytes)) => Self::String(str::from_utf8(bytes).ok()?),
                (4, Payload::Varint(flag)) => Self::Bool(flag != 0),
                (5, Payload::Bytes(bytes)) => Self::Map(bytes),
                (6, Payload::Bytes(bytes)) => Self::List(bytes),
                _ => value,
            };
            Some(())
        });
        read.map_or(Self::Undecodable, |()| value)
    }

    /// Decodes all of it. `None` if it is malformed or nested too deeply, or has a number that JSON lacks.
    pub(crate) fn to_json(self) -> Option<Json> {
        self.to_json_within(MAX_DEPTH)
    }

    fn to_json_within(self, depth: usize) -> Option<Json> {
        let inner = |value| Self::decode(value).to_json_within(depth.checked_sub(1)?);
        Some(match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => flag.into(),
            Self::Number(number) => serde_json::Number::from_f64(number)?.into(),
            Self::String(text) => text.into(),
            Self::List(list) => {
                let mut items = Vec::new();
                each_item(list, |item| inner(item).map(|item| items.push(item)))?;
                items.into()
            }
            Self::Map(map) => {
                let mut fields = serde_json::Map::new();
                each_item(map, |item| {
                    let (key, value) = entry(item)?;
                    fields.insert(str::from_utf8(key).ok()?.to_owned(), inner(value)?);
                    Some(())
                })?;
                fields.into()
            }
            Self::Undecodable => return None,
        })
    }
}

impl<'a> Node<'a> for Wire<'a> {
    fn shape(self) -> Shape<'a> {
        match self {
            Self::Null => Shape::Null,
            Self::Bool(_) => Shape::Bool,
            Self::Number(number) => Shape::Number(number),
            Self::String(text) => Shape::String(text),
            Self::List(_) => Shape::List,
            Self::Map(_) => Shape::Map,
            Self::Undecodable => Shape::Undecodable,
        }
    }

    fn field(self, wanted: &str) -> Option<Self> {
        let Self::Map(map) = self else { return None };
        // Of a repeated key the last counts, so the search cannot stop early.
        let mut found = None;
        let read = each_item(map, |item| {
            let (key, value) = entry(item)?;
            if key == wanted.as_bytes() {
                found = Some(value);
            }
            Some(())
        });
        read.map_or(Some(Self::Undecodable), |()| found.map(Self::decode))
    }

    fn element(self, wanted: usize) -> Option<Self> {
        let Self::List(list) = self else { return None };
        let mut found = None;
        let mut indices = 0..;
        let read = each_item(list, |item| {
            if indices.next() == Some(wanted) {
                found = Some(item);
            }
            Some(())
        });
        read.map_or(Some(Self::Undecodable), |()| found.map(Self::decode))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use prost::Message;
    use prost_types::value::Kind;
    use prost_types::{ListValue, Struct, Value};

    use super::*;

    fn to_proto(json: &Json) -> Value {
        let kind = match json {
            Json::Null => Kind::NullValue(0),
            Json::Bool(flag) => Kind::BoolValue(*flag),
            Json::Number(number) => Kind::NumberValue(number.as_f64().unwrap()),
            Json::String(text) => Kind::StringValue(text.clone()),
            Json::Array(items) => Kind::ListValue(ListValue { values: items.iter().map(to_proto).collect() }),
            Json::Object(map) => {
                Kind::StructValue(Struct { fields: map.iter().map(|(key, it)| (key.clone(), to_proto(it))).collect() })
            }
        };
        Value { kind: Some(kind) }
    }

    fn documents() -> impl Strategy<Value = Json> {
        let leaf = prop_oneof![
            Just(Json::Null),
            any::<bool>().prop_map(Json::from),
            (-1e9..1e9).prop_map(Json::from),
            "[aé]{0,90}".prop_map(Json::from),
        ];
        leaf.prop_recursive(4, 40, 5, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Json::from),
                prop::collection::btree_map("[ab]{0,2}", inner, 0..5).prop_map(Json::from_iter),
            ]
        })
    }

    fn assert_alike(wire: Option<Wire<'_>>, json: Option<&Json>) {
        assert!(wire.map(Node::shape) == json.map(Node::shape), "{json:?}");
        if let Some((wire, json)) = wire.zip(json) {
            for key in ["", "a", "b", "aa", "ab", "ba", "bb"] {
                assert_alike(wire.field(key), json.field(key));
            }
            for index in 0..6 {
                assert_alike(wire.element(index), json.element(index));
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn reads_what_prost_wrote(json in documents()) {
            let bytes = to_proto(&json).encode_to_vec();
            assert_alike(Some(Wire::decode(&bytes)), Some(&json));
            prop_assert_eq!(Wire::decode(&bytes).to_json(), Some(json));
        }

        #[test]
        fn a_value_that_was_cut_short_is_undecodable(json in documents(), cut: prop::sample::Index) {
            let bytes = to_proto(&json).encode_to_vec();
            prop_assert!(Wire::decode(&bytes[..=cut.index(bytes.len() - 1)]).to_json().is_none());
        }
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth| to_proto(&(0..depth).fold(Json::Null, |inner, _| vec![inner].into())).encode_to_vec();

        assert!(Wire::decode(&nested(MAX_DEPTH)).to_json().is_some());
        assert!(Wire::decode(&nested(MAX_DEPTH + 1)).to_json().is_none());
    }

    #[test]
    fn a_damaged_map_is_not_taken_for_one_without_the_key() {
        assert!(matches!(Wire::Map(&[0x0a, 0x7f, 0]).field("a"), Some(Wire::Undecodable)));
    }
}
