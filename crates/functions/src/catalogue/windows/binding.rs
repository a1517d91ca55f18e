//! From a call with `OVER` to a [`WindowCall`].

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, IntervalMonthDayNano};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits, WindowUDF};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;

use super::framed::{self, Direction, Measure, Plan};
use super::frames::{Edge, Shape};
use super::positions::Position;
use super::{Bound, Exclude, Frame, Over, Units, WindowCall, unbounded_start, window_udfs};
use crate::aggregates::{self, Target, positional, primitive, retyped, settled, standalone};
use crate::catalogue::{apply, unknown};
use crate::coercion::integer_literal;
use crate::error::error;
use crate::signature::resolve;
use crate::types::{self, HUGEINT, INTERVAL};
use crate::{
    AggregateCall, Arguments, Calls, Class, Expr, Modifiers, Result, SortKey, cast, comparable, lookup,
};

/// Any window function or aggregate, over `over`.
///
/// With no `ORDER BY`, one that depends on the order of the rows follows [`Calls::ordinal`].
pub fn window(
    name: &str,
    arguments: Arguments,
    modifiers: Modifiers,
    over: Over,
    calls: &mut dyn Calls,
) -> Result<Expr> {
    let mut function = lookup(name).ok_or_else(|| unknown(name))?;
    let picks_rows = modifiers.distinct || modifiers.filter.is_some();
    if matches!(function.name, "first" | "last") && !picks_rows {
        function = lookup(&format!("{}_value", function.name)).unwrap_or(function);
    }
    let mut window = Window::new(over, calls)?;
    match (function.class, Position::named(function.name)) {
        (Class::Aggregate, _) => aggregates::bind(name, arguments, modifiers, &mut window),
        (_, None) => Err(error!(Syntax, "{name} is not an aggregate, so it takes no OVER")),
        _ if picks_rows => Err(error!(Syntax, "the window function {name} takes no FILTER or DISTINCT")),
        (_, Some(position)) => {
            let args = resolve(function, positional(function, arguments)?)?.args;
            window.position(function.name, position, args, modifiers)
        }
    }
}

struct Window<'a> {
    partition: Vec<Expr>,
    /// What the rows are sorted by.
    order: Vec<SortKey>,
    /// The keys in which peers tie. The order of the input is not one of them.
    peers: Vec<Expr>,
    frame: Frame,
    calls: &'a mut dyn Calls,
}

const WHOLE_PARTITION: Frame = Frame {
    units: Units::Rows,
    start: Bound::UnboundedPreceding,
    end: Bound::UnboundedFollowing,
    exclude: Exclude::NoOthers,
};

/// DataFusion adds distances to row numbers without checking.
const FARTHEST_STREAMED: i64 = 1 << 30;

impl Bound {
    fn distance(&self) -> Option<&Expr> {
        match self {
            Self::Preceding(distance) | Self::Following(distance) => Some(distance),
            _ => None,
        }
    }

    fn edge(&self) -> Edge {
        match self {
            Self::UnboundedPreceding => Edge::First,
            Self::Preceding(_) => Edge::Preceding,
            Self::CurrentRow => Edge::Current,
            Self::Following(_) => Edge::Following,
            Self::UnboundedFollowing => Edge::Last,
        }
    }

    /// How many rows after the current one, if that is a constant.
    fn rows_ahead(&self) -> Option<i64> {
        let rows = |distance| integer_literal(distance).filter(|rows| (0..FARTHEST_STREAMED).contains(rows));
        match self {
            Self::UnboundedPreceding => Some(i64::MIN),
            Self::Preceding(distance) => rows(distance).map(|rows| -rows),
            Self::CurrentRow => Some(0),
            Self::Following(distance) => rows(distance),
            Self::UnboundedFollowing => Some(i64::MAX),
        }
    }
}

fn bound_at(rows_ahead: i64) -> WindowFrameBound {
    match rows_ahead {
        i64::MIN => unbounded_start(),
        i64::MAX => WindowFrameBound::Following(None::<u64>.into()),
        0 => WindowFrameBound::CurrentRow,
        rows if rows < 0 => WindowFrameBound::Preceding(rows_ahead.unsigned_abs().into()),
        _ => WindowFrameBound::Following(rows_ahead.unsigned_abs().into()),
    }
}

