//! Counts events by the shape of their tags, in a table of bounded size.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::data::Event;
use crate::job::JobTag;

/// Past this many shapes, the less busy half is forgotten.
const SHAPES_MAX: usize = 1024;
const SHAPE_LEN_MAX: usize = 128;

/// A segment that starts with this many digits is taken for an id.
const ID_DIGITS_MIN: usize = 6;

/// The busiest kinds of tag. Job ids, and the minion in a return, are counted as `*`.
#[derive(Debug, Default)]
pub struct Traffic {
    shapes: HashMap<String, (u64, u64)>,
    shape: String,
    events: u64,
    bytes: u64,
}

/// The events of one shape, since it last entered the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TagCount {
    /// The shape, such as `salt/job/*/ret/*`.
    pub tag: String,
    /// How many there were.
    pub events: u64,
    /// The size of their tags and data.
    pub bytes: u64,
}

impl Traffic {
    /// Counts an event.
    pub fn count(&mut self, event: &Event) {
        let bytes = (event.tag().len() + event.payload().as_msgpack().len()) as u64;
        (self.events, self.bytes) = (self.events + 1, self.bytes + bytes);
        if self.shapes.len() == SHAPES_MAX {
            self.forget_half();
        }
        write_shape(event.tag(), &mut self.shape);
        let counts = self.shapes.entry_ref(&self.shape).or_default();
        *counts = (counts.0 + 1, counts.1 + bytes);
    }

    /// All events so far.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// The size of all their tags and data.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Up to `count` shapes, the one with the most events first.
    pub fn busiest(&self, count: usize) -> Vec<TagCount> {
        let entry =
            |(tag, &(events, bytes)): (&String, _)| TagCount { tag: tag.clone(), events, bytes };
        let mut all: Vec<_> = self.shapes.iter().map(entry).collect();
        all.sort_unstable_by(|a, b| (b.events, &a.tag).cmp(&(a.events, &b.tag)));
        all.truncate(count);
        all
    }

    fn forget_half(&mut self) {
        let mut counts: Vec<_> = self.shapes.values().map(|counts| counts.0).collect();
        let median = *counts.select_nth_unstable(SHAPES_MAX / 2).1;
        self.shapes.retain(|_, counts| counts.0 > median);
    }
}

fn write_shape(tag: &str, shape: &mut String) {
    shape.clear();
    if let Some(JobTag::Return { .. }) = JobTag::parse(tag) {
        return shape.push_str("salt/job/*/ret/*");
    }
    if tag.len() >= ID_DIGITS_MIN && tag.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_') {
        return shape.push_str("<jid>");
    }
    let start = &tag[..tag.floor_char_boundary(SHAPE_LEN_MAX)];
    for segment in start.split('/') {
        let digits = segment.as_bytes().get(..ID_DIGITS_MIN);
        let is_id = digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_digit));
        shape.extend([if is_id { "*" } else { segment }, "/"]);
    }
    shape.pop();
    if start.len() < tag.len() {
        shape.push('*');
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Data;

    #[test]
    fn the_busiest_shapes_outlast_any_number_of_rare_ones() {
        let mut traffic = Traffic::default();
        for number in 0..20_000 {
            let jid = format!("20260101{number:012}");
            let tags = [format!("salt/job/{jid}/ret/m{number}"), format!("rare/n{number}")];
            for tag in
                tags.into_iter().chain((number % 2 == 0).then(|| format!("salt/run/{jid}/new")))
            {
                traffic.count(&Event::new(tag, Data::empty()));
            }
            assert!(traffic.shapes.len() <= SHAPES_MAX);
        }
        let busiest: Vec<_> =
            traffic.busiest(2).into_iter().map(|it| (it.tag, it.events)).collect();
        assert_eq!(
            busiest,
            [("salt/job/*/ret/*".into(), 20_000), ("salt/run/*/new".into(), 10_000)]
        );
    }
}
