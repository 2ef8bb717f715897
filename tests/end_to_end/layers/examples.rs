//! Applies each rule to small crates, to show what the rule catches and what it allows.

use std::fs;

use super::rules::{Rule, apply, folder_violations, import_circles, undocumented_items};

/// Writes a crate from the path and the text of each file, and returns the rule's findings.
fn findings(rule: Rule, files: &[(&str, &str)]) -> Vec<String> {
    let top = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = top.path().join("src").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    apply(rule, top.path(), "src")
}

/// Returns the circles of a crate in which `b.rs` imports `a.rs`, and `a.rs` holds `code`.
fn circles_with(code: &str) -> Vec<String> {
    let files = [
        ("lib.rs", "mod a; mod b;"),
        ("a.rs", code),
        ("b.rs", "use crate::a::A;"),
    ];
    findings(import_circles, &files)
}

/// Returns the violations of a crate whose only import is from one folder to another.
fn violations_of(importer: &str, imported: &str) -> Vec<String> {
    let files = [
        ("lib.rs", &*format!("mod {importer}; mod {imported};")),
        (
            &format!("{importer}/mod.rs"),
            &format!("use crate::{imported}::X;"),
        ),
        (&format!("{imported}/mod.rs"), ""),
    ];
    findings(folder_violations, &files)
}

#[test]
fn every_way_of_naming_a_file_can_close_a_circle() {
    for code in [
        "use crate::b::B;",
        "pub use super::b::B;",
        "use crate::{b::{self as other}};",
        "use super::b::*;",
        "fn f() { use crate::b::B; }",
        "fn f() { crate::b::g(); }",
        "struct A(Vec<super::b::B>);",
        "impl crate::b::Trait for A {}",
        "fn f() { println!(\"{:?}\", [Pair { left: crate::b::B }]); }",
        "macro_rules! m { () => { $crate::b::B } }",
        "#[arg(default_value = crate::b::B)] struct A;",
        "mod inner { use super::super::b::B; }",
        "#[cfg(not(test))] use crate::b::B;",
        "#[cfg(any(test, fuzzing))] use crate::b::B;",
    ] {
        assert_eq!(circles_with(code).len(), 1, "{code}");
    }
}

#[test]
fn test_code_comments_and_lookalikes_close_no_circle() {
    for code in [
        "#[cfg(test)] use crate::b::B;",
        "#[cfg(all(unix, test))] use crate::b::B;",
        "#![cfg(test)] use crate::b::B;",
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "#[cfg(test)] mod tests;",
        "impl A { #[cfg(test)] fn f() -> crate::b::B {} }",
        "struct A { #[cfg(test)] b: crate::b::B }",
        "fn f() { #[cfg(test)] crate::b::g(); }",
        "/// See [`crate::b::B`].\nconst A: &str = \"crate::b::B\";",
        "use other::b::B;",
        "mod b { pub struct B; } use b::B;",
    ] {
        assert_eq!(circles_with(code), [""; 0], "{code}");
    }
}

#[test]
fn a_parent_and_its_child_form_a_circle_only_if_each_imports_the_other() {
    let count = |parent: &str| {
        let files = [
            ("main.rs", "mod parent;"),
            ("parent.rs", &format!("mod child; {parent}")),
            ("parent/child.rs", "use super::Shared;"),
        ];
        findings(import_circles, &files).len()
    };

    assert_eq!(count(""), 0);
    assert_eq!(count("fn f(child: u8) -> u8 { child }"), 0);
    assert_eq!(count("pub use child::Child;"), 1);
    assert_eq!(count("fn f() { child::g() }"), 1);
    assert_eq!(count("fn f() { self::child::g() }"), 1);
}

#[test]
fn each_circle_is_printed_once_with_the_paths_that_make_it() {
    let files = [
        ("lib.rs", "mod a; mod b; #[path = \"other.rs\"] mod c;"),
        ("a.rs", "use crate::b::B;"),
        ("b.rs", "use crate::{a::A, c::C};"),
        ("other.rs", "use super::a::A;"),
    ];

    assert_eq!(
        findings(import_circles, &files),
        [
            "src/a.rs (crate::b::B) -> src/b.rs (crate::a::A) -> src/a.rs",
            "src/a.rs (crate::b::B) -> src/b.rs (crate::c::C) -> src/other.rs (super::a::A) -> \
             src/a.rs",
        ]
    );
}

