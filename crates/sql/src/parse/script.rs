//! The statements of a script: those that define something, and those that are steps to run.

use std::collections::BTreeSet;
use std::sync::Arc;

use chunkmill_functions::TimeZone;
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::definitions::{Kept, Macro, Objects, Slot, Views};
use super::grammar::is;
use super::tokens::{self, beside};
use super::{
    CopyTo, Explain, Placing, Statement, brackets, copy, edit, expect, forms, read_all, read_first, take,
};
use crate::error::{Text, error, fail};
use crate::{Cause, Error, Result};

const STATEMENTS: &str = "a script holds queries, EXPLAIN, COPY ... TO, INSERT, DELETE, SET VARIABLE, SET TimeZone, \
                          and CREATE or DROP of a VIEW, TABLE or MACRO";

/// What has been defined so far, by any number of texts.
#[derive(Clone, Debug, Default)]
pub struct Script {
    views: Views,
    objects: Arc<Objects>,
    words: Arc<[String]>,
}

/// What to do with the rows of a statement. Steps must run in their order.
#[derive(Clone, Debug)]
pub enum Step {
    /// Give them to the user.
    Show,
    /// Write them to a file or folder.
    Copy(Box<CopyTo>),
    /// Add them to a store.
    Insert(Box<CopyTo>, Placing),
    /// They are those of a store's [rows](crate::EDITED_ROWS) that stay.
    Delete(Box<CopyTo>),
    /// Keep them, and put them here.
    Table(Slot<Arc<dyn TableProvider>>),
    /// Put the one row here.
    Variable(Slot<RecordBatch>),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    View,
    Table,
    Macro,
}

/// A `CREATE`, up to its name.
struct Creation {
    kind: Kind,
    name: Ident,
    replaces: bool,
    if_absent: bool,
}

/// The reading of one statement.
struct Reading<'a> {
    script: &'a mut Script,
    text: &'a Arc<Text>,
    parameters: Arc<[Location]>,
}

impl Script {
    /// `parameters` are the values for `$name`.
    pub fn new(parameters: &[(String, String)]) -> Self {
        Self {
            objects: Arc::new(Objects { parameters: parameters.into(), ..Objects::default() }),
            ..Self::default()
        }
    }

    /// The steps of `sql`, in order. `name` is what errors call it. After an error, nothing of it is defined.
    pub fn add(&mut self, sql: &str, name: Option<&str>) -> Result<Vec<(Statement, Step)>> {
        let sql = sql.trim_start_matches('\u{feff}').to_owned();
        let (text, mut script) = (Arc::new(Text { name: name.map(str::to_owned), sql }), self.clone());
        let steps = script.read(&text).map_err(|error| error.within(&text, None))?;
        *self = script;
        Ok(steps)
    }

    /// Lets `name` stand for the rows of another query, as a view does.
    pub fn define(&mut self, name: &str, table: &Statement) {
        self.words = self.words.iter().chain(table.words()).cloned().collect();
        self.objects().said.push(format!("{name} = {}", table.identity()).into());
        self.views.set(name, Some(table.clone()));
    }

    /// Lets `name` stand for a function of the caller's.
    pub fn define_external(&mut self, name: &str, external: crate::External) {
        self.objects().externals.insert(name.to_lowercase(), external);
    }

    /// The names of the views and tables, in lower case.
    pub fn tables(&self) -> BTreeSet<String> {
        self.views.names().chain(self.objects.tables.keys()).cloned().collect()
    }

    /// The names of the macros, in lower case.
    pub fn macros(&self) -> Vec<String> {
        self.objects.macros.keys().cloned().collect()
    }

    fn read(&mut self, text: &Arc<Text>) -> Result<Vec<(Statement, Step)>> {
        let tokens = tokens::read(&text.sql)?;
        let given = self.objects.parameters.iter().map(|(_, value)| value);
        let words: BTreeSet<_> = self.words.iter().chain(given).chain(tokens::words(&tokens)).collect();
        self.words = words.into_iter().cloned().collect();
        self.objects().settle();
        let mut steps = Vec::new();
        for tokens in tokens.split(|it| it.token == Token::SemiColon).filter(|it| !it.is_empty()) {
            let (bound, parameters) = tokens::bind(tokens.to_vec(), &self.objects)?;
            let is_definition = is(&bound[0].token, &["create", "drop", "set", "reset"]);
            let said = is_definition.then(|| tokens::spelling(&bound));
            let step = Reading { script: self, text, parameters: parameters.into() }.statement(bound);
            said.into_iter().for_each(|said| self.objects().said.push(said));
            steps.extend(step.map_err(|error| error.at(|| tokens[0].span))?);
        }
        Ok(steps)
    }

