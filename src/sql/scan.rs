//! One pass over a statement, giving its tokens and its shape. Statements of one shape differ
//! only in their literals, have the same token indexes, and share a plan.

use std::ops::Range;

use super::literal::{self, unescape};
use super::{Dialect, Execution, Kind, Lexer, Token};
use crate::wire::{ErrorKind, SqlError};

/// A range of token indexes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    pub fn token(index: usize) -> Self {
        Self::new(index, index + 1)
    }

    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    pub fn holds(self, token: usize) -> bool {
        self.range().contains(&token)
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

/// Reusable buffers for scanning.
#[derive(Default)]
pub struct Scan {
    tokens: Vec<Token>,
    shape: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Scanned<'a> {
    pub sql: &'a [u8],
    pub tokens: &'a [Token],
    pub dialect: &'a Dialect,
    /// The caller's salt, then the tokens with each literal reduced to its kind.
    pub shape: &'a [u8],
    /// What follows the statement's `;`, if that is more than blanks and comments.
    pub rest: Option<&'a [u8]>,
    pub has_comment: bool,
    /// The statement must go through [`super::flatten_comments`] and be scanned again.
    pub has_code_comment: bool,
    pub has_invalid_token: bool,
    /// The prepared statement that this is the text of, if a backend can be given that instead.
    pub execution: Option<&'a Execution<'a>>,
}

impl Scan {
    /// Scans the first statement of `sql`.
    pub fn run<'a>(&'a mut self, sql: &'a [u8], dialect: &'a Dialect, salt: u64) -> Scanned<'a> {
        self.tokens.clear();
        self.shape.clear();
        self.shape.extend_from_slice(&salt.to_le_bytes());
        let mut lexer = Lexer::new(sql, dialect);
        let (mut rest, mut has_code_comment, mut has_invalid_token) = (None, false, false);
        let mut is_compound = false;
        while let Some(token) = lexer.next() {
            match token.kind {
                Kind::Symbol if sql[token.start as usize] == b';' && !is_compound => {
                    if self.is_compound(sql) {
                        is_compound = true;
                        self.push(token, sql);
                        continue;
                    }
                    let has_more = lexer.clone().any(|token| !token.is_symbol(sql, b';'));
                    rest = has_more.then(|| &sql[token.end as usize..]);
                    break;
                }
                Kind::Symbol if sql[token.start as usize] == b'(' => {
                    self.open_parenthesis(token, &mut lexer);
                    continue;
                }
                Kind::CodeOpener => has_code_comment = true,
                Kind::Invalid => has_invalid_token = true,
                _ => {}
            }
            self.push(token, sql);
        }
        let (tokens, shape, has_comment) = (&self.tokens[..], &self.shape[..], lexer.saw_comment);
        Scanned {
            sql,
            tokens,
            dialect,
            shape,
            rest,
            has_comment,
            has_code_comment,
            has_invalid_token,
            execution: None,
        }
    }

    /// Gives back the memory that a large statement needed.
    pub fn trim(&mut self) {
        if self.shape.capacity() > 4096 {
            *self = Self::default();
        }
    }

    #[inline]
    fn push(&mut self, token: Token, sql: &[u8]) {
        self.tokens.push(token);
        self.shape.push(token.kind as u8);
        if !(token.kind.is_literal() || matches!(token.kind, Kind::List | Kind::Rows)) {
            // With its length, so that no bytes inside a quoted name can pass for further tokens.
            self.shape.extend_from_slice(&(token.end - token.start).to_le_bytes());
            self.shape.extend_from_slice(token.text(sql));
        }
    }

    /// Whether this defines a stored program, whose body may hold semicolons.
    fn is_compound(&self, sql: &[u8]) -> bool {
        let is_any = |token: &Token, words: &[&str]| words.iter().any(|word| token.is_word(sql, word));
        let kinds = ["procedure", "function", "trigger", "event", "table", "view", "index", "database"];
        self.tokens
            .iter()
            .find(|token| token.kind == Kind::Word)
            .is_some_and(|first| first.is_word(sql, "create"))
            && self
                .tokens
                .iter()
                .find(|token| is_any(token, &kinds))
                .is_some_and(|kind| is_any(kind, &kinds[..4]))
    }

    fn open_parenthesis(&mut self, open: Token, lexer: &mut Lexer<'_>) {
        let sql = lexer.sql();
        let follows = |word: &str| self.tokens.last().is_some_and(|last| last.is_word(sql, word));
        if follows("in") {
            let mut ahead = lexer.clone();
            if let Some(close) = skip_literals(&mut ahead) {
                *lexer = ahead;
                let list = Token { kind: Kind::List, start: open.end, end: close.start };
                return [open, list, close].into_iter().for_each(|token| self.push(token, sql));
            }
        } else if (follows("values") || follows("value"))
            && self.starts_rows(sql)
            && let Some(end) = skip_literal_rows(lexer)
        {
            return self.push(Token { kind: Kind::Rows, start: open.start, end }, sql);
        }
        self.push(open, sql);
    }

    /// Whether the `VALUES` just read is the one of an INSERT, and not the function of that name.
    fn starts_rows(&self, sql: &[u8]) -> bool {
        let is_insert = self.tokens[0].is_word(sql, "insert") || self.tokens[0].is_word(sql, "replace");
        let is_any = |token: Token, words: &[&str]| words.iter().any(|word| token.is_word(sql, word));
        let ends_head = |pair: &[Token]| {
            is_any(pair[0], &["select", "set", "update"])
                || is_any(pair[0], &["values", "value"]) && pair[1].is_symbol(sql, b'(')
        };
        is_insert && !self.tokens.windows(2).rev().any(ends_head)
    }
}

