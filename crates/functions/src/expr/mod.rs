//! Typed expressions. Every operand already has the type that its operator takes.

pub(crate) mod kernel;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, ScalarUDF};

use crate::Kernel;
use crate::types::TEXT;

/// A column's identity within one query, whatever it is called and wherever it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId(pub usize);

/// An operation on the values of one row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    /// What it does.
    pub kind: Kind,
    /// Its operands.
    pub args: Vec<Expr>,
    /// One of the types of [`crate::types`].
    pub data_type: DataType,
}

/// What an [`Expr`] does with its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A column of the input, or a lambda's parameter.
    Column(ColumnId),
    /// A constant.
    Literal(ScalarValue),
    /// Text in single quotes, which takes the type that it is used as.
    Quoted(String),
    /// One of our kernels.
    Call(&'static Kernel),
    /// A function of the caller's, which may give another value each time.
    External(Arc<ScalarUDF>),
    /// A cast that cannot fail or lose anything, which Arrow does and statistics see through.
    Widen,
    /// Of two [keys](crate::key) of one flat type.
    Compare(Operator),
    /// Of any number of conditions. One that [can fail](Expr::can_fail) sees only the rows still undecided.
    And,
    /// Like `And`.
    Or,
    /// Of one condition.
    Not,
    /// Of one value.
    IsNull,
    /// Conditions and results by turns, and last the result if no condition holds.
    Case,
    /// A key, and constants of its type.
    InList,
    /// Text, and a pattern in which a backslash escapes.
    Like {
        /// Whether this is `ILIKE`.
        ignores_case: bool,
    },
    /// A field within a struct, by the exact names on the way to it.
    Field(Vec<String>),
    /// The text of a value: as its file spells it if it was read from text, and else as a cast gives it.
    Spelled,
    /// An operand of a function on lists. Its one operand is the body, and these are its parameters.
    Lambda(Vec<ColumnId>),
}

/// One term of an `ORDER BY`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    /// The [key](crate::key) of the value to order by.
    pub expr: Expr,
    /// Whether the greatest comes first.
    pub descending: bool,
    /// Whether nulls come before all values.
    pub nulls_first: bool,
}

impl SortKey {
    /// The least first, and nulls last.
    pub fn ascending(expr: Expr) -> Self {
        Self { expr, descending: false, nulls_first: false }
    }
}

impl Expr {
    /// An operation, as it is given.
    pub fn new(kind: Kind, args: Vec<Self>, data_type: DataType) -> Self {
        Self { kind, args, data_type }
    }

    /// A column of the input.
    pub fn column(id: ColumnId, data_type: DataType) -> Self {
        Self::new(Kind::Column(id), Vec::new(), data_type)
    }

