//! An event's data: msgpack that is read in place, and only when it is asked for.

use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, io};

use serde::{Serialize, Serializer};
use tagbus_core::Weigh;

use crate::msgpack::{self, BadToken, Token};
use crate::origin::Origin;

/// The deepest that arrays and maps may nest.
pub const DEPTH_MAX: usize = 128;

/// A Salt event, ready to be published on a bus.
pub type Event = tagbus_core::Event<Data>;

/// The payload of a Salt event, as it was on the wire. It may not be valid.
#[derive(Clone, PartialEq, Eq)]
pub struct Data(Box<[u8]>, Option<Arc<Origin>>);

impl Data {
    /// Wraps msgpack without looking at it.
    pub fn from_msgpack(bytes: impl Into<Box<[u8]>>) -> Self {
        Self(bytes.into(), None)
    }

    /// A map with nothing in it.
    pub fn empty() -> Self {
        Self::from_msgpack([0x80])
    }

    /// Encodes a value, with each struct as a map.
    ///
    /// # Panics
    /// If the value's `Serialize` fails.
    pub fn from_serde(value: &impl Serialize) -> Self {
        Self::from_msgpack(rmp_serde::to_vec_named(value).expect("the value serialises"))
    }

    /// Adds the `_stamp` that Salt's senders add, if this is a map that has none.
    #[must_use]
    pub fn stamped(self) -> Self {
        self.with_stamp(crate::stamp::now)
    }

    /// Like [`stamped`](Self::stamped), with another time than now.
    #[must_use]
    pub fn stamped_at(self, time: SystemTime) -> Self {
        self.with_stamp(|| crate::stamp::write(time.try_into().unwrap_or_default()))
    }

    fn with_stamp(self, stamp: impl FnOnce() -> String) -> Self {
        let mut entries = &*self.0;
        let has_stamp = self.value().map(|data| data.get("_stamp").is_some());
        let (Ok(Token::Map(len)), Ok(false)) = (Token::read(&mut entries), has_stamp) else {
            return self;
        };
        // Writing to memory cannot fail.
        let mut out = Vec::with_capacity(self.0.len() + 40);
        _ = rmp::encode::write_map_len(&mut out, len + 1);
        out.extend_from_slice(entries);
        _ = rmp::encode::write_str(&mut out, "_stamp");
        _ = rmp::encode::write_str(&mut out, &stamp());
        Self(out.into(), self.1)
    }

    /// The site that its event comes from, if that is not this one.
    pub fn site(&self) -> Option<&str> {
        self.1.as_ref()?.site.as_deref()
    }

    /// The bytes.
    pub fn as_msgpack(&self) -> &[u8] {
        &self.0
    }

    /// The bytes, by value.
    pub fn into_msgpack(self) -> Vec<u8> {
        self.0.into()
    }

    /// Checks the data in one pass, without allocating, and gives a view of it.
    ///
    /// # Errors
    /// Unless it is exactly one msgpack value, nested at most 128 deep.
    pub fn value(&self) -> Result<Value<'_>, DataError> {
        self.for_each_field(|_, _| {}).map(|()| Value(&self.0))
    }

    /// Checks the data as [`value`](Self::value) does, and in the same pass shows `visit` each
    /// string key of the outermost map. The values may be read once the check has passed.
    #[inline]
    pub(crate) fn for_each_field<'a>(
        &'a self,
        mut visit: impl FnMut(&[u8], Value<'a>),
    ) -> Result<(), DataError> {
        let mut rest = &*self.0;
        if let Token::Map(fields) = Token::read(&mut rest)? {
            for _ in 0..fields {
                if let Token::Str(key) = check(&mut rest, DEPTH_MAX - 1)? {
                    visit(key, Value(rest));
                }
                check(&mut rest, DEPTH_MAX - 1)?;
            }
        } else {
            rest = check_several(&self.0, 1, DEPTH_MAX)?;
        }
        match rest.len() {
            0 => Ok(()),
            extra => Err(DataError::Trailing(extra)),
        }
    }
}

