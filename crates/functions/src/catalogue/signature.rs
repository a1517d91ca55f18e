//! Signatures, and choosing the one that fits a call.
//!
//! A signature is the text that the manual shows, such as `lpad(text, integer, text?) -> text`. A parameter that ends
//! in `?` may be left out, and one that ends in `...` may be repeated or left out. The types are:
//!
//! - `boolean`, `integer` (64 bits), `hugeint`, `float` (64 bits), `real` (32), `text`, `json`, `blob`, `date`, `time`, `timestamp`
//!   and `interval`, to which an argument is cast;
//! - `any`, `number`, `whole`, `decimal`, `moment` (a timestamp with or without a zone), `list`, `struct`, `map` and
//!   `lambda`, which leave an argument its own type. As a result, each means the type of its first argument;
//! - `T`, the common type of all the arguments that it stands for;
//! - any of these with `[]`, for a list.

use std::fmt;

use datafusion::arrow::datatypes::{DataType, TimeUnit};

use crate::casts::exact_literal;
use crate::coercion::{Common, implicit, implicit_cost};
use crate::error::error;
use crate::kernel::Run;
use crate::types::{
    self, BLOB, HUGEINT, INTERVAL, JSON, TEXT, TIME, TIMESTAMP, item_type, list_of, sql_name,
};
use crate::{Arguments, Class, Error, Expr, Function, Kernel, Kind, Result};

/// One way to call a function.
#[derive(Debug)]
pub struct Signature {
    text: &'static str,
    meaning: Meaning,
}

#[derive(Debug)]
enum Meaning {
    Kernel(Kernel),
    Rewrite(fn(Vec<Expr>) -> Result<Expr>),
    Custom(fn(Arguments) -> Result<Expr>),
    /// That of an aggregate or window function, which is bound elsewhere.
    Declared,
}

/// A signature that a kernel computes. Its text is the kernel's name.
pub(crate) const fn kernel(text: &'static str, run: Run) -> Signature {
    Signature { text, meaning: Meaning::Kernel(Kernel::new(text, run)) }
}

/// Like [`kernel`], for one that refuses some ordinary values.
pub(crate) const fn fallible(text: &'static str, run: Run) -> Signature {
    Signature { text, meaning: Meaning::Kernel(Kernel::new(text, run).fallible()) }
}

/// Like [`kernel`], for one that gives another value each time.
pub(crate) const fn volatile(text: &'static str, run: Run) -> Signature {
    Signature { text, meaning: Meaning::Kernel(Kernel::new(text, run).volatile()) }
}

/// A signature that stands for an expression over its arguments, once they have their types.
pub(crate) const fn rewrite(text: &'static str, to: fn(Vec<Expr>) -> Result<Expr>) -> Signature {
    Signature { text, meaning: Meaning::Rewrite(to) }
}

/// Like [`rewrite`], for one that needs the arguments' names or the time.
pub(crate) const fn custom(text: &'static str, to: fn(Arguments) -> Result<Expr>) -> Signature {
    Signature { text, meaning: Meaning::Custom(to) }
}

/// A signature that [`resolve`] can choose, and whose meaning the caller gives.
pub(crate) const fn declared(text: &'static str) -> Signature {
    Signature { text, meaning: Meaning::Declared }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text)
    }
}

