//! Functions of maps.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;

use super::lists::span;
use super::{exactly, scalar};
use crate::arrays::{self, items};
use crate::catalogue::apply;
use crate::coercion::{Common, implicit};
use crate::error::error;
use crate::input::{Input, Items, Place};
use crate::keys::comparator;
use crate::signature::rewrite;
use crate::types::{entry_types, item_type, list_of, map_of, struct_of};
use crate::{Expr, Function, Kernel, Result, cast};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "A map of keys and values: `MAP {'a': 1}`.",
        "map(['a', 'b'], [1, 2])",
        &[
            rewrite("map(list, list) -> map", |args| {
                let item =
                    |place: usize| item_type(&args[place].data_type).cloned().unwrap_or(DataType::Null);
                let data_type = map_of(item(0), item(1));
                Ok(Expr::call(&MAP, args, data_type))
            }),
            rewrite("map() -> map", |_| apply("map", [apply("list_value", [])?, apply("list_value", [])?])),
        ],
    ),
    scalar(
        "A map of a list of pairs.",
        "map_from_entries([('a', 1), ('b', 2)])",
        &[rewrite("map_from_entries(list) -> map", |args| match item_type(&args[0].data_type) {
            Some(DataType::Struct(pair)) if pair.len() == 2 => {
                let data_type = map_of(pair[0].data_type().clone(), pair[1].data_type().clone());
                Ok(Expr::call(&FROM_ENTRIES, args, data_type))
            }
            _ => Err(error!(Type, "map_from_entries takes a list of structs with two fields")),
        })],
    ),
    scalar(
        "The keys.",
        "map_keys(map(['a'], [1]))",
        &[rewrite("map_keys(map) -> list", |args| Ok(listed(&KEYS, args, |key, _| key)))],
    ),
    scalar(
        "The values.",
        "map_values(map(['a'], [1]))",
        &[rewrite("map_values(map) -> list", |args| Ok(listed(&VALUES, args, |_, value| value)))],
    ),
    scalar(
        "The keys and values, as structs.",
        "map_entries(map(['a'], [1]))",
        &[rewrite("map_entries(map) -> struct[]", |args| {
            Ok(listed(&ENTRIES, args, |key, value| {
                struct_of([("key".to_owned(), key), ("value".to_owned(), value)])
            }))
        })],
    ),
    scalar(
        "The value of a key, or null: `map[key]`.",
        "map_extract_value(map(['a'], [1]), 'a')",
        &[rewrite("map_extract_value(map, any) -> any", |args| lookup(args, |value| value, &VALUE))],
    ),
    scalar(
        "A list of the value of a key, which is empty if there is none.",
        "map_extract(map(['a'], [1]), 'a')",
        &[rewrite("map_extract(map, any) -> list", |args| lookup(args, list_of, &VALUE_LISTED))],
    )
    .also(&["element_at"]),
    scalar(
        "Whether it has this key.",
        "map_contains(map(['a'], [1]), 'a')",
        &[rewrite("map_contains(map, any) -> boolean", |args| among("map_keys", args))],
    ),
    scalar(
        "Whether it has this value.",
        "map_contains_value(map(['a'], [1]), 1)",
        &[rewrite("map_contains_value(map, any) -> boolean", |args| among("map_values", args))],
    ),
    scalar(
        "Whether it has this key with this value.",
        "map_contains_entry(map(['a'], [1]), 'a', 1)",
        &[rewrite("map_contains_entry(map, any, any) -> boolean", |args| {
            let [map, key, value] = exactly(args);
            among("map_entries", vec![map, apply("row", [key, value])?])
        })],
    ),
    scalar(
        "The entries of all of them. Of two with one key, the later value wins.",
        "map_concat(map(['a'], [1]), map(['a', 'b'], [2, 3]))",
        &[rewrite("map_concat(T, T...) -> map", |args| match args[0].data_type.clone() {
            maps @ DataType::Map(..) => Ok(Expr::call(&CONCAT, args, maps)),
            _ => Err(error!(Type, "map_concat takes maps")),
        })],
    ),
];

pub(super) static KERNELS: &[&Kernel] =
    &[&MAP, &FROM_ENTRIES, &KEYS, &VALUES, &ENTRIES, &VALUE, &VALUE_LISTED, &CONCAT];

static MAP: Kernel = Kernel::new("map", |a| {
    let valid = a.valid([0, 1]);
    let flat = |place| arrays::flatten(&arrays::masked(&a.array(place)?, valid.as_ref())?);
    let ((keys, lengths), (values, counts)) = (flat(0)?, flat(1)?);
    if lengths != counts {
        return Err(error!(Value, "a map needs as many values as keys"));
    }
    crate::casts::maps(keys, values, &lengths, valid)
})
.fallible();

