//! Making structs, and taking their fields.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Fields};

use super::{exactly, scalar};
use crate::catalogue::apply;
use crate::coercion::integer_literal;
use crate::error::error;
use crate::signature::{custom, rewrite};
use crate::types::{JSON, is_tuple, place_of, sql_name, struct_of, tuple_of};
use crate::{Arguments, Expr, Function, Kernel, Kind, Result, arrays};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "A struct of named values: `{a: 1, b: 2}`.",
        "struct_pack(a := 1, b := 'x')",
        &[custom("struct_pack(any...) -> struct", |call| pack(named(call, 0)?))],
    ),
    scalar(
        "A struct whose fields have only places: `(1, 2)`.",
        "row(1, 'x')",
        &[rewrite("row(any...) -> struct", |args| Ok(row(args)))],
    ),
    scalar(
        "The field with this name, or at this place from 1.",
        "struct_extract({a: 1, b: 2}, 'b')",
        &[rewrite("struct_extract(struct, any) -> any", |args| {
            let [value, which] = exactly(args);
            let place = integer_literal(&which).and_then(|place| usize::try_from(place).ok()?.checked_sub(1));
            let by_place =
                place.and_then(|place| fields_of(&value).get(place).map(|field| field.name().clone()));
            match which.as_text().or(by_place.as_deref()) {
                Some(name) => field(value, name),
                None => Err(error!(
                    Type,
                    "a struct's field is chosen by a constant: its name, or its place from 1"
                )),
            }
        })],
    )
    .also(&["struct_extract_at"]),
    scalar(
        "With more fields.",
        "struct_insert({a: 1}, b := 2)",
        &[custom("struct_insert(struct, any, any...) -> struct", |call| {
            pack([members(&call.values[0])?, named(call, 1)?].concat())
        })],
    ),
    scalar(
        "With fields replaced or added.",
        "struct_update({a: 1, b: 2}, a := 10)",
        &[custom("struct_update(struct, any, any...) -> struct", |call| {
            let (fields, mut all) = (fields_of(&call.values[0]), members(&call.values[0])?);
            for member in named(call, 1)? {
                match place_of(&fields, &member.0) {
                    Some(place) => all[place] = member,
                    None => all.push(member),
                }
            }
            pack(all)
        })],
    ),
    scalar(
        "The fields of all of them.",
        "struct_concat({a: 1}, {b: 2})",
        &[rewrite("struct_concat(struct, struct...) -> struct", |args| {
            let all = args.iter().map(members).collect::<Result<Vec<_>>>()?.concat();
            match args.iter().all(|arg| is_tuple(&fields_of(arg))) {
                true => Ok(row(all.into_iter().map(|(_, value)| value).collect())),
                false => pack(all),
            }
        })],
    ),
    scalar(
        "The names of the fields.",
        "struct_keys({a: 1, b: 2})",
        &[rewrite("struct_keys(struct) -> text[]", |args| {
            let names: Vec<_> = fields_of(&args[0]).iter().map(|field| Expr::quoted(field.name())).collect();
            Ok(unless_null(&args[0], apply("list_value", names)?))
        })],
    ),
    scalar(
        "The fields without their names.",
        "struct_values({a: 1, b: 2})",
        &[rewrite("struct_values(struct) -> struct", |mut args| {
            let unnamed = tuple_of(fields_of(&args[0]).iter().map(|field| field.data_type().clone()));
            crate::cast(args.remove(0), &unnamed)
        })],
    ),
    scalar(
        "Whether a field has this value.",
        "struct_contains((1, 2), 2)",
        &[rewrite("struct_contains(struct, any) -> boolean", |args| among_fields("list_contains", args))],
    )
    .also(&["struct_has"]),
    scalar(
        "The place of the first field that has this value, from 1.",
        "struct_position((1, 2), 2)",
        &[rewrite("struct_position(struct, any) -> integer", |args| among_fields("list_position", args))],
    )
    .also(&["struct_indexof"]),
];

pub(super) static KERNELS: &[&Kernel] = &[&FIELD, &PACK];