#[test]
fn a_re_export_is_an_import_of_the_file_that_re_exports() {
    let files = [
        ("lib.rs", "mod a; mod b; pub use b::B;"),
        ("a.rs", "use crate::B;"),
        ("b.rs", "use crate::a::A;"),
    ];

    assert_eq!(
        findings(import_circles, &files),
        ["src/lib.rs (b::B) -> src/b.rs (crate::a::A) -> src/a.rs (crate::B) -> src/lib.rs"]
    );
}

#[test]
fn a_folder_imports_only_those_before_it() {
    assert_eq!(violations_of("runner", "git"), [""; 0]);
    assert_eq!(
        violations_of("git", "runner"),
        ["src/git/mod.rs imports crate::runner::X, but runner comes after git"]
    );
}

#[test]
fn top_level_files_come_after_every_folder() {
    let files = [
        ("lib.rs", "mod admin; mod service; use admin::A;"),
        ("service.rs", "use crate::admin::A;"),
        ("admin/mod.rs", "use crate::{Daemon, service::S};"),
    ];

    assert_eq!(
        findings(folder_violations, &files),
        [
            "src/admin/mod.rs imports crate::Daemon, but src/lib.rs comes after admin",
            "src/admin/mod.rs imports crate::service::S, but src/service.rs comes after admin",
        ]
    );
}

#[test]
fn a_folder_with_no_place_in_the_order_is_refused() {
    assert_eq!(
        violations_of("extras", "domain"),
        ["src/extras/mod.rs: the folder extras has no place in FOLDER_ORDER"]
    );
}

#[test]
fn the_folders_between_the_store_and_the_runner_do_not_import_the_store() {
    assert_eq!(violations_of("runner", "store"), [""; 0]);

    for folder in ["git", "sandbox", "state", "forge", "gateway", "harness"] {
        let expected = format!(
            "src/{folder}/mod.rs imports crate::store::X, but {folder} must not import store"
        );
        assert_eq!(violations_of(folder, "store"), [expected]);
    }
}

#[test]
fn github_and_gitea_do_not_import_each_other_even_through_an_imported_module() {
    let files = [
        ("lib.rs", "mod forge;"),
        ("forge/mod.rs", "mod gitea; mod github; mod rest;"),
        (
            "forge/gitea.rs",
            "use super::{github::api::Api, rest::Page};",
        ),
        ("forge/github/mod.rs", "mod api; use super::rest::Page;"),
        (
            "forge/github/api.rs",
            "use crate::forge; type A = forge::gitea::G;",
        ),
        ("forge/rest.rs", ""),
    ];

    assert_eq!(
        findings(folder_violations, &files),
        [
            "src/forge/gitea.rs imports super::github::api::Api, \
             but forge::gitea must not import forge::github",
            "src/forge/github/api.rs imports forge::gitea::G, \
             but forge::github must not import forge::gitea",
        ]
    );
}

#[test]
fn each_kind_of_public_item_needs_a_doc_comment() {
    for code in [
        "pub fn x() {}",
        "pub(crate) struct x;",
        "pub(super) enum x {}",
        "pub trait x {}",
        "pub type x = u8;",
        "pub const x: u8 = 0;",
        "pub static x: u8 = 0;",
        "impl A { pub async fn x() {} }",
        "impl A { pub(crate) const x: u8 = 0; }",
        "mod inner { pub fn x() {} }",
        "// An ordinary comment.\n#[doc(hidden)] pub fn x() {}",
    ] {
        let found = findings(undocumented_items, &[("lib.rs", code)]);
        assert_eq!(found, ["src/lib.rs: x has no doc comment"], "{code}");
    }
}

#[test]
fn private_documented_and_test_items_pass() {
    for code in [
        "fn x() {}",
        "/// Does nothing.\n#[inline] pub fn x() {}",
        "#[cfg(test)] pub fn x() {}",
        "#[cfg(test)] mod tests { pub fn x() {} }",
        "impl A { #[cfg(test)] pub fn x() {} }",
    ] {
        let found = findings(undocumented_items, &[("lib.rs", code)]);
        assert_eq!(found, [""; 0], "{code}");
    }
}

#[test]
#[should_panic(expected = "there is no crate in src")]
fn a_directory_with_no_crate_does_not_pass() {
    findings(import_circles, &[("other.rs", "")]);
}
