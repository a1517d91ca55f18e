//! Functions of lists. Most choose places among the items, which are then gathered whatever their type.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, DynComparator, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};

use super::arithmetic::swapped;
use super::text::{characters, length};
use super::{exactly, scalar};
use crate::arrays::{self, NOWHERE, checked_size, items, presence};
use crate::calendar::{Interval, shift};
use crate::catalogue::apply;
use crate::coercion::integer_literal;
use crate::error::{error, excerpt};
use crate::input::{Input, Int, Items, List, Moment, Nullable, Optional, Place, Row, Span, Text};
use crate::keys::comparator;
use crate::signature::{fallible, kernel, rewrite};
use crate::types::{item_type, list_of, tuple_of};
use crate::{Expr, Function, Kernel, Result, cast};

/// `range` or `generate_series`.
macro_rules! series {
    ($name:literal, $help:literal, $includes_stop:literal) => {
        scalar(
            $help,
            concat!($name, "(1, 7, 2)"),
            &[
                fallible(concat!($name, "(integer, integer?, integer?) -> integer[]"), |a| {
                    integers(a, $includes_stop)
                }),
                fallible(concat!($name, "(moment, moment, interval) -> moment[]"), |a| {
                    a.try_map((Moment, Moment, Span), |(start, stop, step)| {
                        moments(start, stop, step, $includes_stop).map(List)
                    })
                }),
            ],
        )
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "A list of the values: `[a, b]`.",
        "list_value(1, 2)",
        &[kernel("list_value(T...) -> T[]", |a| {
            let empty = new_empty_array(item_type(a.result).unwrap_or(a.result));
            let (all, starts) = arrays::joined(&a.operands.iter().map(|it| it.array.clone()).chain([empty]).collect::<Vec<_>>())?;
            a.pick_lists(&all, Row, |row, out| fill(out, a.operands.iter().zip(&starts).map(|(it, start)| start + it.at(row))))
        })],
    )
    .also(&["list_pack", "array_value"]),
    series!("range", "The values from a start, or 0, by a step, up to a stop.", false),
    series!("generate_series", "Like `range`, but with the stop.", true),
    scalar(
        "`x[i]`: an item or character, from 1 or -1; a field; the value of a key; or a part of JSON.",
        "list_extract([10, 20, 30], -1)",
        &[
            kernel("list_extract(T[], integer) -> T", |a| {
                a.pick(&items(a.stored(0)), (Items, Int), |(mut items, place)| match place {
                    1.. => items.nth(place as usize - 1),
                    _ => items.nth_back((place.unsigned_abs() as usize).wrapping_sub(1)),
                })
            }),
            kernel("list_extract(text, integer) -> text", |a| {
                a.map((Text, Int), |(text, place)| {
                    let at = if place < 0 { length(text) as i64 + place } else { place - 1 };
                    characters(text, at, at + 1)
                })
            }),
            rewrite("list_extract(struct, any) -> any", |args| apply("struct_extract", args)),
            rewrite("list_extract(map, any) -> any", |args| apply("map_extract_value", args)),
            rewrite("list_extract(json, text) -> json", |args| apply("json_extract", args)),
            rewrite("list_extract(json, integer) -> json", |args| apply("json_extract", args)),
        ],
    )
    .also(&["array_extract", "list_element"]),
    scalar(
        "`x[a:b:step]`: the items or characters from one place through another.",
        "list_slice([1, 2, 3, 4], 2, -2)",
        &[
            fallible("list_slice(list, integer, integer, integer?) -> list", |a| {
                a.pick_lists(&items(a.stored(0)), (Items, Int, Int, Optional(Int)), |(items, first, last, step), out| {
                    let step = step.unwrap_or(1);
                    let stride = step.unsigned_abs() as usize;
                    let places = |span: Range<i64>| span.map(|at| items.start + at as usize);
                    match step {
                        0 => Err(error!(Value, "a slice's step cannot be 0")),
                        1.. => fill(out, places(slice(items.len(), first, last)).step_by(stride)),
                        _ => fill(out, places(slice(items.len(), last, first)).rev().step_by(stride)),
                    }
                })
            }),
            kernel("list_slice(text, integer, integer) -> text", |a| {
                a.map((Text, Int, Int), |(text, first, last)| {
                    let span = slice(length(text), first, last);
                    characters(text, span.start, span.end)
                })
            }),
        ],
    )
    .also(&["array_slice"]),
    scalar(
        "The number of items or entries.",
        "cardinality([1, NULL])",
        &[
            rewrite("cardinality(list) -> integer", |args| apply("len", args)),
            kernel("cardinality(map) -> integer", |a| a.map(Items, |entries| entries.len() as i64)),
        ],
    ),
    scalar(
        "The number of items. The dimension can only be 1.",
        "array_length([1, NULL])",
        &[rewrite("array_length(list, integer?) -> integer", |mut args| match args.get(1).map(integer_literal) {
            None | Some(Some(1)) => apply("len", [args.remove(0)]),
            _ => Err(error!(Unsupported, "array_length measures only the dimension 1; index the list first")),
        })],
    ),
    scalar("The items of all the lists that are not null.", "list_concat([1], NULL, [2, 3])", &[kernel("list_concat(T[], T[]...) -> T[]", concat)])
        .also(&["list_cat", "array_concat", "array_cat"]),
    scalar(
        "With one more item at the end.",
        "list_append([1, 2], 3)",
        &[rewrite("list_append(T[], T) -> T[]", |args| {
            let [list, item] = exactly(args);
            apply("list_concat", [list, apply("list_value", [item])?])
        })],
    )
    .also(&["array_append", "array_push_back"]),
    scalar(
        "With one more item at the start.",
        "list_prepend(0, [1, 2])",
        &[rewrite("list_prepend(T, T[]) -> T[]", |args| {
            let [item, list] = exactly(args);
            apply("list_concat", [apply("list_value", [item])?, list])
        })],
    )
    .also(&["array_prepend"]),
    scalar(
        "`list_prepend`, with the list first.",
        "array_push_front([1, 2], 0)",
        &[rewrite("array_push_front(T[], T) -> T[]", |args| apply("list_prepend", args.into_iter().rev().collect::<Vec<_>>()))],
    ),
    scalar(
        "Without the last item.",
        "array_pop_back([1, 2, 3])",
        &[rewrite("array_pop_back(list) -> list", |args| sliced(args, &[1, -2]))],
    ),
    scalar(
        "Without the first item.",
        "array_pop_front([1, 2, 3])",
        &[rewrite("array_pop_front(list) -> list", |args| sliced(args, &[2, -1]))],
    ),
    scalar("Backwards.", "list_reverse([1, 2, 3])", &[rewrite("list_reverse(list) -> list", |args| sliced(args, &[-1, 1, -1]))])
        .also(&["array_reverse"]),
    scalar(
        "Whether it has this item: `x IN list`.",
        "list_contains([1, 2], 2)",
        &[kernel("list_contains(T[], T) -> boolean", |a| {
            let order = comparator(&items(a.stored(0)), a.stored(1))?;
            a.map((Items, Nullable(Place)), |(mut items, wanted)| match wanted {
                Some(wanted) => Some(items.any(|item| order(item, wanted).is_eq())),
                None => items.is_empty().then_some(false),
            })
        })],
    )
    .also(&["list_has", "array_contains", "array_has"]),
    scalar(
        "Where this item first is, from 1, or else null.",
        "list_position([10, 20], 20)",
        &[kernel("list_position(T[], T) -> integer", |a| {
            let order = comparator(&items(a.stored(0)), a.stored(1))?;
            a.map((Items, Nullable(Place), Row), |(mut items, _, row)| {
                items.position(|item| order(item, a.operands[1].at(row)).is_eq()).map(|at| at as i64 + 1)
            })
        })],
    )
    .also(&["list_indexof", "array_position", "array_indexof"]),
    scalar(
        "Whether they share an item that is not null: `a && b`.",
        "list_has_any([1, 2], [2, 3])",
        &[kernel("list_has_any(T[], T[]) -> boolean", |a| {
            let search = Search::new(a, 0, 1)?;
            a.map((Items, Items), |(left, right)| search.found(left, right).any(|(_, is_found)| is_found))
        })],
    )
    .also(&["array_has_any", "&&"]),
    scalar(
        "Whether the first has every item of the second that is not null: `a @> b`.",
        "list_has_all([1, 2, 3], [3, 1])",
        &[kernel("list_has_all(T[], T[]) -> boolean", |a| {
            let search = Search::new(a, 1, 0)?;
            a.map((Items, Items), |(all, wanted)| search.found(wanted, all).all(|(_, is_found)| is_found))
        })],
    )
    .also(&["array_has_all", "@>"]),
    scalar(
        "`list_has_all`, the other way round.",
        "[3, 1] <@ [1, 2, 3]",
        &[rewrite("<@(T[], T[]) -> boolean", |args| swapped("list_has_all", args))],
    ),
    scalar(
        "The distinct items of the first that the second has too.",
        "list_intersect([3, 1, 2], [1, 3])",
        &[kernel("list_intersect(T[], T[]) -> T[]", |a| {
            let (search, all) = (Search::new(a, 0, 1)?, items(a.stored(0)));
            let order = comparator(&all, &all)?;
            a.pick_lists(&all, (Items, Nullable(Items)), |(left, right), out| {
                let shared = search.found(left, right.unwrap_or_default()).filter(|(_, is_found)| *is_found);
                fill(out, distinct(shared.map(|(item, _)| item).collect(), &order))
            })
        })],
    )
    .also(&["array_intersect"]),
    scalar(
        "The first of each item that is not null.",
        "list_distinct([2, 1, NULL, 2])",
        &[kernel("list_distinct(list) -> list", |a| {
            let all = items(a.stored(0));
            let (order, is_present) = (comparator(&all, &all)?, presence(&all));
            a.pick_lists(&all, Items, |items, out| fill(out, distinct(items.filter(|&it| is_present(it)).collect(), &order)))
        })],
    )
    .also(&["array_distinct"]),
    scalar(
        "The number of distinct items that are not null.",
        "list_unique([2, 1, NULL, 2])",
        &[rewrite("list_unique(list) -> integer", |args| apply("len", [apply("list_distinct", args)?]))],
    )
    .also(&["array_unique"]),
    scalar(
        "In order: `'ASC'` or `'DESC'`, and `'NULLS LAST'` or `'NULLS FIRST'`.",
        "list_sort([3, NULL, 1], 'DESC')",
        &[kernel("list_sort(list, text?, text?) -> list", |a| {
            let sorter = Sorter::new(a)?;
            a.pick_lists(&items(a.stored(0)), (Items, Optional(Text), Optional(Text)), |(items, direction, nulls), out| {
                fill(out, sorter.sort(items, direction, nulls)?)
            })
        })],
    )
    .also(&["array_sort"]),
    scalar(
        "`list_sort` with the greatest first.",
        "list_reverse_sort([3, NULL, 1])",
        &[rewrite("list_reverse_sort(list, text?) -> list", |mut args| {
            args.insert(1, Expr::quoted("DESC"));
            apply("list_sort", args)
        })],
    )
    .also(&["array_reverse_sort"]),
    scalar(
        "The places of the items, in the order that `list_sort` gives them.",
        "list_grade_up([30, 10, 20])",
        &[kernel("list_grade_up(list, text?, text?) -> integer[]", |a| {
            let sorter = Sorter::new(a)?;
            a.try_map((Items, Optional(Text), Optional(Text)), |(items, direction, nulls)| {
                let first = items.start;
                Ok(List(sorter.sort(items, direction, nulls)?.into_iter().map(move |item| (item - first) as i64 + 1)))
            })
        })],
    )
    .also(&["array_grade_up", "grade_up"]),
    scalar(
        "Cut to a length, or padded to it with nulls or a value.",
        "list_resize([1], 3, 0)",
        &[fallible("list_resize(T[], integer, T?) -> T[]", |a| {
            let padding = a.operands.get(2);
            let (all, starts) = arrays::joined(&[items(a.stored(0))].into_iter().chain(padding.map(|it| it.array.clone())).collect::<Vec<_>>())?;
            a.pick_lists(&all, (Items, Nullable(Int), Row), |(items, length, row), out| {
                let padding = std::iter::repeat(padding.map_or(NOWHERE, |it| starts[1] + it.at(row)));
                fill(out, items.chain(padding).take(checked_size("list_resize", length.unwrap_or(0).into())?))
            })
        })],
    )
    .also(&["array_resize"]),
    scalar(
        "The items at these places.",
        "list_select([10, 20, 30], [3, 1])",
        &[kernel("list_select(list, integer[]) -> list", |a| {
            let places = items(a.stored(1));
            let places = places.as_primitive::<Int64Type>();
            a.pick_lists(&items(a.stored(0)), (Items, Items), |(items, wanted), out| {
                let item = |at| items.clone().nth((places.value(at) as usize).wrapping_sub(1)).filter(|_| places.is_valid(at));
                fill(out, wanted.map(|at| item(at).unwrap_or(NOWHERE)))
            })
        })],
    )
    .also(&["array_select"]),
    scalar(
        "The items in whose places the second list has true.",
        "list_where([10, 20, 30], [true, false, true])",
        &[kernel("list_where(list, boolean[]) -> list", |a| {
            let mask = items(a.stored(1));
            let mask = mask.as_boolean();
            a.pick_lists(&items(a.stored(0)), (Items, Items), |(items, tests), out| {
                let pairs = tests.zip(items.chain(std::iter::repeat(NOWHERE)));
                fill(out, pairs.filter(|&(test, _)| mask.is_valid(test) && mask.value(test)).map(|(_, item)| item))
            })
        })],
    )
    .also(&["array_where"]),
    scalar(
        "A list of rows, each with one item of every list. It is as long as the longest, or with `true` last the shortest.",
        "list_zip([1, 2], ['a', 'b'])",
        &[rewrite("list_zip(any, any...) -> struct[]", |mut args| {
            let truncates = args.pop_if(|last| last.data_type == DataType::Boolean).unwrap_or(Expr::literal(false));
            let lists = args.into_iter().map(|arg| if arg.data_type.is_null() { cast(arg, &list_of(DataType::Null)) } else { Ok(arg) });
            let lists = lists.collect::<Result<Vec<_>>>()?;
            let types: Option<Vec<_>> = lists.iter().map(|list| item_type(&list.data_type).cloned()).collect();
            let types = types.filter(|it| !it.is_empty()).ok_or_else(|| error!(Type, "list_zip takes lists"))?;
            Ok(Expr::call(&ZIP, [vec![truncates], lists].concat(), list_of(tuple_of(types))))
        })],
    )
    .also(&["array_zip"]),
    scalar(
        "The items of the lists within a list.",
        "flatten([[1], [2, 3]])",
        &[kernel("flatten(T[][]) -> T[]", |a| {
            let inner = items(a.stored(0));
            let offsets = arrays::offsets(&inner);
            a.pick_lists(&items(&inner), Items, |lists, out| {
                fill(out, lists.filter(|&at| inner.is_valid(at)).flat_map(|at| offsets[at] as usize..offsets[at + 1] as usize))
            })
        })],
    ),
    scalar(
        "The items that are not null, joined by a separator.",
        "array_to_string([1, NULL, 2], '-')",
        &[kernel("array_to_string(text[], text?) -> text", |a| {
            let texts = items(a.stored(0));
            let texts = texts.as_string_view();
            a.map((Items, Optional(Nullable(Text))), |(items, separator)| {
                let parts: Vec<_> = items.clone().filter(|&at| texts.is_valid(at)).map(|at| texts.value(at)).collect();
                (items.is_empty() || !parts.is_empty()).then(|| parts.join(separator.flatten().unwrap_or(",")))
            })
        })],
    )
    .also(&["array_to_string_comma_default"]),
    scalar(
        "The dot product.",
        "list_dot_product([1, 2], [3, 4])",
        &[fallible("list_dot_product(float[], float[]) -> float", |a| vectors(a, |a, b| Some(dot(a, b))))],
    )
    .also(&["list_inner_product", "array_dot_product", "array_inner_product"]),
    scalar(
        "The opposite of the dot product.",
        "list_negative_dot_product([1, 2], [3, 4])",
        &[fallible("list_negative_dot_product(float[], float[]) -> float", |a| vectors(a, |a, b| Some(-dot(a, b))))],
    )
    .also(&["list_negative_inner_product", "array_negative_dot_product", "array_negative_inner_product"]),
    scalar(
        "The Euclidean distance.",
        "list_distance([0, 0], [3, 4])",
        &[fallible("list_distance(float[], float[]) -> float", |a| {
            vectors(a, |a, b| Some(a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + (a - b) * (a - b)).sqrt()))
        })],
    )
    .also(&["array_distance", "<->"]),
    scalar(
        "The cosine of the angle between them.",
        "list_cosine_similarity([1, 0], [0, 1])",
        &[fallible("list_cosine_similarity(float[], float[]) -> float", |a| vectors(a, cosine))],
    )
    .also(&["array_cosine_similarity"]),
    scalar(
        "1 less that cosine.",
        "list_cosine_distance([1, 0], [0, 1])",
        &[fallible("list_cosine_distance(float[], float[]) -> float", |a| vectors(a, |a, b| Some(1.0 - cosine(a, b)?)))],
    )
    .also(&["array_cosine_distance", "<=>"]),
];