/// Like [`Data::from_serde`], for a value that may fail or be of any size.
///
/// # Errors
/// What its `Serialize` says, or that it is longer than `len_max` bytes or nested too deep.
pub fn encode_within(value: &impl Serialize, len_max: usize) -> Result<Data, String> {
    let mut out = Bounded::new(len_max);
    rmp_serde::encode::write_named(&mut out, value).map_err(|error| match error {
        rmp_serde::encode::Error::Syntax(problem) => problem,
        _ => format!("it is larger than the limit of {len_max} bytes"),
    })?;
    let data = Data::from_msgpack(out.bytes);
    data.value().map_err(|error| error.to_string())?;
    Ok(data)
}

/// A buffer that refuses to grow past a limit.
#[derive(Debug)]
pub struct Bounded {
    /// What has been written.
    pub bytes: Vec<u8>,
    len_max: usize,
}

impl Bounded {
    /// An empty one.
    pub fn new(len_max: usize) -> Self {
        Self { bytes: Vec::new(), len_max }
    }
}

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match bytes.len() <= self.len_max - self.bytes.len() {
            true => self.bytes.write(bytes),
            false => Err(io::Error::other(format!(
                "it is larger than the limit of {} bytes",
                self.len_max
            ))),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes one whole value off `input`, and returns its first token.
#[inline(always)]
fn check<'a>(input: &mut &'a [u8], depth_left: usize) -> Result<Token<'a>, DataError> {
    let token = Token::read(input)?;
    if let Token::Array(_) | Token::Map(_) = token {
        let depth_left = depth_left.checked_sub(1).ok_or(DataError::TooDeep)?;
        if token.children() > 0 {
            *input = check_several(input, token.children(), depth_left)?;
        }
    }
    Ok(token)
}

/// Returns what follows `count` values.
fn check_several(mut input: &[u8], count: u64, depth_left: usize) -> Result<&[u8], DataError> {
    for _ in 0..count {
        check(&mut input, depth_left)?;
    }
    Ok(input)
}

impl From<BadToken> for DataError {
    fn from(problem: BadToken) -> Self {
        match problem {
            BadToken::Truncated => Self::Truncated,
            BadToken::Reserved => Self::NotMsgpack,
        }
    }
}

impl Origin {
    /// That of the event which has this data, if one has been noted.
    pub fn of(data: &Data) -> Option<&Arc<Self>> {
        data.1.as_ref()
    }

    /// The reactions that led to an event, if they have been noted.
    pub fn cause_of(event: &Event) -> Option<&str> {
        Self::of(event.payload())?.cause.as_deref()
    }

    /// Makes an event that has this origin.
    pub fn event(origin: Option<Arc<Self>>, tag: impl Into<String>, data: Data) -> Event {
        Event::new(tag, Data(data.0, origin))
    }

    /// Gives an event this origin. Its data is copied only if it is shared.
    pub fn put_on(event: Event, origin: impl Into<Option<Arc<Self>>>) -> Event {
        Self::event(origin.into(), event.tag().to_owned(), event.into_payload())
    }
}

impl Weigh for Data {
    fn heap_bytes(&self) -> usize {
        self.0.len() + self.1.as_ref().map_or(0, |origin| origin.unshared_bytes())
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value() {
            Ok(value) => fmt::Debug::fmt(&value, f),
            Err(_) => write!(f, "Data({})", hex::encode(&self.0)),
        }
    }
}

/// Why [`Data`] cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DataError {
    /// It stops in the middle of a value.
    #[error("the event's data stops in the middle of a msgpack value")]
    Truncated,
    /// It has a byte that cannot start a value.
    #[error("the event's data is not msgpack")]
    NotMsgpack,
    /// This many bytes follow the value.
    #[error("the event's data has {0} stray bytes after its msgpack value")]
    Trailing(usize),
    /// It is nested more than 128 deep.
    #[error("the event's data is nested deeper than the limit of {DEPTH_MAX}")]
    TooDeep,
}

