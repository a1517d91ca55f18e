//! Uniting the declared types of Parquet files, Arrow files and stores, so that no value changes.
//!
//! The order is that of guessed columns: integers, floats unless they would round, and last text.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_schema::DataType::*;
use arrow_schema::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, Fields, IntervalUnit, TimeUnit,
};

use crate::names;

/// The key of a field's metadata that names its extension type.
pub const EXTENSION: &str = "ARROW:extension:name";
/// Text that is JSON.
pub const JSON: &str = "arrow.json";
/// Sixteen bytes that are a UUID.
pub const UUID: &str = "arrow.uuid";
/// Twelve bytes that are Parquet's months, days and milliseconds.
pub const PARQUET_INTERVAL: &str = "parquet.interval";
/// Any decimal with this many digits survives being a float.
pub const FLOAT_DIGITS: i32 = 15;
/// The scales at which floats are tried as decimals, beside numbers that floats would round.
const SCALES: [i32; 3] = [2, 6, 18];

/// A field as queries see it: of one type for each kind of value, however a file lays it out.
pub fn canonical(field: &Field) -> Field {
    let member = |field: &Field, name: &str| canonical(field).with_name(name);
    let extension = field.extension_type_name();
    let data_type = match field.data_type() {
        Dictionary(_, values) => return canonical(&field.clone().with_data_type((**values).clone())),
        RunEndEncoded(_, values) => return member(values, field.name()),
        FixedSizeBinary(16) if extension == Some(UUID) => Utf8View,
        FixedSizeBinary(12) if extension == Some(PARQUET_INTERVAL) => Interval(IntervalUnit::MonthDayNano),
        Interval(_) => Interval(IntervalUnit::MonthDayNano),
        Utf8 | LargeUtf8 => Utf8View,
        Binary | LargeBinary | FixedSizeBinary(_) => BinaryView,
        Float16 => Float32,
        Date64 => Date32,
        Timestamp(unit, Some(_)) => Timestamp(*unit, Some("UTC".into())),
        &(Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal256(digits @ ..=DECIMAL128_MAX_PRECISION, scale)) => Decimal128(digits, scale),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            List(member(item, "item").into())
        }
        Struct(members) => Struct(members.iter().map(|field| canonical(field)).collect()),
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => map(member(&pair[0], "key"), member(&pair[1], "value")),
            _ => field.data_type().clone(),
        },
        other => other.clone(),
    };
    let is_json = extension == Some(JSON) && data_type == Utf8View;
    let metadata = is_json.then(|| (EXTENSION.to_owned(), JSON.to_owned()));
    Field::new(field.name(), data_type, true).with_metadata(metadata.into_iter().collect())
}

fn map(key: Field, value: Field) -> DataType {
    Map(Arc::new(Field::new_struct("entries", vec![key.with_nullable(false), value], false)), false)
}

/// For each of `names`, its position among `known`: spelled the same, or else the same but for letter case.
pub fn positions(names: &Fields, known: &[&str]) -> Vec<Option<usize>> {
    names::unite(&names.iter().map(|field| field.name().as_str()).collect::<Vec<_>>(), known)
}

/// A column, or a field within one, on whose type the schemas disagree.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mixed<'a> {
    /// The names that lead to it. The items of a list take no step.
    pub path: &'a [String],
    /// One for each type that it has.
    pub fields: &'a [&'a Field],
    /// Its [`candidates`].
    pub candidates: Vec<DataType>,
}

/// Unites [`canonical`] schemas by name, at any depth. Where they disagree, `choose` gives the type.
pub fn unite<E>(
    schemas: &[&Fields],
    choose: &mut impl FnMut(Mixed) -> Result<DataType, E>,
) -> Result<Fields, E> {
    unite_members(schemas, &mut Vec::new(), choose)
}

