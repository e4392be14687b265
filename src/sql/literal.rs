//! Reading the value of a literal, and writing values and names as SQL.

use std::borrow::Cow;

use super::{Charset, Dialect, Kind, Lexer, Token};

#[derive(Clone, Debug, PartialEq)]
pub enum Literal<'a> {
    Null,
    Default,
    Number {
        negative: bool,
        digits: &'a [u8],
        kind: Kind,
    },
    /// `charset` is `None` for a binary string.
    String {
        bytes: Cow<'a, [u8]>,
        charset: Option<Charset>,
    },
    /// `0x41`, `x'41'` or `b'1'`: a number or a string, as its use decides.
    Hex(Vec<u8>),
    /// `DATE '...'` or `TIMESTAMP '...'`.
    Moment(Cow<'a, [u8]>),
}

impl<'a> Literal<'a> {
    /// `None` if `text` is anything but one literal.
    #[inline]
    pub fn read(text: &'a [u8], dialect: &'a Dialect) -> Option<Self> {
        if !text.is_empty() && text.iter().all(u8::is_ascii_digit) {
            return Some(Self::Number { negative: false, digits: text, kind: Kind::Integer });
        }
        let mut lexer = Lexer::new(text, dialect);
        match (lexer.next()?, lexer.next(), lexer.next()) {
            (only, None, _) => Self::of_token(only, text, dialect),
            (prefix, Some(value), None) => Self::of_token(value, text, dialect)?.after(prefix, text),
            _ => None,
        }
    }

    fn of_token(token: Token, sql: &'a [u8], dialect: &Dialect) -> Option<Self> {
        let text = token.text(sql);
        let truth = |digits| Self::Number { negative: false, digits, kind: Kind::Integer };
        Some(match token.kind {
            kind if kind.is_number() => Self::Number { negative: false, digits: text, kind },
            Kind::String => Self::String { bytes: unescape(text, dialect), charset: Some(dialect.charset) },
            Kind::NationalString if dialect.charset.is_utf8() => {
                Self::String { bytes: unescape(&text[1..], dialect), charset: Some(Charset::UTF8) }
            }
            Kind::Hex => Self::Hex(hex::decode(text[2..].strip_suffix(b"'").unwrap_or(&text[2..])).ok()?),
            Kind::Bits => {
                let digits = text[2..].strip_suffix(b"'").unwrap_or(&text[2..]);
                let number = u64::from_str_radix(str::from_utf8(digits).ok()?, 2).ok()?;
                Self::Hex(number.to_be_bytes()[8usize.checked_sub(digits.len().div_ceil(8))?..].to_vec())
            }
            _ if token.is_word(sql, "null") => Self::Null,
            _ if token.is_word(sql, "default") => Self::Default,
            _ if token.is_word(sql, "true") => truth(b"1"),
            _ if token.is_word(sql, "false") => truth(b"0"),
            _ => return None,
        })
    }

    fn after(self, prefix: Token, sql: &[u8]) -> Option<Self> {
        let bytes = match self {
            Self::Number { digits, kind, .. } => {
                let negative = prefix.is_symbol(sql, b'-');
                return (negative || prefix.is_symbol(sql, b'+')).then_some(Self::Number {
                    negative,
                    digits,
                    kind,
                });
            }
            Self::String { bytes, .. } if prefix.is_word(sql, "date") || prefix.is_word(sql, "timestamp") => {
                return Some(Self::Moment(bytes));
            }
            Self::String { bytes, .. } => bytes,
            Self::Hex(bytes) => bytes.into(),
            _ => return None,
        };
        let name = str::from_utf8(prefix.text(sql).strip_prefix(b"_")?).ok()?;
        let charset = if name.eq_ignore_ascii_case("binary") { None } else { Some(Charset::named(name)?) };
        Some(Self::String { bytes, charset })
    }
}

/// Whether a token is like `_utf8mb4`, which names the character set of the string after it.
pub fn is_introducer(token: Token, sql: &[u8]) -> bool {
    let is_charset = |name: &str| {
        let name = name.to_ascii_lowercase();
        Charset::named(&name).is_some() || ["ucs2", "utf16", "utf16le", "utf32", "gb2312"].contains(&&*name)
    };
    token.kind == Kind::Word
        && token.text(sql).strip_prefix(b"_").is_some_and(|name| str::from_utf8(name).is_ok_and(is_charset))
}