static FROM_ENTRIES: Kernel = Kernel::new("map_from_entries", |a| {
    let (entries, lengths) = arrays::flatten(a.stored(0))?;
    let mut pair = arrays::fields(&entries)?;
    crate::casts::maps(pair.remove(0), pair.remove(0), &lengths, a.valid([0]))
})
.fallible();

static KEYS: Kernel = Kernel::new("map_keys", |a| relisted(a, |mut pair, _| Ok(pair.remove(0))));
static VALUES: Kernel = Kernel::new("map_values", |a| relisted(a, |mut pair, _| Ok(pair.remove(1))));
static ENTRIES: Kernel = Kernel::new("map_entries", |a| {
    relisted(a, |pair, count| arrays::structs(item_type(a.result).unwrap_or(a.result), pair, count, None))
});

static VALUE: Kernel = Kernel::new("map_value", |a| {
    let (maps, order) = (a.stored(0).as_map(), comparator(a.stored(0).as_map().keys(), a.stored(1))?);
    a.pick(maps.values(), (Items, Place), |(mut entries, key)| {
        entries.find(|&entry| order(entry, key).is_eq())
    })
});

static VALUE_LISTED: Kernel = Kernel::new("map_value_listed", |a| {
    let (maps, order) = (a.stored(0).as_map(), comparator(a.stored(0).as_map().keys(), a.stored(1))?);
    a.pick_lists(maps.values(), (Items, crate::input::Nullable(Place)), |(entries, key), out| {
        out.extend(entries.filter(|&entry| key.is_some_and(|key| order(entry, key).is_eq())));
        Ok(())
    })
});

static CONCAT: Kernel = Kernel::new("map_concat", |a| {
    let (entries, starts) =
        arrays::joined(&a.operands.iter().map(|map| items(&map.array)).collect::<Vec<_>>())?;
    let (keys, values) = (entries.as_struct().column(0), entries.as_struct().column(1));
    let (order, mut pairs, mut lengths) = (comparator(keys, keys)?, Vec::new(), Vec::new());
    for row in 0..a.rows {
        let of_map = |(place, start)| span(a, place, row).map(move |entry| start + entry);
        let mut all: Vec<usize> = starts.iter().enumerate().flat_map(of_map).collect();
        all.sort_by(|&a, &b| order(a, b));
        let before = pairs.len();
        pairs.extend(
            all.chunk_by(|&a, &b| order(a, b).is_eq()).map(|twins| (twins[0], twins[twins.len() - 1])),
        );
        pairs[before..].sort_unstable();
        lengths.push(pairs.len() - before);
    }
    let (firsts, lasts): (Vec<usize>, Vec<usize>) = pairs.into_iter().unzip();
    let valid = (0..a.rows).map(|row| a.operands.iter().any(|map| map.array.is_valid(map.at(row)))).collect();
    crate::casts::maps(arrays::gather(keys, &firsts)?, arrays::gather(values, &lasts)?, &lengths, Some(valid))
});

fn types_of(map: &Expr) -> (DataType, DataType) {
    entry_types(&map.data_type)
        .map_or((DataType::Null, DataType::Null), |(key, value)| (key.clone(), value.clone()))
}

fn listed(kernel: &'static Kernel, args: Vec<Expr>, item: fn(DataType, DataType) -> DataType) -> Expr {
    let (key, value) = types_of(&args[0]);
    Expr::call(kernel, args, list_of(item(key, value)))
}

/// Lists of what `item` makes of all the keys and values, and their number.
fn relisted(a: &Input, item: impl Fn(Vec<ArrayRef>, usize) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let (entries, lengths) = arrays::flatten(a.stored(0))?;
    arrays::lists(item(arrays::fields(&entries)?, entries.len())?, &lengths, a.valid([0]))
}

fn lookup(args: Vec<Expr>, result: fn(DataType) -> DataType, kernel: &'static Kernel) -> Result<Expr> {
    let [map, wanted] = exactly(args);
    let ((key, value), mut common) = (types_of(&map), Common::default());
    common.add(&Expr::null(&key));
    common.add(&wanted);
    let key = common.finish()?;
    Ok(Expr::call(
        kernel,
        vec![cast(map, &map_of(key.clone(), value.clone()))?, implicit(wanted, &key)?],
        result(value),
    ))
}

fn among(lister: &str, args: Vec<Expr>) -> Result<Expr> {
    let [map, wanted] = exactly(args);
    apply("list_contains", [apply(lister, [map])?, wanted])
}
