//! Errors as a MySQL client sees them.

use std::borrow::Cow;

use bytes::BufMut;
pub use opensrv_mysql::ErrorKind;

pub type Result<T, E = SqlError> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("ERROR {code} ({}): {}", String::from_utf8_lossy(.state), self.text())]
pub struct SqlError {
    pub code: u16,
    pub state: [u8; 5],
    /// Bytes, because a backend words its errors in the session's character set.
    pub message: Vec<u8>,
    /// Whether the message is in that character set already, and not in UTF-8.
    pub is_encoded: bool,
}

impl SqlError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            code: kind as u16,
            state: *kind.sqlstate(),
            message: message.into().into_bytes(),
            is_encoded: false,
        }
    }

    /// For a code that is newer than [`ErrorKind`].
    pub fn with_code(code: u16, message: impl Into<String>) -> Self {
        Self { code, ..Self::new(ErrorKind::ER_UNKNOWN_ERROR, message) }
    }

    /// The refusal of something that the proxy cannot answer exactly.
    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::ER_NOT_SUPPORTED_YET, format!("mycat-rs does not support {what}"))
    }

    pub fn malformed() -> Self {
        Self::new(ErrorKind::ER_MALFORMED_PACKET, "Malformed communication packet")
    }

    /// A backend that cannot be reached. The SQLSTATE is not 08S01: the client's own link is sound.
    pub fn unreachable(backend: &str, cause: impl std::fmt::Display) -> Self {
        let message = format!("Backend '{backend}' is unavailable: {cause}");
        Self::new(ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE, message)
    }

    pub fn deadlock(cause: &str) -> Self {
        Self::new(ErrorKind::ER_LOCK_DEADLOCK, format!("{cause}; try restarting transaction"))
    }

    pub fn is(&self, kind: ErrorKind) -> bool {
        self.code == kind as u16
    }

    /// The error as the client must get it; `encode` gives text in the client's character set.
    pub fn encoded(self, encode: impl Fn(&str) -> Cow<'_, [u8]>) -> Self {
        if self.is_encoded {
            return self;
        }
        Self { message: encode(&self.text()).into_owned(), is_encoded: true, ..self }
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.message)
    }

    /// Replaces a database and a table in the message, in the forms in which servers quote them.
    pub fn rename(&mut self, database: &str, table: &str, new_database: &str, new_table: &str) {
        let forms = [
            (format!("`{database}`."), format!("`{new_database}`.")),
            (format!("'{database}."), format!("'{new_database}.")),
            (format!(" {database}."), format!(" {new_database}.")),
            (format!("`{table}`"), format!("`{new_table}`")),
            (format!("'{table}."), format!("'{new_table}.")),
            (format!(".{table}'"), format!(".{new_table}'")),
            (format!("able '{table}'"), format!("able '{new_table}'")),
        ];
        for (old, new) in forms.iter().filter(|(old, new)| old != new) {
            self.message = bstr::ByteSlice::replace(&self.message[..], old, new);
        }
    }

    /// Reads an ERR packet.
    pub fn parse(packet: &[u8]) -> Self {
        match packet {
            [_, low, high, b'#', a, b, c, d, e, message @ ..] => Self {
                code: u16::from_le_bytes([*low, *high]),
                state: [*a, *b, *c, *d, *e],
                message: message.to_vec(),
                is_encoded: true,
            },
            [_, low, high, message @ ..] => {
                Self::with_code(u16::from_le_bytes([*low, *high]), String::from_utf8_lossy(message))
            }
            _ => Self::malformed(),
        }
    }

    /// In place of the greeting, when no SQLSTATE is expected yet.
    pub fn write_as_greeting(&self, packet: &mut Vec<u8>) {
        packet.put_slice(&[&[0xff], &self.code.to_le_bytes()[..], &self.message].concat());
    }

    pub fn write(&self, packet: &mut Vec<u8>) {
        packet.put_u8(0xff);
        packet.put_u16_le(self.code);
        packet.put_u8(b'#');
        packet.put_slice(&self.state);
        packet.put_slice(&self.message);
    }
}

impl From<mysql_async::Error> for SqlError {
    fn from(error: mysql_async::Error) -> Self {
        match error {
            mysql_async::Error::Server(error) => Self {
                code: error.code,
                state: error.state.as_bytes().try_into().unwrap_or(*b"HY000"),
                message: error.message.into_bytes(),
                is_encoded: false,
            },
            // It says nothing of the backend, which must not be given up for it.
            mysql_async::Error::Io(mysql_async::IoError::Io(error))
                if matches!(error.raw_os_error(), Some(nix::libc::EMFILE | nix::libc::ENFILE)) =>
            {
                error.into()
            }
            other => Self::new(
                ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE,
                format!("A backend is unavailable: {}", anyhow::Error::from(other).root_cause()),
            ),
        }
    }
}

impl From<std::io::Error> for SqlError {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::ER_UNKNOWN_ERROR, format!("Input or output failed in the proxy: {error}"))
    }
}
