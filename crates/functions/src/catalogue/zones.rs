//! Instants as the clocks of one time zone show them.
//!
//! The zone is part of an instant's type. So every cast finds it there, on any machine, and so do the writers.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;

use crate::calendar::{self, Interval, MINUTE, Part, SECOND, Unit, Zone, zone_of};
use crate::catalogue::apply;
use crate::error::error;
use crate::input::{Moment, Span};
use crate::types::{self, INTERVAL, TIMESTAMP, list_of, map_of, struct_of};
use crate::{Arguments, Class, Expr, Kernel, Result, call, cast, convert, lookup, signature};

pub(crate) static KERNELS: &[&Kernel] = &[&SHIFT];

/// Months and days move the clocks, and the rest is time that passes.
static SHIFT: Kernel = Kernel::new("shift_in_zone", |a| {
    let zone = Zone::named(zone_of(a.result).unwrap_or("UTC"))?;
    a.try_map((Moment, Span), |(mut instant, by)| {
        if (by.months, by.days) != (0, 0) {
            instant =
                zone.instant(calendar::shift(zone.local(instant)?, Interval { nanoseconds: 0, ..by }, 1)?)?;
        }
        calendar::timestamp(0, instant.saturating_add(by.nanoseconds / 1000))
    })
});

/// The zone in which instants become dates, times and text. The default is UTC.
#[derive(Clone, Debug, Default)]
pub struct TimeZone(Option<Arc<str>>);

impl TimeZone {
    /// The zone that the IANA database calls so.
    pub fn named(name: &str) -> Result<Self> {
        Zone::named(name)?;
        Ok(Self((!name.eq_ignore_ascii_case("utc")).then(|| name.into())))
    }

    /// The same type, with each instant within it in this zone.
    pub fn apply_to(&self, data_type: &DataType) -> DataType {
        let Some(zone) = &self.0 else { return data_type.clone() };
        match data_type {
            DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.clone())),
            DataType::List(item) => list_of(self.apply_to(item.data_type())),
            DataType::Struct(fields) => {
                struct_of(fields.iter().map(|field| (field.name().clone(), self.apply_to(field.data_type()))))
            }
            other => types::entry_types(other).map_or_else(
                || other.clone(),
                |(key, value)| map_of(self.apply_to(key), self.apply_to(value)),
            ),
        }
    }

    /// The same value, with each instant within it in this zone.
    pub fn adopt(&self, value: Expr) -> Expr {
        let data_type = self.apply_to(&value.data_type);
        convert(value, &data_type)
    }

    /// What [`call`] gives, for one who lives in this zone.
    pub fn call(&self, name: &str, mut arguments: Arguments) -> Result<Expr> {
        let (Some(zone), Some(function)) = (&self.0, lookup(name).filter(|it| it.class == Class::Scalar))
        else {
            return call(name, arguments);
        };
        let now = Expr::literal(ScalarValue::TimestampMicrosecond(Some(arguments.now), Some(zone.clone())));
        let instant = now.data_type.clone();
        match (function.name, &mut arguments.values) {
            ("today" | "current_localtimestamp" | "current_localtime", _) => {
                return cast(now, &call(name, arguments)?.data_type);
            }
            ("ago", values) if values.len() == 1 => {
                return self.call("-", Arguments::of(vec![now, cast(values.remove(0), &INTERVAL)?]));
            }
            ("age", values) if values.len() == 1 => values.insert(0, cast(now, &DataType::Date32)?),
            ("make_timestamptz", values) if values.len() == 6 => values.push(Expr::quoted(&**zone)),
            _ => {}
        }
        arguments.names.resize(arguments.values.len(), None);
        let takes_moments = function.signatures.iter().any(|it| it.parameters().any(|word| word == "moment"));
        if !takes_moments || arguments.values.iter().all(|value| zone_of(&value.data_type).is_none()) {
            return Ok(self.adopt(call(name, arguments)?));
        }
        let typed = signature::resolve(function, arguments.values.clone())?.args;
        // Beside an instant, a date or a local time is one of this zone.
        let args = arguments.values.into_iter().zip(typed).map(|(given, typed)| match typed.data_type {
            DataType::Timestamp(..) => cast(given, &instant),
            _ => Ok(typed),
        });
        let result = on_instants(function.name, args.collect::<Result<_>>()?, &instant)?;
        Ok(self.adopt(result))
    }
}

/// A call of a function of dates, all of whose moments have the type `instant`.
fn on_instants(name: &str, mut args: Vec<Expr>, instant: &DataType) -> Result<Expr> {
    let part_name = match name {
        "date_part" | "date_trunc" | "date_diff" | "date_sub" => {
            args[0].as_text().map(str::to_lowercase).ok_or_else(|| {
                error!(
                    Unsupported,
                    "once a time zone is set, {name} takes the name of one part as a constant"
                )
            })?
        }
        _ => name.to_owned(),
    };
    let part = Part::named(&part_name).ok();
    let is_within_day = matches!(part.and_then(Part::unit), Some(Unit::Micros(_)));
    let steps_within_day = |step: &Expr| matches!(step.as_constant(), Some(ScalarValue::IntervalMonthDayNano(Some(step))) if (step.months, step.days) == (0, 0));
    let (local, last) = (|value: &Expr| cast(value.clone(), &TIMESTAMP), args.len() - 1);
    match name {
        "+" | "-" if args.iter().any(|arg| arg.data_type == INTERVAL) => {
            let by = args.remove(usize::from(args[1].data_type == INTERVAL));
            args.push(if name == "-" { apply("-", [by])? } else { by });
            Ok(Expr::call(&SHIFT, args, instant.clone()))
        }
        "timezone" if last == 1 => apply(name, args),
        _ if part == Some(Part::Offset) => {
            let micros = |value| apply("epoch_us", [value]);
            let ahead = apply("-", [micros(local(&args[last])?)?, micros(args[last].clone())?])?;
            let in_units = |unit: i64| apply("//", [ahead.clone(), Expr::literal(unit)]);
            match &*part_name {
                "timezone_hour" => in_units(60 * MINUTE),
                "timezone_minute" => apply("%", [in_units(MINUTE)?, Expr::literal(60_i64)]),
                _ => in_units(SECOND),
            }
        }
        "-" | "time_bucket" | "strftime" | "to_char" | "epoch_ms" | "epoch_us" => apply(name, args),
        "date_part" | "epoch" if part == Some(Part::Epoch) => apply(name, args),
        "date_diff" | "date_sub" if is_within_day => apply(name, args),
        "range" | "generate_series" if steps_within_day(&args[last]) => apply(name, args),
        // The hour that the clocks repeat stays two hours.
        "date_trunc" if is_within_day => {
            let start = apply(name, [args[0].clone(), local(&args[1])?])?;
            apply("-", [args[1].clone(), apply("-", [local(&args[1])?, start])?])
        }
        _ => {
            let on_clock = |arg: Expr| if arg.data_type == *instant { local(&arg) } else { Ok(arg) };
            let result = apply(name, args.into_iter().map(on_clock).collect::<Result<Vec<_>>>()?)?;
            match &result.data_type {
                DataType::Timestamp(TimeUnit::Microsecond, None) => cast(result, instant),
                list if *list == list_of(TIMESTAMP) => cast(result, &list_of(instant.clone())),
                _ => Ok(result),
            }
        }
    }
}
