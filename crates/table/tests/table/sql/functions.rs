//! `docs/functions.md` is made from the catalogue, with the value that each example gives.

use std::fmt::Write;
use std::path::Path;

use chunkmill_functions::{Class, Function, families, types};
use chunkmill_table::Session;

use super::{builder, texts};

const INTRODUCTION: &str = "\
# Functions and types

This is every function and type of [SQL](sql.md). Names and meanings are DuckDB's, but for what
[Coming from DuckDB](duckdb.md) lists. A null argument gives null, unless the function says otherwise.

In a signature, `?` marks an argument that can be left out, `...` one that can be repeated, and `[]` a list. `T` is
the common type of the arguments that it stands for. `whole` is any type of integer, and `moment` is a timestamp with or
without a zone, or a date. Where `text` is asked for, a number or date will do. In the examples of aggregates and
windows, `x` is 1, 2 and 3.

A value whose size an argument sets, as in `repeat`, `lpad`, `range` and `list_resize`, can have 100 million bytes or
items. That is also the most items in the lists of one batch of rows.

<!-- Made from the catalogue by: UPDATE_DOCS=1 cargo test --test table functions -->
";

fn code(text: &str) -> String {
    format!("`{text}`")
}

fn row(cells: &[&str]) -> String {
    format!("| {} |\n", cells.iter().map(|cell| cell.replace('|', "\\|")).collect::<Vec<_>>().join(" | "))
}

fn value(session: &Session, function: &Function) -> Result<String, String> {
    let from = if function.class == Class::Scalar { "" } else { " FROM (VALUES (1), (2), (3)) AS t (x)" };
    let order = if function.class == Class::Window { " ORDER BY x" } else { "" };
    let rows = texts(session, &format!("SELECT {}{from}{order}", function.example));
    let rows = rows.map_err(|error| format!("{}: {error}", function.example))?;
    Ok(rows.concat().iter().map(|value| code(value)).collect::<Vec<_>>().join(", "))
}

fn manual() -> String {
    let (session, mut page, mut faults) = (builder(1).build().unwrap(), INTRODUCTION.to_owned(), Vec::new());
    page += "\n## Types\n\n| Type | Also | Holds |\n|---|---|---|\n";
    for (names, _, help) in types::named() {
        let names: Vec<_> = names.iter().map(|name| code(&name.to_uppercase())).collect();
        page += &row(&[&names[0], &names[1..].join(", "), help]);
    }
    page += &row(&["`INTEGER[]`", "", "A list, of any one type."]);
    page += &row(&["`STRUCT(a INTEGER, b TEXT)`", "", "Named fields."]);
    page += &row(&["`MAP(TEXT, INTEGER)`", "", "Keys, which differ and are not null, with their values."]);
    for (heading, functions) in families() {
        write!(page, "\n## {heading}\n\n| Function | Gives | Example |\n|---|---|---|\n").unwrap();
        for function in functions {
            let signatures: Vec<_> = function.signatures.iter().map(|it| code(&it.to_string())).collect();
            let aliases: Vec<_> = function.aliases.iter().map(|alias| code(alias)).collect();
            let also =
                if aliases.is_empty() { String::new() } else { format!(" Also {}.", aliases.join(", ")) };
            let value = value(&session, function).map_err(|fault| faults.push(fault)).unwrap_or_default();
            let example = format!("{} is {value}", code(function.example));
            page += &row(&[&signatures.join("<br>"), &format!("{}{also}", function.help), &example]);
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    page
}

#[test]
fn the_manual_has_every_function_and_the_value_of_its_example() {
    let (path, page) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/functions.md"), manual());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap();
    let stale = page.lines().zip(written.lines()).find(|(made, written)| made != written);
    assert!(page == written, "docs/functions.md is stale; run this test with UPDATE_DOCS=1: {stale:?}");
}
