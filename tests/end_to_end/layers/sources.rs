//! Parses a crate, to learn what each file imports and which public items have no doc comment.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{
    Attribute, Expr, Ident, ImplItem, Item, Lit, Meta, Token, UseTree, Visibility,
    parse::{ParseStream, Parser},
    punctuated::Punctuated,
    visit::{self, Visit},
};

/// A path such as `domain::job::Job`, split at each `::`.
type Segments = Vec<String>;

/// One file of a crate, without its test code.
pub struct SourceFile {
    /// The file's path from the top of the repository.
    pub name: String,
    /// The file's module, from the root of the crate. It is empty for `lib.rs` and `main.rs`.
    pub module: Segments,
    /// The other files that this file imports, by their index in the crate's list of files.
    /// Each comes with the first path that names it, as the source spells that path.
    pub imports: BTreeMap<usize, String>,
    /// The names of the public items that have no doc comment.
    pub undocumented: Vec<String>,
}

/// Parses the crate whose `lib.rs` or `main.rs` is at `root_file`, within the repository at `top`.
///
/// A path imports the file of its longest prefix that is a module, so re-exports are not followed.
/// `mod x;` imports nothing. Code under `#[cfg(test)]` is left out.
pub fn parse_crate(top: &Path, root_file: &Path) -> Vec<SourceFile> {
    let mut reader = CrateReader {
        top,
        files: Vec::new(),
        modules: BTreeMap::new(),
        scope: Scope::default(),
    };
    reader.read_file(&top.join(root_file), Vec::new());

    let mut files = reader.files;
    for (name, module) in &reader.modules {
        for path in &module.paths {
            let Some(target) = resolve(&reader.modules, name, path) else {
                continue;
            };
            let imported = reader.modules[&target].file;
            if imported != module.file {
                let imports = &mut files[module.file].imports;
                imports.entry(imported).or_insert_with(|| path.join("::"));
            }
        }
    }
    files
}

/// A module, whether it is a file or is written inline.
#[derive(Default)]
struct Module {
    /// The index of the file that holds the module's code.
    file: usize,
    /// Every path that the module's code uses.
    paths: Vec<Segments>,
    /// The path behind each name that a `use` brings in.
    aliases: BTreeMap<String, Segments>,
}

/// Returns the last module on `path`, as the module `from` sees it, unless the path does not start
/// at a module of this crate.
fn resolve(
    modules: &BTreeMap<Segments, Module>,
    from: &Segments,
    path: &[String],
) -> Option<Segments> {
    // After `use crate::forge;`, the path `forge::github::Client` names a module too.
    let path = match modules[from].aliases.get(&path[0]) {
        Some(alias) if alias[0] != path[0] => [alias, &path[1..]].concat(),
        _ => path.to_vec(),
    };

    let mut reached = None;
    for segment in path {
        let mut next = reached.as_ref().unwrap_or(from).clone();
        match segment.as_str() {
            "crate" => next.clear(),
            "super" => next.truncate(next.len().saturating_sub(1)),
            "self" => {}
            _ => next.push(segment),
        }
        if !modules.contains_key(&next) {
            break;
        }
        reached = Some(next);
    }
    reached
}

/// Walks a crate from its root file, through each `mod`.
struct CrateReader<'a> {
    top: &'a Path,
    files: Vec<SourceFile>,
    modules: BTreeMap<Segments, Module>,
    scope: Scope,
}

/// Where the walk is.
#[derive(Clone, Default)]
struct Scope {
    file: usize,
    module: Segments,
    /// The directory that holds the files of the module's children.
    children: PathBuf,
}

impl CrateReader<'_> {
    fn read_file(&mut self, path: &Path, module: Segments) {
        let name = path.strip_prefix(self.top).unwrap().display().to_string();
        let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{name}: {error}"));
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{name}: {error}"));
        if syntax.attrs.iter().any(marks_test_code) {
            return;
        }

        let children = if module.is_empty() || path.ends_with("mod.rs") {
            path.parent().unwrap().to_owned()
        } else {
            path.with_extension("")
        };
        let scope = Scope {
            file: self.files.len(),
            module: module.clone(),
            children,
        };
        self.files.push(SourceFile {
            name,
            module,
            imports: BTreeMap::new(),
            undocumented: Vec::new(),
        });
        self.read_module(scope, &syntax.items);
    }

    fn read_module(&mut self, scope: Scope, items: &[Item]) {
        let outer = std::mem::replace(&mut self.scope, scope);
        self.module().file = self.scope.file;
        for item in items {
            self.visit_item(item);
        }
        self.scope = outer;
    }

    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.scope.module.clone()).or_default()
    }

    /// Returns the file that `mod name;` stands for.
    fn file_of(&self, declaration: &syn::ItemMod) -> PathBuf {
        if let Some(relative) = text_of(&declaration.attrs, "path") {
            let declaring = self.top.join(&self.files[self.scope.file].name);
            return declaring.with_file_name(relative);
        }

        let folder = self.scope.children.join(declaration.ident.to_string());
        let file = folder.with_extension("rs");
        if file.exists() {
            file
        } else {
            folder.join("mod.rs")
        }
    }

    fn note_use(&mut self, mut path: Segments, tree: &UseTree) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.note_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.note_use(path.clone(), tree);
                }
                return;
            }
            UseTree::Glob(_) => return self.module().paths.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }

        let alias = alias.unwrap_or_else(|| path[path.len() - 1].clone());
        self.module().aliases.insert(alias, path.clone());
        self.module().paths.push(path);
    }

    fn note_inline_path(&mut self, path: Segments) {
        // A name by itself is a variable or an item, even if a module has the same name.
        if path.len() > 1 {
            self.module().paths.push(path);
        }
    }

    /// Finds the paths in the arguments of a macro or an attribute, which `syn` does not parse.
    fn note_paths_in(&mut self, tokens: TokenStream) {
        let mut path = Vec::new();
        let mut colons = 0;
        for token in tokens {
            match token {
                TokenTree::Punct(mark)
                    if mark.as_char() == ':'
                        && (colons == 1 || mark.spacing() == Spacing::Joint) =>
                {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(name) if colons == 2 => path.push(name.to_string()),
                other => {
                    self.note_inline_path(std::mem::take(&mut path));
                    match other {
                        TokenTree::Ident(name) => path.push(name.to_string()),
                        TokenTree::Group(group) => self.note_paths_in(group.stream()),
                        TokenTree::Punct(_) | TokenTree::Literal(_) => {}
                    }
                }
            }
            colons = 0;
        }
        self.note_inline_path(path);
    }

    fn require_doc(&mut self, attributes: &[Attribute], visibility: &Visibility, name: &Ident) {
        let is_public = !matches!(visibility, Visibility::Inherited);
        let has_doc = attributes.iter().any(|attribute| {
            attribute.path().is_ident("doc") && matches!(attribute.meta, Meta::NameValue(_))
        });
        if is_public && !has_doc {
            let file = &mut self.files[self.scope.file];
            file.undocumented.push(name.to_string());
        }
    }
}

