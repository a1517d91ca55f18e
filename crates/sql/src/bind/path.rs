//! Paths that are computed, in which the value of a variable stays one name.

use chunkmill_functions::types::TEXT;
use chunkmill_functions::{self as functions, Expr};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr as Sql};

use super::span::span;
use super::{Binder, expr, literal};
use crate::Result;
use crate::error::error;
use crate::parse::plain_name;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// The path may be a glob.
    Reading,
    Writing,
}

impl<'a> Binder<'a> {
    /// One path, or a list of them.
    pub(super) fn paths(&mut self, written: &'a Sql, purpose: Purpose) -> Result<Vec<String>> {
        match written {
            Sql::Nested(inner) => return self.paths(inner, purpose),
            Sql::Identifier(word) if !self.is_argument(&word.value) => return Ok(vec![word.value.clone()]),
            Sql::Array(list) => {
                let paths = list.elem.iter().map(|path| self.paths(path, purpose));
                return Ok(paths.collect::<Result<Vec<_>>>()?.concat());
            }
            _ => {}
        }
        let mut parts = Vec::new();
        for part in expr::chain(written, &BinaryOperator::StringConcat) {
            let before = self.variables_used;
            let value = self.constant(part, "a path")?;
            let is_given = self.variables_used > before;
            if std::ptr::eq(part, written) && (!is_given || is_whole_value(part)) {
                return literal::texts(&value).map_or_else(|| Ok(vec![text_of(value, part)?]), Ok);
            }
            parts.push((part, text_of(value, part)?, is_given));
        }
        let mut path = String::new();
        for (at, (part, text, is_given)) in parts.iter().enumerate() {
            let is_folder =
                at == 0 && !text.is_empty() && parts.get(1).is_some_and(|next| next.1.starts_with('/'));
            if !is_given || is_folder && is_whole_value(part) {
                path += text;
                continue;
            }
            if text.contains('/') || matches!(text.as_str(), "" | "." | "..") {
                let fault = error!(
                    Value,
                    "a variable in a path stands for one name, which '{text}' is not; write each / in the script, and join the parts with ||"
                );
                return Err(fault.at(|| span(*part)));
            }
            for sign in text.chars() {
                let is_wild = purpose == Purpose::Reading && "*?[]".contains(sign);
                path.extend(if is_wild { vec!['[', sign, ']'] } else { vec![sign] });
            }
        }
        Ok(vec![path])
    }
}

fn text_of(value: Expr, written: &Sql) -> Result<String> {
    let text = functions::cast(value, &TEXT)?.as_text().map(str::to_owned);
    text.ok_or_else(|| error!(Value, "a path cannot hold null, which {written} is").at(|| span(written)))
}

/// Whether it is no more than a variable, a parameter or the argument of a macro.
fn is_whole_value(written: &Sql) -> bool {
    match written {
        Sql::Nested(inner) | Sql::Cast { expr: inner, .. } => is_whole_value(inner),
        Sql::Function(call) => {
            plain_name(&call.name).is_some_and(|it| it.value.eq_ignore_ascii_case("getvariable"))
        }
        other => matches!(other, Sql::Value(_) | Sql::Identifier(_)),
    }
}
