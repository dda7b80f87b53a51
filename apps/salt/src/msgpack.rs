//! Splits msgpack into tokens that borrow from it. A declared length is never allocated for.

use rmp::Marker;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    /// Not always UTF-8.
    Str(&'a [u8]),
    Bin(&'a [u8]),
    Ext(i8, &'a [u8]),
    Array(u32),
    Map(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BadToken {
    Truncated,
    /// The one byte that msgpack gives no meaning.
    Reserved,
}

impl<'a> Token<'a> {
    /// Takes the next token off `input`. Inlined, it costs a caller nothing for what it ignores.
    #[inline(always)]
    pub(crate) fn read(input: &mut &'a [u8]) -> Result<Self, BadToken> {
        use Marker::*;

        let [marker] = take(input)?;
        // Most tokens are short strings and small numbers.
        if let 0xa0..=0xbf = marker {
            return take_bytes(input, u32::from(marker - 0xa0)).map(Self::Str);
        } else if marker < 0x80 {
            return Ok(Self::Unsigned(marker.into()));
        }
        let ext = |input: &mut &'a [u8], len| {
            let kind = i8::from_be_bytes(take(input)?);
            Ok(Self::Ext(kind, take_bytes(input, len)?))
        };
        match Marker::from_u8(marker) {
            Reserved => Err(BadToken::Reserved),
            Null => Ok(Self::Nil),
            True => Ok(Self::Bool(true)),
            False => Ok(Self::Bool(false)),
            FixPos(number) => Ok(Self::Unsigned(number.into())),
            U8 => Ok(Self::Unsigned(take_len::<1>(input)?.into())),
            U16 => Ok(Self::Unsigned(take_len::<2>(input)?.into())),
            U32 => Ok(Self::Unsigned(take_len::<4>(input)?.into())),
            U64 => Ok(Self::Unsigned(u64::from_be_bytes(take(input)?))),
            FixNeg(number) => Ok(Self::Signed(number.into())),
            I8 => Ok(Self::Signed(i8::from_be_bytes(take(input)?).into())),
            I16 => Ok(Self::Signed(i16::from_be_bytes(take(input)?).into())),
            I32 => Ok(Self::Signed(i32::from_be_bytes(take(input)?).into())),
            I64 => Ok(Self::Signed(i64::from_be_bytes(take(input)?))),
            F32 => Ok(Self::Float(f32::from_be_bytes(take(input)?).into())),
            F64 => Ok(Self::Float(f64::from_be_bytes(take(input)?))),
            FixStr(len) => take_bytes(input, len.into()).map(Self::Str),
            Str8 => take_counted::<1>(input).map(Self::Str),
            Str16 => take_counted::<2>(input).map(Self::Str),
            Str32 => take_counted::<4>(input).map(Self::Str),
            Bin8 => take_counted::<1>(input).map(Self::Bin),
            Bin16 => take_counted::<2>(input).map(Self::Bin),
            Bin32 => take_counted::<4>(input).map(Self::Bin),
            FixArray(len) => Ok(Self::Array(len.into())),
            Array16 => take_len::<2>(input).map(Self::Array),
            Array32 => take_len::<4>(input).map(Self::Array),
            FixMap(len) => Ok(Self::Map(len.into())),
            Map16 => take_len::<2>(input).map(Self::Map),
            Map32 => take_len::<4>(input).map(Self::Map),
            FixExt1 => ext(input, 1),
            FixExt2 => ext(input, 2),
            FixExt4 => ext(input, 4),
            FixExt8 => ext(input, 8),
            FixExt16 => ext(input, 16),
            Ext8 => take_len::<1>(input).and_then(|len| ext(input, len)),
            Ext16 => take_len::<2>(input).and_then(|len| ext(input, len)),
            Ext32 => take_len::<4>(input).and_then(|len| ext(input, len)),
        }
    }

    /// How many values follow as its contents.
    pub(crate) fn children(self) -> u64 {
        match self {
            Self::Array(len) => len.into(),
            Self::Map(len) => 2 * u64::from(len),
            _ => 0,
        }
    }
}

/// Takes the header of a str or bin off `input`, and returns the length that it declares.
/// `None` if the next value is of another type.
pub(crate) fn read_bytes_len(input: &mut &[u8]) -> Result<Option<u32>, BadToken> {
    use Marker::*;

    let mut rest = *input;
    let len = match Marker::from_u8(take::<1>(&mut rest)?[0]) {
        FixStr(len) => len.into(),
        Str8 | Bin8 => take_len::<1>(&mut rest)?,
        Str16 | Bin16 => take_len::<2>(&mut rest)?,
        Str32 | Bin32 => take_len::<4>(&mut rest)?,
        _ => return Ok(None),
    };
    *input = rest;
    Ok(Some(len))
}

#[inline(always)]
fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], BadToken> {
    let (taken, rest) = input.split_first_chunk().ok_or(BadToken::Truncated)?;
    *input = rest;
    Ok(*taken)
}

/// Takes a big-endian number of `N` bytes, at most four.
#[inline(always)]
fn take_len<const N: usize>(input: &mut &[u8]) -> Result<u32, BadToken> {
    Ok(take::<N>(input)?.into_iter().fold(0, |len, byte| len << 8 | u32::from(byte)))
}

#[inline(always)]
fn take_bytes<'a>(input: &mut &'a [u8], len: u32) -> Result<&'a [u8], BadToken> {
    input.split_off(..len as usize).ok_or(BadToken::Truncated)
}

#[inline(always)]
fn take_counted<'a, const N: usize>(input: &mut &'a [u8]) -> Result<&'a [u8], BadToken> {
    let len = take_len::<N>(input)?;
    take_bytes(input, len)
}

/// Takes one whole value off `input`, however deep, in constant space.
pub(crate) fn skip(input: &mut &[u8]) -> Result<(), BadToken> {
    let mut left = 1u64;
    while left > 0 {
        left = (left - 1).saturating_add(Token::read(input)?.children());
    }
    Ok(())
}
