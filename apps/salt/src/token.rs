//! Splits msgpack into tokens that borrow from it. A declared length is never allocated for.

use rmp::Marker;
use rmp::decode as read;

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
    /// Takes the next token off `input`.
    pub(crate) fn read(input: &mut &'a [u8]) -> Result<Self, BadToken> {
        use Marker::*;

        let marker = Marker::from_u8(*input.first().ok_or(BadToken::Truncated)?);
        // Each reader is given a marker that it accepts, so it can only run out of bytes.
        let token = match marker {
            Reserved => return Err(BadToken::Reserved),
            Null => read::read_nil(input).ok().map(|()| Self::Nil),
            True | False => read::read_bool(input).ok().map(Self::Bool),
            FixPos(_) | U8 | U16 | U32 | U64 => read::read_int(input).ok().map(Self::Unsigned),
            FixNeg(_) | I8 | I16 | I32 | I64 => read::read_int(input).ok().map(Self::Signed),
            F32 => read::read_f32(input).ok().map(|float| Self::Float(float.into())),
            F64 => read::read_f64(input).ok().map(Self::Float),
            FixStr(_) | Str8 | Str16 | Str32 => take_bytes(input).map(Self::Str),
            Bin8 | Bin16 | Bin32 => take_bytes(input).map(Self::Bin),
            FixArray(_) | Array16 | Array32 => read::read_array_len(input).ok().map(Self::Array),
            FixMap(_) | Map16 | Map32 => read::read_map_len(input).ok().map(Self::Map),
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
                read::read_ext_meta(input).ok().and_then(|ext| {
                    Some(Self::Ext(ext.typeid, input.split_off(..ext.size as usize)?))
                })
            }
        };
        token.ok_or(BadToken::Truncated)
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

    let len = match Marker::from_u8(*input.first().ok_or(BadToken::Truncated)?) {
        FixStr(_) | Str8 | Str16 | Str32 => read::read_str_len(input),
        Bin8 | Bin16 | Bin32 => read::read_bin_len(input),
        _ => return Ok(None),
    };
    len.map(Some).map_err(|_| BadToken::Truncated)
}

fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = read_bytes_len(input).ok()??;
    input.split_off(..len as usize)
}

/// Takes one whole value off `input`, however deep, in constant space.
pub(crate) fn skip(input: &mut &[u8]) -> Result<(), BadToken> {
    let mut left = 1u64;
    while left > 0 {
        left = (left - 1).saturating_add(Token::read(input)?.children());
    }
    Ok(())
}
