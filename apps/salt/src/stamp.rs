//! The time in an event's `_stamp`.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::msgpack::Token;

/// A stamp tells an event from the others of this process when it comes back from Salt's
/// publisher, so two within one microsecond are moved apart.
pub(crate) fn now() -> String {
    static LAST: AtomicI64 = AtomicI64::new(0);
    let now = Timestamp::now();
    let after = |last: i64| match now.as_microsecond() {
        micros if (0..1_000_000).contains(&(last - micros)) => last + 1,
        micros => micros,
    };
    let micros = after(LAST.update(Relaxed, Relaxed, after));
    write(Timestamp::from_microsecond(micros).unwrap_or(now))
}

/// As Salt 3006 and 3007 write it. Every release reads that.
pub(crate) fn write(time: Timestamp) -> String {
    format!("{:.6}", Offset::UTC.to_datetime(time))
}

/// A job id is the time in digits. No two from this process are the same.
#[cfg(feature = "client")]
pub fn new_jid() -> String {
    static LAST: AtomicI64 = AtomicI64::new(0);
    let now = Timestamp::now();
    let after = |last: i64| now.as_microsecond().max(last + 1);
    let micros = after(LAST.update(Relaxed, Relaxed, after));
    let time = Offset::UTC.to_datetime(Timestamp::from_microsecond(micros).unwrap_or(now));
    format!("{time:.6}").replace(|character: char| !character.is_ascii_digit(), "")
}

pub(crate) fn read_jid(jid: &str) -> Option<SystemTime> {
    let digits = jid.get(..20).filter(|digits| digits.bytes().all(|it| it.is_ascii_digit()))?;
    let time = format!("{}T{}.{}", &digits[..8], &digits[8..14], &digits[14..]);
    Offset::UTC.to_timestamp(time.parse().ok()?).ok()?.try_into().ok()
}

pub(crate) fn read(stamp: Token<'_>) -> Option<SystemTime> {
    let Token::Str(text) = stamp else { return None };
    let time = read_salts_own(text).or_else(|| read_any(str::from_utf8(text).ok()?))?;
    time.try_into().ok()
}

fn read_any(text: &str) -> Option<Timestamp> {
    if text.get("2024-02-29T".len()..)?.contains(['+', '-', 'Z', 'z']) {
        return text.parse().ok();
    }
    Offset::UTC.to_timestamp(text.parse().ok()?).ok()
}

/// Nearly every stamp has this one layout, and the general parser would take longer over it
/// than all the rest of the event takes.
fn read_salts_own(text: &[u8]) -> Option<Timestamp> {
    const LAYOUT: &[u8; 26] = b"0000-00-00T00:00:00.000000";
    let (text, b"" | b"+00:00") = text.split_first_chunk::<26>()? else { return None };
    let digits: [u8; 26] = std::array::from_fn(|at| text[at] ^ LAYOUT[at]);
    let fits = |(&digit, &place)| digit <= if place == b'0' { 9 } else { 0 };
    if !digits.iter().zip(LAYOUT).map(fits).fold(true, |all, fits| all & fits) {
        return None;
    }
    let pair = |at: usize| (digits[at] * 10 + digits[at + 1]) as i8;
    let year = i16::from(pair(0)) * 100 + i16::from(pair(2));
    let micros = [20, 22, 24].into_iter().fold(0, |micros, at| micros * 100 + i32::from(pair(at)));
    let time = DateTime::new(year, pair(5), pair(8), pair(11), pair(14), pair(17), micros * 1000);
    Offset::UTC.to_timestamp(time.ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_reading_agrees_with_the_general_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut quickly_read = 0;
        for _ in 0..50_000 {
            let mut text = b"2024-02-29T13:37:05.123456+00:00"[..[26, 32][rng.usize(..2)]].to_vec();
            for _ in 0..rng.usize(..3) {
                let at = rng.usize(..text.len());
                text[at] = b"0123456789-:.T+ "[rng.usize(..16)];
            }
            if let Some(time) = read_salts_own(&text) {
                assert_eq!(Some(time), read_any(str::from_utf8(&text).unwrap()));
                quickly_read += 1;
            }
        }
        assert!(quickly_read > 20_000);
    }
}
