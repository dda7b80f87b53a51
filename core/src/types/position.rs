//! Places in the stream of events, and holes in it.

use core::fmt;
use core::str::FromStr;

/// Where an event stands in the order of publishing.
///
/// It prints as `<epoch in hex>-<sequence>` and parses back, so it can serve as a resume token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Position {
    /// Tells one life of a bus from another.
    pub epoch: u64,
    /// 1 for the first event of the epoch, and one more for each event or
    /// [published gap](crate::Bus::publish_gap) after it.
    pub sequence: u64,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}", self.epoch, self.sequence)
    }
}

impl FromStr for Position {
    type Err = ParsePositionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (epoch, sequence) = text.trim().split_once('-')?;
            Some(Self {
                epoch: u64::from_str_radix(epoch, 16).ok()?,
                sequence: sequence.parse().ok()?,
            })
        };
        parse().ok_or(ParsePositionError(()))
    }
}

/// The text is not a [`Position`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ParsePositionError(());

impl fmt::Display for ParsePositionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "not a position: expected a hex epoch, a dash and a sequence number, as in 3fa9-17",
        )
    }
}

impl core::error::Error for ParsePositionError {}

/// Events that a reader did not get, reported at the place where they would have been.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Gap {
    /// Exactly this many events are missing: matching ones that were dropped here, and those that
    /// a bridge [reported](crate::Bus::publish_gap).
    Lost(u64),
    /// History does not reach back far enough. How many matched is unknown.
    Evicted,
    /// The position to resume from is not one of this bus. How many matched is unknown.
    Restarted,
    /// Events were missed before they reached this bus. How many is unknown.
    Uncounted,
}

impl Gap {
    /// How many events are missing, if that is known.
    pub const fn count(self) -> Option<u64> {
        match self {
            Self::Lost(count) => Some(count),
            Self::Evicted | Self::Restarted | Self::Uncounted => None,
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lost(1) => f.write_str("1 event was lost"),
            Self::Lost(count) => write!(f, "{count} events were lost"),
            Self::Evicted => {
                f.write_str("events may be missing: history does not reach back that far")
            }
            Self::Restarted => f.write_str("events may be missing: the bus has restarted"),
            Self::Uncounted => f.write_str("events may be missing: not all have reached the bus"),
        }
    }
}

impl core::error::Error for Gap {}
