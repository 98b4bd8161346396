//! Terraform's type system: types, values, marks, conversion, msgpack and JSON.
