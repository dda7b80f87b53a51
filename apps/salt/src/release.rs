//! Salt's releases, and the framing that each has on each socket.

use std::fmt;
use std::str::FromStr;

use crate::frame::Framing;

/// A release of Salt from 3006.0 to the last of 3008.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    major: u16,
    minor: u16,
}

impl Release {
    /// The framing that its readers expect.
    pub fn pub_framing(self) -> Framing {
        if self.major == 3006 && self.minor >= 26 { Framing::Prefixed } else { Framing::Bare }
    }

    /// Whether its pub socket is open to the owner's group whatever the config says.
    pub fn shares_pub_socket(self) -> bool {
        self.major >= 3007
    }
}

impl FromStr for Release {
    type Err = UnknownRelease;

    /// Reads `3006.29`, `v3006.29`, or all of what `salt-master --version` prints.
    fn from_str(text: &str) -> Result<Self, UnknownRelease> {
        let parse = || {
            let number = text.trim_start_matches(|character: char| !character.is_ascii_digit());
            let (major, rest) = number.split_once('.')?;
            let minor = rest.split(|character: char| !character.is_ascii_digit()).next()?;
            Some(Self { major: major.parse().ok()?, minor: minor.parse().ok()? })
        };
        let known = parse().filter(|release| (3006..=3008).contains(&release.major));
        known.ok_or_else(|| UnknownRelease(text.trim().to_owned()))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The text does not name a [`Release`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a release of Salt 3006, 3007 or 3008; give both numbers, as in 3006.29, since the framing depends on them"
)]
pub struct UnknownRelease(String);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_late_3006_has_a_prefixed_pub_socket() {
        let framing = |text: &str| text.parse().map(Release::pub_framing).ok();
        for text in ["3006.26", "v3006.29", "salt-master 3006.100 (Sulfur)\n", "3006.26+5.g1f"] {
            assert_eq!(framing(text), Some(Framing::Prefixed), "{text}");
        }
        for text in ["3006.3", "3006.25", "3007.16", "3008.0rc1"] {
            assert_eq!(framing(text), Some(Framing::Bare), "{text}");
        }
        for text in ["3006", "3005.5", "3009.0", "latest", ""] {
            assert_eq!(framing(text), None, "{text}");
        }
    }
}
