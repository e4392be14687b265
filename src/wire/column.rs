//! Column definitions.

use bytes::BufMut;
use mysql_common::io::{BufMutExt, ParseBuf};

use super::{ColumnFlags, ColumnType, Result, SqlError};

const BINARY_COLLATION: u16 = 63;
const UTF8MB4_COLLATION: u16 = 45;
/// Fewer `decimals` than this mean a fixed number of them.
const FLOATING_DECIMALS: u8 = 31;

#[derive(Clone, Copy, Debug)]
pub struct Column<'a> {
    pub schema: &'a [u8],
    pub table: &'a [u8],
    pub original_table: &'a [u8],
    pub name: &'a [u8],
    pub original_name: &'a [u8],
    pub collation: u16,
    pub length: u32,
    pub kind: ColumnType,
    pub flags: ColumnFlags,
    pub decimals: u8,
}

/// The families of types whose values are written and compared alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueClass {
    Null,
    Integer,
    Decimal,
    Float,
    Double,
    Date,
    DateTime,
    Time,
    Bit,
    /// ENUM and SET.
    Members,
    Text,
    Bytes,
    Json,
    Geometry,
}

impl<'a> Column<'a> {
    pub fn text(name: &'a [u8]) -> Self {
        Self {
            schema: b"",
            table: b"",
            original_table: b"",
            name,
            original_name: b"",
            collation: UTF8MB4_COLLATION,
            length: 4096,
            kind: ColumnType::MYSQL_TYPE_VAR_STRING,
            flags: ColumnFlags::empty(),
            decimals: 0,
        }
    }

    pub fn integer(name: &'a [u8]) -> Self {
        Self {
            collation: BINARY_COLLATION,
            length: 21,
            kind: ColumnType::MYSQL_TYPE_LONGLONG,
            flags: ColumnFlags::BINARY_FLAG | ColumnFlags::NUM_FLAG,
            ..Self::text(name)
        }
    }

    #[inline]
    fn parse(packet: &'a [u8]) -> Option<Self> {
        let mut fields = ParseBuf(packet);
        let mut text = || fields.checked_eat_lenenc_str();
        let (_catalog, schema, table) = (text()?, text()?, text()?);
        let (original_table, name, original_name) = (text()?, text()?, text()?);
        let &[_, c0, c1, l0, l1, l2, l3, kind, f0, f1, decimals, ..] = fields.0 else { return None };
        Some(Self {
            schema,
            table,
            original_table,
            name,
            original_name,
            collation: u16::from_le_bytes([c0, c1]),
            length: u32::from_le_bytes([l0, l1, l2, l3]),
            kind: kind.try_into().ok()?,
            flags: ColumnFlags::from_bits_retain(u16::from_le_bytes([f0, f1])),
            decimals,
        })
    }

    #[inline]
    pub fn write(&self, packet: &mut Vec<u8>) {
        for text in [b"def", self.schema, self.table, self.original_table, self.name, self.original_name] {
            packet.put_lenenc_str(text);
        }
        let ([c0, c1], [f0, f1]) = (self.collation.to_le_bytes(), self.flags.bits().to_le_bytes());
        let [l0, l1, l2, l3] = self.length.to_le_bytes();
        packet.put_slice(&[0x0c, c0, c1, l0, l1, l2, l3, self.kind as u8, f0, f1, self.decimals, 0, 0]);
    }

    pub fn is_unsigned(&self) -> bool {
        self.flags.contains(ColumnFlags::UNSIGNED_FLAG)
    }

    pub fn has_fixed_decimals(&self) -> bool {
        self.decimals < FLOATING_DECIMALS
    }

    /// Whether the text protocol prints fewer digits than the value has.
    pub fn is_rounded_in_text(&self) -> bool {
        match self.class() {
            ValueClass::Float => true,
            ValueClass::Double => self.has_fixed_decimals(),
            _ => false,
        }
    }

    pub fn class(&self) -> ValueClass {
        use ColumnType::*;
        match self.kind {
            MYSQL_TYPE_NULL => ValueClass::Null,
            MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG
            | MYSQL_TYPE_YEAR => ValueClass::Integer,
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => ValueClass::Decimal,
            MYSQL_TYPE_FLOAT => ValueClass::Float,
            MYSQL_TYPE_DOUBLE => ValueClass::Double,
            MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => ValueClass::Date,
            MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => ValueClass::DateTime,
            MYSQL_TYPE_TIME => ValueClass::Time,
            MYSQL_TYPE_BIT => ValueClass::Bit,
            MYSQL_TYPE_JSON => ValueClass::Json,
            MYSQL_TYPE_GEOMETRY => ValueClass::Geometry,
            MYSQL_TYPE_ENUM | MYSQL_TYPE_SET => ValueClass::Members,
            _ if self.flags.intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG) => ValueClass::Members,
            _ if self.collation == BINARY_COLLATION => ValueClass::Bytes,
            _ => ValueClass::Text,
        }
    }
}

/// The definitions of a result's columns, in one reusable buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    packets: Vec<u8>,
    ends: Vec<usize>,
}

impl Columns {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn truncate(&mut self, count: usize) {
        self.ends.truncate(count);
        self.packets.truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.packets.clone_from(&other.packets);
        self.ends.clone_from(&other.ends);
    }

    pub fn push(&mut self, column: Column<'_>) {
        column.write(&mut self.packets);
        self.ends.push(self.packets.len());
    }

    pub fn push_packet(&mut self, packet: &[u8]) -> Result<()> {
        Column::parse(packet).ok_or_else(SqlError::malformed)?;
        self.packets.extend_from_slice(packet);
        self.ends.push(self.packets.len());
        Ok(())
    }

    #[inline]
    pub fn get(&self, index: usize) -> Column<'_> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Column::parse(&self.packets[start..self.ends[index]]).expect("checked when pushed")
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Column<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl<'a> FromIterator<Column<'a>> for Columns {
    fn from_iter<I: IntoIterator<Item = Column<'a>>>(source: I) -> Self {
        let mut columns = Self::default();
        source.into_iter().for_each(|column| columns.push(column));
        columns
    }
}
