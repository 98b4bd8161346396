use terrane_hcl::syntax::is_identifier;
use terrane_spec::names::{id_of, of_id, show_ids};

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
fn text_shows_ids_in_the_place_of_addresses() {
    let name = of_id("v1:Service:shop:web");

    assert_eq!(
        show_ids(&format!("# kubernetes_object.{name} will be created")),
        "# v1:Service:shop:web will be created"
    );
    assert_eq!(show_ids(&format!("\x1b[1mkubernetes_object.{name}.id")), "\x1b[1mv1:Service:shop:web.id");
    assert_eq!(show_ids(&format!("resource \"x\" \"{name}\" {{")), "resource \"x\" \"v1:Service:shop:web\" {");
}
