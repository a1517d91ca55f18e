//! Types as users know them.

use arrow::datatypes::{DataType, Field};

/// A column's type as users name it, such as `integer` or `list of text`.
pub fn type_name(field: &Field) -> String {
    let name = match field.data_type() {
        _ if field.extension_type_name() == Some("arrow.json") => "json",
        DataType::Null => "null",
        DataType::Boolean => "boolean",
        DataType::Decimal128(38, 0) => "hugeint",
        kind if kind.is_integer() => "integer",
        kind if kind.is_floating() => "float",
        DataType::Date32 | DataType::Date64 => "date",
        DataType::Timestamp(_, None) => "timestamp",
        DataType::Timestamp(_, Some(_)) => "timestamptz",
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "text",
        DataType::Time32(_) | DataType::Time64(_) => "time",
        DataType::Interval(_) | DataType::Duration(_) => "interval",
        DataType::Decimal128(precision, scale) => return format!("decimal({precision}, {scale})"),
        kind if kind.is_binary() => "blob",
        DataType::Map(..) => "map",
        DataType::Struct(_) => "struct",
        DataType::List(item) | DataType::LargeList(item) => return format!("list of {}", type_name(item)),
        other => return other.to_string().to_lowercase(),
    };
    name.to_owned()
}
