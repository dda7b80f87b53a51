//! Subjects, filters and headers on NATS.

use tagbus_core::Pattern;
use tagbus_nats::wire::{Head, filters, subject_of, tag_of};

/// The first line is a tag, and each later one is both a glob and a header.
pub fn nats(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (tag, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let subject = subject_of("s", tag);
    assert_eq!(tag_of("s", &subject).as_deref(), Some(tag));
    assert!(subject.bytes().all(|byte| byte.is_ascii_graphic() && !b"*>".contains(&byte)));
    assert!(!subject.split('.').any(str::is_empty));
    let foreign = format!("tagbus.v1.s.{tag}");
    assert!(tag_of("s", &foreign).is_none_or(|tag| subject_of("s", &tag) == foreign));

    let globs = Vec::from_iter(rest.lines().take(16).map(String::from));
    let is_wanted = globs.iter().any(|glob| Pattern::glob(glob).matches(tag));
    for may_be_several in [true, false] {
        let takers =
            filters("s", &globs, may_be_several).iter().filter(|it| takes(it, &subject)).count();
        assert!(takers == 1 || takers == 0 && !is_wanted);
    }

    if let Some(head) = Head::read(rest.lines().filter_map(|line| line.split_once(": "))) {
        head.ends_with(input.len());
        let written = Vec::from_iter(head.write());
        assert_eq!(Head::read(written.iter().map(|(name, value)| (*name, &**value))), Some(head));
    }
}

fn takes(filter: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    let fits = |wanted| tokens.next().is_some_and(|it| ["*", ">", it].contains(&wanted));
    filter.split('.').all(fits) && (filter.ends_with('>') || tokens.next().is_none())
}