/// Writes methods of `Visit` that walk a node as usual, unless the node is test code.
macro_rules! skip_test_code {
    ($($method:ident: $node:ty),+ $(,)?) => {$(
        fn $method(&mut self, node: &'ast $node) {
            if !is_test_code(node) {
                visit::$method(self, node);
            }
        }
    )+};
}

impl<'ast> Visit<'ast> for CrateReader<'_> {
    skip_test_code! {
        visit_arm: syn::Arm,
        visit_field: syn::Field,
        visit_field_value: syn::FieldValue,
        visit_stmt: syn::Stmt,
        visit_trait_item: syn::TraitItem,
        visit_variant: syn::Variant,
    }

    fn visit_item(&mut self, item: &'ast Item) {
        if is_test_code(item) {
            return;
        }
        match item {
            Item::Const(item) => self.require_doc(&item.attrs, &item.vis, &item.ident),
            Item::Enum(item) => self.require_doc(&item.attrs, &item.vis, &item.ident),
            Item::Fn(item) => self.require_doc(&item.attrs, &item.vis, &item.sig.ident),
            Item::Static(item) => self.require_doc(&item.attrs, &item.vis, &item.ident),
            Item::Struct(item) => self.require_doc(&item.attrs, &item.vis, &item.ident),
            Item::Trait(item) => self.require_doc(&item.attrs, &item.vis, &item.ident),
            Item::Type(item) => self.require_doc(&item.attrs, &item.vis, &item.ident),
            Item::Union(item) => self.require_doc(&item.attrs, &item.vis, &item.ident),
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_impl_item(&mut self, item: &'ast ImplItem) {
        if is_test_code(item) {
            return;
        }
        match item {
            ImplItem::Const(item) => self.require_doc(&item.attrs, &item.vis, &item.ident),
            ImplItem::Fn(item) => self.require_doc(&item.attrs, &item.vis, &item.sig.ident),
            _ => {}
        }
        visit::visit_impl_item(self, item);
    }

    fn visit_item_mod(&mut self, declaration: &'ast syn::ItemMod) {
        let mut scope = self.scope.clone();
        scope.module.push(declaration.ident.to_string());
        scope.children.push(declaration.ident.to_string());

        match &declaration.content {
            Some((_, items)) => self.read_module(scope, items),
            None => self.read_file(&self.file_of(declaration), scope.module),
        }
    }

    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.note_use(Vec::new(), &item.tree);
        }
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        if path.leading_colon.is_none() {
            let names = path.segments.iter().map(|each| each.ident.to_string());
            self.note_inline_path(names.collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        self.visit_path(&call.path);
        self.note_paths_in(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, attribute: &'ast syn::MetaList) {
        self.note_paths_in(attribute.tokens.clone());
    }

    /// The path in `pub(in crate::runner)` imports nothing.
    fn visit_visibility(&mut self, _: &'ast Visibility) {}
}

/// Returns whether one of the attributes in front of `node` keeps it out of an ordinary build.
fn is_test_code(node: &impl ToTokens) -> bool {
    let leading_attributes = |input: ParseStream| {
        let attributes = Attribute::parse_outer(input)?;
        input.parse::<TokenStream>()?;
        Ok(attributes)
    };
    let attributes = leading_attributes.parse2(node.to_token_stream()).unwrap();
    attributes.iter().any(marks_test_code)
}

fn marks_test_code(attribute: &Attribute) -> bool {
    if attribute.path().is_ident("cfg") {
        holds_only_in_tests(&attribute.parse_args().unwrap())
    } else {
        attribute.path().is_ident("test")
    }
}

/// Returns true for the conditions `test` and `all(test, …)`, but not for `any(test, …)`.
fn holds_only_in_tests(condition: &Meta) -> bool {
    match condition {
        Meta::List(list) if list.path.is_ident("all") => {
            let parts = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
            parts.unwrap().iter().any(holds_only_in_tests)
        }
        _ => condition.path().is_ident("test"),
    }
}

/// Returns the text of the attribute `#[name = "text"]`.
fn text_of(attributes: &[Attribute], name: &str) -> Option<String> {
    let attribute = attributes.iter().find(|each| each.path().is_ident(name))?;
    let Expr::Lit(value) = &attribute.meta.require_name_value().ok()?.value else {
        return None;
    };
    match &value.lit {
        Lit::Str(text) => Some(text.value()),
        _ => None,
    }
}