    fn objects(&mut self) -> &mut Objects {
        Arc::make_mut(&mut self.objects)
    }

    /// What has this name among the things of that kind. Views and tables share their names.
    fn find(&self, kind: Kind, name: &str) -> Option<Kind> {
        match kind {
            Kind::Macro => self.objects.macros.contains_key(name).then_some(Kind::Macro),
            _ if self.views.get(name).is_some() => Some(Kind::View),
            _ => self.objects.tables.contains_key(name).then_some(Kind::Table),
        }
    }

    fn remove(&mut self, kind: Kind, name: &str) {
        match kind {
            Kind::View => self.views.set(name, None),
            Kind::Table => _ = self.objects().tables.remove(name),
            Kind::Macro => _ = self.objects().macros.remove(name),
        }
    }
}

impl Reading<'_> {
    fn statement(&mut self, tokens: Vec<TokenWithSpan>) -> Result<Option<(Statement, Step)>> {
        let first = match &tokens[0].token {
            Token::Word(word) if word.quote_style.is_none() => word.value.to_uppercase(),
            _ => String::new(),
        };
        let rest = || tokens[1..].to_vec();
        let advice = match &*first {
            "CREATE" => return self.create(rest()),
            "DROP" => return self.drop(rest()).map(|()| None),
            "SET" => return self.set(rest()),
            "RESET" => return self.reset(rest()).map(|()| None),
            "COPY" => {
                let (query, target, options) = copy::read(tokens)?;
                let copy = CopyTo { target: self.value(target)?, options };
                return Ok(Some((self.query(query)?, Step::Copy(copy.into()))));
            }
            "EXPLAIN" => {
                let (explain, query) = read_first(rest(), |parser| {
                    let is_analyzed = take(parser, &["ANALYZE"]) || take(parser, &["ANALYSE"]);
                    Ok(Explain { is_analyzed, is_verbose: take(parser, &["VERBOSE"]) })
                })?;
                return Ok(Some((Statement { explain: Some(explain), ..self.query(query)? }, Step::Show)));
            }
            "INSERT" => {
                let (store, query, placing) = edit::insert(&tokens)?;
                return Ok(Some((self.query(query)?, Step::Insert(self.store(&first, store)?, placing))));
            }
            "DELETE" => {
                let (store, query) = edit::delete(&tokens)?;
                return Ok(Some((self.query(query)?, Step::Delete(self.store(&first, store)?))));
            }
            "UPDATE" | "MERGE" | "ALTER" | "TRUNCATE" => {
                "a store takes INSERT and DELETE, and files are never changed; select the rows you want into a new one"
            }
            "SHOW" => "DESCRIBE shows columns and types",
            "EXPORT" | "PRAGMA" | "INSTALL" | "LOAD" | "ATTACH" | "CALL" | "BEGIN" | "COMMIT" | "USE" => {
                STATEMENTS
            }
            _ => return Ok(Some((self.query(tokens)?, Step::Show))),
        };
        Err(unsupported(&first, advice))
    }

    fn store(&self, word: &str, path: Vec<TokenWithSpan>) -> Result<Box<CopyTo>> {
        if let Token::Word(name) = &path[0].token
            && let Some(kind) = self.script.find(Kind::Table, &name.value.to_lowercase())
        {
            let noun = kind.noun();
            return Err(unsupported(
                word,
                &format!("{name} is a {noun}, and only a store changes; make it anew"),
            ));
        }
        Ok(CopyTo { target: self.value(path)?, options: Vec::new() }.into())
    }

    fn query(&self, tokens: Vec<TokenWithSpan>) -> Result<Statement> {
        let spelling = tokens::spelling(&tokens);
        let (tokens, forms) = forms::adapt(tokens::adapt(tokens)?)?;
        let Script { views, objects, words } = self.script.clone();
        Ok(Statement {
            query: read_all(tokens, |parser| parser.parse_query())?.into(),
            explain: None,
            text: self.text.clone(),
            forms: forms.into(),
            parameters: self.parameters.clone(),
            views,
            objects: Some(objects),
            names: Arc::default(),
            words,
            spelling,
        })
    }

    /// The statement that selects an expression.
    fn value(&self, tokens: Vec<TokenWithSpan>) -> Result<Statement> {
        let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else {
            fail!(Syntax, "syntax error: this statement lacks a value")
        };
        let (open, close) =
            (beside(first, [Token::make_keyword("SELECT"), Token::LParen]), beside(last, [Token::RParen]));
        self.query([open, tokens, close].concat())
    }

    fn create(&mut self, tokens: Vec<TokenWithSpan>) -> Result<Option<(Statement, Step)>> {
        let (Some(Creation { kind, name, replaces, if_absent }), rest) = read_first(tokens, creation)? else {
            return Err(unsupported("CREATE", STATEMENTS));
        };
        if name.quote_style == Some('\'') || rest.first().is_some_and(|next| next.token == Token::Period) {
            fail!(Name, "{name} cannot name a {}; use one word", kind.noun());
        }
        let key = name.value.to_lowercase();
        let existing = self.script.find(kind, &key);
        match existing {
            Some(_) if if_absent => return Ok(None),
            Some(other) if !replaces => {
                let (noun, word) = (other.noun(), kind.noun().to_uppercase());
                fail!(Name, "the {noun} {name} already exists; write CREATE OR REPLACE {word}")
            }
            _ => {}
        }
        if kind == Kind::Macro {
            let definition = self.read_macro(rest)?;
            self.script.objects().macros.insert(key, definition.into());
            return Ok(None);
        }
        if !brackets::outermost(&rest, 0).any(|at| is(&rest[at].token, &["as"])) {
            return Err(unsupported(
                "CREATE",
                "a table is made of a query, as in CREATE TEMP TABLE t AS FROM 'a.csv'",
            ));
        }
        let (columns, query) = read_first(rest, |parser| {
            let columns = if parser.peek_token_ref().token == Token::LParen {
                bracketed_names(parser)?
            } else {
                Vec::new()
            };
            expect(parser, "AS").map(|()| columns)
        })?;
        let statement = self.query(query)?;
        existing.into_iter().for_each(|other| self.script.remove(other, &key));
        if kind == Kind::View {
            self.script.views.set(&key, Some(Statement { names: columns.into(), ..unbound(statement) }));
            return Ok(None);
        }
        let (statement, outcome) = (Statement { names: columns.into(), ..statement }, Slot::default());
        self.script
            .objects()
            .tables
            .insert(key, Kept { outcome: outcome.clone(), query: Some(statement.clone()) });
        Ok(Some((statement, Step::Table(outcome))))
    }

    /// `(a, b := 1) AS [TABLE] body`.
    fn read_macro(&self, tokens: Vec<TokenWithSpan>) -> Result<Macro> {
        let parameter = |parser: &mut Parser| {
            let name = parser.parse_identifier()?;
            if !(parser.consume_token(&Token::Assignment) || parser.consume_token(&Token::RArrow)) {
                return Ok((name, None));
            }
            let start = parser.index();
            parser.parse_expr()?;
            Ok((
                name,
                Some((start..parser.index()).map(|at| parser.token_at(at).clone()).collect::<Vec<_>>()),
            ))
        };
        let ((written, is_table), body) = read_first(tokens, |parser| {
            parser.expect_token(&Token::LParen)?;
            let parameters = parser.parse_comma_separated0(parameter, Token::RParen)?;
            parser.expect_token(&Token::RParen)?;
            expect(parser, "AS")?;
            Ok((parameters, take(parser, &["TABLE"])))
        })?;
        let mut parameters = Vec::<(Ident, _)>::new();
        for (name, default) in written {
            if parameters.iter().any(|(known, _)| known.value.to_lowercase() == name.value.to_lowercase()) {
                fail!(Name, "two parameters are named {name}");
            }
            parameters.push((name, default.map(|tokens| self.value(tokens).map(unbound)).transpose()?));
        }
        let body = if is_table { self.query(body)? } else { self.value(body)? };
        Ok(Macro { parameters, body: unbound(body), is_table })
    }

    fn drop(&mut self, tokens: Vec<TokenWithSpan>) -> Result<()> {
        let (Some(kind), rest) = read_first(tokens, |parser| Ok(Kind::read(parser)))? else {
            return Err(unsupported("DROP", STATEMENTS));
        };
        let (if_present, names) = read_all(rest, |parser| {
            _ = kind == Kind::Macro && take(parser, &["TABLE"]);
            Ok((take(parser, &["IF", "EXISTS"]), parser.parse_comma_separated(Parser::parse_identifier)?))
        })?;
        for name in names {
            let key = name.value.to_lowercase();
            match self.script.find(kind, &key) {
                Some(found) if found == kind => self.script.remove(kind, &key),
                Some(other) => fail!(Name, "{name} is a {}, not a {}", other.noun(), kind.noun()),
                None if if_present => {}
                None => fail!(Name, "there is no {} {name}", kind.noun()),
            }
        }
        Ok(())
    }

    fn set(&mut self, tokens: Vec<TokenWithSpan>) -> Result<Option<(Statement, Step)>> {
        let (setting, value) = read_first(tokens, |parser| {
            let setting = setting(parser)?;
            _ = parser.consume_token(&Token::Eq) || take(parser, &["TO"]);
            Ok(setting)
        })?;
        match (setting?, &value[..]) {
            (Some(name), _) => {
                let (statement, outcome) = (self.value(value)?, Slot::default());
                let query = Some(statement.clone());
                self.script.objects().variables.insert(name, Kept { outcome: outcome.clone(), query });
                return Ok(Some((statement, Step::Variable(outcome))));
            }
            (None, [TokenWithSpan { token: Token::SingleQuotedString(zone), span }]) => {
                let zone = TimeZone::named(zone).map_err(|fault| Error::from(fault).at(|| *span))?;
                self.script.objects().zone = zone;
            }
            (None, _) => fail!(Syntax, "a time zone is text in quotes, such as 'Europe/Paris'"),
        }
        Ok(None)
    }

    fn reset(&mut self, tokens: Vec<TokenWithSpan>) -> Result<()> {
        match read_all(tokens, setting)?? {
            Some(name) => _ = self.script.objects().variables.remove(&name),
            None => self.script.objects().zone = TimeZone::default(),
        }
        Ok(())
    }
}

