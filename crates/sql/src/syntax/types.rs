//! DuckDB's names for types.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{DataType as Sql, ExactNumberInfo, TimezoneInfo};

use crate::functions::in_utc;

#[derive(Debug)]
pub(super) struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, sql: &Sql) -> Result<Option<FieldRef>> {
        let data_type = match sql {
            // DataFusion's nanoseconds would end in the year 2262.
            Sql::Timestamp(None, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => in_utc(),
            Sql::Timestamp(None, _) | Sql::Datetime(None) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Sql::HugeInt => DataType::Decimal128(38, 0),
            Sql::UBigInt => DataType::UInt64,
            Sql::Int64 => DataType::Int64,
            Sql::Float(ExactNumberInfo::Precision(25..)) => DataType::Float64,
            Sql::JSON => DataType::Utf8,
            Sql::Blob(None) => DataType::Binary,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}
