//! The header of a page, in Thrift's compact encoding.
//!
//! The `parquet` crate shows none until it has allocated and inflated the page, which may not fit or not be wanted.

use datafusion::parquet::basic::Encoding;

const DEEPEST_STRUCT: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Header {
    pub kind: Kind,
    /// With the nulls.
    pub values: usize,
    pub encoding: Encoding,
    pub stored_bytes: usize,
    pub inflated_bytes: usize,
    pub checksum: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Dictionary,
    /// The levels are compressed with the values.
    V1 {
        definitions: Encoding,
        repetitions: Encoding,
    },
    V2 {
        nulls: usize,
        rows: usize,
        definition_bytes: usize,
        repetition_bytes: usize,
        is_compressed: bool,
    },
    /// An index, which no reader uses.
    Other,
}

pub(super) enum Flaw {
    /// It goes on past the bytes that were given.
    Short,
    Malformed,
}

/// The numbers and booleans of a struct, by the ids of their fields.
type Numbers = [Option<i64>; 9];

impl Header {
    /// The header at the start of `bytes`, and its length.
    pub fn parse(bytes: &[u8]) -> Result<(Self, usize), Flaw> {
        let (mut thrift, mut inner) = (Thrift(bytes), Numbers::default());
        let outer = thrift.fields(&mut |thrift| {
            inner = thrift.fields(&mut |thrift| thrift.skip(STRUCT, 0))?;
            Ok(())
        })?;
        let count = |number: Option<i64>| {
            number
                .filter(|it| (0..=i32::MAX.into()).contains(it))
                .map(|it| it as usize)
                .ok_or(Flaw::Malformed)
        };
        let (kind, values, encoding) = match outer[1] {
            Some(0) => {
                let kind = Kind::V1 { definitions: encoding(inner[3])?, repetitions: encoding(inner[4])? };
                (kind, count(inner[1])?, encoding(inner[2])?)
            }
            Some(1) => (Kind::Other, 0, Encoding::PLAIN),
            Some(2) => (Kind::Dictionary, count(inner[1])?, encoding(inner[2])?),
            Some(3) => {
                let kind = Kind::V2 {
                    nulls: count(inner[2])?,
                    rows: count(inner[3])?,
                    definition_bytes: count(inner[5])?,
                    repetition_bytes: count(inner[6])?,
                    is_compressed: inner[7] != Some(0),
                };
                (kind, count(inner[1])?, encoding(inner[4])?)
            }
            _ => return Err(Flaw::Malformed),
        };
        let (inflated_bytes, stored_bytes) = (count(outer[2])?, count(outer[3])?);
        let checksum = outer[4].map(|it| it as u32);
        Ok((
            Self { kind, values, encoding, stored_bytes, inflated_bytes, checksum },
            bytes.len() - thrift.0.len(),
        ))
    }

    pub fn has_codes(&self) -> bool {
        matches!(self.encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
    }
}

fn encoding(number: Option<i64>) -> Result<Encoding, Flaw> {
    Encoding::VARIANTS.iter().copied().find(|&it| Some(it as i64) == number).ok_or(Flaw::Malformed)
}

/// Takes an unsigned number, seven bits a byte, off the front of `bytes`.
pub(super) fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// The same with its sign in the lowest bit.
pub(super) fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const SHORT: u8 = 4;
const LONG: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn fields(&mut self, on_struct: &mut dyn FnMut(&mut Self) -> Result<(), Flaw>) -> Result<Numbers, Flaw> {
        let (mut numbers, mut id) = (Numbers::default(), 0_i64);
        while let tag @ 1.. = self.byte()? {
            id = match tag >> 4 {
                0 => zigzag(&mut self.0).ok_or(Flaw::Short)?,
                step => id.saturating_add(step.into()),
            };
            let number = match tag & 15 {
                kind @ (TRUE | FALSE) => Some(i64::from(kind == TRUE)),
                SHORT..=LONG => Some(zigzag(&mut self.0).ok_or(Flaw::Short)?),
                STRUCT => on_struct(self).map(|()| None)?,
                other => self.skip(other, 0).map(|()| None)?,
            };
            if let Some(slot) = numbers.get_mut(id as usize) {
                *slot = number;
            }
        }
        Ok(numbers)
    }

    fn byte(&mut self) -> Result<u8, Flaw> {
        self.0.split_off_first().copied().ok_or(Flaw::Short)
    }

    /// Passes over a value, as it is written in a list.
    fn skip(&mut self, kind: u8, depth: usize) -> Result<(), Flaw> {
        let bytes = match kind {
            _ if depth > DEEPEST_STRUCT => return Err(Flaw::Malformed),
            TRUE..=BYTE => 1,
            SHORT..=LONG => varint(&mut self.0).map(|_| 0).ok_or(Flaw::Short)?,
            DOUBLE => 8,
            BINARY => varint(&mut self.0).ok_or(Flaw::Short)?,
            LIST | SET => {
                let tag = self.byte()?;
                let count = if tag >> 4 == 15 { varint(&mut self.0) } else { Some((tag >> 4).into()) };
                return (0..count.ok_or(Flaw::Short)?).try_for_each(|_| self.skip(tag & 15, depth + 1));
            }
            STRUCT => {
                while let tag @ 1.. = self.byte()? {
                    if tag >> 4 == 0 {
                        self.skip(SHORT, depth)?;
                    }
                    if !matches!(tag & 15, TRUE | FALSE) {
                        self.skip(tag & 15, depth + 1)?;
                    }
                }
                0
            }
            _ => return Err(Flaw::Malformed),
        };
        self.0.split_off(..bytes as usize).map(drop).ok_or(Flaw::Short)
    }
}
