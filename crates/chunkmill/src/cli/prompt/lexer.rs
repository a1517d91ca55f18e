//! The pieces of SQL that is still being typed, and so may end anywhere.

use std::ops::Range;

pub const KEYWORDS: &str = "ALL ANALYZE AND ANTI ANY AS ASC ASOF BETWEEN BY CASE CAST COLUMNS COPY CREATE CROSS CUBE DESC \
    DESCRIBE DISTINCT DROP ELSE END EXCEPT EXCLUDE EXISTS EXPLAIN FALSE FILTER FOLLOWING FOR FROM FULL GROUP HAVING ILIKE \
    IN INNER INTERSECT INTERVAL INTO IS JOIN LATERAL LEFT LIKE LIMIT MACRO NOT NULL NULLS OFFSET ON OR ORDER OUTER OVER \
    PARTITION PIVOT PRECEDING QUALIFY RECURSIVE RENAME REPLACE RIGHT ROLLUP ROWS SAMPLE SELECT SEMI SET SUMMARIZE TABLE \
    TABLESAMPLE TEMP THEN TO TRUE UNBOUNDED UNION UNPIVOT USING VALUES VARIABLE VIEW WHEN WHERE WINDOW WITH";
const BEFORE_TABLE: [&str; 6] = ["from", "join", "describe", "summarize", "pivot", "unpivot"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    Number,
    /// In single quotes, or between `$$`.
    Text,
    /// In double quotes.
    Name,
    Comment,
    Sign,
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub kind: Kind,
    pub range: Range<usize>,
    /// Whether the input ends before its closing quote or the like.
    pub is_open: bool,
}

pub fn is_keyword(word: &str) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(word))
}

pub fn is_word_part(sign: char) -> bool {
    sign.is_alphanumeric() || sign == '_'
}

/// All but white space. A doubled quote ends one piece and starts the next.
pub fn pieces(sql: &str) -> Vec<Piece> {
    const ENCLOSED: [(&str, &str, Kind); 5] = [
        ("'", "'", Kind::Text),
        ("$$", "$$", Kind::Text),
        ("\"", "\"", Kind::Name),
        ("--", "\n", Kind::Comment),
        ("/*", "*/", Kind::Comment),
    ];
    let (mut pieces, mut rest) = (Vec::new(), sql.trim_start());
    while let Some(first) = rest.chars().next() {
        let (kind, length, is_open) = match ENCLOSED.iter().find(|(open, ..)| rest.starts_with(open)) {
            Some(&(open, close, kind)) => match rest[open.len()..].find(close) {
                Some(end) => (kind, open.len() + end + close.len(), false),
                None => (kind, rest.len(), close != "\n"),
            },
            None if is_word_part(first) || first == '$' => {
                let length = rest
                    .char_indices()
                    .skip(1)
                    .find(|(_, sign)| !is_word_part(*sign))
                    .map_or(rest.len(), |it| it.0);
                (if first.is_ascii_digit() { Kind::Number } else { Kind::Word }, length, false)
            }
            None => (Kind::Sign, first.len_utf8(), false),
        };
        let start = sql.len() - rest.len();
        pieces.push(Piece { kind, range: start..start + length, is_open });
        rest = rest[length..].trim_start();
    }
    pieces
}

/// Whether nothing but comments follows the last semicolon.
pub fn is_complete(sql: &str) -> bool {
    let last = pieces(sql).into_iter().rfind(|piece| piece.kind != Kind::Comment || piece.is_open);
    last.is_none_or(|last| &sql[last.range] == ";")
}

pub fn statements(sql: &str) -> Vec<&str> {
    let ends =
        pieces(sql).into_iter().filter(|piece| &sql[piece.range.clone()] == ";").map(|piece| piece.range.end);
    ends.chain([sql.len()]).scan(0, |start, end| Some(&sql[std::mem::replace(start, end)..end])).collect()
}

/// The paths, names and calls that stand where a table does.
pub fn tables(sql: &str) -> Vec<&str> {
    let pieces = pieces(sql);
    let text = |at: usize| pieces.get(at).map_or("", |piece| &sql[piece.range.clone()]);
    let table = |at: usize| {
        let is_table = pieces[at].kind != Kind::Sign && !pieces[at].is_open && !is_keyword(text(at));
        let mut depth = 0;
        let closes = |&next: &usize| {
            depth += i32::from(text(next) == "(") - i32::from(text(next) == ")");
            depth == 0
        };
        let last = if text(at + 1) == "(" { (at + 1..pieces.len()).find(closes)? } else { at };
        is_table.then(|| &sql[pieces[at].range.start..pieces[last].range.end])
    };
    let follows_keyword =
        |&at: &usize| BEFORE_TABLE.iter().any(|word| text(at - 1).eq_ignore_ascii_case(word));
    (1..pieces.len()).filter(follows_keyword).filter_map(table).collect()
}
