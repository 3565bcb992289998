//! Reads a crate's modules from its source, and resolves the paths that each of them uses.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// The segments of a path. A module's path starts below the crate's root.
pub(crate) type Path = Vec<String>;

/// Bounds the search through re-exports, since glob imports can go in circles.
const MAX_REEXPORTS: usize = 8;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Import {
    pub(crate) from: Path,
    pub(crate) to: Path,
    /// `None` if the module itself is imported.
    pub(crate) item: Option<String>,
}

#[derive(Default)]
pub(crate) struct Crate(BTreeMap<Path, Module>);

#[derive(Default)]
struct Module {
    /// The names of the items that it defines.
    items: BTreeSet<String>,
    /// The names that `use` brings into scope, with their paths.
    aliases: BTreeMap<String, Path>,
    globs: Vec<Path>,
    /// The paths in its code and in its private `use`s.
    used: BTreeSet<Path>,
    reexported: BTreeSet<Path>,
}

impl Crate {
    pub(crate) fn read(root: &std::path::Path) -> Self {
        let mut krate = Self::default();
        krate.add(Path::new(), &parse_file(root), root.parent().expect("a folder"));
        krate
    }

    /// A crate whose modules are all inline.
    pub(crate) fn parse(source: &str) -> Self {
        let mut krate = Self::default();
        krate.add(Path::new(), &syn::parse_file(source).expect("valid Rust").items, "".as_ref());
        krate
    }

    fn add(&mut self, path: Path, items: &[Item], folder: &std::path::Path) {
        let mut module = Module::default();
        for item in items {
            match item {
                Item::Mod(child) if is_test_only(&child.attrs) => {}
                Item::Mod(child) => {
                    let name = child.ident.to_string();
                    let folder = folder.join(&name);
                    let items = child.content.as_ref().map(|(_, items)| items.clone()).unwrap_or_else(|| {
                        let file = folder.with_extension("rs");
                        parse_file(&if file.exists() { file } else { folder.join("mod.rs") })
                    });
                    self.add([path.as_slice(), &[name]].concat(), &items, &folder);
                }
                _ => module.visit_item(item),
            }
        }
        self.0.insert(path, module);
    }

    pub(crate) fn imports(&self) -> BTreeSet<Import> {
        let mut imports = BTreeSet::new();
        for (from, module) in &self.0 {
            let resolve = |path: &Path| self.resolve(from, path, MAX_REEXPORTS);
            // A module that only re-exports an item of its own child does not depend on that child.
            let reexported = module.reexported.iter().filter_map(resolve).filter(|(to, _)| !to.starts_with(from));
            for (to, item) in module.used.iter().filter_map(resolve).chain(reexported) {
                // `use super::*` alone says nothing: the names that are then used do.
                if to != *from && (item.is_some() || !from.starts_with(&to)) {
                    imports.insert(Import { from: from.clone(), to, item });
                }
            }
        }
        imports
    }

    /// The module that defines what `path` means in `module`, and the item's name. `None` if it is not in this crate.
    fn resolve(&self, module: &[String], path: &[String], hops: usize) -> Option<(Path, Option<String>)> {
        let Some((first, rest)) = path.split_first() else { return Some((module.into(), None)) };
        let (scope, child) = (self.0.get(module)?, [module, std::slice::from_ref(first)].concat());
        match first.as_str() {
            "crate" => self.resolve(&[], rest, hops),
            "self" => self.resolve(module, rest, hops),
            "super" => self.resolve(module.split_last()?.1, rest, hops),
            // A function may have the name of a module.
            _ if self.0.contains_key(&child) && !(rest.is_empty() && scope.items.contains(first)) => {
                // A macro may define the item, or it may be re-exported from another crate.
                self.resolve(&child, rest, hops).or_else(|| Some((child, rest.first().cloned())))
            }
            _ if scope.aliases.contains_key(first) => {
                self.resolve(module, &[scope.aliases[first].as_slice(), rest].concat(), hops.checked_sub(1)?)
            }
            _ if scope.items.contains(first) => Some((module.into(), Some(first.clone()))),
            _ => scope.globs.iter().filter(|glob| glob.first() != Some(first)).find_map(|glob| {
                let hops = hops.checked_sub(2)?;
                let (source, item) = self.resolve(module, glob, hops)?;
                item.is_none().then(|| self.resolve(&source, path, hops))?
            }),
        }
    }
}

impl Module {
    fn add_use(&mut self, mut path: Path, tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                return self.add_use(path, &inner.tree, is_reexport);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree, is_reexport));
            }
            UseTree::Name(name) => (Some(&name.ident), None),
            UseTree::Rename(rename) => (Some(&rename.ident), Some(rename.rename.to_string())),
            UseTree::Glob(_) => (None, None),
        };
        path.extend(name.filter(|name| *name != "self").map(ToString::to_string));
        match name {
            Some(_) => self.aliases.extend(alias.or(path.last().cloned()).map(|alias| (alias, path.clone()))),
            None => self.globs.push(path.clone()),
        }
        if is_reexport { &mut self.reexported } else { &mut self.used }.insert(path);
    }

    /// A lowercase name alone is most likely a variable, unless it is called.
    fn add_path(&mut self, path: Path, is_called: bool) {
        if is_called || path.len() > 1 || path.iter().any(|name| name.starts_with(char::is_uppercase)) {
            self.used.insert(path);
        }
    }

    /// syn does not parse the arguments of macros, so this takes every `a::b::c` in them for a path.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Path::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => colons += 1,
                TokenTree::Ident(name) if colons == 2 => {
                    path.push(name.to_string());
                    colons = 0;
                }
                other => {
                    self.add_path(std::mem::take(&mut path), false);
                    colons = 0;
                    match other {
                        TokenTree::Ident(name) => path.push(name.to_string()),
                        TokenTree::Group(group) => self.add_tokens(group.stream()),
                        TokenTree::Punct(_) | TokenTree::Literal(_) => {}
                    }
                }
            }
        }
        self.add_path(path, false);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Impl(it) => (&it.attrs, None),
            Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Use(it) => (&it.attrs, None),
            _ => return,
        };
        if !is_test_only(attributes) {
            self.items.extend(name.map(ToString::to_string));
            self.items.extend(attributes.iter().filter_map(derived_kind));
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_test_only(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Path::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let syn::Expr::Path(function) = &*call.func {
            self.add_path(segments(&function.path), true);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(segments(path), false);
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_tokens(call.tokens.clone());
        visit::visit_macro(self, call);
    }

    /// `pub(in crate::a)` is no import.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn segments(path: &syn::Path) -> Path {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn parse_file(file: &std::path::Path) -> Vec<Item> {
    let source = fs::read_to_string(file).unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()));
    syn::parse_file(&source).unwrap_or_else(|error| panic!("cannot parse {}: {error}", file.display())).items
}

/// The arguments of an attribute of this name.
fn arguments(attribute: &Attribute, name: &str) -> Option<String> {
    attribute.meta.require_list().ok().filter(|list| list.path.is_ident(name)).map(|list| list.tokens.to_string())
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| arguments(attribute, "cfg").as_deref() == Some("test"))
}

/// The struct that `#[kube(kind = "...")]` defines.
fn derived_kind(attribute: &Attribute) -> Option<String> {
    Some(arguments(attribute, "kube")?.split_once("kind = \"")?.1.split_once('"')?.0.into())
}
