//! Bytes to tokens. It must end strings and comments exactly where the server does,
//! because routing and access rules rest on that.

use super::Charset;

/// The session settings that change how text is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub charset: Charset,
    pub backslash_escapes: bool,
    pub ansi_quotes: bool,
    pub pipes_concatenate: bool,
    pub high_not_precedence: bool,
    /// Each assignment of an UPDATE reads the row as it was.
    pub assigns_at_once: bool,
    /// The backends' version, as version comments write it.
    pub version_id: u32,
    pub is_mariadb: bool,
}

impl Default for Dialect {
    fn default() -> Self {
        Self {
            charset: Charset::UTF8,
            backslash_escapes: true,
            ansi_quotes: false,
            pipes_concatenate: false,
            high_not_precedence: false,
            assigns_at_once: false,
            version_id: 80400,
            is_mariadb: false,
        }
    }
}

impl Dialect {
    /// `sql_mode` is as the server prints it, with combined modes spelt out.
    pub fn with_sql_mode(self, sql_mode: &str) -> Self {
        let has = |mode: &str| sql_mode.split(',').any(|each| each == mode);
        Self {
            backslash_escapes: !has("NO_BACKSLASH_ESCAPES"),
            ansi_quotes: has("ANSI_QUOTES"),
            pipes_concatenate: has("PIPES_AS_CONCAT"),
            high_not_precedence: has("HIGH_NOT_PRECEDENCE"),
            assigns_at_once: has("SIMULTANEOUS_ASSIGNMENT"),
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Word,
    QuotedName,
    UserVariable,
    /// `@@` alone; the name follows as words.
    SystemPrefix,
    Parameter,
    Symbol,
    String,
    NationalString,
    Integer,
    Decimal,
    Float,
    Hex,
    Bits,
    /// The inside of `IN (...)` when it holds only literals. Made by [`super::Scan`].
    List,
    /// The rows after `VALUES` when they hold only literals. Made by [`super::Scan`].
    Rows,
    /// `/*!` or `/*M!`: a comment that may be code.
    CodeOpener,
    /// An unclosed quote or comment, or a byte that the server may read otherwise.
    Invalid,
}

impl Kind {
    pub fn is_literal(self) -> bool {
        use Kind::*;
        matches!(self, String | NationalString | Integer | Decimal | Float | Hex | Bits)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Kind::Integer | Kind::Decimal | Kind::Float)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
}

impl Token {
    #[inline]
    pub fn text(self, sql: &[u8]) -> &[u8] {
        &sql[self.start as usize..self.end as usize]
    }

    #[inline]
    pub fn is_symbol(self, sql: &[u8], symbol: u8) -> bool {
        self.kind == Kind::Symbol && self.end == self.start + 1 && sql[self.start as usize] == symbol
    }

    #[inline]
    pub fn is_word(self, sql: &[u8], word: &str) -> bool {
        self.kind == Kind::Word && self.text(sql).eq_ignore_ascii_case(word.as_bytes())
    }
}

#[derive(Clone)]
pub struct Lexer<'a> {
    sql: &'a [u8],
    at: usize,
    dialect: &'a Dialect,
    /// Where the last name ended: a dot right there qualifies, and starts no number.
    name_end: usize,
    /// Where a qualifying dot ended: digits right there start a name.
    dot_end: usize,
    pub saw_comment: bool,
}

static IS_WORD_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = (byte as u8).is_ascii_alphanumeric() || matches!(byte as u8, b'_' | b'$' | 0x80..);
        byte += 1;
    }
    table
};

