//! The casts that nobody writes: to a parameter's type, and to the type in which several values meet.

use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::ScalarValue;

use crate::casts::{UNQUOTE, digits};
use crate::error::error;
use crate::types::{
    BLOB, HUGEINT, INTERVAL, JSON, TEXT, TIMESTAMP, entry_types, is_tuple, item_type, list_of, map_of,
    place_of, sql_name, struct_of,
};
use crate::{Expr, Kind, Result, cast};

/// How unwillingly `value` is cast to `to` for a function. `None` if it must be cast by hand.
pub(crate) fn implicit_cost(value: &Expr, to: &DataType) -> Option<u32> {
    if !matches!(value.kind, Kind::Quoted(_)) {
        return type_cost(&value.data_type, to);
    }
    let cost = match to {
        &TEXT => return Some(0),
        &JSON | &BLOB => 5,
        // These would also take the text of a timestamp or a number, and lose some of it.
        DataType::Date32 | DataType::Time64(_) | &INTERVAL => 25,
        _ => 20,
    };
    let fits = cast(value.clone(), to).ok()?.as_constant().is_some();
    Some(if fits { cost } else { cost + 100 })
}

fn type_cost(from: &DataType, to: &DataType) -> Option<u32> {
    use DataType::*;
    Some(match (from, to) {
        _ if from == to => 0,
        (Null, _) => 1,
        (Float32, Float64) => 2,
        (Timestamp(_, from), Timestamp(_, to)) => 1 + u32::from(from.is_some() != to.is_some()),
        (UInt64 | &HUGEINT, Int64) => 7,
        (Decimal128(_, 0), Int64) => 9,
        (_, Int64) if from.is_integer() => 1,
        (_, &HUGEINT) if from.is_integer() => 6,
        (_, Float64) if from.is_numeric() => 8,
        (_, Float32) if digits(from).is_some() => 9,
        (Date32, Timestamp(..)) => 10,
        (&TEXT, &JSON) => 2,
        (&JSON, &TEXT) => 5,
        // Whether a field is a struct or JSON depends on the data, so a query may treat either as JSON.
        (_, &JSON) => 40,
        (_, &TEXT) if !from.is_nested() => 50,
        (&TEXT, Timestamp(..)) => 60,
        (List(from), List(to)) => type_cost(from.data_type(), to.data_type())?,
        _ => return None,
    })
}

/// Casts `value` where the query does not say so. As text, a number or a time is as its file spells it, and JSON is
/// unquoted.
pub(crate) fn implicit(value: Expr, to: &DataType) -> Result<Expr> {
    match (&value.data_type, to) {
        (&JSON, &TEXT) => Ok(Expr::call(&UNQUOTE, vec![value], TEXT)),
        (from, &TEXT) if from.is_numeric() || matches!(from, DataType::Time64(_)) => spelled(value),
        (from, _) if item_type(from) == Some(&JSON) && item_type(to) == Some(&TEXT) => {
            cast(cast(value, &JSON)?, to)
        }
        _ => cast(value, to),
    }
}

/// The text of a value, as its file has it.
pub(crate) fn spelled(value: Expr) -> Result<Expr> {
    match value.as_constant() {
        Some(_) => cast(value, &TEXT),
        None => Ok(Expr::new(Kind::Spelled, vec![value], TEXT)),
    }
}

/// `value` as `WHERE` takes it.
pub fn condition(value: Expr) -> Result<Expr> {
    let name = sql_name(&value.data_type);
    cast(value, &DataType::Boolean)
        .map_err(|_| error!(Type, "a condition must be true or false, but this is {name}"))
}

/// The type in which values meet, as the results of a `CASE` do.
pub fn common_type(values: &[&Expr]) -> Result<DataType> {
    let mut common = Common::default();
    values.iter().for_each(|value| common.add(value));
    common.finish()
}

/// The values, each cast to their [`common_type`].
pub fn unify(values: Vec<Expr>) -> Result<Vec<Expr>> {
    let common = common_type(&values.iter().collect::<Vec<_>>())?;
    values.into_iter().map(|value| implicit(value, &common)).collect()
}

/// The value of an integer literal.
pub(crate) fn integer_literal(value: &Expr) -> Option<i64> {
    match value.kind {
        Kind::Literal(ScalarValue::Int64(value)) => value,
        _ => None,
    }
}

/// The [`digits`] of a value, of which an integer literal has only those that are written.
pub(crate) fn digits_of(value: &Expr) -> Option<(i8, i8)> {
    integer_literal(value).map(|it| (written_digits(it), 0)).or_else(|| digits(&value.data_type))
}

fn written_digits(integer: i64) -> i8 {
    integer.unsigned_abs().checked_ilog10().map_or(1, |log| log as i8 + 1)
}

/// A decimal of these digits, less those before the point for which there is no room.
pub(crate) fn decimal_of(whole: i8, scale: i8) -> DataType {
    DataType::Decimal128((whole + scale).clamp(1, 38) as u8, scale)
}