/// A view of one value in checked [`Data`]. It serialises to msgpack as it is, and to text
/// formats in the [JSON spelling](crate::json).
#[derive(Clone, Copy)]
pub struct Value<'a>(
    /// Starts with the value, and may run on past it.
    pub(crate) &'a [u8],
);

/// Where a [`Value`] is in its own data, for those who keep it but cannot borrow.
#[derive(Clone, Copy, Debug)]
pub struct Place(usize);

impl Place {
    /// That of `value`.
    pub fn of(value: Value<'_>) -> Self {
        Self(value.0.len())
    }

    /// The value again, with no second check of the data.
    pub fn within(self, data: &Data) -> Value<'_> {
        Value(&data.0[data.0.len().saturating_sub(self.0)..])
    }
}

impl<'a> Value<'a> {
    /// The value under `key`, if this is a map that has it.
    pub fn get(self, key: &str) -> Option<Self> {
        let mut entries = self.entries();
        entries.find(|entry| entry.0.token() == Token::Str(key.as_bytes())).map(|entry| entry.1)
    }

    /// The text, if this is a string in UTF-8.
    pub fn as_str(self) -> Option<&'a str> {
        match self.token() {
            Token::Str(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The number, if this is an integer that fits.
    pub fn as_i64(self) -> Option<i64> {
        match self.token() {
            Token::Signed(number) => Some(number),
            Token::Unsigned(number) => number.try_into().ok(),
            _ => None,
        }
    }

    /// The number, if this is a float.
    pub fn as_f64(self) -> Option<f64> {
        match self.token() {
            Token::Float(number) => Some(number),
            _ => None,
        }
    }

    /// The number, if this is an integer that is not negative.
    pub fn as_u64(self) -> Option<u64> {
        match self.token() {
            Token::Unsigned(number) => Some(number),
            _ => self.as_i64()?.try_into().ok(),
        }
    }

    /// The value, if this is a boolean.
    pub fn as_bool(self) -> Option<bool> {
        match self.token() {
            Token::Bool(value) => Some(value),
            _ => None,
        }
    }

    /// The bytes, if this is binary or a string.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        match self.token() {
            Token::Str(bytes) | Token::Bin(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Whether this is a map.
    pub fn is_map(self) -> bool {
        matches!(self.token(), Token::Map(_))
    }

    /// Whether this is an array.
    pub fn is_array(self) -> bool {
        matches!(self.token(), Token::Array(_))
    }

    /// Whether this is null.
    pub fn is_null(self) -> bool {
        self.token() == Token::Nil
    }

    /// The items of an array. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        self.children(|token| matches!(token, Token::Array(_)))
    }

    /// The keys and values of a map, in their order on the wire. Any other value has none.
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> + Clone {
        let mut children = self.children(|token| matches!(token, Token::Map(_)));
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    /// The items of an array, or any other value by itself.
    pub fn one_or_many(self) -> impl Iterator<Item = Self> + Clone {
        self.items().chain((!self.is_array()).then_some(self))
    }

    pub(crate) fn token(self) -> Token<'a> {
        Token::read(&mut { self.0 }).unwrap_or(Token::Nil)
    }

    /// A child is skipped only on the way to the next, so a search stops at what it finds.
    fn children(self, is_wanted: fn(Token<'_>) -> bool) -> impl Iterator<Item = Self> + Clone {
        let mut rest = self.0;
        let token = Token::read(&mut rest).ok().filter(|&token| is_wanted(token));
        (0..token.map_or(0, Token::children)).map_while(move |index| {
            if index > 0 {
                msgpack::skip(&mut rest).ok()?;
            }
            Some(Self(rest))
        })
    }
}

/// A string as it is, and anything else as JSON.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_str() {
            Some(text) => f.write_str(text),
            None => fmt::Debug::fmt(self, f),
        }
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// Serialises an iterator's pairs as a map.
#[derive(Clone, Debug)]
pub struct Entries<I>(pub I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Entries<I> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.clone())
    }
}
