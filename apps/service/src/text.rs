//! Text that comes from outside.

/// The start of a text from outside, for a log line or a message.
pub fn excerpt(text: &str, len_max: usize) -> &str {
    &text[..text.floor_char_boundary(len_max)]
}
