//! Text of the usual length as three words, which are hashed and compared with no call and no loop.

type Word = [u8; 16];

/// The first, next and last 16 bytes of a text. They may overlap, and leave none of it out.
pub(crate) struct Words<'a>(pub(crate) [&'a Word; 3]);

impl<'a> Words<'a> {
    /// For text of 16 to 48 bytes. A device has no use for words this wide.
    #[inline]
    pub(crate) fn of(text: &'a [u8]) -> Option<Self> {
        if !cfg!(feature = "alloc") || text.len() > 48 {
            return None;
        }
        let ((first, rest), last) = (text.split_first_chunk()?, text.last_chunk()?);
        Some(Self([first, rest.first_chunk().unwrap_or(last), last]))
    }

    /// The two have the same length.
    #[inline]
    pub(crate) fn copy(from: &[u8], to: &mut [u8]) {
        let Some(Words([first, next, last])) = Words::of(from) else {
            return to.copy_from_slice(from);
        };
        let end = from.len() - size_of::<Word>();
        for (place, word) in [(0, first), (end.min(size_of::<Word>()), next), (end, last)] {
            to[place..][..size_of::<Word>()].copy_from_slice(word);
        }
    }

    #[inline]
    pub(crate) fn are_equal(first: &[u8], second: &[u8]) -> bool {
        if !cfg!(feature = "alloc") {
            return first == second;
        }
        if first.len() != second.len() {
            return false;
        }
        match (Words::of(first), Words::of(&second[..first.len()])) {
            (Some(Words([a, b, c])), Some(Words([x, y, z]))) => c == z && b == y && a == x,
            _ => match first.len() {
                8..16 => have_equal_ends::<8>(first, second),
                4..8 => have_equal_ends::<4>(first, second),
                _ => first == second,
            },
        }
    }
}

#[inline]
fn have_equal_ends<const N: usize>(first: &[u8], second: &[u8]) -> bool {
    first.last_chunk::<N>() == second.last_chunk()
        && first.first_chunk::<N>() == second.first_chunk()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_has_words_and_only_for_16_to_48_bytes() {
        let has_words = [15, 16, 48, 49].map(|len| Words::of(&[0; 49][..len]).is_some());
        assert_eq!(has_words, [false, cfg!(feature = "alloc"), cfg!(feature = "alloc"), false]);
    }

    #[test]
    fn a_copy_has_every_byte() {
        let text: [u8; 60] = core::array::from_fn(|place| place as u8 + 1);
        for len in 0..60 {
            let mut copy = [0; 60];
            Words::copy(&text[..len], &mut copy[..len]);
            assert_eq!(copy[..len], text[..len]);
        }
    }

    #[test]
    fn texts_that_differ_in_any_one_byte_are_not_equal() {
        for len in 0..60 {
            let text = &[b'a'; 60][..len];
            assert!(Words::are_equal(text, text));
            for place in 0..len {
                let mut other = [b'a'; 60];
                other[place] = b'b';
                assert!(!Words::are_equal(text, &other[..len]), "{place} of {len}");
            }
        }
    }
}
