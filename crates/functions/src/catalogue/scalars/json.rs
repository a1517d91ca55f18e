//! Picking values out of JSON, and making it.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use serde::Serialize;
use serde_json::Value;

use super::json_path::{self, Path};
use super::{exactly, scalar};
use crate::casts::{UNQUOTE, to_json};
use crate::coercion::implicit;
use crate::error::{error, excerpt};
use crate::input::{Input, Int, Items, Json, List, Memo, Nullable, Row, Text};
use crate::signature::{fallible, kernel, rewrite};
use crate::types::{self, JSON, TEXT, item_type, list_of, struct_of};
use crate::{Expr, Function, Kernel, Result, arrays, cast, json, try_cast};

/// A function of the value at a path, which gives a list for a path that names many or for a list of paths.
macro_rules! at_path {
    ($name:literal -> $result:literal, $help:literal, $example:literal, $finish:expr $(, $alone:literal)?) => {
        scalar(
            $help,
            $example,
            &[
                rewrite(concat!($name, "(json, text", $($alone,)? ") -> ", $result), |args| find(args).and_then($finish)),
                rewrite(concat!($name, "(json, integer) -> ", $result), |args| find(args).and_then($finish)),
                rewrite(concat!($name, "(json, text[]) -> ", $result, "[]"), |args| find(args).and_then($finish)),
            ],
        )
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    at_path!(
        "json_extract" -> "json",
        "`j -> path`: the value at a key, an index from 0, or a path. A path with `*` gives a list.",
        "json_extract('{\"a\": [1, 2]}', '$.a[1]')",
        Ok
    )
    .also(&["->", "json_extract_path"]),
    at_path!(
        "json_extract_string" -> "text",
        "`j ->> path`: the same as text, in which a string has no quotes.",
        "json_extract_string('[{\"a\": \"x\"}, {\"a\": \"y\"}]', '$[*].a')",
        |found| each(&TEXT_OF, found, TEXT)
    )
    .also(&["->>", "json_extract_path_text"]),
    at_path!(
        "json_value" -> "text",
        "The JSON text of the value at a path, unless it is an array, an object or null.",
        "json_value('{\"a\": 1}', 'a')",
        |found| each(&SCALAR_OF, found, TEXT)
    ),
    at_path!(
        "json_type" -> "text",
        "The type of the value, or of that at a path.",
        "json_type('[1]')",
        |found| each(&TYPE_OF, found, TEXT),
        "?"
    ),
    at_path!(
        "json_keys" -> "text[]",
        "The keys of an object.",
        "json_keys('{\"a\": 1, \"b\": 2}')",
        |found| each(&KEYS_OF, found, list_of(TEXT)),
        "?"
    ),
    at_path!(
        "json_array_length" -> "integer",
        "The number of items of an array, or else 0.",
        "json_array_length('[1, 2]')",
        |found| each(&LENGTH_OF, found, DataType::Int64),
        "?"
    ),
    scalar(
        "Whether there is a value at a path.",
        "json_exists('{\"a\": null}', 'a')",
        &[kernel("json_exists(json, text) -> boolean", |a| {
            let mut paths = Memo::new();
            a.try_map((Json, Text), |(json, path)| Ok(paths.get(path, Path::parse)?.one(json)?.is_some()))
        })],
    ),
    scalar(
        "Whether text is JSON. For the other functions it is an error if not.",
        "json_valid('{\"a\":')",
        &[
            kernel("json_valid(text) -> boolean", |a| a.map(Text, json::is_valid)),
            kernel("json_valid(json) -> boolean", |a| a.map(Json, |_| true)),
        ],
    ),
    scalar(
        "The JSON that text holds, without white space.",
        "json('{ \"a\": 1 }')",
        &[kernel("json(json) -> json", |a| a.map(Json, json::compact))],
    ),
    scalar(
        "Any value as JSON. Text becomes a string, even if it holds JSON.",
        "to_json({a: [1, 2]})",
        &[kernel("to_json(any) -> json", |a| to_json(a.stored(0)))],
    )
    .also(&["json_quote", "array_to_json", "row_to_json"]),
    scalar(
        "An array of the values.",
        "json_array(1, NULL, 'a')",
        &[kernel("json_array(any...) -> json", |a| build(a, ['[', ']'], [',', ',']))],
    ),
    scalar(
        "An object of keys and values, given by turns.",
        "json_object('a', 1, 'b', [2])",
        &[rewrite("json_object(any...) -> json", |args| {
            if args.len() % 2 == 1 {
                return Err(error!(Type, "json_object takes keys and values by turns"));
            }
            let args = args
                .into_iter()
                .enumerate()
                .map(|(at, arg)| if at % 2 == 0 { implicit(arg, &TEXT) } else { Ok(arg) });
            Ok(Expr::call(&OBJECT, args.collect::<Result<_>>()?, JSON))
        })],
    ),
    scalar(
        "The value as the lists, structs and types of a structure, with null for what does not fit.",
        "from_json('{\"a\": \"7\"}', '{\"a\": \"INTEGER\", \"b\": [\"VARCHAR\"]}')",
        &[rewrite("from_json(json, text) -> any", |args| transform(args, try_cast))],
    )
    .also(&["json_transform"]),
    scalar(
        "Like `from_json`, but a value that does not fit is an error.",
        "from_json_strict('[1, 2]', '[\"DOUBLE\"]')",
        &[rewrite("from_json_strict(json, text) -> any", |args| transform(args, cast))],
    )
    .also(&["json_transform_strict"]),
    scalar(
        "The structure of a value, as `from_json` takes it.",
        "json_structure('{\"a\": [1.5]}')",
        &[fallible("json_structure(json) -> json", |a| {
            a.try_map(Json, |json| Ok(structure(&[&tree(json)?]).to_string()))
        })],
    ),
    scalar(
        "Whether the second value, or one with more items or members, is within the first.",
        "json_contains('{\"a\": [1, 2]}', '[2]')",
        &[fallible("json_contains(json, json) -> boolean", |a| {
            a.try_map((Json, Json), |(all, part)| Ok(contains(&tree(all)?, &tree(part)?)))
        })],
    ),
    scalar(
        "The first value with each later one merged into it, in which null removes a key.",
        "json_merge_patch('{\"a\": 1, \"b\": 2}', '{\"a\": null, \"c\": 3}')",
        &[rewrite("json_merge_patch(json, json, json...) -> json", |mut args| {
            let first = args.remove(0);
            Ok(args
                .into_iter()
                .fold(first, |merged, patch| Expr::call(&MERGE_PATCH, vec![merged, patch], JSON)))
        })],
    ),
    scalar(
        "Indented, on several lines.",
        "len(string_split(json_pretty('[1, 2]'), chr(10)))",
        &[fallible("json_pretty(json) -> text", |a| {
            a.try_map(Json, |json| {
                let indented = serde_json::ser::PrettyFormatter::with_indent(b"    ");
                let mut writer = serde_json::Serializer::with_formatter(Vec::new(), indented);
                _ = tree(json)?.serialize(&mut writer);
                Ok(String::from_utf8_lossy(&writer.into_inner()).into_owned())
            })
        })],
    ),
];

pub(super) static KERNELS: &[&Kernel] =
    &[&FIND, &FIND_ALL, &MEMBER, &TEXT_OF, &SCALAR_OF, &TYPE_OF, &KEYS_OF, &LENGTH_OF, &OBJECT, &MERGE_PATCH];

static FIND: Kernel = Kernel::new("json_find", |a| {
    let mut paths = Memo::new();
    match a.stored(1).data_type() {
        &TEXT => a.try_map((Json, Text), |(json, path)| {
            Ok(paths.get(path, Path::parse)?.one(json)?.map(json::compact))
        }),
        DataType::Int64 => {
            a.map((Json, Int), |(json, index)| json_path::item(json, index).map(json::compact))
        }
        _ => {
            let all = arrays::items(a.stored(1));
            let all = all
                .as_string_view()
                .iter()
                .map(|path| path.map(Path::parse).transpose())
                .collect::<Result<Vec<_>>>()?;
            a.try_map((Json, Items), |(json, places)| {
                let found = all[places].iter().map(|path| {
                    Ok(path.as_ref().map(|it| it.one(json)).transpose()?.flatten().map(json::compact))
                });
                found.collect::<Result<Vec<_>>>().map(List)
            })
        }
    }
});

static FIND_ALL: Kernel = Kernel::new("json_find_all", |a| {
    let mut paths = Memo::new();
    a.try_map((Json, Text), |(json, path)| {
        Ok(List(paths.get(path, Path::parse)?.all(json).into_iter().map(json::compact)))
    })
});

static MEMBER: Kernel =
    Kernel::new("json_member", |a| a.map((Json, Text), |(json, key)| json_path::member(json, key)));

static TEXT_OF: Kernel = Kernel::new("json_text", |a| lifted(a, |a| a.map(Json, json::unquoted)));

static SCALAR_OF: Kernel = Kernel::new("json_scalar", |a| {
    lifted(a, |a| a.map(Json, |json| Some(json).filter(|json| !json.starts_with(['[', '{', 'n']))))
});

static TYPE_OF: Kernel = Kernel::new("json_type", |a| lifted(a, |a| a.map(Json, type_of)));

static KEYS_OF: Kernel = Kernel::new("json_keys", |a| {
    lifted(a, |a| a.map(Json, |json| List(json::members(json).into_iter().flatten().map(|(key, _)| key))))
});

static LENGTH_OF: Kernel = Kernel::new("json_length", |a| {
    lifted(a, |a| a.map(Json, |json| json::items(json).map_or(0, Iterator::count) as i64))
});

static OBJECT: Kernel = Kernel::new("json_object", |a| {
    if a.valid((0..a.operands.len()).step_by(2)).is_some() {
        return Err(error!(Value, "a key of json_object cannot be null"));
    }
    build(a, ['{', '}'], [',', ':'])
})
.fallible();

static MERGE_PATCH: Kernel = Kernel::new("json_merge_patch", |a| {
    a.try_map((Nullable(Json), Json), |(target, patch)| {
        // The tree is only built to refuse a patch that is too deep to recurse into.
        tree(patch)?;
        Ok(target.map_or_else(|| json::compact(patch).into_owned(), |target| merged(target, patch)))
    })
})
.fallible();

/// `json.key`.
pub(super) fn member_text(json: Expr, key: &str) -> Expr {
    Expr::call(&UNQUOTE, vec![Expr::call(&MEMBER, vec![json, Expr::quoted(key)], JSON)], TEXT)
}

/// The JSON that `json.key` is the text of, so that another `.key` can follow.
pub(super) fn before_unquoting(text: &Expr) -> Option<&Expr> {
    let is_call = |expr: &Expr, kernel| expr.kind == crate::Kind::Call(kernel);
    text.args.first().filter(|json| is_call(text, &UNQUOTE) && is_call(json, &MEMBER))
}

fn find(mut args: Vec<Expr>) -> Result<Expr> {
    let Some(path) = args.get(1) else { return Ok(args.remove(0)) };
    if path.as_text().map(Path::parse).transpose()?.is_some_and(|path| path.names_many()) {
        return Ok(Expr::call(&FIND_ALL, args, list_of(JSON)));
    }
    let data_type = if path.data_type.is_nested() { list_of(JSON) } else { JSON };
    Ok(Expr::call(&FIND, args, data_type))
}

/// A call of a [`lifted`] kernel.
fn each(kernel: &'static Kernel, found: Expr, result: DataType) -> Result<Expr> {
    let data_type = if found.data_type == JSON { result } else { list_of(result) };
    Ok(Expr::call(kernel, vec![found], data_type))
}

/// Runs a kernel on JSON, or on each item of lists of it.
fn lifted(a: &Input, run: crate::kernel::Run) -> Result<ArrayRef> {
    let Some(result) = item_type(a.result).filter(|_| *a.stored(0).data_type() != JSON) else {
        return run(a);
    };
    let (items, lengths) = arrays::flatten(a.stored(0))?;
    arrays::lists(run(&Input::of(&items, result))?, &lengths, a.valid([0]))
}

fn type_of(json: &str) -> &'static str {
    let json = json.trim_ascii();
    match json.bytes().next() {
        Some(b'{') => "OBJECT",
        Some(b'[') => "ARRAY",
        Some(b'"') => "VARCHAR",
        Some(b't' | b'f') => "BOOLEAN",
        Some(b'n') => "NULL",
        _ if json.parse::<u64>().is_ok() => "UBIGINT",
        _ if json.parse::<i64>().is_ok() => "BIGINT",
        _ => "DOUBLE",
    }
}

