//! A column's type, and the rule that chooses it.

use std::collections::BTreeMap;
use std::fmt;

use arrow_schema::{DataType, Field, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::ValueType;
use crate::names::same_name;
use crate::values::Kinds;

const GUESS_KEY: &str = "chunkmill.guessed_type";

/// A column, or a field or item within one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub(super) name: String,
    /// The name in the files, if this is a [twin](Self::twin).
    pub(super) source: Option<String>,
    pub(super) kind: Type,
    pub(super) seen: Kinds,
    /// The kinds that leave the guess as it is. Any other is a surprise.
    pub(super) accepts: Kinds,
    /// Whether the user chose the type, so that a misfit is the data's fault and not the guess's.
    pub(super) is_forced: bool,
    is_spelled: bool,
    /// Fields that were pruned away, and whose names differ from that of a kept one only in letter case.
    pub(super) namesakes: Vec<String>,
}

/// For a column of scalars that was read [as spelled](crate::ReadOptions::spelled), the type that its sample had.
pub fn guessed_type(field: &Field) -> Option<DataType> {
    field.metadata().get(GUESS_KEY)?.parse().ok()
}

/// The type of a column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Type {
    /// No value has been seen.
    Null,
    Boolean,
    Integer,
    BigInteger,
    Float,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Time,
    Timestamp {
        nanos: bool,
        utc: bool,
    },
    Text,
    Json,
    /// If it `is_whole`, a key that is not among the fields is a surprise.
    Struct {
        fields: Vec<Column>,
        is_whole: bool,
    },
    List(Box<Column>),
}

/// The parts of a value that a query needs.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Selection {
    /// All of it.
    Whole,
    /// Only these fields of a struct.
    Fields(BTreeMap<String, Selection>),
}

impl Default for Selection {
    fn default() -> Self {
        Self::Fields(BTreeMap::new())
    }
}

impl Selection {
    /// Adds all that lies under `path`.
    pub fn add(&mut self, path: &[&str]) {
        match (self, path.split_first()) {
            (this, None) => *this = Self::Whole,
            (Self::Fields(fields), Some((name, rest))) => {
                fields.entry((*name).to_owned()).or_default().add(rest)
            }
            (Self::Whole, _) => {}
        }
    }

    /// What is needed of a field, if anything is.
    pub fn get(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Whole => Some(self),
            Self::Fields(fields) => fields.get(name),
        }
    }
}

impl Type {
    /// The narrowest type that keeps every value of these kinds. Nested types come without members.
    pub(super) fn fitting(seen: Kinds) -> Self {
        let scalars = Kinds::TEXT | Kinds::PLACEHOLDER | Kinds::NON_FINITE | Kinds::TYPED;
        let count = |families: &[Kinds]| families.iter().filter(|&&family| seen.has(family)).count();
        if seen.has(Kinds::SHAPELESS) || count(&[Kinds::OBJECT, Kinds::ARRAY, scalars]) > 1 {
            return Self::Json;
        }
        let is_float = seen.has(Kinds::FLOAT | Kinds::NON_FINITE) || seen.needs_own_mark();
        let numbers = Kinds::NUMBER | Kinds::DIGITS | Kinds::NON_FINITE;
        let is_text = seen.has(Kinds::TEXT | Kinds::PLACEHOLDER | Kinds::CODE)
            || count(&[Kinds::BOOLEAN, numbers, Kinds::MOMENT, Kinds::CLOCK]) > 1
            || is_float && seen.has(Kinds::WIDE)
            || seen.mark_is_unknown()
            || seen.order_is_unknown()
            || seen.mixes_zones()
            || seen.has(Kinds::NANOS) && seen.has(Kinds::FAR | Kinds::CLOCK);
        let timestamp = Self::Timestamp { nanos: seen.has(Kinds::NANOS), utc: seen.has(Kinds::ZONED_TIME) };
        match () {
            () if seen.has(Kinds::OBJECT) => Self::Struct { fields: Vec::new(), is_whole: true },
            () if seen.has(Kinds::ARRAY) => Self::List(Box::new(Column::new("item", Self::Null))),
            () if is_text && seen.has(Kinds::LITERAL) => Self::Json,
            () if is_text => Self::Text,
            () if seen.has(Kinds::NUMBER) && is_float => Self::Float,
            () if seen.has(Kinds::NUMBER) && seen.has(Kinds::BIG) => Self::BigInteger,
            () if seen.has(Kinds::NUMBER) => Self::Integer,
            () if seen.has(Kinds::BOOLEAN) => Self::Boolean,
            () if seen.has(Kinds::LOCAL_TIME | Kinds::ZONED_TIME) => timestamp,
            () if seen.has(Kinds::DATE) => Self::Date,
            () if seen.has(Kinds::CLOCK) => Self::Time,
            () if seen.has(scalars | Kinds::NULL_WORD) => Self::Text,
            () => Self::Null,
        }
    }