pub(super) static KERNELS: &[&Kernel] = &[&ZIP];

static ZIP: Kernel = Kernel::new("list_zip", |a| {
    let places = 1..a.operands.len();
    let mut lengths = vec![0; a.rows];
    let truncates = a.array(0)?;
    for (row, length) in lengths.iter_mut().enumerate() {
        let each = places.clone().map(|place| span(a, place, row).len());
        let is_cut = truncates.is_valid(row) && truncates.as_boolean().value(row);
        *length = if is_cut { each.min() } else { each.max() }.unwrap_or(0);
    }
    let total = lengths.iter().sum();
    arrays::check_batch_items(total)?;
    let columns = places.map(|place| {
        let padded = |(row, &length)| span(a, place, row).chain(std::iter::repeat(NOWHERE)).take(length);
        arrays::gather(
            &items(a.stored(place)),
            &lengths.iter().enumerate().flat_map(padded).collect::<Vec<_>>(),
        )
    });
    let rows = arrays::structs(
        item_type(a.result).unwrap_or(a.result),
        columns.collect::<Result<_>>()?,
        total,
        None,
    )?;
    arrays::lists(rows, &lengths, None)
});

/// Where the items of one row of an operand are. A null has none.
pub(super) fn span(a: &Input, place: usize, row: usize) -> Range<usize> {
    let (lists, at) = (a.stored(place), a.operands[place].at(row));
    let offsets = arrays::offsets(lists);
    if lists.is_valid(at) { offsets[at] as usize..offsets[at + 1] as usize } else { 0..0 }
}