fn unite_members<E>(
    schemas: &[&Fields],
    path: &mut Vec<String>,
    choose: &mut impl FnMut(Mixed) -> Result<DataType, E>,
) -> Result<Fields, E> {
    let (mut names, mut columns) = (Vec::<&str>::new(), Vec::<Vec<&Field>>::new());
    for schema in schemas {
        for (field, position) in schema.iter().zip(positions(schema, &names)) {
            match position {
                Some(position) => columns[position].push(field),
                None => {
                    names.push(field.name());
                    columns.push(vec![field]);
                }
            }
        }
    }
    let unite = |fields: &Vec<&Field>| {
        path.push(fields[0].name().clone());
        let united = unite_field(fields, path, choose);
        path.pop();
        united
    };
    columns.iter().map(unite).collect()
}

fn unite_field<E>(
    all: &[&Field],
    path: &mut Vec<String>,
    choose: &mut impl FnMut(Mixed) -> Result<DataType, E>,
) -> Result<Field, E> {
    let mut seen = HashSet::new();
    let typed = all.iter().copied().filter(|field| *field.data_type() != Null);
    let fields: Vec<&Field> =
        typed.filter(|field| seen.insert((field.data_type(), field.extension_type_name()))).collect();
    let types: Vec<&DataType> = fields.iter().map(|field| field.data_type()).collect();
    let members = |kind: &DataType| match kind {
        Struct(members) => Some(members.clone()),
        _ => None,
    };
    let item = |kind: &DataType| match kind {
        List(item) => Some(item.clone()),
        _ => None,
    };
    let pair = |kind: &DataType| match kind {
        Map(entries, _) => members(entries.data_type()).filter(|pair| pair.len() == 2),
        _ => None,
    };
    let data_type = if fields.len() <= 1 {
        return Ok((*fields.first().unwrap_or(&all[0])).clone().with_name(all[0].name()));
    } else if let Some(structs) = types.iter().map(|kind| members(kind)).collect::<Option<Vec<_>>>() {
        Struct(unite_members(&structs.iter().collect::<Vec<_>>(), path, choose)?)
    } else if let Some(items) = types.iter().map(|kind| item(kind)).collect::<Option<Vec<_>>>() {
        List(unite_field(&items.iter().map(Arc::as_ref).collect::<Vec<_>>(), path, choose)?.into())
    } else if let Some(pairs) = types.iter().map(|kind| pair(kind)).collect::<Option<Vec<_>>>() {
        let pair = unite_members(&pairs.iter().collect::<Vec<_>>(), path, choose)?;
        map((*pair[0]).clone(), (*pair[1]).clone())
    } else {
        choose(Mixed { path, fields: &fields, candidates: candidates(&types) })?
    };
    Ok(Field::new(all[0].name(), data_type, true))
}

