//! The one list of functions. Only what is in it can be called.

pub(crate) mod aggregates;
pub(crate) mod scalars;
pub(crate) mod signature;
pub(crate) mod windows;
mod zones;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::logical_expr::ScalarUDF;
pub use zones::TimeZone;

use crate::error::error;
use crate::{Error, Expr, Result, Signature, casts, comparison, keys, spread};

/// A function or an operator, with all that the manual says of it.
#[derive(Debug)]
pub struct Function {
    /// In lower case.
    pub name: &'static str,
    /// Its other names.
    pub aliases: &'static [&'static str],
    /// The ways to call it.
    pub signatures: &'static [Signature],
    /// What it gives, in a line.
    pub help: &'static str,
    /// A call. That of an aggregate or window function may use `x`, which is 1, 2 and 3.
    pub example: &'static str,
    /// Which rows it sees.
    pub class: Class,
    ordered: fn(usize) -> bool,
}

/// Which rows a [`Function`] sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// One.
    Scalar,
    /// Those of a group or a frame.
    Aggregate,
    /// Those of a partition.
    Window,
}

/// What a function is called with.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// In the order written.
    pub values: Vec<Expr>,
    /// For each value, the `a` of `a := 1`.
    pub names: Vec<Option<String>>,
    /// When the query began, in microseconds since 1970.
    pub now: i64,
}

impl Arguments {
    /// Values without names, for a function that does not ask the time.
    pub fn of(values: Vec<Expr>) -> Self {
        Self { names: vec![None; values.len()], values, now: 0 }
    }
}

impl Function {
    /// A function that has the name with which its first signature starts.
    pub(crate) const fn new(
        class: Class,
        help: &'static str,
        example: &'static str,
        signatures: &'static [Signature],
    ) -> Self {
        Self {
            name: signatures[0].name(),
            aliases: &[],
            signatures,
            help,
            example,
            class,
            ordered: |_| false,
        }
    }

    /// Gives it other names.
    pub(crate) const fn also(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }

    /// Says, by their places from 0, which arguments are compared for order.
    pub(crate) const fn ordering(mut self, ordered: fn(usize) -> bool) -> Self {
        self.ordered = ordered;
        self
    }

    /// The places, among `count` arguments, of those whose order decides the result.
    pub fn ordered_arguments(&self, count: usize) -> Vec<usize> {
        (0..count).filter(|&place| (self.ordered)(place)).collect()
    }
}

/// Every function.
pub fn catalogue() -> impl Iterator<Item = &'static Function> {
    families().flat_map(|(_, functions)| functions)
}

/// Every function, under the headings of the manual.
pub fn families() -> impl Iterator<Item = (&'static str, Vec<&'static Function>)> {
    let scalars = scalars::FAMILIES.iter().map(|(heading, functions)| (*heading, functions.iter().collect()));
    scalars.chain([
        ("Aggregates", aggregates::functions().collect()),
        ("Windows", windows::functions().collect()),
    ])
}

static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
    let names = |function: &'static Function| {
        function.aliases.iter().chain([&function.name]).map(move |name| (*name, function))
    };
    catalogue().flat_map(names).collect()
});

/// The function that has this name or alias, in lower case.
pub fn lookup(name: &str) -> Option<&'static Function> {
    BY_NAME.get(name).copied()
}

/// Functions that people know from elsewhere, and what to write here.
const INSTEAD: &[(&[&str], &str)] = &[
    (&["try"], "TRY_CAST and try_strptime give null for what they cannot convert"),
    (&["getenv", "current_setting"], "give the value as a parameter, and write $name"),
    (&["nvl", "isnull"], "use coalesce"),
    (&["to_date", "str_to_date", "parse_date", "parse_timestamp"], "use strptime"),
    (&["date_format", "format_date"], "use strftime"),
    (
        &["json_each", "read_csv", "read_json", "read_parquet", "read_lines", "read_log"],
        "it is a table, for after FROM",
    ),
];

/// The refusal of a name that is not in the catalogue.
pub(crate) fn unknown(name: &str) -> Error {
    if let Some((_, advice)) = INSTEAD.iter().find(|(names, _)| names.contains(&name)) {
        return error!(Name, "there is no function {name} here; {advice}");
    }
    // Among hundreds of names, one is always somewhat alike. Only a slip of the fingers is worth a guess.
    let is_slip = |known: &&str| strsim::damerau_levenshtein(name, known) <= 1 + name.len() / 10;
    let mut known: Vec<&str> =
        BY_NAME.keys().copied().chain(["getvariable", "unnest"]).filter(is_slip).collect();
    known.sort_unstable();
    match chunkmill_output::nearest(name, known) {
        Some(known) => error!(Name, "there is no function {name}; did you mean {known}?"),
        None => error!(Name, "there is no function {name}"),
    }
}

/// A call of the scalar function or operator `name`.
pub fn call(name: &str, arguments: Arguments) -> Result<Expr> {
    match lookup(name) {
        Some(function) if function.class == Class::Scalar => signature::bind(function, arguments),
        Some(_) => Err(error!(Syntax, "{name} takes many rows, so it cannot be used here")),
        None => Err(unknown(name)),
    }
}

/// A call with no named arguments, for functions that are written in terms of others.
pub(crate) fn apply(name: &str, values: impl Into<Vec<Expr>>) -> Result<Expr> {
    call(name, Arguments::of(values.into()))
}

/// Every kernel, for a worker to find by name. The plan that it receives carries each call's result type.
pub fn scalar_udfs() -> &'static [Arc<ScalarUDF>] {
    static ALL: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        let listed = catalogue().flat_map(|function| function.signatures).filter_map(|it| it.kernel());
        let internal = [casts::KERNELS, comparison::KERNELS, keys::KERNELS, spread::KERNELS, zones::KERNELS];
        let internal = internal.into_iter().chain(scalars::KERNELS.iter().copied()).flatten().copied();
        listed.chain(internal).map(|kernel| kernel.udf(None)).collect()
    });
    &ALL
}
