use terrane_hcl::syntax::is_identifier;
use terrane_spec::names::{id_of, message_with_ids, of_id};

#[test]
fn each_id_has_a_name_that_gives_it_back() {
    for id in [
        "apps/v1:Deployment:shop:web-1",
        "a::b",
        "a--b",
        "a:-b",
        "rbac.authorization.k8s.io/v1:ClusterRole:system:é",
        "-2d:",
    ] {
        assert!(is_identifier(&of_id(id)), "{id}");
        assert_eq!(id_of(&of_id(id)).as_deref(), Some(id));
    }
    assert_eq!([id_of("web"), id_of("_kusion_a-"), id_of("_kusion_-zz")], [None, None, None]);
}

#[test]
fn a_message_shows_ids_in_the_place_of_whole_names() {
    let name = of_id("v1:Service:shop:web");

    assert_eq!(message_with_ids(&format!("kubernetes_object.{name}.id is gone")), "v1:Service:shop:web.id is gone");
    assert_eq!(message_with_ids(&format!("no block \"{name}\"")), "no block \"v1:Service:shop:web\"");
    assert_eq!(message_with_ids("no bucket acme_kusion_state"), "no bucket acme_kusion_state");
}