fn fill(out: &mut Vec<usize>, places: impl IntoIterator<Item = usize>) -> Result<()> {
    out.extend(places);
    Ok(())
}

pub(super) fn concat(a: &Input) -> Result<ArrayRef> {
    let (all, starts) =
        arrays::joined(&a.operands.iter().map(|list| items(&list.array)).collect::<Vec<_>>())?;
    a.pick_lists(&all, Row, |row, out| {
        fill(
            out,
            starts
                .iter()
                .enumerate()
                .flat_map(|(place, start)| span(a, place, row).map(move |item| start + item)),
        )
    })
}

fn sliced(mut args: Vec<Expr>, bounds: &[i64]) -> Result<Expr> {
    args.extend(bounds.iter().map(|&bound| Expr::literal(bound)));
    apply("list_slice", args)
}

/// From 0, the places that a slice takes of `length` items.
fn slice(length: usize, first: i64, last: i64) -> Range<i64> {
    let length = length as i64;
    let start = if first < 0 { length + first } else { first - 1 };
    start.clamp(0, length)..(if last < 0 { length + last + 1 } else { last }).clamp(0, length)
}

/// The first of each value among those at `places`, in their order.
fn distinct(mut places: Vec<usize>, order: &DynComparator) -> Vec<usize> {
    places.sort_by(|&a, &b| order(a, b));
    places.dedup_by(|a, b| order(*a, *b).is_eq());
    places.sort_unstable();
    places
}

