//! The MySQL protocol in both directions: framing, replies, rows and the handshake.

mod binary;
mod channel;
mod column;
mod compression;
pub mod dial;
mod error;
pub mod handshake;
mod parameters;
mod reply;
mod row;
mod socket;

pub use binary::{binary_row_to_text, read_binary_value, text_row_to_binary, write_value_text};
pub use channel::Channel;
pub use column::{Column, Columns, ValueClass};
pub use error::{ErrorKind, Result, SqlError};
pub use mysql_common::constants::{CapabilityFlags, ColumnFlags, ColumnType, Command, StatusFlags};
pub use parameters::{Bindings, Parameter, put_string_parameters, wrong_arguments};
pub use reply::{Completion, FILE_REQUEST, PrepareReply, is_end_of_rows, is_error, write_eof};
pub use row::{Cells, put_cell};
pub use socket::current_runtime;
