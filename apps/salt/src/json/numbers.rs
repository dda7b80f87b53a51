//! Numbers that Python writes and the parser cannot take: `NaN`, the infinities, and integers that
//! msgpack cannot hold. Salt sends those integers as text, and a job id is one.

use std::borrow::Cow;

use super::keys::FLOAT;

/// Puts quotes around each such integer. With `has_spellings`, it spells the others as objects.
pub(super) fn respell(json: &[u8], has_spellings: bool) -> Cow<'_, [u8]> {
    let (mut quoted, mut copied, mut at) = (Vec::new(), 0, 0);
    while let Some(&byte) = json.get(at) {
        let start = at;
        at += 1;
        if byte == b'"' {
            while let Some(found) = json.get(at..).and_then(|it| memchr::memchr2(b'"', b'\\', it)) {
                at += found + 1;
                if json[at - 1] == b'"' {
                    break;
                }
                at += 1;
            }
        } else if has_spellings
            && matches!(byte, b'N' | b'I' | b'-')
            && let Some(word) = [&b"NaN"[..], b"Infinity", b"-Infinity"]
                .into_iter()
                .find(|word| json[start..].starts_with(word))
        {
            quoted.extend(
                [&json[copied..start], b"{\"", FLOAT.as_bytes(), b"\":\"", word, b"\"}"].concat(),
            );
            (at, copied) = (start + word.len(), start + word.len());
        } else if byte == b'-' || byte.is_ascii_digit() {
            let is_of_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
            at += json[at..].iter().take_while(is_of_number).count();
            if is_large(&json[start..at]) {
                quoted.extend([&json[copied..start], b"\"", &json[start..at], b"\""].concat());
                copied = at;
            }
        }
    }
    if copied == 0 {
        return json.into();
    }
    quoted.extend_from_slice(&json[copied..]);
    quoted.into()
}

fn is_large(number: &[u8]) -> bool {
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    let fits = |text: &str| text.parse::<u64>().is_ok() || text.parse::<i64>().is_ok();
    digits.len() > 18
        && digits[0] != b'0'
        && digits.iter().all(u8::is_ascii_digit)
        && !str::from_utf8(number).is_ok_and(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_numbers_past_64_bits_are_quoted() {
        let same = r#"["\"20261225173000123456\\", 18446744073709551615, 1e20261225173000123456, 0.20261225173000123456]"#;
        assert_eq!(respell(same.as_bytes(), true), same.as_bytes());
        assert_eq!(
            respell(br#"{"\\":20261225173000123456,"b":[-9223372036854775809]}"#, true),
            &br#"{"\\":"20261225173000123456","b":["-9223372036854775809"]}"#[..]
        );
    }
}
