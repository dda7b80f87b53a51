//! Where an edge minion is, and what it is allowed.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer};
use tagbus_service::units::parsed;

const GLOBS_MAX: usize = 1000;

/// One edge minion.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinkConfig {
    #[serde(deserialize_with = "id")]
    pub(crate) id: String,
    #[serde(deserialize_with = "address")]
    pub(crate) address: Address,
    #[serde(default = "usual_baud")]
    pub(crate) baud: u32,
    /// Globs over the tags as the device sends them.
    #[serde(default = "all_its_own", deserialize_with = "globs")]
    pub(crate) publish: Vec<String>,
    /// Globs over the bus's tags.
    #[serde(default, deserialize_with = "globs")]
    pub(crate) see: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Address {
    Serial(PathBuf),
    Tcp(String),
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Serial(path) => write!(f, "serial:{}", path.display()),
            Self::Tcp(address) => write!(f, "tcp:{address}"),
        }
    }
}

impl LinkConfig {
    /// Reads `[ID=]serial:PATH` or `[ID=]tcp:HOST:PORT`. With no id, it is `edge-<number>`.
    ///
    /// # Errors
    /// What was expected.
    pub fn from_flag(text: &str, number: usize) -> Result<Self, String> {
        let (id, address) = match text.split_once('=').filter(|_| read_address(text).is_err()) {
            Some((id, address)) => (read_id(id)?, address),
            None => (format!("edge-{number}"), text),
        };
        let address = read_address(address)?;
        Ok(Self { id, address, baud: usual_baud(), publish: all_its_own(), see: Vec::new() })
    }
}

fn read_id(text: &str) -> Result<String, String> {
    let is_good = (1..=255).contains(&text.len())
        && !text
            .contains(|it: char| it == '/' || it == ',' || it.is_whitespace() || it.is_control());
    is_good
        .then(|| text.into())
        .ok_or_else(|| "expected an id with no slash, comma or space".into())
}

fn read_address(text: &str) -> Result<Address, String> {
    let has_port = |rest: &str| {
        rest.rsplit_once(':').is_some_and(|it| !it.0.is_empty() && it.1.parse::<u16>().is_ok())
    };
    match text.trim().split_once(':') {
        Some((kind, path)) if kind.eq_ignore_ascii_case("serial") && !path.is_empty() => {
            Ok(Address::Serial(path.into()))
        }
        Some((kind, rest)) if kind.eq_ignore_ascii_case("tcp") && has_port(rest) => {
            Ok(Address::Tcp(rest.trim_start_matches("//").into()))
        }
        _ => Err("expected serial:PATH or tcp:HOST:PORT".into()),
    }
}

fn id<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    parsed(input, read_id)
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<Address, D::Error> {
    parsed(input, read_address)
}

fn usual_baud() -> u32 {
    115_200
}

fn all_its_own() -> Vec<String> {
    vec![format!("{}*", tagbus_edge_protocol::FROM_MINION)]
}

fn globs<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    tagbus_service::texts::globs(input, GLOBS_MAX)
}