impl Kind {
    fn read(parser: &mut Parser) -> Option<Self> {
        let words =
            [("VIEW", Self::View), ("TABLE", Self::Table), ("MACRO", Self::Macro), ("FUNCTION", Self::Macro)];
        words.into_iter().find(|(word, _)| take(parser, &[word])).map(|(_, kind)| kind)
    }

    fn noun(self) -> &'static str {
        match self {
            Self::View => "view",
            Self::Table => "table",
            Self::Macro => "macro",
        }
    }
}

fn creation(parser: &mut Parser) -> Result<Option<Creation>, ParserError> {
    let replaces = take(parser, &["OR", "REPLACE"]);
    _ = take(parser, &["TEMP"]) || take(parser, &["TEMPORARY"]);
    let Some(kind) = Kind::read(parser) else { return Ok(None) };
    let if_absent = take(parser, &["IF", "NOT", "EXISTS"]);
    Ok(Some(Creation { kind, name: parser.parse_identifier()?, replaces, if_absent }))
}

fn bracketed_names(parser: &mut Parser) -> Result<Vec<Ident>, ParserError> {
    parser.expect_token(&Token::LParen)?;
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_token(&Token::RParen).map(|_| names)
}

/// The name of a variable in lower case, or `None` for the time zone.
fn setting(parser: &mut Parser) -> Result<Result<Option<String>>, ParserError> {
    if take(parser, &["VARIABLE"]) {
        return Ok(Ok(Some(parser.parse_identifier()?.value.to_lowercase())));
    }
    _ = take(parser, &["SESSION"]) || take(parser, &["GLOBAL"]);
    let is_zone =
        take(parser, &["TIME", "ZONE"]) || parser.parse_identifier()?.value.eq_ignore_ascii_case("timezone");
    let refusal = || unsupported("SET", "a script can set only a VARIABLE or the TimeZone");
    Ok(if is_zone { Ok(None) } else { Err(refusal()) })
}

fn unbound(statement: Statement) -> Statement {
    Statement { objects: None, ..statement }
}

fn unsupported(word: &str, advice: &str) -> Error {
    error!(Unsupported, "this {word} statement is not supported: {advice}")
        .because(Cause::Statement(word.to_owned()))
}
