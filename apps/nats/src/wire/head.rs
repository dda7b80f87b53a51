//! What a message's headers say of its event.

use serde::{Deserialize, Serialize};

const ID: &str = "Tagbus-Id";
const LOST: &str = "Tagbus-Lost";
const PART: &str = "Tagbus-Part";
const CAUSE: &str = "Tagbus-Cause";

/// How far a site has got with its exports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// It changes when the site has lost count, as by being killed. It is never 0.
    #[serde(with = "hex")]
    pub epoch: u64,
    /// The events that it has sent in this epoch.
    pub number: u64,
    /// Those that it could not send.
    pub lost: u64,
}

/// The place of a message's body in its event's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    /// The bytes before it.
    pub offset: usize,
    /// The length of the whole.
    pub whole_len: usize,
}

/// A message's headers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// Its site's mark, with this event counted.
    pub mark: Mark,
    /// For an event that takes several messages.
    pub part: Option<Part>,
    /// The reactions that led to the event.
    pub cause: Option<Box<str>>,
}

impl Head {
    /// Reads headers, and passes over those that it does not know.
    pub fn read<'a>(headers: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<Self> {
        let mut head = Self { mark: Mark::default(), part: None, cause: None };
        for (name, value) in headers {
            match name {
                ID => {
                    let (epoch, number) = value.split_once('-')?;
                    head.mark.epoch = u64::from_str_radix(epoch, 16).ok()?;
                    head.mark.number = number.parse().ok()?;
                }
                LOST => head.mark.lost = value.parse().ok()?,
                PART => {
                    let (offset, whole_len) = value.split_once('/')?;
                    let (offset, whole_len) = (offset.parse().ok()?, whole_len.parse().ok()?);
                    head.part = Some((offset < whole_len).then_some(Part { offset, whole_len })?);
                }
                CAUSE => head.cause = Some(value.into()),
                _ => {}
            }
        }
        (head.mark.epoch != 0).then_some(head)
    }

    /// Its headers.
    pub fn write(&self) -> impl Iterator<Item = (&'static str, String)> {
        let Self { mark: Mark { epoch, number, lost }, part, cause } = self;
        [
            Some((ID, format!("{epoch:x}-{number}"))),
            (*lost > 0).then(|| (LOST, lost.to_string())),
            part.map(|Part { offset, whole_len }| (PART, format!("{offset}/{whole_len}"))),
            cause.as_deref().map(|cause| (CAUSE, cause.into())),
        ]
        .into_iter()
        .flatten()
    }

    /// Whether a body of `len` bytes is the last of its event.
    pub fn ends_with(&self, len: usize) -> bool {
        self.part.is_none_or(|part| part.whole_len - part.offset == len)
    }
}

/// As text, since not every reader of JSON keeps 64 bits.
mod hex {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(number: &u64, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&format_args!("{number:x}"))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
        u64::from_str_radix(&String::deserialize(input)?, 16).map_err(de::Error::custom)
    }
}