/// Looks for the items of one operand's lists among those of another's.
struct Search {
    is_present: Box<dyn Fn(usize) -> bool>,
    among_all: DynComparator,
    with_wanted: DynComparator,
}

impl Search {
    fn new(a: &Input, wanted: usize, all: usize) -> Result<Self> {
        let (wanted, all) = (items(a.stored(wanted)), items(a.stored(all)));
        let is_present = Box::new(presence(&wanted));
        Ok(Self { is_present, among_all: comparator(&all, &all)?, with_wanted: comparator(&all, &wanted)? })
    }

    /// Each of `wanted` that is not null, and whether it is among `all`.
    fn found(&self, wanted: Range<usize>, all: Range<usize>) -> impl Iterator<Item = (usize, bool)> {
        let mut sorted: Vec<usize> = all.collect();
        sorted.sort_unstable_by(|&a, &b| (self.among_all)(a, b));
        let search =
            move |item| (item, sorted.binary_search_by(|&other| (self.with_wanted)(other, item)).is_ok());
        wanted.filter(|&item| (self.is_present)(item)).map(search)
    }
}

struct Sorter {
    is_present: Box<dyn Fn(usize) -> bool>,
    order: DynComparator,
}

impl Sorter {
    fn new(a: &Input) -> Result<Self> {
        let all = items(a.stored(0));
        Ok(Self { is_present: Box::new(presence(&all)), order: comparator(&all, &all)? })
    }