/// The types that may hold all values of these [`canonical`] types, best first.
///
/// The last always does. Whether an earlier one does depends on the values. There is none for, say, a list and a number.
pub fn candidates(types: &[&DataType]) -> Vec<DataType> {
    let typed: Vec<&DataType> = types.iter().copied().filter(|&kind| *kind != Utf8View).collect();
    let all = |is_kind: fn(&DataType) -> bool| typed.iter().all(|kind| is_kind(kind));
    let finest = typed.iter().filter_map(|kind| match kind {
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => Some(*unit),
        _ => None,
    });
    let finest = finest.max().unwrap_or(TimeUnit::Second);
    let mut candidates = match typed[..] {
        _ if !all(|kind| !kind.is_nested()) => return Vec::new(),
        [_, ..] if all(|kind| *kind == BinaryView) => return vec![BinaryView],
        _ if typed.contains(&&BinaryView) => return Vec::new(),
        [] => return vec![Utf8View],
        [first, ..] if typed.iter().all(|&kind| kind == first) => vec![first.clone()],
        _ if all(DataType::is_numeric) => numbers(&typed),
        _ if all(|kind| matches!(kind, Date32 | Timestamp(..))) => {
            let zone = typed.iter().any(|kind| matches!(kind, Timestamp(_, Some(_)))).then(|| "UTC".into());
            let is_nanos = |kind: &&DataType| matches!(kind, Timestamp(TimeUnit::Nanosecond, _));
            match finest {
                // Nanoseconds reach only from 1677 to 2262.
                TimeUnit::Nanosecond if !typed.iter().all(is_nanos) => {
                    vec![Timestamp(finest, zone.clone()), Timestamp(TimeUnit::Microsecond, zone), Utf8View]
                }
                _ => vec![Timestamp(finest, zone)],
            }
        }
        _ if all(|kind| matches!(kind, Time32(_) | Time64(_))) => {
            vec![Time64(finest.max(TimeUnit::Microsecond))]
        }
        _ if all(|kind| matches!(kind, Duration(_))) => vec![Duration(finest)],
        _ => vec![Utf8View],
    };
    // Text may spell values of the others' kind, and wider ones.
    if typed.len() < types.len() && candidates.last() != Some(&Utf8View) {
        match candidates[..] {
            [ref only] if only.is_integer() => {
                candidates = vec![Int64, Decimal128(DECIMAL128_MAX_PRECISION, 0), Float64]
            }
            [Float32] => candidates = vec![Float64],
            [Decimal128(_, scale)] => candidates = vec![Decimal128(DECIMAL128_MAX_PRECISION, scale), Float64],
            [Date32] => candidates.push(Timestamp(TimeUnit::Microsecond, None)),
            _ => {}
        }
        candidates.push(Utf8View);
    }
    candidates
}

fn numbers(types: &[&DataType]) -> Vec<DataType> {
    let exact: Vec<&DataType> = types.iter().copied().filter(|kind| !kind.is_floating()).collect();
    let digits = exact.iter().map(|kind| match **kind {
        Decimal128(digits, scale) | Decimal256(digits, scale) => {
            (i32::from(digits) - i32::from(scale), i32::from(scale))
        }
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        _ => (20, 0),
    });
    let (whole, scale) = digits.fold((0, 0), |most, next| (most.0.max(next.0), most.1.max(next.1)));
    let widest = |scale: i32| Decimal128(DECIMAL128_MAX_PRECISION, scale as i8);
    let integer = exact.iter().all(|kind| kind.is_integer()).then(|| integers(&exact));
    let most = i32::from(DECIMAL128_MAX_PRECISION);
    if exact.len() == types.len() {
        return match (integer, whole + scale) {
            (Some(integer), _) => vec![integer],
            (None, digits) if digits <= most => vec![Decimal128(digits as u8, scale as i8)],
            (None, digits) => {
                let is_held = digits <= DECIMAL256_MAX_PRECISION.into();
                let last = if is_held { Decimal256(digits as u8, scale as i8) } else { Utf8View };
                (scale <= most).then(|| widest(scale)).into_iter().chain([last]).collect()
            }
        };
    }
    if whole + scale <= FLOAT_DIGITS {
        return vec![Float64];
    }
    let finer = SCALES.into_iter().filter(|&finer| finer > scale).map(widest);
    let own = integer.or((scale <= most).then(|| widest(scale)));
    [Float64].into_iter().chain(own).chain(finer).chain([Utf8View]).collect()
}

fn integers(types: &[&DataType]) -> DataType {
    let is_signed = types.iter().any(|kind| kind.is_signed_integer());
    // Beside signed integers, an unsigned one needs twice its width.
    let width = |kind: &&DataType| {
        kind.primitive_width().unwrap_or(8) << usize::from(is_signed && kind.is_unsigned_integer())
    };
    match (types.iter().map(width).max().unwrap_or(8), is_signed) {
        (1, true) => Int8,
        (2, true) => Int16,
        (4, true) => Int32,
        (8, true) => Int64,
        (1, false) => UInt8,
        (2, false) => UInt16,
        (4, false) => UInt32,
        (8, false) => UInt64,
        _ => Decimal128(DECIMAL128_MAX_PRECISION, 0),
    }
}