/// A struct, and the names on the way to a field.
pub(crate) static FIELD: Kernel = Kernel::new("field", |a| {
    (1..a.operands.len()).try_fold(a.array(0)?, |value, place| {
        let name = a.constant_text(place).unwrap_or_default();
        let column = value.as_struct_opt().and_then(|fields| fields.column_by_name(name));
        arrays::masked(column.ok_or_else(|| error!(Name, "there is no field {name}"))?, value.nulls())
    })
});

static PACK: Kernel = Kernel::new("struct", |a| arrays::structs(a.result, a.arrays()?, a.rows, None));

/// `value.name`, of a struct, JSON or a map.
pub fn field(mut value: Expr, name: &str) -> Result<Expr> {
    if let Some(json) = super::json::before_unquoting(&value) {
        return field(json.clone(), name);
    }
    let fields = match &value.data_type {
        DataType::Struct(fields) => fields.clone(),
        DataType::Null => return Ok(value),
        &JSON => return Ok(super::json::member_text(value, name)),
        DataType::Map(..) => return apply("map_extract_value", [value, Expr::quoted(name)]),
        other => return Err(error!(Type, "{} has no fields, so there is no .{name}", sql_name(other))),
    };
    let Some(field) = place_of(&fields, name).map(|place| &fields[place]) else {
        let names: Vec<_> = fields.iter().take(20).map(|field| field.name().as_str()).collect();
        return Err(error!(Name, "there is no field {name}; the fields are {}", names.join(", ")));
    };
    let (name, data_type) = (field.name().clone(), field.data_type().clone());
    Ok(match &mut value.kind {
        Kind::Literal(_) => Expr::call(&FIELD, vec![value, Expr::quoted(name)], data_type),
        Kind::Field(path) => {
            path.push(name);
            Expr { data_type, ..value }
        }
        _ => Expr::new(Kind::Field(vec![name]), vec![value], data_type),
    })
}

fn fields_of(value: &Expr) -> Fields {
    if let DataType::Struct(fields) = &value.data_type { fields.clone() } else { Fields::empty() }
}

fn unless_null(value: &Expr, result: Expr) -> Expr {
    Expr::case([(value.clone().is_null(), Expr::null(&result.data_type))], result)
}

fn members(value: &Expr) -> Result<Vec<(String, Expr)>> {
    fields_of(value).iter().map(|it| Ok((it.name().clone(), field(value.clone(), it.name())?))).collect()
}

fn among_fields(search: &str, args: Vec<Expr>) -> Result<Expr> {
    let [value, wanted] = exactly(args);
    let all = apply("list_value", members(&value)?.into_iter().map(|(_, field)| field).collect::<Vec<_>>())?;
    apply(search, [unless_null(&value, all), wanted])
}

/// The arguments from `first` on, with their names.
fn named(call: Arguments, first: usize) -> Result<Vec<(String, Expr)>> {
    let members: Option<_> = call
        .names
        .into_iter()
        .zip(call.values)
        .skip(first)
        .map(|(name, value)| Some((name?, value)))
        .collect();
    members.ok_or_else(|| error!(Syntax, "each field needs a name, as in name := value"))
}

/// Refuses a struct in which two fields have one name.
pub(super) fn distinct(data_type: DataType) -> Result<DataType> {
    let mut names = std::collections::HashSet::new();
    if let DataType::Struct(fields) = &data_type
        && let Some(twin) = fields.iter().find(|field| !names.insert(field.name().to_lowercase()))
    {
        return Err(error!(Name, "a struct cannot have two fields named {}", twin.name()));
    }
    Ok(data_type)
}

fn pack(members: Vec<(String, Expr)>) -> Result<Expr> {
    let data_type =
        distinct(struct_of(members.iter().map(|(name, value)| (name.clone(), value.data_type.clone()))))?;
    Ok(Expr::call(&PACK, members.into_iter().map(|(_, value)| value).collect(), data_type))
}

fn row(values: Vec<Expr>) -> Expr {
    let data_type = tuple_of(values.iter().map(|value| value.data_type.clone()));
    Expr::call(&PACK, values, data_type)
}
