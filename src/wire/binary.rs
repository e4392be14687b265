//! Conversion between rows of the binary protocol and of the text protocol.

use std::io::Write;
use std::str::FromStr;

use bytes::BufMut;
use mysql_common::Value;
use mysql_common::io::{BufMutExt, ParseBuf};
use mysql_common::proto::MySerialize;
use mysql_common::value::{BinValue, ValueDeserializer};

use super::{Cells, ColumnFlags, ColumnType, Columns, Result, SqlError, ValueClass, put_cell};

/// A row's NULL bitmap leaves its first two bits unused.
const BITMAP_OFFSET: usize = 2;

fn bitmap_size(columns: usize) -> usize {
    (columns + BITMAP_OFFSET).div_ceil(8)
}

fn bitmap_position(column: usize) -> (usize, u8) {
    ((column + BITMAP_OFFSET) / 8, 1 << ((column + BITMAP_OFFSET) % 8))
}

pub fn read_binary_value(kind: ColumnType, flags: ColumnFlags, input: &mut ParseBuf<'_>) -> Result<Value> {
    use ColumnType::*;
    // The library panics on the types that only a binary log holds.
    if let MYSQL_TYPE_TIMESTAMP2
    | MYSQL_TYPE_DATETIME2
    | MYSQL_TYPE_TIME2
    | MYSQL_TYPE_TYPED_ARRAY
    | MYSQL_TYPE_UNKNOWN = kind
    {
        return Err(SqlError::malformed());
    }
    let value = input.parse::<ValueDeserializer<BinValue>>((kind, flags));
    Ok(value.map_err(|_| SqlError::malformed())?.0)
}

/// Prints a value with no digit lost. `decimals` is the number of fractional digits of a time.
pub fn write_value_text(value: &Value, kind: ColumnType, decimals: u8, text: &mut Vec<u8>) {
    let fraction = |micros: u32| match usize::from(decimals).min(6) {
        0 => String::new(),
        digits => format!(".{micros:06}")[..=digits].to_owned(),
    };
    let printed = match *value {
        Value::NULL => Ok(()),
        Value::Bytes(ref bytes) => text.write_all(bytes),
        Value::Int(number) => text.write_all(itoa::Buffer::new().format(number).as_bytes()),
        Value::UInt(number) => text.write_all(itoa::Buffer::new().format(number).as_bytes()),
        Value::Float(number) => write!(text, "{:e}", f64::from(number)),
        Value::Double(number) => write!(text, "{number:e}"),
        Value::Date(year, month, day, ..) if kind == ColumnType::MYSQL_TYPE_DATE => {
            write!(text, "{year:04}-{month:02}-{day:02}")
        }
        Value::Date(year, month, day, hour, minute, second, micros) => {
            write!(
                text,
                "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{}",
                fraction(micros)
            )
        }
        Value::Time(negative, days, hours, minute, second, micros) => {
            let (sign, hours) = (if negative { "-" } else { "" }, u64::from(days) * 24 + u64::from(hours));
            write!(text, "{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros))
        }
    };
    printed.expect("a Vec takes every write");
}

pub fn binary_row_to_text(binary: &[u8], columns: &Columns, row: &mut Vec<u8>) -> Result<()> {
    let mut input = ParseBuf(binary);
    let head = input.checked_eat(1 + bitmap_size(columns.len())).ok_or_else(SqlError::malformed)?;
    let mut text = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let (byte, bit) = bitmap_position(index);
        if head[1 + byte] & bit != 0 {
            put_cell(row, None);
            continue;
        }
        if matches!(column.class(), ValueClass::Text | ValueClass::Bytes | ValueClass::Decimal) {
            put_cell(row, Some(input.checked_eat_lenenc_str().ok_or_else(SqlError::malformed)?));
            continue;
        }
        text.clear();
        let value = read_binary_value(column.kind, column.flags, &mut input)?;
        write_value_text(&value, column.kind, column.decimals, &mut text);
        put_cell(row, Some(&text));
    }
    Ok(())
}

pub fn text_row_to_binary(row: &[u8], kinds: &[ColumnType], binary: &mut Vec<u8>) -> Result<()> {
    let bitmap = binary.len() + 1;
    binary.resize(bitmap + bitmap_size(kinds.len()), 0);
    for (index, (cell, &kind)) in Cells::of(row).zip(kinds).enumerate() {
        match cell {
            Some(text) => put_binary(text, kind, binary).ok_or_else(SqlError::malformed)?,
            None => {
                let (byte, bit) = bitmap_position(index);
                binary[bitmap + byte] |= bit;
            }
        }
    }
    Ok(())
}

fn put_binary(text: &[u8], kind: ColumnType, binary: &mut Vec<u8>) -> Option<()> {
    use ColumnType::*;
    let mut integer =
        |width: usize| number::<i128>(text).map(|n| binary.put_slice(&n.to_le_bytes()[..width]));
    match kind {
        MYSQL_TYPE_TINY => integer(1)?,
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => integer(2)?,
        MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG => integer(4)?,
        MYSQL_TYPE_LONGLONG => integer(8)?,
        MYSQL_TYPE_FLOAT => binary.put_f32_le(number(text)?),
        MYSQL_TYPE_DOUBLE => binary.put_f64_le(number(text)?),
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            let ([year, month, day, hour, minute, second], micros) = clock_fields(text)?;
            Value::Date(year, month as u8, day as u8, hour as u8, minute as u8, second as u8, micros)
                .serialize(binary);
        }
        MYSQL_TYPE_TIME => {
            let unsigned = text.strip_prefix(b"-");
            let ([hours, minute, second, ..], micros) = clock_fields(unsigned.unwrap_or(text))?;
            let (days, hour) = (u32::from(hours / 24), (hours % 24) as u8);
            Value::Time(unsigned.is_some(), days, hour, minute as u8, second as u8, micros).serialize(binary);
        }
        _ => binary.put_lenenc_str(text),
    }
    Some(())
}

fn number<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// The numbers of a printed date or time, and its microseconds.
fn clock_fields(text: &[u8]) -> Option<([u16; 6], u32)> {
    let mut halves = text.splitn(2, |&byte| byte == b'.');
    let mut fields = [0; 6];
    for (field, digits) in fields.iter_mut().zip(halves.next()?.split(|byte| !byte.is_ascii_digit())) {
        *field = number(digits)?;
    }
    let micros = match halves.next() {
        Some(digits) => number::<u32>(digits)? * 10u32.pow(6u32.checked_sub(digits.len() as u32)?),
        None => 0,
    };
    Some((fields, micros))
}