/// A constant distance that DataFusion subtracts from this key exactly.
fn streamed_distance(key: &DataType, distance: &Expr) -> Option<ScalarValue> {
    let whole = integer_literal(distance).filter(|whole| (1..FARTHEST_STREAMED).contains(whole));
    let interval = match (key, distance.as_constant()?) {
        (DataType::Int64, _) => return whole.map(Into::into),
        (_, ScalarValue::IntervalMonthDayNano(interval)) => interval?,
        (DataType::Date32, _) => IntervalMonthDayNano::new(0, whole?.try_into().ok()?, 0),
        _ => return None,
    };
    let is_exact = match key {
        DataType::Date32 => interval.nanoseconds == 0,
        // A month before a later time can be an earlier time.
        DataType::Timestamp(..) => interval.months == 0,
        _ => false,
    };
    let is_positive = interval.months >= 0 && interval.days >= 0 && interval.nanoseconds >= 0;
    (is_exact && is_positive).then_some(ScalarValue::IntervalMonthDayNano(Some(interval)))
}

/// Whether DataFusion compares and carries single values of this type rightly.
fn is_plain(value: &Expr) -> bool {
    !value.data_type.is_nested() && !value.data_type.is_null()
}

fn borrowed(name: &str) -> Option<Arc<WindowUDF>> {
    window_udfs().iter().find(|function| function.name() == name).cloned()
}

/// Whether the accumulator of `call` can take rows out again.
fn slides(call: &AggregateCall) -> Result<bool> {
    let (mut operands, mut fields) = (Vec::<Arc<dyn PhysicalExpr>>::new(), Vec::new());
    for operand in call.operands() {
        operands.push(Arc::new(Literal::new(
            operand.as_constant().unwrap_or(ScalarValue::try_new_null(&operand.data_type)?),
        )));
        fields.push(Arc::new(Field::new("", operand.data_type, true)));
    }
    Ok(standalone(call.function.clone(), &operands, &fields, call.distinct)?
        .create_sliding_accumulator()
        .is_ok())
}

impl<'a> Window<'a> {
    fn new(Over { partition, mut order, frame }: Over, calls: &'a mut dyn Calls) -> Result<Self> {
        let mut frame =
            frame.unwrap_or(Frame { units: Units::Range, end: Bound::CurrentRow, ..WHOLE_PARTITION });
        let (start, end) = (frame.start.edge(), frame.end.edge());
        if start == Edge::Last || end == Edge::First || start > end {
            return Err(error!(Syntax, "the frame of a window cannot start after its end"));
        }
        let has_distance = frame.start.distance().or(frame.end.distance()).is_some();
        if frame.units != Units::Range || !has_distance {
            order.retain(|key| key.expr.as_constant().is_none());
        } else if order.len() != 1 {
            return Err(error!(
                Syntax,
                "a RANGE frame with a distance needs exactly one ORDER BY expression"
            ));
        }
        if order.is_empty() && frame.units != Units::Rows && !has_distance {
            frame = Frame { exclude: frame.exclude, ..WHOLE_PARTITION };
        }
        let peers = order.iter().map(|key| key.expr.clone()).collect();
        Ok(Self { partition, order, peers, frame, calls })
    }

    fn follow_input(&mut self) {
        if self.order.is_empty() {
            self.order.extend(self.calls.ordinal().map(SortKey::ascending));
        }
    }

    fn add(&mut self, call: WindowCall) -> Expr {
        self.calls.window(WindowCall { partition: self.partition.clone(), order: self.order.clone(), ..call })
    }

