//! SQL as bytes: tokens, the statement's shape, and a syntax tree that points back at the tokens.
//! Nothing here prints a user's SQL; see `plan::Template` for how it is edited.

mod charset;
mod comments;
mod cursor;
mod lexer;
pub mod literal;
mod marked;
mod parse;
mod rows;
mod scan;
mod translate;
pub mod tree;

pub use charset::Charset;
pub use comments::{Hint, flatten_comments, split_hint};
pub use cursor::Cursor;
pub use lexer::{Dialect, Kind, Lexer, Token};
pub use marked::{Execution, Marked};
pub use parse::{MAX_NESTING, parse, parse_expression};
pub use rows::{Row, RowCells, Rows};
pub use scan::{Scan, Scanned, Span};
pub use translate::translate;
