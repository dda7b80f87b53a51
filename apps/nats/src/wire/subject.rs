//! Tags as subjects: one token for each segment.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

/// What the subject of every event starts with, before its site.
pub const ROOT: &str = "tagbus.v1";

/// The longest name of a site.
pub const SITE_LEN_MAX: usize = 64;

/// Whether a site can have this name, which goes into subjects and the names of streams and files.
pub fn is_site(name: &str) -> bool {
    (1..=SITE_LEN_MAX).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// A server closes the connection at a line of 4,096 bytes, which has other things in it too. Any
/// tag of 1,024 bytes fits.
pub const SUBJECT_LEN_MAX: usize = 3500;

/// As is every byte that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'.').add(b'*').add(b'>').add(b'%');

/// NATS has no empty tokens.
const EMPTY: &str = "%";

/// The subject under which `site` exports `tag`. It may be [too long](SUBJECT_LEN_MAX).
pub fn subject_of(site: &str, tag: &str) -> String {
    let mut subject = String::with_capacity(ROOT.len() + site.len() + tag.len() + 16);
    subject.extend([ROOT, ".", site]);
    for segment in tag.split('/') {
        subject.push('.');
        write_token(segment, &mut subject);
    }
    subject
}

pub(super) fn write_token(segment: &str, out: &mut String) {
    match segment {
        "" => out.push_str(EMPTY),
        _ => out.extend(utf8_percent_encode(segment, ESCAPED)),
    }
}

/// The tag for which [`subject_of`] gives `subject`, if there is one.
pub fn tag_of(site: &str, subject: &str) -> Option<String> {
    let tokens = [ROOT, ".", site, "."].into_iter().try_fold(subject, str::strip_prefix)?;
    let mut tag = String::with_capacity(tokens.len());
    for (place, token) in tokens.split('.').enumerate() {
        if place > 0 {
            tag.push('/');
        }
        if token != EMPTY {
            tag.push_str(&percent_decode_str(token).decode_utf8().ok()?);
        }
    }
    // Each tag has one spelling, so that no other gets past a permission on it.
    (subject_of(site, &tag) == subject).then_some(tag)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_have_these_subjects() {
        for (tag, tokens) in [
            ("salt/job/7/ret/web-1", "salt.job.7.ret.web-1"),
            ("salt/minion/db.example.com/start", "salt.minion.db%2Eexample%2Ecom.start"),
            ("a b/*/>/100%", "a%20b.%2A.%3E.100%25"),
            ("/a//b/", "%.a.%.b.%"),
            ("%", "%25"),
            ("caf\u{e9}/\r\n\t\0\x7f", "caf%C3%A9.%0D%0A%09%00%7F"),
        ] {
            let subject = format!("tagbus.v1.east.{tokens}");
            assert_eq!(subject_of("east", tag), subject);
            assert_eq!(tag_of("east", &subject).unwrap(), tag);
        }
    }

    #[test]
    fn no_other_spelling_is_read() {
        for tokens in ["%61", "a%2eb", "a%2Fb", "a..b", "", "%FF", "%2", "\u{e9}", "*", "%%"] {
            assert_eq!(tag_of("east", &format!("tagbus.v1.east.{tokens}")), None, "{tokens}");
        }
        assert_eq!(tag_of("east", "tagbus.v1.eastern.a"), None);
    }

    #[test]
    fn any_tag_of_1024_bytes_fits() {
        let site = "s".repeat(SITE_LEN_MAX);
        assert!(subject_of(&site, &".".repeat(1024)).len() <= SUBJECT_LEN_MAX);
    }
}
