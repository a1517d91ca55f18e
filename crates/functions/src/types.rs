//! The types of SQL values. Each is one Arrow type, whatever form its source or a writer gives it.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};

/// `VARCHAR`.
pub const TEXT: DataType = DataType::Utf8View;
/// `JSON`, which has an Arrow type to itself so that no field needs to carry a tag.
pub const JSON: DataType = DataType::LargeUtf8;
/// `BLOB`.
pub const BLOB: DataType = DataType::Binary;
/// `TIME`.
pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
/// `TIMESTAMP`.
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
/// `INTERVAL`.
pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// `HUGEINT`, a whole number of up to 38 digits.
pub const HUGEINT: DataType = DataType::Decimal128(38, 0);

const EXTENSION_NAME: &str = "ARROW:extension:name";
const JSON_EXTENSION: &str = "arrow.json";

static UTC: LazyLock<Arc<str>> = LazyLock::new(|| "UTC".into());

/// `TIMESTAMPTZ`.
pub fn timestamp_tz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(Arc::clone(&UTC)))
}

/// A list of `item`.
pub fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

/// A struct with these fields.
pub fn struct_of(fields: impl IntoIterator<Item = (String, DataType)>) -> DataType {
    DataType::Struct(fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect())
}

/// A struct whose fields have only places, as `(1, 'a')` has.
pub fn tuple_of(fields: impl IntoIterator<Item = DataType>) -> DataType {
    struct_of((1..).zip(fields).map(|(place, data_type)| (format!("#{place}"), data_type)))
}

/// Whether these are the fields of a [`tuple_of`].
pub fn is_tuple(fields: &Fields) -> bool {
    fields.first().is_some_and(|field| field.name() == "#1")
}

/// The place of the field with this name, or else of the first that has it in another letter case.
pub(crate) fn place_of(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name() == name);
    exact.or_else(|| fields.iter().position(|field| chunkmill_scan::same_name(field.name(), name)))
}

/// A map from `key` to `value`.
pub fn map_of(key: DataType, value: DataType) -> DataType {
    map_of_fields(Field::new("key", key, false), Field::new("value", value, true))
}

fn map_of_fields(key: Field, value: Field) -> DataType {
    DataType::Map(Arc::new(Field::new_struct("entries", vec![key, value], false)), false)
}

/// The type of a list's items.
pub fn item_type(list: &DataType) -> Option<&DataType> {
    match list {
        DataType::List(item) => Some(item.data_type()),
        _ => None,
    }
}

/// The types of a map's keys and values.
pub fn entry_types(map: &DataType) -> Option<(&DataType, &DataType)> {
    entry_fields(map).map(|(key, value)| (key.data_type(), value.data_type()))
}

fn entry_fields(map: &DataType) -> Option<(&Field, &Field)> {
    let DataType::Map(entries, _) = map else { return None };
    let DataType::Struct(fields) = entries.data_type() else { return None };
    Some((fields.first()?, fields.get(1)?))
}

/// Whether this is an integer type or `HUGEINT`.
pub fn is_whole(data_type: &DataType) -> bool {
    data_type.is_integer() || *data_type == HUGEINT
}

/// Whether `test` holds for a type or for any type within it.
pub fn contains(data_type: &DataType, test: &dyn Fn(&DataType) -> bool) -> bool {
    test(data_type)
        || match data_type {
            DataType::List(inner) | DataType::Map(inner, _) => contains(inner.data_type(), test),
            DataType::Struct(fields) => fields.iter().any(|field| contains(field.data_type(), test)),
            _ => false,
        }
}

/// The type that a source's column has in a query.
pub fn canonical(field: &Field) -> DataType {
    match plain(field.data_type()) {
        TEXT if field.extension_type_name() == Some(JSON_EXTENSION) => JSON,
        other => other,
    }
}

