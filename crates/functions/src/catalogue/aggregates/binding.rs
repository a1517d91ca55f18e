//! From a call of an aggregate to an expression over primitives.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;

use super::primitive::{is_ordered, primitive};
use super::sum::Total;
use super::tally::keeps_spelling;
use super::{AggregateCall, Modifiers, all_entries};
use crate::catalogue::{apply, unknown};
use crate::error::error;
use crate::signature::resolve;
use crate::types::{self, INTERVAL, TEXT, TIMESTAMP};
use crate::{Arguments, Expr, Function, Kind, Result, SortKey, cast, key, lookup, sort_key};

/// The rows that are aggregated: those of a group, or of a frame.
pub(crate) trait Target {
    /// The result of `call`.
    fn column(&mut self, call: AggregateCall) -> Result<Expr>;
    /// What to order by, for a result that follows the order of the input.
    fn input_order(&mut self) -> Option<Expr>;
    /// Whether each row has a result of its own.
    fn is_moving(&self) -> bool;
}

/// A call whose arguments fit a signature.
pub(super) struct Call<'a> {
    pub name: &'static str,
    pub args: Vec<Expr>,
    distinct: bool,
    filter: Option<Expr>,
    order: Vec<SortKey>,
    target: &'a mut dyn Target,
}

pub(crate) fn bind(
    name: &str,
    arguments: Arguments,
    modifiers: Modifiers,
    target: &mut dyn Target,
) -> Result<Expr> {
    let function = lookup(name).ok_or_else(|| unknown(name))?;
    let entry = all_entries().find(|entry| entry.function.name == function.name);
    let entry = entry.ok_or_else(|| error!(Syntax, "{name} is not an aggregate"))?;
    let Modifiers { distinct, filter, order, ignores_nulls } = modifiers;
    let mut values = positional(function, arguments)?;
    if let [by] = &order[..]
        && is_within_group(function.name, &values)
    {
        values.insert(0, unkeyed(&by.expr).clone());
    }
    if distinct && !order.iter().all(|by| is_made_of(&by.expr, &values)) {
        return Err(error!(Syntax, "{name}(DISTINCT ...) can be ordered only by its arguments"));
    }
    if let Some(first) = values.first_mut() {
        *first = settled(first.clone());
    }
    let args = resolve(function, values)?.args.into_iter().map(settled).collect();
    let mut call = Call { name: function.name, args, distinct, filter, order, target };
    if ignores_nulls && !call.args.is_empty() {
        call.skip_nulls(0);
    }
    (entry.bind)(call)
}

pub(crate) fn positional(function: &Function, arguments: Arguments) -> Result<Vec<Expr>> {
    match arguments.names.iter().flatten().next() {
        Some(name) => Err(error!(Name, "{} has no argument named {name}", function.name)),
        None => Ok(arguments.values),
    }
}

/// Whether the value is missing from the arguments, because `WITHIN GROUP` gives it.
fn is_within_group(name: &str, arguments: &[Expr]) -> bool {
    match arguments {
        [] => name == "mode",
        [share] => matches!(name, "quantile_cont" | "quantile_disc") && share.as_constant().is_some(),
        _ => false,
    }
}

/// The value that a sort key was made of.
fn unkeyed(key: &Expr) -> &Expr {
    match key.kind {
        Kind::Call(kernel) if matches!(kernel.name(), "key" | "ordered_bytes") => unkeyed(&key.args[0]),
        _ => key,
    }
}

fn is_made_of(whole: &Expr, parts: &[Expr]) -> bool {
    parts.contains(whole)
        || (whole.as_column().is_none() && whole.args.iter().all(|operand| is_made_of(operand, parts)))
}

/// Text in quotes as text, and nothing else.
pub(crate) fn settled(value: Expr) -> Expr {
    match value.kind {
        Kind::Quoted(text) => Expr::literal(ScalarValue::Utf8View(Some(text))),
        _ => value,
    }
}

/// A cast that the caller knows to lose nothing that matters.
pub(super) fn retyped(value: Expr, to: &DataType) -> Expr {
    if value.data_type == *to { value } else { Expr::new(Kind::Widen, vec![value], to.clone()) }
}