    /// The Arrow type that batches use.
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::BigInteger => DataType::Decimal128(38, 0),
            Self::Float => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp { nanos, utc } => {
                let unit = if *nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                DataType::Timestamp(unit, utc.then(|| "UTC".into()))
            }
            Self::Text | Self::Json => DataType::Utf8View,
            Self::Struct { fields, .. } => DataType::Struct(fields.iter().map(Column::field).collect()),
            Self::List(item) => DataType::List(item.field().into()),
        }
    }
}

/// All that decides how values are read: the type, and the conventions within it.
fn reading(seen: Kinds) -> (Type, Kinds) {
    let kind = Type::fitting(seen);
    let unsettling = Kinds::OTHER_MARK | Kinds::UNMARKED;
    let conventions = match kind {
        Type::Date | Type::Timestamp { .. } => seen.only(Kinds::DAY_FIRST | Kinds::MONTH_FIRST),
        // While the files settle the decimal mark, what the values show of it changes nothing.
        Type::Float | Type::Integer | Type::BigInteger if seen.has(unsettling) => {
            seen.only(unsettling | Kinds::POINT | Kinds::COMMA | Kinds::EITHER_MARK)
        }
        // Whatever the literal is, it makes strings JSON or numbers.
        Type::Text => seen.only(Kinds::LITERAL),
        _ => Kinds::NONE,
    };
    (kind, conventions)
}

impl Column {
    fn new(name: &str, kind: Type) -> Self {
        Self {
            name: name.to_owned(),
            source: None,
            kind,
            seen: Kinds::NONE,
            accepts: Kinds::NONE,
            is_forced: false,
            is_spelled: false,
            namesakes: Vec::new(),
        }
    }

    pub(super) fn guessed(name: &str, seen: Kinds) -> Self {
        let current = reading(seen);
        let harmless = Kinds::each().filter(|&kind| reading(seen | kind) == current);
        // Numbers after nothing but `--` leave the column text, but put it in doubt.
        let telling =
            Kinds::TYPED.when(seen.has(Kinds::PLACEHOLDER) && !seen.has(Kinds::TEXT | Kinds::TYPED));
        let accepts = harmless.fold(seen, |all, kind| all | kind).without(telling);
        Self { seen, accepts, ..Self::new(name, current.0) }
    }

    /// A column that has shown only `NA`, or dates of unknown order, may still turn out not to be text.
    pub(super) fn takes_any_text(&self) -> bool {
        self.accepts
            .has_all(Kinds::TYPED | Kinds::DAY_FIRST | Kinds::MONTH_FIRST | Kinds::POINT | Kinds::COMMA)
    }

    /// Whether no row can change what the values of other rows are read as, so that any may be left unparsed.
    /// It may still widen the type. `is_mark_sure` says that the file can have only one decimal mark.
    pub(super) fn is_settled(&self, is_mark_sure: bool) -> bool {
        match &self.kind {
            Type::Null => false,
            Type::Text => self.takes_any_text(),
            Type::Struct { fields, .. } => fields.iter().all(|field| field.is_settled(is_mark_sure)),
            Type::List(item) => item.is_settled(is_mark_sure),
            _ if is_mark_sure || self.seen.has(Kinds::POINT | Kinds::COMMA) => true,
            Type::Float | Type::Decimal { .. } => false,
            _ => !self.seen.has(Kinds::EITHER_MARK),
        }
    }

    /// Whether a number of these kinds has a decimal mark that the column cannot be sure of.
    /// A guess widens instead, so this is for a type that was chosen.
    pub(super) fn doubts_mark(&self, kinds: Kinds) -> bool {
        let overturns = kinds.has(Kinds::OTHER_MARK)
            && self.seen.only(Kinds::OTHER_MARK | Kinds::EITHER_MARK) == Kinds::EITHER_MARK;
        self.is_forced
            && !matches!(self.kind, Type::Text | Type::Json)
            && (overturns || kinds.has(Kinds::EITHER_MARK) && (self.seen | kinds).mark_is_unknown())
    }