impl Signature {
    pub(crate) const fn name(&self) -> &'static str {
        let mut end = 0;
        while self.text.as_bytes()[end] != b'(' {
            end += 1;
        }
        self.text.split_at(end).0
    }

    pub(crate) fn kernel(&self) -> Option<&Kernel> {
        match &self.meaning {
            Meaning::Kernel(kernel) => Some(kernel),
            _ => None,
        }
    }

    /// The parameters' types, as written.
    pub fn parameters(&self) -> impl Iterator<Item = &'static str> {
        let list = self.text[self.name().len() + 1..].split_once(')').map_or("", |(list, _)| list);
        list.split(", ").filter(|parameter| !parameter.is_empty())
    }

    /// The result's type, as written.
    pub fn result(&self) -> &'static str {
        self.text.rsplit_once(") -> ").map_or("any", |(_, result)| result)
    }

    /// The type of each of `count` arguments, if it takes that many.
    fn spread(&self, count: usize) -> Option<Vec<&'static str>> {
        let mut words = Vec::with_capacity(count);
        for parameter in self.parameters() {
            match (parameter.strip_suffix("..."), parameter.strip_suffix('?')) {
                (Some(word), _) => words.resize(count.max(words.len()), word),
                (_, Some(word)) => words.extend((words.len() < count).then_some(word)),
                _ => words.push(parameter),
            }
        }
        (words.len() == count).then_some(words)
    }

    /// What it costs to give these arguments the parameters' types, and those types.
    fn fit(&self, arguments: &[Expr]) -> Option<Fit> {
        let words = self.spread(arguments.len())?;
        let mut common = Common::default();
        for (word, argument) in words.iter().zip(arguments) {
            match *word {
                "T" => common.add(argument),
                "T[]" if is_untyped(argument) => {}
                "T[]" => common.add_items(argument)?,
                "T[][]" => match item_type(&argument.data_type) {
                    None | Some(DataType::Null) => {}
                    Some(list) => common.add(&Expr::null(item_type(list)?)),
                },
                _ => {}
            }
        }
        let common = common.finish().ok()?;
        let mut fit = Fit { cost: 0, types: Vec::new(), result: DataType::Null };
        for (word, argument) in words.iter().zip(arguments) {
            if matches!(argument.kind, Kind::Lambda(_)) != (*word == "lambda") {
                return None;
            }
            let wanted = wanted(word, &argument.data_type, &common)?;
            fit.cost += match *word {
                "any" | "T" | "T[]" => {
                    3 + u32::from(*word == "T[]" && matches!(argument.kind, Kind::Quoted(_)))
                }
                _ => implicit_cost(argument, &wanted)?,
            };
            fit.types.push(wanted);
        }
        let (word, depth) = (self.result().trim_end_matches("[]"), self.result().matches("[]").count());
        let like_argument = || words.iter().position(|it| *it == word).map(|place| fit.types[place].clone());
        let result = if word == "T" { Some(common) } else { fixed(word).or_else(like_argument) };
        fit.result = (0..depth).fold(result.unwrap_or(DataType::Null), |item, _| list_of(item));
        Some(fit)
    }
}

struct Fit {
    cost: u32,
    types: Vec<DataType>,
    result: DataType,
}

fn is_untyped(argument: &Expr) -> bool {
    argument.data_type.is_null() || matches!(argument.kind, Kind::Quoted(_))
}

fn fixed(word: &str) -> Option<DataType> {
    Some(match word {
        "boolean" => DataType::Boolean,
        "integer" => DataType::Int64,
        "ubigint" => DataType::UInt64,
        "hugeint" => HUGEINT,
        "float" => DataType::Float64,
        "real" => DataType::Float32,
        "text" => TEXT,
        "json" => JSON,
        "blob" => BLOB,
        "date" => DataType::Date32,
        "time" => TIME,
        "timestamp" => TIMESTAMP,
        "timestamptz" => types::timestamp_tz(),
        "interval" => INTERVAL,
        _ => return None,
    })
}

/// The type that a parameter asks of an argument of type `given`.
fn wanted(word: &str, given: &DataType, common: &DataType) -> Option<DataType> {
    if let Some(item) = word.strip_suffix("[]") {
        return wanted(item, item_type(given).unwrap_or(&DataType::Null), common).map(list_of);
    }
    Some(match (word, given) {
        ("T", _) => common.clone(),
        ("any" | "lambda", _)
        | ("decimal", DataType::Decimal128(..))
        | ("list", DataType::List(_))
        | ("struct", DataType::Struct(_))
        | ("map", DataType::Map(..)) => given.clone(),
        ("number", _) if given.is_numeric() => given.clone(),
        ("whole", _) if types::is_whole(given) => given.clone(),
        ("number", &TEXT) => DataType::Float64,
        ("number" | "whole", _) => DataType::Int64,
        ("moment", DataType::Timestamp(_, zone)) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        ("moment", _) => TIMESTAMP,
        ("list", DataType::Null) => list_of(DataType::Null),
        ("map", DataType::Null) => types::map_of(TEXT, DataType::Null),
        _ => return fixed(word),
    })
}