/// A value in the form in which a tally takes it.
fn tallied(value: Expr) -> Expr {
    if keeps_spelling(&value.data_type) { value } else { key(value) }
}

fn or_zero(value: Expr) -> Result<Expr> {
    let zero = Expr::literal(ScalarValue::new_zero(&value.data_type)?);
    Ok(Expr::case([(value.clone().is_null(), zero)], value))
}

impl Call<'_> {
    /// The primitive `name` of these operands, with the call's modifiers.
    pub fn emit(&mut self, name: &str, mut args: Vec<Expr>) -> Result<Expr> {
        let order = if is_ordered(name) { self.order.clone() } else { Vec::new() };
        if self.distinct {
            args = args.into_iter().map(if name == "count" { key } else { tallied }).collect();
        }
        let filter = self.filter.clone();
        let (function, distinct) = (primitive(name), self.distinct && !args.is_empty());
        let mut call = AggregateCall { function, args, distinct, filter, order, data_type: DataType::Null };
        let types: Vec<_> = call.operands().into_iter().map(|operand| operand.data_type).collect();
        call.data_type = call.function.return_type(&types)?;
        // Operands are computed on all rows, also those that the filter leaves out.
        if let Some(filter) = self.filter.as_ref().filter(|filter| !filter.is_volatile()) {
            for operand in call.args.iter_mut().filter(|operand| operand.can_fail()) {
                *operand = Expr::case([(filter.clone(), operand.clone())], Expr::null(&operand.data_type));
            }
        }
        self.target.column(call)
    }

    /// The primitive that has the function's name.
    pub fn plain(mut self) -> Result<Expr> {
        self.emit(self.name, self.args.clone())
    }

    /// Like [`Self::plain`], for one that counts how often each value occurs.
    fn tally(mut self) -> Result<Expr> {
        self.args[0] = tallied(self.args[0].clone());
        self.plain()
    }

    /// Like [`Self::plain`], for one that repeated values do not change.
    pub fn idempotent(mut self) -> Result<Expr> {
        self.distinct = false;
        self.plain()
    }

    pub fn skip_nulls(&mut self, argument: usize) {
        let is_present = self.args[argument].clone().is_null().negated();
        self.filter = Some(Expr::and(self.filter.take().into_iter().chain([is_present])));
    }

    pub fn constant(&self, place: usize, what: &str) -> Result<ScalarValue> {
        let value = self.args[place].as_constant().filter(|value| !value.is_null());
        value.ok_or_else(|| error!(Value, "{what} of {} must be a constant that is not null", self.name))
    }

    fn how_many(&self, place: usize) -> Result<Expr> {
        match self.constant(place, "the number of values")? {
            ScalarValue::Int64(Some(count @ 1..)) => Ok(Expr::literal(count)),
            _ => Err(error!(Value, "the number of values of {} must be at least 1", self.name)),
        }
    }

    /// The second argument, with minus signs if the order is descending.
    pub fn shares(&self, least: f64) -> Result<Expr> {
        if self.args.len() < 2 {
            return Ok(Expr::literal(0.5));
        }
        let given = self.constant(1, "the share")?.to_array()?;
        let shares = given.as_list_opt::<i32>().map_or_else(|| given.clone(), |list| list.value(0));
        let shares = shares.as_primitive::<Float64Type>();
        if shares.is_empty() || !shares.iter().all(|it| it.is_some_and(|it| (least..=1.0).contains(&it))) {
            return Err(error!(Value, "each share of {} must be from 0 to 1", self.name));
        }
        let is_descending = least < 0.0 && matches!(&self.order[..], [by] if by.descending);
        let signed =
            |share: &f64| ScalarValue::from(if is_descending { -(share + 0.0) } else { share + 0.0 });
        let shares: Vec<_> = shares.values().iter().map(signed).collect();
        Ok(Expr::literal(match given.data_type().is_nested() {
            true => ScalarValue::List(ScalarValue::new_list_nullable(&shares, &DataType::Float64)),
            false => shares[0].clone(),
        }))
    }

    /// The primitive `name`, in the order of the input unless the call has its own.
    pub fn in_order(&mut self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        if self.order.is_empty() && !self.distinct {
            self.order.extend(self.target.input_order().map(SortKey::ascending));
        }
        self.emit(name, args)
    }

    pub fn count(mut self) -> Result<Expr> {
        if !self.distinct && self.args.iter().all(|it| it.as_constant().is_some_and(|it| !it.is_null())) {
            self.args.clear();
        } else if self.args.iter().any(|value| value.data_type.is_null()) {
            self.args = vec![Expr::null(&DataType::Int64)];
        }
        self.emit("count", self.args.clone())
    }

    pub fn total(&mut self, total: Total, value: Expr) -> Result<Expr> {
        let (of_numbers, of_times) =
            if total == Total::Sum { ("sum", "sum_time") } else { ("avg", "avg_time") };
        match total.input_type(std::slice::from_ref(&value.data_type)) {
            Some(input) if input != INTERVAL => self.emit(of_numbers, vec![cast(value, &input)?]),
            _ => self.emit(of_times, vec![value]),
        }
    }

    pub fn extreme(mut self, greatest: bool) -> Result<Expr> {
        let value = self.args[0].clone();
        let data_type = value.data_type.clone();
        let [plain, of_floats, of_booleans] =
            if greatest { ["max", "max_float", "bool_or"] } else { ["min", "min_float", "bool_and"] };
        self.distinct &= self.args.len() > 1;
        if self.args.len() > 1 || data_type.is_nested() || matches!(data_type, INTERVAL | DataType::Null) {
            self.skip_nulls(0);
            self.order.clear();
            self.args.insert(0, value);
            return self.value_at_extreme(greatest);
        }
        match data_type {
            DataType::Boolean => self.emit(of_booleans, vec![value]),
            DataType::Float32 | DataType::Float64 => {
                Ok(retyped(self.emit(of_floats, vec![cast(value, &DataType::Float64)?])?, &data_type))
            }
            _ => self.emit(plain, vec![value]),
        }
    }

    /// `arg_max`, on the rows where none of these arguments is null.
    pub fn arg_extreme(mut self, greatest: bool, present: &[usize]) -> Result<Expr> {
        present.iter().for_each(|&argument| self.skip_nulls(argument));
        self.value_at_extreme(greatest)
    }

    fn value_at_extreme(mut self, greatest: bool) -> Result<Expr> {
        let value = self.args[0].clone();
        self.order.insert(0, sort_key(self.args[1].clone(), greatest, false));
        if self.args.len() == 2 {
            self.distinct = false;
            return self.emit("least_of_earliest", vec![value]);
        }
        if value != self.args[1] {
            self.order.push(sort_key(value.clone(), false, false));
        }
        self.emit("list", vec![value, self.how_many(2)?])
    }

    pub fn pick(mut self, name: &str) -> Result<Expr> {
        self.distinct = false;
        self.in_order(name, self.args.clone())
    }

    pub fn string_agg(mut self) -> Result<Expr> {
        let separator = match self.args.get(1).map(Expr::as_constant) {
            None => ScalarValue::Utf8View(Some(",".to_owned())),
            Some(None) => return Err(error!(Value, "the separator of string_agg must be a constant")),
            Some(Some(separator)) => separator,
        };
        let value = self.args[0].clone();
        let text = if separator.is_null() { Expr::null(&TEXT) } else { cast(value, &TEXT)? };
        self.in_order("string_agg", vec![text, Expr::literal(separator)])
    }

    /// A JSON array or object of the texts `members`.
    pub fn json_group(mut self, brackets: [&str; 2], members: Expr) -> Result<Expr> {
        let text = |text| settled(Expr::quoted(text));
        let members = self.in_order("string_agg", vec![members, text(",")])?;
        let whole = apply("||", [apply("||", [text(brackets[0]), members])?, text(brackets[1])])?;
        cast(whole, &types::JSON)
    }

    pub fn mode(mut self) -> Result<Expr> {
        let value = tallied(self.args[0].clone());
        match &self.order[..] {
            [] => self.emit("mode", vec![value]),
            [by] if !by.descending && unkeyed(&by.expr) == unkeyed(&value) => self.emit("mode", vec![value]),
            _ => self.emit("earliest_mode", vec![value]),
        }
    }

    pub fn histogram(mut self) -> Result<Expr> {
        if self.args[0].data_type.is_null() {
            self.args[0] = Expr::null(&TEXT);
        }
        let Some(bounds) = self.args.get(1).cloned() else { return self.tally() };
        let is_whole = types::item_type(&bounds.data_type).is_some_and(DataType::is_integer);
        let given = &self.args[0].data_type;
        let data_type = if given.is_integer() && is_whole { given.clone() } else { DataType::Float64 };
        self.args[1] = key(cast(bounds, &types::list_of(data_type.clone()))?);
        let bounds = self.constant(1, "the list of bounds")?;
        if bounds.to_array()?.as_list::<i32>().value(0).null_count() > 0 {
            return Err(error!(Value, "the bounds of a histogram cannot be null"));
        }
        self.emit("binned", vec![key(cast(self.args[0].clone(), &data_type)?), Expr::literal(bounds)])
    }

    pub fn picking(mut self) -> Result<Expr> {
        self.args = vec![key(self.args[0].clone()), self.how_many(1)?];
        self.plain()
    }

    /// The first argument as a type that has points between its values, if there is one.
    fn continuous(&self) -> Result<Option<Expr>> {
        let value = self.args[0].clone();
        Ok(Some(key(match &value.data_type {
            number if types::is_whole(number) || number.is_floating() || number.is_null() => {
                cast(value, &DataType::Float64)?
            }
            DataType::Date32 => cast(value, &TIMESTAMP)?,
            DataType::Decimal128(..) | DataType::Timestamp(..) | &types::TIME | &INTERVAL => value,
            _ => return Ok(None),
        })))
    }

    /// Gives a result that was computed in 64 bits the 32 of the first argument.
    fn narrowed(&self, result: Expr) -> Result<Expr> {
        match (&self.args[0].data_type, result.data_type.is_nested()) {
            (DataType::Float32, true) => cast(result, &types::list_of(DataType::Float32)),
            (DataType::Float32, false) => Ok(retyped(result, &DataType::Float32)),
            _ => Ok(result),
        }
    }

    pub fn discrete_quantile(mut self) -> Result<Expr> {
        self.emit("quantile_disc", vec![tallied(self.args[0].clone()), self.shares(-1.0)?])
    }

    pub fn quantile(mut self) -> Result<Expr> {
        let Some(value) = self.continuous()? else { return self.discrete_quantile() };
        let name = if self.target.is_moving() { "moving_quantile_cont" } else { "quantile_cont" };
        let result = self.emit(name, vec![value, self.shares(-1.0)?])?;
        self.narrowed(result)
    }

    pub fn mad(mut self) -> Result<Expr> {
        let value = self.continuous()?.ok_or_else(|| error!(Type, "mad takes numbers or times"))?;
        let result = self.emit("mad", vec![value])?;
        self.narrowed(result)
    }

    pub fn approx_quantile(mut self) -> Result<Expr> {
        let (value, shares) = (self.args[0].clone(), self.shares(0.0)?);
        if !value.data_type.is_numeric() {
            return self.discrete_quantile();
        }
        let data_type = value.data_type.clone();
        let data_type = if shares.data_type.is_nested() { types::list_of(data_type) } else { data_type };
        cast(self.emit("approx_quantile", vec![cast(value, &DataType::Float64)?, shares])?, &data_type)
    }

    pub fn approx_count_distinct(mut self) -> Result<Expr> {
        let value = key(self.args[0].clone());
        let is_hashed = value.data_type.is_integer() || matches!(value.data_type, DataType::Date32 | TEXT);
        self.distinct = false;
        let count =
            self.emit("approx_distinct", vec![if is_hashed { value } else { cast(value, &TEXT)? }])?;
        or_zero(retyped(count, &DataType::Int64))
    }

    pub fn regr_count(self) -> Result<Expr> {
        or_zero(retyped(self.plain()?, &DataType::Int64))
    }

    pub fn entropy(self) -> Result<Expr> {
        or_zero(self.tally()?)
    }
}