    fn sort(&self, items: Range<usize>, direction: Option<&str>, nulls: Option<&str>) -> Result<Vec<usize>> {
        let is_second = |word: Option<&str>, [first, second]: [&str; 2]| match word {
            Some(word) if word.eq_ignore_ascii_case(second) => Ok(true),
            Some(word) if !word.eq_ignore_ascii_case(first) => {
                Err(error!(Value, "a list is sorted '{first}' or '{second}', not {}", excerpt(word)))
            }
            _ => Ok(false),
        };
        let (descends, nulls_first) =
            (is_second(direction, ["ASC", "DESC"])?, is_second(nulls, ["NULLS LAST", "NULLS FIRST"])?);
        let mut places: Vec<usize> = items.collect();
        places.sort_by(|&a, &b| {
            let is_late = |item| (self.is_present)(item) == nulls_first;
            is_late(a)
                .cmp(&is_late(b))
                .then_with(|| if descends { (self.order)(b, a) } else { (self.order)(a, b) })
        });
        Ok(places)
    }
}

fn integers(a: &Input, includes_stop: bool) -> Result<ArrayRef> {
    a.try_map((Int, Optional(Int), Optional(Int)), |(first, second, step)| {
        let (start, stop) = second.map_or((0, first), |stop| (first, stop));
        let (start, step) = (i128::from(start), i128::from(step.unwrap_or(1)));
        let reach = (i128::from(stop) - start) * step.signum() - i128::from(!includes_stop);
        let count = checked_size("a range", if step == 0 { 0 } else { reach.div_euclid(step.abs()) + 1 })?;
        Ok(List((0..count).map(move |at| (start + at as i128 * step) as i64)))
    })
}

