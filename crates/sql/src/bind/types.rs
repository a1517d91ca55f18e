//! Types as a query writes them.

use chunkmill_functions::types::{self, TEXT, TIME, TIMESTAMP};
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use datafusion::sql::sqlparser::ast::{ArrayElemTypeDef, DataType as Sql, ExactNumberInfo, TimezoneInfo};

use crate::Result;
use crate::error::fail;

pub(super) fn of(written: &Sql) -> Result<DataType> {
    Ok(match written {
        Sql::Decimal(digits) | Sql::Numeric(digits) | Sql::Dec(digits) => match *digits {
            ExactNumberInfo::None => DataType::Decimal128(18, 3),
            ExactNumberInfo::Precision(precision) => decimal(precision, 0)?,
            ExactNumberInfo::PrecisionAndScale(precision, scale) => decimal(precision, scale)?,
        },
        Sql::Float(ExactNumberInfo::Precision(..25)) => DataType::Float32,
        Sql::Float(ExactNumberInfo::Precision(_)) => DataType::Float64,
        // As in DuckDB, a length limits nothing.
        Sql::Varchar(_) | Sql::Char(_) | Sql::Character(_) | Sql::CharacterVarying(_) | Sql::Nvarchar(_) => {
            TEXT
        }
        Sql::Timestamp(None | Some(6), TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
            types::timestamp_tz()
        }
        Sql::Timestamp(None | Some(6), _) => TIMESTAMP,
        Sql::Timestamp(Some(9), TimezoneInfo::None) => DataType::Timestamp(TimeUnit::Nanosecond, None),
        Sql::Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIME,
        Sql::Array(ArrayElemTypeDef::SquareBracket(item, None)) => types::list_of(of(item)?),
        Sql::Map(key, value) => types::map_of(of(key)?, of(value)?),
        Sql::Tuple(fields) => {
            let fields = fields.iter().map(|field| {
                let Some(name) = &field.field_name else {
                    fail!(Syntax, "each field of a STRUCT needs a name")
                };
                Ok((name.value.clone(), of(&field.field_type)?))
            });
            types::struct_of(fields.collect::<Result<Vec<_>>>()?)
        }
        other => match types::by_name(&other.to_string()) {
            Some(data_type) => data_type,
            None => fail!(Name, "there is no type {other}"),
        },
    })
}

fn decimal(precision: u64, scale: i64) -> Result<DataType> {
    match (u8::try_from(precision), i8::try_from(scale)) {
        (Ok(precision @ 1..=DECIMAL128_MAX_PRECISION), Ok(scale @ 0..)) if scale as u8 <= precision => {
            Ok(DataType::Decimal128(precision, scale))
        }
        _ => fail!(
            Type,
            "a DECIMAL has 1 to {DECIMAL128_MAX_PRECISION} digits, and no more than those after its point"
        ),
    }
}
