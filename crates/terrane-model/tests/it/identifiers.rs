//! What messages call a stored object.

use terrane_model::value::Step;
use terrane_model::{Attributes, Identifier, StoredObject};

#[test]
fn a_stored_object_is_never_called_by_a_secret() {
    let provider = r#"provider["registry.opentofu.org/hashicorp/null"]"#.parse().unwrap();
    let mut object = StoredObject::new(provider, 0, Attributes::Json(r#"{"id": "i-1", "name": "web"}"#.into()));

    for (key, value) in [("id", "i-1"), ("name", "web")] {
        assert_eq!(Identifier::of_stored(&object), Some(Identifier { key, value: value.into() }));
        object.sensitive_paths.push([Step::Attribute(key.into())].into_iter().collect());
    }

    assert_eq!(Identifier::of_stored(&object), None);
}
