//! The grammar: DuckDB's spellings and operator precedence, on the parser's generic dialect.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, LambdaFunction, LambdaFunctionParameter, LambdaSyntax, OneOrManyWithParens,
    UnaryOperator,
};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::grammar::is;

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
        supports_select_wildcard_rename,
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
            ref word if is(word, &["glob"]) => Some(Ok(self.prec_value(Precedence::Like))),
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
            [Token::Word(first), Token::Word(_), Token::Colon | Token::Comma]
                if first.keyword == Keyword::LAMBDA =>
            {
                parser.maybe_parse(lambda).transpose()
            }
            _ => None,
        }
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, level: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IN, IS, NOT};
        let opens_list = |parser: &Parser, ahead| {
            let words = [NOT, IN][2 - ahead..].iter().enumerate();
            let mut words = words.map(|(at, word)| (&parser.peek_nth_token_ref(at).token, word));
            words.all(|(token, word)| matches!(token, Token::Word(it) if it.keyword == *word))
                && parser.peek_nth_token_ref(ahead).token != Token::LParen
        };
        // The parser's own reading of IS DISTINCT FROM takes all that follows as the operand, `AND` and all.
        let make: fn(Box<Expr>, Box<Expr>) -> Expr = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else if opens_list(parser, 1) && parser.parse_keyword(IN) {
            |expr, array_expr| Expr::InUnnest { expr, array_expr, negated: false }
        } else if opens_list(parser, 2) && parser.parse_keywords(&[NOT, IN]) {
            |expr, array_expr| Expr::InUnnest { expr, array_expr, negated: true }
        } else if is(&parser.peek_token_ref().token, &["glob"]) {
            parser.advance_token();
            |left, right| Expr::BinaryOp { left, op: BinaryOperator::Custom("GLOB".to_owned()), right }
        } else {
            return None;
        };
        Some(parser.parse_subexpr(level).map(|right| make(left.clone().into(), right.into())))
    }
}

/// `lambda x, i: body`. The parser's `x -> body` would take the JSON operator's place, so the binder tells those apart.
fn lambda(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.expect_keyword_is(Keyword::LAMBDA)?;
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_token(&Token::Colon)?;
    let params = names.into_iter().map(|name| LambdaFunctionParameter { name, data_type: None }).collect();
    let (params, body) = (OneOrManyWithParens::Many(params), Box::new(parser.parse_expr()?));
    Ok(Expr::Lambda(LambdaFunction { params, body, syntax: LambdaSyntax::LambdaKeyword }))
}
