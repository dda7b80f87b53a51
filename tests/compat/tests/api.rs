//! The public API of each library, against its listing.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

const LIBRARIES: [&str; 4] = ["tagbus-core", "tagbus-std", "tagbus-tokio", "tagbus-salt"];

/// The parts of the command.
const PARTS: [&str; 6] = [
    "tagbus-daemon",
    "tagbus-edge-protocol",
    "tagbus-gateway",
    "tagbus-nats",
    "tagbus-reactor",
    "tagbus-service",
];

/// Their types are promised along with ours. No other crate's may be in a signature.
const PUBLIC_DEPENDENCIES: [&str; 10] = [
    "bytes",
    "defmt",
    "embassy_time",
    "embedded_io",
    "embedded_io_async",
    "futures_core",
    "postcard_schema",
    "serde_core",
    "serde_json",
    "tokio",
];

static LOCK: LazyLock<String> =
    LazyLock::new(|| include_str!("../../../Cargo.lock").replace('-', "_"));

/// Each says in its docs why it cannot grow.
const CLOSED_ENUMS: [&str; 2] =
    ["pub enum tagbus_core::adapter::Drive", "pub enum tagbus_core::RecvError"];

fn cargo(args: &[&str]) -> Vec<u8> {
    let mut cargo = Command::new(env!("CARGO"));
    // A stable rustdoc writes JSON only when it is told to act as a nightly one.
    cargo
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json");
    let output = cargo.args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn items(package: &str) -> Vec<String> {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("api");
    let doc = ["doc", "--locked", "--no-deps", "--all-features", "-p", package];
    cargo(&[&doc[..], &["--target-dir", target.to_str().unwrap()]].concat());
    let json = target.join(format!("doc/{}.json", package.replace('-', "_")));
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true);
    // What those depend on is private. `callers.rs` checks them.
    let api = api.omit_auto_trait_impls(true).build().unwrap();
    // Neither a type's layout is promised, nor the way in which a macro spells `Unpin`.
    let items = api.items().map(ToString::to_string).filter(|it| !it.contains("'__pin"));
    // The listing leaves the colon out of a bound on an associated type.
    let items = items.map(|it| {
        it.replace("<Eventcore", "<Event: core").replace("<Eventtagbus", "<Event: tagbus")
    });
    let is_promised = |word: &&str| !word.starts_with("#[repr(") && !word.starts_with("packed(");
    items
        .map(|item| Vec::from_iter(item.split(' ').filter(is_promised)).join(" "))
        .map(|item| without_private_paths(&item, package))
        .collect()
}

/// Rustdoc names a sealed trait, or another crate's type, by the file that it is in.
fn without_private_paths(item: &str, package: &str) -> String {
    let own = package.replace('-', "_");
    let shorten = |path: &str| match Vec::from_iter(path.split("::"))[..] {
        [first, .., last]
            if first != own && last.starts_with(char::is_uppercase)
                || path.contains("::sealed::") =>
        {
            format!("{first}::{last}")
        }
        _ => path.into(),
    };
    let pieces = item.split_inclusive(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
    pieces.map(shorten).collect()
}

fn features(package: &str) -> Vec<String> {
    let metadata = cargo(&["metadata", "--locked", "--no-deps", "--format-version=1"]);
    let metadata: Value = serde_json::from_slice(&metadata).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages.iter().find(|it| it["name"] == package).unwrap();
    let names = package["features"].as_object().unwrap().keys();
    names.filter(|name| !name.starts_with('_')).map(|name| format!("feature {name}")).collect()
}

/// The crates of others that a signature names.
fn crates_in(item: &str) -> impl Iterator<Item = &str> {
    let words = item.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
    let first = words.filter_map(|word| Some(word.split_once("::")?.0));
    first
        .filter(|name| !name.starts_with("tagbus_") && LOCK.contains(&format!("name = \"{name}\"")))
}

#[test]
fn each_library_has_the_api_that_is_listed() {
    for package in LIBRARIES {
        let items = items(package);
        for item in &items {
            let foreign = crates_in(item).find(|name| !PUBLIC_DEPENDENCIES.contains(name));
            assert_eq!(foreign, None, "{item}");
            let is_closed = item
                .split_once("pub enum ")
                .is_some_and(|(attributes, _)| !attributes.contains("non_exhaustive"));
            assert!(!is_closed || CLOSED_ENUMS.contains(&item.as_str()), "{item} cannot grow");
        }
        tagbus_compat::hold(&format!("{package}.txt"), items.into_iter().chain(features(package)));
    }
}

#[test]
fn the_parts_of_the_command_have_no_api() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../apps");
    for package in PARTS {
        let source = root.join(package.trim_start_matches("tagbus-")).join("src/lib.rs");
        assert!(std::fs::read_to_string(source).unwrap().contains("#![doc(hidden)]"), "{package}");
    }
}