/// The operands as JSON between brackets, with `marks` by turns between them.
fn build(a: &Input, [open, close]: [char; 2], marks: [char; 2]) -> Result<ArrayRef> {
    let columns = a.operands.iter().map(|operand| to_json(&operand.array)).collect::<Result<Vec<_>>>()?;
    a.print(Row, |row, out| {
        out.push(open);
        for (place, (column, operand)) in columns.iter().zip(&a.operands).enumerate() {
            let at = operand.at(row);
            out.extend((place > 0).then_some(marks[place % 2]));
            out.push_str(&json::compact(if column.is_valid(at) {
                column.as_string::<i64>().value(at)
            } else {
                "null"
            }));
        }
        out.push(close);
    })
}

fn tree(json: &str) -> Result<Value> {
    serde_json::from_str(json)
        .map_err(|cause| error!(Limit, "the JSON {} cannot be taken apart: {cause}", excerpt(json)))
}

fn transform(args: Vec<Expr>, cast: fn(Expr, &DataType) -> Result<Expr>) -> Result<Expr> {
    let [json, structure] = exactly(args);
    let structure = structure.as_text().and_then(|text| serde_json::from_str(text).ok());
    let Some(to) = structure.as_ref().and_then(type_with) else {
        return Err(error!(
            Type,
            r#"a structure is constant JSON with the names of types, such as '{{"a": ["INTEGER"]}}'"#
        ));
    };
    if to == TEXT { implicit(json, &to) } else { cast(json, &to) }
}

