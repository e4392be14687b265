//! The assignments of a SET.

use crate::sql::literal::Literal;
use crate::sql::{Cursor, Kind};
use crate::wire::{ErrorKind, Result, SqlError};

pub enum Target {
    /// With its `@`, as written.
    User(Vec<u8>),
    System(String),
    /// `GLOBAL gtid_purged`, which a dump of a server with GTIDs sets.
    PurgedGtids,
    /// `NAMES ...` or `CHARACTER SET ...`, of which the value is all the text.
    Charset,
}

pub struct Assignment {
    pub target: Target,
    pub value: Vec<u8>,
    /// Whether the value is a literal or a bare word, which any backend reads alike.
    pub is_plain: bool,
}

pub fn refuse_global() -> SqlError {
    let message = "Global variables cannot be set through mycat-rs; set them on the backends";
    SqlError::new(ErrorKind::ER_SPECIFIC_ACCESS_DENIED_ERROR, message)
}

/// Its value ends at one of `stops`.
pub fn assignment(cursor: &mut Cursor<'_>, stops: &[&str]) -> Result<Assignment> {
    let source = cursor.source;
    if cursor.sees_any(&["names", "character set", "charset"]) && !source.is_symbol(cursor.at + 1, "=") {
        let start = cursor.at;
        cursor.eat_any(&["names", "character set", "charset"]);
        cursor.name_or_string()?;
        if cursor.eat("collate") {
            cursor.name_or_string()?;
        }
        return Ok(Assignment {
            target: Target::Charset,
            value: source.span_text(cursor.since(start)).to_vec(),
            is_plain: true,
        });
    }
    let target = match cursor.take(&[Kind::UserVariable]) {
        Ok(token) => Target::User(source.text(token).to_vec()),
        Err(_) => {
            cursor.take(&[Kind::SystemPrefix]).ok();
            let is_global = cursor.eat_any(&["global .", "global"]).is_some();
            if cursor.sees_any(&["persist_only", "persist"]) || is_global && !cursor.sees("gtid_purged") {
                return Err(refuse_global());
            }
            cursor.eat_any(&["session .", "local .", "session", "local"]);
            let name = cursor.name()?.to_lowercase();
            if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                return Err(SqlError::new(
                    ErrorKind::ER_UNKNOWN_SYSTEM_VARIABLE,
                    format!("Unknown system variable '{name}'"),
                ));
            }
            if is_global { Target::PurgedGtids } else { Target::System(name) }
        }
    };
    cursor.eat_any(&["=", ":="]).ok_or_else(|| cursor.error())?;
    let span = cursor.skip_until(stops);
    let value = source.span_text(span);
    let is_word =
        span.end == span.start + 1 && matches!(source.kind(span.start), Some(Kind::Word | Kind::QuotedName));
    if span.is_empty() {
        return Err(cursor.error());
    }
    Ok(Assignment {
        target,
        value: value.to_vec(),
        is_plain: is_word || Literal::read(value, source.dialect).is_some(),
    })
}