fn is_word_byte(byte: u8) -> bool {
    IS_WORD_BYTE[usize::from(byte)]
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a [u8], dialect: &'a Dialect) -> Self {
        Self::starting_at(sql, 0, dialect)
    }

    pub fn starting_at(sql: &'a [u8], at: usize, dialect: &'a Dialect) -> Self {
        Self { sql, at, dialect, name_end: usize::MAX, dot_end: usize::MAX, saw_comment: false }
    }

    pub fn sql(&self) -> &'a [u8] {
        self.sql
    }

    #[inline]
    fn byte(&self, ahead: usize) -> u8 {
        self.sql.get(self.at + ahead).copied().unwrap_or(0)
    }

    #[inline]
    fn skip_while(&mut self, accepts: impl Fn(u8) -> bool) -> usize {
        let count = self.sql[self.at..].iter().take_while(|&&byte| accepts(byte)).count();
        self.at += count;
        count
    }

    fn skip_line(&mut self) {
        self.saw_comment = true;
        self.at = memchr::memchr(b'\n', &self.sql[self.at..]).map_or(self.sql.len(), |found| self.at + found);
    }

    /// `None` if it was an ordinary comment.
    fn block_comment(&mut self) -> Option<Kind> {
        let body = &self.sql[self.at + 2..];
        if let Some(marker) = [&b"!"[..], b"M!"].into_iter().find(|marker| body.starts_with(marker)) {
            self.at += 2 + marker.len();
            return Some(Kind::CodeOpener);
        }
        let Some(length) = memchr::memmem::find(body, b"*/") else { return Some(self.invalid()) };
        self.at += length + 4;
        // MySQL reads quotes inside an optimizer hint, so an open one would end it elsewhere.
        if body.starts_with(b"+") {
            let mut inside = Lexer::new(&body[..length], self.dialect);
            let is_unsure = body[..length].iter().any(|byte| b"#\\".contains(byte));
            let is_open = is_unsure || inside.any(|token| token.kind == Kind::Invalid) || inside.saw_comment;
            return (is_open && memchr::memchr3(b'`', b'\'', b'"', &body[..length]).is_some())
                .then_some(Kind::Invalid);
        }
        self.saw_comment = true;
        None
    }

    fn invalid(&mut self) -> Kind {
        self.at = self.sql.len();
        Kind::Invalid
    }

    /// Reads from an opening quote to just past its closing one.
    #[inline]
    fn quoted(&mut self, kind: Kind, escapes: bool) -> Kind {
        let quote = self.byte(0);
        let escape = if escapes { b'\\' } else { quote };
        let has_pairs = !self.dialect.charset.is_utf8() && self.dialect.charset.hides_ascii();
        self.at += 1;
        while let Some(rest) = self.sql.get(self.at..) {
            let found = if has_pairs {
                rest.iter().position(|&byte| byte == quote || byte == escape || byte >= 0x80)
            } else {
                memchr::memchr2(quote, escape, rest)
            };
            let Some(found) = found else { break };
            self.at += found;
            match rest[found] {
                0x80.. => self.at += 1 + usize::from(self.dialect.charset.starts_with_pair(&rest[found..])),
                byte if byte != quote || self.byte(1) == quote => self.at += 2,
                _ => {
                    self.at += 1;
                    return kind;
                }
            }
        }
        self.invalid()
    }

    fn string_or_name(&mut self) -> Kind {
        if self.byte(0) == b'`' || self.byte(0) == b'"' && self.dialect.ansi_quotes {
            let kind = self.quoted(Kind::QuotedName, false);
            self.name_end = self.at;
            kind
        } else {
            self.quoted(Kind::String, self.dialect.backslash_escapes)
        }
    }

    #[inline]
    fn word(&mut self) -> Kind {
        if self.dialect.charset.is_utf8() {
            self.skip_while(is_word_byte);
        }
        while is_word_byte(self.byte(0)) {
            if self.dialect.charset.starts_with_pair(&self.sql[self.at..]) {
                self.at += 1;
            } else if matches!(self.byte(0), 0xa0 | 0xff) {
                // These are blanks in some single-byte character sets.
                return self.invalid();
            }
            self.at += 1;
        }
        self.name_end = self.at;
        Kind::Word
    }

    /// `x'..'`, `b'..'` or `n'..'`.
    fn prefixed_string(&mut self) -> Kind {
        self.at += 1;
        match self.sql[self.at - 1].to_ascii_lowercase() {
            b'n' => self.quoted(Kind::NationalString, self.dialect.backslash_escapes),
            prefix => {
                self.at += 1;
                self.skip_while(|byte| byte.is_ascii_hexdigit());
                if self.byte(0) != b'\'' {
                    return self.invalid();
                }
                self.at += 1;
                if prefix == b'x' { Kind::Hex } else { Kind::Bits }
            }
        }
    }

    /// A number, or a name that starts with digits.
    #[inline]
    fn number(&mut self) -> Kind {
        let start = self.at;
        let mut kind = Kind::Integer;
        if let (b'0', radix @ (b'x' | b'b')) = (self.byte(0), self.byte(1)) {
            self.at += 2;
            let is_digit = |byte: u8| char::from(byte).is_digit(if radix == b'x' { 16 } else { 2 });
            if self.skip_while(is_digit) > 0 && !is_word_byte(self.byte(0)) {
                return if radix == b'x' { Kind::Hex } else { Kind::Bits };
            }
            self.at = start;
        }
        self.skip_while(|byte| byte.is_ascii_digit());
        if self.byte(0) == b'.' {
            self.at += 1;
            self.skip_while(|byte| byte.is_ascii_digit());
            kind = Kind::Decimal;
        }
        if matches!(self.byte(0), b'e' | b'E') {
            let sign = usize::from(matches!(self.byte(1), b'+' | b'-'));
            if self.byte(1 + sign).is_ascii_digit() {
                self.at += 1 + sign;
                self.skip_while(|byte| byte.is_ascii_digit());
                return Kind::Float;
            }
            // Some servers drop this `e` and read on as if it were a blank.
            if kind == Kind::Decimal {
                return self.invalid();
            }
        }
        if kind == Kind::Integer && is_word_byte(self.byte(0)) { self.word() } else { kind }
    }

    fn variable(&mut self) -> Kind {
        self.at += 1;
        match self.byte(0) {
            b'@' => {
                self.at += 1;
                Kind::SystemPrefix
            }
            b'\'' | b'"' | b'`' if self.string_or_name() == Kind::Invalid => Kind::Invalid,
            _ if self.sql[self.at - 1] != b'@' => Kind::UserVariable,
            _ => loop {
                if self.word() == Kind::Invalid {
                    break Kind::Invalid;
                }
                if self.byte(0) != b'.' {
                    break Kind::UserVariable;
                }
                self.at += 1;
            },
        }
    }

    #[inline]
    fn symbol(&mut self) -> Kind {
        self.at += match (self.byte(0), self.byte(1), self.byte(2)) {
            (b'<', b'=', b'>') | (b'-', b'>', b'>') => 3,
            (b'<' | b'>' | b'!' | b':', b'=', _) | (b'<' | b'-' | b'>', b'>', _) => 2,
            (b'<', b'<', _) | (b'|', b'|', _) | (b'&', b'&', _) => 2,
            _ => 1,
        };
        Kind::Symbol
    }
}