/// Finds the common type of values. Literals give way to the others' type where they can.
#[derive(Default)]
pub(crate) struct Common {
    types: Vec<DataType>,
    /// The least and the greatest integer literal.
    integers: Option<(i64, i64)>,
    has_quoted: bool,
    /// Whether some quoted text is not written as JSON.
    has_plain_text: bool,
}

impl Common {
    pub fn add(&mut self, value: &Expr) {
        if let Kind::Quoted(text) = &value.kind {
            self.has_quoted = true;
            self.has_plain_text |= !text.starts_with(['{', '[', '"']);
        } else if let Some(integer) = integer_literal(value) {
            let (least, greatest) = self.integers.unwrap_or((integer, integer));
            self.integers = Some((least.min(integer), greatest.max(integer)));
        } else if self.types.last() != Some(&value.data_type) {
            self.types.push(value.data_type.clone());
        }
    }

    /// Adds the items of `list`, if it is one.
    pub fn add_items(&mut self, list: &Expr) -> Option<()> {
        match item_type(&list.data_type)? {
            &TEXT if list.as_constant().is_some() => (self.has_quoted, self.has_plain_text) = (true, true),
            item => self.types.push(item.clone()),
        }
        Some(())
    }

    pub fn finish(self) -> Result<DataType> {
        let meet = |a: DataType, b: &DataType| {
            let is_text = |it: &DataType| *it == TEXT;
            let mixes_text =
                is_text(&a) != is_text(b) && ![&a, b].iter().any(|it| matches!(**it, JSON | DataType::Null));
            combine(&a, b).filter(|_| !mixes_text).ok_or_else(|| {
                error!(Type, "{} and {} have no common type; cast one of them", sql_name(&a), sql_name(b))
            })
        };
        let mut common = self.types.iter().try_fold(DataType::Null, meet)?;
        if let Some((least, greatest)) = self.integers {
            let holds = |integer| ScalarValue::from(integer).cast_to(&common).is_ok();
            common = match common {
                DataType::Decimal128(..) => {
                    let whole = written_digits(least).max(written_digits(greatest));
                    meet(common, &decimal_of(whole, 0))?
                }
                _ if common.is_integer() && holds(least) && holds(greatest) => common,
                _ => meet(common, &DataType::Int64)?,
            };
        }
        Ok(match common {
            DataType::Null if self.has_quoted => TEXT,
            JSON if self.has_plain_text => TEXT,
            other => other,
        })
    }
}

/// The type that holds the values of both. Text gives way, since within a list or struct it may be a literal.
pub(crate) fn combine(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (&TEXT, &JSON) | (&JSON, &TEXT) => TEXT,
        (&JSON, _) | (_, &JSON) => JSON,
        (&TEXT, other) | (other, &TEXT) => other.clone(),
        (Boolean, number) | (number, Boolean) if number.is_numeric() => number.clone(),
        (Float64, number) | (number, Float64) if number.is_numeric() => Float64,
        (Float32, number) | (number, Float32) if number.is_numeric() => Float32,
        _ if a.is_integer() && b.is_integer() => {
            let is_signed = a.is_signed_integer() || b.is_signed_integer();
            let bytes = |it: &DataType| {
                it.primitive_width().unwrap_or(8) << u8::from(is_signed && it.is_unsigned_integer())
            };
            let types = if is_signed { [Int8, Int16, Int32, Int64] } else { [UInt8, UInt16, UInt32, UInt64] };
            types.get(bytes(a).max(bytes(b)).ilog2() as usize).cloned().unwrap_or(HUGEINT)
        }
        (Date32, moment @ Timestamp(..)) | (moment @ Timestamp(..), Date32) => combine(&TIMESTAMP, moment)?,
        (Timestamp(a, a_zone), Timestamp(b, b_zone)) => {
            Timestamp(*a.max(b), a_zone.clone().or(b_zone.clone()))
        }
        (List(a), List(b)) => list_of(combine(a.data_type(), b.data_type())?),
        (Map(..), Map(..)) => {
            let (a, b) = (entry_types(a)?, entry_types(b)?);
            map_of(combine(a.0, b.0)?, combine(a.1, b.1)?)
        }
        (Struct(a), Struct(b)) => combine_fields(a, b)?,
        _ => {
            let (a, b) = (digits(a)?, digits(b)?);
            decimal_of(a.0.max(b.0), a.1.max(b.1))
        }
    })
}

fn combine_fields(a: &Fields, b: &Fields) -> Option<DataType> {
    let mut fields: Vec<_> =
        a.iter().map(|field| (field.name().clone(), field.data_type().clone())).collect();
    let by_place = is_tuple(a) || is_tuple(b);
    if by_place && a.len() != b.len() {
        return None;
    }
    for (at, field) in b.iter().enumerate() {
        match if by_place { Some(at) } else { place_of(a, field.name()) } {
            Some(place) => fields[place].1 = combine(&fields[place].1, field.data_type())?,
            None => fields.push((field.name().clone(), field.data_type().clone())),
        }
        if is_tuple(a) {
            fields[at].0.clone_from(field.name());
        }
    }
    Some(struct_of(fields))
}
