//! Links the command at a fixed address, if the feature `fixed-address` is on.

use std::env::var;

fn main() {
    let is = |name, wanted| var(name).is_ok_and(|values| values.split(',').any(|value| value == wanted));
    let is_glibc = is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu");
    // A static link has a flag of its own, which this one contradicts.
    if cfg!(feature = "fixed-address") && is_glibc && !is("CARGO_CFG_TARGET_FEATURE", "crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