/// The bytes that a quoted string or name stands for.
pub fn unescape<'a>(quoted: &'a [u8], dialect: &Dialect) -> Cow<'a, [u8]> {
    let (quote, body) = (quoted[0], &quoted[1..quoted.len() - 1]);
    let is_name = quote == b'`' || quote == b'"' && dialect.ansi_quotes;
    let escape = if dialect.backslash_escapes && !is_name { b'\\' } else { quote };
    if memchr::memchr2(quote, escape, body).is_none() {
        return body.into();
    }
    let (mut bytes, mut rest) = (Vec::with_capacity(body.len()), body);
    while let [first, tail @ ..] = rest {
        let is_pair = dialect.charset.starts_with_pair(rest);
        let Some(&second) = tail.first().filter(|_| is_pair || *first == quote || *first == escape) else {
            bytes.push(*first);
            rest = tail;
            continue;
        };
        match second {
            _ if is_pair => bytes.extend([*first, second]),
            b'%' | b'_' => bytes.extend([b'\\', second]),
            _ => bytes.push(unescaped(second)),
        }
        rest = &tail[1..];
    }
    bytes.into()
}

/// The byte that this one stands for after a backslash.
pub fn unescaped(byte: u8) -> u8 {
    match byte {
        b'0' => 0,
        b'b' => 8,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'Z' => 26,
        other => other,
    }
}

/// Appends `bytes` between quotes, such that a server in `dialect` reads back the same bytes.
pub fn put_string(bytes: &[u8], dialect: &Dialect, sql: &mut Vec<u8>) {
    put_quoted(bytes, b'\'', if dialect.backslash_escapes { b'\\' } else { b'\'' }, dialect.charset, sql);
}

/// Appends a name, already in the dialect's character set, between backticks.
pub fn put_name(bytes: &[u8], dialect: &Dialect, sql: &mut Vec<u8>) {
    put_quoted(bytes, b'`', b'`', dialect.charset, sql);
}

fn put_quoted(mut bytes: &[u8], quote: u8, escape: u8, charset: Charset, sql: &mut Vec<u8>) {
    let has_pairs = charset.hides_ascii();
    let special = |bytes: &[u8]| match has_pairs {
        true => bytes.iter().position(|&byte| byte == quote || byte == escape || byte >= 0x80),
        false => memchr::memchr2(quote, escape, bytes),
    };
    sql.push(quote);
    while let Some(at) = special(bytes) {
        let end = at + 1 + usize::from(charset.starts_with_pair(&bytes[at..]));
        sql.extend_from_slice(&bytes[..end]);
        if bytes[at] < 0x80 {
            sql.push(bytes[at]);
        }
        bytes = &bytes[end..];
    }
    sql.extend_from_slice(bytes);
    sql.push(quote);
}

pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", quote_name(schema), quote_name(name))
}

/// A string literal that reads the same in every dialect.
pub fn portable_string(bytes: &[u8], charset: &str) -> String {
    match bytes.iter().all(|&byte| matches!(byte, b' '..=b'~') && byte != b'\'' && byte != b'\\') {
        true if !bytes.is_empty() && Charset::named(charset).is_some() => {
            format!("_{charset}'{}'", String::from_utf8_lossy(bytes))
        }
        _ => format!("_{charset} x'{}'", hex::encode(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn any_bytes_survive_quoting_in_any_dialect() {
        let mut random = rand::rngs::StdRng::seed_from_u64(1);
        let alphabet = b"\\'\"`%_0n\0 \x81\xa1\xbf\xe0\xfe";
        for charset in ["utf8mb4", "latin1", "gbk", "big5", "sjis"] {
            for mode in ["", "NO_BACKSLASH_ESCAPES"] {
                let charset = Charset::named(charset).unwrap();
                let dialect = Dialect { charset, ..Dialect::default() }.with_sql_mode(mode);
                for _ in 0..2000 {
                    let length = random.random_range(0..8);
                    let bytes: Vec<u8> = (0..length).map(|_| alphabet[random.random_range(0..15)]).collect();
                    let mut sql = Vec::new();
                    put_string(&bytes, &dialect, &mut sql);
                    let expected = Literal::String { bytes: bytes.into(), charset: Some(charset) };
                    assert_eq!(Literal::read(&sql, &dialect), Some(expected));
                }
            }
        }
    }
}