/// Skips `literal, literal, ...)` and returns the closing parenthesis.
#[inline]
fn skip_literals(lexer: &mut Lexer<'_>) -> Option<Token> {
    let sql = lexer.sql();
    loop {
        let mut token = lexer.next()?;
        if !token.kind.is_literal() {
            if token.is_symbol(sql, b'-') {
                token = lexer.next().filter(|next| next.kind.is_number())?;
            } else if literal::is_introducer(token, sql) {
                token = lexer.next().filter(|next| matches!(next.kind, Kind::String | Kind::Hex))?;
            }
            let is_constant = |word: &&str| token.is_word(sql, word);
            (token.kind.is_literal() || ["null", "default", "true", "false"].iter().any(is_constant))
                .then_some(())?;
        }
        let separator = lexer.next()?;
        if !separator.is_symbol(sql, b',') {
            return separator.is_symbol(sql, b')').then_some(separator);
        }
    }
}

/// After the first `(`: skips all rows if they hold only literals, and returns where they end.
fn skip_literal_rows(lexer: &mut Lexer<'_>) -> Option<u32> {
    let sql = lexer.sql();
    let mut ahead = lexer.clone();
    loop {
        let close = skip_literals(&mut ahead)?;
        let after_row = ahead.clone();
        if !ahead.next().is_some_and(|token| token.is_symbol(sql, b',')) {
            *lexer = after_row;
            return Some(close.end);
        }
        ahead.next().filter(|token| token.is_symbol(sql, b'('))?;
    }
}

impl<'a> Scanned<'a> {
    pub fn all(&self) -> Span {
        Span::new(0, self.tokens.len())
    }

    #[inline]
    pub fn text(&self, token: usize) -> &'a [u8] {
        self.tokens[token].text(self.sql)
    }

    /// From the first token's start to the last one's end.
    pub fn span_text(&self, span: Span) -> &'a [u8] {
        match &self.tokens[span.range()] {
            [] => &[],
            [first, ..] => &self.sql[first.start as usize..self.tokens[span.end - 1].end as usize],
        }
    }

    /// The same with the blanks and comments up to the next token, so that hints stay in place.
    #[inline]
    pub fn spaced_text(&self, span: Span) -> &'a [u8] {
        match self.tokens.get(span.end) {
            Some(next) => &self.sql[self.tokens[span.start].start as usize..next.start as usize],
            None => self.span_text(span),
        }
    }

    pub fn kind(&self, token: usize) -> Option<Kind> {
        self.tokens.get(token).map(|token| token.kind)
    }

    #[inline]
    pub fn is_word(&self, token: usize, word: &str) -> bool {
        self.tokens.get(token).is_some_and(|token| token.is_word(self.sql, word))
    }

    pub fn is_symbol(&self, token: usize, symbol: &str) -> bool {
        self.kind(token) == Some(Kind::Symbol) && self.text(token) == symbol.as_bytes()
    }

    /// What a word, a quoted name, a string or a user variable spells.
    pub fn name(&self, token: usize) -> String {
        let text = self.text(token);
        let text = if self.tokens[token].kind == Kind::UserVariable { &text[1..] } else { text };
        let is_quoted = matches!(text.first(), Some(b'`' | b'"' | b'\''));
        let bytes = if is_quoted { unescape(text, self.dialect) } else { text.into() };
        self.dialect.charset.decode(&bytes).into_owned()
    }

    pub fn integer(&self, token: usize) -> Option<u64> {
        str::from_utf8(self.text(token)).ok()?.parse().ok()
    }

    pub fn syntax_error(&self, token: usize) -> SqlError {
        let start = self.tokens.get(token).map_or(self.sql.len(), |token| token.start as usize);
        let near = self.dialect.charset.decode(&self.sql[start..self.sql.len().min(start + 80)]);
        let line = 1 + memchr::memchr_iter(b'\n', &self.sql[..start]).count();
        let message = format!("You have an error in your SQL syntax near '{near}' at line {line}");
        SqlError::new(ErrorKind::ER_PARSE_ERROR, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(sql: &str) -> Vec<u8> {
        Scan::default().run(sql.as_bytes(), &Dialect::default(), 0).shape.to_vec()
    }

    #[test]
    fn literals_and_their_number_leave_the_shape_alone() {
        assert_eq!(
            shape("SELECT a FROM t WHERE b IN (1) /* c */"),
            shape("SELECT a FROM t WHERE b IN (-2,'x');")
        );
        assert_eq!(shape("INSERT t VALUES (1,NULL)"), shape("INSERT t VALUES (2,_binary'a'), (3,0x1)"));
        assert_ne!(shape("INSERT t VALUES (1),(2)"), shape("INSERT t VALUES (1),(f())"));
        assert_ne!(shape("SELECT 1"), shape("SELECT '1'"));
    }
}
