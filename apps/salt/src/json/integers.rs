//! Integers that msgpack cannot hold. Salt sends those as text, and a job id is one.

use std::borrow::Cow;

/// Puts quotes around each such integer, since the parser would round it to a float.
pub(super) fn quote_large(json: &[u8]) -> Cow<'_, [u8]> {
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
        assert_eq!(quote_large(same.as_bytes()), same.as_bytes());
        assert_eq!(
            quote_large(br#"{"\\":20261225173000123456,"b":[-9223372036854775809]}"#),
            &br#"{"\\":"20261225173000123456","b":["-9223372036854775809"]}"#[..]
        );
    }
}
