use std::time::{Duration, SystemTime};

use tagbus_core::{Limits, Pattern, PatternBuf, Regex};
use tagbus_reactor::Times;
use tagbus_salt::internal::BatchSize;
use tagbus_service::units;
use tagbus_std::simulated::Bus;

/// The short texts that users type into flags and configs. The first byte picks the kind.
pub fn phrases(input: &[u8]) {
    let Some((kind, Ok(text))) = input.split_first().map(|it| (it.0, str::from_utf8(it.1))) else {
        return;
    };
    let (phrase, tag) = text.split_once('\n').unwrap_or((text, ""));
    match kind % 4 {
        0 => pattern(phrase, tag),
        1 => regex(phrase, tag),
        2 => cron(phrase),
        _ => amount(phrase),
    }
}

/// A pattern reads back as it prints.
fn pattern(phrase: &str, tag: &str) {
    let Ok(pattern) = phrase.parse::<PatternBuf>() else { return };
    assert_eq!(pattern.to_string().parse().as_ref(), Ok(&pattern));
    assert!(pattern.as_pattern().captures(tag).all(|part| tag.contains(part)));
}

/// The index files a regex under its literal parts, and must still find every tag that it matches.
fn regex(phrase: &str, tag: &str) {
    assert!(Pattern::glob(&Pattern::escape(phrase).to_string()).matches(phrase));
    let Ok(regex) = Regex::new(phrase) else { return };
    let bus = Bus::new(Limits::SMALL.pattern_bytes(1 << 14).tag_len(4096));
    let Ok(mut wait) = bus.wait(Pattern::regex(&regex), None) else { return };
    bus.publish(tagbus_core::Event::new(tag, ())).unwrap();
    assert_eq!(wait.try_take().unwrap().is_some(), regex.is_match(tag), "{phrase:?} on {tag:?}");
}

/// A cron line that is accepted has times, and they only move on.
fn cron(phrase: &str) {
    let Ok(times) = Times::parse(phrase, Some("Europe/Berlin")) else { return };
    // The night on which Berlin's clocks go back.
    let start = SystemTime::UNIX_EPOCH + Duration::from_secs(1_792_888_200);
    let runs = std::iter::successors(Some(start), |&last| times.after(last));
    assert!(runs.take(3).is_sorted_by(|earlier, later| earlier < later), "{phrase:?}");
}

/// Letter case and padding change no amount.
fn amount(phrase: &str) {
    let sloppy = format!(" {}\t", phrase.to_ascii_uppercase());
    assert_eq!(units::duration(phrase), units::duration(&sloppy));
    assert_eq!(units::size(phrase), units::size(&sloppy));
    assert_eq!(phrase.parse::<BatchSize>(), sloppy.parse());
}
