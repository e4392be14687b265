//! The different values of one column, as a list of literals that narrows another stage.

use foldhash::HashSet;

use crate::backend::ServerInfo;
use crate::catalog::{ColumnInfo, ColumnKind};
use crate::execute::value::Spelling;
use crate::sql::Dialect;
use crate::wire::{Cells, Column, ColumnType, ValueClass};

/// A list also takes at most a quarter of a packet, since a statement may have several.
const MAX_LIST_BYTES: usize = 4 << 20;

pub struct ValueList {
    position: usize,
    most: usize,
    most_bytes: usize,
    /// `None` once the values are too many, or if they would compare otherwise as literals.
    spelling: Option<Spelling>,
    seen: HashSet<Box<[u8]>>,
    list: Vec<u8>,
}

impl ValueList {
    /// For at most so many values of the raw result column at `position`, which `target` will be compared with.
    pub fn new(
        column: &Column<'_>,
        position: usize,
        target: &ColumnInfo,
        most: usize,
        info: &ServerInfo,
    ) -> Self {
        let spelling = Spelling::of(column, info).ok().filter(|_| compares_as_literal(column, target, info));
        let most_bytes = MAX_LIST_BYTES.min(info.max_packet / 4);
        Self { position, most, most_bytes, spelling, seen: HashSet::default(), list: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, row: &[u8], dialect: &Dialect) {
        let Some(spelling) = &self.spelling else { return };
        let Some(cell) =
            Cells::of(row).nth(self.position).flatten().filter(|cell| !self.seen.contains(*cell))
        else {
            return;
        };
        self.seen.insert(cell.into());
        self.list.extend((!self.list.is_empty()).then_some(b','));
        spelling.put(Some(cell), dialect, &mut self.list);
        if self.seen.len() > self.most || self.list.len() > self.most_bytes {
            (self.spelling, self.seen, self.list) = Default::default();
        }
    }

    pub fn into_sql(self) -> Option<Vec<u8>> {
        self.spelling.map(|_| if self.list.is_empty() { b"NULL".to_vec() } else { self.list })
    }
}

fn compares_as_literal(values: &Column<'_>, target: &ColumnInfo, info: &ServerInfo) -> bool {
    match (target.kind, values.class()) {
        (_, ValueClass::Integer) if values.kind == ColumnType::MYSQL_TYPE_YEAR => false,
        (ColumnKind::Integer { .. }, ValueClass::Integer | ValueClass::Decimal) => true,
        // With fewer digits than the column, a rounded value could pass over some of its rows.
        (ColumnKind::Decimal { scale }, ValueClass::Decimal) => i64::from(values.decimals) >= scale,
        (ColumnKind::Decimal { .. }, ValueClass::Integer) | (ColumnKind::Binary, ValueClass::Bytes) => true,
        (ColumnKind::Date, ValueClass::Date)
        | (ColumnKind::DateTime { is_timestamp: false, .. }, ValueClass::DateTime) => true,
        (ColumnKind::Text { .. }, ValueClass::Text) => info
            .collation(values.collation)
            .is_ok_and(|collation| Some(&collation.name) == target.collation.as_ref()),
        _ => false,
    }
}