fn plain(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8 | LargeUtf8 => TEXT,
        LargeBinary | BinaryView | FixedSizeBinary(_) => BLOB,
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal128(precision, scale)
            if *scale >= 0 =>
        {
            Decimal128(*precision, *scale)
        }
        Decimal32(..) | Decimal64(..) | Decimal128(..) => HUGEINT,
        Decimal256(precision, scale) => Decimal128(38.min(*precision), (*scale).clamp(0, 38)),
        Date64 => Date32,
        Time32(_) | Time64(_) => TIME,
        Duration(_) | Interval(_) => INTERVAL,
        Timestamp(unit, zone) => {
            Timestamp(TimeUnit::Microsecond.max(*unit), zone.as_ref().map(|_| Arc::clone(&UTC)))
        }
        Dictionary(_, values) => plain(values),
        RunEndEncoded(_, values) => canonical(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            list_of(canonical(item))
        }
        Struct(fields) => struct_of(fields.iter().map(|field| (field.name().clone(), canonical(field)))),
        other => entry_fields(other)
            .map_or_else(|| other.clone(), |(key, value)| map_of(canonical(key), canonical(value))),
    }
}

/// The field that users and writers get for a column of a query.
pub fn exported(name: &str, data_type: &DataType) -> Field {
    let data_type = match data_type {
        &JSON => {
            let tag = [(EXTENSION_NAME.to_owned(), JSON_EXTENSION.to_owned())];
            return Field::new(name, TEXT, true).with_metadata(tag.into());
        }
        DataType::List(item) => DataType::List(Arc::new(exported(item.name(), item.data_type()))),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| exported(field.name(), field.data_type())).collect())
        }
        other => match entry_types(other) {
            Some((key, value)) => {
                map_of_fields(exported("key", key).with_nullable(false), exported("value", value))
            }
            None => other.clone(),
        },
    };
    Field::new(name, data_type, true)
}

/// A type in the words of `chunkmill info`.
pub fn sql_name(data_type: &DataType) -> String {
    chunkmill_output::type_name(&exported("", data_type))
}

/// The types that take no arguments: the usual name and then the others, the type, and what it holds.
pub fn named() -> Vec<(&'static [&'static str], DataType, &'static str)> {
    use DataType::*;
    vec![
        (&["boolean", "bool", "logical"], Boolean, "True or false."),
        (&["tinyint", "int1"], Int8, "An integer of 8 bits."),
        (&["smallint", "int2", "int16", "short"], Int16, "An integer of 16 bits."),
        (&["integer", "int", "int4", "int32", "signed"], Int32, "An integer of 32 bits."),
        (
            &["bigint", "int8", "int64", "long", "oid"],
            Int64,
            "An integer of 64 bits, as in literals and files.",
        ),
        (&["hugeint", "int128"], HUGEINT, "An integer of up to 38 digits."),
        (&["utinyint", "uint8"], UInt8, "An unsigned integer of 8 bits."),
        (&["usmallint", "uint16"], UInt16, "An unsigned integer of 16 bits."),
        (&["uinteger", "uint32"], UInt32, "An unsigned integer of 32 bits."),
        (&["ubigint", "uint64"], UInt64, "An unsigned integer of 64 bits."),
        (&["float", "real", "float4"], Float32, "A float of 32 bits."),
        (&["double", "float8", "double precision"], Float64, "A float of 64 bits."),
        (
            &["decimal", "numeric", "dec"],
            Decimal128(18, 3),
            "`DECIMAL(18, 3)`. Up to 38 digits can be asked for.",
        ),
        (
            &["varchar", "text", "string", "char", "bpchar", "nvarchar", "character", "character varying"],
            TEXT,
            "UTF-8 text. A length is ignored.",
        ),
        (&["uuid", "guid"], TEXT, "Text."),
        (&["json"], JSON, "A JSON value."),
        (&["blob", "bytea", "binary", "varbinary"], BLOB, "Bytes."),
        (&["date"], Date32, "A day."),
        (&["time", "time without time zone"], TIME, "A time of day, in microseconds."),
        (
            &["timestamp", "datetime", "timestamp_us", "timestamp without time zone"],
            TIMESTAMP,
            "A day and a time, in microseconds.",
        ),
        (&["timestamptz", "timestamp with time zone"], timestamp_tz(), "An instant, kept in UTC."),
        (&["timestamp_ns"], Timestamp(TimeUnit::Nanosecond, None), "Functions see only its microseconds."),
        (&["interval"], INTERVAL, "Months, days, and up to 292 years in microseconds."),
    ]
}

/// The type that DuckDB calls `name`, in any letter case.
pub fn by_name(name: &str) -> Option<DataType> {
    let is_it = |known: &&str| known.eq_ignore_ascii_case(name);
    named().into_iter().find(|(names, ..)| names.iter().any(is_it)).map(|(_, data_type, _)| data_type)
}
