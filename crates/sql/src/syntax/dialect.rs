//! The grammar: DuckDB's spellings and operator precedence, on the parser's generic dialect.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::{
    Expr, LambdaFunction, LambdaFunctionParameter, LambdaSyntax, OneOrManyWithParens, UnaryOperator,
};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

/// Between comparisons (20) and addition (30), so that `reply ->> 'id' = 1` and `'n' || 1 + 2` need no brackets.
const OTHER_OPERATOR: u8 = 25;
/// Above multiplication (40).
const POWER: u8 = 45;

#[derive(Debug, Default)]
pub(super) struct Chunkmill {
    /// How many more operands may be read. The parser backtracks, and after an error inside nested calls it would
    /// try every combination.
    attempts: Cell<usize>,
}

impl Chunkmill {
    pub(super) fn for_tokens(tokens: usize) -> Self {
        Self { attempts: Cell::new(10_000 + 100 * tokens) }
    }
}

macro_rules! enable {
    ($($feature:ident),* $(,)?) => {
        $(fn $feature(&self) -> bool { true })*
    };
}

impl Dialect for Chunkmill {
    // The parser keeps `//` and `UNNEST` for dialects that it knows by type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    enable!(
        allow_extract_custom,
        allow_extract_single_quotes,
        support_map_literal_syntax,
        supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_dictionary_syntax,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_left_associative_joins_without_parens,
        supports_named_fn_args_with_assignment_operator,
        supports_nested_comments,
        supports_numeric_literal_underscores,
        supports_order_by_all,
        supports_parens_around_table_factor,
        supports_projection_trailing_commas,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude,
        supports_select_wildcard_replace,
        supports_string_escape_constant,
        supports_struct_literal,
        supports_values_as_table_factor,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    );

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::Caret => Some(Ok(POWER)),
            Token::Arrow
            | Token::LongArrow
            | Token::StringConcat
            | Token::Ampersand
            | Token::Pipe
            | Token::ShiftLeft
            | Token::ShiftRight => Some(Ok(OTHER_OPERATOR)),
            Token::Colon => Some(Ok(self.prec_unknown())),
            _ => None,
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let Some(attempts) = self.attempts.get().checked_sub(1) else {
            return Some(parser.expected("well-formed arguments in these nested calls", parser.peek_token()));
        };
        self.attempts.set(attempts);
        if parser.consume_token(&Token::Minus) {
            let operand = parser.parse_subexpr(POWER);
            return Some(
                operand.map(|operand| Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(operand) }),
            );
        }
        match parser.peek_tokens_ref().map(|next| &next.token) {
            [Token::Word(first), Token::Word(_), Token::Colon] if first.keyword == Keyword::LAMBDA => {
                Some(lambda(parser))
            }
            _ => None,
        }
    }
}

/// `lambda x: body`. The older `x -> body` would take the JSON operator's place.
fn lambda(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.expect_keyword_is(Keyword::LAMBDA)?;
    let parameter = LambdaFunctionParameter { name: parser.parse_identifier()?, data_type: None };
    parser.expect_token(&Token::Colon)?;
    let (params, body) = (OneOrManyWithParens::One(parameter), Box::new(parser.parse_expr()?));
    Ok(Expr::Lambda(LambdaFunction { params, body, syntax: LambdaSyntax::LambdaKeyword }))
}