/// A call whose signature has been chosen.
pub(crate) struct Resolved {
    /// The signature's place among the function's.
    pub index: usize,
    /// The arguments, cast to the parameters' types.
    pub args: Vec<Expr>,
    /// Null if the signature does not settle it.
    pub result: DataType,
}

/// Chooses the signature that needs the least casting, or else the first of those that tie.
pub(crate) fn resolve(function: &Function, mut arguments: Vec<Expr>) -> Result<Resolved> {
    let fits = function.signatures.iter().enumerate();
    let fits = fits.filter_map(|(index, signature)| Some((index, signature.fit(&arguments)?)));
    // Only a function of dates reads text as one. In `avg(text)` or `text - text`, numbers were more likely meant.
    let reads_dates = function.class == Class::Scalar && function.name.starts_with(char::is_alphabetic);
    let is_guess = |(argument, wanted): (&Expr, &DataType)| {
        argument.data_type == TEXT && !is_untyped(argument) && wanted.is_temporal()
    };
    let fits = fits.filter(|(_, fit)| reads_dates || !arguments.iter().zip(&fit.types).any(is_guess));
    let Some((index, fit)) = fits.min_by_key(|(_, fit)| fit.cost) else {
        return Err(wrong_arguments(function, &arguments));
    };
    let words = function.signatures[index].spread(arguments.len()).unwrap_or_default();
    // Quoted text that stands for a number of any type is the literal that it spells.
    let number = |place: usize| {
        arguments[place].as_text().filter(|_| words[place] == "number").and_then(exact_literal)
    };
    if let Some((place, number)) = (0..words.len()).find_map(|place| Some((place, number(place)?))) {
        arguments[place] = number;
        return resolve(function, arguments);
    }
    let args =
        arguments.into_iter().zip(&fit.types).zip(words).map(|((argument, wanted), word)| match word {
            "any" | "lambda" => Ok(argument),
            _ => implicit(argument, wanted),
        });
    Ok(Resolved { index, args: args.collect::<Result<_>>()?, result: fit.result })
}

pub(crate) fn bind(function: &'static Function, arguments: Arguments) -> Result<Expr> {
    let Arguments { values, names, now } = arguments;
    let Resolved { index, args, result } = resolve(function, values)?;
    match (&function.signatures[index].meaning, names.iter().flatten().next()) {
        (Meaning::Custom(to), _) => to(Arguments { values: args, names, now }),
        (_, Some(name)) => Err(error!(Name, "{} has no argument named {name}", function.name)),
        (Meaning::Kernel(kernel), _) => Ok(Expr::call(kernel, args, result)),
        (Meaning::Rewrite(to), _) => to(args),
        (Meaning::Declared, _) => Err(wrong_arguments(function, &args)),
    }
}

/// The refusal of a call that no signature fits.
pub(crate) fn wrong_arguments(function: &Function, arguments: &[Expr]) -> Error {
    let name = function.name;
    let given: Vec<_> = arguments.iter().map(|argument| sql_name(&argument.data_type)).collect();
    let has_text =
        arguments.iter().any(|it| matches!(it.data_type, TEXT | JSON) && it.as_constant().is_none());
    if !name.starts_with(char::is_alphabetic) {
        let advice = match name {
            "+" if arguments.iter().all(|argument| argument.data_type == TEXT) => "; || joins text",
            _ if has_text => "; cast the text, as in x::DOUBLE",
            _ => "",
        };
        return error!(Type, "the operator {name} does not take {}{advice}", given.join(" and "));
    }
    let takes =
        function.signatures.iter().map(|it| format!("({})", it.parameters().collect::<Vec<_>>().join(", ")));
    let takes_text =
        function.signatures.iter().flat_map(Signature::parameters).any(|it| it.starts_with("text"));
    let advice = if has_text && !takes_text { "; cast the text first" } else { "" };
    // Only the manual explains these two words.
    let takes =
        takes.collect::<Vec<_>>().join(" or ").replace("moment", "timestamp").replace("whole", "integer");
    error!(Type, "{name} takes {takes}, but was given ({}){advice}", given.join(", "))
}