    /// The same column, read as `kind` whatever it holds.
    #[must_use]
    pub fn forced(self, kind: ValueType) -> Self {
        let nanos = matches!(self.kind, Type::Timestamp { nanos: true, .. });
        let kind = match kind {
            ValueType::Boolean => Type::Boolean,
            ValueType::Integer => Type::Integer,
            ValueType::BigInteger => Type::BigInteger,
            ValueType::Float => Type::Float,
            ValueType::Decimal { precision, scale } => Type::Decimal { precision, scale },
            ValueType::Time => Type::Time,
            ValueType::Date => Type::Date,
            ValueType::Timestamp => Type::Timestamp { nanos, utc: false },
            ValueType::TimestampUtc => Type::Timestamp { nanos, utc: true },
            ValueType::Text => Type::Text,
            ValueType::Json => Type::Json,
        };
        Self { kind, accepts: Kinds::ALL, is_forced: true, ..self }
    }

    /// The same column, with every value as its file spells it.
    pub(super) fn spelled(self) -> Self {
        let is_json = self.seen.has(Kinds::STRING | Kinds::LITERAL | Kinds::OBJECT | Kinds::ARRAY);
        let is_scalar = !self.seen.has(Kinds::OBJECT | Kinds::ARRAY);
        Self { is_spelled: is_scalar, ..self.forced(if is_json { ValueType::Json } else { ValueType::Text }) }
    }

    /// The same column with only the selected fields of its structs.
    #[must_use]
    pub fn pruned(&self, selection: &Selection) -> Self {
        let (Type::Struct { fields: all, .. }, Selection::Fields(wanted)) = (&self.kind, selection) else {
            return self.clone();
        };
        let fields: Vec<Self> =
            all.iter().filter_map(|field| Some(field.pruned(wanted.get(&field.name)?))).collect();
        if fields.is_empty() {
            return self.clone();
        }
        let left_out = all.iter().map(|field| &field.name).filter(|name| !wanted.contains_key(*name));
        let namesakes = left_out.filter(|name| fields.iter().any(|kept| same_name(&kept.name, name)));
        Self {
            name: self.name.clone(),
            source: self.source.clone(),
            namesakes: namesakes.chain(&self.namesakes).cloned().collect(),
            kind: Type::Struct { fields, is_whole: false },
            ..*self
        }
    }

    /// The same column of the files under another `name`, with only the selected fields, and each of its scalars as
    /// the text that the file has. `NA` and its like are then text, and JSON strings lose their quotes.
    #[must_use]
    pub fn twin(&self, name: &str, selection: &Selection) -> Self {
        let source = Some(self.source().to_owned());
        Self { name: name.to_owned(), source, ..self.pruned(selection).with_text_leaves() }
    }

    fn with_text_leaves(self) -> Self {
        let kind = match self.kind {
            Type::Struct { fields, is_whole } => {
                Type::Struct { fields: fields.into_iter().map(Self::with_text_leaves).collect(), is_whole }
            }
            Type::List(item) => Type::List(Box::new(item.with_text_leaves())),
            _ => return Self { is_spelled: false, ..self.forced(ValueType::Text) },
        };
        Self { kind, ..self }
    }

    /// The name in the batches.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name in the files.
    pub fn source(&self) -> &str {
        self.source.as_ref().unwrap_or(&self.name)
    }

    /// Whether the type was chosen, and not guessed.
    pub fn is_forced(&self) -> bool {
        self.is_forced
    }

    /// The type.
    pub fn kind(&self) -> &Type {
        &self.kind
    }

    /// The Arrow field. JSON text carries Arrow's `arrow.json` extension name.
    pub fn field(&self) -> Field {
        let json = (self.kind == Type::Json).then(|| ("ARROW:extension:name".into(), "arrow.json".into()));
        let guess =
            self.is_spelled.then(|| (GUESS_KEY.into(), Type::fitting(self.seen).data_type().to_string()));
        Field::new(&self.name, self.kind.data_type(), true)
            .with_metadata(json.into_iter().chain(guess).collect())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::BigInteger => "hugeint",
            Self::Float => "float",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp { utc: false, .. } => "timestamp",
            Self::Timestamp { utc: true, .. } => "timestamptz",
            Self::Text => "text",
            Self::Json => "json",
            Self::Struct { .. } => "struct",
            Self::List(item) => return write!(f, "list of {}", item.kind),
        })
    }
}