    /// A constant.
    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        let data_type = value.data_type();
        Self::new(Kind::Literal(value), Vec::new(), data_type)
    }

    /// The null of a type.
    pub fn null(data_type: &DataType) -> Self {
        Self::literal(ScalarValue::try_new_null(data_type).unwrap_or(ScalarValue::Null))
    }

    /// Text in single quotes.
    pub fn quoted(text: impl Into<String>) -> Self {
        Self::new(Kind::Quoted(text.into()), Vec::new(), TEXT)
    }

    /// Whether all of the conditions hold.
    pub fn and(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::junction(Kind::And, terms, true)
    }

    /// Whether any of the conditions holds.
    pub fn or(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::junction(Kind::Or, terms, false)
    }

    fn junction(kind: Kind, terms: impl IntoIterator<Item = Self>, neutral: bool) -> Self {
        let mut flat = Vec::new();
        for term in terms {
            match term.as_bool() {
                Some(value) if value == neutral => {}
                Some(_) => return term,
                None if term.kind == kind => flat.extend(term.args),
                None => flat.push(term),
            }
        }
        match flat.len() {
            0 => Self::literal(neutral),
            1 => flat.swap_remove(0),
            _ => Self::new(kind, flat, DataType::Boolean),
        }
    }

    /// The opposite of a condition.
    pub fn negated(mut self) -> Self {
        match (&self.kind, self.as_bool()) {
            (_, Some(value)) => Self::literal(!value),
            (Kind::Not, _) => self.args.swap_remove(0),
            (Kind::Compare(operator), _) if operator.negate().is_some() => {
                Self { kind: operator.negate().map_or(Kind::Not, Kind::Compare), ..self }
            }
            _ => Self::new(Kind::Not, vec![self], DataType::Boolean),
        }
    }

    /// Whether this is null.
    pub fn is_null(self) -> Self {
        match self.as_constant() {
            Some(value) => Self::literal(value.is_null()),
            None => Self::new(Kind::IsNull, vec![self], DataType::Boolean),
        }
    }

    /// The result of the first condition that holds. All results have one type.
    pub fn case(branches: impl IntoIterator<Item = (Self, Self)>, mut otherwise: Self) -> Self {
        let mut args = Vec::new();
        for (condition, result) in branches {
            match (condition.as_bool(), condition.as_constant()) {
                (Some(true), _) => {
                    otherwise = result;
                    break;
                }
                (_, Some(_)) => {}
                _ => args.extend([condition, result]),
            }
        }
        // A choice has one type, however it is used.
        if let Kind::Quoted(text) = otherwise.kind {
            otherwise = Self::literal(ScalarValue::Utf8View(Some(text)));
        }
        if args.is_empty() {
            return otherwise;
        }
        let data_type = otherwise.data_type.clone();
        args.push(otherwise);
        Self::new(Kind::Case, args, data_type)
    }

    /// The column, if this is no more than one.
    pub fn as_column(&self) -> Option<ColumnId> {
        match self.kind {
            Kind::Column(id) => Some(id),
            _ => None,
        }
    }

    /// The value, if this is a constant.
    pub fn as_constant(&self) -> Option<ScalarValue> {
        match &self.kind {
            Kind::Literal(value) => Some(value.clone()),
            Kind::Quoted(text) => Some(ScalarValue::Utf8View(Some(text.clone()))),
            _ => None,
        }
    }

    /// The value, if this is the constant true or false.
    pub fn as_bool(&self) -> Option<bool> {
        match self.kind {
            Kind::Literal(ScalarValue::Boolean(value)) => value,
            _ => None,
        }
    }

    /// The text, if this is constant text.
    pub fn as_text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Quoted(text) | Kind::Literal(ScalarValue::Utf8View(Some(text))) => Some(text),
            _ => None,
        }
    }

    /// Whether `test` holds for this or any part of it.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    /// Visits each use of a column, but for the parameters of its own lambdas.
    pub fn for_each_column(&self, visit: &mut dyn FnMut(ColumnId)) {
        match &self.kind {
            Kind::Column(id) => visit(*id),
            Kind::Lambda(parameters) => self.args[0].for_each_column(&mut |id| {
                if !parameters.contains(&id) {
                    visit(id);
                }
            }),
            _ => self.args.iter().for_each(|arg| arg.for_each_column(visit)),
        }
    }

    /// Replaces the outermost parts for which `replacement` has one.
    pub fn replace(&mut self, replacement: &mut impl FnMut(&Self) -> Option<Self>) {
        match replacement(self) {
            Some(new) => *self = new,
            None => self.args.iter_mut().for_each(|arg| arg.replace(replacement)),
        }
    }

    /// How many operations it has.
    pub fn size(&self) -> usize {
        1 + self.args.iter().map(Self::size).sum::<usize>()
    }

    /// Whether it may give another value each time.
    pub fn is_volatile(&self) -> bool {
        self.any(&mut |part| match part.kind {
            Kind::Call(kernel) => kernel.is_volatile(),
            ref other => matches!(other, Kind::External(_)),
        })
    }

    /// Whether it refuses some ordinary values, as a cast from text or a division does. Overflow does not count.
    pub fn can_fail(&self) -> bool {
        self.any(&mut |part| matches!(part.kind, Kind::Call(kernel) if kernel.can_fail(&part.args)))
    }
}
