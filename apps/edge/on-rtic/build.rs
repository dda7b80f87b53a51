//! Puts the board's `memory.x` where the linker looks.

fn main() {
    println!("cargo::rustc-link-search={}/../board", env!("CARGO_MANIFEST_DIR"));
}
