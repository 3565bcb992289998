//! No two modules of a crate in this workspace import each other, directly or through other modules.
//!
//! Libraries and binaries are checked, without their `#[cfg(test)]` code. Every path counts as an import, in a `use` or
//! not, and re-exports are followed to the module that defines the item. Method calls are not seen.

mod graph;
mod modules;

use std::path::PathBuf;
use std::process::Command;

use graph::{Scope, cycles};
use modules::Crate;
use serde_json::Value;

/// The name and root file of every library and binary of the workspace around the current directory.
fn targets() -> Vec<(String, PathBuf)> {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(arguments).output().expect("cargo runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).expect("JSON");
    let list = |value: &Value| value.as_array().cloned().expect("a list");
    let text = |value: &Value| value.as_str().expect("a string").to_owned();
    (list(&metadata["packages"]).iter().flat_map(|package| list(&package["targets"])))
        .filter(|target| target["kind"][0] == "lib" || target["kind"][0] == "bin")
        .map(|target| (text(&target["name"]), text(&target["src_path"]).into()))
        .collect()
}

fn assert_no_cycles(scope: Scope) {
    let targets = targets();
    assert!(targets.iter().any(|(name, _)| name == "operator_core"), "the workspace was not found: {targets:?}");
    let mut found = Vec::new();
    for (name, root) in targets {
        found.extend(cycles(&Crate::read(&root).imports(), scope).iter().map(|cycle| format!("{name}: {cycle}")));
    }
    assert!(found.is_empty(), "move what both sides need into a module of its own:\n\n{}", found.join("\n"));
}

#[test]
fn sibling_modules_do_not_import_each_other() {
    assert_no_cycles(Scope::Siblings);
}

#[test]
fn no_module_imports_from_a_parent_that_uses_it() {
    assert_no_cycles(Scope::Parents);
}

/// The first line of each cycle's description.
fn cycles_in(source: &str, scope: Scope) -> Vec<String> {
    cycles(&Crate::parse(source).imports(), scope).iter().filter_map(|it| it.lines().next()).map(Into::into).collect()
}

#[test]
fn a_cycle_is_found_however_the_import_is_written() {
    for import in [
        "use crate::a::A;",
        "use super::{a::{self as other}};",
        "use crate::Exported;",
        "use crate::a::*;",
        "use super::*; fn f(_: Exported) {}",
        "pub use crate::a::A;",
        "fn f() { crate::a::A::new(); }",
        "fn f() { println!(\"{}\", crate::a::A); }",
        "mod inner { use super::super::a::A; }",
    ] {
        let source =
            format!("pub use a::A as Exported; mod a {{ use crate::b::B; struct A; }} mod b {{ struct B; {import} }}");
        assert_eq!(cycles_in(&source, Scope::Siblings), ["a -> b -> a"], "{import}");
    }
}

#[test]
fn a_long_cycle_is_found_at_any_depth() {
    let source = "mod top { mod a { use super::b; } mod b { use super::c; } mod c { use crate::top::a; } }";
    assert_eq!(cycles_in(source, Scope::Siblings), ["top::a -> top::b -> top::c -> top::a"]);
}

#[test]
fn test_code_may_import_anything() {
    let source =
        "mod a { use crate::b; } mod b { #[cfg(test)] mod tests { use crate::a; } #[cfg(test)] use crate::a; }";
    assert!(cycles_in(source, Scope::Siblings).is_empty());
}

#[test]
fn a_parent_may_re_export_a_child_that_imports_from_it_but_not_use_it() {
    let source = |parent| format!("mod p {{ struct P; {parent} mod c {{ use super::P; fn f() {{}} }} }}");
    assert!(cycles_in(&source("pub use c::f;"), Scope::Parents).is_empty());
    assert_eq!(cycles_in(&source("fn g() { c::f() }"), Scope::Parents), ["p -> p::c -> p"]);
    assert_eq!(cycles_in(&source("pub use c::f; fn g() { f() }"), Scope::Parents), ["p -> p::c -> p"]);
}
