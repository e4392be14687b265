//! The values that a client binds to a prepared statement.

use mysql_common::Value;
use mysql_common::io::ParseBuf;

use super::{ColumnFlags, ColumnType, ErrorKind, Result, SqlError, put_cell, read_binary_value};

const UNSIGNED_BIT: u8 = 0x80;
const HAS_TYPES: u8 = 1;
/// Larger values gain nothing from a server that need not parse the statement.
const MAX_PASSED_BYTES: usize = 4096;

pub enum Parameter<'a> {
    /// Text in the client's character set.
    Text(&'a [u8]),
    Binary(&'a [u8]),
    /// As the client wrote it, which need not be a number.
    Decimal(&'a [u8]),
    /// NULL, a number, a date or a time.
    Fixed(Value, ColumnType),
}

/// What one statement's parameters keep from one packet to the next.
#[derive(Default)]
pub struct Bindings {
    /// Two bytes for each parameter. A client sends them again only when they change.
    types: Vec<u8>,
    long_data: Vec<Option<Vec<u8>>>,
    long_bytes: usize,
    /// `COM_STMT_SEND_LONG_DATA` has no reply, so its fault waits for the execution.
    fault: Option<SqlError>,
}

/// Reads the values of one execution, in order.
pub struct Parameters<'a> {
    bindings: &'a Bindings,
    nulls: &'a [u8],
    input: ParseBuf<'a>,
}

pub fn wrong_arguments() -> SqlError {
    SqlError::new(ErrorKind::ER_WRONG_ARGUMENTS, "Incorrect arguments to EXECUTE")
}

impl Bindings {
    /// Takes the part of `COM_STMT_SEND_LONG_DATA` after the statement's id.
    pub fn append(&mut self, packet: &[u8], count: usize, limit: usize) {
        let piece = packet.split_first_chunk().map(|(index, data)| (u16::from_le_bytes(*index).into(), data));
        match piece.filter(|&(index, _): &(usize, _)| index < count) {
            None => self.fault = Some(wrong_arguments()),
            Some((_, data)) if self.long_bytes + data.len() > limit => {
                let message = format!("The parameters are longer than {limit} bytes; see maxPacketSize");
                self.fault = Some(SqlError::new(ErrorKind::ER_UNKNOWN_ERROR, message));
            }
            Some((index, data)) => {
                self.long_data.resize(count, None);
                self.long_data[index].get_or_insert_default().extend_from_slice(data);
                self.long_bytes += data.len();
            }
        }
    }

    #[inline]
    pub fn clear_long_data(&mut self) {
        (self.long_data, self.long_bytes, self.fault) = (Vec::new(), 0, None);
    }

    /// `packet` is the part of `COM_STMT_EXECUTE` after the iteration count.
    #[inline]
    pub fn read<'a>(&'a mut self, packet: &'a [u8], count: usize) -> Result<Parameters<'a>> {
        self.fault.take().map_or(Ok(()), Err)?;
        let mut input = ParseBuf(packet);
        let nulls = input.checked_eat(count.div_ceil(8)).ok_or_else(wrong_arguments)?;
        if count > 0 && input.checked_eat_u8().ok_or_else(wrong_arguments)? != 0 {
            input.checked_eat(2 * count).ok_or_else(wrong_arguments)?.clone_into(&mut self.types);
        }
        Ok(Parameters { bindings: self, nulls, input })
    }
}

impl<'a> Parameters<'a> {
    /// Appends the values, none of which may have been taken, for another `COM_STMT_EXECUTE`.
    /// `false` unless they are all integers and text, which every server reads as their literals.
    #[inline]
    pub fn pass_on(&self, arguments: &mut Vec<u8>) -> bool {
        use ColumnType::*;
        const PLAIN: [ColumnType; 7] = [
            MYSQL_TYPE_LONGLONG,
            MYSQL_TYPE_LONG,
            MYSQL_TYPE_SHORT,
            MYSQL_TYPE_TINY,
            MYSQL_TYPE_STRING,
            MYSQL_TYPE_VAR_STRING,
            MYSQL_TYPE_VARCHAR,
        ];
        let Bindings { types, long_data, .. } = self.bindings;
        let is_plain = |kind: &u8| PLAIN.iter().any(|&plain| plain as u8 == *kind);
        if !long_data.is_empty()
            || self.input.len() > MAX_PASSED_BYTES
            || !types.iter().step_by(2).all(is_plain)
        {
            return false;
        }
        if !self.nulls.is_empty() {
            [self.nulls, &[HAS_TYPES], types, self.input.0].iter().for_each(|part| arguments.extend(*part));
        }
        true
    }

    #[inline]
    pub fn take(&mut self, index: usize) -> Result<Parameter<'a>> {
        use ColumnType::*;
        let long = self.bindings.long_data.get(index).and_then(Option::as_deref);
        if long.is_none() && self.nulls[index / 8] & 1 << (index % 8) != 0 {
            return Ok(Parameter::Fixed(Value::NULL, MYSQL_TYPE_NULL));
        }
        let Some(&[kind, sign]) = self.bindings.types.get(2 * index..2 * index + 2) else {
            return Err(wrong_arguments());
        };
        let kind = ColumnType::try_from(kind).map_err(|_| wrong_arguments())?;
        let mut bytes = || long.or_else(|| self.input.checked_eat_lenenc_str()).ok_or_else(wrong_arguments);
        match kind {
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => bytes().map(Parameter::Decimal),
            MYSQL_TYPE_TINY_BLOB
            | MYSQL_TYPE_MEDIUM_BLOB
            | MYSQL_TYPE_LONG_BLOB
            | MYSQL_TYPE_BLOB
            | MYSQL_TYPE_BIT
            | MYSQL_TYPE_GEOMETRY
            | MYSQL_TYPE_VECTOR => bytes().map(Parameter::Binary),
            MYSQL_TYPE_VARCHAR
            | MYSQL_TYPE_VAR_STRING
            | MYSQL_TYPE_STRING
            | MYSQL_TYPE_ENUM
            | MYSQL_TYPE_SET
            | MYSQL_TYPE_JSON => bytes().map(Parameter::Text),
            _ if long.is_some() => Err(wrong_arguments()),
            _ => {
                let mut flags = ColumnFlags::empty();
                flags.set(ColumnFlags::UNSIGNED_FLAG, sign & UNSIGNED_BIT != 0);
                let value = read_binary_value(kind, flags, &mut self.input).map_err(|_| wrong_arguments())?;
                Ok(Parameter::Fixed(value, kind))
            }
        }
    }
}

/// Writes the arguments of an execution: rows of strings, each binary or in the client's character set.
pub fn put_string_parameters<'a>(
    are_binary: impl Iterator<Item = bool>,
    rows: usize,
    cells: impl Iterator<Item = Option<&'a [u8]>>,
    packet: &mut Vec<u8>,
) {
    let kind =
        |is_binary| if is_binary { ColumnType::MYSQL_TYPE_BLOB } else { ColumnType::MYSQL_TYPE_STRING };
    let types = are_binary.flat_map(|is_binary| [kind(is_binary) as u8, 0]).collect::<Vec<u8>>().repeat(rows);
    let nulls = packet.len();
    packet.resize(nulls + (types.len() / 2).div_ceil(8), 0);
    packet.push(HAS_TYPES);
    packet.extend(types);
    for (index, cell) in cells.enumerate() {
        match cell {
            Some(_) => put_cell(packet, cell),
            None => packet[nulls + index / 8] |= 1 << (index % 8),
        }
    }
}
