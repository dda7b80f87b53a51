//! Text that comes from outside.

/// The start of a text from outside, for a log line or a reason.
pub(crate) fn excerpt(text: &str) -> &str {
    tagbus_service::excerpt(text, 500)
}

/// Whether a character can be part of a word in any script, with its accents. Nothing outside
/// ASCII means anything to a glob or a shell, unless it is a space.
pub(crate) fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || !(character.is_ascii() || character.is_whitespace() || character.is_control())
}
