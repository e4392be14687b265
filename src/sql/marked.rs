//! A prepared statement with its `?` in place, for backends that can take the client's values as they came.

use super::{Kind, Scanned, Token};

pub struct Marked {
    sql: Vec<u8>,
    tokens: Vec<Token>,
}

/// One execution of it.
#[derive(Clone, Copy)]
pub struct Execution<'a> {
    pub statement: &'a Marked,
    pub count: usize,
    /// As `COM_STMT_EXECUTE` carries them.
    pub arguments: &'a [u8],
}

impl Marked {
    pub fn of(source: &Scanned<'_>) -> Self {
        Self { sql: source.sql.to_vec(), tokens: source.tokens.to_vec() }
    }

    /// Whether each `?` became one literal token of `bound`, so that a plan for either fits both.
    #[inline]
    pub fn matches(&self, bound: &Scanned<'_>) -> bool {
        let is_alike = |(own, other): (&Token, &Token)| {
            own.kind == other.kind || own.kind == Kind::Parameter && other.kind.is_literal()
        };
        self.tokens.len() == bound.tokens.len() && self.tokens.iter().zip(bound.tokens).all(is_alike)
    }

    /// The indexes of the tokens that are `?`.
    pub fn marks(&self) -> impl Iterator<Item = usize> {
        (0..self.tokens.len()).filter(|&index| self.tokens[index].kind == Kind::Parameter)
    }

    #[inline]
    pub fn in_place_of<'a>(&'a self, bound: &Scanned<'a>) -> Scanned<'a> {
        Scanned { sql: &self.sql, tokens: &self.tokens, ..*bound }
    }
}
