//! Links `src/name_services.c` into static programs that use glibc.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=src/name_services.c");
    let is_static = var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|all| all.split(',').any(|it| it == "crt-static"));
    if is_static && var("TARGET").is_ok_and(|target| target.contains("-linux-gnu")) {
        // Nothing calls it, so the linker must be told to keep it.
        cc::Build::new().file("src/name_services.c").link_lib_modifier("+whole-archive").compile("name_services");
    }
}
