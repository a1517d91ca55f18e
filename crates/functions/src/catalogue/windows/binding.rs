//! From a call with `OVER` to a [`WindowCall`].

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::framed::{Direction, Measure, Plan};
use super::frames::{Edge, Shape};
use super::positions::Position;
use super::{Bound, Exclude, Frame, Over, Units, WindowCall};
use crate::aggregates::{self, Target, positional, settled};
use crate::catalogue::{apply, unknown};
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
}

/// The `value` of the latest row so far on which `is_set` is true.
pub fn carry_forward(
    value: Expr,
    is_set: Expr,
    partition: Vec<Expr>,
    order: Vec<SortKey>,
) -> Result<WindowCall> {
    let (data_type, direction) = (value.data_type.clone(), Direction::default());
    let (units, exclude) = (Units::Rows, Exclude::NoOthers);
    let shape = Shape {
        units,
        start: Edge::First,
        end: Edge::Current,
        exclude,
        peers: 0,
        direction,
        is_steady: true,
    };
    let args = Plan { shape, measure: Measure::CarryForward }.with(&data_type, [value, is_set])?;
    Ok(WindowCall { partition, order, data_type, args })
}

/// Whether moving ascending keys of this type by `distance` leaves them ascending.
fn is_steady(key: &DataType, distance: &Expr) -> bool {
    match distance.as_constant() {
        // A month before a later time can be an earlier time, and so can a day where clocks change.
        Some(ScalarValue::IntervalMonthDayNano(Some(interval))) => match key {
            DataType::Date32 => true,
            DataType::Timestamp(_, Some(zone)) if &**zone != "UTC" => {
                interval.months == 0 && interval.days == 0
            }
            _ => interval.months == 0,
        },
        constant => constant.is_some_and(|constant| !constant.is_null()),
    }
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

    /// The sort key and the value of it that is so far from the current row's, and whether that is [steady](is_steady).
    fn reach(&self, bound: &Bound, distance: &Expr) -> Result<([Expr; 2], bool)> {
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
        let is_steady = is_steady(&key.data_type, &distance);
        Ok((comparable(key.clone(), apply(operator, [key, distance])?)?.into(), is_steady))
    }

    /// A call with the operands that [`Plan`] describes.
    fn framed(&mut self, measure: Measure, rest: Vec<Expr>, data_type: DataType) -> Result<Expr> {
        let Frame { units, start, end, exclude } = &self.frame;
        let has_peers = *units != Units::Rows || matches!(exclude, Exclude::Group | Exclude::Ties);
        let mut operands = if has_peers { self.peers.clone() } else { Vec::new() };
        let (peers, mut is_steady) = (operands.len(), true);
        for bound in [start, end] {
            match bound.distance() {
                Some(distance) if *units == Units::Range => {
                    let (pair, steady) = self.reach(bound, distance)?;
                    operands.extend(pair);
                    is_steady &= steady;
                }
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
            is_steady,
        };
        let args = Plan { shape, measure }.with(&data_type, operands.into_iter().chain(rest))?;
        let (partition, order) = (self.partition.clone(), self.order.clone());
        Ok(self.calls.window(WindowCall { partition, order, data_type, args }))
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
        let follows_input = self.partition.is_empty() && self.peers.is_empty() && !self.order.is_empty();
        if order.is_empty() && position == RowNumber && follows_input {
            return Ok(self.order.swap_remove(0).expr);
        }
        let measure =
            Measure::Position { position, ignores_nulls, order: order.iter().map(Direction::of).collect() };
        self.framed(measure, order.into_iter().map(|key| key.expr).chain(args).collect(), data_type)
    }
}

impl Target for Window<'_> {
    fn column(&mut self, call: AggregateCall) -> Result<Expr> {
        let Frame { units, start, end, .. } = &self.frame;
        if *units == Units::Rows && (start.edge(), end.edge()) != (Edge::First, Edge::Last) {
            self.follow_input();
        }
        let operands = call.operands();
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
