use tagbus_core::raw::{Deferred, Heap, Received, Router, SubscriptionKey};
use tagbus_core::{Instant, Limits, Pattern, Queue, Quota};

/// Patterns against a naive matcher, and the index against a scan.
///
/// A line that starts with `t` is a tag to publish, and one with `d` drops a subscription. Any
/// other is a pattern, of the kind that its first byte picks.
pub fn patterns(script: &[u8]) {
    let script = String::from_utf8_lossy(script);
    let limits = Limits::SMALL
        .subscriptions(64)
        .queue_entries(64)
        .patterns(64)
        .pattern_bytes(1 << 16)
        .unanchored_patterns(64);
    let mut router = Router::<&str, Heap>::with_limits(limits).unwrap();
    let scope = router.open_scope(None, "fuzz".into(), Quota::UNLIMITED, Instant::NEVER).unwrap();
    let mut readers = Vec::<(SubscriptionKey, u8, &str)>::new();
    for (first, text) in script
        .split('\n')
        .filter_map(|line| line.split_at_checked(1))
        .filter(|line| line.1.len() <= 200)
    {
        match first.as_bytes()[0] {
            b'd' if !readers.is_empty() => {
                let (key, ..) = readers.swap_remove(text.len() % readers.len());
                router.cancel(key).unwrap();
            }
            b't' => {
                router.publish(text, &mut Deferred::new()).unwrap();
                while router.step(&mut Deferred::new()) {}
                for &(key, kind, pattern) in &readers {
                    let is_delivered = matches!(router.recv(key), Received::Event(_));
                    assert_eq!(
                        is_delivered,
                        build(kind, pattern).matches(text),
                        "{kind} {pattern:?} on {text:?}"
                    );
                    assert!(
                        naive(kind, pattern, text).is_none_or(|expected| expected == is_delivered),
                        "{kind} {pattern:?} on {text:?}"
                    );
                }
                router.audit();
            }
            kind if readers.len() < 64 => {
                let key = router.subscribe(
                    scope,
                    build(kind % 8, text),
                    None,
                    Queue::new(1),
                    Instant::NEVER,
                );
                readers.push((key.unwrap(), kind % 8, text));
            }
            _ => {}
        }
    }
}

fn build(kind: u8, text: &str) -> Pattern<'_> {
    match kind {
        0 => Pattern::exact(text),
        1 => Pattern::prefix(text),
        2 => Pattern::suffix(text),
        3 => Pattern::contains(text),
        4 if let Ok(topic) = Pattern::topic(text) => topic,
        _ => Pattern::glob(text),
    }
}

/// `None` for a glob with a set in it: Python is the oracle for those.
fn naive(kind: u8, pattern: &str, tag: &str) -> Option<bool> {
    Some(match kind {
        0 => tag == pattern,
        1 => tag.starts_with(pattern),
        2 => tag.ends_with(pattern),
        3 => tag.contains(pattern),
        4 if Pattern::topic(pattern).is_ok() => topic_matches(pattern, tag),
        _ if pattern.contains('[') && pattern.contains(']') => return None,
        _ => {
            // Whether the glob so far can match each prefix of the tag.
            let tag: Vec<_> = tag.chars().collect();
            let mut reached: Vec<_> = (0..=tag.len()).map(|len| len == 0).collect();
            for symbol in pattern.chars() {
                let first = reached.iter().position(|&is_reached| is_reached);
                let step = |len: usize| match symbol {
                    '*' => first.is_some_and(|first| first <= len),
                    _ => len > 0 && reached[len - 1] && (symbol == '?' || symbol == tag[len - 1]),
                };
                reached = (0..=tag.len()).map(step).collect();
            }
            reached[tag.len()]
        }
    })
}

fn topic_matches(topic: &str, tag: &str) -> bool {
    let [mut wanted, mut levels] = [topic, tag].map(|text| Vec::from_iter(text.split('/')));
    if wanted.pop_if(|last| *last == "#").is_some() {
        levels.truncate(wanted.len());
    }
    wanted.len() == levels.len()
        && wanted.iter().zip(levels).all(|(&wanted, level)| wanted == "+" || wanted == level)
        && !(topic.starts_with(['+', '#']) && tag.starts_with('$'))
}
