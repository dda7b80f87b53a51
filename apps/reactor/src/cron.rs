//! Reads a cron line as Salt's croniter does, where our parser would refuse it or differ.

const MONTHS: &[&str] =
    &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

#[derive(Clone, Copy, PartialEq)]
struct Field {
    first: u8,
    last: u8,
    names: &'static [&'static str],
}

const DAY: Field = Field { first: 1, last: 31, names: &[] };
const WEEKDAY: Field = Field { first: 0, last: 6, names: WEEKDAYS };

/// From the last backwards, since a line may start with seconds.
const FIELDS: [Field; 6] = [
    WEEKDAY,
    Field { first: 1, last: 12, names: MONTHS },
    DAY,
    Field { first: 0, last: 23, names: &[] },
    Field { first: 0, last: 59, names: &[] },
    Field { first: 0, last: 59, names: &[] },
];

/// The same line with each range spelled out. What it does not understand is left for the parser to refuse.
pub(crate) fn spell_out(line: &str) -> String {
    let line = line.to_lowercase();
    let spell = |(text, field): (&str, Field)| match text {
        "@midnight" => "@daily".into(),
        _ => Vec::from_iter(text.split(',').map(|item| field.spell(item).unwrap_or(item.into())))
            .join(","),
    };
    let mut fields = Vec::from_iter(line.split_whitespace().rev().zip(FIELDS).map(spell));
    fields.reverse();
    fields.join(" ")
}

impl Field {
    fn spell(self, item: &str) -> Option<String> {
        if let Some(weekday) = item.strip_prefix('l').filter(|_| self == WEEKDAY) {
            return Some(format!("{}#l", self.number(weekday)?));
        } else if item == "*" {
            return None;
        }
        let (item, nth) = item.split_at(item.find('#').unwrap_or(item.len()));
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|&step| step > 0)?)),
            None => (item, None),
        };
        let (low, high) = match range.split_once('-') {
            None if range == "*" => (self.first, self.last),
            None => (self.number(range)?, step.map(|_| self.last)?),
            Some((low, "l")) if self == DAY => (self.number(low)?, self.last),
            Some(("0" | "sun", "7") | ("7", "0" | "sun")) if self == WEEKDAY => {
                (self.first, self.last)
            }
            // With equal ends, croniter means every value. Vixie cron and release 0.1 mean that one.
            Some((low, high)) => (self.number(low)?, self.number(high)?),
        };
        let values: Vec<_> = match low <= high {
            true => (low..=high).step_by(step.unwrap_or(1)).collect(),
            false => {
                (low..=self.last).chain(self.first..=high).step_by(step.unwrap_or(1)).collect()
            }
        };
        Some(Vec::from_iter(values.iter().map(|value| format!("{value}{nth}"))).join(","))
    }

    fn number(self, text: &str) -> Option<u8> {
        let named =
            self.names.iter().position(|name| *name == text).map(|place| place as u8 + self.first);
        // The parser has a meaning of its own for a plus.
        let number = named.or(text.parse().ok().filter(|_| !text.starts_with('+')))?;
        let number = if self == WEEKDAY && number == 7 { 0 } else { number };
        (self.first..=self.last).contains(&number).then_some(number)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_only_our_parser_knows_is_left_as_it_is() {
        assert_eq!(super::spell_out("0 23-1 1-2 * +1-5"), "0 23,0,1 1,2 * +1-5");
    }

    #[test]
    fn a_range_with_equal_ends_is_that_one_value() {
        assert_eq!(super::spell_out("0 5-5 * jan-jan 0-7"), "0 5 * 1 0,1,2,3,4,5,6");
    }
}