fn moments(start: i64, stop: i64, step: Interval, includes_stop: bool) -> Result<Vec<i64>> {
    let parts = crate::calendar::parts(step);
    let (rises, falls) = (parts.iter().any(|part| *part > 0), parts.iter().any(|part| *part < 0));
    if rises == falls {
        return if rises {
            Err(error!(Value, "the parts of a range's step must have one sign"))
        } else {
            Ok(Vec::new())
        };
    }
    checked_size("a range", (i128::from(stop) - i128::from(start)) / crate::calendar::length(step))?;
    let all = std::iter::successors(Some(start), |&moment| shift(moment, step, 1).ok());
    Ok(all
        .take_while(|&moment| if moment == stop { includes_stop } else { (moment < stop) == rises })
        .collect())
}

fn vectors(a: &Input, measure: fn(&[f64], &[f64]) -> Option<f64>) -> Result<ArrayRef> {
    let (left, right) = (items(a.stored(0)), items(a.stored(1)));
    let (left, right) = (left.as_primitive::<Float64Type>(), right.as_primitive::<Float64Type>());
    a.try_map((Items, Items), |(a, b)| {
        if a.len() != b.len() || a.clone().zip(b.clone()).any(|(a, b)| left.is_null(a) || right.is_null(b)) {
            return Err(error!(
                Value,
                "vectors must have one length and no nulls; these have {} and {} items",
                a.len(),
                b.len()
            ));
        }
        Ok(measure(&left.values()[a], &right.values()[b]))
    })
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

fn cosine(a: &[f64], b: &[f64]) -> Option<f64> {
    (!a.is_empty()).then(|| (dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()).clamp(-1.0, 1.0))
}