    /// The frame, if DataFusion finds its rows rightly.
    fn streamed_frame(&self) -> Option<WindowFrame> {
        let Frame { units, start, end, exclude: Exclude::NoOthers } = &self.frame else { return None };
        let by_peers = start.distance().or(end.distance()).is_none();
        let (units, start, end) = match (units, start, end) {
            (Units::Rows, ..) => {
                let (start, end) = (start.rows_ahead()?, end.rows_ahead()?);
                (start <= end.min(0)).then(|| (WindowFrameUnits::Rows, bound_at(start), bound_at(end)))?
            }
            _ if !self.peers.iter().all(is_plain) => return None,
            _ if by_peers => {
                (WindowFrameUnits::Range, bound_at(start.rows_ahead()?), bound_at(end.rows_ahead()?))
            }
            (Units::Range, Bound::Preceding(distance), Bound::CurrentRow) => {
                let distance = streamed_distance(&self.peers[0].data_type, distance)?;
                (WindowFrameUnits::Range, WindowFrameBound::Preceding(distance), WindowFrameBound::CurrentRow)
            }
            _ => return None,
        };
        Some(WindowFrame::new_bounds(units, start, end))
    }

    /// The sort key, and the value of it that is so far from the current row's.
    fn reach(&self, bound: &Bound, distance: &Expr) -> Result<[Expr; 2]> {
        let SortKey { expr: key, descending, .. } = &self.order[0];
        let (key, distance) = match &key.data_type {
            DataType::UInt64 => (cast(key.clone(), &HUGEINT)?, distance.clone()),
            whole if whole.is_integer() => (cast(key.clone(), &DataType::Int64)?, distance.clone()),
            DataType::Date32 if distance.data_type.is_integer() => (key.clone(), distance.clone()),
            time if time.is_temporal() => {
                (key.clone(), crate::coercion::implicit(distance.clone(), &INTERVAL)?)
            }
            number if number.is_numeric() || number.is_null() => (key.clone(), distance.clone()),
            other => {
                let name = types::sql_name(other);
                return Err(error!(
                    Type,
                    "a RANGE frame with a distance orders by numbers or times, not {name}"
                ));
            }
        };
        let operator = if matches!(bound, Bound::Preceding(_)) == *descending { "+" } else { "-" };
        Ok(comparable(key.clone(), apply(operator, [key, distance])?)?.into())
    }

    /// A call of our own function, with the operands that [`Plan`] describes.
    fn framed(&mut self, measure: Measure, rest: Vec<Expr>, data_type: DataType) -> Result<Expr> {
        let Frame { units, start, end, exclude } = &self.frame;
        let has_peers = *units != Units::Rows || matches!(exclude, Exclude::Group | Exclude::Ties);
        let mut operands = if has_peers { self.peers.clone() } else { Vec::new() };
        let peers = operands.len();
        for bound in [start, end] {
            match bound.distance() {
                Some(distance) if *units == Units::Range => operands.extend(self.reach(bound, distance)?),
                Some(distance) => operands.push(cast(distance.clone(), &DataType::Int64)?),
                None => {}
            }
        }
        let direction = self.order.first().map(Direction::of).unwrap_or_default();
        let shape = Shape {
            units: *units,
            start: start.edge(),
            end: end.edge(),
            exclude: *exclude,
            peers,
            direction,
        };
        let heading = [Expr::null(&data_type), Plan { shape, measure }.literal()?];
        let args = heading.into_iter().chain(operands).chain(rest).collect();
        Ok(self.add(WindowCall::new(framed::function(), args, data_type)))
    }