fn type_with(structure: &Value) -> Option<DataType> {
    match structure {
        Value::String(name) => type_named(&name.to_ascii_lowercase()),
        Value::Array(items) if items.len() == 1 => type_with(&items[0]).map(list_of),
        Value::Object(members) if !members.is_empty() => members
            .iter()
            .map(|(key, value)| Some((key.clone(), type_with(value)?)))
            .collect::<Option<Vec<_>>>()
            .map(struct_of),
        _ => None,
    }
}

fn type_named(name: &str) -> Option<DataType> {
    let (item, depth) = (name.trim_end_matches("[]"), name.matches("[]").count());
    let item = match item.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')')?.split_once(',')) {
        Some((precision, scale)) => {
            match (precision.trim().parse().ok()?, scale.trim().parse::<u8>().ok()?) {
                (precision @ 1..=38, scale) if scale <= precision => {
                    DataType::Decimal128(precision, scale as i8)
                }
                _ => return None,
            }
        }
        None if item == "null" => JSON,
        None => types::by_name(item)?,
    };
    (depth <= 64).then(|| (0..depth).fold(item, |item, _| list_of(item)))
}

/// The structure that all of `values` have.
fn structure(values: &[&Value]) -> Value {
    let values: Vec<&Value> = values.iter().copied().filter(|value| !value.is_null()).collect();
    let all = |test: fn(&Value) -> bool| values.iter().all(|value| test(value));
    let name = match () {
        _ if values.is_empty() => "NULL",
        _ if all(Value::is_array) => {
            return vec![structure(
                &values.iter().filter_map(|it| it.as_array()).flatten().collect::<Vec<_>>(),
            )]
            .into();
        }
        _ if all(Value::is_object) => {
            let mut members = serde_json::Map::new();
            for key in values.iter().filter_map(|it| it.as_object()).flat_map(|it| it.keys()) {
                members.entry(key).or_insert_with(|| {
                    structure(&values.iter().filter_map(|it| it.get(key)).collect::<Vec<_>>())
                });
            }
            return if members.is_empty() { "JSON".into() } else { members.into() };
        }
        _ if all(Value::is_boolean) => "BOOLEAN",
        _ if all(Value::is_string) => "VARCHAR",
        _ if all(Value::is_u64) => "UBIGINT",
        _ if all(|it| it.is_i64() && !it.is_u64()) => "BIGINT",
        _ if all(|it| it.is_i64() || it.is_u64()) => "HUGEINT",
        _ if all(Value::is_number) => "DOUBLE",
        _ => "JSON",
    };
    name.into()
}

