//! Cutting text to a length.

/// As much of the start of `text` as fits in `len_max` bytes.
pub(crate) fn head_of(text: &str, len_max: usize) -> &str {
    // `str::floor_char_boundary` would need Rust 1.91.
    (0..=len_max.min(text.len())).rev().find_map(|len| text.get(..len)).unwrap_or_default()
}