    fn position(
        mut self,
        name: &str,
        position: Position,
        mut args: Vec<Expr>,
        modifiers: Modifiers,
    ) -> Result<Expr> {
        use Position::*;
        let Modifiers { order, ignores_nulls, .. } = modifiers;
        let (is_value, is_rank) = (
            matches!(position, First | Last | Nth),
            matches!(position, Rank | DenseRank | PercentRank | CumeDist),
        );
        if ignores_nulls && !is_value && !matches!(position, Lag | Lead) {
            return Err(error!(Syntax, "{name} takes no IGNORE NULLS"));
        } else if !order.is_empty() && position == DenseRank {
            return Err(error!(Syntax, "dense_rank takes no ORDER BY inside its brackets"));
        } else if !order.is_empty() && !is_value && self.frame.exclude != Exclude::NoOthers {
            return Err(error!(Unsupported, "{name} cannot have both an ORDER BY of its own and EXCLUDE"));
        } else if order.is_empty() && !is_value {
            self.frame = WHOLE_PARTITION;
        }
        if !is_rank || !order.is_empty() {
            self.follow_input();
        }
        if matches!(position, Lag | Lead) {
            let mut given = args.into_iter();
            let (value, rows, default) = (given.next(), given.next(), given.next());
            let [value, default] =
                [value, default].map(|it| it.unwrap_or_else(|| Expr::null(&DataType::Null)));
            let data_type =
                if value.data_type.is_null() { &default.data_type } else { &value.data_type }.clone();
            args = vec![
                cast(value, &data_type)?,
                rows.unwrap_or_else(|| Expr::literal(1_i64)),
                cast(default, &data_type)?,
            ];
        }
        let args: Vec<_> = args.into_iter().map(settled).collect();
        let data_type = match position {
            RowNumber | Rank | DenseRank | Ntile => DataType::Int64,
            PercentRank | CumeDist => DataType::Float64,
            Lag | Lead | First | Last | Nth => args[0].data_type.clone(),
        };
        if order.is_empty() {
            if position == RowNumber
                && self.partition.is_empty()
                && self.peers.is_empty()
                && !self.order.is_empty()
            {
                return Ok(self.order.swap_remove(0).expr);
            }
            if let Some(call) = self.streamed(name, position, &args, ignores_nulls, &data_type) {
                return Ok(retyped(self.add(call), &data_type));
            }
        }
        let measure =
            Measure::Position { position, ignores_nulls, order: order.iter().map(Direction::of).collect() };
        self.framed(measure, order.into_iter().map(|key| key.expr).chain(args).collect(), data_type)
    }

    /// The call, if DataFusion computes it rightly.
    fn streamed(
        &self,
        name: &str,
        position: Position,
        args: &[Expr],
        ignores_nulls: bool,
        data_type: &DataType,
    ) -> Option<WindowCall> {
        use Position::*;
        let call =
            |data_type: &DataType| Some(WindowCall::new(borrowed(name)?, args.to_vec(), data_type.clone()));
        let is_near = |rows| integer_literal(rows).is_some_and(|rows| (1..FARTHEST_STREAMED).contains(&rows));
        match (position, args) {
            (RowNumber | Rank | DenseRank, _) => call(&DataType::UInt64),
            (PercentRank | CumeDist, _) => call(data_type),
            (Last, [value]) if ignores_nulls && self.frame.start == Bound::UnboundedPreceding => {
                let args = vec![value.clone(), value.clone().is_null().negated()];
                let call = WindowCall::new(primitive("carry_forward"), args, data_type.clone());
                Some(WindowCall { frame: self.streamed_frame()?, ..call })
            }
            (_, [value, ..]) if ignores_nulls || !is_plain(value) => None,
            (Lag | Lead, [_, rows, default]) if is_near(rows) && default.as_constant().is_some() => {
                call(data_type)
            }
            (First | Last | Nth, [_, rest @ ..])
                if rest.iter().all(is_near) && self.frame.end.edge() >= Edge::Current =>
            {
                Some(WindowCall { frame: self.streamed_frame()?, ..call(data_type)? })
            }
            _ => None,
        }
    }
}

impl Target for Window<'_> {
    fn column(&mut self, call: AggregateCall) -> Result<Expr> {
        let Frame { units, start, end, .. } = &self.frame;
        if *units == Units::Rows && (start.edge(), end.edge()) != (Edge::First, Edge::Last) {
            self.follow_input();
        }
        let operands = call.operands();
        if let Some(frame) = self.streamed_frame()
            && (frame.is_ever_expanding() || slides(&call)?)
        {
            let AggregateCall { function, distinct, filter, data_type, .. } = call;
            return Ok(self.add(WindowCall {
                distinct,
                filter,
                frame,
                ..WindowCall::new(function, operands, data_type)
            }));
        }
        let measure = Measure::Aggregate {
            name: call.name().to_owned(),
            distinct: call.distinct,
            has_filter: call.filter.is_some(),
        };
        self.framed(measure, call.filter.into_iter().chain(operands).collect(), call.data_type)
    }

    /// The rows of a frame arrive in order, so they need no key of their own.
    fn input_order(&mut self) -> Option<Expr> {
        self.follow_input();
        None
    }

    fn is_moving(&self) -> bool {
        self.frame != WHOLE_PARTITION
    }
}