fn contains(all: &Value, part: &Value) -> bool {
    covers(all, part)
        || match all {
            Value::Array(items) => items.iter().any(|item| contains(item, part)),
            Value::Object(members) => members.values().any(|value| contains(value, part)),
            _ => false,
        }
}

fn covers(all: &Value, part: &Value) -> bool {
    match (all, part) {
        (Value::Array(all), Value::Array(part)) => {
            part.iter().all(|part| all.iter().any(|item| covers(item, part)))
        }
        (Value::Object(all), Value::Object(part)) => {
            part.iter().all(|(key, part)| all.get(key).is_some_and(|value| covers(value, part)))
        }
        _ => all == part,
    }
}

/// By RFC 7396, on the text, so that numbers keep their digits.
fn merged(target: &str, patch: &str) -> String {
    let Some(changes) = json::members(patch) else { return json::compact(patch).into_owned() };
    let changes: Vec<_> = changes.collect();
    let kept = json::members(target)
        .into_iter()
        .flatten()
        .filter(|(key, _)| changes.iter().all(|(changed, _)| changed != key));
    let kept = kept.map(|(key, value)| format!("{}:{}", json::quoted(&key), json::compact(value)));
    let changed = changes.iter().filter(|(_, value)| *value != "null").map(|(key, value)| {
        format!("{}:{}", json::quoted(key), merged(json_path::member(target, key).unwrap_or("null"), value))
    });
    format!("{{{}}}", kept.chain(changed).collect::<Vec<_>>().join(","))
}