impl Iterator for Lexer<'_> {
    type Item = Token;

    #[inline]
    fn next(&mut self) -> Option<Token> {
        loop {
            let start = self.at;
            let kind = match *self.sql.get(start)? {
                b' ' | b'\t'..=b'\r' => {
                    self.at += 1;
                    continue;
                }
                b'(' | b')' | b',' => {
                    self.at += 1;
                    Kind::Symbol
                }
                b'\'' | b'"' | b'`' => self.string_or_name(),
                byte if self.dot_end == start && is_word_byte(byte) => self.word(),
                b'0'..=b'9' => self.number(),
                b'x' | b'X' | b'b' | b'B' | b'n' | b'N' if self.byte(1) == b'\'' => self.prefixed_string(),
                byte if is_word_byte(byte) => self.word(),
                b'.' if self.name_end == start => {
                    self.dot_end = start + 1;
                    self.symbol()
                }
                b'.' if self.byte(1).is_ascii_digit() => self.number(),
                b'#' => {
                    self.skip_line();
                    continue;
                }
                b'-' if self.byte(1) == b'-' && matches!(self.byte(2), 0..=b' ' | 0x7f) => {
                    self.skip_line();
                    continue;
                }
                // Whether these bytes are blanks depends on the character set.
                b'-' if self.byte(1) == b'-' && self.byte(2) >= 0x80 && !self.dialect.charset.is_utf8() => {
                    self.invalid()
                }
                b'/' if self.byte(1) == b'*' => match self.block_comment() {
                    Some(kind) => kind,
                    None => continue,
                },
                // A C program may count the terminator of its text.
                0 if start + 1 == self.sql.len() => return None,
                b'@' => self.variable(),
                b'?' => {
                    self.at += 1;
                    Kind::Parameter
                }
                _ => self.symbol(),
            };
            return Some(Token { kind, start: start as u32, end: self.at as u32 });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(sql: &[u8], dialect: Dialect) -> String {
        let show = |token: Token| format!("{:?}:{}", token.kind, token.text(sql).escape_ascii());
        Lexer::new(sql, &dialect).map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn numbers_names_and_comments() {
        for (sql, tokens) in [
            ("5--2 -- x\n#y", "Integer:5 Symbol:- Symbol:- Integer:2"),
            ("t.1e3 .5 1e3 1ea 0x4g", "Word:t Symbol:. Word:1e3 Decimal:.5 Float:1e3 Word:1ea Word:0x4g"),
            ("@a.b:=@@x<=>0b1", "UserVariable:@a.b Symbol::= SystemPrefix:@@ Word:x Symbol:<=> Bits:0b1"),
            ("a /* b", "Word:a Invalid:/* b"),
            ("/*+ QB_NAME(`*/", "Invalid:/*+ QB_NAME(`*/"),
        ] {
            assert_eq!(split(sql.as_bytes(), Dialect::default()), tokens);
        }
    }

    #[test]
    fn the_end_of_a_string_follows_the_dialect() {
        let plain = Dialect::default();
        let gbk = Dialect { charset: Charset::named("gbk").unwrap(), ..plain };
        assert_eq!(split(b"'\xbf\\' x", gbk), r"String:\'\xbf\\\' Word:x");
        assert_eq!(split(b"'\xbf\\' x", plain), r"Invalid:\'\xbf\\\' x");
        assert_eq!(split(b"'\\' x", plain.with_sql_mode("NO_BACKSLASH_ESCAPES")), r"String:\'\\\' Word:x");
        assert_eq!(split(b"\"\\\" x", plain.with_sql_mode("ANSI_QUOTES")), r#"QuotedName:\"\\\" Word:x"#);
    }
}
